#pragma once

#include <optional>
#include <span>
#include <unordered_set>
#include <vector>

#include "ir/base/datum.h"
#include "ir/graph/graph.h"
#include "ir/graph/guard.h"

namespace braze::detail::api {

/// The arguments that a traced graph is right for, at one of its inputs.
struct Pattern {
  /// Any argument of the kind, dtype and rank of `example`.
  explicit Pattern(const Datum& example);

  bool admits(const Datum& argument) const;
  /// Adds guards to a graph that leaves the library, where callers are not matched against patterns.
  void guard(Guards& guards, SsaValue* input) const;

  Kind kind;
  TensorType type;             ///< Its sizes are Type::unknown_size where any will do.
  std::optional<Datum> value;  ///< Of a string, or of a number that was read.
  bool type_read = false;      ///< The dtype or the rank, or a number's kind, steered the trace.
  bool strides_read = false;
  /// Strides decide what aliases what, so they matter to a graph that was lowered while it was traced.
  bool lowered = false;
};

/// What the C++ code that records a graph has learnt of the graph's inputs.
class Reliance {
 public:
  void add_input(const SsaValue* input, const Datum& example);
  const std::vector<Pattern>& patterns() const { return patterns_; }

  /// The dtype or the rank of a tensor.
  void on_type(const SsaValue* tensor);
  void on_size(const SsaValue* tensor, int64_t dim);
  void on_sizes(const SsaValue* tensor) { follow({tensor, Depth::sizes}); }
  /// Its sizes, its strides as far as they decide aliasing, and the kinds of numbers, which decide dtypes.
  void on_lowering(const SsaValue* tensor);
  void on_strides(const SsaValue* tensor) { follow({tensor, Depth::strides}); }
  void on_value(const SsaValue* number) { follow({number, Depth::sizes}); }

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
  std::vector<Pattern> patterns_;
  std::unordered_set<const SsaValue*> followed_[3];  ///< For each Depth.
  bool ranks_vary_ = false;
};

}  // namespace braze::detail::api
