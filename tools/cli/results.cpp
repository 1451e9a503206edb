#include "tools/cli/results.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "api/testing/compare.h"
#include "ir/base/error.h"
#include "tools/cli/result_keys.h"

namespace braze::detail::cli {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

std::string element(Scalar value) {
  return value.is_floating() ? fmt::format("{:.6g}", value.to_double()) : to_string(value);
}

std::string contents(const HostTensor& tensor) {
  constexpr int64_t most_listed = 8, head = 3;
  const int64_t count = tensor.type().numel();
  if (tensor.type().rank() == 0) return element(tensor.get(0));
  std::string text = "[";
  for (int64_t i = 0; i < (count <= most_listed ? count : head); ++i)
    text += (i > 0 ? ", " : "") + element(tensor.get(i));
  if (count <= most_listed) return text + "]";

  double least = infinity, greatest = -infinity, total = 0;
  int64_t nans = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double value = tensor.get(i).to_double();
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
  for (const auto& [name, tensor, key] : results)
    text += fmt::format("{} : {} = {}\n", with_key(name, key), to_string(tensor.type()), contents(tensor));
  return text;
}

double compare(const Results& results, const Results& wanted, std::optional<double> tolerance,
               const std::string& source) {
  double largest = 0;
  for (const Result& want : wanted) {
    const auto got = std::find_if(results.begin(), results.end(),
                                  [&](const Result& each) { return each.name == want.name; });
    if (got == results.end()) fail("{} has '{}', but the run gave no such result", source, want.name);
    const Comparison found = detail::compare(got->tensor, want.tensor, {tolerance});
    if (!found.complaint.empty()) fail("{} differs from {}: {}", want.name, source, found.complaint);
    largest = std::max(largest, found.largest_error);
  }
  return largest;
}

}  // namespace braze::detail::cli
