#include "runtime/reference/tape.h"

#include <algorithm>

#include "autodiff/rules.h"
#include "runtime/reference/evaluator.h"

namespace braze::detail::reference {

/// The part of a gradient buffer that belongs to one tensor. It does not keep the tensor's memory alive.
struct Region {
  explicit Region(const Variable& variable)
      : buffer(variable.buffer),
        type(variable.tensor.type()),
        offset(variable.tensor.offset()),
        capacity(static_cast<int64_t>(variable.tensor.storage()->bytes()) / size_of(type.dtype)),
        is_repeated(variable.is_repeated) {}

  bool is_zero() const { return buffer->elements.empty(); }

  template <class Visit>
  void for_each(Visit visit) const {
    for_each_offset(type.sizes, type.strides, offset, [&](int64_t at) { visit(buffer->elements[at]); });
  }

  /// Each sum is rounded, as that of an add is. But the elements of an expanded tensor, which add up where
  /// they share an address, are terms of one reduction.
  void add(const Reals& values) const {
    buffer->elements.resize(capacity);
    const double* next = values.data();
    for_each([&](double& entry) { entry += *next++; });
    if (type.dtype != DType::f64 && !is_repeated)
      for_each([&](double& entry) { entry = Scalar(entry).to(type.dtype).to_double(); });
  }

  Reals values() const {
    Reals values(type.numel());
    double* next = values.data();
    if (!is_zero()) for_each([&](double entry) { *next++ = entry; });
    return values;
  }

  Tensor tensor() const { return make_tensor(TensorType::contiguous(type.dtype, type.sizes), values()); }

  void clear() const {
    if (type.numel() == capacity)
      buffer->elements = Reals();
    else if (!is_zero())
      for_each([](double& entry) { entry = 0; });
  }

  std::shared_ptr<GradientBuffer> buffer;
  TensorType type;
  int64_t offset;
  int64_t capacity;
  bool is_repeated;
};

struct Tape::Step {
  /// The overwritten values have no further effect: their gradient is the source's.
  void undo_write() const {
    // The source may overlap the destination, so nothing is added until everything has been cleared.
    std::vector<Reals> gradients;
    for (const Region& destination : results) {
      if (wanted[0] && !destination.is_zero()) gradients.push_back(destination.values());
      destination.clear();
    }
    for (const Reals& gradient : gradients) operands[0].add(gradient);
  }

  void apply_rule() const {
    const Region& result = results[0];
    if (result.is_zero()) return;
    std::vector<Datum> arguments(values.begin(), values.end());
    arguments.push_back(result.tensor());
    result.clear();

    Graph graph;
    Builder builder(graph);
    builder.location = node->location;
    std::vector<Expr> inputs;
    for (const Datum& argument : arguments) inputs.push_back(builder.input(argument.type()));
    const size_t count = operands.size();
    const std::vector<Expr> gradients =
        pull_back(*node, {inputs.begin(), inputs.begin() + count}, inputs[count], inputs.back(), wanted);
    for (const Expr& gradient : gradients)
      if (gradient) graph.add_output(gradient.value());

    const std::vector<Datum> computed = interpret(graph, arguments).results;
    auto next = computed.begin();
    for (size_t i = 0; i < count; ++i)
      if (gradients[i]) operands[i].add(std::get<Reals>(read(Tensor(*next++))));
  }

  const Node* node = nullptr;  ///< Null for a write, whose one operand is its source.
  std::vector<Region> operands;
  std::vector<bool> wanted;
  /// A write has one for each argument that shares the memory.
  std::vector<Region> results;
  std::vector<Tensor> values;  ///< The operands and then the result, as they were.
};

void Tape::record(const Node& node, std::span<const Variable> operands, const Variable& result) {
  const auto is_active = [](const Variable& operand) { return operand.buffer->active; };
  if (!is_floating(result.tensor.dtype()) || std::none_of(operands.begin(), operands.end(), is_active))
    return;
  result.buffer->active = true;
  Step& step = *steps_.emplace_back(std::make_shared<Step>());
  step.node = &node;
  for (const Variable& operand : operands) {
    step.operands.emplace_back(operand);
    step.wanted.push_back(is_active(operand));
    step.values.push_back(operand.tensor);
  }
  step.results.emplace_back(result);
  step.values.push_back(result.tensor);
  for (Tensor& value : step.values) readers_[value.storage().get()].push_back(&value);
}

void Tape::record_write(const Variable& destination, const Variable& source) {
  const Storage* storage = destination.tensor.storage().get();
  if (const auto readers = readers_.extract(storage))
    for (Tensor* value : readers.mapped())
      *value = make_tensor(TensorType::contiguous(value->dtype(), value->sizes()), read(*value));
  if (!is_floating(destination.tensor.dtype())) return;

  Step& step = *steps_.emplace_back(std::make_shared<Step>());
  step.operands.emplace_back(source);
  step.wanted.push_back(source.buffer->active);
  const auto is_own = [&](const Variable& argument) { return argument.buffer == destination.buffer; };
  if (std::any_of(arguments_.begin(), arguments_.end(), is_own))
    for (const Variable& other : arguments_)
      if (other.tensor.storage().get() == storage && !is_own(other))
        step.results.emplace_back(Variable{destination.tensor, other.buffer});
  step.results.emplace_back(destination);
  for (const Region& region : step.results) region.buffer->active |= step.wanted[0];
}

void Tape::seed(const Variable& result, const Reals& cotangent) {
  if (result.buffer->active) Region(result).add(cotangent);
}

void Tape::run_backwards() {
  readers_.clear();
  for (; !steps_.empty(); steps_.pop_back()) {
    const Step& step = *steps_.back();
    step.node ? step.apply_rule() : step.undo_write();
  }
}

Tensor Tape::gradient(const Variable& variable) { return Region(variable).tensor(); }

}  // namespace braze::detail::reference
