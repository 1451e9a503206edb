#include "runtime/reference/arithmetic.h"

#include <Eigen/Core>

#include <cmath>

#include "ir/base/error.h"

namespace braze::detail::reference {
namespace {

template <class T>
auto array(std::vector<T>& values) {
  return Eigen::Map<Eigen::Array<T, Eigen::Dynamic, 1>>(values.data(), std::ssize(values));
}

Elements choose(Integers& condition, Elements a, Elements& b) {
  std::visit(
      [&]<class Values>(Values& chosen) {
        array(chosen) = (array(condition) != 0).select(array(chosen), array(std::get<Values>(b)));
      },
      a);
  return a;
}

template <class T>
std::vector<T> fold_rows(const std::vector<T>& values, int64_t rows, int64_t length, T start,
                         T (*join)(T, T)) {
  std::vector<T> results(rows, start);
  const T* next = values.data();
  for (T& result : results)
    for (int64_t i = 0; i < length; ++i) result = join(result, *next++);
  return results;
}

/// PyTorch and the kernels round the denominator, and so reach 1 sooner than the true value does. A loss that
/// takes the logarithm of what is left shows the difference.
double float_sigmoid(double x) {
  const double denominator = 1 + std::exp(-x);
  return 1 / (x > 0 ? static_cast<float>(denominator) : denominator);
}

}  // namespace

std::optional<Elements> compute(Pointwise op, DType dtype, std::vector<Elements> operands) {
  Elements& first = operands.front();
  if (op == Pointwise::where) return choose(std::get<Integers>(first), std::move(operands[1]), operands[2]);
  if (op == Pointwise::check && (array(std::get<Integers>(operands[1])) == 0).any()) return std::nullopt;
  if (op == Pointwise::check || op == Pointwise::cast) return std::move(first);

  const Meaning& function = row(op).meaning;
  Reals* reals = std::get_if<Reals>(&first);
  if (reals && function.unary) {
    array(*reals) = array(*reals).unaryExpr(op == Pointwise::sigmoid && dtype == DType::f32 ? float_sigmoid
                                                                                            : function.unary);
  } else if (reals && function.binary) {
    array(*reals) = array(*reals).binaryExpr(array(std::get<Reals>(operands[1])), function.binary);
  } else if (!reals && function.integer) {
    auto integers = array(std::get<Integers>(first));
    integers = integers.binaryExpr(array(std::get<Integers>(operands.back())), function.integer);
    if (op == Pointwise::bit_not && dtype == DType::boolean) integers += 2;  // ~0 is -1, and ~1 is -2.
  } else {
    bug("{} does not take {}", row(op).name, text_name(dtype));
  }
  return std::move(first);
}

Elements reduce_rows(Reduction reduction, const Elements& elements, int64_t rows, int64_t length) {
  const Meaning& join = row(combiner(reduction)).meaning;
  if (const auto* reals = std::get_if<Reals>(&elements))
    return fold_rows(*reals, rows, length, identity(reduction, DType::f64).to_double(), join.binary);
  return fold_rows(std::get<Integers>(elements), rows, length, identity(reduction, DType::i64).to_int(),
                   join.integer);
}

Reals multiply(const Reals& a, const Reals& b, int64_t batch, int64_t m, int64_t k, int64_t n) {
  using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  Reals c(batch * m * n);
  if (c.empty() || k == 0) return c;
  for (int64_t i = 0; i < batch; ++i)
    Eigen::Map<Matrix>(&c[i * m * n], m, n).noalias() =
        Eigen::Map<const Matrix>(&a[i * m * k], m, k) * Eigen::Map<const Matrix>(&b[i * k * n], k, n);
  return c;
}

}  // namespace braze::detail::reference
