#include "fuser/passes/known_types.h"

#include <algorithm>

#include "fuser/passes/stand_in.h"
#include "fuser/passes/walk.h"
#include "ir/graph/guard.h"
#include "ir/ops/expansion.h"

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

/// The same, in any other argument.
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

KnownTypes::KnownTypes(const Graph& graph, const AliasAnalysis& aliases)
    : graph_(graph), aliases_(aliases), entries_(graph) {}

void KnownTypes::infer_inputs() {
  for (const SsaValue* input : graph_.inputs()) {
    const Type& type = input->type;
    Entry& entry = entries_[input];
    if (const std::optional<Datum> number = stand_in_number(type.kind)) {
      entry = {number, aspect::dtype | aspect::rank};
    } else if (type.is_tensor() && type.has_dtype) {
      // A size of 1 fits whatever it is broadcast with.
      Shape sizes = type.has_rank ? type.tensor.sizes : Shape{1};
      std::replace(sizes.begin(), sizes.end(), Type::unknown_size, int64_t{1});
      const bool exact = type.is_complete() && type.has_strides;
      entry.example = stand_in(exact ? type.tensor : TensorType::contiguous(type.tensor.dtype, sizes));
      entry.known = aspect::dtype | (type.has_rank ? aspect::rank : 0) |
                    (type.is_complete() ? aspect::sizes : 0) | (exact ? aspect::strides : 0);
    }
  }
}

void KnownTypes::infer(const Block& block) {
  for (const Node& node : block.nodes()) {
    for (const auto& inner : node.blocks()) infer(*inner);
    if (is_branch(node)) {
      infer_branch(node);
    } else if (node.kind == kinds::constant) {
      if (const std::optional<Datum> constant = constant_of(node.output())) define(node.output(), *constant);
    } else if (node.blocks().empty() && node.output_count() > 0) {
      infer_call(node);
    }
  }
}

void KnownTypes::infer_branch(const Node& node) {
  for (size_t i = 0; i < node.output_count(); ++i) {
    const std::optional<Datum>& first = entries_[node.blocks()[0]->outputs()[i]].example;
    const std::optional<Datum>& second = entries_[node.blocks()[1]->outputs()[i]].example;
    if (!first || !second || !first->is_tensor() || !second->is_tensor()) continue;
    if (first->tensor()->was_number() || second->tensor()->was_number()) continue;
    const TensorType& type = first->tensor()->type();
    define(node.output(i), stand_in(type), aspects_in_common(type, second->tensor()->type()));
  }
}

void KnownTypes::infer_call(const Node& node) {
  std::vector<Datum> arguments;
  for (const SsaValue* input : node.inputs()) {
    if (!entries_[input].example) return;
    arguments.push_back(*entries_[input].example);
  }
  std::optional<std::vector<Datum>> results;
  if (const Overload* call = aliases_.calls().overload(node)) {
    if (call->row->evaluate && call->row->effect == Effect::acts) return;
    results = try_call(node, *call, arguments);
  } else {
    try {
      results = evaluate_container(node, arguments);
    } catch (const Error&) {
      return;  // The node may be in a branch that never runs.
    }
  }
  if (!results || results->size() != node.output_count()) return;
  for (size_t i = 0; i < results->size(); ++i) define(node.output(i), (*results)[i]);
}

void KnownTypes::define(const SsaValue* value, Datum example, int at_most) {
  // A list that changes has no one example, and a write to a constant changes what it reads as.
  const bool is_constant = value->node()->kind == kinds::constant;
  if ((example.is_sequence() || is_constant) && aliases_.may_be_written(value)) return;
  Entry& entry = entries_[value];
  entry.example = std::move(example);
  for (int wanted : each_aspect) {
    const std::vector<Need> all = needs(value, wanted);
    const auto is_met = [&](const Need& need) { return (need.aspects & ~entries_[need.value].known) == 0; };
    if (std::all_of(all.begin(), all.end(), is_met)) entry.known |= wanted & at_most;
  }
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

  std::vector<Datum> arguments;
  for (const SsaValue* input : node->inputs()) arguments.push_back(*entries_[input].example);
  const Overload* call = aliases_.calls().overload(*node);
  const unsigned dtypes = call ? dtypes_in(arguments) : 0;
  for (size_t i = 0; i < arguments.size(); ++i) {
    int needed = wanted;  // Containers pass their elements along.
    if (call && call->row->evaluate)
      needed = needed_by_host_op(wanted, arguments[i], *entries_[value].example);
    else if (call && holds_tensors(arguments[i]))
      needed = needed_of_tensors(wanted, arguments[i], *call->row, (dtypes & (dtypes - 1)) != 0);
    else if (call)
      needed = needed_of_host_value(wanted, arguments[i], *call->row, call->parameter(i, arguments.size()));
    result.push_back({node->input(i), needed});
  }
  return result;
}

const TensorType* KnownTypes::find(const Fact& fact) {
  if (!std::exchange(inferred_, true)) {
    infer_inputs();
    infer(graph_);
  }
  const Entry& entry = entries_[fact.value];
  if (!entry.example || !entry.example->is_tensor()) return nullptr;
  const TensorType& type = entry.example->tensor()->type();
  int known = entry.known;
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
    single_sizes_.push_back(fact);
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
  std::vector<std::pair<SsaValue*, Type>> guards;
  ValueTable<Type*> guard_of(graph);
  guards.reserve(graph.input_count());
  for (SsaValue* input : graph.inputs()) {
    // The kind of a number is part of the graph's signature, and needs no guard.
    const int relied_on = entries_[input].relied_on;
    if (!relied_on || !input->type.is_tensor()) continue;
    Type type = input->type;
    type.has_dtype = relied_on & aspect::dtype;
    type.has_rank = relied_on & ~aspect::dtype;
    type.has_strides = relied_on & aspect::strides;
    if (!(relied_on & aspect::sizes))
      std::fill(type.tensor.sizes.begin(), type.tensor.sizes.end(), Type::unknown_size);
    guard_of[input] = &guards.emplace_back(input, std::move(type)).second;
  }
  for (const Fact& fact : single_sizes_)
    guard_of[fact.value]->tensor.sizes[*fact.dim] = fact.value->tensor().sizes[*fact.dim];
  Guards added(graph);
  for (const auto& [input, type] : guards) added.on_type(input, type);
}

}  // namespace braze::detail
