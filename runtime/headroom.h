#pragma once

#include <cstddef>
#include <string_view>

namespace braze::detail {

/// LLVM, NVRTC, oneDNN, OpenMP and the initialisers of a library crash, hang or end the process when memory
/// runs out inside them. So work that calls them starts by making sure that there is room.
///
/// Nothing is set aside, but while one of these lives, those on other threads leave its bytes out of account.
/// It costs two system calls, so a warm call makes none.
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
