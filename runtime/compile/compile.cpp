#include "runtime/compile/compile.h"

#include <algorithm>
#include <unordered_set>

#include "codegen/schedule/column_sums.h"
#include "fuser/group/convolutions.h"
#include "fuser/group/outline.h"
#include "fuser/lower/decompose.h"
#include "fuser/lower/functionalise.h"
#include "fuser/lower/simplify.h"
#include "ir/graph/guard.h"
#include "runtime/compile/destinations.h"
#include "runtime/compile/dump.h"
#include "runtime/compile/lay_out.h"
#include "runtime/compile/results.h"
#include "runtime/cpu/convolution.h"
#include "runtime/reference/evaluator.h"

namespace braze::detail {
namespace {

Purpose purpose_of(const Request& request) {
  return request.derivative ? Purpose::differentiate : request.purpose;
}

Functional functionalise_or_stop(const Graph& decomposed, const Specialised& specialised) {
  try {
    return functionalise(decomposed);
  } catch (NeedsExecutor& stop) {
    stop.node = specialised.first_write;
    stop.values_read = specialised.values_read;
    throw;
  }
}

Interface interface_of(const Graph& graph, const std::vector<Datum>& leaves, const Specialised& specialised,
                       const Functional& pure, const Request& request) {
  Interface made{.nesting = specialised.nesting,
                 .written = specialised.question ? std::vector<int>() : pure.written,
                 .first_write = specialised.first_write,
                 .is_question = specialised.question.has_value(),
                 .facts = specialised.facts};
  std::vector<Assumption>& assumed = made.assumptions.inputs;
  for (int i = 0; i < pure.graph->input_count(); ++i) {
    if (!pure.graph->input(i)->type.is_tensor()) continue;
    // Strides only decide what aliases what, and only a write can tell.
    assumed.emplace_back(Assumption{i, pure.graph->input(i)->type}).type.has_strides =
        specialised.first_write && i < leaves.size();
  }
  for (const int i : specialised.values_read) assumed.push_back({.input = i, .value = value_of(leaves[i])});
  for (int i = 0; i < leaves.size(); ++i) {
    if (pure.graph->input(i)->type.kind == Kind::none) assumed.push_back({i, Kind::none});
    if (pure.graph->input(i)->type.kind == Kind::string) assumed.push_back({.input = i, .value = leaves[i]});
  }
  if (!request.inputs_may_overlap) made.assumptions.exclusive = pure.written;
  for (const int position : pure.guarded) made.assumptions.exclusive.push_back(position);
  made.assumptions.allows_gradients = allows_gradients(graph) && !specialised.assumes_no_gradient;
  return made;
}

bool steers_gradients(const Node& node) {
  return node.prim == Prim::detach || node.prim == Prim::with_gradient;
}

void name_values(Graph& graph) {
  std::unordered_set<std::string> taken;
  for (const SsaValue* input : graph.inputs()) taken.insert(input->name);
  for (Node& node : graph.nodes()) {
    if (node.prim == Prim::none || node.prim == Prim::literal) continue;
    std::string& name = node.output()->name;
    if (!name.empty() && taken.insert(name).second) continue;
    const std::string_view stem = stem_of(node.kind);
    for (int number = node.output()->id(); !taken.insert(name = fmt::format("{}.{}", stem, number)).second;)
      ++number;
  }
}

/// Each convolution becomes a call of the library in its layout, or a gather and a product.
void place_convolutions(Graph& graph, const Options& options, const Machine& target) {
  const ChooseBlocks library = target.is_host ? cpu::convolution_blocks : nullptr;
  if (expand_convolutions(graph, library))
    simplify(graph, fold_pointwise, {.keep_float = options.keep_float});
  call_convolution_library(graph, library, options.fuse);
}

/// What the backward phase is not given by the caller, braze allocates.
std::vector<int> alignments_of(const Program& program, const Phase& phase, const std::vector<Datum>& leaves,
                               const Signature& signature, const Request& request) {
  std::vector<int> alignments;
  if (&phase != &program.phases.front()) {
    for (const Saved& saved : program.saved)
      alignments.push_back(saved.input < 0 ? 16 : alignment_of(leaves[saved.input]));
  } else {
    for (const Datum& leaf : leaves) alignments.push_back(alignment_of(leaf));
    if (signature.cotangents)
      for (const Datum& cotangent : *signature.cotangents) alignments.push_back(alignment_of(cotangent));
    if (request.destinations)
      for (const Datum& output : request.destinations->outputs) alignments.push_back(alignment_of(output));
  }
  alignments.resize(phase.graph->input_count(), 16);
  return alignments;
}

}  // namespace

Program compile(const Graph& graph, const Signature& signature, const Request& request,
                const Machine& target) try {
  const Options& options = request.options;
  const std::vector<Datum> leaves = flatten(signature.arguments);
  if (purpose_of(request) == Purpose::differentiate) require_gradients(graph);

  Specialised specialised =
      specialise(graph, signature.arguments, fold_pointwise, purpose_of(request), request.execution);
  dump("specialise", *specialised.graph);

  std::unique_ptr<Graph> decomposed = decompose(*specialised.graph);
  dump("decompose", *decomposed);

  Functional pure = functionalise_or_stop(*decomposed, specialised);
  dump("functionalise", *pure.graph);

  const DerivativeRequest* derivative = specialised.question ? nullptr : request.derivative;
  const size_t outputs = pure.graph->outputs().size();
  expand_own_derivatives(pure, *specialised.graph);
  pure.values.resize(specialised.result_count);
  if (specialised.question) keep_only_answer(pure, *specialised.question);
  std::vector<Type> seed_types;
  if (derivative) seed_types = add_derivative(pure, *derivative, signature.cotangents);
  dump("differentiate", *pure.graph);

  Program program{interface_of(graph, leaves, specialised, pure, request)};
  Interface& interface = program.interface;
  if (request.last < Stage::fuse) {
    make_standalone(pure, request.last == Stage::simplify ? &options : nullptr);
    program.phases.push_back({std::move(request.last == Stage::specialise  ? specialised.graph
                                        : request.last == Stage::decompose ? decomposed
                                                                           : pure.graph)});
    return program;
  }

  std::optional<OutputBinding> binding;
  if (request.destinations) {
    if (interface.is_question || interface.nesting.changes_arguments()) return program;
    if (!binding.emplace(pure, *request.destinations, interface).is_possible()) return program;
  }

  if (std::ranges::any_of(pure.graph->nodes(), steers_gradients))
    interface.assumptions.allows_gradients = false;
  simplify(*pure.graph, fold_pointwise, {.keep_float = options.keep_float});
  dump("simplify", *pure.graph);

  if (derivative && derivative->form == DerivativeRequest::Form::second_phase) {
    if (request.names_values) name_values(*pure.graph);
    Partition halves = partition(*pure.graph, leaves.size(), outputs);
    program.phases.push_back({std::move(halves.forward)});
    program.phases.push_back({std::move(halves.backward)});
    program.saved = std::move(halves.saved);
    interface.saved = program.saved.size();
    interface.cotangents = std::move(seed_types);
  } else {
    program.phases.push_back({std::move(pure.graph)});
  }

  for (Phase& phase : program.phases) {
    place_convolutions(*phase.graph, options, target);
    phase.fusion = fuse(*phase.graph, {options.fuse, request.inputs_may_overlap, !target.is_host});
    if (options.fuse && !target.is_host) sum_columns_in_row_kernels(*phase.graph, phase.fusion);
    if (request.names_values) name_values(*phase.graph);
    if (is_dumping()) dump("fuse", *outline_groups(*phase.graph, phase.fusion));
    if (request.last == Stage::fuse) continue;

    phase.layout =
        lay_out(*phase.graph, phase.fusion, alignments_of(program, phase, leaves, signature, request),
                target.with_float_atomics(options.float_atomics));
    if (binding) binding->redirect(phase.layout);
  }
  return program;
} catch (const NeedsExecutor& stop) {
  if (purpose_of(request) != Purpose::differentiate) throw;
  fail_at(stop.location(), "cannot differentiate this graph: {}", stop.message());
}

}  // namespace braze::detail
