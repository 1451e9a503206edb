// Cases that verdicts.ir runs, to see the status that the program ends with.

#include "tests/support/catch.h"
#include "tests/support/skip.h"

TEST_CASE("passes") { CHECK(!skipped(false, "nothing")); }

TEST_CASE("skips") { skipped(true, "what is never there"); }

TEST_CASE("fails 77 times") {
  for (int i = 0; i < 77; ++i) FAIL_CHECK("as intended");
}
