"""The ways in which PyTorch computes a call and its derivatives. Each takes a value for every source of the program."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from unittest import mock

from .observation import Observation, direction, floating_outputs, tangents_of
from .program import Program, Tensor, laid_out_like, torch

Way = Callable[[Program, Any, dict[str, Tensor]], Observation]
forward_ad = torch.autograd.forward_ad


def detached(observation: Observation) -> Observation:
    return {name: tensor.detach().clone() for name, tensor in observation.items()}


def call(program: Program, module: Any, values: dict[str, Tensor]) -> Observation:
    """Calls `module` on copies of `values`, in the program's layouts, which gradients and tangents flow through."""
    copies = {source.name: laid_out_like(source.run, values[source.name]) for source in program.sources}
    for source in program.at("parameter"):
        module._parameters[source.name] = copies[source.name].requires_grad_()
    for source in program.at("buffer"):
        module._buffers[source.name] = copies[source.name]
    observation = dict(zip(program.outputs, module(*program.arguments(copies).values()), strict=True))
    observation |= {f"after {source.name}": copies[source.name] for source in program.inputs}
    return observation | {f"after {source.name}": getattr(module, source.name) for source in program.members}


def pull_back(
    outputs: list[Tensor], inputs: list[Tensor], cotangents: list[Tensor], again: bool = False
) -> list[Tensor]:
    pairs = [(output, cotangent) for output, cotangent in zip(outputs, cotangents, strict=True) if output.requires_grad]
    if not pairs:
        return [torch.zeros_like(tensor) for tensor in inputs]
    ends, seeds = zip(*pairs, strict=True)
    found = torch.autograd.grad(ends, inputs, seeds, retain_graph=True, create_graph=again, allow_unused=True)
    return [torch.zeros_like(tensor) if one is None else one for tensor, one in zip(inputs, found, strict=True)]


@contextlib.contextmanager
def no_derivatives() -> Iterator[None]:
    """`torch.no_grad` alone lets tangents through."""
    with torch.set_grad_enabled(False), forward_ad._set_fwd_grad_enabled(False):
        yield


def dot(left: Iterable[Tensor], right: Iterable[Tensor]) -> float:
    return sum(float((a.double() * b).sum()) for a, b in zip(left, right, strict=True))


def keeping_copies() -> Any:
    """A context in which a write cannot destroy what the backward pass needs."""
    return torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda tensor: tensor)


def call_on_leaves(program: Program, module: Any, values: dict[str, Tensor]) -> tuple[Observation, dict[str, Tensor]]:
    leaves = {source.name: values[source.name].clone().requires_grad_() for source in program.varied}
    return call(program, module, values | leaves), leaves


def push_forward(program: Program, module: Any, values: dict[str, Tensor], tangents: dict[str, Tensor]) -> Observation:
    with forward_ad.dual_level():
        duals = {name: forward_ad.make_dual(values[name].clone(), tangent) for name, tangent in tangents.items()}
        observation = call(program, module, values | duals)
        for name in floating_outputs(program, observation):
            primal, tangent = forward_ad.unpack_dual(observation[name])
            observation[f"tangent {name}"] = torch.zeros_like(primal) if tangent is None else tangent
        return detached(observation)


def vjp(program: Program, module: Any, values: dict[str, Tensor]) -> Observation:
    observation, leaves = call_on_leaves(program, module, values)
    names = floating_outputs(program, observation)
    cotangents = [direction(program, name, observation[name]) for name in names]
    gradients = pull_back([observation[name] for name in names], list(leaves.values()), cotangents)
    return observation | {f"gradient {name}": found for name, found in zip(leaves, gradients, strict=True)}


def jvp(program: Program, module: Any, values: dict[str, Tensor]) -> Observation:
    return push_forward(program, module, values, tangents_of(program))


class OwnTangents(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """The result of a remainder shares its operand's tangent, so a write to it changes both. A copy has its own."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        return result.clone() if getattr(function, "__name__", "") in ("remainder", "fmod", "__mod__") else result


def jvp_with_own_tangents(program: Program, module: Any, values: dict[str, Tensor]) -> Observation:
    with OwnTangents():
        return jvp(program, module, values)


def jvp_by_transposing(program: Program, module: Any, values: dict[str, Tensor]) -> Observation:
    """The jvp that reverse mode implies, as the derivative of the backward pass by its cotangents."""
    with keeping_copies():
        observation, leaves = call_on_leaves(program, module, values)
    names = floating_outputs(program, observation)
    cotangents = [direction(program, name, observation[name]).requires_grad_() for name in names]
    gradients = pull_back([observation[name] for name in names], list(leaves.values()), cotangents, again=True)
    pushed = pull_back(gradients, cotangents, list(tangents_of(program).values()))
    return observation | {f"tangent {name}": found for name, found in zip(names, pushed, strict=True)}


def jvp_by_rows(program: Program, module: Any, values: dict[str, Tensor]) -> Observation:
    """The jvp that reverse mode implies, from a backward pass for each element of the results."""
    with keeping_copies():
        observation, leaves = call_on_leaves(program, module, values)
    tangents = tangents_of(program).values()
    for name in set(floating_outputs(program, observation)) - program.settled:
        output = observation[name]
        rows = (pull_back([one], list(leaves.values()), [torch.ones_like(one)]) for one in output.flatten())
        pushed = torch.tensor([dot(row, tangents) for row in rows], dtype=output.dtype)
        observation[f"tangent {name}"] = pushed.view(output.shape)
    return observation


def vjp_by_columns(program: Program, module: Any, values: dict[str, Tensor]) -> Observation:
    """The vjp that forward mode implies, from a forward pass for each element of the inputs. Only for an eager module."""
    observation = detached(call(program, module, values))
    names = floating_outputs(program, observation)
    cotangents = [direction(program, name, observation[name]) for name in names]
    for source in program.varied:
        units = torch.eye(source.run.numel(), dtype=source.run.dtype).view(source.run.numel(), *source.run.shape)
        with mock.patch.object(torch, "no_grad", no_derivatives):
            columns = (push_forward(program, module, values, {source.name: unit.clone()}) for unit in units)
            pulled = [dot((column[f"tangent {name}"] for name in names), cotangents) for column in columns]
        observation[f"gradient {source.name}"] = torch.tensor(pulled, dtype=source.run.dtype).view(source.run.shape)
    return observation
