#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/checks.h"

namespace braze::detail::test {

using Data = std::vector<Datum>;

/// Graph text from a shorthand with nested calls and inline constants, one statement to a line or `;`:
///
///     low, high = chunk(x, 2, -1); return mul(silu(low), sum(high, [1], true))
///
/// A line that starts with `%`, `=`, `block` or `->` is graph text already.
std::string script_text(std::string_view inputs, std::string_view body);
std::shared_ptr<const Graph> script(std::string_view inputs, std::string_view body);
/// The same, with as many of the one-letter `inputs` as there are arguments.
inline std::shared_ptr<const Graph> graph_for(const Data& arguments, std::string_view body,
                                              std::string_view inputs = "%x, %y, %z, %w") {
  return script(inputs.substr(0, 4 * arguments.size() - 2), body);
}

/// Random tensors from a list such as "f32[4,5] i64[3]".
Data tensors(std::string_view types);

/// The devices to test: all that are present, or the one that BRAZE_TEST_DEVICE names. Says what it skips.
const std::vector<Device*>& devices();

}  // namespace braze::detail::test
