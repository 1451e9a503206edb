#pragma once

#include <braze/testing.h>

#include "api/access.h"

// The checks of braze/testing.h, for tests that hold the library's own graphs and tensors.

namespace braze::detail {

using braze::testing::Tolerance;

inline braze::testing::Comparison compare(const HostTensor& got, const HostTensor& want,
                                          const Tolerance& tolerance = {}) {
  return braze::testing::compare(api::Access::outer(Tensor::from_host(got)),
                                 api::Access::outer(Tensor::from_host(want)), tolerance);
}

namespace testing {

using braze::testing::Failure, braze::testing::FileCheck;

inline Tensor random_tensor(const Shape& sizes, DType dtype = DType::f32, uint64_t seed = 0, double low = -1,
                            double high = 1) {
  return api::Access::inner(braze::testing::random_tensor(sizes, dtype, seed, low, high));
}

/// The values are in row-major order.
inline Tensor tensor_of(const Shape& sizes, const std::vector<double>& values, DType dtype = DType::f32) {
  if (std::ssize(values) != numel(sizes))
    throw Failure(
        fmt::format("the sizes {} need {} values, not {}", to_string(sizes), numel(sizes), values.size()));
  HostTensor host(dtype, sizes);
  for (int64_t i = 0; i < std::ssize(values); ++i) host.set(i, Scalar(values[i]).to(dtype));
  return Tensor::from_host(host);
}

inline std::vector<Datum> copy_arguments(const std::vector<Datum>& arguments, Device& device = cpu_device()) {
  return copy_data(arguments, device);
}

/// Those that check_trace uses.
inline std::vector<Datum> random_cotangents(const std::vector<Datum>& results) {
  std::vector<Datum> cotangents;
  for (const Datum& leaf : flatten(results)) {
    const uint64_t seed = 1000 + cotangents.size();
    cotangents.push_back(
        is_floating_tensor(leaf) ? random_tensor(Tensor(leaf).sizes(), Tensor(leaf).dtype(), seed) : Datum());
  }
  return cotangents;
}

/// The CPU, and the first GPU if there is one and NVRTC is present.
inline std::vector<Device*> devices_present() {
  std::vector<Device*> devices{&cpu_device()};
  if (braze::Device::cuda_count() > 0 && has_compiler(DeviceKind::cuda)) devices.push_back(&cuda_device());
  return devices;
}

inline void assert_close(const Datum& got, const Datum& want, const Tolerance& tolerance = {},
                         const std::string& what = "the value") {
  braze::testing::assert_close(api::to_value(got), api::to_value(want), tolerance, what);
}

inline Function function_of(const Graph& graph, const Options& options = {}) {
  return Function(api::Access::outer(api::GraphState{copy_graph(graph)}), options);
}

inline std::vector<Value> values_of(const std::vector<Datum>& data) {
  return api::to_value(Datum::list(data)).items();
}

inline void assert_equivalent(const Graph& graph, const Graph& original,
                              const std::vector<Datum>& arguments) {
  braze::testing::assert_equivalent(function_of(graph), function_of(original), values_of(arguments));
}

struct TraceCheck {
  Tolerance tolerance;
  bool gradients = true;
  std::optional<Tolerance> gradient_tolerance;
  std::vector<Device*> devices;
  Options options;
  const Graph* reference = nullptr;
};

inline void check_trace(const Graph& graph, const std::vector<Datum>& arguments,
                        const TraceCheck& check = {}) {
  braze::testing::TraceCheck how{.tolerance = check.tolerance,
                                 .gradients = check.gradients,
                                 .gradient_tolerance = check.gradient_tolerance};
  for (Device* device : check.devices) how.devices.push_back(api::Access::outer(*device));
  if (check.reference) how.reference = function_of(*check.reference);
  braze::testing::check_trace(function_of(graph, check.options), values_of(arguments), how);
}

inline void gradcheck(const Graph& graph, const std::vector<Datum>& arguments, double step = 1e-6,
                      double tolerance = 1e-6, Device& device = cpu_device()) {
  braze::testing::gradcheck(function_of(graph), values_of(arguments), step, tolerance,
                            api::Access::outer(device));
}

inline void assert_kernels(const Graph& graph, const std::vector<Datum>& arguments, int64_t count,
                           Device& device = cpu_device()) {
  braze::testing::assert_kernels(function_of(graph), values_of(arguments), count, api::Access::outer(device));
}

}  // namespace testing
}  // namespace braze::detail
