#pragma once

#include <string>
#include <string_view>

namespace braze::detail {

/// The text of the file `name` as UTF-8. `bytes` are UTF-8 too, unless a byte-order mark says UTF-16 or
/// UTF-32; anything else is an Error, except in a comment, where it becomes `?`. Line ends become `\n`, and
/// typographic spaces and quotation marks their ASCII forms.
std::string decode_text(std::string_view bytes, const std::string& name);

/// A name or a path, which may hold any bytes, as decode_text accepts it: unless it is valid UTF-8,
/// `stand_in` replaces each byte beyond ASCII.
std::string as_utf8(std::string text, char stand_in);

}  // namespace braze::detail
