#include <braze/dlpack.h>

#include <algorithm>

#include "api/c/boundary.h"

using namespace braze;
using namespace braze::c_api;

namespace {

static_assert(static_cast<int>(DType::f64) == BRAZE_F64, "a dtype's code is its position");

DType dtype_with_code(int32_t code) {
  if (code < 0 || code > BRAZE_F64) refuse_code("dtype", code);
  return static_cast<DType>(code);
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

template <class Managed>
braze_status import_managed(Managed* managed, void* stream, braze_value** tensor) {
  return guarded([&] {
    *required(tensor, "tensor") = nullptr;
    // The handle comes first: nothing may fail once braze owns `managed`.
    auto handle = std::make_unique<braze_value>();
    handle->value = from_dlpack(required(managed, "managed"), stream);
    *tensor = handle.release();
  });
}

template <class Managed>
braze_status export_managed(const braze_value* tensor, Managed** managed,
                            Managed* (*convert)(const Tensor&)) {
  return guarded([&] {
    *required(managed, "managed") = nullptr;
    *managed = convert(tensor_of(tensor, "tensor"));
  });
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
    if (dtype) *dtype = static_cast<int32_t>(described.dtype());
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
      detail::fail("the tensor has {} dimensions, but there is room for {}", described.rank(), capacity);
    if (sizes) std::ranges::copy(described.sizes(), sizes);
    if (strides) std::ranges::copy(described.strides(), strides);
  });
}

braze_status braze_tensor_copy(const braze_value* destination, const braze_value* source) {
  return guarded([&] { tensor_of(destination, "destination").copy_from(tensor_of(source, "source")); });
}

braze_status braze_tensor_from_dlpack(DLManagedTensor* managed, void* stream, braze_value** tensor) {
  return import_managed(managed, stream, tensor);
}

braze_status braze_tensor_to_dlpack(const braze_value* tensor, DLManagedTensor** managed) {
  return export_managed(tensor, managed, to_dlpack);
}

braze_status braze_tensor_from_dlpack_versioned(DLManagedTensorVersioned* managed, void* stream,
                                                braze_value** tensor) {
  return import_managed(managed, stream, tensor);
}

braze_status braze_tensor_to_dlpack_versioned(const braze_value* tensor, DLManagedTensorVersioned** managed) {
  return export_managed(tensor, managed, to_dlpack_versioned);
}
