#include "api/module/weights.h"

#include <algorithm>
#include <span>

#include "api/module/state.h"

namespace braze::detail {
namespace {

using NamedTensor = std::pair<const std::string, Tensor>;

/// Records a run of tensors, in order of address, each of which overlaps an earlier one.
void add_views(Weights& weights, std::span<const NamedTensor* const> run, int64_t storage) {
  const auto& [first_name, first] = *run[0];
  if (run.size() == 1 && first.strides() == contiguous_strides(first.sizes())) return;
  for (const NamedTensor* entry : run) {
    const auto& [name, tensor] = *entry;
    if (tensor.dtype() != first.dtype())
      fail("cannot save '{}' and '{}', which share memory but have different dtypes", first_name, name);
    const auto offset = (tensor.byte_range().begin - first.byte_range().begin) / size_of(tensor.dtype());
    weights.views[name] = {storage, static_cast<int64_t>(offset), tensor.strides()};
  }
}

}  // namespace

Weights api::stored_weights(const GraphState& state) {
  std::map<std::string, detail::Tensor> tensors;
  for (const auto& [name, value] : state.weights)
    if (value.is_tensor() || value.is_number()) tensors.emplace(name, number_as_tensor(value, cpu_device()));
  Weights weights;
  weights.untrained = state.untrained;
  std::vector<const NamedTensor*> by_address;
  for (const NamedTensor& entry : tensors) {
    weights.emplace(entry.first, entry.second.to_host());
    if (entry.second.numel() > 0) by_address.push_back(&entry);
  }
  std::ranges::sort(by_address, {}, [](const NamedTensor* x) { return x->second.byte_range().begin; });
  for (auto first = by_address.begin(); first != by_address.end();) {
    auto last = first;
    for (uintptr_t end = (*first)->second.byte_range().end;
         last != by_address.end() && (*last)->second.byte_range().begin < end; ++last)
      end = std::max(end, (*last)->second.byte_range().end);
    add_views(weights, {first, last}, std::ssize(weights.views));
    first = last;
  }
  // Storages are numbered in the order of names, not of addresses, so that equal weights give equal files.
  std::map<int64_t, int64_t> numbers;
  for (auto& [name, view] : weights.views)
    view.storage = numbers.emplace(view.storage, std::ssize(numbers)).first->second;
  return weights;
}

api::GraphState api::with_loaded_weights(std::shared_ptr<const detail::Graph> graph, const Weights& weights,
                                         detail::Device& device) {
  std::map<int64_t, int64_t> lengths;
  for (const auto& [name, view] : weights.views)
    lengths[view.storage] =
        std::max(lengths[view.storage], view.offset + extent(weights.at(name).sizes(), view.strides));
  GraphState state{std::move(graph), {}, weights.untrained};
  std::map<int64_t, Datum> storages;
  for (const auto& [name, values] : weights) {
    Datum& weight = state.weights[name];
    if (const auto found = weights.views.find(name); found == weights.views.end()) {
      weight = detail::Tensor::from_host(values, device);
    } else {
      const auto& [number, offset, strides] = found->second;
      if (!storages.contains(number))
        storages[number] =
            detail::Tensor::from_host(HostTensor(values.dtype(), {lengths.at(number)}), device);
      weight = detail::Tensor(storages[number]).view(values.sizes(), strides, offset);
      overwrite(detail::Tensor(weight), values);
    }
    detail::Tensor::storage_of(weight).set_sealed(true);
  }
  if (!weights.empty()) device.synchronize();  // Calls may come on another stream.
  return state;
}

Datum api::number_as_tensor(const Datum& value, detail::Device& device) {
  if (!value.is_number()) return value;
  return detail::Tensor::from_host(HostTensor::of(value.number(), value.number().dtype()), device);
}

}  // namespace braze::detail
