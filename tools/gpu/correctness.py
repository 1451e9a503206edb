"""The stages that look for wrong results."""

from bench.workloads import WORKLOADS, Size

from . import GPU_DTYPES
from .check import Check, Outcome
from .programs import DEVICE_TESTS, test_programs

SOME_SKIPPED = 77  # The status of a test program that skipped some cases and failed none.

# Short tests of all that surrounds the kernels, each in a process of its own: a program, and its argument.
FIRST_TESTS = {
    "the C++ API": ("api_test", "[gpu]"),
    "the C API": ("c_api_test", "gpu"),
    "a capture that creates a cuBLAS handle": ("cuda_tests", "[first_product]"),
    "CUDA graphs": ("cuda_tests", "[capture]"),
    "streams, uploads and another thread's capture": ("cuda_tests", "[guest]"),
    "calls after a reset": ("cuda_tests", "[reset]"),
    "exit after a reset": ("cuda_tests", "[reset_at_exit]"),
}


def judge_tests(check: Check, stage: str, commands: dict[str, list[str]]) -> None:
    for name, outcome in check.run_all(stage, commands).items():
        skips = outcome.output.count("SKIPPED")
        if outcome.status == SOME_SKIPPED:
            outcome = Outcome(0, outcome.output)
        check.judge(name, outcome, (outcome.last_line() or "passed") + (f"; {skips} skipped" if skips else ""))


def run_first_tests(check: Check) -> None:
    commands = {}
    for name, (program, argument) in FIRST_TESTS.items():
        path = check.build / "tests" / program
        if path.exists():
            commands[name] = [str(path), argument]
        else:
            check.judge(name, Outcome(1, f"{path} has not been built"))
    judge_tests(check, "first", commands)


def run_tests(check: Check, only: list[str]) -> None:
    programs = {
        path.name: [str(path)] for path in test_programs(check.build) if not only or path.name in only
    }
    if "device_tests" in programs:
        programs["device_tests"].append("~[host]")
    for name in only or DEVICE_TESTS:
        if name not in programs:
            check.judge(name, Outcome(1, f"{check.build}/tests/{name} has not been built"))
    judge_tests(check, "tests", programs)


def verify(check: Check, size: Size) -> None:
    commands = {
        f"{name} {dtype}": [*check.command("run", workload, dtype, size), "--verify"]
        for name, workload in WORKLOADS.items()
        for dtype in GPU_DTYPES
    }
    outcomes = check.run_all("verify", commands)
    for what, outcome in outcomes.items():
        check.judge(what, outcome)
    check.say(f"- {sum(outcome.status == 0 for outcome in outcomes.values())} of {len(commands)} agree")
