#include "ir/ops/gradient_flow.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "ir/ops/backward_reads.h"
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

/// The argument for the parameter `name`, if the op has one.
std::optional<Datum> argument_for(std::string_view name, const OpRow& row, std::span<const Datum> arguments) {
  const auto parameter = std::ranges::find(row.parameters, name, &Parameter::name);
  if (parameter == row.parameters.end()) return std::nullopt;
  const size_t position = parameter - row.parameters.begin();
  return position < arguments.size() ? arguments[position] : parameter->fallback.value_or(Datum());
}

std::optional<bool> mark_in(const OpRow& row, std::span<const Datum> arguments) {
  const std::optional<Datum> flag = argument_for("requires_grad", row, arguments);
  return flag ? std::optional(flag->is_number() && flag->number().to_bool()) : std::nullopt;
}

bool chooses_strides(const OpRow& row, std::span<const Datum> arguments) {
  constexpr int64_t preserve_format = 1;
  const Datum format = argument_for("memory_format", row, arguments).value_or(Datum());
  return row.name == "aten::ravel" || (format.is_number() && format.number().to_int() != preserve_format);
}

int64_t count_long_dimensions(const TensorType& type) {
  return std::ranges::count_if(type.sizes, [](int64_t size) { return size > 1; });
}

/// Whether a primitive's backward pass may give an operand the gradient of the result, or a view of that.
bool may_pass_on(const Node& node, size_t operand) {
  using enum Pointwise;
  if (node.prim == Prim::matmul || node.prim == Prim::gather || node.prim == Prim::convolution) return false;
  if (node.prim == Prim::copy) return operand == 1;
  if (node.prim == Prim::reduce) return node.reduction == Reduction::sum;
  if (node.prim != Prim::pointwise) return true;
  if (node.input(operand)->tensor().numel() != node.output()->tensor().numel()) return false;
  const Pointwise op = node.pointwise;
  return op == add || op == where || (operand == 0 && (op == sub || op == fmod || op == cast || op == check));
}

constexpr std::string_view advice = "use gradient.clone(memory_format=torch.contiguous_format)";

[[noreturn]] void refuse_strides() {
  fail("this depends on the strides of a result of autograd.grad, which PyTorch does not promise; {}",
       advice);
}

[[noreturn]] void refuse_write(const Location& write) {
  fail_at(write,
          "what this write changes depends on the strides of a result of autograd.grad, or on which memory "
          "that shares, and PyTorch promises neither; {}",
          advice);
}

}  // namespace

std::optional<bool> GradientFlow::switch_in(const Overload& overload, std::span<const Datum> arguments) {
  if (overload.row->name != kinds::requires_grad || !is_floating_tensor(arguments[0])) return std::nullopt;
  return mark_in(*overload.row, arguments);
}

int GradientFlow::add_object() {
  const auto number = static_cast<int>(objects_.size());
  objects_.push_back({number, number, number, edges_.size()});
  return number;
}

int GradientFlow::add_alias(int base, bool is_detached) {
  const int number = add_object();
  Object& alias = objects_[number];
  if (!is_detached) alias.family = objects_[base].family;
  alias.memory = objects_[base].memory;
  alias.block = objects_[base].block;
  alias.has_open_strides = objects_[base].has_open_strides;
  return number;
}

int GradientFlow::object_of(const std::shared_ptr<TensorHandle>& tensor) {
  const auto [entry, is_new] = numbers_.try_emplace(tensor);
  if (!is_new) return entry->second;
  Object& object = objects_[entry->second = add_object()];
  object.is_input = true;
  if (inputs_require_ && is_floating(tensor->type().dtype)) object.requires_grad = Requires::for_caller;
  return entry->second;
}

GradientFlow::Requires GradientFlow::requirement_of(int object) const {
  return std::max(objects_[object].requires_grad, objects_[objects_[object].family].written_requires);
}

void GradientFlow::add_edge(Edge::Kind kind, int from, int to, Passing passing, Reads reads, Link link) {
  Requires passed = requirement_of(from);
  edges_.push_back({kind, from, to, passed == Requires::yes, passing, link, std::move(reads)});
  if (link != Link::certain)
    passed = std::min(passed, link == Link::possible ? Requires::unknown : Requires::no);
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
        numbers_[tensor] = add_alias(object, /*is_detached=*/true);
      return;
    }
    if (const auto entry = switched_off_.extract(tensor)) numbers_[tensor] = entry.mapped();
  }

  ValueTable<int> objects(expansion);
  const ValueTable<Passing> passings = passings_in(expansion);
  const std::vector<BackwardReads> read_operands = backward_reads(expansion);
  std::vector<std::tuple<int, Passing, size_t>> sources;
  bool has_open_strides = false;
  for (size_t i = 0; i < operands.size(); ++i) {
    const SsaValue* input = expansion.input(i);
    const int object = objects[input] = object_of(operands[i]);
    note_read(object);
    has_open_strides |= objects_[object].has_open_strides;
    if (is_floating(input->tensor().dtype) && (!is_exact || !input->uses().empty()))
      sources.emplace_back(object, is_exact ? passings[input] : std::max(passings[input], Passing::unchanged),
                           i);
  }
  const auto add_sources = [&](Edge::Kind kind, int result) {
    for (const auto& [source, passing, position] : sources) {
      const auto [certain, possible] = read_operands[position];
      Reads reads;
      for (size_t i = 0; i < operands.size() && (certain || possible || !is_exact); ++i)
        if (const bool is_certain = certain & BackwardReads::bit(i);
            is_certain || !is_exact || possible & BackwardReads::bit(i))
          reads[objects[expansion.input(i)]] =
              std::max(reads[objects[expansion.input(i)]], is_certain ? Link::certain : Link::possible);
      // A rule that reads its own operand may read the result instead, as that of exp does.
      if (reads.contains(source)) reads.emplace(result, Link::possible);
      add_edge(kind, source, result, passing, std::move(reads));
    }
  };
  if (has_open_strides && overload.row->name == "aten::as_strided") refuse_strides();

  for (const Node& node : expansion.nodes()) {
    const SsaValue* root = node.prim == Prim::copy ? alias_of(node.input(0)).root : nullptr;
    if (!root || root->node()) continue;
    // Running statistics are the only other writes, and they pass no gradient on.
    if (overload.form != Form::functional && is_floating(root->tensor().dtype))
      add_sources(Edge::writes, objects[root]);
    const Object& written = objects_[objects[root]];
    writes_[written.memory].push_back({edges_.size(), written.family});
    note_write(written.block, node.location);
  }

  for (size_t i = 0; i < results.size(); ++i) {
    const Alias alias = alias_of(expansion.outputs()[i]);
    const bool carries = is_floating_tensor(results[i]);
    const bool is_uncertain = i == 0 && may_copy(*overload.row, arguments, expansion);
    int object = objects[alias.root];
    if (alias.root->node()) {
      object = add_object();
      objects_[object].has_open_strides = has_open_strides && count_long_dimensions(alias.root->tensor()) > 1;
      if (carries) add_sources(Edge::computes, object);
    } else if (alias.is_view || is_uncertain) {
      const int base = std::exchange(object, add_alias(object, alias.is_detached));
      if (carries && !alias.is_detached) add_edge(Edge::views, base, object, Passing::unchanged);
    }
    if (is_uncertain)
      add_possible_sharing(objects_[object].block = object, objects_[objects[expansion.input(0)]].block);
    if (overload.form == Form::functional && chooses_strides(*overload.row, arguments))
      objects_[object].has_open_strides = false;
    numbers_[results[i].tensor()] = object;

    const std::optional<bool> mark = carries ? mark_in(*overload.row, arguments) : std::nullopt;
    if (overload.row->name == kinds::saved_requires_grad)
      members_[object] = mark.value_or(false) ? Requires::yes : Requires::no;
    if (!mark || (*mark && requirement_of(object) == Requires::yes)) continue;
    objects_[object].requires_grad = *mark ? Requires::yes : Requires::no;
    objects_[object].is_marked |= *mark;
  }
}

void GradientFlow::note(const GradientCall& call, std::span<const Datum> gradients) {
  std::vector<std::optional<GradientMemory>> memories;
  std::vector<int> outputs;
  for (const Datum& output : call.outputs) outputs.push_back(object_of(output.tensor()));
  std::vector<Reads> reads;
  for (const Datum& input : call.inputs) {
    memories.push_back(memory_of_gradient(object_of(input.tensor()), call));
    reads.push_back(call.create_graph ? reads_between(object_of(input.tensor()), outputs) : Reads());
  }
  std::map<int64_t, int> first_in_memory;
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i].is_none()) continue;
    const int object = numbers_[gradients[i].tensor()] = add_object();
    objects_[object].has_open_strides = gradients[i].tensor()->type().numel() > 1;
    if (const std::optional<GradientMemory>& memory = memories[i]) {
      objects_[object].forbids_writes = memory->is_expanded && objects_[object].has_open_strides;
      add_possible_sharing(object, memory->block >= 0
                                       ? static_cast<int>(memory->block)
                                       : first_in_memory.emplace(memory->block, object).first->second);
    }
    for (const std::vector<Datum>* tensors : {&call.outputs, &call.cotangents})
      for (const Datum& tensor : *tensors) {
        if (!tensor.is_tensor()) continue;
        note_read(object_of(tensor.tensor()));
        if (call.create_graph)
          add_edge(Edge::computes, object_of(tensor.tensor()), object,
                   tensors == &call.cotangents && memories[i] && memories[i]->block >= 0 ? Passing::unchanged
                                                                                         : Passing::computed,
                   {{object, Link::possible}}, tensors == &call.outputs ? Link::nominal : Link::certain);
      }
    for (const auto& [source, link] : reads[i])
      add_edge(Edge::computes, source, object, Passing::computed, {{object, Link::possible}}, link);
  }
}

ValueTable<GradientFlow::Passing> GradientFlow::passings_in(const Graph& expansion) {
  ValueTable<Passing> passings(expansion);
  for (const SsaValue* output : expansion.outputs()) passings[output] = Passing::unchanged;
  for (const Node& node : expansion.nodes() | std::views::reverse) {
    if (node.prim == Prim::copy) passings[node.output()] = Passing::unchanged;
    if (node.prim == Prim::none || passings[node.output()] == Passing::computed) continue;
    const Passing passing = node.prim == Prim::reduce ? Passing::expanded : passings[node.output()];
    for (size_t i = 0; i < node.operands().size(); ++i)
      if (may_pass_on(node, i)) passings[node.input(i)] = std::max(passings[node.input(i)], passing);
  }
  return passings;
}

/// Follows the backward pass as far as `input`. Wherever two gradients meet, their sum is in new memory.
std::optional<GradientFlow::GradientMemory> GradientFlow::memory_of_gradient(int input,
                                                                             const GradientCall& call) {
  std::unordered_map<int, GradientMemory> memories;
  std::unordered_set<int> reached_families;
  int64_t made = 0;
  const auto arrive = [&](int object, GradientMemory memory) {
    if (!memories.emplace(object, memory).second) memories[object] = {made};
    reached_families.insert(objects_[object].family);
  };
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    const Datum& given = call.cotangents[i];
    --made;
    arrive(object_of(call.outputs[i].tensor()),
           {given.is_tensor() ? objects_[object_of(given.tensor())].block : made});
  }
  for (const Edge& edge : edges_ | std::views::drop(objects_[input].first_edge) | std::views::reverse) {
    --made;
    const int family = objects_[edge.to].family;
    if (edge.kind == Edge::writes && family == objects_[input].family) break;
    const auto to = memories.find(edge.to);
    if (to == memories.end() && !(edge.kind == Edge::writes && reached_families.contains(family))) continue;
    GradientMemory memory{made};
    if (to != memories.end() && edge.passing != Passing::computed)
      memory = {to->second.block, to->second.is_expanded || edge.passing == Passing::expanded};
    if (edge.from == edge.to) memories.erase(edge.to);
    arrive(edge.from, memory);
  }
  return memories.contains(input) ? std::optional(memories[input]) : std::nullopt;
}

bool GradientFlow::may_copy(const OpRow& row, std::span<const Datum> arguments, const Graph& expansion) {
  if (row.effect != Effect::view || !arguments[0].is_tensor() ||
      !objects_[object_of(arguments[0].tensor())].has_open_strides || expansion.outputs().size() != 1)
    return false;
  const TensorType &from = arguments[0].tensor()->type(), &to = expansion.outputs()[0]->tensor();
  if (chooses_strides(row, arguments)) return from.dtype == to.dtype;
  return (row.name == "aten::reshape" || row.name == "aten::reshape_as" || row.name == "aten::flatten") &&
         count_long_dimensions(from) > 1 && from.sizes != to.sizes;
}

void GradientFlow::add_possible_sharing(int block, int other) {
  may_share_[block].push_back(other);
  may_share_[other].push_back(block);
}

/// The blocks that may be one with `block`, and itself.
std::set<int> GradientFlow::sharing_with(int block) const {
  std::set<int> found;
  for (std::vector<int> pending{block}; !pending.empty();) {
    const auto others = may_share_.find(pending.back());
    const bool is_new = found.insert(pending.back()).second;
    pending.pop_back();
    if (is_new && others != may_share_.end())
      pending.insert(pending.end(), others->second.begin(), others->second.end());
  }
  return found;
}

void GradientFlow::note_write(int block, const Location& location) {
  for (const int reached : sharing_with(block)) {
    // The caller can read an input at any time.
    if (objects_[reached].forbids_writes || (reached != block && objects_[reached].is_input))
      refuse_write(location);
    if (reached != block) unreadable_.emplace(reached, location);
    may_share_.erase(reached);
  }
}

void GradientFlow::note_read(int object) const {
  if (const auto write = unreadable_.find(objects_[object].block); write != unreadable_.end())
    refuse_write(write->second);
}

void GradientFlow::note_host_op(const OpRow& row, std::span<const Datum> arguments) {
  if (row.name == kinds::from_earlier_call)
    for (const Datum& leaf : flatten({arguments[0]}))
      if (is_floating_tensor(leaf)) {
        const int object = object_of(leaf.tensor());
        from_earlier_calls_[object] = arguments[1].string();
        objects_[object].requires_grad = Requires::unknown;
        objects_[object].is_marked = false;
      }
  if (row.name == kinds::kept)
    for (const Datum& leaf : flatten({arguments[0]})) {
      if (!leaf.is_tensor()) continue;
      const int block = objects_[object_of(leaf.tensor())].block;
      for (const int other : sharing_with(block))
        if (objects_[other].forbids_writes || (other != block && kept_.contains(other)))
          fail("this keeps a result of autograd.grad for later calls, whose memory PyTorch may share; {}",
               advice);
      kept_.insert(block);
    }
  if (arguments.empty() || !arguments[0].is_tensor()) return;
  const int object = object_of(arguments[0].tensor());
  note_read(object);
  if (objects_[object].has_open_strides && row.reads_strides) refuse_strides();
}

void GradientFlow::note_results(std::span<const Datum> leaves, const Location& end) {
  for (const Datum& leaf : leaves)
    if (leaf.is_tensor()) note_read(object_of(leaf.tensor()));
  for (const auto& [member, at_start] : members_) {
    const bool is_changed = requirement_of(member) != at_start ||
                            (at_start == Requires::yes &&
                             std::ranges::any_of(switched_off_, [&, object = member](const auto& entry) {
                               return entry.second == object;
                             }));
    if (objects_[member].written_requires == Requires::yes && is_used(member, differentiated_))
      fail_at(
          end,
          "cannot differentiate by a member through another that this method writes a gradient's history to, "
          "which "
          "PyTorch would keep for the next call; write a detach() of the value");
    if (is_changed && is_used(member, asked_))
      fail_at(
          end,
          "this method changes whether a member requires a gradient, and also asks that; later calls would "
          "not see the change");
  }
}

std::string GradientFlow::facts_of(std::span<const Datum> leaves) {
  std::set<int> blocks;
  for (const Datum& leaf : leaves)
    if (leaf.is_tensor()) blocks.insert(objects_[object_of(leaf.tensor())].block);
  std::string facts(leaves.size(), 0);
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (!leaves[i].is_tensor()) continue;
    const int object = object_of(leaves[i].tensor()), block = objects_[object].block;
    if (requirement_of(object) != Requires::no)
      facts[i] = requirement_of(object) == Requires::unknown ? may_need_gradient : needs_gradient;
    if (objects_[object].has_open_strides) facts[i] |= open_strides;
    for (const int other : sharing_with(block))
      if (objects_[other].forbids_writes || (other != block && blocks.contains(other)))
        facts[i] |= unwritable;
  }
  return facts;
}

void GradientFlow::assume(std::span<const Datum> leaves, std::string_view facts) {
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (facts[i] == 0) continue;
    Object& object = objects_[object_of(leaves[i].tensor())];
    if (facts[i] & may_need_gradient) object.requires_grad = Requires::unknown;
    if (facts[i] & needs_gradient) object.requires_grad = Requires::yes;
    object.has_open_strides = facts[i] & open_strides;
    object.forbids_writes = facts[i] & unwritable;
  }
}

bool GradientFlow::requires_grad(const Datum& tensor) {
  const Requires answer = requirement_of(asked_.emplace_back(object_of(tensor.tensor())));
  if (answer == Requires::unknown)
    fail(
        "cannot tell whether a tensor requires a gradient: it comes from an earlier call, from a gradient "
        "that is "
        "constant in pieces, or from a write by another name across a step that the host must run{}{}",
        cut_.empty() ? "" : ": ", cut_);
  return answer != Requires::no;
}

/// Whether some output depends on a use of `input` for which `starts` holds, given its edge's position.
/// Only edges of at least the link `least` count, and `passed` receives those that the input reaches.
template <class Starts>
bool GradientFlow::reaches(int input, const std::vector<int>& outputs, const Starts& starts, Link least,
                           std::vector<size_t>* passed) const {
  std::vector<bool> reached(objects_.size()), written(objects_.size());
  const auto is_reached = [&](int object) { return reached[object] || written[objects_[object].family]; };
  for (size_t i = objects_[input].first_edge; i < edges_.size(); ++i) {
    const Edge& edge = edges_[i];
    if (edge.link < least || (edge.from == input ? !starts(i) : !is_reached(edge.from))) continue;
    if (passed) passed->push_back(i);
    const int family = objects_[edge.to].family;
    // A gradient is by the input's latest contents, so what was written to it is not downstream of it.
    if (edge.kind != Edge::writes)
      reached[edge.to] = true;
    else if (family != objects_[input].family)
      written[family] = true;
  }
  return std::ranges::any_of(outputs, is_reached);
}

bool GradientFlow::is_used(int input, const std::vector<int>& outputs, Link least) const {
  return !outputs.empty() && (std::ranges::count(outputs, input) > 0 ||
                              reaches(input, outputs, [](size_t) { return true; }, least));
}

/// What the gradient of `outputs` by `input` is computed from.
GradientFlow::Reads GradientFlow::reads_between(int input, const std::vector<int>& outputs) const {
  std::vector<size_t> passed;
  reaches(input, outputs, [](size_t) { return true; }, Link::possible, &passed);
  std::unordered_set<int> needed(outputs.begin(), outputs.end()), families;
  for (const int output : outputs) families.insert(objects_[output].family);
  Reads reads;
  for (const size_t position : passed | std::views::reverse) {
    const Edge& edge = edges_[position];
    if (edge.kind == Edge::writes ? !families.contains(objects_[edge.to].family) : !needed.contains(edge.to))
      continue;
    needed.insert(edge.from);
    families.insert(objects_[edge.from].family);
    for (const auto& [object, link] : edge.reads) reads[object] = std::max(reads[object], link);
  }
  return reads;
}

void GradientFlow::refuse_if_undecided(int input, size_t position, const std::vector<int>& outputs) const {
  const Object& object = objects_[input];
  if (object.is_input && !cut_.empty())
    fail(
        "cannot differentiate by input {} across a step that the host must run: {}. Make that tensor after "
        "the step, as x.detach().requires_grad_() does, or use --interpret",
        position, cut_);

  if (members_.contains(input) || from_earlier_calls_.contains(input))
    for (const auto& [earlier, name] : from_earlier_calls_)
      if (earlier != input && is_used(earlier, outputs))
        fail(
            "cannot differentiate by input {} through '{}', which an earlier call may have computed from it; "
            "use "
            "that attribute's detach(), or compute it in this call",
            position, name);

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
    if (members_.contains(input))
      differentiated_.insert(differentiated_.end(), outputs.begin(), outputs.end());
    // Where None is not allowed, zeros serve for an input that only a gradient's own output depends on.
    used.push_back(is_used(input, outputs, call.allow_unused ? Link::possible : Link::nominal));
    if (call.allow_unused && used.back() && !is_used(input, outputs, Link::certain))
      fail(
          "cannot tell whether PyTorch gives None for input {}, which reaches the output only through an "
          "earlier "
          "gradient; leave out allow_unused to get the values",
          used.size() - 1);
  }
  return used;
}

}  // namespace braze::detail
