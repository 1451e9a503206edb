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
  walk(arguments, [&](const Datum& argument) {
    const Kind kind = argument.is_tensor() ? Kind::tensor : argument.kind();
    key += static_cast<char>(kind);
    if (kind == Kind::tensor) {
      const TensorType& type = Tensor::type_of(argument);
      append(key, type.rank() << 16 | alignment_of(argument) << 8 | static_cast<int>(type.dtype));
      append(key, type.sizes.data(), type.sizes.size());
      append(key, type.strides.data(), type.strides.size());
    } else if (kind == Kind::string) {
      append(key, std::ssize(argument.string()));
      key += argument.string();
    } else if (argument.is_sequence()) {
      append(key, std::ssize(argument.items()));
    }
  });
}

std::shared_ptr<const Executable> PlanCache::find(std::string_view key, Leaves leaves) const {
  const std::shared_lock lock(mutex_);
  const auto found = executables_.find(key);
  if (found == executables_.end()) return nullptr;
  // A value in a tensor is fetched once: it may be on a GPU.
  std::vector<Datum> fetched;
  const auto holds = [&](const Assumption& assumed) {
    const Datum& leaf = *leaves[assumed.input];
    if (leaf.is_number()) return !assumed.broken_by(leaf);
    fetched.resize(leaves.size());
    if (fetched[assumed.input].is_none()) fetched[assumed.input] = value_of(leaf);
    return !assumed.broken_by(fetched[assumed.input]);
  };
  for (const auto& executable : found->second)
    if (std::ranges::all_of(executable->interface.assumptions.inputs, holds)) return executable;
  return nullptr;
}

std::shared_ptr<const Executable> PlanCache::add(std::string_view key, Executable executable) {
  const auto is_in_key = [](const Assumption& assumed) {
    return !assumed.value || !assumed.value->is_number();
  };
  std::vector<Assumption>& assumed = executable.interface.assumptions.inputs;
  std::erase_if(assumed, is_in_key);
  assumed.shrink_to_fit();
  auto kept = std::make_shared<const Executable>(std::move(executable));
  const std::unique_lock lock(mutex_);
  shrink_to(cache_limits().plans - 1);
  return executables_[order_.emplace_back(key)].emplace_back(std::move(kept));
}

void PlanCache::shrink_to(size_t count) {
  for (; order_.size() > count; order_.pop_front()) {
    const auto oldest = executables_.find(order_.front());
    oldest->second.erase(oldest->second.begin());
    if (oldest->second.empty()) executables_.erase(oldest);
  }
}

}  // namespace braze::detail
