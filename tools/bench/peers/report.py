"""A run as Markdown and as a chart, and its place in the documentation."""

from __future__ import annotations

import importlib
import re
import statistics
from pathlib import Path

from ..tables import figure, table
from ..workloads import SIZES
from .record import BRAZE, COMPILE, PEERS, TWO_CALLS, XLA, Record, Row
from .targets import bound_by_memory, first_call_speedup, loses, mean_speedup, verdicts

TITLES = {
    "tiny": "`tiny`, where the peers' times are mostly Python's dispatch",
    "cache": "`cache`",
    "large": "`large`",
    "gradients": "Forward and backward",
    "awkward": "Awkward shapes",
    "dtypes": "bfloat16 and float64",
    "science": "Stencils and neighbour lists",
}


def cells(row: Row) -> list[str]:
    peer = row.fastest_peer
    lead = f"{row.speedup(peer):.2f}x"
    times = [figure(row.time(who)) for who in (*PEERS, BRAZE)]
    return [*times, f"**{lead}**" if loses(row) else lead, f"{row.spread(peer) + row.spread(BRAZE):.0%}"]


def group_table(record: Record, group: str) -> str:
    rows, head = record.group(group), [*PEERS, BRAZE, "lead", "spread"]
    if group == "gradients":
        lines = ([r.case.workload, r.case.variant, *cells(r), figure(r.time(TWO_CALLS))] for r in rows)
        return table(["workload", "shape", *head, TWO_CALLS], lines, 2)
    if group not in SIZES:
        return table(["workload", "shape", *head], ([r.case.workload, r.case.variant, *cells(r)] for r in rows), 2)
    if group != "large":
        return table(["workload", *head], ([r.case.workload, *cells(r)] for r in rows))
    bound = bound_by_memory(record)
    shares = [("{:.0%}" if r in bound else "({:.0%})").format(r.ceiling_time / r.time(BRAZE)) for r in rows]
    rates = [f"{loop} {statistics.median(r.ceiling[loop] for r in rows) / 1e9:.1f}" for loop in rows[0].ceiling]
    body = ([r.case.workload, *cells(r), share] for r, share in zip(rows, shares, strict=True))
    return f"The ceiling in GB/s: {', '.join(rates)}.\n\n" + table(["workload", *head, "of the ceiling"], body)


def markdown(record: Record) -> str:
    judged = ([v.subject, v.target, v.measured, "met" if v.met else "**missed**"] for v in verdicts(record))
    parts = [record.setting, table(["", "target", "measured", "verdict"], judged, 4)]
    for group, title in TITLES.items():
        if record.group(group):
            parts += [f"### {title} (µs)", group_table(record, group)]
    if record.first_calls:
        order = COMPILE, XLA, BRAZE
        rows = ([name, *(figure(times[who]) for who in order)] for name, times in record.first_calls.items())
        parts += ["### First call (ms)", table(["workload", *order], rows)]
    return "\n\n".join(parts) + "\n"


def headline(record: Record) -> str:
    """Needs a whole run."""
    labels = {"tiny": "forward, {}", "cache": "forward, {}", "large": "forward, {}", "gradients": "forward, then backward, {}"}
    rows = []
    for group, label in labels.items():
        for variant in dict.fromkeys(row.case.variant for row in record.group(group)):
            chosen = [row for row in record.group(group) if row.case.variant == variant]
            who = TWO_CALLS if group == "gradients" else BRAZE
            rows.append([label.format(variant), *(f"{mean_speedup(chosen, peer, who):.1f}x" for peer in PEERS)])
    rows.append(["first call", "", *(f"{first_call_speedup(record, peer):.1f}x" for peer in (COMPILE, XLA))])
    behind = sum(row.speedup(row.fastest_peer) < 1 for row in record.rows)
    standing = f"It is behind the fastest peer in {behind or 'none'} of {len(record.rows)} cases"
    if behind:
        standing += f", in {sum(map(loses, record.rows)) or 'none'} by more than 5% and the spread"
    return table(["braze's speed-up over", *PEERS], rows) + f"\n\n{standing}. {record.setting}\n"


def draw(record: Record, path: Path) -> None:
    """Bars of braze's speed-up over each peer, for `cache` and `large`."""
    matplotlib = importlib.import_module("matplotlib")
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "braze", "font.size": 9})
    groups = [rows for rows in map(record.group, ("cache", "large")) if rows]
    if not groups:
        return
    chart = importlib.import_module("matplotlib.figure").Figure((4.5 * len(groups), 5.5), layout="constrained")
    for axes, rows in zip(chart.subplots(1, len(groups), squeeze=False)[0], groups, strict=True):
        for place, (peer, colour) in enumerate(zip(PEERS, ("#bbbbbb", "#ee7733", "#0077bb"), strict=True)):
            places = [index + 0.27 * (place - 1) for index in range(len(rows))]
            axes.barh(places, [row.speedup(peer) - 1 for row in rows], 0.27, left=1, color=colour, label=peer)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.set_yticks(range(len(rows)), [row.case.workload for row in rows])
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.grid(axis="x", alpha=0.3)
        axes.set_title(f"braze's speed-up, float32, {rows[0].case.variant}")
    chart.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(PEERS), frameon=False)
    chart.savefig(path, metadata={"Date": None})


def publish(record: Record, root: Path) -> None:
    """Replaces what stands between the two `tools/bench` comments of each page, and redraws the chart."""
    chart = "\n![braze's speed-up over each peer, for each workload]({})\n"
    pages = {
        "docs/performance.md": markdown(record) + chart.format("speed.svg"),
        "README.md": headline(record) + chart.format("docs/speed.svg"),
    }
    for page, text in pages.items():
        before, _, after = re.split(r"<!-- /?tools/bench -->\n", (root / page).read_text())
        (root / page).write_text(f"{before}<!-- tools/bench -->\n{text}<!-- /tools/bench -->\n{after}")
    draw(record, root / "docs/speed.svg")
