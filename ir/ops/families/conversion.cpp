// Changes of dtype and layout, and copies. A device in a graph is where it was traced, and is ignored.

#include "ir/ops/support.h"

namespace braze::detail {
namespace {

using Format = std::optional<int64_t>;

Expr convert(Expr x, std::optional<DType> dtype, bool copy, Format format) {
  const Expr result = cast_if(x, dtype);
  const Shape strides = strides_in_format(x.type(), format);
  if (result.value() != x.value()) return laid_out(result, strides);
  if (copy) return clone(x, strides);
  // Asking for the format that a tensor is nearest to already does not copy it, even if it has gaps.
  const bool stays = strides == dense_strides(x.type()) || strides == suggested_strides(x.type(), x.sizes());
  return stays ? x : laid_out(x, strides);
}

/// Defines one of the overloads of aten::to, which differ only in where their parameters are.
Expr to(const Args& args) {
  const Expr other = args.find<Expr>("other");
  return convert(args[0], other ? other.dtype() : args.find<std::optional<DType>>("dtype"),
                 args.find<bool>("copy"), args.find<Format>("memory_format"));
}

Expr with_strides(Expr x, const Shape& strides) {
  if (strides.size() != x.rank() || !is_dense(x.sizes(), strides))
    fail("strides {} are not dense for {}", to_string(strides), x);
  return laid_out(x, strides);
}

Expr same(Expr x) { return x; }

/// Even a constant gets a view of its own, which a traced derivative needs.
Expr alias(Expr x) {
  if (!is_floating(x.dtype())) return x;
  return x.builder().primitive(Prim::permute, {x.value(), x.builder().constant(all_dims(x.rank())).value()},
                               x.type());
}

Expr filled(Expr x, Expr value) { return full(x.builder(), x.sizes(), element(value, x.dtype()), x.dtype()); }

/// A custom gradient; see autodiff/backward.h.
Expr with_backward(const Args& args) {
  std::vector<SsaValue*> inputs;
  for (size_t i = 0; i < args.size(); ++i) {
    const Node* source = args[i] ? args[i].value()->node() : nullptr;
    const bool is_function = source && source->kind == kinds::constant &&
                             source->attribute<std::shared_ptr<const Graph>>("Subgraph");
    if (i + 1 < args.size() ? !args[i].is_tensor() : !is_function) fail("needs tensors, and then a graph");
    inputs.push_back(args[i].value());
  }
  return args.builder().primitive(Prim::with_gradient, inputs,
                                  TensorType::contiguous(args[0].dtype(), args[0].sizes()));
}

}  // namespace

void add_conversions(Registry& table) {
  for (std::string_view target : {"int? dtype, ", "Tensor other, ", "Device? device, int? dtype=None, ", "",
                                  "int? dtype, int? layout, Device? device, bool? pin_memory, "})
    table.view_or_self(fmt::format("aten::to(Tensor self, {}bool non_blocking=False, bool copy=False, "
                                   "int? memory_format=None)",
                                   target),
                       to);
  table.op(fmt::format("aten::_to_copy(Tensor self, {}, bool non_blocking=False, int? memory_format=None)",
                       tensor_options),
           to);
  table.view_or_self("aten::type_as(Tensor self, Tensor other)", to);
  table.view_or_self("aten::cpu(Tensor self)", same);
  table.view_or_self("aten::cuda(Tensor self)", same);
  table.view("aten::alias(Tensor self)", alias);
  table.view_or_self("aten::requires_grad_(Tensor self, bool requires_grad=True)", same);
  table.view("aten::detach(Tensor self)", detach);
  table.alias("prim::data", "aten::detach");
  table.view_or_self("aten::contiguous(Tensor self, int memory_format=0)", [](Expr x, int64_t format) {
    return moved_into(x, strides_in_format(x.type(), format));
  });
  table.view_or_self("braze::laid_out(Tensor self, int[] strides)", with_strides);
  table.op("prims::copy_strided(Tensor a, int[] stride)",
           [](Expr x, const Shape& strides) { return clone(with_strides(x, strides), strides); });
  table.op("aten::clone(Tensor self, int? memory_format=None)",
           [](Expr x, Format format) { return clone(x, strides_in_format(x.type(), format)); });

  table.op("aten::copy[_](Tensor self, Operand src, bool non_blocking=False)", [](Expr x, Expr source) {
    // A copy to itself is still a write.
    return source.value() == x.value() ? clone(x) : expand(cast(source, x.dtype()), x.sizes());
  });
  table.op("aten::fill[_](Tensor self, Operand value)", filled);
  table.op("aten::zero[_](Tensor self)", zeros_like);
  table.op("prim::NumToTensor(Scalar a)", [](Expr number) { return cast(number, number.dtype()); });
  table.op("braze::with_gradient(Tensor value, Tensor surrogate)", with_gradient);
  table.op("braze::with_gradient(Tensor value, Tensor operand, Any... operands_and_backward)", with_backward);
}

}  // namespace braze::detail
