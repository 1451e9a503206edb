#include <braze/expr.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "api/trace/captures.h"
#include "api/trace/trace.h"

namespace braze {
namespace {

using detail::Datum, detail::fail_at, detail::Scalar, detail::api::Digest, detail::api::Trace;

// Whatever traced code does or learns goes through make_step or read_step: see api/trace/steps.h.

template <class Make>
Expr make_step(Digest action, std::span<const Expr> operands, Place place, const Make& make) {
  Trace& trace = Trace::current(place);
  return trace.log().make(action, operands, place, [&] { return make(trace); });
}

template <class Read>
auto read_step(Digest action, Expr operand, Place place, const Read& read) {
  Trace& trace = Trace::current(place);
  return trace.log().read(action, {&operand, 1}, place, [&] { return read(trace); });
}

Expr constant_step(Digest value, const Datum& datum, Place place) {
  return make_step(value, {}, place, [&](Trace& trace) { return trace.constant(datum); });
}

bool is_sequence(Expr expr) {
  return read_step(Digest::of("is_sequence"), expr, {},
                   [&](Trace& trace) { return trace.is_sequence(expr); });
}

int64_t item_count(Expr sequence, Place place) {
  return read_step(Digest::of("count"), sequence, place,
                   [&](Trace& trace) { return std::ssize(trace.items(sequence)); });
}

Expr item_at(Expr sequence, int64_t position) {
  return make_step(Digest::of("item", position), {&sequence, 1}, {},
                   [&](Trace& trace) { return trace.items(sequence)[position]; });
}

detail::SsaValue* tensor_in(Trace& trace, Expr expr) {
  if (!expr.is_tensor())
    fail_at(trace.location(), "expected a tensor, but got {}", to_string(trace.example(expr).type()));
  return trace.value(expr);
}

Scalar number_in(Trace& trace, Expr expr) {
  const Datum example = trace.example(expr);
  if (!example.is_number())
    fail_at(trace.location(), "expected a number, but got {}", to_string(example.type()));
  trace.reliance().on_value(trace.value(expr));
  return example.number();
}

/// `result`, with a 0-dim tensor for each number in it.
Expr with_tensors(Trace& trace, Expr result) {
  if (result.is_none()) return result;
  if (!trace.is_sequence(result)) return result.is_tensor() ? result : op({"prim::NumToTensor", {}}, result);
  std::vector<Expr> items = trace.items(result);
  for (Expr& item : items) item = with_tensors(trace, item);
  return trace.sequence(std::move(items), trace.is_tuple(result));
}

Expr binary(const char* name, const Operand& a, const Operand& b) { return op({name, a.place()}, a, b); }

/// `mirrored` gives the same result with the operands swapped, for a number on the left of a tensor.
Expr binary(const char* name, const char* mirrored, const Operand& a, const Operand& b) {
  Trace::current(a.place());
  return !a.expr().is_tensor() && b.expr().is_tensor() ? binary(mirrored, b, a) : binary(name, a, b);
}

Expr& update(Expr& target, const char* in_place, Expr (*functional)(const Operand&, const Operand&),
             const Operand& other) {
  Trace::current(other.place());
  const Operand left(target, other.place());
  if (!target.is_tensor()) return target = functional(left, other);
  // The variable may be of an outer trace, so it must not be given the result.
  binary(in_place, left, other);
  return target;
}

}  // namespace

Expr::Expr(const Tensor& tensor, Place place) {
  Trace::current(place);
  *this = constant_step(detail::api::note_captured(tensor), detail::api::Access::handle(tensor), place);
}

bool Expr::is_tensor() const {
  return read_step(Digest::of("is_tensor"), *this, {}, [&](Trace& trace) {
    return !trace.is_sequence(*this) && trace.value(*this)->type.is_tensor();
  });
}

DType Expr::dtype(Place place) const {
  return static_cast<DType>(read_step(Digest::of("dtype"), *this, place, [&](Trace& trace) {
    const detail::SsaValue* value = tensor_in(trace, *this);
    trace.reliance().on_type(value);
    return static_cast<int>(value->tensor().dtype);
  }));
}

int64_t Expr::rank(Place place) const {
  return read_step(Digest::of("rank"), *this, place, [&](Trace& trace) {
    const detail::SsaValue* value = tensor_in(trace, *this);
    trace.reliance().on_type(value);
    return value->tensor().rank();
  });
}

int64_t Expr::size(int64_t dim, Place place) const {
  return read_step(Digest::of("size", dim), *this, place, [&](Trace& trace) {
    const detail::SsaValue* value = tensor_in(trace, *this);
    const int64_t rank = value->tensor().rank();
    if (dim < -rank || dim >= rank)
      fail_at(trace.location(), "{} has no dimension {}", detail::to_string(value->tensor()), dim);
    if (dim < 0) dim += rank;
    trace.reliance().on_size(value, dim);
    return value->tensor().sizes[dim];
  });
}

Shape Expr::sizes(Place place) const {
  return read_step(Digest::of("sizes"), *this, place, [&](Trace& trace) {
    const detail::SsaValue* value = tensor_in(trace, *this);
    trace.reliance().on_sizes(value);
    return value->tensor().sizes;
  });
}

int64_t Expr::numel(Place place) const { return detail::numel(sizes(place)); }

int64_t Expr::to_int(Place place) const {
  return read_step(Digest::of("to_int"), *this, place, [&](Trace& trace) {
    const Scalar number = number_in(trace, *this);
    if (number.is_floating())
      fail_at(trace.location(), "expected an int, but got {}", detail::to_string(number));
    return number.to_int();
  });
}

double Expr::to_double(Place place) const {
  return std::bit_cast<double>(read_step(Digest::of("to_double"), *this, place, [&](Trace& trace) {
    return std::bit_cast<uint64_t>(number_in(trace, *this).to_double());
  }));
}

std::vector<Expr> Expr::items(Place place) const {
  std::vector<Expr> all(item_count(*this, place));
  for (int64_t i = 0; i < std::ssize(all); ++i) all[i] = item_at(*this, i);
  return all;
}

Expr Expr::operator[](const Operand& index) const {
  Trace& trace = Trace::current(index.place());
  if (index.expr().is_tensor())
    fail_at(trace.location(),
            "[] takes an int. For a tensor of indices use index_select or gather, and where for a mask");
  if (!is_sequence(*this)) return op({"select", index.place()}, *this, 0, index);
  const int64_t position = index.expr().to_int(index.place()), count = item_count(*this, index.place());
  if (position < -count || position >= count)
    fail_at(trace.location(), "there is no item {} among {}", position, count);
  return item_at(*this, position < 0 ? position + count : position);
}

Expr& Expr::operator+=(const Operand& other) { return update(*this, "add_", operator+, other); }
Expr& Expr::operator-=(const Operand& other) { return update(*this, "sub_", operator-, other); }
Expr& Expr::operator*=(const Operand& other) { return update(*this, "mul_", operator*, other); }
Expr& Expr::operator/=(const Operand& other) { return update(*this, "div_", operator/, other); }

void Operand::set_real(double number) {
  expr_ = constant_step(Digest::of("float", std::bit_cast<uint64_t>(number)), Scalar(number), place_);
}

void Operand::set_integer(int64_t number, bool is_bool) {
  expr_ = constant_step(Digest::of(is_bool ? "bool" : "int", number),
                        is_bool ? Scalar(number != 0) : Scalar(number), place_);
}

Ints::Ints(std::initializer_list<Operand> values) {
  for (const Operand& value : values) items_.push_back(value.expr());
}

Ints::Ints(const Shape& values, Place place) {
  for (const int64_t value : values) items_.push_back(Operand(value, place).expr());
}

Expr operator+(const Operand& a, const Operand& b) { return binary("add", "add", a, b); }
Expr operator-(const Operand& a, const Operand& b) { return binary("sub", "rsub", a, b); }
Expr operator*(const Operand& a, const Operand& b) { return binary("mul", "mul", a, b); }
Expr operator/(const Operand& a, const Operand& b) { return binary("div", a, b); }
Expr operator&(const Operand& a, const Operand& b) { return binary("__and__", a, b); }
Expr operator|(const Operand& a, const Operand& b) { return binary("__or__", a, b); }
Expr operator^(const Operand& a, const Operand& b) { return binary("__xor__", a, b); }
Expr operator==(const Operand& a, const Operand& b) { return binary("eq", "eq", a, b); }
Expr operator!=(const Operand& a, const Operand& b) { return binary("ne", "ne", a, b); }
Expr operator<(const Operand& a, const Operand& b) { return binary("lt", "gt", a, b); }
Expr operator<=(const Operand& a, const Operand& b) { return binary("le", "ge", a, b); }
Expr operator>(const Operand& a, const Operand& b) { return binary("gt", "lt", a, b); }
Expr operator>=(const Operand& a, const Operand& b) { return binary("ge", "le", a, b); }
Expr operator-(const Operand& x) { return op({"neg", x.place()}, x); }
Expr operator~(const Operand& x) { return op({"bitwise_not", x.place()}, x); }

Expr operator!(const Operand& x) {
  Trace::current(x.place());
  return op({x.expr().is_tensor() ? "logical_not" : "__not__", x.place()}, x);
}

namespace detail::api {

Expr record(OpName name, std::span<const Expr> arguments) {
  const bool is_qualified = name.name.find("::") != std::string_view::npos;
  const std::string kind = (is_qualified ? "" : "aten::") + std::string(name.name);
  return make_step(Digest::of("op", kind), arguments, name.place,
                   [&](Trace& trace) { return trace.record(kind, arguments); });
}

Expr record_string(std::string_view text, Place place) {
  return constant_step(Digest::of("string", text), std::string(text), place);
}

Expr record_dtype(DType dtype, Place place) {
  Trace& trace = Trace::current(place);
  if (dtype > DType::f64) fail_at(trace.location(), "{} is not a dtype", static_cast<int>(dtype));
  return Operand(torch_code(dtype), place).expr();
}

Expr record_sequence(std::vector<Expr> items, bool is_tuple, Place place) {
  return make_step(Digest::of(is_tuple ? "tuple" : "list"), items, place,
                   [&](Trace& trace) { return trace.sequence(std::move(items), is_tuple); });
}

int64_t read_int(Expr number, int64_t least, uint64_t most) {
  const int64_t value = number.to_int(Place());
  if (value < least || std::cmp_greater(value, most))
    fail_at(Trace::current().location(), "expected an int from {} to {}, but got {}", least, most, value);
  return value;
}

std::vector<Expr> unpack(Expr tuple, size_t count) {
  Trace& trace = Trace::current();
  std::vector<Expr> items = tuple.items(Place());
  if (items.size() != count) fail_at(trace.location(), "expected {} items, but got {}", count, items.size());
  return items;
}

void check_not_rebound(Expr parameter, Expr given, size_t position) {
  Trace& trace = Trace::current();
  const StepLog::Scope own_code(trace.log(), false);
  const auto is_kept = [&](Expr now, Expr before) {
    return !before.is_tensor() || (now.is_tensor() && trace.value(now) == trace.value(before));
  };
  if (!std::ranges::equal(trace.leaves(parameter), trace.leaves(given), is_kept))
    fail_at(trace.location(),
            "argument {} is taken by reference and rebound, which the caller would not see. Write to its "
            "elements with assign() or +=, or take it by value",
            position);
}

Expr as_result(Expr result) {
  return make_step(Digest::of("result"), {&result, 1}, {},
                   [&](Trace& trace) { return with_tensors(trace, result); });
}

}  // namespace detail::api
}  // namespace braze
