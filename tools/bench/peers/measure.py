"""Checks each contender's results, and then times them turn by turn."""

from __future__ import annotations

import contextlib
import importlib
import platform
import re
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ..programs import in_worker
from ..timing import microseconds, seconds_of, take_turns
from .problem import Problem, from_raw
from .record import BRAZE, COMPILE, EAGER, TWO_CALLS, XLA, Row
from .xla import in_xla, jax

torch = importlib.import_module("torch")


def setting() -> str:
    if not (isa := importlib.import_module("torch._inductor.cpu_vec_isa").pick_vec_isa()):
        raise ValueError("torch.compile would emit scalar code here, so the comparison would be unfair")
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{model[1] if model else platform.machine()} with {str(isa).upper()}, {torch.get_num_threads()} threads, "
        f"PyTorch {torch.__version__}, JAX {jax.__version__}."
    )


def measure(problem: Problem, build: Path, rounds: int, seconds: float, ceiling: Callable[[str], Any]) -> Row:
    peers = {EAGER: problem.in_torch(problem.function), COMPILE: problem.compiled(), XLA: in_xla(problem)}
    problem.check(COMPILE, peers[COMPILE]())
    problem.check(XLA, [torch.from_dlpack(y) for y in peers[XLA]()])
    timers: dict[str, Callable[[], Any]] = {who: partial(microseconds, call, seconds) for who, call in peers.items()}
    with contextlib.ExitStack() as workers:
        for who in (BRAZE, TWO_CALLS) if problem.case.gradients else (BRAZE,):
            worker = workers.enter_context(in_worker(build, problem.job(who == TWO_CALLS), torch.get_num_threads()))
            problem.check(who, list(map(from_raw, worker.results)))
            timers[who] = partial(worker.microseconds, seconds)
        if problem.case.group == "large":
            timers["ceiling"] = partial(ceiling, "")
        times = take_turns(timers, rounds)
    rates = times.pop("ceiling", [{}])
    medians = {loop: statistics.median(rate[loop] for rate in rates) for loop in rates[0]}
    return Row(problem.case, times, *problem.bytes_moved(), medians)


def first_calls(problems: list[Problem], build: Path) -> dict[str, dict[str, float]]:
    """Milliseconds with empty caches, after each peer has compiled something else and so loaded its libraries."""
    found = {}
    jax.clear_caches()
    with importlib.import_module("torch._inductor.utils").fresh_cache():
        torch.compile(lambda x: x.sin() + 1)(torch.ones(256, 512))
        jax.jit(lambda x: jax.numpy.sin(x) + 1)(jax.numpy.ones((256, 512)))
        for problem in problems:
            peers = {COMPILE: seconds_of(problem.compiled()) * 1e3, XLA: seconds_of(in_xla(problem)) * 1e3}
            with in_worker(build, problem.job(), torch.get_num_threads()) as worker:
                found[problem.case.workload] = {**peers, BRAZE: worker.first_call_ms}
    return found
