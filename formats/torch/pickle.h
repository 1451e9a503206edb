#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "ir/base/error.h"
#include "ir/base/scalar.h"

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

}  // namespace braze::detail::torch
