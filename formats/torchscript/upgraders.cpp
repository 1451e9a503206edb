#include <algorithm>

#include "formats/torchscript/inliner.h"

namespace braze::detail::torch {
namespace {

Term* keyword_of(Call& call, std::string_view name) {
  const auto found = std::ranges::find(call.keywords, name, &std::pair<std::string, Term>::first);
  return found == call.keywords.end() ? nullptr : &found->second;
}

Term chosen(Emitter& emitter, const Term& condition, const Term& yes, const Term& no, const Type& type) {
  if (condition.constant.is_number()) return condition.constant.number().to_bool() ? yes : no;
  Term result = emitter.op("braze::choose", {condition, yes, no});
  result.value->type = result.type = type;
  return result;
}

/// `otherwise` if `optional` is None, and else `usual`.
Term if_none(Emitter& emitter, const Term& optional, const Term& otherwise, const Term& usual,
             const Type& type) {
  if (optional.type.kind == Kind::integer) return usual;
  return chosen(emitter, emitter.op("aten::__is__", {optional, Term()}), otherwise, usual, type);
}

void upgrade_division(Emitter& emitter, Call& call) {
  if (call.positional.size() != 2 || keyword_of(call, "rounding_mode")) return;
  const Term &dividend = call.positional[0], &divisor = call.positional[1];
  if (dividend.type.is_number() || divisor.type.kind == Kind::real) return;
  Term is_floating = emitter.op("aten::is_floating_point", {dividend});
  const auto or_else = [&](const Term& other) {
    is_floating = emitter.op("aten::__or__", {is_floating, other});
  };
  if (!divisor.type.is_number()) or_else(emitter.op("aten::is_floating_point", {divisor}));
  if (divisor.type.kind == Kind::number)
    or_else(emitter.op("braze::isinstance", {divisor, Datum(std::string("float"))}));
  if (const Term* out = keyword_of(call, "out")) or_else(emitter.op("aten::is_floating_point", {*out}));
  call.positional.push_back(
      chosen(emitter, is_floating, Term(), Datum(std::string("trunc")), Type::optional_of(Kind::string)));
}

void upgrade_full(Emitter& emitter, Call& call) {
  if (call.positional.size() < 2 || keyword_of(call, "out")) return;
  const Term* dtype = call.positional.size() > 2 ? &call.positional[2] : keyword_of(call, "dtype");
  Term& fill = call.positional[1];
  if (!dtype || dtype->type.kind != Kind::integer)
    fill = if_none(emitter, dtype ? *dtype : Term(), emitter.op("aten::Float", {fill}), fill, Kind::number);
}

void upgrade_steps(Emitter& emitter, Call& call) {
  const Term usual = Scalar(100);
  if (Term* steps = call.positional.size() > 2 ? &call.positional[2] : keyword_of(call, "steps"))
    *steps = if_none(emitter, *steps, usual, *steps, Kind::integer);
  else if (call.positional.size() == 2)
    call.positional.push_back(usual);
}

}  // namespace

/// Changes the arguments of a call in a file of an earlier version, so that today's op does what the op
/// did then. These are the ops that PyTorch upgrades when it loads a file:
///
///   up to 3   `div` of integers truncates
///   up to 4   `full` without a dtype is floating
///   up to 7   `linspace` has 100 steps by default, and up to 8 `logspace` too
///
/// Its other upgraders, for `gelu` and for `div` with a rounding mode, only fill in today's defaults.
void Inliner::upgrade_call(const std::string& kind, Call& call) {
  const int version = script_.version;
  if (version <= 3 && (kind == "aten::div" || kind == "aten::div_")) upgrade_division(emitter_, call);
  if (version <= 4 && kind == "aten::full") upgrade_full(emitter_, call);
  if ((version <= 7 && kind == "aten::linspace") || (version <= 8 && kind == "aten::logspace"))
    upgrade_steps(emitter_, call);
}

}  // namespace braze::detail::torch
