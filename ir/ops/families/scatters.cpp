// Ops that write through indices and masks.

#include <algorithm>

#include "ir/ops/families/subscript.h"
#include "ir/ops/support.h"

namespace braze::detail {
namespace {

/// Halves are summed in float, unless that would convert all of a tensor that is updated in place.
Expr write(const Args& args, bool adds, Expr x, Expr source, const std::vector<Expr>& indices,
           const Shape& dims) {
  if (!adds) return scatter(x, source, indices, dims);
  if (args.destination) return scatter_add(x, source, indices, dims);
  return cast(scatter_add(widened(x), widened(source), indices, dims), x.dtype());
}

/// `result` at the sizes of `self`. PyTorch's index_add, index_copy and scatters allocate a contiguous one.
Expr allocated(const Args& args, Expr result) {
  result = reshape(result, args[0].sizes());
  return args.destination ? result : laid_out(result, contiguous_strides(result.sizes()));
}

/// The arguments `self`, `dim` and `index` of an op that writes whole slices.
struct Slices {
  Slices(const Args& args, bool from_end)
      : x(at_least_1d(args[0])), dim(wrap_dim(args.get<int64_t>(1), x.rank())), sizes(x.sizes()) {
    if (args[2].rank() > 1) fail("needs a vector of indices, but got {}", args[2]);
    index = along(checked_index(args[2], x, dim, from_end, args.row().name), dim, x.rank());
    sizes[dim] = index.numel();
  }

  /// `source`, which must have one slice for each index.
  Expr fitted(Expr source) const {
    require_same_dtype(x, source);
    if (at_least_1d(source).sizes() != sizes)
      fail("needs a source of sizes {}, but got {}", to_string(sizes), source);
    return at_least_1d(source);
  }

  Expr x, index;
  int64_t dim;
  Shape sizes;  ///< Of what is written.
};

Expr index_add(const Args& args) {
  const Slices to(args, false);
  Expr source = to.fitted(args[3]);
  if (source.dtype() == DType::boolean)
    source = source & cast(args[4], DType::boolean);
  else if (!is_constant(args[4], 1))
    source = source * element(args[4], source.dtype());
  return allocated(args, write(args, true, to.x, source, {to.index}, {to.dim}));
}

Expr index_copy(const Args& args) {
  const Slices to(args, false);
  return allocated(args, scatter(to.x, to.fitted(args[3]), {to.index}, {to.dim}));
}

Expr index_fill(const Args& args) {
  const Slices to(args, true);
  const Expr value = element(args[3], to.x.dtype());
  Expr result = scatter(to.x, value, {to.index}, {to.dim});
  if (!args[3].is_number() && is_floating(value.dtype())) {
    // A slice that is named twice counts once in the value's gradient.
    Builder& builder = args.builder();
    const Expr none = along(full(builder, {to.x.size(to.dim)}, false, DType::boolean), to.dim, to.x.rank());
    const Expr filled = scatter(none, builder.literal(true, DType::boolean), {to.index}, {to.dim});
    result = with_gradient(result, where(filled, value, to.x));
  }
  return reshape(result, args[0].sizes());
}

/// scatter and scatter_add, of `values` into `self`. The index says how much of both take part.
Expr scatter_elements(const Args& args, bool adds, Expr self, Expr values) {
  const Expr x = at_least_1d(self), given = at_least_1d(args[2]);
  const int64_t dim = wrap_dim(args.get<int64_t>(1), x.rank());
  const bool is_value = values.is_number();
  if (!is_value) require_same_dtype(x, values);
  if (given.numel() == 0) return allocated(args, self);

  Expr source = is_value ? expand(element(values, x.dtype()), given.sizes()) : at_least_1d(values);
  bool fits = given.rank() == x.rank() && given.rank() == source.rank();
  for (int64_t d = 0; fits && d < x.rank(); ++d)
    fits = given.size(d) <= source.size(d) && (d == dim || given.size(d) <= x.size(d));
  if (!fits) fail("cannot write {} to {} along dimension {} with the index {}", source, x, dim, given);

  // An index that was expanded is the same all along those dimensions, which kernels can exploit.
  Expr index = given;
  std::vector<Expr> indices;
  Shape dims;
  for (int64_t d = 0; d < x.rank(); ++d) {
    source = slice(source, d, 0, given.size(d));
    if (d == dim) continue;
    if (given.strides()[d] == 0) index = slice(index, d, 0, 1);
    if (given.size(d) == x.size(d)) continue;
    indices.push_back(positions(given, d));
    dims.push_back(d);
  }
  indices.push_back(checked_index(index, x, dim, false, args.row().name));
  dims.push_back(dim);
  return allocated(args, write(args, adds, x, source, indices, dims));
}

Expr scatter_or_reduce(const Args& args) {
  const auto reduce = args.find<std::optional<std::string>>("reduce");
  if (reduce && *reduce != "add") fail("cannot reduce by '{}': only 'add' is supported", *reduce);
  return scatter_elements(args, reduce.has_value(), args[0], args[3]);
}

Expr scatter_reduce(const Args& args) {
  const auto reduce = args.get<std::string>(4);
  if (reduce != "sum" && reduce != "mean")
    fail("cannot reduce by '{}': only 'sum' and 'mean' are supported", reduce);
  Builder& builder = args.builder();
  const Expr x = args[0];
  const bool includes_self = args.get<bool>(5);
  const Expr start = includes_self ? x : scatter_elements(args, false, x, builder.constant(Scalar(0)));
  const Expr sums = scatter_elements(args, true, start, args[3]);
  if (reduce == "sum") return sums;

  require_domain(x.dtype(), numbers);
  const Expr own = full(builder, x.sizes(), includes_self, DType::i64);
  const Expr counts = maximum(scatter_elements(args, true, own, builder.constant(Scalar(1))), 1);
  const Expr means =
      is_floating(x.dtype()) ? widened(sums) / counts : call("aten::floor_divide", sums, counts);
  return allocated(args, cast(means, x.dtype()));
}

/// For each element of a mask, how many up to and including it are true, in row-major order.
Expr counts_of(Expr mask) { return cumsum(cast(reshape(mask, {mask.numel()}), DType::i64), 0); }

/// The row-major positions of a mask's true elements. There must be `count` of them, or if `may_repeat`, one.
Expr true_positions(Expr mask, int64_t count, bool may_repeat, std::string_view op) {
  Builder& builder = mask.builder();
  const Expr flat = reshape(mask, {mask.numel()}), counts = counts_of(mask);
  // What is false, or one too many, goes to a spare element.
  const Expr spare = builder.parameter(count), slot = where(flat, minimum(counts - 1, spare), spare);
  const Expr found = scatter(full(builder, {count + 1}, 0, DType::i64), positions(flat, 0), {slot}, {0});
  const Expr total = slice(counts, 0, -1, mask.numel());
  const Expr ok = may_repeat ? (total == spare) | (total == 1) : total == spare;
  const Expr position = where(total == 1, slice(found, 0, 0, 1), slice(found, 0, 0, count));
  const Expr passed =
      checked(ok, ok, fmt::format("{}: the mask does not select as many elements as are written", op));
  passed.value()->node()->set_attribute("required", Scalar(1));
  // A position out of range is not written to.
  return where(passed, position, builder.count(flat, {0}));
}

/// The entries of index_put, with each mask spread over as many entries as it has dimensions.
struct Entries {
  Entries(Expr x, const std::vector<Expr>& given) {
    for (const Expr entry : given) {
      const int64_t dim = std::ssize(entries);
      if (!entry || !is_mask(entry)) {
        entries.push_back(entry);
        if (entry && entry.rank() > 0 && entry.size(-1) != 1) index_length = entry.size(-1);
        continue;
      }
      if (entry.rank() == 0 || dim + entry.rank() > x.rank() ||
          !std::equal(entry.sizes().begin(), entry.sizes().end(), x.sizes().begin() + dim))
        fail("cannot apply the mask {} at dimension {} of {}", entry, dim, x);
      masks.push_back({cast(entry, DType::boolean), dim});
      entries.resize(dim + entry.rank(), entry);
    }
    if (std::ssize(entries) > x.rank())
      fail("needs at most {} indices for {}, but got {}", x.rank(), x, entries.size());
    const auto is_given = [](Expr entry) { return static_cast<bool>(entry); };
    const auto first = std::ranges::find_if(entries, is_given);
    const auto count = std::ranges::count_if(entries, is_given);
    const bool adjacent = std::all_of(first, first + count, is_given);
    after = x.rank() - count - (adjacent ? first - entries.begin() : 0);
    only_mask = masks.size() == 1 && masks[0].truth.rank() == count;
  }

  struct Mask {
    Expr truth;
    int64_t dim;  ///< The first that it covers.

    /// The truth, shaped to broadcast against `x`.
    Expr against(Expr x) const {
      return reshape(truth, joined(truth.sizes(), Shape(x.rank() - dim - truth.rank(), 1)));
    }
  };
  /// How many elements each mask must select, if the other indices or the values tell.
  std::optional<int64_t> length(Expr values) const {
    if (index_length || values.rank() <= after || values.size(-1 - after) == 1) return index_length;
    return values.size(-1 - after);
  }

  /// The entries, with each mask replaced by the indices of the row-major positions that `select` gives.
  std::vector<Expr> without_masks(const std::function<Expr(Expr)>& select) const {
    std::vector<Expr> indices = entries;
    for (const auto& [truth, dim] : masks) {
      Expr rest = select(truth);
      for (int64_t d = truth.rank() - 1; d > 0; --d) {
        const Expr size = truth.builder().count(truth, {d});
        indices[dim + d] = fmod(rest, size);
        rest = apply(Pointwise::quotient, rest, size);
      }
      indices[dim] = rest;
    }
    return indices;
  }

  std::vector<Expr> entries;
  std::vector<Mask> masks;
  std::optional<int64_t> index_length;  ///< The last size of another index, with which a mask must broadcast.
  int64_t after;   ///< How many dimensions of `x[entries]` follow the one that masks give.
  bool only_mask;  ///< Whether there is one mask, and no other index.
};

/// `values` at `sizes`. Leading dimensions of size 1 do not count, as in Python.
Expr broadcast_values(Expr values, const Shape& sizes) {
  Expr x = values;
  while (x.rank() > std::ssize(sizes) && x.size(0) == 1) x = squeeze(x, {0});
  if (broadcast_sizes(x.sizes(), sizes) != sizes)
    fail("cannot broadcast the values {} to the sizes {}", values, to_string(sizes));
  return expand(x, sizes);
}

/// Puts `values` at every element that a mask selects. They do not depend on which, so no element moves.
Expr put_where(Expr x, const Entries::Mask& mask, Expr values, bool adds) {
  const int64_t rank = mask.truth.rank();
  const Shape selected = spliced(x.sizes(), mask.dim, rank, {1}),
              spread = spliced(x.sizes(), mask.dim, rank, Shape(rank, 1));
  values = reshape(broadcast_values(values, selected), spread);
  if (adds) values = x.dtype() == DType::boolean ? x | values : x + values;
  return laid_out(where(mask.against(x), values, x), dense_strides(x.type()));
}

Expr index_put(const Args& args) {
  Expr x = args[0], values = args[2];
  const bool adds = args.get<bool>(3);
  const std::string& op = args.row().name;
  if (values.rank() == 0) values = element(values, x.dtype());
  require_same_dtype(x, values);
  std::vector<Expr> given = optional_tensors(args[1]);
  if (given.size() == 1 && given[0] && is_mask(given[0]) && given[0].rank() == 0) {
    const Entries::Mask mask{reshape(cast(given[0], DType::boolean), {1}), 0};
    return squeeze(put_where(unsqueeze(x, 0), mask, values, adds), {0});
  }

  const Entries entries(x, given);
  const std::optional<int64_t> length = entries.length(values);
  if (!length && entries.only_mask) return put_where(x, entries.masks[0], values, adds);
  if (!length && entries.masks.size() > 1)
    fail("cannot tell how many elements several masks select, unless the values have one for each");
  if (x.numel() == 0 && !entries.masks.empty()) return x;
  const Subscript to(x, entries.without_masks([&](Expr mask) {
    return length ? true_positions(mask, *length, entries.index_length.has_value(), op)
                  : iota(args.builder(), mask.numel());
  }),
                     op);
  values = reshape(broadcast_values(values, to.sizes), to.points);
  const auto put = [&](Expr source) {
    return to.restore(write(args, adds, to.arranged, source, to.indices, to.dims));
  };
  if (length || entries.masks.empty()) return put(values);

  // Every position of the mask is written: those where it is false with what changes nothing.
  const Entries::Mask& mask = entries.masks[0];
  const Expr idle = adds ? args.builder().literal(-0.0, x.dtype()) : gather(to.arranged, to.indices, to.dims);
  const Expr result = put(where(along(mask.truth, 0, entries.after + 1), values, idle));
  // An element that is put back twice counts once in the gradient.
  return adds || !is_floating(x.dtype()) ? result
                                         : with_gradient(result, where(mask.against(x), put(values), x));
}

Expr masked_scatter(Expr x, Expr mask, Expr source) {
  require_same_dtype(x, source);
  const std::optional<Shape> sizes = broadcast_sizes(x.sizes(), mask.sizes());
  if (!sizes || mask.dtype() != DType::boolean) fail("cannot apply the mask {} to {}", mask, x);
  mask = expand(mask, *sizes);
  const std::string message = "aten::masked_scatter: the mask selects more elements than the source has";
  if (source.numel() == 0) return checked(expand(x, *sizes), ~mask, message);
  const Expr flat = reshape(source, {source.numel()}), next = counts_of(mask) - 1;
  const Expr ok = next < x.builder().count(flat, {0});
  const Expr index = checked(where(ok, maximum(next, 0), 0), ok, message);
  return contiguous(where(mask, reshape(gather(flat, {index}, {0}), *sizes), x));
}

}  // namespace

void add_scatters(Registry& table) {
  table.op("aten::index_add[_](Tensor self, int dim, Tensor index, Tensor source, Scalar alpha=1)",
           index_add);
  table.op("aten::index_copy[_](Tensor self, int dim, Tensor index, Tensor source)", index_copy);
  table.op("aten::index_fill[_](Tensor self, int dim, Tensor index, Operand value)", index_fill);
  table.op("aten::scatter[_](Tensor self, int dim, Tensor index, Operand src, str? reduce=None)",
           scatter_or_reduce);
  table.op("aten::scatter_add[_](Tensor self, int dim, Tensor index, Tensor src)",
           [](const Args& args) { return scatter_elements(args, true, args[0], args[3]); });
  table.op(
      "aten::scatter_reduce[_](Tensor self, int dim, Tensor index, Tensor src, str reduce, bool "
      "include_self=True)",
      scatter_reduce);
  table.op("aten::index_put[_](Tensor self, List indices, Tensor values, bool accumulate=False)", index_put);
  table.op(
      "aten::_index_put_impl[_](Tensor self, List indices, Tensor values, bool accumulate=False, bool "
      "unsafe=False)",
      index_put);
  table.op("aten::masked_scatter[_](Tensor self, Tensor mask, Tensor source)", masked_scatter);
}

}  // namespace braze::detail
