#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <set>
#include <thread>

#include "ir/base/error.h"
#include "runtime/cache/caches.h"
#include "runtime/cpu/parallel.h"
#include "tests/cpu/kernels.h"

namespace braze::detail::cpu::testing {
namespace {

/// out = exp(x + bias), over rows.
Kernel biased_exp(int64_t rows, int64_t columns, int64_t offset = 0) {
  Sketch k(Schedule::pointwise, {rows, columns}, 2);
  const int x = k.load(DType::f32, {offset, {columns + offset, 1}});
  const int bias = k.load(DType::f32, {0, {1, 0}});
  k.store(k.apply(Pointwise::exp, {k.apply(Pointwise::add, {x, bias})}), {0, {columns, 1}});
  return k;
}

/// Whether a kernel with work for several threads writes all of its output.
bool large_kernel_works(int64_t rows = 300, int64_t columns = 1001) {
  std::vector<float> zeros(rows * columns), out(rows * columns);
  void* buffers[] = {zeros.data(), zeros.data(), out.data()};
  cpu_device().compile(biased_exp(rows, columns))->launch(buffers, {});
  return out == std::vector<float>(out.size(), 1);
}

/// Whether a product of whole numbers is exact, with padded rows and a broadcast batch of B.
bool product_works(DType dtype, bool transpose_a, bool transpose_b, int64_t batch, int64_t m, int64_t n,
                   int64_t k) {
  auto strides = [](bool transposed, int64_t rows, int64_t columns) {
    return transposed ? Product::Strides{(rows + 1) * columns, 1, rows + 1}
                      : Product::Strides{rows * (columns + 1), columns + 1, 1};
  };
  Product p{dtype, batch, m, n, k, strides(transpose_a, m, k), strides(transpose_b, k, n)};
  const int bytes = size_of(dtype);
  std::vector<char> a(batch * p.a.batch * bytes), b(p.b.batch * bytes), c(batch * m * n * bytes, -1);
  p.b.batch = 0;
  auto element = [](int64_t at) { return at * at % 7 % 3 - 1; };
  for (auto* matrix : {&a, &b}) {
    for (int64_t at = 0; at < matrix->size() / bytes; ++at)
      Scalar(element(at)).store(dtype, &(*matrix)[at * bytes]);
  }
  cpu_device().multiply(p, a.data(), b.data(), c.data());
  for (int64_t at = 0; at < batch * m * n; ++at) {
    int64_t sum = 0;
    for (int64_t i = 0; i < k; ++i) {
      sum += element(at / (m * n) * p.a.batch + at / n % m * p.a.row + i * p.a.column) *
             element(i * p.b.row + at % n * p.b.column);
    }
    if (Scalar::load(dtype, &c[at * bytes]).to_double() != static_cast<double>(sum)) return false;
  }
  return true;
}

std::atomic<int> hosted_tasks = 0;

void counting_pool(int count, Task task, void* context) {
  hosted_tasks += count;
  for (int i = 0; i < count; ++i) task(context, i);
}

size_t pooled_bytes() { return cache_statistics().pooled_bytes; }

}  // namespace

TEST_CASE("the allocator aligns blocks and uses them again") {
  Allocator allocator;
  for (const size_t bytes : {1, 64, 65, 513, 100'000, 2 << 20, (5 << 20) + 1}) {
    void* first = allocator.allocate(bytes);
    CHECK(reinterpret_cast<uintptr_t>(first) % 64 == 0);
    std::memset(first, 1, bytes);
    const size_t before = pooled_bytes();
    allocator.release(first, bytes);
    CHECK(pooled_bytes() - before >= bytes);
    CHECK(pooled_bytes() - before <= bytes + bytes / 4 + 63);
    CHECK(allocator.allocate(bytes) == first);
    allocator.release(first, bytes);
  }
  CHECK_THROWS_WITH(allocator.allocate(size_t{1} << 60), mentions("out of memory"));
}

TEST_CASE("large blocks differ in their place within a small page, and in that page's within a huge one") {
  constexpr size_t huge_page = 2 << 20, page = 4096;
  Allocator allocator;
  std::array<void*, 8> blocks{};
  std::set<uintptr_t> places, pages;
  for (void*& block : blocks) {
    block = allocator.allocate(huge_page);
    places.insert(reinterpret_cast<uintptr_t>(block) % page);
    pages.insert(reinterpret_cast<uintptr_t>(block) % huge_page / page);
  }
  CHECK(places.size() == blocks.size());
  CHECK(pages.size() == blocks.size());
  for (void* block : blocks) allocator.release(block, huge_page);
}

TEST_CASE("a full allocator drops the blocks released longest ago") {
  set_cache_limits({.pooled_bytes = 4096});
  Allocator allocator;
  const size_t others = pooled_bytes();
  for (const size_t bytes : {1024, 2048, 512, 8192}) allocator.release(allocator.allocate(bytes), bytes);
  CHECK(pooled_bytes() - others == 1024 + 2048 + 512);
  allocator.release(allocator.allocate(1280), 1280);
  CHECK(pooled_bytes() - others == 2048 + 512 + 1280);
  set_cache_limits({});
}

TEST_CASE("products are right for every dtype and layout") {
  set_threads(3);
  for (const DType dtype : {DType::f32, DType::f64, DType::f16, DType::bf16}) {
    for (int layout = 0; layout < 4; ++layout) {
      INFO(short_name(dtype) << ", layout " << layout);
      CHECK(product_works(dtype, layout & 1, layout & 2, 2, 5, 3, 7));
      CHECK(product_works(dtype, layout & 1, layout & 2, 1, 1, 4, 1));
      CHECK(product_works(dtype, layout & 1, layout & 2, 1, 3, 1, 5));
    }
  }
  CHECK(product_works(DType::f32, true, false, 1, 101, 90, 95));
  CHECK(product_works(DType::f64, true, false, 2, 77, 70, 75));
  set_threads(0);
}

TEST_CASE("source depends on structure and not on sizes or names") {
  CHECK(source(biased_exp(5, 100)) == source(biased_exp(4096, 4099, 7)));

  Kernel named = biased_exp(5, 100);
  named.body[2].name = named.buffers[0].name = "x\nunreachable";
  CHECK_THAT(source(named), mentions("%x?unreachable\n"));
  cpu_device().compile(biased_exp(9, 33));
  const int64_t before = cache_statistics().compilations;
  cpu_device().compile(named);
  CHECK(cache_statistics().compilations == before);
}

TEST_CASE("source is vectorised for its target, with invariant values hoisted and no fast math") {
  const std::string wide = print(key_of(biased_exp(5, 100), {Isa::avx512})).text;
  CHECK_THAT(wide, mentions("@llvm.fma.v16f32") && !mentions(" fast ") && !mentions("contract") &&
                       !mentions("@expf"));
  CHECK(wide.find("load float") < wide.find("load <16 x float>"));
  CHECK_THAT(print(key_of(biased_exp(5, 100), {Isa::neon})).text,
             mentions("@llvm.fma.v4f32") && !mentions("x86"));
  CHECK_THAT(print(key_of(biased_exp(5, 100), {Isa::generic, 15})).text,
             !mentions("fma") && !mentions("splat"));
}

TEST_CASE("threads that compile one new kernel at once compile it once") {
  Kernel kernel = biased_exp(5, 100);
  kernel.name = "raced";
  const int64_t before = cache_statistics().compilations;
  std::vector<std::thread> racers;
  for (int i = 0; i < 4; ++i) racers.emplace_back([&] { cpu_device().compile(kernel); });
  for (std::thread& racer : racers) racer.join();
  CHECK(cache_statistics().compilations == before + 1);
}

TEST_CASE("only lanes in range raise faults") {
  Sketch k(Schedule::pointwise, {70}, 1);
  const int zero = k.add({.code = Code::constant, .dtype = DType::i32});
  const int is_zero = k.apply(Pointwise::eq, {k.load(DType::i32, {0, {1}}), zero});
  k.add({.code = Code::fault, .operands = {is_zero}, .slot = 0});
  k.scalars = {DType::i32};
  const auto launcher = cpu_device().compile(k);
  std::vector<int32_t> divisors(70, 1);
  void* buffers[] = {divisors.data()};
  const uint64_t code[] = {42};
  launcher->launch(buffers, code);
  CHECK(cpu_device().take_fault() == 0);
  divisors.back() = 0;
  launcher->launch(buffers, code);
  CHECK(cpu_device().take_fault() == 42);
  CHECK(cpu_device().take_fault() == 0);
}

TEST_CASE("outputs too large for the caches are right whatever their rows' alignment") {
  CHECK(large_kernel_works(4500, 1001));
}

TEST_CASE("the host's pool gets the large kernels, and small ones stay on the caller") {
  set_threads(3);
  set_parallel_for(counting_pool);
  CHECK(large_kernel_works(2, 100));
  CHECK(hosted_tasks == 0);
  CHECK(large_kernel_works());
  CHECK(hosted_tasks == 3);
  set_parallel_for(nullptr);
  set_threads(0);
  CHECK_THROWS_WITH(set_threads(-1), mentions("cannot be -1"));
}

TEST_CASE("a thread that starts late finds its pieces done, and no item is done twice") {
  const int parts = GENERATE(2, 3, 70);
  set_threads(parts);
  set_parallel_for([](int count, Task task, void* context) {
    for (int i = count; i-- > 0;) task(context, i);
  });
  std::vector<int> runs(1009);
  balanced_ranges(std::ssize(runs), parts, 5, [&](int part, int64_t begin, int64_t end) {
    CHECK(part == parts - 1);
    for (int64_t i = begin; i < end; ++i) ++runs.at(i);
  });
  set_parallel_for(nullptr);
  set_threads(0);
  CHECK(std::ranges::count(runs, 1) == std::ssize(runs));
}

TEST_CASE("the child of a fork runs serially") {
  set_threads(2);
  auto works = [] { return large_kernel_works() && product_works(DType::f32, false, false, 1, 101, 90, 95); };
  REQUIRE(works());
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);  // Ends a child that waits for threads that it lacks.
    _exit(threads() == 1 && works() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
  set_threads(0);
}

}  // namespace braze::detail::cpu::testing
