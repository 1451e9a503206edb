#include <braze/dlpack.h>

#include "api/c/boundary.h"

using namespace braze;
using namespace braze::c_api;

namespace {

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
