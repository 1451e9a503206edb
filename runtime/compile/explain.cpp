#include "runtime/compile/explain.h"

#include <algorithm>
#include <map>
#include <set>

#include "fuser/group/outline.h"
#include "ir/graph/guard.h"
#include "ir/ops/builder/structure.h"
#include "runtime/compile/executor.h"

namespace braze::detail {
namespace {

bool is_shown(const Node& node) {
  return !is_view(node.prim) && node.prim != Prim::literal && node.prim != Prim::number;
}

/// The bytes that a view shows, counting a broadcast element once.
int64_t distinct_bytes(SsaValue* value) {
  const SsaValue* root = view_root(value);
  if (root->prim() == Prim::literal && root->tensor().rank() == 0) return 0;
  return std::min(value->tensor().bytes(), root->tensor().bytes());
}

/// The traffic if each call of a surface op read its operands from memory and wrote its results there.
int64_t unfused_bytes(const Step& step) {
  std::set<std::pair<int, const SsaValue*>> read;
  std::set<const SsaValue*> written(step.stored.begin(), step.stored.end());
  int64_t bytes = 0;
  for (const SsaValue* value : step.stored) bytes += value->tensor().bytes();
  for (const Node* node : step.nodes) {
    if (!is_shown(*node)) continue;
    if (node->prim == Prim::copy) {
      if (written.insert(node->input(1)).second) bytes += node->input(1)->tensor().bytes();
      continue;
    }
    for (SsaValue* operand : node->operands()) {
      SsaValue* root = view_root(operand);
      const bool is_own = std::find(step.nodes.begin(), step.nodes.end(), root->node()) != step.nodes.end();
      if (is_own && root->node()->location.call == node->location.call) continue;
      const bool is_gathered = node->prim == Prim::gather && operand == node->input(0);
      if (read.emplace(node->location.call, operand).second)
        bytes += is_gathered ? std::min(distinct_bytes(operand), node->output()->tensor().bytes())
                             : distinct_bytes(operand);
      if (is_own && written.insert(root).second) bytes += distinct_bytes(root);
    }
  }
  return bytes;
}

/// How many elements a load or a store reaches, if its indices repeat as seldom as they can.
int64_t elements_reached(const Nest& nest, const Instr& access, const std::vector<uint64_t>& varying) {
  uint64_t indexed = 0;
  double choices = 1;
  for (const Indirect& term : access.indirect) {
    indexed |= varying[term.index];
    choices *= static_cast<double>(term.limit);
  }
  int64_t strided = 1, indices = 1;
  for (size_t a = 0; a < nest.sizes.size(); ++a) {
    if (access.at.strides[a] != 0)
      strided *= nest.sizes[a];
    else if (indexed >> a & 1)
      indices *= nest.sizes[a];
  }
  return strided * static_cast<int64_t>(std::min(static_cast<double>(indices), choices));
}

/// How many of a step's kernels read a value: several for a long softmax, a scan in chunks or a scatter.
int64_t readers_of(const SsaValue* root, const std::vector<Kernel>& kernels) {
  const auto is_root = [&](const KernelBuffer& buffer) { return buffer.read && buffer.name == root->name; };
  const auto reads = [&](const Kernel& kernel) { return std::ranges::any_of(kernel.buffers, is_root); };
  return root->name.empty() ? 1 : std::max<int64_t>(std::ranges::count_if(kernels, reads), 1);
}

StepSummary summarise(const Step& step, std::vector<Kernel> kernels) {
  StepSummary summary{.kernels = std::move(kernels)};
  if (step.product) {
    summary.is_library_call = true;
    summary.ops = {step.product->kind};
    for (SsaValue* operand : step.product->operands()) {
      summary.reads.push_back("%" + view_root(operand)->name);
      summary.bytes += distinct_bytes(operand);
    }
    summary.writes = {"%" + step.product->output()->name};
    summary.unfused_bytes = summary.bytes += step.product->output()->tensor().bytes();
    return summary;
  }
  for (const Node* node : step.nodes)
    if (is_shown(*node)) summary.ops.push_back(node->kind);
  std::map<std::pair<int, Code>, int64_t> elements;
  const std::vector<uint64_t> varying = varying_axes(step.nest);
  for (const Instr& instr : step.nest.body) {
    if (!instr.is_access()) continue;
    elements[{instr.slot, instr.code}] += elements_reached(step.nest, instr, varying);
  }
  for (const auto& [access, count] : elements) {
    const SsaValue* root = step.buffers[access.first];
    (access.second == Code::load ? summary.reads : summary.writes).push_back("%" + root->name);
    summary.bytes += std::min(count, root->tensor().numel()) * size_of(root->tensor().dtype) *
                     (access.second == Code::load ? readers_of(root, summary.kernels) : 1);
  }
  summary.unfused_bytes = std::max(unfused_bytes(step), summary.bytes);
  return summary;
}

/// A gradient is explained with a cotangent given for every floating result.
Program compile_to_show(const Graph& graph, const Signature& signature, Request request,
                        const Machine& machine) {
  request.names_values = true;
  return compile(graph, {signature.arguments}, request, machine);
}

ExplainedPiece explanation_of(Program program) {
  Phase& phase = program.phases[0];
  ExplainedPiece explanation{outline_groups(*phase.graph, phase.fusion)};
  add_guards(*explanation.grouped, program.interface.assumptions);
  for (const auto& [value, reason] : phase.fusion.boundaries)
    explanation.boundaries.push_back(
        {"%" + value->name, value->tensor(), std::string(reason), location_of(*value)});

  std::vector<std::vector<Kernel>> kernels(phase.fusion.steps.size());
  for (Launch& launch : phase.layout.launches)
    if (launch.kernel) kernels[launch.step].push_back(std::move(*launch.kernel));
  for (size_t s = 0; s < kernels.size(); ++s)
    explanation.steps.push_back(summarise(phase.fusion.steps[s], std::move(kernels[s])));
  explanation.scratch_bytes = phase.layout.scratch_bytes;
  return explanation;
}

}  // namespace

std::vector<ExplainedPiece> explain(const Graph& graph, const std::vector<Datum>& arguments,
                                    const Machine& machine, const Options& options,
                                    const std::optional<std::vector<int>>& wrt) {
  const Executor executor(copy_graph(graph), options);
  const DerivativeRequest derivative{wrt.value_or(std::vector<int>())};
  Request whole = executor.request();
  if (wrt) whole.derivative = &derivative;
  std::vector<ExplainedPiece> pieces;
  try {
    Program program = compile_to_show(graph, {arguments}, whole, machine);
    CallMemory memory;
    LeafList leaves(&memory);
    append_leaves(arguments, leaves);
    if (!program.interface.is_question &&
        !any_overlap(leaves, program.interface.assumptions.exclusive, memory)) {
      pieces.push_back(explanation_of(std::move(program)));
      return pieces;
    }
  } catch (const NeedsExecutor&) {  // NOLINT(bugprone-empty-catch): the run below finds the pieces.
  }
  std::set<std::pair<const Graph*, size_t>> seen;
  Report report;
  report.on_compile = [&](const Graph& piece, const Signature& signature, const Request& request) {
    if (!seen.emplace(&piece, signature.arguments.size()).second) return;
    ExplainedPiece explanation = explanation_of(compile_to_show(piece, signature, request, machine));
    if (!explanation.steps.empty()) pieces.push_back(std::move(explanation));
  };
  const std::vector<Datum> copies = copy_data(arguments, cpu_device());
  if (wrt)
    executor.call_with_gradients(copies, *wrt, {}, cpu_device(), &report);
  else
    executor.call(copies, cpu_device(), &report);
  return pieces;
}

std::vector<Saved> saved_for_backward(const Graph& graph, const std::vector<Datum>& arguments,
                                      const std::vector<int>& wrt, const Options& options) {
  const DerivativeRequest derivative{.wrt = wrt, .form = DerivativeRequest::Form::second_phase};
  return compile_to_show(graph, {arguments}, {.options = options, .derivative = &derivative}, cpu_machine)
      .saved;
}

}  // namespace braze::detail
