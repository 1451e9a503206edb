// Ops that sort elements into ranges: of values, or of positions in a list of indices.

#include "ir/ops/support.h"

namespace braze::detail {
namespace {

/// How many of the sorted `boundaries` come before each value. It compares with all of them.
Expr count_before(const Args& args) {
  const Expr given = args.find<Expr>("self"), sorter = args.find<Expr>("sorter");
  Expr boundaries = args.find<Expr>(args.row().name == "aten::bucketize" ? "boundaries" : "sorted_sequence");
  const Expr values =
      given.is_number() ? cast(given, result_dtype(std::vector<ExprOrNumber>{boundaries, given})) : given;
  if (boundaries.rank() != 1 && (boundaries.rank() == 0 || boundaries.rank() != values.rank()))
    fail("cannot look for {} in {}", values, boundaries);
  if (sorter) {
    if (sorter.sizes() != boundaries.sizes())
      fail("needs a sorter of the sizes of {}, but got {}", boundaries, sorter);
    boundaries = gather(boundaries, {checked_index(sorter, boundaries, -1, false, args.row().name)}, {-1});
  }
  if (boundaries.rank() > 1) boundaries = unsqueeze(boundaries, -2);
  const auto side = args.find<std::optional<std::string>>("side");
  if (side && side != "left" && side != "right")
    fail("needs a side of 'left' or 'right', but got '{}'", *side);
  const Expr each = unsqueeze(values, -1);
  const Expr is_after = args.find<bool>("right") || side == "right" ? boundaries > each : boundaries >= each;
  return contiguous(
      sum(cast(~is_after, args.find<bool>("out_int32") ? DType::i32 : DType::i64), {-1}, false));
}

/// The row that bags leave out, or -1. A negative one counts from the end, except in PyTorch's inner ops.
int64_t padding_row(const Args& args) {
  const auto given = args.find<std::optional<int64_t>>("padding_idx");
  if (!given || args.row().name != "aten::embedding_bag") return given.value_or(-1);
  const int64_t rows = args[0].size(0);
  if (*given < -rows || *given >= rows) fail("needs a padding_idx within {} rows, but got {}", rows, *given);
  return *given < 0 ? *given + rows : *given;
}

/// `offsets`, with a fault unless they start at 0 and never go down.
Expr ascending_from_zero(Expr offsets, std::string_view op) {
  if (!is_integer(offsets.dtype()) || offsets.numel() == 0) return offsets;
  const Expr previous = cat({slice(offsets, 0, 0, 1), slice(offsets, 0, 0, -1)}, 0);
  const Expr ok = where(positions(offsets, 0) == 0, offsets == 0, offsets >= previous);
  return checked(offsets, ok, fmt::format("{}: the offsets must start at 0 and never go down", op));
}

/// `offsets`, with a fault unless the last is `count`. Whether PyTorch's last bag takes the indices after it
/// depends on the dtype and the options.
Expr ending_at(Expr offsets, int64_t count, std::string_view op) {
  if (!is_integer(offsets.dtype())) return offsets;
  const Expr ok = select(offsets, 0, -1) == offsets.builder().parameter(count, DType::i64);
  return checked(
      offsets, expand(ok, offsets.sizes()),
      fmt::format("{}: with include_last_offset, the last offset must be the number of indices", op));
}

/// The sum or mean of the rows in each bag, each index's bag, and twice the size of each bag.
Results embedding_bag(const Args& args) {
  constexpr int64_t sums = 0, averages = 1;
  Builder& builder = args.builder();
  const std::string& op = args.row().name;
  const Expr weight = args[0], indices = args[1], offsets = args[2],
             factors = args.find<Expr>("per_sample_weights");
  require_domain(weight.dtype(), floats);
  require_rank(indices, 1, "the indices");
  require_rank(offsets, 1, "the offsets");
  const auto mode = args.find<int64_t>("mode");
  if (mode != sums && mode != averages) fail("is supported only in the modes 'sum' and 'mean'");
  const bool has_end = args.find<bool>("include_last_offset");
  const int64_t count = indices.numel(), bags = offsets.numel() - has_end;
  if (bags < 0) fail("needs at least the last offset");
  const Expr bounds = ascending_from_zero(has_end ? ending_at(offsets, count, op) : offsets, op);

  // Bags count from 1 here, so that what comes before the first or after the last has a place too.
  const Expr one = builder.literal(1, DType::i64), none = full(builder, {count + 1}, 0, DType::i64);
  const Expr starts = scatter_add(none, one, {checked_index(bounds, none, 0, false, op)}, {0});
  const Expr bag = slice(cumsum(starts, 0), 0, 0, count);
  const Expr is_kept = indices != padding_row(args);
  const auto totals = [&](Expr rows) {
    const Expr zeros = full(builder, {bags + 2, rows.size(1)}, 0, rows.dtype());
    const Expr kept = where(unsqueeze(is_kept, 1), rows, 0);
    return slice(scatter_add(zeros, kept, {unsqueeze(bag, 1)}, {0}), 0, 1, bags + 1);
  };

  Expr rows = widened(call("aten::embedding", weight, indices, -1, args.find<Expr>("scale_grad_by_freq")));
  // A NaN in the padding row must not reach its factor's gradient.
  if (factors) rows = where(unsqueeze(is_kept, 1), rows, 0) * reshape(factors, {count, 1});
  const Expr sizes = totals(expand(one, {count, 1})), total = totals(rows);
  const Expr result = cast(mode == averages ? total / maximum(sizes, 1) : total, weight.dtype());
  return std::vector{clone(result), bag - 1, clone(squeeze(sizes, {1})), clone(squeeze(sizes, {1}))};
}

}  // namespace

void add_bins(Registry& table) {
  table.op("aten::bucketize(Operand self, Tensor boundaries, bool out_int32=False, bool right=False)",
           count_before);
  table.op(
      "aten::searchsorted(Tensor sorted_sequence, Operand self, bool out_int32=False, bool right=False, "
      "str? side=None, Tensor? sorter=None)",
      count_before);
  table.op(
      "aten::embedding_bag(Tensor weight, Tensor indices, Tensor offsets, bool scale_grad_by_freq=False, int "
      "mode=0, bool sparse=False, Tensor? per_sample_weights=None, bool include_last_offset=False, int? "
      "padding_idx=None) -> (Tensor, Tensor, Tensor, Tensor)",
      embedding_bag);
  table.alias("aten::_embedding_bag", "aten::embedding_bag");
  table.alias("aten::_embedding_bag_forward_only", "aten::embedding_bag");
}

}  // namespace braze::detail
