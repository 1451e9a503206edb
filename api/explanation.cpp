#include <braze/explanation.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <map>
#include <utility>

#include "api/access.h"
#include "ir/base/locks.h"
#include "ir/text/printer.h"
#include "runtime/compile/explain.h"
#include "runtime/cpu/cpu.h"
#include "runtime/cuda/cuda.h"

namespace braze {
namespace detail {

struct api::ExplanationState {
  DeviceKind kind;
  std::vector<detail::ExplainedPiece> pieces;  ///< One for each straight piece between control flow.
  // The call, from which a report works out what a separate backward call would need:
  std::shared_ptr<const detail::Graph> graph;
  std::vector<Datum> arguments;
  std::vector<int> wrt;
  Options options;
};

namespace {

/// `512 B`, `1.5 MiB`.
std::string byte_size(int64_t bytes) {
  std::string text = fmt::format("{} B", bytes);
  auto size = static_cast<double>(bytes);
  for (const char* unit : {"KiB", "MiB", "GiB", "TiB"})
    if (std::abs(size /= 1024) >= 1) text = fmt::format("{:.1f} {}", size, unit);
  return text;
}

std::string listed(const std::vector<std::string>& words) {
  return words.empty() ? "none" : fmt::format("{}", fmt::join(words, ", "));
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string at(const Location& location) {
  const std::string text = location.source ? " at " + api::place_of(location) : "";
  return location.origin ? fmt::format("{} ({})", text, *location.origin) : text;
}

std::string step_text(const StepSummary& step, size_t number) {
  std::string text =
      fmt::format("step {}: {}\n", number,
                  step.is_library_call ? "library call" : counted(step.kernels.size(), "kernel"));
  for (const Kernel& kernel : step.kernels) {
    const Shape outer(kernel.sizes.begin(), kernel.sizes.begin() + kernel.outer);
    const Shape inner(kernel.sizes.begin() + kernel.outer, kernel.sizes.end());
    text += fmt::format("  kernel  {}: {} schedule over {}{}\n", kernel.name, name_of(kernel.schedule),
                        to_string(outer), inner.empty() ? "" : ", reducing " + to_string(inner));
  }
  return text + fmt::format("  ops     {}\n  reads   {}\n  writes  {}\n  bytes   {} against {} unfused\n",
                            listed(step.ops), listed(step.reads), listed(step.writes), byte_size(step.bytes),
                            byte_size(step.unfused_bytes));
}

std::string piece_text(const ExplainedPiece& piece) {
  std::string text;
  size_t kernels = 0, calls = 0;
  int64_t bytes = 0, unfused_bytes = 0;
  for (size_t i = 0; i < piece.steps.size(); ++i) {
    const StepSummary& step = piece.steps[i];
    text += step_text(step, i);
    kernels += step.kernels.size();
    calls += step.is_library_call;
    bytes += step.bytes;
    unfused_bytes += step.unfused_bytes;
  }
  if (!piece.boundaries.empty()) text += "fusion stopped at:\n";
  for (const BoundarySummary& boundary : piece.boundaries)
    text += fmt::format("  {} : {}{}\n    {}\n", boundary.value, to_string(boundary.type),
                        at(boundary.location), boundary.reason);
  return text + fmt::format("total: {} and {} move {} against {} unfused, with {} of scratch memory\n",
                            counted(kernels, "kernel"), counted(calls, "library call"), byte_size(bytes),
                            byte_size(unfused_bytes), byte_size(piece.scratch_bytes));
}

std::string saved_text(const api::ExplanationState& call) {
  try {
    const ForkDelay delay;
    const std::vector<Saved> all = saved_for_backward(*call.graph, call.arguments, call.wrt, call.options);
    std::string text = fmt::format("saved for a separate backward call:{}\n", all.empty() ? " nothing" : "");
    for (const Saved& saved : all) {
      const bool is_tensor = saved.type.is_tensor();
      text += fmt::format("  {} : {}, {}\n", saved.name.empty() ? "a value" : "%" + saved.name,
                          is_tensor ? to_string(saved.type.tensor) : to_string(saved.type),
                          saved.input >= 0 ? "an input"
                                           : (is_tensor ? byte_size(saved.type.tensor.bytes()) : "a number") +
                                                 at(saved.location));
    }
    return text;
  } catch (const Error& error) {
    return fmt::format("there is no separate backward call: {}\n", error.message());
  }
}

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

/// Explanation::dot.
class Drawing {
 public:
  void draw(const ExplainedPiece& piece) {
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
    const std::string vertex = add_vertex(stem_of(node.kind), style);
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

const api::ExplanationState& explained(const std::shared_ptr<const api::ExplanationState>& state) {
  if (!state) fail("this Explanation was moved from");
  return *state;
}

}  // namespace

}  // namespace detail

Explanation detail::api::Access::explain(std::shared_ptr<const detail::Graph> graph,
                                         const std::vector<Datum>& arguments, const std::vector<int>& wrt,
                                         const Options& options, DeviceKind kind) {
  auto pieces = detail::explain(*graph, arguments, kind == DeviceKind::cuda ? cuda_machine : cpu_machine,
                                options, wrt.empty() ? std::nullopt : std::optional(wrt));
  braze::Explanation explanation;
  explanation.state_ = std::make_shared<ExplanationState>(
      ExplanationState{kind, std::move(pieces), std::move(graph), arguments, wrt, options});
  return explanation;
}

std::string Explanation::text() const {
  const std::vector<detail::ExplainedPiece>& pieces = detail::explained(state_).pieces;
  std::string text;
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (pieces.size() > 1)
      text += fmt::format("{}piece {} of {}; control flow runs between the pieces\n", i > 0 ? "\n" : "",
                          i + 1, pieces.size());
    text += detail::piece_text(pieces[i]);
  }
  return state_->wrt.empty() ? text : text + detail::saved_text(*state_);
}

std::string Explanation::fused_graph() const {
  using detail::byte_size;
  const std::vector<detail::ExplainedPiece>& pieces = detail::explained(state_).pieces;
  std::string text;
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (pieces.size() > 1)
      text += fmt::format("# Piece {} of {}: control flow runs between the pieces.\n", i + 1, pieces.size());
    text += to_string(*pieces[i].grouped) + "\n";
    int group = 0;
    for (const detail::StepSummary& step : pieces[i].steps)
      if (!step.is_library_call)
        text += fmt::format("# FusionGroup_{}: {}\n#   moves {} against {} unfused, which saves {}\n",
                            group++, detail::listed(step.ops), byte_size(step.bytes),
                            byte_size(step.unfused_bytes), byte_size(step.unfused_bytes - step.bytes));
  }
  return text;
}

std::string Explanation::dot() const {
  detail::Drawing drawing;
  for (const detail::ExplainedPiece& piece : detail::explained(state_).pieces) drawing.draw(piece);
  return drawing.text();
}

std::vector<GeneratedKernel> Explanation::kernels() const {
  const detail::ForkDelay delay;
  std::set<std::string> sources;
  std::vector<GeneratedKernel> kernels;
  for (const detail::ExplainedPiece& piece : detail::explained(state_).pieces)
    for (const detail::StepSummary& step : piece.steps)
      for (const detail::Kernel& kernel : step.kernels) {
        GeneratedKernel made{kernel.name, std::string(name_of(kernel.schedule))};
        if (state_->kind == DeviceKind::cpu) {
          made.source = detail::cpu::source(kernel);
        } else {
          const auto [blocks, threads] = detail::cuda::launch_size(kernel);
          made = {made.name, made.schedule, detail::cuda::source(kernel), blocks, threads};
        }
        if (sources.insert(made.source).second) kernels.push_back(std::move(made));
      }
  return kernels;
}

CudaCode compile_cuda(const GeneratedKernel& kernel, const std::string& arch) {
  if (kernel.threads_per_block == 0) detail::fail("{} was generated for the CPU, not for a GPU", kernel.name);
  return detail::cuda::compile_for(kernel.source, arch);
}

}  // namespace braze
