#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "formats/torch/zip.h"

namespace braze::detail::torch {

/// A value in a pickle. Where Python would import or call something, this only says what.
struct Pickled {
  enum class Form : uint8_t {
    none,
    number,
    string,
    list,
    tuple,
    dict,        ///< `items` are keys and values in turn.
    global,      ///< `text` is its dotted name.
    call,        ///< Of the global `text`, with `items`.
    instance,    ///< Of the class `text`, made without a call.
    persistent,  ///< Stands for something outside the pickle, which `items[0]` identifies.
  };

  Form form = Form::none;
  Scalar number;
  std::string text;
  std::vector<const Pickled*> items;
  const Pickled* state = nullptr;  ///< Of a call's result or an instance.
};

/// `value`, if it has this form and enough items. Else throws an Error: "expected `what`".
const Pickled& expect(const Pickled& value, Pickled::Form form, size_t least_items, std::string_view what);

/// Reads a pickle of protocol 2 to 4 as data, which may have cycles.
class Pickle {
 public:
  /// Throws an Error at `where` that gives the byte's position and the cause.
  Pickle(std::string_view bytes, const Location& where);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const Pickled& root() const { return *root_; }

 private:
  std::deque<Pickled> objects_;
  const Pickled* root_;
};

/// Bounds a walk over a pickle's values, which may be shared or contain themselves.
struct PickleBudget {
  /// Counts a value that has `bytes` of text. Throws an Error past the limits.
  void spend(int depth, size_t bytes);

  int64_t spent = 0;
};

// Tensors as PyTorch pickles them: a call in the pickle gives the layout, and an entry of the zip the bytes.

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
