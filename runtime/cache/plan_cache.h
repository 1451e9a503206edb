#pragma once

#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "fuser/lower/nesting.h"
#include "ir/base/locks.h"
#include "runtime/cache/caches.h"
#include "runtime/exec/plan.h"

namespace braze::detail {

/// How to run a graph for one kind of arguments.
struct Route {
  /// The values, by position among the flattened arguments, that it is only right for.
  std::vector<std::pair<int, Scalar>> values;
  /// Null if the executor has to take the graph apart at `stop`.
  std::shared_ptr<const Plan> plan;
  Nesting nesting;
  std::vector<int> written;
  /// The arguments that must overlap no other. If one does, the graph is taken apart at `stop` too.
  std::vector<int> exclusive;
  const Node* stop = nullptr;
  /// What the host must do at `stop`, and where, for errors. Empty if it only stops for arguments that
  /// overlap.
  std::string step;
  /// The plan only computes a number that the graph reads from a tensor. With that as one more argument, the
  /// call finds its next route.
  bool is_question = false;
};

/// Appends all that a plan depends on, apart from values: nesting, kinds, strings, and each tensor's dtype,
/// sizes, strides and alignment.
void describe(std::span<const Datum> arguments, std::pmr::string& key);

/// The routes of one graph. It is bounded, and forgets the oldest first.
class PlanCache {
 public:
  std::shared_ptr<const Route> find(std::string_view key, Leaves leaves) const;
  void add(std::string_view key, std::shared_ptr<const Route> route);

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  void shrink_to(size_t count);

  mutable SharedMutex mutex_;
  std::unordered_map<std::string, std::vector<std::shared_ptr<const Route>>, Hash, std::equal_to<>> routes_;
  std::deque<std::string> order_;
  Releasable releasable_{[this] {
    const std::unique_lock lock(mutex_);
    shrink_to(0);
  }};
};

}  // namespace braze::detail
