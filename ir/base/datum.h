#pragma once

#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "ir/base/scalar.h"
#include "ir/base/tree.h"
#include "ir/base/type.h"

namespace braze::detail {

/// A tensor as host code sees it. The runtime's tensors hold data; the specialiser's stand for it.
class TensorHandle {
 public:
  virtual ~TensorHandle() = default;
  virtual const TensorType& type() const = 0;
  /// The only element; the caller has checked that there is exactly one.
  virtual Scalar item() const = 0;
  /// Whether this is a 0-dim constant that was a Python number, and so promotes as one.
  virtual bool was_number() const { return false; }
};

/// From a tensor's first byte to just past its last.
struct ByteRange {
  uintptr_t begin = 0, end = 0;
};

class Datum;
class Graph;

/// The elements of a list or a tuple. Lists are shared and mutable, as in Python.
struct Sequence {
  bool is_tuple = false;
  std::vector<Datum> items;
};

/// What a graph's value holds while the graph runs. Devices are strings. A function is a graph if it is
/// a custom gradient; other functions, and modules, are None.
class Datum {
 public:
  Datum() = default;
  Datum(Scalar value) : value_(value) {}
  Datum(std::string value) : value_(std::move(value)) {}
  Datum(std::shared_ptr<TensorHandle> value) : value_(std::move(value)) {}
  Datum(std::shared_ptr<const Graph> function) : value_(std::move(function)) {}
  static Datum list(std::vector<Datum> items);
  static Datum tuple(std::vector<Datum> items);
  static Datum ints(const Shape& values);

  /// One of none, boolean, integer, real, string, tensor, list and tuple; opaque for a function.
  Kind kind() const;
  bool is_none() const { return std::holds_alternative<std::monostate>(value_); }
  bool is_number() const { return std::holds_alternative<Scalar>(value_); }
  bool is_tensor() const { return std::holds_alternative<std::shared_ptr<TensorHandle>>(value_); }
  bool is_sequence() const { return std::holds_alternative<std::shared_ptr<Sequence>>(value_); }

  /// Each throws an Error if the datum is something else.
  Scalar number() const;
  const std::string& string() const;
  const std::shared_ptr<TensorHandle>& tensor() const {
    if (!is_tensor()) refuse("a tensor");
    return std::get<std::shared_ptr<TensorHandle>>(value_);
  }
  std::vector<Datum>& items() const;
  /// Null if the datum is something else.
  const std::shared_ptr<const Graph>* function() const {
    return std::get_if<std::shared_ptr<const Graph>>(&value_);
  }

  /// The exact type; an empty list has elements of unknown type.
  Type type() const;

 private:
  [[noreturn]] void refuse(const char* wanted) const;

  std::variant<std::monostate, Scalar, std::string, std::shared_ptr<TensorHandle>, std::shared_ptr<Sequence>,
               std::shared_ptr<const Graph>>
      value_;
};

inline bool is_floating_tensor(const Datum& datum) {
  return datum.is_tensor() && is_floating(datum.tensor()->type().dtype);
}

/// Calls `visit` on everything in `data`, with each list or tuple before its items.
template <class Visit>
void walk(std::span<const Datum> data, const Visit& visit) {
  walk_trees(data, [&](const Datum& datum) {
    visit(datum);
    return datum.is_sequence() ? &datum.items() : nullptr;
  });
}

/// How many items `data` has, with all that they hold. Throws an Error past limits::list_items.
int64_t count_items(std::span<const Datum> data);
/// Everything in `data` that is not a list or tuple, depth first.
std::vector<Datum> flatten(const std::vector<Datum>& data);
/// The inverse of flatten: `leaves` in new lists and tuples, nested as those of `pattern` are.
std::vector<Datum> unflatten(const std::vector<Datum>& pattern, const std::vector<Datum>& leaves);

}  // namespace braze::detail
