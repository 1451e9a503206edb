// Exported programs that PyTorch wrote (see make_export_fixtures.py): older files, guards and dtypes.

#include "api/module/model.h"
#include "formats/tensor_file.h"
#include "runtime/reference/evaluator.h"
#include "tests/models/call_method.h"
#include "tests/support/catch.h"
#include "tests/support/checks.h"

namespace braze::detail {
namespace {

Model exported(const std::string& name, Device& device = cpu_device(), const Options& options = {}) {
  return Model(open_archive(FIXTURES + name), device, options);
}

Datum zeros_of(const Shape& sizes) { return Tensor::from_host(HostTensor(DType::f32, sizes)); }

/// Compares dtypes and values with PyTorch's, on every device and in the evaluator.
void check_export(const std::string& name, double tolerance, const Options& options = {}) {
  CAPTURE(name);
  const std::string stem = FIXTURES + name.substr(0, name.find('.'));
  const NamedTensors inputs = load_tensor_file(stem + ".inputs.safetensors").tensors,
                     expected = load_tensor_file(stem + ".safetensors").tensors;
  const auto arguments_on = [&](Device& device) {
    std::vector<Datum> arguments;
    for (const auto& [input, tensor] : inputs) arguments.push_back(Tensor::from_host(tensor, device));
    return arguments;
  };
  const auto check = [&](const std::vector<Datum>& results) {
    int count = 0;
    for (const Datum& leaf : flatten(results))
      testing::assert_close(leaf, Tensor::from_host(expected.at(fmt::format("out{}", count++))), {tolerance});
    CHECK_FALSE(expected.contains(fmt::format("out{}", count)));
  };
  for (Device* device : testing::devices_present())
    check(call_method(exported(name, *device, options), "forward", arguments_on(*device)));
  Model model = exported(name, cpu_device(), options);
  const auto entry = model.entry("forward");
  check(interpret(*entry->method.graph, model.with_state(*entry, arguments_on(cpu_device()))).results);
}

TEST_CASE("programs that PyTorch 2.6 to 2.8 exported run, with their state") {
  const int version = GENERATE(26, 27, 28);
  const std::string name = fmt::format("whole.torch{}{}.pt2", version, GENERATE("", ".functional"));
  check_export(name, 1e-5);

  CAPTURE(name);
  Model model = exported(name);
  const auto member = [&](const std::string& key) { return model.archive().members[model.find(key)]; };
  CHECK(model.find("b.weight") == model.find("a.weight"));
  CHECK((member("a.bias").role == Role::parameter && member("a.bias").requires_grad));
  CHECK((member("calls").role == Role::buffer && member("calls").persistent == true));
  CHECK((member("shift").role == Role::buffer && member("shift").persistent == false));
  CHECK(member("table").role == Role::constant);
  CHECK(model.archive().extra_files == std::map<std::string, std::string>{{"cutoff.txt", "5.0"}});

  call_method(model, "forward", {zeros_of({3, 4}), zeros_of({6})});
  testing::assert_close(model.peek(model.find("calls")), testing::tensor_of({1}, {2}));
  CHECK_THROWS_WITH(call_method(model, "forward", {zeros_of({9, 4}), zeros_of({18})}), mentions("at most 8"));
  CHECK_THROWS_WITH(call_method(model, "forward", {zeros_of({3, 4}), zeros_of({8})}), mentions("2 * n + 0"));
}

TEST_CASE("guards find their arguments in every kind of container, and after a strict export") {
  Model model = exported(GENERATE("nested.pt2", "nested.strict.pt2"));
  const std::vector<Datum> even(8, zeros_of({4}));
  CHECK_NOTHROW(call_method(model, "forward", even));
  for (size_t position = 0; position < even.size(); ++position) {
    CAPTURE(position);
    std::vector<Datum> arguments = even;
    arguments[position] = zeros_of({5});
    if (position == 0 || position == 3 || position == 5)
      CHECK_NOTHROW(call_method(model, "forward", arguments));
    else
      CHECK_THROWS_WITH(call_method(model, "forward", arguments), mentions("exported on the assumption"));
  }
}

TEST_CASE("an exported program has the dtypes that it records") {
  check_export("default_double.pt2", 1e-15);
  check_export("default_half.pt2", 1e-3);
  check_export("autocast.functional.pt2", 1e-2);
  CHECK_THROWS_WITH(call_method(exported("autocast.pt2"), "forward", {zeros_of({2, 2})}),
                    mentions("autocast is not supported") && mentions("run_decompositions"));
  CHECK_THROWS_WITH(call_method(exported("autocast.outside.pt2"), "forward", {zeros_of({2, 2})}),
                    mentions("export recorded the dtype BFloat16"));
}

TEST_CASE("a decomposed determinant runs") { check_export("volume.functional.pt2", 1e-5); }

TEST_CASE("an exported program compares in the default dtype that it shows, or else in the option's") {
  check_export("threshold_shown.pt2", 0);
  Options options;
  options.default_dtype = DType::f32;
  check_export("threshold_shown.pt2", 0, options);
  options.default_dtype = DType::f64;
  check_export("threshold_hidden.pt2", 0, options);
}

}  // namespace
}  // namespace braze::detail
