#pragma once

#include <string>
#include <vector>

#include "ir/base/dtype.h"
#include "ir/base/shape.h"

namespace braze::detail {

/// A tensor's dtype and layout. In a graph, the strides are those that eager PyTorch would give.
struct TensorType {
  DType dtype = DType::f32;
  Shape sizes;
  Shape strides;

  static TensorType contiguous(DType dtype, Shape sizes);

  int64_t rank() const { return static_cast<int64_t>(sizes.size()); }
  int64_t numel() const { return detail::numel(sizes); }
  int64_t bytes() const { return numel() * size_of(dtype); }
  bool is_contiguous() const { return detail::is_contiguous(sizes, strides); }
  bool operator==(const TensorType&) const = default;
};

/// `Float(2, 3)`, for messages.
std::string to_string(const TensorType& type);

enum class Kind : uint8_t {
  unknown,  ///< A value written without an annotation.
  tensor,
  integer,
  real,
  boolean,
  number,  ///< `Scalar`: an int, float or bool.
  none,
  string,
  device,
  list,
  tuple,
  optional,
  opaque,  ///< A module, function or anything else that braze only passes along.
};

/// A value's type: as annotated in a graph that was read, and exact after specialisation.
struct Type {
  static constexpr int64_t unknown_size = -1;

  Kind kind = Kind::unknown;
  /// For a tensor, which parts of `tensor` are known. With a rank, single sizes may be unknown_size.
  bool has_dtype = false, has_rank = false, has_strides = false;
  TensorType tensor;
  std::vector<Type> elements;  ///< One for a list or an optional; any number for a tuple.
  std::string name;            ///< An opaque type's text.

  Type() = default;
  Type(Kind kind) : kind(kind) {}
  Type(TensorType exact)
      : kind(Kind::tensor), has_dtype(true), has_rank(true), has_strides(true), tensor(std::move(exact)) {}
  static Type list_of(Type element);
  /// `element` itself if that admits None already.
  static Type optional_of(Type element);
  static Type tuple_of(std::vector<Type> elements);

  bool is_tensor() const { return kind == Kind::tensor; }
  bool is_number() const { return kind >= Kind::integer && kind <= Kind::number; }
  /// Whether this is a tensor whose dtype and every size are known.
  bool is_complete() const;
  bool operator==(const Type&) const = default;
};

/// The type as graph text writes it: `Float(2, 3, strides=[3, 1])`, `int[]`, `(Tensor, float)`.
std::string to_string(const Type& type);

}  // namespace braze::detail
