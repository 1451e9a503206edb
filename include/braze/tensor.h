#pragma once

#include <braze/device.h>
#include <braze/dtype.h>
#include <braze/error.h>

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

namespace braze {

namespace detail {
class TensorHandle;
}

/// Sizes, or strides in elements.
using Shape = std::vector<int64_t>;

/// The C++ types that are a dtype. Halves have none: reach them through `void*`.
template <class T>
concept Element =
    std::is_same_v<T, bool> || std::is_same_v<T, uint8_t> || std::is_same_v<T, float> ||
    std::is_same_v<T, double> || (std::is_integral_v<T> && std::is_signed_v<T> && sizeof(T) <= 8);

template <Element T>
inline constexpr DType dtype_of = std::is_same_v<T, bool>      ? DType::boolean
                                  : std::is_same_v<T, uint8_t> ? DType::u8
                                  : std::is_same_v<T, float>   ? DType::f32
                                  : std::is_same_v<T, double>  ? DType::f64
                                  : sizeof(T) == 1             ? DType::i8
                                  : sizeof(T) == 2             ? DType::i16
                                  : sizeof(T) == 4             ? DType::i32
                                                               : DType::i64;

/// What Tensor::wrap needs to know of memory besides its address and sizes.
struct Memory {
  Shape strides = {};  ///< In elements, and not negative. Empty for row-major order.
  Device device = {};
  /// Kept until the last tensor that shows the memory is gone. Without one, the memory must outlive them.
  std::shared_ptr<const void> owner = {};
};

/// A strided view of memory on a device. Copies refer to the same elements. Arithmetic is on Expr, inside
/// jit. While a function is traced, to read, write or copy the elements of a Tensor that it did not make is
/// an Error, and so are rand() and randn(): those would happen once, not at each call.
class BRAZE_API Tensor {
 public:
  /// No tensor. Everything but defined() and assignment throws an Error.
  Tensor() = default;
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) = default;
  /// Rebinds a variable, and writes nothing. So `model.get("w") = x` does not compile: see copy_from.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & = default;

  static Tensor empty(const Shape& sizes, DType dtype = DType::f32, Device device = {});
  static Tensor zeros(const Shape& sizes, DType dtype = DType::f32, Device device = {});
  static Tensor full(const Shape& sizes, double value, DType dtype = DType::f32, Device device = {});
  /// Uniform in [0, 1), and standard normal. See set_seed.
  static Tensor rand(const Shape& sizes, DType dtype = DType::f32, Device device = {});
  static Tensor randn(const Shape& sizes, DType dtype = DType::f32, Device device = {});

  /// A vector on the CPU that holds a copy of `values`.
  template <Element T>
  static Tensor of(std::initializer_list<T> values) {
    Tensor made = empty({static_cast<int64_t>(values.size())}, dtype_of<T>);
    std::copy(values.begin(), values.end(), made.data<T>());
    return made;
  }

  /// The caller's memory, without a copy. It must be aligned to its elements. To write to a tensor made from
  /// a pointer to const is an Error.
  static Tensor wrap(void* data, DType dtype, const Shape& sizes, Memory memory = {});
  static Tensor wrap(const void* data, DType dtype, const Shape& sizes, Memory memory = {});
  template <class T>
    requires Element<std::remove_const_t<T>>
  static Tensor wrap(T* data, const Shape& sizes, Memory memory = {}) {
    return wrap(data, dtype_of<std::remove_const_t<T>>, sizes, std::move(memory));
  }
  /// A std::span, vector or array as a vector on the CPU. A temporary that owns its elements is refused.
  template <class Range>
    requires requires(Range&& range) { std::span(static_cast<Range&&>(range)); } &&
             std::ranges::borrowed_range<Range>
  static Tensor wrap(Range&& range) {
    const std::span elements(range);
    return wrap(elements.data(), {static_cast<int64_t>(elements.size())});
  }

  bool defined() const { return handle_ != nullptr; }
  DType dtype() const;
  Device device() const;
  const Shape& sizes() const&;
  const Shape& strides() const&;
  /// A temporary gives copies, so `for (int64_t size : f(x).sizes())` is safe.
  Shape sizes() const&& { return sizes(); }
  Shape strides() const&& { return strides(); }
  int64_t rank() const { return static_cast<int64_t>(sizes().size()); }
  int64_t numel() const;
  /// `dim` may count from the end.
  int64_t size(int64_t dim) const;
  /// Whether it shows memory that was wrapped as const.
  bool is_read_only() const;

  /// The address of element 0, on the device. It does not wait for a GPU.
  void* data() const;
  /// Throws an Error unless T is the dtype, and is const if the tensor is read-only.
  template <class T>
    requires Element<std::remove_const_t<T>>
  T* data() const {
    return static_cast<T*>(checked_data(dtype_of<std::remove_const_t<T>>, !std::is_const_v<T>));
  }

  /// The same elements at other sizes, of which one may be -1. Throws an Error if that needs a copy.
  Tensor view(const Shape& sizes) const;
  /// A contiguous copy.
  Tensor clone() const;
  /// A copy with the same strides, which plans treat as a model's weight: they keep what they derive from it,
  /// such as a convolution's reordered filter, until it is written to or its data() is taken.
  Tensor sealed_copy() const;
  /// This tensor if it is there already, or of that dtype; else a copy.
  Tensor to(Device device) const;
  Tensor to(DType dtype) const;
  /// Overwrites the elements with those of `source`, which has the same sizes, and any dtype and device.
  void copy_from(const Tensor& source) const;

  /// The elements in row-major order, cast to T. It waits for the device.
  template <Element T>
  std::vector<T> to_vector() const {
    const Tensor host = on_host(dtype_of<T>);
    const T* first = host.data<const T>();
    return std::vector<T>(first, first + host.numel());
  }
  /// The only element, cast to T. It waits for the device.
  template <Element T = double>
  T item() const {
    T value;
    read_item(dtype_of<T>, &value);
    return value;
  }

 private:
  friend struct detail::api::Access;
  void* checked_data(DType dtype, bool writable) const;
  Tensor on_host(DType dtype) const;
  void read_item(DType dtype, void* value) const;

  std::shared_ptr<detail::TensorHandle> handle_;
};

/// `Float(2, 2) [[1, 2], [3, 4]]`. The middle of a long dimension is left out.
BRAZE_API std::string to_string(const Tensor& tensor);
BRAZE_API std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

}  // namespace braze
