#include "api/module/state_values.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <bit>
#include <cmath>

#include "formats/tensor_bytes.h"
#include "ir/base/limits.h"
#include "runtime/exec/tensor.h"

namespace braze::detail {
namespace {

using nlohmann::json;

constexpr const char* values_entry = "braze.values";

/// Whether a member is the same tensor for the life of its model.
bool stays_in_place(const Member& member) { return member.value.is_tensor() && !member.is_assigned; }

class ValueWriter {
 public:
  ValueWriter(const std::vector<const Member*>& changing, const std::vector<Member>& members,
              NamedTensors& entries)
      : entries_(entries) {
    for (const Member& member : members)
      if (stays_in_place(member)) memories_[memory_of(member.value)].owner = &member;
    for (const Member* member : changing) count_users(member->value);
  }

  bool needs_description(const Member& member) const {
    if (stays_in_place(member)) return false;
    if (!member.value.is_tensor()) return true;
    const DType dtype = Tensor::type_of(member.value).dtype;
    return is_shared(member.value) || has_own_strides(member.value) || dtype_to_load(member, dtype) != dtype;
  }

  /// `name` is free for an entry.
  json write(const Datum& value, const std::string& name) {
    if (value.is_none()) return nullptr;
    if (value.is_tensor()) return write_tensor(Tensor(value), name);
    if (value.is_number()) return write_number(value.number());
    if (!value.is_sequence()) return value.string();
    if (value.kind() == Kind::tuple) return json::object({{"tuple", write_items(value, name)}});
    if (list_users_.at(&value.items()) == 1) return write_items(value, name);
    const auto [number, is_new] = list_numbers_.emplace(&value.items(), list_numbers_.size());
    json shared = json::object({{"shared", number->second}});
    if (is_new) shared["list"] = write_items(value, name);
    return shared;
  }

 private:
  struct Memory {
    const Member* owner = nullptr;
    int users = 0;
    std::string entry;  ///< That holds all of it, once there is one.
  };
  using MemoryKey = std::pair<const Storage*, DType>;

  static MemoryKey memory_of(const Datum& tensor) {
    return {&Tensor::storage_of(tensor), Tensor::type_of(tensor).dtype};
  }

  static bool has_own_strides(const Datum& tensor) {
    const TensorType& type = Tensor::type_of(tensor);
    return type.numel() > 1 && type.strides != contiguous_strides(type.sizes);
  }

  void count_users(const Datum& value) {
    if (value.is_tensor()) ++memories_[memory_of(value)].users;
    if (!value.is_sequence() || (value.kind() == Kind::list && ++list_users_[&value.items()] > 1)) return;
    for (const Datum& item : value.items()) count_users(item);
  }

  json write_items(const Datum& sequence, const std::string& name) {
    json items = json::array();
    for (const Datum& item : sequence.items())
      items.push_back(write(item, fmt::format("{}.{}", name, items.size())));
    return items;
  }

  static json write_number(Scalar number) {
    if (number.dtype() == DType::boolean) return number.to_bool();
    if (!number.is_floating()) return number.to_int();
    return std::isfinite(number.to_double()) ? json(number.to_double())
                                             : json::object({{"float", number.bits()}});
  }

  bool is_shared(const Datum& tensor) const {
    const Memory& memory = memories_.at(memory_of(tensor));
    return Tensor::type_of(tensor).numel() > 0 && (memory.owner || memory.users > 1);
  }

  json write_tensor(const Tensor& tensor, const std::string& name) {
    if (!is_shared(tensor) && !has_own_strides(tensor)) {
      if (!entries_.contains(name)) entries_.emplace(name, tensor.to_host());
      return json::object({{"tensor", name}});
    }
    Memory& memory = memories_.at(memory_of(tensor));
    json view = {{"sizes", tensor.sizes()}, {"strides", tensor.strides()}, {"offset", tensor.offset()}};
    if (memory.owner) {
      view["in_member"] = memory.owner->name;
      view["offset"] = tensor.offset() - Tensor(memory.owner->value).offset();
      return view;
    }
    if (memory.users == 1) {
      entries_.emplace(name + ".storage",
                       tensor.view({extent(tensor.sizes(), tensor.strides())}, {1}).to_host());
      view["in_entry"] = name + ".storage";
      view["offset"] = 0;
      return view;
    }
    if (memory.entry.empty()) {
      memory.entry = name + ".storage";
      const auto count = static_cast<int64_t>(tensor.storage()->bytes() / size_of(tensor.dtype()));
      entries_.emplace(memory.entry, tensor.view({count}, {1}, -tensor.offset()).to_host());
    }
    view["in_entry"] = memory.entry;
    return view;
  }

  NamedTensors& entries_;
  std::map<MemoryKey, Memory> memories_;
  std::map<const std::vector<Datum>*, int64_t> list_users_, list_numbers_;
};

class ValueReader {
 public:
  ValueReader(NamedTensors& entries, const std::vector<Member>& members, Device& device)
      : entries_(entries), device_(device) {
    for (const Member& member : members)
      if (stays_in_place(member)) owners_.emplace(member.name, member.value);
  }

  Datum read(const json& value) {
    if (value.is_null()) return {};
    if (value.is_boolean()) return Scalar(value.get<bool>());
    if (value.is_number_integer()) return Scalar(value.get<int64_t>());
    if (value.is_number()) return Scalar(value.get<double>());
    if (value.is_string()) return value.get<std::string>();
    if (value.is_array()) return Datum::list(read_items(value));
    if (value.contains("tuple")) return Datum::tuple(read_items(value.at("tuple")));
    if (value.contains("shared")) return shared_list(value);
    if (value.contains("float")) return Scalar(std::bit_cast<double>(value.at("float").get<int64_t>()));
    if (value.contains("tensor")) return entry(value.at("tensor").get<std::string>());
    const Tensor base = value.contains("in_member") ? owner(value.at("in_member").get<std::string>())
                                                    : entry(value.at("in_entry").get<std::string>());
    return base.view(value.at("sizes").get<Shape>(), value.at("strides").get<Shape>(),
                     value.at("offset").get<int64_t>());
  }

 private:
  std::vector<Datum> read_items(const json& array) {
    std::vector<Datum> items;
    for (const json& item : array.get_ref<const json::array_t&>()) items.push_back(read(item));
    return items;
  }

  Datum shared_list(const json& value) {
    const auto number = value.at("shared").get<int64_t>();
    if (value.contains("list")) lists_.emplace(number, Datum::list(read_items(value.at("list"))));
    if (!lists_.contains(number)) fail("{} mentions the list {} before it gives it", values_entry, number);
    return lists_.at(number);
  }

  Tensor entry(const std::string& name) {
    if (const auto found = taken_.find(name); found != taken_.end()) return found->second;
    const auto node = entries_.extract(name);
    if (!node) fail("there is no entry for {}, which {} mentions", name, values_entry);
    return taken_.emplace(name, Tensor::from_host(node.mapped(), device_)).first->second;
  }

  Tensor owner(const std::string& name) const {
    const auto found = owners_.find(name);
    if (found == owners_.end()) fail("the module has no tensor {}, which {} mentions", name, values_entry);
    return Tensor(found->second);
  }

  NamedTensors& entries_;
  Device& device_;
  std::map<std::string, Datum> owners_;
  std::map<std::string, Tensor> taken_;
  std::map<int64_t, Datum> lists_;
};

}  // namespace

DType dtype_to_load(const Member& member, DType given) {
  return member.declared.has_dtype ? member.declared.tensor.dtype : given;
}

void describe_values(const std::vector<const Member*>& changing, const std::vector<Member>& members,
                     NamedTensors& entries) {
  ValueWriter writer(changing, members, entries);
  json values = json::object();
  // In the order in which they will be read, so that a shared list is given before it is mentioned.
  std::vector<const Member*> by_name = changing;
  std::ranges::sort(by_name, {}, &Member::name);
  for (const Member* member : by_name)
    if (writer.needs_description(*member)) values[member->name] = writer.write(member->value, member->name);
  if (values.empty()) return;
  std::string text;
  try {
    text = values.dump();
  } catch (const json::type_error&) {
    fail("cannot save the state: one of its strings is not UTF-8");
  }
  if (!entries.emplace(values_entry, tensor_from_bytes(DType::u8, {std::ssize(text)}, text)).second)
    fail("cannot save the state: the name {} is taken", values_entry);
}

std::map<std::string, Datum> take_described_values(NamedTensors& entries, const std::vector<Member>& members,
                                                   Device& device) {
  std::map<std::string, Datum> values;
  const auto node = entries.extract(values_entry);
  if (!node) return values;
  const std::string_view text = bytes_of(node.mapped());
  if (text.size() > limits::safetensors_header_bytes || !is_shallow_json(text, 2 * limits::text_nesting + 3))
    fail("the entry {} is too long, or nested too deeply", values_entry);
  ValueReader reader(entries, members, device);
  try {
    const json described = json::parse(text);
    for (const auto& [name, value] : described.get_ref<const json::object_t&>()) {
      const Datum datum = reader.read(value);
      count_items({&datum, 1});
      values.emplace(name, datum);
    }
  } catch (const json::exception& error) {
    fail("the entry {} is malformed: {:.200}", values_entry, error.what());
  }
  return values;
}

}  // namespace braze::detail
