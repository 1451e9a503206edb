// How fast plain loops move memory: `bench-ceiling THREADS`.
//
// For each line of input it prints, as JSON, the bytes a second of the best loop that reads, the best that
// writes and the best that copies. A copy counts the bytes read and the bytes written.

#include <braze/tensor.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <thread>

#include "timing.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace {

constexpr int64_t buffer_bytes = int64_t{128} << 20, line = 64;

#if defined(__AVX512F__)
using Vector = long long __attribute__((vector_size(64)));
void store_streaming(Vector* to, Vector value) { _mm512_stream_si512(to, value); }
#elif defined(__AVX2__)
using Vector = long long __attribute__((vector_size(32)));
void store_streaming(Vector* to, Vector value) { _mm256_stream_si256(to, value); }
#elif defined(__x86_64__)
using Vector = long long __attribute__((vector_size(16)));
void store_streaming(Vector* to, Vector value) { _mm_stream_si128(to, value); }
#else
using Vector = long long __attribute__((vector_size(16)));
void store_streaming(Vector* to, Vector value) { *to = value; }
#endif
constexpr int64_t line_vectors = line / sizeof(Vector);

/// Moves `lines` cache lines.
using Loop = void (*)(Vector* to, const Vector* from, int64_t lines);

enum class Store { none, cached, streamed };

/// Walks `Streams` parts of the range side by side, which keeps more requests in flight than one walk does.
template <bool Reads, Store How, int Streams, bool Prefetches = false>
void walk(Vector* to, const Vector* from, int64_t lines) {
  constexpr int64_t ahead = 16 * line_vectors;
  const int64_t length = lines / Streams * line_vectors;
  Vector seen{};
  for (int64_t first = 0; first < length; first += line_vectors) {
#pragma GCC unroll 4
    for (int stream = 0; stream < Streams; ++stream) {
      if (Prefetches) __builtin_prefetch(from + stream * length + first + ahead);
#pragma GCC unroll 4
      for (int64_t part = 0; part < line_vectors; ++part) {
        const int64_t at = stream * length + first + part;
        const Vector value = Reads ? from[at] : Vector{} + at;
        if (How == Store::none) seen ^= value;
        if (How == Store::streamed) store_streaming(to + at, value);
        if (How == Store::cached) to[at] = value;
      }
    }
  }
  if (How == Store::none) *to = seen;
}

void set_bytes(Vector* to, const Vector*, int64_t lines) { std::memset(to, 1, lines * line); }
void copy_bytes(Vector* to, const Vector* from, int64_t lines) { std::memcpy(to, from, lines * line); }

/// Bytes a second, with each thread on its own part of the buffers.
double rate_of(Loop loop, Vector* to, const Vector* from, int threads) {
  const int64_t lines = buffer_bytes / line / threads, part = lines * line_vectors;
  const double took = braze::bench::microseconds_of([&] {
    std::vector<std::jthread> others;
    for (int i = 1; i < threads; ++i) others.emplace_back(loop, to + i * part, from + i * part, lines);
    loop(to, from, lines);
  });
  return static_cast<double>(threads * lines * line) / took * 1e6;
}

}  // namespace

int main(int argc, char** argv) {
  const int threads = argc == 2 ? std::atoi(argv[1]) : 0;
  if (threads < 1) return std::fputs("usage: bench-ceiling THREADS\n", stderr), 2;
  // One block, so that prefetches beyond the end of `from` stay inside it.
  const braze::Tensor block = braze::Tensor::empty({2 * buffer_bytes}, braze::DType::u8);
  auto* const from = static_cast<Vector*>(block.data());
  Vector* const to = from + buffer_bytes / sizeof(Vector);
  std::memset(from, 1, 2 * buffer_bytes);

  const auto best = [&](std::initializer_list<Loop> loops) {
    double rate = 0;
    for (const Loop loop : loops) rate = std::max(rate, rate_of(loop, to, from, threads));
    return rate;
  };
  using enum Store;
  for (int letter = 0; (letter = std::getchar()) != EOF;) {
    if (letter != '\n') continue;
    const double write = best({set_bytes, walk<false, cached, 1>, walk<false, cached, 4>,
                               walk<false, streamed, 1>, walk<false, streamed, 2>});
    const double copy =
        best({copy_bytes, walk<true, cached, 2>, walk<true, streamed, 1>, walk<true, streamed, 1, true>,
              walk<true, streamed, 2>, walk<true, streamed, 4>});
    const double read = best({walk<true, none, 1>, walk<true, none, 1, true>, walk<true, none, 2>,
                              walk<true, none, 4>, walk<true, none, 4, true>});
    std::printf("{\"read\": %.0f, \"write\": %.0f, \"copy\": %.0f}\n", read, write, 2 * copy);
    std::fflush(stdout);
  }
}
