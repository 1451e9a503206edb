#include <algorithm>

#include "api/c/boundary.h"

using namespace braze;
using namespace braze::c_api;

namespace {

/// In the order of their codes.
constexpr DType dtypes[] = {DType::boolean, DType::u8,  DType::i8,   DType::i16, DType::i32,
                            DType::i64,     DType::f16, DType::bf16, DType::f32, DType::f64};

DType dtype_with_code(int32_t code) {
  if (code < 0 || code >= std::ssize(dtypes)) refuse_code("dtype", code);
  return dtypes[code];
}

Shape shape_of(int64_t rank, const int64_t* first, const char* name) {
  const auto values = array_of(rank, first, name);
  return Shape(values.begin(), values.end());
}

template <class Void>
Value wrapped(Void* data, int32_t dtype, int64_t rank, const int64_t* sizes, const int64_t* strides,
              int32_t device, void* stream) {
  const Shape shape = shape_of(rank, sizes, "sizes");
  return Tensor::wrap(data, dtype_with_code(dtype), shape,
                      {strides ? shape_of(rank, strides, "strides") : Shape(), device_of(device, stream)});
}

}  // namespace

braze_status braze_tensor_wrap(void* data, int32_t dtype, int64_t rank, const int64_t* sizes,
                               const int64_t* strides, int32_t device, void* stream, braze_value** tensor) {
  return create(tensor, [&] { return wrapped(data, dtype, rank, sizes, strides, device, stream); });
}

braze_status braze_tensor_wrap_const(const void* data, int32_t dtype, int64_t rank, const int64_t* sizes,
                                     const int64_t* strides, int32_t device, void* stream,
                                     braze_value** tensor) {
  return create(tensor, [&] { return wrapped(data, dtype, rank, sizes, strides, device, stream); });
}

braze_status braze_tensor_zeros(int32_t dtype, int64_t rank, const int64_t* sizes, int32_t device,
                                void* stream, braze_value** tensor) {
  return create(tensor, [&] {
    return Value(
        Tensor::zeros(shape_of(rank, sizes, "sizes"), dtype_with_code(dtype), device_of(device, stream)));
  });
}

braze_status braze_tensor_describe(const braze_value* tensor, int32_t* dtype, int64_t* rank, int32_t* device,
                                   void** data) {
  return guarded([&] {
    const Tensor& described = tensor_of(tensor, "tensor");
    if (dtype) *dtype = static_cast<int32_t>(std::ranges::find(dtypes, described.dtype()) - dtypes);
    if (rank) *rank = described.rank();
    if (device) *device = described.device().ordinal();
    if (data) *data = described.data();
  });
}

braze_status braze_tensor_shape(const braze_value* tensor, int64_t capacity, int64_t* sizes,
                                int64_t* strides) {
  return guarded([&] {
    const Tensor& described = tensor_of(tensor, "tensor");
    if (capacity < described.rank())
      throw Error("error: the tensor has " + std::to_string(described.rank()) +
                  " dimensions, but there is room for " + std::to_string(capacity));
    if (sizes) std::ranges::copy(described.sizes(), sizes);
    if (strides) std::ranges::copy(described.strides(), strides);
  });
}

braze_status braze_tensor_copy(const braze_value* destination, const braze_value* source) {
  return guarded([&] { tensor_of(destination, "destination").copy_from(tensor_of(source, "source")); });
}
