#include "runtime/cuda/allocator.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "ir/base/error.h"
#include "runtime/cuda/gpu.h"

namespace braze::detail::cuda {
namespace {

/// Eight sizes to each doubling, so that similar requests share blocks and at most an eighth is wasted.
size_t block_size(size_t bytes) {
  const size_t grain = std::clamp<size_t>(std::bit_floor(bytes) / 8, 512, size_t{32} << 20);
  return (bytes + grain - 1) / grain * grain;
}

double mebibytes(size_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

}  // namespace

Allocator::Allocator(Gpu& gpu) : gpu_(gpu), driver_(gpu.driver()) {}

bool Allocator::is_over_limit() {
  const std::lock_guard lock(mutex_);
  if (cached_ == 0) return false;
  if (const int64_t chosen = cache_limits().pooled_bytes; chosen >= 0) return cached_ > chosen;
  size_t free = 0, total = 0;
  driver_.check(driver_.cuMemGetInfo(&free, &total), "cuMemGetInfo");
  return std::cmp_greater(cached_, total / 2);
}

void Allocator::count_cached(int64_t change) {
  cached_ += change;
  cache_counters().pooled_bytes += change;
}

Address Allocator::reuse(size_t size, Stream stream) {
  const std::lock_guard lock(mutex_);
  const auto found = cache_.find({stream, size});
  if (found == cache_.end() || found->second.empty()) return 0;
  const Address address = found->second.back();
  found->second.pop_back();
  count_cached(-static_cast<int64_t>(size));
  return address;
}

bool Allocator::wait_for(Stream stream) const {
  if (is_default(stream)) return true;  // Streams::wait covers all of its work.
  CaptureStatus capture = CaptureStatus::none;
  driver_.check(driver_.cuStreamGetCaptureInfo(stream, &capture, nullptr, nullptr, nullptr, nullptr),
                "cuStreamGetCaptureInfo");
  if (capture != CaptureStatus::none) return false;
  driver_.check(driver_.cuStreamSynchronize(stream), "cuStreamSynchronize");
  return true;
}

Address Allocator::allocate(size_t bytes, Stream stream) {
  const size_t size = block_size(bytes);
  gpu_.context().require();
  if (const Address cached = reuse(size, stream)) return cached;
  const ContextScope scope = gpu_.enter();
  const RelaxedCapture relaxed(driver_);
  if (is_over_limit() && wait_for(stream)) empty_cache();
  Address address = 0;
  Status status = driver_.cuMemAlloc(&address, size);
  if (status == Status::out_of_memory) {
    wait_for(stream);
    gpu_.free_idle();
    status = driver_.cuMemAlloc(&address, size);
  }
  if (status == Status::out_of_memory) {
    size_t free = 0, total = 0;
    driver_.check(driver_.cuMemGetInfo(&free, &total), "cuMemGetInfo");
    fail(
        "{} is out of memory: {:.1f} MiB are needed, and {:.1f} of {:.1f} MiB are free. Use smaller tensors, "
        "or stop other programs that use the GPU",
        gpu_.context().name(), mebibytes(size), mebibytes(free), mebibytes(total));
  }
  driver_.check(status, "cuMemAlloc");
  const std::lock_guard lock(mutex_);
  blocks_.insert(address);
  return address;
}

void Allocator::release(Address address, size_t bytes, Stream stream) noexcept {
  const std::lock_guard lock(mutex_);
  if (is_abandoned_) return;
  if (is_default(stream)) gpu_.streams().note_default_use();
  cache_[{stream, block_size(bytes)}].push_back(address);
  count_cached(static_cast<int64_t>(block_size(bytes)));
}

void Allocator::empty_cache() {
  const std::lock_guard lock(mutex_);
  if (cached_ == 0) return;
  const ContextScope scope = gpu_.enter();
  const RelaxedCapture relaxed(driver_);
  const bool covers_default = gpu_.streams().wait();
  for (auto& [key, addresses] : cache_) {
    if (is_default(key.first) && !covers_default) continue;
    for (; !addresses.empty(); addresses.pop_back()) {
      driver_.check(driver_.cuMemFree(addresses.back()), "cuMemFree");
      blocks_.erase(addresses.back());
      count_cached(-static_cast<int64_t>(key.second));
    }
  }
  std::erase_if(cache_, [](const auto& entry) { return entry.second.empty(); });
}

std::unordered_set<Address> Allocator::abandon() noexcept {
  const std::lock_guard lock(mutex_);
  is_abandoned_ = true;
  cache_.clear();
  count_cached(-cached_);
  return std::exchange(blocks_, {});
}

}  // namespace braze::detail::cuda
