#include "codegen/cuda/text.h"

#include <algorithm>

namespace braze::detail::cuda {

void Text::guarded(std::string_view condition, std::string_view statement) {
  if (condition.empty())
    line("{}", statement);
  else
    line("if ({}) {}", condition, statement);
}

void Text::open(std::string_view head) {
  line("{}{}{{", head, head.empty() ? "" : " ");
  ++depth_;
}

void Text::open_unrolled(std::string_view variable, int64_t count) {
  line("#pragma unroll");
  open(fmt::format("for (int {0} = 0; {0} < {1}; ++{0})", variable, count));
}

void Text::otherwise(std::string_view condition) {
  --depth_;
  open(condition.empty() ? "} else" : fmt::format("}} else if ({})", condition));
}

void Text::close() {
  --depth_;
  line("}}");
}

std::string both(std::string_view a, std::string_view b) {
  return fmt::format("{}{}{}", a, a.empty() || b.empty() ? "" : " && ", b);
}

std::string identifier(std::string prefix, std::string_view name) {
  constexpr size_t longest = 24;
  // A value that only has a number would make equal kernels differ, and tell the reader nothing.
  if (std::none_of(name.begin(), name.end(), is_letter)) return prefix;
  prefix += '_';
  for (const char c : name.substr(0, longest)) {
    if (is_word_part(c) && c != '_')
      prefix += c;
    else if (prefix.back() != '_')
      prefix += '_';
  }
  if (prefix.back() == '_') prefix.pop_back();
  return prefix;
}

}  // namespace braze::detail::cuda
