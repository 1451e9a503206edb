#include "formats/tensor_file.h"

#include <nlohmann/json.hpp>

#include <tuple>

#include "formats/files.h"
#include "formats/npy.h"
#include "formats/safetensors.h"
#include "formats/tensor_bytes.h"
#include "formats/torch/pickle.h"
#include "ir/base/limits.h"
#include "ir/base/located.h"

namespace braze::detail {
namespace {

constexpr std::string_view npy_suffix = ".npy";

TensorFile read_npz(torch::Zip& zip) {
  TensorFile file;
  for (const std::string& entry : zip.list({})) {
    const std::string name = entry.substr(0, entry.size() - npy_suffix.size());
    const std::string bytes = zip.blob(entry)->contents(), path = zip.name() + "/" + entry;
    if (const std::optional<std::string> dtype = foreign_npy_dtype(bytes, path))
      file.unsupported.emplace(name, fmt::format("has the dtype {:.40}, which is not supported", *dtype));
    else
      file.tensors.emplace(name, parse_npy(bytes, path));
  }
  return file;
}

/// Whether an entry of a `state_dict` is, or lies in, what a module's `get_extra_state` gave.
bool is_extra_state(const std::string& name) {
  return ("." + name + ".").find("._extra_state.") != std::string::npos;
}

TensorFile read_checkpoint(torch::Zip& zip) {
  const torch::SavedDict dict = torch::read_saved_tensors(zip);
  TensorFile file{.is_whole_state = dict.is_state_dict};
  std::map<const Blob*, std::vector<std::pair<std::string, Datum>>> by_storage;
  for (const auto& [name, saved] : dict.tensors) {
    if (saved.problem.empty())
      by_storage[StoredTensor::of(saved.tensor).blob.get()].emplace_back(name, saved.tensor);
    else if (!is_extra_state(name))
      file.unsupported.emplace(name, "is " + saved.problem);
  }
  uint64_t allowance = limits::free_expansion_bytes;  // An expanded view takes more room as a copy.
  for (const auto& [blob, tensors] : by_storage) {
    const std::string bytes = blob->contents();
    std::map<std::tuple<DType, int64_t, Shape, Shape>, HostTensor> copies;  // Tied tensors share one.
    allowance += limits::expansion_ratio * bytes.size();
    for (const auto& [name, tensor] : tensors) {
      const TensorType& type = tensor.tensor()->type();
      const int64_t offset = StoredTensor::of(tensor).offset;
      const std::tuple layout(type.dtype, offset, type.sizes, type.strides);
      if (!copies.contains(layout)) {
        if (type.bytes() > allowance)
          fail_at(in_file(zip.name()), "'{}' is {}, which is too large for the {} bytes that it is a view of",
                  name, to_string(type), bytes.size());
        allowance -= type.bytes();
        copies.emplace(layout, tensor_from_strided(type, bytes.data() + offset * size_of(type.dtype)));
      }
      if (!file.tensors.emplace(name, copies.at(layout)).second)
        fail_at(in_file(zip.name()), "two tensors are named '{}'", name);
    }
  }
  return file;
}

TensorFile read_zip_of_tensors(torch::Zip& zip) {
  if (zip.is_npz()) return read_npz(zip);
  if (zip.has("constants.pkl") || zip.has("archive_format"))
    fail_at(in_file(zip.name()), "this is a model, not a file of tensors");
  if (!zip.has("data.pkl"))
    fail_at(in_file(zip.name()), "this zip file is neither an .npz nor a file that torch.save wrote");
  return read_checkpoint(zip);
}

TensorFile read_single_file(const std::string& path) {
  std::string bytes = read_file(path);
  const std::string name = display_name(path);
  if (is_npy(bytes)) return {{{"", parse_npy(bytes, name)}}};
  // The length with which safetensors starts may look like any mark, but its header follows at once.
  constexpr size_t length_bytes = 8;
  const bool has_header = bytes.size() > length_bytes && bytes[length_bytes] == '{';
  if (!has_header && (bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6")))
    return read_zip_of_tensors(*torch::Zip::parse(std::move(bytes), name));
  if (!has_header && is_archive(bytes))
    fail_at(in_file(name), "this is the format of torch.save before PyTorch 1.6; load it and save it again");
  Safetensors file = parse_safetensors(bytes, name);
  for (auto& [key, dtype] : file.unsupported)
    dtype = fmt::format("has the dtype {:.40}, which is not supported", dtype);
  return {std::move(file.tensors), std::move(file.unsupported)};
}

bool is_index(const std::string& path) { return has_suffix(path, ".json"); }

/// The names of the tensors in each shard, by the shard's path.
std::map<std::string, std::vector<std::string>> read_index(const std::string& path) {
  const std::string text = read_file(path);
  if (text.size() > limits::safetensors_header_bytes || !is_shallow_json(text))
    fail_at(in_file(path), "this is too long, or nested too deeply, to be an index of shards");
  const nlohmann::json index = nlohmann::json::parse(text, nullptr, false);
  const auto map = index.find("weight_map");
  if (map == index.end() || !map->is_object())
    fail_at(in_file(path), "this is not an index of shards: that is JSON with a \"weight_map\"");
  std::map<std::string, std::vector<std::string>> shards;
  for (const auto& [name, shard] : map->items()) {
    const std::string file = shard.is_string() ? shard.get<std::string>() : "";
    if (file.empty() || file == "-" || file.find_first_of(std::string_view("/\0", 2)) != std::string::npos)
      fail_at(in_file(path), "the shard of '{}' must be the name of a file beside the index", name);
    shards[folder_of(path) + file].push_back(name);
  }
  return shards;
}

void add_shard(TensorFile& all, TensorFile shard, const std::string& path) {
  for (const auto& [name, tensor] : shard.tensors)
    if (const auto [earlier, is_new] = all.tensors.emplace(name, tensor);
        !is_new && !earlier->second.identical(tensor))
      fail_at(in_file(display_name(path)), "'{}' is in an earlier file too, with other values", name);
  all.unsupported.merge(shard.unsupported);
  all.is_whole_state |= shard.is_whole_state;
}

}  // namespace

TensorFile load_tensor_file(const std::string& path) {
  if (!is_index(path)) return read_single_file(path);
  TensorFile all{.is_whole_state = true};
  for (const auto& [shard_path, names] : read_index(path)) {
    TensorFile shard = read_single_file(shard_path);
    for (const std::string& name : names)
      if (!shard.tensors.contains(name) && !shard.unsupported.contains(name))
        fail_at(in_file(shard_path), "there is no entry '{}', though {} puts it here", name, path);
    add_shard(all, std::move(shard), shard_path);
  }
  return all;
}

TensorFile load_named_tensors(const std::string& path) {
  TensorFile file = load_tensor_file(path);
  if (file.tensors.contains(""))
    fail_at(in_file(display_name(path)),
            "this holds a tensor without a name, as a .npy file does; use .npz or .safetensors");
  return file;
}

TensorFile load_shards(const std::vector<std::string>& paths) {
  TensorFile all;
  for (const std::string& path : paths) add_shard(all, load_named_tensors(path), path);
  return all;
}

HostTensor load_one_tensor(const std::string& path, const std::string& name) {
  const TensorFile file = load_tensor_file(path);
  if (const auto found = file.tensors.find(name); found != file.tensors.end()) return found->second;
  check_supported(file, path);
  if (file.tensors.size() != 1)
    fail_at(in_file(display_name(path)), "expected one tensor{}, but the file holds {}",
            name.empty() ? "" : fmt::format(", or one named '{}'", name), file.tensors.size());
  return file.tensors.begin()->second;
}

void check_supported(const TensorFile& file, const std::string& path) {
  for (const auto& [name, why] : file.unsupported)
    fail_at(in_file(display_name(path)), "the entry '{}' {}", name, why);
}

std::vector<std::string> files_behind(const std::string& path) {
  std::vector<std::string> files{path};
  if (is_index(path))
    for (const auto& shard : read_index(path)) files.push_back(shard.first);
  return files;
}

std::string encode_tensor_file(const NamedTensors& tensors, const std::string& path) {
  check_tensors_suffix(path);
  return located_at(in_file(path), [&] {
    if (has_suffix(path, npy_suffix)) {
      if (tensors.size() == 1) return encode_npy(tensors.begin()->second);
      fail("a .npy file holds one tensor, but there are {}; use .safetensors or .npz", tensors.size());
    }
    if (!has_suffix(path, ".npz")) return encode_safetensors(tensors);
    std::map<std::string, std::string> entries;
    for (const auto& [name, tensor] : tensors) {
      if (name.find('\0') != std::string::npos) fail("a name in an .npz cannot have a zero byte");
      entries.emplace(name + std::string(npy_suffix), encode_npy(tensor));
    }
    return torch::encode_zip(entries);
  });
}

}  // namespace braze::detail
