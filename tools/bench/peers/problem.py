"""A case made concrete: its function, its tensors, and the test that every contender's results must pass."""

from __future__ import annotations

import importlib
import re
from collections.abc import Callable
from typing import Any

from ..programs import Job, RawTensor
from ..workloads import DTYPES, WORKLOADS
from ..workloads.translation import in_pytorch, parse
from . import science
from .cases import Case

torch = importlib.import_module("torch")

# Errors are relative to an element's size plus the mean size. bfloat16 results depend on where ops round.
TOLERANCES = {"float32": 2e-4, "float64": 1e-10, "bfloat16": 0.1}


def as_list(results: Any) -> list[Any]:
    return list(results) if isinstance(results, (tuple, list)) else [results]


def to_raw(x: Any) -> RawTensor:
    dtype = next(name for name, known in DTYPES.items() if getattr(torch, known.torch_name) == x.dtype)
    data = x.as_strided([x.numel()], [1]).view(torch.uint8).numpy().tobytes()
    return RawTensor(dtype, list(x.shape), list(x.stride()), data)


def from_raw(x: RawTensor) -> Any:
    dtype = getattr(torch, DTYPES[x.dtype].torch_name)
    return torch.frombuffer(bytearray(x.data), dtype=dtype).as_strided(x.sizes, x.strides)


def exact_text(graph: Any) -> str:
    """PyTorch prints a traced number with only six digits."""
    text = str(graph)
    for node in graph.findAllNodes("prim::Constant"):
        if node.hasAttribute("value") and node.kindOf("value") == "t":
            value = node.t("value")
            number = value.item() if torch.is_tensor(value) else value
            text = text.replace(str(node), re.sub(r"value=\{.*?\}", f"value={{{number!r}}}", str(node)))
    return text


class Problem:
    """One program three ways: `function` for PyTorch, its TorchScript `graph` for XLA, and `text` for braze."""

    def __init__(self, case: Case) -> None:
        torch.manual_seed(0)
        self.case = case
        self.function: Callable[..., Any]
        if workload := WORKLOADS.get(case.workload):
            self.inputs = [self.arranged(torch.randn(sizes)) for sizes in workload.inputs((case.rows, case.columns))]
            self.function, self.graph, self.text = in_pytorch(workload), parse(workload), workload.text()
        else:
            self.function, make_inputs = science.WORKLOADS[case.workload]
            self.inputs = make_inputs(case.rows, case.columns)
            self.graph = torch.jit.trace(self.function, tuple(self.inputs), check_trace=False).graph
            self.text = exact_text(self.graph)
        results = as_list(self.function(*self.inputs))
        self.cotangents = [torch.randn(y.shape, dtype=y.dtype) for y in results] if case.gradients else []
        self.wanted = self.in_torch(self.function)() if case.gradients else results

    def arranged(self, x: Any) -> Any:
        if self.case.channels_last and x.dim() == 4:
            x = x.contiguous(memory_format=torch.channels_last)
        return x.to(getattr(torch, self.case.dtype))

    def job(self, two_calls: bool = False) -> Job:
        inputs, cotangents = (list(map(to_raw, tensors)) for tensors in (self.inputs, self.cotangents))
        return Job(self.text, inputs, cotangents, two_calls, self.case.keep_float)

    def in_torch(self, function: Callable[..., Any]) -> Callable[[], Any]:
        """One whole call of `function`, which returns the results and then any gradients."""
        if not self.case.gradients:
            inputs = self.inputs
            return lambda: function(*inputs)
        leaves = [x.detach().requires_grad_() for x in self.inputs]

        def both_ways() -> list[Any]:
            results = as_list(function(*leaves))
            return [*results, *torch.autograd.grad(results, leaves, self.cotangents, materialize_grads=True)]

        return both_ways

    def compiled(self) -> Callable[[], Any]:
        torch.compiler.reset()  # Or else a function's ninth shape would run eagerly.
        return self.in_torch(torch.compile(self.function, dynamic=False, fullgraph=True))

    def bytes_moved(self) -> tuple[int, int]:
        """The least that must be read, and written."""
        return sum(x.nbytes for x in self.inputs + self.cotangents), sum(y.nbytes for y in self.wanted)

    def check(self, who: str, results: Any) -> None:
        for index, (got, want) in enumerate(zip(as_list(results), self.wanted, strict=True)):
            if (got.shape, got.dtype) != (want.shape, want.dtype):
                raise ValueError(f"{who} gives result {index} as {got.dtype} {list(got.shape)}")
            with torch.no_grad():
                size = want.abs()
                error = float((got - want).abs_().div_(size.add_(size.mean() + 1e-30)).max())
            if not error <= TOLERANCES[self.case.dtype]:
                raise ValueError(f"{who} differs from eager PyTorch by {error:.2g} in result {index}")
