#include "fuser/passes/match.h"

#include <algorithm>

#include "ir/ops/default_dtype.h"

namespace braze::detail {
namespace {

/// The arguments of `node` with the left-out ones filled in, and how many of them no pattern may leave out.
std::pair<std::vector<PatternMatch::Binding>, size_t> full_arguments(Node& node, const Overload* call) {
  std::vector<PatternMatch::Binding> arguments;
  for (SsaValue* input : node.inputs()) arguments.push_back({input});
  if (!call || call->form == Form::out || call->row->variadic) return {arguments, arguments.size()};
  const std::vector<Parameter>& parameters = call->row->parameters;
  for (size_t i = arguments.size(); i < parameters.size(); ++i)
    arguments.push_back({nullptr, &parameters[i].fallback.value()});
  size_t required = parameters.size();
  while (required > 0 && parameters[required - 1].fallback) --required;
  return {arguments, required};
}

/// Whether two results of constant_of, or defaults of parameters, have the same kind and bits.
bool same_constant(const Datum& a, const Datum& b) {
  if (a.kind() != b.kind()) return false;
  if (a.is_none()) return true;
  if (a.is_number()) return a.number().identical(b.number());
  if (a.is_sequence())
    return std::equal(a.items().begin(), a.items().end(), b.items().begin(), b.items().end(), same_constant);
  if (!a.is_tensor()) return a.string() == b.string();
  const auto elements = [](const Datum& tensor) {
    return *symbol_of(tensor).value->node()->attribute<HostTensor>("value");
  };
  return elements(a).identical(elements(b)) && symbol_of(a).number == symbol_of(b).number;
}

}  // namespace

bool is_constant_node(const Node& node) {
  return node.output_count() == 1 && (node.kind == kinds::constant || constant_of(node.output()));
}

std::optional<PatternMatch> PatternMatch::find(const Graph& pattern, Node& anchor,
                                               const AliasAnalysis& aliases, KnownTypes& types) {
  const Node& last = pattern.nodes().back();
  if (anchor.kind != last.kind) return std::nullopt;
  PatternMatch match(pattern, aliases, types);
  if (!match.bind_node(last, anchor)) return std::nullopt;

  // Each op feeds a later one, so going backwards it has been bound by the time that it is reached.
  for (auto op = pattern.nodes().rbegin(); op != pattern.nodes().rend(); ++op) {
    if (is_constant_node(*op)) continue;
    Node* node = match.bindings_[op->output()].value->node();
    const bool repeated = std::find(match.nodes_.begin(), match.nodes_.end(), node) != match.nodes_.end();
    if (repeated || default_dtype_of(*node) != default_dtype_of(anchor) || !match.bind_arguments(*op, *node))
      return std::nullopt;
    match.nodes_.push_back(node);
  }
  std::reverse(match.nodes_.begin(), match.nodes_.end());
  for (const SsaValue* input : pattern.inputs())
    if (!match.fits_annotation(input)) return std::nullopt;
  return match;
}

bool PatternMatch::bind_node(const Node& pattern, Node& node) {
  if (node.kind != pattern.kind || node.output_count() != pattern.output_count() || !node.blocks().empty() ||
      std::ranges::any_of(node.attributes,
                          [](const auto& entry) { return entry.first != default_dtype_attribute; }))
    return false;
  for (size_t i = 0; i < node.output_count(); ++i) bindings_[pattern.output(i)] = {node.output(i)};
  return true;
}

bool PatternMatch::bind_arguments(const Node& pattern, Node& node) {
  const Overload* call = aliases_->calls().overload(node);
  const auto [arguments, required] = full_arguments(node, call);
  const size_t given = pattern.inputs().size();
  if (given < required || given > arguments.size()) return false;
  for (size_t i = 0; i < given; ++i)
    if (!bind(pattern.input(i), arguments[i], node.block())) return false;
  for (size_t i = given; i < arguments.size(); ++i) {
    const std::optional<Datum> argument = constant(arguments[i]);
    if (!argument || !same_constant(*argument, *call->row->parameters[i].fallback)) return false;
  }
  return true;
}

bool PatternMatch::bind(const SsaValue* pattern, Binding binding, const Block* block) {
  Binding& bound = bindings_[pattern];
  if (bound.value && bound.value == binding.value) return true;
  if (bound.value || bound.fallback || (pattern->node() && is_constant_node(*pattern->node()))) {
    const std::optional<Datum> wanted = pattern->node() ? constant_of(pattern) : constant(bound);
    const std::optional<Datum> found = constant(binding);
    return wanted && found && same_constant(*wanted, *found);
  }
  if (!pattern->node()) {
    bound = binding;
    return true;
  }
  Node* node = binding.value ? binding.value->node() : nullptr;
  return node && node->block() == block && bind_node(*pattern->node(), *node) && bound.value == binding.value;
}

bool PatternMatch::fits_annotation(const SsaValue* pattern_input) {
  const Type& wanted = pattern_input->type;
  if (wanted.kind == Kind::unknown) return true;
  const Binding& bound = bindings_[pattern_input];
  const Type found = bound.value ? aliases_->calls().type(bound.value) : bound.fallback->type();
  if (wanted.kind == Kind::number) return found.is_number();
  if (wanted.kind == Kind::optional)
    return found.kind == Kind::none || found.kind == Kind::optional ||
           found.kind == wanted.elements.at(0).kind;
  if (wanted.kind != found.kind) return false;

  const std::string& name = pattern_input->name;
  if (wanted.has_dtype && dtype(name) != wanted.tensor.dtype) return false;
  if (!wanted.has_rank) return true;
  if (rank(name) != wanted.tensor.rank()) return false;
  for (size_t dim = 0; dim < wanted.tensor.sizes.size(); ++dim) {
    const int64_t extent = wanted.tensor.sizes[dim];
    if (extent != Type::unknown_size && size(name, dim) != extent) return false;
  }
  if (!wanted.has_strides) return true;
  const TensorType* layout = ask({bound.value, aspect::strides});
  return layout && layout->strides == wanted.tensor.strides;
}

std::optional<Datum> PatternMatch::constant(const Binding& binding) const {
  if (!binding.value) return binding.fallback ? std::optional(*binding.fallback) : std::nullopt;
  return aliases_->may_be_written(binding.value) ? std::nullopt : constant_of(binding.value);
}

const PatternMatch::Binding& PatternMatch::named(std::string_view name) const {
  for (const SsaValue* input : pattern_->inputs())
    if (input->name == name) return bindings_[input];
  for (const Node& node : pattern_->nodes())
    for (const SsaValue* output : node.outputs())
      if (output->name == name) return bindings_[output];
  fail("a filter asks for %{}, which is not in the rule's pattern", name);
}

bool PatternMatch::is_tensor(std::string_view name) const {
  const SsaValue* found = value(name);
  return found && aliases_->calls().type(found).is_tensor();
}

std::optional<Scalar> PatternMatch::number(std::string_view name) const {
  const std::optional<Datum> found = constant(named(name));
  return found && found->is_number() ? std::optional(found->number()) : std::nullopt;
}

bool PatternMatch::knows_dtype(std::string_view name) const {
  return value(name) && types_->find({value(name), aspect::dtype});
}

const TensorType* PatternMatch::ask(const Fact& fact) {
  const TensorType* type = fact.value ? types_->find(fact) : nullptr;
  if (type) facts_.push_back(fact);
  return type;
}

std::optional<DType> PatternMatch::dtype(std::string_view name) {
  const TensorType* type = ask({value(name), aspect::dtype});
  return type ? std::optional(type->dtype) : std::nullopt;
}

std::optional<int64_t> PatternMatch::rank(std::string_view name) {
  const TensorType* type = ask({value(name), aspect::rank});
  return type ? std::optional(type->rank()) : std::nullopt;
}

std::optional<int64_t> PatternMatch::size(std::string_view name, size_t dim) {
  const TensorType* type = ask({value(name), aspect::sizes, dim});
  return type ? std::optional(type->sizes[dim]) : std::nullopt;
}

}  // namespace braze::detail
