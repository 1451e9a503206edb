#pragma once

#include <string_view>

/// Returns `missing`. If that is true, it says that the test needs `what`, and the program ends with the
/// status that CTest reports as skipped, unless something fails.
bool skipped(bool missing, std::string_view what);
