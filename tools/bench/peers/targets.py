"""The project's targets for speed, and the verdict of a run on each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import geometric_mean

from .record import BRAZE, COMPILE, EAGER, TWO_CALLS, XLA, Record, Row


@dataclass
class Verdict:
    subject: str
    target: str
    measured: str
    met: bool


def mean_speedup(rows: list[Row], peer: str | None, who: str = BRAZE) -> float:
    """Over `peer`, or without one over the fastest peer of each row."""
    return geometric_mean(row.speedup(peer or row.fastest_peer, who) for row in rows)


def first_call_speedup(record: Record, peer: str) -> float:
    return geometric_mean(times[peer] / times[BRAZE] for times in record.first_calls.values())


def loses(row: Row) -> bool:
    peer = row.fastest_peer
    return row.speedup(peer) < min(0.95, 1 - row.spread(peer) - row.spread(BRAZE))


def bound_by_memory(record: Record) -> list[Row]:
    """The `large` rows whose work, at the best pace of `cache`, would take less time than moving their bytes."""
    pace = {row.case.workload: min(row.rounds[BRAZE]) / row.case.rows / row.case.columns for row in record.group("cache")}
    return [
        row
        for row in record.group("large")
        if row.case.workload in pace and pace[row.case.workload] * row.case.rows * row.case.columns < row.ceiling_time
    ]


def verdicts(record: Record) -> Iterator[Verdict]:
    """Leaves out the targets for which the run has no rows."""

    def ratio(subject: str, wanted: float, peer: str | None, measured: float) -> Verdict:
        return Verdict(subject, f"{wanted}x {peer or 'the fastest peer'}", f"{measured:.2f}x", measured >= wanted)

    def mean(subject: str, rows: list[Row], wanted: dict[str | None, float]) -> list[Verdict]:
        return [ratio(subject, least, peer, mean_speedup(rows, peer)) for peer, least in wanted.items() if rows]

    if record.rows:
        lost = [f"{row.case.workload} ({row.case.group}, {row.case.variant})" for row in record.rows if loses(row)]
        worst = min(row.speedup(row.fastest_peer) for row in record.rows)
        measured = f"worst {worst:.2f}x" + (f"; behind on {', '.join(lost)}" if lost else "")
        yield Verdict(f"each of {len(record.rows)} cases", "0.95x the fastest peer, or within the spread", measured, not lost)
    yield from mean("`tiny`", record.group("tiny"), {None: 5})
    yield from mean("`cache`", record.group("cache"), {COMPILE: 2.5, XLA: 1.5})
    yield from mean("`large`", record.group("large"), {COMPILE: 1.7, XLA: 1.2})
    if shares := {row.case.workload: row.ceiling_time / row.time(BRAZE) for row in bound_by_memory(record)}:
        short = [f"{name} {share:.1%}" for name, share in shares.items() if share < 0.85]
        measured = f"mean {geometric_mean(shares.values()):.0%}" + (f"; short on {', '.join(short)}" if short else "")
        yield Verdict(f"`large`, each of {len(shares)} bound by memory", "85% of the ceiling", measured, not short)
    for variant in dict.fromkeys(row.case.variant for row in record.group("gradients")):
        rows = [row for row in record.group("gradients") if row.case.variant == variant]
        for who, way in (BRAZE, "one call"), (TWO_CALLS, "two calls"):
            yield ratio(f"forward and backward in {way}, {variant}", 1.5, COMPILE, mean_speedup(rows, COMPILE, who))
    for row in record.group("science"):
        yield from mean(row.case.workload, [row], {EAGER: 3, COMPILE: 1})
    for peer, least in (COMPILE, 50), (XLA, 3):
        if record.first_calls:
            yield ratio("first call", least, peer, first_call_speedup(record, peer))
