// Seeded random programs on every back end, against the reference evaluator.
// BRAZE_RANDOM_PROGRAMS sets how many, and BRAZE_RANDOM_SEED the first seed.

#include <cstdlib>
#include <numeric>
#include <random>

#include "fuser/passes/registry.h"
#include "ir/graph/guard.h"
#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "runtime/compile/write_out.h"
#include "runtime/reference/evaluator.h"
#include "tests/device/random_program.h"
#include "tests/support/catch.h"

namespace braze::detail::test {
namespace {

uint64_t setting(const char* name, uint64_t fallback) {
  const char* value = std::getenv(name);
  return value ? std::strtoull(value, nullptr, 10) : fallback;
}

/// The largest error of the evaluator's own results, or gradients, against its run in float64.
double rounding_error(const RandomProgram& program, const Graph& graph, bool of_gradients) {
  Data cotangents;  // The check's own, since the error depends on them.
  const auto run = [&](bool widened) {
    Data arguments = program.arguments(widened);
    std::vector<int> wrt(arguments.size());
    std::iota(wrt.begin(), wrt.end(), 0);
    Data found = interpret(graph, arguments).results;
    if (!of_gradients) return flatten({Datum::tuple(found), Datum::tuple(arguments)});
    if (!widened) cotangents = testing::random_cotangents(found);
    for (size_t i = 0; widened && i < found.size(); ++i)
      if (cotangents[i].is_tensor())
        cotangents[i] =
            interpret(*script("%w, %like", "return type_as(w, like)"), {cotangents[i], found[i]}).results[0];
    return interpret_with_gradients(graph, program.arguments(widened), wrt,
                                    testing::copy_arguments(cotangents))
        .gradients;
  };
  const Data narrow = run(false), wide = run(true);
  double largest = 0;
  for (size_t i = 0; i < narrow.size(); ++i) {
    const Tensor widened(interpret(*script("%x", "return to(x, f64)"), {narrow[i]}).results[0]);
    largest =
        std::max(largest, compare(widened.to_host(), Tensor(wide[i]).to_host(), {0, true}).largest_error);
  }
  return largest;
}

testing::TraceCheck check_for(const RandomProgram& program, const Graph& graph, Device& device) {
  testing::TraceCheck check{.tolerance = {0}, .gradients = program.is_differentiable, .devices = {&device}};
  check.options.fuse = program.seed % 16 != 0;
  // Gradients divide among ties and add in no set order, so they are not exact even where values are.
  check.gradient_tolerance = {program.has_halves ? 0.1 : 1e-4, true};
  if (program.is_exact) return check;
  // A back end may err a few times as much as the evaluator does, since it adds in another order.
  const DType dtype = program.inputs[0].type.dtype;
  const double unit = dtype == DType::f64 ? 1e-11 : dtype == DType::f32 ? 1e-5 : 1e-2;
  check.tolerance = {unit + 8 * rounding_error(program, graph, false), true};
  if (check.gradients) check.gradient_tolerance = {4 * unit + 8 * rounding_error(program, graph, true), true};
  return check;
}

/// Some programs first go through the named passes in random order, or are printed after a stage.
std::unique_ptr<Graph> transformed(const RandomProgram& program, const Graph& original) {
  std::unique_ptr<Graph> graph = copy_graph(original);
  std::mt19937_64 random(program.seed);
  if (program.seed % 4 == 1)
    for (int i = 0; i < 6; ++i) named_passes()[random() % named_passes().size()].run(*graph);
  const bool is_flat = program.is_differentiable && program.text().find("Loop") == std::string::npos;
  if (program.seed % 4 == 2 && is_flat)
    graph = lower_through(static_cast<Stage>(random() % static_cast<int>(Stage::schedule)), *graph,
                          program.arguments());
  return parse_graph(to_string(*graph));
}

/// Empty if all is well.
std::string complaint(const RandomProgram& program, Device& device) {
  try {
    const std::unique_ptr<Graph> original = parse_graph(program.text());
    testing::TraceCheck check = check_for(program, *original, device);
    check.reference = original.get();
    const std::unique_ptr<Graph> graph = transformed(program, *original);
    check.gradients &= allows_gradients(*graph);
    testing::check_trace(*graph, program.arguments(), check);
    return {};
  } catch (const std::exception& error) {
    return error.what();
  }
}

TEST_CASE("random programs match the reference evaluator", "[random]") {
  for (Device* device : devices()) {
    const uint64_t first = setting("BRAZE_RANDOM_SEED", 0);
    for (uint64_t n = 0; n < setting("BRAZE_RANDOM_PROGRAMS", device->is_host() ? 1000 : 100); ++n) {
      const RandomProgram program = draw_program(first + n);
      INFO("seed " << program.seed << "\n" << program.text());  // In case it crashes.
      std::string found = complaint(program, *device);
      if (!found.empty()) {
        const RandomProgram least =
            shrink(program, [&](const RandomProgram& p) { return !complaint(p, *device).empty(); });
        found = fmt::format("seed {}: {}\n{}", program.seed, complaint(least, *device), least.text());
        FAIL_CHECK(found);
      } else {
        SUCCEED();
      }
    }
  }
}

TEST_CASE("an exact gradient passes where the evaluator's cancels to a rounding error", "[host]") {
  CHECK(complaint(draw_program(6026958), cpu_device()) == "");
}

TEST_CASE("shrinking keeps what makes a program fail, and little else", "[host]") {
  const auto has_cat = [](const RandomProgram& program) {
    return program.text().find("aten::cat") != std::string::npos;
  };
  size_t before = 0, after = 0;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    const RandomProgram program = draw_program(seed);
    if (!has_cat(program)) continue;
    const RandomProgram least = shrink(program, has_cat);
    CHECK(has_cat(least));
    CHECK_NOTHROW(parse_graph(least.text()));
    before += program.statements.size();
    after += least.statements.size();
  }
  CHECK(2 * after < before);
}

}  // namespace
}  // namespace braze::detail::test
