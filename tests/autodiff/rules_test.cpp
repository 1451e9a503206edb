// Every primitive and every tensor op, against finite differences.

#include <set>

#include "ir/ops/builder/convolution.h"
#include "ir/ops/builder/indexing.h"
#include "ir/ops/table.h"
#include "tests/autodiff/finite_differences.h"
#include "tests/autodiff/sample_arguments.h"

namespace braze::detail::test {
namespace {

bool is_finite(const Data& results) {
  for (const Datum& result : results)
    for (const double value : values_of(result))
      if (!std::isfinite(value)) return false;
  return true;
}

TEST_CASE("every pointwise primitive has the right derivatives") {
  for (const PointwiseRow& row : pointwise_rows()) {
    if (row.op == Pointwise::custom) continue;
    INFO(row.name);
    const Formula formula = [&](Builder&, const Exprs& x) {
      if (row.op == Pointwise::where) return Exprs{where(x[0] > x[2], x[1], x[2])};
      if (row.op == Pointwise::check) return Exprs{checked(x[0], x[1] == x[1], "NaN")};
      if (row.op == Pointwise::cast) return Exprs{x[0] * cast(x[0], DType::i32)};
      // A result that is not floating is multiplied in, where a stray gradient would show.
      std::vector<ExprOrNumber> operands;
      for (const Expr& operand : x)
        operands.emplace_back(row.accepts(DType::f64) ? operand : cast(operand, DType::i64));
      const Expr result = detail::apply(row.op, operands);
      return Exprs{is_floating(result.dtype()) ? result : x[0] * (result > 0)};
    };
    int checks = 0;
    for (const auto& [low, high] : ranges)
      for (const auto& sizes : {std::vector<Shape>{{2, 3}, {2, 3}, {2, 3}}, {{2, 1}, {3}, {}}}) {
        Data arguments;
        for (int i = 0; i < row.arity; ++i) arguments.push_back(noise(sizes[i], i + 1, low, high));
        if (!is_finite(run(formula, arguments))) continue;
        check_derivatives(formula, arguments);
        ++checks;
      }
    CHECK(checks > 0);
  }
}

/// Uses of a primitive on a 4 x 7 matrix. A new primitive does not compile until it has some.
Exprs uses_of(Prim prim, Builder& builder, Expr x) {
  switch (prim) {
    case Prim::none: return {x};
    case Prim::literal: return {x * builder.literal(noise({7}, 9).to_host())};
    case Prim::number: return {x * builder.parameter(2.5)};
    case Prim::random_key: return {where(random_bits(builder, x.sizes()) < 0, x, 0)};
    case Prim::iota: return {x * iota(builder, 7)};
    case Prim::pointwise: return {x * x};
    case Prim::reduce: {
      Exprs uses;
      for (const Reduction reduction : {Reduction::sum, Reduction::prod, Reduction::amax, Reduction::amin})
        for (const Shape& dims : {Shape{0}, Shape{1}, Shape{0, 1}})
          uses.push_back(reduce(reduction, x, dims, false));
      return uses;
    }
    case Prim::scan: return {cumsum(x, 0), cumsum(x, 1)};
    case Prim::convolution: {
      const Expr signal = reshape(x, {1, 4, 7}), weight = reshape(slice(x, 1, 0, 4), {4, 2, 2});
      return {convolution(signal, weight, {{2}, {1}, {1}, false, {0}, 2}),
              convolution(signal, weight, {{2}, {1}, {3}, true, {2}, 2})};
    }
    case Prim::gather:
      return {gather(x, {fmod(positions(x, 1), 3)}, {1}), gather(x, {fmod(positions(x, 1), 4)}, {0}),
              gather(x, {positions(x, 0), 3 - positions(x, 0)}, {1, 0}),
              gather(slice(x, 0, 0, 1), {minimum(positions(x, 0), positions(x, 1))}, {1})};
    case Prim::scatter: return {scatter(x, slice(x * x, 1, 0, 1), {2 * positions(x, 0)}, {1})};
    case Prim::scatter_add:
      return {scatter_add(x, x * x, {fmod(positions(x, 1), 3)}, {1}),
              scatter_add(slice(x, 0, 0, 1), x, {minimum(positions(x, 0), positions(x, 1))}, {1})};
    case Prim::matmul: {
      const Expr batch = reshape(x, {2, 2, 7}), flipped = transpose(x, 0, 1);
      return {matmul(x, flipped), matmul(flipped, x), matmul(batch, reshape(x, {2, 7, 2})),
              matmul(batch, expand(flipped, {2, 7, 4}))};
    }
    case Prim::permute: return {permute(reshape(x, {2, 2, 7}), {2, 0, 1})};
    case Prim::reshape: return {transpose(reshape(x, {14, 2}), 0, 1), reshape(transpose(x, 0, 1), {28})};
    case Prim::expand: return {expand(unsqueeze(x, 1), {2, 4, 3, 7})};
    case Prim::slice:
      return {slice(x, 1, 1, 4), slice(x, 1, 2, 6),    slice(x, 1, 2, 6),
              slice(x, 1, 4, 7), slice(x, 0, 1, 2),    slice(x, 0, 3, 4),
              slice(x, 1, 3, 3), slice(x, 1, 0, 7, 3), slice(x, 1, 3, 7, 2)};
    case Prim::diagonal: return {main_diagonal(slice(x, 1, 2, 6)), main_diagonal(reshape(x, {7, 2, 2}))};
    case Prim::unfold: return {unfold(x, 1, 3, 2), unfold(x, 1, 2, 5), unfold(unfold(x, 0, 3, 1), 2, 2, 1)};
    case Prim::detach: return {x * floor(detach(x))};
    case Prim::flip: return {flip(x, {1}), flip(x, {0, 1})};
    case Prim::cat: return {cat({x, zeros_like(x), x * x}, 0), cat({slice(x, 1, 0, 2), x}, 1)};
    case Prim::clone: return {clone(x, {1, 4})};
    case Prim::with_gradient: return {with_gradient(detach(x * x), x * x)};
    case Prim::copy: {
      const Expr y = clone(x);
      assign(slice(y, 1, 1, 7, 2), slice(y, 1, 0, 3) * slice(y, 1, 2, 3));
      return {y};
    }
    case Prim::empty: {
      const Expr memory = builder.primitive(
          Prim::empty, {builder.constant(x.sizes()).value(), builder.constant(torch_code(x.dtype())).value()},
          x.type());
      return {assign(memory, x)};
    }
  }
  return {};
}

TEST_CASE("every other primitive has the right derivatives") {
  for (int index = 0; index <= std::numeric_limits<uint8_t>::max(); ++index) {
    const Prim prim = static_cast<Prim>(index);
    const Formula formula = [&](Builder& builder, const Exprs& x) {
      Exprs uses = uses_of(prim, builder, x[0]);
      for (Expr& use : uses) use = use * use;  // So that the second derivative of a linear one is not zero.
      return uses;
    };
    const Data arguments = {noise({4, 7}, 1, -1.5, 1.5)};
    const auto graph = build(formula, arguments);
    if (graph->outputs().empty()) continue;
    INFO("primitive " << index);
    CHECK(count_nodes(*graph, prim) + (prim == Prim::none) > 0);
    check_derivatives(formula, arguments);
  }
}

TEST_CASE("prod is right at zeros, to any order") {
  const Formula formula = [](Builder&, const Exprs& x) {
    return Exprs{reduce(Reduction::prod, x[0], {1}, false)};
  };
  const Data arguments = {tensor({4, 3}, {2, 3, 5, 2, 0, 5, 0, 3, 0, 0, 0, 0}), vector_of({1, 1, 1, 1})};
  const Data direction = {tensor({4, 3}, {1, 10, 100, 1, 10, 100, 1, 10, 100, 1, 10, 100}),
                          vector_of({0, 0, 0, 0})};
  const Values hessian_times_direction = {350, 205, 23, 50, 205, 20, 300, 0, 3, 0, 0, 0};
  check_derivatives(formula, {arguments[0]}, 3);
  const Formula gradient = reverse_of(formula, 1);
  check_close(values_of(run(forward_of(gradient), joined(arguments, direction))[0]), hessian_times_direction);
  check_close(values_of(run(reverse_of(gradient, 2), joined(arguments, {direction[0]}))[0]),
              hessian_times_direction);
}

/// Ops whose first argument has no gradient by definition, whatever finite differences say.
const std::set<std::string> gradient_stops = {"aten::detach",
                                              "prim::data",
                                              "aten::linspace",
                                              "braze::number",
                                              "braze::with_gradient",
                                              "braze::no_grad",
                                              "braze::with_reverse_gradient"};

/// `argument` as a value of the graph, with its tensors taken from `next` on.
Expr pass(Builder& builder, const Datum& argument, Exprs::const_iterator& next) {
  if (argument.is_tensor()) return *next++;
  if (argument.is_none()) return builder.none();
  if (argument.is_number()) return builder.constant(argument.number());
  if (argument.function()) return builder.constant(*argument.function());
  if (!argument.is_sequence()) return builder.constant(argument.string());
  std::vector<SsaValue*> items;
  for (const Datum& item : argument.items()) items.push_back(pass(builder, item, next).value());
  return builder.wrap(builder.node(kinds::list_construct, items)->add_output(argument.type()));
}

/// Whether the op accepted the sample, and gave finite results to check, in any range.
bool check_sample(const OpRow& row, const Sample& sample) {
  INFO("arguments: " << sample.arguments);
  bool checked = false;
  for (const auto& range : ranges) {
    const Data arguments = parse_sample(sample.arguments, range);
    Data tensors = flatten(arguments);
    std::erase_if(tensors, [](const Datum& leaf) { return !leaf.is_tensor(); });
    const Data fixed(tensors.begin() + std::min(sample.inputs, tensors.size()), tensors.end());
    tensors.resize(tensors.size() - fixed.size());
    const Formula formula = [&](Builder& builder, Exprs inputs) {
      for (const Datum& x : fixed) inputs.push_back(builder.literal(Tensor(x).to_host()));
      Exprs passed;
      auto next = inputs.cbegin();
      for (const Datum& argument : arguments) passed.push_back(pass(builder, argument, next));
      Exprs outputs = emit(builder, {&row}, passed);
      outputs.resize(std::min(sample.outputs, outputs.size()));
      return outputs;
    };
    Data results;
    try {
      results = run(formula, moved(tensors, tensors, 0));
    } catch (const Error&) {
      continue;
    }
    if (!is_finite(results)) continue;
    checked = true;
    if (gradient_stops.contains(row.name) && !row.variadic) {
      const Data grads = run(reverse_of(formula, tensors.size()), joined(tensors, results));
      CHECK(dot(values_of(grads[0]), values_of(grads[0])) == 0);
    } else {
      check_derivatives(formula, tensors);
    }
  }
  return checked;
}

TEST_CASE("every tensor op has the right derivatives") {
  std::set<const Sample*> used;
  for (const OpRow& row : op_rows()) {
    if (!row.define || !takes_tensors(row)) continue;
    if (row.name == "braze::custom") continue;  // Its derivatives are the user's.
    INFO(row.name << row.signature);
    bool listed = false;
    for (const Sample& sample : samples) {
      if (sample.op != row.name || !calls(row, sample.arguments)) continue;
      INFO("listed sample: " << sample.arguments);
      CHECK(check_sample(row, sample));
      used.insert(&sample);
      listed = true;
    }
    if (!listed && !check_sample(row, {row.name, derived_sample(row)}))
      FAIL_CHECK("this row needs sample arguments in samples.h");
  }
  for (const Sample& sample : samples)
    if (!used.contains(&sample)) FAIL_CHECK("no row of " << sample.op << " takes " << sample.arguments);
}

}  // namespace
}  // namespace braze::detail::test
