"""Times this build beside another build of braze, on the workloads and on a warm call.

Each build's own bench-worker and bench-runtime run, turn by turn. A ratio is this build's time over the other's,
so above 1 this one is slower; it is the median of the ratios of the rounds. It needs only Python.
"""

from __future__ import annotations

import argparse
import array
import contextlib
import math
import random
import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from .programs import Job, RawTensor, in_worker, output_of
from .tables import figure, print_table
from .timing import CORES, add_timing_options, spread, take_turns
from .workloads import SIZES, WORKLOADS, Size, Workload

THIS, OTHER = "this", "other"
FORWARD, ONE_CALL, TWO_CALLS = "forward", "gradients in one call", "gradients in two calls"
WARM = "warm"
PERIOD = 8191  # Random elements repeat after this prime number of them, so no two rows are alike.


@dataclass
class Comparison:
    times: dict[str, list[float]]  # Of each round, by build.
    first_call_ratio: float = 1
    is_identical: bool = True

    def ratios(self) -> list[float]:
        return [this / other for this, other in zip(self.times[THIS], self.times[OTHER], strict=True)]

    def ratio(self) -> float:
        return statistics.median(self.ratios())

    def cells(self) -> list[str]:
        medians = [figure(statistics.median(self.times[who])) for who in (OTHER, THIS)]
        return [*medians, f"{self.ratio():.2f}", f"{spread(self.ratios()):.0%}"]


HEAD = ["other (µs)", "this (µs)", "ratio", "spread"]


def normal_tensor(sizes: list[int], source: random.Random) -> RawTensor:
    count = math.prod(sizes)
    period = array.array("f", (source.gauss(0, 1) for _ in range(min(count, PERIOD)))).tobytes()
    strides = [math.prod(sizes[dim + 1 :]) for dim in range(len(sizes))]
    return RawTensor("f32", sizes, strides, (period * math.ceil(count / PERIOD))[: 4 * count])


def job_for(workload: Workload, size: Size, way: str) -> Job:
    source = random.Random(0)
    inputs = [normal_tensor(sizes, source) for sizes in workload.inputs(size)]
    cotangents = [normal_tensor(sizes, source) for sizes in workload.outputs(size) if way != FORWARD]
    return Job(workload.text(), inputs, cotangents, two_calls=way == TWO_CALLS)


def compare(job: Job, builds: dict[str, Path], options: argparse.Namespace) -> Comparison:
    with contextlib.ExitStack() as stack:
        workers = {who: stack.enter_context(in_worker(build, job, options.threads)) for who, build in builds.items()}
        timers = {who: partial(worker.microseconds, options.seconds) for who, worker in workers.items()}
        this, other = workers[THIS], workers[OTHER]
        times = take_turns(timers, options.rounds)
        return Comparison(times, this.first_call_ms / other.first_call_ms, this.results == other.results)


def compare_workloads(builds: dict[str, Path], options: argparse.Namespace) -> None:
    groups: dict[str, dict[str, Comparison]] = {}

    def rows() -> Iterator[list[str]]:
        for size in (size for size in SIZES if size in options.groups):
            for way in FORWARD, ONE_CALL, TWO_CALLS:
                group = f"{size}, {way}"
                for name, workload in WORKLOADS.items():
                    if re.search(options.only, f"{name} {group}"):
                        found = compare(job_for(workload, SIZES[size], way), builds, options)
                        groups.setdefault(group, {})[name] = found
                        yield [name, group, *found.cells(), "same bits" if found.is_identical else "**differ**"]

    def summary(group: str, found: dict[str, Comparison]) -> list[str]:
        worst = max(found, key=lambda name: found[name].ratio())
        return [
            group,
            f"{statistics.geometric_mean(each.ratio() for each in found.values()):.3f}",
            f"{found[worst].ratio():.2f}, {worst}",
            f"{statistics.geometric_mean(each.first_call_ratio for each in found.values()):.2f}",
            f"{sum(each.is_identical for each in found.values())} of {len(found)}",
        ]

    print_table(["workload", "size and call", *HEAD, "results"], rows(), 2)
    if not groups:
        raise ValueError(f"--only {options.only} matches no workload")
    print()
    head = ["size and call", "geometric mean of the ratios", "worst", "first call", "same bits"]
    print_table(head, (summary(*entry) for entry in groups.items()))


def warm_calls(build: Path) -> dict[str, float]:
    """Microseconds, by the kind of call."""
    found = re.findall(r"^(.*?) +([\d.]+) us, \S+ allocations", output_of(build / "bench-runtime"), re.MULTILINE)
    if not found:
        raise ValueError(f"{build}/bench-runtime timed no warm call")
    return {what: float(time) for what, time in found}


def compare_warm_calls(builds: dict[str, Path], rounds: int) -> None:
    runs = take_turns({who: partial(warm_calls, build) for who, build in builds.items()}, rounds)
    shared = [what for what in runs[THIS][0] if what in runs[OTHER][0]]
    found = {what: Comparison({who: [run[what] for run in runs[who]] for who in runs}) for what in shared}
    print_table(["call", *HEAD], ([what, *comparison.cells()] for what, comparison in found.items()))


def add_options(parser: argparse.ArgumentParser) -> None:
    groups = [*SIZES, WARM]
    parser.add_argument("other", type=Path, metavar="OTHER_BUILD", help="has bench-worker, bench-runtime and libbraze")
    parser.add_argument("--groups", nargs="+", choices=groups, default=groups, metavar="GROUP", help=", ".join(groups))
    parser.add_argument("--only", default="", metavar="REGEX", help="to match in `mish cache, forward` and the like")
    add_timing_options(parser, rounds=9, seconds=0.04, threads=CORES)


def run(options: argparse.Namespace) -> None:
    builds = {OTHER: options.other, THIS: options.build}
    print(f"This build is {options.build}, and the other {options.other}. Threads: {options.threads}.")
    if SIZES.keys() & options.groups:
        print()
        compare_workloads(builds, options)
    if WARM in options.groups:
        print()
        compare_warm_calls(builds, options.rounds)
