#include "runtime/compile/backward_call.h"

#include "runtime/compile/copies.h"

namespace braze::detail {
namespace {

uint64_t version_of(const Datum& saved) {
  return saved.is_tensor() ? Tensor::storage_of(saved).version() : 0;
}

/// The plan was made before any cotangent was seen, so one with another layout or dtype is copied.
Datum as_planned(const Datum& cotangent, size_t result, const TensorType& wanted, Device& device,
                 Report* report) {
  if (cotangent.is_none())
    return copy_as(wanted, Tensor::from_host(HostTensor::of(0, wanted.dtype), device), device, report);
  if (!cotangent.is_tensor() || Tensor::type_of(cotangent).sizes != wanted.sizes)
    fail("the cotangent for result {} is {}, but that result is {}", result,
         cotangent.is_tensor() ? to_string(Tensor::type_of(cotangent)) : to_string(cotangent.type()),
         to_string(wanted));
  const TensorType& given = Tensor::type_of(cotangent);
  if (given.dtype == wanted.dtype && given.is_contiguous() && alignment_of(cotangent) == 16) return cotangent;
  return copy_as(wanted, Tensor(cotangent), device, report);
}

}  // namespace

BackwardCall::BackwardCall(std::shared_ptr<const Executable> executable, std::span<const Datum> outputs,
                           Device& device)
    : executable_(std::move(executable)), device_(device) {
  for (const Datum& saved : outputs.last(executable_->interface.saved))
    versions_.push_back(version_of(saved_.emplace_back(saved)));
}

std::vector<Datum> BackwardCall::run(std::span<const Datum> cotangents, Report* report) const {
  const std::vector<Type>& wanted = executable_->interface.cotangents;
  if (cotangents.size() != wanted.size())
    fail("got {} cotangents for {} results", cotangents.size(), wanted.size());
  check_devices(cotangents, "cotangent", device_);
  CallMemory memory;
  LeafList leaves(&memory);
  append_leaves(saved_, leaves);
  for (size_t i = 0; i < saved_.size(); ++i)
    if (version_of(saved_[i]) != versions_[i])
      fail(
          "the gradient needs an argument or a result, a {}, that has been written to since the forward call",
          to_string(Tensor::type_of(saved_[i])));
  std::pmr::vector<Datum> seeds(&memory);
  for (size_t i = 0; i < wanted.size(); ++i)
    if (wanted[i].is_tensor())
      seeds.push_back(as_planned(cotangents[i], i, wanted[i].tensor, device_, report));
  append_leaves(seeds, leaves);

  std::vector<Datum> gradients;
  executable_->plans[1]->run(leaves, gradients, memory);
  if (report) report->count(*executable_->plans[1]);
  return gradients;
}

}  // namespace braze::detail
