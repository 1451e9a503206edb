#include "ir/base/datum.h"

namespace braze::detail {
namespace {

std::vector<Datum> refill(const std::vector<Datum>& pattern, const std::vector<Datum>& leaves, size_t& next) {
  std::vector<Datum> data;
  data.reserve(pattern.size());
  for (const Datum& datum : pattern) {
    if (!datum.is_sequence())
      data.push_back(leaves.at(next++));
    else if (datum.kind() == Kind::tuple)
      data.push_back(Datum::tuple(refill(datum.items(), leaves, next)));
    else
      data.push_back(Datum::list(refill(datum.items(), leaves, next)));
  }
  return data;
}

Type type_of(const Datum& datum, int depth) {
  check_depth(depth);
  if (datum.is_tensor()) return datum.tensor()->type();
  if (!datum.is_sequence()) {
    Type type(datum.kind());
    if (datum.function()) type.name = "Function";
    return type;
  }
  if (datum.kind() == Kind::tuple) {
    std::vector<Type> elements;
    for (const Datum& item : datum.items()) elements.push_back(type_of(item, depth + 1));
    return Type::tuple_of(std::move(elements));
  }
  if (datum.items().empty()) return Type::list_of(Kind::unknown);
  const Datum& first = datum.items().front();
  return Type::list_of(first.is_tensor() ? Type(Kind::tensor) : type_of(first, depth + 1));
}

}  // namespace

Datum Datum::list(std::vector<Datum> items) {
  Datum datum;
  datum.value_ = std::make_shared<Sequence>(Sequence{false, std::move(items)});
  return datum;
}

Datum Datum::tuple(std::vector<Datum> items) {
  Datum datum;
  datum.value_ = std::make_shared<Sequence>(Sequence{true, std::move(items)});
  return datum;
}

Datum Datum::ints(const Shape& values) {
  std::vector<Datum> items;
  items.reserve(values.size());
  for (const int64_t value : values) items.emplace_back(Scalar(value));
  return list(std::move(items));
}

Kind Datum::kind() const {
  if (is_tensor()) return Kind::tensor;
  if (is_none()) return Kind::none;
  if (is_sequence()) return std::get<std::shared_ptr<Sequence>>(value_)->is_tuple ? Kind::tuple : Kind::list;
  if (!is_number()) return function() ? Kind::opaque : Kind::string;
  const DType dtype = number().dtype();
  return dtype == DType::boolean ? Kind::boolean : dtype == DType::i64 ? Kind::integer : Kind::real;
}

Scalar Datum::number() const {
  if (!is_number()) refuse("a number");
  return std::get<Scalar>(value_);
}

const std::string& Datum::string() const {
  if (kind() != Kind::string) refuse("a string");
  return std::get<std::string>(value_);
}

void Datum::refuse(const char* wanted) const { fail("expected {}, but got {}", wanted, to_string(type())); }

std::vector<Datum>& Datum::items() const {
  if (!is_sequence()) refuse("a list or a tuple");
  return std::get<std::shared_ptr<Sequence>>(value_)->items;
}

Type Datum::type() const { return type_of(*this, 0); }

int64_t count_items(std::span<const Datum> data) {
  int64_t count = 0;
  walk(data, [&](const Datum&) {
    if (++count > limits::list_items)
      fail("cannot make a list of more than {} elements, with those of the lists in it", limits::list_items);
  });
  return count;
}

std::vector<Datum> flatten(const std::vector<Datum>& data) {
  std::vector<Datum> leaves;
  leaves.reserve(data.size());
  walk(data, [&](const Datum& datum) {
    if (!datum.is_sequence()) leaves.push_back(datum);
  });
  return leaves;
}

std::vector<Datum> unflatten(const std::vector<Datum>& pattern, const std::vector<Datum>& leaves) {
  size_t next = 0;
  return refill(pattern, leaves, next);
}

}  // namespace braze::detail
