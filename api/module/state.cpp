#include "api/module/state.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "formats/files.h"
#include "formats/tensor_bytes.h"
#include "ir/base/limits.h"
#include "ir/base/located.h"
#include "ir/base/spelling.h"
#include "runtime/reference/elements.h"

// A file of tensors has no place for a number, None, a string or a list, nor for strides or shared memory.
// A state that has any of them gets one more entry, `braze.values`: the bytes of a JSON object with the value
// of each such member, by its name.
//
//     null, true, 3, 0.5, "text", [...]      themselves; an array is a list
//     {"tuple": [...]}
//     {"shared": N, "list": [...]}           a list that is held in several places; later, only {"shared": N}
//     {"float": BITS}                        an infinity or a NaN
//     {"tensor": ENTRY}
//     {"in_entry": ENTRY, "sizes": [...], "strides": [...], "offset": N}     a view of that entry
//     {"in_member": NAME, "sizes": [...], "strides": [...], "offset": N}     a view of a member's tensor

namespace braze::detail {
namespace {

using nlohmann::json;

constexpr const char* values_entry = "braze.values";

/// Whether a member is the same tensor for the life of its model.
bool stays_in_place(const Member& member) { return member.value.is_tensor() && !member.is_assigned; }

/// The dtype that a member takes from an entry of the dtype `given`, if it is replaced by it.
DType dtype_to_load(const Member& member, DType given) {
  return member.declared.has_dtype ? member.declared.tensor.dtype : given;
}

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

/// Adds to `entries` what the `changing` among `members` need, beyond an entry for each that is a tensor.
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

/// Gives the described values on `device` by the names of their members, and takes out the entries that only
/// served for that. Throws an Error if the description is malformed.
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

constexpr std::string_view inner_dict_advice =
    ". If the state_dict is inside another dict, as in a checkpoint, save that inner dict by itself";

bool is_in_state_dict(const Member& member) {
  return member.role == Role::parameter || member.role == Role::buffer;
}

bool is_of_type(const Datum& value, const Type& type) {
  if (type.kind == Kind::unknown || type.kind == Kind::opaque) return true;
  if (type.kind == Kind::optional) return value.is_none() || is_of_type(value, type.elements[0]);
  if (type.kind == Kind::number) return value.is_number();
  if (value.kind() != (type.kind == Kind::device ? Kind::string : type.kind)) return false;
  if (type.kind == Kind::tuple) return std::ranges::equal(value.items(), type.elements, is_of_type);
  return type.kind != Kind::list || std::ranges::all_of(value.items(), [&](const Datum& item) {
           return is_of_type(item, type.elements[0]);
         });
}

/// Whether `contents` agree wherever `layout`, as of an expanded tensor, puts two elements in one place.
bool fits_shared_elements(const TensorType& layout, const HostTensor& contents) {
  std::vector<std::optional<Scalar>> places(extent(layout.sizes, layout.strides));
  int64_t next = 0;
  bool fits = true;
  for_each_offset(layout.sizes, layout.strides, 0, [&](int64_t at) {
    const Scalar element = contents.get(next++);
    fits &= std::exchange(places[at], element).value_or(element).identical(element);
  });
  return fits;
}

/// Checks all of a state, and only then changes the members.
class StateLoader {
 public:
  StateLoader(std::vector<Member>& members, Device& device, TensorFile file)
      : members_(members),
        device_(device),
        entries_(std::move(file.tensors)),
        is_whole_(file.is_whole_state && !entries_.empty()) {
    for (size_t i = 0; i < members.size(); ++i) {
      positions_.emplace(members[i].name, i);
      for (const std::string& alias : members[i].aliases) positions_.emplace(alias, i);
    }
  }

  LoadedState run(bool allow_missing) && {
    for (auto& [name, value] : take_described_values(entries_, members_, device_)) {
      const Member& member = members_[find(name)];
      if (member.role != Role::attribute && !member.is_assigned)
        fail("{} cannot be replaced, as the file would have it: no method assigns to it", name);
      check_declared(member, value);
      replacements_[find(name)] = std::move(value);
    }
    std::map<size_t, const HostTensor*> given;
    for (const auto& [name, tensor] : entries_)
      if (const auto [earlier, is_new] = given.emplace(find(name), &tensor);
          !is_new && !earlier->second->identical(tensor))
        fail("{} is tied to another entry of other values", name);
    for (const auto& [member, tensor] : given)
      if (!replacements_.contains(member)) prepare(member, *tensor);
    LoadedState outcome{find_kept(allow_missing)};

    for (const auto& [member, contents] : contents_) overwrite(Tensor(members_[member].value), contents);
    // What one call's state held, the next must save, even if it runs in a mode that changes nothing.
    for (auto& [member, value] : replacements_) {
      for (const Datum& leaf : flatten({value}))
        if (leaf.is_tensor()) Tensor::storage_of(leaf).set_sealed(false);
      members_[member].is_written = true;
      members_[member].value = std::move(value);
      outcome.replaced.insert(static_cast<int>(member));
    }
    for (const auto& entry : given)
      if (!is_in_state_dict(members_[entry.first])) members_[entry.first].is_written = true;
    return outcome;
  }

 private:
  size_t find(const std::string& name) const {
    if (const auto found = positions_.find(name); found != positions_.end()) return found->second;
    const size_t dot = name.find('.');
    if (dot != std::string::npos && positions_.contains(name.substr(dot + 1)))
      fail("the module has no parameter or buffer {}; the names must be without '{}'{}", name,
           name.substr(0, dot + 1), inner_dict_advice);
    fail("the module has no parameter or buffer {}{}", name, suggest_member(members_, name));
  }

  void prepare(size_t position, const HostTensor& given) {
    const Member& member = members_[position];
    const Datum& present = member.value;
    const bool is_alike = present.is_tensor() && Tensor::type_of(present).dtype == given.dtype() &&
                          Tensor::type_of(present).sizes == given.sizes();
    // What a method assigned may be the caller's own tensor, so it is never written to.
    if (member.is_assigned || (member.role == Role::attribute && !is_alike)) {
      const Datum value =
          Tensor::from_host(cast_on_host(given, dtype_to_load(member, given.dtype())), device_);
      check_declared(member, value);
      replacements_[position] = value;
      return;
    }
    if (!present.is_tensor() || Tensor::type_of(present).sizes != given.sizes())
      fail("{} is {}, and cannot be set to {}", member.name,
           present.is_tensor() ? to_string(Tensor::type_of(present)) : to_string(present.type()),
           to_string(given.type()));
    const Tensor destination(present);
    contents_.emplace(position, cast_on_host(given, destination.dtype()));
    if (may_overlap_itself(destination.sizes(), destination.strides()) &&
        !fits_shared_elements(destination.type(), contents_.at(position)))
      fail("{} cannot take these values, since its elements share memory", member.name);
    written_.emplace(destination.storage().get(), destination);
  }

  /// safetensors' save_model keeps one of the tensors that share memory, which covers the others.
  bool is_covered(const Tensor& tensor) const {
    const auto [first, last] = written_.equal_range(tensor.storage().get());
    return std::any_of(first, last, [&](const auto& entry) {
      const Tensor& other = entry.second;
      if (other.data() == tensor.data() && other.type() == tensor.type()) return true;
      const ByteRange outer = other.byte_range(), inner = tensor.byte_range();
      return is_dense(other.sizes(), other.strides()) && outer.begin <= inner.begin && inner.end <= outer.end;
    });
  }

  std::vector<std::string> find_kept(bool allow_missing) const {
    std::vector<std::string> kept;
    std::vector<const Member*> missing;
    for (size_t i = 0; i < members_.size(); ++i) {
      const Member& member = members_[i];
      if (!is_in_state_dict(member) || contents_.contains(i) || replacements_.contains(i) ||
          !member.value.is_tensor() || is_covered(Tensor(member.value)))
        continue;
      kept.push_back(member.name);
      // A .pt does not say which buffers are persistent, so only a whole state shows that one is not.
      const bool is_left_out = is_whole_ && !member.is_written && !member.is_assigned;
      if (member.role == Role::parameter || member.persistent.value_or(!is_left_out))
        missing.push_back(&member);
    }
    if (missing.empty() || allow_missing) return kept;
    const auto certain = std::ranges::find_if(
        missing, [](const Member* m) { return m->role == Role::parameter || m->persistent; });
    const bool is_certain = certain != missing.end();
    fail("there is no entry for {}{}; give every shard, or allow missing entries{}",
         (is_certain ? *certain : missing[0])->name,
         missing.size() == 1 ? "" : fmt::format(", nor for {} more", missing.size() - 1),
         is_certain
             ? ""
             : ". Only buffers are missing, and a .pt does not record which of them are not persistent");
  }

  std::vector<Member>& members_;
  Device& device_;
  NamedTensors entries_;
  bool is_whole_;
  std::map<std::string, size_t> positions_;
  std::map<size_t, HostTensor> contents_;
  std::map<size_t, Datum> replacements_;
  std::multimap<const Storage*, Tensor> written_;
};

}  // namespace

NamedTensors state_entries(const std::vector<Member>& members) {
  NamedTensors entries;
  std::vector<const Member*> changing;
  for (const Member& member : members) {
    const bool changes = member.is_assigned || member.is_written;
    if (changes) changing.push_back(&member);
    if (!member.value.is_tensor() || !(changes || is_in_state_dict(member))) continue;
    const HostTensor copy = Tensor(member.value).to_host();
    entries.emplace(member.name, copy);
    for (const std::string& alias : member.aliases) entries.emplace(alias, copy);
  }
  describe_values(changing, members, entries);
  return entries;
}

std::string encode_state(const NamedTensors& entries, const std::string& path) {
  if (has_suffix(path, ".npy"))
    fail_at(in_file(path), "a .npy file has no names, so it cannot hold a state; use .safetensors or .npz");
  return encode_tensor_file(entries, path);
}

LoadedState load_state(std::vector<Member>& members, Device& device, const std::vector<std::string>& paths,
                       bool allow_missing) {
  if (paths.empty()) fail("there is no file to load a state from");
  TensorFile file = load_shards(paths);
  std::string names;
  for (const std::string& path : paths) names += (names.empty() ? "" : ", ") + display_name(path);
  for (const auto& [name, why] : file.unsupported)
    fail_at(in_file(names), "the entry '{}' {}{}", name, why,
            why.ends_with("not a tensor") ? inner_dict_advice : "");
  return located_at(in_file(names),
                    [&] { return StateLoader(members, device, std::move(file)).run(allow_missing); });
}

HostTensor cast_on_host(const HostTensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  HostTensor cast(dtype, tensor.sizes());
  for (int64_t i = 0, count = tensor.type().numel(); i < count; ++i) cast.set(i, tensor.get(i));
  return cast;
}

void overwrite(const Tensor& destination, const HostTensor& source) {
  const TensorType& type = destination.type();
  if (type.numel() == 0) return;
  Device& device = destination.device();
  if (type.is_contiguous()) {
    device.upload(destination.data(), source.data(), type.bytes());
  } else {
    const int size = size_of(type.dtype);
    std::vector<std::byte> staged(extent(type.sizes, type.strides) * size);
    device.download(staged.data(), destination.data(), staged.size());
    const std::byte* next = source.data();
    for_each_offset(type.sizes, type.strides, 0, [&](int64_t at) {
      std::memcpy(staged.data() + at * size, next, size);
      next += size;
    });
    device.upload(destination.data(), staged.data(), staged.size());
  }
  const bool was_sealed = destination.storage()->seal() != 0;
  destination.storage()->note_write();
  if (was_sealed) destination.storage()->set_sealed(true);
}

void check_declared(const Member& member, const Datum& value) {
  if (!is_of_type(value, member.declared))
    fail("{} is of type {}, but was given {}", member.name, to_string(member.declared),
         to_string(value.type()));
}

std::string suggest_member(const std::vector<Member>& members, const std::string& name) {
  constexpr size_t too_far = 4;
  std::pair<size_t, std::string_view> nearest{too_far, {}};
  for (const Member& member : members)
    nearest = std::min(nearest, {edit_distance(name, member.name), member.name});
  return nearest.second.empty() ? "" : fmt::format("; did you mean '{}'?", nearest.second);
}

}  // namespace braze::detail
