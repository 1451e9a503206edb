"""The parts of tools/gpu-check, and the checks of CUDA kernels that need no GPU."""

from pathlib import Path

GRAPHS = Path(__file__).resolve().parent / "graphs"  # What the sanitizer runs besides workloads.
GPU_DTYPES = ("f32", "bf16")  # In which the workloads are verified, timed and counted.
