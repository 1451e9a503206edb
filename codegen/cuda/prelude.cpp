#include "codegen/cuda/prelude.h"

#include <unordered_set>
#include <utility>

#include "codegen/cuda/text.h"

namespace braze::detail::cuda {
namespace {

// Each may use those before it.
std::vector<Snippet> all_snippets() {
  std::vector<Snippet> all = {
      {"u8", "typedef unsigned char u8;\n"},
      {"i8", "typedef signed char i8;\n"},
      {"i16", "typedef short i16;\n"},
      {"i64", "typedef long long i64;\n"},
      {"u64", "typedef unsigned long long u64;\n"},
      {"Pack", R"(
// The elements that one instruction moves.
template <class T, int N>
struct alignas(sizeof(T) * N > 16 ? 16 : sizeof(T) * N) Pack {
  T lane[N];
};
)"},
      {"load", R"(
template <class T, int N>
__device__ __forceinline__ void load(T (&to)[N], const T* from) {
  const Pack<T, N> pack = *reinterpret_cast<const Pack<T, N>*>(from);
  #pragma unroll
  for (int l = 0; l < N; ++l) to[l] = pack.lane[l];
}
)"},
      {"load_reversed", R"(
template <class T, int N>
__device__ __forceinline__ void load_reversed(T (&to)[N], const T* from) {
  const Pack<T, N> pack = *reinterpret_cast<const Pack<T, N>*>(from - (N - 1));
  #pragma unroll
  for (int l = 0; l < N; ++l) to[l] = pack.lane[N - 1 - l];
}
)"},
      {"load_straddling", R"(
// Fills `to` from an address of any alignment, by loading the aligned vectors around it and shifting them.
template <class Lane, int N, class T>
__device__ __forceinline__ void load_straddling(Lane (&to)[N], const T* from) {
  constexpr int words = sizeof(to) / 4, width = words < 4 ? words : 4;
  const unsigned excess = unsigned(reinterpret_cast<u64>(from)) % (4 * width);
  const auto* vectors = reinterpret_cast<const Pack<unsigned, width>*>(from - excess / sizeof(T));
  unsigned word[words + width];
  #pragma unroll
  for (int v = 0; v <= words / width; ++v) {
    const Pack<unsigned, width> pack = vectors[v];
    #pragma unroll
    for (int w = 0; w < width; ++w) word[v * width + w] = pack.lane[w];
  }
  #pragma unroll
  for (int step = width / 2; step > 0; step /= 2) {
    #pragma unroll
    for (int w = 0; w < words + step; ++w) word[w] = excess & 4 * step ? word[w + step] : word[w];
  }
  if constexpr (sizeof(T) < 4) {
    #pragma unroll
    for (int w = 0; w < words; ++w) word[w] = __funnelshift_r(word[w], word[w + 1], 8 * excess);
  }
  memcpy(to, word, sizeof(to));
}
)"},
      {"store", R"(
template <class T, int N>
__device__ __forceinline__ void store(T* to, const T (&from)[N]) {
  Pack<T, N> pack;
  #pragma unroll
  for (int l = 0; l < N; ++l) pack.lane[l] = from[l];
  *reinterpret_cast<Pack<T, N>*>(to) = pack;
}
)"},
      {"divide32", R"(
// n / d for n < 2^31, where the host derived magic and shift from d.
__device__ __forceinline__ unsigned divide32(unsigned n, unsigned magic, int shift) {
  return (__umulhi(n, magic) + n) >> shift;
}
)"},
      {"divide64", R"(
// n / d for n < 2^63, where the host derived magic and shift from d.
__device__ __forceinline__ u64 divide64(u64 n, u64 magic, int shift) {
  return (__umul64hi(n, magic) + n) >> shift;
}
)"},
      {"truncate_to_i32", R"(
// NaN and numbers out of range give the lowest value.
template <class T>
__device__ __forceinline__ int truncate_to_i32(T x) {
  return fabs(x) < T(2147483648.) ? int(x) : -2147483647 - 1;
}
)"},
      {"truncate_to_i64", R"(
// NaN and numbers out of range give the lowest value.
template <class T>
__device__ __forceinline__ i64 truncate_to_i64(T x) {
  return fabs(x) < T(9223372036854775808.) ? i64(x) : -9223372036854775807ll - 1;
}
)"},
      {"greater", R"(
// NaN if either is.
template <class T>
__device__ __forceinline__ T greater(T a, T b) { return a != a || b != b ? a + b : fmax(a, b); }
#if __CUDA_ARCH__ >= 800
__device__ __forceinline__ float greater(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif
)"},
      {"lesser", R"(
// NaN if either is.
template <class T>
__device__ __forceinline__ T lesser(T a, T b) { return a != a || b != b ? a + b : fmin(a, b); }
#if __CUDA_ARCH__ >= 800
__device__ __forceinline__ float lesser(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif
)"},
      {"int_quotient", R"(
template <class U, class T>
__device__ __forceinline__ U int_quotient(T a, T b) {
  return b == 0 ? 0 : U(b) == ~U(0) ? 0 - U(a) : U(a / b);
}
)"},
      {"int_remainder", R"(
template <class T>
__device__ __forceinline__ T int_remainder(T a, T b) { return b == 0 || u64(b) == ~0ull ? T(0) : T(a % b); }
)"},
      {"int_power", R"(
template <class U, class T>
__device__ __forceinline__ U int_power(T base, T exponent) {
  if (exponent < 1 && exponent != 0) return U(base) != 1 && U(base) != ~U(0) ? 0 : exponent & 1 ? U(base) : 1;
  U result = 1, square = base;
  for (U bits = exponent; bits != 0; bits >>= 1, square *= square)
    if (bits & 1) result *= square;
  return result;
}
)"},
      {"philox", R"(
// Words 0 and 1 of Philox4x32-10.
__device__ __forceinline__ u64 philox(u64 key, u64 position) {
  unsigned k0 = unsigned(key), k1 = unsigned(key >> 32);
  unsigned c0 = unsigned(position), c1 = unsigned(position >> 32), c2 = 0, c3 = 0;
  #pragma unroll
  for (int r = 0; r < 10; ++r) {
    const u64 p0 = u64(c0) * 0xd2511f53u, p1 = u64(c2) * 0xcd9e8d57u;
    c0 = unsigned(p1 >> 32) ^ c1 ^ k0;
    c1 = unsigned(p1);
    c2 = unsigned(p0 >> 32) ^ c3 ^ k1;
    c3 = unsigned(p0);
    k0 += 0x9e3779b9u;
    k1 += 0xbb67ae85u;
  }
  return u64(c1) << 32 | c0;
}
)"},
      {"Tile", R"(
// 32 x 32 elements. Each takes whole 32-bit words, and rows are padded to 33, so that neither a row nor a
// column has two words in one bank.
template <class T>
struct Tile {
  static const int words = sizeof(T) > 4 ? 2 : 1;
  union Cell {
    unsigned word[words];
    T value;
  };
  unsigned plane[words][32][33];

  __device__ __forceinline__ void put(unsigned row, unsigned column, T value) {
    Cell cell = {};
    cell.value = value;
    for (int w = 0; w < words; ++w) plane[w][row][column] = cell.word[w];
  }
  __device__ __forceinline__ T get(unsigned row, unsigned column) const {
    Cell cell;
    for (int w = 0; w < words; ++w) cell.word[w] = plane[w][row][column];
    return cell.value;
  }
};
)"},
      {"atomic_add", R"(
template <class T>
__device__ __forceinline__ void atomic_add(T* to, T x) {
  if constexpr (sizeof(T) == 8 && T(1) / 2 == 0) {
    atomicAdd(reinterpret_cast<u64*>(to), u64(x));
#if __CUDA_ARCH__ < 600  // These have no atomic sum of doubles.
  } else if constexpr (sizeof(T) == 8) {
    u64* const bits = reinterpret_cast<u64*>(to);
    for (u64 expected = 0;;) {
      const u64 found = atomicCAS(bits, expected, __double_as_longlong(__longlong_as_double(expected) + x));
      if (found == expected) break;
      expected = found;
    }
#endif
  } else {
    atomicAdd(to, x);
  }
}
)"},
      {"atomic_maximum", R"(
// x is not negative, so its bits order as it does, and above those of -0.
template <class T>
__device__ __forceinline__ void atomic_maximum(T* to, T x) {
  if constexpr (sizeof(T) == 8)
    atomicMax(reinterpret_cast<i64*>(to), reinterpret_cast<i64&>(x));
  else
    atomicMax(reinterpret_cast<int*>(to), reinterpret_cast<int&>(x));
}
)"},
      {"raise_fault", R"(
// The flag is in host memory. An earlier fault is kept, since it may be the cause of this one.
__device__ __forceinline__ void raise_fault(volatile int* flag, int code) {
  if (*flag == 0) *flag = code;
}
)"},
  };
  for (Snippet& snippet : half_snippets()) all.push_back(std::move(snippet));
  return all;
}

/// Adds the identifiers of `code`, comments aside.
void add_identifiers(std::string_view code, std::unordered_set<std::string_view>& found) {
  for (size_t i = 0; i < code.size(); ++i) {
    if (code.substr(i, 2) == "//") i = std::min(code.find('\n', i), code.size());
    const size_t start = i;
    while (i < code.size() && is_word_part(code[i])) ++i;
    if (i > start) found.insert(code.substr(start, i - start));
  }
}

}  // namespace

std::string prelude_for(std::string_view code) {
  std::unordered_set<std::string_view> mentions;
  add_identifiers(code, mentions);
  static const std::vector<Snippet>& all = *new std::vector(all_snippets());  // Exit handlers may compile.
  std::string text;
  for (auto definition = all.rbegin(); definition != all.rend(); ++definition) {
    if (!mentions.contains(definition->name)) continue;
    add_identifiers(definition->code, mentions);
    text.insert(0, definition->code);
  }
  return text;
}

}  // namespace braze::detail::cuda
