#include "formats/saved_graph.h"

#include <unistd.h>

#include <cmath>
#include <cstdio>

#include "api/module/weights.h"
#include "formats/files.h"
#include "ir/text/printer.h"
#include "runtime/reference/evaluator.h"
#include "tests/passes/running.h"
#include "tests/support/catch.h"

namespace braze::detail::test {
namespace {

SavedGraph load_saved_graph(const std::string& path) { return parse_saved_graph(read_file(path), path); }

HostTensor vector_of(DType dtype, const std::vector<double>& values) {
  return testing::tensor_of({std::ssize(values)}, values, dtype).to_host();
}

std::unique_ptr<Graph> scale_and_shift() {
  return graph_of("%x : Float(3), %scale.1 : Float(3), %shift : Half(3)", R"(
    %third : float = prim::Constant[value=0.33333333333333331]()
    %p = aten::mul(%x, %scale.1) # model.py:4:0
    %y = aten::add(%p, %shift, %third)
    return (%y))");
}

Weights odd_weights() {
  return {{"scale", vector_of(DType::f32, {-0.0, std::nan("7"), 1e-42})},
          {"shift", vector_of(DType::f16, {0.1, -HUGE_VAL, 6e-8})}};
}

TEST_CASE("a saved graph comes back bit for bit") {
  const std::string path = fmt::format("saved_graph_test.{}.braze", getpid());
  const auto graph = scale_and_shift();
  save_graph(path, *graph, odd_weights());
  const std::string bytes = read_file(path);
  const SavedGraph saved = load_saved_graph(path);

  CHECK_THROWS_WITH(save_graph(path, *graph, {{"bias", vector_of(DType::f32, {1})}}),
                    mentions("'bias' is not an input"));
  CHECK(read_file(path) == bytes);
  std::remove(path.c_str());

  CHECK(is_saved_graph(bytes));
  CHECK_FALSE(is_saved_graph(to_string(*graph)));
  CHECK(to_string(*saved.graph) == to_string(*graph));
  CHECK(saved.weights.size() == 2);
  for (const auto& [name, weight] : odd_weights()) CHECK(saved.weights.at(name).identical(weight));
  CHECK(encode_saved_graph(*saved.graph, saved.weights) == bytes);
}

TEST_CASE("a damaged saved graph is an error that says so") {
  const std::string bytes = encode_saved_graph(*scale_and_shift(), odd_weights());
  for (size_t length = 6; length < bytes.size(); length += 5)
    CHECK_THROWS_WITH(parse_saved_graph(bytes.substr(0, length), "m.braze"),
                      mentions("truncated") && mentions("m.braze"));
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string damaged = bytes;
    damaged[at] ^= 1;
    CHECK_THROWS_WITH(parse_saved_graph(damaged, "m.braze"), mentions("saved graph"));
  }
  CHECK_THROWS_WITH(parse_saved_graph(bytes + "\n", "m.braze"), mentions("1 bytes follow its end"));
  CHECK_THROWS_WITH(parse_saved_graph(std::string(bytes).erase(6, 1), "m.braze"), mentions("line ends"));
  std::string newer = bytes;
  newer[8] = 3;
  CHECK_THROWS_WITH(parse_saved_graph(newer, "m.braze"), mentions("version 3") && mentions("newer braze"));
}

TEST_CASE("weights keep their strides and the memory that they share") {
  const auto graph = graph_of("%whole, %column, %turned, %apart", "return ()");
  const Tensor block = testing::tensor_of({2, 3}, {1, 2, 3, 4, 5, 6}),
               other = testing::tensor_of({4}, {1, 2, 3, 4});
  const std::map<std::string, Datum> tensors{{"whole", block},
                                             {"column", block.view({2}, {3}, 1)},
                                             {"turned", other.view({2, 2}, {1, 2})},
                                             {"apart", testing::tensor_of({1}, {7})}};
  const auto stored = [](const std::map<std::string, Datum>& weights) {
    return api::stored_weights({nullptr, weights});
  };
  const std::string bytes = encode_saved_graph(*graph, stored(tensors));
  const auto loaded =
      api::with_loaded_weights(nullptr, parse_saved_graph(bytes, "m.braze").weights, cpu_device()).weights;
  const auto tensor = [&](const std::string& name) { return Tensor(loaded.at(name)); };
  for (const auto& [name, given] : tensors) {
    CHECK(tensor(name).to_host().identical(Tensor(given).to_host()));
    CHECK(tensor(name).strides() == Tensor(given).strides());
  }
  CHECK(tensor("column").data() == tensor("whole").data() + sizeof(float));
  CHECK_FALSE(tensor("turned").may_overlap(tensor("whole")));
  CHECK(encode_saved_graph(*graph, stored(loaded)) == bytes);

  // Only views need the second version.
  CHECK(bytes[8] == 2);
  CHECK(encode_saved_graph(*graph, stored({{"whole", block}}))[8] == 1);

  Weights impossible = stored(tensors);
  impossible.views.at("column").strides = {-1};
  CHECK_THROWS_WITH(parse_saved_graph(encode_saved_graph(*graph, impossible), "m.braze"),
                    mentions("'column#view' is not a possible view"));
  const Tensor as_ints = Tensor::borrow(block.data(), TensorType::contiguous(DType::i32, {2}));
  CHECK_THROWS_WITH(stored({{"whole", block}, {"apart", as_ints}}), mentions("different dtypes"));
}

// The file was written by the first release, and must never be written again.
TEST_CASE("a file of version 1 still opens and runs") {
  const SavedGraph saved = load_saved_graph(FIXTURES "/version1.braze");
  const std::vector<Datum> arguments = {testing::tensor_of({3}, {1, 2, 3}),
                                        Tensor::from_host(saved.weights.at("scale")),
                                        Tensor::from_host(saved.weights.at("shift"))};
  CHECK_NOTHROW(testing::assert_close(interpret(*saved.graph, arguments).results.at(0),
                                      testing::tensor_of({3}, {2.5, 0, 12.25}), {0}));
}

}  // namespace
}  // namespace braze::detail::test
