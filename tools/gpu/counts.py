"""The counts of braze's kernels for the workloads."""

from __future__ import annotations

import math
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bench.workloads import DTYPES, SIZES, Workload

from .listing import Listing

SIZE = SIZES["large"]
POINTS = math.prod(SIZE)


@dataclass(frozen=True)
class Launch:
    listing: Listing
    blocks: int
    threads: int  # In each block.

    def instructions(self, workload: Workload, dtype: str) -> float:
        """For each point, if this kernel reads all of the workload's inputs."""
        threads = self.blocks * self.threads
        inputs = sum(map(math.prod, workload.inputs(SIZE))) * DTYPES[dtype].element_bytes
        work = self.listing.work(inputs / threads)
        if work.bytes_moved * threads < 0.99 * workload.bytes_moved(dtype, SIZE):
            raise ValueError(f"{workload.name} in {dtype}: the path that was counted moves too few bytes")
        return work.instructions * threads / POINTS


def find_nvdisasm(build: Path) -> Path | None:
    """The one on the path, or the one that tools/test fetched."""
    on_path = shutil.which("nvdisasm")
    return Path(on_path) if on_path else next(build.glob("nvdisasm/nvidia/*/bin/nvdisasm"), None)


def braze_launches(build: Path, nvdisasm: Path, workload: Workload, dtype: str) -> list[Launch]:
    with tempfile.TemporaryDirectory() as folder:
        command = [str(build / "braze"), "emit", *workload.arguments(dtype, SIZE), "--target=ptx", "--arch=sm_90"]
        text = subprocess.run([*command, "--cubins", folder], stdout=subprocess.PIPE, text=True, check=True).stdout
        return [
            Launch(Listing.of(Path(folder, f"{n}.cubin"), nvdisasm), int(blocks), int(threads))
            for n, (blocks, threads) in enumerate(re.findall(r"// launch: (\d+) blocks of (\d+) threads", text))
        ]
