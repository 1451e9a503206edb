// The files that `write` makes through the C++ API of release 0.1.

#include <braze/braze.h>

using namespace braze;

int main() {
  // Rounding passes three times its cotangent on, which no derivative rule would.
  const auto rounded = custom_gradient([](Expr x) { return round(x); },
                                       [](Expr, Expr, Expr cotangent) { return 3 * cotangent; });
  const Tensor weight = Tensor::of({2.0, -1.0}), x = Tensor::of({0.4, 1.3});
  jit([&](Expr a) { return sum(rounded(a * weight) * a); }, {.inputs = {"x"}}).graph(x).save("custom.braze");

  // The rule has two arguments, gives no gradient for one, and reads the result.
  const auto power = custom_gradient([](Expr a, Expr n) { return pow(a, n); },
                                     [](Expr a, Expr n, Expr result, Expr cotangent) {
                                       return std::tuple{2 * cotangent * n * result / a, Expr()};
                                     });
  jit([&](Expr a, Expr n) { return sum(power(a, n)); }, {.inputs = {"x", "n"}}).graph(x, x).save("custom.ir");
}
