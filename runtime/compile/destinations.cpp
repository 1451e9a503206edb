#include "runtime/compile/destinations.h"

#include <unordered_map>

#include "fuser/group/prepare.h"
#include "ir/ops/builder/structure.h"
#include "runtime/exec/tensor.h"

namespace braze::detail {
namespace {

void check_output(size_t index, const Type& result, const Datum& output) {
  if (output.is_none()) return;
  if (!output.is_tensor() || !result.is_tensor() || Tensor::type_of(output).dtype != result.tensor.dtype ||
      Tensor::type_of(output).sizes != result.tensor.sizes) {
    const auto text = [](const Type& type) {
      return type.is_tensor() ? to_string(type.tensor) : to_string(type);
    };
    fail("output {} is {}, but that result is {}", index, text(output.type()), text(result));
  }
  const TensorType& type = Tensor::type_of(output);
  for (int64_t dim = 0; dim < type.rank() && type.numel() > 0; ++dim)
    if (type.sizes[dim] > 1 && type.strides[dim] == 0)
      fail("the elements of output {} share memory: {} has strides {}", index, to_string(type),
           to_string(type.strides));
}

/// Whether `result` shows all of a new tensor, whose memory could as well be that of `output`.
bool has_same_memory(SsaValue* result, const Datum& output) {
  const SsaValue* root = view_root(result);
  const TensorType& type = Tensor::type_of(output);
  const std::optional<Window> window = stored_window(result);
  if (!root->node() || !window || alignment_of(output) < 16 || type.numel() == 0 ||
      root->tensor().numel() != type.numel() || !is_dense(type.sizes, type.strides))
    return false;
  for (int64_t dim = 0; dim < type.rank(); ++dim)
    if (type.sizes[dim] > 1 && type.strides[dim] != window->strides[dim]) return false;
  return true;
}

}  // namespace

Destinations::Destinations(std::span<const Datum> given, LeafList& leaves)
    : outputs(given), positions(leaves.get_allocator()) {
  static const Datum none;
  const size_t arguments = leaves.size();
  positions.reserve(outputs.size());
  for (const Datum& output : outputs) {
    if (!output.is_tensor() && !output.is_none())
      fail("output {} is {}, but must be a tensor", positions.size(), to_string(output.type()));
    size_t same = output.is_tensor() ? 0 : arguments;
    const std::byte* address = output.is_tensor() ? Tensor::address_of(output) : nullptr;
    while (same < arguments && !(leaves[same]->is_tensor() && Tensor::address_of(*leaves[same]) == address &&
                                 Tensor::type_of(*leaves[same]) == Tensor::type_of(output) &&
                                 !Tensor::storage_of(*leaves[same]).is_read_only()))
      ++same;
    positions.push_back(static_cast<int>(same < arguments ? same : leaves.size()));
    leaves.push_back(same < arguments ? &none : &output);
  }
}

OutputBinding::OutputBinding(Functional& pure, const Destinations& destinations, Interface& interface) {
  Graph& graph = *pure.graph;
  const std::vector<SsaValue*> results = graph.outputs();
  const std::span<const Datum> outputs = destinations.outputs;
  const size_t arguments = graph.input_count();
  std::vector<Type> types;
  for (const SsaValue* result : results) types.push_back(result->type);
  check_destinations(types, outputs);
  std::vector<bool> taken(arguments + outputs.size());
  for (const int position : pure.written) taken[position] = true;
  std::unordered_map<const SsaValue*, int> showings;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].is_none()) continue;
    const int position = destinations.positions[i];
    possible_ &= !taken[position];
    taken[position] = true;
    interface.written.push_back(position);
    interface.assumptions.exclusive.push_back(position);
    ++showings[view_root(results[i])];
  }
  if (!possible_) return;

  Builder builder(graph);
  for (size_t i = 0; i < outputs.size(); ++i)
    builder.input(destinations.positions[i] < arguments ? Type(Kind::none) : outputs[i].type(),
                  fmt::format("out{}", i));
  graph.take_outputs();
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].is_none()) continue;
    const int position = destinations.positions[i];
    // Only this way can a library call write to the caller's memory.
    if (position >= arguments && showings[view_root(results[i])] == 1 &&
        has_same_memory(results[i], outputs[i])) {
      graph.add_output(results[i]);
      direct_.push_back(position);
    } else {
      builder.location = location_of(*results[i]);
      assign(builder.wrap(graph.input(position)), builder.wrap(pure.values[i]));
    }
  }
}

void OutputBinding::redirect(Layout& layout) const {
  if (layout.results.size() != direct_.size()) bug("results that were apart have come to share memory");
  for (Launch& launch : layout.launches)
    for (Address& address : launch.buffers)
      if (address.base == Address::Base::result)
        address = {Address::Base::argument, direct_[address.index], address.offset};
  layout.results.clear();
  layout.outputs.clear();
}

void check_destinations(const std::vector<Type>& results, std::span<const Datum> outputs) {
  if (results.size() != outputs.size()) fail("got {} outputs for {} results", outputs.size(), results.size());
  for (size_t i = 0; i < outputs.size(); ++i) check_output(i, results[i], outputs[i]);
}

}  // namespace braze::detail
