"""A kernel's disassembly, and the part of it that a warp usually executes.

The usual blocks are those on the paths from entry to exit that call no subroutine and move the most bytes in
128-bit accesses and, after that, make the fewest narrower ones. That leaves out the slow paths of division and
square root, early exits and tails. It takes in both sides of a branch on data, as a warp with mixed data does,
and predicated instructions, which are issued whether or not they take effect.
"""

from __future__ import annotations

import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

LABEL = re.compile(r"(\S+):$")
INSTRUCTION = re.compile(r"\s*/\*[0-9a-f]+\*/\s+(@\S+ )?\s*([A-Z][\w.]*)(.*);")
WIDTHS = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "128": 16}
VECTOR_BYTES = 16


@dataclass
class Block:
    """Instructions that run from first to last."""

    opcodes: list[str] = field(default_factory=list)
    target: str | None = None  # The label that it may branch to.
    continues: bool = True  # Whether the next block may follow.
    exits: bool = False

    def accesses(self, *kinds: str) -> list[int]:
        """The bytes of each access of these kinds."""
        parts = [opcode.split(".") for opcode in self.opcodes]
        return [max(WIDTHS.get(p, 0) for p in part) or 4 for part in parts if part[0] in kinds]

    def preference(self) -> tuple[int, int]:
        widths = self.accesses("LDG", "STG")
        vectors = widths.count(VECTOR_BYTES)
        return vectors, vectors - len(widths)

    def calls(self) -> bool:
        return any(opcode.startswith("CALL") for opcode in self.opcodes)


@dataclass(frozen=True)
class Work:
    """What one thread does."""

    instructions: float
    bytes_moved: float


class Listing:
    def __init__(self, text: str) -> None:
        self.text = text
        self.blocks = [Block()]
        self.labels: dict[str, int] = {}
        for line in text.partition("\n.text.")[2].splitlines():
            if label := LABEL.match(line):
                self.labels[label[1]] = len(self.blocks)
                self.blocks.append(Block())
            elif instruction := INSTRUCTION.match(line):
                self.append(bool(instruction[1]), instruction[2], instruction[3])

    @staticmethod
    def of(cubin: Path, nvdisasm: Path) -> Listing:
        done = subprocess.run([nvdisasm, cubin], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise ValueError(done.stderr.strip())
        return Listing(done.stdout)

    def append(self, predicated: bool, opcode: str, operands: str) -> None:
        block = self.blocks[-1]
        block.opcodes.append(opcode)
        name = opcode.partition(".")[0]
        # BRA.DIV is taken only by a warp that has diverged at a shuffle.
        if name not in ("BRA", "EXIT", "RET") or opcode == "BRA.DIV":
            return
        block.target = operands.partition("`(")[2].partition(")")[0] or None
        block.exits = name == "EXIT"
        block.continues = predicated or "," in operands
        self.blocks.append(Block())

    def registers(self) -> int:
        found = re.search(r"EIATTR_REGCOUNT.*?\.word\s+(0x\w+)", self.text, re.DOTALL)
        if not found:
            raise ValueError("the listing gives no count of registers")
        return int(found[1], 16)

    def opcodes(self) -> set[str]:
        return {opcode for block in self.blocks for opcode in block.opcodes}

    def successors(self, n: int) -> list[int]:
        """The number after that of the last block stands for the exit."""
        block = self.blocks[n]
        following = [n + 1] if block.continues and n + 1 < len(self.blocks) else []
        if block.target:
            following.append(self.labels[block.target])
        if block.exits:
            following.append(len(self.blocks))
        return following

    def usual_blocks(self) -> list[int]:
        """In order, with each loop taken once."""
        end = len(self.blocks)
        ahead = {end: (0, 0)}  # The preference of the best path from each block that has one.
        best: dict[int, list[int]] = {end: []}
        for n in reversed(range(end)):
            onward = [s for s in self.successors(n) if s in ahead]
            if onward and not self.blocks[n].calls():
                most = max(ahead[s] for s in onward)
                own = self.blocks[n].preference()
                ahead[n] = most[0] + own[0], most[1] + own[1]
                best[n] = [s for s in onward if ahead[s] == most]
        if 0 not in best:
            raise ValueError("every path through the kernel calls a subroutine")
        usual = {0}
        for n in range(end):
            if n in usual:
                usual.update(best[n])
        return sorted(usual - {end})

    def work(self, bytes_to_load: float) -> Work:
        """The innermost loop that loads the most is repeated until the thread has loaded `bytes_to_load`."""
        usual = self.usual_blocks()

        def total(blocks: list[int], *kinds: str) -> int:
            return sum(sum(self.blocks[n].accesses(*kinds)) for n in blocks)

        def length(blocks: list[int]) -> int:
            return sum(len(self.blocks[n].opcodes) for n in blocks)

        spans = [(first, last) for last in usual for first in self.successors(last) if first <= last]
        loops = [
            [n for n in usual if first <= n <= last]
            for first, last in spans
            if not any(first <= a and b <= last and (a, b) != (first, last) for a, b in spans)
        ]
        main = max(loops, key=lambda loop: total(loop, "LDG"), default=[])
        if loops and total(main, "LDG") == 0:
            raise ValueError("the kernel has a loop whose trips its loads do not tell")
        repeats = (bytes_to_load - total(usual, "LDG")) / total(main, "LDG") if main else 0
        return Work(
            length(usual) + repeats * length(main),
            total(usual, "LDG", "STG") + repeats * total(main, "LDG", "STG"),
        )
