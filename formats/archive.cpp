#include "formats/archive.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <limits>

#include "formats/saved_graph.h"
#include "formats/torch/zip.h"

namespace braze::detail {
namespace {

/// Protocol 2, then the ten-byte number with which torch.save's oldest format starts.
constexpr std::string_view bare_pickle = "\x80\x02\x8a\x0a", zip_header = "PK\3\4";
constexpr std::string_view lfs_pointer = "version https://git-lfs";

[[noreturn]] void refuse_checkpoint(const Location& where) {
  fail_at(
      where,
      "this is a checkpoint from torch.save: it has tensors, but no graph to run. Load it into its model in "
      "Python, and save that with torch.export.save(torch.export.export(model, inputs), \"model.pt2\") or "
      "torch.jit.trace(model, inputs).save(\"model.pt\")");
}

std::unique_ptr<Archive> read_archive(const std::shared_ptr<torch::Zip>& zip) {
  zip->require_little_endian();
  const bool is_script = zip->has("constants.pkl") || !zip->list("code/").empty();
  const bool is_export = zip->has("archive_format") || zip->has("serialized_exported_program.json");
  if (!is_script && !is_export && zip->has("data.pkl")) refuse_checkpoint(in_file(zip->name()));
  if (!is_script && !is_export)
    fail_at(in_file(zip->name()),
            "this zip file is not a PyTorch model: it has neither 'constants.pkl' nor 'archive_format'");
  std::unique_ptr<Archive> archive = is_export ? torch::read_export(zip) : torch::read_script(zip);
  archive->name = zip->name();
  archive->is_exported = is_export;
  for (const std::string& entry : zip->list("extra/"))
    archive->extra_files.emplace(entry.substr(entry.find('/') + 1), zip->text(entry));
  return archive;
}

/// Empty unless it is a regular file.
std::string head_of(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return {};
  std::string head(lfs_pointer.size(), '\0');
  std::ifstream file(path, std::ios::binary);
  head.resize(file.read(head.data(), std::ssize(head)).gcount());
  return head;
}

}  // namespace

std::string Blob::contents() const {
  std::string all;
  all.reserve(bytes);
  read([&](size_t, std::string_view piece) { all += piece; });
  return all;
}

StoredTensor::StoredTensor(std::shared_ptr<const Blob> storage, TensorType type, int64_t start)
    : blob(std::move(storage)), layout(std::move(type)), offset(start) {
  check_sizes(layout.sizes);
  if (layout.strides.size() != layout.sizes.size() || offset < 0 ||
      std::ranges::any_of(layout.strides, [](int64_t stride) { return stride < 0; }))
    fail("sizes {} cannot have strides {} and offset {}", to_string(layout.sizes), to_string(layout.strides),
         offset);
  if (layout.numel() == 0) {
    layout.strides = contiguous_strides(layout.sizes);
    offset = 0;
    return;
  }
  const auto capacity = static_cast<int64_t>(blob->bytes / size_of(layout.dtype));
  int64_t last = offset;
  for (size_t d = 0; d < layout.sizes.size(); ++d) {
    // The stride of a single element is arbitrary, and must not overflow what is computed from it.
    if (layout.sizes[d] == 1) layout.strides[d] = std::min(layout.strides[d], capacity);
    int64_t reach = 0;
    if (__builtin_mul_overflow(layout.sizes[d] - 1, layout.strides[d], &reach) ||
        __builtin_add_overflow(last, reach, &last))
      last = std::numeric_limits<int64_t>::max();
  }
  if (last >= capacity)
    fail("{} with strides {} and offset {} reaches outside the entry's {} bytes", to_string(layout),
         to_string(layout.strides), offset, blob->bytes);
}

Scalar StoredTensor::item() const {
  std::array<char, sizeof(int64_t)> element{};
  const size_t size = size_of(layout.dtype), first = offset * size;
  blob->read([&](size_t start, std::string_view piece) {
    for (size_t i = 0; i < size; ++i)
      if (first + i - start < piece.size()) element.at(i) = piece[first + i - start];
  });
  return Scalar::load(layout.dtype, element.data());
}

std::string_view name_of(Role role) {
  switch (role) {
    case Role::parameter: return "parameter";
    case Role::buffer: return "buffer";
    case Role::attribute: return "attribute";
    case Role::constant: break;
  }
  return "constant";
}

void Archive::no_method(const std::string& wanted) const {
  std::string known;
  for (const std::string& method : methods) known += (known.empty() ? "" : ", ") + method;
  fail_at(in_file(name), "the model has no method '{}'; it has: {}", wanted, known.empty() ? "none" : known);
}

bool is_archive(std::string_view head) {
  return head.starts_with(zip_header) || head.starts_with(bare_pickle);
}

bool is_archive_file(const std::string& path) {
  const std::string head = head_of(path);
  if (is_archive(head) || head.starts_with(lfs_pointer)) return true;
  const bool is_binary = std::ranges::any_of(head, [](unsigned char byte) { return byte < '\t'; });
  const bool is_utf16 = head.starts_with("\xFF\xFE") || head.starts_with("\xFE\xFF");
  return (path.ends_with(".pt") || path.ends_with(".pt2")) && is_binary && !is_utf16 && !is_saved_graph(head);
}

std::unique_ptr<Archive> open_archive(const std::string& path) {
  const std::string head = head_of(path);
  if (head.starts_with(bare_pickle)) refuse_checkpoint(in_file(path));
  if (head.starts_with(lfs_pointer))
    fail_at(in_file(path), "this is a Git LFS pointer, not the model itself; fetch that with git lfs pull");
  if (!head.empty() && !is_archive(head))
    fail_at(in_file(path), "the archive is corrupt, or is not one: it does not start with a zip header");
  return read_archive(torch::Zip::open(path));
}

std::unique_ptr<Archive> parse_archive(std::string bytes, const std::string& name) {
  if (bytes.starts_with(bare_pickle)) refuse_checkpoint(in_file(name));
  return read_archive(torch::Zip::parse(std::move(bytes), name));
}

SsaValue* add_member_input(Graph& graph, const Member& member, Type type) {
  SsaValue* input = graph.add_input(std::move(type), member.name);
  for (size_t i = 0; i + 1 < graph.input_count() && graph.input(i)->declared; ++i)
    if (graph.input(i)->name == member.name) input->name = "self." + member.name;
  if (argument_name(*input) != input->name) input->name += ".1";
  return input;
}

}  // namespace braze::detail
