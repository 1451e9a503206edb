#include "fuser/passes/known_types.h"

#include <algorithm>

#include "ir/graph/guard.h"
#include "ir/graph/walk.h"

namespace braze::detail {
namespace {

constexpr int each_aspect[] = {aspect::dtype, aspect::rank, aspect::sizes, aspect::strides};

bool is_graph_input(const SsaValue* value) { return !value->node() && !value->block()->owner(); }

bool holds_tensors(const Datum& datum) {
  return datum.is_tensor() ||
         (datum.is_sequence() && std::any_of(datum.items().begin(), datum.items().end(), holds_tensors));
}

/// The dtypes of the tensors in `data`, as bits. Python numbers do not count.
unsigned dtypes_in(const std::vector<Datum>& data) {
  unsigned dtypes = 0;
  for (const Datum& leaf : flatten(data))
    if (leaf.is_tensor() && !leaf.tensor()->was_number())
      dtypes |= 1u << static_cast<int>(leaf.tensor()->type().dtype);
  return dtypes;
}

/// What one aspect of a tensor op's result depends on, in an argument that holds tensors.
int needed_of_tensors(int wanted, const Datum& argument, const OpRow& row, bool dtypes_differ) {
  // A 0-dim tensor gives way in promotion.
  if (wanted == aspect::dtype) return dtypes_differ ? aspect::dtype | aspect::rank : aspect::dtype;
  if (wanted == aspect::strides) return aspect::all;
  // An index and a mask select differently; and the rank of a view, as in squeeze, may depend on sizes.
  const bool may_be_index = !argument.is_tensor() || !is_floating(argument.tensor()->type().dtype);
  const bool by_sizes = wanted == aspect::sizes || row.effect == Effect::view;
  return aspect::rank | (by_sizes ? aspect::sizes : 0) | (may_be_index ? aspect::dtype : 0);
}

/// What one aspect of a tensor op's result depends on, in an argument that holds no tensor.
int needed_of_host_value(int wanted, const Datum& argument, const OpRow& row, const Parameter& parameter) {
  if (wanted == aspect::dtype) {
    if (parameter.takes_live_number()) return aspect::dtype;
    return parameter.name == "dtype" || parameter.accepts == Accepts::string ? aspect::all : 0;
  }
  if (parameter.accepts == Accepts::operand) return 0;
  if (wanted != aspect::rank || row.effect == Effect::view) return aspect::all;
  if (parameter.accepts == Accepts::scalar) return 0;
  return argument.is_sequence() ? aspect::rank : aspect::all;
}

/// What one aspect of a host op's result depends on, in one argument.
int needed_by_host_op(int wanted, const Datum& argument, const Datum& result) {
  if (holds_tensors(result)) return holds_tensors(argument) ? wanted : aspect::all;
  if (result.is_number() && wanted == aspect::rank) return 0;
  if (result.is_number() && wanted == aspect::dtype && argument.is_number()) return aspect::dtype;
  return aspect::all;
}

int aspects_in_common(const TensorType& a, const TensorType& b) {
  return (a.dtype == b.dtype ? aspect::dtype : 0) | (a.rank() == b.rank() ? aspect::rank : 0) |
         (a.sizes == b.sizes ? aspect::sizes : 0) | (a == b ? aspect::strides : 0);
}

}  // namespace

std::optional<Datum> example_number(Kind kind) {
  if (kind == Kind::integer) return Scalar(1);
  if (kind == Kind::real) return Scalar(1.0);
  if (kind == Kind::boolean) return Scalar(true);
  return std::nullopt;
}

KnownTypes::KnownTypes(const Graph& graph, const AliasAnalysis& aliases)
    : graph_(graph), aliases_(aliases), examples_(graph), entries_(graph) {}

Slot KnownTypes::example_of(const SsaValue* input) {
  const Type& type = input->type;
  if (const std::optional<Datum> number = example_number(type.kind)) {
    entries_[input].known = aspect::dtype | aspect::rank;
    return {*number};
  }
  if (!type.is_tensor() || !type.has_dtype) return Slot::unknown();
  // A size of 1 fits whatever it is broadcast with.
  Shape sizes = type.has_rank ? type.tensor.sizes : Shape{1};
  std::ranges::replace(sizes, Type::unknown_size, int64_t{1});
  const bool exact = type.is_complete() && type.has_strides;
  entries_[input].known = aspect::dtype | (type.has_rank ? aspect::rank : 0) |
                          (type.is_complete() ? aspect::sizes : 0) | (exact ? aspect::strides : 0);
  return {make_symbol(exact ? type.tensor : TensorType::contiguous(type.tensor.dtype, sizes))};
}

Slots KnownTypes::visit(const Node& node, Slots inputs, Scope& scope) {
  // The tables here have no room for the values of a subgraph.
  if (aliases_.calls().is_unknown(node) || node.attribute<std::shared_ptr<const Graph>>("Subgraph")) {
    for (const auto& inner : node.blocks()) run_block(*inner, {}, scope);
    return {};
  }
  Slots outputs = TypeWalk::visit(node, std::move(inputs), scope);
  outputs.resize(node.output_count(), Slot::unknown());
  for (size_t i = 0; i < outputs.size(); ++i) {
    // A list that changes has no one example, and a write to a constant changes what it reads as.
    if ((outputs[i].datum.is_sequence() || node.kind == kinds::constant) &&
        aliases_.may_be_written(node.output(i)))
      outputs[i] = Slot::unknown();
    scope[node.output(i)] = outputs[i];
    if (outputs[i].is_known) find_known(node, i);
  }
  return outputs;
}

Slots KnownTypes::call(const Node& node, Slots inputs) {
  const Overload* overload = aliases_.calls().overload(node);
  const bool acts = overload && overload->row->evaluate && overload->row->effect == Effect::acts;
  if (acts || !std::ranges::all_of(inputs, &Slot::is_known)) return {};
  return symbolic_outputs(node, overload ? *overload : Overload(), data_of(inputs));
}

Slot KnownTypes::join(const Slot&, const Slot& if_true, const Slot& if_false) {
  for (const Slot* side : {&if_true, &if_false})
    if (!side->datum.is_tensor() || side->datum.tensor()->was_number()) return Slot::unknown();
  return {make_symbol(if_true.datum.tensor()->type())};
}

void KnownTypes::find_known(const Node& node, size_t output) {
  const auto type_in = [&](size_t block) {
    return examples_[node.blocks()[block]->outputs()[output]].datum.tensor()->type();
  };
  const int at_most = is_branch(node) ? aspects_in_common(type_in(0), type_in(1)) : aspect::all;
  const auto is_met = [&](const Need& need) { return (need.aspects & ~entries_[need.value].known) == 0; };
  for (int wanted : each_aspect)
    if (std::ranges::all_of(needs(node.output(output), wanted), is_met))
      entries_[node.output(output)].known |= wanted & at_most;
}

std::vector<KnownTypes::Need> KnownTypes::needs(const SsaValue* value, int wanted) const {
  std::vector<Need> result;
  const Node* node = value->node();
  if (!node) return result;
  if (is_branch(*node)) {
    size_t index = 0;
    while (node->output(index) != value) ++index;
    for (const auto& block : node->blocks()) result.push_back({block->outputs()[index], wanted});
    return result;
  }

  const std::vector<Datum> arguments = data_of(lookup(examples_, node->inputs()));
  const Overload* op = aliases_.calls().overload(*node);
  const unsigned dtypes = op ? dtypes_in(arguments) : 0;
  for (size_t i = 0; i < arguments.size(); ++i) {
    int needed = wanted;  // Containers pass their elements along.
    if (op && op->row->evaluate)
      needed = needed_by_host_op(wanted, arguments[i], examples_[value].datum);
    else if (op && holds_tensors(arguments[i]))
      needed = needed_of_tensors(wanted, arguments[i], *op->row, (dtypes & (dtypes - 1)) != 0);
    else if (op)
      needed = needed_of_host_value(wanted, arguments[i], *op->row, op->parameter(i, arguments.size()));
    result.push_back({node->input(i), needed});
  }
  return result;
}

const TensorType* KnownTypes::find(const Fact& fact) {
  if (!std::exchange(inferred_, true)) {
    Slots inputs;
    for (const SsaValue* input : graph_.inputs()) inputs.push_back(example_of(input));
    run_block(graph_, std::move(inputs), examples_);
  }
  const Datum& example = examples_[fact.value].datum;
  if (!example.is_tensor()) return nullptr;
  const TensorType& type = example.tensor()->type();
  int known = entries_[fact.value].known;
  if (fact.dim) {
    if (*fact.dim >= type.rank() || !(known & aspect::rank)) return nullptr;
    if (is_graph_input(fact.value) && fact.value->tensor().sizes[*fact.dim] != Type::unknown_size)
      known |= aspect::sizes;
  }
  return (fact.aspects & ~known) == 0 ? &type : nullptr;
}

void KnownTypes::rely_on(const Fact& fact) {
  std::vector<Need> pending{{fact.value, fact.aspects}};
  if (fact.dim && is_graph_input(fact.value)) {
    entries_[fact.value].single_sizes.push_back(*fact.dim);
    pending[0].aspects = (fact.aspects & ~aspect::sizes) | aspect::rank;
  }
  while (!pending.empty()) {
    const Need need = pending.back();
    pending.pop_back();
    for (int wanted : each_aspect) {
      int& relied_on = entries_[need.value].relied_on;
      if (!(need.aspects & wanted & ~relied_on)) continue;
      relied_on |= wanted;
      for (const Need& further : needs(need.value, wanted)) pending.push_back(further);
    }
  }
}

void KnownTypes::add_guards(Graph& graph) const {
  Guards guards(graph);
  for (SsaValue* input : graph.inputs()) {
    // The kind of a number is part of the graph's signature, and needs no guard.
    const int relied_on = entries_[input].relied_on;
    if (!relied_on || !input->type.is_tensor()) continue;
    Type type = input->type;
    type.has_dtype = relied_on & aspect::dtype;
    type.has_rank = relied_on & ~aspect::dtype;
    type.has_strides = relied_on & aspect::strides;
    if (!(relied_on & aspect::sizes)) std::ranges::fill(type.tensor.sizes, Type::unknown_size);
    for (size_t dim : entries_[input].single_sizes) type.tensor.sizes[dim] = input->tensor().sizes[dim];
    guards.on_type(input, type);
  }
}

}  // namespace braze::detail
