#include "api/module/loaded.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "api/module/state.h"
#include "api/module/weights.h"
#include "api/trace/trace.h"
#include "fuser/lower/specialise.h"
#include "ir/base/locks.h"
#include "ir/graph/guard.h"
#include "ir/ops/default_dtype.h"
#include "runtime/reference/evaluator.h"

namespace braze::detail::api {
namespace {

Specialised written_out(const detail::Graph& graph, const std::vector<Datum>& examples) {
  try {
    return specialise(graph, examples, fold_pointwise,
                      Trace::current().is_inner() ? Purpose::differentiate : Purpose::write_out);
  } catch (const NeedsExecutor& stop) {
    fail_at(stop.location(), "cannot call this graph inside jit or grad: {}", stop.message());
  }
}

class GraphCallable final : public MethodCallable {
 public:
  GraphCallable(const GraphState& source, detail::Device& device, const detail::Options& chosen)
      : graph_(source.graph),
        binding_(std::make_shared<Binding>(Binding{std::make_shared<Executor>(source.graph, chosen)})) {
    options = chosen;
    outputs = output_names(*graph_, graph_->outputs().size());
    if (graph_->input_count() > 0 && location_of(*graph_->input(0)).source)
      location.source = location_of(*graph_->input(0)).source;
    weights = load_weights(source.weights, device);
    *untrained = source.weights.untrained;
    for (const SsaValue* input : graph_->inputs()) {
      const std::string name = argument_name(*input);
      if (const auto weight = weights.find(name); weight != weights.end()) {
        bound_.emplace_back(weight->second);
      } else if (input->type.kind == Kind::opaque) {
        bound_.emplace_back(Datum());
      } else {
        bound_.emplace_back();
        inputs.push_back(name);
      }
    }
    if (!weights.empty()) device.synchronize();  // Calls may come on another stream.
  }

  std::shared_ptr<const Binding> bind(Arguments& arguments) const override {
    std::vector<Datum>& data = arguments.data;
    const auto is_leaf = [](int64_t code) { return code == Arguments::leaf; };
    if (!std::ranges::all_of(arguments.structure, is_leaf)) data = arguments.nested();
    size_t given = data.size();
    data.resize(bound_.size());
    for (size_t i = bound_.size(); i > given; --i)
      data[i - 1] = bound_[i - 1] ? *bound_[i - 1] : data[--given];
    return binding_;
  }

  Expr trace_with(const std::vector<Expr>& arguments, const Replacements& parameters) const override {
    Trace& trace = Trace::current();
    std::vector<Expr> all;
    auto next = arguments.begin();
    for (const std::optional<Datum>& bound : bound_) {
      const std::string name = argument_name(*graph_->input(all.size()));
      all.push_back(!bound             ? *next++
                    : bound->is_none() ? Expr()
                    : parameters.contains(name)
                        ? parameters.at(name)
                        : trace.capture_member(*bound, name, !untrained->contains(name)));
    }
    trace.require([now = untrained, before = *untrained] { return *now == before; });
    return inline_graph(*graph_, all, all.size());
  }

  GraphState graph(Arguments&) const override { return {graph_, store_weights(weights, *untrained)}; }

  std::optional<Datum> member(const std::string& name) const override {
    const auto found = weights.find(name);
    return found == weights.end() ? std::nullopt : std::optional<Datum>(found->second);
  }

  std::map<std::string, detail::Tensor> weights;
  /// Traces that call the graph watch it.
  std::shared_ptr<std::set<std::string>> untrained = std::make_shared<std::set<std::string>>();

 private:
  std::shared_ptr<const detail::Graph> graph_;
  std::shared_ptr<const Binding> binding_;
  std::vector<std::optional<Datum>> bound_;  ///< For each input of the graph, unless the caller gives it.
};

class GraphModule final : public ModuleState {
 public:
  GraphModule(std::shared_ptr<const GraphCallable> forward, detail::Device& device)
      : forward_(std::move(forward)), device_(device) {
    for (const auto& [name, tensor] : forward_->weights) {
      parameters.push_back(name);
      if (!is_floating_tensor(tensor) || forward_->untrained->contains(name)) frozen.insert(name);
    }
    methods = {"forward"};
  }

  Datum get(const std::string& name) const override {
    if (const std::optional<Datum> found = forward_->member(name)) return *found;
    fail_at(forward_->location, "there is no parameter {}; there are [{}]", name,
            fmt::join(parameters, ", "));
  }
  Datum peek(const std::string& name) const override { return get(name); }
  void set(const std::string& name, const Tensor& value) const override {
    Access::outer(get(name)).copy_from(value);
  }
  std::shared_ptr<const MethodCallable> method(const std::string& name) const override {
    if (name != "forward")
      fail_at(forward_->location, "there is no method {}; a graph has only forward", name);
    return forward_;
  }

  NamedTensors state() const override { return state_entries(as_members(forward_->weights)); }
  std::vector<std::string> load_state(const std::vector<std::string>& paths,
                                      bool allow_missing) const override {
    std::vector<Member> weights = as_members(forward_->weights);
    return detail::load_state(weights, device_, paths, allow_missing).kept;
  }
  void train(bool) const override {
    fail_at(forward_->location, "a graph has no mode to set: it stays in the one that it was made in");
  }
  void set_requires_grad(const std::string& name, bool requires_grad) const override {
    ModuleState::set_requires_grad(name, requires_grad);
    *forward_->untrained = frozen;
  }

 private:
  std::shared_ptr<const GraphCallable> forward_;
  detail::Device& device_;
};

}  // namespace

Expr inline_graph(const detail::Graph& graph, const std::vector<Expr>& arguments, size_t first_member,
                  bool has_default_dtype) {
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
      outer.is_chosen && outer.dtype != DType::f32 && !has_default_dtype) {
    marked = copy_graph(graph);
    set_default_dtype(*marked, outer.dtype);
  }
  const Specialised flat = written_out(marked ? *marked : graph, examples);
  for (const int position : flat.changed_arguments)
    if (position >= first_member)
      fail_at(graph.end().location, "this method changes {}, so it cannot be called inside jit or grad",
              argument_name(*graph.input(position)));
  if ((!allows_gradients(graph) || flat.assumes_no_gradient) && allows_gradients(trace.graph()))
    Guards(trace.graph()).against_gradients();
  trace.require_apart(leaves, flat.guarded_disjoint);

  const std::vector<Expr> results = trace.splice(*flat.graph, leaves, flat.values_read);
  auto next = results.cbegin();
  return trace.nest_like(as_one(flat.nesting.rebuild(std::vector<Datum>(results.size()), examples)), next);
}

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

std::shared_ptr<ModuleState> graph_module(GraphState graph, detail::Device& device,
                                          const detail::Options& options) {
  if (options.default_dtype) {
    const std::shared_ptr<detail::Graph> marked = copy_graph(*graph.graph);
    set_default_dtype(*marked, *options.default_dtype);
    graph.graph = marked;
  }
  return std::make_shared<GraphModule>(std::make_shared<GraphCallable>(graph, device, options), device);
}

}  // namespace braze::detail::api
