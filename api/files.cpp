#include "formats/files.h"

#include <braze/tensor_files.h>

#include <utility>

#include "api/access.h"
#include "formats/tensor_file.h"

namespace braze {
namespace {

using detail::api::Access;

TensorEntries moved_to(Device device, detail::TensorFile file) {
  TensorEntries entries{.unsupported = std::move(file.unsupported)};
  while (!file.tensors.empty()) {  // Each host copy goes as soon as it has served.
    const auto entry = file.tensors.extract(file.tensors.begin());
    entries.tensors.emplace(entry.key(),
                            Access::outer(detail::Tensor::from_host(entry.mapped(), Access::inner(device))));
  }
  return entries;
}

}  // namespace

void FileBatch::add(const std::string& path, std::string_view bytes) {
  files_.push_back(std::make_shared<detail::PendingFile>(path, bytes));
}

void FileBatch::commit() {
  for (const auto& file : std::exchange(files_, {})) file->commit();
}

void check_file_name(const std::string& path, FileContents contents) {
  switch (contents) {
    case FileContents::tensors: return detail::check_tensors_suffix(path);
    case FileContents::graph: return detail::check_graph_suffix(path);
    case FileContents::json: return detail::check_report_suffix(path);
  }
}

std::map<std::string, Tensor> load_tensors(const std::string& path, Device device) {
  detail::TensorFile file = detail::load_named_tensors(path);
  detail::check_supported(file, path);
  return moved_to(device, std::move(file)).tensors;
}

TensorEntries load_tensor_entries(const std::string& path, Device device) {
  return moved_to(device, detail::load_tensor_file(path));
}

Tensor load_tensor(const std::string& path, Device device) { return load_tensor(path, {}, device); }

Tensor load_tensor(const std::string& path, const std::string& name, Device device) {
  return Access::outer(detail::Tensor::from_host(detail::load_one_tensor(path, name), Access::inner(device)));
}

std::vector<std::string> tensor_file_paths(const std::string& path) { return detail::files_behind(path); }

void save_tensors(FileBatch& batch, const std::string& path, const std::map<std::string, Tensor>& tensors) {
  detail::api::refuse_while_tracing("save_tensors");
  detail::NamedTensors copies;
  for (const auto& [name, tensor] : tensors) copies.emplace(name, Access::inner(tensor).to_host());
  batch.add(path, detail::encode_tensor_file(copies, path));
}

void save_tensors(const std::string& path, const std::map<std::string, Tensor>& tensors) {
  FileBatch batch;
  save_tensors(batch, path, tensors);
  batch.commit();
}

}  // namespace braze
