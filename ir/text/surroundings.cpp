#include "ir/text/surroundings.h"

#include <algorithm>
#include <optional>

namespace braze::detail {
namespace {

/// Of a log prefix, and of what prose puts in parentheses. It keeps the search linear.
constexpr size_t longest_phrase = 1000;

/// Removes the leading characters that are among `set`, and says whether there were any.
bool skip_run(std::string_view& text, std::string_view set) {
  const size_t count = std::min(text.find_first_not_of(set), text.size());
  text.remove_prefix(count);
  return count > 0;
}

bool take_token(std::string_view& text, std::string_view token) {
  skip_run(text, " \t\n");
  const bool found = text.starts_with(token);
  if (found) text.remove_prefix(token.size());
  return found;
}

std::string_view first_line(std::string_view text) { return text.substr(0, text.find('\n')); }

/// How much of `line` is like `prefix`, apart from its numbers and spaces; 0 if its start is not.
size_t length_like(std::string_view prefix, std::string_view line) {
  constexpr std::string_view digits = "0123456789";
  if (prefix.size() > longest_phrase) return 0;
  std::string_view rest = line;
  while (skip_run(prefix, " \t"), !prefix.empty()) {
    skip_run(rest, " \t");
    if (skip_run(prefix, digits)) {
      if (!skip_run(rest, digits)) return 0;
    } else {
      if (!rest.starts_with(prefix.front())) return 0;
      prefix.remove_prefix(1);
      rest.remove_prefix(1);
    }
  }
  return line.size() - rest.size();
}

/// A place where the text has `graph(`.
struct Mention {
  std::string_view prefix;  ///< What is before it in its line.
  std::string_view line;    ///< The rest of the line, from the word on.
  std::string_view text;    ///< All the text from the word on.

  /// Whether it goes on as `graph(%` or `graph():`.
  bool starts_header() const {
    std::string_view rest = text.substr(text.find('(') + 1);
    return take_token(rest, "%") || take_token(rest, "#") ||
           (take_token(rest, ")") && (take_token(rest, ":") || take_token(rest, "{")));
  }

  /// As in "parse graph(%x) failed", or in "Here is my graph():" above a code fence.
  bool is_prose() const {
    const size_t close = line.substr(0, longest_phrase).find_first_of("()", line.find('(') + 1);
    if (close == std::string_view::npos || line[close] == '(') return false;
    std::string_view rest = text.substr(close + 1);
    if (!take_token(rest, ":") && !take_token(rest, "{")) return true;
    skip_run(rest, " \t\n");
    rest.remove_prefix(length_like(prefix, rest));
    return !take_token(rest, "%") && !take_token(rest, "=") && !take_token(rest, "#") &&
           !take_token(rest, "return");
  }
};

/// The first header outside comments.
std::optional<Mention> find_header(std::string_view text, bool allow_prose) {
  while (skip_run(text, " \t\n"), !text.empty()) {
    const std::string_view line = first_line(text);
    for (size_t at = line.find("graph"); line[0] != '#' && at != std::string_view::npos;
         at = line.find("graph", at + 1)) {
      std::string_view after = line.substr(at + 5);
      const Mention mention{line.substr(0, at), line.substr(at), text.substr(at)};
      if (take_token(after, "(") && mention.starts_header() && (allow_prose || !mention.is_prose()))
        return mention;
    }
    text.remove_prefix(line.size());
  }
  return std::nullopt;
}

/// Whether the line's op, and not a string or a comment after that, is the one that starts a torch.fx graph.
bool is_fx_input(std::string_view line) {
  const size_t equals = line.find(" = ");
  return equals < line.find_first_of("#\"'(") && line.substr(equals).starts_with(" = placeholder[target=");
}

[[noreturn]] void explain_missing_graph(const std::shared_ptr<const Source>& source) {
  const Location file{source};
  Scanner scanner(source, 0);
  if (scanner.mark() == source->text.size())
    fail_at(file, "{}",
            source->text.find("graph(") == std::string::npos
                ? "the file is empty: it holds no graph"
                : "the file holds only comments: every line starts with #");
  if (scanner.accept("def"))
    fail_at(file,
            "this is Python code, not graph text; save an archive with traced.save(\"model.pt\"), not "
            "traced.code");
  if (scanner.accept("graph") && scanner.accept("("))
    scanner.unexpected("the graph's inputs, as in graph(%x):");
  fail_at(file, "found no graph: graph text starts with 'graph(%x : Tensor):' or similar");
}

}  // namespace

size_t find_graph(const std::shared_ptr<Source>& source) {
  std::string& text = source->text;
  std::optional<Mention> header = find_header(text, false);
  if (!header) header = find_header(text, true);  // The parser will say what is wrong with it.
  if (!header) explain_missing_graph(source);
  const size_t start = header->text.data() - text.data();
  if (is_fx_input(first_line(header->text.substr(std::min(header->line.size() + 1, header->text.size())))))
    fail_at(Location{source},
            "this is a torch.fx graph, not TorchScript's; save the model with torch.export.save");
  for (size_t end = start + header->line.size(); end < text.size(); end = text.find('\n', end + 1)) {
    const std::string_view line = first_line(std::string_view(text).substr(end + 1));
    const size_t length = length_like(header->prefix, line);
    if (length == 0 && !line.empty()) break;
    std::fill_n(&text[end + 1], length, ' ');
  }
  return start;
}

void require_no_more_graph(Scanner& scanner) {
  const size_t end = scanner.mark();
  // Not so an IPython command, such as `%timeit f(x)`.
  if (scanner.accept("%") && !scanner.word().empty() &&
      (scanner.accept(":") || scanner.accept("=") || scanner.accept(",")))
    fail_at(scanner.locate(end), "a node follows the graph's return");
  scanner.rewind(end);
  if (const std::optional<Mention> second = find_header(scanner.rest(), false))
    fail_at(scanner.locate(end + (second->text.data() - scanner.rest().data())),
            "a second graph; a file may hold only one");
}

}  // namespace braze::detail
