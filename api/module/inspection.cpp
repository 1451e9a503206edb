// Function::source and Function::inspect.

#include "api/module/method.h"
#include "api/module/results.h"
#include "fuser/lower/survey.h"
#include "runtime/reference/evaluator.h"

namespace braze {
namespace detail::api {
namespace {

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
}  // namespace detail::api

using detail::Model, detail::api::Access;

MethodSource Function::source() const {
  const detail::api::ModelMethod& method = detail::api::method_behind(*this);
  const auto entry = method.entry();
  detail::api::GraphState state = method.with_members(*entry);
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
