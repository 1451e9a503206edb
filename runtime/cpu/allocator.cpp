#include "runtime/cpu/allocator.h"

#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cstdlib>
#include <new>

#include "ir/base/error.h"
#include "runtime/cpu/container.h"

namespace braze::detail::cpu {
namespace {

constexpr size_t line = 64;
constexpr size_t huge_page = size_t{2} << 20;
constexpr size_t largest = size_t{1} << 56;

// Sizes are 1 to 8 cache lines and then four to each doubling, so a large block wastes under a fifth.
int bin_of(size_t bytes) {
  const size_t last = (bytes - 1) / line;
  if (last < 8) return static_cast<int>(last);
  const int shift = std::bit_width(last) - 3;
  return 4 * shift + static_cast<int>(last >> shift);
}

size_t size_of_bin(int bin) {
  if (bin < 8) return (bin + 1) * line;
  return (size_t{5} + bin % 4) * line << (bin / 4 - 1);
}

/// Large blocks start at different distances past a huge page's boundary. Otherwise the elements that a
/// kernel takes from each of its tensors would all compete for one set of each cache. The step is more than
/// a small page, since Zen 4 may take a load for a recent store whose address is the same in its low bits.
size_t next_stagger() {
  constexpr size_t staggers = 16, step = 4096 + 5 * line;
  static std::atomic<size_t> count = 0;
  return count++ % staggers * step;
}

size_t whole_pages(size_t bytes) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  return (bytes + page - 1) / page * page;
}

void* obtain(size_t bytes) {
  if (bytes < huge_page) return std::aligned_alloc(line, bytes);
  const size_t stagger = next_stagger();
  bytes = whole_pages(bytes + stagger);
  // Mapped with room to start on a huge page's boundary, and then trimmed.
  void* mapping =
      mmap(nullptr, bytes + huge_page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const size_t before = -reinterpret_cast<uintptr_t>(mapping) % huge_page;
  std::byte* start = static_cast<std::byte*>(mapping) + before;
  if (before != 0) munmap(mapping, before);
  munmap(start + bytes, huge_page - before);
#ifdef MADV_HUGEPAGE
  madvise(start, bytes, MADV_HUGEPAGE);
#endif
  return start + stagger;
}

void give_up(void* memory, size_t bytes) {
  if (bytes < huge_page) {
    std::free(memory);
  } else {
    const size_t stagger = reinterpret_cast<uintptr_t>(memory) % huge_page;
    munmap(static_cast<std::byte*>(memory) - stagger, bytes + stagger);
  }
}

}  // namespace

Allocator::Allocator() : bins_(bin_of(largest) + 1) {}

Allocator::~Allocator() { empty_cache(); }

void Allocator::empty_cache() {
  const std::lock_guard lock(mutex_);
  shrink_to(0);
}

void* Allocator::allocate(size_t bytes) {
  if (bytes <= largest) {
    const int bin = bin_of(bytes);
    std::unique_lock lock(mutex_);
    if (Idle* block = bins_[bin].newest) {
      unlink(bin, block);
      return block;
    }
    lock.unlock();
    if (default_limit_ == 0) default_limit_ = usable_memory() / 8;
    if (void* memory = obtain(size_of_bin(bin))) return memory;
    lock.lock();
    shrink_to(0);
    if (void* memory = obtain(size_of_bin(bin))) return memory;
  }
  fail("out of memory: cannot allocate {} bytes on the CPU", bytes);
}

void Allocator::release(void* memory, size_t bytes) noexcept {
  const int bin = bin_of(bytes);
  const int64_t chosen = cache_limits().pooled_bytes;
  const size_t size = size_of_bin(bin), most = chosen < 0 ? default_limit_.load() : chosen;
  if (size > most) return give_up(memory, size);

  const std::lock_guard lock(mutex_);
  shrink_to(most - size);
  Bin& list = bins_[bin];
  Idle* block = new (memory) Idle{nullptr, list.newest, clock_++};
  (list.newest ? list.newest->newer : list.oldest) = block;
  list.newest = block;
  cached_ += size;
  cache_counters().pooled_bytes += static_cast<int64_t>(size);
}

void Allocator::unlink(int bin, Idle* block) {
  (block->newer ? block->newer->older : bins_[bin].newest) = block->older;
  (block->older ? block->older->newer : bins_[bin].oldest) = block->newer;
  cached_ -= size_of_bin(bin);
  cache_counters().pooled_bytes -= static_cast<int64_t>(size_of_bin(bin));
}

void Allocator::shrink_to(size_t bytes) {
  while (cached_ > bytes) {
    int stalest = -1;
    for (int bin = 0; bin < bins_.size(); ++bin) {
      const Idle* block = bins_[bin].oldest;
      if (block && (stalest < 0 || block->released < bins_[stalest].oldest->released)) stalest = bin;
    }
    Idle* block = bins_[stalest].oldest;
    unlink(stalest, block);
    give_up(block, size_of_bin(stalest));
  }
}

}  // namespace braze::detail::cpu
