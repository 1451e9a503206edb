#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "ir/base/scalar.h"
#include "ir/text/scanner.h"

// Numbers and strings in graph text. Each reader restores exactly what its writer was given.

namespace braze::detail {

/// Takes one number and gives its text, such as `-3`, `1e-05`, `True` or `nan(0x7fc00001)`.
std::string_view scan_number(Scanner& scanner);
/// The dtype that a number's spelling suggests: boolean, i64 or f64.
DType spelled_dtype(std::string_view number);
/// Stores `number` at `address`. Returns false unless it is a number that `dtype` can hold.
bool store_number(std::string_view number, DType dtype, std::byte* address);
/// Takes one number of `dtype`, or throws a located Error.
void parse_element(Scanner& scanner, DType dtype, std::byte* address);
Scalar parse_number(Scanner& scanner, DType dtype);

/// The shortest text for the element at `address`. Any NaN but the usual one shows its bits.
std::string element_text(DType dtype, const std::byte* address);
/// Text whose spelling also tells the scalar's kind: `True`, `1`, `1.`.
std::string number_text(Scalar value);

/// Takes a quoted string with C's escapes.
std::string parse_string(Scanner& scanner);
/// `text` quoted, in ASCII.
std::string string_text(std::string_view text);

}  // namespace braze::detail
