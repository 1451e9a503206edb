"""Times the workloads on the CPU beside eager PyTorch, torch.compile and XLA, and judges braze against its targets.

It needs the torch, jax and matplotlib packages. It leaves its report, a chart and the measurements in BUILD/bench.
Inductor's kernels are kept in ~/.cache/braze-bench between runs, so the first run takes several minutes longer.
"""

import argparse
import re
import sys
import time
import warnings
from pathlib import Path

from ..programs import running
from ..timing import CORES, add_timing_options, restart_for_peers
from ..workloads import ROOT
from . import report
from .cases import GROUPS, all_cases
from .record import BRAZE, Record

ROUNDS, SECONDS = 5, 0.04


def add_options(parser: argparse.ArgumentParser) -> None:
    groups = [*GROUPS, "first"]
    parser.add_argument("--groups", nargs="+", choices=groups, default=groups, metavar="GROUP", help=", ".join(groups))
    parser.add_argument("--only", default="", metavar="REGEX", help="to match in `cache mish 256x512` and the like")
    parser.add_argument("--results", type=Path, metavar="FILE", help="report a results.json again, and time nothing")
    parser.add_argument("--publish", action="store_true", help="rewrite docs/performance.md and the README")
    add_timing_options(parser, ROUNDS, SECONDS, CORES)


def is_whole(options: argparse.Namespace) -> bool:
    has_all_cases = not options.only and set(options.groups) == {*GROUPS, "first"}
    return bool(has_all_cases and options.rounds >= ROUNDS and options.seconds >= SECONDS)


def measure_all(options: argparse.Namespace, saved: Path) -> Record:
    restart_for_peers(options.threads)
    warnings.filterwarnings("ignore", module="torch")
    from . import measure
    from .problem import Problem

    cases = [case for case in all_cases() if re.search(options.only, str(case))]
    record, start = Record(measure.setting()), time.monotonic()
    with running(options.build / "bench-ceiling", options.threads) as ceiling:
        for case in (case for case in cases if case.group in options.groups):
            try:
                row = measure.measure(Problem(case), options.build, options.rounds, options.seconds, ceiling)
            except ValueError as error:
                raise ValueError(f"{case}: {error}") from error
            record.rows.append(row)
            record.save(saved)
            lead = f"{row.time(BRAZE):.1f} µs, {row.speedup(row.fastest_peer):.2f}x {row.fastest_peer}"
            print(f"[{time.monotonic() - start:3.0f} s] {case}: {lead}", file=sys.stderr)
    if "first" in options.groups:
        problems = [Problem(case) for case in cases if case.group == "cache"]
        record.first_calls = measure.first_calls(problems, options.build)
    record.is_whole = is_whole(options)
    record.save(saved)
    return record


def run(options: argparse.Namespace) -> None:
    record = Record.load(options.results) if options.results else None
    if options.publish and not (record.is_whole if record else is_whole(options)):
        raise ValueError("--publish needs a whole run")
    out = options.build / "bench"
    out.mkdir(exist_ok=True)
    record = record or measure_all(options, out / "results.json")
    (out / "report.md").write_text(text := report.markdown(record))
    print(text)
    report.draw(record, out / "speed.svg")
    if options.publish:
        report.publish(record, ROOT)
