#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "ir/ops/builder/expr.h"

namespace braze::detail {

/// Keeps the values between two convolutions in the layout that the first one wrote (see
/// ir/ops/builder/convolution.h). It is shown a simplified graph's nodes in order, and repeats those that it
/// can on the blocked tensors.
class Blocking {
 public:
  explicit Blocking(Builder& builder);

  /// `value` in blocks along dimension 1, contiguous in memory.
  Expr stored_in_blocks(SsaValue* value, int64_t block);
  /// Makes the users of `value` read `in_blocks`, whose channels are dimension `dim`.
  void replace(SsaValue* value, Expr in_blocks, int64_t dim = 1);
  /// Repeats `node` in blocks if an operand is so, it leaves the channels alone, and a convolution follows.
  void follow(Node& node);

 private:
  /// A value in blocks.
  struct BlockedValue {
    Expr value;
    int64_t dim;

    int64_t block() const { return value.size(-1); }
  };

  Expr in_blocks(SsaValue* value, int64_t dim, int64_t block);
  std::optional<BlockedValue> leading_operand(const Node& node) const;
  std::optional<BlockedValue> repeat(const Node& node, const BlockedValue& leader);
  std::optional<BlockedValue> repeat_reshape(const Node& node, const BlockedValue& operand);
  std::optional<BlockedValue> join_channels(const Node& node, const BlockedValue& leader);
  BlockedValue copy(const Node& node, const std::vector<SsaValue*>& inputs, int64_t dim, int64_t block);

  Builder& builder_;
  std::unordered_set<const SsaValue*> feeds_convolution_, results_;
  std::unordered_map<const SsaValue*, BlockedValue> blocked_;
  std::map<std::pair<int, int64_t>, Expr> stored_;
};

/// `x` if its elements lie in memory in row-major order, else such a copy.
Expr stored_contiguously(Expr x);

}  // namespace braze::detail
