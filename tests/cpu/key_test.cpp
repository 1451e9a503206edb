// Keys, for both back ends. tests/cuda/kernels_test.cpp runs the GPU's kernels that share one.

#include <functional>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "codegen/cuda/printer.h"
#include "tests/cpu/kernels.h"
#include "tests/support/resized.h"

namespace braze::detail::cpu::testing {
namespace {

/// Random kernels at several sizes, and each with one member changed.
std::vector<Kernel> varied_kernels() {
  const std::function<void(Kernel&)> changes[] = {
      [](Kernel& k) { std::ranges::find(k.body, Pointwise::add, &Instr::op)->op = Pointwise::sub; },
      [](Kernel& k) {
        std::ranges::reverse(std::ranges::find(k.body, Pointwise::add, &Instr::op)->operands);
      },
      [](Kernel& k) { k.buffers.back().read = true; },
      [](Kernel& k) { k.buffers.back().alignment = size_of(k.buffers.back().dtype); },
      [](Kernel& k) { k.body.back().at.offset += 1; },
      [](Kernel& k) { k.body.back().at.strides[0] = int64_t{1} << 33; },
      [](Kernel& k) { k.sizes[0] *= 4096; }};
  std::vector<Kernel> kernels;
  for (int seed = 0; seed < seed_count(48); ++seed) {
    const Sketch k = random_sketch(seed);
    for (int variant = 0; variant < 8; ++variant) kernels.push_back(resized(k, variant));
    for (const auto& change : changes) change(kernels.emplace_back(k));
  }
  for (const double factor : {0., -0., 0.5}) kernels.push_back(scale_add_relu(100, factor));
  return kernels;
}

/// Checks that kernels of one key have one source, and gives how many met their key again.
template <class KeyOf>
int count_shared(const std::vector<Kernel>& kernels, const KeyOf& key_of) {
  std::unordered_map<decltype(key_of(kernels[0])), std::string> sources;
  int shared = 0;
  for (const Kernel& kernel : kernels) {
    INFO(to_string(kernel));
    const std::string text = print(key_of(kernel)).text;
    const auto [known, is_new] = sources.emplace(key_of(kernel), text);
    CHECK((known->second == text));
    shared += !is_new;
  }
  return shared;
}

/// Checks that a thousand batch sizes have as many keys as sources, and gives that number.
template <class KeyOf>
size_t count_keys(const std::function<Kernel(int64_t)>& describe, const KeyOf& key_of) {
  std::unordered_set<decltype(key_of(describe(2)))> keys;
  for (int64_t batch = 2; batch <= 1001; ++batch) keys.insert(key_of(describe(batch)));
  std::set<std::string> sources;
  for (const auto& key : keys) sources.insert(print(key).text);
  CHECK(keys.size() == sources.size());
  return keys.size();
}

Key cpu_key(const Kernel& kernel) { return key_of(kernel, {Isa::avx512, 19, Tuning::zen4}); }

}  // namespace

TEST_CASE("equal keys mean equal sources") {
  const std::vector<Kernel> kernels = varied_kernels();
  CHECK(count_shared(kernels, cpu_key) > seed_count(48) * 3);
  CHECK(count_shared(kernels, cuda::key_of) > seed_count(48) * 3);
}

TEST_CASE("sizes that are only parameters make no new key") {
  const auto flat = [](int64_t batch) -> Kernel { return scale_add_relu(batch * 37); };
  const auto centred = [](int64_t batch) -> Kernel {
    Sketch k(Schedule::row, {batch, 300}, 1);
    const int x = k.load(DType::f32, {batch * 4, {300, 1}});
    k.store(k.apply(Pointwise::sub, {x, k.reduce(Reduction::amax, x)}), k.dense());
    return k;
  };
  CHECK(count_keys(flat, cpu_key) == 1);
  CHECK(count_keys(flat, cuda::key_of) == 1);
  CHECK(count_keys(centred, cpu_key) == 1);
  CHECK(count_keys(centred, cuda::key_of) <= 2);
}

TEST_CASE("code that was compiled for one kernel is right for the others of its key") {
  int reused = 0;
  for (int seed = 0; seed < seed_count(24); ++seed) {
    for (int variant = 0; variant < 4; ++variant) {
      const Sketch k = resized(random_sketch(seed), variant);
      INFO("seed " << seed << ", variant " << variant << ": " << to_string(k));
      const int64_t compiled = cache_statistics().compilations;
      const Memory before = fill(k, small_numbers());
      CHECK((run(cpu_device(), k, before) == interpret(k, before)));
      reused += variant > 0 && cache_statistics().compilations == compiled;
    }
  }
  CHECK(reused > seed_count(24));
}

}  // namespace braze::detail::cpu::testing
