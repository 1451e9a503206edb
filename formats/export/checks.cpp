#include "formats/export/checks.h"

#include <algorithm>

namespace braze::detail::torch {
namespace {

using Syntax = Expression::Form;

/// `factor * symbol + offset`, from which a size tells its symbol's value.
struct Linear {
  std::string symbol;
  int64_t factor = 0, offset = 0;
};

std::optional<Linear> linear(const Expression& formula) {
  if (formula.form != Syntax::call || formula.parts.size() < 2) return std::nullopt;
  const std::string& head = formula.parts[0].text;
  const Datum& first = formula.parts[1].value;
  if (head == "Symbol" && first.kind() == Kind::string) return Linear{first.string(), 1, 0};
  if (head == "Integer" && first.kind() == Kind::integer) return Linear{{}, 0, first.number().to_int()};
  if ((head != "Add" && head != "Mul") || formula.parts.size() != 3) return std::nullopt;
  auto a = linear(formula.parts[1]), b = linear(formula.parts[2]);
  if (a && b && a->symbol.empty()) std::swap(a, b);
  if (!a || !b || !b->symbol.empty()) return std::nullopt;
  const bool overflows = head == "Add" ? __builtin_add_overflow(a->offset, b->offset, &a->offset)
                                       : __builtin_mul_overflow(a->offset, b->offset, &a->offset) ||
                                             __builtin_mul_overflow(a->factor, b->offset, &a->factor);
  return overflows ? std::nullopt : a;
}

}  // namespace

void SizeChecks::add_size(const Term& size, const std::string& formula, const std::string& what) {
  const std::optional<Linear> form = linear(parse_formula(formula));
  if (!form || form->symbol.empty() || form->factor == 0)
    return dependents_.push_back({{size, what}, formula, "a formula of other sizes"});
  const bool is_plain = form->factor == 1 && form->offset == 0;
  if (!symbols_.contains(form->symbol)) {
    if (is_plain) {
      symbols_.emplace(form->symbol, Size{size, what});
      return;
    }
    const Term multiple = emitter_.op("aten::sub", {size, Scalar(form->offset)});
    symbols_.emplace(form->symbol, Size{emitter_.op("aten::floordiv", {multiple, Scalar(form->factor)}),
                                        "what " + what + " derives from"});
  }
  dependents_.push_back(
      {{size, what},
       formula,
       is_plain ? symbols_.at(form->symbol).what : fmt::format("{} * n + {}", form->factor, form->offset)});
}

/// For `s0` or `Symbol('s0', ...)`.
std::optional<Term> SizeChecks::symbol(const Expression& expression) const {
  const std::vector<Expression>& parts = expression.parts;
  const bool is_spelled_out = expression.form == Syntax::call && parts.size() > 1 &&
                              parts[0].text == "Symbol" && parts[1].value.kind() == Kind::string;
  if (!is_spelled_out && expression.form != Syntax::name) return std::nullopt;
  const auto found = symbols_.find(is_spelled_out ? parts[1].value.string() : expression.text);
  return found == symbols_.end() ? std::nullopt : std::optional(found->second.value);
}

bool SizeChecks::has_symbols_of(const Expression& formula) const {
  if (formula.form == Syntax::name) return symbols_.contains(formula.text);
  return std::all_of(formula.parts.begin() + (formula.form == Syntax::call), formula.parts.end(),
                     [&](const Expression& part) { return has_symbols_of(part); });
}

void SizeChecks::check_dependent(const Dependent& dependent) {
  const auto& [size, formula, rule] = dependent;
  const Term wanted = emit_formula(
      emitter_, parse_formula(formula), [&](const Expression& part) { return symbol(part); },
      fmt::format("that {} is {}", size.what, formula));
  const std::string pattern =
      fmt::format("{} is {{}}, but was exported as {}, which is {{}}", size.what, rule);
  emitter_.require(emitter_.op("aten::eq", {size.value, wanted}),
                   emitter_.op("aten::format", {Datum(pattern), size.value, wanted}));
}

void SizeChecks::check_range(const Size& size, const Json& range) {
  const auto check = [&](const std::string& comparison, int64_t bound, std::string_view words) {
    const std::string pattern =
        fmt::format("{} is {{}}, but was exported for at {} {}", size.what, words, bound);
    emitter_.require(emitter_.op(comparison, {size.value, Scalar(bound)}),
                     emitter_.op("aten::format", {Datum(pattern), size.value}));
  };
  const Json &least = range.at("min_val"), &most = range.at("max_val");
  // Export assumes that every size is at least 2, and then lets 0 and 1 through.
  if (!least.is_null() && integer(least) > 2) check("aten::ge", integer(least), "least");
  if (!most.is_null()) check("aten::le", integer(most), "most");
}

void SizeChecks::check(const Json& program, const ArgumentTree& arguments,
                       const std::vector<SsaValue*>& inputs) {
  for (const Dependent& dependent : dependents_) check_dependent(dependent);

  const Json& ranges = program.at("range_constraints");
  for (const auto& [name, size] : symbols_)
    if (ranges.contains(name)) check_range(size, ranges.at(name));
  for (const auto& [text, range] : ranges.items()) {
    // A symbol that is no size of an argument comes from data, and the program's own nodes assert its range.
    const Expression formula = parse_formula(text);
    if (symbols_.contains(text) || !has_symbols_of(formula)) continue;
    const auto find = [&](const Expression& part) { return symbol(part); };
    check_range({emit_formula(emitter_, formula, find, "the range of " + text), "the size " + text}, range);
  }

  if (!program.contains("guards_code")) return;
  const auto argument = [&](const Expression& part) -> std::optional<Term> {
    const std::optional<size_t> position = arguments.position_of(part);
    return position && *position < inputs.size() ? std::optional<Term>(inputs[*position]) : std::nullopt;
  };
  for (const Json& guard : array(program.at("guards_code"))) {
    const auto code = guard.get<std::string>();
    emitter_.require(emit_formula(emitter_, parse_formula(code), argument, code),
                     Datum("the program was exported on the assumption that " + code));
  }
}

}  // namespace braze::detail::torch
