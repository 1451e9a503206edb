// Calls of functions outside the module, which take one lane at a time.

#include <fmt/core.h>

#include <algorithm>

#include "codegen/cpu/math.h"

namespace braze::detail::cpu::math {
namespace {

/// Calls a function of the module whose result in each lane is what `scalar` writes for that lane of
/// `operands`. If there is a `host`, `scalar` finds it in `%host`.
Reg on_each_lane(const std::string& name, const Regs& operands, const Reg& host,
                 const std::function<Reg(const Regs&)>& scalar) {
  Writer& w = *operands[0].writer;
  RegType type = operands[0].type;
  for (const Reg& operand : operands) type.lanes = std::max(type.lanes, operand.type.lanes);
  Regs vectors;
  std::string parameters = host ? "i64 %host" : "", arguments = host ? host.typed() : "";
  for (size_t i = 0; i < operands.size(); ++i) {
    append_item(parameters,
                vectors.emplace_back(w.named(type.element, fmt::format("%x{}", i), type.lanes)).typed());
    append_item(arguments, fmt::format("#{}", i));
  }
  const auto one_lane = [&](const Reg& lane, const Regs& results) -> Regs {
    if (type.lanes == 1) return {scalar(vectors)};
    Regs values;
    for (const Reg& vector : vectors)
      values.push_back(
          w.pure({type.element}, fmt::format("extractelement {}, {}", vector.typed(), lane.typed())));
    const Reg result = scalar(values);
    return {w.pure(
        type, fmt::format("insertelement {}, {}, {}", results[0].typed(), result.typed(), lane.typed()))};
  };
  const std::string function = fmt::format("{} @{}.{}", type.text(), name, type.suffix());
  w.define(fmt::format("internal {}({})", function, parameters), [&] {
    w.statement("ret " + w.loop("lane", 0, type.lanes, 1, {vectors[0]}, one_lane).carried[0].typed());
  });
  return map(fmt::format("call {}({})", function, arguments), operands);
}

}  // namespace

Reg libm(std::string_view name, const Regs& operands) {
  Writer& w = *operands[0].writer;
  const RegType type{operands[0].type.element};
  const std::string function = fmt::format("{}{}", name, is_single(operands[0]) ? "f" : "");
  const auto call = [&](const Regs& values) { return w.pure(type, w.call(type.text(), function, values)); };
  const bool is_scalar = operands.front().type.lanes == 1 && operands.back().type.lanes == 1;
  return is_scalar ? call(operands) : on_each_lane(function, operands, {}, call);
}

Reg call_host(const Regs& operands) {
  Writer& w = *operands[0].writer;
  const RegType type{operands[1].type.element};
  const auto call = [&](const Regs& values) {
    const Reg memory =
        w.at_entry(Element::ptr, "values", fmt::format("alloca [{} x {}]", values.size(), type.text()));
    const Reg host = w.at_entry(Element::ptr, "call", "inttoptr i64 %host to ptr");
    const Reg run = w.at_entry(Element::ptr, "run", "load ptr, " + host.typed());
    for (size_t i = 0; i < values.size(); ++i)
      w.statement(fmt::format("store {}, {}", values[i].typed(), advance(memory, type.element, i).typed()));
    w.statement(fmt::format("call void {}({}, {})", run.parts[0], host.typed(), memory.typed()));
    return w.instruction(type, fmt::format("load {}, {}", type.text(), memory.typed()));
  };
  return on_each_lane(fmt::format("custom{}", operands.size() - 1), {operands.begin() + 1, operands.end()},
                      operands[0], call);
}

}  // namespace braze::detail::cpu::math
