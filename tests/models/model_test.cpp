// Archives that PyTorch wrote (see make_fixtures.py): their results, their gradients and their state.

#include "api/module/model.h"

#include <unistd.h>

#include <filesystem>

#include "api/module/state.h"
#include "formats/files.h"
#include "runtime/reference/evaluator.h"
#include "tests/models/call_method.h"
#include "tests/support/catch.h"
#include "tests/support/checks.h"

namespace braze::detail {
namespace {

using testing::assert_close;
using testing::tensor_of;

const Tolerance close{1e-4, true};

Model load(const std::string& name, Device& device = cpu_device()) {
  return Model(open_archive(FIXTURES + name), device);
}

/// What PyTorch was given, and what it made of that.
struct Record {
  explicit Record(const std::string& archive)
      : stem(FIXTURES + archive.substr(0, archive.find('.'))),
        inputs(load_tensor_file(stem + ".inputs.safetensors").tensors),
        expected(load_tensor_file(stem + ".safetensors").tensors) {}

  std::vector<Datum> arguments(Model& model) const {
    std::vector<Datum> data;
    const Method& method = model.entry("forward")->method;
    for (size_t i = 0; i < method.argument_count() && !method.defaults[i]; ++i) {
      const std::string& name = method.graph->input(i)->name;
      std::vector<Datum> pairs;
      for (const auto& [key, tensor] : inputs)
        if (key.starts_with(name + "."))
          pairs.push_back(
              Datum::tuple({key.substr(name.size() + 1), Tensor::from_host(tensor, model.device())}));
      data.push_back(pairs.empty() ? Datum(Tensor::from_host(inputs.at(name), model.device()))
                                   : Datum::list(pairs));
    }
    return data;
  }

  void check(const std::string& name, const Datum& got) const {
    const HostTensor& want = expected.at(name);
    assert_close(got, got.is_number() ? Datum(want.get(0)) : Tensor::from_host(want), close, name);
  }

  void check_results(const std::vector<Datum>& results) const {
    int count = 0;
    for (const Datum& leaf : flatten(results))
      if (leaf.kind() != Kind::string) check(fmt::format("out{}", count++), leaf);
    CHECK(count > 0);
    CHECK_FALSE(expected.contains(fmt::format("out{}", count)));
  }

  std::string stem;
  NamedTensors inputs, expected;
};

Tensor on(const Model& model, const std::vector<double>& values) {
  return tensor_of({std::ssize(values)}, values).copy_to(model.device());
}

uint64_t seal_of(const Model& model, const std::string& name) {
  return Tensor::storage_of(model.peek(model.find(name))).seal();
}

TEST_CASE("archives give PyTorch's results") {
  const std::string name = GENERATE("language.pt", "burgers.pt", "stress.pt", "shared.pt", "shared.traced.pt",
                                    "shared.frozen.pt", "shared.pt2", "sizes.pt2", "sizes.functional.pt2",
                                    "molecules.pt", "layers.pt2", "layers.functional.pt2");
  CAPTURE(name);
  const Record record(name);
  for (Device* device : testing::devices_present()) {
    Model model = load(name, *device);
    record.check_results(call_method(model, "forward", record.arguments(model)));
  }
  Model model = load(name);
  const auto entry = model.entry("forward");
  record.check_results(
      interpret(*entry->method.graph, model.with_state(*entry, record.arguments(model))).results);
}

TEST_CASE("parameters have PyTorch's gradients, through a model's own gradients too") {
  const std::string name =
      GENERATE("language.pt", "burgers.pt", "stress.pt", "shared.traced.pt", "shared.pt2", "layers.pt2");
  CAPTURE(name);
  const Record record(name);
  Model model = load(name);
  std::vector<Value> arguments;
  for (const Datum& argument : record.arguments(model)) arguments.push_back(api::to_value(argument));
  const Module module = braze::load(FIXTURES + name);
  BoundCall call(module, arguments);
  const std::vector<std::string> wrt = call.differentiate(module.parameter_names());
  const auto check = [&](const CallReport& report) {
    REQUIRE(report.gradients.size() == wrt.size());
    REQUIRE(wrt.size() >= 2);
    for (size_t i = 0; i < wrt.size(); ++i)
      record.check("grad." + wrt[i], api::to_datum(report.gradients[i]));
  };
  for (Device* device : testing::devices_present()) check(call.copy(api::Access::outer(*device)).run());
  check(call.interpret());
}

TEST_CASE("what a method writes or assigns is there at the next call") {
  for (Device* device : testing::devices_present()) {
    Model model = load("counter.pt", *device);
    // This is compiled while `calls` and `log` still look like constants.
    CHECK(call_method(model, "count", {})[0].number().to_int() == 1);
    assert_close(call_method(model, "forward", {on(model, {1, 2})})[0],
                 Datum::tuple({on(model, {2, 4}), Scalar(1), Scalar(2)}));
    assert_close(call_method(model, "forward", {on(model, {10, 20})})[0],
                 Datum::tuple({on(model, {24, 48}), Scalar(2), Scalar(3)}));
    CHECK(call_method(model, "count", {})[0].number().to_int() == 23);
    assert_close(Tensor::from_host(model.state().at("total")), tensor_of({2}, {11, 22}));
    CHECK(seal_of(model, "total") == 0);
    CHECK(seal_of(model, "weight") != 0);
    CHECK(model.archive().extra_files.at("cutoff.txt") == "5.0\n");
  }
}

TEST_CASE("a state carries every kind of value to a model on any device") {
  const std::string path = std::filesystem::temp_directory_path() / fmt::format("{}-stream.state", getpid());
  for (Device* device : testing::devices_present()) {
    Model first = load("state/stream.pt", *device), second = load("state/stream.pt", *device);
    call_method(first, "forward", {on(first, {1, 2})});
    write_file(path, encode_state(first.state(), path));
    second.load_state({path});
    std::filesystem::remove(path);
    assert_close(call_method(second, "forward", {on(second, {2, 4})})[0], on(second, {42, 71}));
    assert_close(call_method(second, "forward", {on(second, {3, 6})})[0], on(second, {76, 118}));
  }
}

TEST_CASE("an exported program's buffer keeps what was written to it") {
  const std::string name = GENERATE("sizes.pt2", "sizes.functional.pt2");
  Model model = load(name);
  for (int i = 0; i < 3; ++i) call_method(model, "forward", Record(name).arguments(model));
  assert_close(model.peek(model.find("gain")), tensor_of({1}, {8}));
}

TEST_CASE("setting a member changes later calls") {
  Model model = load("counter.pt");
  const auto result = [&] { return call_method(model, "forward", {on(model, {1, 1})})[0].items()[0]; };
  assert_close(result(), on(model, {2, 2}));
  const uint64_t seal = seal_of(model, "weight");
  model.set(model.find("weight"), on(model, {5, 6}));
  model.replace(model.find("scale"), Scalar(2));
  model.replace(model.find("previous"), {});
  assert_close(result(), on(model, {12, 14}));
  CHECK(seal_of(model, "weight") != seal);
  CHECK(seal_of(model, "weight") != 0);
  api::Access::outer(model.peek(model.find("weight"))).data();
  CHECK(seal_of(model, "weight") == 0);

  CHECK_THROWS_WITH(model.set(model.find("weight"), on(model, {1})),
                    mentions("is Float(2), and cannot be set to Float(1)"));
  CHECK_THROWS_WITH(model.replace(model.find("scale"), std::string("x")), mentions("cannot set 'scale'"));
  CHECK_THROWS_WITH(model.find("wieght"), mentions("did you mean 'weight'?"));
  CHECK_THROWS_WITH(call_method(model, "backward", {}), mentions("it has: forward, count"));
  CHECK_THROWS_WITH(call_method(model, "forward", {}), mentions("the argument 'x' is missing"));
}

TEST_CASE("tensors share storage as they did when they were saved") {
  Model model = load(GENERATE("shared.pt", "shared.pt2"));
  CHECK(model.find("a.weight") == model.find("b.weight"));
  const Tensor u(model.peek(model.find("u"))), v(model.peek(model.find("v")));
  CHECK(u.storage() == v.storage());
  const HostTensor before = v.to_host();
  const Tensor values = testing::random_tensor({4, 4});
  model.set(model.find("u"), values);
  assert_close(u, values, {0});
  CHECK(v.to_host().identical(before));  // Its elements lie between those of u.
  CHECK(model.state().contains("b.weight"));
}

TEST_CASE("a submodule's method can be called") {
  Model model = load("language.pt");
  const Datum bias = model.peek(model.find("layers.1.bias"));
  assert_close(call_method(model, "layers.1.forward", {on(model, {0, 0, 0, 0})})[0], bias);
}

TEST_CASE("an exported program refuses sizes that it was not exported for") {
  Model model = load("sizes.pt2");
  const auto call = [&](const Shape& x, const Shape& y) {
    call_method(model, "forward", {testing::random_tensor(x), testing::random_tensor(y)});
  };
  CHECK_NOTHROW(call({8, 32}, {8, 2}));
  CHECK_THROWS_WITH(call({9, 8}, {9, 2}), mentions("size 0 of x is 9, but was exported for at most 8"));
  CHECK_THROWS_WITH(call({3, 8}, {4, 2}),
                    mentions("size 0 of y is 4, but was exported as size 0 of x, which is 3"));
  CHECK_THROWS_WITH(call({2, 7}, {2, 2}), mentions("size 1 of x is 7, but was exported as 2 * n + 0"));
  CHECK_THROWS_WITH(call({2, 4}, {2, 2}), mentions("at least 3"));
  CHECK_THROWS_WITH(call({3, 8}, {3, 3}), mentions("a guard failed"));
}

TEST_CASE("a scripted assertion gives its message and its place") {
  CHECK_THROWS_WITH(
      call_method(load("language.pt"), "forward", {testing::random_tensor({4})}),
      mentions("language.pt/code/__torch__.py:") && mentions("expected a matrix, got 1 dimensions"));
}

}  // namespace
}  // namespace braze::detail
