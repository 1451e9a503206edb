#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "formats/archive.h"
#include "formats/saved_graph.h"
#include "runtime/exec/tensor.h"

// Between tensors and the weights of a saved graph, with their strides and the memory that they share.

namespace braze::detail {

/// Throws an Error if tensors of different dtypes overlap.
Weights store_weights(const std::map<std::string, Tensor>& tensors, std::set<std::string> untrained = {});
std::map<std::string, Tensor> load_weights(const Weights& weights, Device& device = cpu_device());
/// The weights as the members of a state, which api/module/state.h saves and loads.
std::vector<Member> as_members(const std::map<std::string, Tensor>& tensors);

}  // namespace braze::detail
