// The code that only certain shapes and dtypes reach.

#include <bit>
#include <cmath>
#include <numeric>

#include "tests/cpu/kernels.h"

namespace braze::detail::cpu::testing {
namespace {

std::vector<float> counting(int64_t count) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(i % 1009);
  return values;
}

/// Runs a kernel from `input` to a buffer of as many floats. Counts those that are not `wanted(position)`,
/// and those on both sides of the buffer that changed.
template <class Wanted>
int64_t mistakes(const Kernel& kernel, std::vector<float>& input, const Wanted& wanted,
                 const Processor& processor = host_processor()) {
  constexpr int64_t margin = 20;
  const int64_t count = std::ssize(input);
  std::vector<float> output(count + 2 * margin, -1);
  void* buffers[] = {input.data(), output.data() + margin};
  compile_for(processor, kernel)->launch(buffers, {});
  int64_t wrong = 0;
  for (int64_t i = -margin; i < count + margin; ++i)
    wrong += output[i + margin] != (i >= 0 && i < count ? wanted(i) : -1);
  return wrong;
}

}  // namespace

TEST_CASE("short rows are packed into whole vectors, whatever the operands' layouts") {
  constexpr int64_t rows = 101;
  const std::vector<IsaName> isas = supported_isas();
  for (int64_t columns = 2; columns <= 8; ++columns) {
    for (const Isa isa : {isas.front().isa, isas[columns % isas.size()].isa}) {
      Sketch k(Schedule::pointwise, {rows, columns}, 2);
      const int inside = k.within({-2, {1, 1}}, rows - 5);
      int total = k.load(DType::f32, k.dense(), inside);
      for (const Shape& strides : {Shape{columns, 1}, {0, 1}, {1, 0}, {1, rows}, {columns + 9, 1}})
        total = k.apply(Pointwise::add, {total, k.load(DType::f32, {0, strides})});
      k.store(total, k.dense());
      k.store(inside, k.dense());
      INFO(to_string(k));
      const Memory before = fill(k, small_numbers());
      CHECK((run(cpu_device(), *compile_for(isa, k, true), k, before) == interpret(k, before)));
    }
  }
}

TEST_CASE("rows that start anywhere in a cache line are stored past the caches") {
  constexpr int64_t rows = 2053, columns = 2051;
  std::vector<float> x = counting(rows * columns);

  Sketch pointwise(Schedule::pointwise, {rows, columns}, 2);
  pointwise.store(pointwise.apply(Pointwise::neg, {pointwise.load(DType::f32, pointwise.dense())}),
                  pointwise.dense());
  CHECK(mistakes(pointwise, x, [&](int64_t i) { return -x[i]; }) == 0);

  Sketch tiled(Schedule::tiled, {rows, columns}, 2);
  tiled.store(tiled.load(DType::f32, {0, {1, rows}}), tiled.dense());
  CHECK(mistakes(tiled, x, [&](int64_t i) { return x[i % columns * rows + i / columns]; }) == 0);

  Sketch row(Schedule::row, {rows, columns}, 1);
  const int negated = row.apply(Pointwise::neg, {row.load(DType::f32, row.dense())});
  row.store(row.apply(Pointwise::sub, {negated, row.reduce(Reduction::amin, negated)}), row.dense());
  CHECK(mistakes(row, x, [&](int64_t i) { return 1008 - x[i]; }) == 0);
}

TEST_CASE("large transposes are right in square tiles and in wide ones") {
  const Shape sizes =
      GENERATE(Shape{3, 201, 1777}, Shape{2, 1024, 2064}, Shape{2, 1201, 451}, Shape{2, 1301, 1333});
  const int64_t rows = sizes[1], columns = sizes[2], matrix = rows * columns;
  const Shape transposed{matrix, 1, rows};
  std::vector<float> x = counting(numel(sizes));
  Processor processor = host_processor();
  processor.tuning = GENERATE(Tuning::general, Tuning::zen4);
  CAPTURE(rows, columns, processor.tuning);

  Sketch loading(Schedule::tiled, sizes, 3);
  loading.store(loading.load(DType::f32, {0, transposed}), loading.dense());
  const auto loaded = [&](int64_t i) {
    return x[i - i % matrix + i % columns * rows + i % matrix / columns];
  };
  CHECK(mistakes(loading, x, loaded, processor) == 0);

  Sketch storing(Schedule::tiled, sizes, 3);
  storing.store(storing.load(DType::f32, storing.dense()), {0, transposed});
  const auto stored = [&](int64_t i) { return x[i - i % matrix + i % rows * columns + i % matrix / rows]; };
  CHECK(mistakes(storing, x, stored, processor) == 0);
}

TEST_CASE("the code for main memory gives the same bits as the code for the caches") {
  constexpr int64_t length = 3001, few = 67, many = 35 * few;
  using Describe = Sketch (*)(int64_t rows);
  const Describe describe = GENERATE(
      as<Describe>(),
      [](int64_t rows) {
        Sketch k(Schedule::pointwise, {rows, length}, 2);
        k.store(k.apply(Pointwise::neg, {k.load(DType::f32, k.dense())}), k.dense());
        return k;
      },
      [](int64_t rows) {
        Sketch k(Schedule::row, {rows, length}, 1);
        const int x = k.load(DType::f32, k.dense()), square = k.apply(Pointwise::mul, {x, x});
        const int centred = k.apply(Pointwise::sub, {square, k.reduce(Reduction::sum, square)});
        k.store(k.apply(Pointwise::div, {centred, k.reduce(Reduction::sum, centred)}), k.dense());
        return k;
      },
      [](int64_t rows) {
        Sketch k(Schedule::row, {rows, length}, 1);
        k.store(k.reduce(Reduction::sum, k.load(DType::f32, k.dense())), {0, {1, 0}});
        return k;
      },
      [](int64_t rows) {  // Sums down `rows` columns, which repeat as the others' rows do.
        Sketch k(Schedule::column, {rows, length}, 1);
        k.store(k.reduce(Reduction::sum, k.load(DType::f32, {0, {1, rows}})), {0, {1, 0}});
        return k;
      });

  const auto results = [&](int64_t rows, const Processor& processor) {
    const Kernel kernel = describe(rows);
    std::vector<float> input(rows * length), output(rows * length);
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t i = 0; i < length; ++i)
        input[kernel.schedule == Schedule::column ? i * rows + row : row * length + i] =
            1 / static_cast<float>(1 + i + row % few);
    void* buffers[] = {input.data(), output.data()};
    compile_for(processor, kernel)->launch(buffers, {});
    output.resize(kernel.body.back().at.strides[1] == 0 ? rows : rows * length);
    return output;
  };
  INFO(to_string(describe(few)));
  for (const IsaName& isa : supported_isas()) {
    Processor processor = host_processor(isa.isa);
    const std::vector<float> small = results(few, processor);
    for (const Tuning tuning : {Tuning::general, Tuning::zen4}) {
      processor.tuning = tuning;
      const std::vector<float> large = results(many, processor);
      size_t wrong = 0;
      for (size_t i = 0; i < large.size(); ++i) wrong += large[i] != small[i % small.size()];
      CHECK(wrong == 0);
      CHECK((print(key_of(describe(many), processor)).text != print(key_of(describe(few), processor)).text));
    }
  }
}

#if defined(__x86_64__)
TEST_CASE("wide vectors are spilled to an aligned stack") {
  // Each partial sum is used again at the end, so they outnumber the registers.
  Sketch k(Schedule::pointwise, {4096}, 1);
  std::vector<int> sums{k.load(DType::f32, k.dense())};
  while (sums.size() < 40) sums.push_back(k.apply(Pointwise::add, {sums.back(), sums.front()}));
  k.store(std::accumulate(sums.rbegin(), sums.rend(), sums.back(),
                          [&](int a, int b) { return k.apply(Pointwise::div, {a, b}); }),
          k.dense());
  for (const Isa isa : {Isa::avx2, Isa::avx512}) {
    const Processor processor = host_processor(isa);
    const Source printed = print(key_of(k, processor));
    const std::string and_rsp = std::string("\x48\x83\xe4") + static_cast<char>(-processor.vector_bytes());
    CHECK(llvm::compile(printed.text, printed.entry, "spills").find(and_rsp) != std::string::npos);
  }
}
#endif

TEST_CASE("columns are reduced in bands of one row and of several, across blocks and boxes") {
  const auto [rows, columns] =
      GENERATE(std::pair<int64_t, int64_t>(263, 4133), std::pair<int64_t, int64_t>(101, 4133));
  Sketch k(Schedule::column, {columns, rows}, 1);
  const int x = k.load(DType::f32, {0, {1, columns}});
  k.store(k.reduce(Reduction::sum, x), {0, {1, 0}});
  k.store(k.reduce(Reduction::amax, x), {0, {1, 0}});
  const Memory before = fill(k, small_numbers());
  CHECK((run(cpu_device(), *cpu_device().compile(k), k, before) == interpret(k, before)));
}

TEST_CASE("arithmetic on bfloat16 keeps NaNs and rounds to even where the test for NaN is left out") {
  std::vector<uint16_t> all(1 << 16), results(all.size());
  std::iota(all.begin(), all.end(), 0);
  const auto widened = [](uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); };
  Sketch k(Schedule::pointwise, {std::ssize(all)}, 1);
  const int x = k.cast(k.load(DType::bf16, k.dense()), DType::f32);
  const int scaled = k.cast(k.apply(Pointwise::mul, {x, k.constant(1.5, DType::f32)}), DType::bf16);
  const int less = k.cast(k.apply(Pointwise::sub, {k.cast(scaled, DType::f32), x}), DType::bf16);
  k.store(k.cast(k.apply(Pointwise::neg, {k.cast(less, DType::f32)}), DType::bf16), k.dense());
  void* buffers[] = {all.data(), results.data()};
  cpu_device().compile(k)->launch(buffers, {});

  const auto rounded = [](float value) {
    return static_cast<float>(Scalar(double{value}).to(DType::bf16).to_double());
  };
  int wrong = 0;
  for (const uint16_t bits : all) {
    const float wanted = -rounded(rounded(widened(bits) * 1.5F) - widened(bits)),
                got = widened(results[bits]);
    wrong += std::isnan(wanted) ? !std::isnan(got) : got != wanted;
  }
  CHECK(wrong == 0);
}

}  // namespace braze::detail::cpu::testing
