// Host ops on lists, tuples, strings and the types of tensors.

#include "ir/ops/host_objects.h"

#include <algorithm>

#include "ir/base/limits.h"
#include "ir/ops/registry.h"

namespace braze::detail {
namespace {

const TensorType& type_of(const Datum& tensor) { return tensor.tensor()->type(); }

int64_t entry_for_dim(const Shape& values, const Datum& dim) {
  if (values.empty()) fail("needs a tensor with dimensions, but got a 0-dim one");
  return values[wrap_dim(dim.number().to_int(), std::ssize(values))];
}

size_t position_in(const Datum& sequence, const Datum& index) {
  const int64_t count = std::ssize(sequence.items());
  const int64_t position = index.number().to_int();
  if (position < -count || position >= count)
    fail("index {} is out of range for {} elements", position, count);
  return position < 0 ? position + count : position;
}

Datum get_item(Data x) { return x[0].items()[position_in(x[0], x[1])]; }

Datum slice_list(Data x) {
  const std::vector<Datum>& items = x[0].items();
  const int64_t count = std::ssize(items);
  const int64_t step = std::clamp(x[3].number().to_int(), -count - 1, count + 1);
  if (step == 0) fail("the step of a slice cannot be zero");
  const int64_t least = step > 0 ? 0 : -1, most = least + count;
  const auto bound = [&](const Datum& given, int64_t fallback) {
    if (given.is_none()) return fallback;
    const int64_t position = given.number().to_int();
    return std::clamp(position < 0 ? position + count : position, least, most);
  };
  const int64_t end = bound(x[2], step > 0 ? most : least);
  std::vector<Datum> result;
  for (int64_t i = bound(x[1], step > 0 ? least : most); step > 0 ? i < end : i > end; i += step)
    result.push_back(items[i]);
  return Datum::list(std::move(result));
}

[[noreturn]] void refuse_long_list() {
  fail("cannot make a list of more than {} elements", limits::list_items);
}

Datum extend(const Datum& list, std::vector<Datum> items) {
  if (std::ssize(list.items()) + count_items(items) > limits::list_items) refuse_long_list();
  for (const Datum& item : items) require_outside(list, item);
  list.items().insert(list.items().end(), items.begin(), items.end());
  return list;
}

Datum repeat_list(const Datum& list, const Datum& times) {
  const std::vector<Datum>& items = list.items();
  const int64_t count = items.empty() ? 0 : times.number().to_int();
  if (count > 0 && count > limits::list_items / count_items(items)) refuse_long_list();
  std::vector<Datum> result;
  for (int64_t i = 0; i < count; ++i) result.insert(result.end(), items.begin(), items.end());
  return Datum::list(std::move(result));
}

Datum set_item(Data x) {
  require_outside(x[0], x[2]);
  x[0].items()[position_in(x[0], x[1])] = x[2];
  return x[0];
}

Datum pop(Data x) {
  Datum item = get_item(x);
  x[0].items().erase(x[0].items().begin() + static_cast<ptrdiff_t>(position_in(x[0], x[1])));
  return item;
}

std::string format_text(Data x) {
  std::string_view pattern = x[0].string();
  std::string text;
  size_t next = 1;
  for (size_t hole = pattern.find("{}"); hole != std::string_view::npos; hole = pattern.find("{}")) {
    if (next == x.size()) fail("needs more than {} values for \"{}\"", next - 1, x[0].string());
    append_text(text.append(pattern.substr(0, hole)), text_of(x[next++]));
    pattern.remove_prefix(hole + 2);
  }
  return text.append(pattern);
}

Datum raise_exception(Data x) { fail("{}{}", x[1].is_none() ? "" : x[1].string() + ": ", text_of(x[0])); }

}  // namespace

void require_outside(const Datum& list, const Datum& element) {
  if (!element.is_sequence()) return;
  if (&element.items() == &list.items()) fail("cannot put a list inside itself");
  for (const Datum& item : element.items()) require_outside(list, item);
}

bool equal(const Datum& a, const Datum& b) {
  if (a.is_tensor() || b.is_tensor()) fail("cannot compare lists of tensors");
  if (a.is_number() && b.is_number()) {
    const Scalar x = a.number(), y = b.number();
    return x.is_floating() || y.is_floating() ? x.to_double() == y.to_double() : x.to_int() == y.to_int();
  }
  if (a.kind() != b.kind()) return false;
  if (a.is_sequence()) return std::ranges::equal(a.items(), b.items(), equal);
  return a.is_none() || a.string() == b.string();
}

bool identical(const Datum& a, const Datum& b) {
  if (a.kind() != b.kind()) return false;
  if (a.is_tensor()) return a.tensor() == b.tensor();
  return a.is_sequence() ? &a.items() == &b.items() : equal(a, b);
}

void append_text(std::string& text, std::string_view more) {
  if (std::ssize(text) + std::ssize(more) > limits::string_bytes)
    fail("cannot make a string of more than {} bytes", limits::string_bytes);
  text += more;
}

std::string text_of(const Datum& x) {
  if (x.is_none()) return "None";
  if (x.kind() == Kind::boolean) return x.number().to_bool() ? "True" : "False";
  if (x.is_number()) return to_string(x.number());
  if (x.is_tensor()) return to_string(type_of(x));
  if (!x.is_sequence()) return x.string();
  std::string items;
  for (const Datum& item : x.items()) append_text(items, (items.empty() ? "" : ", ") + text_of(item));
  return x.kind() == Kind::tuple ? "(" + items + ")" : "[" + items + "]";
}

void add_host_objects(Registry& table) {
  table.host("aten::size(Tensor self)", [](Data x) { return type_of(x[0]).sizes; });
  table.host("aten::size(Tensor self, int dim)",
             [](Data x) { return entry_for_dim(type_of(x[0]).sizes, x[1]); });
  table.alias("aten::sym_size", "aten::size");
  table.host("aten::stride(Tensor self)", [](Data x) { return type_of(x[0]).strides; }).reads_strides = true;
  const auto one_stride = [](Data x) { return entry_for_dim(type_of(x[0]).strides, x[1]); };
  table.host("aten::stride(Tensor self, int dim)", one_stride).reads_strides = true;
  table.host("aten::len(Tensor self)", [](Data x) { return entry_for_dim(type_of(x[0]).sizes, Scalar(0)); });
  table.host("aten::dim(Tensor self)", [](Data x) { return type_of(x[0]).rank(); });
  table.host("aten::numel(Tensor self)", [](Data x) { return type_of(x[0]).numel(); });
  table.host("aten::is_contiguous(Tensor self)", [](Data x) { return type_of(x[0]).is_contiguous(); })
      .reads_strides = true;
  table.host("aten::is_floating_point(Tensor self)", [](Data x) { return is_floating(type_of(x[0]).dtype); });
  table.host("prim::dtype(Tensor self)", [](Data x) { return torch_code(type_of(x[0]).dtype); });
  // The caller picks the device, so a graph sees only one.
  table.host("prim::device(Tensor self)", [](Data) { return std::string("cpu"); }).result = Kind::device;
  table.host("prim::is_cuda(Tensor self)", [](Data) { return false; });
  table.host("aten::device(str name)", [](Data x) { return x[0]; }).result = Kind::device;

  table.host("aten::len(List self)", [](Data x) { return x[0].items().size(); });
  table.host("aten::__getitem__(List self, int index)", get_item, Effect::holds);
  table.alias("prim::TupleIndex", "aten::__getitem__");
  table.host("aten::slice(List self, int? start=None, int? end=None, int step=1)", slice_list, Effect::holds);
  table.host("aten::list(List self)", [](Data x) { return Datum::list(x[0].items()); }, Effect::holds);
  table.host(
      "aten::add(List a, List b)", [](Data x) { return extend(Datum::list(x[0].items()), x[1].items()); },
      Effect::holds);
  table.host(
      "aten::append(List self, Any element)", [](Data x) { return extend(x[0], {x[1]}); }, Effect::stores);
  table.host(
      "aten::add_(List self, List other)", [](Data x) { return extend(x[0], x[1].items()); }, Effect::stores);
  table.host(
      "aten::extend(List self, List other) -> ()", [](Data x) { extend(x[0], x[1].items()); },
      Effect::stores);
  table.host(
      "aten::mul(List self, int times)", [](Data x) { return repeat_list(x[0], x[1]); }, Effect::holds);
  table.host(
      "aten::mul(int times, List self)", [](Data x) { return repeat_list(x[1], x[0]); }, Effect::holds);
  table.host("aten::_set_item(List self, int index, Any element)", set_item, Effect::stores);
  table.host("aten::pop(List self, int index=-1)", pop, Effect::stores);
  table.host("aten::__contains__(List self, Any item)", [](Data x) {
    return std::ranges::any_of(x[0].items(), [&](const Datum& item) { return equal(item, x[1]); });
  });
  for (std::string_view type : {"List", "str"}) {
    table.host(fmt::format("aten::eq({0} a, {0} b)", type), [](Data x) { return equal(x[0], x[1]); });
    table.host(fmt::format("aten::ne({0} a, {0} b)", type), [](Data x) { return !equal(x[0], x[1]); });
  }

  table.host("aten::__is__(Any a, Any b)", [](Data x) { return identical(x[0], x[1]); });
  table.host("aten::__isnot__(Any a, Any b)", [](Data x) { return !identical(x[0], x[1]); });
  table.host("prim::unchecked_cast(Any value)", [](Data x) { return x[0]; }, Effect::holds);
  table.host("prim::Uninitialized()", [](Data) { return Datum(); });
  table.host("aten::str(Any value)", [](Data x) { return text_of(x[0]); });
  table.host("aten::add(str a, str b)", [](Data x) {
    std::string text = x[0].string();
    append_text(text, x[1].string());
    return text;
  });
  table.host("aten::format(str self, Any... values)", format_text);
  // A warning is meant for the author of the Python program, and changes no result.
  table.host("aten::warn(str message, int stacklevel=2) -> ()", [](Data) {});
  table.host("prim::RaiseException(Any message, str? class_name=None) -> ()", raise_exception, Effect::acts);
}

}  // namespace braze::detail
