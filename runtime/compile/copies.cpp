#include "runtime/compile/copies.h"

#include <algorithm>

#include "ir/text/parser.h"
#include "runtime/compile/destinations.h"

namespace braze::detail {
namespace {

const Executor& copier() {
  const ForkDelay delay;
  static const Executor& made = *new Executor(
      parse_graph("graph(%to : Tensor, %from : Tensor):\n  %done : Tensor = aten::copy_(%to, %from)\n"
                  "  return (%done)\n"));
  return made;
}

}  // namespace

void copy_elements(const Datum& to, const Datum& from, Device& device, Report* report) {
  Report done;
  copier().call({to, from}, device, &done);
  if (!report) return;
  report->kernels += done.kernels;
  report->plans += done.plans;
  report->compile_ms += done.compile_ms;
}

Tensor copy_as(const TensorType& type, const Tensor& from, Device& device, Report* report) {
  Tensor made = Tensor::empty(type, device);
  copy_elements(made, from, device, report);
  return made;
}

void copy_results(std::vector<Datum> results, std::span<const Datum> outputs, Device& device,
                  Report* report) {
  std::vector<Type> types;
  for (const Datum& result : results) types.push_back(result.type());
  check_destinations(types, outputs);
  // A result may be a view of an argument that an earlier copy is about to overwrite.
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].is_none()) continue;
    const Tensor result(results[i]);
    const auto overwrites = [&](const Datum& output) {
      return output.is_tensor() && result.may_overlap(Tensor(output));
    };
    if (std::ranges::any_of(outputs.first(i + 1), overwrites))
      results[i] = copy_as(TensorType::contiguous(result.dtype(), result.sizes()), result, device, report);
  }
  for (size_t i = 0; i < outputs.size(); ++i)
    if (!outputs[i].is_none()) copy_elements(outputs[i], results[i], device, report);
}

}  // namespace braze::detail
