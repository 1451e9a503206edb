#include <braze/braze.h>
#include <unistd.h>

#include <cstring>

#include "tests/support/catch.h"
#include "tests/support/skip.h"

using braze::DType, braze::Expr, braze::Tensor;

TEST_CASE("a tensor of more than 2^31 elements is right to its last one", "[huge]") {
  if (skipped(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE) < int64_t{6} << 30, "6 GiB of memory")) return;
  // The last rows start beyond 2^31. With periods of 101 and 97, no two nearby rows or columns are alike.
  constexpr int64_t rows = 46400, columns = 46349, count = rows * columns;
  std::vector<uint8_t> down(rows), across(columns);
  int64_t total = 0;
  for (int64_t i = 0; i < rows; ++i) total += (down[i] = i % 101) * columns;
  for (int64_t j = 0; j < columns; ++j) total += (across[j] = j % 97) * rows;

  const Tensor table = braze::jit([](Expr a, Expr b) { return a + b; })(Tensor::wrap(down).view({rows, 1}),
                                                                        Tensor::wrap(across));
  REQUIRE(table.numel() == count);
  auto* data = table.data<uint8_t>();
  int64_t wrong_rows = 0;
  for (int64_t first = 0; first < 101; ++first) {
    std::vector<uint8_t> expected = across;
    for (uint8_t& element : expected) element += down[first];
    for (int64_t i = first; i < rows; i += 101)
      wrong_rows += std::memcmp(data + i * columns, expected.data(), columns) != 0;
  }
  CHECK(wrong_rows == 0);

  const Tensor flat = table.view({count});
  CHECK(braze::jit([](Expr x) { return sum(x); })(flat).item<int64_t>() == total);
  const uint8_t last = data[count - 1];
  braze::jit([](Expr x) { x += 1; })(flat);
  CHECK(data[count - 1] == last + 1);
  data[count - 1] = 255;
  CHECK(braze::jit([](Expr x) { return argmax(x, 0); })(flat).item<int64_t>() == count - 1);
  CHECK(braze::jit([](Expr x, Expr at) { return index_select(x, 0, at); })(flat, Tensor::of({count - 1}))
            .item() == 255);
}
