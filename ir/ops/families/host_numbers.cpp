// Python's arithmetic on ints, floats and bools. A result's kind never depends on the operands' values.

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <compare>

#include "ir/ops/registry.h"

namespace braze::detail {
namespace {

/// The pointwise primitives that are also functions from a number to a float.
constexpr std::string_view real_functions[] = {"acos", "asin",  "asinh", "atan",  "cos",   "cosh", "erf",
                                               "exp",  "expm1", "log",   "log10", "log1p", "log2", "round",
                                               "sin",  "sinh",  "sqrt",  "tan",   "tanh"};

double real(const Datum& x) { return x.number().to_double(); }
int64_t integer(const Datum& x) { return x.number().to_int(); }
bool any_floating(Data x) { return x[0].number().is_floating() || x.back().number().is_floating(); }

[[noreturn]] void overflow() { fail("the result does not fit in a 64-bit int"); }

int64_t to_int(Scalar x) {
  const bool fits = !x.is_floating() || (x.to_double() >= -0x1p63 && x.to_double() < 0x1p63);
  if (!fits) fail("cannot convert {} to an int", to_string(x));
  return x.to_int();
}

int64_t plus(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) overflow();
  return a;
}

int64_t minus(int64_t a, int64_t b) {
  if (__builtin_sub_overflow(a, b, &a)) overflow();
  return a;
}

int64_t times(int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) overflow();
  return a;
}

template <class OnReals, int64_t (*on_ints)(int64_t, int64_t)>
Datum arithmetic(Data x) {
  return any_floating(x) ? Scalar(OnReals()(real(x[0]), real(x[1])))
                         : Scalar(on_ints(integer(x[0]), integer(x[1])));
}

Datum neg(Data x) { return any_floating(x) ? Scalar(-real(x[0])) : Scalar(minus(0, integer(x[0]))); }

Datum absolute(Data x) {
  if (any_floating(x)) return Scalar(std::fabs(real(x[0])));
  return integer(x[0]) < 0 ? neg(x) : Scalar(integer(x[0]));
}

double divisor(const Datum& x) {
  if (real(x) == 0) fail("division by zero");
  return real(x);
}

Datum floor_divide(Data x) {
  const double by = divisor(x[1]);
  if (any_floating(x)) return Scalar(std::floor(real(x[0]) / by));
  const int64_t a = integer(x[0]), b = integer(x[1]);
  if (b == -1) return Scalar(minus(0, a));
  return Scalar(a / b - (a % b != 0 && (a < 0) != (b < 0)));
}

template <class T>
Datum with_sign_of_divisor(T rest, T by) {
  return Scalar(rest != 0 && (rest < 0) != (by < 0) ? rest + by : rest);
}

Datum modulo(Data x) {
  const double by = divisor(x[1]);
  if (any_floating(x)) return with_sign_of_divisor(std::fmod(real(x[0]), by), by);
  const int64_t b = integer(x[1]);
  return with_sign_of_divisor(b == -1 ? 0 : integer(x[0]) % b, b);
}

std::partial_ordering order(const Datum& a, const Datum& b) {
  if (a.number().is_floating() || b.number().is_floating()) return real(a) <=> real(b);
  return integer(a) <=> integer(b);
}

/// The least or greatest of numbers: a float if any of them is one.
Datum extreme(Data numbers, std::partial_ordering better) {
  if (numbers.empty()) fail("needs at least one number");
  const Datum* best = &numbers[0];
  bool floating = false;
  for (const Datum& number : numbers) {
    if (order(number, *best) == better) best = &number;
    floating |= number.number().is_floating();
  }
  return floating ? Scalar(real(*best)) : *best;
}

template <class Op>
Datum bitwise(Data x) {
  if (any_floating(x)) fail("needs ints or bools, but got a float");
  const int64_t bits = Op()(integer(x[0]), integer(x[1]));
  return x[0].kind() == Kind::boolean && x[1].kind() == Kind::boolean ? Scalar(bits != 0) : Scalar(bits);
}

int64_t shift_count(const Datum& x) {
  if (integer(x) < 0) fail("cannot shift by {}", integer(x));
  return std::min<int64_t>(integer(x), 63);
}

int64_t shift_left(Data x) {
  int64_t value = integer(x[0]);
  for (int64_t count = shift_count(x[1]); count > 0; --count) value = times(value, 2);
  return value;
}

int64_t range_length(Data x) {
  const int64_t step = integer(x[2]);
  if (step == 0) fail("the step of a range cannot be zero");
  const int64_t span = minus(integer(x[1]), integer(x[0]));
  if (span == 0 || (span < 0) != (step < 0)) return 0;
  return plus((span < 0 ? span + 1 : span - 1) / step, 1);
}

/// A number, or a tensor's only element.
Scalar item(const Datum& x) {
  if (!x.is_tensor()) return x.number();
  const TensorType& type = x.tensor()->type();
  if (type.numel() != 1) fail("needs a tensor of one element, but got {}", to_string(type));
  return x.tensor()->item();
}

/// For `float("inf")`, which is how TorchScript spells infinity.
double parse_float(Data x) {
  const std::string& text = x[0].string();
  const char* end = text.data() + text.size();
  double value = 0;
  const auto [stop, error] = std::from_chars(text.data() + text.starts_with('+'), end, value);
  if (stop != end || error != std::errc()) fail("cannot read '{}' as a float", text);
  return value;
}

/// Python's `round(x, digits)`, which rounds the exact binary value, as printing does.
Scalar round_decimal(Data x) {
  constexpr int64_t most_digits = 400;
  const int64_t digits = std::clamp(integer(x[1]), -most_digits, most_digits);
  const bool is_real = x[0].number().is_floating();
  if (digits >= 0)
    return is_real ? Scalar(parse_float(std::array{Datum(fmt::format("{:.{}f}", real(x[0]), digits))}))
                   : x[0].number();
  const double unit = std::pow(10.0, std::min<double>(static_cast<double>(-digits), 308));
  const Scalar rounded = std::nearbyint(real(x[0]) / unit) * unit;
  return is_real ? rounded : Scalar(to_int(rounded));
}

/// Of sizes followed by as many strides: 1 if the elements have no gap and no overlap, and else 0.
int64_t dense_indicator(Data x) {
  if (x.size() % 2 != 0) fail("needs as many strides as sizes, but got {} numbers", x.size());
  Shape sizes, strides;
  for (const Datum& number : x) (sizes.size() < x.size() / 2 ? sizes : strides).push_back(integer(number));
  check_sizes(sizes);
  return is_dense(sizes, strides) ? 1 : 0;
}

}  // namespace

void add_host_numbers(Registry& table) {
  table.host("aten::add(Scalar a, Scalar b)", arithmetic<std::plus<>, plus>);
  table.host("aten::sub(Scalar a, Scalar b)", arithmetic<std::minus<>, minus>);
  table.host("aten::mul(Scalar a, Scalar b)", arithmetic<std::multiplies<>, times>);
  table.host("aten::div(Scalar a, Scalar b)", [](Data x) { return real(x[0]) / divisor(x[1]); });
  table.host("aten::floordiv(Scalar a, Scalar b)", floor_divide);
  table.host("aten::remainder(Scalar a, Scalar b)", modulo);
  table.host("aten::neg(Scalar a)", neg);
  table.host("prim::abs(Scalar a)", absolute);
  table.host("aten::__and__(Scalar a, Scalar b)", bitwise<std::bit_and<>>);
  table.host("aten::__or__(Scalar a, Scalar b)", bitwise<std::bit_or<>>);
  table.host("aten::__xor__(Scalar a, Scalar b)", bitwise<std::bit_xor<>>);
  table.host("aten::__not__(Scalar a)", [](Data x) { return !x[0].number().to_bool(); });
  table.host("aten::__lshift__(int a, int b)", shift_left);
  table.host("aten::__rshift__(int a, int b)", [](Data x) { return integer(x[0]) >> shift_count(x[1]); });
  table.host("aten::__range_length(int lo, int hi, int step)", range_length);
  table.host("aten::__derive_index(Scalar index, Scalar start, Scalar step)",
             [](Data x) { return plus(integer(x[1]), times(integer(x[0]), integer(x[2]))); });
  table.host("braze::dense_indicator(Any... sizes_and_strides)", dense_indicator);

  const auto convert = [&](std::string_view name, auto function) {
    table.host(fmt::format("{}(Scalar a)", name), function);
    table.host(fmt::format("{}(Item a)", name), function);
  };
  convert("aten::Int", [](Data x) { return to_int(item(x[0])); });
  convert("aten::Float", [](Data x) { return item(x[0]).to_double(); });
  convert("aten::Bool", [](Data x) { return item(x[0]).to_bool(); });
  convert("aten::item", [](Data x) { return item(x[0]); });
  table.alias("aten::IntImplicit", "aten::Int");
  table.alias("aten::FloatImplicit", "aten::Float");
  table.host("aten::Float(str a)", parse_float);
  table.alias("aten::is_nonzero", "aten::Bool");
  table.alias("aten::ScalarImplicit", "aten::item");

  table.host("aten::eq(Scalar a, Scalar b)", [](Data x) { return std::is_eq(order(x[0], x[1])); });
  table.host("aten::ne(Scalar a, Scalar b)", [](Data x) { return std::is_neq(order(x[0], x[1])); });
  table.host("aten::lt(Scalar a, Scalar b)", [](Data x) { return std::is_lt(order(x[0], x[1])); });
  table.host("aten::le(Scalar a, Scalar b)", [](Data x) { return std::is_lteq(order(x[0], x[1])); });
  table.host("aten::gt(Scalar a, Scalar b)", [](Data x) { return std::is_gt(order(x[0], x[1])); });
  table.host("aten::ge(Scalar a, Scalar b)", [](Data x) { return std::is_gteq(order(x[0], x[1])); });
  table.host("prim::min(Scalar a, Scalar b)", [](Data x) { return extreme(x, std::partial_ordering::less); });
  table.host("prim::max(Scalar a, Scalar b)",
             [](Data x) { return extreme(x, std::partial_ordering::greater); });
  table.host("prim::min(List self)",
             [](Data x) { return extreme(x[0].items(), std::partial_ordering::less); });
  table.host("prim::max(List self)",
             [](Data x) { return extreme(x[0].items(), std::partial_ordering::greater); });

  for (const PointwiseRow& op : pointwise_rows())
    if (std::ranges::count(real_functions, op.stem()) > 0)
      table.host(fmt::format("{}(Scalar a)", op.name),
                 [&op](Data x) { return op.meaning.unary(real(x[0])); });
  table.host("aten::fabs(Scalar a)", [](Data x) { return std::fabs(real(x[0])); });
  table.host("aten::log(Scalar a, Scalar base)",
             [](Data x) { return std::log(real(x[0])) / std::log(real(x[1])); });
  table.host("aten::atan2(Scalar a, Scalar b)", [](Data x) { return std::atan2(real(x[0]), real(x[1])); });
  table.host("aten::isfinite(Scalar a)", [](Data x) { return std::isfinite(real(x[0])); });
  table.host("aten::isnan(Scalar a)", [](Data x) { return std::isnan(real(x[0])); });
  table.host("aten::isinf(Scalar a)", [](Data x) { return std::isinf(real(x[0])); });
  table.host("braze::round_decimal(Scalar a, int digits)", round_decimal);
  table.host("aten::floor(Scalar a)",
             [](Data x) { return any_floating(x) ? to_int(std::floor(real(x[0]))) : integer(x[0]); });
  table.host("aten::ceil(Scalar a)",
             [](Data x) { return any_floating(x) ? to_int(std::ceil(real(x[0]))) : integer(x[0]); });
  // TorchScript's ** gives a float for ints too.
  table.host("aten::pow(Scalar a, Scalar b)", [](Data x) {
    if (real(x[0]) == 0 && real(x[1]) < 0) fail("cannot raise zero to a negative power");
    return std::pow(real(x[0]), real(x[1]));
  });
}

}  // namespace braze::detail
