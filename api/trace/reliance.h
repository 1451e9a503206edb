#pragma once

#include <unordered_set>
#include <vector>

#include "ir/graph/assumptions.h"
#include "ir/graph/graph.h"

namespace braze::detail::api {

/// What the C++ code that records a graph has learnt of the graph's inputs.
class Reliance {
 public:
  void add_input(const SsaValue* input, const Datum& example);
  /// For each input, what a call must match to use this trace: at least the kind, the dtype and the rank.
  const std::vector<Assumption>& matched() const { return matched_; }
  /// The part of that which the traced code has read, for a graph that leaves the library.
  Assumptions read() const;

  /// The dtype or the rank of a tensor.
  void on_type(const SsaValue* tensor);
  void on_size(const SsaValue* tensor, int64_t dim);
  void on_sizes(const SsaValue* tensor) { follow({tensor, Depth::sizes}); }
  /// Its sizes, its strides as far as they decide aliasing, and the kinds of numbers, which decide dtypes.
  void on_lowering(const SsaValue* tensor);
  void on_value(const SsaValue* number) { follow({number, Depth::sizes}); }

  /// All that the trace `callee` relied on, whose inputs are `arguments`.
  void on_call(const Reliance& callee, const std::vector<SsaValue*>& arguments);

  /// From now on, ranks may depend on sizes or on the values of numbers.
  void let_ranks_vary() { ranks_vary_ = true; }

 private:
  enum class Depth : uint8_t { sizes, lowering, strides };
  struct Need {
    const SsaValue* value;
    Depth depth;
  };

  /// Goes back to the inputs that decide a tensor's layout or a number's value.
  void follow(Need first);
  size_t position_of(const SsaValue* input) const;

  std::vector<const SsaValue*> inputs_;
  std::vector<Datum> examples_;
  std::vector<Assumption> matched_;
  std::vector<bool> type_read_;  ///< The dtype or the rank, or a number's kind, steered the trace.
  std::unordered_set<const SsaValue*> followed_[3];  ///< For each Depth.
  bool ranks_vary_ = false;
};

}  // namespace braze::detail::api
