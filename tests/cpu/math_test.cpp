#include <fmt/core.h>

#include <bit>
#include <cstring>
#include <numbers>
#include <random>

#include "tests/cpu/kernels.h"
#include "tools/ulp-sweep/accuracy.h"

namespace braze::detail::cpu::testing {
namespace {

/// Special values and the edges of each function's cases with their neighbours, then random numbers.
template <class T>
std::vector<T> samples() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> edges = {0,
                          1,
                          0.5,
                          2,
                          4,
                          10,
                          20,
                          32768,
                          Limits::denorm_min(),
                          Limits::min(),
                          Limits::epsilon(),
                          Limits::max(),
                          Limits::infinity(),
                          Limits::quiet_NaN(),
                          std::log(Limits::max()),
                          std::log(Limits::min()),
                          std::log(Limits::denorm_min()),
                          Limits::max_exponent};
  for (const int k : {1, 2, 3, 4, 161, 322, 20000}) edges.push_back(static_cast<T>(k * std::numbers::pi / 2));
  std::vector<T> inputs;
  for (const T edge : edges) {
    for (const T x : {edge, std::nextafter(edge, T{0}), std::nextafter(edge, Limits::infinity())}) {
      inputs.insert(inputs.end(), {x, -x});
    }
  }
  std::mt19937_64 random(1);
  std::uniform_real_distribution<T> unit(-1, 1);
  for (int i = 0; i < 4001; ++i) {
    const uint64_t bits = random();
    std::memcpy(&inputs.emplace_back(), &bits, sizeof(T));
    inputs.push_back(unit(random) * 4);
    inputs.push_back(std::ldexp(unit(random), i % 32 - 16));
  }
  return inputs;
}

template <class T>
void check_accuracy() {
  std::vector<T> inputs = samples<T>();
  for (const IsaName& isa : supported_isas()) {
    for (const auto& function : accuracy::functions<T>()) {
      accuracy::Worst<T> worst;
      worst.measure(function, *compile_for(isa.isa, accuracy::kernel_of<T>(function.op, inputs.size())),
                    inputs);
      INFO(row(function.op).stem() << " on " << isa.name << " at " << worst.x);
      CHECK(worst.error <= function.bound);
    }
  }
}

/// Elements as raw bytes, so that one helper serves every dtype.
std::vector<uint8_t> cast_all(Isa isa, std::vector<uint8_t> input, DType from, DType to) {
  const int64_t count = std::ssize(input) / size_of(from);
  Sketch k(Schedule::pointwise, {count}, 1);
  k.store(k.cast(k.load(from, {0, {1}}), to), {0, {1}});
  std::vector<uint8_t> output(count * size_of(to));
  void* buffers[] = {input.data(), output.data()};
  compile_for(isa, k)->launch(buffers, {});
  return output;
}

int wrong_casts(Isa isa, const std::vector<uint8_t>& input, DType from, DType to) {
  const std::vector<uint8_t> output = cast_all(isa, input, from, to);
  int wrong = 0;
  for (size_t i = 0; i < input.size() / size_of(from); ++i) {
    const Scalar expected = Scalar::load(from, &input[i * size_of(from)]).to(to);
    const Scalar found = Scalar::load(to, &output[i * size_of(to)]);
    wrong += std::isnan(expected.to_double()) ? !std::isnan(found.to_double()) : !found.identical(expected);
  }
  return wrong;
}

}  // namespace

TEST_CASE("inlined functions keep their error bounds, ranges and special values") {
  check_accuracy<float>();
  check_accuracy<double>();
}

TEST_CASE("functions of two floats agree with the C library, special cases included") {
  std::vector<float> inputs = samples<float>();
  inputs.resize(400);
  inputs.insert(inputs.end(), {3, -3, 7, -7});
  const int64_t count = std::ssize(inputs);
  const std::pair<Pointwise, double (*)(double, double)> functions[] = {
      {Pointwise::pow, [](double x, double y) { return std::pow(x, y); }},
      {Pointwise::atan2, [](double y, double x) { return std::atan2(y, x); }},
      {Pointwise::hypot, [](double x, double y) { return std::hypot(x, y); }}};
  for (const auto& [op, exact] : functions) {
    Sketch k(Schedule::pointwise, {count, count}, 2);
    k.store(k.apply(op, {k.load(DType::f32, {0, {1, 0}}), k.load(DType::f32, {0, {0, 1}})}), {0, {count, 1}});
    std::vector<float> results(count * count);
    void* buffers[] = {inputs.data(), inputs.data(), results.data()};
    cpu_device().compile(k)->launch(buffers, {});
    std::string wrong;
    for (int64_t i = 0; i < count * count && wrong.empty(); ++i) {
      const float x = inputs[i / count], y = inputs[i % count];
      if (accuracy::ulp_distance(exact(x, y), results[i]) > 4)
        wrong = fmt::format("{}({}, {}) = {}", row(op).stem(), x, y, results[i]);
    }
    CHECK(wrong == "");
  }
}

TEST_CASE("a function gives the same bits in a vector, in the tail and hoisted as a scalar") {
  std::vector<float> inputs = samples<float>();
  inputs.resize(1000);
  constexpr int columns = 67;
  std::vector<float> repeated, direct(inputs.size() * columns), hoisted(direct.size());
  for (const float x : inputs) repeated.insert(repeated.end(), columns, x);
  for (const auto& function : accuracy::functions<float>()) {
    Sketch k(Schedule::pointwise, {std::ssize(inputs), columns}, 2);
    for (const Linear& at : {Linear{0, {columns, 1}}, Linear{0, {1, 0}}}) {
      k.store(k.apply(function.op, {k.load(DType::f32, at)}), {0, {columns, 1}});
    }
    void* buffers[] = {repeated.data(), direct.data(), inputs.data(), hoisted.data()};
    cpu_device().compile(k)->launch(buffers, {});
    INFO(row(function.op).stem());
    CHECK(std::ranges::equal(direct, hoisted, [](float a, float b) {
      return std::isnan(a) ? std::isnan(b) : std::bit_cast<int32_t>(a) == std::bit_cast<int32_t>(b);
    }));
  }
}

TEST_CASE("halves convert exactly, with and without the processor's help") {
  // Every half; and every pattern of a float's upper half, over ties and their neighbours.
  std::vector<uint8_t> halves, floats;
  for (int upper = 0; upper < 1 << 16; ++upper) {
    const auto high = static_cast<uint8_t>(upper >> 8), low = static_cast<uint8_t>(upper);
    halves.insert(halves.end(), {low, high});
    for (const int lower : {0, 0x0fff, 0x1000, 0x3000, 0x8000, 0x8001, 0xf000}) {
      floats.insert(floats.end(), {static_cast<uint8_t>(lower), static_cast<uint8_t>(lower >> 8), low, high});
    }
  }
  for (const Isa isa : {supported_isas().front().isa, Isa::generic}) {
    for (const DType half : {DType::f16, DType::bf16}) {
      INFO(short_name(half));
      CHECK(wrong_casts(isa, halves, half, DType::f32) == 0);
      CHECK(wrong_casts(isa, floats, DType::f32, half) == 0);
    }
  }
}

TEST_CASE("long float sums stay accurate") {
  constexpr int64_t count = 1 << 22;
  std::vector<float> tenths(2 * count, 0.1F);
  for (const Schedule schedule : {Schedule::row, Schedule::column}) {
    Sketch k(schedule, {2, count}, 1);
    const Linear at{0, schedule == Schedule::row ? Shape{count, 1} : Shape{1, 2}};
    k.store(k.reduce(Reduction::sum, k.load(DType::f32, at)), {0, {1, 0}});
    float sums[2] = {};
    void* buffers[] = {tenths.data(), sums};
    cpu_device().compile(k)->launch(buffers, {});
    CHECK(std::abs(sums[1] / (0.1F * count) - 1) < 1e-6);
  }
}

}  // namespace braze::detail::cpu::testing
