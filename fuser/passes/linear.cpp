#include "fuser/passes/linear.h"

#include "fuser/passes/match.h"
#include "fuser/passes/rule_set.h"
#include "ir/graph/walk.h"

namespace braze::detail {
namespace {

bool is_transpose(const SsaValue* value) {
  return value->node() && value->node()->kind == "aten::t" && value->node()->inputs().size() == 1;
}

bool is_one(const PatternMatch& match, std::string_view name) {
  const std::optional<Scalar> number = match.number(name);
  return number && number->to_double() == 1;
}

/// These transpose the matrix again rather than match its aten::t, which several products may share, or which
/// may be outside their loop. cancel_transposes then finds the weight.
const RuleSet& product_rules() {
  static const RuleSet rules =
      RuleSet()
          .add_rule(R"(
            graph(%x : Tensor, %matrix):
              %y = aten::matmul(%x, %matrix)
              return (%y))",
                    R"(
            graph(%x, %matrix):
              %weight : Tensor = aten::t(%matrix)
              %no_bias : NoneType = prim::Constant()
              %y = aten::linear(%x, %weight, %no_bias)
              return (%y))",
                    [](PatternMatch& match) { return is_transpose(match.value("matrix")); })
          .add_rule(R"(
            graph(%bias : Tensor, %x : Tensor, %matrix : Tensor, %beta, %alpha):
              %y = aten::addmm(%bias, %x, %matrix, %beta, %alpha)
              return (%y))",
                    R"(
            graph(%bias, %x, %matrix, %beta, %alpha):
              %weight : Tensor = aten::t(%matrix)
              %y = aten::linear(%x, %weight, %bias)
              return (%y))",
                    [](PatternMatch& match) { return is_one(match, "beta") && is_one(match, "alpha"); });
  return rules;
}

void cancel_transposes(Graph& graph) {
  std::vector<Node*> products = all_nodes(graph);
  std::erase_if(products,
                [](const Node* node) { return node->kind != "aten::linear" || node->inputs().size() < 2; });
  for (Node* product : products) {
    SsaValue* twice = product->input(1);
    if (!is_transpose(twice) || !is_transpose(twice->node()->input(0))) continue;
    SsaValue* once = twice->node()->input(0);
    product->set_input(1, once->node()->input(0));
    for (SsaValue* transposed : {twice, once})
      if (transposed->uses().empty()) transposed->node()->destroy();
  }
}

/// An add takes its strides from its first operand, so a bias in front must have too few dimensions to
/// matter.
bool bias_keeps_shape(PatternMatch& match, bool bias_first) {
  const std::optional<int64_t> rank = match.rank("bias");
  if (match.rank("weight") != 2 || !rank || *rank == 0 || (bias_first && *rank > 1)) return false;
  // The product has the rank of x. The bias enlarges it only where it has size 1 and the bias has not.
  const std::optional<int64_t> product_rank = *rank == 1 ? rank : match.rank("x");
  if (!product_rank || *product_rank < *rank) return false;
  for (int64_t dim = 0; dim < *rank; ++dim) {
    const bool last = dim + 1 == *rank;
    if (!last && match.size("bias", dim) == 1) continue;
    const auto size = last ? match.size("weight", 0) : match.size("x", *product_rank - *rank + dim);
    if (!size || (*size == 1 && match.size("bias", dim) != 1)) return false;
  }
  return true;
}

bool bias_keeps_dtype(PatternMatch& match) {
  const std::optional<DType> dtype = match.dtype("bias");
  return dtype && dtype == match.dtype("weight");
}

void add_bias_rule(RuleSet& rules, std::string_view add, std::string_view replacement,
                   RuleSet::Filter filter) {
  constexpr std::string_view header = "graph(%x, %weight, %bias : Tensor, %alpha):";
  rules.add_rule(
      fmt::format("{}\n  %product = aten::linear(%x, %weight)\n  %y = {}\n  return (%y)", header, add),
      fmt::format("{}\n  {}\n  return (%y)", header, replacement),
      [filter = std::move(filter)](PatternMatch& match) { return is_one(match, "alpha") && filter(match); });
}

const RuleSet& bias_rules() {
  static const RuleSet rules = [] {
    constexpr std::string_view linear = "%y = aten::linear(%x, %weight, %bias)";
    constexpr std::string_view in_place = "aten::add_(%product, %bias, %alpha)";
    RuleSet all;
    add_bias_rule(all, "aten::add(%product, %bias, %alpha)", linear, [](PatternMatch& match) {
      return bias_keeps_dtype(match) && bias_keeps_shape(match, false);
    });
    add_bias_rule(all, "aten::add(%bias, %product, %alpha)", linear, [](PatternMatch& match) {
      return bias_keeps_dtype(match) && bias_keeps_shape(match, true);
    });
    // An in-place add keeps the product's sizes and dtype, but unlike linear it converts the bias.
    add_bias_rule(all, in_place, linear, bias_keeps_dtype);
    add_bias_rule(
        all, in_place,
        "%typed_bias : Tensor = aten::type_as(%bias, %weight)\n"
        "  %y = aten::linear(%x, %weight, %typed_bias)",
        [](PatternMatch& match) { return !match.knows_dtype("bias") || !match.knows_dtype("weight"); });
    return all;
  }();
  return rules;
}

}  // namespace

bool fuse_linear(Graph& graph) {
  const bool changed = product_rules().run(graph);
  if (changed) cancel_transposes(graph);
  return bias_rules().run(graph) || changed;
}

}  // namespace braze::detail
