"""tools/gpu-check passes on what a sanitizer finds, and fails for it: `sanitizer_stage_test.py BUILD`."""

import re
import subprocess
import sys
from pathlib import Path

HERE, BUILD = Path(__file__).resolve().parent, Path(sys.argv[1])

info = subprocess.run([BUILD / "braze", "info"], capture_output=True, text=True, check=True).stdout
if not re.search(r"NVRTC +found", info):
    print("SKIPPED: this test needs NVRTC")
    sys.exit(77)

options = ["--build", BUILD, "--stage", "sanitizer", "--sanitizer", HERE / "fake-sanitizer", "--report", "report.md"]
done = subprocess.run([sys.executable, HERE.parents[1] / "tools/gpu-check", *options], stdout=subprocess.PIPE, text=True)
print(done.stdout)
assert re.search(r"memcheck on scatters[^:]*: clean.*racecheck on rotary[^:]*: FAILED.*[*]11 failed, 0 not", done.stdout, re.S)
assert done.returncode == 1
