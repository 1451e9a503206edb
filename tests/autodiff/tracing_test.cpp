// Every tensor op, called by name from a traced lambda.

#include "api/access.h"
#include "runtime/exec/random.h"
#include "tests/autodiff/sample_arguments.h"

namespace braze::detail::test {
namespace {

/// The flattened results of `graph`, which draws the same random numbers every time.
Data seeded_run(const Graph& graph, const Data& arguments) {
  set_seed(1);
  return flatten(run(graph, arguments));
}

Data call_directly(const OpRow& row, const Data& arguments) {
  Graph graph;
  Node* node = graph.insert(row.name);
  for (const Datum& argument : arguments) node->add_input(graph.add_input(argument.type()));
  for (int i = 0; i < row.results; ++i) graph.add_output(node->add_output({}));
  return seeded_run(graph, arguments);
}

Data call_traced(const OpRow& row, const Data& arguments) {
  const auto traced =
      braze::jit([&](const std::vector<braze::Expr>& all) { return braze::apply_op(row.name, all); });
  const braze::Graph graph = traced.graph(api::to_value(Datum::list(arguments)));
  return seeded_run(*api::Access::inner(braze::Graph::parse(graph.text())).graph, flatten(arguments));
}

/// Whether the op accepted the sample in any range.
bool check_traced(const OpRow& row, std::string_view sample) {
  INFO("arguments: " << sample);
  for (const auto& range : ranges) {
    Data expected;
    try {
      expected = call_directly(row, parse_sample(sample, range));
    } catch (const Error&) {
      continue;
    }
    const Data got = call_traced(row, parse_sample(sample, range));
    REQUIRE(got.size() == expected.size());
    for (size_t i = 0; i < got.size(); ++i)
      CHECK(Tensor(got[i]).to_host().identical(Tensor(expected[i]).to_host()));
    return true;
  }
  return false;
}

TEST_CASE("every tensor op can be traced, printed and read back") {
  for (const OpRow& row : op_rows()) {
    // Two are traced only through braze::pointwise and braze::custom_gradient.
    if (!row.define || row.name == "braze::custom" || (row.name == "braze::with_gradient" && row.variadic))
      continue;
    INFO(row.name << row.signature);
    bool checked = false;
    for (const Sample& sample : samples)
      if (!checked && sample.op == row.name && calls(row, sample.arguments))
        checked = check_traced(row, sample.arguments);
    // A factory with no sample of its own may refuse the derived one.
    if (!checked) CHECK((check_traced(row, derived_sample(row)) || !takes_tensors(row)));
  }
}

}  // namespace
}  // namespace braze::detail::test
