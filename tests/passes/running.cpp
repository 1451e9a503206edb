#include "tests/passes/running.h"

#include <algorithm>

#include "ir/graph/walk.h"
#include "ir/ops/verifier.h"
#include "ir/text/parser.h"
#include "ir/text/printer.h"

namespace braze::detail::test {
namespace {

Tensor example(const Type& annotation, int seed) {
  Shape sizes = annotation.has_rank ? annotation.tensor.sizes : Shape{4, 4};
  std::replace(sizes.begin(), sizes.end(), Type::unknown_size, int64_t{4});
  HostTensor host(annotation.has_dtype ? annotation.tensor.dtype : DType::f32, sizes);
  for (int64_t i = 0; i < numel(sizes); ++i) host.set(i, (i * (seed + 3) + seed) % 11 - 5);
  return Tensor::from_host(host);
}

}  // namespace

std::unique_ptr<Graph> graph_of(std::string_view inputs, std::string_view body) {
  constexpr std::string_view constants = R"(
  %0 : int = prim::Constant[value=0]()
  %1 : int = prim::Constant[value=1]()
  %2 : int = prim::Constant[value=2]()
  %minus : int = prim::Constant[value=-1]()
  %yes : bool = prim::Constant[value=1]()
  %no : bool = prim::Constant[value=0]())";
  auto graph = parse_graph(fmt::format("graph({}):{}\n{}\n", inputs, constants, body));
  verify(*graph);
  return graph;
}

std::vector<Datum> arguments_for(const Graph& graph, bool aliased, int number) {
  std::vector<Datum> arguments;
  for (const SsaValue* input : graph.inputs()) {
    const Kind kind = input->type.kind;
    if (input->type.is_number()) {
      const DType dtype = kind == Kind::boolean ? DType::boolean
                          : kind == Kind::real  ? DType::f64
                                                : DType::i64;
      arguments.emplace_back(Scalar(number).to(dtype));
      continue;
    }
    const Tensor tensor = example(input->type, static_cast<int>(arguments.size()));
    const auto twin = std::find_if(arguments.begin(), arguments.end(), [&](const Datum& earlier) {
      return aliased && earlier.is_tensor() && earlier.tensor()->type() == tensor.type();
    });
    arguments.push_back(twin == arguments.end() ? Datum(tensor) : Datum(*twin));
  }
  return arguments;
}

void assert_alike(const Graph& before, const Graph& after) {
  verify(after);
  const auto reread = parse_graph(to_string(after));
  for (bool aliased : {false, true})
    for (int number : {0, 1})
      testing::assert_equivalent(*reread, before, arguments_for(before, aliased, number));
}

std::string ops_of(Graph& graph) {
  constexpr std::string_view prefix = "aten::";
  std::string ops;
  for (const Node* node : all_nodes(graph))
    if (node->kind.starts_with(prefix)) ops += (ops.empty() ? "" : " ") + node->kind.substr(prefix.size());
  return ops;
}

std::string guards_of(const Graph& graph) {
  std::string guards;
  for (const Node& node : graph.nodes()) {
    if (node.kind != kinds::guard) continue;
    guards += (guards.empty() ? "" : " ") + node.input(0)->name + ":";
    if (const auto* dtype = node.attribute<std::string>("dtype")) guards += *dtype;
    if (const auto* sizes = node.attribute<Shape>("sizes")) guards += to_string(*sizes);
    if (node.attribute<Shape>("strides")) guards += "+strides";
  }
  return guards;
}

}  // namespace braze::detail::test
