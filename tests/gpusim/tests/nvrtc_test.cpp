// CUDA C compiled by the real NVRTC, with answers from the host. GPUSIM_TEST_NVRTC names another NVRTC.

#include <dlfcn.h>

#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "tests/gpusim/tests/harness.h"
#include "tests/support/skip.h"

namespace {

void* open_nvrtc() {
  if (const char* chosen = std::getenv("GPUSIM_TEST_NVRTC")) return dlopen(chosen, RTLD_NOW);
  for (const std::string folder : {NVRTC_FOLDER "/", ""}) {
    for (const char* name : {"libnvrtc.so.13", "libnvrtc.so.12"}) {
      void* library = dlopen((folder + name).c_str(), RTLD_NOW);
      if (!library) continue;
      // NVRTC asks the loader for its builtins by name, which fails in a pip package unless they are open.
      int major = 0, minor = 0;
      reinterpret_cast<int (*)(int*, int*)>(dlsym(library, "nvrtcVersion"))(&major, &minor);
      dlopen(fmt::format("{}libnvrtc-builtins.so.{}.{}", folder, major, minor).c_str(), RTLD_NOW);
      return library;
    }
  }
  return nullptr;
}

void* nvrtc_library() {
  static void* const library = open_nvrtc();
  return library;
}

bool lacks_nvrtc() { return skipped(!nvrtc_library(), "NVRTC"); }

template <class... Args>
int nvrtc(const std::string& name, Args... args) {
  return reinterpret_cast<int (*)(Args...)>(dlsym(nvrtc_library(), ("nvrtc" + name).c_str()))(args...);
}

/// `output` is PTX or CUBIN. KERNEL in the source declares the kernel k.
std::string compile(const std::string& source, const std::string& target, const std::string& output = "PTX",
                    const char* extra = "-w") {
  void* program = nullptr;
  const std::string text = "#define KERNEL extern \"C\" __global__ void k\n" + source,
                    architecture = "-arch=" + target;
  const char* options[] = {"--fmad=false", architecture.c_str(), extra};
  OK(nvrtc("CreateProgram", &program, text.c_str(), "k.cu", 0, nullptr, nullptr));
  const int result = nvrtc("CompileProgram", program, 3, +options);
  const std::string part = result ? "ProgramLog" : output;
  size_t size = 0;
  nvrtc("Get" + part + "Size", program, &size);
  std::string bytes(size, '\0');
  nvrtc("Get" + part, program, bytes.data());
  nvrtc("DestroyProgram", &program);
  if (result) FAIL(bytes);
  return bytes;
}

/// The oldest and the newest target that this NVRTC has, of those that braze supports. From compute_100,
/// NVRTC 13 uses another compiler, whose PTX differs.
std::string target_under_test() {
  int count = 0;
  OK(nvrtc("GetNumSupportedArchs", &count));
  std::vector<int> all(count);
  OK(nvrtc("GetSupportedArchs", all.data()));
  return fmt::format("compute_{}", GENERATE(false, true) ? std::min(all.back(), 120) : 75);
}

struct AnyGpu : Gpu {
  Setting capability{"GPUSIM_CAPABILITY", "120"};
};

/// Runs a kernel that evaluates each expression of x and y, and returns the results, expression by
/// expression.
template <class T>
std::vector<T> evaluate(const char* type, const std::vector<std::string>& expressions,
                        const std::vector<T>& x, const std::vector<T>& y) {
  std::string source = fmt::format(
      "typedef {} T; KERNEL(const T* xs, const T* ys, T* out, int n) {{"
      "int i = blockIdx.x * blockDim.x + threadIdx.x; if (i >= n) return; T x = xs[i], y = ys[i];",
      type);
  for (size_t e = 0; e < expressions.size(); e++)
    source += fmt::format("out[{} * n + i] = {};\n", e, expressions[e]);
  AnyGpu gpu;
  const CUdeviceptr out = gpu.allocate(expressions.size() * x.size() * sizeof(T));
  const CUfunction kernel = gpu.load(compile(source + "}", target_under_test()));
  OK(launch(kernel, {unsigned(x.size() / 128 + 1), 128}, gpu.upload(x), gpu.upload(y), out, int(x.size())));
  return gpu.download<T>(out, expressions.size() * x.size());
}

/// Every pair of `special`, and then `count` pairs from `draw`.
template <class T>
std::pair<std::vector<T>, std::vector<T>> argument_pairs(const std::vector<T>& special, int count,
                                                         auto draw) {
  std::vector<T> x, y;
  for (const T a : special) {
    x.insert(x.end(), special.size(), a);
    y.insert(y.end(), special.begin(), special.end());
  }
  for (int i = 0; i < count; i++) {
    x.push_back(draw());
    y.push_back(draw());
  }
  return {x, y};
}

using Exact = long double;

template <class T>
double error_in_ulps(T found, Exact exact) {
  const T rounded = T(exact);
  if (std::isnan(rounded) || std::isnan(found))
    return std::isnan(rounded) == std::isnan(found) ? 0 : INFINITY;
  if (found == rounded) return std::signbit(found) == std::signbit(rounded) ? 0 : INFINITY;
  const T magnitude = std::fabs(rounded);
  return double(std::fabs(Exact(found) - rounded) / (std::nextafter(magnitude, T(INFINITY)) - magnitude));
}

}  // namespace

TEMPLATE_TEST_CASE("the math library agrees with the host's", "[nvrtc]", float, double) {
  if (lacks_nvrtc()) return;
  using T = TestType;
  struct Row {
    const char* expression;
    Exact (*exact)(Exact, Exact);
    int ulps[2];  // The CUDA programming guide's bounds, for float and for double.
  };
  using namespace std;
  static constexpr auto rsqrt = [](Exact x) { return 1 / sqrt(x); };
#define ROW(call, ...)                                                                      \
  {                                                                                         \
    #call, [](Exact x, [[maybe_unused]] Exact y) -> Exact { return call; }, { __VA_ARGS__ } \
  }
  const Row rows[] = {
      ROW(exp(x), 2, 1),         ROW(exp2(x), 2, 1),         ROW(expm1(x), 1, 1),    ROW(log(x), 1, 1),
      ROW(log2(x), 1, 1),        ROW(log10(x), 2, 1),        ROW(log1p(x), 1, 1),    ROW(pow(x, y), 4, 2),
      ROW(sqrt(x), 0, 1),        ROW(rsqrt(x), 2, 1),        ROW(sin(x), 2, 2),      ROW(cos(x), 2, 2),
      ROW(tan(x), 4, 2),         ROW(asin(x), 2, 2),         ROW(acos(x), 2, 2),     ROW(atan(x), 2, 2),
      ROW(atan2(x, y), 3, 2),    ROW(sinh(x), 3, 2),         ROW(cosh(x), 2, 1),     ROW(tanh(x), 2, 1),
      ROW(asinh(x), 3, 3),       ROW(acosh(x), 4, 3),        ROW(atanh(x), 3, 2),    ROW(erf(x), 2, 2),
      ROW(erfc(x), 4, 5),        ROW(fmod(x, y), 0, 0),      ROW(hypot(x, y), 3, 2), ROW(rint(x), 0, 0),
      ROW(floor(x), 0, 0),       ROW(ceil(x), 0, 0),         ROW(trunc(x), 0, 0),    ROW(round(x), 0, 0),
      ROW(copysign(x, y), 0, 0), ROW(remainder(x, y), 0, 0), ROW(cbrt(x), 1, 1),
  };
#undef ROW
  using Limits = numeric_limits<T>;
  vector<T> special{
      0, 0.5, 1, 2, 2.5, 3, 88, 709, 1e6, 1e22, Limits::denorm_min(), Limits::min(), Limits::max(), INFINITY};
  for (size_t i = 0, count = special.size(); i < count; i++) special.push_back(-special[i]);
  special.push_back(NAN);
  mt19937_64 random(1);
  const auto [x, y] = argument_pairs(special, 3000, [&] {
    const int range = random() % 4 ? 6 : Limits::max_exponent;
    return T(ldexp(double(int64_t(random())), int(random() % (2 * range)) - range - 63));
  });
  vector<string> expressions;
  for (const Row& row : rows) expressions.push_back(row.expression);
  const bool rough = sizeof(T) == 4 && GENERATE(false, true);
  const Setting error_of_approx("GPUSIM_APPROX_ERROR", rough ? "1" : "0");
  const vector<T> found = evaluate(sizeof(T) == 4 ? "float" : "double", expressions, x, y);

  for (size_t e = 0; e < size(rows); e++) {
    const auto error = [&, &x = x, &y = y](size_t i) {
      return error_in_ulps(found[e * x.size() + i], rows[e].exact(x[i], y[i]));
    };
    size_t worst = 0;
    double largest = 0;
    for (size_t i = 0; i < x.size(); i++) {
      if (const double ulps = error(i); !(ulps <= largest)) tie(worst, largest) = pair(i, ulps);
    }
    INFO(fmt::format("{} at {}, {} gave {}", rows[e].expression, x[worst], y[worst],
                     found[e * x.size() + worst]));
    // The guide's bounds are measurements of hardware, and the PTX manual's 2 ulps for ex2.approx a promise.
    // sinhf and coshf add roundings to that instruction, so no ex2 that errs by all of it can meet both.
    const bool adds_to_ex2 = expressions[e] == "sinh(x)" || expressions[e] == "cosh(x)";
    CHECK(largest <= rows[e].ulps[sizeof(T) == 8] + (rough && adds_to_ex2 ? 2 : 0));
  }
}

TEMPLATE_TEST_CASE("integer expressions agree with the host's", "[nvrtc]", int8_t, uint8_t, int16_t, int32_t,
                   uint32_t, int64_t, uint64_t) {
  if (lacks_nvrtc()) return;
  using T = TestType;
  struct Row {
    const char* expression;
    T (*exact)(T, T);
  };
#define ROW(expression) {#expression, [](T x, [[maybe_unused]] T y) { return T(expression); }}
  const Row rows[] = {
      ROW(1ull * x + y),
      ROW(1ull * x * y - 3),
      ROW(y && y != T(-1) ? x / y : 0),
      ROW(y && y != T(-1) ? x % y : 0),
      ROW(x / 7),
      ROW(x % 10),
      ROW(x < y ? x : y),
      ROW(x >= y),
      ROW(x >> (y & 7)),
      ROW(1ull * x << (y & 63)),
      ROW((x & 0xf0) | (~y & 0xf0f)),
      ROW(x >> 3 & 15),
      ROW(float(x) > float(y) / 3),
      ROW(double(x >> 1) * 0.75),
      ROW((x > 1) != (y > 1 && x != y)),
      ROW(1ull * x >> 5 | 1ull * y << 59),
  };
#undef ROW
  std::mt19937_64 random(2);
  const std::vector<T> special{0, 1, 2, T(-1), std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};
  const auto [x, y] = argument_pairs(special, 500, [&] {
    const int shift = random() % 64;
    return T(int64_t(random()) >> shift);
  });
  std::vector<std::string> expressions;
  for (const Row& row : rows) expressions.push_back(row.expression);
  const char* const names[] = {"char", "short", "int", "long long"};
  const std::string type =
      std::string(std::is_signed_v<T> ? "signed " : "unsigned ") + names[std::countr_zero(sizeof(T))];
  const std::vector<T> found = evaluate(type.c_str(), expressions, x, y);
  for (size_t e = 0; e < std::size(rows); e++) {
    int wrong = 0;
    for (size_t i = 0; i < x.size(); i++) wrong += found[e * x.size() + i] != rows[e].exact(x[i], y[i]);
    INFO(rows[e].expression);
    CHECK(wrong == 0);
  }
}

TEST_CASE("a reduction with vector loads, shuffles, shared memory and atomics", "[nvrtc]") {
  if (lacks_nvrtc()) return;
  AnyGpu gpu;
  const CUfunction kernel = gpu.load(compile(R"(
    KERNEL(const float4* __restrict__ in, double* total, int count) {
      extern __shared__ double partial[];
      double sum = 0;
      for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        const float4 v = in[i];
        sum += v.x + v.y + v.z + v.w;
      }
      for (int step = 16; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
      if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
      __syncthreads();
      if (threadIdx.x >= 8) return;
      sum = partial[threadIdx.x];
      for (int step = 4; step; step /= 2) sum += __shfl_xor_sync(0xff, sum, step);
      if (threadIdx.x == 0) atomicAdd(total, sum);
    })",
                                             target_under_test()));
  std::vector<float> values(100'004);
  std::iota(values.begin(), values.end(), 0.f);
  const CUdeviceptr total = gpu.upload<double>({0});
  OK(launch(kernel, {7, 256, 64}, gpu.upload(values), total, int(values.size() / 4)));
  CHECK(gpu.download<double>(total, 1)[0] == 100'003 * 50'002.0);
  const GpusimCounters counters = last_counters();
  CHECK(counters.read.widths[4] == values.size() / 4);
  CHECK(counters.read.distinct_bytes == values.size() * 4 + 8);
}

TEST_CASE("a tiled transpose has bank conflicts unless it is padded", "[nvrtc]") {
  if (lacks_nvrtc()) return;
  const int pitch = GENERATE(32, 33);
  Gpu gpu;
  const CUfunction kernel = gpu.load(compile(fmt::format("#define PITCH {}\n", pitch) + R"(
    KERNEL(const int* in, int* out) {
      __shared__ int tile[32][PITCH];
      for (int y = threadIdx.y; y < 32; y += 8) tile[y][threadIdx.x] = in[(blockIdx.y * 32 + y) * 96 + blockIdx.x * 32 + threadIdx.x];
      __syncthreads();
      for (int y = threadIdx.y; y < 32; y += 8) out[(blockIdx.x * 32 + y) * 64 + blockIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][y];
    })",
                                             "compute_75"));
  std::vector<int> values(64 * 96), expected(values.size());
  for (int i = 0; i < 64 * 96; i++) values[i] = expected[i % 96 * 64 + i / 96] = i;
  CUdeviceptr in = gpu.upload(values), out = gpu.allocate(values.size() * 4);
  void* parameters[] = {&in, &out};
  OK(cuLaunchKernel(kernel, 3, 2, 1, 32, 8, 1, 0, nullptr, parameters, nullptr));
  CHECK(gpu.download<int>(out, values.size()) == expected);
  CHECK(last_counters().bank_conflicts == (pitch == 32 ? 6 * 32 * 31 : 0));
  CHECK(last_counters().written.sectors == values.size() / 8);
}

TEST_CASE("structs, tables, calls, local arrays, votes and halves", "[nvrtc]") {
  if (lacks_nvrtc()) return;
  AnyGpu gpu;
  const CUfunction kernel = gpu.load(compile(R"(
    struct Arguments { signed char bias; long long sizes[3]; int* out; };
    __constant__ int squares[4] = {0, 1, 4, 9};
    __device__ const char* word = "gpu";
    __device__ __noinline__ int2 exchange(int2 pair, int* slot) {
      *slot = pair.x;
      __syncthreads();
      return {pair.y, pair.x};
    }
    __device__ float through_half(float x) {
      unsigned short h;
      asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(x));
      asm("{ cvt.f32.f16 %0, %1; }" : "=f"(x) : "h"(h));
      return x;
    }
    KERNEL(Arguments a) {
      __shared__ int slots[64];
      const int t = threadIdx.x;
      int counts[8] = {}, mine, *out = a.out + t * 9;
      for (int i = 0; i < t; i++) counts[i * i % 8]++;
      out[0] = a.sizes[t % 3] + a.bias + squares[t % 4] + word[t % 3];
      out[1] = counts[t % 2];
      out[2] = exchange({t, 5}, t % 2 ? &slots[t] : &mine).x;
      out[3] = t % 2 ? slots[t ^ 2] : mine;
      out[4] = __ballot_sync(~0u, t % 4 == 0) + __all_sync(~0u, t < 40) + 2 * __any_sync(~0u, t > 40);
      out[5] = __syncthreads_count(t > 9) + 100 * __syncthreads_or(t == 63) + 1000 * __syncthreads_and(t);
      out[6] = __shfl_up_sync(~0u, t, 3, 8);
      out[7] = __shfl_sync(~0u, t, 2, 16);
      out[8] = through_half(4096 + t);
    })",
                                             target_under_test()));
  const struct {
    signed char bias;
    long long sizes[3];
    CUdeviceptr out;
  } arguments{-3, {10, 20, 30}, gpu.allocate(64 * 9 * 4)};
  OK(launch(kernel, {1, 64}, arguments));
  std::vector<int> expected;
  for (int t = 0; t < 64; t++) {
    expected.insert(expected.end(),
                    {10 * (t % 3 + 1) - 3 + t % 4 * (t % 4) + "gpu"[t % 3], t % 2 ? t / 2 : (t + 3) / 4, 5,
                     t % 2 ? t ^ 2 : t, 0x11111111 + (t < 32 ? 1 : 2), 154, t % 8 < 3 ? t : t - 3,
                     t / 16 * 16 + 2, 4096 + 4 * int(std::rint(t / 4.0))});
  }
  CHECK(gpu.download<int>(arguments.out, expected.size()) == expected);
}

TEST_CASE("cubins", "[nvrtc]") {
  if (lacks_nvrtc()) return;
  const std::string source = "KERNEL(int* out) { out[threadIdx.x] = threadIdx.x + 40; }";
  Gpu gpu;
  const CUdeviceptr out = gpu.upload<int>({0, 0});
  std::string cubin = compile(source, "sm_90", "CUBIN");
  CUmodule module = nullptr;
  CHECK(cuModuleLoadData(&module, cubin.data()) == CUDA_ERROR_NO_BINARY_FOR_GPU);

  const Setting accept("GPUSIM_CUBIN", "accept");
  CHECK(cuModuleLoadData(&module, compile(source, "sm_80", "CUBIN").data()) == CUDA_ERROR_NO_BINARY_FOR_GPU);
  OK(launch(gpu.load(cubin), {1, 2}, out));
  CHECK(last_counters().from_cubin);
  CHECK(!last_counters().executed);

  OK(launch(gpu.load(compile(source, "sm_90", "CUBIN", "-lineinfo")), {1, 1}, out));
  CHECK(gpu.download<int>(out, 2) == std::vector{40, 0});

  gpusimRegisterCubin(cubin.data(), cubin.size(), compile(source, "sm_90").c_str());
  OK(launch(gpu.load(cubin), {1, 2}, out));
  CHECK(gpu.download<int>(out, 2) == std::vector{40, 41});

  cubin[18]++;  // The ELF machine.
  CHECK(cuModuleLoadData(&module, cubin.data()) == CUDA_ERROR_INVALID_IMAGE);
}
