#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace braze::detail {
class Graph;
}

namespace braze::detail::testing {

/// What the testing library throws when a check fails. what() is the whole report.
class Failure : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

/// Checks that plain strings occur in a text, in order:
///
///     FileCheck().check("aten::add").check_next("aten::relu").check_not("aten::mul").run(graph);
class FileCheck {
 public:
  /// The checks in comments such as `# CHECK: aten::add`. The other directives are CHECK-NOT, CHECK-NEXT,
  /// CHECK-SAME, CHECK-DAG, CHECK-COUNT-n and CHECK-COUNT-EXACTLY-n; a misspelt one is a Failure.
  static FileCheck parse(std::string_view script, std::string_view prefix = "CHECK");

  /// Occurs after the previous match.
  FileCheck& check(std::string pattern);
  /// Does not occur between the previous match and the next, or the end.
  FileCheck& check_not(std::string pattern);
  /// Occurs on the line after the previous match.
  FileCheck& check_next(std::string pattern);
  /// Occurs later on the line of the previous match.
  FileCheck& check_same(std::string pattern);
  /// Occurs `count` times. If `exactly`, it does not occur again before the next match, or the end.
  FileCheck& check_count(std::string pattern, size_t count, bool exactly = false);
  /// Adjacent checks of this kind may match in any order, but not the same text.
  FileCheck& check_dag(std::string pattern);

  /// Throws a Failure that shows the text if a check fails, or if there is no check.
  void run(std::string_view text) const;
  void run(const Graph& graph) const;

 private:
  enum class Rule { anywhere, absent, next_line, same_line, any_order };
  struct Check {
    Rule rule;
    std::string pattern;
    std::string label;  ///< For the report.
  };
  class Matcher;

  FileCheck& add(Rule rule, std::string pattern, std::string_view directive);
  void add_directive(std::string_view suffix, const std::string& pattern);

  std::vector<Check> checks_;
};

}  // namespace braze::detail::testing
