#pragma once

#include <string>
#include <vector>

#include "formats/torch/pickle.h"
#include "formats/torch/zip.h"

// Tensors as PyTorch pickles them: a call in the pickle gives the layout, and an entry of the zip the bytes.

namespace braze::detail::torch {

struct PickledTensor {
  Datum tensor;  ///< A StoredTensor, or None if there is a `problem`.
  bool is_parameter = false, requires_grad = false;
  std::string problem;  ///< What the value is instead, as in "a lazily negated tensor".
};

/// Whether `value` is a call that makes a tensor or a parameter, of any kind.
bool is_pickled_tensor(const Pickled& value);
/// Storages are entries in `folder`. Throws an Error, which may mention `name`, if the call is malformed.
PickledTensor read_pickled_tensor(const Pickled& call, Zip& zip, const std::string& folder,
                                  const std::string& name);

struct SavedDict {
  /// In order; a value that is no tensor has a `problem`. Those of inner dicts have dotted names, and a
  /// tensor that was saved by itself has an empty name.
  std::vector<std::pair<std::string, PickledTensor>> tensors;
  bool is_state_dict = false;  ///< It has the `_metadata` that `Module.state_dict()` attaches.
};

/// What torch.save wrote to `zip`. Throws an Error that names the entry unless that was a dict or a tensor.
SavedDict read_saved_tensors(Zip& zip);

}  // namespace braze::detail::torch
