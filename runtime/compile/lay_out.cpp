#include "runtime/compile/lay_out.h"

#include <algorithm>
#include <bit>
#include <cstdio>

#include "codegen/schedule/schedule.h"
#include "fuser/group/prepare.h"
#include "ir/ops/builder/indexing.h"
#include "runtime/compile/dump.h"
#include "runtime/exec/arena.h"

namespace braze::detail {
namespace {

class Planner {
 public:
  Planner(const Graph& graph, const std::vector<int>& alignments, const Machine& machine)
      : alignments_(alignments), machine_(machine), addresses_(graph), last_steps_(graph) {
    for (size_t i = 0; i < graph.input_count(); ++i)
      addresses_[graph.input(i)] = {Address::Base::argument, static_cast<int>(i)};
    for (SsaValue* output : graph.outputs()) {
      const SsaValue* root = view_root(output);
      if (output->type.is_tensor() && !addresses_[root]) {
        addresses_[root] = {Address::Base::result, static_cast<int>(layout_.results.size())};
        layout_.results.push_back(root);
        for (const SsaValue* link = root; is_scatter(link->prim());) {
          link = view_root(link->node()->input(0));
          addresses_[link] = addresses_[root];
        }
      }
      layout_.outputs.push_back(addresses_[root].value_or(Address{}));
    }
  }

  Layout run(const Fusion& fusion) && {
    note_last_steps(fusion);
    for (const Step& step : fusion.steps) {
      if (step.product && step.product->prim == Prim::convolution)
        add_convolution(*step.product);
      else if (step.product)
        add_product(*step.product);
      else
        add_group(step);
      ++step_;
    }
    const Arena arena = plan_arena(lifetimes_);
    for (Launch& launch : layout_.launches)
      for (Address& address : launch.buffers)
        if (address.base == Address::Base::scratch) address.offset += arena.offsets[address.index];
    layout_.scratch_bytes = arena.bytes;
    return std::move(layout_);
  }

 private:
  void note_last_steps(const Fusion& fusion) {
    for (int i = 0; i < std::ssize(fusion.steps); ++i) {
      const Step& step = fusion.steps[i];
      for (SsaValue* used : step.product ? step.product->operands() : std::span(step.buffers))
        last_steps_[view_root(used)] = i;
    }
  }

  Address scratch(int64_t bytes) {
    lifetimes_.push_back({bytes, step_, step_});
    return {Address::Base::scratch, static_cast<int>(lifetimes_.size()) - 1};
  }

  /// The address of a root that the current step uses.
  Address use(const SsaValue* root) {
    std::optional<Address>& address = addresses_[root];
    if (!address && root->prim() == Prim::literal && root->tensor().rank() > 0) {
      address = {Address::Base::constant, static_cast<int>(layout_.constants.size())};
      layout_.constants.push_back(root);
    }
    if (!address && is_scatter(root->prim())) {
      SsaValue* operand = root->node()->input(0);
      address = use(view_root(operand));
      address->offset += stored_window(operand).value().offset * size_of(root->tensor().dtype);
    }
    if (!address) address = scratch(root->tensor().bytes());
    if (address->base == Address::Base::scratch) lifetimes_[address->index].last = step_;
    return *address;
  }

  void add_group(const Step& step) {
    std::vector<Address> addresses;
    std::vector<KernelBuffer> buffers;
    for (const SsaValue* root : step.buffers) {
      const Address address = addresses.emplace_back(use(root));
      const int64_t start = address.base == Address::Base::argument ? alignments_[address.index] : 16;
      const int alignment = 1 << std::countr_zero(static_cast<uint64_t>(start | address.offset));
      buffers.push_back({.dtype = root->tensor().dtype, .alignment = alignment, .name = root->name});
    }
    Scheduled scheduled = schedule(step.nest, std::move(buffers), machine_);
    for (const int64_t bytes : scheduled.scratch_bytes) addresses.push_back(scratch(bytes));
    for (ScheduledKernel& part : scheduled.kernels) {
      if (is_dumping()) fmt::print(stderr, "# after schedule\n{}\n", to_string(part.kernel));
      Launch& launch = layout_.launches.emplace_back(Launch{size_t(step_), std::move(part.kernel)});
      for (const int slot : part.buffers) launch.buffers.push_back(addresses[slot]);
      for (const int slot : part.scalars) launch.scalars.push_back(step.scalars[slot]);
    }
  }

  void add_product(const Node& node) {
    const TensorType& result = node.output()->tensor();
    const size_t rank = result.sizes.size();
    Launch launch{size_t(step_)};
    const auto operand = [&](SsaValue* matrix) -> Product::Strides {
      const Window window = blas_window(matrix).value();
      launch.buffers.push_back(use(view_root(matrix)));
      launch.buffers.back().offset += window.offset * size_of(result.dtype);
      return {rank == 3 ? window.strides[0] : 0, window.strides[rank - 2], window.strides[rank - 1]};
    };
    launch.product = {.dtype = result.dtype,
                      .batch = rank == 3 ? result.sizes[0] : 1,
                      .m = result.sizes[rank - 2],
                      .n = result.sizes[rank - 1],
                      .k = node.input(0)->tensor().sizes[rank - 1],
                      .a = operand(node.input(0)),
                      .b = operand(node.input(1))};
    launch.buffers.push_back(use(node.output()));
    layout_.launches.push_back(std::move(launch));
  }

  void add_convolution(const Node& node) {
    Launch launch{size_t(step_)};
    launch.convolution = std::make_shared<const Convolution>(
        Convolution{.input = unblocked_sizes(node.input(0)->tensor().sizes, 1),
                    .weight = node.input(1)->tensor().sizes,
                    .weight_strides = stored_window(node.input(1)).value().strides,
                    .shape = ConvolutionShape::of(node),
                    .has_residual = node.operands().size() == 5,
                    .has_relu = node.int_argument(node.inputs().size() - 1) != 0});
    std::vector<const SsaValue*> roots;
    for (SsaValue* operand : node.operands()) {
      launch.buffers.push_back(use(roots.emplace_back(view_root(operand))));
      launch.buffers.back().offset += stored_window(operand).value().offset * size_of(DType::f32);
    }
    // A residual that nothing else reads from here on is added to where it lies.
    const Address& last = launch.buffers.back();
    if (launch.convolution->has_residual && last.base == Address::Base::scratch && last.offset == 0 &&
        last_steps_[roots.back()] == step_ && std::ranges::count(roots, roots.back()) == 1 &&
        !addresses_[node.output()])
      addresses_[node.output()] = last;
    launch.buffers.push_back(use(node.output()));
    layout_.launches.push_back(std::move(launch));
  }

  const std::vector<int>& alignments_;
  const Machine& machine_;
  ValueTable<std::optional<Address>> addresses_;
  ValueTable<int> last_steps_;  ///< That use each root.
  std::vector<Lifetime> lifetimes_;
  int step_ = 0;
  Layout layout_;
};

}  // namespace

Layout lay_out(const Graph& graph, const Fusion& fusion, const std::vector<int>& alignments,
               const Machine& machine) {
  return Planner(graph, alignments, machine).run(fusion);
}

}  // namespace braze::detail
