"""Times NVRTC on the kernels of annotated graphs, beside a trivial kernel. It needs no GPU."""

import argparse
from pathlib import Path

from .programs import output_of


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("graphs", type=Path, nargs="+", metavar="GRAPH")


def run(options: argparse.Namespace) -> None:
    print(output_of(options.build / "bench-nvrtc", *options.graphs), end="")
