#include "ir/text/printer.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/text/encoding.h"
#include "ir/text/literal.h"
#include "ir/text/scanner.h"

namespace braze::detail {
namespace {

/// Gives each value a valid name of its own. The first holder of a name keeps it; later ones get a numeric
/// suffix, which argument_name ignores.
class Namer {
 public:
  explicit Namer(const Graph& graph) : names_(graph) {
    claim(graph);
    for (const auto& [value, wanted] : waiting_) names_[value] = fresh(wanted);
  }

  ValueTable<std::string> names() && { return std::move(names_); }

 private:
  void claim(const Block& block) {
    for (const SsaValue* input : block.inputs()) claim(input);
    for (const Node& node : block.nodes()) {
      for (const SsaValue* output : node.outputs()) claim(output);
      for (const auto& inner : node.blocks()) claim(*inner);
    }
  }

  void claim(const SsaValue* value) {
    std::string name = as_utf8(value->name, '_');
    std::replace_if(name.begin(), name.end(), [](char c) { return !is_name_character(c); }, '_');
    if (!name.empty() && taken_.insert(name).second)
      names_[value] = std::move(name);
    else
      waiting_.emplace_back(value, std::move(name));
  }

  std::string fresh(std::string stem) {
    if (const size_t last = stem.find_last_not_of("0123456789");
        last != std::string::npos && stem[last] == '.')
      stem.resize(last);
    int& counter = counters_[stem];
    while (true) {
      std::string name = stem.empty() ? std::to_string(++counter) : fmt::format("{}.{}", stem, ++counter);
      if (taken_.insert(name).second) return name;
    }
  }

  ValueTable<std::string> names_;
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> counters_;
  std::vector<std::pair<const SsaValue*, std::string>> waiting_;
};

class Printer {
 public:
  Printer(const Graph& graph, std::string& text) : graph_(graph), names_(value_names(graph)), text_(text) {}

  void print() {
    text_ += "graph(";
    print_declarations(graph_.inputs(), ",\n      ");
    text_ += "):\n";
    print_body(graph_, 1, "return ");
    for (const auto& [name, subgraph] : subgraphs_) {
      text_ += fmt::format("with {} = ", name);
      Printer(*subgraph, text_).print();
    }
  }

 private:
  void indent(size_t level) { text_.append(2 * level, ' '); }

  void print_declarations(const std::vector<SsaValue*>& values, std::string_view separator) {
    for (const SsaValue* value : values) {
      if (value != values.front()) text_ += separator;
      text_ += '%' + names_[value];
      if (value->type.kind != Kind::unknown) text_ += " : " + to_string(value->type);
    }
  }

  void print_uses(const std::vector<SsaValue*>& values) {
    text_ += '(';
    for (size_t i = 0; i < values.size(); ++i) text_ += (i > 0 ? ", %" : "%") + names_[values[i]];
    text_ += ')';
  }

  void print_body(const Block& block, size_t level, std::string_view closer) {
    for (const Node& node : block.nodes()) print_node(node, level);
    indent(level);
    text_ += closer;
    print_uses(block.outputs());
    text_ += '\n';
  }

  void print_node(const Node& node, size_t level) {
    indent(level);
    print_declarations(node.outputs(), ", ");
    text_ += " = ";
    if (const auto* subgraph = node.attribute<std::shared_ptr<const Graph>>("Subgraph")) {
      subgraphs_.emplace_back(fmt::format("{}_{}", node.kind, subgraphs_.size()), subgraph->get());
      text_ += subgraphs_.back().first;
    } else {
      text_ += node.kind;
    }
    print_attributes(node);
    print_uses(node.inputs());
    if (node.location.origin) {
      text_ += " # ";
      for (const char c : as_utf8(*node.location.origin, '?'))
        text_ += static_cast<uint8_t>(c) < ' ' ? '?' : c;
    }
    text_ += '\n';
    for (size_t i = 0; i < node.blocks().size(); ++i) {
      indent(level + 1);
      text_ += fmt::format("block{}(", i);
      print_declarations(node.blocks()[i]->inputs(), ", ");
      text_ += "):\n";
      print_body(*node.blocks()[i], level + 2, "-> ");
    }
  }

  void print_attributes(const Node& node) {
    const bool is_constant = node.kind == kinds::constant && node.output_count() == 1;
    bool any = false;
    for (const auto& [name, value] : node.attributes) {
      if (name == "Subgraph" && std::holds_alternative<std::shared_ptr<const Graph>>(value)) continue;
      text_ += (std::exchange(any, true) ? ", " : "[") + name + '=';
      text_ += literal_text(value, is_constant && name == "value" ? node.output()->type : Type());
    }
    if (any) text_ += ']';
  }

  const Graph& graph_;
  ValueTable<std::string> names_;
  std::string& text_;
  std::vector<std::pair<std::string, const Graph*>> subgraphs_;
};

}  // namespace

ValueTable<std::string> value_names(const Graph& graph) { return Namer(graph).names(); }

std::string to_string(const Graph& graph) {
  std::string text;
  Printer(graph, text).print();
  return text;
}

}  // namespace braze::detail
