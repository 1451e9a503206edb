#include "ir/base/spelling.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

namespace braze::detail {

size_t edit_distance(std::string_view a, std::string_view b) {
  constexpr size_t longest = 200;  // Nobody mistypes more, and the work is quadratic.
  if (std::max(a.size(), b.size()) > longest) return a == b ? 0 : std::max(a.size(), b.size());
  std::vector<size_t> costs(b.size() + 1);
  std::iota(costs.begin(), costs.end(), 0);
  for (char letter : a) {
    size_t diagonal = costs[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t cost = std::min({costs[j] + 1, costs[j - 1] + 1, diagonal + (letter != b[j - 1])});
      diagonal = std::exchange(costs[j], cost);
    }
  }
  return costs.back();
}

}  // namespace braze::detail
