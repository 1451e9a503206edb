#include "runtime/cache/plan_cache.h"

#include <algorithm>
#include <mutex>

namespace braze::detail {
namespace {

void append(std::pmr::string& key, const int64_t* values, size_t count) {
  key.append(reinterpret_cast<const char*>(values), count * sizeof(int64_t));
}

void append(std::pmr::string& key, int64_t value) { append(key, &value, 1); }

}  // namespace

void describe(std::span<const Datum> arguments, std::pmr::string& key) {
  for (const Datum& argument : arguments) {
    const Kind kind = argument.kind();
    key += static_cast<char>(kind);
    if (kind == Kind::tensor) {
      const TensorType& type = Tensor::type_of(argument);
      key += {static_cast<char>(type.dtype), static_cast<char>(type.rank()),
              static_cast<char>(alignment_of(argument))};
      append(key, type.sizes.data(), type.sizes.size());
      append(key, type.strides.data(), type.strides.size());
    } else if (kind == Kind::string) {
      append(key, std::ssize(argument.string()));
      key += argument.string();
    } else if (argument.is_sequence()) {
      append(key, std::ssize(argument.items()));
      describe(argument.items(), key);
    }
  }
}

std::shared_ptr<const Route> PlanCache::find(std::string_view key, Leaves leaves) const {
  const std::shared_lock lock(mutex_);
  const auto found = routes_.find(key);
  if (found == routes_.end()) return nullptr;
  // A value in a tensor is fetched once: it may be on a GPU.
  std::vector<std::optional<Scalar>> fetched;
  const auto holds = [&](const std::pair<int, Scalar>& expected) {
    const Datum& leaf = *leaves[expected.first];
    if (leaf.is_number()) return leaf.number().identical(expected.second);
    fetched.resize(leaves.size());
    std::optional<Scalar>& actual = fetched[expected.first];
    if (!actual) actual = value_of(leaf);
    return actual->identical(expected.second);
  };
  for (const auto& route : found->second)
    if (std::all_of(route->values.begin(), route->values.end(), holds)) return route;
  return nullptr;
}

void PlanCache::add(std::string_view key, std::shared_ptr<const Route> route) {
  const std::unique_lock lock(mutex_);
  shrink_to(cache_limits().plans - 1);
  routes_[order_.emplace_back(key)].push_back(std::move(route));
}

void PlanCache::shrink_to(size_t count) {
  for (; order_.size() > count; order_.pop_front()) {
    const auto oldest = routes_.find(order_.front());
    oldest->second.erase(oldest->second.begin());
    if (oldest->second.empty()) routes_.erase(oldest);
  }
}

}  // namespace braze::detail
