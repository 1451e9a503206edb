"""Times the workloads in PyTorch: `python -m gpu.peers DEVICE ROWS COLUMNS`."""

import json
import sys

from bench.workloads import DTYPES, WORKLOADS, Size, Workload
from bench.workloads.translation import in_pytorch, torch

from . import GPU_DTYPES
from .driver import microseconds_each


def time_torch(device: str, size: Size) -> None:
    """Prints a line of JSON for each time. It runs in a process of its own, which may be cut off."""
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None

    def measure(workload: Workload, dtype: str, peer: str) -> float:
        element = getattr(torch, DTYPES[dtype].torch_name)
        inputs = [torch.randn(shape, dtype=element, device=device) for shape in workload.inputs(size)]
        function = in_pytorch(workload)
        if peer == "compile":
            torch.compiler.reset()
            function = torch.compile(function, dynamic=False)
        return microseconds_each(lambda: function(*inputs), wait, 100)

    for peer in "eager", "compile":
        for dtype in GPU_DTYPES:
            for name, workload in WORKLOADS.items():
                print(json.dumps([name, dtype, peer, measure(workload, dtype, peer)]), flush=True)


if __name__ == "__main__":
    time_torch(sys.argv[1], (int(sys.argv[2]), int(sys.argv[3])))
