#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/base/host_tensor.h"

// Files of tensors, in any format. Contents decide how one is read, and its suffix how it is written.
// Every function throws an Error that names the file and the cause.

namespace braze::detail {

using NamedTensors = std::map<std::string, HostTensor>;

struct TensorFile {
  /// A tensor that is saved by itself, as in a `.npy` file, has the empty name.
  NamedTensors tensors;
  /// The entries that braze cannot hold, each with why: "has the dtype U16, which is not supported". Only
  /// using one is an error.
  std::map<std::string, std::string> unsupported;
  /// Whether it shows that it is all of a state and no shard: an index, or the very dict that `state_dict()`
  /// gave.
  bool is_whole_state = false;
};

/// Reads safetensors, `.npy`, `.npz` or what torch.save wrote. A path that ends in `.json` is an index, and
/// gives all that its shards hold.
TensorFile load_tensor_file(const std::string& path);
/// Reads a file of tensors, each of which must have a name.
TensorFile load_named_tensors(const std::string& path);
/// Several files as one. A name that is in two of them must have one value.
TensorFile load_shards(const std::vector<std::string>& paths);
/// The tensor `name` of a file, or its only one.
HostTensor load_one_tensor(const std::string& path, const std::string& name = {});
/// Throws unless every entry of `file`, which was read from `path`, is supported.
void check_supported(const TensorFile& file, const std::string& path);

/// The files that reading `path` would open: itself, and an index's shards.
std::vector<std::string> files_behind(const std::string& path);

/// The bytes for the file `path`: `.npz`, `.npy` for a single tensor, or else safetensors.
std::string encode_tensor_file(const NamedTensors& tensors, const std::string& path);

}  // namespace braze::detail
