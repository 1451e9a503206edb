#include "runtime/compile/lowering.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <unordered_set>
#include <utility>

#include "autodiff/inner.h"
#include "autodiff/reverse.h"
#include "codegen/schedule/column_sums.h"
#include "fuser/group/convolutions.h"
#include "fuser/group/outline.h"
#include "fuser/lower/decompose.h"
#include "fuser/lower/simplify.h"
#include "ir/graph/guard.h"
#include "ir/ops/builder/indexing.h"
#include "ir/ops/builder/structure.h"
#include "ir/ops/verifier.h"
#include "ir/text/printer.h"
#include "runtime/cpu/convolution.h"
#include "runtime/reference/evaluator.h"

namespace braze::detail {
namespace {

bool is_floating_tensor(const SsaValue* value) {
  return value->type.is_tensor() && is_floating(value->tensor().dtype);
}

Specialised specialise_for(Purpose purpose, const Graph& graph, const std::vector<Datum>& arguments,
                           const Execution* execution) {
  if (purpose == Purpose::differentiate) require_gradients(graph);
  return specialise(graph, arguments, fold_pointwise, purpose, execution);
}

/// Expanding replaces values, so those that `functional` lists go through it as outputs.
void expand_gradients_of(Functional& functional) {
  Graph& graph = *functional.graph;
  std::vector<SsaValue**> listed;
  for (SsaValue*& value : functional.values) listed.push_back(&value);
  for (auto& [view, value] : functional.reattached) listed.insert(listed.end(), {&view, &value});
  for (SsaValue** value : listed) graph.add_output(*value);
  expand_inner_gradients(graph);
  for (; !listed.empty(); listed.pop_back()) {
    *listed.back() = graph.outputs().back();
    graph.end().remove_input(graph.outputs().size() - 1);
  }
}

Functional functionalised(const Specialised& specialised, const Graph& decomposed) {
  dump("specialise", *specialised.graph);
  dump("decompose", decomposed);
  try {
    Functional functional = functionalise(decomposed);
    expand_gradients_of(functional);
    dump("functionalise", *functional.graph);
    return functional;
  } catch (NeedsExecutor& stop) {
    stop.node = specialised.first_write;
    stop.values_read = specialised.values_read;
    throw;
  }
}

/// The fuser takes every source of a write-back as read before any is written. A graph that is run in
/// order needs copies for that, where one input is written to another.
void copy_sources_first(Graph& graph) {
  Builder builder(graph);
  bool started = false;
  for (Node& node : graph.nodes()) {
    if (node.prim != Prim::copy) continue;
    if (!std::exchange(started, true)) {
      builder.insert_before(&node);
    } else if (!view_root(node.input(1))->node()) {
      node.set_input(1, clone(builder.wrap(node.input(1))).value());
    }
  }
}

}  // namespace

bool is_dumping() {
  static const bool wanted = std::getenv("BRAZE_DUMP") != nullptr;
  return wanted;
}

void dump(std::string_view stage, const Graph& graph) {
  if (!is_dumping()) return;
  fmt::print(stderr, "# after {}\n{}\n", stage, to_string(graph));
  verify(graph);
}

Lowering::Lowering(const Graph& graph, const std::vector<Datum>& arguments, Purpose purpose,
                   const Execution* execution) try
    : specialised_(specialise_for(purpose, graph, arguments, execution)),
      decomposed_(decompose(*specialised_.graph)),
      functional_(functionalised(specialised_, *decomposed_)),
      builder_(*functional_.graph),
      allows_gradients_(allows_gradients(graph) && !specialised_.assumes_no_gradient) {
  builder_.insert_before(functional_.epilogue);
  functional_.values.resize(specialised_.result_count);
  if (specialised_.question) keep_only_answer();
} catch (const NeedsExecutor& stop) {
  if (purpose == Purpose::run) throw;
  fail_at(stop.location(), "cannot differentiate this graph: {}", stop.message());
}

/// The whole graph runs later, so a question must neither write nor draw random numbers.
void Lowering::keep_only_answer() {
  forget_results();
  const Expr answer = builder_.wrap(functional_.values.at(0));
  add_output(answer, answer);
  for (auto next = graph().nodes().end(); next != graph().nodes().begin();) {
    Node& node = *std::prev(next);
    // The assertions so far stay: the answer may only make sense if they hold.
    const bool is_assertion = is_required_check(node) && node.input(0) == node.input(1);
    if (node.output()->uses().empty() && !is_assertion)
      node.destroy();
    else if ((--next)->prim == Prim::random_key)
      throw NeedsExecutor(specialised_.question.value());
  }
}

std::vector<Expr> Lowering::results() {
  std::vector<Expr> values;
  for (SsaValue* value : functional_.values) values.push_back(builder_.wrap(value));
  return values;
}

std::vector<int> Lowering::floating_results() const {
  std::vector<int> positions;
  for (size_t i = 0; i < functional_.values.size(); ++i)
    if (is_floating_tensor(functional_.values[i])) positions.push_back(static_cast<int>(i));
  return positions;
}

std::vector<Expr> Lowering::inputs(const std::vector<int>& wrt) {
  std::vector<Expr> values;
  for (const int position : wrt) {
    if (position < 0 || position >= specialised_.graph->input_count())
      fail("there is no argument {} to differentiate with respect to", position);
    SsaValue* input = graph().input(position);
    if (!is_floating_tensor(input))
      fail_at(location_of(*input), "%{} is {}, and only floating tensors have gradients", input->name,
              to_string(input->type));
    values.push_back(builder_.wrap(input));
  }
  return values;
}

void Lowering::forget_results() {
  while (!graph().outputs().empty()) graph().end().remove_input(graph().outputs().size() - 1);
  for (Node* node = functional_.epilogue; node != &graph().end();) {
    Node* current = std::exchange(node, node->next());
    if (current->prim == Prim::copy) current->destroy();
  }
  functional_.epilogue = &graph().end();
  functional_.reattached.clear();
  builder_.insert_before(nullptr);
}

void Lowering::add_output(Expr value, Expr like) {
  if (!value) value = zeros_like(like);
  builder_.location = location_of(*value.value());
  const Expr own = value.is_tensor() ? clone(value) : value;
  own.value()->name = value.value()->node() ? value.value()->name : "";
  graph().add_output(own.value());
}

void Lowering::add_gradients(const std::vector<int>& wrt, const std::vector<Expr>& cotangents) {
  const std::vector<Expr> sources = inputs(wrt);
  const int first_new = graph().id_limit();
  const std::vector<Expr> found = gradients(builder_, results(), cotangents, sources);
  for (size_t i = 0; i < found.size(); ++i) add_output(found[i], sources[i]);
  // The backward of a call counts as a call of its own.
  for (Node& node : graph().nodes())
    if (node.output()->id() >= first_new) node.location.call += first_new;
  dump("differentiate", graph());
}

void Lowering::add_gradients(const std::vector<int>& wrt, const std::vector<Datum>& cotangents) {
  const std::vector<Expr> values = results();
  if (cotangents.size() > values.size())
    fail("got {} cotangents, but the graph has {} results", cotangents.size(), values.size());
  std::vector<Expr> seeds(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const Datum given = i < cotangents.size() ? cotangents[i] : Datum();
    const Expr input =
        i < cotangents.size() ? builder_.input(given.type(), fmt::format("grad_out{}", i)) : Expr();
    if (!is_floating_tensor(values[i].value()) || given.is_number()) continue;
    if (!given.is_none() && given.tensor()->type().sizes != values[i].sizes())
      fail("the cotangent for result {} is {}, but that result is {}", i, to_string(input.type()),
           to_string(values[i].type()));
    seeds[i] = given.is_none() ? full(builder_, values[i].sizes(), 1, values[i].dtype()) : input;
  }
  add_gradients(wrt, seeds);
}

std::vector<Expr> Lowering::add_cotangent_inputs(const std::vector<int>& of) {
  std::vector<Expr> seeds(functional_.values.size());
  for (const int position : of) {
    const TensorType& type = functional_.values.at(position)->tensor();
    seeds[position] =
        builder_.input(TensorType::contiguous(type.dtype, type.sizes), fmt::format("grad_out{}", position));
  }
  return seeds;
}

void Lowering::simplify(const Options& options, bool keep_gradient_marks) {
  const auto is_mark = [](const Node& node) {
    return node.prim == Prim::detach || node.prim == Prim::with_gradient;
  };
  allows_gradients_ &=
      keep_gradient_marks || std::none_of(graph().nodes().begin(), graph().nodes().end(), is_mark);
  detail::simplify(graph(), fold_pointwise, {keep_gradient_marks, options.keep_float});
  dump("simplify", graph());
}

void Lowering::make_standalone(const std::optional<Options>& simplified_with) {
  // Both sides of each reattachment go through simplification as outputs, which keep their memory.
  const size_t results = graph().outputs().size();
  for (const auto& [view, value] : functional_.reattached) {
    graph().add_output(view);
    add_output(builder_.wrap(value), {});
  }
  if (simplified_with) simplify(*simplified_with, /*keep_gradient_marks=*/true);
  copy_sources_first(graph());

  // These writes change no element, only whose gradient the view has.
  Builder builder(graph());
  const std::vector<SsaValue*>& outputs = graph().outputs();
  for (size_t i = results; i < outputs.size(); i += 2) {
    builder.location = location_of(*outputs[i + 1]);
    assign(builder.wrap(outputs[i]), builder.wrap(outputs[i + 1]));
  }
  while (outputs.size() > results) graph().end().remove_input(outputs.size() - 1);
}

Fusion Lowering::fuse(const Options& options, const Machine& machine, bool inputs_may_overlap) {
  const ChooseBlocks library = machine.is_host ? cpu::convolution_blocks : nullptr;
  if (expand_convolutions(graph(), library)) simplify(options);
  call_convolution_library(graph(), library, options.fuse);
  Fusion fusion = detail::fuse(graph(), {options.fuse, inputs_may_overlap, !machine.is_host});
  if (options.fuse && !machine.is_host) sum_columns_in_row_kernels(graph(), fusion);
  if (is_dumping()) dump("fuse", *outline_groups(graph(), fusion));
  return fusion;
}

void Lowering::name_values() {
  std::unordered_set<std::string> taken;
  for (const SsaValue* input : graph().inputs()) taken.insert(input->name);
  for (Node& node : graph().nodes()) {
    if (node.prim == Prim::none || node.prim == Prim::literal) continue;
    std::string& name = node.output()->name;
    if (!name.empty() && taken.insert(name).second) continue;
    const std::string stem = node.kind.substr(node.kind.rfind(':') + 1);
    for (int number = node.output()->id(); !taken.insert(name = fmt::format("{}.{}", stem, number)).second;)
      ++number;
  }
}

void Lowering::add_guards(Graph& target, const std::vector<Datum>& arguments) const {
  std::vector<SsaValue*> tensors = target.inputs();
  std::erase_if(tensors, [](const SsaValue* input) { return !input->type.is_tensor(); });
  Guards guards(target);
  for (size_t i = 0; i < target.input_count(); ++i) {
    SsaValue* input = target.input(i);
    if (!input->type.is_tensor()) continue;
    Type relied_on = input->type;
    // Strides only decide what aliases what, and only a write can tell.
    relied_on.has_strides = specialised_.first_write && i < specialised_.graph->input_count();
    guards.on_type(input, relied_on);
  }
  const std::vector<Datum> leaves = flatten(arguments);
  for (const int position : specialised_.values_read) {
    const Datum& leaf = leaves[position];
    guards.on_value(target.input(position), leaf.is_tensor() ? leaf.tensor()->item() : leaf.number());
  }
  for (size_t i = 0; i < std::min(leaves.size(), target.input_count()); ++i) {
    const bool is_built_in = leaves[i].is_none() || leaves[i].kind() == Kind::string;
    if (is_built_in && target.input(i)->type.kind != Kind::opaque)
      guards.on_value(target.input(i), leaves[i]);
  }
  if (!allows_gradients_) guards.against_gradients();
  std::vector<SsaValue*> exclusive;
  for (const int position : functional_.written) exclusive.push_back(target.input(position));
  for (const int position : specialised_.guarded_disjoint) exclusive.push_back(target.input(position));
  guards.on_overlap(exclusive, tensors);
}

}  // namespace braze::detail
