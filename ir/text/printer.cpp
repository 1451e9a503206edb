#include "ir/text/printer.h"

#include <algorithm>
#include <functional>
#include <unordered_map>
#include <unordered_set>

#include "ir/text/encoding.h"
#include "ir/text/literal.h"
#include "ir/text/scanner.h"

namespace braze::detail {
namespace {

void collect_values(const Block& block, std::vector<const SsaValue*>& values) {
  for (const SsaValue* input : block.inputs()) values.push_back(input);
  for (const Node& node : block.nodes()) {
    for (const SsaValue* output : node.outputs()) values.push_back(output);
    for (const auto& inner : node.blocks()) collect_values(*inner, values);
  }
}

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

/// The first holder of a name keeps it; later ones get a numeric suffix, which argument_name ignores.
ValueTable<std::string> value_names(const Graph& graph) {
  std::vector<const SsaValue*> values, waiting;
  collect_values(graph, values);
  ValueTable<std::string> names(graph);
  std::unordered_set<std::string> taken;
  for (const SsaValue* value : values) {
    std::string& name = names[value] = as_utf8(value->name, '_');
    std::ranges::replace_if(name, std::not_fn(is_name_character), '_');
    if (name.empty() || !taken.insert(name).second) waiting.push_back(value);
  }
  std::unordered_map<std::string, int> counters;
  for (const SsaValue* value : waiting) {
    std::string stem = names[value];
    if (const size_t last = stem.find_last_not_of("0123456789");
        last != std::string::npos && stem[last] == '.')
      stem.resize(last);
    int& counter = counters[stem];
    do {
      names[value] = stem.empty() ? std::to_string(++counter) : fmt::format("{}.{}", stem, ++counter);
    } while (!taken.insert(names[value]).second);
  }
  return names;
}

std::string to_string(const Graph& graph) {
  std::string text;
  Printer(graph, text).print();
  return text;
}

}  // namespace braze::detail
