#include "runtime/reference/history.h"

#include <algorithm>
#include <set>
#include <utility>

#include "autodiff/rules.h"
#include "ir/ops/builder/math.h"
#include "ir/ops/builder/structure.h"
#include "runtime/reference/walker.h"

namespace braze::detail::reference {
namespace {

using Exprs = std::vector<Expr>;

const Tensor& tensor_of(const Datum& datum) { return Tracked::of(datum).variable.tensor; }
const std::shared_ptr<GradientBuffer>& buffer_of(const Datum& datum) {
  return Tracked::of(datum).variable.buffer;
}
int view_number(const Datum& datum) { return Tracked::of(datum).variable.view; }

/// Whether `datum` is no view, and has a place of its own for each element.
bool is_plain(const Datum& datum) {
  return view_number(datum) < 0 && !may_overlap_itself(tensor_of(datum).sizes(), tensor_of(datum).strides());
}

Datum zeros(DType dtype, const Shape& sizes) {
  return Tracked::fresh(Tensor::from_host(HostTensor(dtype, sizes)));
}

Datum view_of(const Datum& whole, Tensor view, std::shared_ptr<GradientBuffer> buffer) {
  return Tracked::make({std::move(view), std::move(buffer)}, Tracked::of(whole).memory);
}

}  // namespace

/// One backward pass, over the steps that there were when it began.
class History::Backward {
 public:
  Backward(History& history, const GradientCall& call)
      : history_(history), call_(call), end_(history.steps_.size()) {
    for (const Datum& input : call.inputs) {
      active_.insert(buffer_of(input).get());
      targets_.push_back(is_plain(input) ? input : zeros(tensor_of(input).dtype(), tensor_of(input).sizes()));
    }
    for (size_t i = 0; i < end_; ++i) {
      const Step& step = history.steps_[i];
      if (std::ranges::any_of(step.operands, [&](const Datum& operand) { return is_active(operand); }))
        active_.insert(buffer_of(step.result).get());
    }
  }

  std::vector<Datum> run() && {
    for (size_t i = 0; i < call_.outputs.size(); ++i) {
      const TensorType& type = call_.outputs[i].tensor()->type();
      const Datum one = Tracked::fresh(Tensor::from_host(HostTensor::of(1, type.dtype)));
      add(call_.outputs[i], call_.cotangents[i].is_none() ? one : call_.cotangents[i]);
    }
    std::vector<std::optional<Datum>> found(call_.inputs.size());
    for (position_ = end_; position_-- > 0;) {
      const Step& step = history_.steps_[position_];
      // An input that was written to means its latest contents.
      for (size_t i = 0; i < found.size(); ++i)
        if (!step.node && !found[i] && buffer_of(step.result) == buffer_of(call_.inputs[i]))
          found[i] = gradient(targets_[i]);
      if (sums_.contains(buffer_of(step.result).get())) step.node ? apply_rule(step) : undo_write(step);
    }
    std::vector<Datum> gradients;
    for (size_t i = 0; i < found.size(); ++i)
      gradients.push_back(found[i] ? *found[i] : gradient(targets_[i]));
    return gradients;
  }

 private:
  bool is_active(const Datum& tensor) const {
    return is_floating(tensor_of(tensor).dtype()) && active_.contains(buffer_of(tensor).get());
  }

  /// The part of a gradient that belongs to `tensor`, seen at `sizes`.
  Datum region(const Datum& tensor, const Shape& sizes) {
    const Tensor& shown = tensor_of(tensor);
    Datum& sum = sums_[buffer_of(tensor).get()];
    if (sum.is_none())
      sum = zeros(shown.dtype(), {static_cast<int64_t>(shown.storage()->bytes()) / size_of(shown.dtype())});
    return view_of(sum, tensor_of(sum).view(sizes, shown.strides(), shown.offset()), buffer_of(sum));
  }

  Datum region(const Datum& tensor) { return region(tensor, tensor_of(tensor).sizes()); }

  Datum gradient(const Datum& input) {
    return sums_.contains(buffer_of(input).get()) ? history_.copy_of(region(input)) : Datum();
  }

  void add(const Datum& tensor, const Datum& gradient) {
    if (!is_active(tensor)) return;
    accumulate(tensor, gradient);
    if (tensor_of(tensor).numel() == 0) return;
    for (size_t i = 0; i < targets_.size(); ++i)
      if (!is_plain(call_.inputs[i]) && is_within(tensor, call_.inputs[i]))
        accumulate(targets_[i], carried_up(tensor, gradient, call_.inputs[i]));
  }

  /// Whether `tensor` is `whole`, or a view of it.
  bool is_within(const Datum& tensor, const Datum& whole) const {
    int above = view_number(tensor);
    while (above > view_number(whole)) above = view_number(history_.views_[above].operand);
    return above == view_number(whole) && buffer_of(tensor) == buffer_of(whole);
  }

  /// The gradient of `whole` that comes from that of a `tensor` within it.
  Datum carried_up(Datum tensor, Datum gradient, const Datum& whole) {
    while (view_number(tensor) != view_number(whole)) {
      const View& view = history_.views_[view_number(tensor)];
      gradient = history_.compute({view.operand, tensor, gradient}, [&](const Exprs& x) {
        return pull_back(*view.node, {x[0]}, x[1], expand(cast(x[2], x[1].dtype()), x[1].sizes()), {true});
      })[0];
      tensor = view.operand;
    }
    return gradient;
  }

  void accumulate(const Datum& tensor, const Datum& gradient) {
    const TensorType& type = tensor_of(tensor).type();
    Shape distinct = type.sizes;  // The elements of an expanded tensor add up where they are.
    for (int64_t dim = 0; dim < type.rank(); ++dim)
      if (type.strides[dim] == 0) distinct[dim] = std::min<int64_t>(distinct[dim], 1);
    if (view_number(tensor) >= 0 && may_overlap_itself(distinct, type.strides)) {  // Overlapping windows.
      const Datum operand = history_.views_[view_number(tensor)].operand;
      return accumulate(operand, carried_up(tensor, gradient, operand));
    }
    history_.compute({region(tensor, distinct), gradient}, [&](const Exprs& x) {
      return Exprs{assign(x[0], x[0] + sum_to(expand(cast(x[1], type.dtype), type.sizes), distinct))};
    });
  }

  void undo_write(const Step& step) {
    const Datum gradient = history_.copy_of(region(step.result));
    history_.compute({region(step.result)}, [](const Exprs& x) { return Exprs{assign(x[0], 0)}; });
    add(step.operands[0], gradient);
  }

  void apply_rule(const Step& step) {
    std::vector<Datum> tensors = step.values;
    tensors.push_back(region(step.result));
    std::vector<bool> wanted;
    for (const Datum& operand : step.operands) wanted.push_back(is_active(operand));
    const std::vector<Datum> gradients = history_.compute(tensors, [&](const Exprs& x) {
      x[0].builder().location = step.node->location;
      return pull_back(*step.node, {x.begin(), x.end() - 2}, x[wanted.size()], x.back(), wanted);
    });
    for (size_t i = 0; i < gradients.size(); ++i)
      if (!gradients[i].is_none()) add(step.operands[i], gradients[i]);
  }

  History& history_;
  const GradientCall& call_;
  size_t end_, position_ = end_;
  /// The inputs, or for each that is not plain a dense tensor, which leaves out the other uses of its memory.
  std::vector<Datum> targets_;
  std::set<const GradientBuffer*> active_;
  std::map<const GradientBuffer*, Datum> sums_;  ///< Each is laid out as its gradient buffer's memory is.
};

std::vector<Datum> History::compute(const std::vector<Datum>& tensors, const Formula& formula) {
  const auto graph = std::make_shared<Graph>();
  Builder builder(*graph);
  Exprs inputs;
  for (const Datum& tensor : tensors) inputs.push_back(builder.input(tensor.type()));
  for (const Expr result : formula(inputs)) graph->add_output((result ? result : builder.none()).value());
  walker_.keep(graph);
  return walker_.call_within_op(*graph, tensors);
}

Datum History::copy_of(const Datum& tensor) {
  const bool before = std::exchange(is_copying_, true);
  Datum copy = compute(
      {tensor}, [](const Exprs& x) { return Exprs{clone(x[0], contiguous_strides(x[0].sizes()))}; })[0];
  is_copying_ = before;
  return copy;
}

void History::record(const Node& node, std::span<const Datum> operands, const Datum& result) {
  if (operands.empty() || !is_floating(tensor_of(result).dtype())) return;
  Step& step = steps_.emplace_back(Step{&node, {}, Tracked::snapshot(result)});
  std::ranges::transform(operands, std::back_inserter(step.operands), Tracked::snapshot);
  step.values = step.operands;
  step.values.push_back(step.result);
  // The gradient of a copy needs neither of its values.
  for (Datum& value : step.values)
    if (!is_copying_) readers_[tensor_of(value).storage().get()].push_back(&value);
}

void History::record_write(const Datum& destination, const Datum& source) {
  if (const auto readers = readers_.extract(tensor_of(destination).storage().get()))
    for (Datum* value : readers.mapped()) *value = copy_of(*value);
  if (!is_floating(tensor_of(destination).dtype())) return;
  steps_.push_back({nullptr, {Tracked::snapshot(source)}, Tracked::snapshot(destination)});
}

int History::record_view(const Node& node, const Datum& operand) {
  views_.push_back({&node, Tracked::snapshot(operand)});
  return static_cast<int>(views_.size()) - 1;
}

Datum History::differentiate(const GradientCall& call, GradientFlow& flow) {
  const std::vector<bool> used = flow.find_used(call);
  std::vector<Datum> gradients = Backward(*this, call).run();
  for (size_t i = 0; i < gradients.size(); ++i) {
    Datum& gradient = gradients[i];
    const TensorType type = call.type_of_gradient(i);
    if (gradient.is_none() && (used[i] || call.is_single)) gradient = zeros(type.dtype, type.sizes);
    if (gradient.is_none()) continue;
    if (!type.is_contiguous())
      gradient = compute({gradient}, [&](const Exprs& x) { return Exprs{clone(x[0], type.strides)}; })[0];
    if (!call.create_graph)
      gradient = view_of(gradient, tensor_of(gradient), std::make_shared<GradientBuffer>());
  }
  flow.note(call, gradients);
  return call.result(std::move(gradients));
}

}  // namespace braze::detail::reference
