#pragma once

#include <braze/options.h>

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace braze::cli {

/// What the command line said. docs/cli.md describes each option.
struct Settings {
  std::string graph;
  std::string method = "forward", save_state, extra;
  std::vector<std::string> states;
  bool allow_missing = false;
  std::optional<bool> training;

  std::string inputs;
  std::vector<std::string> input_files, shapes, values;  ///< Each is `NAME=...`.
  uint64_t seed = 0;
  bool positive = false;

  Options options;
  std::string device = "cpu";
  bool interpret = false;
  int threads = 0;

  bool grad = false;
  std::vector<std::string> wrt, of;

  std::string output, report, expect;
  bool verify = false;
  std::optional<double> tolerance;

  std::string target = "cuda", arch = "sm_90", cubins;
  bool json = false, dot = false;
  double seconds = 0.5;

  std::vector<std::string> passes, rules;
  std::string weights;
  bool list = false;

  bool clear = false;
};

/// A command line that is wrong whatever the files hold. The exit status is 2.
class UsageError : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

/// Throws a UsageError if the command would read standard input twice, write over a file that it reads, write
/// two things to one file, or write a file in another format than its name says. `--save-state` may replace
/// the one file of `--state`.
/// `--output` is for tensors if `is_run`, and else for a graph.
void check_files(const Settings& settings, bool is_run);

/// Writes the whole file or leaves it as it was; `-` is standard output.
void write_file(const std::string& path, std::string_view bytes);

// Each command prints to standard output, and throws an Error or a UsageError if it fails.

void run(const Settings& settings);
void bench(const Settings& settings);
void trace(const Settings& settings);
void fuse(const Settings& settings);
void explain(const Settings& settings);
void emit(const Settings& settings);
void grad(const Settings& settings);
void jvp(const Settings& settings);
void opt(const Settings& settings);
void inspect(const Settings& settings);
void info(const Settings& settings);
void cache(const Settings& settings);

}  // namespace braze::cli
