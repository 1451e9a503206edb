#include "api/trace/captures.h"

#include <atomic>

#include "api/trace/trace.h"

namespace braze::detail::api {
namespace {

uint64_t identify(const Storage& storage) {
  static std::atomic<uint64_t> identified = 0;
  if (storage.is_borrowed()) return Digest::of("at", reinterpret_cast<uintptr_t>(storage.data())).value();
  if (storage.provenance().trace == 0) return ++identified;
  std::string contents(storage.bytes(), '\0');
  if (storage.data()) storage.device().download(contents.data(), storage.data(), contents.size());
  return Digest::of(contents).value();
}

}  // namespace

Tensor note_made(Tensor tensor) {
  if (Trace::is_active()) Access::inner(tensor).storage()->provenance().trace = Trace::outermost_id();
  return tensor;
}

Tensor note_owned(Tensor tensor) {
  if (Trace::is_active())
    Access::inner(tensor).storage()->provenance().identity = Digest::of("owned").value();
  return tensor;
}

void check_data_access(const Tensor& tensor, std::string_view action) {
  if (Trace::is_active() && Access::inner(tensor).storage()->provenance().trace != Trace::outermost_id())
    refuse_while_tracing(action,
                         "Give the Tensor to an op, as in x * tensor, cast(tensor, dtype), clone(tensor) or "
                         "assign(tensor, x), or do this outside the function");
}

Digest note_captured(const Tensor& tensor) {
  const detail::Tensor view = Access::inner(tensor);
  Storage::Provenance& provenance = view.storage()->provenance();
  if (uint64_t unset = 0; provenance.identity == unset)
    provenance.identity.compare_exchange_strong(unset, identify(*view.storage()));
  provenance.trace = 0;
  return Digest::of("tensor", provenance.identity.load(), static_cast<int>(view.dtype()), view.sizes(),
                    view.strides(), view.offset());
}

}  // namespace braze::detail::api
