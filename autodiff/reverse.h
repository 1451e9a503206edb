#pragma once

#include <vector>

#include "ir/ops/builder/expr.h"

namespace braze::detail {

/// Whether a backward pass stops at the marks of `torch.no_grad()`. Forward mode does not.
enum class NoGrad : bool { heed, ignore };

/// Appends the backward pass to the builder's graph, which is lowered and free of writes. Gives the
/// gradient of sum(outputs[i] * cotangents[i]) for each of `wrt`, or an absent Expr where it is zero.
/// The new nodes are ordinary primitives, so the result can be differentiated again.
/// If no node before `first` makes one of `wrt`, giving it saves the time that those nodes would take.
std::vector<Expr> gradients(Builder& builder, const std::vector<Expr>& outputs,
                            const std::vector<Expr>& cotangents, const std::vector<Expr>& wrt,
                            Node* first = nullptr, NoGrad no_grad = NoGrad::heed);

}  // namespace braze::detail
