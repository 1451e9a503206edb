#include "formats/safetensors.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <vector>

#include "formats/tensor_bytes.h"
#include "ir/base/error.h"
#include "ir/base/limits.h"
#include "ir/base/located.h"

namespace braze::detail {
namespace {

using Json = nlohmann::json;

constexpr int length_bytes = 8;
constexpr const char* metadata_key = "__metadata__";
/// In the order of DType.
constexpr std::array<std::string_view, all_dtypes.size()> dtype_names = {"BOOL", "U8",  "I8",   "I16", "I32",
                                                                         "I64",  "F16", "BF16", "F32", "F64"};

struct Entry {
  std::string name, dtype;
  Shape sizes;
  int64_t begin, end;
};

/// Parses the header and leaves only the data in `bytes`.
Json take_json(std::string_view& bytes) {
  if (bytes.starts_with("\x93NUMPY")) fail("this is a .npy file, not safetensors");
  if (bytes.starts_with("PK\3\4")) fail("this is a zip archive (.pt or .npz), not safetensors");
  if (bytes.size() <= length_bytes) fail("not a safetensors file: it has only {} bytes", bytes.size());
  if (bytes[length_bytes] != '{') fail("not a safetensors file: it has no JSON header");
  const uint64_t length = read_little_endian(bytes.substr(0, length_bytes));
  bytes.remove_prefix(length_bytes);
  if (length > bytes.size())
    fail("the file is cut short: its header needs {} bytes, but has {}", length, bytes.size());
  if (length > limits::safetensors_header_bytes)
    fail("the header is longer than the limit of {} bytes", limits::safetensors_header_bytes);
  const std::string_view text = bytes.substr(0, length);
  bytes.remove_prefix(length);
  if (!is_shallow_json(text)) fail("the header is nested too deeply");
  Json header = Json::parse(text, nullptr, false);
  if (!header.is_object()) fail("the header is not valid JSON");
  return header;
}

Shape whole_numbers(const std::string& name, const Json& entry, const char* key) {
  const auto is_whole = [](const Json& item) {
    return item.is_number_unsigned() && item.get<int64_t>() >= 0;
  };
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), is_whole))
    fail("tensor '{}': \"{}\" must be a list of whole numbers", name, key);
  return list->get<Shape>();
}

Entry parse_entry(const std::string& name, const Json& entry) {
  const auto dtype = entry.find("dtype");
  if (dtype == entry.end() || !dtype->is_string()) fail("tensor '{}' has no \"dtype\"", name);
  const Shape offsets = whole_numbers(name, entry, "data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1])
    fail("tensor '{}': \"data_offsets\" must be a start and an end, not {}", name, to_string(offsets));
  return {name, dtype->get<std::string>(), whole_numbers(name, entry, "shape"), offsets[0], offsets[1]};
}

void add_tensor(Safetensors& file, const Entry& entry, std::string_view data) {
  const auto known = std::find(dtype_names.begin(), dtype_names.end(), entry.dtype);
  if (known == dtype_names.end()) {
    file.unsupported.emplace(entry.name, entry.dtype);
    return;
  }
  try {
    file.tensors.emplace(entry.name, tensor_from_bytes(all_dtypes[known - dtype_names.begin()], entry.sizes,
                                                       data.substr(entry.begin, entry.end - entry.begin)));
  } catch (const Error& error) {
    fail("tensor '{}': {}", entry.name, error.message());
  }
}

Safetensors parse(std::string_view bytes) {
  const Json header = take_json(bytes);
  Safetensors file;
  std::vector<Entry> entries;
  for (auto item = header.begin(); item != header.end(); ++item) {
    if (item.key() != metadata_key) {
      entries.push_back(parse_entry(item.key(), *item));
    } else if (item->is_object()) {
      for (auto note = item->begin(); note != item->end(); ++note)
        if (note->is_string()) file.metadata.emplace(note.key(), note->get<std::string>());
    }
  }
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  int64_t used = 0;
  for (const Entry& entry : entries) {
    if (entry.end > static_cast<int64_t>(bytes.size()))
      fail("the file is cut short: tensor '{}' ends at byte {} of the data, which has {}", entry.name,
           entry.end, bytes.size());
    if (entry.begin < used && entry.begin < entry.end) fail("tensor '{}' overlaps another", entry.name);
    used = std::max(used, entry.end);
    add_tensor(file, entry, bytes);
  }
  return file;
}

}  // namespace

Safetensors parse_safetensors(std::string_view bytes, const std::string& name) {
  return located_at(in_file(name), [&] { return parse(bytes); });
}

std::string encode_safetensors(const NamedTensors& tensors,
                               const std::map<std::string, std::string>& metadata) {
  Json header = Json::object();
  if (!metadata.empty()) header[metadata_key] = metadata;
  std::vector<std::string_view> pieces;
  size_t offset = 0;
  for (const int element_bytes : {8, 4, 2, 1}) {
    for (const auto& [name, tensor] : tensors) {
      if (size_of(tensor.dtype()) != element_bytes) continue;
      if (name == metadata_key) fail("safetensors cannot hold a tensor named {}", name);
      pieces.push_back(bytes_of(tensor));
      header[name] = {{"dtype", dtype_names[static_cast<size_t>(tensor.dtype())]},
                      {"shape", tensor.sizes()},
                      {"data_offsets", {offset, offset + pieces.back().size()}}};
      offset += pieces.back().size();
    }
  }
  std::string text = header.dump(-1, ' ', false, Json::error_handler_t::replace);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  std::string bytes = little_endian(text.size(), length_bytes) + text;
  bytes.reserve(bytes.size() + offset);
  for (const std::string_view piece : pieces) bytes += piece;
  return bytes;
}

}  // namespace braze::detail
