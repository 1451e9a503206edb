#include "ir/graph/assumptions.h"

#include <algorithm>

namespace braze::detail {
namespace {

bool has_value(const Datum& argument, const Datum& value) {
  if (!value.is_number()) return argument.kind() == Kind::string && argument.string() == value.string();
  if (argument.is_number()) return argument.number().identical(value.number());
  return argument.is_tensor() && argument.tensor()->type().numel() == 1 &&
         argument.tensor()->item().identical(value.number());
}

bool steps_alike(const TensorType& given, const Shape& strides) {
  if (strides.size() != given.rank()) return false;
  for (int64_t d = 0; d < given.rank(); ++d)
    if (given.numel() > 0 && given.sizes[d] > 1 && strides[d] != given.strides[d]) return false;
  return true;
}

}  // namespace

std::optional<Assumption::Part> Assumption::broken_by(const Datum& argument) const {
  if (value) return has_value(argument, *value) ? std::nullopt : std::optional(Part::value);
  if (type.kind == Kind::number ? !argument.is_number() : argument.kind() != type.kind) return Part::kind;
  if (!type.is_tensor()) return std::nullopt;
  const TensorType &given = argument.tensor()->type(), &wanted = type.tensor;
  const auto fits = [](int64_t size, int64_t pattern) {
    return pattern == Type::unknown_size || pattern == size;
  };
  if (type.has_dtype && given.dtype != wanted.dtype) return Part::dtype;
  if (type.has_rank && !std::ranges::equal(given.sizes, wanted.sizes, fits)) return Part::sizes;
  if (type.has_strides && given.strides != wanted.strides &&
      (has_exact_strides || !steps_alike(given, wanted.strides)))
    return Part::strides;
  return std::nullopt;
}

}  // namespace braze::detail
