#include "ir/ops/inner_gradients.h"

#include <algorithm>

#include "ir/ops/builder/structure.h"
#include "ir/ops/registry.h"

namespace braze::detail {
namespace {

bool contains(const Node& node, bool (*is_wanted)(const Node&)) {
  const auto in_block = [&](const Block& block) {
    return std::ranges::any_of(block.nodes(), [&](const Node& inner) { return contains(inner, is_wanted); });
  };
  const auto* subgraph = node.attribute<std::shared_ptr<const Graph>>("Subgraph");
  return is_wanted(node) || (subgraph && *subgraph && in_block(**subgraph)) ||
         std::ranges::any_of(node.blocks(), [&](const auto& block) { return in_block(*block); });
}

Datum needs_history(Data) { fail("cannot be run on its own, apart from the ops that it differentiates"); }

void require_floating(const std::vector<Datum>& tensors, std::string_view what) {
  for (size_t i = 0; i < tensors.size(); ++i)
    if (!is_floating(tensors[i].tensor()->type().dtype))
      fail("{} {} is {}, and only floating tensors have gradients", what, i,
           to_string(tensors[i].tensor()->type()));
}

Expr renamed(Expr primitive, std::string_view kind) {
  primitive.value()->node()->kind = kind;
  return primitive;
}

}  // namespace

Expr with_reverse_gradient(Expr value, Expr surrogate) {
  return renamed(with_gradient(value, surrogate), kinds::with_reverse_gradient);
}

bool takes_gradients(const Node& node) { return contains(node, is_gradient); }

bool takes_gradients(const Block& block) {
  return std::ranges::any_of(block.nodes(), [](const Node& node) { return takes_gradients(node); });
}

bool tracks_gradients(const Block& block) {
  const auto tracks = [](const Node& node) { return is_gradient(node) || node.kind == kinds::requires_grad; };
  return std::ranges::any_of(block.nodes(), [&](const Node& node) { return contains(node, tracks); });
}

bool asks_about_gradients(const Block& block) {
  const auto asks = [](const Node& node) { return node.kind == kinds::asks_requires_grad; };
  return std::ranges::any_of(block.nodes(), [&](const Node& node) { return contains(node, asks); });
}

GradientCall::GradientCall(const Node& node, std::span<const Datum> arguments)
    : is_single(node.kind == kinds::gradient) {
  resolve(node, arguments);
  const auto flag = [&](size_t index) {
    return index < arguments.size() && arguments[index].number().to_bool();
  };
  if (is_single) {
    const auto cotangent = arguments.begin() + 1 + std::ssize(arguments) / 2;
    if (arguments.size() % 2 == 0) fail("needs a cotangent for each output");
    inputs = {arguments[0]};
    outputs.assign(arguments.begin() + 1, cotangent);
    cotangents.assign(cotangent, arguments.end());
  } else {
    outputs = arguments[0].items();
    inputs = arguments[1].items();
    if (arguments.size() > 2 && !arguments[2].is_none()) cotangents = arguments[2].items();
    if (cotangents.empty()) cotangents.resize(outputs.size());
    create_graph = flag(4);
    allow_unused = flag(5);
  }
  require_floating(outputs, "output");
  require_floating(inputs, "input");
  if (cotangents.size() != outputs.size())
    fail("got {} grad_outputs for {} outputs", cotangents.size(), outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorType& type = outputs[i].tensor()->type();
    if (cotangents[i].is_none() ? type.numel() != 1 : cotangents[i].tensor()->type().sizes != type.sizes)
      fail("output {} is {}, so it needs an entry of those sizes in grad_outputs", i, to_string(type));
  }
}

TensorType GradientCall::type_of_gradient(size_t input) const {
  const TensorType& type = inputs[input].tensor()->type();
  return {type.dtype, type.sizes, strides_like(type.sizes, {type.strides})};
}

Datum GradientCall::result(std::vector<Datum> gradients) const {
  for (size_t i = 0; i < gradients.size(); ++i)
    if (gradients[i].is_none() && !allow_unused)
      fail("no output depends on input {}; allow_unused=True gives None for it", i);
  return is_single ? gradients[0] : Datum::list(std::move(gradients));
}

void add_inner_gradients(Registry& table) {
  table.host(
      "aten::grad(Tensor[] outputs, Tensor[] inputs, List? grad_outputs=None, bool? retain_graph=None, "
      "bool create_graph=False, bool allow_unused=False)",
      needs_history, Effect::acts);
  table.host("braze::gradient(Tensor input, Any... outputs_and_cotangents)", needs_history, Effect::acts);
  table.host("braze::from_earlier_call(Any member, str name) -> ()", [](Data) {}, Effect::acts);
  table.view("braze::no_grad(Tensor self)", [](Expr x) { return renamed(detach(x), kinds::no_grad); });
  table.op("braze::with_reverse_gradient(Tensor value, Tensor surrogate)", with_reverse_gradient);
  table.host(
      "braze::kept(Any value)", [](Data x) { return x[0]; }, Effect::stores);  // Later calls may change it.
}

}  // namespace braze::detail
