#include <braze/value.h>

#include <algorithm>

#include "api/access.h"
#include "ir/ops/host_objects.h"

namespace braze {
namespace {

std::string_view describe(Value::Kind kind) {
  switch (kind) {
    case Value::Kind::none: return "None";
    case Value::Kind::boolean: return "a bool";
    case Value::Kind::integer: return "an int";
    case Value::Kind::real: return "a float";
    case Value::Kind::string: return "a string";
    case Value::Kind::tensor: return "a tensor";
    case Value::Kind::list: return "a list";
    case Value::Kind::tuple: return "a tuple";
  }
  return {};
}

void expect(bool holds, std::string_view wanted, Value::Kind kind) {
  if (!holds) detail::fail("expected {}, but this value is {}", wanted, describe(kind));
}

}  // namespace

Value Value::tuple(std::vector<Value> items) {
  Value value;
  value.kind_ = Kind::tuple;
  value.items_ = std::move(items);
  return value;
}

const Tensor& Value::tensor() const& {
  expect(kind_ == Kind::tensor, "a tensor", kind_);
  return tensor_;
}

bool Value::to_bool() const {
  expect(kind_ == Kind::boolean, "a bool", kind_);
  return integer_ != 0;
}

int64_t Value::to_int() const {
  expect(kind_ == Kind::boolean || kind_ == Kind::integer, "an int", kind_);
  return integer_;
}

double Value::to_double() const {
  if (kind_ == Kind::real) return real_;
  expect(kind_ == Kind::boolean || kind_ == Kind::integer, "a number", kind_);
  return static_cast<double>(integer_);
}

const std::string& Value::string() const& {
  expect(kind_ == Kind::string, "a string", kind_);
  return text_;
}

const std::vector<Value>& Value::items() const& {
  expect(kind_ == Kind::list || kind_ == Kind::tuple, "a list or a tuple", kind_);
  return items_;
}

const Value& Value::operator[](size_t index) const& {
  if (index >= items().size()) detail::fail("there is no item {} among {}", index, items_.size());
  return items_[index];
}

std::vector<Value> Value::flatten() const {
  std::vector<Value> leaves;
  detail::walk_trees(std::span(this, 1), [&](const Value& item) {
    const std::vector<Value>* items = detail::api::items_if_any(item);
    if (!items) leaves.push_back(item);
    return items;
  });
  return leaves;
}

std::string Value::summary() const { return detail::text_of(detail::api::to_datum(*this)); }

namespace detail::api {

Datum to_datum(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::none: return {};
    case Value::Kind::boolean: return Scalar(value.to_bool());
    case Value::Kind::integer: return Scalar(value.to_int());
    case Value::Kind::real: return Scalar(value.to_double());
    case Value::Kind::string: return value.string();
    case Value::Kind::tensor: return Access::handle(value.tensor());
    case Value::Kind::list:
    case Value::Kind::tuple: break;
  }
  std::vector<Datum> items = to_data(value.items());
  return value.kind() == Value::Kind::list ? Datum::list(std::move(items)) : Datum::tuple(std::move(items));
}

std::vector<Datum> to_data(std::span<const Value> values) {
  std::vector<Datum> data(values.size());
  std::ranges::transform(values, data.begin(), to_datum);
  return data;
}

Value to_value(const Datum& datum) {
  if (datum.is_tensor()) return Access::outer(datum);
  if (datum.is_none()) return {};
  const Kind kind = datum.kind();
  if (kind == Kind::boolean) return datum.number().to_bool();
  if (kind == Kind::integer) return datum.number().to_int();
  if (kind == Kind::real) return datum.number().to_double();
  if (kind == Kind::string) return datum.string();
  std::vector<Value> items(datum.items().size());
  std::ranges::transform(datum.items(), items.begin(), to_value);
  return kind == Kind::list ? Value(items) : Value::tuple(std::move(items));
}

}  // namespace detail::api
}  // namespace braze
