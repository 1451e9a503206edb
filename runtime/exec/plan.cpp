#include "runtime/exec/plan.h"

#include <algorithm>

#include "fuser/group/prepare.h"
#include "ir/ops/builder/custom.h"
#include "runtime/exec/faults.h"
#include "runtime/exec/random.h"

namespace braze::detail {

Plan::Plan(std::unique_ptr<Graph> graph, const Layout& layout, Device& device, const Options& options)
    : device_(device), graph_(std::move(graph)), scratch_bytes_(layout.scratch_bytes) {
  ValueTable<int> positions(*graph_);
  collect_numbers(positions);
  for (const SsaValue* constant : layout.constants)
    constants_.push_back(Tensor::from_host(*constant->node()->attribute<HostTensor>("value"), device));
  for (const SsaValue* result : layout.results) results_.push_back(result->tensor());

  std::vector<const Kernel*> kernels;
  for (const Launch& launch : layout.launches)
    if (launch.kernel) kernels.push_back(&*launch.kernel);
  const std::vector<std::shared_ptr<Launcher>> launchers = device.compile_all(kernels);
  for (const Launch& launch : layout.launches) {
    Command& command = commands_.emplace_back(Command{nullptr, launch.product, launch.buffers});
    command.product.allow_tf32 = options.allow_tf32;
    if (launch.convolution) {
      command.launcher = device.prepare(*launch.convolution);
      if (!command.launcher) bug("{} has no library for convolutions", device.name());
      command.scalars.push_back({add_seal_of(launch.buffers[1]), DType::i64});
    }
    if (!launch.kernel) continue;
    command.launcher = launchers[kernels_++];
    for (size_t i = 0; i < launch.scalars.size(); ++i)
      command.scalars.push_back({number_for(*launch.scalars[i], positions), launch.kernel->scalars[i]});
  }
  for (size_t i = 0; i < layout.outputs.size(); ++i)
    outputs_.push_back(output_for(graph_->outputs()[i], layout.outputs[i], positions));
  if (std::none_of(numbers_.begin(), numbers_.end(), [](const Number& number) { return number.node; }))
    graph_.reset();
}

void Plan::collect_numbers(ValueTable<int>& positions) {
  const auto add = [&](const SsaValue* value, Number number) {
    positions[value] = static_cast<int>(numbers_.size());
    numbers_.push_back(std::move(number));
  };
  for (int i = 0; i < graph_->input_count(); ++i)
    if (graph_->input(i)->type.is_number())
      add(graph_->input(i), {.from = Number::From::argument, .argument = i});
  const auto is_used_on_host = [](const SsaValue* value) {
    return std::any_of(value->uses().begin(), value->uses().end(),
                       [](const Use& use) { return use.user->prim == Prim::none; });
  };
  for (const Node& node : graph_->nodes()) {
    if (node.prim == Prim::random_key) add(node.output(), {.from = Number::From::random_key});
    if (!node.output()->type.is_number()) continue;
    if (node.kind == kinds::constant) {
      if (is_used_on_host(node.output())) add(node.output(), {.value = *node.attribute<Scalar>("value")});
      continue;
    }
    Number number{.from = Number::From::host_op, .node = &node, .overload = find_overload(node).value()};
    for (const SsaValue* input : node.inputs()) number.operands.push_back(positions[input]);
    add(node.output(), std::move(number));
  }
}

int Plan::add_constant(Scalar value) {
  numbers_.push_back({.value = value});
  return static_cast<int>(numbers_.size()) - 1;
}

int Plan::add_seal_of(const Address& address) {
  if (address.base == Address::Base::argument) {
    numbers_.push_back({.from = Number::From::seal, .argument = address.index});
    return static_cast<int>(numbers_.size()) - 1;
  }
  if (address.base != Address::Base::constant) return add_constant(0);
  const Storage& storage = *constants_[address.index].storage();
  if (storage.seal() == 0) storage.set_sealed(true);
  return add_constant(storage.seal());
}

int Plan::number_for(const Node& source, const ValueTable<int>& positions) {
  if (source.prim == Prim::literal) return add_constant(source.attribute<HostTensor>("value")->get(0));
  if (source.is(Pointwise::custom))
    return add_constant(device_.is_host() ? reinterpret_cast<intptr_t>(&host_call(source)) : 0);
  if (source.is(Pointwise::check))
    return add_constant(fault_code(source.string_argument(2), source.location));
  return positions[source.prim == Prim::number ? source.input(0) : source.output()];
}

Plan::Output Plan::output_for(SsaValue* value, const Address& root, const ValueTable<int>& positions) const {
  if (value->type.is_number()) return {.is = Output::Is::number, .number = positions[value]};
  if (is_view(value->prim()))
    return {.is = Output::Is::view, .root = root, .window = stored_window(value).value()};
  if (value->type.is_tensor()) return {.is = Output::Is::root, .root = root};
  const auto* text = value->node() ? value->node()->attribute<std::string>("value") : nullptr;
  return {.is = Output::Is::fixed, .fixed = text ? Datum(*text) : Datum()};
}

std::pmr::vector<Scalar> Plan::compute_numbers(Leaves arguments, CallMemory& memory) const {
  std::pmr::vector<Scalar> values(&memory);
  std::pmr::vector<Datum> operands(&memory);
  values.reserve(numbers_.size());
  for (const Number& number : numbers_) {
    switch (number.from) {
      case Number::From::constant: values.push_back(number.value); break;
      case Number::From::argument: values.push_back(arguments[number.argument]->number()); break;
      case Number::From::random_key: values.emplace_back(next_random_key()); break;
      case Number::From::seal:
        values.emplace_back(Tensor::storage_of(*arguments[number.argument]).seal());
        break;
      case Number::From::host_op: {
        operands.clear();
        for (const int operand : number.operands) operands.emplace_back(values[operand]);
        values.push_back(evaluate(*number.node, number.overload, operands).number());
      }
    }
  }
  return values;
}

void Plan::keep_for(Recording& recording, Leaves arguments, std::span<const Tensor> results) const {
  recording.keep(shared_from_this());
  for (const Datum* argument : arguments)
    if (argument->is_tensor()) recording.keep(Tensor(*argument).storage());
  for (const Tensor& result : results) recording.keep(result.storage());
}

void Plan::run(Leaves arguments, std::vector<Datum>& outputs, CallMemory& memory) const {
  Recording* recording = device_.recording();
  if (recording && std::ranges::count(numbers_, Number::From::random_key, &Number::from) != 0)
    fail(
        "a function that draws random numbers cannot be captured in a CUDA graph: every replay would draw "
        "the same. Draw them outside the graph, and pass them in a tensor");
  const std::pmr::vector<Scalar> numbers = compute_numbers(arguments, memory);
  std::pmr::vector<Tensor> results(&memory);
  results.reserve(results_.size());
  for (const TensorType& type : results_) results.push_back(Tensor::empty(type, device_));
  const Storage own_scratch(device_, recording ? 0 : scratch_bytes_);
  std::byte* scratch = own_scratch.data();
  if (recording) {
    keep_for(*recording, arguments, results);
    scratch = static_cast<std::byte*>(recording->scratch(scratch_bytes_));
  }

  const auto base_of = [&](const Address& address) {
    switch (address.base) {
      case Address::Base::argument: return Tensor::address_of(*arguments[address.index]);
      case Address::Base::constant: return constants_[address.index].data();
      case Address::Base::result: return results[address.index].data();
      case Address::Base::scratch: break;
    }
    return scratch;
  };
  std::pmr::vector<void*> buffers(&memory);
  std::pmr::vector<uint64_t> scalars(&memory);
  for (const Command& command : commands_) {
    buffers.clear();
    buffers.reserve(command.buffers.size());
    for (const Address& address : command.buffers) buffers.push_back(base_of(address) + address.offset);
    scalars.clear();
    scalars.reserve(command.scalars.size());
    for (const auto& [number, dtype] : command.scalars) numbers[number].store(dtype, &scalars.emplace_back());
    if (command.launcher)
      command.launcher->launch(buffers, scalars);
    else
      device_.multiply(command.product, buffers[0], buffers[1], buffers[2]);
  }
  throw_pending_fault(device_);

  const auto root_of = [&](const Address& root) {
    return root.base == Address::Base::argument ? *arguments[root.index] : Datum(results[root.index]);
  };
  outputs.reserve(outputs.size() + outputs_.size());
  for (const Output& output : outputs_) {
    const Window& window = output.window;
    switch (output.is) {
      case Output::Is::root: outputs.push_back(root_of(output.root)); break;
      case Output::Is::view:
        outputs.push_back(Tensor(root_of(output.root)).view(window.sizes, window.strides, window.offset));
        break;
      case Output::Is::number: outputs.emplace_back(numbers[output.number]); break;
      case Output::Is::fixed: outputs.push_back(output.fixed); break;
    }
  }
}

}  // namespace braze::detail
