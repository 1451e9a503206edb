"""Times warm calls, plans for new sizes, compilation and the disk cache, through the C++ API."""

import argparse

from .programs import output_of


def add_options(_parser: argparse.ArgumentParser) -> None:
    """It has none of its own."""


def run(options: argparse.Namespace) -> None:
    print(f"```\n{output_of(options.build / 'bench-runtime')}```")
