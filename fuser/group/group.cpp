#include "fuser/group/group.h"

#include <algorithm>
#include <bit>

#include "ir/ops/builder/indexing.h"

namespace braze::detail {
namespace {

// A CUDA kernel takes at most 4 KB of parameters: a pointer and a stride for each axis, for each access.
constexpr int64_t most_accesses = 60, most_parameters = 440;
/// Compile time grows faster than a kernel's length, and a longer kernel saves almost no traffic.
constexpr int64_t most_cost = 2000, most_instances = 1000;
/// A mask needs no pointer, and mostly follows one axis.
constexpr int64_t masks_per_access = 3;
constexpr int64_t most_copies = 8;
/// Sets of axes are 64 bits, which loops need their share of.
constexpr int64_t most_indirect_axes = 24;
/// A scatter writes rows up to this long, such as a force's three components, at one point.
constexpr int64_t longest_unrolled_row = 4;
constexpr size_t most_scatters = 4;
/// The longest row across memory that one kernel sweeps several times.
constexpr int64_t longest_swept_column = 256;

bool is_free(const SsaValue* value) {
  return value->prim() == Prim::iota ||
         (value->prim() == Prim::literal && value->tensor().rank() == 0 && !is_parameter(*value->node()));
}

/// Whether an index holds each element's own position along `dim`.
bool is_own_position(const SsaValue* index, int64_t dim) {
  const SsaValue* counter = index->prim() == Prim::reshape ? index->node()->input(0) : index;
  return counter->prim() == Prim::iota && index->tensor().sizes[dim] == index->tensor().numel();
}

}  // namespace

bool is_source(const SsaValue* value) {
  const Prim prim = value->prim();
  return traits(prim).category == Category::source && (prim != Prim::literal || value->tensor().rank() == 0);
}

bool runs_along_memory(const Node& reduction) {
  const TensorType& type = reduction.input(0)->tensor();
  const Shape& dims = reduction.ints_argument(1);
  const Shape strides = strides_like(type.sizes, {type.strides});
  return std::any_of(dims.begin(), dims.end(),
                     [&](int64_t d) { return type.sizes[d] > 1 && strides[d] == 1; });
}

int cost_of(const Node& node) {
  if (node.prim == Prim::pointwise) return row(node.pointwise).cost;
  if (node.prim == Prim::cat) return 3 * static_cast<int>(node.operands().size());
  if (node.prim == Prim::gather) return 4;
  return is_sweep(node.prim) ? 16 : 0;
}

int Group::want(SsaValue* value, int index, int mask, bool looped) {
  if (mask >= 0 && space.is_in_bounds(index, value->tensor().sizes)) mask = -1;
  for (const int i : open_) {
    Instance& old = instances[i];
    if (old.value != value || old.index != index || old.mask != mask) continue;
    old.looped |= looped;
    return i;
  }
  accesses_ += !is_free(value);
  instances.push_back({value, index, mask, looped});
  return open_.emplace_back(static_cast<int>(instances.size()) - 1);
}

void Group::resolve(int instance) {
  std::erase(open_, instance);
  resolved.push_back(instance);
}

int Group::want_beside(SsaValue* value, int peer) {
  const Shape& sizes = value->tensor().sizes;
  const Shape& peer_sizes = instances[peer].value->tensor().sizes;
  Index index(sizes.size(), space.zero());
  for (size_t d = 0, p = 0; d < sizes.size(); ++d) {
    if (sizes[d] == 1) continue;
    while (peer_sizes[p] == 1) ++p;
    index[d] = space[instances[peer].index][p++];
  }
  return want(value, space.intern(index), -1, false);
}

int Group::want_mask(Mask mask) {
  if (std::ranges::count(masks, mask) == 0) accesses_ += bounds_++ % masks_per_access == 0;
  return slot_for(masks, mask);
}

void Group::load(int instance, Region source) {
  instances[instance].source = std::move(source);
  resolve(instance);
}

void Group::store(int instance, Region region, const Node* copy) {
  ++accesses_;
  stores.push_back({instance, std::move(region), copy});
}

int Group::start_scatter(const Node& node) {
  const TensorType type =
      TensorType::contiguous(node.input(1)->tensor().dtype, node.input(1)->tensor().sizes);
  const int points = space.add_axes(type, all_dims(type.rank()), Role::outer, Index(type.rank()));
  const int64_t last = type.rank() - 1;
  const auto varies_in_rows = [&](const SsaValue* index) { return index->tensor().sizes[last] > 1; };
  if (type.sizes[last] <= longest_unrolled_row && type.sizes[last] == node.output()->tensor().sizes[last] &&
      std::ranges::none_of(indices_of(node), varies_in_rows))
    space.set_roles(space.axes_of(space.intern({space[points][last]})), Role::unrolled);
  ordered_ = true;
  return points;
}

bool Group::can_scatter_first(const Node& node) const {
  const auto is_plain_sum = [](const Node& it) {
    return it.prim == Prim::scatter_add && indices_of(it).size() == 1 &&
           !is_own_position(it.input(2), indexed_dims(it)[0]);
  };
  const Node& next = *instances[scatters.back().instance].value->node();
  return scatters.size() < most_scatters && is_plain_sum(node) && is_plain_sum(next) &&
         indexed_dims(node) == indexed_dims(next) &&
         node.input(2)->tensor().sizes == next.input(2)->tensor().sizes && has_room(node, 2);
}

int Group::scatter(const Node& node) {
  const int points = scatters.empty() ? start_scatter(node) : instances[scatters[0].instance].index;
  const int instance = want(node.output(), points, -1, false);
  const int looked_up = follow_indices(instance, points, 2);
  Index meant = space[looked_up];
  for (size_t k = 0; k < indices_of(node).size(); ++k)
    if (const int64_t dim = indexed_dims(node)[k]; is_own_position(indices_of(node)[k], dim))
      meant[dim] = space[points][dim];
  scatters.push_back({instance, space.intern(std::move(meant), node.output()->tensor().sizes)});
  add_operand(instance, node.input(1), points, -1);
  finish(instance);
  ++accesses_;
  return instances[instance].operands.back();
}

bool Group::fits(int64_t accesses, int64_t cost, int64_t copies) const {
  const int64_t loops = std::ssize(space.sizes()) - std::popcount(space.axes(Role::indirect));
  return accesses <= most_accesses && accesses * copies * loops + accesses <= most_parameters &&
         cost <= most_cost && copies <= most_copies && std::ssize(instances) <= most_instances;
}

bool Group::has_room(const Node& node, size_t count) const {
  const auto operands = node.operands();
  const auto loads = std::count_if(operands.begin(), operands.end(), [](SsaValue* v) { return !is_free(v); });
  if (node.prim == Prim::gather &&
      std::popcount(space.axes(Role::indirect)) + (operands.size() - 1) * count > most_indirect_axes)
    return false;
  const int64_t more = std::max<int64_t>(
      loads - 1 + (node.prim == Prim::cat ? (loads + masks_per_access - 1) / masks_per_access : 0), 0);
  return fits(accesses_ + more * count, cost_ + cost_of(node) * count,
              space.points(space.axes(Role::unrolled)));
}

bool Group::covers(int instance) const {
  const Instance& it = instances[instance];
  if (ordered_ && (space.axes(Role::inner) & ~space.axes_of(it.index))) return false;
  return it.mask < 0 && space.covers(it.index, it.value->tensor().sizes);
}

bool Group::sees_all(int instance) const {
  const Instance& it = instances[instance];
  return it.mask < 0 && space.is_one_to_one(it.index, it.value->tensor().sizes);
}

void Group::add_operand(int instance, SsaValue* value, int index, int mask) {
  const Instance& user = instances[instance];
  const bool looped =
      user.looped || ((space.axes_of(user.index) | space.axes_of(index)) & space.axes(Role::inner));
  const int operand = want(value, index, mask, looped);
  instances[instance].operands.push_back(operand);
}

void Group::finish(int instance) {
  const SsaValue* value = instances[instance].value;
  if (!is_source(value)) --accesses_;
  cost_ += cost_of(*value->node());
  resolve(instance);
}

std::optional<int> Group::operand_index(int instance) {
  const Node& node = *instances[instance].value->node();
  if (node.prim == Prim::scan) return scanned_index(instance);
  return node.prim == Prim::reduce ? reduced_index(instance) : space.through(node, instances[instance].index);
}

Group::Row::Row(const Node& reduction, const Shape& long_rows)
    : length(reduction.input(0)->tensor().numel() / reduction.output()->tensor().numel()),
      along_memory(runs_along_memory(reduction)),
      can_repeat(length <= (along_memory ? longest_swept_row : longest_swept_column) ||
                 std::ranges::count(long_rows, length) > 0) {}

bool Group::make_rows(int instance, const Node& reduction) {
  const Row row(reduction, long_rows_);
  const uint64_t spare = space.axes(Role::outer) & ~space.axes_of(instances[instance].index);
  if (ordered_ || space.axes(Role::inner) || !row.can_repeat || space.points(spare) != row.length)
    return false;
  space.set_roles(spare, Role::inner);
  if (!covers(instance)) {
    space.set_roles(spare, Role::outer);
    return false;
  }
  row_ = row;
  return true;
}

std::optional<int> Group::reduced_index(int instance) {
  const Instance& it = instances[instance];
  const TensorType& operand = it.value->node()->input(0)->tensor();
  const Shape& dims = it.value->node()->ints_argument(1);
  const Row row(*it.value->node(), long_rows_);
  const uint64_t used = space.axes_of(it.index), inner = space.axes(Role::inner);
  const uint64_t spare = space.axes(Role::outer) & ~used;
  if (space.is_indirect(it.index)) return std::nullopt;
  if (ordered_ && (inner || spare || space.points(space.axes(Role::unrolled) & ~used) != row.length))
    return std::nullopt;
  if (it.mask >= 0 || (used & inner) || space.points(used) > it.value->tensor().numel()) return std::nullopt;
  if (inner && (spare || (it.looped ? !row_.can_repeat : row.along_memory != row_.along_memory)))
    return std::nullopt;
  // Axes that the result is broadcast along become the row, which is then swept twice.
  if (spare && !row.can_repeat) return std::nullopt;
  if (!inner) row_ = row;

  uint64_t along = inner | spare;
  if (space.points(along) != row.length) along |= space.axes(Role::unrolled) & ~used;
  if (space.points(along) != row.length) {
    if (inner | spare) return std::nullopt;
    return space.add_axes(operand, dims, Role::inner, space[it.index]);
  }
  const auto index = space.spread(it.index, operand, dims, along);
  // Spreading may have split axes, so the spare ones are found again.
  if (index) space.set_roles(space.axes(Role::outer) & ~space.axes_of(it.index), Role::inner);
  return index;
}

// The one loop that runs along the scan's dimension becomes the inner axis.
std::optional<int> Group::scanned_index(int instance) {
  if (ordered_ || space.axes(Role::inner) || !covers(instance)) return std::nullopt;
  const int index = instances[instance].index;
  Index others = space[index];
  const Linear along =
      std::exchange(others[instances[instance].value->node()->int_argument(1)], space.zero());
  const uint64_t axes = space.axes_of(space.intern({along}));
  if (!std::has_single_bit(axes & space.axes(Role::outer)) || !std::has_single_bit(axes) ||
      (axes & space.axes_of(space.intern(others))))
    return std::nullopt;
  if (along.strides[std::countr_zero(axes)] < 0) space.reverse(std::countr_zero(axes));
  space.set_roles(axes, Role::inner);
  ordered_ = true;
  return index;
}

void Group::compute_from(int instance, int operand_index) {
  add_operand(instance, instances[instance].value->node()->input(0), operand_index, instances[instance].mask);
  finish(instance);
}

void Group::compute(int instance) {
  const SsaValue* value = instances[instance].value;
  const Node& node = *value->node();
  if (node.prim == Prim::cat) {
    if (!choose_equal_piece(instance)) choose_piece(instance);
  } else if (node.prim == Prim::gather) {
    gather(instance);
  } else {
    for (SsaValue* operand : node.operands()) {
      const int index =
          space.broadcast(instances[instance].index, operand->tensor().sizes, value->tensor().sizes);
      add_operand(instance, operand, index, instances[instance].mask);
    }
  }
  finish(instance);
}

int Group::follow_indices(int instance, int points, size_t first) {
  const Node& node = *instances[instance].value->node();
  const auto operands = node.operands();
  const Shape& sizes = operands[0]->tensor().sizes;
  const Shape& dims = node.ints_argument(operands.size());
  int meant = points;
  for (size_t k = 0; k < dims.size(); ++k) {
    SsaValue* index = operands[first + k];
    add_operand(instance, index, space.intern(space[points], index->tensor().sizes),
                instances[instance].mask);
    const int source = instances[instance].operands.back();
    if (sizes[dims[k]] > 1)
      meant = space.look_up(meant, dims[k], sizes[dims[k]],
                            {source, instances[source].index, instances[source].mask >= 0});
  }
  return space.intern(space[meant], sizes);
}

// Its last operand is the element itself.
void Group::gather(int instance) {
  const int meant = follow_indices(instance, instances[instance].index, 1);
  add_operand(instance, instances[instance].value->node()->input(0), meant, instances[instance].mask);
}

// Pieces of one length are all read at the remainder, so none needs a mask. If the quotient is an axis, that
// is unrolled: each point then computes all pieces side by side, and what they share is computed once.
bool Group::choose_equal_piece(int instance) {
  const Node& cat = *instances[instance].value->node();
  const auto pieces = cat.operands();
  const int64_t dim = cat.int_argument(pieces.size());
  const Shape& sizes = pieces[0]->tensor().sizes;
  if (std::any_of(pieces.begin(), pieces.end(),
                  [&](SsaValue* piece) { return piece->tensor().sizes != sizes; }))
    return false;
  const auto parts = space.divide(instances[instance].index, dim, sizes[dim]);
  if (!parts) return false;

  const Linear quotient = space[*parts][0];
  const int choice = space.intern({quotient});
  const uint64_t choosing = space.is_indirect(choice) ? 0 : space.axes_of(choice);
  const int64_t copies = space.points(choosing | space.axes(Role::unrolled));
  if (!ordered_ && std::has_single_bit(choosing) &&
      fits(accesses_ + std::ssize(pieces), cost_ * copies / 2, copies))
    space.set_roles(choosing, Role::unrolled);

  Index index = space[instances[instance].index];
  index[dim] = space[*parts][1];
  const int shared = space.intern(std::move(index), sizes);
  const Range range = quotient.range(space.sizes());
  for (int64_t i = std::max<int64_t>(range.first, 0); i <= std::min(range.last, std::ssize(pieces) - 1);
       ++i) {
    add_operand(instance, pieces[i], shared, instances[instance].mask);
    masks.push_back({-1, space.intern({{quotient.offset - i, quotient.strides}}), 1});
    instances[instance].choices.push_back(static_cast<int>(masks.size()) - 1);
  }
  return true;
}

void Group::choose_piece(int instance) {
  const Node& cat = *instances[instance].value->node();
  const int64_t dim = cat.int_argument(cat.operands().size());
  Index index = space[instances[instance].index];
  for (SsaValue* piece : cat.operands()) {
    const Shape& sizes = piece->tensor().sizes;
    if (index[dim].range(space.sizes()).meets({0, sizes[dim] - 1})) {
      const int mask = want_mask({instances[instance].mask, space.intern({index[dim]}), sizes[dim]});
      add_operand(instance, piece, space.intern(index, sizes), mask);
      instances[instance].choices.push_back(mask);
    }
    index[dim].offset -= sizes[dim];
  }
}

}  // namespace braze::detail
