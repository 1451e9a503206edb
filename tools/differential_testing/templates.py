"""The statements that programs are made of, as text with holes. `Holes` in holes.py says what each hole means.

A template need not suit every operand: a statement that eager PyTorch rejects is drawn again. It must compile as
TorchScript, and its result must be defined, so a scatter that sets elements gets indices without repeats.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Family:
    weight: float
    kinds: str  # What `{x}` may be: (f)loating, (i)nteger or (b)ool.
    ranks: range
    templates: tuple[str, ...]


def family(weight: float, kinds: str, lowest_rank: int, highest_rank: int, text: str) -> Family:
    """`text` has a template on each line, or one in each paragraph if it has several paragraphs."""
    templates = text.strip().split("\n\n" if "\n\n" in text else "\n")
    return Family(weight, kinds, range(lowest_rank, highest_rank + 1), tuple(templates))


# These keep the sizes and the dtype of a floating `{x}`, so a loop can repeat them.
STEPS = family(10, "f", 0, 6, """
torch.{sin|cos|tanh|sigmoid|atan|asinh|erf|erfc|neg|abs|relu|square|deg2rad|sinc}({x})
torch.{exp|expm1|exp2|sinh|cosh|tan|asin|acos|atanh}({x}.tanh() * 0.9)
torch.{log|log2|log10|log1p|sqrt|rsqrt|reciprocal|acosh}({x}.{abs|square}() + 1.25)
torch.{floor|ceil|round|trunc|frac|sign|sgn}({x} * {r})
F.{gelu|silu|mish|elu|selu|celu|softplus|softsign|logsigmoid|tanhshrink|leaky_relu}({x})
F.{hardtanh|hardswish|hardsigmoid|relu6|hardshrink|softshrink}({x})
F.{hardshrink|softshrink|leaky_relu|elu|celu}({x}, {0.3|0.5|1.5})
{F.gelu({x}, approximate="tanh")|F.softplus({x}, 2.0, 1.5)|F.threshold({x}, {r}, {r})}
{torch.logit({x}, eps=0.125)|torch.nan_to_num({x} / {g}, 0.5, 2.0, -2.0)|torch.round({x}, decimals=1)}
{x} {+|-|*} {{g}|{n}}
torch.{maximum|minimum|fmax|fmin|atan2|hypot|copysign|logaddexp}({x}, {g})
torch.lerp({x}, {g}, {{h}|{r}})
torch.{addcmul({x}, {g}, {h}|addcdiv({x}, {g}, {h}.abs() + 1}, value={r})
torch.xlogy({x}, {g}.abs() + 0.5)
({x}.abs() + 0.5) ** {{r}|{g}.tanh()}
{x} ** {0|1|2|3|2.0}
torch.where({m}, {x}, {{g}|{r}})
{x}.clamp({-0.5, 1.0|min=0.0|max={r}|min={g}|{g}, {h}})
""")

VIEWS = family(13, "fib", 1, 5, """
{x}.transpose({d}, {e})
{x}.permute({permutation})
{x}.{movedim|swapaxes}({d}, {e})
{x}.{mT|t()|detach()|squeeze({d})|unsqueeze({d})}
{x}.select({d}, {0|1|-1})
{x}[{1:|:-1|::2|1::2|:2|-2:|0|-1|None|:}]
{x}[..., {1:|:-1|::2|1::3|0|-1|None|1:1}]
{x}[{:|1:|::2}, {1:|:-1|::2|0|None}]
{x}.narrow({d}, {0|1}, {x}.size({d}) {// 2|- 1})
{x}.diagonal({0|0|1|-1}, {d}, {e})
{x}.unsqueeze({d}).expand_as(torch.stack([{x}, {x}], {d}))
{x}.{chunk|tensor_split|split}({2|3}, {d})[{0|1|-1}]
{x}.split([1, {x}.size({d}) - 1], {d})[{0|1}]
{x}.unbind({d})[{0|-1}]
{x}.unfold({d}, {k}, {k})
{x}.unflatten({d}, [{1, -1|-1, 1|2, -1}])
{x}.{flatten()|ravel()|reshape(-1)|view(-1)|contiguous()|flatten(1)|flatten(0, 1)}
{x}.{reshape|view}({{x}.size({d}), -1|-1, {x}.size({d})})
{x}.transpose({d}, {e}).reshape_as({x})
torch.einsum("{...ij->...ji|i...->...i|...->...}", {x})
torch.einsum("{...ii->...i|...ii->...}", {x}[..., :2, :2])
torch.atleast_{1|2|3}d({x})
torch.broadcast_tensors({x}, {y})[{0|1}]
""")

EXPRESSIONS = (
    STEPS,
    VIEWS,
    # Promotion, across dtypes and with Python's numbers.
    family(10, "fib", 0, 6, """
{x} {+|-|*} {y}
{x} {+|-|*|/} {n}
{n} {+|-|*} {x}
{x} {/|//|%} ({y}.abs() + {1|2|0.5})
{r} / ({x}.abs() + 1)
torch.{add|sub}({x}, {y}, alpha={2|-1|{n}})
torch.div({x}, {3|-2|1.5|{y}.abs() + 1}, rounding_mode="{floor|trunc}")
torch.{fmod|remainder}({x}, {3|-2|1.5|{y}.abs() + 1})
torch.{maximum|minimum|atan2}({x}, {y})
torch.where({m}, {{x}|{r}}, {{y}|{r}|2})
{x} {<|<=|>|>=|==|!=} {{y}|{n}}
torch.logical_{and|or|xor}({x}, {y})
torch.{sigmoid|sin|abs|neg|sign|square|signbit|isfinite|isnan|logical_not}({x})
{x}.to({dtype})
{x}.type_as({y})
{x}.clamp({0, 2|min=-0.5|max={y}})
{x}.masked_fill({m}, {n})
{x} ** 2
{2|0.5} ** {x}.clamp(0, 3)
{x} * torch.tensor({2|1.5|[0.1]|True})
"""),
    family(1, "ib", 0, 6, """
torch.bitwise_{and|or|xor}({x}, {{g}|{y}|3})
~{x}
F.one_hot({x}.long() % 3, 3)
"""),
    # Reductions and scans.
    family(8, "fib", 1, 6, """
{x}.{sum|amax|amin}({dims}, keepdim={flag})
{x}.{sum|max|min|any|all|argmax|argmin}()
{x}.{any|all|argmax|argmin}({d}, keepdim={flag})
{x}.{max|min}({d}, keepdim={flag})[{0|0|1}]
{x}.{sum|cumsum}({d}, dtype={dtype})
{x}.{cumsum|cumprod|prod}({d})
torch.diff({x}, dim={d})
{x}.sum_to_size({x}.narrow({d}, 0, 1).size())
"""),
    family(9, "f", 1, 6, """
{x}.{mean|logsumexp}({dims}, keepdim={flag})
{x}.{var|std}({dims}, unbiased={flag}, keepdim={flag})
torch.{var_mean|std_mean}({x}, {dims}, correction={0|1}, keepdim={flag})[{0|1}]
{x}.{mean|var|std|norm}()
torch.linalg.vector_norm({x}, {2|2|1|3|0|math.inf|-math.inf}, {dims}, keepdim={flag})
torch.linalg.vector_norm({x} - {g}, dim={d})
{x}.{softmax|log_softmax}({d})
F.normalize({x}, {2.0|1.0}, {d})
F.cosine_similarity({x}, {g}, {d})
{torch.dist|F.pairwise_distance}({x}, {g}, {1.0|2.0|3.0})
{F|torch}.{layer_norm|rms_norm}({x}, [{x}.size(-1)])
F.layer_norm({x}, [{x}.size(-1)], {p:{x}.size(-1)}, {p:{x}.size(-1)})
F.layer_norm(torch.ones_like({x}) * {x}.sum(-1, keepdim=True) * {1|1000}, [{x}.size(-1)])
{x} - {x}.{mean|amax}({d}, keepdim=True)
{x} * {{p:{x}.size(-1)}|{b:{x}.size(-1)}|{p:1}|{p:}} + {b:1}
"""),
    family(3, "f", 3, 4, """
F.group_norm({x}, {1|2}{|, {p:{x}.size(1)}, {p:{x}.size(1)}})
F.instance_norm({x})
F.batch_norm({x}, None, None, training=True)
F.batch_norm({x}, {b:{x}.size(1)}, {b:{x}.size(1)}.abs() + 0.5, {p:{x}.size(1)}, {p:{x}.size(1)})
F.batch_norm({x}, {b:{x}.size(1)}, {b:{x}.size(1)}.abs(), training=True)
F.prelu({x}, {p:1})
"""),
    # Copies, whose strides a later write makes visible.
    family(8, "fib", 1, 5, """
torch.cat([{x}, {g}{|, {h}}], {d})
torch.cat([{x}.narrow({d}, 0, 1), {x}.to({dtype})], {d})
torch.stack([{x}, {g}{|, {h}}], {{d}|-1})
torch.{hstack|vstack}([{x}, {g}])
{x}.roll({1|-1|2|0|{x}.size({d}) // 2}, {d})
{x}.roll({1|-2})
{x}.flip({dims})
{x}.{tril|triu}({0|1|-1})
{x}.repeat_interleave({k}, {d})
{x}.tile([{2|2, 1|1, 2}])
{x}.clone({|memory_format=torch.contiguous_format})
torch.{zeros_like({x})|ones_like({x})|full_like({x}, 2)} + {{x}.select({d}, 0).unsqueeze({d})|1}
{x}.new_{zeros|ones}({x}.size())
torch.diag_embed({x})
F.pad({x}, [{k}, {0|1|-1}{|, 0, 1}]{|, value=2.0})
torch.select_scatter({x}, {g}.select({d}, 0), {d}, -1)
torch.slice_scatter({x}, {g}.narrow({d}, 0, 1), {d}, 1, 2)
torch.diagonal_scatter({x}, {g}.diagonal(0, {d}, {e}), 0, {d}, {e})
"""),
    # Gathers and scatters.
    family(8, "fib", 1, 5, """
{x}.index_select({d}, {indices})
{x}.transpose(0, {d})[{indices}]
{x}.transpose(1, {d})[:, {indices}]
{x}.movedim([{d}, {e}], [0, 1])[{indices}, {indices} % {x}.size({e})]
{x}.movedim([{d}, {e}], [0, 2])[{indices}, :, {indices} % {x}.size({e})]
{x}.gather({d}, {places})
torch.take_along_dim({x}, {places}, {d})
torch.take({x}, {places})
{x}.index_add({d}, {indices}, {g}.index_select({d}, {indices}){|, alpha=2})
{x}.index_copy({d}, {distinct}, {g}.index_select({d}, {distinct}).flip({d}))
{x}.index_fill({d}, {indices}, {2|-1})
{x}.transpose(0, {d}).index_put([{indices}], {g}.select({d}, 0).sum().to({x}.dtype), accumulate=True)
{x}.scatter_add({d}, {places}, {g})
{x}.scatter({d}, {places}.narrow({d}, 0, 1), {{g}.narrow({d}, 0, 1)|2})
{x}.scatter_reduce({d}, {places}, {g}, "{sum|mean}", include_self={flag})
{x}.masked_scatter({m}, {g})
torch.bucketize({x}, torch.tensor([-1.0, 0.0, 0.5, 2.0]), right={flag})
"""),
    # Products. The diagonal keeps det from singular matrices, where PyTorch's gradient is 0, and from whole results.
    family(6, "f", 2, 4, """
{x} @ {g}.mT
{x}.mT @ {g}
{x} @ {g}.flatten(0, -2)[0]
F.linear({x}, {p:{2|3|8}, {x}.size(-1)})
F.linear({x}, {p:3, {x}.size(-1)}, {p:3})
torch.einsum("{...ij,...kj->...ik|...ij,...ij->...j|...ij,...ik->...kj|i...,i...->...|...i,...j->...ji}", {x}, {g})
torch.einsum("...ij,...kj,...kl->...li", {x}, {g}, {h})
torch.tensordot({x}, {g}, [[{d}], [{d}]])
torch.linalg.vecdot({x}, {g}, dim={d})
torch.linalg.cross({x}[..., :3], {g}[..., -3:])
torch.linalg.det({{x}[..., :2, :2] + torch.eye(2)|{x}[..., :3, :3] + torch.eye(3)} * 0.37)
torch.cdist({x}, {g}, {2.0|1.0|3.0|math.inf}, "donot_use_mm_for_euclid_dist")
F.scaled_dot_product_attention({x}, {g}, {h}, is_causal={flag})
F.glu(torch.cat([{x}, {g}], {d}), {d})
"""),
    family(3, "f", 2, 2, """
torch.addmm({g}[:, 0], {x}, {h}.t(), beta={r}, alpha={r})
torch.addmv({g}[:, 0], {x}, {h}[0])
torch.baddbmm({g}[:, :1], {x}[None], {h}.t()[None])
{torch.outer({x}[0], {g}[:, 0])|torch.dot({x}[0], {g}[-1])}
torch.{trace|diag}({x})
F.embedding(({g} * 5).long() % {x}.size(0), {x}{|, padding_idx=0})
F.embedding_bag(({g} * 5).long().flatten() % {x}.size(0), {x}, torch.tensor([0, 1, 1]), mode="{sum|mean}")
F.bilinear({x}, {g}, {p:2, {x}.size(1), {x}.size(1)})
F.cross_entropy({x}, {g}.argmax(1), reduction={reduction}{|, label_smoothing=0.1|, ignore_index=0})
F.cross_entropy({x}, {g}.softmax(1), reduction={reduction})
F.nll_loss({x}, {g}.argmin(1), {|{h}[0].detach().abs() + 1, }reduction={reduction})
"""),
    # Losses.
    family(2, "f", 1, 5, """
F.{mse_loss|l1_loss|smooth_l1_loss|huber_loss}({x}, {g}, reduction={reduction})
F.binary_cross_entropy({x}.tanh().sigmoid(), {g}.sigmoid(), reduction={reduction})
F.binary_cross_entropy_with_logits({x}, {g}.sigmoid(), reduction={reduction})
F.kl_div({x}, {g}.sigmoid(), reduction="{none|sum}", log_target={flag})
"""),
    # Sequences and images.
    family(4, "f", 3, 3, """
F.{max|avg}_pool1d({x}, {2|3}, {k}, {0|1}, ceil_mode={flag})
F.adaptive_{avg|max}_pool1d({x}, {k})
F.interpolate({x}, {size=[{2|5|9}]|scale_factor={0.5|1.1|1.5|2.0|2.1}}, mode="{nearest|nearest-exact|linear|area}")
F.pad({x}, [{0|1|2}, 1], mode="{reflect|replicate|circular}")
F.conv1d({x}, {p:2, {x}.size(1), {k}}, {None|{p:2}}, {1|2}, {0|1}, {1|2})
F.conv_transpose1d({x}, {p:{x}.size(1), 2, {k}}, None, {1|2})
"""),
    family(7, "f", 4, 4, """
F.{max|avg}_pool2d({x}, {2|3|[1, 2]}, {1|2}, {0|1}, ceil_mode={flag})
F.avg_pool2d({x}, 3, {1|2}, 1, {flag}, False)
F.adaptive_{avg|max}_pool2d({x}, [{k}, {k}])
F.interpolate({x}, {size=[{2|5}, {3|7}]|scale_factor={0.5|1.1|1.5|2.0|2.1}}, mode="{nearest|nearest-exact}")
F.interpolate({x}, {size=[{2|5}, {3|7}]|scale_factor={0.7|1.5|2.0}}, mode="{bilinear|bicubic}", align_corners={flag})
F.pad({x}, [1, {0|1}, {0|1}, 1], mode="{reflect|replicate|circular}")
F.conv2d({x}, {p:{2|4}, {x}.size(1), {k}, {k}}, None, {1|2}, {0|1})
F.conv2d({x}, {p:{x}.size(1), 1, 3, 3}, {p:{x}.size(1)}, padding=1, groups={x}.size(1))
F.conv_transpose2d({x}, {p:{x}.size(1), 2, 2, 2}, {None|{p:2}}, {1|2})
F.unfold({x}, 2, padding={0|1})
F.pixel_shuffle({x}.repeat(1, 4, 1, 1), 2)
F.grid_sample({x}, torch.stack([{g}[:, 0], {h}[:, -1]], -1).sin() * 1.2, "{bilinear|nearest|bicubic}", "{zeros|border|reflection}", {flag})
{x}.contiguous(memory_format=torch.channels_last)
"""),
    # Arithmetic on sizes.
    family(4, "fi", 1, 5, """
{x} {*|/|+} ({x}.size({d}) {+ 1|* 2|// 2 + 1|% 3 + 1|** 0.5|/ 4})
{x} / {x}.numel()
{x}.transpose({d}, -1) {+|*} torch.arange({x}.size({d}){|, dtype={dtype}})
{x}.transpose({d}, -1) * torch.linspace(-1, {r}, {x}.size({d}))
{x}.flatten()[: {x}.numel() // 2 * 2].reshape(-1, 2)
{x}.narrow({d}, 0, min({x}.size({d}), {x}.size({e}), 4))
torch.{ones|zeros}([{x}.size({d}), {x}.size({e}) + 1]) + {x}.sum()
torch.full([{x}.size({d})], {r}) * {x}.amax()
torch.eye({x}.size({d})) * {x}.transpose({d}, -1).flatten()[: {x}.size({d})]
"""),
)

# `{x}` is written to, and other operands never share its memory.
WRITES = (
    family(6, "fib", 0, 6, """
{x}.{add_|sub_|mul_}({{y}|{g}|{n}})
{x}.{copy_({y})|copy_({g})|fill_({n})|zero_()|neg_()|abs_()|clamp_(-1, 1)}
{x}.masked_fill_({m}, {n})
{x}[{m}] = {2|-1}
{x}.{flatten()|reshape(-1)|contiguous()|to({dtype})}.{add_(3)|mul_(2)}
"""),
    family(3, "f", 0, 6, """
{x}.{relu_|tanh_|sigmoid_|sin_|floor_}()
{x}.div_({g}.abs() + 1)
{x}.{addcmul_({g}, {h})|lerp_({g}, 0.25)}
F.{silu|hardtanh|leaky_relu|elu}({x}, inplace=True)
"""),
    family(9, "fib", 1, 6, """
{x}.{flatten()|reshape(-1)|ravel()|flatten(1)|flatten(0, 1)}{|[::2]|[1:]}.{add_(3)|mul_(-2)}
{x}.transpose({d}, {e}).{flatten()|contiguous()}.{add_(3)|mul_(-2)}
{x}[{0|-1|1:|::2|..., 0|..., 1::2|:, :1}] {=|+=|*=} {n}
{x}[1:] {=|+=|*=} {g}[:-1]
{x}[..., 0] {=|-=} {g}[..., -1]
{x}.select({d}, {0|-1}).{copy_|add_|mul_}({g}.select({d}, 0))
{x}.{diagonal(0, {d}, {e})|unfold({d}, 2, {2|3})|chunk(2, {d})[0].detach()}.{mul_(2)|add_(1)|zero_()}
torch.einsum("...ii->...i", {x}[..., :2, :2]).mul_(-2)
{x}.index_add_({d}, {indices}, {g}.index_select({d}, {indices}))
{x}.index_copy_({d}, {distinct}, {g}.index_select({d}, {distinct}))
{x}.index_fill_({d}, {indices}, 2)
{x}.scatter_add_({d}, {places}, {g})
{x}.transpose(0, {d})[{distinct}] {=|+=} {g}.select({d}, 0)
{x}.{cumsum_({d})|tril_()|triu_(1)}
"""),
)

# Only TorchScript keeps these. `{v}` is the result; a name that starts with it is local to the statement.
CONTROL = family(3, "f", 1, 5, """
if {condition}:
    {v} = {expression}
else:
    {v} = {expression}

if {condition}:
    {write}

{v} = {x}
if {condition}:
    {v} = {step}
elif {condition}:
    {write}

{v} = {x}
for {v}_i in range({2|3|{x}.size({d}) % 4}):
    {v} = {step}{| + {v}_i}

{v} = {x}
for {v}_i in range(3):
    if {{condition}|{v}_i == 1}:
        {break|continue}
    {v} = {step}

for {v}_i in range({2|{x}.size({d}) % 3}):
    {write}

{v} = {x}.clone()
for {v}_i in range(1, min({x}.size(0), 5)):
    {v}[{v}_i] {+=|=} {v}[{v}_i - 1] * {r}

{v}_parts: List[Tensor] = []
for {v}_row in {x}.unbind({d})[:4]:
    {v}_parts.append({v}_row.{sin()|mul(len({v}_parts))|detach()})
{v} = torch.stack({v}_parts, {0|-1})

{v}_parts = [{x}, {g}]
{v}_parts{.append({h})|.reverse()|.insert(1, {h} * 2)|[0] = {h}.cos()}
{v} = {{v}_parts[0] - {v}_parts.pop()|torch.cat({v}_parts, {d})|{v}_parts[1]}

assert {x}.size({d}) < 1000, "not so"
{v} = {x} / math.{sqrt|log}({x}.numel() + 1)

with torch.no_grad():
    {v} = {expression}

with torch.no_grad():
    {write}
""")

# Steps that the host runs between kernels, and an attribute that it keeps.
DATA_READS = family(3, "f", 1, 5, """
{v} = {x}
while bool({v}.abs().max() > 0.7):
    {v} = {v} * 0.25

{v} = {x} {*|+} {float({g}.mean())|{g}.max().item()|int({g}.argmax())}

{v} = {x} {*|+} float({b:})

{v} = {x}.narrow({d}, 0, int({g}.argmax()) % {x}.size({d}) + 1)

assert {bool(torch.isfinite({x}).all())|float({x}.abs().sum()) >= 0}, "not so"

torch._assert_async(({x} == {x}).all())

{v} = {b:2} * 0.5 + {x}.mean().detach()
self.{b:2} = {v}.clone()
""")

# For scripted programs that take the list `items` or the dict `data`.
CONTAINERS = {
    "list": family(1, "f", 0, 5, """
items{.append({x} * 2)|[0] = {x}.sin()|.reverse()}
{v} = items[{0|-1}] * len(items)

{v} = {x}
for {v}_item in items:
    {v} = {v} + {v}_item.mean()
"""),
    "dict": family(1, "f", 0, 5, """
data["{new|other}"] = {expression}
{v} = data["new"] if "new" in data else data["other"] * 2

data["other"] = {x}
if {condition}:
    data["other"] = data["other"].sin()
{v} = data["other"]

{v} = {x}
for {v}_item in data.values():
    {v} = {v} + {v}_item.sum()
"""),
}

# An inner gradient is by a `{leaf}`, which an earlier statement made.
LEAF = family(1, "f", 0, 5, "{v} = {x}.{detach()|clone()|detach().clone()}.requires_grad_(True)")
GRADIENT = family(1, "f", 0, 6, """
{v}_found = torch.autograd.grad([{x}.{sin|square}().sum()], [{leaf}], retain_graph=True, create_graph={True|{flag}})[0]
assert {v}_found is not None
{v} = {v}_found

{v}_weights: List[Optional[Tensor]] = [{g}]
{v}_found = torch.autograd.grad([{x}], [{leaf}], {v}_weights, create_graph=True)[0]
assert {v}_found is not None
{v} = {v}_found
""")
