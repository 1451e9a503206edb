#pragma once

#include <braze/tensor.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace braze {

/// An argument or a result whose type is only known at run time, as those of a loaded graph are.
class BRAZE_API Value {
 public:
  enum class Kind : uint8_t { none, boolean, integer, real, string, tensor, list, tuple };

  Value() = default;
  Value(std::nullopt_t) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Value(T number) {
    if constexpr (std::is_floating_point_v<T>) {
      kind_ = Kind::real;
      real_ = static_cast<double>(number);
    } else {
      kind_ = std::is_same_v<T, bool> ? Kind::boolean : Kind::integer;
      integer_ = static_cast<int64_t>(number);
    }
  }
  Value(std::string text) : kind_(Kind::string), text_(std::move(text)) {}
  Value(const char* text) : Value(std::string(text)) {}
  Value(Tensor tensor) : kind_(Kind::tensor), tensor_(std::move(tensor)) {}
  /// A list.
  template <class T>
    requires std::is_constructible_v<Value, const T&>
  Value(const std::vector<T>& items) : kind_(Kind::list), items_(items.begin(), items.end()) {}
  static Value tuple(std::vector<Value> items);

  Kind kind() const { return kind_; }

  /// Each throws an Error if the value is of another kind. An int or a bool also reads as a wider number.
  const Tensor& tensor() const&;
  operator Tensor() const { return tensor(); }
  bool to_bool() const;
  int64_t to_int() const;
  double to_double() const;
  const std::string& string() const&;
  /// Of a list or a tuple.
  const std::vector<Value>& items() const&;
  const Value& operator[](size_t index) const&;
  /// A temporary gives copies, so `for (const Value& item : model(x).items())` is safe.
  Tensor tensor() const&& { return tensor(); }
  std::string string() const&& { return string(); }
  std::vector<Value> items() const&& { return items(); }
  Value operator[](size_t index) const&& { return (*this)[index]; }

  /// Everything in this value that is not a list or a tuple, depth first.
  std::vector<Value> flatten() const;
  /// Python's `str`, in which a tensor shows only its type.
  std::string summary() const;

 private:
  Kind kind_ = Kind::none;
  int64_t integer_ = 0;
  double real_ = 0;
  Tensor tensor_;
  std::string text_;
  std::vector<Value> items_;
};

}  // namespace braze
