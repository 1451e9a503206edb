#include <braze/testing.h>
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <utility>

namespace braze::testing {
namespace {

constexpr size_t npos = std::string_view::npos;

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r") + 1);
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

std::optional<size_t> number_after(std::string_view text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return std::nullopt;
  size_t number = 0;
  const auto [end, error] = std::from_chars(text.data() + prefix.size(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

}  // namespace

class FileCheck::Matcher {
 public:
  explicit Matcher(std::string_view text) : text_(text) {}

  void apply(const Check& check) {
    if (check.rule != Rule::any_order) close_group();
    switch (check.rule) {
      case Rule::absent: absent_.push_back(&check); return;
      case Rule::any_order: group_.push_back(find(check, cursor_, text_.size())); return;
      case Rule::anywhere: return move_past(find(check, cursor_, text_.size()));
      case Rule::same_line: return move_past(find(check, cursor_, line_end(cursor_)));
      case Rule::next_line: {
        const size_t start = std::min(line_end(cursor_) + 1, text_.size());
        return move_past(find(check, start, line_end(start)));
      }
    }
  }

  void finish() {
    close_group();
    move_past({text_.size(), text_.size()});
  }

 private:
  struct Range {
    size_t begin, end;
  };

  size_t line_end(size_t offset) const { return std::min(text_.find('\n', offset), text_.size()); }

  Range find(const Check& check, size_t begin, size_t end) const {
    const std::string_view text = text_.substr(0, end);
    for (size_t at = text.find(check.pattern, begin); at != npos; at = text.find(check.pattern, at + 1)) {
      const Range match{at, at + check.pattern.size()};
      const auto overlaps = [&](Range other) { return match.begin < other.end && other.begin < match.end; };
      if (std::none_of(group_.begin(), group_.end(), overlaps)) return match;
    }
    report(check, "not found; the search began on the marked line", begin);
  }

  void move_past(Range match) {
    for (const Check* check : std::exchange(absent_, {}))
      if (const size_t at = text_.substr(0, match.begin).find(check->pattern, cursor_); at != npos)
        report(*check, "found on the marked line", at);
    cursor_ = match.end;
  }

  void close_group() {
    if (group_.empty()) return;
    Range all = group_.front();
    for (const Range match : std::exchange(group_, {}))
      all = {std::min(all.begin, match.begin), std::max(all.end, match.end)};
    move_past(all);
  }

  [[noreturn]] void report(const Check& check, std::string_view problem, size_t offset) const {
    constexpr ptrdiff_t context = 40;
    const ptrdiff_t marked = 1 + std::count(text_.begin(), text_.begin() + offset, '\n');
    std::string message = fmt::format("{}\n{}:\n", check.label, problem);
    std::string_view rest = text_;
    for (ptrdiff_t number = 1; number <= marked || (!rest.empty() && number <= marked + context); ++number) {
      const std::string_view line = take_line(rest);
      if (number >= marked - context)
        message += fmt::format("{}{:4} | {}\n", number == marked ? '>' : ' ', number, line);
    }
    throw Failure(message);
  }

  std::string_view text_;
  size_t cursor_ = 0;
  std::vector<const Check*> absent_;  ///< Waiting for the next match, which bounds them.
  std::vector<Range> group_;          ///< The matches of the current run of any-order checks.
};

FileCheck FileCheck::parse(std::string_view script, std::string_view prefix) {
  FileCheck checks;
  for (int number = 1; !script.empty(); ++number) {
    const std::string_view line = take_line(script);
    const size_t hash = line.find('#');
    if (hash == npos) continue;
    std::string_view comment = trimmed(line.substr(hash + 1));
    if (!comment.starts_with(prefix)) continue;
    comment.remove_prefix(prefix.size());
    if (!comment.empty() && comment.find_first_of(":- ") != 0) continue;
    const size_t colon = comment.find(':'), first = checks.checks_.size();
    if (colon == npos) throw Failure(fmt::format("line {}: a check needs a colon", number));
    checks.add_directive(comment.substr(0, colon), std::string(trimmed(comment.substr(colon + 1))));
    for (size_t i = first; i < checks.checks_.size(); ++i)
      checks.checks_[i].label.insert(0, fmt::format("line {}: ", number));
  }
  return checks;
}

void FileCheck::add_directive(std::string_view suffix, const std::string& pattern) {
  if (suffix.empty())
    check(pattern);
  else if (suffix == "-NOT")
    check_not(pattern);
  else if (suffix == "-NEXT")
    check_next(pattern);
  else if (suffix == "-SAME")
    check_same(pattern);
  else if (suffix == "-DAG")
    check_dag(pattern);
  else if (const auto least = number_after(suffix, "-COUNT-"))
    check_count(pattern, *least);
  else if (const auto exact = number_after(suffix, "-COUNT-EXACTLY-"))
    check_count(pattern, *exact, true);
  else
    throw Failure(fmt::format("unknown directive CHECK{}", suffix));
}

FileCheck& FileCheck::add(Rule rule, const std::string& pattern, std::string_view directive) {
  if (pattern.empty()) throw Failure(fmt::format("{} has an empty pattern", directive));
  checks_.push_back({rule, pattern, fmt::format("{}: {}", directive, pattern)});
  return *this;
}

FileCheck& FileCheck::check(const std::string& pattern) { return add(Rule::anywhere, pattern, "CHECK"); }
FileCheck& FileCheck::check_not(const std::string& pattern) {
  return add(Rule::absent, pattern, "CHECK-NOT");
}
FileCheck& FileCheck::check_next(const std::string& pattern) {
  return add(Rule::next_line, pattern, "CHECK-NEXT");
}
FileCheck& FileCheck::check_same(const std::string& pattern) {
  return add(Rule::same_line, pattern, "CHECK-SAME");
}
FileCheck& FileCheck::check_dag(const std::string& pattern) {
  return add(Rule::any_order, pattern, "CHECK-DAG");
}

FileCheck& FileCheck::check_count(const std::string& pattern, size_t count, bool exactly) {
  for (size_t i = 1; i <= count; ++i)
    add(Rule::anywhere, pattern, fmt::format("CHECK-COUNT ({} of {})", i, count));
  if (exactly || count == 0) add(Rule::absent, pattern, fmt::format("CHECK-COUNT (no more than {})", count));
  return *this;
}

void FileCheck::run(std::string_view text) const {
  if (checks_.empty()) throw Failure("there is nothing to check");
  Matcher matcher(text);
  for (const Check& check : checks_) matcher.apply(check);
  matcher.finish();
}

}  // namespace braze::testing
