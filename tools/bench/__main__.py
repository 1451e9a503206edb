"""braze's benchmarks. Run them after a release build, on an idle machine. Each prints Markdown."""

import argparse
import sys
from pathlib import Path

sys.dont_write_bytecode = True
sys.path[0] = str(Path(__file__).resolve().parents[1])
from bench import add_relu, calls, loading, models, nvrtc, peers, planning, versus  # noqa: E402
from bench.workloads import ROOT  # noqa: E402

# Each module has `add_options` and `run`, and its docstring is its help. None imports PyTorch until it runs.
COMMANDS = (peers, versus, calls, models, loading, planning, add_relu, nvrtc)


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="BENCHMARK")
    for module in COMMANDS:
        text = module.__doc__ or ""
        command = commands.add_parser(
            module.__name__.removeprefix("bench.").replace("_", "-"),
            help=text.partition("\n")[0],
            description=text,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        command.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder")
        command.set_defaults(run=module.run)
        module.add_options(command)
    options = parser.parse_args()
    try:
        options.run(options)
    except ModuleNotFoundError as error:
        sys.exit(f"error: this benchmark needs the package {error.name}, which {sys.executable} does not have")
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
