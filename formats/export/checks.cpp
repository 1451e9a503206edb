#include "formats/export/checks.h"

#include <algorithm>
#include <limits>
#include <span>

// Export writes arithmetic on sizes in three notations: Python for guards, `L['x'].size()[0] % 2 == 0`;
// sympy's constructors for sizes, `Mul(Integer(2), Symbol('s0'))`; and sympy's text for ranges, `2*s0`.

namespace braze::detail::torch {
namespace {

using Syntax = Expression::Form;
using Operands = std::span<const Expression>;
/// What a part of a formula stands for, if it is an argument or a symbol.
using FindVariable = std::function<std::optional<Term>(const Expression&)>;

/// An absent Expression if `text` is malformed.
Expression parse_formula(const std::string& text) {
  try {
    return parse_python_expression(std::make_shared<const Source>(Source{{}, text}));
  } catch (const Error&) {
    return {};
  }
}

/// Whether the op takes two numbers, and a formula may give it any number of them.
bool is_associative(const std::string& kind) {
  return kind == "aten::add" || kind == "aten::mul" || kind == "prim::min" || kind == "prim::max" ||
         kind == "aten::__and__" || kind == "aten::__or__" || kind == "aten::__xor__";
}

/// Emits the ops that compute a formula. A part that braze cannot evaluate becomes an error for if it is
/// reached, which quotes `text`.
class FormulaEmitter {
 public:
  FormulaEmitter(Emitter& emitter, const FindVariable& find, const std::string& text)
      : emitter_(emitter), find_(find), text_(text) {}

  Term emit(const Expression& formula) {
    if (std::optional<Term> variable = find_(formula)) return std::move(*variable);
    const Operands parts = formula.parts;
    switch (formula.form) {
      case Syntax::literal: return formula.value;
      case Syntax::name:
      case Syntax::attribute: return constant(formula);
      case Syntax::operation: return operation(formula.text, parts);
      case Syntax::subscript:
        if (parts[0].form != Syntax::call) return unknown("one of the arguments that it names");
        return emitter_.op("aten::__getitem__", {emit(parts[0]), emit(parts[1])});
      case Syntax::call: return call(parts[0], parts.subspan(1));
      case Syntax::absent:
      case Syntax::keyword:
      case Syntax::slice:
      case Syntax::tuple:
      case Syntax::list:
      case Syntax::dict: break;
    }
    return unknown("its syntax");
  }

 private:
  Term unknown(std::string_view what) {
    emitter_.refuse(
        fmt::format("cannot check what export assumed, {:.300}: braze does not know {:.100}", text_, what));
    return Term::uninitialised(Kind::integer);
  }

  Term constant(const Expression& name) {
    if (name.dotted() == "math.inf" || name.dotted() == "oo" || name.dotted() == "int_oo")
      return Scalar(std::numeric_limits<double>::infinity());
    if (name.dotted() == "math.nan") return Scalar(std::numeric_limits<double>::quiet_NaN());
    if (name.dotted() == "true" || name.dotted() == "false") return Scalar(name.text == "true");
    return unknown(name.text);
  }

  /// Only the side that is chosen is evaluated: the other may divide by zero.
  Term choose(const Term& condition, const std::function<Term()>& yes, const std::function<Term()>& no) {
    return emitter_.branch(condition, [&](bool taken) { return std::vector{taken ? yes() : no()}; })[0];
  }

  Term operation(const std::string& name, Operands operands) {
    const auto later = [&](size_t position) {
      return [this, operands, position] { return emit(operands[position]); };
    };
    if (name == "if") return choose(emit(operands[1]), later(0), later(2));
    if (name != "and" && name != "or")
      return apply(name == "-" && operands.size() == 1 ? "neg" : name, operands);
    const Term first = emit(operands[0]);
    const auto same = [&] { return Term(first); };
    return name == "and" ? choose(first, later(1), same) : choose(first, same, later(1));
  }

  Term call(const Expression& callee, Operands operands) {
    const std::string& name = callee.text;
    if (callee.form == Syntax::attribute && callee.parts[0].form != Syntax::name) {
      const bool is_known = name == "size" || name == "stride" || name == "item";
      return is_known && operands.empty() ? emitter_.op("aten::" + name, {emit(callee.parts[0])})
                                          : unknown(name + "()");
    }
    if (name == "Float" && !operands.empty() && operands[0].value.kind() == Kind::string)
      return emitter_.op("aten::Float", {operands[0].value});
    if (name == "Symbol" && !operands.empty() && operands[0].value.kind() == Kind::string)
      return unknown("the value of " + operands[0].value.string());
    if (operands.size() == 1 && (name == "Integer" || name == "Identity" || name == "___as_tensor"))
      return emit(operands[0]);
    if (operands.size() == 1 && (name == "round" || name == "RoundToInt"))
      return emitter_.op("aten::Int", {emitter_.op("aten::round", {emit(operands[0])})});
    if (operands.size() == 1 && name == "TruncToFloat")
      return emitter_.op("aten::Float", {apply("trunc", operands)});
    if (operands.size() == 3 && name == "ModularIndexing")
      return emitter_.op("aten::remainder", {apply("//", operands.first(2)), emit(operands[2])});
    if (name == "Piecewise") return piecewise(operands);
    return apply(name, operands);
  }

  /// Of `ExprCondPair(value, condition)`s, the value of the first whose condition holds.
  Term piecewise(Operands pairs) {
    constexpr size_t most_cases = 64;
    if (pairs.empty() || pairs.size() > most_cases || pairs[0].parts.size() != 3)
      return unknown("these cases");
    const auto value = [&] { return emit(pairs[0].parts[1]); };
    if (pairs.size() == 1) return value();
    return choose(emit(pairs[0].parts[2]), value, [&] { return piecewise(pairs.subspan(1)); });
  }

  Term apply(const std::string& name, Operands operands) {
    const std::string kind = size_op(name);
    if (kind.empty() || operands.empty()) return unknown(name);
    Call call;
    for (const Expression& operand : operands) {
      call.positional.push_back(emit(operand));
      if (call.positional.size() == 2 && is_associative(kind)) call.positional = {emitter_.op(kind, call)};
    }
    return is_associative(kind) ? call.positional[0] : emitter_.op(kind, std::move(call));
  }

  Emitter& emitter_;
  const FindVariable& find_;
  const std::string& text_;
};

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

void SizeChecks::check_range(const Size& size, const Json& range) {
  const auto check = [&](const std::string& comparison, int64_t bound, std::string_view words) {
    const std::string pattern =
        fmt::format("{} is {{}}, but was exported for at {} {}", size.what, words, bound);
    const Term message = emitter_.op("aten::format", {Datum(pattern), size.value});
    emitter_.require(emitter_.op(comparison, {size.value, Scalar(bound)}), message);
  };
  const Json &least = range.at("min_val"), &most = range.at("max_val");
  // Export assumes that every size is at least 2, and then lets 0 and 1 through.
  if (!least.is_null() && integer(least) > 2) check("aten::ge", integer(least), "least");
  if (!most.is_null()) check("aten::le", integer(most), "most");
}

void SizeChecks::check(const Json& program, const ArgumentTree& arguments,
                       const std::vector<SsaValue*>& inputs) {
  const FindVariable find = [&](const Expression& part) { return symbol(part); };
  for (const auto& [size, formula, rule] : dependents_) {
    const Term wanted = FormulaEmitter(emitter_, find, fmt::format("that {} is {}", size.what, formula))
                            .emit(parse_formula(formula));
    const std::string pattern =
        fmt::format("{} is {{}}, but was exported as {}, which is {{}}", size.what, rule);
    const Term message = emitter_.op("aten::format", {Datum(pattern), size.value, wanted});
    emitter_.require(emitter_.op("aten::eq", {size.value, wanted}), message);
  }

  const Json& ranges = program.at("range_constraints");
  for (const auto& [name, size] : symbols_)
    if (ranges.contains(name)) check_range(size, ranges.at(name));
  for (const auto& [text, range] : ranges.items()) {
    // A symbol that is no size of an argument comes from data, and the program's own nodes assert its range.
    const Expression formula = parse_formula(text);
    if (symbols_.contains(text) || !has_symbols_of(formula)) continue;
    check_range({FormulaEmitter(emitter_, find, "the range of " + text).emit(formula), "the size " + text},
                range);
  }

  if (!program.contains("guards_code")) return;
  const auto argument = [&](const Expression& part) -> std::optional<Term> {
    const std::optional<size_t> position = arguments.position_of(part);
    return position && *position < inputs.size() ? std::optional<Term>(inputs[*position]) : std::nullopt;
  };
  for (const Json& guard : array(program.at("guards_code"))) {
    const auto code = guard.get<std::string>();
    emitter_.require(FormulaEmitter(emitter_, argument, code).emit(parse_formula(code)),
                     Datum("the program was exported on the assumption that " + code));
  }
}

std::string size_op(std::string_view name) {
  static const std::map<std::string_view, std::vector<std::string_view>> spellings{
      {"aten::add", {"add", "+", "Add"}},
      {"aten::sub", {"sub", "-"}},
      {"aten::mul", {"mul", "*", "Mul"}},
      {"aten::div", {"truediv", "/", "IntTrueDiv", "FloatTrueDiv", "Rational"}},
      {"aten::floordiv", {"floordiv", "//", "FloorDiv", "CleanDiv"}},
      {"aten::remainder", {"mod", "%", "Mod", "PythonMod"}},
      {"braze::power", {"pow", "**", "Pow", "PowByNatural", "FloatPow"}},
      {"aten::neg", {"neg"}},
      {"aten::eq", {"eq", "==", "Eq", "Equality"}},
      {"aten::ne", {"ne", "!=", "Ne", "Unequality"}},
      {"aten::lt", {"lt", "<", "StrictLessThan"}},
      {"aten::le", {"le", "<=", "LessThan"}},
      {"aten::gt", {"gt", ">", "StrictGreaterThan"}},
      {"aten::ge", {"ge", ">=", "GreaterThan"}},
      {"aten::__and__", {"and_", "&", "And", "bitwise_and"}},
      {"aten::__or__", {"or_", "|", "Or", "bitwise_or"}},
      {"aten::__xor__", {"xor", "^", "Xor", "bitwise_xor"}},
      {"aten::__not__", {"sym_not", "not", "Not"}},
      {"aten::__lshift__", {"lshift", "<<"}},
      {"aten::__rshift__", {"rshift", ">>"}},
      {"aten::Int", {"trunc", "sym_int", "int", "TruncToInt", "cast_symbool_to_symint_guardless"}},
      {"aten::Float", {"sym_float", "float", "ToFloat"}},
      {"aten::floor", {"floor", "FloorToInt"}},
      {"aten::ceil", {"ceil", "ceiling", "CeilToInt"}},
      {"aten::sqrt", {"sqrt", "sym_sqrt", "_sym_sqrt"}},
      {"aten::item", {"pos"}},
      {"prim::abs", {"abs", "Abs"}},
      {"prim::max", {"sym_max", "max", "Max"}},
      {"prim::min", {"sym_min", "min", "Min"}},
      {"braze::round_decimal", {"round", "RoundDecimal"}},
      {"braze::dense_indicator", {"IsNonOverlappingAndDenseIndicator"}},
      {"braze::choose", {"sym_ite", "Where", "ITE"}}};
  for (const std::string_view prefix : {"OpaqueUnaryFn_", "BitwiseFn_"})
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  for (const auto& [kind, names] : spellings)
    if (std::ranges::count(names, name)) return std::string(kind);
  for (const std::string_view same : {"exp", "log", "log2", "sin", "cos", "tan", "asin", "acos", "atan",
                                      "sinh", "cosh", "tanh", "asinh", "isnan"})
    if (same == name) return fmt::format("aten::{}", name);
  return {};
}

}  // namespace braze::detail::torch
