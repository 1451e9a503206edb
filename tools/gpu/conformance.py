"""The stage that runs conformance cases: a folder with a program `check` and `cases/SUITE/manifest.json`."""

import fnmatch
import glob
import json
import math
import sys
from pathlib import Path

from .check import Check, Outcome

BATCH = 64


def case_names(folder: Path, patterns: list[str]) -> list[str]:
    """Those that a suite's name, or a pattern for `suite/case`, picks."""
    wanted = [pattern if "/" in pattern else f"{pattern}/*" for pattern in patterns or ["*"]]
    names = [
        f"{manifest.parent.name}/{case}"
        for manifest in sorted(folder.glob("cases/*/manifest.json"))
        for case in json.loads(manifest.read_text())
    ]
    return [name for name in names if any(fnmatch.fnmatch(name, pattern) for pattern in wanted)]


def run_cases(check: Check, folder: Path, patterns: list[str]) -> None:
    """Runs batches that each span all the suites, for as long as there is time."""
    names = case_names(folder, patterns)
    if not names:
        check.judge("conformance", Outcome(1, f"{folder}/cases has no such case"))
        return
    command = [sys.executable, str(folder / "check"), "--braze", check.braze, "--device", "cuda"]
    batches, finished = math.ceil(len(names) / BATCH), 0
    for number in range(batches):
        batch = names[number::batches]
        outcome = check.run("conformance", [*command, *map(glob.escape, batch)])
        # Running out of time fails the check only if nothing ran, or a case had already failed.
        if outcome.status is None and "FAIL " in outcome.output:
            outcome = Outcome(1, outcome.output)
        elif outcome.status is None and finished > 0:
            break
        check.judge(f"batch {number + 1} of {batches}", outcome)
        if outcome.status is None:
            break
        finished += len(batch) if "conformance: " in outcome.output else 0
    rest = "" if finished == len(names) else "; for the rest, raise --patience or run the folder's check"
    check.say(f"- {finished} of {len(names)} cases ran{rest}")
