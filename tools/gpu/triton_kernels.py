# mypy: disable-error-code="import-not-found, import-untyped, misc"
"""Some of the workloads as Triton kernels.

Like braze's, each takes its sizes as arguments, computes in float32, and rounds to the tensors' dtype where
eager PyTorch does. A block takes BLOCK points of a row. With EXACT, a kernel calls the same exp and
division as braze's; without, it uses Triton's own, which are approximate.
"""

import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def load(tensor: tl.tensor, at: tl.tensor, inside: tl.tensor) -> tl.tensor:
    return tl.load(tensor + at, mask=inside, other=0.0).to(tl.float32)


@triton.jit
def rounded(x: tl.tensor, like: tl.tensor) -> tl.tensor:
    return x.to(like.dtype.element_ty).to(tl.float32)


@triton.jit
def exp(x: tl.tensor, EXACT: tl.constexpr) -> tl.tensor:
    return libdevice.exp(x) if EXACT else tl.exp(x)


@triton.jit
def divide(x: tl.tensor, y: tl.tensor, EXACT: tl.constexpr) -> tl.tensor:
    return tl.div_rn(x, y) if EXACT else x / y


@triton.jit
def place(columns: tl.tensor, BLOCK: tl.constexpr) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """The block's columns, their elements in a matrix, and which of them exist."""
    column = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    return column, tl.program_id(0) * columns + column, column < columns


@triton.jit
def bias_gelu_tanh(
    x: tl.tensor, bias: tl.tensor, out: tl.tensor, columns: tl.tensor, BLOCK: tl.constexpr, EXACT: tl.constexpr
) -> None:
    column, at, inside = place(columns, BLOCK)
    v = rounded(load(x, at, inside) + load(bias, column, inside), out)
    gate = libdevice.tanh(0.7978845608028654 * (v + 0.044715 * (v * v * v)))
    tl.store(out + at, 0.5 * v * (1 + gate), mask=inside)


@triton.jit
def bias_gelu_erf(
    x: tl.tensor, bias: tl.tensor, out: tl.tensor, columns: tl.tensor, BLOCK: tl.constexpr, EXACT: tl.constexpr
) -> None:
    column, at, inside = place(columns, BLOCK)
    v = rounded(load(x, at, inside) + load(bias, column, inside), out)
    tl.store(out + at, 0.5 * v * (1 + libdevice.erf(v * 0.7071067811865476)), mask=inside)


@triton.jit
def masked_softmax(
    x: tl.tensor, mask: tl.tensor, out: tl.tensor, columns: tl.tensor, BLOCK: tl.constexpr, EXACT: tl.constexpr
) -> None:
    column, at, inside = place(columns, BLOCK)
    scaled = rounded(load(x, at, inside) * 0.125, out)
    hidden = load(mask, column, inside) > rounded(tl.full([], 0.7, tl.float32), out)
    v = tl.where(hidden, rounded(tl.full([], -1e9, tl.float32), out), scaled)
    v = tl.where(inside, v, -float("inf"))
    weight = exp(v - tl.max(v, 0), EXACT)
    tl.store(out + at, weight * divide(1.0, tl.sum(weight, 0), EXACT), mask=inside)


@triton.jit
def add_layer_norm(
    x: tl.tensor,
    skip: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    out: tl.tensor,
    columns: tl.tensor,
    BLOCK: tl.constexpr,
    EXACT: tl.constexpr,
) -> None:
    column, at, inside = place(columns, BLOCK)
    count = columns.to(tl.float32)
    v = rounded(load(x, at, inside) + load(skip, at, inside), out)
    centred = tl.where(inside, v - divide(tl.sum(v, 0), count, EXACT), 0.0)
    scale = tl.rsqrt(divide(tl.sum(centred * centred, 0), count, EXACT) + 1e-5)
    tl.store(out + at, centred * scale * load(weight, column, inside) + load(bias, column, inside), mask=inside)


@triton.jit
def rms_norm(
    x: tl.tensor, weight: tl.tensor, out: tl.tensor, columns: tl.tensor, BLOCK: tl.constexpr, EXACT: tl.constexpr
) -> None:
    column, at, inside = place(columns, BLOCK)
    v = load(x, at, inside)
    power = rounded(divide(tl.sum(rounded(v * v, out), 0), columns.to(tl.float32), EXACT), out)
    scale = rounded(tl.rsqrt(rounded(power + 1e-6, out)), out)
    tl.store(out + at, rounded(v * scale, out) * load(weight, column, inside), mask=inside)


KERNELS = {k.__name__: k for k in (bias_gelu_tanh, bias_gelu_erf, masked_softmax, add_layer_norm, rms_norm)}


def compile_cubin(name: str, dtype: str, block: int, threads: int, exact: bool) -> bytes:
    """For sm_90, with pointers aligned to 16 bytes and a multiple of 16 columns, as Triton would find them."""
    kernel = KERNELS[name]
    constants = {"BLOCK": block, "EXACT": exact}
    types = {"columns": "i32"} | dict.fromkeys(constants, "constexpr")
    signature = {name: types.get(name, {"f32": "*fp32", "bf16": "*bf16"}[dtype]) for name in kernel.arg_names}
    hints = {(n,): [["tt.divisibility", 16]] for n in range(len(signature) - len(constants))}
    options = {"num_warps": threads // 32, "enable_fp_fusion": not exact, "enable_reflect_ftz": not exact}
    source = triton.compiler.ASTSource(kernel, signature, constants, hints)
    target = triton.backends.compiler.GPUTarget("cuda", 90, 32)
    return bytes(triton.compile(source, target=target, options=options).asm["cubin"])
