#pragma once

#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ir/base/locks.h"
#include "runtime/cache/caches.h"
#include "runtime/exec/interface.h"
#include "runtime/exec/plan.h"

namespace braze::detail {

/// A program that is loaded on a device, or else where to take its graph apart.
struct Executable {
  /// Where the graph is taken apart if there are no plans, or the arguments overlap.
  const Node& stop() const { return host_node ? *host_node : *interface.first_write; }

  Interface interface;
  std::vector<std::shared_ptr<const Plan>> plans;  ///< One for each phase.
  const Node* host_node = nullptr;                 ///< The first node that the host must run.
  std::string step;                                ///< What the host must do there, and where, for errors.
};

/// Appends all that a plan depends on, apart from values: nesting, kinds, strings, and each tensor's dtype,
/// sizes, strides and alignment.
void describe(std::span<const Datum> arguments, std::pmr::string& key);

/// The executables of one graph. A call's key, from describe(), leads to those that were made for its types,
/// and the one is taken whose assumed values it has too. The cache is bounded, and forgets the oldest first.
class PlanCache {
 public:
  std::shared_ptr<const Executable> find(std::string_view key, Leaves leaves) const;
  std::shared_ptr<const Executable> add(std::string_view key, Executable executable);

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  void shrink_to(size_t count);

  mutable SharedMutex mutex_;
  std::unordered_map<std::string, std::vector<std::shared_ptr<const Executable>>, Hash, std::equal_to<>>
      executables_;
  std::deque<std::string> order_;
  Releasable releasable_{[this] {
    const std::unique_lock lock(mutex_);
    shrink_to(0);
  }};
};

}  // namespace braze::detail
