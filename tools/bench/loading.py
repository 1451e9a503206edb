"""Measures the peak memory of running an archive, as a multiple of its weights. Needs only Python.

The model multiplies a vector by square matrices in turn. A run with tiny ones gives the memory of the
program and its libraries, which is subtracted.
"""

import argparse
import os
import struct
import subprocess
import tempfile
import time
import zipfile
from pathlib import Path

from .tables import print_table
from .timing import positive

LAYERS = 16
MIB = 1 << 20


def pickled(text: str) -> bytes:
    return b"X" + struct.pack("<I", len(text)) + text.encode()


def matrix(key: str, width: int) -> bytes:
    size = b"J" + struct.pack("<i", width)
    storage = b"(" + pickled("storage") + b"ctorch\nFloatStorage\n" + pickled(key) + b"tQ"
    return b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + b"K\0(" + size + size + b"t(" + size + b"K\1ttR"


def write_model(path: Path, width: int) -> None:
    names = [f"w{i}" for i in range(LAYERS)]
    code = f"class M(Module):\n  __parameters__ = {names}\n  def forward(self, x: Tensor) -> Tensor:\n"
    code += "".join(f"    x = torch.linear(x, self.{name})\n" for name in names) + "    return x\n"
    state = b"".join(pickled(name) + matrix(name, width) for name in names)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("m/version", "3")
        archive.writestr("m/constants.pkl", ").")
        archive.writestr("m/code/__torch__.py", code)
        archive.writestr("m/data.pkl", b"\x80\x02c__torch__\nM\n)\x81}(" + state + b"ub.")
        for name in names:
            with archive.open(f"m/data/{name}", "w") as entry:
                for _ in range(width):
                    entry.write(struct.pack("<f", 1 / width) * width)


def measure(command: list[str]) -> tuple[int, float]:
    """The peak resident bytes, and the seconds."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        complaint = process.stderr.read() if process.stderr else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise ValueError(f"{' '.join(command)} failed\n{complaint}")
    return usage.ru_maxrss * 1024, time.perf_counter() - start


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--width", type=positive, default=2048, help="of each matrix")
    parser.add_argument("--device", default="cpu", help="for the run")


def run(options: argparse.Namespace) -> None:
    weights, widths = LAYERS * options.width**2 * 4, (8, options.width)
    print(f"{weights / MIB:.0f} MiB of weights\n")
    with tempfile.TemporaryDirectory() as folder:
        for width in widths:
            write_model(Path(folder) / f"{width}.pt", width)

        def row(*words: str) -> list[str]:
            (base, _), (peak, seconds) = (
                measure([str(options.build / "braze"), *words, f"{folder}/{width}.pt", f"--shape=x=f32[1,{width}]"])
                for width in widths
            )
            return [words[0], f"{peak / MIB:.0f}", f"{base / MIB:.0f}", f"{(peak - base) / weights:.2f}", f"{seconds:.2f}"]

        head = ["command", "peak MiB", "with tiny weights", "copies of the weights", "seconds"]
        print_table(head, [row("inspect"), row("run", "--device", options.device)])
