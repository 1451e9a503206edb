#pragma once

#include <map>
#include <unordered_set>
#include <vector>

#include "ir/base/locks.h"
#include "runtime/cuda/driver.h"

namespace braze::detail::cuda {

class Gpu;

/// One GPU's memory. A released block is handed out again only on the stream that released it, whose order
/// makes that safe without waiting.
class Allocator {
 public:
  explicit Allocator(Gpu& gpu);

  /// If no cached block will do, and the cache is over its limit or the GPU is full, empties the cache first.
  /// Throws an Error if there is no room.
  Address allocate(size_t bytes, Stream stream);
  void release(Address address, size_t bytes, Stream stream) noexcept;
  /// Waits for the work that may use them, and frees the cached blocks.
  void empty_cache();
  /// Forgets every block, in use or not, and returns them. Later releases do nothing.
  std::unordered_set<Address> abandon() noexcept;

 private:
  /// 0 if the cache has no such block.
  Address reuse(size_t size, Stream stream);
  bool is_over_limit();
  /// Covers the caller's own work on the stream, of which no event knows. False if it is being captured.
  bool wait_for(Stream stream) const;
  void count_cached(int64_t change);

  Gpu& gpu_;
  const Driver& driver_;
  Mutex mutex_;
  bool is_abandoned_ = false;
  std::map<std::pair<Stream, size_t>, std::vector<Address>> cache_;
  std::unordered_set<Address> blocks_;
  int64_t cached_ = 0;
};

/// Memory from the pool that may pass from one stream to another.
struct Block {
  Block(Allocator& from, size_t size, Stream first_user)
      : allocator(from), bytes(size), address(from.allocate(size, first_user)), last_user(first_user) {}
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() { allocator.release(address, bytes, last_user); }

  Allocator& allocator;
  size_t bytes;
  Address address;
  Stream last_user;
};

}  // namespace braze::detail::cuda
