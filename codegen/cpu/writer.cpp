#include "codegen/cpu/writer.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "ir/base/error.h"

namespace braze::detail::cpu {
namespace {

struct ElementRow {
  std::string_view text, suffix;
  int bits;
};

const ElementRow& row_of(Element element) {
  static constexpr ElementRow rows[] = {{"i1", "i1", 1},      {"i8", "i8", 8},       {"i16", "i16", 16},
                                        {"i32", "i32", 32},   {"i64", "i64", 64},    {"half", "f16", 16},
                                        {"float", "f32", 32}, {"double", "f64", 64}, {"ptr", "p0", 64}};
  return rows[static_cast<int>(element)];
}

// LLVM reads a float as a double, which must hold the float's exact value and have a point in it.
std::string literal(Element element, const Scalar& value) {
  if (element == Element::i1) return value.to_bool() ? "true" : "false";
  if (!is_real(element)) {
    const int unused = 64 - bits_of(element);
    return std::to_string(value.to_int() << unused >> unused);
  }
  const double number = value.to(element == Element::f32 ? DType::f32 : DType::f64).to_double();
  if (!std::isfinite(number)) return fmt::format("0x{:016X}", std::bit_cast<uint64_t>(number));
  std::string text = fmt::format("{}", number);
  if (text.find('.') == std::string::npos) text.insert(std::min(text.find('e'), text.size()), ".0");
  return text;
}

/// With one allocation, which matters: printing is much of the time that a kernel from the disk cache takes.
std::string joined(std::initializer_list<std::string_view> pieces) {
  size_t length = 0;
  for (const std::string_view piece : pieces) length += piece.size();
  std::string text;
  text.reserve(length);
  for (const std::string_view piece : pieces) text += piece;
  return text;
}

// LLVM aligns the stack for wide vectors only if it has a frame pointer. Otherwise their spills straddle
// cache lines, and in some threads a page, which can nearly halve a kernel's speed.
std::string_view attributes(Isa isa) {
  switch (isa) {
    case Isa::generic:
    case Isa::neon: return "";
    case Isa::sse2: return R"( "target-cpu"="x86-64" "target-features"="")";
    case Isa::avx2: return R"( "target-cpu"="x86-64-v3" "target-features"="" "frame-pointer"="all")";
    case Isa::avx512:
      return R"( "target-cpu"="x86-64-v4" "target-features"="" "prefer-vector-width"="512")"
             R"( "frame-pointer"="all")";
  }
  bug("unknown instruction set");
}

const Reg& last_typed(const Regs& operands) {
  const auto found = std::find_if(operands.rbegin(), operands.rend(), [](const Reg& r) { return r.writer; });
  if (found == operands.rend()) bug("an instruction has no typed operand");
  return *found;
}

/// Gives bare numbers their type, and all operands the same lanes and parts.
Element unify(Regs& operands) {
  Writer& w = *last_typed(operands).writer;
  const Element element = last_typed(operands).type.element;
  int lanes = 1, parts = 1;
  for (const Reg& operand : operands) {
    lanes = std::max(lanes, operand.type.lanes);
    parts = std::max(parts, operand.count());
  }
  for (Reg& operand : operands) {
    operand = w.broadcast(operand ? operand : w.constant(element, operand.constant.value()), lanes, parts);
  }
  return element;
}

Reg binary(std::string_view real, std::string_view integer, const Reg& a, const Reg& b,
           std::optional<Element> result = {}) {
  return map(joined({is_real((a ? a : b).type.element) ? real : integer, " #0, $1"}), {a, b}, result);
}

}  // namespace

int bits_of(Element element) { return row_of(element).bits; }

std::string RegType::text() const {
  return lanes == 1 ? std::string(row_of(element).text)
                    : joined({"<", std::to_string(lanes), " x ", row_of(element).text, ">"});
}

std::string RegType::suffix() const {
  return lanes == 1 ? std::string(row_of(element).suffix)
                    : fmt::format("v{}{}", lanes, row_of(element).suffix);
}

Reg Reg::part(int index) const {
  Reg one(*writer, type, {parts[parts.size() == 1 ? 0 : index]});
  one.constant = constant;
  return one;
}

void Writer::define(const std::string& header, const std::function<void()>& body) {
  if (!defined_.insert(header).second) return;
  OpenFunction outer = std::exchange(function_, {});
  body();
  std::string text = fmt::format("define {} #0 {{\nentry:\n{}", header, function_.entry);
  for (const std::string& line : function_.lines) text += line;
  definitions_.insert(0, text + "}\n\n");
  function_ = std::move(outer);
}

std::string Writer::finish() const {
  std::string text = definitions_;
  for (const std::string& declaration : declarations_) text += declaration;
  return text +
         fmt::format("\nattributes #0 = {{ nounwind{} }}\n!0 = !{{i32 1}}\n", attributes(processor_.isa));
}

Reg Writer::constant(Element element, Scalar value) {
  Reg reg = named(element, literal(element, value));
  reg.constant = value;
  return reg;
}

Reg Writer::constants(Element element, const std::vector<int64_t>& lanes) {
  if (lanes.size() == 1) return constant(element, lanes[0]);
  std::string list;
  for (int64_t lane : lanes) append_item(list, constant(element, lane).typed());
  return named(element, "<" + list + ">", static_cast<int>(lanes.size()));
}

Reg Writer::broadcast(const Reg& value, int lanes, int parts) {
  Reg wide = value;
  if (value.type.lanes != lanes) {
    wide.type.lanes = lanes;
    const std::string type = wide.type.text();
    const std::string insert = fmt::format("{} poison, {}, i64 0", type, value.typed());
    const std::string spread = fmt::format("{} poison, <{} x i32> zeroinitializer", type, lanes);
    if (!value.constant) {
      const Reg first = pure(wide.type, "insertelement " + insert);
      wide = pure(wide.type, fmt::format("shufflevector {}, {}", first.typed(), spread));
    } else if (value.parts[0] == "0" || value.parts[0] == "0.0" || value.parts[0] == "false") {
      wide.parts = {"zeroinitializer"};
    } else if (processor_.llvm >= 19) {
      wide.parts = {fmt::format("splat ({})", value.typed())};
    } else {
      wide.parts = {fmt::format("shufflevector ({} insertelement ({}), {})", type, insert, spread)};
    }
  }
  if (wide.count() < parts) wide.parts.assign(parts, std::string(wide.parts[0]));
  return wide;
}

std::string Writer::fresh(std::string_view stem) {
  return joined({stem, ".", std::to_string(function_.next++)});
}

void Writer::statement(const std::string& text) {
  function_.lines.push_back(joined({std::string(2 * function_.scopes.size(), ' '), text, "\n"}));
}

Reg Writer::instruction(RegType type, const std::string& text) {
  std::string name = "%" + fresh(function_.stem);
  statement(joined({name, " = ", text}));
  return {*this, type, {std::move(name)}};
}

Reg Writer::pure(RegType type, const std::string& text) {
  for (const auto& scope : function_.scopes) {
    if (const auto found = scope.find(text); found != scope.end()) return {*this, type, {found->second}};
  }
  Reg result = instruction(type, text);
  function_.scopes.back().emplace(text, result.parts[0]);
  return result;
}

Reg Writer::at_entry(Element element, const std::string& name, const std::string& text) {
  if (function_.entry_names.insert(name).second) function_.entry += fmt::format("  %{} = {}\n", name, text);
  return named(element, "%" + name);
}

std::string Writer::call(std::string_view result, std::string_view function, const Regs& arguments) {
  std::string types, values;
  for (const Reg& argument : arguments) {
    append_item(types, argument.type.text());
    append_item(values, argument.typed());
  }
  declarations_.insert(fmt::format("declare {} @{}({})\n", result, function, types));
  return fmt::format("call {} @{}({})", result, function, values);
}

void Writer::start_block(const std::string& label) {
  function_.lines.push_back(std::string(2 * function_.scopes.size() - 2, ' ') + label + ":\n");
  function_.block = label;
}

std::string Writer::nested(const std::string& label, const std::string& next,
                           const std::function<void()>& body) {
  function_.scopes.emplace_back();
  start_block(label);
  body();
  statement("br label %" + next);
  function_.scopes.pop_back();
  return function_.block;
}

Writer::Exit Writer::loop(std::string_view name, const Reg& begin, const Reg& end, int64_t step,
                          const Regs& carried, const std::function<Regs(const Reg&, const Regs&)>& body) {
  const std::string id = fresh(name), before = function_.block;
  const Reg index = named(Element::i64, "%" + id);
  Regs current;
  for (const Reg& initial : carried) {
    current.push_back(
        from_parts(initial.count(), [&](int) { return Reg(*this, initial.type, {"%" + fresh("carried")}); }));
  }

  statement(fmt::format("br label %{}.test", id));
  start_block(id + ".test");
  const size_t phis = function_.lines.size();
  name_after(name);
  statement(fmt::format("br {0}, label %{1}.body, label %{1}.done", (index < end).typed(), id));
  Regs next;
  const std::string last = nested(id + ".body", id + ".test", [&] {
    next = body(index, current);
    name_after(name);
    // The freeze hides the index from LLVM's strength reduction, which would take a third of the
    // compilation and give every address a register of its own.
    next.push_back(map("freeze #0", {index + step}));
  });

  // The phis need the body's results, so they are written last and then moved into place.
  const size_t written = function_.lines.size();
  auto phi = [&](const Reg& value, const Reg& first, const Reg& later) {
    for (int part = 0; part < value.count(); ++part) {
      statement(fmt::format("{} = phi {} [ {}, %{} ], [ {}, %{} ]", value.parts[part], value.type.text(),
                            first.parts[part], before, later.parts[part], last));
    }
  };
  phi(index, begin ? begin : constant(Element::i64, begin.constant.value()), next.back());
  for (size_t i = 0; i < current.size(); ++i) phi(current[i], carried[i], next[i]);
  std::rotate(function_.lines.begin() + phis, function_.lines.begin() + written, function_.lines.end());
  start_block(id + ".done");
  return {index, current};
}

void Writer::loop(std::string_view name, const Reg& begin, const Reg& end, int64_t step,
                  const std::function<void(const Reg&)>& body) {
  loop(name, begin, end, step, {}, [&](const Reg& index, const Regs&) {
    body(index);
    return Regs{};
  });
}

void Writer::branch(const Reg& condition, const std::function<void()>& then,
                    const std::function<void()>& otherwise) {
  const std::string id = fresh("if");
  statement(fmt::format("br {0}, label %{1}.then, label %{1}.{2}", condition.typed(), id,
                        otherwise ? "else" : "end"));
  nested(id + ".then", id + ".end", then);
  if (otherwise) nested(id + ".else", id + ".end", otherwise);
  start_block(id + ".end");
}

Reg Writer::choose(const Reg& condition, const std::function<Reg()>& then, const Reg& otherwise) {
  const std::string skipped = function_.block;
  std::string taken;
  Reg value;
  branch(condition, [&] {
    value = then();
    taken = function_.block;
  });
  return from_parts(value.count(), [&](int part) {
    return instruction(value.type,
                       fmt::format("phi {} [ {}, %{} ], [ {}, %{} ]", value.type.text(), value.parts[part],
                                   taken, otherwise.part(part).parts[0], skipped));
  });
}

Reg operator+(const Reg& a, const Reg& b) { return binary("fadd", "add", a, b); }
Reg operator-(const Reg& a, const Reg& b) { return binary("fsub", "sub", a, b); }
Reg operator*(const Reg& a, const Reg& b) { return binary("fmul", "mul", a, b); }
Reg operator/(const Reg& a, const Reg& b) { return binary("fdiv", "sdiv", a, b); }
Reg operator-(const Reg& x) { return is_real(x.type.element) ? map("fneg #0", {x}) : 0 - x; }
Reg operator&(const Reg& a, const Reg& b) { return map("and #0, $1", {a, b}); }
Reg operator|(const Reg& a, const Reg& b) { return map("or #0, $1", {a, b}); }
Reg operator^(const Reg& a, const Reg& b) { return map("xor #0, $1", {a, b}); }
Reg operator~(const Reg& x) { return x ^ -1; }
Reg operator<<(const Reg& x, int count) { return map("shl #0, $1", {x, count}); }
Reg operator>>(const Reg& x, int count) { return map("ashr #0, $1", {x, count}); }
Reg operator==(const Reg& a, const Reg& b) { return binary("fcmp oeq", "icmp eq", a, b, Element::i1); }
Reg operator!=(const Reg& a, const Reg& b) { return binary("fcmp une", "icmp ne", a, b, Element::i1); }
Reg operator<(const Reg& a, const Reg& b) { return binary("fcmp olt", "icmp slt", a, b, Element::i1); }
Reg operator<=(const Reg& a, const Reg& b) { return binary("fcmp ole", "icmp sle", a, b, Element::i1); }

Reg map(std::string_view pattern, Regs operands, std::optional<Element> result) {
  const Element element = unify(operands);
  const RegType type{result.value_or(element), operands[0].type.lanes};
  return from_parts(operands[0].count(), [&](int part) {
    std::string text;
    text.reserve(96);
    for (size_t i = 0; i < pattern.size(); ++i) {
      const char c = pattern[i];
      if (c != '$' && c != '#') {
        text += c;
      } else if (pattern[++i] == 'T') {
        text += type.text();
      } else {
        const Reg& operand = operands[pattern[i] - '0'];
        if (c == '#') text += operand.type.text() + " ";
        text += operand.parts[part];
      }
    }
    return operands[0].writer->pure(type, text);
  });
}

Reg intrinsic(std::string_view name, Regs operands) {
  unify(operands);
  Writer& w = *operands[0].writer;
  const RegType type = operands[0].type;
  return from_parts(operands[0].count(), [&](int part) {
    Regs arguments;
    for (const Reg& operand : operands) arguments.push_back(operand.part(part));
    return w.pure(type, w.call(type.text(), fmt::format("llvm.{}.{}", name, type.suffix()), arguments));
  });
}

Reg select(const Reg& condition, const Reg& a, const Reg& b) {
  return map("select #0, #1, #2", {condition, a, b});
}

Reg convert(std::string_view opcode, const Reg& x, Element to) {
  return x.type.element == to ? x : map(fmt::format("{} #0 to $T", opcode), {x}, to);
}

Reg any(const Reg& condition) {
  Reg merged = condition.part(0);
  for (int part = 1; part < condition.count(); ++part) merged = merged | condition.part(part);
  if (merged.type.lanes == 1) return merged;
  Writer& writer = *merged.writer;
  return writer.pure({Element::i1},
                     writer.call("i1", "llvm.vector.reduce.or." + merged.type.suffix(), {merged}));
}

Reg pick_lanes(const Reg& a, const Reg& b, const std::vector<int64_t>& picks) {
  Writer& writer = *a.writer;
  const std::string positions = writer.constants(Element::i32, picks).typed();
  if (picks.size() == 1) {
    return writer.pure({a.type.element}, fmt::format("extractelement {}, {}", a.typed(), positions));
  }
  return writer.pure({a.type.element, static_cast<int>(picks.size())},
                     fmt::format("shufflevector {}, {}, {}", a.typed(), b.typed(), positions));
}

Reg pick_lanes(const Reg& a, const std::vector<int64_t>& picks) {
  bool same = picks.size() == a.type.lanes;
  for (size_t i = 0; i < picks.size(); ++i) same = same && picks[i] == i;
  return same ? a : pick_lanes(a, Reg(*a.writer, a.type, {"poison"}), picks);
}

Reg advance(const Reg& pointer, Element element, const Reg& count) {
  if (count.constant && count.constant->to_int() == 0) return pointer;
  Writer& writer = *pointer.writer;
  const Reg index = count ? count : writer.constant(Element::i64, count.constant.value());
  return writer.pure(
      {Element::ptr, index.type.lanes},
      fmt::format("getelementptr {}, {}, {}", row_of(element).text, pointer.typed(), index.typed()));
}

Reg from_parts(int count, const std::function<Reg(int)>& part) {
  Reg whole = part(0);
  for (int i = 1; i < count; ++i) whole.parts.push_back(part(i).parts[0]);
  if (count > 1) whole.constant.reset();
  return whole;
}

}  // namespace braze::detail::cpu
