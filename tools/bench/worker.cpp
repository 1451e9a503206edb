// braze's side of tools/bench: `bench-worker FOLDER THREADS [gradients [two-calls]] [keep-float]`.
//
// FOLDER has graph.ir, whose annotations give the inputs' types, and the raw elements of the tensors inN
// and cotangentN. The worker makes the first call, writes outN beside them, and describes those in a line
// of JSON. Then it reads durations in seconds, and answers each with the microseconds of a call.
//
// `tools/bench versus` drives the workers of other builds too, so this protocol may only grow.

#include <braze/braze.h>
#include <fmt/ranges.h>

#include <cstdio>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <utility>

#include "timing.h"

namespace braze::bench {
namespace {

/// The tensors have no gaps, so their elements are one run of memory.
std::streamsize bytes_of(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  const bool is_wide = dtype == DType::f64 || dtype == DType::i64;
  if (!is_wide && dtype != DType::f32 && dtype != DType::bf16)
    throw std::runtime_error(fmt::format("the benchmarks have no {} tensors", dtype_name(dtype)));
  return tensor.numel() * (is_wide ? 8 : dtype == DType::f32 ? 4 : 2);
}

Tensor read_tensor(const std::string& path, DType dtype, const Shape& sizes, const Shape& strides) {
  Tensor tensor = Tensor::empty(sizes, dtype);
  if (!std::ifstream(path, std::ios::binary).read(static_cast<char*>(tensor.data()), bytes_of(tensor)))
    throw std::runtime_error(fmt::format("{} does not hold {} elements", path, tensor.numel()));
  if (tensor.strides() == strides) return tensor;
  return Tensor::wrap(tensor.data(), dtype, sizes,
                      {.strides = strides, .owner = std::make_shared<Tensor>(tensor)});
}

/// Returns the tensor's type as JSON.
std::string write_tensor(const std::string& path, const Tensor& tensor) {
  if (!std::ofstream(path, std::ios::binary).write(static_cast<char*>(tensor.data()), bytes_of(tensor)))
    throw std::runtime_error("cannot write " + path);
  return fmt::format(R"(["{}", [{}], [{}]])", dtype_name(tensor.dtype()), fmt::join(tensor.sizes(), ", "),
                     fmt::join(tensor.strides(), ", "));
}

std::vector<Value> read_arguments(const std::string& folder, const Graph& graph) {
  std::vector<Value> arguments;
  for (const InputInfo& input : graph.inputs()) {
    const auto dtype = input.type.dtype();
    const auto sizes = input.type.sizes(), strides = input.type.strides();
    if (!dtype || !sizes || !strides)
      throw graph.input_error(input.name, "this input needs a dtype, sizes and strides");
    arguments.emplace_back(
        read_tensor(fmt::format("{}/in{}", folder, arguments.size()), *dtype, *sizes, *strides));
  }
  return arguments;
}

/// Shaped like `result`.
Value read_cotangent(const std::string& folder, const Value& result) {
  std::vector<Value> parts;
  for (const Tensor part : result.flatten())
    parts.emplace_back(read_tensor(fmt::format("{}/cotangent{}", folder, parts.size()), part.dtype(),
                                   part.sizes(), part.strides()));
  return result.kind() == Value::Kind::tensor ? parts[0] : Value::tuple(parts);
}

/// Describes the first call and `results`, and then times `call` for each duration that it is sent.
template <class Call>
void answer(const std::string& folder, double first_call_us, Value results, const Call& call) {
  std::vector<std::string> types;
  for (const Tensor result : std::exchange(results, {}).flatten())
    types.push_back(write_tensor(fmt::format("{}/out{}", folder, types.size()), result));
  fmt::print("{{\"first_call_ms\": {:.3f}, \"results\": [{}]}}\n", first_call_us / 1e3,
             fmt::join(types, ", "));
  for (double seconds = 0; std::fflush(stdout) == 0 && std::cin >> seconds;)
    fmt::print("{:.4f}\n", microseconds_each(call, seconds));
}

void serve(const std::vector<std::string>& words) {
  if (words.size() < 2)
    throw std::runtime_error("usage: bench-worker FOLDER THREADS [gradients [two-calls]] [keep-float]");
  const auto has = [&](std::string_view flag) { return std::ranges::count(words, flag) != 0; };
  const std::string& folder = words[0];
  set_threads(std::stoi(words[1]));
  // The peers also compile something else before their first calls are timed.
  jit([](Expr x) { return sin(x); })(Tensor::zeros({256, 512}));

  const Module function = load(folder + "/graph.ir", {}, {.keep_float = has("keep-float")});
  std::vector<Value> arguments = read_arguments(folder, function.source().graph);
  const auto forward = [&] { return function.call(arguments); };
  Value result;
  const double first_call_us = microseconds_of([&] { result = forward(); });
  if (!has("gradients")) return answer(folder, first_call_us, std::move(result), forward);

  const Value cotangent = read_cotangent(folder, std::exchange(result, {}));
  std::vector<Input> wrt;
  while (wrt.size() < arguments.size()) wrt.emplace_back(static_cast<int>(wrt.size()));
  if (has("two-calls")) {
    const WithPullback with_pullback = pullback(function, wrt);
    const auto two_calls = [&] {
      auto [value, backward] = with_pullback.call(arguments);
      return std::pair(std::move(value), backward(cotangent));
    };
    const auto as_tuple = [](const std::pair<Value, Value>& both) {
      return Value::tuple({both.first, both.second});
    };
    Value results = as_tuple(two_calls());
    return answer(folder, first_call_us, std::move(results), two_calls);
  }
  const Function with_gradients = vjp(function, wrt);
  arguments.push_back(cotangent);
  const auto one_call = [&] { return with_gradients.call(arguments); };
  answer(folder, first_call_us, one_call(), one_call);
}

}  // namespace
}  // namespace braze::bench

int main(int argc, char** argv) try {
  braze::bench::serve({argv + 1, argv + argc});
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
