#include "ir/text/parser.h"

#include <unordered_map>

#include "ir/ops/builder/expr.h"
#include "ir/ops/verifier.h"
#include "ir/text/annotation.h"
#include "ir/text/encoding.h"
#include "ir/text/literal.h"
#include "ir/text/scanner.h"
#include "ir/text/surroundings.h"

namespace braze::detail {
namespace {

constexpr size_t npos = std::string_view::npos;

/// `text` without its last `separator` and the digits after that, if it ends in such a number.
std::optional<std::string_view> without_number(std::string_view text, char separator) {
  const size_t last = text.find_last_not_of("0123456789");
  if (last == npos || last + 1 == text.size() || text[last] != separator) return std::nullopt;
  return text.substr(0, last);
}

/// What a text has made so far, in all of its graphs.
struct Census {
  int64_t nodes = 0, values = 0;
};

/// Reads one graph and the `with` sections that belong to it.
class GraphParser {
 public:
  GraphParser(Scanner& scanner, Census& census) : scanner_(scanner), census_(census) {}

  std::unique_ptr<Graph> parse() {
    const Scanner::Nested nested(scanner_);
    auto graph = std::make_unique<Graph>();
    scanner_.expect("graph");
    parse_block(*graph, "return");
    for (Node* caller : callers_) {
      if (!scanner_.accept("with") || scanner_.word(":") != caller->kind)
        fail_at(caller->location, "the section 'with {} = graph(...)' is missing or out of order",
                caller->kind);
      scanner_.expect("=");
      caller->kind = std::string(*without_number(caller->kind, '_'));
      caller->set_attribute("Subgraph", std::shared_ptr<const Graph>(GraphParser(scanner_, census_).parse()));
    }
    return graph;
  }

 private:
  struct Declaration {
    size_t mark;
    std::string_view name;
    Type type;
  };

  std::string_view parse_name() {
    if (!scanner_.accept("%")) scanner_.unexpected("a value such as %x");
    if (scanner_.rest().empty() || !is_name_character(scanner_.rest().front()))
      scanner_.unexpected("a name after '%'");
    return scanner_.word();
  }

  Node& add_node(Block& block, Node* before = nullptr) {
    if (++census_.nodes > limits::text_nodes) scanner_.too_many("nodes", limits::text_nodes);
    return *block.insert({}, before);
  }

  Declaration parse_declaration() {
    if (++census_.values > limits::text_values) scanner_.too_many("values", limits::text_values);
    Declaration declaration{scanner_.mark(), parse_name()};
    if (scanner_.accept(":")) declaration.type = parse_type(scanner_);
    return declaration;
  }

  void define(const Declaration& declaration, SsaValue* value) {
    value->name = declaration.name;
    if (const auto [earlier, is_new] = visible_.emplace(declaration.name, value); !is_new)
      fail_at(scanner_.locate(declaration.mark), "%{} is already defined, on line {}", declaration.name,
              location_of(*earlier->second).line);
    defined_.push_back(declaration.name);
  }

  SsaValue* parse_use() {
    const size_t mark = scanner_.mark();
    const std::string_view name = parse_name();
    const auto found = visible_.find(name);
    if (found == visible_.end()) fail_at(scanner_.locate(mark), "%{} is not defined at this point", name);
    return found->second;
  }

  void parse_uses(Node& user) {
    scanner_.expect("(");
    scanner_.items(")", [&] { user.add_input(parse_use()); });
  }

  /// From the parenthesis of the inputs to the outputs, which follow `closer`.
  /// PyTorch 1.0 has no commas between inputs, and braces around the body.
  void parse_block(Block& block, std::string_view closer) {
    const size_t outer_names = defined_.size();
    scanner_.expect("(");
    while (!scanner_.accept(")")) {
      const Location location = scanner_.here();
      const Declaration declaration = parse_declaration();
      SsaValue* input = block.add_input(declaration.type);
      input->declared = std::make_unique<Location>(location);
      define(declaration, input);
      scanner_.accept(",");
    }
    const bool braced = scanner_.accept("{");
    if (!braced) scanner_.expect(":");
    while (scanner_.peek() == '%' || scanner_.peek() == '=') parse_node(block);
    block.end().location = scanner_.here();
    if (!scanner_.accept(closer)) scanner_.unexpected(fmt::format("a node or '{}'", closer));
    parse_uses(block.end());
    scanner_.accept(";");
    if (braced) scanner_.expect("}");
    for (; defined_.size() > outer_names; defined_.pop_back()) visible_.erase(defined_.back());
  }

  void parse_node(Block& block) {
    std::vector<Declaration> outputs;
    scanner_.items("=", [&] { outputs.push_back(parse_declaration()); });
    Node& node = add_node(block);
    node.location = scanner_.here();
    parse_kind(node);
    const bool is_constant = node.kind == kinds::constant && outputs.size() == 1;
    if (scanner_.accept("["))
      scanner_.items("]", [&] { parse_attribute(node, is_constant ? &outputs[0].type : nullptr); });
    if (is_constant && node.attributes.empty() && outputs[0].type.kind == Kind::unknown)
      outputs[0].type = Kind::none;
    parse_uses(node);
    if (node.kind == "braze::with_gradient" && node.inputs().size() > 2) migrate_custom_gradient(node);
    parse_line_end(node);
    while (scanner_.accept(fmt::format("block{}", node.blocks().size()))) {
      const Scanner::Nested nested(scanner_);
      parse_block(*node.add_block(), "->");
    }
    for (const Declaration& output : outputs) define(output, node.add_output(output.type));
  }

  /// The files of release 0.1 hold a custom gradient's graph as text, in a string constant.
  void migrate_custom_gradient(Node& node) {
    const Node* constant = node.inputs().back()->node();
    const auto* text = constant ? constant->attribute<std::string>("value") : nullptr;
    if (!text) return;
    const Scanner::Nested nested(scanner_);
    Builder builder(node.block()->graph());
    builder.insert_before(&node);
    builder.location = node.location;
    node.set_input(node.inputs().size() - 1,
                   builder.constant(parse_graph(*text, "<custom gradient>")).value());
  }

  void parse_kind(Node& node) {
    if (scanner_.accept("^")) {
      node.kind = "prim::PythonOp";
      node.set_attribute("name", std::string(scanner_.word("<>")));
      for (const auto& [open, close] : {std::pair("[", "]"), std::pair("(", ")")})
        if (scanner_.accept(open)) scanner_.items(close, [&] { scanner_.skip_item(); });
      return;
    }
    const size_t start = scanner_.mark();
    node.kind = scanner_.word(":");
    if (node.kind.find("::") == npos) {
      scanner_.rewind(start);
      scanner_.unexpected("an op such as aten::add");
    }
    if (node.kind == "prim::None" || node.kind == "prim::Undefined") node.kind = kinds::constant;
    if (node.kind.starts_with("prim::") && without_number(node.kind, '_')) callers_.push_back(&node);
  }

  /// `constant_type` is the annotation if the node is a constant, and is completed from the value.
  void parse_attribute(Node& node, Type* constant_type) {
    const std::string_view name = scanner_.word();
    if (name.empty()) scanner_.unexpected("an attribute's name");
    scanner_.expect("=");
    // To ignore any other attribute would change the result.
    if (node.kind.starts_with("aten::") && name != "warn_id" && name != "cut" && name != "member" &&
        name != "default_dtype")
      fail_at(node.location, "{} has the attribute {}, as before PyTorch 1.0; pass it as an operand",
              node.kind, name);
    if (node.attributes.size() == limits::node_attributes)
      fail_at(node.location, "a node may have at most {} attributes", limits::node_attributes);
    if (constant_type && name == "value") {
      Literal literal = parse_literal(scanner_, *constant_type);
      if (constant_type->kind == Kind::unknown) *constant_type = literal.type;
      return fill_constant(node, std::move(literal));
    }
    const size_t start = scanner_.mark();
    if (!starts_with_type()) {
      if (Literal literal = parse_literal(scanner_, Type()); literal.value)
        return node.set_attribute(name, std::move(*literal.value));
    }
    // Types and lists of strings occur only on nodes that braze does not run, so their text will do.
    scanner_.rewind(start);
    scanner_.skip_item();
    node.set_attribute(name, std::string(scanner_.since(start)));
  }

  bool starts_with_type() {
    const size_t start = scanner_.mark();
    scanner_.accept("[");
    const std::string_view word = scanner_.word();
    scanner_.rewind(start);
    return !word.empty() && !is_digit(word[0]) && word[0] != '.' && word != "True" && word != "False" &&
           word != "nan" && word != "inf" && word != "annotate";
  }

  /// A constant that no attribute can hold becomes the construction of a list or tuple from constants.
  void fill_constant(Node& node, Literal literal) {
    if (literal.value) node.set_attribute("value", std::move(*literal.value));
    if (!literal.is_sequence()) return;
    node.kind = literal.type.kind == Kind::list ? kinds::list_construct : kinds::tuple_construct;
    for (Literal& item : literal.items) {
      Node& element = add_node(*node.block(), &node);
      element.kind = kinds::constant;
      element.location = node.location;
      node.add_input(element.add_output(item.type));
      fill_constant(element, std::move(item));
    }
  }

  /// Takes `, scope: ...` and a comment. The comment is an origin if it ends like `model.py:21:0`.
  void parse_line_end(Node& node) {
    const std::string_view rest = scanner_.rest();
    const size_t next = rest.find_first_not_of(" \t");
    if (next == npos || (rest[next] != '#' && !rest.substr(next).starts_with(", scope:"))) return;
    const std::string_view line = scanner_.line();
    const size_t hash = line.find('#');
    if (hash == npos || !without_number(line, ':')) return;
    const std::string_view comment = line.substr(line.find_first_not_of(" \t", hash + 1));
    if (comment.starts_with("CHECK") || comment.starts_with("RUN")) return;
    if (!last_origin_ || *last_origin_ != comment)
      last_origin_ = std::make_shared<const std::string>(comment);
    node.location.origin = last_origin_;
  }

  Scanner& scanner_;
  Census& census_;
  std::unordered_map<std::string_view, SsaValue*> visible_;
  std::vector<std::string_view> defined_;  ///< The visible names, in order of definition.
  std::vector<Node*> callers_;             ///< Nodes that wait for a `with` section.
  std::shared_ptr<const std::string> last_origin_;
};

}  // namespace

std::unique_ptr<Graph> parse_graph(std::string_view bytes, std::string name) {
  if (bytes.size() > limits::text_bytes)
    fail_at(in_file(name), "graph text may have at most {} bytes, but this has {}", limits::text_bytes,
            bytes.size());
  if (bytes.starts_with("PK\3\4"))
    fail_at(in_file(name), "this is a zip archive, not graph text; load it as a model");
  std::string text = decode_text(bytes, name);
  const auto source = std::make_shared<Source>(Source{std::move(name), std::move(text)});
  const size_t start = find_graph(source);
  Scanner scanner(source, start);
  Census census;
  auto graph = GraphParser(scanner, census).parse();
  require_no_more_graph(scanner);
  verify(*graph);
  return graph;
}

}  // namespace braze::detail
