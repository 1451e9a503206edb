// Random kernels, run for each instruction set and compared with a point-by-point interpreter.

#include <map>

#include "tests/cpu/kernels.h"

namespace braze::detail::cpu::testing {

TEST_CASE("every schedule is right for any layout, instruction set and number of threads") {
  set_parallel_for([](int count, Task task, void* context) {
    while (count-- > 0) task(context, count);
  });
  const std::vector<IsaName> isas = supported_isas();
  for (int seed = 0; seed < seed_count(96); ++seed) {
    const Sketch k = random_sketch(seed);
    const IsaName& isa = isas[seed / 4 % 2 == 0 ? 0 : seed / 8 % isas.size()];
    INFO("seed " << seed << " on " << isa.name << ": " << to_string(k));
    const Memory before = fill(k, small_numbers()), expected = interpret(k, before);
    for (const int count : {1, 7}) {
      set_threads(count);
      CHECK((run(cpu_device(), *compile_for(isa.isa, k, true), k, before) == expected));
    }
  }
  set_threads(0);
  set_parallel_for(nullptr);
}

TEST_CASE("a kernel's outline decides its source, and has its arguments") {
  int shared = 0;
  for (int seed = 0; seed < seed_count(48); ++seed) {
    Sketch k = random_sketch(seed);
    const Target target{seed % 3 == 0 ? Isa::avx512 : Isa::avx2};
    std::map<std::string, std::string> sources;
    for (int step = 0; step < 8; ++step) {
      INFO("seed " << seed << ": " << to_string(k));
      const Program whole = print(k, target), outline = print_outline(k, target);
      CHECK(whole.parameters == outline.parameters);
      CHECK(whole.scratch_bytes == outline.scratch_bytes);
      const auto [known, is_new] = sources.emplace(outline.source, whole.source);
      CHECK((known->second == whole.source));
      shared += !is_new;
      int64_t& size = k.sizes[step % k.sizes.size()];
      size = (size + 1) / 2;
    }
  }
  CHECK(shared > 100);
}

}  // namespace braze::detail::cpu::testing
