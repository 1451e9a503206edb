#include "api/trace/variables.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace braze::detail::api {
namespace {

Variable find_variable(const Callable& base, const Input& input, const Location& location) {
  const std::vector<std::string>& names = base.inputs;
  if (input.name.empty()) {
    if (input.position < 0 || input.position >= std::ssize(names))
      fail_at(location, "cannot differentiate with respect to argument {} of a function that takes {}",
              input.position, names.size());
    return {input.position, names[input.position]};
  }
  if (const auto found = std::ranges::find(names, input.name); found != names.end())
    return {static_cast<int>(found - names.begin()), input.name};
  if (!base.member(input.name))
    fail_at(location, "{} is neither a parameter nor one of the inputs ({})", input.name,
            fmt::join(names, ", "));
  return {-1, input.name};
}

}  // namespace

std::vector<Variable> find_variables(const Callable& base, const std::vector<Input>& wrt,
                                     const Location& location) {
  if (wrt.empty()) fail_at(location, "there is nothing to differentiate with respect to");
  std::vector<Variable> variables;
  for (const Input& input : wrt) {
    const Variable variable = find_variable(base, input, location);
    if (std::ranges::count(variables, variable) > 0) fail_at(location, "{} is named twice", variable.name);
    variables.push_back(variable);
  }
  return variables;
}

void require_floating(const Variable& variable, const Datum& value, const Location& location) {
  for (const Datum& leaf : flatten({value}))
    if (!is_floating_tensor(leaf))
      fail_at(location, "{} is {}, and only floating tensors have gradients", variable.name,
              describe_type(leaf));
}

std::string describe_type(const Datum& datum) {
  return datum.is_tensor() ? to_string(datum.tensor()->type()) : to_string(datum.type());
}

}  // namespace braze::detail::api
