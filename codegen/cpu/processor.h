#pragma once

#include <cstdint>

namespace braze::detail::cpu {

/// The instruction sets that code is printed for. The x86 ones are the psABI's levels 1, 3 and 4.
enum class Isa : uint8_t {
  generic,  ///< Any processor that LLVM knows: 128-bit vectors, and nothing else assumed.
  neon,
  sse2,
  avx2,
  avx512,
};

/// The processors that code is tuned for. This changes only its speed.
enum class Tuning : uint8_t {
  general,
  zen3,  ///< AMD's without AVX-512.
  zen4,  ///< AMD's with it.
};

inline constexpr int line_bytes = 64;  ///< Of a cache line.

/// What code is printed for.
struct Processor {
  Isa isa = Isa::generic;
  /// The major version of the LLVM that will read the text, 15 or more.
  int llvm = 19;
  Tuning tuning = Tuning::general;

  int vector_bytes() const { return isa == Isa::avx512 ? 64 : isa == Isa::avx2 ? 32 : 16; }
  bool is_x86() const { return isa >= Isa::sse2; }
  /// On main memory, AMD's processors do best with narrow steps that ask for each line several times, as if
  /// they dropped some requests. Intel's lose by it.
  bool is_amd() const { return tuning != Tuning::general; }
  bool has_fma() const { return isa != Isa::generic && isa != Isa::sse2; }
  bool converts_f16() const { return has_fma(); }
  bool operator==(const Processor&) const = default;
};

}  // namespace braze::detail::cpu
