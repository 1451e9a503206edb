#include <cstdlib>
#include <map>
#include <set>

#include "formats/files.h"
#include "ir/ops/args.h"
#include "ir/ops/builder/convolution.h"
#include "ir/ops/builder/indexing.h"
#include "ir/text/printer.h"
#include "tests/ops/calls.h"

namespace braze::detail::test {
namespace {

Expansion expansion_of(const Call& call) {
  return {call.node(), resolve(call.node(), call.arguments), call.arguments};
}

TEST_CASE("Bad calls get a located error that names the op and the values") {
  const std::vector<Expectation> table = {
      {"aten::mull f32[2] f32[2]", "did you mean aten::mul?"},
      {"aten::relu f32[2] 1 2", "cannot take (Float(2), int, int); it takes (Tensor self)"},
      {"aten::max f32[2] 0", "gives 2 results here, not 1"},
      {"aten::view f32[6] 6", "cannot take"},
      {"aten::lerp f32[2] f32[17] 0.5", "cannot broadcast Float(2) with Float(17)"},
      {"aten::gelu i64[2]", "needs a floating dtype, but got Long"},
      {"aten::gelu f32[2] 'fast'", "'fast'"},
      {"aten::sub bool[2] 1", "cannot subtract bools"},
      {"aten::add i64[2] 1 0.5", "integer alpha"},
      {"aten::pow i64[2] -1", "negative integer power"},
      {"aten::floor_divide i64[2] i64[2]", "integer division by zero"},
      {"aten::remainder i64[2] 0", "integer division by zero"},
      {"aten::clamp f32[2] None None", "needs a lower or an upper bound"},
      {"aten::hardtanh u8[2] -1 1", "not negative"},
      {"aten::threshold i8[2] 300 0", "cannot convert 300"},
      {"aten::mul [1] 9223372036854775807", "cannot make a list"},
      {"aten::full_like i8[2] 300", "cannot convert 300 to Char"},
      {"aten::mul_ i64[2] 0.5", "cannot write a result of type Float(2) to a tensor of type Long(2)"},
      {"aten::mul_ f32[1] f32[2]", "to a tensor of type Float(1)"},
      {"aten::mul f32[2] f32[2] f32[3]", "to a tensor of type Float(3)"},
      {"aten::view f32[2,3]^T [6]", "without a copy"},
      {"aten::reshape f32[6] [4,-1]", "cannot arrange 6 elements as [4, -1]"},
      {"aten::reshape f32[0] [0,-1]", "cannot arrange"},
      {"aten::narrow f32[3] 0 2 9223372036854775807", "cannot take 9223372036854775807 elements"},
      {"aten::split_with_sizes f32[3] [1,1] 0", "cannot split"},
      {"aten::chunk f32[0] 9223372036854775807 0", "pieces"},
      {"aten::repeat f32[4] [9223372036854775807]", "9223372036854775807"},
      {"aten::constant_pad_nd f32[2] [-9223372036854775807,-2]", "cannot crop"},
      {"aten::cat {} 0", "at least one tensor"},
      {"aten::cat {f32[1];1} 0", "list of tensors"},
      {"aten::stack {f32[1];f32[2]} 0", "Float(1) and Float(2)"},
      {"aten::zeros [-1]", "-1"},
      {"aten::arange 0 1 0", "in steps of 0"},
      {"aten::tensor {[1];[1,2]}", "lists of one length"},
      {"aten::amax f32[0] [0]", "no elements"},
      {"aten::sum f32[2,2] [0,-2]", "dimension 0"},
      {"aten::mean i64[2]", "floating dtype"},
      {"aten::layer_norm f32[2,3] [2]", "Float(2, 3)"},
      {"aten::group_norm f32[1,3] 0", "0 groups"},
      {"aten::matmul f32[2,3] f32[17]", "cannot multiply Float(2, 3) by Float(17)"},
      {"aten::dropout f32[2] 1.5 True", "1.5"},
      {"aten::bernoulli f32[2]=0.5,1.5", "not between 0 and 1"},
      {"aten::bernoulli f32[2] -0.5", "-0.5"},
      {"aten::embedding_bag f32[2,2] i64[3]=0,1,0 i64[2]=1,2 ->4", "must start at 0"},
      {"aten::embedding_bag f32[2,2] i64[3]=0,1,0 i64[3]=0,2,1 ->4", "never go down"},
      {"aten::embedding_bag f32[2,2] i64[3]=0,1,0 i64[2]=0,2 False 0 False None True ->4",
       "must be the number of indices"},
      {"aten::einsum 'i,i' {f32[2];f32[2]} [0,2]", "cannot contract operands 0 and 2"},
      {"aten::matrix_H f32[2]", "2-dim"},
      {"aten::add 9223372036854775807 1", "does not fit"},
      {"aten::floordiv -9223372036854775808 -1", "does not fit"},
      {"aten::remainder 1 0", "division by zero"},
      {"aten::Int nan", "cannot convert"},
      {"aten::Bool f32[2]", "one element"},
      {"aten::__getitem__ [1] 1", "out of range"},
      {"aten::size f32[] 0", "0-dim"},
      {"prim::RaiseException 'stop' 'ValueError' ->0", "ValueError: stop"},
  };
  for (const auto& [text, message] : table) {
    INFO(text);
    const Call call(text);
    const bool is_fault = message.starts_with("integer division");
    CHECK_THROWS_WITH(call.results(), mentions("call.ir:2:") && mentions(message) &&
                                          mentions(is_fault ? "" : call.node().kind));
  }
}

TEST_CASE("Host ops follow Python") {
  check_results({
      {"aten::add 1 2", "3"},
      {"aten::mul 2 0.25", "0.5"},
      {"aten::div 1 2", "0.5"},
      {"aten::floordiv -7 2", "-4"},
      {"aten::remainder -7 2", "1"},
      {"aten::remainder 7.0 -2", "-1.0"},
      {"aten::remainder -9223372036854775808 -1", "0"},
      {"aten::pow 2 3", "8.0"},
      {"aten::floor -0.5", "-1"},
      {"prim::max 3 2.5", "3.0"},
      {"prim::min [3,1,2]", "1"},
      {"aten::lt 9007199254740992 9007199254740993", "True"},
      {"aten::ne nan nan", "True"},
      {"aten::__and__ True False", "False"},
      {"aten::__range_length 5 0 -2", "3"},
      {"aten::__range_length 0 5 -2", "0"},
      {"aten::Int f32[1]=-2.5", "-2"},
      {"aten::item bool[]=1", "True"},
      {"aten::size f32[2,3]", "[2,3]"},
      {"aten::size f32[2,3] -1", "3"},
      {"prim::dtype f16[1]", "5"},
      {"aten::slice [0,1,2,3] None None -2", "[3,1]"},
      {"aten::slice [0,1,2,3] -3 9223372036854775807 1", "[1,2,3]"},
      {"aten::mul [1,2] 2", "[1,2,1,2]"},
      {"aten::Float '-inf'", "-inf"},
      {"aten::add [1] [2]", "[1,2]"},
      {"aten::append [1] 2", "[1,2]"},
      {"aten::eq [1,2] [1,2]", "True"},
      {"aten::__is__ f32[1] None", "False"},
      {"aten::format '{}/{}' [1] True", "'[1]/True'"},
  });
}

TEST_CASE("A list cannot be put inside itself") {
  const Call call("aten::append [1] 2");
  const Data nested = {call.arguments[0], Datum::list({call.arguments[0]})};
  CHECK_THROWS_WITH(evaluate(call.node(), resolve(call.node(), nested), nested), mentions("inside itself"));
}

TEST_CASE("Writes reach the argument that the form names") {
  const std::vector<std::tuple<std::string, int, std::string>> table = {
      {"aten::add_ f16[2] f64[2] 2", 0, "f16[2]=0,3"},
      {"aten::add_relu_ f32[2] -0.5 1", 0, "f32[2]=0,0.5"},
      {"aten::__iand__ i8[2]=5,6 3", 0, "i8[2]=1,2"},
      {"aten::eq_ f32[2] 1", 0, "f32[2]=0,1"},
      {"aten::copy_ i8[2,2] f32[2]=1.5,2.5 False", 0, "i8[2,2]=1,2,1,2"},
      {"aten::fill_ f32[2] i64[]=4", 0, "f32[2]=4,4"},
      {"aten::_add_relu f32[2] f32[2]=-1,1 1 f64[2]", 3, "f64[2]=0,2"},
      {"aten::max f32[2]=1,5 0 False f32[] i64[] ->2", 4, "i64[]=1"},
      {"aten::batch_norm f32[2,1]=0,4 None None f32[1]=1 f32[1]=1 True 0.5 0.1 False", 3, "f32[1]=1.5"},
      {"aten::batch_norm f32[2,1]=0,4 None None f32[1]=1 f32[1]=1 True 0.5 0.1 False", 4, "f32[1]=4.5"},
  };
  for (const auto& [text, index, contents] : table) {
    INFO(text);
    const Call call(text);
    call.results();
    CHECK(resolve(call.node(), call.arguments).writes(index, call.arguments.size()));
    check_same(call.arguments[index], read_datum(contents));
  }
  const Call call("aten::relu_ f32[1]");
  CHECK_THROWS_WITH(run(*call.graph, {Tensor(call.arguments[0]).view({2}, {0})}), mentions("share memory"));
}

TEST_CASE("Results have eager PyTorch's strides, and alias only where its results do") {
  const std::vector<std::tuple<std::string, Shape, bool>> table = {
      {"aten::gelu f32[2,3]^T", {1, 3}, false},
      {"aten::lerp f32[2,3]^T f32[3,2] f32[3,2]", {1, 3}, false},
      {"aten::pow f32[2,3]^T 1", {1, 3}, false},
      {"aten::pow f32[2,3]^T 0", {1, 3}, false},
      {"aten::floor i8[2,3]", {3, 1}, false},
      {"aten::zeros_like f32[2,3]^T", {1, 3}, false},
      {"aten::clone f32[2,3]^T 0", {2, 1}, false},
      {"aten::softmax f32[2,3]^T 0", {2, 1}, false},
      {"aten::sum f32[]", {}, false},
      {"aten::cat {f32[2]} 0", {1}, false},
      {"aten::repeat f32[2] [1]", {1}, false},
      {"aten::to f32[2,3]^T 7", {1, 3}, false},
      {"aten::to f32[2,3]^T 6 False True", {1, 3}, false},
      {"aten::to f32[2,3]^T 'cuda' 6", {1, 3}, true},
      {"aten::contiguous f32[2,3]", {3, 1}, true},
      {"aten::contiguous f32[1,2,3,4] 2", {24, 1, 8, 2}, false},
      {"aten::reshape f32[2,3]^T [6]", {1}, false},
      {"aten::flatten f32[2,3] 0 1", {1}, true},
      {"aten::dropout f32[2] 0.5 False", {1}, true},
      {"aten::dropout f32[2] 0.5 True", {1}, false},
      {"aten::index_add f32[2,3]^T 0 i64[1] f32[1,2]", {2, 1}, false},
      {"aten::index_copy f32[2,3]^T 0 i64[1] f32[1,2]", {2, 1}, false},
      {"aten::index_fill f32[2,3]^T 0 i64[1] 1", {1, 3}, false},
      {"aten::scatter f32[2,3]^T 0 i64[1,2] 1", {2, 1}, false},
      {"aten::scatter_reduce f32[2,3]^T 0 i64[1,2] f32[1,2] 'mean'", {2, 1}, false},
      {"aten::index f32[2,3,4]^T {i64[2]}", {6, 1, 3}, false},
      {"aten::constant_pad_nd f32[3,3]^T [-1,0]", {1, 3}, false},
      {"aten::log_sigmoid f32[2,3]^T", {2, 1}, false},
      {"aten::kl_div f32[3,2] f32[2,3]^T 0", {1, 3}, false},
      {"aten::matmul f32[2,3]^T f32[4,2,5]", {15, 5, 1}, false},
      {"aten::unfold f32[5] 0 3 1", {1, 1}, true},
      {"aten::unfold f32[5] 0 2 3", {3, 1}, true},
      {"aten::atleast_2d f32[2,3]^T", {1, 3}, true},
      {"aten::matrix_H f32[2,3]", {1, 3}, true},
  };
  for (const auto& [text, strides, aliases] : table) {
    INFO(text);
    const Call call(text);
    const Tensor result = call.result();
    CHECK(result.strides() == strides);
    CHECK((result.storage() == Tensor(flatten(call.arguments)[0]).storage()) == aliases);
  }
}

/// A tensor whose second dimension is innermost.
Tensor channels_last(const Shape& sizes) {
  Shape strides = contiguous_strides(sizes);
  for (size_t dim = 2; dim < sizes.size(); ++dim) strides[dim] *= sizes[1];
  strides[1] = 1;
  return tensor({numel(sizes)}, {}, DType::f32).view(sizes, strides);
}

TEST_CASE("Channels stay last only where they do in PyTorch") {
  const std::vector<std::pair<std::string, Shape>> table = {
      {"aten::roll f32[2,3,2,2] [1] [2]", {12, 1, 6, 3}},
      {"aten::roll f32[2,3,2,2] [0] [2]", {12, 4, 2, 1}},
      {"aten::stack {f32[2,3,2,2]} 0", {24, 12, 1, 6, 3}},
      {"aten::avg_pool1d f32[2,3,4] [2]", {6, 1, 3}},
      {"aten::max_pool1d f32[2,3,4] [2]", {6, 2, 1}},
      {"aten::avg_pool3d f32[2,3,2,2,2] [1]", {24, 8, 4, 2, 1}},
      {"aten::max_pool3d f32[2,3,2,2,2] [1]", {24, 1, 12, 6, 3}},
      {"aten::conv1d f32[2,3,4] f32[2,3,2]", {6, 3, 1}},
      {"aten::conv1d f32[2,1,4] f32[2,1,2]", {6, 1, 2}},
      {"aten::conv2d f32[2,1,3,3] f32[2,1,2,2]", {8, 1, 4, 2}},
  };
  for (const auto& [text, strides] : table) {
    INFO(text);
    Call call(text);
    Data leaves = flatten(call.arguments);
    leaves[0] = channels_last(Tensor(leaves[0]).sizes());
    call.arguments = unflatten(call.arguments, leaves);
    CHECK(call.result().strides() == strides);
  }
}

TEST_CASE("einsum has PyTorch's strides, and is a view if it only rearranges one operand") {
  const std::vector<std::tuple<std::string, Shape, bool>> table = {
      {"'ii->i' {f32[3,3]}", {4}, true},
      {"'ij->ji' {f32[2,3]}", {1, 3}, true},
      {"'ij->i' {f32[2,1]}", {1}, false},
      {"'i,j->ji' {f32[3];f32[4]}", {3, 1}, false},
      {"'ij,kj->ki' {f32[3,4];f32[2,4]}", {3, 1}, false},
      {"'bij,bjk->kbi' {f32[2,3,4];f32[2,4,5]}", {3, 15, 1}, false},
  };
  for (const auto& [text, strides, aliases] : table) {
    INFO(text);
    const Call call("aten::einsum " + text);
    const Tensor result = call.result();
    CHECK(result.strides() == strides);
    CHECK((result.storage() == Tensor(call.arguments[1].items()[0]).storage()) == aliases);
  }
}

TEST_CASE("Numbers that are only known at run time give the same results as constants") {
  for (const char* text :
       {"aten::add f32[2] f32[2] 1", "aten::pow f64[3] 2", "aten::pow i8[3] 3", "aten::clamp f32[3] 1 1.5",
        "aten::softplus f32[2] 1 20", "aten::floor_divide i8[3] 2", "aten::full [2] 1.5",
        "aten::addmm f32[1]=nan f32[1,2] f32[2,2] 0 1", "aten::celu f16[2]=-1,1 2"}) {
    INFO(text);
    const Call call(text);
    const Overload overload = resolve(call.node(), call.arguments);
    const Formula with_live_numbers = [&](Builder& builder, Exprs inputs) {
      for (size_t i = 0; i < inputs.size(); ++i)
        if (call.arguments[i].is_sequence()) inputs[i] = to_expr(builder, call.arguments[i]);
      return emit(builder, overload, inputs);
    };
    check_same(run(with_live_numbers, call.arguments)[0], call.result());
  }
}

TEST_CASE("No literal depends on a size") {
  const auto literals = [](std::string_view pattern, int size) {
    const Expansion expansion = expansion_of(Call(fmt::format(fmt::runtime(pattern), size)));
    Values values;
    for (const Node& node : expansion.graph.nodes())
      if (node.prim == Prim::literal && !is_parameter(node))
        values.push_back(node.attribute<HostTensor>("value")->get(0).to_double());
    return values;
  };
  for (const char* pattern : {"aten::mean f32[{0}]", "aten::std f32[{0}] True", "aten::argmax f32[{0}]",
                              "aten::layer_norm f32[{0}] [{0}]", "aten::mse_loss f32[{0}] f32[{0}]",
                              "aten::linspace 0 1 {0}", "aten::arange {0} 20"}) {
    INFO(pattern);
    CHECK(literals(pattern, 5) == literals(pattern, 7));
  }
}

TEST_CASE("Products do not copy transposed operands") {
  for (const char* text : {"aten::linear f32[2,3,4] f32[5,4]", "aten::matmul f32[2,3]^T f32[4,2]^T",
                           "aten::matmul f32[4,3,2]^T f32[4,5]", "aten::bmm f32[4,3,2]^T f32[2,4,5]"}) {
    INFO(text);
    const Expansion expansion = expansion_of(Call(text));
    CHECK(count_nodes(expansion.graph, Prim::matmul) == 1);
    CHECK(count_nodes(expansion.graph, Prim::clone) == 0);
  }
}

TEST_CASE("Random ops have the right distributions") {
  // Each with its mean and variance, which 20,000 draws estimate to well within the tolerance.
  const std::vector<std::tuple<std::string, double, double>> table = {
      {"aten::rand [20000]", 0.5, 1.0 / 12},
      {"aten::rand_like bf16[20000]", 0.5, 1.0 / 12},
      {"aten::randn [20000] 7", 0, 1},
      {"aten::dropout f32[20000] 0.2 True", 1, 0.25},
      {"aten::native_dropout f32[20000] 0.2 None ->2", 1, 0.25},
      {"aten::bernoulli f32[20000] 0.3", 0.3, 0.21},
      {"aten::bernoulli_ i64[20000] f64[]=0.4", 0.4, 0.24},
      {"aten::rrelu f32[20000] 1 3 True", -2, 1.0 / 3},
  };
  for (const auto& [text, mean, variance] : table) {
    INFO(text);
    Call call(text);
    if (call.arguments[0].is_tensor())
      call.arguments[0] = vector_of(Values(20000, mean < 0 ? -1 : 1), Tensor(call.arguments[0]).dtype());
    double total = 0, squares = 0;
    for (const double value : values_of(call.result())) {
      total += value;
      squares += (value - mean) * (value - mean);
    }
    check_close({total / 20000 - mean, squares / 20000 / variance - 1}, {0, 0}, 0.04);
    CHECK(resolve(call.node(), call.arguments).row->is_random);
  }
}

TEST_CASE("Every primitive parses back as an op with the same meaning") {
  const Data arguments = {testing::random_tensor({2, 3}, DType::f64, 1, 0.1, 0.9),
                          vector_of({3, -7, 5}, DType::i64), Scalar(2.5)};
  const auto graph = build(
      [](Builder& builder, const Exprs& inputs) {
        const Expr x = inputs[0], n = inputs[1];
        Exprs results;
        for (const PointwiseRow& row : pointwise_rows()) {
          const Expr operand = row.accepts(DType::f64) ? x : n;
          if (row.promotion != Promotion::special)
            results.push_back(row.arity == 1 ? apply(row.op, operand)
                                             : apply(row.op, operand, flip(operand, {0})));
        }
        for (const Reduction reduction : {Reduction::sum, Reduction::prod, Reduction::amax, Reduction::amin})
          results.push_back(reduce(reduction, x, {0, 1}, false));
        const Expr memory = builder.primitive(
            Prim::empty,
            {builder.constant(x.sizes()).value(), builder.constant(torch_code(x.dtype())).value()}, x.type());
        const Exprs others = {where(x > 0.5, x, n),
                              checked(n, n != 0, "zero"),
                              x * inputs[2],
                              random_bits(builder, {3}),
                              matmul(x, transpose(x, 0, 1)),
                              cat({x, expand(detach(x), {2, 3})}, 1),
                              clone(slice(x, 1, 0, 3, 2)),
                              with_gradient(x, -x),
                              main_diagonal(slice(x, 1, 0, 2)),
                              unfold(x, 1, 2, 1),
                              cumsum(x, 1),
                              convolution(unsqueeze(x, 0), unsqueeze(x, 0), {{1}, {0}, {1}, false, {0}}),
                              gather(x, {positions(x, 0)}, {1}),
                              scatter(x, slice(-x, 1, 0, 1), {positions(x, 0)}, {1}),
                              scatter_add(x, x, {positions(x, 1)}, {1}),
                              assign(memory, n)};
        results.insert(results.end(), others.begin(), others.end());
        return results;
      },
      arguments);
  std::set<Prim> covered;
  for (const Node& node : graph->nodes()) covered.insert(node.prim);
  CHECK(covered.size() == static_cast<size_t>(Prim::empty) + 1);
  check_same(Datum::list(run(*parse_graph(to_string(*graph)), arguments)),
             Datum::list(run(*graph, arguments)));
}

std::string listing(bool host) {
  std::map<std::string, std::string> overloads;
  std::set<std::string> in_place;
  for (const OpRow& row : op_rows()) {
    if (host != static_cast<bool>(row.evaluate)) continue;
    std::string& cell = overloads[row.name];
    cell += (cell.empty() ? "`" : "<br>`") + row.signature + "`";
    if (row.has_in_place) in_place.insert(row.name);
  }
  std::string text =
      host ? "| op | parameters |\n| --- | --- |\n" : "| op | parameters | in place |\n| --- | --- | --- |\n";
  for (const auto& [name, cell] : overloads)
    text += fmt::format("| `{}` | {} |{}\n", name, cell,
                        host                      ? ""
                        : in_place.contains(name) ? " yes |"
                                                  : " |");
  return text;
}

TEST_CASE("The manual lists the table's rows") {
  const std::string page = read_file(BRAZE_OPS_PAGE);
  const std::string current =
      fmt::format("{}## Tensor ops\n\n{}\n## Host ops\n\n{}", page.substr(0, page.find("## Tensor ops")),
                  listing(false), listing(true));
  if (std::getenv("BRAZE_UPDATE_DOCS")) write_file(BRAZE_OPS_PAGE, current);
  INFO("to update docs/ops.md, run this test with BRAZE_UPDATE_DOCS=1");
  CHECK((read_file(BRAZE_OPS_PAGE) == current));
}

}  // namespace
}  // namespace braze::detail::test
