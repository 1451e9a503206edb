// The main() of every Catch2 program. Its status alone is the verdict: 1 if anything failed or no test
// matched, else 77 if a test was skipped, else 0.

#if __has_include(<catch2/catch_session.hpp>)
#include <catch2/catch_session.hpp>
#else
#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>
#endif

#include <atomic>
#include <iostream>

#include "tests/support/skip.h"

namespace {
std::atomic<bool> has_skipped = false;
}

bool skipped(bool missing, std::string_view what) {
  if (!missing) return false;
  std::cout << "SKIPPED: this test needs " << what << '\n';
  has_skipped = true;
  return true;
}

int main(int argc, char** argv) {
  Catch::Session session;
#if CATCH_VERSION_MAJOR == 2
  session.configData().warnings = Catch::WarnAbout::NoTests;
#endif
  // Catch2 2 returns the number of failures, which may be 77.
  if (session.run(argc, argv) != 0) return 1;
  return has_skipped ? 77 : 0;
}
