"""Compares braze with eager PyTorch, and decides whether a difference has an explanation other than a fault."""

import contextlib
import functools
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from . import archive
from . import pytorch_runs as ways
from .command_line import for_command_line, run_with_gradients
from .library import run_library
from .observation import Observation, floating_outputs
from .program import Program, Tensor, describe, torch
from .rounding import WIDE_TRIAL, OtherRounding, disturbed_input
from .worker import Worker

# The calls that braze is asked for, each with the ways in which PyTorch can answer it.
MODES: dict[str, list[ways.Way]] = {
    "call": [ways.call],
    "vjp": [ways.vjp],
    "jvp": [ways.jvp, ways.jvp_by_transposing, ways.jvp_by_rows],
    "--grad": [ways.vjp],
}
# |got - want| <= tolerance * (|want| + 1). Other dtypes must be equal.
TOLERANCES = {torch.float64: 1e-12, torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}
# An element is ill-conditioned if other rounding moves PyTorch's own answer by a quarter of braze's error.
SPREAD_FACTOR = 4
TRIALS = 24
FEWER_TRIALS: dict[ways.Way, int] = {ways.jvp_by_rows: 6, ways.vjp_by_columns: 2}  # For ways that take many passes.
# The refusals that the manual announces: what to count each as, and patterns for its message and for the program.
DOCUMENTED_REFUSALS = [
    (
        "a size or control flow that depends on data, inside the API's derivatives",
        r"cannot call this graph inside jit or grad: \S+ depends on a tensor's data",
        r"\b(while|if|elif) (bool|float)\(|\bint\(",
    ),
    (
        "a method that assigns to an attribute, inside the API's derivatives",
        r"assigns to \w+, so it cannot be called inside jit or grad",
        r"self\.\w+ = ",
    ),
    (
        "a gradient through a loop whose end depends on data",
        r"cannot differentiate .*prim::Loop depends on a tensor's data",
        r"\bwhile bool\(|\bif (bool|float)\(.*:\s+break",
    ),
    (
        "a gradient through a write to part of an expanded tensor",
        r"this write goes to memory that an expanded or unfolded tensor shows more than once",
        r"broadcast_tensors|expand|unfold",
    ),
    (
        "a write or a view that depends on the strides or the memory of an inner gradient",
        r"depends on the strides of a result of autograd.grad",
        r"autograd\.grad",
    ),
    (
        "a view that the strides of an inner gradient do not allow",
        r"aten::view cannot show .*\n.*torch\.view\(\w+_found",
        r"autograd\.grad",
    ),
]
# Where these give NaN, an op's own rule did. In the others, it may come from a zero that they multiply by.
DIRECT_WAYS = (ways.vjp, ways.jvp)
FOLLOWS_VJP = "PyTorch's jvp disagrees with its vjp, and braze follows the vjp"
FOLLOWS_JVP = "PyTorch's vjp disagrees with its jvp, and braze follows the jvp"
SHARED_TANGENT = "PyTorch's remainder shares its operand's tangent, and braze follows the program that copies it"
FOLLOWS_FILE = "PyTorch's saved file disagrees with eager, and braze follows the file"
FOLLOWS_EITHER = "PyTorch's saved file disagrees with eager, and each tensor of braze's is one of theirs"
ALSO_REFUSED = "a call that PyTorch's saved file refuses too"
LAST_RESORTS: dict[str, tuple[ways.Way, str]] = {
    "vjp": (ways.vjp_by_columns, FOLLOWS_JVP),
    "--grad": (ways.vjp_by_columns, FOLLOWS_JVP),
    "jvp": (ways.jvp_with_own_tangents, SHARED_TANGENT),
}


@dataclass(frozen=True)
class Braze:
    worker: Worker
    command: Path


@dataclass(frozen=True)
class Verdict:
    kind: str  # "equal", "explained", "refused", "unexplained", or "skipped" if PyTorch has no answer to compare with.
    reason: str = ""
    detail: str = ""

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.kind, self.reason, self.detail)))


def distance(got: Tensor, want: Tensor) -> Tensor:
    """0 between equal infinities and between NaNs, and infinite from either to anything else."""
    same = (got == want) | (got.isnan() & want.isnan())
    return torch.where(same, 0, (got.double() - want.double()).abs().nan_to_num(math.inf, math.inf))


def excess(got: Tensor, want: Tensor) -> Tensor:
    """By how much each element misses the tolerance."""
    allowed = TOLERANCES.get(want.dtype, 0) * (want.double().abs().nan_to_num(0, 0) + 1)
    return (distance(got, want) - allowed).clamp(min=0)


def is_alike(got: Tensor | None, want: Tensor) -> bool:
    return got is not None and got.dtype == want.dtype and got.shape == want.shape


def difference(name: str, got: Tensor | None, want: Tensor, misses: Tensor | None) -> str:
    if got is None or misses is None:
        return f"{name} is {'missing' if got is None else describe(got)}, and should be {describe(want)}"
    worst = tuple(int(i) for i in torch.unravel_index(misses.argmax(), want.shape))
    count = f"{int(misses.count_nonzero())} of {want.numel()} elements differ"
    return f"{name}{list(worst)} is {got[worst].item()}, and should be {want[worst].item()}; {count}"


class Witness:
    """One way in which PyTorch answers a call."""

    def __init__(self, program: Program, module: Any, way: ways.Way) -> None:
        self.program, self.module, self.way = program, module, way
        self.answer = self.run(None)

    def run(self, trial: int | None, settled: frozenset[str] = frozenset()) -> Observation | None:
        values = {source.name: disturbed_input(source.run, trial or 0) for source in self.program.sources}
        try:
            with contextlib.nullcontext() if trial is None else OtherRounding(trial):
                return ways.detached(self.way(replace(self.program, settled=settled), self.module, values))
        except Exception:  # PyTorch refuses with exceptions of many unrelated types.
            return None

    def compare(self, got: Observation, only: str = "") -> Verdict:
        """Of every tensor, or `only` of the one with that name."""
        assert self.answer is not None
        misses, reason = {}, ""
        for name, want in self.answer.items():
            if only not in ("", name):
                continue
            if not is_alike(got.get(name), want):
                return Verdict("unexplained", "another dtype or shape", difference(name, got.get(name), want, None))
            missed = excess(got[name], want)
            is_direct_derivative = name.startswith(("gradient", "tangent")) and self.way in DIRECT_WAYS
            if is_direct_derivative and missed[~want.isfinite()].any():
                missed, reason = missed.where(want.isfinite(), 0), "PyTorch's derivative is infinite or NaN there"
            if missed.any():
                misses[name] = missed
        if not misses:
            return Verdict("explained" if reason else "equal", reason)
        remaining = self.beyond_rounding(dict(misses))
        name, missed = next(iter((remaining or misses).items()))
        detail = difference(name, got[name], self.answer[name], missed)
        if remaining:
            return Verdict("unexplained", "other values", detail)
        return Verdict("explained", "ill-conditioned: other rounding moves PyTorch's answer as far", detail)

    def beyond_rounding(self, misses: Observation) -> Observation:
        """The misses, without the elements that are ill-conditioned."""
        # Some ops take another route under a dispatch mode, so trials are measured against trial 0.
        settled = frozenset(name for name in self.program.outputs if f"tangent {name}" not in misses)
        base = self.run(0, settled)
        for trial in [WIDE_TRIAL, *range(1, 1 + FEWER_TRIALS.get(self.way, TRIALS))]:
            if base is None or not misses:
                break
            moved = self.run(trial, settled) or {}
            for name in [name for name in misses if is_alike(moved.get(name), base[name])]:
                misses[name] = misses[name].where(misses[name] > SPREAD_FACTOR * distance(moved[name], base[name]), 0)
            misses = {name: missed for name, missed in misses.items() if missed.any()}
        return misses


def witnesses(program: Program, module: Any, mode: str) -> Iterator[Witness]:
    """Those that have an answer, each run only when it is asked for."""
    # Tangents pass where gradients stop, so reverse mode then implies nothing about them.
    stops_gradients = re.search(r"no_grad|create_graph=(?!True)", program.forward())
    usable = MODES[mode][:1] if stops_gradients else MODES[mode]
    return (witness for way in usable if (witness := Witness(program, module, way)).answer is not None)


class Case:
    """A program that PyTorch has saved."""

    def __init__(self, program: Program, folder: Path) -> None:
        torch.set_default_dtype(program.default_dtype)
        self.program = program
        self.eager = archive.instantiate(program, folder)
        self.path = archive.save(program, self.eager, folder)
        self.results: Observation = {}  # braze's, from the plain call. Cotangents must fit them.
        self.follows_file = False  # Whether those are the saved file's, and not eager PyTorch's.

    @functools.cached_property
    def loaded(self) -> Any:
        """None if PyTorch cannot read its own file, which then answers no call."""
        with contextlib.suppress(Exception):
            return archive.load(self.path)
        return None

    def check(self, mode: str, braze: Braze) -> Verdict:
        """A derivative is checked only after a plain call has given results."""
        program = for_command_line(self.program) if mode == "--grad" else self.program
        answering = witnesses(program, self.eager, mode)
        eager = next(answering, None)
        if eager is None or (mode != "call" and not floating_outputs(program, self.results)):
            return Verdict("skipped", "eager PyTorch has no such derivative")

        if mode == "--grad":
            outcome = run_with_gradients(braze.command, program, self.path, self.results)
        else:
            outcome = run_library(braze.worker, program, self.path, mode, self.results)
        if outcome.failure:
            return Verdict("unexplained", "a crash, a hang or an internal error", outcome.failure)
        if outcome.refusal:
            return self.judge_refusal(outcome.refusal)
        got = outcome.observation
        if mode == "call":
            self.results = got
        verdict = eager.compare(got)
        if verdict.kind != "unexplained":
            return verdict

        # braze must then give the whole of another answer of PyTorch's. That two of them differ excuses nothing.
        def is_among(others: Iterable[Witness]) -> bool:
            return any(other.compare(got).kind != "unexplained" for other in others)

        if not self.follows_file and is_among(answering):
            return Verdict("explained", FOLLOWS_VJP, verdict.detail)
        saved = witnesses(program, self.loaded, mode)
        first = next(saved, None)
        lost_detach = mode != "call" and program.form == "decomposed" and ".detach()" in program.forward()
        if first is None and (self.follows_file or lost_detach):
            return Verdict("skipped", "PyTorch's saved file disagrees with eager, and has no such derivative")
        if first is not None and (is_among([first]) or is_among(saved)):
            self.follows_file |= mode == "call"
            return Verdict("explained", FOLLOWS_FILE, verdict.detail)
        # A trace can both drop a write and, once loaded, promote a Python number as if it were a tensor.
        if first is not None and all(
            any(one.compare(got, name).kind != "unexplained" for one in (eager, first)) for name in eager.answer or got
        ):
            self.follows_file |= mode == "call"
            return Verdict("explained", FOLLOWS_EITHER, verdict.detail)
        if mode in LAST_RESORTS:
            way, reason = LAST_RESORTS[mode]
            last = Witness(program, self.eager, way)
            if last.answer is not None and is_among([last]):
                return Verdict("explained", reason, verdict.detail)
        return verdict

    def judge_refusal(self, message: str) -> Verdict:
        is_located = message.startswith(str(self.path))
        for reason, wording, cause in DOCUMENTED_REFUSALS:
            if is_located and re.search(wording, message) and re.search(cause, self.program.forward()):
                return Verdict("refused", reason, message)
        if Witness(self.program, self.loaded, ways.call).answer is None:
            return Verdict("refused", ALSO_REFUSED, message)
        return Verdict("unexplained", "a refusal", message)
