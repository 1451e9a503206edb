// Host ops on dicts, which are lists of (key, value) tuples, and the rarer ones on lists and strings.

#include <algorithm>
#include <compare>

#include "ir/ops/host_objects.h"
#include "ir/ops/registry.h"

namespace braze::detail {
namespace {

using Items = std::vector<Datum>;

const Datum& part_of(const Datum& pair, size_t index) {
  if (pair.items().size() != 2) fail("needs a dict, which is a list of pairs");
  return pair.items()[index];
}

Items::iterator find_key(const Datum& dict, const Datum& key) {
  return std::ranges::find_if(dict.items(), [&](const Datum& pair) { return equal(part_of(pair, 0), key); });
}

bool has_key(const Datum& dict, const Datum& key) { return find_key(dict, key) != dict.items().end(); }

Datum value_at(Data x) {
  if (!has_key(x[0], x[1])) fail("KeyError: {}", text_of(x[1]));
  return part_of(*find_key(x[0], x[1]), 1);
}

Datum set_key(const Datum& dict, const Datum& key, const Datum& value) {
  const Datum pair = Datum::tuple({key, value});
  require_outside(dict, pair);
  if (has_key(dict, key))
    *find_key(dict, key) = pair;
  else
    dict.items().push_back(pair);
  return dict;
}

Datum pop_key(Data x) {
  if (x.size() > 2 && !has_key(x[0], x[1])) return x[2];
  Datum value = value_at(x);
  x[0].items().erase(find_key(x[0], x[1]));
  return value;
}

template <size_t index>
Datum column(Data x) {
  Items items;
  for (const Datum& pair : x[0].items()) items.push_back(part_of(pair, index));
  return Datum::list(std::move(items));
}

Items::iterator find_item(const Datum& list, const Datum& item) {
  const auto found =
      std::ranges::find_if(list.items(), [&](const Datum& other) { return equal(other, item); });
  if (found == list.items().end()) fail("{} is not in the list", text_of(item));
  return found;
}

void insert(Data x) {
  Items& items = x[0].items();
  const int64_t count = std::ssize(items), index = x[1].number().to_int();
  require_outside(x[0], x[2]);
  items.insert(items.begin() + std::clamp<int64_t>(index < 0 ? index + count : index, 0, count), x[2]);
}

Datum sum(Data x) {
  const bool is_real =
      std::ranges::any_of(x[0].items(), [](const Datum& a) { return a.kind() == Kind::real; });
  double reals = 0;
  int64_t integers = 0;
  for (const Datum& item : x[0].items()) {
    reals += item.number().to_double();
    if (!is_real && __builtin_add_overflow(integers, item.number().to_int(), &integers))
      fail("the result does not fit in a 64-bit int");
  }
  return is_real ? Scalar(reals) : Scalar(integers);
}

Datum sorted(Data x) {
  std::vector<Scalar> numbers;
  for (const Datum& item : x[0].items()) numbers.push_back(item.number());
  const bool is_real = std::ranges::any_of(numbers, &Scalar::is_floating);
  std::ranges::sort(numbers, [&](Scalar a, Scalar b) {
    return is_real ? std::is_lt(std::weak_order(a.to_double(), b.to_double())) : a.to_int() < b.to_int();
  });
  return Datum::list({numbers.begin(), numbers.end()});
}

bool is_true(const Datum& x) { return x.number().to_bool(); }

std::string join(Data x) {
  std::string text;
  for (const Datum& item : x[1].items())
    append_text(text, (&item == x[1].items().data() ? "" : x[0].string()) + item.string());
  return text;
}

/// In TorchScript an `end` of -1 is the end of the string.
int64_t find_text(Data x) {
  const std::string_view text = x[0].string();
  const auto position = [&](const Datum& index, int64_t past) {
    const int64_t at = index.number().to_int();
    return std::clamp<int64_t>(at < 0 ? at + std::ssize(text) + past : at, 0, std::ssize(text));
  };
  return static_cast<int64_t>(text.substr(0, position(x[3], 1)).find(x[1].string(), position(x[2], 0)));
}

Datum split_text(Data x) {
  const std::string &text = x[0].string(), &separator = x[1].string();
  if (separator.empty()) fail("needs a separator that is not empty");
  Items parts;
  for (size_t start = 0, end = 0; end != std::string::npos; start = end + separator.size()) {
    end = text.find(separator, start);
    parts.emplace_back(text.substr(start, end - start));
  }
  return Datum::list(std::move(parts));
}

std::string percent_format(Data x) {
  const Data values = x.size() == 2 && x[1].kind() == Kind::tuple ? Data(x[1].items()) : x.subspan(1);
  const std::string& pattern = x[0].string();
  std::string text;
  for (size_t i = 0, next = 0; i < pattern.size(); ++i) {
    if (pattern[i] != '%' || pattern[++i] == '%') {
      text += pattern[i];
    } else if (next < values.size() && (pattern[i] == 's' || pattern[i] == 'd')) {
      append_text(text, text_of(pattern[i] == 's' ? values[next] : values[next].number().to(DType::i64)));
      ++next;
    } else {
      fail("needs a value for each %s and %d of \"{}\", and takes no other conversion", pattern);
    }
  }
  return text;
}

template <int (*change)(int)>
std::string with_case(Data x) {
  std::string text = x[0].string();
  for (char& letter : text) letter = static_cast<char>(change(static_cast<unsigned char>(letter)));
  return text;
}

}  // namespace

void add_host_containers(Registry& table) {
  table.host("braze::dict_at(List self, Any key)", value_at, Effect::holds);
  table.host(
      "braze::dict_get(List self, Any key, Any default=None)",
      [](Data x) { return has_key(x[0], x[1]) ? value_at(x) : x[2]; }, Effect::holds);
  table.host("braze::dict_contains(List self, Any key)", [](Data x) { return has_key(x[0], x[1]); });
  table.host("braze::dict_keys(List self)", column<0>, Effect::holds);
  table.host("braze::dict_values(List self)", column<1>, Effect::holds);
  table.host(
      "braze::dict_set(List self, Any key, Any value)", [](Data x) { return set_key(x[0], x[1], x[2]); },
      Effect::stores);
  table.host(
      "braze::dict_setdefault(List self, Any key, Any default)",
      [](Data x) {
        if (!has_key(x[0], x[1])) set_key(x[0], x[1], x[2]);
        return value_at(x);
      },
      Effect::stores);
  table.host("braze::dict_pop(List self, Any key)", pop_key, Effect::stores);
  table.host("braze::dict_pop(List self, Any key, Any default)", pop_key, Effect::stores);
  table.host(
      "braze::dict_update(List self, List other) -> ()",
      [](Data x) {
        for (const Datum& pair : Items(x[1].items())) set_key(x[0], part_of(pair, 0), part_of(pair, 1));
      },
      Effect::stores);

  table.host("aten::insert(List self, int index, Any element) -> ()", insert, Effect::stores);
  table.alias("aten::Delete", "aten::pop");
  table.host(
      "aten::remove(List self, Any element) -> ()", [](Data x) { x[0].items().erase(find_item(x[0], x[1])); },
      Effect::stores);
  table.host(
      "aten::reverse(List self) -> ()", [](Data x) { std::ranges::reverse(x[0].items()); }, Effect::stores);
  table.host("aten::clear(List self) -> ()", [](Data x) { x[0].items().clear(); }, Effect::stores);
  table.host("aten::copy(List self)", [](Data x) { return Datum::list(x[0].items()); }, Effect::holds);
  table.host("aten::index(List self, Any element)",
             [](Data x) { return find_item(x[0], x[1]) - x[0].items().begin(); });
  table.host("aten::count(List self, Any element)", [](Data x) {
    return std::ranges::count_if(x[0].items(), [&](const Datum& item) { return equal(item, x[1]); });
  });
  table.host("aten::sum(List self)", sum);
  table.host("aten::sorted(List self)", sorted);
  table.host("aten::any(List self)", [](Data x) { return std::ranges::any_of(x[0].items(), is_true); });
  table.host("aten::all(List self)", [](Data x) { return std::ranges::all_of(x[0].items(), is_true); });

  table.host("aten::len(str self)", [](Data x) { return x[0].string().size(); });
  table.host("aten::startswith(str self, str prefix)",
             [](Data x) { return x[0].string().starts_with(x[1].string()); });
  table.host("aten::endswith(str self, str suffix)",
             [](Data x) { return x[0].string().ends_with(x[1].string()); });
  table.host("aten::find(str self, str part, int start=0, int end=-1)", find_text);
  table.host("aten::split(str self, str separator)", split_text).result = Type::list_of(Kind::string);
  table.host("aten::percentFormat(str self, Any... values)", percent_format);
  table.host("aten::join(str self, List parts)", join);
  table.host("aten::lower(str self)", with_case<tolower>);
  table.host("aten::upper(str self)", with_case<toupper>);
}

}  // namespace braze::detail
