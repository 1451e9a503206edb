#include <braze/braze.h>
#include <braze/testing.h>

#include <iostream>

#if __has_include("ir/graph/graph.h") || __has_include(<Eigen/Core>) || defined(FMT_VERSION) || defined(FMT_SHARED)
#error "braze's internal include paths, headers or definitions have leaked"
#endif

int main() {
  using braze::Expr, braze::Tensor;
  const auto f = braze::jit([](Expr x, Expr y) { return relu(x + 0.5 * y); });
  const Tensor out = f(Tensor::of({1.f, -2.f}), Tensor::of({2.f, 2.f}));
  std::cout << out << '\n';
  braze::testing::assert_close(out, Tensor::of({2.f, 0.f}));

  // Exceptions must keep their types across the library's edge.
  try {
    f(Tensor::zeros({2}), Tensor::zeros({3}));
  } catch (const braze::Error&) {
    return 0;
  }
  return 1;
}
