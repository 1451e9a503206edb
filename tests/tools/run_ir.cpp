// Runs a test that is written as comments in a graph's file:
//
//     # REQUIRES: NVRTC                  skips the test unless `braze info` has found this
//     # RUN: braze fuse %s               a shell command; its output must pass the CHECK lines
//     # RUN(CUDA): braze emit %s         the same, with lines such as `# CUDA-NEXT:`
//
// %s is the file, and %t a folder that the file's commands share. A command must succeed; end it with
// `; echo "exit $?"` to check a failure. Standard error is part of the output.

#include <braze/testing.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "formats/files.h"
#include "ir/base/error.h"

namespace {

using braze::testing::FileCheck;

constexpr int skipped_status = 77;

class TemporaryFolder {
 public:
  TemporaryFolder() : path_(std::filesystem::temp_directory_path() / "braze-test-XXXXXX") {
    if (!mkdtemp(path_.data())) braze::detail::fail("cannot make {}", path_);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
  return text;
}

std::string output_of(const std::string& command) {
  // Passing everything through the environment saves a level of quoting.
  setenv("TEST_COMMAND",
         replaced(replaced(command, "%s", "\"$TEST_FILE\""), "%t", "\"$TEST_FOLDER\"").c_str(), 1);
  FILE* pipe =
      popen(R"(PATH="$TEST_PROGRAMS:$PATH" bash -o pipefail -c "$TEST_COMMAND" 2>&1 </dev/null)", "r");
  if (!pipe) braze::detail::fail("cannot start a shell");
  std::string output;
  for (int c = 0; (c = std::fgetc(pipe)) != EOF;) output += static_cast<char>(c);
  if (pclose(pipe) != 0) braze::detail::fail("the command failed:\n{}", output);
  return output;
}

bool is_found(const std::string& component) {
  return !output_of(fmt::format("braze info | sed -n '/^ *{} *found/p'", component)).empty();
}

int run_script(const std::string& path) {
  const std::string script = braze::detail::read_file(path);
  const TemporaryFolder folder;
  setenv("TEST_FILE", path.c_str(), 1);
  setenv("TEST_FOLDER", folder.path().c_str(), 1);
  std::istringstream lines(script);
  int number = 0, failures = 0;
  for (std::string line; ++number, std::getline(lines, line);) {
    const size_t colon = line.find(": ");
    const std::string head = line.substr(0, colon),
                      body = colon == std::string::npos ? "" : line.substr(colon + 2);
    if (head == "# REQUIRES" && !is_found(body)) {
      fmt::print("skipped: there is no {}\n", body);
      return failures > 0 ? 1 : skipped_status;
    }
    if (head != "# RUN" && !head.starts_with("# RUN(")) continue;
    const std::string prefix = head.ends_with(')') ? head.substr(6, head.size() - 7) : "CHECK";
    try {
      FileCheck::parse(script, prefix).run(output_of(body));
    } catch (const std::exception& error) {
      fmt::print(stderr, "{}:{}: {}\n{}\n", path, number, body, error.what());
      ++failures;
    }
  }
  return failures > 0 ? 1 : 0;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    fmt::print(stderr, "usage: run_ir FOLDER_OF_BRAZE TEST.ir\n");
    return 2;
  }
  setenv("TEST_PROGRAMS", argv[1], 1);
  setenv("BRAZE_CACHE", "off", 1);
  try {
    return run_script(argv[2]);
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
