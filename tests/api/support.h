#pragma once

#include <braze/braze.h>
#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <string>
#include <vector>

#include "tests/support/catch.h"

namespace braze::test {

using Doubles = std::vector<double>;
using Exprs = std::vector<Expr>;

inline Doubles values(const Tensor& tensor) { return tensor.to_vector<double>(); }

inline bool near(const Tensor& got, const Doubles& want, double tolerance = 1e-9) {
  const Doubles found = values(got);
  UNSCOPED_INFO("got " << got);
  if (found.size() != want.size()) return false;
  for (size_t i = 0; i < want.size(); ++i)
    if (!(std::abs(found[i] - want[i]) <= tolerance * (1 + std::abs(want[i])))) return false;
  return true;
}

/// The report of the Error that `action` throws; empty if it throws none.
template <class Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

inline bool contains(const std::string& text, const std::string& part) {
  UNSCOPED_INFO("the text is: " << text);
  return text.find(part) != std::string::npos;
}

/// A file name in the temporary folder; the file goes with it.
struct Scratch {
  explicit Scratch(const std::string& name)
      : path(std::filesystem::temp_directory_path() / (std::to_string(getpid()) + "-" + name)) {}
  ~Scratch() { std::filesystem::remove(path); }

  std::string path;
};

/// How much each count grows from its construction on.
class Growth {
 public:
  int64_t traces() const { return statistics().traces - start_.traces; }
  int64_t plans() const { return statistics().plans - start_.plans; }
  int64_t kernels() const {
    const Statistics now = statistics();
    return now.compilations + now.disk_hits - start_.compilations - start_.disk_hits;
  }

 private:
  Statistics start_ = statistics();
};

}  // namespace braze::test

#define CHECK_ERROR(expression, part) \
  CHECK(braze::test::contains(braze::test::error_of([&] { (void)(expression); }), part))
