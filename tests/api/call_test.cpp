// BoundCall, and what a Function and a Graph say of themselves.

#include <braze/testing.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "tests/api/support.h"

namespace braze::test {
namespace {

using Names = std::vector<std::string>;

Names names_of(const std::vector<NamedValue>& all) {
  Names names;
  for (const NamedValue& each : all) names.push_back(each.name);
  return names;
}

TEST_CASE("a bound call says what it gave, wrote and launched, compiled or interpreted") {
  const Tensor w = Tensor::of({2., 3.}), total = Tensor::of({0., 0.});
  const auto f = jit(
      [w](Expr x, Expr sums) {
        sums += x;
        return std::pair{x * w, sum(x * x)};
      },
      {.inputs = {"x", "sums"}});
  BoundCall call(f, {Tensor::of({1., 10.}), total});
  CHECK(names_of(call.inputs()) == Names{"x", "sums", "captured"});
  CHECK(call.result_types().at(0).sizes() == Shape{2});

  const CallReport first = call.run(), second = call.run();
  CHECK(values(first.results.at(0).value) == Doubles{2, 30});
  CHECK(names_of(first.written) == Names{"sums"});
  CHECK((first.kernels > 0 && first.plans == 1 && second.plans == 0 && first.interpreted == 0));
  CHECK(values(total) == Doubles{2, 20});

  CHECK(call.differentiate({"x", "captured"}, {0}, {{0, Tensor::of({1., -1.})}}) == Names{"x", "captured"});
  const CallReport reference = call.copy().interpret();
  CHECK((reference.kernels == 0 && reference.interpreted > 0));
  CHECK(values(reference.written.at(0).value) == Doubles{3, 30});
  CHECK(values(total) == Doubles{2, 20});
  for (const CallReport& report : {reference, call.run()}) {
    CHECK(values(report.gradients.at(0)) == Doubles{2, -3});
    CHECK(values(report.gradients.at(1)) == Doubles{1, -10});
  }
  CHECK_ERROR(call.differentiate({"y"}), "there is no such input");
  CHECK_ERROR(call.differentiate({"x"}, {2}), "there is no out2 among 2 results");
  CHECK(call.run().gradients.size() == 2);
}

TEST_CASE("a bound call shares the plans and the state of its module, and a copy leaves the state alone") {
  const Module model = load(FIXTURES "counter.pt");
  const Tensor x = Tensor::of({1.f, 2.f});
  CHECK(names_of(BoundCall(model, {x}).copy().run().written) == Names{"total", "calls", "previous"});
  CHECK(model.attributes().at("calls").to_int() == 0);
  BoundCall(model, {x}).interpret();
  CHECK(values(model(x)[0]) == Doubles{6, 12});
  CHECK(model.attributes().at("log").items().size() == 3);

  const Module plain = load(FIXTURES "shared.pt");
  const Tensor batch = Tensor::zeros({3, 4});
  plain(batch);
  CHECK(BoundCall(plain, {batch}).run().plans == 0);
  CHECK(BoundCall(plain, {batch}).differentiate({"b.weight", "a.weight"}) == Names{"a.weight"});
}

TEST_CASE("a parameter that the method does not read has a gradient of zeros") {
  const Module model = load(FIXTURES "counter.pt");
  BoundCall call(model.method("count"), {});
  call.differentiate({"weight"});
  CHECK(values(call.run().gradients.at(0)) == Doubles{0, 0});
  CHECK(values(call.interpret().gradients.at(0)) == Doubles{0, 0});
  CHECK(values(Function(call.backward_graph())()) == Doubles{0, 0});
  CHECK_ERROR(call.differentiate({"scale"}), "it is float, not a floating tensor");
  CHECK_ERROR(call.differentiate({"wieght"}), "did you mean 'weight'?");
}

TEST_CASE("a dict's keys name its results, and take no cotangent") {
  BoundCall call(load(FIXTURES "state/nested.pt"), {Tensor::of({10.})});
  call.differentiate({"x"}, {2}, {{2, Tensor::of({5.})}});
  const CallReport report = call.run();
  CHECK(names_of(report.results) == Names{"", "7", "outer.inner.0", "outer.inner.1"});
  CHECK(report.gradients.at(0).item() == 5);
  CHECK(call.backward_graph().inputs().back().name == "grad_out2");
}

TEST_CASE("derivatives are written out as graphs that keep their weights") {
  const Tensor w = Tensor::of({2., 3.}), x = Tensor::of({1., 10.});
  BoundCall call(jit([w](Expr a) { return a * a * w; }), {x});
  CHECK_ERROR(call.backward_graph(), "call differentiate() first");
  call.differentiate({"in0"});
  CHECK(values(Function(call.backward_graph())(x, Tensor::of({1., 1.}))) == Doubles{4, 60});
  CHECK(values(Function(call.tangent_graph())(x, Tensor::of({0., 1.}))) == Doubles{0, 60});
}

TEST_CASE("a call is explained for either device, and nothing is compiled") {
  const Tensor x = Tensor::empty({16, 32}), w = Tensor::empty({32, 8});
  BoundCall call(jit([](Expr a, Expr b) { return sigmoid(matmul(a, b)); }), {x, w});
  const Growth growth;
  const Explanation cpu = call.explain(), gpu = call.explain(DeviceKind::cuda);
  CHECK(contains(cpu.text(), "total: 1 kernel and 1 library call"));
  CHECK(contains(cpu.dot(), "label=\"sigmoid\""));
  CHECK(Graph::parse(cpu.fused_graph()).inputs().size() == 2);
  CHECK(contains(cpu.kernels().at(0).source, "define"));
  CHECK(contains(gpu.kernels().at(0).source, "__global__"));
  CHECK(gpu.kernels().at(0).blocks > 0);
  CHECK(growth.kernels() == 0);
  CHECK_ERROR(compile_cuda(cpu.kernels().at(0), "sm_90"), "generated for the CPU");
  if (has_compiler(DeviceKind::cuda))
    CHECK(contains(compile_cuda(gpu.kernels().at(0), "sm_80").ptx, ".target sm_80"));
  call.differentiate({"in0"});
  CHECK(contains(call.explain().text(), "saved for a separate backward call"));
}

TEST_CASE("a module is inspected without its arguments") {
  const Module lacking = load(FIXTURES "lacking.pt");
  const Inspection open = lacking.inspect(), decided = lacking.inspect({Tensor::empty({2, 2})});
  CHECK(contains(decided.problems.at(0).message, "aten::fft_fft"));
  CHECK(contains(decided.problems.at(0).place, "lacking.pt/code/__torch__.py:"));
  CHECK(std::ranges::count(open.problems, false, &Inspection::Problem::is_certain) == 1);
  CHECK(decided.problems.size() == open.problems.size() - 1);

  const Module model = load(FIXTURES "shared.pt");
  CHECK(model.inspect().results.at(0).is_open);
  CHECK(model.inspect({Tensor::empty({7, 4})}).results.at(0).type.text() == "Float(7, 4)");
  CHECK(model.inspect().tensor_ops.contains("aten::linear"));
  CHECK(contains(model.format(), "TorchScript"));
  CHECK(load(FIXTURES "language.pt").source().defaults.at("last").to_int() == 3);
  CHECK(load(FIXTURES "counter.pt").source().assigned == Names{"calls", "previous"});
  CHECK_ERROR(jit([](Expr x) { return x; }).inspect(), "use graph(arguments...)");
}

TEST_CASE("members are listed, and attributes replaced") {
  size_t loaded = 0;
  const Module model = load(FIXTURES "counter.pt", {}, {}, [&](size_t done, size_t) { loaded = done; });
  CHECK(loaded == 16);
  const std::vector<MemberInfo> members = model.members();
  const auto weight = std::ranges::find(members, "weight", &MemberInfo::name);
  REQUIRE(weight != members.end());
  CHECK((weight->role == MemberInfo::Role::parameter && weight->requires_grad));
  CHECK(weight->value.summary() == "Float(2)");
  model.replace("scale", 10);
  CHECK(values(model(Tensor::of({1.f, 2.f}))[0]) == Doubles{11, 22});
  CHECK_ERROR(model.replace("scale", "large"), "it is of type float");
  CHECK_ERROR(model.replace("weight", 1), "only its elements can change");
  CHECK(load_extra_files(FIXTURES "counter.pt").value().at("cutoff.txt") == "5.0\n");
}

TEST_CASE("a graph's inputs have names of their own, types and weights") {
  const Graph graph = Graph::parse(
      "graph(%x.1 : Float(2, *), %n : int, %x.2, %dims : int[]):\n"
      " %y = aten::sub(%x.1, %x.2, %n)\n return (%y)",
      "sub.ir");
  const std::vector<InputInfo> inputs = graph.inputs();
  CHECK((inputs[0].name == "x" && inputs[0].full_name == "x.1" && inputs[2].name == "x.2"));
  CHECK((inputs[0].type.dtype() == DType::f32 && inputs[0].type.sizes() == Shape{2, -1}));
  CHECK((inputs[1].is_used && !inputs[3].is_used));
  CHECK(inputs[3].type.parse("[0, 1]").summary() == "[0, 1]");
  CHECK(inputs[3].type.convert(Tensor::of({4, 5})).summary() == "[4, 5]");
  CHECK_ERROR(inputs[1].type.parse("1 2"), "nothing more");
  CHECK_ERROR(inputs[1].type.convert(Tensor::of({0.5})), "is of type int, but was given 0.5");
  CHECK(contains(graph.input_error("n", "too large").what(), "sub.ir:1:27: error: too large"));

  const Scratch file("numbers.braze");
  graph.with_weights({{"n", 2}, {"dims", Tensor::of({0})}}).save(file.path);
  const Module saved = load(file.path);
  const std::map<std::string, Value> arguments{{"x", Tensor::of({10.})}, {"x.2", Tensor::of({1.})}};
  const auto inside = jit([&](Expr a, Expr b) { return saved(a, b); });
  CHECK(saved.call_named(arguments).at("y").tensor().item() == 8);
  CHECK(inside(arguments.at("x"), arguments.at("x.2")).item() == 8);
  CHECK_ERROR(grad(saved, {"n"}), "n is neither a parameter");
  saved.replace("n", 3);
  CHECK(saved.call_named(arguments).at("y").tensor().item() == 7);
  CHECK(inside(arguments.at("x"), arguments.at("x.2")).item() == 7);
  CHECK_ERROR(graph.with_weights({{"m", 2}}), "the graph has no input 'm'");
}

TEST_CASE("passes and stages run by name, and keep a graph's weights") {
  const Graph graph = load(FIXTURES "shared.pt").source().graph;
  const Tensor x = testing::random_tensor({3, 4});
  for (const PassInfo& pass : passes()) {
    CAPTURE(pass.name);
    const Graph after = graph.run_pass(pass.name, {x});
    CHECK_NOTHROW(testing::assert_close(Function(after)(x), Function(graph)(x)));
    CHECK(contains(after.text(), "aten::linear") == (!pass.is_stage || pass.name == "specialise"));
  }
  CHECK_ERROR(graph.run_pass("decompose"), "the argument 'x' is missing");
  CHECK_ERROR(pass_named("decompos"), "did you mean 'decompose'?");

  const Graph open = Graph::parse("graph(%a):\n %b = aten::neg(%a)\n %c = aten::sigmoid(%b)\n return (%c)");
  const Graph typed = open.with_input_types({{"a", ValueType(DType::f64, {2})}});
  CHECK(open.run_pass("functional-to-inplace").ops().back() == "aten::sigmoid");
  CHECK(typed.run_pass("functional-to-inplace").ops().back() == "aten::sigmoid_");

  const Scratch rules("neg.rules");
  std::ofstream(rules.path)
      << "graph(%a):\n%b = aten::neg(%a)\nreturn (%b)\n=>\ngraph(%a):\n%b = aten::abs(%a)\nreturn (%b)\n";
  CHECK(Rewriter().add_rule_file(rules.path).run(open).ops().front() == "aten::abs");
}

TEST_CASE("the files of a batch appear together, or not at all") {
  const Scratch state("batch.safetensors"), extra("batch.npz");
  const auto fill = [&](FileBatch& batch) {
    load(FIXTURES "counter.pt").save_state(batch, state.path);
    save_tensors(batch, extra.path, {{"a", Tensor::of({1})}, {"b", Tensor::of({2})}});
  };
  {
    FileBatch abandoned;
    fill(abandoned);
  }
  CHECK_FALSE((std::filesystem::exists(state.path) || std::filesystem::exists(extra.path)));
  FileBatch batch;
  fill(batch);
  batch.commit();
  CHECK(load_tensors(state.path).contains("total"));
  CHECK(load_tensor(extra.path, "b", Device::cpu()).item() == 2);
  CHECK(load_tensor_entries(FIXTURES "state/x.npz").unsupported.contains("label"));
  CHECK(tensor_file_paths(FIXTURES "state/tuned.safetensors.index.json").size() == 3);
  CHECK_ERROR(check_file_name("out.pt", FileContents::tensors), "does not write tensors as a .pt file");
}

TEST_CASE("a sealed copy keeps strides, and a write to it is seen") {
  std::vector<float> memory{1, 2, 3, 4};
  const Tensor filter = Tensor::wrap(memory.data(), {2, 2, 1, 1}, {.strides = {1, 2, 1, 1}}).sealed_copy();
  const auto f = jit([](Expr x, Expr w) { return op("conv2d", x, w); });
  const Tensor x = Tensor::full({1, 2, 1, 1}, 1);
  memory[0] = 100;
  CHECK(filter.strides()[1] == 2);
  CHECK(values(f(x, filter)) == Doubles{4, 6});
  filter.data<float>()[0] = 5;
  CHECK(values(f(x, filter)) == Doubles{8, 6});
}

TEST_CASE("the machine is reported") {
  const std::vector<Component> found = components(DeviceKind::cpu);
  CHECK((found.at(0).name == "LLVM" && found.at(0).found == has_compiler(DeviceKind::cpu)));
  CHECK_NOTHROW(load_compiler(DeviceKind::cpu));
  CHECK(std::ranges::count(components(DeviceKind::cuda), "NVRTC", &Component::name) == 1);
  CHECK(contains(disk_cache_summary().problem, "BRAZE_CACHE is off"));
}

}  // namespace
}  // namespace braze::test
