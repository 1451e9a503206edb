"""The programs of a build, and how to take them to another machine."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from bench.workloads import ROOT

DEVICE_TESTS = ("device_tests", "cuda_tests")
API_TESTS = ("api_test", "c_api_test")
BUNDLED_LLVM = "libLLVM.so"
GLIBC = re.compile(r"lib(c|m|dl|rt|pthread)\.so")


def test_programs(build: Path) -> list[Path]:
    """Those that use the GPU come first."""
    programs = [path for path in build.glob("tests/*") if path.is_file() and os.access(path, os.X_OK)]
    return sorted(programs, key=lambda path: (path.name not in DEVICE_TESTS, path.name))


def libraries(program: Path) -> dict[str, str]:
    """Where the loader finds each library that `program` needs, or `not found`."""
    listing = subprocess.run(["ldd", program], capture_output=True, text=True, check=False).stdout
    return dict(re.findall(r"(\S+) => (not found|\S+)", listing))


def llvm_of(braze: Path) -> Path:
    """The LLVM that `braze` opens at run time, which the tests of the APIs need."""
    info = subprocess.run([braze, "info"], capture_output=True, text=True, check=False).stdout
    found = re.search(r"LLVM +found .*?(/.*)", info)
    return Path(found[1] if found else BUNDLED_LLVM)


def bundle(build: Path, folder: Path) -> None:
    """Copies what this script needs, with the shared libraries that are not part of the C library."""
    programs = [build / "braze", *(build / "tests" / name for name in DEVICE_TESTS + API_TESTS)]
    packages = [path for name in ("gpu", "bench") for path in (ROOT / "tools" / name).rglob("*")]
    sources = [ROOT / "tools/gpu-check", *(path for path in packages if path.suffix in (".py", ".ir"))]
    copies = {source: source.relative_to(ROOT) for source in sources}
    copies |= {program: "build" / program.relative_to(build) for program in programs}
    llvm = llvm_of(build / "braze")
    copies[llvm] = Path("build/lib", BUNDLED_LLVM)
    for program in [*programs, llvm]:
        copies |= {
            Path(path): Path("build/lib", name)
            for name, path in libraries(program).items()
            if not GLIBC.match(name)
        }
    if missing := [target.name for source, target in copies.items() if not source.exists()]:
        sys.exit(f"error: cannot bundle {', '.join(missing)}: not built, or not installed")
    for source, target in copies.items():
        (folder / target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, folder / target)
    print(f"Copy {folder} to the machine with the GPU, and run its tools/gpu-check.")
