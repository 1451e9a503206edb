#include "fuser/lower/specialise.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "fuser/lower/held_numbers.h"
#include "fuser/lower/host_steps.h"
#include "ir/base/limits.h"
#include "ir/graph/derivative_node.h"
#include "ir/graph/guard.h"
#include "ir/graph/walk.h"
#include "ir/ops/args.h"
#include "ir/ops/default_dtype.h"
#include "ir/ops/gradient_flow.h"

namespace braze::detail {
namespace {

struct UnrollLimits {
  int64_t trips;   ///< Of one loop.
  int64_t values;  ///< Made by all loops together.
};

constexpr UnrollLimits unroll_for_speed{32, 50000}, unroll_for_gradients{100000, 2000000};

/// Ends the walk at a number that the executor has yet to compute.
struct Question {
  SsaValue* tensor;
};

class Specialiser final : TypeWalk {
 public:
  Specialiser(const ConstantFolder& fold, Purpose purpose, const Execution* execution)
      : fold_(fold), purpose_(purpose), execution_(execution) {}

  Specialised run(const Graph& graph, const std::vector<Datum>& arguments) && {
    if (execution_ ? arguments.size() < graph.input_count() : arguments.size() != graph.input_count())
      fail("the graph takes {} arguments, but got {}", graph.input_count(), arguments.size());
    Scope scope(graph);
    for (size_t i = 0; i < graph.input_count(); ++i) {
      const Slot& taken = scope[graph.input(i)] = take(*graph.input(i), arguments[i]);
      for (const Datum& list : Nesting::sequences({taken.datum})) {
        callers_lists_[&list.items()] = {static_cast<int>(i), static_cast<int>(given_lists_.size())};
        given_lists_.push_back(list);
      }
    }
    for (size_t i = graph.input_count(); i < arguments.size(); ++i)
      answers_.push_back({arguments[i], made().add_input(arguments[i].type(), "answer"), true});
    const Execution past = execution_ ? *execution_ : Execution();
    if (past.facts || tracks_gradients(graph) || asks_about_gradients(graph))
      flow_.emplace(purpose_ == Purpose::differentiate, past.cut);
    const std::vector<Datum> inputs =
        past.facts ? flatten(data_of(lookup(scope, graph.inputs()))) : std::vector<Datum>();
    if (past.facts) flow_->assume(inputs, *past.facts);

    try {
      std::vector<Datum> leaves = follow(graph, scope);
      if (flow_) flow_->note_results(leaves, graph.end().location);
      leaves.insert(leaves.end(), inputs.begin(), inputs.end());
      if (past.facts) result_.facts = flow_->facts_of(leaves);
    } catch (const Question& question) {
      made().add_output(question.tensor);
      result_.result_count = 1;
    }
    result_.values_read = inputs_among(relied_on_);
    return std::move(result_);
  }

 private:
  Graph& made() const { return *result_.graph; }

  /// Gives what the outputs of the new graph stand for.
  std::vector<Datum> follow(const Graph& graph, Scope& scope) {
    const Node* last_whole = purpose_ == Purpose::run ? last_node_with_history(graph) : &graph.end();
    may_change_lists_ = is_whole_ = last_whole != nullptr;
    for (const Node& node : graph.nodes()) {
      outermost_ = &node;
      run_node(node, scope);
      is_whole_ &= &node != last_whole;
    }
    Slots results = lookup(scope, graph.outputs());
    for (Slot& result : results) ask(result, graph.end());
    result_.result_count = flatten(data_of(results)).size();

    std::vector<int> changed;
    for (const auto& [argument, position] : changed_lists_) {
      result_.changed_arguments.push_back(argument);
      if (!execution_) continue;
      changed.push_back(position);
      results.push_back({Datum::list(given_lists_[position].items())});
    }
    for (size_t i = 0; i < results.size(); ++i)
      for (const Datum& leaf : flatten({results[i].datum})) {
        SsaValue* value = place({leaf, results[i].live}, false);
        if (leaf.is_tensor() && i < graph.outputs().size() && is_kept(*graph.outputs()[i]))
          value = builder_.node("aten::detach", {value})->add_output(value->type);
        made().add_output(value);
      }
    result_.nesting = Nesting(data_of(results), given_lists_, std::move(changed));
    return flatten(data_of(results));
  }

  std::vector<int> inputs_among(const std::set<const SsaValue*>& values) const {
    std::vector<int> positions;
    for (size_t i = 0; i < made().input_count(); ++i)
      if (values.contains(made().input(i))) positions.push_back(static_cast<int>(i));
    return positions;
  }

  /// An index or a flag that is passed as a tensor is read like a number, until something is written.
  Datum argument_symbol(SsaValue* input, const std::shared_ptr<TensorHandle>& tensor) {
    Datum symbol = make_symbol(input->tensor(), input);
    if (!is_floating(tensor->type().dtype))
      symbol_of(symbol).read = [this, input, handle = tensor.get()]() -> std::optional<Scalar> {
        if (has_written_) return std::nullopt;
        relied_on_.insert(input);
        return handle->item();
      };
    return symbol;
  }

  /// Adds an input for each leaf of an argument. Numbers inside lists are taken as they are.
  Slot take(const SsaValue& input, const Datum& argument) {
    std::vector<Datum> leaves = flatten({argument});
    const bool has_float = std::ranges::count(leaves, Kind::real, &Datum::kind) != 0;
    SsaValue* value = nullptr;
    for (size_t i = 0; i < leaves.size(); ++i) {
      value = copy_input(input, made());
      if (argument.is_sequence()) value->name = fmt::format("{}_{}", argument_name(input), i);
      if (input.type.kind != Kind::opaque) value->type = leaves[i].type();
      if (leaves[i].is_tensor()) leaves[i] = argument_symbol(value, leaves[i].tensor());
      if (leaves[i].is_number() && argument.is_sequence()) relied_on_.insert(value);
    }
    return {unflatten({argument}, leaves).front(), argument.is_number() ? value : nullptr, has_float};
  }

  /// From now on the plan is only right for this value of the number.
  const Datum& read(const Slot& slot) {
    for (std::vector<const SsaValue*> pending{slot.live}; !pending.empty();) {
      const SsaValue* value = pending.back();
      pending.pop_back();
      if (value && relied_on_.insert(value).second && value->node())
        pending.insert(pending.end(), value->node()->inputs().begin(), value->node()->inputs().end());
    }
    return slot.datum;
  }

  /// The slot as a value of the new graph.
  SsaValue* place(const Slot& slot, bool may_be_parameter) {
    if (slot.live) return slot.live;
    if (slot.is_held())
      return builder_.node(kinds::item, {symbol_of(slot.held).value})->add_output(slot.datum.type());
    if (may_be_parameter && slot.varies && slot.datum.is_number())
      return builder_.parameter(slot.datum.number()).value();
    return to_expr(builder_, slot.datum,
                   [&](const Datum& tensor) { return builder_.wrap(symbol_of(tensor).value); })
        .value();
  }

  NeedsExecutor stop_at(const Node& node, const std::string& reason) const {
    NeedsExecutor stop(reason, node.location, outermost_);
    stop.values_read = inputs_among(relied_on_);
    return stop;
  }

  [[noreturn]] void give_up(const Node& node, const std::string& reason) const {
    throw stop_at(node, reason);
  }

  /// Brings a number that is held on the device to the host, where `user` needs it.
  void ask(Slot& slot, const Node& user) {
    if (!slot.is_held()) return;
    SsaValue* tensor = symbol_of(slot.held).value;
    const auto [entry, is_new] = asked_.try_emplace(tensor, asked_.size());
    if (entry->second < answers_.size()) {
      slot = answers_[entry->second];
      return;
    }
    const std::string reason = fmt::format("{} depends on a tensor's data", user.kind);
    if (!execution_) give_up(user, reason);
    if (answers_.size() == limits::reads_under_gradient)
      give_up(user, fmt::format("{}, after {} such steps", reason, answers_.size()));
    result_.question = stop_at(user, user.kind + " depends on random numbers");
    throw Question{tensor};
  }

  /// Calls a tensor op that the user's graph does not have.
  Slots call_op(std::string_view kind, const Slots& inputs, size_t results) {
    Node& node = *own_nodes_.insert(kind);
    node.location = builder_.location;
    while (node.output_count() < results) node.add_output(Kind::tensor);
    const std::vector<Datum> data = data_of(inputs);
    return tensor_op(node, resolve(node, data), inputs, data);
  }

  std::optional<bool> decide(const Node& branch, Slot& condition) override {
    if (const auto assertion = condition.is_held() ? assertion_in(branch) : std::nullopt) {
      builder_.location = assertion->raise->location;
      held_.require(condition, assertion->holds_if, assertion->message);
      return assertion->holds_if;
    }
    // A block may fail where it is not taken, so it is better to ask.
    if (!execution_ && condition.is_held() && only_decides_assertions(branch)) return std::nullopt;
    ask(condition, branch);
    return read(condition).number().to_bool();
  }

  Slot join(const Slot& condition, const Slot& if_true, const Slot& if_false) override {
    return held_.select(condition, if_true, if_false);
  }

  std::optional<bool> makes_trip(const Node& loop, int64_t trip, Slot& most, const Slot& condition) override {
    if (trip == 0) loop_starts_.push_back(made().id_limit());
    const int made_so_far = made().id_limit() - loop_starts_.back();
    ask(most, loop);
    const bool may_go_on = trip < read(most).number().to_int();
    // Each answer would compute all the earlier trips again.
    if (may_go_on && condition.is_held())
      give_up(loop, fmt::format("{} depends on a tensor's data", loop.kind));
    if (!may_go_on || !read(condition).number().to_bool()) {
      loop_starts_.pop_back();
      if (loop.block()->owner() == nullptr) unrolled_ += made_so_far;
      return false;
    }
    const UnrollLimits limits = is_whole_ ? unroll_for_gradients : unroll_for_speed;
    if (trip == limits.trips)
      give_up(loop, fmt::format("{} makes more than {} trips", loop.kind, limits.trips));
    // Trips that make nothing count too, or nested loops over host numbers could take for ever.
    if (++unrolled_ + made_so_far > limits.values)
      give_up(loop, fmt::format("{} unrolls to more than {} values", loop.kind, limits.values));
    return true;
  }

  void on_error(const Node& node, const Error& error) override {
    if (error.located() || !node.location.source) throw;
    fail_at(node.location, "{}: {}", node.kind, error.message());
  }

  void on_unknown_data(const Node& node) override {
    give_up(node, fmt::format("{} reads a tensor's data{}", node.kind, steering(node)));
  }

  /// Names the If or Loop that a number read from a tensor goes on to steer.
  static std::string steering(const Node& reader) {
    const Node* node = &reader;
    for (int hops = 0; hops < 8 && node->output_count() == 1 && !node->output()->uses().empty(); ++hops) {
      node = node->output()->uses().front().user;
      const Node* control = node->kind == kinds::block_end ? node->block()->owner() : node;
      if (control && !control->blocks().empty())
        return fmt::format(" to decide the {} at line {}", control->kind, control->location.line);
    }
    return {};
  }

  Slots call(const Node& node, Slots inputs) override {
    if (node.kind == kinds::constant) return {constant(node)};
    builder_.location = node.location;
    if (is_derivative(node)) return derivative(node, inputs);
    if (node.kind == kinds::kept && inputs.size() == 1) {
      if (flow_) flow_->note_host_op(*overloads_named(kinds::kept)[0].row, data_of(inputs));
      return inputs;
    }
    const bool is_op = calls_op(node) && !is_gradient(node);
    std::vector<Datum> data = data_of(inputs);
    Overload overload = is_op ? resolve(node, data) : Overload();
    if (is_op && is_whole_ && held_.hold_items(overload, inputs))
      overload = resolve(node, data = data_of(inputs));
    if (std::ranges::any_of(inputs, &Slot::is_held)) {
      if (auto results = is_op && overload.row->evaluate ? held_.run(node, inputs) : std::nullopt)
        return std::move(*results);
      for (size_t i = 0; i < inputs.size(); ++i)
        if (!is_op || !overload.row->define || !overload.parameter(i, inputs.size()).takes_live_number())
          ask(inputs[i], node);
      data = data_of(inputs);
    }

    if (node.kind == kinds::guard) return guard(node, inputs, data);
    if (is_gradient(node)) return {differentiate(node, inputs)};
    if (node.kind == kinds::asks_requires_grad) return {requires_grad(data[0])};
    const bool varies = std::ranges::any_of(inputs, &Slot::varies);
    if (!is_op) {
      Slots results = symbolic_outputs(node, overload, data);
      for (const Slot& input : inputs) read(input);
      for (Slot& result : results) result.varies = varies;
      return results;
    }
    if (overload.row->evaluate) return host_op(node, overload, inputs, data, varies);
    // A lowered graph that is lowered again keeps its assertions, and the checks that nothing uses.
    if (node.attribute<Scalar>("required") && node.kind == row(Pointwise::check).name &&
        (node.output()->uses().empty() || node.input(0) == node.input(1)))
      call_op("braze::require", {inputs[1], inputs[2]}, 0);
    const std::optional<bool> is_on = GradientFlow::switch_in(overload, data);
    if (!is_on || symbol_of(data[0]).number) return tensor_op(node, overload, inputs, data);
    Symbol& tensor = symbol_of(data[0]);
    if (tensor.switched_off) tensor.value = std::exchange(tensor.switched_off, nullptr);
    Slots results = tensor_op(node, overload, inputs, data);
    if (!*is_on)
      tensor.switched_off = std::exchange(
          tensor.value, builder_.node(kinds::no_grad, {tensor.value})->add_output(tensor.type()));
    return results;
  }

  Slot requires_grad(const Datum& tensor) {
    const bool answer = flow_.value().requires_grad(tensor);
    if (!answer && purpose_ != Purpose::differentiate && is_floating_tensor(tensor))
      result_.assumes_no_gradient = true;
    return {Scalar(answer)};
  }

  Slot constant(const Node& node) {
    if (node.attribute<Elided>("value") && node.output()->uses().empty()) return {};
    Slot slot{symbolic_constant(node), nullptr, is_parameter(node)};
    if (slot.datum.is_tensor()) {
      Symbol& tensor = symbol_of(slot.datum);
      tensor.value = builder_.copy(node, {}).value();
      tensor.value->type = tensor.type();
    }
    return slot;
  }

  Slots guard(const Node& node, const Slots& inputs, const std::vector<Datum>& data) {
    if (node.attribute<Scalar>("value")) read(inputs[0]);
    check_guard(node, data);
    // Overlap is not part of a type, so that guard stays, for functionalise() to see what its tensors view.
    if (const Scalar* count = node.attribute<Scalar>("disjoint")) {
      Node* copy = builder_.node(kinds::guard, {});
      for (int64_t i = 0; i < std::ssize(data); ++i) {
        for (const Datum& leaf : flatten({data[i]}))
          if (leaf.is_tensor()) copy->add_input(symbol_of(leaf).value);
        if (i < count->to_int()) copy->set_attribute("disjoint", Scalar(std::ssize(copy->inputs())));
      }
      if (copy->inputs().empty() || copy->attributes.empty())
        copy->destroy();
      else if (!result_.first_write)
        result_.first_write = outermost_;
    }
    return {};
  }

  /// Becomes one braze::gradient for each input that is used, to be expanded once writes are gone.
  Slot differentiate(const Node& node, const Slots& arguments) {
    for (const Slot& argument : arguments) read(argument);
    const GradientCall request(node, data_of(arguments));
    const auto placed = [&](const std::vector<Datum>& data) {
      std::vector<SsaValue*> values;
      for (const Datum& datum : data) values.push_back(place({datum}, false));
      return values;
    };
    const std::vector<SsaValue*> inputs = placed(request.inputs), outputs = placed(request.outputs);
    const std::vector<bool> used = flow_.value().find_used(request);
    std::vector<SsaValue*> operands{nullptr}, found(inputs.size());
    operands.insert(operands.end(), outputs.begin(), outputs.end());
    for (SsaValue* cotangent : placed(request.cotangents)) operands.push_back(cotangent);
    for (size_t i = 0; i < inputs.size(); ++i) {
      operands[0] = inputs[i];
      if (used[i] || request.is_single)
        found[i] = builder_.node(kinds::gradient, operands)->add_output(request.type_of_gradient(i));
    }
    std::vector<Datum> gradients;
    for (SsaValue* value : found) {
      if (value && !request.create_graph)
        value = builder_.node(kinds::no_grad, {value})->add_output(value->type);
      gradients.push_back(value ? make_symbol(value->tensor(), value) : Datum());
    }
    flow_.value().note(request, gradients);
    return {request.result(std::move(gradients))};
  }

  Slots derivative(const Node& node, const Slots& inputs) {
    std::vector<SsaValue*> values;
    for (const Slot& input : inputs) values.push_back(place(input, false));
    Node* copy = builder_.node(node.kind, values);
    Slots results;
    for (size_t i = 0; i < node.output_count(); ++i) {
      SsaValue* value = copy->add_output(derivative_type(values[i]->tensor()));
      results.push_back({make_symbol(value->tensor(), value)});
    }
    return results;
  }

  Slots host_op(const Node& node, const Overload& overload, const Slots& inputs,
                const std::vector<Datum>& data, bool varies) {
    if (overload.row->effect == Effect::stores && data[0].is_sequence())
      if (const auto list = callers_lists_.find(&data[0].items()); list != callers_lists_.end()) {
        if (!may_change_lists_)
          give_up(node, fmt::format("{} changes a list that is an argument", node.kind));
        changed_lists_.insert(list->second);
      }
    if (flow_) flow_->note_host_op(*overload.row, data);
    // A derivative that is only returned may get other strides than these, so this counts as a use.
    if (SsaValue* tensor = overload.row->reads_strides ? symbol_of(data[0]).value : nullptr;
        tensor && tensor->node() && is_derivative(*tensor->node()))
      builder_.node("aten::alias", {tensor})->add_output(tensor->type);
    Slot result{evaluate(node, overload, data), nullptr, varies};
    bool live = false, numbers_only = result.datum.is_number() && node.output_count() == 1;
    for (const Slot& input : inputs) {
      live |= input.live != nullptr;
      numbers_only &= input.datum.is_number();
      result.varies |= input.datum.is_tensor();
    }
    if (live && numbers_only) {
      std::vector<SsaValue*> values;
      for (const Slot& input : inputs) values.push_back(place(input, false));
      result.live = builder_.node(node.kind, values)->add_output(result.datum.type());
      result.live->name = node.output()->name;
    } else {
      for (const Slot& input : inputs) read(input);
    }
    return {std::move(result)};
  }

  Slots tensor_op(const Node& node, const Overload& overload, const Slots& inputs,
                  const std::vector<Datum>& data) {
    const Expansion expansion(node, overload, data);
    std::vector<SsaValue*> values;
    bool fixed = true, writes = false;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Parameter& parameter = overload.parameter(i, inputs.size());
      if (overload.writes(i, inputs.size()) && data[i].is_tensor()) {
        symbol_of(data[i]).number = false;
        writes = true;
      }
      if (parameter.accepts == Accepts::item && data[i].is_tensor()) {
        values.push_back(place({data[i].tensor()->item()}, false));
      } else if (parameter.takes_live_number()) {
        values.push_back(place(inputs[i], true));
        fixed &= !inputs[i].live && !inputs[i].is_held();
      } else {
        values.push_back(place({read(inputs[i])}, false));
      }
    }
    has_written_ |= writes;
    if (writes && !result_.first_write) result_.first_write = outermost_;
    Node* added = builder_.node(node.kind, values);
    copy_default_dtype(node, *added);
    if (overload.row->returns_list)
      added = builder_.node(kinds::list_unpack, {added->add_output(Type::list_of(Kind::tensor))});

    Slots results;
    for (const Datum& result : symbolic_results(expansion, fixed ? &fold_ : nullptr)) {
      SsaValue* value = symbol_of(result).value = added->add_output(result.type());
      if (!overload.row->returns_list) value->name = node.output(results.size())->name;
      const bool may_copy = flow_ && flow_->may_copy(*overload.row, data, expansion.graph);
      results.push_back({may_copy ? result : argument_returned(expansion, results.size()).value_or(result)});
    }
    if (flow_) flow_->note(overload, data, expansion.graph, expansion.tensors, data_of(results), fixed);
    if (!overload.row->returns_list) return results;
    name_after_unpacking(*node.output(), *added);
    return {{Datum::list(data_of(results))}};
  }

  /// The argument that a result is, in the sense of Python's `is`. Unless gradients are followed, the result
  /// of a write stays a value of its own, as it is in the user's graph.
  std::optional<Datum> argument_returned(const Expansion& op, size_t result) const {
    const SsaValue* value = op.graph.outputs()[result];
    if (flow_ && value->prim() == Prim::copy) value = value->node()->input(0);
    for (size_t i = 0; i < op.tensors.size() && !value->node(); ++i)
      if (op.graph.input(i) == value) return op.tensors[i];
    return std::nullopt;
  }

  static void name_after_unpacking(const SsaValue& list, Node& unpack) {
    for (const Use& use : list.uses())
      if (use.user->kind == kinds::list_unpack && use.user->output_count() == unpack.output_count())
        for (size_t i = 0; i < unpack.output_count(); ++i) unpack.output(i)->name = use.user->output(i)->name;
  }

  const ConstantFolder& fold_;
  Purpose purpose_;
  const Execution* execution_;
  Specialised result_{std::make_unique<Graph>()};
  Builder builder_{*result_.graph};
  Graph own_nodes_;
  HeldNumbers held_{std::bind_front(&Specialiser::call_op, this)};
  const Node* outermost_ = nullptr;
  int64_t unrolled_ = 0;
  std::vector<int> loop_starts_;  ///< For each open loop, how many values had been made before it.
  bool has_written_ = false;
  bool is_whole_ = false;  ///< Whether a gradient must see the present node.
  bool may_change_lists_ = false;
  std::set<const SsaValue*> relied_on_;
  std::optional<GradientFlow> flow_;

  /// The position of a list's argument, and its own position in `given_lists_`.
  using ListPosition = std::pair<int, int>;
  std::vector<Datum> given_lists_;
  std::map<const void*, ListPosition> callers_lists_;
  std::set<ListPosition> changed_lists_;

  Slots answers_;
  std::map<const SsaValue*, size_t> asked_;  ///< The position of each held number among the answers.
};

}  // namespace

Specialised specialise(const Graph& graph, const std::vector<Datum>& arguments, const ConstantFolder& fold,
                       Purpose purpose, const Execution* execution) {
  return Specialiser(fold, purpose, execution).run(graph, arguments);
}

}  // namespace braze::detail
