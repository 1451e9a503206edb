"""Times whole models in braze, eager PyTorch and ONNX Runtime on the CPU.

braze runs each traced archive three ways: every op on its own, the same after the pass fuse-add-relu, and with
all fusion. Needs the torch, torchvision, safetensors, onnx and onnxruntime packages.
"""

import argparse
import importlib
import statistics
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

from .programs import braze_bench, output_of
from .tables import figure, print_table
from .timing import add_timing_options, microseconds, restart_for_peers, take_turns

CONTENDERS = ("braze, no fusion", "braze, add+relu", "braze", "PyTorch eager", "ONNX Runtime")
PAUSE = 0.1  # ONNX Runtime's idle threads spin for long.

Timer = Callable[[], float]  # Gives microseconds.


def braze_timers(name: str, folder: Path, options: argparse.Namespace) -> list[Timer]:
    archive, joined = folder / f"{name}.traced.pt", folder / f"{name}.add_relu.braze"
    inputs = ("--inputs", folder / f"{name}.safetensors")
    output_of(options.build / "braze", "opt", archive, *inputs, "--passes", "fuse-add-relu", "--output", joined)

    def timer(*words: object) -> Timer:
        settings = (*inputs, "--threads", options.threads, "--seconds", options.seconds)
        return lambda: braze_bench(options.build, *words, *settings)["median_us"]

    return [timer(archive, "--no-fuse"), timer(joined, "--no-fuse"), timer(archive)]


def peer_timers(name: str, folder: Path, options: argparse.Namespace) -> list[Timer]:
    from pytorch import zoo

    runtime = importlib.import_module("onnxruntime")
    model, x = zoo.build(name)
    exported = folder / f"{name}.onnx"
    if not exported.exists():
        with warnings.catch_warnings(action="ignore"):
            zoo.torch.onnx.export(model, (x,), exported, input_names=["x"], dynamo=False)
    settings = runtime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    session = runtime.InferenceSession(exported, settings, providers=["CPUExecutionProvider"])
    calls = [partial(model, x), partial(session.run, None, {"x": x.numpy()})]
    return [partial(microseconds, call, options.seconds) for call in calls]


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", default=["resnet18", "unet"], help="default: %(default)s")
    parser.add_argument("--folder", type=Path, help="keeps the archives there, and reuses those that it finds")
    add_timing_options(parser, rounds=3, seconds=0.5, threads=1)


def run(options: argparse.Namespace) -> None:
    restart_for_peers(options.threads)
    from pytorch import zoo

    if unknown := set(options.names) - zoo.MODELS.keys():
        raise ValueError(f"{unknown.pop()} is none of {', '.join(zoo.MODELS)}")
    zoo.torch.set_num_threads(options.threads)
    zoo.torch.set_grad_enabled(False)
    print(f"Milliseconds for a batch of one; threads: {options.threads}; PyTorch {zoo.torch.__version__}\n")
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.folder or Path(temporary)

        def row(name: str) -> list[str]:
            zoo.save(name, folder)
            timers = braze_timers(name, folder, options) + peer_timers(name, folder, options)
            times = take_turns(dict(zip(CONTENDERS, timers, strict=True)), options.rounds, PAUSE)
            return [name, *(figure(statistics.median(each) / 1e3) for each in times.values())]

        print_table(["model", *CONTENDERS], map(row, options.names))
