#pragma once

#include <nlohmann/json.hpp>

#include <cmath>
#include <string>

namespace braze::cli {

/// A flat object on one line, with a space after each colon and comma, and times to three decimals.
inline std::string json_line(nlohmann::ordered_json object) {
  for (auto& value : object)
    if (value.is_number_float()) value = std::round(value.get<double>() * 1000) / 1000;
  std::string line;
  for (const char letter : object.dump(0))
    if (letter != '\n' || line.ends_with(',')) line += letter == '\n' ? ' ' : letter;
  return line + '\n';
}

}  // namespace braze::cli
