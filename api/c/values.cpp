#include "api/access.h"
#include "api/c/boundary.h"

using namespace braze;
using namespace braze::c_api;

namespace {

static_assert(static_cast<int>(Value::Kind::none) == BRAZE_KIND_NONE &&
              static_cast<int>(Value::Kind::boolean) == BRAZE_KIND_BOOL &&
              static_cast<int>(Value::Kind::integer) == BRAZE_KIND_INT &&
              static_cast<int>(Value::Kind::real) == BRAZE_KIND_FLOAT &&
              static_cast<int>(Value::Kind::string) == BRAZE_KIND_STRING &&
              static_cast<int>(Value::Kind::tensor) == BRAZE_KIND_TENSOR &&
              static_cast<int>(Value::Kind::list) == BRAZE_KIND_LIST &&
              static_cast<int>(Value::Kind::tuple) == BRAZE_KIND_TUPLE);

std::vector<Value> items_of(int64_t count, braze_value* const* handles) {
  std::vector<Value> items;
  append_values(count, handles, "items", items);
  // Copying and freeing a value recurse, so its depth is bounded where it is made.
  detail::walk_trees(items, detail::api::items_if_any, /*depth=*/1);
  return items;
}

const Value& value_of(const braze_value* handle) { return required(handle, "value")->value; }

}  // namespace

braze_status braze_value_none(braze_value** value) {
  return create(value, [] { return Value(); });
}

braze_status braze_value_bool(int32_t truth, braze_value** value) {
  return create(value, [&] { return Value(truth != 0); });
}

braze_status braze_value_int(int64_t number, braze_value** value) {
  return create(value, [&] { return Value(number); });
}

braze_status braze_value_float(double number, braze_value** value) {
  return create(value, [&] { return Value(number); });
}

braze_status braze_value_string(const char* text, braze_value** value) {
  return create(value, [&] { return Value(required(text, "text")); });
}

braze_status braze_value_list(int64_t count, braze_value* const* items, braze_value** value) {
  return create(value, [&] { return Value(items_of(count, items)); });
}

braze_status braze_value_tuple(int64_t count, braze_value* const* items, braze_value** value) {
  return create(value, [&] { return Value::tuple(items_of(count, items)); });
}

void braze_value_free(braze_value* value) { delete value; }

braze_status braze_value_kind(const braze_value* value, int32_t* kind) {
  return guarded([&] { *required(kind, "kind") = static_cast<int32_t>(value_of(value).kind()); });
}

braze_status braze_value_to_int(const braze_value* value, int64_t* number) {
  return guarded([&] {
    const Value& read = value_of(value);
    *required(number, "number") =
        read.kind() == Value::Kind::tensor ? read.tensor().item<int64_t>() : read.to_int();
  });
}

braze_status braze_value_to_float(const braze_value* value, double* number) {
  return guarded([&] {
    const Value& read = value_of(value);
    *required(number, "number") =
        read.kind() == Value::Kind::tensor ? read.tensor().item() : read.to_double();
  });
}

braze_status braze_value_to_string(const braze_value* value, const char** text) {
  return guarded([&] { *required(text, "text") = value_of(value).string().c_str(); });
}

braze_status braze_value_length(const braze_value* value, int64_t* length) {
  return guarded([&] { *required(length, "length") = std::ssize(value_of(value).items()); });
}

braze_status braze_value_item(const braze_value* value, int64_t index, braze_value** item) {
  return create(item, [&] {
    const std::vector<Value>& items = value_of(value).items();
    if (index < 0 || index >= std::ssize(items))
      detail::fail("there is no item {} among {}", index, items.size());
    return items[index];
  });
}
