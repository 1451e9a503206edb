#include "runtime/cpu/headroom.h"

#include <sys/mman.h>

#include <atomic>
#include <new>

#include "runtime/cpu/cpu.h"

namespace braze::detail {
namespace {

constexpr size_t headroom_margin = thread_heap_bytes + (size_t{32} << 20);

/// What a compiler takes for any source, and for each byte of it: twice what LLVM 19 takes for a long one.
constexpr size_t compiler_bytes = size_t{16} << 20, compiler_growth = 64;

constinit std::atomic<size_t> claimed_bytes = 0;

/// Asks the limits on address space and data, and strict accounting if the system has it. No page is touched.
bool can_map(size_t bytes) {
  void* mapping =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) return false;
  munmap(mapping, bytes);
  return true;
}

}  // namespace

Headroom::Headroom(size_t bytes) : bytes_(bytes) {
  const size_t wanted = (claimed_bytes += bytes) + headroom_margin;
  if (can_map(wanted)) return;
  cpu::empty_pool();
  if (can_map(wanted)) return;
  claimed_bytes -= bytes;
  throw std::bad_alloc();
}

Headroom::Headroom(std::string_view source) : Headroom(compiler_bytes + compiler_growth * source.size()) {}

Headroom::~Headroom() { claimed_bytes -= bytes_; }

}  // namespace braze::detail
