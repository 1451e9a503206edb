#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "runtime/cpu/cpu.h"

namespace braze::detail::cpu {

using Task = void (*)(void* context, int index);
/// The one way to other threads, as ParallelFor describes it.
void parallel_for(int count, Task task, void* context);

/// The first item of one of `parts` nearly equal parts.
constexpr int64_t start_of(int64_t part, int64_t parts, int64_t items) {
  return items / parts * part + std::min(part, items % parts);
}

/// Calls `body(part, begin, end)` on nearly equal parts of `items` items, one to a thread and `parts` at
/// most.
template <class Body>
void parallel_ranges(int64_t items, int64_t parts, const Body& body) {
  if (parts > 1) parts = std::min({parts, items, int64_t{threads()}});
  if (parts <= 1) return body(0, int64_t{0}, items);
  auto run = [&](int part) { body(part, start_of(part, parts, items), start_of(part + 1, parts, items)); };
  parallel_for(
      static_cast<int>(parts), [](void* context, int part) { (*static_cast<decltype(run)*>(context))(part); },
      &run);
}

/// Runs `body` on ranges of the items. Each part is cut into `pieces`, and a thread that has run its own
/// takes those that others have not begun. So one slow core does not hold up the rest. `body` may be called
/// many times with one `part`.
template <class Body>
void balanced_ranges(int64_t items, int64_t parts, int64_t pieces, const Body& body) {
  constexpr int64_t most_queues = 64;
  if (parts > 1) pieces = std::min(pieces, items / parts);
  if (parts <= 1 || pieces <= 1) return parallel_ranges(items, parts, body);
  const int64_t queues = std::min(parts, most_queues), length = parts * pieces / queues;
  std::array<std::atomic<int32_t>, most_queues> taken{};
  parallel_ranges(parts, parts, [&](int part, int64_t, int64_t) {
    for (int64_t turn = 0; turn < queues; ++turn) {
      const int64_t queue = (part * queues / parts + turn) % queues;
      for (int64_t next = 0; (next = taken[queue]++) < length;) {
        const int64_t piece = queue * length + next;
        body(part, start_of(piece, queues * length, items), start_of(piece + 1, queues * length, items));
      }
    }
  });
}

/// Whether parallel_for uses OpenMP, so that a library which does too shares its pool.
bool uses_openmp();

/// While it lives, libraries that this thread calls start at most `count` OpenMP threads.
class OpenMpLimit {
 public:
  explicit OpenMpLimit(int count);
  OpenMpLimit(const OpenMpLimit&) = delete;
  OpenMpLimit& operator=(const OpenMpLimit&) = delete;
  ~OpenMpLimit();

  /// False in a build without OpenMP, where it does nothing.
  static bool works();

 private:
  int previous_;
};

Component threads_component();

}  // namespace braze::detail::cpu
