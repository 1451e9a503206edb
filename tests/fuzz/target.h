#pragma once

#include <cstdint>
#include <string_view>

#include "ir/base/error.h"

namespace braze::detail::fuzz {

/// Each target defines this. It may throw an Error; any other exception is a finding.
void read(std::string_view bytes);

/// For what must hold once the input has been accepted: an Error in `check` is a finding too.
template <class Check>
void require(const char* what, Check check) {
  try {
    if (!check()) bug("{}", what);
  } catch (const Error& error) {
    bug("{}: {}", what, error.what());
  }
}

}  // namespace braze::detail::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);
