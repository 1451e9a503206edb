#include "codegen/cpu/choices.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace braze::detail::cpu {
namespace {

/// From this many rows on, it pays to have their length or stride in the source.
constexpr int64_t many_rows = 64;

/// Strides along an axis of size 1 mean nothing, so they get the values that make the simplest code.
void simplify_idle_strides(Kernel& kernel) {
  for (Instr& instr : kernel.body)
    for (int axis = 0; axis < instr.at.strides.size(); ++axis)
      if (kernel.sizes[axis] == 1) instr.at.strides[axis] = instr.code == Code::store && axis < kernel.outer;
}

// Independent vectors hide the latency of polynomials and sums. Long bodies would take too long to compile.
int affordable_parts(const Kernel& kernel) {
  const int cost = cost_of(kernel);
  return cost <= 160 ? 4 : cost <= 300 ? 2 : 1;
}

/// The fewest vectors that cover a cache line of every tensor.
int parts_of_line(const Kernel& kernel, int width) {
  int narrowest = 8;
  for (const Instr& instr : kernel.body)
    if (instr.is_access()) narrowest = std::min<int>(narrowest, size_of(instr.dtype));
  return std::max(1, line_bytes / (width * narrowest));
}

int unroll_of(const Kernel& kernel, const Choices& choices) {
  // A step that asks for more cache lines than can be in flight waits for them before it does any arithmetic.
  constexpr int64_t most_bytes_in_flight = int64_t{24} * line_bytes;
  const int width = width_of(kernel, choices.processor);
  int64_t bytes = 0;
  for (const Instr& instr : kernel.body)
    if (kernel.schedule == Schedule::pointwise && is_streamed(instr, kernel.outer - 1))
      bytes += size_of(instr.dtype);
  int wanted = std::min(affordable_parts(kernel), 4 * bytes * width > most_bytes_in_flight ? 2 : 4);
  // Main memory does best when tensors take turns line by line. But a row's sum must keep its order.
  if (kernel.schedule == Schedule::pointwise ? choices.is_bound_by_memory
                                             : choices.processor.is_amd() && choices.streams_long_rows)
    wanted = std::min(wanted, parts_of_line(kernel, width));
  if (suits_squares(kernel, choices.processor)) wanted = std::min(wanted, square_side / width);
  // Many short rows would never reach the unrolled loop.
  const int64_t length = kernel.sizes[kernel.lane_axis()];
  if (length >= int64_t{width} * wanted || numel(kernel.sizes) / length < many_rows) return wanted;
  return length >= 2 * int64_t{width} ? 2 : 1;
}

/// The choices that every schedule has.
Choices common_choices(const Kernel& kernel, const Processor& processor) {
  constexpr int64_t most_bytes_in_cache = int64_t{24} << 20, most_cost_per_byte = 2, fewest_long_terms = 64;
  int64_t bytes = 0;  // Of the loads and stores that have an element of their own for each point.
  for (const Instr& instr : kernel.body)
    if (instr.is_access() && instr.indirect.empty() && std::ranges::count(instr.at.strides, 0) == 0)
      bytes += size_of(instr.dtype);
  Choices choices{processor, fits_32_bits(kernel), kernel.inner_points() < fewest_long_terms};
  choices.exceeds_caches = bytes != 0 && numel(kernel.sizes) > most_bytes_in_cache / bytes;
  choices.is_bound_by_memory = choices.exceeds_caches && cost_of(kernel) <= most_cost_per_byte * bytes;
  const bool has_columns = kernel.schedule == Schedule::column && !has_rows(kernel);
  choices.streams_long_rows = has_columns && !choices.is_short && choices.is_bound_by_memory &&
                              kernel.sizes[kernel.outer - 1] >= long_row;
  choices.unroll = unroll_of(kernel, choices);
  return choices;
}

/// Whether it gathers whole rows, such as positions in space, and does little with them.
bool gathers_rows(const Kernel& kernel) {
  constexpr int most_cost = 120;
  const std::vector<uint64_t> varying = varying_axes(kernel);
  bool gathers = false;
  for (const Instr& instr : kernel.body) {
    for (const Indirect& term : instr.indirect) {
      if (instr.code != Code::load || varying[term.index] >> (kernel.outer - 1) != 0) return false;
      gathers = true;
    }
  }
  return gathers && cost_of(kernel) <= most_cost;
}

int packed_parts(const Kernel& kernel, int width) {
  const int last = kernel.outer - 1;
  const int64_t columns = kernel.sizes[last];
  const auto allows = [&](const Instr& instr) {
    return instr.code != Code::store ||
           (instr.is_direct() && instr.at.strides[last] == 1 && instr.at.strides[last - 1] == columns);
  };
  if (columns > longest_short_stride || !std::ranges::all_of(kernel.body, allows)) return 0;
  const int fewest = static_cast<int>(columns / std::gcd(columns, width)),
            affordable = affordable_parts(kernel);
  return fewest >= 2 * affordable ? 0 : fewest * std::max(1, affordable / fewest);
}

void choose_short_rows(const Kernel& kernel, Choices& choices) {
  const int last = kernel.outer - 1, width = width_of(kernel, choices.processor);
  const int64_t length = kernel.sizes[last];
  if (last == 0 || length > width || kernel.sizes[last - 1] < many_rows) return;
  const int parts = packed_parts(kernel, width);
  const bool share_vectors = length > 1 && (length <= width / 2 || parts != 0);
  choices.is_row_by_row = (share_vectors || kernel.schedule == Schedule::pointwise) && gathers_rows(kernel);
  if (choices.is_row_by_row || share_vectors) choices.short_row = static_cast<int>(length);
  if (!choices.is_row_by_row && share_vectors) choices.packed_parts = parts;
}

RowPieces pieces_around(const Kernel& kernel, const Instr& load) {
  if (!is_streamed(load, kernel.outer - 1)) return {};
  const auto is_loaded = [&](int64_t pieces_on) {
    return std::ranges::any_of(kernel.body, [&](const Instr& other) {
      return other.code == Code::load && other.slot == load.slot && other.at.strides == load.at.strides &&
             other.at.offset == load.at.offset + pieces_on * kernel.sizes.back();
    });
  };
  int64_t before = 0, after = 0;
  while (is_loaded(-before - 1)) ++before;
  while (is_loaded(after + 1)) ++after;
  return {before + 1 + after, before};
}

}  // namespace

Key key_of(Kernel kernel, const Processor& processor) {
  SteadyMasks interior = steady_masks(kernel);
  simplify_idle_strides(kernel);
  Choices choices = common_choices(kernel, processor);
  if (kernel.outer == std::ssize(kernel.sizes)) {
    choose_short_rows(kernel, choices);
    for (const Instr& instr : kernel.body) choices.pieces.push_back(pieces_around(kernel, instr));
  }
  if (!interior.empty())
    choices.interior_unroll = common_choices(interior_of(kernel, interior), processor).unroll;
  choices.interior = std::move(interior);

  // Elements that are near enough along the lanes are shuffled into them, by their strides.
  const bool share_vectors = choices.short_row != 0 && !choices.is_row_by_row;
  const size_t along = (has_rows(kernel) ? kernel.sizes.size() : kernel.outer) - 1;
  Shape longest(kernel.sizes.size(), 1);
  if (share_vectors || kernel.sizes[along] >= many_rows) longest[along] = longest_short_stride;
  if (share_vectors) longest[along - 1] = longest_short_stride;
  return {structure_of(std::move(kernel), longest), std::move(choices)};
}

// Indices and random bits are i64 in kernels that are mostly float, so they do not narrow the vectors.
int width_of(const Kernel& kernel, const Processor& processor) {
  const std::vector<uint64_t> varying = varying_axes(kernel);
  const bool has_indices =
      std::ranges::any_of(kernel.body, [](const Instr& i) { return !i.indirect.empty(); });
  for (size_t i = 0; i < kernel.body.size(); ++i) {
    const Instr& instr = kernel.body[i];
    const bool in_memory = instr.code == Code::store || (instr.code == Code::load && !has_indices);
    if (varying[i] != 0 && (instr.dtype == DType::f64 || (instr.dtype == DType::i64 && in_memory)))
      return processor.vector_bytes() / 8;
  }
  return processor.vector_bytes() / 4;
}

int cost_of(const Nest& nest, const std::vector<int>& instructions) {
  int cost = 0;
  for (const int i : instructions) {
    const Instr& instr = nest.body[i];
    if (instr.code != Code::constant && instr.code != Code::scalar)
      cost += instr.code == Code::apply ? row(instr.op).cost : 2;
  }
  return cost;
}

bool is_streamed(const Instr& instr, int axis) {
  return instr.code == Code::load && instr.at.strides[axis] == 1 &&
         std::ranges::count(instr.at.strides, 0) == 0;
}

// With narrower elements a square's rows would be single lines or less, which main memory moves slowly.
bool suits_squares(const Kernel& kernel, const Processor& processor) {
  const auto is_narrow = [](const Instr& instr) { return instr.is_access() && size_of(instr.dtype) < 4; };
  return processor.tuning == Tuning::zen4 && kernel.schedule == Schedule::tiled &&
         std::ranges::none_of(kernel.body, is_narrow);
}

}  // namespace braze::detail::cpu
