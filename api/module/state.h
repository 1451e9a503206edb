#pragma once

#include <set>
#include <string>
#include <vector>

#include "formats/archive.h"
#include "formats/tensor_file.h"
#include "runtime/exec/tensor.h"

// State files: what goes into one, and the rule by which one is loaded. The command line, C++ and C all come
// here. The members' tensors hold data, and their `is_assigned` and `is_written` are up to date.

namespace braze::detail {

/// PyTorch's `state_dict`, and every other member that a call can change.
NamedTensors state_entries(const std::vector<Member>& members);
/// The bytes of the state file `path`, in the format of its suffix.
std::string encode_state(const NamedTensors& entries, const std::string& path);

struct LoadedState {
  std::vector<std::string> kept;  ///< The parameters and buffers that the files did not have.
  std::set<int> replaced;         ///< The members that have another value, rather than other elements.
};

/// Gives the members the values in the files, which are shards of one state. Throws an Error, and changes
/// nothing, for an entry that is unknown or does not suit its member and, unless `allow_missing`, for a
/// member that a `state_dict` would have and the files do not.
LoadedState load_state(std::vector<Member>& members, Device& device, const std::vector<std::string>& paths,
                       bool allow_missing);

HostTensor cast_on_host(const HostTensor& tensor, DType dtype);
/// Copies `source` into `destination`, which has its dtype and sizes, and renews a seal. Whatever lies
/// between the elements of `destination` stays as it is.
void overwrite(const Tensor& destination, const HostTensor& source);
/// Throws an Error unless `value` is of the type that was declared for `member`.
void check_declared(const Member& member, const Datum& value);
/// "; did you mean 'x'?", or nothing if no member has a name like `name`.
std::string suggest_member(const std::vector<Member>& members, const std::string& name);

}  // namespace braze::detail
