"""Runs the programs of a build: the command line, and the C++ halves of the benchmarks."""

from __future__ import annotations

import contextlib
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .timing import PEER_ALLOCATOR
from .workloads import DTYPES


def environment(program: Path) -> dict[str, str]:
    """Without the peers' settings. A build that was copied elsewhere still gets the libbraze beside it."""
    if not program.is_file():
        raise ValueError(f"{program} does not exist; build it, or name another build folder")
    plain = {name: value for name, value in os.environ.items() if name not in (*PEER_ALLOCATOR, "LD_PRELOAD")}
    folders = [str(program.resolve().parent), plain.get("LD_LIBRARY_PATH")]
    return plain | {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders))}


def output_of(program: Path, *words: object, stdin: str = "") -> str:
    command, settings = [str(word) for word in (program.absolute(), *words)], environment(program)
    done = subprocess.run(command, env=settings, input=stdin, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise ValueError(f"{' '.join(command)} failed with status {done.returncode}\n{done.stderr}".strip())
    return done.stdout


def braze_bench(build: Path, *words: object, stdin: str = "") -> dict[str, float]:
    """The figures that `braze bench` reports."""
    return dict(json.loads(output_of(build / "braze", "bench", "--json", *words, stdin=stdin)))


@contextlib.contextmanager
def running(program: Path, *words: object, **settings: str) -> Iterator[Callable[[str | None], Any]]:
    """Gives a function that sends the program a line, if there is one, and returns its next line of JSON."""
    command, pipe = [str(word) for word in (program.absolute(), *words)], subprocess.PIPE
    with subprocess.Popen(command, env=environment(program) | settings, stdin=pipe, stdout=pipe, text=True) as process:

        def ask(line: str | None) -> Any:
            assert process.stdin and process.stdout
            if line is not None:
                print(line, file=process.stdin, flush=True)
            if not (answer := process.stdout.readline()):
                raise ValueError(f"{program} failed")
            return json.loads(answer)

        yield ask


@dataclass
class RawTensor:
    """A tensor without gaps, as its elements lie in memory."""

    dtype: str
    sizes: list[int]
    strides: list[int]
    data: bytes

    def annotation(self) -> str:
        return f"{DTYPES[self.dtype].text_name}({', '.join([*map(str, self.sizes), f'strides={self.strides}'])})"


@dataclass
class Job:
    """What a worker is to time: a graph, and with cotangents its gradients too."""

    graph: str
    inputs: Sequence[RawTensor]
    cotangents: Sequence[RawTensor] = ()
    two_calls: bool = False  # Whether forward and backward are separate calls.
    keep_float: bool = False

    def annotated_graph(self) -> str:
        """Each input that is a plain `Tensor` gets the type of its value."""
        types = (x.annotation() for x in self.inputs)
        header, end, body = self.graph.partition("):\n")
        return re.sub(r"(?<= : )Tensor\b", lambda _: next(types), header) + end + body


@dataclass
class Worker:
    first_call_ms: float
    results: list[RawTensor]  # With any gradients after them.
    microseconds: Callable[[float], float]  # Of one call, measured for so many seconds.


@contextlib.contextmanager
def in_worker(build: Path, job: Job, threads: int) -> Iterator[Worker]:
    """A new process with an empty cache, which has made its first call. worker.cpp describes the protocol."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "graph.ir").write_text(job.annotated_graph())
        for stem, tensors in ("in", job.inputs), ("cotangent", job.cotangents):
            for index, x in enumerate(tensors):
                (folder / f"{stem}{index}").write_bytes(x.data)
        flags = ["gradients"] * bool(job.cotangents) + ["two-calls"] * job.two_calls + ["keep-float"] * job.keep_float
        with running(build / "bench-worker", folder, threads, *flags, BRAZE_CACHE=str(folder / "cache")) as ask:
            first = ask(None)
            results = [
                RawTensor(dtype, sizes, strides, (folder / f"out{index}").read_bytes())
                for index, (dtype, sizes, strides) in enumerate(first["results"])
            ]
            # Or else the system would be writing them to the disk while the calls are timed.
            for path in folder.glob("*[0-9]"):
                path.unlink()
            yield Worker(first["first_call_ms"], results, lambda seconds: float(ask(str(seconds))))
