#include <braze/tensor_files.h>

#include "api/access.h"
#include "formats/files.h"
#include "formats/tensor_file.h"

namespace braze {

using detail::api::Access;

std::map<std::string, Tensor> load_tensors(const std::string& path, Device device) {
  detail::TensorFile file = detail::load_named_tensors(path);
  detail::check_supported(file, path);
  std::map<std::string, Tensor> tensors;
  while (!file.tensors.empty()) {  // Each host copy goes as soon as it has served.
    const auto entry = file.tensors.extract(file.tensors.begin());
    tensors.emplace(entry.key(),
                    Access::outer(detail::Tensor::from_host(entry.mapped(), Access::inner(device))));
  }
  return tensors;
}

Tensor load_tensor(const std::string& path, Device device) {
  return Access::outer(detail::Tensor::from_host(detail::load_one_tensor(path), Access::inner(device)));
}

void save_tensors(const std::string& path, const std::map<std::string, Tensor>& tensors) {
  detail::api::refuse_while_tracing("save_tensors");
  detail::NamedTensors copies;
  for (const auto& [name, tensor] : tensors) copies.emplace(name, Access::inner(tensor).to_host());
  detail::write_file(path, detail::encode_tensor_file(copies, path));
}

}  // namespace braze
