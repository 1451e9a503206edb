// The types and device functions for float16 and bfloat16.

#include <fmt/format.h>

#include "codegen/cuda/prelude.h"

namespace braze::detail::cuda {
namespace {

std::vector<Snippet> common_snippets() {
  return {
      {"f16", "\ntypedef unsigned short f16;\n"},
      {"bf16", "\ntypedef unsigned short bf16;\n"},
      {"pair_of", R"(
__device__ __forceinline__ unsigned pair_of(unsigned first, unsigned second) { return first | second << 16; }
)"},
      {"half_of", R"(
__device__ __forceinline__ unsigned short half_of(unsigned pair, int side) { return pair >> 16 * side; }
)"},
      {"Halves", R"(
// An array of halves, two to a register. NVRTC would give each element of a plain array its own.
template <int N>
struct Halves {
  // Through a union, a vector access may alias the accesses to single halves.
  union Pair {
    unsigned bits;
    unsigned short halves[2];
  };
  struct Lane {
    unsigned& pair;
    int side;
    __device__ __forceinline__ operator unsigned short() const { return half_of(pair, side); }
    __device__ __forceinline__ void operator=(unsigned short x) {
      pair = side == 0 ? pair_of(x, half_of(pair, 1)) : pair_of(half_of(pair, 0), x);
    }
    __device__ __forceinline__ void operator=(const Lane& other) { *this = half_of(other.pair, other.side); }
  };
  __device__ __forceinline__ Lane operator[](int l) { return {pairs[l / 2].bits, l % 2}; }
  Pair pairs[N / 2] = {};
};
)"},
      {"load_halves", R"(
template <int N>
__device__ __forceinline__ void load_halves(Halves<N>& to, const unsigned short* from) {
  load(to.pairs, reinterpret_cast<const typename Halves<N>::Pair*>(from));
}
)"},
      {"load_halves_reversed", R"(
template <int N>
__device__ __forceinline__ void load_halves_reversed(Halves<N>& to, const unsigned short* from) {
  Halves<N> forward;
  load_halves(forward, from - (N - 1));
  #pragma unroll
  for (int l = 0; l < N; ++l) to[l] = forward[N - 1 - l];
}
)"},
      {"store_halves", R"(
template <int N>
__device__ __forceinline__ void store_halves(unsigned short* to, const Halves<N>& from) {
  store(reinterpret_cast<typename Halves<N>::Pair*>(to), from.pairs);
}
)"},
      {"f16_to_float", R"(
__device__ __forceinline__ float f16_to_float(f16 x) {
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(x));
  return result;
}
)"},
      {"float_to_f16", R"(
__device__ __forceinline__ f16 float_to_f16(float x) {
  f16 result;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result) : "f"(x));
  return result;
}
)"},
      {"bf16_to_float", R"(
__device__ __forceinline__ float bf16_to_float(bf16 x) { return __uint_as_float(unsigned(x) << 16); }
)"},
      {"float_to_bf16", R"(
__device__ __forceinline__ bf16 float_to_bf16(float x) {
#if __CUDA_ARCH__ >= 800
  // cvt.rn.bf16.f32 would be the slow F2F. Above sixteen zeros, the result is also its own float.
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, 0f00000000;" : "=r"(pair) : "f"(x));
  __builtin_assume((pair & 0xffff) == 0);
  return pair >> 16;
#else
  const unsigned bits = __float_as_uint(x);
  return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}
)"},
  };
}

/// A function of two pairs that is one instruction from `arch` on, and before that works on floats.
/// `in_floats` is in terms of the lanes `a0`, `a1`, `b0` and `b1`.
Snippet on_pairs(std::string_view half, std::string_view name, int arch, std::string_view instruction,
                 std::string_view operands, const std::string& in_floats) {
  return {fmt::format("{}x2_{}", half, name),
          fmt::format(R"(
__device__ __forceinline__ unsigned {0}x2_{1}(unsigned a, unsigned b) {{
#if __CUDA_ARCH__ >= {2}
  unsigned result;
  asm("{3}.{0}x2 %0, {4}));
  return result;
#else
  const float a0 = {0}_to_float(half_of(a, 0)), a1 = {0}_to_float(half_of(a, 1));
  const float b0 = {0}_to_float(half_of(b, 0)), b1 = {0}_to_float(half_of(b, 1));
  return {5};
#endif
}}
)",
                      half, name, arch, instruction, operands, in_floats)};
}

/// `one` is the pair of ones. The two numbers are the first architectures that have the instructions.
void add_pair_functions(std::vector<Snippet>& all, std::string_view half, uint32_t one, int arithmetic,
                        int comparisons) {
  all.push_back({fmt::format("floats_to_{}x2", half), fmt::format(R"(
__device__ __forceinline__ unsigned floats_to_{0}x2(float first, float second) {{
#if __CUDA_ARCH__ >= 800
  unsigned pair;
  asm("cvt.rn.{0}x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
#else
  return pair_of(float_to_{0}(first), float_to_{0}(second));
#endif
}}
)",
                                                                  half)});
  // sm_80 has fma for bfloat16, but no add or mul. ptxas never contracts one fma with another.
  constexpr uint32_t signs = 0x80008000;
  const auto fused = [&](std::string_view name, char op, std::string_view order, uint32_t constant) {
    const std::string operands =
        fmt::format(R"({};" : "=r"(result) : "r"(a), "r"(b), "r"({:#x}u)", order, constant);
    all.push_back(on_pairs(half, name, arithmetic, "fma.rn", operands,
                           fmt::format("floats_to_{0}x2(a0 {1} b0, a1 {1} b1)", half, op)));
  };
  fused("add", '+', "%1, %3, %2", one);
  fused("sub", '-', "%2, %3, %1", one | signs);
  fused("mul", '*', "%1, %2, %3", signs);

  constexpr std::string_view plain = R"(%1, %2;" : "=r"(result) : "r"(a), "r"(b)";
  for (const auto& [name, function] : {std::pair{"max", "greater"}, {"min", "lesser"}})
    all.push_back(on_pairs(half, name, 800, fmt::format("{}.NaN", name), plain,
                           fmt::format("floats_to_{0}x2({1}(a0, b0), {1}(a1, b1))", half, function)));
  for (const auto& [name, op] : {std::pair{"eq", "=="}, {"lt", "<"}, {"le", "<="}})
    all.push_back(on_pairs(half, name, comparisons, fmt::format("set.{}.u32", name), plain,
                           fmt::format("pair_of(a0 {0} b0 ? 0xffff : 0, a1 {0} b1 ? 0xffff : 0)", op)));
}

}  // namespace

std::vector<Snippet> half_snippets() {
  std::vector<Snippet> all = common_snippets();
  add_pair_functions(all, "f16", 0x3c003c00, 530, 530);
  add_pair_functions(all, "bf16", 0x3f803f80, 800, 900);
  return all;
}

}  // namespace braze::detail::cuda
