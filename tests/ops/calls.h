#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

#include "ir/ops/expansion.h"
#include "ir/text/parser.h"
#include "tests/autodiff/support.h"
#include "tests/support/checks.h"

// Calls of one op, written as text: `aten::add i8[2]=1,2 0.5`. Each word after the name is an argument:
//
//     f32[2,3]=1,2,3,4,5,6   a tensor; without values it holds 0, 1, 2, ...; `^T` at its end transposes it
//     {f32[2];f32[3]}        a list of anything;  [1,2] is a list of numbers
//     1  0.5  True  None  'text'
//
// A word `->2` gives the number of the node's outputs, if that is not 1.

namespace braze::detail::test {

inline std::vector<std::string> split_at(std::string_view text, char separator) {
  std::vector<std::string> parts;
  int depth = 0;
  for (const char letter : text) {
    if (parts.empty() || (letter == separator && depth == 0)) parts.emplace_back();
    depth += (letter == '{') - (letter == '}');
    if (letter != separator || depth > 0) parts.back() += letter;
  }
  return parts;
}

inline Scalar read_number(const std::string& word) {
  if (word == "True" || word == "False") return word == "True";
  if (word.find_first_of(".en") != std::string::npos) return std::stod(word);
  return std::stoll(word);
}

inline Tensor read_tensor(const std::string& word) {
  if (word.ends_with("^T")) {
    const Tensor x = read_tensor(word.substr(0, word.size() - 2));
    return x.view({x.sizes().rbegin(), x.sizes().rend()}, {x.strides().rbegin(), x.strides().rend()});
  }
  const size_t open = word.find('['), close = word.find(']');
  Shape sizes;
  for (const std::string& size : split_at(word.substr(open + 1, close - open - 1), ','))
    sizes.push_back(std::stoll(size));
  HostTensor host(dtype_from_short_name(word.substr(0, open)).value(), sizes);
  const auto values = split_at(word.substr(std::min(close + 2, word.size())), ',');
  for (int64_t i = 0; i < numel(sizes); ++i)
    host.set(i, values.empty() ? Scalar(i) : read_number(values.at(i)));
  return Tensor::from_host(host);
}

inline Datum read_datum(const std::string& word) {
  if (word == "None") return {};
  if (word[0] == '\'') return word.substr(1, word.size() - 2);
  if (word[0] != '[' && word[0] != '{')
    return word.find('[') == std::string::npos ? Datum(read_number(word)) : Datum(read_tensor(word));
  Data items;
  for (const std::string& item : split_at(word.substr(1, word.size() - 2), word[0] == '[' ? ',' : ';'))
    items.push_back(read_datum(item));
  return Datum::list(items);
}

inline Datum read_data(std::string_view words) {
  Data data;
  for (const std::string& word : split_at(words, ' ')) data.push_back(read_datum(word));
  return Datum::list(data);
}

/// A graph of one node, on line 2 of `call.ir`, whose inputs are the arguments.
struct Call {
  explicit Call(std::string_view text) {
    const std::vector<std::string> words = split_at(text, ' ');
    int results = 1;
    for (size_t i = 1; i < words.size(); ++i) {
      if (words[i].starts_with("->"))
        results = std::stoi(words[i].substr(2));
      else
        arguments.push_back(read_datum(words[i]));
    }
    const auto names = [](char letter, size_t count) {
      std::string list;
      for (size_t i = 0; i < count; ++i) list += fmt::format("{}%{}{}", i ? ", " : "", letter, i);
      return list;
    };
    graph = parse_graph(fmt::format("graph({0}):\n  {1} = {2}({0})\n  return ({1})\n",
                                    names('a', arguments.size()), names('r', results), words[0]),
                        "call.ir");
  }

  const Node& node() const { return graph->nodes().front(); }
  Data results() const { return run(*graph, arguments); }
  Tensor result() const { return Tensor(flatten(results()).at(0)); }

  Data arguments;
  std::unique_ptr<Graph> graph;
};

/// Checks kinds, dtypes, sizes and values: float32 and float64 tensors to six digits, and all else exactly.
inline void check_same(const Datum& got, const Datum& want) {
  REQUIRE_NOTHROW(testing::assert_close(got, want, {1e-6}));
  const Data ours = flatten({got}), theirs = flatten({want});
  for (size_t i = 0; i < ours.size(); ++i)
    if (!ours[i].is_tensor() || size_of(Tensor(ours[i]).dtype()) < 4)
      CHECK_NOTHROW(testing::assert_close(ours[i], theirs[i], {0}));
}

/// A call, and what is expected of it.
using Expectation = std::pair<std::string, std::string>;

/// Each expectation is the call's results, written as arguments are.
inline void check_results(const std::vector<Expectation>& table) {
  for (const auto& [call, results] : table) {
    INFO(call);
    check_same(Datum::list(Call(call).results()), read_data(results));
  }
}

}  // namespace braze::detail::test
