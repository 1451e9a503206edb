// The kernels of a running sum.
//
// However they round, the sums of terms that are not negative never decrease, those of terms that are not
// positive never increase, and a zero repeats the sum before it. Sampling by searchsorted relies on that.
// Each printer sees to it within a kernel, and `meet_next_chunk` between chunks.

#include <algorithm>
#include <limits>
#include <utility>

#include "codegen/schedule/stages.h"

namespace braze::detail {
namespace {

/// Rebuilds a nest with each scan replaced by what `replace` adds, given the scan with its new operands.
template <class Replace>
void replace_scans(Nest& nest, Replace replace) {
  Draft draft(nest);
  std::vector<int> moved;
  for (Instr instr : std::exchange(nest.body, {})) {
    for_each_use(instr, [&](int& used) { used = moved[used]; });
    moved.push_back(instr.code == Code::scan ? replace(draft, std::move(instr))
                                             : draft.add(std::move(instr)));
  }
}

/// A CPU sums floats in double, as PyTorch's does.
void widen_scans(Nest& nest) {
  replace_scans(nest, [](Draft& draft, Instr scan) {
    const DType dtype = scan.dtype;
    if (is_floating(dtype)) scan.dtype = DType::f64;
    for (int& operand : scan.operands) operand = draft.cast(operand, scan.dtype);
    return draft.cast(draft.add(std::move(scan)), dtype);
  });
}

/// A GPU gives each row of a scan a warp, where a reduction's has a block of several.
int64_t chunks_wanted(const Kernel& kernel, const Machine& machine) {
  const bool rows = kernel.lanes_are_inner();
  const int64_t finer = rows && !machine.is_host ? 8 : 1;
  const int64_t wanted = rows ? machine.rows_wanted * finer : machine.columns_wanted;
  const int64_t shortest = rows ? machine.shortest_row_chunk / finer : machine.shortest_column_chunk;
  const auto chunks_for = [&](int64_t points) {
    return std::min(wanted / points, kernel.inner_points() / shortest);
  };
  // The elements are read twice, which two or three chunks do not repay.
  return chunks_for(kernel.outer_points()) < 4 ? 1 : chunks_for(unbatched_points(kernel));
}

/// What the first kernel finds out about each chunk of one scan, as elements of scratch buffers.
struct ChunkSummary {
  Instr total;
  /// For floats, the positions in the chunk of its last such terms; 0 if it has none.
  Instr last_positive, last_negative;
};

/// The position of a point in its chunk.
int position_in_chunk(Draft& draft, const Kernel& kernel) {
  Linear at{0, contiguous_strides(Shape(kernel.sizes.begin() + kernel.outer, kernel.sizes.end()))};
  at.strides.insert(at.strides.begin(), kernel.outer, 0);
  const bool is_short = kernel.inner_points() <= std::numeric_limits<int32_t>::max();
  return draft.cast(draft.index(std::move(at)), is_short ? DType::i32 : DType::i64);
}

/// The next chunk starts from a total that was added in another order than `sum`, and so rounded otherwise.
/// Where no term of this chunk is left to bring a sum back to that start, the sum is not let past it.
int meet_next_chunk(Draft& draft, int sum, int position, const ChunkSummary& chunk) {
  const int start = draft.load(chunk.total);
  for (const auto& [is_past, last] :
       {std::pair(Pointwise::gt, chunk.last_negative), std::pair(Pointwise::lt, chunk.last_positive)}) {
    const int none_left = draft.apply(Pointwise::ge, {position, draft.load(last)});
    sum = draft.apply(Pointwise::where,
                      {draft.both(none_left, draft.apply(is_past, {sum, start})), start, sum});
  }
  return sum;
}

/// Three kernels: the total of each chunk, the running sums of those totals, and each chunk from there on.
void add_in_chunks(Kernel whole, int64_t length, Stages& stages) {
  const bool rows = whole.lanes_are_inner();
  cut_into_chunks(whole, length);
  drop_idle_outer_axis(whole);
  const Shape outer(whole.sizes.begin(), whole.sizes.begin() + whole.outer);
  const Linear own{0, contiguous_strides(outer)};

  std::vector<ChunkSummary> summaries;
  Kernel sums = whole;
  sums.schedule = rows ? Schedule::row : Schedule::column;
  std::vector<std::pair<Instr, int>> stores;
  replace_scans(sums, [&](Draft& draft, const Instr& scan) {
    const auto reduced = [&](const char* name, Reduction reduction, int value) {
      const DType dtype = sums.body[value].dtype;
      const Instr element{.dtype = dtype, .slot = stages.scratch(name, dtype, numel(outer)).slot, .at = own};
      return stores.emplace_back(element, draft.reduce(reduction, value)).first;
    };
    const int term = scan.operands[0];
    ChunkSummary& chunk = summaries.emplace_back();
    if (is_floating(scan.dtype)) {
      const int position = position_in_chunk(draft, whole), zero = draft.constant(0, scan.dtype);
      const int first = draft.constant(0, sums.body[position].dtype);
      const auto last_where = [&](const char* name, Pointwise sign) {
        return reduced(name, Reduction::amax,
                       draft.apply(Pointwise::where, {draft.apply(sign, {term, zero}), position, first}));
      };
      chunk.last_positive = last_where("last_positive", Pointwise::gt);
      chunk.last_negative = last_where("last_negative", Pointwise::lt);
    }
    chunk.total = reduced("totals", Reduction::sum, term);
    return stores.back().second;
  });
  const size_t first_store = sums.body.size();
  for (const auto& [element, value] : stores) Draft(sums).store(element, value);
  keep_effects(sums, first_store);
  stages.add(std::move(sums));

  Nest carries{{own.strides[0], outer[0]}, 1};
  for (const ChunkSummary& chunk : summaries) {
    Draft draft(carries);
    Instr element = chunk.total;
    element.at = {0, {1, own.strides[0]}};
    const std::vector<int> operands{draft.load(element), draft.constant(0, element.dtype)};
    draft.store(element, draft.add({.code = Code::scan, .dtype = element.dtype, .operands = operands}));
  }
  stages.add(arranged(std::move(carries), stages.machine));

  auto next = summaries.begin();
  replace_scans(whole, [&](Draft& draft, Instr scan) {
    const ChunkSummary& chunk = *next++;
    Instr before = chunk.total;
    before.at.offset = -own.strides[0];
    before.mask =
        draft.add({.code = Code::within, .dtype = DType::boolean, .at = {-1, {1}}, .limit = outer[0]});
    scan.operands[1] = draft.load(before);
    const int sum = draft.add(std::move(scan));
    if (!is_floating(before.dtype)) return sum;
    return meet_next_chunk(draft, sum, position_in_chunk(draft, whole), chunk);
  });
  keep_effects(whole);
  stages.add(std::move(whole));
}

}  // namespace

void schedule_scan(Nest nest, Stages& stages) {
  if (stages.machine.is_host) widen_scans(nest);
  Kernel kernel = arranged(std::move(nest), stages.machine);
  const int64_t length = chunk_length_for(kernel, chunks_wanted(kernel, stages.machine));
  if (length < kernel.sizes[kernel.outer]) return add_in_chunks(std::move(kernel), length, stages);
  stages.add(std::move(kernel));
}

}  // namespace braze::detail
