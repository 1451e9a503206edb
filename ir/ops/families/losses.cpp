// Losses.

#include "ir/ops/support.h"

namespace braze::detail {
namespace {

/// PyTorch's numbers for a loss's `reduction`.
enum LossReduction : int64_t { keep_elements, take_mean, take_sum };

int64_t reduction_of(const Args& args) {
  const auto reduction = args.find<int64_t>("reduction");
  if (reduction < keep_elements || reduction > take_sum)
    fail("needs a reduction of 0, 1 or 2, but got {}", reduction);
  return reduction;
}

Expr total(Expr x) { return sum(x, all_dims(x.rank()), false); }

Expr reduced(Expr losses, const Args& args) {
  const int64_t reduction = reduction_of(args);
  return reduction == keep_elements ? losses
         : reduction == take_sum    ? total(losses)
                                    : mean(losses, all_dims(losses.rank()), false);
}

Expr finish(const Elementwise& frame, Expr losses, const Args& args) {
  return reduction_of(args) == keep_elements ? frame.finish(losses)
                                             : cast(reduced(losses, args), frame.dtype());
}

template <Expr (*of_error)(Expr error, const Args& args)>
Expr loss(const Args& args) {
  const Elementwise frame({args[0], args[1]}, Promotion::common, floats);
  const Expr prediction = frame.widen(args[0]);
  return finish(frame, of_error(prediction - frame.widen(args[1]), args), args);
}

Expr squared_error(Expr error, const Args&) { return square(error); }
Expr absolute_error(Expr error, const Args&) { return abs(error); }

/// Integers have no mean, and their sum is widened.
Expr l1_loss(const Args& args) {
  const DType dtype = result_dtype(std::vector<ExprOrNumber>{args[0], args[1]});
  if (!is_integer(dtype) || reduction_of(args) == take_mean) return loss<absolute_error>(args);
  const Expr errors = abs(args[0] - args[1]);
  return reduction_of(args) == take_sum ? total(cast(errors, DType::i64)) : errors;
}

/// Quadratic up to `delta`, and linear beyond.
Expr huber(Expr error, Expr delta) {
  const Expr distance = abs(error), is_near = distance < delta;
  return where(is_near, 0.5 * square(where(is_near, error, 0)), delta * (distance - 0.5 * delta));
}

Expr huber_error(Expr error, const Args& args) {
  const auto delta = args.find<double>("delta");
  if (!(delta > 0)) fail("needs a positive delta, but got {}", delta);
  return huber(error, parameter_like(error, delta));
}

Expr smooth_error(Expr error, const Args& args) {
  const auto beta = args.find<double>("beta");
  if (!(beta >= 0)) fail("needs a beta of at least 0, but got {}", beta);
  if (beta == 0) return abs(error);
  const Expr width = parameter_like(error, beta);
  return huber(error, width) / width;
}

/// `x` times a factor that broadcasts to it, if there is one.
Expr weighted(Expr x, Expr weight) { return weight ? x * expand(cast(weight, x.dtype()), x.sizes()) : x; }

/// The result is laid out like the argument at `leader`: the input or the target.
Elementwise binary_frame(const Args& args, size_t leader) {
  if (args[0].sizes() != args[1].sizes())
    fail("needs a target of the sizes of {}, but got {}", args[0], args[1]);
  return {{args[leader], args[1 - leader]}, Promotion::common, floats};
}

Expr binary_cross_entropy(const Args& args) {
  constexpr double lowest_log = -100, least_variance = 1e-12;
  const Elementwise frame = binary_frame(args, 0);
  const Expr x = frame.widen(args[0]), target = frame.widen(args[1]);
  const Expr value =
      checked((target - 1) * maximum(log1p(-x), lowest_log) - target * maximum(log(x), lowest_log),
              (x >= 0) & (x <= 1) & (target >= 0) & (target <= 1),
              "aten::binary_cross_entropy: an input or a target is not between 0 and 1");
  // The slope is (x - target) / (x * (1 - x)), with that divisor kept away from 0.
  const Expr inside = x * (1 - x) > least_variance, safe = where(inside, x, 0.5);
  const Expr odds = detach(where(inside, 0, log1p(-x) - log(x)));
  const Expr surrogate = where(inside, (target - 1) * log1p(-safe) - target * log(safe),
                               square(x - detach(target)) / (2 * least_variance) + target * odds);
  return finish(frame, weighted(with_gradient(value, surrogate), args[2]), args);
}

Expr binary_cross_entropy_with_logits(const Args& args) {
  const Elementwise frame = binary_frame(args, 1);
  const Expr x = frame.widen(args[0]), target = frame.widen(args[1]), positive = args[3];
  const Expr likelihood =
      weighted(log_sigmoid(x), positive ? (frame.widen(positive) - 1) * target + 1 : Expr());
  const Expr result = finish(frame, weighted((1 - target) * x - likelihood, args[2]), args);
  return is_floating(args[1].dtype()) ? cast(result, args[1].dtype()) : result;
}

Expr kl_div(const Args& args) {
  const Elementwise frame({args[1], args[0]}, Promotion::common, floats);
  const Expr x = frame.widen(args[0]), target = frame.widen(args[1]);
  if (args.find<bool>("log_target")) return finish(frame, exp(target) * (target - x), args);
  return finish(frame, call("aten::xlogy", target, target) - target * x, args);
}

/// The scores of a classifier, which has its classes along dimension 1, or along the only one.
struct Scores {
  Scores(Expr input, Expr class_weights) : dim(input.rank() > 1), x(floating_input(input)) {
    if (input.rank() == 0) fail("cannot be applied to a 0-dim tensor");
    if (!class_weights) return;
    if (class_weights.sizes() != Shape{x.size(dim)})
      fail("needs a weight for each of the {} classes, but got {}", x.size(dim), class_weights);
    weight = reshape(cast(class_weights, x.dtype()), positions(x, dim).sizes());
  }

  int64_t dim;
  Expr x;
  Expr weight;  ///< Broadcasts against `x`; may be absent.
};

/// The class of each sample, with size 1 along the classes.
class ClassLabels {
 public:
  ClassLabels(const Scores& scores, const Args& args) : args_(args), dim_(scores.dim) {
    const Shape sizes = spliced(scores.x.sizes(), dim_, 1, {});
    const Expr given = sizes.empty() && args[1].sizes() == Shape{1} ? reshape(args[1], {}) : args[1];
    if (given.sizes() != sizes || !is_integer(given.dtype()))
      fail("needs integer targets of sizes {} for {}, but got {}", to_string(sizes), args[0], args[1]);
    const Expr target = unsqueeze(cast(given, DType::i64), dim_);
    counts_ = target != args.find<int64_t>("ignore_index");
    index_ = checked_index(where(counts_, target, 0), scores.x, dim_, false, args.row().name);
    weight_ = scores.weight ? gather(scores.weight, {index_}, {dim_}) : Expr();
    total_weight = total(where(counts_, weight_ ? weight_ : args.builder().literal(1, scores.x.dtype()), 0));
  }

  /// The weighted score of each sample's class. Its gradient is a comparison, which fuses, not a scatter.
  Expr pick(Expr x) const {
    const Expr surrogate = sum(where(positions(x, dim_) == index_, x, 0), {dim_}, true);
    return weighted(with_gradient(gather(x, {index_}, {dim_}), surrogate), weight_);
  }

  /// The result for these losses of the samples.
  Expr finish(Expr losses) const {
    losses = squeeze(where(counts_, losses, 0), {dim_});
    const int64_t reduction = reduction_of(args_);
    if (reduction != keep_elements)
      losses = reduction == take_sum ? total(losses) : total(losses) / total_weight;
    return contiguous(cast(losses, args_[0].dtype()));
  }

  Expr total_weight;

 private:
  const Args& args_;
  int64_t dim_;
  Expr counts_, index_, weight_;
};

/// The loss, and the weight of the samples that count.
std::vector<Expr> negative_likelihood_and_weight(const Args& args) {
  const Scores scores(args[0], args[2]);
  const ClassLabels labels(scores, args);
  const bool is_summed = reduction_of(args) != keep_elements || args[0].rank() == 1;
  const DType dtype = args[0].dtype();
  return {labels.finish(-labels.pick(scores.x)),
          is_summed ? cast(detach(labels.total_weight), dtype) : args.builder().literal(0, dtype)};
}

Expr negative_likelihood(const Args& args) { return negative_likelihood_and_weight(args)[0]; }

Expr cross_entropy(const Args& args) {
  const Scores scores(args[0], args[2]);
  const auto smoothing = args.find<double>("label_smoothing");
  if (!(smoothing <= 1)) fail("needs a label_smoothing of at most 1, but got {}", smoothing);
  const Expr logs = call("aten::log_softmax", scores.x, scores.dim);
  const auto own_share = [&] { return parameter_like(logs, 1 - smoothing); };
  const auto even_share = [&] {
    return parameter_like(logs, smoothing) / cast(args.builder().count(logs, {scores.dim}), logs.dtype());
  };

  if (is_floating(args[1].dtype()) && args[1].sizes() == logs.sizes()) {
    Expr chances = cast(args[1], logs.dtype());
    if (smoothing > 0) chances = chances * own_share() + even_share();
    const Expr losses = -sum(weighted(logs * chances, scores.weight), {scores.dim}, false);
    return cast(reduced(losses, args), promote(args[0].dtype(), args[1].dtype()));
  }
  const ClassLabels labels(scores, args);
  Expr likelihood = labels.pick(logs);
  if (smoothing > 0)
    likelihood =
        likelihood * own_share() + even_share() * sum(weighted(logs, scores.weight), {scores.dim}, true);
  return labels.finish(-likelihood);
}

}  // namespace

void add_losses(Registry& table) {
  table.op("aten::mse_loss(Tensor self, Tensor target, int reduction=1)", loss<squared_error>);
  table.op("aten::l1_loss(Tensor self, Tensor target, int reduction=1)", l1_loss);
  table.op("aten::huber_loss(Tensor self, Tensor target, int reduction=1, float delta=1.0)",
           loss<huber_error>);
  table.op("aten::smooth_l1_loss(Tensor self, Tensor target, int reduction=1, float beta=1.0)",
           loss<smooth_error>);
  table.op("aten::binary_cross_entropy(Tensor self, Tensor target, Tensor? weight=None, int reduction=1)",
           binary_cross_entropy);
  table.op(
      "aten::binary_cross_entropy_with_logits(Tensor self, Tensor target, Tensor? weight=None, "
      "Tensor? pos_weight=None, int reduction=1)",
      binary_cross_entropy_with_logits);
  table.op("aten::kl_div(Tensor self, Tensor target, int reduction=1, bool log_target=False)", kl_div);
  const std::string labelled =
      "(Tensor self, Tensor target, Tensor? weight=None, int reduction=1, int ignore_index=-100";
  for (const std::string name : {"aten::nll_loss", "aten::nll_loss2d", "aten::nll_loss_nd"})
    table.op(name + labelled + ")", negative_likelihood);
  for (const std::string name : {"aten::nll_loss_forward", "aten::nll_loss2d_forward"})
    table.op(name + labelled + ") -> (Tensor, Tensor)", negative_likelihood_and_weight);
  table.op("aten::cross_entropy_loss" + labelled + ", float label_smoothing=0.0)", cross_entropy);
}

}  // namespace braze::detail
