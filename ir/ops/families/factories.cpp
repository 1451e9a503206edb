// Ops that make a tensor from numbers.

#include <cmath>

#include "ir/ops/support.h"

namespace braze::detail {
namespace {

/// The dtype of a tensor that is made from a Python number.
DType tensor_dtype(const Builder& builder, DType number) {
  return is_floating(number) ? builder.default_dtype : number;
}

Expr filled(const TensorType& type, Expr value) {
  return clone(expand(element(value, type.dtype), type.sizes), type.strides);
}

template <int value>
Expr filled_with(const Args& args) {
  return filled(requested_type(args), args.builder().constant(Scalar(value)));
}

Expr filled_as_given(const Args& args) {
  const Expr value = args.find<Expr>("fill_value");
  return filled(requested_type(args, tensor_dtype(args.builder(), value.dtype())), value);
}

Expr arange(const Args& args) {
  const auto given = args.find<std::optional<DType>>("dtype");
  const auto bound = [&](std::string_view name, int fallback) {
    const Scalar value = args.find<std::optional<Scalar>>(name).value_or(fallback);
    return given == DType::i64 ? value.to(DType::i64) : value;  // PyTorch counts after truncating.
  };
  const Scalar start = bound("start", 0), end = bound("end", 0), step = bound("step", 1);
  const bool floating = start.is_floating() || end.is_floating() || step.is_floating();
  const DType dtype = given.value_or(floating ? args.builder().default_dtype : DType::i64);
  require_domain(dtype, numbers);

  int64_t whole_span = 0;
  const bool is_exact = !floating && !__builtin_sub_overflow(end.to_int(), start.to_int(), &whole_span);
  const double span = is_exact ? static_cast<double>(whole_span) : end.to_double() - start.to_double();
  const double steps = span / step.to_double();
  if (!(steps >= 0 && steps < 0x1p56))
    fail("cannot go from {} to {} in steps of {}", to_string(start), to_string(end), to_string(step));

  Builder& builder = args.builder();
  const DType working = floating && is_floating(dtype) ? DType::f64 : DType::i64;
  Expr values = cast(iota(builder, static_cast<int64_t>(std::ceil(steps))), working);
  if (step.to_double() != 1) values = values * builder.parameter(step, working);
  if (start.to_double() != 0) values = values + builder.parameter(start, working);
  return cast(values, dtype);
}

Expr linspace(Builder& builder, Expr start, Expr end, int64_t steps, std::optional<DType> dtype) {
  const Expr index = cast(iota(builder, steps), DType::f64);
  const DType ends = dtype && is_integer(*dtype) ? *dtype : DType::f64;
  const Expr first = cast(element(start, ends), DType::f64), last = cast(element(end, ends), DType::f64);
  const Expr intervals = builder.parameter(std::max<int64_t>(steps - 1, 1), DType::f64);
  const Expr step = (last - first) / intervals;
  // Counting from the nearer end makes both ends exact.
  const Expr values = where(2 * index < intervals, first + step * index, last - step * (intervals - index));
  return cast(detach(values), dtype.value_or(builder.default_dtype));
}

Expr eye(const Args& args) {
  const auto rows = args.find<int64_t>("n");
  const Expr row = unsqueeze(iota(args.builder(), rows), 1);
  const Expr column = iota(args.builder(), args.find<std::optional<int64_t>>("m").value_or(rows));
  return cast(row == column, args.find<std::optional<DType>>("dtype").value_or(args.builder().default_dtype));
}

/// The rows, and then the columns, of the elements on or to one side of a diagonal.
template <bool upper>
Expr triangle_indices(Builder& builder, int64_t rows, int64_t columns, int64_t offset,
                      std::optional<DType> dtype) {
  constexpr int64_t most = int64_t{1} << 24;  // They are listed while planning.
  check_sizes({rows, columns});
  if (rows * columns > most) fail("cannot list more than {} elements, but got {} x {}", most, rows, columns);
  Shape kept;
  for (int64_t i = 0; i < rows * columns; ++i) {
    const int64_t diagonal = i % columns - i / columns;
    if (upper ? diagonal >= offset : diagonal <= offset) kept.push_back(i);
  }
  const int64_t count = std::ssize(kept);
  return tabulate(builder, dtype.value_or(DType::i64), {2, count},
                  [&](int64_t i) { return i < count ? kept[i] / columns : kept[i - count] % columns; });
}

/// Appends the numbers in nested lists to `values`, and gives the sizes of the nest.
Shape collect(Expr data, std::vector<Scalar>& values, int depth = 0) {
  if (const std::optional<Scalar> number = data.constant()) {
    values.push_back(*number);
    return {};
  }
  if (depth == max_rank) fail("cannot make a tensor of more than {} dimensions", max_rank);
  const std::vector<Expr> items = elements_of(data);
  Shape sizes;
  for (size_t i = 0; i < items.size(); ++i) {
    Shape inner = collect(items[i], values, depth + 1);
    if (i > 0 && inner != sizes)
      fail("needs lists of one length, but got {} and {}", to_string(sizes), to_string(inner));
    sizes = std::move(inner);
  }
  sizes.insert(sizes.begin(), std::ssize(items));
  return sizes;
}

Expr tensor_of_list(Expr data, std::optional<DType> dtype) {
  std::vector<Scalar> values;
  const Shape sizes = collect(data, values);
  DType common = values.empty() ? data.builder().default_dtype : DType::boolean;
  for (const Scalar& value : values) common = promote(common, tensor_dtype(data.builder(), value.dtype()));
  // A literal of one element would be written into kernels' source, and this one may be an argument's.
  if (values.size() == 1) return reshape(data.builder().parameter(values[0], dtype.value_or(common)), sizes);
  return tabulate(data.builder(), dtype.value_or(common), sizes, [&](int64_t i) { return values[i]; });
}

}  // namespace

void add_factories(Registry& table) {
  const auto factory = [&](std::string_view head, Definition definition, bool has_format = false) {
    table.op(fmt::format("{}, {}{})", head, tensor_options, has_format ? ", int? memory_format=None" : ""),
             std::move(definition));
  };
  // Empty tensors hold zeros, so that no result depends on what memory held before.
  factory("aten::empty(int[] size", filled_with<0>, true);
  factory("aten::zeros(int[] size", filled_with<0>);
  factory("aten::ones(int[] size", filled_with<1>);
  factory("aten::full(int[] size, Scalar fill_value", filled_as_given);
  factory("aten::empty_like(Tensor self", filled_with<0>, true);
  factory("aten::zeros_like(Tensor self", filled_with<0>, true);
  factory("aten::ones_like(Tensor self", filled_with<1>, true);
  factory("aten::full_like(Tensor self, Scalar fill_value", filled_as_given, true);
  factory("aten::new_empty(Tensor self, int[] size", filled_with<0>);
  factory("aten::new_zeros(Tensor self, int[] size", filled_with<0>);
  factory("aten::new_ones(Tensor self, int[] size", filled_with<1>);
  factory("aten::new_full(Tensor self, int[] size, Scalar fill_value", filled_as_given);
  factory("aten::scalar_tensor(Scalar s", [](Expr value, std::optional<DType> dtype) {
    return element(value, dtype.value_or(value.builder().default_dtype));
  });
  factory("aten::linspace(Operand start, Operand end, int steps", linspace);
  factory("aten::triu_indices(int row, int col, int offset=0", triangle_indices<true>);
  factory("aten::tril_indices(int row, int col, int offset=0", triangle_indices<false>);

  // A dtype is an int too, so these overloads are told apart by taking all of the options or none.
  for (std::string_view options : {"", ", int? dtype, int? layout, Device? device, bool? pin_memory"}) {
    for (std::string_view bounds :
         {"float end", "float start, float end", "float start, float end, float step"})
      table.op(fmt::format("aten::arange({}{})", bounds, options), arange);
    for (std::string_view sizes : {"int n", "int n, int m"})
      table.op(fmt::format("aten::eye({}{})", sizes, options), eye);
  }

  table.op("aten::tensor(Scalar data, int? dtype=None, Device? device=None, bool requires_grad=False)",
           [](Expr value, std::optional<DType> dtype) {
             return element(value, dtype.value_or(tensor_dtype(value.builder(), value.dtype())));
           });
  table.op("aten::tensor(List data, int? dtype=None, Device? device=None, bool requires_grad=False)",
           tensor_of_list);
}

}  // namespace braze::detail
