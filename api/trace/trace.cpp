#include "api/trace/trace.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "fuser/lower/symbol.h"
#include "ir/base/locks.h"
#include "ir/graph/derivative_node.h"
#include "ir/ops/args.h"
#include "ir/ops/default_dtype.h"
#include "ir/ops/expansion.h"
#include "ir/ops/inner_gradients.h"

namespace braze::detail::api {
namespace {

thread_local Trace* innermost = nullptr;
std::atomic<uint64_t> traces_started = 0;

/// A tensor while tracing.
Datum placeholder(const TensorType& type) {
  Datum symbol = make_symbol(type);
  symbol_of(symbol).read = []() -> std::optional<Scalar> {
    fail("cannot read a tensor's data while tracing");
  };
  return symbol;
}

/// What a value of a flat graph holds, given what the graph's inputs do.
Datum example_in(const SsaValue& value, const ValueTable<Datum>& inputs) {
  if (value.type.is_tensor()) return placeholder(value.tensor());
  const Node* node = value.node();
  if (!node) return inputs[&value];
  if (node->kind == kinds::constant) return constant_datum(*node, {});
  std::vector<Datum> arguments;
  for (const SsaValue* input : node->inputs()) arguments.push_back(example_in(*input, inputs));
  return evaluate(*node, resolve(*node, arguments), arguments);
}

std::optional<Overload> overload_taking(std::string_view op, const std::vector<Type>& types) {
  std::vector<const Type*> pointers;
  for (const Type& type : types) pointers.push_back(&type);
  return find_overload(op, pointers);
}

std::vector<Type> types_of(std::span<const Datum> arguments) {
  std::vector<Type> types;
  for (const Datum& argument : arguments) types.push_back(argument.type());
  return types;
}

/// Whether the first argument is a number, and the op only takes a tensor there, which it does not write.
bool wants_tensor_first(std::string_view op, std::span<const Datum> arguments) {
  if (arguments.empty() || !arguments[0].is_number()) return false;
  std::vector<Type> types = types_of(arguments);
  if (overload_taking(op, types)) return false;
  types[0] = Type(Kind::tensor);
  const std::optional<Overload> overload = overload_taking(op, types);
  return overload && overload->form == Form::functional && overload->row->define;
}

/// Whether these handles are all that refers to some memory of braze's, and each is the first at other sizes.
bool are_local(const std::vector<const Datum*>& views) {
  const auto is_reshaped = [&](const Datum* view) {
    const TensorType &type = detail::Tensor::type_of(*view), &first = detail::Tensor::type_of(*views[0]);
    return view == views[0] ||
           (type.is_contiguous() && first.is_contiguous() && type.numel() == first.numel() &&
            detail::Tensor::address_of(*view) == detail::Tensor::address_of(*views[0]));
  };
  if (!std::ranges::all_of(
          views, [&](const Datum* view) { return view->tensor().use_count() == 1 && is_reshaped(view); }))
    return false;
  const detail::Tensor local(*views[0]);
  return local.storage().use_count() == std::ssize(views) && !local.storage()->is_borrowed();
}

/// Tracing learns how many results a call has from its overload, so it cannot ask `resolve` first.
Overload overload_for(const Node& node, std::span<const Datum> arguments) {
  std::optional<Overload> overload = find_overload(node);
  if (!overload) overload = overload_taking(node.kind, types_of(arguments));
  return overload ? *overload : resolve(node, arguments);
}

}  // namespace

Location location_at(Place place) {
  if (!place.file) return {};
  Location location = in_file(place.file);
  location.line = place.line;
  location.origin = std::make_shared<const std::string>(fmt::format("{}:{}", place.file, place.line));
  return location;
}

void refuse_while_tracing(std::string_view action, std::string_view advice) {
  if (innermost)
    fail_at(innermost->location(), "{} inside a traced function would happen once, not at each call. {}",
            action, advice);
}

Trace::Trace(Place place, Role role)
    : id_(++traces_started),
      previous_(innermost),
      outer_(role == Role::repetition ? nullptr : innermost),
      root_(outer_ ? outer_->root_ : *this),
      is_repetition_(role == Role::repetition) {
  if (outer_) builder_.location = outer_->location();
  locate(place);
  innermost = this;
}

Trace::~Trace() { innermost = previous_; }

bool Trace::is_active() { return innermost != nullptr; }

uint64_t Trace::outermost_id() { return innermost ? innermost->root_.id_ : 0; }

DType Trace::use_default_dtype() {
  root_.relies_on_default_dtype_ |= !default_dtype().is_chosen;
  return default_dtype().dtype;
}

Trace& Trace::current(Place place) {
  if (!innermost)
    fail_at(location_at(place),
            "ops on tensors work only inside a function that is given to braze::jit or grad");
  innermost->locate(place);
  return *innermost;
}

void Trace::locate(Place place) {
  if (!place.file) return;
  place_ = place;
  const auto [entry, is_new] = locations_.try_emplace({place.file, place.line});
  if (is_new) entry->second = location_at(place);
  builder_.location = entry->second;
}

Expr Trace::add(Slot slot) {
  slots_.push_back(std::move(slot));
  return Access::expr(id_, slots_.size() - 1);
}

const Trace::Slot& Trace::slot(Expr expr) {
  if (expr.is_none()) {
    if (none_.is_none()) none_ = add({.value = builder_.none().value()});
    expr = none_;
  } else if (Access::trace_of(expr) != id_) {
    const std::pair key{Access::trace_of(expr), Access::index_of(expr)};
    if (!imports_.contains(key)) imports_.emplace(key, import(expr, true));
    return slot(imports_.at(key));
  }
  return slots_[Access::index_of(expr)];
}

const Trace& Trace::owner_of(Expr expr) const {
  const Trace* owner = this;
  while (owner && owner->id_ != Access::trace_of(expr)) owner = owner->outer_;
  if (!owner) fail_at(location(), "this Expr is of a trace that has ended, or that is on another thread");
  return *owner;
}

Expr Trace::import(Expr outer, bool is_shared) {
  if (&owner_of(outer) == this) bug("a traced value is imported into its own trace");
  const Slot& source = outer_->slot(outer);
  if (!source.value) {
    std::vector<Expr> items = source.items;
    for (Expr& item : items) item = is_shared ? item : rebind(item);
    return sequence(std::move(items), source.is_tuple);
  }
  if (!source.example.is_tensor() && (outer_->is_constant(outer) || !source.example.is_number()))
    return constant(source.example);
  sources_.push_back(outer);
  return input(source.example, source.value->name);
}

Expr Trace::rebind(Expr outer) { return outer.is_none() ? outer : import(outer, false); }

Expr Trace::vary(Expr outer, bool everywhere) {
  // A tied tensor may be asked for under each of its names.
  if (everywhere && value(outer)->node()) return outer;
  const Expr varied = map_leaves(rebind(outer), [&](Expr leaf) {
    const Expr view = record("aten::alias", {&leaf, 1});
    value(view)->name = value(leaf)->name;
    return view;
  });
  if (everywhere) imports_[{Access::trace_of(outer), Access::index_of(outer)}] = varied;
  return varied;
}

Expr Trace::input(const Datum& example, const std::string& name) {
  if (example.is_sequence()) {
    std::vector<Expr> items;
    for (const Datum& item : example.items())
      items.push_back(input(item, fmt::format("{}_{}", name, items.size())));
    return sequence(std::move(items), example.kind() == Kind::tuple);
  }
  const Datum kept = example.is_tensor() ? placeholder(example.tensor()->type()) : example;
  SsaValue* value = graph_->add_input(kept.type(), name);
  // A weight is bound to its input by name, and a name loses a numeric suffix such as `.0`.
  if (const size_t stem = argument_name(*value).size(); stem < name.size()) value->name[stem] = '_';
  const std::string wanted = value->name;
  for (size_t n = names_.size(); !name.empty() && !names_.insert(value->name).second; ++n)
    value->name = fmt::format("{}_{}", wanted, n);
  value->declared = std::make_unique<Location>(location());
  examples_.push_back(kept);
  reliance_.add_input(value, kept);
  const Expr expr = add({kept, value});
  return kept.is_none() ? Expr() : expr;
}

Expr Trace::input_like(const Sample& sample) {
  if (!sample.example.is_sequence())
    return sample.is_constant ? root_.constant(sample.example) : root_.input(sample.example, "");
  std::vector<Expr> items;
  for (const Sample& item : sample.items) items.push_back(input_like(item));
  return root_.sequence(std::move(items), sample.example.kind() == Kind::tuple);
}

Expr Trace::capture(const Datum& tensor, const std::string& name) {
  if (outer_) return outer_->capture(tensor, name);
  const auto [entry, is_new] = captures_.try_emplace(tensor.tensor().get());
  if (is_new) {
    captured_.push_back(tensor);
    entry->second = input(tensor, name);
  }
  return entry->second;
}

Expr Trace::capture_member(const Datum& tensor, const std::string& name, bool is_trained) {
  if (outer_) return outer_->capture_member(tensor, name, is_trained);
  if (!is_trained) untrained_.insert(tensor.tensor().get());
  return capture(tensor, name);
}

void Trace::require(std::function<bool()> holds) {
  if (outer_) return outer_->require(std::move(holds));
  requirements_.push_back(std::move(holds));
}

Expr Trace::constant(const Datum& datum) {
  if (datum.is_none()) return {};
  if (datum.is_tensor()) return capture(datum);
  if (!datum.is_sequence()) return add({datum, to_expr(builder_, datum).value()});
  std::vector<Expr> items;
  for (const Datum& item : datum.items()) items.push_back(constant(item));
  return sequence(std::move(items), datum.kind() == Kind::tuple);
}

Expr Trace::sequence(std::vector<Expr> items, bool is_tuple) {
  return add({.items = std::move(items), .is_tuple = is_tuple});
}

Datum Trace::example(Expr expr) {
  const Slot& found = slot(expr);
  if (found.value) return found.example;
  std::vector<Datum> items;
  for (const Expr item : found.items) items.push_back(example(item));
  return found.is_tuple ? Datum::tuple(std::move(items)) : Datum::list(std::move(items));
}

Sample Trace::sample(Expr expr) const {
  if (expr.is_none()) return {};
  const Slot& found = owner_of(expr).slots_[Access::index_of(expr)];
  if (found.value) {
    const Node* node = found.value->node();
    return {found.example, !found.example.is_tensor() && node && node->kind == kinds::constant};
  }
  Sample made;
  std::vector<Datum> examples;
  for (const Expr item : found.items) examples.push_back(made.items.emplace_back(sample(item)).example);
  made.example = found.is_tuple ? Datum::tuple(std::move(examples)) : Datum::list(std::move(examples));
  return made;
}

const std::vector<Expr>& Trace::items(Expr sequence) {
  const Slot& found = slot(sequence);
  if (found.value)
    fail_at(location(), "expected a list or a tuple, but got {}", to_string(found.example.type()));
  return found.items;
}

std::vector<Expr> Trace::leaves(Expr expr) {
  std::vector<Expr> found;
  walk_trees(std::span(&expr, 1), [&](Expr item) {
    if (!is_sequence(item)) found.push_back(item);
    return is_sequence(item) ? &items(item) : nullptr;
  });
  return found;
}

Expr Trace::map_leaves(Expr expr, const std::function<Expr(Expr)>& change) {
  if (!is_sequence(expr)) return change(expr);
  std::vector<Expr> changed = items(expr);
  for (Expr& item : changed) item = map_leaves(item, change);
  return sequence(std::move(changed), is_tuple(expr));
}

Expr Trace::nest_like(const Datum& pattern, std::vector<Expr>::const_iterator& leaves) {
  if (!pattern.is_sequence()) return *leaves++;
  std::vector<Expr> items;
  for (const Datum& item : pattern.items()) items.push_back(nest_like(item, leaves));
  return sequence(std::move(items), pattern.kind() == Kind::tuple);
}

int Trace::position(Expr input) {
  const SsaValue* wanted = value(input);
  for (size_t i = graph_->input_count(); i-- > 0;)
    if (graph_->input(i) == wanted) return static_cast<int>(i);
  bug("a traced value is not an input");
}

SsaValue* Trace::operand(Expr expr) {
  const Slot& found = slot(expr);
  if (found.value) return found.value;
  std::vector<SsaValue*> values;
  Shape ints;
  for (const Expr item : found.items) {
    values.push_back(operand(item));
    const std::optional<Scalar> number = builder_.wrap(values.back()).constant();
    if (number && values.back()->type.kind == Kind::integer) ints.push_back(number->to_int());
  }
  if (ints.size() == values.size() && !found.is_tuple) return builder_.constant(ints).value();
  return builder_.node(found.is_tuple ? kinds::tuple_construct : kinds::list_construct, values)
      ->add_output(example(expr).type());
}

Expr Trace::record(const std::string& op, std::span<const Expr> arguments) {
  const ForkDelay delay;
  std::vector<SsaValue*> values;
  std::vector<Datum> examples;
  for (const Expr argument : arguments) {
    values.push_back(operand(argument));
    examples.push_back(example(argument));
  }
  if (wants_tensor_first(op, examples)) {
    const Expr tensor = record("prim::NumToTensor", arguments.first(1));
    values[0] = value(tensor);
    examples[0] = example(tensor);
  }
  Node* node = builder_.node(op, values);
  try {
    return type_results(*node, examples);
  } catch (const Error& error) {
    // The caller may catch the error and go on, and other arguments might not have raised it.
    node->destroy();
    for (const SsaValue* value : values) reliance_.on_sizes(value);
    if (error.located()) throw;
    fail_at(location(), "{}: {}", op, error.message());
  }
}

Expr Trace::type_results(Node& node, std::span<const Datum> arguments) {
  const Overload overload = overload_for(node, arguments);
  const OpRow& row = *overload.row;
  if (!row.define) {
    if (row.effect == Effect::stores) fail("cannot change a list while tracing; use a std::vector");
    const Datum result = evaluate(node, overload, arguments);
    if (row.results == 0) return {};
    SsaValue* value = node.add_output(result.type());
    if (result.is_sequence()) return unpack(value, result.items());
    return result.is_none() ? Expr() : add({result, value});
  }

  if (depends_on_default_dtype(node, overload, arguments) && use_default_dtype() != DType::f32)
    set_default_dtype(node, default_dtype().dtype);
  const Expansion expansion(node, overload, arguments);
  if (node.kind == "aten::squeeze") reliance_.let_ranks_vary();
  for (size_t i = 0; i < arguments.size(); ++i) {
    const SsaValue* input = node.input(i);
    const bool is_live = input->type.is_number() && !builder_.wrap(node.input(i)).constant();
    if (is_live && !overload.parameter(i, arguments.size()).takes_live_number()) reliance_.let_ranks_vary();
  }
  std::vector<Datum> examples;
  for (const SsaValue* output : expansion.graph.outputs()) examples.push_back(placeholder(output->tensor()));
  if (row.returns_list) return unpack(node.add_output(Type::list_of(Kind::tensor)), examples);
  std::vector<Expr> results;
  for (const Datum& result : examples) results.push_back(add({result, node.add_output(result.type())}));
  return results.size() == 1 ? results[0] : sequence(std::move(results), true);
}

Expr Trace::unpack(SsaValue* list, const std::vector<Datum>& examples) {
  reliance_.on_sizes(list);  // They decide how long it is.
  Node* node = builder_.node(kinds::list_unpack, {list});
  std::vector<Expr> items;
  for (const Datum& item : examples) {
    SsaValue* value = node->add_output(item.type());
    items.push_back(item.is_sequence() ? unpack(value, item.items()) : add({item, value}));
  }
  return sequence(std::move(items), false);
}

std::vector<Expr> Trace::record_derivative(std::string_view kind, std::span<const Expr> operands,
                                           size_t count) {
  if (count == 0) return {};
  std::vector<SsaValue*> values;
  for (const Expr operand : operands) values.push_back(value(operand));
  Node* node = builder_.node(kind, values);
  std::vector<Expr> results;
  for (size_t i = 0; i < count; ++i) {
    const TensorType type = derivative_type(values[i]->tensor());
    results.push_back(add({placeholder(type), node->add_output(type)}));
  }
  return results;
}

Expr Trace::call_from_outer(Expr result) {
  finish(result);
  std::vector<SsaValue*> arguments;
  for (const Expr source : sources_) arguments.push_back(outer_->value(source));
  outer_->reliance_.on_call(reliance_, arguments);
  Node* call = outer_->builder_.node(kinds::group, arguments);
  call->set_attribute("Subgraph", shared_graph());
  std::vector<Expr> results;
  for (const Expr leaf : leaves(result)) {
    SsaValue* output = call->add_output(value(leaf)->type);
    const bool varies = example(leaf).is_tensor() || (example(leaf).is_number() && !is_constant(leaf));
    results.push_back(varies ? outer_->add({example(leaf), output}) : outer_->constant(example(leaf)));
  }
  auto next = results.cbegin();
  return outer_->nest_like(example(result), next);
}

std::vector<Expr> Trace::splice(const detail::Graph& flat, const std::vector<Expr>& arguments,
                                const std::vector<int>& values_read) {
  ValueMap map(flat);
  ValueTable<Datum> inputs(flat);
  const bool has_gradients = takes_gradients(flat);
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Slot& argument = slot(arguments[i]);
    map[flat.input(i)] = argument.value;
    // The graph's own gradients must count no use of its arguments outside this call.
    if (has_gradients && is_floating_tensor(argument.example))
      map[flat.input(i)] = value(record("aten::alias", {&arguments[i], 1}));
    inputs[flat.input(i)] = argument.example;
    if (argument.example.is_tensor()) reliance_.on_lowering(argument.value);
  }
  for (const int position : values_read) reliance_.on_value(value(arguments[position]));
  for (const Node& node : flat.nodes()) {
    Node* copy = copy_node(node, *graph_, map);
    copy->prim = Prim::none;
    if (!copy->location.source) copy->location = location();
  }
  std::vector<Expr> results;
  for (const SsaValue* output : flat.outputs()) {
    const Datum result = example_in(*output, inputs);
    results.push_back(result.is_none() ? Expr() : add({result, map[output]}));
  }
  return results;
}

void Trace::finish(Expr result) {
  for (const Expr leaf : leaves(result)) graph_->add_output(value(leaf));
  std::vector<Node*> unused;
  for (Node& node : graph_->nodes())
    if (node.kind == kinds::constant && node.output()->uses().empty()) unused.push_back(&node);
  for (Node* node : unused) node->destroy();
  renew_locals();
}

/// Captured memory that nothing else refers to was a local of the traced code. Each call works on a copy, so
/// that it sees no write of an earlier call, or of that call's caller.
void Trace::renew_locals() {
  std::map<const Storage*, std::vector<const Datum*>> views;
  for (const Datum& tensor : captured_) views[&detail::Tensor::storage_of(tensor)].push_back(&tensor);
  const auto is_guard = [](const Node& node) { return node.kind == kinds::guard; };
  for (const Datum& tensor : captured_) {
    const std::vector<const Datum*>& sharing = views.at(&detail::Tensor::storage_of(tensor));
    if (sharing[0] != &tensor || !are_local(sharing)) continue;
    const auto first = std::ranges::find_if_not(graph_->nodes(), is_guard);
    Node* before = first == graph_->nodes().end() ? nullptr : &*first;
    SsaValue* copy = nullptr;
    for (const Datum* view : sharing) {
      SsaValue* input = value(captures_.at(view->tensor().get()));
      const std::vector<Use> uses = input->uses();
      Builder builder(*graph_);
      builder.insert_before(before);
      builder.location = location_of(*input);
      Node* node = copy ? builder.node("aten::view", {copy, builder.constant(input->tensor().sizes).value()})
                        : builder.node("aten::clone", {input});
      copy = node->add_output(input->type);
      for (const auto& [user, index] : uses)
        if (!is_guard(*user)) user->set_input(index, copy);
    }
  }
}

}  // namespace braze::detail::api
