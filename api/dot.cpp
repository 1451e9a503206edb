#include <algorithm>
#include <map>

#include "api/explanation.h"
#include "fuser/group/prepare.h"
#include "ir/text/printer.h"

namespace braze::detail {
namespace {

/// A DOT string. Nothing in `text` can end it, or act as an escape or an entity.
std::string dot_string(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') result += '\\';
    if (c == '\n')
      result += "\\n";
    else if (c == '&')
      result += "&amp;";
    else
      result += static_cast<unsigned char>(c) < ' ' ? '?' : c;
  }
  return result + '"';
}

std::string wrapped(std::string text) {
  constexpr size_t width = 28;
  for (size_t space = text.find(' ', width); space != std::string::npos;
       space = text.find(' ', space + width))
    text[space] = '\n';
  return text;
}

std::string type_text(const Type& type) {
  return type.is_complete() ? to_string(type.tensor) : to_string(type);
}

class Drawing {
 public:
  void draw(const Explanation& piece) {
    const Graph& graph = *piece.grouped;
    const ValueTable<std::string> names = value_names(graph);
    std::map<std::string, std::string> reasons;
    for (const BoundarySummary& boundary : piece.boundaries) reasons[boundary.value] = boundary.reason;

    Ends ends(graph);
    for (const SsaValue* input : graph.inputs())
      if (!input->uses().empty())
        ends[input].vertex =
            add_vertex(fmt::format("%{}\n{}", names[input], type_text(input->type)), terminal);
    size_t step = 0;
    for (const Node& node : graph.nodes()) {
      if (node.kind == kinds::group)
        draw_group(node, ends, piece.steps.at(step), step);
      else
        draw_node(node, ends, is_library_call(node.prim) ? library : plain);
      step += node.kind == kinds::group || is_library_call(node.prim);
      for (const SsaValue* output : node.outputs())
        if (const auto reason = reasons.find("%" + names[output]); reason != reasons.end())
          ends[output].note =
              fmt::format(" {} : {}\n {}", reason->first, type_text(output->type), wrapped(reason->second));
    }
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      const SsaValue* output = graph.outputs()[i];
      End end{ends[output].vertex};
      add_edge(end, add_vertex(fmt::format("result {}\n{}", i, type_text(output->type)), terminal));
    }
  }

  std::string text() const {
    return "digraph braze {\n"
           "  graph [fontname=Helvetica, fontsize=11, ranksep=0.3];\n"
           "  node [fontname=Helvetica, fontsize=11, height=0.3];\n"
           "  edge [fontname=Helvetica, fontsize=9, arrowsize=0.7];\n" +
           vertices_ + edges_ + "}\n";
  }

 private:
  /// Where a value's edges start; `vertex` is empty for a constant, which is not drawn.
  struct End {
    std::string vertex, note;
  };
  using Ends = ValueTable<End>;

  static constexpr const char* terminal = "shape=box, style=\"filled,rounded\", fillcolor=gray92";
  static constexpr const char* library = "shape=box3d, style=filled, fillcolor=moccasin";
  static constexpr const char* plain = "shape=box, style=filled, fillcolor=white";

  std::string add_vertex(std::string_view label, const char* style) {
    std::string vertex = fmt::format("v{}", count_++);
    vertices_ += fmt::format("  {} [label={}, {}];\n", vertex, dot_string(label), style);
    return vertex;
  }

  /// A note is shown once, on the value's first edge.
  void add_edge(End& from, const std::string& to) {
    if (from.vertex.empty()) return;
    const std::string note = std::exchange(from.note, {});
    edges_ += fmt::format(
        "  {} -> {}{};\n", from.vertex, to,
        note.empty()
            ? ""
            : " [style=dashed, color=firebrick, fontcolor=firebrick, label=" + dot_string(note) + "]");
  }

  void draw_node(const Node& node, Ends& ends, const char* style) {
    if (node.kind == kinds::constant || node.kind == kinds::guard) return;
    const std::string vertex = add_vertex(node.kind.substr(node.kind.rfind(':') + 1), style);
    for (const SsaValue* input : node.inputs()) add_edge(ends[input], vertex);
    for (const SsaValue* output : node.outputs()) ends[output].vertex = vertex;
  }

  void draw_group(const Node& group, Ends& outer, const StepSummary& step, size_t number) {
    const Graph& graph = **group.attribute<std::shared_ptr<const Graph>>("Subgraph");
    Ends ends(graph);
    for (size_t i = 0; i < graph.input_count(); ++i) ends[graph.input(i)] = outer[group.input(i)];
    const std::string_view schedule = step.kernels.empty() ? "empty" : name_of(step.kernels.front().schedule);
    vertices_ += fmt::format(
        "  subgraph cluster_{} {{\n  label={}; labeljust=l; style=\"filled,rounded\"; fillcolor=aliceblue; "
        "color=steelblue;\n",
        count_++, dot_string(fmt::format("step {}: {}, {}", number, schedule, byte_size(step.bytes))));
    for (const Node& node : graph.nodes()) draw_node(node, ends, plain);
    vertices_ += "  }\n";
    for (size_t i = 0; i < group.output_count(); ++i) outer[group.output(i)] = ends[graph.outputs()[i]];
  }

  std::string vertices_, edges_;
  int count_ = 0;
};

}  // namespace

std::string to_dot(const std::vector<Explanation>& pieces) {
  Drawing drawing;
  for (const Explanation& piece : pieces) drawing.draw(piece);
  return drawing.text();
}

}  // namespace braze::detail
