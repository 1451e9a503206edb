"""The stage that times the workloads."""

import importlib.util
import json
import os
import re
import sys

from bench.tables import table
from bench.workloads import ROOT, SIZES, WORKLOADS, Size, Workload

from . import GPU_DTYPES
from .check import Check
from .driver import Driver

# One workload for each schedule.
HEADLINE = ("bias_gelu_tanh", "transpose_add", "masked_softmax", "column_sum")
# The least speeds that braze aims for, as shares of a device copy's and of torch.compile's.
COPY_TARGET, COMPILE_TARGET = 0.9, 0.95


def verdict(what: str, target: float, ratios: dict[str, float], runs: int) -> str:
    """A line that says whether all `runs` were measured and reach `target`."""
    if missed := [f"{name} ({ratio:.3f})" for name, ratio in ratios.items() if ratio < target]:
        outcome = f"MISSED by {len(missed)} of {len(ratios)}: {', '.join(missed)}"
    elif len(ratios) < runs:
        outcome = f"not established, as {len(ratios)} of {runs} were measured"
    else:
        outcome = f"met by all {runs}"
    return f"- Target of {target} times the speed of {what}: {outcome}"


def time_peers(check: Check, size: Size, simulated: bool) -> dict[tuple[str, str, str], float]:
    if not importlib.util.find_spec("torch"):
        check.say(f"- PyTorch: skipped, as {sys.executable} does not have it")
        return {}
    command = [sys.executable, "-B", "-m", "gpu.peers", "cpu" if simulated else "cuda", *map(str, size)]
    # PyTorch gets its own libraries, and not those of a bundle.
    search = [str(ROOT / "tools"), os.environ.get("PYTHONPATH")]
    outcome = check.run("torch", command, dict(os.environ, PYTHONPATH=os.pathsep.join(filter(None, search))))
    rows = [json.loads(line) for line in re.findall(r'^\[".*\]$', outcome.output, flags=re.MULTILINE)]
    ending = {0: "finished", None: "cut off"}.get(outcome.status, "stopped: " + outcome.last_line())
    check.say(f"- PyTorch: {len(rows)} runs, {ending}")
    return {(name, dtype, peer): microseconds for name, dtype, peer, microseconds in rows}


def time_braze(check: Check, stage: str, w: Workload, dtype: str, size: Size, simulated: bool) -> dict[str, float]:
    """Empty if the run failed."""
    command = [*check.command("bench", w, dtype, size), "--json", "--seconds", "0" if simulated else "0.2"]
    outcome = check.run(stage, command)
    check.judge(f"{w.name} {dtype} at {size[0]} x {size[1]}", outcome)
    return json.loads(outcome.last_line()) if outcome.status == 0 else {}


def bench(check: Check, stage: str, size: Size, driver: Driver) -> None:
    """The stage `headline` times a few workloads, and `speed` all of them, beside PyTorch."""
    is_whole = stage == "speed"
    check.say("", f"## Speed at {size[0]} x {size[1]}{'' if is_whole else ', of one workload for each schedule'}", "")
    copy = driver.copy_bandwidth(1 << (12 if driver.simulated else 28))
    results: list[tuple[Workload, str, dict[str, float]]] = []
    runs = [(w, dtype) for dtype in GPU_DTYPES for w in WORKLOADS.values() if is_whole or w.name in HEADLINE]
    for w, dtype in runs:
        if result := time_braze(check, stage, w, dtype, size, driver.simulated):
            results.append((w, dtype, result))
    tiny = time_braze(check, stage, WORKLOADS["scale_add_relu"], "f32", SIZES["tiny"], driver.simulated)
    peers = time_peers(check, size, driver.simulated) if is_whole else {}

    def shown(figure: float | None, form: str = ".1f") -> str:
        return "-" if figure is None or driver.simulated else format(figure, form)

    check.say(
        f"- Device copy, GB/s read and written: {shown(copy / 1e3, '.0f')}",
        f"- One kernel on 8 x 128, which bounds the host's time for a call: {shown(tiny.get('queued_us'))}",
        "",
        "Times are microseconds for each of many queued calls. Bandwidth counts inputs and outputs once.",
        "",
    )
    rows = []
    of_copy: dict[str, float] = {}
    of_compile: dict[str, float] = {}
    for w, dtype, result in results:
        bandwidth = w.bytes_moved(dtype, size) / result["queued_us"]
        name = f"{w.name} {dtype}"
        of_copy[name] = bandwidth / copy
        if compiled := peers.get((w.name, dtype, "compile")):
            of_compile[name] = compiled / result["queued_us"]
        cells = [w.name, dtype, str(result["kernels"]), shown(result["queued_us"])]
        cells += [shown(bandwidth / 1e3, ".0f"), shown(of_copy[name], ".0%")]
        cells += [shown(peers.get((w.name, dtype, peer))) for peer in ("eager", "compile")]
        cells += [shown(of_compile.get(name), ".2f"), shown(result["compile_ms"], ".0f")]
        rows.append(cells)
    head = ["workload", "dtype", "kernels", "braze", "GB/s", "of a copy", "eager", "torch.compile"]
    check.say(table([*head, "speed over torch.compile", "compile ms"], rows, 2))
    if driver.simulated:
        return
    check.say("", verdict("a device copy", COPY_TARGET, of_copy, len(runs)))
    if is_whole:
        check.say(verdict("torch.compile", COMPILE_TARGET, of_compile, len(runs)))
