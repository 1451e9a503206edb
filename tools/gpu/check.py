"""What the stages share."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from bench import workloads

from .programs import BUNDLED_LLVM

# Seconds from the start by which each stage is cut off, in their order. Time that one leaves goes to the next.
DEADLINES = {
    "first": 45,
    "verify": 85,
    "headline": 120,
    "sanitizer": 180,
    "tests": 280,
    "speed": 340,
    "torch": 420,
    "conformance": 470,
}


@dataclass(frozen=True)
class Outcome:
    status: int | None  # None if it was cut off.
    output: str

    def last_line(self) -> str:
        return self.output.rpartition("\n")[2]


class Check:
    """Runs programs until their stage's deadline, and writes the report as it goes."""

    def __init__(self, build: Path, report: Path, patience: float) -> None:
        self.build, self.braze, self.patience = build, str(build / "braze"), patience
        self.start = time.monotonic()
        self.report = report
        report.write_text("")
        self.failed = self.unfinished = 0
        self.environment = dict(os.environ, BRAZE_TEST_DEVICE="cuda", BRAZE_TEST_WORKLOADS=str(workloads.FOLDER))
        if (build / "lib").is_dir():
            folders = [os.environ.get("LD_LIBRARY_PATH", ""), str(build / "lib")]
            self.environment["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
            self.environment.setdefault("BRAZE_LLVM", str(build / "lib" / BUNDLED_LLVM))

    def command(self, action: str, workload: workloads.Workload, dtype: str, size: workloads.Size) -> list[str]:
        """The command line that does `action` with a workload on the GPU."""
        return [self.braze, action, *workload.arguments(dtype, size), "--device", "cuda"]

    def say(self, *lines: str) -> None:
        with self.report.open("a") as report:
            print(*lines, sep="\n", file=report)
        print(*lines, sep="\n", flush=True)

    def run(self, stage: str, command: Sequence[str], environment: dict[str, str] | None = None) -> Outcome:
        seconds = self.start + DEADLINES[stage] * self.patience - time.monotonic()
        if seconds <= 0:
            return Outcome(None, "")
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            process = subprocess.Popen(
                command,
                stdout=output,
                stderr=output,
                env=environment or self.environment,
                start_new_session=True,
            )
            try:
                status: int | None = process.wait(seconds)
            except subprocess.TimeoutExpired:
                status = None
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
            output.seek(0)
            return Outcome(status, output.read().strip())

    def judge(self, what: str, outcome: Outcome, remark: str = "") -> None:
        if outcome.status is None:
            self.unfinished += 1
            self.say(f"- {what}: not finished in time")
        elif outcome.status != 0:
            self.failed += 1
            self.say(f"- {what}: FAILED with status {outcome.status}", "```", outcome.output[-3000:], "```")
        elif remark:
            self.say(f"- {what}: {remark}")

    def run_all(self, stage: str, commands: dict[str, list[str]]) -> dict[str, Outcome]:
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            return dict(zip(commands, pool.map(lambda c: self.run(stage, c), commands.values()), strict=True))
