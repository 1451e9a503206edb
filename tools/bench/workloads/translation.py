"""A workload's graph as a Python function, op for op, so that the peers run the program that braze runs."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any

from . import Workload

torch = importlib.import_module("torch")


def parse(workload: Workload) -> Any:
    return torch._C.parse_ir(workload.text())


def evaluate(graph: Any, arguments: Sequence[Any], apply: Callable[[Any, list[Any]], Any]) -> list[Any]:
    """The results of a TorchScript graph without blocks, where `apply(node, operands)` computes each ATen op."""
    values = {value.unique(): x for value, x in zip(graph.inputs(), arguments, strict=True)}
    for node in graph.nodes():
        operands, outputs = [values[value.unique()] for value in node.inputs()], list(node.outputs())
        if node.kind() == "prim::Constant":
            constant = outputs[0].toIValue()
            results = [constant.item() if torch.is_tensor(constant) else constant]
        elif node.kind() == "prim::ListUnpack":
            results = [operands[0][index] for index in range(len(outputs))]
        elif node.kind() in ("prim::ListConstruct", "prim::TupleConstruct"):
            results = [operands]
        else:
            results = [apply(node, operands)]
        values.update(zip((value.unique() for value in outputs), results, strict=True))
    results = [values[value.unique()] for value in graph.outputs()]
    return results[0] if isinstance(results[0], list) else results


def in_pytorch(workload: Workload) -> Callable[..., list[Any]]:
    """Straight Python code that calls `torch.add` and the like, so it costs what a user's function would."""
    fx, graph = importlib.import_module("torch.fx"), parse(workload)
    code = fx.Graph()

    def call(node: Any, operands: list[Any]) -> Any:
        name = node.kind().removeprefix("aten::")
        if name == "size":
            return operands[0].shape
        given = list(zip(torch._C.parse_schema(node.schema()).arguments, operands, strict=True))
        required = tuple(x for argument, x in given if not argument.has_default_value())
        optional = {
            argument.name: x
            for argument, x in given
            if argument.has_default_value() and (isinstance(x, fx.Proxy) or x != argument.default_value)
        }
        function = getattr(torch, name, None) or getattr(torch.nn.functional, name)
        return tracer.create_proxy("call_function", function, required, optional)

    tracer = fx.proxy.GraphAppendingTracer(code)
    inputs = [fx.Proxy(code.placeholder(value.debugName()), tracer) for value in graph.inputs()]
    code.output([result.node for result in evaluate(graph, inputs, call)])
    function: Callable[..., list[Any]] = fx.GraphModule({}, code).forward
    return function
