#include "api/trace/default_dtype.h"

#include <algorithm>
#include <utility>

#include "api/trace/trace.h"
#include "ir/ops/default_dtype.h"
#include "ir/ops/expansion.h"
#include "ir/text/printer.h"

namespace braze::detail::api {

DefaultDType DefaultDType::inside(std::optional<DType> option, std::span<const Datum> arguments) const {
  if (is_chosen) return *this;
  if (option) return {*option, true};
  if (std::ranges::none_of(arguments, is_floating_tensor)) return *this;
  const auto is_narrower = [](const Datum& argument) {
    return is_floating_tensor(argument) && argument.tensor()->type().dtype != DType::f64;
  };
  return {std::ranges::any_of(arguments, is_narrower) ? DType::f32 : DType::f64};
}

DefaultDTypeScope::DefaultDTypeScope(DefaultDType inner)
    : current_(Trace::current().default_dtype()), outer_(std::exchange(current_, inner)) {}

DefaultDTypeScope::DefaultDTypeScope(std::optional<DType> option)
    : DefaultDTypeScope(Trace::current().default_dtype().inside(option)) {}

DefaultDTypeScope::~DefaultDTypeScope() { current_ = outer_; }

bool depends_on_default_dtype(Node& node, const Overload& overload, std::span<const Datum> arguments) {
  // A floating operand decides the dtype.
  if (std::ranges::any_of(flatten({arguments.begin(), arguments.end()}), is_floating_tensor)) return false;
  const std::string as_float = to_string(Expansion(node, overload, arguments).graph);
  auto unmarked = node.attributes;
  set_default_dtype(node, DType::f64);
  const bool differs = to_string(Expansion(node, overload, arguments).graph) != as_float;
  node.attributes = std::move(unmarked);
  return differs;
}

}  // namespace braze::detail::api
