#include "fuser/lower/survey.h"

#include <algorithm>
#include <set>
#include <utility>

#include "fuser/lower/known_values.h"
#include "ir/graph/guard.h"
#include "ir/ops/inner_gradients.h"

namespace braze::detail {
namespace {

using Maybe = std::optional<Datum>;
using Knowns = std::vector<Maybe>;
using KnownScope = ValueTable<Maybe>;

/// The ops of this name, in any form.
std::vector<const OpRow*> rows_named(const std::string& kind) {
  std::vector<const OpRow*> rows;
  for (const OpRow& row : op_rows())
    if (row.name == kind || (row.has_in_place && Overload{&row, Form::in_place}.name() == kind))
      rows.push_back(&row);
  return rows;
}

bool builds_or_unpacks(const Node& node) {
  return node.kind == kinds::list_construct || node.kind == kinds::tuple_construct ||
         node.kind == kinds::list_unpack || node.kind == kinds::tuple_unpack;
}

bool raises(const Block& block) {
  return std::ranges::any_of(block.nodes(),
                             [](const Node& node) { return node.kind == "prim::RaiseException"; });
}

class Surveyor {
 public:
  explicit Surveyor(const ConstantFolder& fold) : fold_(fold) {}

  Survey run(const Graph& graph, Knowns arguments) && {
    for (Maybe& argument : arguments) {
      if (!argument) continue;
      std::vector<Datum> leaves = flatten({*argument});
      for (Datum& leaf : leaves)
        if (leaf.is_tensor()) leaf = symbol(leaf.tensor()->type());
      argument = unflatten({*argument}, leaves)[0];
    }
    KnownScope scope(graph);
    survey_.results = run_block(graph, arguments, scope);
    survey_.types = types_;
    return std::move(survey_);
  }

 private:
  /// Loops are followed for so many trips in all, and then once more with nothing known.
  static constexpr int most_trips = 2000;

  Datum symbol(const TensorType& type, Symbol::Cell cell = nullptr, bool number = false) {
    return Datum(std::make_shared<Symbol>(types_->add_input(type), std::move(cell), number));
  }

  bool is_known(const Datum& datum) const {
    return !datum.is_sequence() ||
           (!forgotten_.contains(&datum.items()) &&
            std::ranges::all_of(datum.items(), [&](const Datum& item) { return is_known(item); }));
  }

  Knowns lookup(const std::vector<SsaValue*>& values, const KnownScope& scope) const {
    Knowns known;
    for (const SsaValue* value : values)
      known.push_back(scope[value] && is_known(*scope[value]) ? scope[value] : Maybe());
    return known;
  }

  Knowns run_block(const Block& block, const Knowns& inputs, KnownScope& scope) {
    for (size_t i = 0; i < block.input_count(); ++i)
      scope[block.input(i)] = i < inputs.size() ? inputs[i] : Maybe();
    for (const Node& node : block.nodes()) {
      Knowns results;
      try {
        results = visit(node, lookup(node.inputs(), scope), scope);
      } catch (const UnknownData&) {
        results.clear();
      } catch (const Error& error) {
        note(node, error.message());
      }
      results.resize(node.output_count());
      for (size_t i = 0; i < results.size(); ++i) scope[node.output(i)] = std::move(results[i]);
    }
    return lookup(block.outputs(), scope);
  }

  Knowns run_unsure(const Block& block, KnownScope& scope) {
    const bool before = std::exchange(is_certain_, false);
    Knowns results = run_block(block, {}, scope);
    is_certain_ = before;
    return results;
  }

  void note(const Node& node, const std::string& message) {
    auto problem = std::ranges::find(survey_.problems, message, &Survey::Problem::message);
    if (problem == survey_.problems.end())
      problem = survey_.problems.insert(problem, {message, node.location});
    problem->count += noted_.insert(&node).second;
    problem->is_certain |= is_certain_;
  }

  Knowns branch(const Node& node, const Maybe& condition, KnownScope& scope) {
    const Block &first = *node.blocks()[0], &second = *node.blocks()[1];
    if (condition) return run_block(condition->number().to_bool() ? first : second, {}, scope);
    if (raises(first) != raises(second)) return run_block(raises(first) ? second : first, {}, scope);
    Knowns a = run_unsure(first, scope);
    const Knowns b = run_unsure(second, scope);
    for (size_t i = 0; i < a.size(); ++i) {
      const bool agree = a[i] && b[i] && a[i]->is_tensor() && a[i]->type() == b[i]->type();
      a[i] = agree ? symbol(a[i]->tensor()->type()) : Maybe();
    }
    return a;
  }

  Knowns loop(const Node& node, Knowns state, KnownScope& scope) {
    const Maybe most = state[0];
    state.erase(state.begin());  // The condition, then the carried values, as the body returns them.
    for (int64_t trip = 0; most && state[0] && trips_ < most_trips; ++trip, ++trips_) {
      if (trip >= most->number().to_int() || !state[0]->number().to_bool())
        return {state.begin() + 1, state.end()};
      state[0] = Scalar(trip);
      state = run_block(*node.blocks()[0], state, scope);
    }
    run_unsure(*node.blocks()[0], scope);
    return {};
  }

  Knowns visit(const Node& node, const Knowns& inputs, KnownScope& scope) {
    if (node.kind == kinds::branch) return branch(node, inputs[0], scope);
    if (node.kind == kinds::loop) return loop(node, inputs, scope);
    if (const auto* subgraph = node.attribute<std::shared_ptr<const Graph>>("Subgraph")) {
      KnownScope inner(**subgraph);
      return run_block(**subgraph, inputs, inner);
    }
    if (node.kind == kinds::constant)
      return {constant_datum(node, [&](const HostTensor& tensor) {
        const bool is_one = tensor.type().numel() == 1;
        return symbol(tensor.type(),
                      is_one ? std::make_shared<std::optional<Scalar>>(tensor.get(0)) : nullptr,
                      was_python_number(node));
      })};
    std::vector<Datum> data;
    for (const Maybe& input : inputs)
      if (input) data.push_back(*input);
    const bool is_complete = data.size() == inputs.size();
    if (node.kind == kinds::guard) {
      if (is_complete) check_guard(node, data);
      return {};
    }
    if (builds_or_unpacks(node)) {
      const std::vector<Datum> items =
          is_complete ? evaluate_container(node, data).value() : std::vector<Datum>();
      return {items.begin(), items.end()};
    }
    return op(node, inputs, is_complete ? &data : nullptr);
  }

  Knowns op(const Node& node, const Knowns& inputs, const std::vector<Datum>* data) {
    const std::vector<const OpRow*> rows = rows_named(node.kind);
    const auto any_row = [&](const auto& test) { return std::ranges::any_of(rows, test); };
    const bool gives_tensor = node.output_count() > 0 && !node.output()->type.is_number();
    const bool may_be_tensor_op =
        rows.empty() || is_gradient(node) || any_row([](const OpRow* row) { return !!row->define; });
    const auto overload = data && !rows.empty() ? std::optional(resolve(node, *data)) : std::nullopt;
    if (may_be_tensor_op && (overload ? overload->row->define || is_gradient(node) : gives_tensor) &&
        counted_.insert(&node).second)
      ++survey_.tensor_ops[node.kind];
    if (rows.empty()) fail("unknown op {}", node.kind);

    const bool stores = overload ? overload->row->effect == Effect::stores
                                 : any_row([](const OpRow* row) { return row->effect == Effect::stores; });
    if (stores && (!overload || !is_certain_)) {
      if (!inputs.empty() && inputs[0] && inputs[0]->is_sequence())
        forgotten_.emplace(&inputs[0]->items(), *inputs[0]);
      return {};
    }
    if (!overload) return {};
    if (is_gradient(node)) {
      const GradientCall call(node, *data);
      std::vector<Datum> gradients;
      for (const Datum& input : call.inputs) gradients.push_back(symbol(input.tensor()->type()));
      return {call.result(gradients)};
    }
    if (overload->row->evaluate) {
      if (node.kind == "prim::RaiseException" && !is_certain_) return {};
      return {evaluate(node, *overload, *data)};
    }
    const Expansion expansion(node, *overload, *data);
    std::vector<Datum> results;
    for (Symbol::Cell& cell : follow_values(expansion, is_certain_, fold_))
      results.push_back(symbol(expansion.graph.outputs()[results.size()]->tensor(), std::move(cell)));
    if (overload->row->returns_list) return {Datum::list(results)};
    return {results.begin(), results.end()};
  }

  const ConstantFolder& fold_;
  Survey survey_;
  std::shared_ptr<Graph> types_ = std::make_shared<Graph>();
  bool is_certain_ = true;
  int trips_ = 0;
  std::set<const Node*> noted_, counted_;
  std::map<const void*, Datum> forgotten_;  ///< Lists that may have changed in unknown ways.
};

}  // namespace

Survey survey(const Graph& graph, const std::vector<std::optional<Datum>>& arguments, const ConstantFolder& fold) {
  return Surveyor(fold).run(graph, arguments);
}

}  // namespace braze::detail
