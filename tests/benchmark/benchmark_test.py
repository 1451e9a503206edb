"""The parts of tools/bench that need neither PyTorch nor JAX: its verdicts, its report and braze's worker."""

import json
import os
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

from benchmark.cases import Case
from benchmark.record import BRAZE, COMPILE, EAGER, XLA, Record, Row
from benchmark.report import headline, markdown
from benchmark.targets import bound_by_memory, loses, verdicts

GRAPH = """graph(%x : Float(2, strides=[1])):
  %y : Tensor = aten::mul(%x, %x)
  return (%y)
"""


def row(group: str, name: str, braze: list[float], peer: float) -> Row:
    """torch.compile is the fastest peer. The ceiling moves a `large` row's bytes in 300 microseconds."""
    rounds = {EAGER: [4 * peer], COMPILE: [peer], XLA: [2 * peer], BRAZE: braze}
    ceiling = {"read": 1e10, "write": 5e9, "copy": 1e10}
    return Row(Case(group, name, 100 if group == "large" else 1, 1), rounds, 1, 2_000_000, 1_000_000, ceiling)


class Verdicts(unittest.TestCase):
    def test_a_loss_is_one_outside_the_margin_and_the_spread(self) -> None:
        self.assertFalse(loses(row("cache", "a", [104], 100)))
        self.assertTrue(loses(row("cache", "a", [1, 119, 120, 121, 900], 100)))
        self.assertFalse(loses(row("cache", "a", [1, 90, 120, 150, 900], 100)))

    def test_means_are_geometric_and_absent_groups_are_not_judged(self) -> None:
        record = Record("", [row("cache", "a", [10], 10), row("cache", "b", [10], 40)])
        found = [(v.target, v.measured, v.met) for v in verdicts(record)][1:]
        self.assertEqual(found, [("2.5x torch.compile", "2.00x", False), ("1.5x XLA", "4.00x", True)])

    def test_only_workloads_bound_by_memory_are_held_to_the_ceiling(self) -> None:
        rows = [row("cache", "light", [1], 9), row("cache", "heavy", [4], 9)]
        record = Record("", [*rows, row("large", "light", [400], 900), row("large", "heavy", [600], 900)])
        self.assertEqual([r.case.workload for r in bound_by_memory(record)], ["light"])
        self.assertIn("| mean 75%; short on light 75.0% | **missed** |", markdown(record))
        self.assertIn("| heavy | 3,600 | 900 | 1,800 | 600 | 1.50x | 0% | (50%) |", markdown(record))

    def test_the_headline_counts_the_cases_that_are_behind(self) -> None:
        def standing(*times: float) -> str:
            rows = [row("cache", "a", [time], 100) for time in times]
            return headline(Record("", rows, {"a": {BRAZE: 1, COMPILE: 2, XLA: 3}}))

        self.assertIn("in none of 2 cases.", standing(50, 99))
        self.assertIn("in 2 of 3 cases, in 1 by more than 5%", standing(50, 102, 150))

    def test_a_saved_record_is_the_same(self) -> None:
        record = Record("A machine.", [row("tiny", "a", [1], 2)], {"a": {BRAZE: 1, COMPILE: 2, XLA: 3}})
        with tempfile.TemporaryDirectory() as folder:
            record.save(Path(folder, "results.json"))
            self.assertEqual(Record.load(Path(folder, "results.json")), record)


class Worker(unittest.TestCase):
    def test_it_gives_results_and_gradients_and_then_times(self) -> None:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "graph.ir").write_text(GRAPH)
            (folder / "in0").write_bytes(struct.pack("2f", 3, -4))
            command = [os.environ["BRAZE_BUILD"] + "/bench-worker", name, "1", "gradients"]
            refused = subprocess.run(command, input="", capture_output=True, text=True, check=False)
            if "LLVM" in refused.stderr:
                self.skipTest(refused.stderr)
            self.assertIn("cotangent0 does not hold", refused.stderr)

            (folder / "cotangent0").write_bytes(struct.pack("2f", 1, 10))
            first, time = subprocess.check_output(command, input="0\n", text=True).splitlines()
            self.assertEqual(json.loads(first)["results"], [["f32", [2], [1]]] * 2)
            self.assertEqual(struct.unpack("2f", (folder / "out0").read_bytes()), (9, 16))
            self.assertEqual(struct.unpack("2f", (folder / "out1").read_bytes()), (6, -80))
            self.assertGreater(float(time), 0)

            (folder / "out1").unlink()
            subprocess.check_output([*command, "two-calls"], input="", text=True)
            self.assertEqual(struct.unpack("2f", (folder / "out1").read_bytes()), (6, -80))


if __name__ == "__main__":
    unittest.main()
