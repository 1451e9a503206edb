#pragma once

#include <algorithm>
#include <sstream>

#include "ir/ops/table.h"
#include "ir/text/parser.h"
#include "tests/autodiff/samples.h"
#include "tests/autodiff/support.h"

// Arguments for any row of the op table, for the tests that walk it.

namespace braze::detail::test {

/// Arguments are drawn from each of these in turn. A function is checked in all where it is finite.
inline constexpr std::pair<double, double> ranges[] = {{-4, 4}, {0.1, 0.9}, {1.2, 3}};

inline std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream{std::string(text)};
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

inline Shape parse_ints(const std::string& text, char separator) {
  Shape values;
  for (const std::string& part : split(text, separator)) values.push_back(std::stoll(part));
  return values;
}

inline Datum parse_word(const std::string& word, int& seed, std::pair<double, double> range) {
  const auto inside = [&] { return word.substr(1, word.size() - 2); };
  const auto sizes = [&] { return parse_ints(word.substr(1), 'x'); };
  if (word == "None") return {};
  if (word == "True" || word == "False") return Scalar(word == "True");
  if (word.starts_with("graph(")) return std::shared_ptr<const Graph>(parse_graph(word));
  if (word[0] == '\'') return inside();
  if (word[0] == '[') return Datum::ints(parse_ints(inside(), ','));
  if (word[0] == 'f') return noise(sizes(), ++seed, range.first, range.second);
  if (word[0] == 'p') return noise(sizes(), ++seed, 0.1, 0.9);
  if (word[0] == 'i') return noise(sizes(), ++seed, 0, 2, DType::i64);
  if (word[0] == 'o') return tensor(sizes(), {0, 1}, DType::i64);
  if (word[0] == 'b')
    return tensor(sizes(), values_of(noise(sizes(), ++seed, 0, 2, DType::i64)), DType::boolean);
  if (word[0] == 't') return noise(sizes(), 0, 1, 1, DType::boolean);
  if (word[0] == '{') {
    Data items;
    for (const std::string& item : split(inside(), ',')) items.push_back(parse_word(item, seed, range));
    return Datum::list(items);
  }
  return word.find_first_of(".en") == std::string::npos ? Scalar(std::stoll(word)) : Scalar(std::stod(word));
}

inline Data parse_sample(std::string_view sample, std::pair<double, double> range) {
  Data arguments;
  int seed = 0;
  for (const std::string& word : split(sample, ' ')) arguments.push_back(parse_word(word, seed, range));
  return arguments;
}

/// A plain value for each parameter that has no default.
inline std::string derived_sample(const OpRow& row) {
  std::string sample;
  for (const Parameter& parameter : row.parameters) {
    if (parameter.fallback) break;
    switch (parameter.accepts) {
      case Accepts::tensor:
      case Accepts::operand: sample += "f2x3"; break;
      case Accepts::tensors: sample += "{f2x3,f2x3}"; break;
      case Accepts::scalar:
      case Accepts::real: sample += "0.5"; break;
      case Accepts::integer:
      case Accepts::item: sample += "1"; break;
      case Accepts::boolean: sample += "True"; break;
      case Accepts::ints: sample += "[1]"; break;
      case Accepts::string:
      case Accepts::sequence:
      case Accepts::any: sample += "None"; break;
    }
    sample += ' ';
  }
  return sample;
}

/// A row that takes none has nothing to be differentiated by.
inline bool takes_tensors(const OpRow& row) {
  return std::any_of(row.parameters.begin(), row.parameters.end(), [](const Parameter& parameter) {
    using enum Accepts;
    const Accepts accepts = parameter.accepts;
    return accepts == tensor || accepts == operand || accepts == tensors || accepts == sequence ||
           accepts == any;
  });
}

inline bool calls(const OpRow& row, std::string_view sample) {
  std::vector<Type> types;
  for (const Datum& argument : parse_sample(sample, ranges[0])) types.push_back(argument.type());
  std::vector<const Type*> pointers;
  for (const Type& type : types) pointers.push_back(&type);
  const auto overload = find_overload(row.name, pointers);
  return overload && overload->row == &row && overload->form == Form::functional;
}

}  // namespace braze::detail::test
