#include "api/module/weights.h"

#include <algorithm>
#include <cstring>
#include <span>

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

void scatter_into(HostTensor& storage, const HostTensor& values, const WeightView& view) {
  const int size = size_of(values.dtype());
  for (int64_t i = 0, count = values.type().numel(); i < count; ++i) {
    int64_t position = view.offset, rest = i;
    for (size_t d = view.strides.size(); d-- > 0; rest /= values.sizes()[d])
      position += rest % values.sizes()[d] * view.strides[d];
    std::memcpy(storage.data() + position * size, values.data() + i * size, size);
  }
}

}  // namespace

Weights store_weights(const std::map<std::string, Tensor>& tensors, std::set<std::string> untrained) {
  Weights weights;
  weights.untrained = std::move(untrained);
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

std::map<std::string, Tensor> load_weights(const Weights& weights, Device& device) {
  std::map<std::string, Tensor> tensors;
  std::map<int64_t, std::vector<std::string>> storages;
  for (const auto& [name, values] : weights) {
    if (const auto view = weights.views.find(name); view != weights.views.end())
      storages[view->second.storage].push_back(name);
    else
      tensors.emplace(name, Tensor::from_host(values, device));
  }
  for (const auto& [number, names] : storages) {
    int64_t length = 0;
    for (const std::string& name : names) {
      const WeightView& view = weights.views.at(name);
      length = std::max(length, view.offset + extent(weights.at(name).sizes(), view.strides));
    }
    HostTensor staged(weights.at(names[0]).dtype(), {length});
    for (const std::string& name : names) scatter_into(staged, weights.at(name), weights.views.at(name));
    const Tensor storage = Tensor::from_host(staged, device);
    for (const std::string& name : names) {
      const WeightView& view = weights.views.at(name);
      tensors.emplace(name, storage.view(weights.at(name).sizes(), view.strides, view.offset));
    }
  }
  return tensors;
}

Weights api::stored_weights(const GraphState& state) {
  std::map<std::string, detail::Tensor> tensors;
  for (const auto& [name, value] : state.weights)
    if (value.is_tensor() || value.is_number()) tensors.emplace(name, number_as_tensor(value, cpu_device()));
  return store_weights(tensors, state.untrained);
}

api::GraphState api::with_loaded_weights(std::shared_ptr<const detail::Graph> graph, const Weights& weights,
                                         detail::Device& device) {
  GraphState state{std::move(graph), {}, weights.untrained};
  for (const auto& [name, tensor] : load_weights(weights, device)) {
    tensor.storage()->set_sealed(true);
    state.weights.emplace(name, tensor);
  }
  if (!weights.empty()) device.synchronize();  // Calls may come on another stream.
  return state;
}

Datum api::number_as_tensor(const Datum& value, detail::Device& device) {
  if (!value.is_number()) return value;
  return detail::Tensor::from_host(HostTensor::of(value.number(), value.number().dtype()), device);
}

}  // namespace braze::detail
