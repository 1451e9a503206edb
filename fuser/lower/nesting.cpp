#include "fuser/lower/nesting.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "ir/base/error.h"

namespace braze::detail {

std::vector<Datum> Nesting::sequences(const std::vector<Datum>& data) {
  std::vector<Datum> found;
  walk(data, [&](const Datum& datum) {
    if (datum.is_sequence()) found.push_back(datum);
  });
  return found;
}

Nesting::Nesting(const std::vector<Datum>& results, const std::vector<Datum>& given, std::vector<int> changed)
    : changed_(std::move(changed)), count_(results.size()) {
  std::unordered_map<const void*, int> first_seen;
  int position = 0;
  for (const Datum& sequence : given) first_seen.emplace(&sequence.items(), position++);
  walk(results, [&](const Datum& datum) {
    if (!datum.is_sequence()) return entries_.push_back({datum.kind()});
    flat_ = false;
    const auto [seen, is_new] = first_seen.emplace(&datum.items(), position++);
    entries_.push_back({datum.kind(), datum.items().size(), is_new ? -1 : seen->second});
  });
}

void Nesting::require_distinct(const std::vector<Datum>& arguments) const {
  const std::vector<Datum> given = sequences(arguments);
  const auto identity = [](const Datum& sequence) { return &sequence.items(); };
  for (const int position : changed_)
    if (std::ranges::count(given, identity(given[position]), identity) > 1)
      fail("the graph changes a list or a dict that it was given twice; pass a copy");
}

std::vector<Datum> Nesting::rebuild(std::vector<Datum> leaves, const std::vector<Datum>& arguments) const {
  if (flat_) {
    leaves.resize(count_);
    return leaves;
  }
  std::vector<Datum> made = sequences(arguments);
  auto entry = entries_.begin();
  auto leaf = leaves.begin();
  const auto build = [&](const auto& self, size_t count) -> std::vector<Datum> {
    std::vector<Datum> data;
    while (data.size() < count) {
      const Entry& next = *entry++;
      if (next.kind != Kind::list && next.kind != Kind::tuple) {
        data.push_back(std::move(*leaf++));
        continue;
      }
      const size_t position = made.size();
      made.emplace_back();
      std::vector<Datum> items = self(self, next.size);
      if (next.same_as >= 0)
        made[position] = made[next.same_as];
      else
        made[position] =
            next.kind == Kind::list ? Datum::list(std::move(items)) : Datum::tuple(std::move(items));
      data.push_back(made[position]);
    }
    return data;
  };
  std::vector<Datum> results = build(build, count_);
  for (const int position : changed_ | std::views::reverse) {
    made[position].items() = std::move(results.back().items());
    results.pop_back();
  }
  return results;
}

}  // namespace braze::detail
