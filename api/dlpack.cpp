#include <braze/dlpack.h>
#include <dlpack/dlpack.h>

#include <algorithm>
#include <cstring>

#include "api/access.h"
#include "api/trace/captures.h"

namespace braze {
namespace {

using detail::fail;

/// kDLBool, which headers before version 0.8 lack.
constexpr uint8_t bool_code = 6;

DLDataType dlpack_type(DType dtype) {
  const int code = dtype == DType::boolean      ? bool_code
                   : dtype == DType::u8         ? int{kDLUInt}
                   : dtype == DType::bf16       ? int{kDLBfloat}
                   : detail::is_floating(dtype) ? int{kDLFloat}
                                                : int{kDLInt};
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * detail::size_of(dtype)), 1};
}

DType dtype_from(DLDataType type) {
  for (const DType dtype : detail::all_dtypes) {
    const DLDataType known = dlpack_type(dtype);
    if (type.code == known.code && type.bits == known.bits && type.lanes == 1) return dtype;
  }
  fail("braze has no dtype for DLPack's code {} with {} bits and {} lanes", type.code, type.bits, type.lanes);
}

Device device_from(DLDevice device, void* stream) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return {};
  if (device.device_type == kDLCUDA || device.device_type == kDLCUDAManaged)
    return Device::cuda(device.device_id, stream);
  fail("braze cannot use DLPack's device type {}", static_cast<int>(device.device_type));
}

/// The layout of DLManagedTensorVersioned in every DLPack 1.x, which headers before 1.0 lack.
struct VersionedTensor {
  static constexpr uint32_t known_major = 1;
  static constexpr uint64_t read_only_flag = 1;

  uint32_t major = known_major, minor = 0;
  void* manager_ctx = nullptr;
  void (*deleter)(DLManagedTensorVersioned*) = nullptr;
  uint64_t flags = 0;
  DLTensor dl_tensor{};
};

/// A copy, since the caller's object is of another type.
VersionedTensor contents_of(const DLManagedTensorVersioned* tensor) {
  VersionedTensor contents;
  std::memcpy(&contents.major, tensor, sizeof contents.major);
  if (contents.major != VersionedTensor::known_major)
    fail("the DLPack tensor has version {}.x, but braze reads {}.x", contents.major,
         VersionedTensor::known_major);
  std::memcpy(static_cast<void*>(&contents), tensor, sizeof contents);
  return contents;
}

/// Older PyTorch gives every dimension of one element the stride 1, which would read as channels last.
Shape settled_strides(const Shape& sizes, Shape strides) {
  int64_t widest = 1;
  for (int64_t d = std::ssize(sizes) - 2; d >= 0; --d) {
    const int64_t inner = std::max<int64_t>(strides[d + 1] * sizes[d + 1], 1);
    widest = std::max(widest, inner);
    if (sizes[d] == 1 && strides[d] == 1) strides[d] = d == 0 ? widest : inner;
  }
  return strides;
}

Tensor borrow_dlpack(const DLTensor& given, void* stream, std::function<void()> release, bool read_only) {
  if (given.ndim < 0 || given.ndim > detail::max_rank || (given.ndim > 0 && !given.shape))
    fail("the DLPack tensor has {} dimensions{}", given.ndim, given.shape ? "" : " and no sizes");
  const Shape sizes(given.shape, given.shape + given.ndim);
  detail::check_sizes(sizes);
  detail::TensorType type = detail::TensorType::contiguous(dtype_from(given.dtype), sizes);
  // Producers differ in the strides that they give dimensions of one element, from which ops guess a layout.
  if (given.strides && !detail::is_contiguous(sizes, Shape(given.strides, given.strides + given.ndim)))
    type.strides.assign(given.strides, given.strides + given.ndim);
  void* data = given.data ? static_cast<std::byte*>(given.data) + given.byte_offset : nullptr;
  detail::Device& device = detail::api::Access::inner(device_from(given.device, stream));
  const detail::Tensor borrowed =
      detail::Tensor::borrow(data, std::move(type), device, std::move(release), read_only);
  return detail::api::note_owned(
      detail::api::Access::outer(borrowed.view(sizes, settled_strides(sizes, borrowed.strides()))));
}

/// A managed tensor of either kind, and what it points at.
template <class Managed>
struct Exported {
  explicit Exported(const Tensor& source) : tensor(source), sizes(source.sizes()), strides(source.strides()) {
    DLTensor& described = managed.dl_tensor;
    described.data = tensor.data();
    described.device =
        tensor.device().is_cpu() ? DLDevice{kDLCPU, 0} : DLDevice{kDLCUDA, tensor.device().ordinal()};
    described.ndim = static_cast<int>(tensor.rank());
    described.dtype = dlpack_type(tensor.dtype());
    described.shape = sizes.data();
    described.strides = strides.data();
    managed.manager_ctx = this;
  }

  Tensor tensor;
  Shape sizes, strides;
  Managed managed{};
};

}  // namespace

Tensor from_dlpack(DLManagedTensor* tensor, void* stream) {
  if (!tensor) fail("the DLPack tensor is null");
  const auto release = [tensor] {
    if (tensor->deleter) tensor->deleter(tensor);
  };
  return borrow_dlpack(tensor->dl_tensor, stream, release, /*read_only=*/false);
}

Tensor from_dlpack(DLManagedTensorVersioned* tensor, void* stream) {
  if (!tensor) fail("the DLPack tensor is null");
  const VersionedTensor given = contents_of(tensor);
  const auto release = [tensor, deleter = given.deleter] {
    if (deleter) deleter(tensor);
  };
  return borrow_dlpack(given.dl_tensor, stream, release,
                       (given.flags & VersionedTensor::read_only_flag) != 0);
}

DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& tensor) {
  auto exported = std::make_unique<Exported<VersionedTensor>>(tensor);
  if (tensor.is_read_only()) exported->managed.flags = VersionedTensor::read_only_flag;
  exported->managed.deleter = [](DLManagedTensorVersioned* self) {
    delete static_cast<Exported<VersionedTensor>*>(reinterpret_cast<VersionedTensor*>(self)->manager_ctx);
  };
  return reinterpret_cast<DLManagedTensorVersioned*>(&exported.release()->managed);
}

DLManagedTensor* to_dlpack(const Tensor& tensor) {
  if (tensor.is_read_only())
    fail("a DLManagedTensor cannot be marked as read-only; export a versioned one, or pass a clone()");
  auto exported = std::make_unique<Exported<DLManagedTensor>>(tensor);
  exported->managed.deleter = [](DLManagedTensor* self) {
    delete static_cast<Exported<DLManagedTensor>*>(self->manager_ctx);
  };
  return &exported.release()->managed;
}

}  // namespace braze
