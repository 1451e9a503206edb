#pragma once

#include <braze/files.h>
#include <braze/tensor.h>

#include <map>
#include <string>

namespace braze {

/// Reads safetensors, `.npz` or a dict that torch.save wrote, as the contents say; a path that ends in
/// `.json` is an index of shards. Throws an Error if an entry is not a tensor of a dtype that braze has.
BRAZE_API std::map<std::string, Tensor> load_tensors(const std::string& path, Device device = {});
/// Reads `.npy`, or any of the files that load_tensors reads if it holds one tensor.
BRAZE_API Tensor load_tensor(const std::string& path, Device device = {});
/// The tensor `name` of any such file, or else its only one.
BRAZE_API Tensor load_tensor(const std::string& path, const std::string& name, Device device);

struct TensorEntries {
  std::map<std::string, Tensor> tensors;  ///< One that was saved by itself, as in `.npy`, has the empty name.
  std::map<std::string, std::string> unsupported;  ///< Each with why: "has the dtype U16, which is ...".
};
/// Reads all that braze can of any such file, and lists the other entries.
BRAZE_API TensorEntries load_tensor_entries(const std::string& path, Device device = {});
/// The files that reading `path` would open: itself, and the shards of an index.
BRAZE_API std::vector<std::string> tensor_file_paths(const std::string& path);

/// Writes `.npz` if the path ends so, `.npy` likewise for one tensor, and else safetensors. The old file
/// stays until the new one is whole and on the disk.
BRAZE_API void save_tensors(const std::string& path, const std::map<std::string, Tensor>& tensors);
BRAZE_API void save_tensors(FileBatch& batch, const std::string& path,
                            const std::map<std::string, Tensor>& tensors);

}  // namespace braze
