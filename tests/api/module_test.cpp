#include <braze/tensor_files.h>
#include <braze/testing.h>

#include <algorithm>
#include <filesystem>

#include "tests/api/support.h"

namespace braze::test {
namespace {

constexpr const char* scaled = R"(
graph(%xs : Tensor[], %scale : float, %flip : bool):
  %a : Tensor, %b : Tensor = prim::ListUnpack(%xs)
  %p : Tensor = aten::mul(%a, %b)
  %q : Tensor = prim::If(%flip)
    block0():
      %n : Tensor = aten::neg(%p)
      -> (%n)
    block1():
      -> (%p)
  %y : Tensor = aten::mul(%q, %scale)
  %twice : float = aten::add(%scale, %scale)
  return (%y, %twice)
)";

TEST_CASE("a graph runs on its own, inside jit and inside grad") {
  const Function f(Graph::parse(scaled));
  const std::vector xs{Tensor::of({2.}), Tensor::of({3.})};
  const Value results = f(xs, 0.5, true);
  CHECK(results[0].tensor().item() == -3);
  CHECK(results[1].to_double() == 1);
  CHECK(f.output_names() == std::vector<std::string>{"y", "twice"});

  const auto g = jit([&](const Exprs& a, Expr scale, Expr flip) {
    const Expr both = f(a, scale, flip);
    return sum(both[0] + both[1]);
  });
  CHECK(g(xs, 0.5, true).item() == -2);
  CHECK(g(xs, 2.0, true).item() == -8);
  CHECK(g(xs, 2.0, false).item() == 16);
  CHECK(near(grad(g)(xs, 2.0, false)[0], {6}));
  CHECK(near(value_and_grad(f, {"xs"})(xs, 2.0, true)[1][1], {-4}));
  CHECK(near(jvp(f)(xs, 2.0, true, xs)[1][0], {-24}));
  CHECK_ERROR(f(xs), "takes 3 arguments (xs, scale, flip), but got 1");
}

TEST_CASE("a graph can be given a C++ signature, and inputs of one name are told apart") {
  const Function f(Graph::parse("graph(%x.1, %x.2):\n %y = aten::mul(%x.1, %x.2)\n return (%y)"));
  const Tensor two = Tensor::of({2.}), three = Tensor::of({3.});
  CHECK(Jit<Expr(Expr, Expr)>(f)(two, three).item() == 6);
  CHECK(grad(f, {0, 1})(two, three)[1].tensor().item() == 2);
}

TEST_CASE("control flow on data runs, but not inside jit") {
  const Function f(Graph::parse(R"(
graph(%x : Tensor):
  %c : bool = aten::Bool(%x)
  %y : Tensor = prim::If(%c)
    block0():
      %n : Tensor = aten::neg(%x)
      -> (%n)
    block1():
      -> (%x)
  return (%y))",
                                "branch.ir"));
  CHECK(f(Tensor::of({2.})).tensor().item() == -2);
  CHECK_ERROR(jit([&](Expr x) { return f(x); })(Tensor::of({2.})),
              "branch.ir:4:17: error: cannot call this graph inside");
}

TEST_CASE("captured tensors are saved as weights, and load as a module's state") {
  const Scratch file("model.braze"), text("model.ir"), state("state.safetensors");
  const Tensor w = Tensor::of({2., 3.}), x = Tensor::of({1., 10.});
  const Graph graph = jit([w](Expr a) { return sum(a * w); }, {.inputs = {"x"}}).graph(x);
  graph.save(file.path);
  CHECK_ERROR(graph.save(text.path), "cannot hold this graph's weights");

  const Module model = load(file.path);
  const std::string name = model.parameter_names().at(0);
  CHECK(model.input_names() == std::vector<std::string>{"x"});
  CHECK(model(x).tensor().item() == 32);
  const auto inside = jit([&](Expr a) { return model(a) + 1; });
  CHECK(inside(x).item() == 33);
  CHECK(near(grad(model, {name})(x), {1, 10}));
  CHECK(near(grad(jit(model), {name})(x), {1, 10}));
  CHECK(near(grad(model.functional())(model.parameters(), x)[0], {1, 10}));

  model.save_state(state.path);
  model.set(name, Tensor::of({1.f, 1.f}));
  CHECK(inside(x).item() == 12);
  model.load_state(state.path);
  CHECK(values(model.get(name)) == Doubles{2, 3});
  CHECK_ERROR(model.set(name, Tensor::zeros({3})), "is Double(2), and cannot be set to Float(3)");
  CHECK_ERROR(model.get("bias"), "has no parameter, buffer or attribute 'bias'");
  CHECK_ERROR(model.method("other"), "has no method 'other'; it has: forward");

  jit([](Expr a) { return -a; }).graph(x).save(text.path);
  CHECK(values(load(text.path)(x)) == Doubles{-1, -10});
  CHECK_ERROR(load(text.path).load_state(state.path), "the module has no parameter or buffer");
  CHECK_ERROR(load(text.path + ".missing"), "model.ir.missing");
}

Module fixture(const std::string& name) { return load(FIXTURES + name); }

TEST_CASE("an archive's state is read, set, saved and trained by name") {
  const Tensor x = testing::random_tensor({3, 4});
  const Module scripted = fixture("shared.pt");
  const Tensor expected = scripted(x);
  for (const char* name : {"shared.traced.pt", "shared.pt2"}) {
    INFO(name);
    const Module model = fixture(name);
    const auto inside = jit([&](Expr a) { return model(a); });
    CHECK_NOTHROW(testing::assert_close(inside(x), expected));
    CHECK(model.get("b.weight").data() == model.get("a.weight").data());
    CHECK(std::ranges::count(model.buffer_names(), "mask") == 1);

    const Scratch state("state.safetensors"), saved("model.braze");
    model.save_state(state.path);
    model.set("b.bias", Tensor::full({4}, 3));
    CHECK_THROWS_AS(testing::assert_close(inside(x), expected), testing::Failure);
    CHECK_NOTHROW(testing::assert_close(inside(x), model(x)));
    model.load_state(state.path);
    model.graph(x).save(saved.path);
    CHECK_NOTHROW(testing::assert_close(load(saved.path)(x), expected));
  }

  const std::vector<std::string> names = scripted.parameter_names();
  const size_t bias = std::ranges::find(names, "a.bias") - names.begin();
  const Value by_name = vjp(scripted, {"a.bias"})(x, x)[1];
  CHECK(std::ranges::count(values(by_name), 0) == 0);
  CHECK_NOTHROW(
      testing::assert_close(vjp(scripted.functional())(scripted.parameters(), x, x)[1][bias], by_name));
  CHECK_ERROR(scripted.get("a.bais"), "did you mean 'a.bias'");
}

TEST_CASE("a pullback notices that a weight which it needs has been set") {
  const Module model = fixture("shared.pt2");
  const Tensor x = testing::random_tensor({3, 4});
  const Pullback stale = pullback([&](Expr a) { return model(a); })(x).second;
  CHECK_NOTHROW(stale(x));
  model.set("a.weight", Tensor::zeros({4, 4}));
  CHECK_ERROR(stale(x), "written to since the forward call");
}

TEST_CASE("an archive's buffers and attributes persist between calls") {
  const Module model = fixture("counter.pt");
  const Tensor x = Tensor::of({1.f, 2.f});
  CHECK(values(model(x)[0]) == Doubles{2, 4});
  CHECK(values(model(x)[0]) == Doubles{6, 12});
  CHECK(values(model.get("total")) == Doubles{2, 4});
  CHECK(model.attributes().at("calls").to_int() == 2);
  CHECK(model.extra_files().at("cutoff.txt") == "5.0\n");
  const Function count = model.method("count");
  CHECK(count().to_int() == 23);

  const auto inside = jit([&](Expr a) { return a * count.trace({}); });
  CHECK(values(inside(x)) == Doubles{23, 46});
  model(x);
  CHECK(values(inside(x)) == Doubles{34, 68});
  CHECK_ERROR(jit([&](Expr a) { return model(a)[0]; })(x), "so it cannot be called inside jit or grad");
}

const std::string state_folder = FIXTURES "state/";

TEST_CASE("a saved state continues a model in another, and takes one back") {
  const Scratch first("first.safetensors"), later("later.npz");
  const Module model = fixture("state/stream.pt"), other = fixture("state/stream.pt");
  model.save_state(first.path);
  CHECK(values(model(Tensor::of({1.f, 2.f}))) == Doubles{5, 18});
  model.save_state(later.path);
  CHECK(other.load_state(later.path).empty());
  CHECK(values(other(Tensor::of({2.f, 4.f}))) == Doubles{42, 71});
  CHECK(values(other(Tensor::of({3.f, 6.f}))) == Doubles{76, 118});
  other.load_state(first.path);
  CHECK(values(other(Tensor::of({1.f, 2.f}))) == Doubles{5, 18});

  // A state_dict has no attributes, and nor had the state files of the first release.
  const std::map<std::string, Tensor> saved = load_tensors(later.path);
  save_tensors(later.path,
               {{"gain", saved.at("gain")}, {"total", saved.at("total")}, {"grown", saved.at("grown")}});
  CHECK(other.load_state(later.path).empty());
  save_tensors(later.path, {{"gain", saved.at("gain")}, {"grown", saved.at("grown")}});
  CHECK_ERROR(other.load_state(later.path), "there is no entry for total");
}

TEST_CASE("a state loads whole or not at all") {
  const Module model = fixture(GENERATE("state/network.traced.pt", "state/network.pt2"));
  const Tensor x = testing::random_tensor({3, 2});
  const auto energy = [&] { return model(x).flatten().back().tensor().clone(); };
  const Tensor before = energy();
  const std::string one = state_folder + "tuned-1.safetensors", two = state_folder + "tuned-2.safetensors";
  CHECK_ERROR(model.load_state(one), "there is no entry for block.0.");

  const Scratch bad("bad.safetensors");
  const std::string malformed = R"({"a.weight": {"tensor": "absent"}})";
  const std::vector<uint8_t> description(malformed.begin(), malformed.end());
  for (const auto& [name, tensor, complaint] :
       {std::tuple("shift", Tensor::zeros({3}), "cannot be set to Float(3)"),
        {"b.weight", Tensor::zeros({2, 2}), "tied to another entry"},
        {"module.shift", Tensor::zeros({2}), "must be without 'module.'"},
        {"braze.values", Tensor::wrap(description), "there is no entry for absent"}}) {
    std::map<std::string, Tensor> entries = load_tensors(state_folder + "tuned.pth");
    entries.insert_or_assign(name, tensor);
    save_tensors(bad.path, entries);
    CHECK_ERROR(model.load_state(bad.path), complaint);
  }
  CHECK(values(energy()) == values(before));

  CHECK(model.load_state_shards({one, two}, {.allow_missing = true}) == std::vector<std::string>{"table"});
  CHECK(values(energy()) != values(before));
  CHECK(values(model.get("b.weight")) == values(load_tensors(one).at("a.weight")));
  CHECK(std::ranges::count(model.load_state(two, {.allow_missing = true}), "a.bias") == 1);
}

TEST_CASE("a state is not saved over its model") {
  const Scratch copy("model");
  std::filesystem::copy_file(FIXTURES "counter.pt", copy.path);
  CHECK_ERROR(load(copy.path).save_state(copy.path), "would overwrite the model's own file");
  CHECK(load(copy.path).parameter_names().size() == 1);
}

TEST_CASE("eval and train reach every submodule, and functions that were traced before") {
  const Module model = fixture("state/network.pt");
  const Tensor x = testing::random_tensor({3, 2});
  const auto inside = jit([&](Expr a) { return model(a)[1][1]; });
  CHECK(values(inside(x)) == Doubles(6, 0));  // Its dropout drops everything.
  CHECK(std::ranges::count(values(model.eval()(x)[1][1]), 0) == 0);
  CHECK(std::ranges::count(values(inside(x)), 0) == 0);
  model.train();
  CHECK(values(inside(x)) == Doubles(6, 0));
  CHECK_ERROR(fixture("state/network.traced.pt").train(), "was traced in evaluation mode");
  CHECK_ERROR(fixture("state/network.pt2").eval(), "before exporting it");
}

TEST_CASE("training leaves alone a parameter that requires no gradient") {
  const Module model = fixture(GENERATE("state/network.traced.pt", "state/network.pt2"));
  const Function forward = model.functional();
  const bool has_keys = model(Tensor::zeros({3, 2}))[0].kind() == Value::Kind::tuple;
  const auto loss = [&](const Exprs& parameters, Expr a) {
    const Expr first = forward(parameters, a)[0];
    return square(has_keys ? first[1] : first);
  };
  const auto step = jit([&](Exprs parameters, Expr a) {
    const Exprs gradients = grad(loss)(parameters, a);
    for (size_t i = 0; i < parameters.size(); ++i) parameters[i] -= 0.01 * gradients[i];
  });
  const Tensor x = testing::random_tensor({3, 2});
  const Doubles frozen = values(model.get("a.bias")), free = values(model.get("b.bias"));
  CHECK_FALSE(model.requires_grad("a.bias"));
  CHECK(model.requires_grad("b.weight"));
  step(model.parameters(), x);
  CHECK(values(model.get("a.bias")) == frozen);
  CHECK(values(model.get("b.bias")) != free);
  model.set_requires_grad("a.bias", true);
  step(model.parameters(), x);
  CHECK(values(model.get("a.bias")) != frozen);
  CHECK_ERROR(model.requires_grad("shift"), "shift is not a parameter");
}

TEST_CASE("a saved graph remembers which of its weights are trained") {
  const Module model = fixture("state/network.traced.pt");
  const Tensor x = Tensor::zeros({3, 2});
  const Scratch file("trained.braze");
  model.graph(x).save(file.path);
  const Module first = load(file.path);
  SECTION("saved from a module") {}
  SECTION("saved again") { first.graph(x).save(file.path); }
  SECTION("saved from a trace of the module") {
    jit([&](Expr a) { return model(a)[1][1]; }).graph(x).save(file.path);
  }
  SECTION("saved from a trace of the graph") {
    jit([&](Expr a) { return first(a)[1][1]; }).graph(x).save(file.path);
  }
  const Module saved = load(file.path);
  CHECK(saved.requires_grad("b.bias"));
  CHECK_FALSE(saved.requires_grad("a.bias"));
  CHECK_FALSE(saved.requires_grad("table"));
  saved.set_requires_grad("a.bias", true);
  saved.graph(x).save(file.path);
  CHECK(load(file.path).requires_grad("a.bias"));
}

TEST_CASE("files of tensors are read as their contents say, and written as their names do") {
  const std::map<std::string, Tensor> saved = load_tensors(state_folder + "layouts.pth");
  CHECK(values(saved.at("part.columns")) == Doubles{1, 5, 9, 2, 6, 10});
  CHECK(values(saved.at("part.mask")) == Doubles{0, 0, 1, 0, 0, 1, 0, 1, 1, 0, 1, 1});
  CHECK(saved.at("weight").dtype() == DType::bf16);
  CHECK_ERROR(load_tensors(state_folder + "x.npz"), "the entry 'label' has the dtype <U7");

  const Scratch npz("tensors.npz"), npy("tensor.npy");
  save_tensors(npz.path, {{"a/b", saved.at("part.columns")}, {"empty", Tensor::zeros({0, 2})}});
  CHECK(values(load_tensors(npz.path).at("a/b")) == values(saved.at("part.columns")));
  CHECK_ERROR(load_tensor(npz.path), "expected one tensor, but the file holds 2");
  CHECK_ERROR(save_tensors(npz.path, saved), "cannot hold BFloat16");
  CHECK(load_tensors(npz.path).size() == 2);
  save_tensors(npz.path, {});
  CHECK(load_tensors(npz.path).empty());
  save_tensors(npy.path, {{"any", Tensor::of({1, 2})}});
  CHECK(values(load_tensor(npy.path)) == Doubles{1, 2});
  CHECK_ERROR(load_tensors(npy.path), "a tensor without a name");
}

TEST_CASE("a default dtype reaches a model that records none") {
  const Tensor x = testing::random_tensor({3, 4});
  CHECK(load(FIXTURES "shared.pt", {}, {.default_dtype = DType::f64})(x).tensor().dtype() == DType::f64);
  CHECK(jit(fixture("shared.pt"), {.default_dtype = DType::f64})(x).tensor().dtype() == DType::f64);
  CHECK(jit(fixture("shared.pt2"), {.default_dtype = DType::f64})(x).tensor().dtype() == DType::f32);
}

TEST_CASE("a model that takes gradients itself can be traced and differentiated") {
  const Module model = fixture("burgers.pt");
  const Tensor x = testing::random_tensor({5, 1}), t = testing::random_tensor({5, 1}, DType::f32, 1);
  CHECK_NOTHROW(testing::assert_close(jit([&](Expr a, Expr b) { return model(a, b); })(x, t), model(x, t)));

  std::vector<Tensor> wide;
  for (const Tensor& parameter : model.parameters()) wide.push_back(parameter.to(DType::f64));
  const auto residual = [forward = model.functional()](const Exprs& w, Expr a, Expr b) {
    return forward(w, a, b);
  };
  CHECK_NOTHROW(testing::gradcheck(residual, {wide, x.to(DType::f64), t.to(DType::f64)}));
  const Value gradient = vjp(model, {"net.2.bias"})(x, t, Tensor::full({5, 1}, 1))[1];
  CHECK(gradient.tensor().item() != 0);
}

TEST_CASE("arguments with defaults may be left out") {
  const Module model = fixture("language.pt");
  const Tensor x = testing::random_tensor({3, 4});
  CHECK(model.input_names() == std::vector<std::string>{"x", "mask", "last"});
  CHECK_NOTHROW(testing::assert_close(model(x), model(x, std::nullopt, 3)));
  CHECK_NOTHROW(
      testing::assert_close(model.call_named({{"x", x}, {"last", 2}}).at(model.output_names().at(0)),
                            model(x, std::nullopt, 2)[0]));
  CHECK_NOTHROW(testing::assert_close(jit([&](Expr a) { return model(a)[0]; })(x), model(x)[0]));
}

TEST_CASE("each public check can pass and can fail") {
  using namespace testing;
  const Tensor x = random_tensor({3, 4}, DType::f64);
  const auto twice = [](Expr a) { return a * 2; };
  const auto thrice = [](Expr a) { return a * 3; };
  CHECK_NOTHROW(assert_close(x, x.clone()));
  CHECK_THROWS_AS(assert_close(x, jit(twice)(x)), Failure);
  CHECK_NOTHROW(assert_equivalent(twice, "graph(%x):\n %y = aten::add(%x, %x)\n return (%y)", {x}));
  CHECK_THROWS_AS(assert_equivalent(twice, thrice, {x}), Failure);
  CHECK_NOTHROW(check_trace(twice, {x}));
  CHECK_THROWS_AS(check_trace(twice, {x}, {.reference = thrice}), Failure);
  CHECK_NOTHROW(gradcheck(twice, {x}));
  CHECK_THROWS_AS(gradcheck(custom_gradient(twice, [](Expr, Expr, Expr g) { return g; }), {x}), Failure);
  const auto two_ops = [](Expr a) { return exp(-a); };
  CHECK_NOTHROW(assert_kernels(two_ops, {x}, 1));
  CHECK_THROWS_AS(assert_kernels(jit(two_ops, {.fuse = false}), {x}, 1), Failure);
  const Graph graph = jit(two_ops).graph(x);
  CHECK_NOTHROW(FileCheck().check("aten::neg").check_next("aten::exp").check_not("aten::").run(graph));
  CHECK_THROWS_AS(FileCheck::parse("# CHECK: aten::log").run(graph), Failure);
}

TEST_CASE("a named pass gives a new graph") {
  const Tensor x = Tensor::zeros({2});
  const Graph graph = jit([](Expr a, Expr b) { return relu(a + b); }).graph(x, x);
  CHECK(graph.run_pass("fuse-add-relu").ops().back() == "aten::_add_relu");
  std::vector<std::string> ops = graph.ops();
  std::erase(ops, "braze::guard");
  CHECK(ops == std::vector<std::string>{"aten::add", "aten::relu"});
  CHECK_ERROR(graph.run_pass("fuse-add-rel"), "fuse-add-relu");
}

}  // namespace
}  // namespace braze::test
