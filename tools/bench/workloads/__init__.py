"""The 18 workloads: the graphs in this folder, which the benchmarks, tools/gpu-check and the CUDA tests share."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).resolve().parent
ROOT = FOLDER.parents[2]

Size = tuple[int, int]  # Rows and columns.

# On a CPU, `tiny` is bound by the cost of a call, `cache` by arithmetic, and `large` by memory.
SIZES = {"tiny": (8, 128), "cache": (256, 512), "large": (4096, 4096)}


class DType(NamedTuple):
    torch_name: str
    text_name: str
    element_bytes: int


DTYPES = {
    "f32": DType("float32", "Float", 4),
    "f64": DType("float64", "Double", 8),
    "bf16": DType("bfloat16", "BFloat16", 2),
    "i64": DType("int64", "Long", 8),
}


@dataclass(frozen=True)
class Workload:
    """A graph whose first line gives its shapes in rows and columns: `# x=[r,c] bias=[c] -> [r,c/2]`."""

    path: Path

    @property
    def name(self) -> str:
        return self.path.stem

    def text(self) -> str:
        return self.path.read_text()

    def shapes(self, size: Size) -> list[tuple[str, list[int]]]:
        """Of the inputs, then of the outputs, which have no names."""

        def extent(term: str) -> int:
            base, _, divisor = term.partition("/")
            return (size["rc".index(base)] if base in "rc" else int(base)) // int(divisor or 1)

        found = re.findall(r"(?:(\w+)=)?\[(.*?)\]", self.text().partition("\n")[0])
        return [(name, [extent(term) for term in terms.split(",") if term]) for name, terms in found]

    def inputs(self, size: Size) -> list[list[int]]:
        return [shape for name, shape in self.shapes(size) if name]

    def outputs(self, size: Size) -> list[list[int]]:
        return [shape for name, shape in self.shapes(size) if not name]

    def arguments(self, dtype: str, size: Size) -> list[str]:
        """What tells the command line to take this graph, with random inputs."""
        shapes = [f"--shape={name}={dtype}{shape}".replace(" ", "") for name, shape in self.shapes(size) if name]
        return [str(self.path), *shapes]

    def bytes_moved(self, dtype: str, size: Size) -> int:
        return sum(math.prod(shape) for _, shape in self.shapes(size)) * DTYPES[dtype].element_bytes


WORKLOADS = {path.stem: Workload(path) for path in sorted(FOLDER.glob("*.ir"))}
