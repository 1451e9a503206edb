#include "tools/cli/results.h"

#include <braze/testing.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "tools/cli/inputs.h"
#include "tools/cli/text.h"

namespace braze::cli {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

template <class T>
std::string contents(const Tensor& tensor) {
  constexpr int64_t most_listed = 8, head = 3;
  const std::vector<T> elements = tensor.to_vector<T>();
  const int64_t count = std::ssize(elements);
  const auto element = [](T value) {
    return std::is_floating_point_v<T> ? fmt::format("{:.6g}", static_cast<double>(value))
                                       : Value(value).summary();
  };
  if (tensor.rank() == 0) return element(elements[0]);
  std::string text = "[";
  for (int64_t i = 0; i < (count <= most_listed ? count : head); ++i)
    text += (i > 0 ? ", " : "") + element(elements[i]);
  if (count <= most_listed) return text + "]";

  double least = infinity, greatest = -infinity, total = 0;
  int64_t nans = 0;
  for (const T each : elements) {
    const auto value = static_cast<double>(each);
    nans += std::isnan(value);
    if (std::isnan(value)) continue;
    least = std::min(least, value);
    greatest = std::max(greatest, value);
    total += value;
  }
  text += ", ...]";
  if (nans < count)
    text += fmt::format("  min {:.6g}  max {:.6g}  mean {:.6g}", least, greatest,
                        total / static_cast<double>(count - nans));
  return nans > 0 ? fmt::format("{}  {} NaN", text, nans) : text;
}

}  // namespace

std::string summary(const Results& results) {
  std::string text;
  for (const auto& [name, tensor, key] : results) {
    const ValueType type = ValueType::of(tensor);
    const auto show = tensor.dtype() == DType::boolean ? contents<bool>
                      : tensor.dtype() == DType::f64   ? contents<double>
                      : is_floating(type)              ? contents<float>
                                                       : contents<int64_t>;
    text += fmt::format("{} : {} = {}\n", with_key(name, key), type.text(), show(tensor));
  }
  return text;
}

double compare(const Results& results, const Results& wanted, std::optional<double> tolerance,
               const std::string& source) {
  double largest = 0;
  for (const Result& want : wanted) {
    const auto got = std::find_if(results.begin(), results.end(),
                                  [&](const Result& each) { return each.name == want.name; });
    if (got == results.end())
      throw error_in({}, "{} has '{}', but the run gave no such result", source, want.name);
    const testing::Comparison found = testing::compare(got->tensor, want.tensor, {tolerance});
    if (!found.complaint.empty())
      throw error_in({}, "{} differs from {}: {}", want.name, source, found.complaint);
    largest = std::max(largest, found.largest_error);
  }
  return largest;
}

}  // namespace braze::cli
