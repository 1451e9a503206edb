"""What one run measured. It is saved as JSON, from which the report can be written again."""

from __future__ import annotations

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ..timing import spread
from .cases import Case

BRAZE, EAGER, COMPILE, XLA = "braze", "eager", "torch.compile", "XLA"
TWO_CALLS = "braze, two calls"  # Forward and then backward, as torch.compile runs them.
PEERS = (EAGER, COMPILE, XLA)


@dataclass
class Row:
    case: Case
    rounds: dict[str, list[float]]  # Microseconds, by contender.
    read: int  # The bytes of the inputs.
    written: int
    ceiling: dict[str, float]  # Bytes a second beside these rounds, by loop. Only at `large`.

    def time(self, who: str) -> float:
        return statistics.median(self.rounds[who])

    def speedup(self, peer: str, who: str = BRAZE) -> float:
        return self.time(peer) / self.time(who)

    @property
    def fastest_peer(self) -> str:
        return min(PEERS, key=self.time)

    def spread(self, who: str) -> float:
        return spread(self.rounds[who])

    @property
    def ceiling_time(self) -> float:
        """Microseconds for the plain loops to copy what they can, and to read or write the rest."""
        both, rate = min(self.read, self.written), self.ceiling
        copying = min(2 / rate["copy"], 1 / rate["read"] + 1 / rate["write"])
        return 1e6 * (both * copying + (self.read - both) / rate["read"] + (self.written - both) / rate["write"])


@dataclass
class Record:
    setting: str  # The machine, the threads and the versions, as a sentence.
    rows: list[Row] = field(default_factory=list)
    first_calls: dict[str, dict[str, float]] = field(default_factory=dict)  # Milliseconds, by workload and contender.
    is_whole: bool = False  # Every case, with no fewer or shorter turns than the default.

    def group(self, name: str) -> list[Row]:
        return [row for row in self.rows if row.case.group == name]

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)))

    @staticmethod
    def load(path: Path) -> Record:
        saved = json.loads(path.read_text())
        rows = [Row(**{**row, "case": Case(**row["case"])}) for row in saved["rows"]]
        return Record(**{**saved, "rows": rows})
