"""Times planning, without compilation, for graphs of 1,000 and 10,000 ops."""

import argparse
import statistics
from functools import partial

from .programs import braze_bench
from .tables import figure, print_table
from .timing import positive, take_turns

HEADER = """graph(%v0 : Float(8, 64), %y : Float(8, 64), %w : Float(64, 64)):
  %one : int = prim::Constant[value=1]()
  %two : int = prim::Constant[value=2]()
  %none : NoneType = prim::Constant()
"""

# Each is a run of ops from the value {a} to the value {b}; {b}_ starts the names in between.
LAYERS = {
    "pointwise chain": ["{b}_s = aten::add({a}, %y, %one)", "{b} = aten::tanh({b}_s)"],
    "layers": [
        "{b}_p = aten::matmul({a}, %w)",
        "{b}_g = aten::gelu({b}_p)",
        "{b}_s = aten::softmax({b}_g, %one, %none)",
        "{b} = aten::add({b}_s, {a}, %one)",
    ],
    "views and writes": [
        "{b}_c = aten::chunk({a}, %two, %one)",
        "{b}_l, {b}_h = prim::ListUnpack({b}_c)",
        "{b}_m = aten::mul_({b}_l, {b}_h)",
        "{b} = aten::sub({a}, %y, %one)",
    ],
    "writes to ever deeper views": ["{b}_t = aten::t({a})", "{b} = aten::tanh_({b}_t)"],
}


def graph_of(layer: list[str], ops: int) -> str:
    count = ops // len(layer)
    body = "".join(f"  {line.format(a=f'%v{i}', b=f'%v{i + 1}')}\n" for i in range(count) for line in layer)
    return f"{HEADER}{body}  return (%v{count})\n"


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rounds", type=positive, default=15, help="turns for each (default %(default)s)")
    parser.add_argument("--ops", type=positive, nargs=2, default=[1000, 10000], metavar="N", help="other sizes")


def run(options: argparse.Namespace) -> None:
    def plan_ms(graph: str) -> float:
        return braze_bench(options.build, "-", "--seconds", "0.001", stdin=graph)["plan_ms"]

    def row(name: str) -> list[str]:
        graphs = dict(zip(("small", "large"), (graph_of(LAYERS[name], ops) for ops in options.ops), strict=True))
        times = take_turns({size: partial(plan_ms, graph) for size, graph in graphs.items()}, options.rounds)
        # The mean, because a short run is likelier than a long one to miss all interference.
        small, large = map(statistics.mean, times.values())
        return [name, figure(small), figure(large), f"{large / small:.1f}"]

    print_table(["graph", *(f"{ops:,} ops (ms)" for ops in options.ops), "ratio"], map(row, LAYERS))
