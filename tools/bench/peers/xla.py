"""A graph as a JAX function, op for op, so that XLA compiles the same program as the others."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

from ..workloads.translation import evaluate
from .problem import Problem

jax, jnp = importlib.import_module("jax"), importlib.import_module("jax.numpy")
torch = importlib.import_module("torch")
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)  # Handing each call to another thread costs XLA time.


def layer_norm(x: Any, _shape: Any, weight: Any, bias: Any, epsilon: float, _cudnn: bool) -> Any:
    centred = x - x.mean(-1, keepdims=True)
    return centred * jax.lax.rsqrt((centred * centred).mean(-1, keepdims=True) + epsilon) * weight + bias


def reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, axes, keep=False, _dtype=None: function(x, axes and tuple(axes), keepdims=keep)


OPS: dict[str, Callable[..., Any]] = {
    **{name: getattr(jnp, name) for name in ("abs", "exp", "log", "sqrt", "tanh", "minimum", "maximum")},
    **{name: getattr(jax.nn, name) for name in ("relu", "sigmoid", "silu")},
    **{name: getattr(jax.lax, name) for name in ("erf", "rsqrt", "neg")},
    "add": lambda a, b, alpha: a + (b if alpha == 1 else alpha * b),
    "sub": lambda a, b, alpha: a - (b if alpha == 1 else alpha * b),
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "addcmul": lambda x, a, b, scale: x + (a * b if scale == 1 else scale * a * b),
    "addcdiv": lambda x, a, b, scale: x + scale * a / b,
    "lerp": lambda a, b, weight: a + weight * (b - a),
    "gt": lambda a, b: a > b,
    "reciprocal": lambda x: 1 / x,
    "clamp_min": jnp.maximum,
    "gelu": lambda x, approximate: jax.nn.gelu(x, approximate == "tanh"),
    "softplus": lambda x, beta, limit: jnp.where(x * beta > limit, x, jnp.log1p(jnp.exp(x * beta)) / beta),
    "masked_fill": lambda x, mask, value: jnp.where(mask, value, x),
    "zeros_like": lambda x, *_: jnp.zeros_like(x),
    "size": jnp.shape,
    "t": jnp.transpose,
    "chunk": jnp.split,
    "cat": jnp.concatenate,
    "roll": jnp.roll,
    "index_select": lambda x, axis, index: jnp.take(x, index, axis, mode="clip"),
    "index_add": lambda x, axis, index, y, alpha: x.at[(slice(None),) * axis + (index,)].add(alpha * y),
    "sum": reduction(jnp.sum),
    "mean": reduction(jnp.mean),
    "softmax": lambda x, axis, _dtype: jax.nn.softmax(x, axis),
    "layer_norm": layer_norm,
}


def to_jax(x: Any) -> Any:
    """XLA has no strides, so this is contiguous whatever `x` is."""
    if x.dtype == torch.bfloat16:
        return jnp.array(x.float().numpy()).astype(jnp.bfloat16)
    return jnp.array(x.contiguous().numpy())


def in_xla(problem: Problem) -> Callable[[], Any]:
    def forward(*arguments: Any) -> list[Any]:
        return evaluate(problem.graph, arguments, lambda node, operands: OPS[node.kind().removeprefix("aten::")](*operands))

    inputs = [to_jax(x) for x in problem.inputs]
    cotangents = [to_jax(x) for x in problem.cotangents]

    def both_ways(inputs: list[Any], cotangents: list[Any]) -> list[Any]:
        results, backward = jax.vjp(forward, *inputs)
        return [*results, *backward(cotangents)]

    compiled, arguments = (jax.jit(both_ways), [inputs, cotangents]) if cotangents else (jax.jit(forward), inputs)

    def call() -> Any:
        results = compiled(*arguments)
        results[0].block_until_ready()  # All results of one executable are ready together.
        return results

    return call
