#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "ir/base/datum.h"
#include "ir/base/error.h"

namespace braze::detail::torch {

struct Token {
  enum class Form : uint8_t { word, symbol, literal, newline, indent, dedent, end };

  Form form;
  std::string_view text;  ///< In the source.
  int line, column;
  Datum value;  ///< Of a number or a string.
};

/// The last token is the end. Throws a located Error.
std::vector<Token> python_tokens(const std::shared_ptr<const Source>& source);

}  // namespace braze::detail::torch
