#include "formats/torchscript/changes.h"

#include <algorithm>
#include <set>

#include "ir/ops/table.h"

namespace braze::detail::torch {
namespace {

/// What is put in a list counts as changed, since it is not followed from there.
bool is_changed_by(const Use& use, const std::optional<Overload>& overload) {
  const Node& user = *use.user;
  if (user.kind == "aten::extend" && use.index == 1 && !may_hold(Kind::tensor, user.input(1)->type))
    return false;
  if (overload)
    return overload->row->effect == Effect::stores || overload->writes(use.index, user.inputs().size());
  return std::ranges::any_of(op_rows(), [&](const OpRow& row) {
    if (row.name == user.kind) return row.effect == Effect::stores || row.effect == Effect::updates;
    return use.index == 0 && row.has_in_place && Overload{&row, detail::Form::in_place}.name() == user.kind;
  });
}

/// Whether no result of a tensor op shares memory with the argument of `use`, whichever overload it is.
bool gives_other_memory(const Use& use) {
  const Node& user = *use.user;
  bool is_known = false;
  for (const OpRow& row : op_rows()) {
    const bool is_in_place = row.has_in_place && Overload{&row, detail::Form::in_place}.name() == user.kind;
    if (row.name != user.kind && !is_in_place) continue;
    const bool may_alias =
        is_in_place || row.effect == Effect::view ? use.index == 0 : row.effect == Effect::holds;
    if (may_alias || user.inputs().size() > row.parameters.size()) return false;
    is_known = true;
  }
  return is_known;
}

/// Adds the values that may be, hold or be held by what `use` is given. False if the user may change it.
bool follow(const Use& use, std::vector<const SsaValue*>& pending, size_t first_kept) {
  const Node& user = *use.user;
  const Node* control = user.kind == kinds::block_end ? user.block()->owner() : &user;
  if (!control) return static_cast<size_t>(use.index) < first_kept;
  if (control->kind == kinds::loop) {
    const size_t carried = use.index - (control == &user ? 2 : 1);
    if (carried < control->output_count())
      pending.insert(pending.end(), {control->output(carried), control->blocks()[0]->input(carried + 1)});
  } else if (control->kind == kinds::branch) {
    if (control != &user) pending.push_back(control->output(use.index));
  } else {
    const auto overload = find_overload(user);
    if (is_changed_by(use, overload)) return false;
    if (overload && overload->row->effect == Effect::fresh && overload->form == detail::Form::functional)
      return true;
    if (use.user->input(use.index)->type.is_tensor() && gives_other_memory(use)) return true;
    for (const SsaValue* output : user.outputs()) pending.push_back(output);
  }
  return true;
}

}  // namespace

bool may_hold(Kind kind, const Type& type) {
  return type.kind == Kind::unknown || type.kind == kind ||
         std::ranges::any_of(type.elements, [&](const Type& element) { return may_hold(kind, element); });
}

bool may_change(Kind kind, const SsaValue* start, size_t first_kept) {
  std::set<const SsaValue*> seen;
  for (std::vector<const SsaValue*> pending{start}; !pending.empty();) {
    const SsaValue* value = pending.back();
    pending.pop_back();
    if (!may_hold(kind, value->type) || !seen.insert(value).second) continue;
    for (const Use& use : value->uses())
      if (!follow(use, pending, first_kept)) return true;
  }
  return false;
}

}  // namespace braze::detail::torch
