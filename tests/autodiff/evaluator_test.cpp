#include "ir/text/parser.h"
#include "tests/autodiff/support.h"

namespace braze::detail::test {
namespace {

/// `body` may use the int constants %0, %1 and %2, and %yes.
std::unique_ptr<Graph> program(const std::string& inputs, const std::string& body) {
  return parse_graph("graph(" + inputs + R"():
  %0 : int = prim::Constant[value=0]()
  %1 : int = prim::Constant[value=1]()
  %2 : int = prim::Constant[value=2]()
  %yes : bool = prim::Constant[value=1]())" +
                     body);
}

TEST_CASE("Philox gives Random123's known answers") {
  using Words = std::array<uint32_t, 4>;
  constexpr uint32_t ones = 0xffffffff;
  CHECK(philox({0, 0, 0, 0}, {0, 0}) == Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
  CHECK(philox({ones, ones, ones, ones}, {ones, ones}) ==
        Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd});
  CHECK(philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, {0xa4093822, 0x299f31d0}) ==
        Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});
  CHECK(static_cast<uint64_t>(philox_bits(0, 0)) == 0xe169c58d6627e8d5);
}

TEST_CASE("each random op takes the next key, in program order") {
  const auto graph =
      build([](Builder& b, const Exprs&) { return Exprs{random_bits(b, {2}), random_bits(b, {2})}; }, {});
  const Data first = run(*graph, {}), second = interpret(*graph, {}).results;
  set_seed(1);
  for (const Datum& bits : joined(first, second))
    CHECK(Tensor(bits).to_host().get(1).to_int() == philox_bits(next_random_key(), 1));
}

TEST_CASE("pointwise primitives fold as their rows define them") {
  using enum Pointwise;
  constexpr int64_t least = std::numeric_limits<int64_t>::min();
  const struct {
    Pointwise op;
    DType dtype;
    std::vector<Scalar> operands;
    Scalar result;
  } cases[] = {
      {add, DType::i8, {127, 1}, -128},
      {add, DType::f32, {16777216.0, 1.0}, 16777216.0},
      {neg, DType::u8, {1}, 255},
      {neg, DType::f32, {0.0}, -0.0},
      {abs, DType::i64, {least}, least},
      {round, DType::f32, {2.5}, 2.0},
      {quotient, DType::i64, {least, -1}, least},
      {quotient, DType::i32, {-7, 2}, -3},
      {quotient, DType::i32, {7, 0}, 0},
      {fmod, DType::i64, {least, -1}, 0},
      {fmod, DType::f64, {-7.0, 2.0}, -1.0},
      {pow, DType::i32, {-1, -3}, -1},
      {pow, DType::i32, {2, -1}, 0},
      {pow, DType::u8, {3, 6}, 217},
      {maximum, DType::f64, {nan, 1.0}, nan},
      {minimum, DType::f64, {1.0, nan}, nan},
      {relu, DType::f64, {nan}, nan},
      {bit_not, DType::boolean, {true}, false},
      {bit_not, DType::boolean, {false}, true},
      {lt, DType::i64, {least, least + 1}, true},
      {ne, DType::f32, {nan, nan}, true},
  };
  for (const auto& test : cases) {
    INFO(row(test.op).name << " on " << text_name(test.dtype));
    Graph graph;
    Builder builder(graph);
    const std::vector<ExprOrNumber> operands(test.operands.size(), builder.input(TensorType{test.dtype}));
    const Scalar result =
        fold_pointwise(*detail::apply(test.op, operands).value()->node(), test.operands).value();
    INFO(to_string(result));
    CHECK(result.identical(test.result));
  }
}

TEST_CASE("a fault is an error, and is not folded") {
  const Data arguments = {vector_of({1, -1})};
  const auto graph =
      build([](Builder&, const Exprs& x) { return Exprs{checked(x[0], x[0] > 0, "negative")}; }, arguments);
  CHECK_THROWS_WITH(interpret(*graph, arguments), mentions("negative"));
  const Scalar operands[] = {-1.0, false};
  CHECK(!fold_pointwise(*graph->outputs()[0]->node(), operands));
}

TEST_CASE("a long float sum does not stall") {
  const Formula formula = [](Builder& b, const Exprs&) {
    return Exprs{
        sum(cat({full(b, {1}, 1 << 24, DType::f32), full(b, {1000}, 1, DType::f32)}, 0), {0}, false)};
  };
  CHECK(values_of(run(formula, {})[0]) == Values{(1 << 24) + 1000});
}

TEST_CASE("a copy between overlapping views reads first") {
  const Data arguments = {vector_of({1, 2, 3, 4}), vector_of({0})};
  const Formula shift = [](Builder&, const Exprs& x) {
    assign(slice(x[0], 0, 1, 4), slice(x[0], 0, 0, 3));
    return Exprs{x[0]};
  };
  const Interpretation outcome =
      interpret_with_gradients(*build(shift, arguments), arguments, {0}, {vector_of({1, 10, 100, 1000})});
  CHECK(values_of(arguments[0]) == Values{1, 1, 2, 3});
  CHECK(outcome.written == std::vector<bool>{true, false});
  CHECK(values_of(outcome.gradients[0]) == Values{11, 100, 1000, 0});
}

TEST_CASE("gradients use values as they were before a write") {
  const auto graph = program("%x : Tensor", R"(
  %square : Tensor = aten::mul(%x, %x)
  %first : Tensor = aten::select(%x, %0, %0)
  %written : Tensor = aten::mul_(%first, %first)
  %y : Tensor = aten::mul(%square, %x)
  return (%y))");
  const Interpretation outcome = interpret_with_gradients(*graph, {vector_of({2, 3})}, {0}, {});
  CHECK(values_of(outcome.results[0]) == Values{16, 27});
  CHECK(values_of(outcome.gradients[0]) == Values{32, 27});
}

TEST_CASE("arguments that share memory have gradients of their own") {
  const Tensor base = vector_of({2, 3, 5});
  const Data arguments = {base.view({2}, {1}), base.view({2}, {1}, 1), base.view({2}, {0})};
  SECTION("when read") {
    const Formula product = [](Builder&, const Exprs& x) { return Exprs{x[0] * x[1] * x[2]}; };
    const Data grads =
        interpret_with_gradients(*build(product, arguments), arguments, {0, 1, 2}, {}).gradients;
    CHECK(values_of(grads[0]) == Values{6, 10});
    CHECK(values_of(grads[1]) == Values{4, 6});
    CHECK(values_of(grads[2]) == Values{6, 15});
  }
  SECTION("when one is written and the other read") {
    const Formula formula = [](Builder&, const Exprs& x) {
      assign(x[0], x[0] * 7);
      return Exprs{x[1]};
    };
    const Interpretation outcome =
        interpret_with_gradients(*build(formula, arguments), arguments, {0, 1}, {});
    CHECK(outcome.written == std::vector<bool>{true, false, false});
    CHECK(values_of(outcome.gradients[0]) == Values{0, 7});
    CHECK(values_of(outcome.gradients[1]) == Values{0, 1});
  }
}

TEST_CASE("cotangents weight results or leave them out") {
  const Data arguments = {vector_of({0, 4})};
  const auto graph =
      build([](Builder&, const Exprs& x) { return Exprs{sqrt(x[0]), x[0] * 2, x[0]}; }, arguments);
  const auto gradient = [&](const Data& cotangents) {
    return values_of(interpret_with_gradients(*graph, arguments, {0}, cotangents).gradients[0]);
  };
  CHECK(gradient({Scalar(0), vector_of({10, 20})}) == Values{21, 41});
  CHECK_THROWS_WITH(gradient({vector_of({1})}), mentions("cotangent of output 0 is Double(1)"));
  CHECK_THROWS_WITH(interpret(*graph, {}), mentions("takes 1 arguments, but got 0"));
  CHECK_THROWS_WITH(interpret_with_gradients(*graph, arguments, {1}, {}), mentions("not a floating tensor"));
}

TEST_CASE("a loop whose course depends on data runs and differentiates") {
  const auto graph = program("%x : Tensor, %trips : int", R"(
  %limit : int = prim::Constant[value=50]()
  %y : Tensor = prim::Loop(%trips, %yes, %x)
    block0(%i : int, %carried : Tensor):
      %first : bool = aten::eq(%i, %0)
      %next : Tensor = prim::If(%first)
        block0():
          -> (%carried)
        block1():
          %product : Tensor = aten::mul(%carried, %x)
          -> (%product)
      %small : Tensor = aten::lt(%next, %limit)
      %again : bool = aten::Bool(%small)
      -> (%again, %next)
  return (%y))");
  const Interpretation outcome = interpret_with_gradients(*graph, {vector_of({3}), Scalar(100)}, {0}, {});
  CHECK(values_of(outcome.results[0]) == Values{81});
  CHECK(values_of(outcome.gradients[0]) == Values{108});
  CHECK(outcome.ops == 7);
  CHECK(values_of(run(*graph, {vector_of({3}), Scalar(2)})[0]) == Values{9});
  CHECK(values_of(run(*graph, {vector_of({3}), Scalar(0)})[0]) == Values{3});
}

TEST_CASE("a write to a constant is not seen by the next call") {
  const auto graph = program("%x : Tensor", R"(
  %c : Float() = prim::Constant[value={1}]()
  %y : Tensor = aten::add_(%c, %x, %1)
  return (%y))");
  for (int call = 0; call < 2; ++call)
    CHECK(values_of(run(*graph, {tensor({}, {2}, DType::f32)})[0]) == Values{3});
}

TEST_CASE("values are freed after their last use") {
  const auto graph = program("%x : Tensor", R"(
  %a : Tensor = aten::exp(%x)
  %b : Tensor = aten::silu(%a)
  %c : Tensor = aten::t(%b)
  %d : Tensor = aten::sin(%c)
  %e : Tensor = aten::cos(%d)
  return (%e))");
  const Interpretation outcome = interpret(*graph, {noise({10, 10}, 1)});
  CHECK(outcome.ops == 5);
  CHECK(outcome.peak_bytes == 2 * 800);
}

}  // namespace
}  // namespace braze::detail::test
