#include "runtime/exec/arena.h"

#include <algorithm>
#include <map>
#include <set>

#include "ir/base/error.h"

namespace braze::detail {
namespace {

/// The free parts of a block that grows at its end.
class Gaps {
 public:
  int64_t end() const { return end_; }

  /// Takes the smallest gap that is large enough, or else grows the block.
  int64_t take(int64_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      remove(by_offset_.find(offset));
      if (size > bytes) add(offset + bytes, size - bytes);
      return offset;
    }
    int64_t offset = end_;
    if (const auto last = by_offset_.rbegin();
        last != by_offset_.rend() && last->first + last->second == end_) {
      offset = last->first;
      remove(std::prev(by_offset_.end()));
    }
    if (__builtin_add_overflow(offset, bytes, &end_))
      fail("the intermediate results are too large for any memory");
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    if (const auto after = by_offset_.find(offset + bytes); after != by_offset_.end()) {
      bytes += after->second;
      remove(after);
    }
    if (auto before = by_offset_.lower_bound(offset); before != by_offset_.begin()) {
      --before;
      if (before->first + before->second == offset) {
        offset = before->first;
        bytes += before->second;
        remove(before);
      }
    }
    add(offset, bytes);
  }

 private:
  void add(int64_t offset, int64_t bytes) {
    by_offset_[offset] = bytes;
    by_size_.emplace(bytes, offset);
  }

  void remove(std::map<int64_t, int64_t>::iterator gap) {
    by_size_.erase({gap->second, gap->first});
    by_offset_.erase(gap);
  }

  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t end_ = 0;
};

}  // namespace

Arena plan_arena(const std::vector<Lifetime>& buffers) {
  const auto padded = [&](size_t i) { return (std::max<int64_t>(buffers[i].bytes, 1) + 63) / 64 * 64; };
  Arena arena;
  Gaps gaps;
  std::multimap<int, size_t> live;  // By last step.
  for (size_t i = 0; i < buffers.size(); ++i) {
    for (; !live.empty() && live.begin()->first < buffers[i].first; live.erase(live.begin()))
      gaps.give_back(arena.offsets[live.begin()->second], padded(live.begin()->second));
    arena.offsets.push_back(gaps.take(padded(i)));
    live.emplace(buffers[i].last, i);
  }
  arena.bytes = gaps.end();
  return arena;
}

}  // namespace braze::detail
