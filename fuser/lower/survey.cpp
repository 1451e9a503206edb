#include "fuser/lower/survey.h"

#include <algorithm>
#include <set>
#include <utility>

#include "fuser/lower/host_steps.h"
#include "fuser/lower/type_walk.h"
#include "ir/graph/walk.h"
#include "ir/ops/inner_gradients.h"

namespace braze::detail {
namespace {

class Surveyor final : TypeWalk {
 public:
  explicit Surveyor(const ConstantFolder& fold) : fold_(fold) {}

  Survey run(const Graph& graph, const std::vector<std::optional<Datum>>& arguments) && {
    Slots inputs;
    for (const std::optional<Datum>& argument : arguments) {
      const std::vector<Datum> given{argument.value_or(Datum())};
      std::vector<Datum> leaves = flatten(given);
      for (Datum& leaf : leaves)
        if (leaf.is_tensor()) leaf = make_symbol(leaf.tensor()->type());
      inputs.push_back({.datum = unflatten(given, leaves)[0], .is_known = argument.has_value()});
    }
    Scope scope(graph);
    for (const Slot& result : run_block(graph, std::move(inputs), scope))
      survey_.results.push_back(is_known(result) ? std::optional(result.datum) : std::nullopt);
    return std::move(survey_);
  }

 private:
  /// Loops are followed for so many trips in all.
  static constexpr int most_trips = 2000;

  bool is_forgotten(const Datum& datum) const {
    return datum.is_sequence() &&
           (forgotten_.contains(&datum.items()) ||
            std::ranges::any_of(datum.items(), [&](const Datum& item) { return is_forgotten(item); }));
  }

  bool is_known(const Slot& slot) const { return slot.is_known && !is_forgotten(slot.datum); }

  void on_error(const Node& node, const Error& error) override {
    auto problem = std::ranges::find(survey_.problems, error.message(), &Survey::Problem::message);
    if (problem == survey_.problems.end())
      problem = survey_.problems.insert(problem, {error.message(), node.location});
    problem->count += noted_.insert(&node).second;
    problem->is_certain |= is_certain();
  }

  std::optional<bool> decide(const Node& branch, Slot& condition) override {
    if (condition.is_known) return condition.datum.number().to_bool();
    const bool first_raises = raise_in(*branch.blocks()[0]), second_raises = raise_in(*branch.blocks()[1]);
    return first_raises != second_raises ? std::optional(second_raises) : std::nullopt;
  }

  Slot join(const Slot&, const Slot& if_true, const Slot& if_false) override {
    const bool agree = if_true.datum.is_tensor() && if_true.datum.type() == if_false.datum.type();
    return agree ? Slot{make_symbol(if_true.datum.tensor()->type())} : Slot::unknown();
  }

  std::optional<bool> makes_trip(const Node&, int64_t trip, Slot& most, const Slot& condition) override {
    trips_ += trip > 0;
    if (!most.is_known || !condition.is_known || trips_ >= most_trips) return std::nullopt;
    return trip < most.datum.number().to_int() && condition.datum.number().to_bool();
  }

  Slots call(const Node& node, Slots inputs) override {
    const bool is_complete = std::ranges::all_of(inputs, [&](const Slot& input) { return is_known(input); });
    const std::vector<Datum> data = data_of(inputs);
    if (!calls_op(node)) return is_complete ? symbolic_outputs(node, {}, data) : Slots();

    std::span<const Overload> candidates = overloads_named(node.kind);
    const Overload overload = is_complete && !candidates.empty() ? resolve(node, data) : Overload();
    if (overload.row) candidates = {&overload, 1};
    const auto is_tensor_op = [&](const Overload& it) { return it.row->define || is_gradient(node); };
    const bool may_give_tensor =
        overload.row || (node.output_count() > 0 && !node.output()->type.is_number());
    if (may_give_tensor && (candidates.empty() || std::ranges::any_of(candidates, is_tensor_op)) &&
        counted_.insert(&node).second)
      ++survey_.tensor_ops[node.kind];
    if (candidates.empty()) fail("unknown op {}", node.kind);

    const auto stores = [](const Overload& it) { return it.row->effect == Effect::stores; };
    if ((!is_complete || !is_certain()) && std::ranges::any_of(candidates, stores)) {
      if (!inputs.empty() && is_known(inputs[0]) && data[0].is_sequence())
        forgotten_.emplace(&data[0].items(), data[0]);
      return {};
    }
    if (!is_complete || (node.kind == kinds::raise && !is_certain())) return {};
    if (!is_gradient(node)) return symbolic_outputs(node, overload, data, is_certain() ? &fold_ : nullptr);
    const GradientCall gradient(node, data);
    std::vector<Datum> results;
    for (const Datum& input : gradient.inputs) results.push_back(make_symbol(input.tensor()->type()));
    return {{gradient.result(results)}};
  }

  const ConstantFolder& fold_;
  Survey survey_;
  int trips_ = 0;
  std::set<const Node*> noted_, counted_;
  std::map<const void*, Datum> forgotten_;  ///< Lists that may have changed in unknown ways.
};

}  // namespace

Survey survey(const Graph& graph, const std::vector<std::optional<Datum>>& arguments,
              const ConstantFolder& fold) {
  return Surveyor(fold).run(graph, arguments);
}

}  // namespace braze::detail
