"""What is timed: each workload at each size, and then shapes and dtypes that tuning must not neglect."""

from __future__ import annotations

from dataclasses import dataclass

from ..workloads import SIZES, WORKLOADS

GROUPS = (*SIZES, "gradients", "awkward", "dtypes", "science")

TRAINED = (
    "scale_add_relu",
    "scale_add_exp",
    "bias_gelu_tanh",
    "swiglu",
    "lstm_cell",
    "masked_softmax",
    "add_layer_norm",
    "rms_norm",
)
AWKWARD = {
    (251, 509): ("scale_add_exp", "bias_gelu_tanh", "add_layer_norm", "transpose_add", "column_sum"),
    (4093, 4099): ("bias_gelu_tanh", "masked_softmax", "transpose_add"),
    (100_000, 3): ("bias_gelu_tanh", "masked_softmax", "add_layer_norm", "column_sum"),
    (16, 100_000): ("masked_softmax", "add_layer_norm", "column_sum"),
}
BFLOAT16 = ("scale_add_relu", "bias_gelu_tanh", "masked_softmax", "add_layer_norm")
FLOAT64 = ("scale_add_exp", "bias_gelu_tanh", "masked_softmax", "add_layer_norm")
SCIENCE = {"diffusion_step": (2048, 2048), "pair_forces": (10_000, 400_000)}


@dataclass(frozen=True)
class Case:
    group: str
    workload: str
    rows: int
    columns: int
    dtype: str = "float32"
    channels_last: bool = False
    keep_float: bool = False  # Whether braze, like the other compilers, skips the rounding between ops.

    @property
    def gradients(self) -> bool:
        return self.group == "gradients"

    @property
    def variant(self) -> str:
        words = [f"{self.rows}x{self.columns}"]
        words += [self.dtype] * (self.dtype != "float32")
        words += ["channels-last"] * self.channels_last + ["keep-float"] * self.keep_float
        return " ".join(words)

    def __str__(self) -> str:
        return f"{self.group} {self.workload} {self.variant}"


def all_cases() -> list[Case]:
    cache, large = SIZES["cache"], SIZES["large"]
    cases = [Case(group, name, *size) for group, size in SIZES.items() for name in WORKLOADS]
    cases += [Case("gradients", name, *size) for size in (cache, large) for name in TRAINED]
    cases += [Case("awkward", name, *size) for size, names in AWKWARD.items() for name in names]
    cases += [Case("awkward", "norm_add_relu", rows, columns, channels_last=True) for rows, columns in (cache, large)]
    for name in BFLOAT16:
        cases += [Case("dtypes", name, cache[0], cache[1], "bfloat16", keep_float=keep) for keep in (False, True)]
    cases += [Case("dtypes", name, cache[0], cache[1], "float64") for name in FLOAT64]
    return cases + [Case("science", name, *size) for name, size in SCIENCE.items()]
