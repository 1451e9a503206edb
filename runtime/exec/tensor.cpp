#include "runtime/exec/tensor.h"

#include <algorithm>
#include <map>
#include <optional>
#include <typeinfo>
#include <vector>

#include "ir/base/error.h"
#include "runtime/exec/faults.h"

namespace braze::detail {
namespace {

/// Copies the elements of a strided tensor at `from` to `to`, in row-major order.
void pack(const TensorType& type, const std::byte* from, std::byte* to) {
  const int size = size_of(type.dtype);
  for_each_offset(type.sizes, type.strides, 0,
                  [&](int64_t offset) { to = std::copy_n(from + offset * size, size, to); });
}

/// The position of the last element, unless the strides are too few, too many or negative, or it overflows.
std::optional<int64_t> last_element(const Shape& sizes, const Shape& strides, int64_t first) {
  if (strides.size() != sizes.size()) return std::nullopt;
  if (numel(sizes) == 0) return first;
  for (size_t d = 0; d < sizes.size(); ++d) {
    int64_t reach = 0;
    if (strides[d] < 0 || __builtin_mul_overflow(sizes[d] - 1, strides[d], &reach) ||
        __builtin_add_overflow(first, reach, &first))
      return std::nullopt;
  }
  return first;
}

size_t span_bytes(const TensorType& type) { return extent(type.sizes, type.strides) * size_of(type.dtype); }

}  // namespace

Storage::Storage(Device& device, size_t bytes)
    : device_(device),
      bytes_(bytes),
      data_(bytes ? static_cast<std::byte*>(device.allocate(bytes)) : nullptr) {}

Storage::Storage(Device& device, void* data, size_t bytes, std::function<void()> release, bool read_only)
    : device_(device),
      bytes_(bytes),
      data_(bytes ? static_cast<std::byte*>(data) : nullptr),
      release_(std::move(release)),
      borrowed_(true),
      read_only_(read_only) {}

Storage::~Storage() {
  if (release_) release_();
  if (data_ && !borrowed_) device_.release(data_, bytes_);
}

void Storage::set_sealed(bool sealed) const {
  static std::atomic<uint64_t> seals = 0;
  seal_.store(sealed ? ++seals : 0, std::memory_order_relaxed);
}

Tensor::Impl::Impl(std::shared_ptr<Storage> memory, TensorType type, int64_t start)
    : storage(std::move(memory)),
      layout(std::move(type)),
      offset(start),
      data(storage->data() ? storage->data() + offset * size_of(layout.dtype) : nullptr) {}

Scalar Tensor::Impl::item() const {
  std::byte element[8];
  storage->device().download(element, data, size_of(layout.dtype));
  throw_pending_fault(storage->device());
  return Scalar::load(layout.dtype, element);
}

Tensor Tensor::empty(const TensorType& type, Device& device) {
  return Tensor(std::make_shared<Impl>(std::make_shared<Storage>(device, span_bytes(type)), type, 0));
}

Tensor Tensor::from_host(const HostTensor& host, Device& device) {
  Tensor tensor = empty(host.type(), device);
  if (tensor.data()) device.upload(tensor.data(), host.data(), host.type().bytes());
  return tensor;
}

Tensor Tensor::borrow(void* data, TensorType type, Device& device, std::function<void()> release,
                      bool read_only) {
  check_sizes(type.sizes);
  const int size = size_of(type.dtype);
  const std::optional<int64_t> last = last_element(type.sizes, type.strides, 0);
  if (!last || *last >= int64_t{1} << 56)
    fail("strides {} do not suit sizes {}: each size needs one, and none may be negative or huge",
         to_string(type.strides), to_string(type.sizes));
  if (!data && type.numel() > 0) fail("the pointer to the elements of {} is null", to_string(type));
  if (reinterpret_cast<uintptr_t>(data) % size != 0 && type.numel() > 0)
    fail("the address {} of {} is not a multiple of its element's {} bytes", data, to_string(type), size);
  auto memory = std::make_shared<Storage>(device, data, span_bytes(type), std::move(release), read_only);
  return Tensor(std::make_shared<Impl>(std::move(memory), std::move(type), 0));
}

Tensor::Tensor(const Datum& datum) {
  const TensorHandle& handle = *datum.tensor();
  if (typeid(handle) != typeid(Impl)) bug("a tensor without data was passed to the runtime");
  impl_ = std::static_pointer_cast<Impl>(datum.tensor());
}

Tensor Tensor::behind(const TensorHandle& handle) {
  return Tensor(std::const_pointer_cast<Impl>(dynamic_cast<const Impl&>(handle).shared_from_this()));
}

Tensor Tensor::view(Shape sizes, Shape strides, int64_t offset) const {
  check_sizes(sizes);
  if (strides.size() != sizes.size())
    fail("strides {} do not suit sizes {}", to_string(strides), to_string(sizes));
  int64_t start = impl_->offset;
  if (detail::numel(sizes) > 0) {
    const bool starts_inside = !__builtin_add_overflow(start, offset, &start) && start >= 0;
    const std::optional<int64_t> last = last_element(sizes, strides, start);
    if (!starts_inside || !last || *last >= static_cast<int64_t>(storage()->bytes() / size_of(dtype())))
      fail("a view of sizes {}, strides {} and offset {} reaches outside its {} bytes", to_string(sizes),
           to_string(strides), offset, storage()->bytes());
  }
  return Tensor(
      std::make_shared<Impl>(storage(), TensorType{dtype(), std::move(sizes), std::move(strides)}, start));
}

Tensor Tensor::as_number() const {
  Tensor tensor(std::make_shared<Impl>(storage(), type(), offset()));
  tensor.impl_->number = true;
  return tensor;
}

HostTensor Tensor::to_host() const {
  HostTensor host(dtype(), sizes());
  if (numel() == 0) {
    device().synchronize();
  } else if (type().is_contiguous()) {
    device().download(host.data(), data(), type().bytes());
  } else if (device().is_host()) {
    pack(type(), data(), host.data());
  } else {
    std::vector<std::byte> staged(span_bytes(type()));
    device().download(staged.data(), data(), staged.size());
    pack(type(), staged.data(), host.data());
  }
  throw_pending_fault(device());
  return host;
}

Tensor Tensor::copy_to(Device& target) const {
  auto memory = std::make_shared<Storage>(target, storage()->bytes());
  if (memory->data()) {
    std::vector<std::byte> staged(memory->bytes());
    device().download(staged.data(), storage()->data(), staged.size());
    throw_pending_fault(device());
    target.upload(memory->data(), staged.data(), staged.size());
  }
  return Tensor(std::make_shared<Impl>(std::move(memory), type(), offset()));
}

ByteRange Tensor::byte_range() const {
  const auto begin = reinterpret_cast<uintptr_t>(data());
  return {begin, begin + span_bytes(type())};
}

bool Tensor::may_overlap(const Tensor& other) const {
  if (numel() == 0 || other.numel() == 0 || device().name() != other.device().name()) return false;
  const ByteRange mine = byte_range(), theirs = other.byte_range();
  return mine.begin < theirs.end && theirs.begin < mine.end;
}

std::vector<Datum> copy_data(const std::vector<Datum>& data, Device& device) {
  std::map<const void*, Datum> copies;  // Of storages and of lists.
  const auto copy = [&](const auto& self, std::vector<Datum> items) -> std::vector<Datum> {
    for (Datum& item : items) {
      if (item.is_tensor()) {
        const Tensor tensor(item);
        Datum& first = copies[tensor.storage().get()];
        if (first.is_none()) first = tensor.copy_to(device);
        item = Tensor(first).view(tensor.sizes(), tensor.strides(), tensor.offset() - Tensor(first).offset());
      } else if (item.is_sequence()) {
        Datum& first = copies[&item.items()];
        if (first.is_none())
          first = (item.kind() == Kind::tuple ? Datum::tuple : Datum::list)(self(self, item.items()));
        item = first;
      }
    }
    return items;
  };
  count_items(data);
  return copy(copy, data);
}

}  // namespace braze::detail
