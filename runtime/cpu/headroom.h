#pragma once

#include <cstddef>
#include <string_view>

namespace braze::detail {

/// The address space that glibc's malloc takes at a time for a thread.
inline constexpr size_t thread_heap_bytes = size_t{64} << 20;

/// LLVM, NVRTC, oneDNN, OpenMP and the initialisers of a library crash, hang or end the process when memory
/// runs out inside them. So work that calls them starts by making sure that there is room.
///
/// Nothing is set aside, but while one of these lives, any other asks for its bytes too. The check takes
/// microseconds, so it belongs only with work that a thread does once, or that takes far longer.
class Headroom {
 public:
  /// Throws std::bad_alloc unless the process can map `bytes` and a margin, if need be with the CPU's pool
  /// emptied. The margin is enough for small work.
  explicit Headroom(size_t bytes = 0);
  /// For a compiler that is given this source.
  explicit Headroom(std::string_view source);
  Headroom(const Headroom&) = delete;
  Headroom& operator=(const Headroom&) = delete;
  ~Headroom();

 private:
  size_t bytes_;
};

}  // namespace braze::detail
