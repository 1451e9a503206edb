#pragma once

#include <map>
#include <string>
#include <vector>

#include "formats/archive.h"
#include "formats/tensor_file.h"
#include "runtime/exec/device.h"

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

/// The dtype that a member takes from an entry of the dtype `given`, if it is replaced by it.
DType dtype_to_load(const Member& member, DType given);

/// Adds to `entries` what the `changing` among `members` need, beyond an entry for each that is a tensor.
void describe_values(const std::vector<const Member*>& changing, const std::vector<Member>& members,
                     NamedTensors& entries);

/// The inverse: gives values on `device` by the names of their members, and takes out the entries that only
/// served for that. Throws an Error if the description is malformed.
std::map<std::string, Datum> take_described_values(NamedTensors& entries, const std::vector<Member>& members,
                                                   Device& device);

}  // namespace braze::detail
