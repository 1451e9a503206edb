#include "ir/ops/gradient_flow.h"

#include <algorithm>

#include "ir/ops/builder/structure.h"

namespace braze::detail {
namespace {

/// How a value of an expansion shows the memory of `root`.
struct Alias {
  const SsaValue* root;
  bool is_view = false, is_detached = false;
};

Alias alias_of(const SsaValue* value) {
  Alias alias{value};
  for (; is_view(alias.root->prim()) || alias.root->prim() == Prim::copy;
       alias.root = alias.root->node()->input(0)) {
    alias.is_view |= is_view(alias.root->prim());
    alias.is_detached |= alias.root->prim() == Prim::detach;
  }
  return alias;
}

/// The argument for a parameter called `requires_grad`, if the op has one.
std::optional<bool> mark_in(const OpRow& row, std::span<const Datum> arguments) {
  const auto parameter = std::ranges::find(row.parameters, "requires_grad", &Parameter::name);
  if (parameter == row.parameters.end()) return std::nullopt;
  const size_t position = parameter - row.parameters.begin();
  const Datum flag =
      position < arguments.size() ? arguments[position] : parameter->fallback.value_or(Datum());
  return flag.is_number() && flag.number().to_bool();
}

}  // namespace

std::optional<bool> GradientFlow::switch_in(const Overload& overload, std::span<const Datum> arguments) {
  if (overload.row->name != kinds::requires_grad || !is_floating_tensor(arguments[0])) return std::nullopt;
  return mark_in(*overload.row, arguments);
}

int GradientFlow::add_object(int family, int memory) {
  const auto number = static_cast<int>(objects_.size());
  objects_.push_back({family < 0 ? number : family, memory < 0 ? number : memory, edges_.size()});
  return number;
}

int GradientFlow::object_of(const std::shared_ptr<TensorHandle>& tensor) {
  const auto [entry, is_new] = numbers_.try_emplace(tensor);
  if (!is_new) return entry->second;
  Object& object = objects_[entry->second = add_object()];
  object.is_input = true;
  if (is_floating(tensor->type().dtype))
    object.requires_grad = inputs_require_ ? Requires::for_caller
                           : cut_.empty()  ? Requires::no
                                           : Requires::unknown;
  return entry->second;
}

GradientFlow::Requires GradientFlow::requirement_of(int object) const {
  return std::max(objects_[object].requires_grad, objects_[objects_[object].family].written_requires);
}

void GradientFlow::add_edge(Edge::Kind kind, int from, int to) {
  const Requires passed = requirement_of(from);
  edges_.push_back({kind, from, to, passed == Requires::yes});
  Requires& reached =
      kind == Edge::writes ? objects_[objects_[to].family].written_requires : objects_[to].requires_grad;
  reached = std::max(reached, passed);
}

void GradientFlow::note(const Overload& overload, std::span<const Datum> arguments, const Graph& expansion,
                        std::span<const std::shared_ptr<TensorHandle>> operands,
                        std::span<const Datum> results, bool is_exact) {
  if (const std::optional<bool> is_on = switch_in(overload, arguments)) {
    const std::shared_ptr<TensorHandle>& tensor = arguments[0].tensor();
    if (!*is_on) {
      const int object = object_of(tensor);
      if (switched_off_.emplace(tensor, object).second)
        numbers_[tensor] = add_object(-1, objects_[object].memory);
      return;
    }
    if (const auto entry = switched_off_.extract(tensor)) numbers_[tensor] = entry.mapped();
  }

  ValueTable<int> objects(expansion);
  std::vector<int> sources;
  for (size_t i = 0; i < operands.size(); ++i) {
    const SsaValue* input = expansion.input(i);
    objects[input] = object_of(operands[i]);
    if (is_floating(input->tensor().dtype) && (!is_exact || !input->uses().empty()))
      sources.push_back(objects[input]);
  }

  for (const Node& node : expansion.nodes()) {
    const SsaValue* root = node.prim == Prim::copy ? alias_of(node.input(0)).root : nullptr;
    if (!root || root->node()) continue;
    // Running statistics are the only other writes, and they pass no gradient on.
    if (overload.form != Form::functional && is_floating(root->tensor().dtype))
      for (const int source : sources) add_edge(Edge::writes, source, objects[root]);
    const Object& written = objects_[objects[root]];
    writes_[written.memory].push_back({edges_.size(), written.family});
  }

  for (size_t i = 0; i < results.size(); ++i) {
    const Alias alias = alias_of(expansion.outputs()[i]);
    const bool carries = is_floating_tensor(results[i]);
    int object = objects[alias.root];
    if (alias.root->node()) {
      object = add_object();
      for (const int source : sources)
        if (carries) add_edge(Edge::computes, source, object);
    } else if (alias.is_detached) {
      object = add_object(-1, objects_[object].memory);
    } else if (alias.is_view) {
      const int base = std::exchange(object, add_object(objects_[object].family, objects_[object].memory));
      if (carries) add_edge(Edge::views, base, object);
    }
    numbers_[results[i].tensor()] = object;

    const std::optional<bool> mark = carries ? mark_in(*overload.row, arguments) : std::nullopt;
    if (!mark || (*mark && requirement_of(object) == Requires::yes)) continue;
    objects_[object].requires_grad = *mark ? Requires::yes : Requires::no;
    objects_[object].is_marked |= *mark;
  }
}

void GradientFlow::note(const GradientCall& call, std::span<const Datum> gradients) {
  for (const Datum& gradient : gradients) {
    if (gradient.is_none()) continue;
    const int object = numbers_[gradient.tensor()] = add_object();
    if (!call.create_graph) continue;
    for (const std::vector<Datum>* tensors : {&call.outputs, &call.cotangents})
      for (const Datum& tensor : *tensors)
        if (tensor.is_tensor()) add_edge(Edge::computes, object_of(tensor.tensor()), object);
  }
}

bool GradientFlow::requires_grad(const Datum& tensor) {
  const Requires answer = requirement_of(object_of(tensor.tensor()));
  if (answer == Requires::unknown)
    fail("cannot tell whether a tensor requires a gradient after a step that the host must run: {}", cut_);
  return answer != Requires::no;
}

/// Whether some output depends on a use of `input` for which `starts` holds, given its edge's position.
template <class Starts>
bool GradientFlow::reaches(int input, const std::vector<int>& outputs, const Starts& starts) const {
  std::vector<bool> reached(objects_.size()), written(objects_.size());
  const auto is_reached = [&](int object) { return reached[object] || written[objects_[object].family]; };
  for (size_t i = objects_[input].first_edge; i < edges_.size(); ++i) {
    const Edge& edge = edges_[i];
    if (edge.from == input ? !starts(i) : !is_reached(edge.from)) continue;
    const int family = objects_[edge.to].family;
    // A gradient is by the input's latest contents, so what was written to it is not downstream of it.
    if (edge.kind != Edge::writes)
      reached[edge.to] = true;
    else if (family != objects_[input].family)
      written[family] = true;
  }
  return std::ranges::any_of(outputs, is_reached);
}

void GradientFlow::refuse_if_undecided(int input, size_t position, const std::vector<int>& outputs) const {
  const Object& object = objects_[input];
  if (object.is_input && !cut_.empty())
    fail(
        "cannot differentiate by input {} across a step that the host must run: {}. Make that tensor after "
        "the step, as x.detach().requires_grad_() does, or use --interpret",
        position, cut_);

  size_t last_write = 0, last_own_write = 0;
  if (const auto found = writes_.find(object.memory); found != writes_.end())
    for (const Write& write : found->second) {
      last_write = write.edge;
      if (write.family == object.family) last_own_write = write.edge;
    }
  const auto is_view = [&](size_t edge) { return edges_[edge].kind == Edge::views; };

  const auto is_unmarked = [&](size_t edge) {
    return !edges_[edge].was_required && (edge >= last_own_write || is_view(edge));
  };
  if (object.is_marked && reaches(input, outputs, is_unmarked))
    fail(
        "input {} is used before its requires_grad_(), so its gradient would depend on whether the caller's "
        "tensor required one already; call requires_grad_() first",
        position);

  // After any write to its memory PyTorch derives a view from its base again, and forgets these uses of it.
  const auto is_forgotten = [&](size_t edge) {
    return edge < last_write && (is_view(edge) || (edge >= last_own_write && !object.is_marked));
  };
  if (object.family != input && reaches(input, outputs, is_forgotten))
    fail(
        "cannot differentiate by input {}, a view whose memory was written to after the view was used; "
        "differentiate by a clone of it, or by the tensor that it views",
        position);
}

std::vector<bool> GradientFlow::find_used(const GradientCall& call) {
  std::vector<int> outputs;
  for (const Datum& output : call.outputs) outputs.push_back(object_of(output.tensor()));
  std::vector<bool> used;
  for (const Datum& tensor : call.inputs) {
    const int input = object_of(tensor.tensor());
    refuse_if_undecided(input, used.size(), outputs);
    used.push_back(std::ranges::count(outputs, input) > 0 ||
                   reaches(input, outputs, [](size_t) { return true; }));
  }
  return used;
}

}  // namespace braze::detail
