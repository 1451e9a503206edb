#pragma once

#include <braze/testing.h>

#include <cstdint>
#include <string>
#include <vector>

#include "ir/graph/graph.h"
#include "runtime/exec/options.h"
#include "runtime/exec/tensor.h"

// Checks for unit tests. Each throws a Failure, so any test framework can report it. Arguments are given on
// the CPU, and are never changed: every run has copies that share memory as the originals do.

namespace braze::detail {

using braze::testing::Comparison, braze::testing::Tolerance;

Comparison compare(const HostTensor& got, const HostTensor& want, const Tolerance& tolerance = {});

}  // namespace braze::detail

namespace braze::detail::testing {

using braze::testing::Failure, braze::testing::FileCheck;

/// Uniform in [low, high), and the same for the same seed. Integers are rounded down.
Tensor random_tensor(const Shape& sizes, DType dtype = DType::f32, uint64_t seed = 0, double low = -1,
                     double high = 1);

/// The values are in row-major order.
Tensor tensor_of(const Shape& sizes, const std::vector<double>& values, DType dtype = DType::f32);

/// Copies of `arguments` on `device`, with the same strides, and sharing memory and lists as they do.
std::vector<Datum> copy_arguments(const std::vector<Datum>& arguments, Device& device = cpu_device());

/// Those that the checks use: a tensor for each floating leaf of `results`, and None for the others.
std::vector<Datum> random_cotangents(const std::vector<Datum>& results);

/// The CPU, and the first GPU if there is one and NVRTC is present.
std::vector<Device*> devices_present();

/// Compares tensors or numbers, or lists and tuples of them. `what` starts the report.
void assert_close(const Datum& got, const Datum& want, const Tolerance& tolerance = {},
                  const std::string& what = "the value");

/// For testing a pass: in the reference evaluator, `graph` and `original` give the same results and writes,
/// bit for bit, which share memory in the same way.
void assert_equivalent(const Graph& graph, const Graph& original, const std::vector<Datum>& arguments);

struct TraceCheck {
  Tolerance tolerance;
  bool gradients = true;  ///< For every floating tensor argument, with random cotangents.
  std::optional<Tolerance> gradient_tolerance;  ///< By default, `tolerance`, scaled.
  std::vector<Device*> devices;                 ///< By default, devices_present().
  Options options;
  /// The graph that the reference evaluator runs, if not the same: the original, to test a pass.
  const Graph* reference = nullptr;
};

/// Compares the compiled graph with the reference evaluator on each device: results, writes to arguments,
/// what shares memory with what, and gradients. It resets the seed, so that both draw the same numbers.
void check_trace(const Graph& graph, const std::vector<Datum>& arguments, const TraceCheck& check = {});

/// Compares the compiled gradients of every float64 argument with central differences, element by element.
void gradcheck(const Graph& graph, const std::vector<Datum>& arguments, double step = 1e-6,
               double tolerance = 1e-6, Device& device = cpu_device());

/// Asserts that one call launches exactly `count` generated kernels.
void assert_kernels(const Graph& graph, const std::vector<Datum>& arguments, int64_t count,
                    Device& device = cpu_device());

}  // namespace braze::detail::testing
