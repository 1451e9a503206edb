#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace braze::detail::cuda {

/// The definition of a type or a device function.
struct Snippet {
  std::string name, code;
};

/// The definitions of the types and device functions that `code` names, and of those that they need.
std::string prelude_for(std::string_view code);

/// The part of the prelude that is for float16 and bfloat16. Each may use those before it, and all the rest.
std::vector<Snippet> half_snippets();

}  // namespace braze::detail::cuda
