#pragma once

#include <braze/tensor.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace braze {

/// A place in the caller's source. As a default argument, here() is the place of the call.
class Place {
 public:
  /// Nowhere.
  constexpr Place() = default;
  static constexpr Place here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    Place place;
    place.file = file;
    place.line = line;
    return place;
  }

  const char* file = nullptr;
  int line = 0;
};

class Operand;

/// A value inside a function that is being traced: a tensor or a number that each call supplies or computes,
/// or a list of them. It has no data; ops on it are recorded. It is valid on one thread, until the trace
/// ends.
class BRAZE_API Expr {
 public:
  /// None, as for an op's optional argument.
  Expr() = default;
  /// A tensor from outside. The function refers to it, so it sees later writes, and may write to it.
  Expr(const Tensor& tensor, Place place = Place::here());
  Expr(const Expr&) = default;
  /// Rebinds a variable, and writes nothing. So `x[0] = y` does not compile: it is `assign(x[0], y)`.
  Expr& operator=(const Expr&) & = default;

  bool is_none() const { return trace_ == 0; }
  bool is_tensor() const;

  /// What is read here holds for every call that uses this trace: a call for which it would differ is traced
  /// again. `dim` may count from the end.
  DType dtype(Place place = Place::here()) const;
  int64_t rank(Place place = Place::here()) const;
  int64_t size(int64_t dim, Place place = Place::here()) const;
  Shape sizes(Place place = Place::here()) const;
  int64_t numel(Place place = Place::here()) const;
  /// The value of a number.
  int64_t to_int(Place place = Place::here()) const;
  double to_double(Place place = Place::here()) const;
  /// The items of a list or a tuple.
  std::vector<Expr> items(Place place = Place::here()) const;

  /// An item of a list or a tuple, or a view of a tensor at one position of its first dimension.
  Expr operator[](const Operand& index) const;

  /// On a tensor these write to its elements, which every copy and view of it shows, as in PyTorch.
  Expr& operator+=(const Operand& other);
  Expr& operator-=(const Operand& other);
  Expr& operator*=(const Operand& other);
  Expr& operator/=(const Operand& other);

 private:
  friend struct detail::api::Access;
  uint64_t trace_ = 0;
  uint32_t index_ = 0;
  uint32_t step_ = 0;  ///< Which step of the traced code gave it.
};

/// Anything that an op takes, and the place where it was written, for errors.
class BRAZE_API Operand {
 public:
  Operand(Expr expr, Place place = Place::here()) : expr_(expr), place_(place) {}
  Operand(const Tensor& tensor, Place place = Place::here()) : expr_(tensor, place), place_(place) {}
  Operand(std::nullopt_t, Place place = Place::here()) : place_(place) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number, Place place = Place::here()) : place_(place) {
    if constexpr (std::is_floating_point_v<T>)
      set_real(static_cast<double>(number));
    else
      set_integer(static_cast<int64_t>(number), std::is_same_v<T, bool>);
  }

  Expr expr() const { return expr_; }
  Place place() const { return place_; }

 private:
  void set_real(double number);
  void set_integer(int64_t number, bool is_bool);

  Expr expr_;
  Place place_;
};

/// Dimensions or sizes: one int or several. Each may be an Expr, such as size(x, 0).
class BRAZE_API Ints {
 public:
  Ints() = default;
  template <class T>
    requires std::is_integral_v<T> || std::is_same_v<T, Expr>
  Ints(T value, Place place = Place::here()) : items_(1, Operand(value, place).expr()) {}
  Ints(std::initializer_list<Operand> values);
  Ints(const Shape& values, Place place = Place::here());

  const std::vector<Expr>& items() const { return items_; }

 private:
  std::vector<Expr> items_;
};

/// An op's name, and the place where it was written. `relu` is short for `aten::relu`.
struct OpName {
  OpName(const char* text, Place where = Place::here()) : name(text), place(where) {}
  OpName(const std::string& text, Place where = Place::here()) : name(text), place(where) {}

  std::string_view name;
  Place place;
};

namespace detail::api {

// These hide the library's own classes of the same names.
using braze::Device, braze::Expr, braze::Operand, braze::Place, braze::Shape, braze::Tensor;

BRAZE_API Expr record(OpName name, std::span<const Expr> arguments);
BRAZE_API Expr record_string(std::string_view text, Place place);
BRAZE_API Expr record_dtype(DType dtype, Place place);
BRAZE_API Expr record_sequence(std::vector<Expr> items, bool is_tuple, Place place);

template <class T>
inline constexpr bool is_vector = false;
template <class T>
inline constexpr bool is_vector<std::vector<T>> = true;
template <class T>
inline constexpr bool is_optional = false;
template <class T>
inline constexpr bool is_optional<std::optional<T>> = true;
/// A std::tuple, pair or array.
template <class T>
concept TupleLike = requires { std::tuple_size<T>::value; };

/// `value` as an Expr of the function that is being traced.
template <class T>
Expr lift(const T& value, Place place) {
  if constexpr (std::is_same_v<T, Operand>) {
    return value.expr();
  } else if constexpr (std::is_same_v<T, Ints>) {
    return record_sequence(value.items(), false, place);
  } else if constexpr (std::is_same_v<T, DType>) {
    return record_dtype(value, place);
  } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
    return record_string(value, place);
  } else if constexpr (is_optional<T>) {
    return value ? lift(*value, place) : Expr();
  } else if constexpr (is_vector<T>) {
    std::vector<Expr> items;
    for (const typename T::value_type& item : value) items.push_back(lift(item, place));
    return record_sequence(std::move(items), false, place);
  } else if constexpr (TupleLike<T>) {
    return std::apply(
        [&](const auto&... item) { return record_sequence({lift(item, place)...}, true, place); }, value);
  } else {
    return Operand(value, place).expr();
  }
}

}  // namespace detail::api

/// Any op in docs/ops.md, by name. An argument is an Expr, a Tensor, a number, a string, a DType,
/// std::nullopt, or a std::vector of those. Several results come as one Expr that has items().
template <class... Arguments>
Expr op(OpName name, const Arguments&... arguments) {
  const std::vector<Expr> lifted{detail::api::lift(arguments, name.place)...};
  return detail::api::record(name, lifted);
}

/// As op(), for arguments whose number is only known at run time.
inline Expr apply_op(OpName name, std::span<const Expr> arguments) {
  return detail::api::record(name, arguments);
}

// Operators work on tensors and numbers, with PyTorch's broadcasting and type promotion. `/` never truncates.
BRAZE_API Expr operator+(const Operand& a, const Operand& b);
BRAZE_API Expr operator-(const Operand& a, const Operand& b);
BRAZE_API Expr operator*(const Operand& a, const Operand& b);
BRAZE_API Expr operator/(const Operand& a, const Operand& b);
BRAZE_API Expr operator&(const Operand& a, const Operand& b);
BRAZE_API Expr operator|(const Operand& a, const Operand& b);
BRAZE_API Expr operator^(const Operand& a, const Operand& b);
BRAZE_API Expr operator==(const Operand& a, const Operand& b);
BRAZE_API Expr operator!=(const Operand& a, const Operand& b);
BRAZE_API Expr operator<(const Operand& a, const Operand& b);
BRAZE_API Expr operator<=(const Operand& a, const Operand& b);
BRAZE_API Expr operator>(const Operand& a, const Operand& b);
BRAZE_API Expr operator>=(const Operand& a, const Operand& b);
BRAZE_API Expr operator-(const Operand& x);
BRAZE_API Expr operator!(const Operand& x);
BRAZE_API Expr operator~(const Operand& x);

}  // namespace braze
