#include "fuser/group/space.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

namespace braze::detail {
namespace {

uint64_t bit(size_t axis) { return uint64_t{1} << axis; }

/// The members of `dims` that have several elements, outermost in memory first.
Shape in_memory_order(Shape dims, const TensorType& type) {
  std::erase_if(dims, [&](int64_t dim) { return type.sizes[dim] == 1; });
  if (dims.size() < 2) return dims;
  const Shape strides = strides_like(type.sizes, {type.strides});
  std::sort(dims.begin(), dims.end(), [&](int64_t a, int64_t b) { return strides[a] > strides[b]; });
  return dims;
}

}  // namespace

uint64_t Space::axes(Role role) const {
  uint64_t set = 0;
  for (size_t a = 0; a < roles_.size(); ++a)
    if (roles_[a] == role) set |= bit(a);
  return set;
}

void Space::set_roles(uint64_t axes, Role role) {
  for (; axes; axes &= axes - 1) roles_[std::countr_zero(axes)] = role;
}

int64_t Space::points(uint64_t axes) const {
  int64_t count = 1;
  for (size_t a = 0; a < sizes_.size(); ++a)
    if (axes & bit(a)) count *= sizes_[a];
  return count;
}

uint64_t Space::axes_of(int index) const {
  const uint64_t set = mentioned(index), indirect = axes(Role::indirect);
  uint64_t loops = set & ~indirect;
  for (uint64_t rest = set & indirect; rest; rest &= rest - 1)
    loops |= axes_of(lookups_[std::countr_zero(rest)].index);
  return loops;
}

uint64_t Space::mentioned(int index) const {
  uint64_t set = 0;
  for (const Linear& at : indices_[index])
    for (size_t a = 0; a < sizes_.size(); ++a)
      if (at.strides[a] != 0) set |= bit(a);
  return set;
}

int Space::intern(const Index& index) { return slot_for(indices_, index); }

int Space::intern(Index index, const Shape& sizes) {
  for (size_t d = 0; d < sizes.size(); ++d)
    if (sizes[d] == 1) index[d] = zero();
  return intern(index);
}

int Space::add_axes(const TensorType& type, Shape dims, Role role, Index index) {
  dims = in_memory_order(std::move(dims), type);
  const size_t first = sizes_.size();
  for (const int64_t dim : dims) add_axis(type.sizes[dim], role);
  for (Linear& at : index) at.strides.resize(sizes_.size());
  for (size_t i = 0; i < dims.size(); ++i) index[dims[i]].strides[first + i] = 1;
  return intern(index);
}

void Space::add_axis(int64_t size, Role role) {
  sizes_.push_back(size);
  roles_.push_back(role);
  lookups_.emplace_back();
  for (Index& stored : indices_)
    for (Linear& at : stored) at.strides.push_back(0);
}

int Space::look_up(int index, int64_t dim, int64_t size, const Lookup& lookup) {
  size_t axis = 0;
  while (axis < sizes_.size() && (lookups_[axis].instance != lookup.instance || sizes_[axis] != size)) ++axis;
  if (axis == sizes_.size()) {
    add_axis(size, Role::indirect);
    lookups_.back() = lookup;
  }
  Index result = indices_[index];
  result[dim] = zero();
  result[dim].strides[axis] = 1;
  return intern(result);
}

void Space::split(size_t axis, int64_t low_size) {
  sizes_.insert(sizes_.begin() + axis, sizes_[axis] / low_size);
  sizes_[axis + 1] = low_size;
  roles_.insert(roles_.begin() + axis, Role(roles_[axis]));
  lookups_.emplace(lookups_.begin() + axis);
  for (Index& stored : indices_)
    for (Linear& at : stored) at.strides.insert(at.strides.begin() + axis, at.strides[axis] * low_size);
}

void Space::reverse(size_t axis) {
  for (Index& stored : indices_)
    for (Linear& at : stored) {
      at.offset += at.strides[axis] * (sizes_[axis] - 1);
      at.strides[axis] = -at.strides[axis];
    }
}

bool Space::is_in_bounds(int index, const Shape& sizes) const {
  for (uint64_t rest = mentioned(index); rest; rest &= rest - 1)
    if (lookups_[std::countr_zero(rest)].masked) return false;
  for (size_t d = 0; d < sizes.size(); ++d)
    if (!indices_[index][d].range(sizes_).is_below(sizes[d])) return false;
  return true;
}

bool Space::covers(int index, const Shape& sizes) const {
  const uint64_t used = axes_of(index), inner = axes(Role::inner);
  if ((axes(Role::outer) & ~used) || ((used & inner) && (inner & ~used))) return false;
  return is_one_to_one(index, sizes);
}

bool Space::is_one_to_one(int index, const Shape& sizes) const {
  const uint64_t used = axes_of(index);
  if (is_indirect(index) || points(used) != numel(sizes) || !is_in_bounds(index, sizes)) return false;
  // As many points as elements: it is enough that no two points meet.
  Linear flat = zero();
  const Shape strides = contiguous_strides(sizes);
  for (size_t d = 0; d < sizes.size(); ++d) flat.add(indices_[index][d], strides[d]);
  Shape spans = sizes_;
  for (size_t a = 0; a < spans.size(); ++a) {
    flat.strides[a] = std::abs(flat.strides[a]);
    if (!(used & bit(a))) spans[a] = 1;
  }
  return !may_overlap_itself(spans, flat.strides);
}

int Space::broadcast(int index, const Shape& from, const Shape& to) {
  if (from == to) return index;
  return intern(Index(indices_[index].end() - from.size(), indices_[index].end()), from);
}

std::optional<int> Space::through(const Node& view, int index) {
  const Shape& from = view.input(0)->tensor().sizes;
  const Shape& to = view.output()->tensor().sizes;
  if (view.prim == Prim::reshape) return through_reshape(index, from, to);
  if (view.prim == Prim::expand || view.prim == Prim::detach) return broadcast(index, from, to);

  Index result = indices_[index];
  const auto map = [&](int64_t dim, int64_t start, int64_t step) {
    result[dim] = zero();
    result[dim].offset = start;
    result[dim].add(indices_[index][dim], step);
  };
  if (view.prim == Prim::slice) {
    map(view.int_argument(1), view.int_argument(2), view.int_argument(4));
  } else if (view.prim == Prim::diagonal) {
    result.push_back(indices_[index].back());
  } else if (view.prim == Prim::unfold) {
    map(view.int_argument(1), 0, view.int_argument(3));
    result[view.int_argument(1)].add(indices_[index].back(), 1);
    result.pop_back();
  } else if (view.prim == Prim::flip) {
    for (const int64_t dim : view.ints_argument(1)) map(dim, from[dim] - 1, -1);
  } else {
    for (size_t d = 0; d < to.size(); ++d) result[view.ints_argument(1)[d]] = indices_[index][d];
  }
  return intern(std::move(result), from);
}

std::optional<Index> Space::unflatten(int flat, const Shape& sizes) {
  Index digits(sizes.size(), zero());
  Linear rest = indices_[flat][0];
  for (size_t d = sizes.size(); d-- > 1;) {
    // Terms that are multiples of the base carry; the others must stay within one digit.
    const int64_t base = sizes[d];
    Linear& digit = digits[d] = rest;
    for (size_t a = 0; a < sizes_.size(); ++a) {
      const bool carries = rest.strides[a] % base == 0;
      rest.strides[a] = carries ? rest.strides[a] / base : 0;
      if (carries) digit.strides[a] = 0;
    }
    rest.offset = floor_div(digit.range(sizes_).first, base);
    digit.offset -= rest.offset * base;
    if (digit.range(sizes_).is_below(base)) continue;

    for (size_t a = 0; a < sizes_.size(); ++a) {
      const int64_t stride = std::abs(digit.strides[a]);
      if (roles_[a] == Role::indirect) continue;
      if (stride == 0 || base % stride != 0 || sizes_[a] <= base / stride || sizes_[a] % (base / stride) != 0)
        continue;
      split(a, base / stride);
      return unflatten(flat, sizes);
    }
    return std::nullopt;
  }
  if (!sizes.empty()) digits[0] = std::move(rest);
  return digits;
}

std::optional<int> Space::through_reshape(int index, const Shape& from, const Shape& to) {
  // Runs of dimensions with equal products are independent, and most runs are one dimension to one.
  std::vector<int> runs;
  size_t f = 0;
  for (size_t t = 0; t < to.size();) {
    Linear flat = indices_[index][t];
    int64_t made = to[t++], taken = 1;
    Shape parts;
    while (taken != made) {
      if (taken < made) {
        taken *= parts.emplace_back(from[f++]);
      } else {
        flat.add(Linear(flat), to[t] - 1);
        flat.add(indices_[index][t], 1);
        made *= to[t++];
      }
    }
    if (parts.empty()) continue;
    auto digits = unflatten(intern({std::move(flat)}), parts);
    if (!digits) return std::nullopt;
    runs.push_back(intern(*digits));
  }
  Index result;
  for (const int run : runs) result.insert(result.end(), indices_[run].begin(), indices_[run].end());
  result.resize(from.size(), zero());
  return intern(std::move(result), from);
}

std::optional<int> Space::spread(int index, const TensorType& operand, const Shape& dims, uint64_t along) {
  Linear flat = zero();
  int64_t stride = 1;
  for (size_t a = sizes_.size(); a-- > 0;) {
    if (!(along & bit(a))) continue;
    flat.strides[a] = stride;
    stride *= sizes_[a];
  }
  const Shape order = in_memory_order(dims, operand);
  const auto digits = unflatten(intern({std::move(flat)}), permuted(operand.sizes, order));
  if (!digits) return std::nullopt;
  Index result = indices_[index];
  for (size_t i = 0; i < order.size(); ++i) result[order[i]] = (*digits)[i];
  return intern(result);
}

std::optional<int> Space::divide(int index, int64_t dim, int64_t length) {
  auto digits = unflatten(intern({indices_[index][dim]}), {0, length});
  return digits ? std::optional(intern(*digits)) : std::nullopt;
}

}  // namespace braze::detail
