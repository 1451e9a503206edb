"""How things are timed. A machine's speed drifts, so whatever is compared takes turns."""

import argparse
import gc
import os
import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

Measured = TypeVar("Measured")

SHORTEST_BATCH = 1e-4
CORES = len(os.sched_getaffinity(0))
# The peers must not pay page faults for each result, nor lack huge pages: braze's allocator spares it both.
PEER_ALLOCATOR = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "8000000000",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def add_timing_options(parser: argparse.ArgumentParser, rounds: int, seconds: float, threads: int) -> None:
    parser.add_argument("--rounds", type=positive, default=rounds, help="turns for each (default %(default)s)")
    parser.add_argument("--seconds", type=float, default=seconds, help="for each turn (default %(default)s)")
    parser.add_argument(
        "--threads", type=int, choices=range(1, CORES + 1), default=threads, metavar="N", help="default %(default)s"
    )


def restart_for_peers(threads: int) -> None:
    """Starts this program again, if it must, with the settings that are fair to PyTorch and the others."""
    wanted = PEER_ALLOCATOR | {
        # Idle OpenMP threads must not spin through the next contender's turn.
        "KMP_BLOCKTIME": "1",
        "OMP_NUM_THREADS": str(threads),
        "TORCHINDUCTOR_CACHE_DIR": os.environ.get("TORCHINDUCTOR_CACHE_DIR")
        or str(Path.home() / ".cache/braze-bench/inductor"),
    }
    # conda-forge's PyTorch emits scalar code unless SLEEF is preloaded.
    if (sleef := Path(sys.prefix, "lib", "libsleef.so")).exists():
        wanted["LD_PRELOAD"] = str(sleef)
    # XLA starts a thread for each core that the process may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    if not wanted.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, *sys.argv], {**os.environ, **wanted})


def seconds_of(call: Callable[[], object], times: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(times):
        call()
    return time.perf_counter() - start


def microseconds(call: Callable[[], object], seconds: float) -> float:
    """After a call that warms the caches, the median of batches long enough to hide the clock."""
    call()
    times: list[float] = []
    batch, begin = 1, time.perf_counter()
    while not times or time.perf_counter() - begin < seconds:
        took = seconds_of(call, batch)
        times.append(took / batch)
        if took < SHORTEST_BATCH:
            batch *= 2
    return statistics.median_high(times) * 1e6


def take_turns(
    timers: Mapping[str, Callable[[], Measured]], rounds: int, pause: float = 0.005
) -> dict[str, list[Measured]]:
    """What each timer gave in each round. In the `pause` before a turn, the last one's threads stop spinning."""
    found: dict[str, list[Measured]] = {who: [] for who in timers}
    gc.disable()
    try:
        for _ in range(rounds):
            for who, timer in timers.items():
                time.sleep(pause)
                found[who].append(timer())
    finally:
        gc.enable()
    return found


def spread(values: Sequence[float]) -> float:
    """Half the range of the values without the least and the greatest, over their median."""
    inner = sorted(values)[1:-1] if len(values) > 3 else values
    return (max(inner) - min(inner)) / 2 / statistics.median(values)
