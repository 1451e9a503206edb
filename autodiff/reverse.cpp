#include "autodiff/reverse.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "autodiff/backward.h"
#include "autodiff/rules.h"
#include "ir/ops/builder/indexing.h"
#include "ir/ops/builder/math.h"
#include "ir/ops/builder/structure.h"
#include "ir/ops/inner_gradients.h"

namespace braze::detail {
namespace {

Expr plus(Expr a, Expr b) { return a && b ? a + b : a ? a : b; }

/// The gradient of the elements of a value from `start` on, along some dimension.
struct Piece {
  int64_t start;
  int64_t end;
  Expr grad;
};

/// Disjoint pieces in order, with zeros between them, as one cat of the given sizes.
Expr join(const std::vector<Piece>& pieces, const Shape& sizes, int64_t dim) {
  // Pieces of one length make a kernel without masks, so a few unused chunks are filled one by one.
  const int64_t length = pieces[0].end - pieces[0].start;
  const auto is_chunk = [&](const Piece& p) { return p.end - p.start == length && p.start % length == 0; };
  const bool chunked = sizes[dim] % length == 0 && std::all_of(pieces.begin(), pieces.end(), is_chunk) &&
                       sizes[dim] / length <= std::max<int64_t>(8, 2 * std::ssize(pieces));

  std::vector<Expr> parts;
  int64_t filled = 0;
  const auto fill_to = [&](int64_t end) {
    Shape gap = sizes;
    gap[dim] = chunked ? length : end - filled;
    for (; filled < end; filled += gap[dim])
      parts.push_back(full(pieces[0].grad.builder(), gap, 0, pieces[0].grad.dtype()));
  };
  for (const Piece& piece : pieces) {
    fill_to(piece.start);
    parts.push_back(piece.grad);
    filled = piece.end;
  }
  fill_to(sizes[dim]);
  return parts.size() == 1 ? parts[0] : cat(parts, dim);
}

/// The sum of the gradients that have reached one value. Those of its slices are kept apart, so that they
/// can be put side by side instead of each being padded and added.
class Accumulator {
 public:
  bool is_zero() const { return !whole_ && slices_.empty(); }
  void add(Expr grad) { whole_ = plus(whole_, grad); }
  /// The gradient of a gather is a scatter onto zeros, which may as well start from the sum so far.
  void add_scattered(Expr grad) {
    const Node& node = *grad.value()->node();
    if (!whole_ || node.prim != Prim::scatter_add) return add(grad);
    std::vector<SsaValue*> inputs = node.inputs();
    inputs[0] = whole_.value();
    whole_ = grad.builder().copy(node, inputs);
  }
  void add_slice(int64_t dim, int64_t start, Expr grad) {
    Expr& sum = slices_[dim][{start, start + grad.size(dim)}];
    sum = plus(sum, grad);
  }

  Expr total(const Shape& sizes) {
    for (const auto& [dim, ranges] : slices_) {
      std::vector<std::vector<Piece>> layers;  // Overlapping slices go in different layers.
      for (const auto& [range, grad] : ranges) {
        const Piece piece{range.first, range.second, grad};
        const auto has_room = [&](const auto& layer) { return layer.back().end <= piece.start; };
        const auto layer = std::find_if(layers.begin(), layers.end(), has_room);
        (layer == layers.end() ? layers.emplace_back() : *layer).push_back(piece);
      }
      for (const auto& layer : layers) add(join(layer, sizes, dim));
    }
    slices_.clear();
    return whole_;
  }

 private:
  Expr whole_;
  std::map<int64_t, std::map<std::pair<int64_t, int64_t>, Expr>> slices_;
};

bool can_carry_gradient(const Type& type) {
  return type.is_tensor() ? !type.has_dtype || is_floating(type.tensor.dtype) : !type.is_number();
}

class BackwardPass {
 public:
  BackwardPass(Builder& builder, const std::vector<Expr>& wrt, Node* first, NoGrad no_grad)
      : builder_(builder), no_grad_(no_grad), first_new_id_(builder.graph().id_limit()) {
    for (const Expr& x : wrt)
      if (can_carry_gradient(x.value()->type)) active_.insert(x.value());
    for (const Node* node : builder.nodes_from(first)) {
      if (!reads_active(*node)) continue;
      nodes_.push_back(node);
      for (const SsaValue* output : node->outputs())
        if (can_carry_gradient(output->type)) active_.insert(output);
    }
  }

  void seed(Expr output, Expr cotangent) {
    if (!output || !cotangent || !active_.contains(output.value())) return;
    builder_.location = location_of(*output.value());
    sums_[output.value()].add(expand(cast(cotangent, output.dtype()), output.sizes()));
  }

  void run() {
    for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) visit(**node);
  }

  /// The gradient of `value`, once all its users have been visited. It is named after the value.
  Expr gradient(const SsaValue* value) {
    if (sums_[value].is_zero()) return {};
    builder_.location = location_of(*value);
    const Expr grad = sums_[value].total(value->tensor().sizes);
    SsaValue& made = *grad.value();
    if (made.id() >= first_new_id_ && !value->name.empty() && (made.name.empty() || !value->node()))
      made.name = "grad_" + argument_name(*value);
    return grad;
  }

 private:
  bool is_ignored_mark(const Node& node) const {
    return no_grad_ == NoGrad::ignore &&
           (node.kind == kinds::no_grad || node.kind == kinds::with_reverse_gradient);
  }

  bool reads_active(const Node& node) const {
    if (is_ignored_mark(node)) return active_.contains(node.input(0));
    if (node.prim == Prim::detach) return false;
    if (node.prim == Prim::with_gradient && !has_backward(node)) return active_.contains(node.input(1));
    for (const SsaValue* input : node.inputs())
      if (active_.contains(input)) return true;
    for (const auto& block : node.blocks()) {
      if (reads_active(block->end())) return true;
      for (const Node& inner : block->nodes())
        if (reads_active(inner)) return true;
    }
    return false;
  }

  void refuse_if_needed(const Node& node) {
    // Final write-backs follow every node that the outputs depend on, so they cannot change a gradient.
    if (node.prim == Prim::copy && met_gradient_)
      fail_at(node.location, "cannot differentiate a graph that still has writes");
    for (const SsaValue* output : node.outputs())
      if (!sums_[output].is_zero())
        fail_at(node.location, "cannot differentiate {}{}", node.kind,
                node.blocks().empty() ? "" : ", whose course depends on data");
  }

  void visit(const Node& node) {
    if (node.prim == Prim::none || node.prim == Prim::copy) return refuse_if_needed(node);
    const Expr grad = gradient(node.output());
    if (!grad || grad.numel() == 0) return;
    met_gradient_ = true;
    // A tangent that is computed under no_grad has no gradient either, so it gets the mark too.
    if (is_ignored_mark(node))
      return sums_[node.input(0)].add(node.prim == Prim::detach ? builder_.copy(node, {grad.value()}) : grad);
    if (node.prim == Prim::slice && node.int_argument(4) == 1) {
      sums_[node.input(0)].add_slice(node.int_argument(1), node.int_argument(2), grad);
      return;
    }
    std::vector<Expr> operands;
    std::vector<bool> wanted;
    for (SsaValue* operand : node.operands()) {
      operands.push_back(builder_.wrap(operand));
      wanted.push_back(active_.contains(operand));
    }
    const std::vector<Expr> parts = pull_back(node, operands, builder_.wrap(node.output()), grad, wanted);
    if (node.prim == Prim::gather && parts[0]) return sums_[node.input(0)].add_scattered(parts[0]);
    for (size_t i = 0; i < parts.size(); ++i) sums_[node.input(i)].add(parts[i]);
  }

  Builder& builder_;
  NoGrad no_grad_;
  int first_new_id_;
  std::unordered_set<const SsaValue*> active_;  ///< The values that vary with `wrt`.
  std::unordered_map<const SsaValue*, Accumulator> sums_;
  std::vector<const Node*> nodes_;  ///< Those that read an active value, in order.
  bool met_gradient_ = false;       ///< Whether any node visited so far had a gradient.
};

}  // namespace

std::vector<Expr> gradients(Builder& builder, const std::vector<Expr>& outputs,
                            const std::vector<Expr>& cotangents, const std::vector<Expr>& wrt, Node* first,
                            NoGrad no_grad) {
  if (cotangents.size() != outputs.size())
    fail("got {} cotangents for {} outputs", cotangents.size(), outputs.size());
  const Location callers = builder.location;
  BackwardPass pass(builder, wrt, first, no_grad);
  for (size_t i = 0; i < outputs.size(); ++i) pass.seed(outputs[i], cotangents[i]);
  pass.run();
  std::vector<Expr> results;
  for (const Expr& x : wrt) results.push_back(pass.gradient(x.value()));
  builder.location = callers;
  return results;
}

}  // namespace braze::detail
