#include "runtime/compile/two_phase.h"

#include "autodiff/partition.h"
#include "ir/graph/guard.h"
#include "runtime/compile/lowering.h"

namespace braze::detail {

struct TwoPhase::Parts {
  Executor forward, backward;
  size_t results;
  std::vector<Saved> saved;
};

TwoPhase::TwoPhase(const Graph& graph, const std::vector<Datum>& arguments, const std::vector<int>& wrt,
                   const Options& options) {
  Lowering lowering(graph, arguments, Purpose::differentiate);
  if (!lowering.written().empty()) {
    const SsaValue& input = *lowering.graph().input(lowering.written().front());
    fail_at(location_of(input), "the graph writes to %{}, so its forward and backward must be one call",
            input.name);
  }
  const size_t inputs = lowering.graph().input_count(), results = lowering.graph().outputs().size();
  lowering.add_gradients(wrt, lowering.add_cotangent_inputs(lowering.floating_results()));
  lowering.simplify(options);
  lowering.name_values();
  Partition parts = partition(lowering.graph(), inputs, results);

  lowering.add_guards(*parts.forward, arguments);
  Guards guards(*parts.backward);
  for (SsaValue* input : parts.backward->inputs()) {
    Type relied_on = input->type;
    relied_on.has_strides = false;
    if (relied_on.is_tensor()) guards.on_type(input, relied_on);
  }
  std::vector<Saved> saved;
  for (const detail::Saved& value : parts.saved)
    saved.push_back({value.name, value.type, value.location, value.is_input});
  parts_ = std::shared_ptr<Parts>(new Parts{Executor(std::move(parts.forward), options),
                                            Executor(std::move(parts.backward), options), results,
                                            std::move(saved)});
}

const std::vector<TwoPhase::Saved>& TwoPhase::saved() const { return parts_->saved; }

TwoPhase::Forward TwoPhase::forward(const std::vector<Datum>& arguments, Device& device,
                                    Report* report) const {
  const std::vector<Datum> all = parts_->forward.call(flatten(arguments), device, report);
  const auto middle = all.begin() + static_cast<ptrdiff_t>(parts_->results);
  return {{all.begin(), middle}, {middle, all.end()}};
}

std::vector<Datum> TwoPhase::backward(const std::vector<Datum>& saved, const std::vector<Datum>& cotangents,
                                      Device& device, Report* report) const {
  std::vector<Datum> arguments = saved;
  arguments.insert(arguments.end(), cotangents.begin(), cotangents.end());
  return parts_->backward.call(arguments, device, report);
}

}  // namespace braze::detail
