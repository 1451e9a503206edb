#include "runtime/cpu/product.h"

#include <atomic>
#include <bit>
#include <exception>
#include <type_traits>
#include <vector>

#include "ir/base/error.h"
#include "ir/base/locks.h"
#include "runtime/cpu/headroom.h"
#include "runtime/cpu/parallel.h"

namespace braze::detail::cpu {
namespace {

/// Multiply-adds that repay waking one more thread.
constexpr double work_per_thread = 1 << 18;

struct OneDnn {
  struct Version {
    int major, minor, patch;
  };

  bool usable() const { return sgemm && version; }

  SharedLibrary library{"BRAZE_ONEDNN", {BRAZE_ONEDNN_PATH, "libdnnl.so.3", "libdnnl.so.2", "libdnnl.so"}};
  int (*sgemm)(char transpose_a, char transpose_b, int64_t m, int64_t n, int64_t k, float alpha,
               const float* a, int64_t lda, const float* b, int64_t ldb, float beta, float* c,
               int64_t ldc) = SharedLibrary::Symbol{library.find("dnnl_sgemm")};
  const Version* (*version)() = SharedLibrary::Symbol{library.find("dnnl_version")};
};

const OneDnn& onednn() {
  const ForkDelay delay;
  static const OneDnn instance;
  return instance;
}

// Without control of oneDNN's threads it would ignore set_threads, and hang in the child of a fork.
bool onednn_in_use() { return OpenMpLimit::works() && onednn().usable(); }

/// oneDNN generates code for a kind of product when it first meets one, and tells kinds apart by their sizes.
/// Checking for room costs more than a small product, so a thread does it once for each magnitude.
void check_room_once(const Gemm<float>& g) {
  thread_local uint64_t checked = 0;
  const uint64_t magnitude = std::bit_floor(static_cast<uint64_t>(g.m * g.n) * g.k);
  if (checked & magnitude) return;
  const Headroom room;
  checked |= magnitude;
}

/// On up to `thread_count` threads if oneDNN does it, else on one.
template <class T>
void run(const Gemm<T>& g, int thread_count) {
  if constexpr (std::is_same_v<T, float>) {
    if (onednn_in_use()) {
      const OpenMpLimit limit(thread_count);
      check_room_once(g);
      const ForkDelay delay;
      const int status = onednn().sgemm(g.a.transposed ? 'T' : 'N', g.b.transposed ? 'T' : 'N', g.m, g.n, g.k,
                                        1, g.a.data, g.a.leading, g.b.data, g.b.leading, 0, g.c, g.n);
      if (status == 0) return;
    }
  }
  eigen_gemm(g);
}

template <class T>
typename Gemm<T>::StridedMatrix operand(const T* data, const Product::Strides& strides, int64_t columns) {
  if (strides.column == 1 && strides.row >= columns) return {data, false, strides.row};
  return {data, true, strides.column};
}

template <class T>
void multiply_as(const Product& p, const T* a, const T* b, T* c) {
  auto rows_of = [&](int64_t batch, int64_t first, int64_t rows) {
    return Gemm<T>{rows,
                   p.n,
                   p.k,
                   operand(a + batch * p.a.batch + first * p.a.row, p.a, p.k),
                   operand(b + batch * p.b.batch, p.b, p.n),
                   c + (batch * p.m + first) * p.n};
  };
  const double work = static_cast<double>(p.batch * p.m * p.n) * static_cast<double>(p.k);
  const int parts = static_cast<int>(std::clamp<double>(work / work_per_thread, 1, threads()));

  if (std::is_same_v<T, float> && p.batch < parts && uses_openmp() && onednn_in_use()) {
    for (int64_t batch = 0; batch < p.batch; ++batch) run(rows_of(batch, 0, p.m), parts);
    return;
  }

  // Threads share out the rows of all the matrices.
  std::atomic<bool> failed = false;
  parallel_ranges(p.batch * p.m, parts, [&](int, int64_t row, int64_t end) {
    try {
      while (row < end) {
        const int64_t first = row % p.m, rows = std::min(p.m - first, end - row);
        run(rows_of(row / p.m, first, rows), 1);
        row += rows;
      }
    } catch (const std::bad_alloc&) {
      failed = true;
    }
  });
  if (failed) fail("out of memory in a product of {}x{} and {}x{} matrices", p.m, p.k, p.k, p.n);
}

/// A dense float copy of a half operand in its own order; `strides` become the copy's.
std::vector<float> widened(DType half, const void* data, Product::Strides& strides, int64_t batches,
                           int64_t rows, int64_t columns) {
  const auto from = operand(static_cast<const uint16_t*>(data), strides, columns);
  const int64_t lines = from.transposed ? columns : rows, length = from.transposed ? rows : columns;
  if (strides.batch == 0) batches = 1;
  std::vector<float> copy(batches * lines * length);
  for (int64_t line = 0; line < batches * lines; ++line) {
    widen(half, from.data + line / lines * strides.batch + line % lines * from.leading, &copy[line * length],
          length);
  }
  strides = {strides.batch == 0 ? 0 : lines * length, length, 1};
  if (from.transposed) std::swap(strides.row, strides.column);
  return copy;
}

}  // namespace

void multiply(const Product& product, const void* a, const void* b, void* c) {
  if (product.dtype == DType::f64) {
    return multiply_as(product, static_cast<const double*>(a), static_cast<const double*>(b),
                       static_cast<double*>(c));
  }
  if (product.dtype == DType::f32) {
    return multiply_as(product, static_cast<const float*>(a), static_cast<const float*>(b),
                       static_cast<float*>(c));
  }
  Product p = product;
  const std::vector<float> wide_a = widened(p.dtype, a, p.a, p.batch, p.m, p.k);
  const std::vector<float> wide_b = widened(p.dtype, b, p.b, p.batch, p.k, p.n);
  std::vector<float> wide_c(p.batch * p.m * p.n);
  multiply_as(p, wide_a.data(), wide_b.data(), wide_c.data());
  narrow(p.dtype, wide_c.data(), c, std::ssize(wide_c));
}

const SharedLibrary* onednn_library() { return onednn_in_use() ? &onednn().library : nullptr; }

Component onednn_component() {
  const OneDnn& dnn = onednn();
  if (onednn_in_use()) {
    const OneDnn::Version& v = *dnn.version();
    return {"oneDNN", true, fmt::format("{}.{}.{}, {}", v.major, v.minor, v.patch, dnn.library.path())};
  }
  if (dnn.usable()) return {"oneDNN", false, "not used by a build without OpenMP; matrix products use Eigen"};
  return {"oneDNN", false,
          fmt::format("{}; matrix products use Eigen, which is slower. Install libdnnl-dev, or set "
                      "BRAZE_ONEDNN to the library's path",
                      dnn.library.found() ? dnn.library.path() + " is not oneDNN" : dnn.library.failure())};
}

}  // namespace braze::detail::cpu
