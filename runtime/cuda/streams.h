#pragma once

#include <atomic>
#include <list>
#include <map>
#include <memory>
#include <vector>

#include "ir/base/locks.h"
#include "runtime/cuda/allocator.h"
#include "runtime/cuda/driver.h"

// Streams are the caller's. braze is not told when one is destroyed or captured, so it may touch a stream
// only during a call on it. Nor may it wait for the whole context, which would invalidate any thread's
// capture. So each call on a stream ends by recording an event, and whoever frees memory or kernels waits for
// those events. The default stream is never destroyed or captured: it needs no event, and is waited for
// directly.

namespace braze::detail::cuda {

class Gpu;

inline bool is_default(Stream stream) { return reinterpret_cast<Address>(stream) <= legacy_stream; }

/// What a stream needs while it has work. Holding a pointer to it keeps it with that stream.
class StreamResources {
 public:
  /// Host memory that queued uploads read.
  using Staged = std::list<std::vector<std::byte>>;

  /// The fault flag: an int32 in pinned memory that kernels write, so that the host reads it without waiting.
  Address fault_flag() const { return flag_address_; }

  size_t staged_bytes() const { return staged_bytes_; }
  void keep_staged(Staged& staged);
  Staged take_staged();

  /// For cuBLAS, whose lock guards it.
  std::unique_ptr<Block> workspace;

 private:
  friend class Streams;
  int32_t take_fault() const;

  int32_t* flag_ = nullptr;
  Address flag_address_ = 0;
  Event event_ = nullptr;
  std::atomic<bool> has_unmarked_work_ = false;
  Mutex mutex_;  ///< Guards `staged_`, and is held while the event is recorded.
  Staged staged_;
  std::atomic<size_t> staged_bytes_ = 0;
};

/// The streams of one GPU that have resources. Beyond a few, a new stream takes over those of one whose work
/// is done, so their number follows the streams that are busy, and not all that were ever seen. Each function
/// but find, note_work, note_default_use and take_fault needs the context to be current.
class Streams {
 public:
  explicit Streams(Gpu& gpu);

  std::shared_ptr<StreamResources> resources(Stream stream);
  /// Null if the stream has none at present.
  std::shared_ptr<StreamResources> find(Stream stream);

  /// Says that work has just been queued.
  void note_work(Stream stream, StreamResources& resources);
  /// Says that the default stream may have work, the caller's included, that the next wait() must cover.
  void note_default_use() { default_is_busy_ = true; }
  /// Makes wait() cover the work noted so far. It must be called before what that work uses is released.
  Status mark(Stream stream, StreamResources& resources);
  /// Waits for the marked work of one stream, which may be in a capture.
  void wait_for_marked(const StreamResources& resources) const;
  /// As Device::take_fault.
  int32_t take_fault(Stream stream);

  /// Waits for all marked work. Returns false if that leaves out the default stream, which must not be used
  /// while a blocking stream is captured.
  bool wait();
  /// Waits, and frees the resources of every stream that no call or graph is using.
  void free_idle();
  /// Whether braze can tell that a capture may be under way. One that it has no part in may go unseen.
  bool may_be_captured();
  /// Frees all resources. The context must be idle.
  void shut_down() noexcept;

 private:
  using Table = std::map<Stream, std::shared_ptr<StreamResources>>;

  std::shared_ptr<StreamResources> make_resources();
  void destroy(StreamResources& resources) const noexcept;
  bool is_idle(const Table::value_type& entry) const;
  /// Takes idle resources from their stream, which keeps any fault that it has yet to report.
  std::shared_ptr<StreamResources> withdraw(Table::iterator entry);
  bool is_default_usable() const;
  /// wait(), with `waiting_` held.
  bool wait_alone();

  Gpu& gpu_;
  const Driver& driver_;
  std::atomic<bool> default_is_busy_ = false;
  Mutex waiting_;  ///< Held while `default_is_busy_` is false ahead of the wait that makes it so.
  Mutex mutex_;    ///< The allocator is never called under it.
  Table table_;
  std::map<Stream, int32_t> unreported_faults_;
};

}  // namespace braze::detail::cuda
