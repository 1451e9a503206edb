#include "runtime/compile/explain.h"

#include <algorithm>
#include <map>
#include <set>

#include "fuser/group/outline.h"
#include "fuser/lower/simplify.h"
#include "ir/ops/builder/structure.h"
#include "runtime/compile/executor.h"
#include "runtime/compile/lowering.h"
#include "runtime/exec/plan.h"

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

/// Gives nothing for a question unless `runs`, since its answer needs a run.
std::optional<Explanation> explain_piece(const Graph& graph, const std::vector<Datum>& arguments,
                                         const Machine& machine, const Options& options,
                                         const std::optional<std::vector<int>>& wrt, bool runs) {
  const Execution execution;
  Lowering lowering(graph, arguments, wrt ? Purpose::differentiate : Purpose::run, &execution);
  const bool is_question = lowering.specialised().question.has_value();
  if (is_question && !runs) return std::nullopt;
  Explanation explanation{copy_graph(*lowering.specialised().graph)};
  remove_dead_primitives(*explanation.specialised);
  lowering.add_guards(*explanation.specialised, arguments);

  if (wrt && !is_question)
    lowering.add_gradients(*wrt, lowering.add_cotangent_inputs(lowering.floating_results()));
  lowering.simplify(options);
  const Fusion fusion = lowering.fuse(options, machine);
  lowering.name_values();

  explanation.grouped = outline_groups(lowering.graph(), fusion);
  lowering.add_guards(*explanation.grouped, arguments);
  for (const auto& [value, reason] : fusion.boundaries)
    explanation.boundaries.push_back(
        {"%" + value->name, value->tensor(), std::string(reason), location_of(*value)});

  std::vector<int> alignments;
  for (const Datum& leaf : flatten(arguments))
    alignments.push_back(leaf.is_tensor() ? alignment_of(Tensor(leaf)) : 16);
  alignments.resize(lowering.graph().input_count(), 16);
  Layout layout =
      lay_out(lowering.graph(), fusion, alignments, machine.with_float_atomics(options.float_atomics));
  std::vector<std::vector<Kernel>> kernels(fusion.steps.size());
  for (Launch& launch : layout.launches)
    if (launch.kernel) kernels[launch.step].push_back(std::move(*launch.kernel));
  for (size_t s = 0; s < fusion.steps.size(); ++s)
    explanation.steps.push_back(summarise(fusion.steps[s], std::move(kernels[s])));
  explanation.scratch_bytes = layout.scratch_bytes;
  return explanation;
}

}  // namespace

std::vector<Explanation> explain(const Graph& graph, const std::vector<Datum>& arguments,
                                 const Machine& machine, const Options& options,
                                 const std::optional<std::vector<int>>& wrt) {
  std::vector<Explanation> pieces;
  try {
    if (auto whole = explain_piece(graph, arguments, machine, options, wrt, /*runs=*/false)) {
      pieces.push_back(std::move(*whole));
      return pieces;
    }
  } catch (const NeedsExecutor&) {  // NOLINT(bugprone-empty-catch): the run below finds the pieces.
  }
  std::vector<Datum> copies = flatten(arguments);
  for (Datum& leaf : copies)
    if (leaf.is_tensor()) leaf = Tensor(leaf).copy_to(cpu_device());
  std::set<std::pair<const Graph*, size_t>> seen;
  Report report;
  report.on_plan = [&](const Graph& piece, const std::vector<Datum>& given) {
    if (!seen.emplace(&piece, given.size()).second) return;
    Explanation explanation = explain_piece(piece, given, machine, options, wrt, /*runs=*/true).value();
    if (!explanation.steps.empty()) pieces.push_back(std::move(explanation));
  };
  const Executor function(copy_graph(graph), options);
  if (wrt)
    function.call_with_gradients(unflatten(arguments, copies), *wrt, {}, cpu_device(), &report);
  else
    function.call(unflatten(arguments, copies), cpu_device(), &report);
  return pieces;
}

}  // namespace braze::detail
