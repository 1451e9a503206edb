// Random kernels, run for each instruction set and compared with a point-by-point interpreter.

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

}  // namespace braze::detail::cpu::testing
