#pragma once

#include <string>

#include "ir/base/datum.h"

// What the families of host ops share.

namespace braze::detail {

/// Python's `==`, for anything but tensors.
bool equal(const Datum& a, const Datum& b);
/// Python's `is`.
bool identical(const Datum& a, const Datum& b);
/// Throws an Error past limits::string_bytes.
void append_text(std::string& text, std::string_view more);
/// Python's `str`; a tensor shows only its type.
std::string text_of(const Datum& x);
/// Refuses to make a list that holds itself, which no walk over its elements would survive.
void require_outside(const Datum& list, const Datum& element);

}  // namespace braze::detail
