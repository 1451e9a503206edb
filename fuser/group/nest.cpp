#include "fuser/group/nest.h"

#include <numeric>

namespace braze::detail {

void Linear::add(const Linear& other, int64_t times) {
  offset += other.offset * times;
  for (size_t a = 0; a < strides.size(); ++a) strides[a] += other.strides[a] * times;
}

Range Linear::range(const Shape& sizes) const {
  Range range{offset, offset};
  for (size_t a = 0; a < strides.size(); ++a)
    (strides[a] < 0 ? range.first : range.last) += strides[a] * (sizes[a] - 1);
  return range;
}

int64_t Linear::points(const Shape& sizes) const {
  int64_t points = 1;
  for (size_t a = 0; a < strides.size(); ++a) points *= strides[a] != 0 ? sizes[a] : 1;
  return points;
}

Range Instr::reach(const Shape& sizes) const {
  Range range = at.range(sizes);
  for (const Indirect& term : indirect)
    (term.stride < 0 ? range.first : range.last) += term.stride * (term.limit - 1);
  return range;
}

std::vector<int> Nest::whole_body() const {
  std::vector<int> positions(body.size());
  std::iota(positions.begin(), positions.end(), 0);
  return positions;
}

void keep_only(Nest& nest, std::vector<bool> wanted) {
  for (size_t i = nest.body.size(); i-- > 0;)
    if (wanted[i]) for_each_use(nest.body[i], [&](int used) { wanted[used] = true; });
  std::vector<int> moved(nest.body.size());
  std::vector<Instr> body;
  for (size_t i = 0; i < nest.body.size(); ++i) {
    if (!wanted[i]) continue;
    moved[i] = static_cast<int>(body.size());
    for_each_use(body.emplace_back(std::move(nest.body[i])), [&](int& used) { used = moved[used]; });
  }
  nest.body = std::move(body);
}

void keep_effects(Nest& nest, size_t first) {
  std::vector<bool> wanted;
  for (const Instr& instr : nest.body) wanted.push_back(wanted.size() >= first && instr.is_effect());
  keep_only(nest, std::move(wanted));
}

}  // namespace braze::detail
