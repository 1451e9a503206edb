#include "formats/saved_graph.h"

#define XXH_INLINE_ALL
#define XXH_NO_XXH3
#include <xxhash.h>

#include <optional>

#include "formats/files.h"
#include "formats/safetensors.h"
#include "formats/tensor_bytes.h"
#include "ir/text/parser.h"
#include "ir/text/printer.h"

namespace braze::detail {
namespace {

// As in PNG, the first byte marks the file as binary, and the line end shows a conversion of text.
constexpr std::string_view magic =
    "\x89"
    "BRAZE\r\n";
/// Version 2 adds views. A file that has none is written as version 1.
constexpr uint64_t first_version = 1, current_version = 2;
/// Follows a weight's name in that of the tensor that holds its storage, offset and strides.
constexpr std::string_view view_suffix = "#view";
/// What the metadata has under the name of a weight that requires no gradient.
constexpr std::string_view untrained_mark = "untrained";

// The header is the magic, the version and the two sections' lengths. The checksum ends the file.
constexpr size_t word = 8, version_at = 8, text_length_at = 16, weights_length_at = 24, header_bytes = 32;

uint64_t word_at(std::string_view bytes, size_t offset) {
  return read_little_endian(bytes.substr(offset, word));
}

uint64_t checksum(std::string_view bytes) { return XXH64(bytes.data(), bytes.size(), 0); }

void check_names(const Graph& graph, const Weights& weights, const Location& location) {
  std::set<std::string> inputs;
  for (const SsaValue* input : graph.inputs()) inputs.insert(argument_name(*input));
  for (const auto& [name, tensor] : weights)
    if (!inputs.contains(name)) fail_at(location, "the weight '{}' is not an input of the graph", name);
}

HostTensor encode_view(const WeightView& view) {
  Shape fields{view.storage, view.offset};
  fields.insert(fields.end(), view.strides.begin(), view.strides.end());
  HostTensor tensor(DType::i64, {std::ssize(fields)});
  for (int64_t i = 0; i < std::ssize(fields); ++i) tensor.set(i, fields[i]);
  return tensor;
}

/// Nothing unless `fields` describe a view of these sizes, in a storage of a possible length.
std::optional<WeightView> decode_view(const HostTensor& fields, const Shape& sizes) {
  constexpr double longest_storage = 0x1p48;
  if (fields.dtype() != DType::i64 || fields.sizes() != Shape{2 + std::ssize(sizes)} || numel(sizes) == 0)
    return std::nullopt;
  WeightView view{fields.get(0).to_int(), fields.get(1).to_int()};
  auto last = static_cast<double>(view.offset);
  for (int64_t d = 0; d < std::ssize(sizes); ++d) {
    view.strides.push_back(fields.get(2 + d).to_int());
    if (view.strides[d] < 0) return std::nullopt;
    last += static_cast<double>(sizes[d] - 1) * static_cast<double>(view.strides[d]);
  }
  return view.offset >= 0 && last < longest_storage ? std::optional(view) : std::nullopt;
}

Weights decode_weights(const Safetensors& stored, const Location& file) {
  Weights weights;
  std::map<int64_t, DType> dtypes;
  for (const auto& [name, tensor] : stored.tensors) {
    if (!name.ends_with(view_suffix)) {
      weights.emplace(name, tensor);
      continue;
    }
    const auto viewed = weights.find(name.substr(0, name.size() - view_suffix.size()));
    const auto view = viewed == weights.end() ? std::nullopt : decode_view(tensor, viewed->second.sizes());
    if (!view ||
        dtypes.emplace(view->storage, viewed->second.dtype()).first->second != viewed->second.dtype())
      fail_at(file, "the saved graph is corrupt: '{}' is not a possible view", name);
    weights.views.emplace(viewed->first, *view);
  }
  for (const auto& [name, note] : stored.metadata)
    if (note == untrained_mark && weights.contains(name)) weights.untrained.insert(name);
  return weights;
}

}  // namespace

std::string encode_saved_graph(const Graph& graph, const Weights& weights) {
  check_names(graph, weights, {});
  std::string text = to_string(graph);
  text.append((word - text.size() % word) % word, '\n');  // Keeps the tensors aligned in the file.
  NamedTensors stored(weights.begin(), weights.end());
  for (const auto& [name, view] : weights.views)
    stored.emplace(name + std::string(view_suffix), encode_view(view));
  std::map<std::string, std::string> metadata;
  for (const std::string& name : weights.untrained)
    if (weights.contains(name)) metadata.emplace(name, untrained_mark);
  const std::string tensors = encode_safetensors(stored, metadata);
  const uint64_t version = weights.views.empty() ? first_version : current_version;

  std::string bytes(magic);
  bytes.reserve(header_bytes + text.size() + tensors.size() + word);
  for (uint64_t field : {version, uint64_t{text.size()}, uint64_t{tensors.size()}})
    bytes += little_endian(field, word);
  bytes.append(text).append(tensors);
  bytes += little_endian(checksum(bytes), word);
  return bytes;
}

void save_graph(const std::string& path, const Graph& graph, const Weights& weights) {
  write_file(path, encode_saved_graph(graph, weights));
}

bool is_saved_graph(std::string_view bytes) { return bytes.starts_with(magic.substr(0, magic.find('\r'))); }

SavedGraph parse_saved_graph(std::string_view bytes, const std::string& name) {
  const Location file = in_file(name);
  if (!is_saved_graph(bytes)) fail_at(file, "this is not a saved graph");
  if (bytes.size() < header_bytes + word)
    fail_at(file, "the saved graph is truncated: its {} bytes end within the header", bytes.size());
  if (!bytes.starts_with(magic))
    fail_at(file, "the saved graph is corrupt: its line ends were converted, as if it were text");
  if (const uint64_t version = word_at(bytes, version_at); version > current_version)
    fail_at(file, "the saved graph has version {}, but this braze reads up to version {}; use a newer braze",
            version, current_version);

  const uint64_t text_length = word_at(bytes, text_length_at),
                 weights_length = word_at(bytes, weights_length_at);
  const size_t body = bytes.size() - header_bytes - word;
  if (text_length > body || weights_length > body - text_length)
    fail_at(
        file,
        "the saved graph is truncated: it should have {} bytes of text and {} of weights, but has {} in all",
        text_length, weights_length, body);
  if (text_length + weights_length < body)
    fail_at(file, "the saved graph is corrupt: {} bytes follow its end", body - text_length - weights_length);
  if (checksum(bytes.substr(0, header_bytes + body)) != word_at(bytes, header_bytes + body))
    fail_at(file, "the saved graph is corrupt: its checksum does not match");

  const Safetensors stored =
      parse_safetensors(bytes.substr(header_bytes + text_length, weights_length), name);
  for (const auto& [weight, dtype] : stored.unsupported)
    fail_at(file, "the weight '{}' has the dtype {}, which braze lacks", weight, dtype);
  SavedGraph saved{parse_graph(bytes.substr(header_bytes, text_length), name), decode_weights(stored, file)};
  check_names(*saved.graph, saved.weights, file);
  return saved;
}

}  // namespace braze::detail
