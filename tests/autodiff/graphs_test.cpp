// The shape of backward graphs, their values at kinks, and how they are split from forward graphs.

#include "autodiff/min_cut.h"
#include "autodiff/partition.h"
#include "ir/ops/table.h"
#include "ir/ops/verifier.h"
#include "ir/text/parser.h"
#include "tests/autodiff/support.h"

namespace braze::detail::test {
namespace {

Formula unary(std::function<Expr(Expr)> f) {
  return [=](Builder&, const Exprs& x) { return Exprs{f(x[0])}; };
}

Formula binary(Pointwise op) {
  return [=](Builder&, const Exprs& x) { return Exprs{apply(op, x[0], x[1])}; };
}

Formula total(Reduction reduction) {
  return unary([=](Expr x) { return reduce(reduction, x, {0}, false); });
}

Data ones_like(const Data& tensors) {
  Data ones;
  for (const Datum& x : tensors) ones.push_back(noise(Tensor(x).sizes(), 0, 1, 1, Tensor(x).dtype()));
  return ones;
}

/// The results and then the gradients, as partition() takes them.
Formula joint_of(const Formula& formula, size_t count) {
  return [=](Builder& builder, const Exprs& all) {
    const Exprs inputs(all.begin(), all.begin() + count);
    Exprs outputs = formula(builder, inputs);
    for (const Expr& grad : gradients(builder, outputs, {all.begin() + count, all.end()}, inputs))
      if (grad) outputs.push_back(grad);
    return outputs;
  };
}

/// Also checks that the two halves give what the joint graph gives.
Partition split(const Formula& formula, const Data& arguments) {
  const Data cotangents = run(formula, arguments);
  const size_t results = cotangents.size();
  const auto joint = build(joint_of(formula, arguments.size()), joined(arguments, cotangents));
  Partition halves = partition(*joint, arguments.size(), results);
  verify(*halves.forward);
  verify(*halves.backward);
  CHECK(count_nodes(*halves.backward, Prim::random_key) == 0);

  const Data want = run(*joint, joined(arguments, cotangents)), forward = run(*halves.forward, arguments);
  REQUIRE(forward.size() == results + halves.saved.size());
  const Data got =
      joined({forward.begin(), forward.begin() + results},
             run(*halves.backward, joined({forward.begin() + results, forward.end()}, cotangents)));
  REQUIRE(got.size() == want.size());
  for (size_t i = 0; i < got.size(); ++i) CHECK(values_of(got[i]) == values_of(want[i]));
  return halves;
}

/// The sizes of what is saved beyond the inputs.
std::vector<Shape> extras(const Partition& halves) {
  std::vector<Shape> sizes;
  for (const Saved& saved : halves.saved)
    if (saved.input < 0) sizes.push_back(saved.type.tensor.sizes);
  return sizes;
}

TEST_CASE("gradients at kinks and extremes are PyTorch's") {
  struct Case {
    const char* name;
    Formula formula;
    std::vector<Values> arguments, gradients;
  };
  const double ln2 = std::log(2.0);
  const Case cases[] = {
      {"relu", unary(relu), {{-1, 0, 2, nan}}, {{0, 0, 1, 1}}},
      {"inactive relu", unary([](Expr x) { return sqrt(relu(x)); }), {{-1, 0, 4}}, {{0, 0, 0.25}}},
      {"abs", unary(abs), {{-2, 0, -0.0, 3, nan}}, {{-1, 0, 0, 1, 0}}},
      {"sigmoid", unary(sigmoid), {{-inf, -1e4, 0, 1e4, inf}}, {{0, 0, 0.25, 0, 0}}},
      {"tanh", unary(tanh), {{-inf, 0, 1e4}}, {{0, 1, 0}}},
      {"sqrt", unary(sqrt), {{0, inf}}, {{inf, 0}}},
      {"maximum",
       binary(Pointwise::maximum),
       {{1, 2, 0, nan}, {1, 1, 1, 1}},
       {{0.5, 1, 0, 1}, {0.5, 0, 1, 1}}},
      {"minimum", binary(Pointwise::minimum), {{1, 2, 0}, {1, 1, 1}}, {{0.5, 0, 1}, {0.5, 1, 0}}},
      {"pow",
       binary(Pointwise::pow),
       {{0, 0, 0, 0, 2, -2}, {0, 1, 2, -1, 0, 2}},
       {{0, 1, 0, -inf, 0, -4}, {0, 0, 0, -inf, ln2, nan}}},
      {"constant powers",
       unary([](Expr x) { return pow(x, 0) + pow(x, 1) + pow(x, 2) + pow(x, 3) + pow(x, 4); }),
       {{0, 2}},
       {{1, 49}}},
      {"div", binary(Pointwise::div), {{0, 1, 1}, {0, 0, inf}}, {{inf, inf, 0}, {nan, -inf, 0}}},
      {"atan2", binary(Pointwise::atan2), {{0, 1}, {0, 0}}, {{0, 0}, {0, -1}}},
      {"copysign", binary(Pointwise::copysign), {{0, -2}, {1, 1}}, {{0, -1}, {0, 0}}},
      {"amax", total(Reduction::amax), {{3, 1, 3, 3, 3}}, {{0.25, 0, 0.25, 0.25, 0.25}}},
      {"amin", total(Reduction::amin), {{-inf, 1, -inf}}, {{0.5, 0, 0.5}}},
      {"amax of NaN", total(Reduction::amax), {{1, nan}}, {{nan, nan}}},
      {"prod, one zero", total(Reduction::prod), {{2, 0, 3}}, {{0, 6, 0}}},
      {"prod, two zeros", total(Reduction::prod), {{2, 0, 0}}, {{0, 0, 0}}},
      {"detach", unary([](Expr x) { return x * detach(x); }), {{3}}, {{3}}},
      {"with_gradient", unary([](Expr x) { return with_gradient(exp(x), x * x); }), {{3}}, {{6}}},
  };
  for (const Case& test : cases) {
    INFO(test.name);
    Data arguments;
    std::vector<int> wrt;
    for (const Values& values : test.arguments) {
      wrt.push_back(static_cast<int>(arguments.size()));
      arguments.push_back(vector_of(values));
    }
    const Data symbolic = run(reverse_of(test.formula, arguments.size()),
                              joined(arguments, ones_like(run(test.formula, arguments))));
    const Data taped =
        interpret_with_gradients(*build(test.formula, arguments), arguments, wrt, {}).gradients;
    for (size_t i = 0; i < arguments.size(); ++i) {
      check_close(values_of(symbolic[i]), test.gradients[i]);
      check_close(values_of(taped[i]), test.gradients[i]);
    }
  }
}

TEST_CASE("tangents have no NaN from a branch that is not taken, and no placeholder") {
  const Formula guarded = unary([](Expr x) { return where(x > 0, sqrt(x), x) + pow(x, 0); });
  const Data arguments = {vector_of({-1, 0, 4}), vector_of({1, 1, 1})};
  const auto graph = build(forward_of(guarded), arguments);
  verify(*graph);
  CHECK(count_nodes(*graph, Prim::clone) == 0);
  check_close(values_of(run(*graph, arguments)[0]), {1, 1, 0.25});
}

TEST_CASE("the infinite tangent of an element that loses does not reach an extreme") {
  const Data arguments = {vector_of({0, 2}), vector_of({1, 1})};
  const auto tangent = [&](Expr (*extreme)(Expr)) {
    return values_of(run(forward_of(unary(extreme)), arguments)[0]);
  };
  check_close(tangent([](Expr x) { return amax(log(x), {0}, false); }), {0.5});
  check_close(tangent([](Expr x) { return amin(-log(x), {0}, false); }), {-0.5});
  check_close(tangent([](Expr x) { return maximum(log(x), 0); }), {0, 0.5});
}

TEST_CASE("derivatives go to any depth, in either mode") {
  const Datum x = vector_of({0.3});
  Formula formula = unary([](Expr x) { return sin(2 * x); });
  for (int order = 1; order <= 6; ++order) {
    const Formula step = order % 2 ? reverse_of(formula, 1) : forward_of(formula);
    formula = [=](Builder& builder, const Exprs& x) {
      return step(builder, {x[0], full(builder, {1}, 1, DType::f64)});
    };
    check_close(values_of(run(formula, {x})[0]),
                {std::pow(2, order) * std::sin(0.6 + order * std::acos(0.0))});
  }
}

TEST_CASE("gradients come back in their input's dtype and sizes") {
  const Data arguments = {noise({3}, 1, -1, 1, DType::f16), noise({2, 1}, 2),
                          noise({2, 3}, 3, 0, 5, DType::i32)};
  const Formula formula = [](Builder&, const Exprs& x) { return Exprs{x[0] * x[1] + x[2]}; };
  const Data grads = run(reverse_of(formula, 3), joined(arguments, ones_like(run(formula, arguments))));
  for (size_t i = 0; i < 3; ++i)
    CHECK(to_string(Tensor(grads[i]).type()) == to_string(Tensor(arguments[i]).type()));
  CHECK(values_of(grads[2]) == Values(6, 0.0));
}

TEST_CASE("only what leads from wrt to an output is differentiated") {
  Graph graph;
  Builder builder(graph);
  const TensorType type = TensorType::contiguous(DType::f32, {4});
  const Expr x = builder.input(type, "x.1"), y = builder.input(type), z = builder.input(type);
  const Expr seed = builder.input(type);
  builder.location.line = 7;
  const Expr used = exp(x) + sin(y) + cast(z > 0, DType::f32), unused = sin(x);
  builder.location.line = 9;
  const Exprs grads = gradients(builder, {used, unused}, {seed, Expr()}, {x, z});
  CHECK(count_nodes(graph, Pointwise::cos) == 0);
  CHECK(count_nodes(graph, Pointwise::exp) == 1);
  CHECK(!grads[1]);
  CHECK(grads[0].value()->name == "grad_x");
  CHECK(grads[0].value()->node()->location.line == 7);
}

TEST_CASE("the gradients of chunks are one cat of equal pieces") {
  const Formula formula =
      unary([](Expr x) { return slice(x, 1, 6, 8) * slice(x, 1, 0, 2) * slice(x, 1, 0, 2); });
  const auto graph = build(reverse_of(formula, 1), {noise({3, 8}, 1), noise({3, 2}, 2)});
  CHECK(count_nodes(*graph, Prim::cat) == 1);
  const Node& last = *graph->outputs()[0]->node();
  REQUIRE(last.prim == Prim::cat);
  REQUIRE(last.operands().size() == 4);
  for (const SsaValue* piece : last.operands()) CHECK(piece->tensor().sizes == Shape{3, 2});
}

TEST_CASE("a division's gradients take one full-size division") {
  const Shape divisor = GENERATE(Shape{4, 8}, Shape{4, 1});
  const auto graph =
      build(reverse_of(binary(Pointwise::div), 2), {noise({4, 8}, 1), noise(divisor, 2), noise({4, 8}, 3)});
  const auto is_full_division = [](const Node& node) {
    return node.is(Pointwise::div) && node.output()->tensor().numel() == 32;
  };
  CHECK(count_nodes(*graph, is_full_division) == 2);  // The other is the forward pass's.
}

TEST_CASE("a loop on the way from wrt to an output is refused by name") {
  const auto graph =
      parse_graph(R"(graph(%x : Float(2, strides=[1]), %n : int, %seed : Float(2, strides=[1])):
  %yes : bool = prim::Constant[value=1]()
  %y : Float(2, strides=[1]) = prim::Loop(%n, %yes, %seed)
    block0(%i : int, %carried : Tensor):
      %next : Tensor = aten::mul(%carried, %x)
      -> (%yes, %next)
  return (%y))");
  Builder builder(*graph);
  const Expr x = builder.wrap(graph->input(0)), seed = builder.wrap(graph->input(2));
  CHECK_THROWS_WITH(gradients(builder, {builder.wrap(graph->outputs()[0])}, {seed}, {x}),
                    mentions(":3:") && mentions("cannot differentiate prim::Loop"));
}

TEST_CASE("a minimum cut is the cheapest, and the nearest to the sink") {
  FlowNetwork network(6);
  const int edges[][3] = {{0, 1, 5}, {0, 2, 5}, {1, 3, 2}, {2, 3, 9},
                          {1, 2, 1}, {3, 4, 4}, {4, 5, 4}, {1, 5, 1}};
  for (const auto& [from, to, capacity] : edges) network.add_edge(from, to, capacity);
  CHECK(network.cut(0, 5) == std::vector<bool>{false, false, false, false, false, true});
}

TEST_CASE("bias and gelu save nothing but their inputs") {
  const bool spelled_out = GENERATE(false, true);
  const Formula formula = [&](Builder& builder, const Exprs& x) {
    const Expr v = x[0] + x[1];
    if (spelled_out) return Exprs{v * 0.5 * (tanh((v + v * 0.044715 * v * v) * 0.797885) + 1)};
    return Exprs{call(builder, "aten::gelu", Exprs{v, builder.constant(std::string("tanh"))})};
  };
  CHECK(extras(split(formula, {noise({8, 32}, 1), noise({32}, 2)})).empty());
}

TEST_CASE("add and layer norm save at most one full-size tensor, and row statistics") {
  const Formula formula = [](Builder& builder, const Exprs& x) {
    return Exprs{call(builder, "aten::layer_norm",
                      Exprs{x[0] + x[1], builder.constant(Shape{32}), x[2], x[3],
                            builder.constant(Scalar(1e-5)), builder.constant(Scalar(true))})};
  };
  int full_size = 0, statistics = 0;
  for (const Shape& sizes :
       extras(split(formula, {noise({8, 32}, 1), noise({8, 32}, 2), noise({32}, 3), noise({32}, 4)})))
    ++(numel(sizes) == 8 ? statistics : full_size);
  CHECK(full_size <= 1);
  CHECK(statistics == 2);
}

TEST_CASE("products are saved, not repeated") {
  const Formula formula = [](Builder&, const Exprs& x) {
    return Exprs{matmul(relu(matmul(x[0], x[1])), x[2])};
  };
  const Partition halves = split(formula, {noise({4, 5}, 1), noise({5, 6}, 2), noise({6, 3}, 3)});
  CHECK(extras(halves) == std::vector<Shape>{{4, 6}});
  CHECK(count_nodes(*halves.backward, Prim::matmul) == 4);
  CHECK(count_nodes(*halves.backward, Pointwise::relu) == 0);
}

TEST_CASE("a random mask is made again from its key") {
  const int64_t length = GENERATE(2, 64);
  const Formula formula = [&](Builder& builder, const Exprs& x) {
    return Exprs{where(random_bits(builder, {length}) < 0, x[0], 0)};
  };
  const Partition halves = split(formula, {noise({length}, 1)});
  REQUIRE(halves.saved.size() == 1);
  CHECK(halves.saved[0].type.tensor == TensorType::contiguous(DType::i64, {}));
}

TEST_CASE("arithmetic on host numbers is repeated from the saved numbers") {
  const Formula formula = [](Builder& builder, const Exprs& x) {
    SsaValue* square = builder.node("aten::mul", {x[1].value(), x[1].value()})->add_output(Kind::real);
    return Exprs{x[0] * builder.wrap(square)};
  };
  const Partition halves = split(formula, {noise({4}, 1), Scalar(3.0)});
  REQUIRE(halves.saved.size() == 1);
  CHECK(halves.saved[0].input == 1);
  CHECK(halves.saved[0].type.kind == Kind::real);
}

TEST_CASE("a very long chain is differentiated, split and run") {
  const Formula formula = unary([](Expr x) {
    for (int i = 0; i < 10000; ++i) x = sin(x);
    return x * x;
  });
  CHECK(extras(split(formula, {noise({2}, 1)})).empty());
}

}  // namespace
}  // namespace braze::detail::test
