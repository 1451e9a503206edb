// The kernels of a running sum.

#include <algorithm>
#include <utility>

#include "codegen/stages.h"

namespace braze::detail {
namespace {

bool is_scan(const Instr& instr) { return instr.code == Code::scan; }

/// Rebuilds a nest with each scan replaced by what `replace` adds, given the scan with its new operands.
template <class Replace>
void replace_scans(Nest& nest, Replace replace) {
  Draft draft(nest);
  std::vector<int> moved;
  for (Instr instr : std::exchange(nest.body, {})) {
    for_each_use(instr, [&](int& used) { used = moved[used]; });
    moved.push_back(is_scan(instr) ? replace(draft, std::move(instr)) : draft.add(std::move(instr)));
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

/// Three kernels: the total of each chunk, the running sums of those totals, and each chunk from there on.
void add_in_chunks(Kernel whole, int64_t length, Stages& stages) {
  const bool rows = whole.lanes_are_inner();
  cut_into_chunks(whole, length);
  drop_idle_outer_axis(whole);
  const Shape outer(whole.sizes.begin(), whole.sizes.begin() + whole.outer);
  const Linear own{0, contiguous_strides(outer)};

  std::vector<Instr> totals;
  Kernel sums = whole;
  sums.schedule = rows ? Schedule::row : Schedule::column;
  std::vector<int> reductions;
  replace_scans(sums, [&](Draft& draft, const Instr& scan) {
    totals.push_back(
        {.dtype = scan.dtype, .slot = stages.scratch("totals", scan.dtype, numel(outer)), .at = own});
    return reductions.emplace_back(draft.add({.code = Code::reduce,
                                              .dtype = scan.dtype,
                                              .reduction = Reduction::sum,
                                              .operands = {scan.operands[0]}}));
  });
  const size_t first_store = sums.body.size();
  for (size_t k = 0; k < totals.size(); ++k) Draft(sums).store(totals[k], reductions[k]);
  Draft(sums).keep_effects_from(first_store);
  stages.add(std::move(sums));

  Nest carries{{own.strides[0], outer[0]}, 1};
  for (Instr element : totals) {
    Draft draft(carries);
    element.at = {0, {1, own.strides[0]}};
    const std::vector<int> operands{draft.load(element), draft.constant(0, element.dtype)};
    draft.store(element, draft.add({.code = Code::scan, .dtype = element.dtype, .operands = operands}));
  }
  stages.add(arranged(std::move(carries), stages.machine));

  auto next = totals.begin();
  replace_scans(whole, [&](Draft& draft, Instr scan) {
    Instr before = *next++;
    before.at.offset = -own.strides[0];
    before.mask =
        draft.add({.code = Code::within, .dtype = DType::boolean, .at = {-1, {1}}, .limit = outer[0]});
    scan.operands[1] = draft.load(before);
    return draft.add(std::move(scan));
  });
  Draft(whole).keep_effects_from(0);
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
