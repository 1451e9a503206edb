#include "api/module/method.h"

#include <algorithm>

#include "api/module/results.h"
#include "api/trace/trace.h"
#include "fuser/lower/specialise.h"
#include "fuser/lower/survey.h"
#include "ir/graph/guard.h"
#include "ir/ops/default_dtype.h"
#include "runtime/reference/evaluator.h"

namespace braze {
namespace detail::api {
namespace {

/// Whether both are the same tensors, numbers and strings.
bool is_same(const Datum& a, const Datum& b) {
  if (a.kind() != b.kind()) return false;
  if (a.is_sequence()) return std::ranges::equal(a.items(), b.items(), is_same);
  if (a.is_tensor()) return a.tensor() == b.tensor();
  return a.is_number() ? a.number().identical(b.number()) : a.is_none() || a.string() == b.string();
}

Specialised written_out(const detail::Graph& graph, const std::vector<Datum>& examples) {
  try {
    return specialise(graph, examples, fold_pointwise,
                      Trace::current().is_inner() ? Purpose::differentiate : Purpose::write_out);
  } catch (const NeedsExecutor& stop) {
    fail_at(stop.location(), "cannot call this graph inside jit or grad: {}", stop.message());
  }
}

/// Adds a call of the entry's graph to the current trace, written out flat for these arguments. A trace would
/// lose a change to a list among the members, so that is an Error.
Expr inline_graph(const Model::Entry& entry, const std::vector<Expr>& arguments) {
  const detail::Graph& graph = *entry.method.graph;
  const ForkDelay delay;
  Trace& trace = Trace::current();
  std::vector<Datum> examples;
  std::vector<Expr> leaves;
  for (const Expr argument : arguments) {
    examples.push_back(trace.example(argument));
    for (const Expr leaf : trace.leaves(argument)) leaves.push_back(leaf);
  }
  std::unique_ptr<detail::Graph> marked;
  if (const DefaultDType outer = trace.default_dtype();
      outer.is_chosen && outer.dtype != DType::f32 && !entry.method.has_default_dtype) {
    marked = copy_graph(graph);
    set_default_dtype(*marked, outer.dtype);
  }
  const Specialised flat = written_out(marked ? *marked : graph, examples);
  for (const int position : flat.changed_arguments)
    if (entry.sources[position] >= 0)
      fail_at(graph.end().location, "this method changes {}, so it cannot be called inside jit or grad",
              entry.names[position]);
  if ((!allows_gradients(graph) || flat.assumes_no_gradient) && allows_gradients(trace.graph()))
    Guards(trace.graph()).against_gradients();

  const std::vector<Expr> results = trace.splice(*flat.graph, leaves, flat.values_read);
  auto next = results.cbegin();
  return trace.nest_like(as_one(flat.nesting.rebuild(std::vector<Datum>(results.size()), examples)), next);
}

/// The names of the first `count` outputs of `graph`, or of the items of the one tuple that it returns.
std::vector<std::string> output_names(const detail::Graph& graph, size_t count) {
  std::span<SsaValue* const> values = std::span(graph.outputs()).first(count);
  const Node* only = count == 1 ? values[0]->node() : nullptr;
  if (only && only->kind == kinds::tuple_construct)
    values = only->inputs();
  else if (count == 1 && values[0]->type.kind == Kind::tuple)
    return {};
  std::vector<std::string> names;
  for (const SsaValue* value : values) {
    const std::string name = argument_name(*value);
    const bool is_telling = name.find_first_not_of("0123456789") != std::string::npos &&
                            std::ranges::find(names, name) == names.end();
    names.push_back(is_telling ? name : fmt::format("out{}", names.size()));
  }
  return names;
}

const ModelMethod& method_behind(const Function& function) {
  const auto* method = dynamic_cast<const ModelMethod*>(Access::inner(function).get());
  if (!method) fail("a traced function has a graph only for given arguments: use graph(arguments...)");
  return *method;
}

/// For the output at `position`, which the known arguments do not decide.
void add_declared(std::vector<Inspection::Result>& results, const Method& method, size_t position) {
  const Type type = without_keys(method.graph->outputs()[position]->type);
  const SpelledKeys spelled = position == 0 ? spelled_keys(method) : SpelledKeys();
  if (!spelled.are_exact) return results.push_back({Access::outer(type), {}, true, spelled.keys});
  for (size_t i = 0; i < spelled.keys.size(); ++i)
    results.push_back({Access::outer(type.kind == Kind::tuple  ? type.elements[i]
                                     : type.kind == Kind::list ? type.elements[0]
                                                               : type),
                       spelled.keys[i]});
}

}  // namespace

ModelMethod::ModelMethod(std::shared_ptr<Model> model, std::string name)
    : model_(std::move(model)),
      name_(std::move(name)),
      only_entry_(model_->is_graph() ? model_->entry(name_) : nullptr) {
  options = model_->options();
  location = in_file(model_->archive().name);
}

void ModelMethod::read_names() const {
  if (has_names_.load(std::memory_order_acquire)) return;
  const std::scoped_lock lock(naming_);
  if (has_names_) return;
  const auto current = entry();
  for (size_t i = 0; i < current->sources.size(); ++i) {
    if (current->sources[i] != Model::Entry::argument) continue;
    optional_inputs = current->method.defaults[inputs.size()] ? optional_inputs + 1 : 0;
    inputs.push_back(current->names[i]);
  }
  outputs = output_names(*current->method.graph, current->method.result_count());
  has_names_ = true;
}

std::optional<Value> ModelMethod::default_for(size_t position) const {
  const std::optional<Datum> value = entry()->method.defaults.at(position);
  return value ? std::optional(to_value(*value)) : std::nullopt;
}

std::shared_ptr<const Binding> ModelMethod::bind(Arguments& arguments) const {
  std::shared_ptr<const Model::Entry> current = entry();
  const bool is_flat =
      std::ranges::count(arguments.structure, Arguments::leaf) == std::ssize(arguments.structure);
  arguments.data = model_->with_state(*current, is_flat ? std::move(arguments.data) : arguments.nested());
  return current;
}

Expr ModelMethod::trace_with(const std::vector<Expr>& arguments, const Replacements& parameters) const {
  Trace& trace = Trace::current();
  const auto current = entry();
  require_no_assignment("called inside jit or grad");
  struct Read {
    size_t position;
    Datum value;
    bool is_trained;
  };
  std::vector<Read> reads;
  std::vector<Expr> all;
  for (size_t i = 0, own = 0; i < current->sources.size(); ++i) {
    if (current->sources[i] == Model::Entry::opaque) {
      all.emplace_back();
    } else if (current->sources[i] == Model::Entry::argument) {
      all.push_back(own < arguments.size() ? arguments[own] : trace.constant(*current->method.defaults[own]));
      ++own;
    } else {
      const Member& member = model_->archive().members[current->sources[i]];
      const Datum value = model_->member_for(*current, i);
      reads.push_back({i, unflatten({value}, flatten({value}))[0], member.is_trained()});
      all.push_back(parameters.contains(member.name) ? parameters.at(member.name)
                    : value.is_tensor() ? trace.capture_member(value, member.name, member.is_trained())
                                        : trace.constant(value));
    }
  }
  // Another method, or the caller, may replace what this one read.
  trace.require([model = model_, name = name_, current, reads = std::move(reads)] {
    return (model->is_graph() || model->entry(name) == current) &&
           std::ranges::all_of(reads, [&](const Read& read) {
             return is_same(model->member_for(*current, read.position), read.value) &&
                    model->archive().members[current->sources[read.position]].is_trained() == read.is_trained;
           });
  });
  return inline_graph(*current, all);
}

GraphState ModelMethod::graph(Arguments&) const {
  const auto current = entry();
  GraphState state{current->method.graph};
  for (size_t i = 0; i < current->sources.size(); ++i) {
    if (current->sources[i] < 0) continue;
    const Member& member = model_->archive().members[current->sources[i]];
    state.weights.emplace(current->names[i], member.value);
    if (!member.is_trained()) state.untrained.insert(current->names[i]);
  }
  return state;
}

std::optional<Datum> ModelMethod::member(const std::string& name) const {
  const int position = model_->position_of(name);
  if (position < 0) return std::nullopt;
  // A graph's weight may stand for a number, which has no gradient.
  const Datum value =
      only_entry_ ? model_->member_for(*only_entry_, std::ranges::find(only_entry_->sources, position) -
                                                         only_entry_->sources.begin())
                  : model_->peek(position);
  return value.is_tensor() ? std::optional(value) : std::nullopt;
}

void ModelMethod::require_no_assignment(std::string_view use) const {
  if (const auto current = entry(); !current->method.assigns.empty())
    fail_at(location, "{} assigns to {}, so it cannot be {}", name_,
            model_->archive().members[current->method.assigns[0]].name, use);
}

}  // namespace detail::api

using detail::Model, detail::api::Access;

MethodSource Function::source() const {
  const detail::api::ModelMethod& method = detail::api::method_behind(*this);
  const auto entry = method.entry();
  detail::api::Arguments none;
  detail::api::GraphState state = method.graph(none);
  const detail::ForkDelay delay;
  state.graph = without_keys(state.graph);
  MethodSource source{Access::outer(std::move(state))};
  for (size_t i = 0; i < method.inputs.size(); ++i)
    if (const std::optional<Value> value = method.default_for(i))
      source.defaults.emplace(method.inputs[i], *value);
  for (const int member : entry->method.assigns)
    source.assigned.push_back(method.model().archive().members[member].name);
  return source;
}

Inspection Function::inspect(const std::vector<std::optional<Value>>& arguments) const {
  const detail::api::ModelMethod& method = detail::api::method_behind(*this);
  if (arguments.size() > method.inputs.size()) method.check_count(arguments.size());
  const auto entry = method.entry();
  const detail::Method& code = entry->method;
  std::vector<std::optional<detail::Datum>> known(entry->sources.size());
  for (size_t i = 0, own = 0; i < known.size(); ++i) {
    if (entry->sources[i] >= 0)
      known[i] = method.model().member_for(*entry, i);
    else if (entry->sources[i] == Model::Entry::argument && own++ < arguments.size() && arguments[own - 1])
      known[i] = detail::api::to_datum(*arguments[own - 1]);
  }

  const detail::ForkDelay delay;
  const detail::Survey found = survey(*code.graph, known, detail::fold_pointwise);
  Inspection inspection{.tensor_ops = found.tensor_ops};
  for (size_t i = 0; i < code.result_count(); ++i) {
    if (!found.results[i]) {
      detail::api::add_declared(inspection.results, code, i);
      continue;
    }
    for (const detail::ResultLeaf& leaf : result_leaves(code, {&*found.results[i], 1}))
      inspection.results.push_back({ValueType::of(detail::api::to_value(leaf.value)), leaf.key});
  }
  for (const auto& [message, at, count, is_certain] : found.problems)
    inspection.problems.push_back(
        {message, detail::api::place_of(at), at.origin ? *at.origin : "", count, is_certain});
  return inspection;
}

}  // namespace braze
