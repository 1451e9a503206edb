"""Times aten::_add_relu against a vectorised add followed by a vectorised relu."""

import argparse
import statistics
from functools import partial

from .programs import braze_bench, output_of
from .tables import figure, print_table
from .timing import add_timing_options, take_turns

ADD_THEN_RELU = """graph(%a : Tensor, %b : Tensor):
  %one : int = prim::Constant[value=1]()
  %sum : Tensor = aten::add(%a, %b, %one)
  %result : Tensor = aten::relu(%sum)
  return (%result)
"""


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--sizes", type=int, nargs="+", default=[2**12, 2**16, 2**20, 2**24], help="elements")
    parser.add_argument("--dtype", default="f32")
    parser.add_argument("--device", default="cpu")
    add_timing_options(parser, rounds=3, seconds=0.3, threads=1)


def run(options: argparse.Namespace) -> None:
    fused = output_of(options.build / "braze", "opt", "-", "--passes", "fuse-add-relu", stdin=ADD_THEN_RELU)
    if "aten::_add_relu(" not in fused:
        raise ValueError(f"fuse-add-relu did not fuse the graph:\n{fused}")

    def median_us(graph: str, size: int, kernels: int) -> float:
        words = ["--no-fuse"] * (kernels > 1) + [f"--shape={name}={options.dtype}[{size}]" for name in "ab"]
        words += [f"--device={options.device}", f"--threads={options.threads}", f"--seconds={options.seconds}"]
        report = braze_bench(options.build, "-", *words, stdin=graph)
        if report["kernels"] != kernels or report["interpreted"] != 0:
            raise ValueError(f"expected {kernels} generated kernels, but braze reports {report}")
        return report["median_us"]

    def row(size: int) -> list[str]:
        timers = {"apart": partial(median_us, ADD_THEN_RELU, size, 2), "together": partial(median_us, fused, size, 1)}
        apart, together = map(statistics.median, take_turns(timers, options.rounds).values())
        return [f"{size:,}", figure(apart), figure(together), f"{apart / together:.2f}x"]

    print_table(["elements", "add, then relu (µs)", "`_add_relu` (µs)", "speed-up"], map(row, options.sizes), 0)
