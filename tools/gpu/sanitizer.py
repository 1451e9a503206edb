"""The stage that runs compute-sanitizer on the riskiest kernels: tails, long rows, bands, scans, scatters."""

from bench.workloads import WORKLOADS, Size, Workload

from . import GRAPHS
from .check import Check

# Each graph, with a dtype and a size that leaves vectors, tiles or bands of rows partly filled.
SUBJECTS = (
    (WORKLOADS["rotary"], "bf16", (61, 1022)),
    (WORKLOADS["transpose_add"], "f32", (61, 1021)),
    (WORKLOADS["add_layer_norm"], "f32", (61, 1021)),
    (WORKLOADS["column_sum"], "f32", (1021, 61)),
    (WORKLOADS["masked_softmax"], "bf16", (3, 50257)),
    (Workload(GRAPHS / "softmax.ir"), "bf16", (3, 50257)),
    (WORKLOADS["add_layer_norm"], "f32", (515, 1021)),
    (WORKLOADS["add_layer_norm"], "bf16", (515, 4096)),
    (Workload(GRAPHS / "scans.ir"), "f32", (61, 1021)),
    (Workload(GRAPHS / "scans.ir"), "f32", (1, 131075)),
    (Workload(GRAPHS / "scatters.ir"), "f32", (61, 1021)),
)


def sanitize(check: Check, sanitizer: str, simulated: bool) -> None:
    def chosen(size: Size) -> Size:
        return (size[0] % 8, size[1] % 128 + 8) if simulated else size

    # Some errors of the driver are answers, such as that an event is not ready or a cubin is refused.
    options = ["--error-exitcode", "1", "--report-api-errors", "no"]
    commands = {
        f"{tool} on {workload.name} at {rows} x {columns}": [
            *(sanitizer, *options, "--tool", tool),
            *(*check.command("run", workload, dtype, (rows, columns)), "--grad"),
        ]
        for tool in ("memcheck", "racecheck", "synccheck")
        for workload, dtype, size in SUBJECTS
        for rows, columns in [chosen(size)]
    }
    for what, outcome in check.run_all("sanitizer", commands).items():
        check.judge(what, outcome, "clean")
