#pragma once

#include <braze/value.h>

#include <string_view>

namespace braze {

namespace detail {
struct Type;
}

/// What a graph says of an input or a result. A tensor's dtype and sizes may be open, and in graph text they
/// only describe the example that was traced.
class BRAZE_API ValueType {
 public:
  /// `number` is an int, a float or a bool. `opaque` is a module, such as the `%self` of graph text.
  enum class Kind : uint8_t {
    unknown,
    tensor,
    integer,
    real,
    boolean,
    number,
    none,
    string,
    device,
    list,
    tuple,
    optional,
    opaque
  };

  /// An unknown type.
  ValueType();
  /// A contiguous tensor. Throws an Error for impossible sizes.
  ValueType(DType dtype, const Shape& sizes);
  /// The type of a value, with a tensor's dtype and sizes.
  static ValueType of(const Value& value);

  Kind kind() const;
  std::optional<DType> dtype() const;
  /// An open size is -1.
  std::optional<Shape> sizes() const;
  /// A tensor's strides, if they are known and leave neither gaps nor overlaps.
  std::optional<Shape> strides() const;
  /// One for a list or an optional, and any number for a tuple. A dict is a list of (key, value) tuples.
  std::vector<ValueType> elements() const;
  /// As graph text writes it: `Float(2, 3)`, `int[]`.
  std::string text() const;

  /// Reads a value of this type, written as a constant in graph text is: `3`, `[0, 1]`, `{1.5, 2}`, `None`.
  /// A string needs no quotes.
  Value parse(const std::string& text) const;
  /// A file's tensor as a value of this type: itself, the number in it, or the list of the numbers in it.
  /// The Error for one that does not suit reads on from the value's name: `is of type int, but was given
  /// 0.5`.
  Value convert(const Tensor& tensor) const;

 private:
  friend struct detail::api::Access;
  explicit ValueType(const detail::Type& type);

  std::shared_ptr<const detail::Type> type_;
};

/// `f32`, `i64`, `bool`.
BRAZE_API std::string_view dtype_name(DType dtype);
/// The bytes of one element.
BRAZE_API int dtype_size(DType dtype);

}  // namespace braze
