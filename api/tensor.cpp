#include <braze/tensor.h>

#include <algorithm>
#include <cstring>
#include <ostream>

#include "api/access.h"
#include "api/module/state.h"
#include "api/trace/captures.h"
#include "api/trace/trace.h"
#include "ir/base/locks.h"
#include "ir/text/parser.h"
#include "runtime/compile/copies.h"
#include "runtime/exec/faults.h"

namespace braze {
namespace {

using detail::Datum, detail::fail, detail::Scalar, detail::TensorType, detail::api::Access,
    detail::api::check_data_access, detail::api::note_made;

/// The graphs that tensors run. They are never destroyed, so tensors work during static destruction.
struct TensorOps {
  static const TensorOps& get() {
    const detail::ForkDelay delay;
    static const TensorOps& ops = *new TensorOps;
    return ops;
  }

  static detail::Executor one_op(std::string_view inputs, std::string_view call) {
    return detail::Executor(detail::parse_graph(
        fmt::format("graph({}):\n  %y : Tensor = {}\n  return (%y)\n", inputs, call), "<Tensor>"));
  }

  detail::Executor fill = one_op("%x : Tensor, %value : Scalar", "aten::fill_(%x, %value)");
  detail::Executor uniform = one_op("%size : int[], %dtype : int", "aten::rand(%size, %dtype)");
  detail::Executor normal = one_op("%size : int[], %dtype : int", "aten::randn(%size, %dtype)");
};

TensorType checked_type(DType dtype, const Shape& sizes) {
  if (dtype > DType::f64) fail("{} is not a dtype", static_cast<int>(dtype));
  detail::check_sizes(sizes);
  return TensorType::contiguous(dtype, sizes);
}

Tensor allocate(const Shape& sizes, DType dtype, Device device) {
  return note_made(Access::outer(detail::Tensor::empty(checked_type(dtype, sizes), Access::inner(device))));
}

Tensor borrow(const void* data, DType dtype, const Shape& sizes, Memory memory, bool read_only) {
  TensorType type = checked_type(dtype, sizes);
  if (!memory.strides.empty()) type.strides = std::move(memory.strides);
  const bool has_owner = memory.owner != nullptr;
  const Tensor wrapped = Access::outer(detail::Tensor::borrow(
      const_cast<void*>(data), std::move(type), Access::inner(memory.device),
      [owner = std::move(memory.owner)] {}, read_only));
  return has_owner ? detail::api::note_owned(wrapped) : wrapped;
}

Tensor draw(const detail::Executor& function, const Shape& sizes, DType dtype, Device device) {
  const TensorType type = checked_type(dtype, sizes);
  if (!detail::is_floating(dtype))
    fail("cannot draw {}: random numbers are floating", detail::to_string(type));
  return Access::outer(
      function.call({Datum::ints(sizes), Scalar(detail::torch_code(dtype))}, Access::inner(device))[0]);
}

void print_elements(const detail::HostTensor& host, size_t dim, int64_t first, std::string& text) {
  if (dim == host.sizes().size()) {
    const Scalar element = host.get(first);
    text += element.is_floating() ? fmt::format("{:.6g}", element.to_double()) : to_string(element);
    return;
  }
  constexpr int64_t edge = 4;
  const int64_t size = host.sizes()[dim];
  text += '[';
  for (int64_t i = 0; i < size; ++i) {
    if (i > 0) text += ", ";
    if (i == edge && size > 2 * edge) {
      text += "..., ";
      i = size - edge;
    }
    print_elements(host, dim + 1, first + i * host.type().strides[dim], text);
  }
  text += ']';
}

}  // namespace

Tensor Tensor::empty(const Shape& sizes, DType dtype, Device device) {
  // What traced code makes is compared between its traces, so it may not hold whatever was in memory.
  return detail::api::Trace::is_active() ? zeros(sizes, dtype, device) : allocate(sizes, dtype, device);
}

Tensor Tensor::zeros(const Shape& sizes, DType dtype, Device device) { return full(sizes, 0, dtype, device); }

Tensor Tensor::full(const Shape& sizes, double value, DType dtype, Device device) {
  Tensor tensor = allocate(sizes, dtype, device);
  const Scalar element = Scalar(value).to(dtype);
  if (!device.is_cpu()) {
    TensorOps::get().fill.call({Datum(tensor.handle_), element}, Access::inner(device));
  } else if (const int64_t bytes = tensor.handle_->type().bytes(); bytes > 0) {
    auto* first = static_cast<std::byte*>(tensor.data());
    element.store(dtype, first);
    for (int64_t done = detail::size_of(dtype); done < bytes; done *= 2)
      std::memcpy(first + done, first, std::min(done, bytes - done));
  }
  return tensor;
}

Tensor Tensor::rand(const Shape& sizes, DType dtype, Device device) {
  detail::api::refuse_while_tracing("Tensor::rand", "Use braze::rand, which draws anew at each call");
  return draw(TensorOps::get().uniform, sizes, dtype, device);
}

Tensor Tensor::randn(const Shape& sizes, DType dtype, Device device) {
  detail::api::refuse_while_tracing("Tensor::randn", "Use braze::randn, which draws anew at each call");
  return draw(TensorOps::get().normal, sizes, dtype, device);
}

Tensor Tensor::wrap(void* data, DType dtype, const Shape& sizes, Memory memory) {
  return borrow(data, dtype, sizes, std::move(memory), false);
}

Tensor Tensor::wrap(const void* data, DType dtype, const Shape& sizes, Memory memory) {
  return borrow(data, dtype, sizes, std::move(memory), true);
}

DType Tensor::dtype() const { return Access::handle(*this)->type().dtype; }
Device Tensor::device() const { return Access::outer(detail::Tensor::device_of(Access::handle(*this))); }
const Shape& Tensor::sizes() const& { return Access::handle(*this)->type().sizes; }
const Shape& Tensor::strides() const& { return Access::handle(*this)->type().strides; }
int64_t Tensor::numel() const { return Access::handle(*this)->type().numel(); }
bool Tensor::is_read_only() const { return detail::Tensor::storage_of(Access::handle(*this)).is_read_only(); }

void* Tensor::data() const {
  check_data_access(*this, "Tensor::data");
  // Plans may keep what they derive from sealed memory, and the caller may now write to it.
  const detail::Storage& storage = detail::Tensor::storage_of(Access::handle(*this));
  if (storage.seal() != 0) storage.set_sealed(false);
  return detail::Tensor::address_of(handle_);
}

int64_t Tensor::size(int64_t dim) const {
  if (rank() == 0) fail("a 0-dim tensor has no size along dimension {}", dim);
  return sizes()[detail::wrap_dim(dim, rank())];
}

void* Tensor::checked_data(DType wanted, bool writable) const {
  if (wanted != dtype())
    fail("cannot read {} through a pointer to {}", detail::to_string(handle_->type()),
         detail::short_name(wanted));
  if (writable && is_read_only()) fail("this tensor is read-only: ask for a pointer to const");
  return data();
}

Tensor Tensor::view(const Shape& wanted) const {
  Shape resolved = wanted;
  const auto free = std::ranges::find(resolved, -1);
  if (free != resolved.end()) *free = 1;
  detail::check_sizes(resolved);
  if (const int64_t rest = detail::numel(resolved); free != resolved.end() && rest > 0)
    *free = numel() / rest;
  const auto found =
      detail::numel(resolved) == numel() ? detail::view_strides(sizes(), strides(), resolved) : std::nullopt;
  if (!found)
    fail("cannot view {} with strides {} at sizes {}", detail::to_string(handle_->type()),
         detail::to_string(strides()), detail::to_string(wanted));
  return Access::outer(Access::inner(*this).view(resolved, *found));
}

Tensor Tensor::clone() const {
  check_data_access(*this, "Tensor::clone");
  Tensor copy = allocate(sizes(), dtype(), device());
  copy.copy_from(*this);
  return copy;
}

Tensor Tensor::sealed_copy() const {
  detail::api::refuse_while_tracing("Tensor::sealed_copy");
  const detail::Tensor copy = Access::inner(*this).copy_to(Access::inner(device()));
  copy.storage()->set_sealed(true);
  return Access::outer(copy);
}

Tensor Tensor::to(Device target) const {
  if (target == device()) return *this;
  check_data_access(*this, "Tensor::to");
  return note_made(
      Access::outer(detail::Tensor::from_host(Access::inner(*this).to_host(), Access::inner(target))));
}

Tensor Tensor::to(DType target) const {
  if (target == dtype()) return *this;
  check_data_access(*this, "Tensor::to");
  Tensor copy = allocate(sizes(), target, device());
  copy.copy_from(*this);
  return copy;
}

void Tensor::copy_from(const Tensor& source) const {
  check_data_access(*this, "Tensor::copy_from");
  check_data_access(source, "Tensor::copy_from");
  const TensorType &to = Access::handle(*this)->type(), &from = Access::handle(source)->type();
  if (to.sizes != from.sizes) fail("cannot copy {} to {}", detail::to_string(from), detail::to_string(to));
  if (is_read_only()) fail("cannot copy to a read-only tensor");
  if (numel() == 0) return;
  detail::Device &here = Access::inner(device()), &there = Access::inner(source.device());
  const bool same_bytes = to.dtype == from.dtype && to.is_contiguous() && from.is_contiguous();
  detail::Tensor::storage_of(handle_).note_write();
  if (same_bytes && here.is_host() && there.is_host()) {
    std::memmove(data(), source.data(), to.bytes());
  } else if (same_bytes && there.is_host()) {
    here.upload(data(), source.data(), to.bytes());
  } else if (same_bytes && here.is_host()) {
    there.download(data(), source.data(), to.bytes());
    detail::throw_pending_fault(there);
  } else {
    detail::copy_elements(handle_, source.to(device()).handle_, here);
  }
}

Tensor Tensor::on_host(DType target) const {
  check_data_access(*this, "Tensor::to_vector");
  return note_made(
      Access::outer(detail::Tensor::from_host(cast_on_host(Access::inner(*this).to_host(), target))));
}

void Tensor::read_item(DType target, void* value) const {
  check_data_access(*this, "Tensor::item");
  if (numel() != 1)
    fail("item() needs one element, but the tensor is {}", detail::to_string(handle_->type()));
  handle_->item().to(target).store(target, value);
}

std::string to_string(const Tensor& tensor) {
  if (!tensor.defined()) return "(no tensor)";
  check_data_access(tensor, "printing a Tensor");
  const detail::HostTensor host = Access::inner(tensor).to_host();
  std::string text = detail::to_string(host.type()) + ' ';
  print_elements(host, 0, 0, text);
  return text;
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) { return stream << to_string(tensor); }

}  // namespace braze
