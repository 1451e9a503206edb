// Halves that are computed in pairs have the bits that they have lane by lane.

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <cstring>
#include <random>

#include "tests/cuda/simulator.h"
#include "tests/support/catch.h"

namespace braze::detail::cuda::testing {
namespace {

constexpr int64_t patterns = 65536;

/// A kernel on two buffers of halves, in which each op widens its operands and rounds its result.
struct HalfSketch : Sketch {
  HalfSketch(DType half, int64_t points)
      : Sketch(Schedule::pointwise, {points / 8, 8}, 2),
        half(half),
        a(load(half, dense())),
        b(load(half, dense())) {}

  int wide(int value) { return body[value].dtype == half ? cast(value, DType::f32) : value; }
  int unrounded(Pointwise op, std::vector<int> operands) {
    for (int& operand : operands) operand = wide(operand);
    return apply(op, std::move(operands));
  }
  int rounded(Pointwise op, std::vector<int> operands) {
    return cast(unrounded(op, std::move(operands)), half);
  }
  int number(double value) { return constant(value, DType::f32); }
  void keep(int value) { store(value, dense()); }

  DType half;
  int a, b;
};

/// Every op that is packed, and beside them some that would round differently if they were.
HalfSketch every_half_op(DType half, int64_t points) {
  using enum Pointwise;
  HalfSketch k(half, points);
  const int a = k.a, b = k.b;
  for (const Pointwise op : {add, sub, mul, maximum, minimum}) k.keep(k.rounded(op, {a, b}));
  for (const Pointwise op : {neg, abs, relu}) k.keep(k.rounded(op, {a}));
  for (const Pointwise op : {eq, ne, lt, le, gt, ge}) k.keep(k.cast(k.unrounded(op, {a, b}), half));
  const int is_less = k.unrounded(lt, {b, k.number(0.5)});
  k.keep(k.apply(where, {is_less, a, b}));
  k.keep(k.rounded(where, {is_less, a, k.number(-0.)}));
  k.keep(k.rounded(add, {k.rounded(mul, {a, b}), a}));
  k.keep(k.rounded(add, {k.unrounded(mul, {a, b}), a}));
  for (const double factor : {0.75, 0.1, 1e-30}) k.keep(k.rounded(mul, {a, k.number(factor)}));
  return k;
}

/// Ops that are packed and ops that are not, rounded or not, with results of several dtypes.
HalfSketch random_half_ops(DType half, int64_t points, std::mt19937& random) {
  using enum Pointwise;
  HalfSketch k(half, points);
  const auto any = [&](const auto& from) { return from[random() % std::size(from)]; };
  const int in_row = k.load(half, {0, {1, 0}}), reversed = k.load(half, {7, {8, -1}});
  std::vector<int> values = {k.a, k.b, in_row, reversed, k.constant(-3, half), k.number(0.3)};
  const Pointwise unary[] = {neg, abs, relu, floor}, binary[] = {add, sub, mul, mul, maximum, minimum, div};
  for (int step = 0; step < 24; ++step) {
    const int x = random() % 2 ? values.back() : any(values), y = any(values),
              kind = any(std::array{0, 1, 2, 2});
    int result = 0;
    if (kind == 0) {
      result = k.unrounded(any(unary), {x});
    } else if (kind == 1) {
      const int condition = k.unrounded(any(std::array{lt, ge, ne}), {any(values), any(values)});
      const bool are_halves = k.body[x].dtype == half && k.body[y].dtype == half;
      result = are_halves ? k.apply(where, {condition, x, y}) : k.unrounded(where, {condition, x, y});
      if (random() % 4 == 0) k.keep(condition);
    } else {
      result = k.unrounded(any(binary), {x, y});
    }
    values.push_back(k.body[result].dtype == half || random() % 4 == 0 ? result : k.cast(result, half));
    if (step % 3 == 2) k.keep(k.body[values.back()].dtype == half ? values.back() : k.cast(result, half));
  }
  return k;
}

/// Buffer 0 has every bit pattern in turn. The others have special values, random patterns, and patterns near
/// those of buffer 0 and their negatives, whose sums cancel and tie.
Memory bit_patterns(const HalfSketch& k, std::mt19937& random) {
  const uint16_t infinity = k.half == DType::bf16 ? 0x7f80 : 0x7c00,
                 one = k.half == DType::bf16 ? 0x3f80 : 0x3c00;
  const int specials[] = {0, 1, 3, one, one + 1, infinity - 1, infinity, infinity + 1, 0x7fff};
  const int64_t points = k.outer_points();
  Memory memory;
  for (const KernelBuffer& buffer : k.buffers) {
    std::vector<uint8_t>& bytes = memory.emplace_back(points * size_of(buffer.dtype));
    for (int64_t at = 0; at < points && !buffer.written; ++at) {
      const uint32_t first = at * (patterns / points), draw = random(), rest = draw >> 16,
                     sign = draw & 0x8000;
      const uint32_t choices[] = {specials[rest % std::size(specials)] | sign, rest,
                                  (first + rest % 4) ^ sign, (first + rest % 16384 - 8192) ^ sign};
      const uint16_t bits = memory.size() == 1 ? first : choices[draw % 4];
      std::memcpy(&bytes[at * 2], &bits, 2);
    }
  }
  return memory;
}

/// Without alignment, short rows give a thread one point.
Sketch lane_by_lane(Sketch k) {
  for (KernelBuffer& buffer : k.buffers) buffer.alignment = size_of(buffer.dtype);
  return k;
}

/// The first element of each buffer that differs and that `is_excused` does not accept.
template <class Excuse>
std::string differences(const Kernel& k, const Memory& got, const Memory& want, Excuse is_excused) {
  std::string text;
  for (int slot = 0; slot < std::ssize(got); ++slot) {
    if (got[slot] == want[slot]) continue;
    const int size = size_of(k.buffers[slot].dtype);
    for (int64_t at = 0; at < k.outer_points(); ++at) {
      if (std::memcmp(&got[slot][at * size], &want[slot][at * size], size) == 0) continue;
      const Scalar x = element(k, got, slot, at), y = element(k, want, slot, at);
      if (is_excused(slot, x.to_double(), y.to_double())) continue;
      text += fmt::format("buffer {}: ({}, {}) gave {}, not {}\n", slot, to_string(element(k, got, 0, at)),
                          to_string(element(k, got, 1, at)), to_string(x), to_string(y));
      break;
    }
  }
  return text;
}

void check_same_bits(const HalfSketch& k, int rounds, std::mt19937& random) {
  const Sketch single = lane_by_lane(k);
  INFO(source(k));
  REQUIRE_THAT(source(k), mentions("l0 += 2"));
  REQUIRE_THAT(source(single), !mentions("l0 += 2"));
  Device& device = cuda_device();
  const auto in_pairs = device.compile(k), in_lanes = device.compile(single);
  for (int round = 0; round < rounds; ++round) {
    const Memory before = bit_patterns(k, random);
    CHECK(differences(k, run(device, *in_pairs, k, before), run(device, *in_lanes, single, before),
                      [](int, double, double) { return false; }) == "");
  }
}

}  // namespace

TEST_CASE("each op gives the same bits in pairs, on every pattern of its first operand", "[pairs]") {
  if (lacks_gpu()) return;
  std::mt19937 random(1);
  for (const DType half : {DType::bf16, DType::f16})
    check_same_bits(every_half_op(half, patterns), seed_count(4), random);
}

TEST_CASE("ops in pairs agree with the reference evaluator", "[pairs]") {
  if (lacks_gpu()) return;
  std::mt19937 random(2);
  for (const DType half : {DType::bf16, DType::f16}) {
    const HalfSketch k = every_half_op(half, 2048);
    const Memory before = bit_patterns(k, random);
    // Buffers 5 and 6 hold the maximum and the minimum, which may be either of two zeros.
    const auto is_excused = [](int slot, double x, double y) {
      return (std::isnan(x) && std::isnan(y)) || (x == y && (slot == 5 || slot == 6));
    };
    CHECK(differences(k, run(cuda_device(), k, before), interpret(k, before), is_excused) == "");
  }
}

TEST_CASE("any mix of ops gives the same bits in pairs", "[pairs]") {
  if (lacks_gpu()) return;
  for (int seed = 0; seed < seed_count(6); ++seed) {
    INFO("seed " << seed);
    std::mt19937 random(seed);
    check_same_bits(random_half_ops(seed % 2 ? DType::f16 : DType::bf16, 4096, random), 1, random);
  }
}

TEST_CASE("pairs compile without warnings with and without their instructions", "[printer]") {
  if (lacks_nvrtc()) return;
  for (const DType half : {DType::bf16, DType::f16})
    for (const int arch : {75, 80, architectures(Toolkit::cuda13).back()})
      CHECK(compile_for(source(every_half_op(half, 64)), fmt::format("sm_{}", arch)).log == "");
}

}  // namespace braze::detail::cuda::testing
