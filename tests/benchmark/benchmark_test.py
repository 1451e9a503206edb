"""The parts of tools/bench that need neither PyTorch nor JAX."""

import os
import re
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from bench.peers.cases import Case, all_cases
from bench.peers.record import BRAZE, COMPILE, EAGER, XLA, Record, Row
from bench.peers.report import headline, markdown
from bench.peers.targets import bound_by_memory, loses, verdicts
from bench.programs import Job, RawTensor, in_worker
from bench.versus import OTHER, THIS, Comparison
from bench.workloads import ROOT, WORKLOADS

BUILD = Path(os.environ["BRAZE_BUILD"])
GRAPH = """graph(%x : Tensor):
  %y : Tensor = aten::mul(%x, %x)
  return (%y)
"""


def row(group: str, name: str, braze: list[float], peer: float) -> Row:
    """torch.compile is the fastest peer. The ceiling moves a `large` row's bytes in 300 microseconds."""
    rounds = {EAGER: [4 * peer], COMPILE: [peer], XLA: [2 * peer], BRAZE: braze}
    ceiling = {"read": 1e10, "write": 5e9, "copy": 1e10}
    return Row(Case(group, name, 100 if group == "large" else 1, 1), rounds, 2_000_000, 1_000_000, ceiling)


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


def floats(*values: float, strides: list[int]) -> RawTensor:
    return RawTensor("f32", [2, 2], strides, struct.pack("4f", *values))


class Worker(unittest.TestCase):
    def test_it_gives_results_and_gradients_and_then_times(self) -> None:
        x, cotangent = floats(3, -4, 1, 2, strides=[2, 1]), floats(1, 10, 0, 2, strides=[2, 1])
        for two_calls in False, True:
            with in_worker(BUILD, Job(GRAPH, [x], [cotangent], two_calls), 1) as worker:
                self.assertEqual(worker.results, [floats(9, 16, 1, 4, strides=[2, 1]), floats(6, -80, 0, 8, strides=[2, 1])])
                self.assertGreater(worker.microseconds(0), 0)

    def test_it_keeps_the_strides_of_an_input(self) -> None:
        with in_worker(BUILD, Job(GRAPH, [floats(3, -4, 1, 2, strides=[1, 2])]), 1) as worker:
            self.assertEqual(worker.results, [floats(9, 16, 1, 4, strides=[1, 2])])

    def test_it_refuses_too_few_elements(self) -> None:
        with self.assertRaisesRegex(ValueError, "bench-worker failed"):
            with in_worker(BUILD, Job(GRAPH, [floats(1, 2, 3, 4, strides=[2, 1])], [RawTensor("f32", [], [], b"")]), 1):
                pass


def bench(*words: object) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, ROOT / "tools/bench", *map(str, words), "--build", BUILD]
    return subprocess.run(command, capture_output=True, text=True, check=False)


class Commands(unittest.TestCase):
    def rows(self, *words: object) -> list[str]:
        """The first cell of each row that a benchmark prints, heads included."""
        done = bench(*words)
        self.assertEqual(done.returncode, 0, done.stderr)
        return re.findall(r"^\| ([^-|][^|]*) \|", done.stdout, re.MULTILINE)

    def test_every_case_has_its_workload(self) -> None:
        self.assertEqual(len(WORKLOADS), 18)
        self.assertEqual({case.workload for case in all_cases() if case.group != "science"}, set(WORKLOADS))

    def test_a_ratio_pairs_the_rounds_and_is_above_one_for_a_slower_build(self) -> None:
        self.assertEqual(Comparison({THIS: [2, 20, 9], OTHER: [1, 10, 90]}).ratio(), 2)

    def test_a_build_agrees_with_itself(self) -> None:
        done = bench("versus", BUILD, "--groups", "tiny", "--only", "lstm_cell", "--rounds", 1, "--seconds", 0)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(len(re.findall(r"^\| lstm_cell \| tiny, .* same bits \|$", done.stdout, re.MULTILINE)), 3)

    def test_a_folder_without_a_build_is_an_error(self) -> None:
        done = bench("versus", ROOT / "docs", "--groups", "tiny")
        self.assertEqual(done.returncode, 1)
        self.assertIn("docs/bench-worker does not exist", done.stderr)

    def test_the_small_benchmarks_run(self) -> None:
        self.assertEqual(self.rows("add-relu", "--sizes", 64, "--rounds", 1, "--seconds", 0), ["elements", "64"])
        self.assertEqual(len(self.rows("planning", "--ops", 4, 8, "--rounds", 1)), 5)
        self.assertEqual(self.rows("loading", "--width", 16), ["command", "inspect", "run"])


if __name__ == "__main__":
    unittest.main()
