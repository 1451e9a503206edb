#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "ir/base/datum.h"
#include "ir/base/host_tensor.h"
#include "runtime/exec/device.h"

namespace braze::detail {

/// Calls `visit` with the offset of each element, in row-major order. Strides may be negative.
template <class Visit>
void for_each_offset(const Shape& sizes, const Shape& strides, int64_t offset, Visit visit) {
  const int64_t count = numel(sizes);
  if (count == 0) return;
  const int64_t length = sizes.empty() ? 1 : sizes.back();
  const int64_t step = sizes.empty() ? 0 : strides.back();
  Shape index(sizes.size());
  for (int64_t done = 0; done < count; done += length) {
    for (int64_t i = 0; i < length; ++i) visit(offset + i * step);
    for (int64_t dim = std::ssize(sizes) - 2; dim >= 0; --dim) {
      offset += strides[dim];
      if (++index[dim] < sizes[dim]) break;
      offset -= strides[dim] * sizes[dim];
      index[dim] = 0;
    }
  }
}

/// A block of a device's memory, returned to it when the last tensor lets go.
class Storage {
 public:
  Storage(Device& device, size_t bytes);
  /// The caller's memory. `release`, if there is one, is called in place of the device, and must not throw.
  Storage(Device& device, void* data, size_t bytes, std::function<void()> release, bool read_only);
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  Device& device() const { return device_; }
  /// Null if there are no bytes.
  std::byte* data() const { return data_; }
  size_t bytes() const { return bytes_; }
  bool is_borrowed() const { return borrowed_; }
  bool is_read_only() const { return read_only_; }

  /// While the contents are known not to change, a number that names them in the whole process; else 0.
  uint64_t seal() const { return seal_.load(std::memory_order_relaxed); }
  /// Sealing takes a fresh number.
  void set_sealed(bool sealed) const;
  /// How often braze has written to the memory, after making it.
  uint64_t version() const { return version_.load(std::memory_order_relaxed); }
  /// Counts a write, and breaks the seal.
  void note_write() const {
    version_.store(version() + 1, std::memory_order_relaxed);
    seal_.store(0, std::memory_order_relaxed);
  }

  /// What tracing knows of the memory: see api/trace/captures.h.
  struct Provenance {
    std::atomic<uint64_t> trace = 0;     ///< The trace during which it was made; 0 if there was none.
    std::atomic<uint64_t> identity = 0;  ///< 0 until traced code first gives it to an op.
  };
  Provenance& provenance() const { return provenance_; }

 private:
  Device& device_;
  size_t bytes_;
  std::byte* data_;
  std::function<void()> release_;
  bool borrowed_ = false, read_only_ = false;
  mutable std::atomic<uint64_t> seal_ = 0, version_ = 0;
  mutable Provenance provenance_;
};

/// A strided view of a device's memory. Copies refer to the same elements. Strides are never negative.
class Tensor {
 public:
  /// Uninitialised. `type` has dense strides, or any others that do not overlap.
  static Tensor empty(const TensorType& type, Device& device = cpu_device());
  /// A contiguous copy.
  static Tensor from_host(const HostTensor& host, Device& device = cpu_device());
  /// The caller's memory on `device`, without a copy. `release` is called when the last view of it goes.
  /// Throws an Error, without calling it, for a null or misaligned pointer, or impossible sizes or strides.
  static Tensor borrow(void* data, TensorType type, Device& device = cpu_device(),
                       std::function<void()> release = {}, bool read_only = false);
  /// Throws an Error if `datum` is not a tensor.
  explicit Tensor(const Datum& datum);
  /// The tensor whose handle this is.
  static Tensor behind(const TensorHandle& handle);
  /// Parts of a datum that is known to hold a Tensor, at no cost.
  static std::byte* address_of(const Datum& datum) { return impl_of(datum).data; }
  static const TensorType& type_of(const Datum& datum) { return impl_of(datum).layout; }
  static const Storage& storage_of(const Datum& datum) { return *impl_of(datum).storage; }
  static Device& device_of(const Datum& datum) { return storage_of(datum).device(); }
  operator Datum() const { return Datum(impl_); }

  const TensorType& type() const { return impl_->layout; }
  DType dtype() const { return type().dtype; }
  const Shape& sizes() const { return type().sizes; }
  const Shape& strides() const { return type().strides; }
  int64_t numel() const { return type().numel(); }

  Device& device() const { return impl_->storage->device(); }
  const std::shared_ptr<Storage>& storage() const { return impl_->storage; }
  /// In elements, from the start of the storage.
  int64_t offset() const { return impl_->offset; }
  /// The address of element 0, on the device.
  std::byte* data() const { return impl_->data; }

  /// Another view of the same storage; `offset` is relative to this one's.
  /// Throws an Error if it reaches outside.
  Tensor view(Shape sizes, Shape strides, int64_t offset = 0) const;
  /// The same 0-dim tensor, promoting as a Python number (see TensorHandle::was_number).
  Tensor as_number() const;

  /// A contiguous copy on the host. Waits for the device, and throws a fault that its kernels raised.
  HostTensor to_host() const;
  /// A copy on `device` with the same strides and the same offset in a copy of the whole storage.
  Tensor copy_to(Device& device) const;

  ByteRange byte_range() const;
  /// False only if it is certain that the two have no element in common.
  bool may_overlap(const Tensor& other) const;

 private:
  struct Impl final : TensorHandle, std::enable_shared_from_this<Impl> {
    Impl(std::shared_ptr<Storage> storage, TensorType layout, int64_t offset);
    const TensorType& type() const override { return layout; }
    Scalar item() const override;
    bool was_number() const override { return number; }

    std::shared_ptr<Storage> storage;
    TensorType layout;
    int64_t offset;
    std::byte* data;
    bool number = false;
  };
  static const Impl& impl_of(const Datum& datum) { return static_cast<const Impl&>(*datum.tensor()); }
  explicit Tensor(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<Impl> impl_;
};

/// A copy of `data` on `device`, whose lists and tensors share memory with each other as they did.
std::vector<Datum> copy_data(const std::vector<Datum>& data, Device& device);

}  // namespace braze::detail
