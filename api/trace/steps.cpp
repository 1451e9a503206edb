#include "api/trace/steps.h"

#include <algorithm>
#include <array>
#include <functional>

namespace braze::detail::api {

void Digest::add(uint64_t number) {
  const std::array words{state_, number};
  state_ = std::hash<std::string_view>()({reinterpret_cast<const char*>(words.data()), sizeof words});
}

void Digest::add(std::string_view text) { add(std::hash<std::string_view>()(text)); }

void Digest::add(const Shape& numbers) {
  add(numbers.size());
  for (const int64_t number : numbers) add(number);
}

uint32_t StepLog::begin(Digest action, std::span<const Expr> operands, Place place) {
  if (!is_listening_) return 0;
  const auto number = static_cast<uint32_t>(steps_.size() + 1);
  uint32_t earliest = number;
  for (const Expr operand : operands) {
    const uint32_t source = operand.is_none() ? number : Access::step_of(operand);
    action.add(number - source);
    earliest = std::min(earliest, source);
  }
  if (!place.file && !steps_.empty()) place = steps_.back().place;
  steps_.push_back({.action = action, .place = place, .earliest = earliest});
  return number;
}

void StepLog::finish(uint32_t number, Digest answer) {
  if (number > 0) steps_[number - 1].answer = answer;
}

}  // namespace braze::detail::api
