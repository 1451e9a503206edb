#pragma once

#include <string>
#include <string_view>

namespace braze::detail {

/// The text of the file `name` as UTF-8. `bytes` are UTF-8 too, unless a byte-order mark says UTF-16 or
/// UTF-32; anything else is an Error. Line ends become `\n`, and typographic spaces and quotation marks their
/// ASCII forms.
std::string decode_text(std::string_view bytes, const std::string& name = "<text>");

bool is_utf8(std::string_view bytes);

}  // namespace braze::detail
