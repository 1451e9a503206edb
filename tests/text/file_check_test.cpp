#include <braze/testing.h>

#include "tests/support/catch.h"

using braze::testing::Failure;
using braze::testing::FileCheck;

namespace {

constexpr std::string_view text = "mul add\nadd relu\nexp\n";

}  // namespace

TEST_CASE("each directive passes and fails where it should") {
  for (const char* script : {
           "# CHECK: mul\n# CHECK-SAME: add\n# CHECK-NEXT: relu\n# CHECK-NOT: add",
           "# CHECK-NOT: relu\n# CHECK: add",
           "# CHECK-COUNT-1: add",
           "# CHECK-COUNT-EXACTLY-2: add",
           "# CHECK-DAG: relu\n# CHECK-DAG: add\n# CHECK-DAG: add\n# CHECK-NEXT: exp",
           "%r = f() # CHECK: exp\r\n# CHECKED by hand\n# OTHER: absent",
       })
    CHECK_NOTHROW(FileCheck::parse(script).run(text));
  for (const char* script : {
           "# CHECK: relu\n# CHECK: mul",
           "# CHECK: mul\n# CHECK-SAME: relu",
           "# CHECK: mul\n# CHECK-NEXT: exp",
           "# CHECK: add relu\n# CHECK-NEXT: relu",
           "# CHECK: mul\n# CHECK-NOT: relu\n# CHECK: exp",
           "# CHECK-NOT: exp",
           "# CHECK-NOT: mul\n# CHECK-DAG: exp\n# CHECK-DAG: relu",
           "# CHECK-COUNT-3: add",
           "# CHECK-COUNT-EXACTLY-1: add",
           "# CHECK-DAG: mul\n# CHECK-DAG: mul",
           "# CHECK-DAG: exp\n# CHECK-DAG: mul\n# CHECK: relu",
           "# CHECK: mul\n# CHECK-NXT: add",
           "# CHECK: mul\n# CHECK add",
           "# CHECK:",
           "no checks",
       }) {
    INFO(script);
    CHECK_THROWS_AS(FileCheck::parse(script).run(text), Failure);
  }
}

TEST_CASE("a failure names the check and marks the line") {
  CHECK_THROWS_WITH(FileCheck().check("mul").check_not("relu").run(text),
                    mentions("CHECK-NOT: relu") && mentions(">   2 | add relu"));
}
