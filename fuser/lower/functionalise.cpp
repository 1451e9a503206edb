#include "fuser/lower/functionalise.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "fuser/lower/specialise.h"
#include "ir/graph/derivative_node.h"
#include "ir/ops/builder/indexing.h"
#include "ir/ops/builder/structure.h"
#include "ir/ops/inner_gradients.h"

namespace braze::detail {
namespace {

/// Up to so many separate parts of an input are written back one by one; beyond that, the whole is.
constexpr size_t most_parts = 64;

/// What is known of one value of the old graph.
struct State {
  SsaValue* root = nullptr;     ///< The old value that owns its memory.
  SsaValue* head = nullptr;     ///< The one that owns its gradient: the nearest detach above it, or the root.
  SsaValue* current = nullptr;  ///< Its contents in the new graph, after `version` writes to that memory.
  /// Its contents after `epoch` writes through views with the same head. Other writes leave it the same
  /// tensor to a gradient inside the graph, so there `current` passes its gradient on to this.
  SsaValue* origin = nullptr;
  size_t epoch = 0;
  size_t version = 0;
  SsaValue* first = nullptr;  ///< Its contents when it was made, after `first_version` writes.
  size_t first_version = 0;
  int64_t offset = 0;  ///< Of its first element in that memory.
};

/// The writes to one root's memory. The latest stays in the view that was written until something outside
/// that view is read, so a run of writes to a view costs the same however deep the view is.
struct Writes {
  std::vector<SsaValue*> destinations;
  Location location;            ///< Of the latest.
  SsaValue* pending = nullptr;  ///< The views above this one still hold what they did before it was written.
};

class Functionaliser {
 public:
  explicit Functionaliser(const Graph& old)
      : old_(old), states_(old), writes_(old), epochs_(old), memory_(old) {}

  Functional run() && {
    Graph& graph = *result_.graph;
    for (SsaValue* input : old_.inputs()) {
      SsaValue* copy = memory_[input] = copy_input(*input, graph);
      states_[input] = {input, input, copy, copy};
    }
    for (const Node& node : old_.nodes()) visit(node);

    for (SsaValue* output : old_.outputs()) result_.values.push_back(read(output).value());
    for (SsaValue* output : old_.outputs()) materialise(states_[output].root);
    std::vector<std::pair<SsaValue*, Expr>> write_backs;
    for (size_t i = 0; i < old_.input_count(); ++i) {
      if (version_of(old_.input(i)) == 0) continue;
      result_.written.push_back(static_cast<int>(i));
      for (SsaValue* part : written_parts(old_.input(i))) write_backs.emplace_back(part, read(part));
    }
    std::vector<std::pair<SsaValue*, Expr>> reattached;
    for (SsaValue* head : returned_written_detaches()) reattached.emplace_back(head, read(head));

    Node* mark = builder_.node(kinds::constant, {});
    for (SsaValue* output : old_.outputs()) graph.add_output(in_memory(output).value());
    for (const auto& [head, value] : reattached)
      result_.reattached.push_back({in_memory(head).value(), value.value()});
    for (const auto& [part, value] : write_backs) {
      builder_.location = writes_[states_[part].root].location;
      assign(in_memory(part), value);
    }
    result_.epilogue = mark->next();
    mark->destroy();
    return std::move(result_);
  }

 private:
  void visit(const Node& node) {
    if (node.prim == Prim::copy) return write(node);
    if (node.kind == kinds::guard) return keep_apart(node);
    if (node.kind == kinds::list_construct) return;  // Definitions have taken the lists apart.
    std::vector<SsaValue*> inputs;
    for (SsaValue* input : node.inputs()) inputs.push_back(read(input).value());
    if (is_derivative(node)) return derivative(node, std::move(inputs));
    // A number that stays on the device is the 0-dim tensor that holds it, to which nothing writes.
    if ((node.kind == kinds::item || node.prim == Prim::number) && inputs[0]->type.is_tensor()) {
      states_[node.output()] = {node.output(), node.output(), inputs[0], inputs[0]};
      return;
    }
    if (node.kind == kinds::gradient) inputs[0] = states_[node.input(0)].origin;
    State& state = states_[node.output()] =
        is_view(node.prim) ? states_[node.input(0)] : State{node.output(), node.output()};
    if (node.prim == Prim::detach) state.head = node.output();
    if (node.prim == Prim::slice)
      state.offset += node.int_argument(2) * node.input(0)->tensor().strides[node.int_argument(1)];
    state.first = state.origin = state.current = builder_.copy(node, inputs).value();
    state.first_version = state.version;
    state.epoch = epochs_[state.head];
  }

  void keep_apart(const Node& guard) {
    std::unordered_map<const SsaValue*, int> views;
    for (const SsaValue* tensor : guard.inputs()) ++views[states_[tensor].root];
    for (const SsaValue* tensor :
         std::span(guard.inputs()).first(guard.attribute<Scalar>("disjoint")->to_int())) {
      const SsaValue* root = states_[tensor].root;
      if (views[root] > 1)
        throw NeedsExecutor("this graph was made for tensors that do not share memory", guard.location,
                            nullptr);
      for (int i = 0; i < old_.input_count(); ++i)
        if (old_.input(i) == root) result_.guarded.push_back(i);
    }
  }

  void derivative(const Node& node, std::vector<SsaValue*> inputs) {
    for (SsaValue* const& variable : DerivativeInputs(node).wrt) {
      if (variable->tensor().numel() == 0) continue;
      const State& state = states_[variable];
      for (const SsaValue* view : std::span(writes_[state.root].destinations).subspan(state.first_version)) {
        while (view != variable && view != state.root) view = view->node()->input(0);
        if (view != variable)
          fail_at(node.location,
                  "this function writes to a tensor that shares memory with another one that it uses");
      }
      inputs[&variable - node.inputs().data()] = state.first;
    }
    builder_.location = node.location;
    Node* copy = builder_.node(node.kind, inputs);
    for (SsaValue* output : node.outputs()) {
      SsaValue* value = copy->add_output(output->type);
      states_[output] = {output, output, value, value};
    }
  }

  bool is_head(const SsaValue* value) const { return states_[value].head == value; }

  /// The view `node` again, of `operand`.
  Expr replay(const Node& node, SsaValue* operand) {
    std::vector<SsaValue*> inputs{operand};
    for (size_t i = 1; i < node.inputs().size(); ++i) inputs.push_back(states_[node.input(i)].current);
    return builder_.copy(node, inputs);
  }

  size_t version_of(const SsaValue* root) const { return writes_[root].destinations.size(); }

  /// The present contents of an old value: views that a write has outdated are taken again.
  Expr read(SsaValue* value) {
    SsaValue* root = states_[value].root;
    const size_t version = version_of(root);
    std::vector<SsaValue*> stale;
    for (SsaValue* view = value; states_[view].version != version; view = view->node()->input(0)) {
      if (view == root) {
        settle(root);
        return read(value);
      }
      stale.push_back(view);
    }
    for (auto view = stale.rbegin(); view != stale.rend(); ++view) {
      const Node& node = *(*view)->node();
      const Expr contents = replay(node, states_[node.input(0)].current);
      const State& state = states_[*view];
      const size_t epoch = epochs_[state.head];
      if (state.epoch == epoch && (takes_gradients_ || (is_head(*view) && epoch != 0)))
        update_values(*view, contents, node);
      else
        renew(*view, contents);
    }
    return builder_.wrap(states_[value].current);
  }

  void update(const SsaValue* value, Expr contents) {
    states_[value].current = contents.value();
    states_[value].version = version_of(states_[value].root);
  }

  /// For a write through a view with another head, which leaves this value's gradient where it went before.
  /// The tangent comes with the contents, unless the view `via` that they came through is a true detach.
  void update_values(const SsaValue* value, Expr contents, const Node& via) {
    const Expr before = builder_.wrap(states_[value].current);
    const bool stops_tangent = via.prim == Prim::detach && via.kind != kinds::no_grad;
    update(value, stops_tangent ? with_gradient(contents, before) : with_reverse_gradient(contents, before));
  }

  void renew(const SsaValue* value, Expr contents) {
    update(value, contents);
    states_[value].origin = contents.value();
    states_[value].epoch = epochs_[states_[value].head];
  }

  /// Brings `value`, the destination of the latest write or a view above it, up to date with that write.
  void receive(const SsaValue* value, Expr contents, const Node& via) {
    const SsaValue* head = states_[writes_[states_[value].root].destinations.back()].head;
    if (value == head) return renew(value, contents);
    if (states_[value].head != head) return update_values(value, contents, via);
    update(value, contents);
    // A gradient by a view must not count the later uses of what it views, so the view is taken again.
    if (takes_gradients_) --states_[value].version;
  }

  /// Carries the pending write up to `top`.
  void settle(const SsaValue* top) {
    Writes& writes = writes_[states_[top].root];
    builder_.location = writes.location;
    for (SsaValue*& view = writes.pending; view != top; view = view->node()->input(0))
      receive(view->node()->input(0), write_through(*view->node(), builder_.wrap(states_[view].current)),
              *view->node());
  }

  /// What the operand of `view` holds once the view holds `contents`.
  Expr write_through(const Node& view, Expr contents) {
    const Expr before = builder_.wrap(states_[view.input(0)].current);
    if (contents.numel() == 0) return takes_gradients_ ? clone(before) : before;
    if (view.prim == Prim::permute) return permute(contents, inverse_permutation(view.ints_argument(1)));
    if (view.prim == Prim::detach) return contents;
    if (view.prim == Prim::diagonal) return diagonal_scatter(before, contents);
    if (view.prim == Prim::slice)
      return slice_scatter(before, contents, view.int_argument(1), view.int_argument(2),
                           view.int_argument(4));
    if (view.prim == Prim::unfold) {
      if (view.int_argument(3) < view.int_argument(2)) refuse_shared_elements();
      return scatter_windows(view, before, contents, /*adds=*/false);
    }
    if (contents.numel() != before.numel()) refuse_shared_elements();
    return reshape(contents, before.sizes());
  }

  [[noreturn]] void refuse_shared_elements() const {
    throw NeedsExecutor("this write goes to memory that an expanded or unfolded tensor shows more than once",
                        builder_.location, nullptr);
  }

  void write(const Node& copy) {
    SsaValue* destination = copy.input(0);
    SsaValue* root = states_[destination].root;
    const Expr source = read(copy.input(1));
    // Only the latest write's gradient is carried upwards, so an earlier one must have reached its own head.
    if (const SsaValue* pending = writes_[root].pending;
        pending && states_[pending].head != states_[destination].head)
      settle(states_[pending].head);
    read(destination);  // Settles an earlier write, unless this one is within it.
    builder_.location = writes_[root].location = copy.location;
    if (destination != root && destination->tensor().numel() > 0 &&
        may_overlap_itself(root->tensor().sizes, root->tensor().strides))
      refuse_shared_elements();
    writes_[root].destinations.push_back(destination);
    writes_[root].pending = destination;
    ++epochs_[states_[destination].head];
    // A gradient by the destination must not count the source's other uses.
    receive(destination, takes_gradients_ ? clone(source) : source, copy);
  }

  /// The views of `input` that were written, if they are few and apart; else the input itself.
  std::vector<SsaValue*> written_parts(SsaValue* input) {
    std::vector<SsaValue*> parts;
    std::vector<Window> windows;
    for (SsaValue* destination : writes_[input].destinations) {
      const Window window{destination->tensor().sizes, destination->tensor().strides,
                          states_[destination].offset};
      const auto end = [](const Window& w) { return w.offset + extent(w.sizes, w.strides); };
      const auto met = std::find_if(windows.begin(), windows.end(), [&](const Window& other) {
        return other.offset < end(window) && window.offset < end(other);
      });
      if (met == windows.end()) {
        if (parts.size() == most_parts) return {input};
        parts.push_back(destination);
        windows.push_back(window);
      } else if (met->offset != window.offset || met->sizes != window.sizes ||
                 met->strides != window.strides ||
                 states_[parts[met - windows.begin()]].head != states_[destination].head) {
        return {input};
      }
    }
    return parts;
  }

  /// The detached views that were written through, and that outputs show.
  std::vector<SsaValue*> returned_written_detaches() const {
    std::vector<SsaValue*> heads;
    ValueTable<bool> seen(old_);
    for (const SsaValue* output : old_.outputs()) {
      SsaValue* head = states_[output].head;
      if (head->prim() != Prim::detach || epochs_[head] == 0 || std::exchange(seen[head], true)) continue;
      const TensorType& type = head->tensor();
      if (is_floating(type.dtype) && !may_overlap_itself(type.sizes, type.strides)) heads.push_back(head);
    }
    return heads;
  }

  /// Gives an output's root its final contents, in memory of its own with the strides that it had.
  void materialise(SsaValue* root) {
    if (memory_[root]) return;
    const Expr contents = read(root);
    const bool as_made = version_of(root) == 0 && root->prim() != Prim::literal;
    builder_.location = location_of(*contents.value());
    memory_[root] =
        (!contents.is_tensor() || as_made ? contents : clone(contents, root->tensor().strides)).value();
  }

  /// An old value as a view of real memory.
  Expr in_memory(SsaValue* value) {
    std::vector<SsaValue*> views;
    for (SsaValue* view = value; !memory_[view]; view = view->node()->input(0)) views.push_back(view);
    for (auto view = views.rbegin(); view != views.rend(); ++view)
      memory_[*view] = replay(*(*view)->node(), memory_[(*view)->node()->input(0)]).value();
    return builder_.wrap(memory_[value]);
  }

  const Graph& old_;
  bool takes_gradients_ = takes_gradients(old_);
  Functional result_{std::make_unique<Graph>()};
  Builder builder_{*result_.graph};
  ValueTable<State> states_;
  ValueTable<Writes> writes_;  ///< By root.
  ValueTable<size_t> epochs_;  ///< By head: the writes through the views that have it.
  ValueMap memory_;
};

}  // namespace

Functional functionalise(const Graph& decomposed) { return Functionaliser(decomposed).run(); }

}  // namespace braze::detail
