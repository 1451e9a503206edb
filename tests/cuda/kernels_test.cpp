// Kernels built by hand: what is printed, what NVRTC makes of it, and what it computes.

#include <bit>
#include <cmath>
#include <limits>

#include "codegen/cuda/printer.h"
#include "ir/base/error.h"
#include "runtime/cache/caches.h"
#include "runtime/exec/tensor.h"
#include "tests/cuda/simulator.h"
#include "tests/support/catch.h"
#include "tests/support/resized.h"

namespace braze::detail::cuda::testing {
namespace {

using enum DType;

void check_compiles_cleanly(const Kernel& kernel, const std::vector<std::string>& architectures) {
  for (const std::string& arch : architectures) {
    INFO(arch << ": " << to_string(kernel));
    const CudaCode compiled = compile_for(source(kernel), arch);
    CHECK(compiled.log == "");
    CHECK(compiled.spill_bytes == 0);
    CHECK(compiled.registers > 0);
  }
}

std::vector<Scalar> special_values() {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  return {0.,          -0.,          1,           -1,          2,           -2,         3,
          0.5,         -0.75,        1.5,         2.5,         -7.25,       127,        128,
          255,         -129,         32768,       65520.,      1.00390625,  1.01171875, 1e-40,
          1e-310,      1e10,         -3e38,       1e300,       infinity,    -infinity,  std::nan(""),
          lowest(i32), highest(i32), 2147483648., lowest(i64), highest(i64)};
}

/// Every op that accepts `dtype`, and every cast from it, on two loads.
Sketch every_op(DType dtype, int64_t length) {
  Sketch k(Schedule::pointwise, {length}, 1);
  const int a = k.load(dtype, k.dense()), b = k.load(dtype, k.dense());
  const auto keep = [&](int value) { k.store(value, k.dense()); };
  keep(k.apply(Pointwise::where, {k.load(boolean, k.dense()), a, b}));
  for (const DType to : all_dtypes) keep(k.cast(a, to));
  for (const PointwiseRow& op : pointwise_rows()) {
    if (is_half(dtype) || op.promotion == Promotion::special || !op.accepts(dtype)) continue;
    if (op.op == Pointwise::philox && dtype != i64) continue;
    keep(k.apply(op.op, op.arity == 1 ? std::vector{a} : std::vector{a, b}));
  }
  return k;
}

/// How many units in the last place an op may be off: the largest of CUDA's documented bounds, or none.
int allowed_error(const Instr& instr) {
  using enum Pointwise;
  const bool exact = row(instr.op).cost <= 2 || instr.op == div || instr.op == sqrt || instr.op == fmod;
  return exact || !is_floating(instr.dtype) ? 0 : 6;
}

bool agree(const Scalar& got, const Scalar& want, const Instr& instr) {
  if (got.identical(want) || !want.is_floating()) return got.identical(want);
  const double x = got.to_double(), y = want.to_double();
  if (std::isnan(x) || std::isnan(y)) return std::isnan(x) && std::isnan(y);
  if (x == y)
    return instr.op == Pointwise::maximum || instr.op == Pointwise::minimum || instr.op == Pointwise::relu;
  const double unit = instr.dtype == f32 ? std::max(std::abs(y) * 0x1p-23, 0x1p-149)
                                         : std::max(std::abs(y) * 0x1p-52, 0x1p-1074);
  return std::isfinite(y) && std::abs(x - y) <= allowed_error(instr) * unit;
}

/// `x - max(x)` less its sum, over the inner axes: three passes.
Sketch centred(Schedule schedule, const Shape& sizes, const Linear& at, DType dtype = f32) {
  Sketch k(schedule, sizes, 1);
  const int x = k.cast(k.load(dtype, at), compute_dtype(dtype));
  const int shifted = k.apply(Pointwise::sub, {x, k.reduce(Reduction::amax, x)});
  k.store(k.cast(k.apply(Pointwise::sub, {shifted, k.reduce(Reduction::sum, shifted)}), dtype), at);
  return k;
}

void check_exact(const Kernel& kernel) {
  INFO(to_string(kernel) << source(kernel));
  const Memory before = fill(kernel, small_numbers());
  CHECK((run(cuda_device(), kernel, before) == interpret(kernel, before)));
}

/// Checks the kernel's results too.
GpusimCounters count(const Kernel& kernel) {
  const uint64_t first = SIMULATOR(gpusimLaunchCount)();
  check_exact(kernel);
  return launches_since(first).at(0);
}

}  // namespace

TEST_CASE("sizes are arguments, and only their structure is in the source", "[printer]") {
  CHECK(source(scale_add_relu(1024)) == source(scale_add_relu(77777)));
  Sketch slice = scale_add_relu(1024);
  slice.body[0].at.offset = 64;
  CHECK(source(slice) == source(scale_add_relu(1024)));
  CHECK_THAT(source(scale_add_relu(1024)), mentions("0.5f * v1[l]") && mentions("v4 < 0 ? 0.f : v4"));
  const auto rows = [](int64_t count, int64_t length) {
    return centred(Schedule::row, {count, length}, {0, {length, 1}});
  };
  CHECK(source(rows(10, 4096)) == source(rows(5000, 4000)));

  CHECK_THAT(source(scale_add_relu(1 << 30)), !mentions("i64") && !mentions("divide"));
  const Kernel huge = scale_add_relu(int64_t{1} << 42);
  const Launch launch = launch_of(print(key_of(huge)), huge);
  CHECK_THAT(source(huge), mentions("const i64 at0"));
  CHECK(launch.grid[0] <= 0x7fffffffu);
  CHECK(int64_t{launch.grid[0]} * launch.grid[1] * launch.block * 4 >= int64_t{1} << 42);
  CHECK_THROWS_WITH(launch_size(scale_add_relu((int64_t{1} << 56) - 1)),
                    mentions("more than a GPU can launch"));
}

TEST_CASE("names from the graph are shown, but never become code", "[printer]") {
  Sketch k = scale_add_relu(64);
  k.name = "exp";
  k.buffers[0].name = "x.1";
  k.buffers[1].name = "*/ y\n#error \xc3\xa9\\";
  k.body[0].name = "float";
  CHECK_THAT(source(k), mentions("in0_x_1") && mentions("in1_y_error") && mentions("v0_float"));
  if (!lacks_nvrtc()) check_compiles_cleanly(k, {"sm_90"});
}

TEST_CASE("a buffer that threads overwrite for each other is neither restricted nor read as constant",
          "[printer]") {
  Sketch k(Schedule::row, {8, 4096}, 1);
  const int old = k.load(f32, k.dense(1));
  k.overwrite(old, k.reduce(Reduction::sum, k.apply(Pointwise::mul, {k.load(f32, {0, {0, 1}}), old})));
  CHECK_THAT(source(k), mentions("float* inout0") && mentions("const float* __restrict__ in1"));
  if (lacks_nvrtc()) return;
  CHECK_THAT(compile_for(source(k), "compute_90").ptx,
             mentions("ld.global.f32") && !mentions("ld.global.nc.f32"));
}

TEST_CASE("NVRTC's warnings, spills and failures are reported", "[printer]") {
  if (lacks_nvrtc()) return;
  CHECK_THAT(compile_for("__global__ void k() { int unused; }", "sm_90").log, mentions("never referenced"));
  const std::string crowded = R"(__global__ void __launch_bounds__(1024, 2) k(volatile float* x) {
    float v[64];
    for (int i = 0; i < 64; ++i) v[i] = x[i];
    for (int i = 0; i < 64; ++i) x[i] = v[63 - i];
  })";
  CHECK(compile_for(crowded, "sm_90").spill_bytes > 0);
  CHECK(compile_for(crowded, "compute_90").cubin.empty());
  CHECK_THROWS_WITH(compile_for("nonsense", "sm_90"), mentions("kernel.cu(1): error"));
  CHECK_THROWS_WITH(compile_for("", "sm_10"), mentions("cannot compile for sm_10"));
}

TEST_CASE("every op and dtype compiles without warnings or spills", "[printer]") {
  if (lacks_nvrtc()) return;
  for (const DType dtype : all_dtypes) check_compiles_cleanly(every_op(dtype, 1000), checked_architectures());
  for (const DType dtype : {bf16, f64})
    check_compiles_cleanly(centred(Schedule::row, {8, 32768}, {0, {32768, 1}}, dtype),
                           checked_architectures());
}

TEST_CASE("every op agrees with the reference evaluator on all pairs of special values", "[ops]") {
  if (lacks_gpu()) return;
  const std::vector<Scalar> values = special_values();
  for (const DType dtype : all_dtypes) {
    const Sketch k = every_op(dtype, std::ssize(values) * std::ssize(values));
    const Memory before = fill(k, values), got = run(cuda_device(), k, before), want = interpret(k, before);
    for (const Instr& store : k.body) {
      if (store.code != Code::store) continue;
      const Instr& op = k.body[store.operands[0]];
      std::string mistakes;
      for (int64_t at = 0; at < k.sizes[0] && mistakes.size() < 300; ++at) {
        const Scalar x = element(k, got, store.slot, at), y = element(k, want, store.slot, at);
        if (!agree(x, y, op))
          mistakes += fmt::format("({}, {}) gave {}, not {}\n", to_string(element(k, before, 0, at)),
                                  to_string(element(k, before, 1, at)), to_string(x), to_string(y));
      }
      INFO(row(op.op).name << " from " << short_name(dtype) << " to " << short_name(op.dtype));
      CHECK(mistakes == "");
    }
  }
}

TEST_CASE("literals are exact, and draw no warnings wherever they stand", "[ops]") {
  if (lacks_gpu()) return;
  std::vector<Scalar> values = special_values();
  values.insert(values.end(), {0.1, 7.038531e-26, 1. / 3, std::numeric_limits<float>::max()});
  for (const DType dtype : all_dtypes) {
    Sketch k(Schedule::pointwise, {1}, 1);
    const int x = k.load(dtype, k.dense());
    for (const Scalar& value : values) {
      const int c = k.constant(value, dtype);
      k.store(c, k.dense());
      if (is_half(dtype) || dtype == boolean) continue;
      const int ratio = k.apply(is_floating(dtype) ? Pointwise::div : Pointwise::quotient, {x, c});
      const int square = k.apply(Pointwise::mul, {c, c});
      k.store(
          k.apply(Pointwise::ne, {k.apply(Pointwise::lt, {ratio, c}), k.apply(Pointwise::ge, {x, square})}),
          k.dense());
    }
    check_compiles_cleanly(k, {"sm_90"});
    check_exact(k);
  }
}

TEST_CASE("scalars arrive by value, and only points of the nest raise faults", "[ops]") {
  if (lacks_gpu()) return;
  Sketch k(Schedule::pointwise, {7}, 1);
  const int x = k.load(f64, k.dense());
  k.store(k.apply(Pointwise::add, {x, k.scalar(f64)}), k.dense());
  k.store(k.apply(Pointwise::where, {k.scalar(boolean), k.scalar(i8), k.constant(0, i8)}), k.dense());
  const int code = k.body[k.scalar(i32)].slot;
  k.add({.code = Code::fault, .operands = {k.apply(Pointwise::eq, {x, k.constant(0, f64)})}, .slot = code});
  std::vector<uint64_t> scalars(4);
  for (size_t slot = 0; slot < 4; ++slot)
    (k.scalars[slot] == f64 ? Scalar(0.25) : Scalar(41)).store(k.scalars[slot], &scalars[slot]);

  Device& device = cuda_device();
  const Memory after = run(device, k, fill(k, {2}), scalars);
  CHECK(element(k, after, 1, 6).to_double() == 2.25);
  CHECK(element(k, after, 2, 6).to_int() == 41);
  CHECK(device.take_fault() == 0);
  run(device, k, fill(k, {1, 1, 1, 1, 1, 1, 0}), scalars);
  CHECK(device.take_fault() == 41);
  CHECK(device.take_fault() == 0);
}

TEST_CASE("every schedule is right for any sizes, strides, masks and alignment", "[schedules]") {
  if (lacks_gpu()) return;
  for (int seed = 0; seed < seed_count(80); ++seed) {
    INFO("seed " << seed);
    const Sketch k = random_sketch(seed);
    if (seed % 5 == 0) check_compiles_cleanly(k, {"sm_90"});
    check_exact(k);
  }
}

TEST_CASE("code that was compiled for one kernel is right for the others of its key", "[schedules]") {
  if (lacks_gpu()) return;
  int reused = 0;
  for (int seed = 0; seed < seed_count(16); ++seed) {
    for (int variant = 0; variant < 4; ++variant) {
      const int64_t compiled = cache_statistics().compilations;
      check_exact(resized(random_sketch(seed), variant));
      reused += variant > 0 && cache_statistics().compilations == compiled;
    }
  }
  CHECK(reused > seed_count(16));
}

TEST_CASE("rows and columns of every size class are right", "[schedules]") {
  if (lacks_gpu()) return;
  for (const int64_t length : {1, 8, 100, 1001, 5000, 32768, 40000}) {
    check_exact(centred(Schedule::row, {3, length}, {0, {length, 1}}));
    if (length <= 5000) check_exact(centred(Schedule::column, {12, length}, {0, {1, 12}}));
  }
}

TEST_CASE("indices past 32 bits are right in every schedule", "[schedules]") {
  if (lacks_gpu()) return;
  for (int seed = 0; seed < 8; ++seed) {
    Sketch k = random_sketch(seed);
    Linear far = k.dense(k.outer);
    far.offset = int64_t{1} << 40;
    k.store(k.add({.code = Code::index, .dtype = i64, .at = far}), k.dense(k.outer));
    REQUIRE(!fits_32_bits(k));
    check_exact(k);
  }
}

TEST_CASE("elements more than 2^32 apart are reached in every schedule", "[schedules]") {
  if (lacks_gpu()) return;
  constexpr int64_t far = (int64_t{1} << 32) + 16;
  Device& device = cuda_device();
  const Storage data(device, far + 64);
  const auto check_rows = [&](Schedule schedule, bool rows_first) {
    INFO(name_of(schedule));
    // Two rows of 16 bytes are copied, or subtracted from their maximum, to 32 bytes further on.
    const auto along_rows = [&](int64_t offset, int64_t distance) {
      return Linear{offset, rows_first ? Shape{distance, 1} : Shape{1, distance}};
    };
    const bool reduces = schedule == Schedule::row || schedule == Schedule::column;
    const auto make = [&](int64_t distance) {
      Sketch k(schedule, rows_first ? Shape{2, 16} : Shape{16, 2}, reduces ? 1 : 2);
      const int x = k.load(u8, along_rows(0, distance));
      k.store(reduces ? k.apply(Pointwise::sub, {k.reduce(Reduction::amax, x), x}) : x,
              along_rows(32, distance));
      return k;
    };
    const Sketch near = make(16);
    const Memory before = fill(near, small_numbers());
    std::vector<uint8_t> got = before[1];
    for (const int row : {0, 1}) device.upload(data.data() + row * far, &before[0][row * 16], 16);
    device.compile(make(far))->launch(std::vector<void*>{data.data(), data.data()}, {});
    for (const int row : {0, 1}) device.download(&got[32 + row * 16], data.data() + 32 + row * far, 16);
    CHECK(got == interpret(near, before)[1]);
  };
  check_rows(Schedule::pointwise, true);
  check_rows(Schedule::tiled, false);
  check_rows(Schedule::row, true);
  check_rows(Schedule::column, false);
}

TEST_CASE("a GPU reaches the end of more than 2^32 points", "[schedules]") {
  if (lacks_gpu()) return;
  // The simulator would take hours, so there only the test itself is tested.
  const int64_t length = (SIMULATOR(gpusimSet) ? 4096 : int64_t{1} << 32) + 5;
  Sketch k(Schedule::pointwise, {length}, 1);
  k.store(k.cast(k.add({.code = Code::index, .dtype = i64, .at = k.dense()}), u8), k.dense());
  const Storage data(cuda_device(), length);
  cuda_device().compile(k)->launch(std::vector<void*>{data.data()}, {});
  std::vector<uint8_t> last(8);
  cuda_device().download(last.data(), data.data() + length - 8, 8);
  CHECK(last == std::vector<uint8_t>{253, 254, 255, 0, 1, 2, 3, 4});
}

TEST_CASE("a long sum in one block stays accurate", "[schedules]") {
  if (lacks_gpu()) return;
  constexpr int64_t length = 1 << 21;
  Sketch k(Schedule::row, {1, length}, 1);
  k.store(k.reduce(Reduction::sum, k.load(f32, {0, {0, 0}})), k.dense(1));
  const double sum = element(k, run(cuda_device(), k, fill(k, {0.1})), 1, 0).to_double();
  CHECK(std::abs(sum / (length * double{0.1f}) - 1) < 1e-6);
}

TEST_CASE("the largest groups fit the parameter limit and the registers", "[schedules]") {
  if (lacks_gpu()) return;
  Sketch strided(Schedule::pointwise, {2, 3, 2, 3, 2, 3}, 6);
  int sum = strided.constant(0, f32);
  for (int64_t n = 2; n < 100; ++n)
    sum = strided.apply(Pointwise::add, {sum, strided.load(f32, {n, {n, 2, 3, 4, 5, 6}})});
  strided.store(sum, strided.dense());
  const Launch launch = launch_of(print(key_of(strided)), strided);
  CHECK(launch.displacements.size() + launch.parameters.size() == most_arguments);
  check_exact(strided);
  // The last strides are in the source, so another value is another kernel.
  strided.body[strided.body.size() - 3].at.strides[5] = 7;
  check_exact(strided);
  // With 64-bit indices, nearly every parameter takes 8 bytes.
  strided.body[1].at.strides[0] = int64_t{1} << 40;
  for (const std::string& arch : checked_architectures()) CHECK(compile_for(source(strided), arch).log == "");

  Sketch many(Schedule::pointwise, {1001}, 1);
  for (int n = 0; n < 20; ++n) {
    const int x = many.load(f32, many.dense()), y = many.load(f32, many.dense());
    many.overwrite(x, many.apply(Pointwise::add, {x, y}));
  }
  CHECK_THAT(compile_for(source(many), "compute_90").ptx, mentions("st.global.v4"));
  check_compiles_cleanly(many, {"sm_90"});
  check_exact(many);
}

TEST_CASE("tiles have no bank conflicts and fill their sectors, in every dtype", "[counters]") {
  if (lacks_simulator()) return;
  for (const DType dtype : {u8, f16, f32, f64}) {
    for (const int alignment : {16, size_of(dtype)}) {
      Sketch k(Schedule::tiled, {64, 96}, 2);
      k.store(k.load(dtype, {0, {1, 64}}), k.dense());
      k.store(k.load(dtype, k.dense()), {0, {1, 64}});
      for (KernelBuffer& buffer : k.buffers) buffer.alignment = alignment;
      INFO(short_name(dtype) << " aligned to " << alignment);
      const GpusimCounters counters = count(k);
      CHECK(counters.shared_bytes > 0);
      CHECK(counters.bank_conflicts == 0);
      if (alignment == 16)
        CHECK(32 * (counters.read.sectors + counters.written.sectors) == 4 * 64 * 96 * size_of(dtype));
    }
  }
}

TEST_CASE("any length and any mix of dtypes keeps its vectors", "[counters]") {
  if (lacks_simulator()) return;
  for (const DType dtype : {boolean, i16, f32, f64}) {
    Sketch k(Schedule::pointwise, {4099}, 1);
    k.store(k.apply(Pointwise::where,
                    {k.load(boolean, k.dense()), k.load(dtype, k.dense()), k.constant(0, dtype)}),
            k.dense());
    INFO(short_name(dtype));
    const GpusimCounters counters = count(k);
    CHECK(counters.read.bytes == 4099 * (1 + size_of(dtype)));
    CHECK(counters.written.bytes == 4099 * size_of(dtype));
    CHECK(counters.written.widths[4] == 4099 * size_of(dtype) / 16);
    CHECK(counters.read.bytes >= 0.95 * 32 * counters.read.sectors);
  }
}

TEST_CASE("rows and columns that fit in registers are read once", "[counters]") {
  if (lacks_simulator()) return;
  for (const int64_t length : {8, 100, 1001, 5000, 32768}) {
    INFO("length " << length);
    CHECK(count(centred(Schedule::row, {3, length}, {0, {length, 1}})).read.bytes == 3 * length * 4);
    if (length > 4096) continue;
    const GpusimCounters columns = count(centred(Schedule::column, {128, length}, {0, {1, 128}}));
    CHECK(columns.read.bytes == 128 * length * 4);
    CHECK(columns.read.sectors * 32 == columns.read.bytes);
    CHECK(columns.bank_conflicts == 0);
  }
}

}  // namespace braze::detail::cuda::testing
