"""Holds the workloads' machine code to the counts in docs/cuda.md: `machine_code_test.py BUILD`."""

import re
import subprocess
import sys
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tools"))

from bench.workloads import WORKLOADS  # noqa: E402
from gpu import GPU_DTYPES  # noqa: E402
from gpu.counts import braze_launches, find_nvdisasm  # noqa: E402
from gpu.listing import Listing, Work  # noqa: E402

BUILD = Path(sys.argv.pop(1))
NVDISASM = find_nvdisasm(BUILD)
SKIPPED = 77


def listing(code):
    lines = [line if line.endswith(":") else f"/*0000*/ {line} ;" for line in code.split("; ")]
    return Listing("\n.text.kernel:\n" + "\n".join(lines))


class Method(unittest.TestCase):
    def test_tails_slow_paths_and_padding_are_left_out(self):
        code = listing(
            "@P0 EXIT; @P1 BRA `(wide); LDG.E.U16; LDG.E.U16; BRA `(loaded); wide:; LDG.E.128; loaded:; "
            "@P2 BRA `(fast); MOV; CALL.REL `(slow); BRA `(done); fast:; MUFU.RCP; FFMA; FFMA; FFMA; done:; "
            "@P1 STG.E.128; @P1 EXIT; STG.E.U16; EXIT; slow:; FMUL; RET.REL; end:; BRA `(end); NOP"
        )
        self.assertEqual(code.work(16), Work(instructions=10, bytes_moved=32))

    def test_both_sides_of_a_branch_on_data_count(self):
        code = listing("LDG.E; @P0 BRA `(other); FADD; BRA `(done); other:; FMUL; FMUL; done:; STG.E.64; EXIT")
        self.assertEqual(code.work(4), Work(instructions=8, bytes_moved=12))

    def test_the_main_loop_repeats_until_the_input_is_read(self):
        code = listing(
            "MOV; outer:; main:; LDG.E.128; LDG.E.128; FADD; @P0 BRA `(main); rest:; LDG.E.128; @P0 BRA `(rest); "
            "DADD; @P1 BRA `(outer); EXIT"
        )
        self.assertEqual(code.work(5 * 32 + 16), Work(instructions=1 + 5 * 4 + 2 + 3, bytes_moved=176))


class Workloads(unittest.TestCase):
    def test_counts_are_those_of_the_manual(self):
        rows = re.findall(
            r"^\| (\w+) \| ([\d.]+), ([\d.]+) \| (\d+), (\d+) \|", (ROOT / "docs/cuda.md").read_text(), re.MULTILINE
        )
        manual = {name: [float(number) for number in numbers] for name, *numbers in rows}
        for name, workload in WORKLOADS.items():
            for column, dtype in enumerate(GPU_DTYPES):
                with self.subTest(f"{name} in {dtype}"):
                    launches = braze_launches(BUILD, NVDISASM, workload, dtype)
                    opcodes = set().union(*(launch.listing.opcodes() for launch in launches))
                    self.assertEqual([opcode for opcode in opcodes if opcode.startswith("F2F.BF16")], [])
                    # The margins are for other releases of NVRTC.
                    instructions = launches[0].instructions(workload, dtype)
                    self.assertAlmostEqual(instructions, manual[name][column], delta=0.1 * manual[name][column])
                    self.assertLessEqual(launches[0].listing.registers(), 1.25 * manual[name][2 + column])
                    if (name, dtype) == ("bias_gelu_tanh", "bf16"):
                        self.assertLessEqual(instructions, 30)


if __name__ == "__main__":
    info = subprocess.run([BUILD / "braze", "info"], capture_output=True, text=True, check=False).stdout
    if not NVDISASM or not re.search(r"NVRTC +found", info):
        print("This needs NVRTC and nvdisasm, which tools/test fetches.")
        sys.exit(SKIPPED)
    unittest.main()
