#include "codegen/cpu/body.h"

#include <algorithm>

#include "codegen/cpu/math.h"
#include "codegen/cpu/ops.h"
#include "ir/base/error.h"

namespace braze::detail::cpu {
namespace {

/// Short, and safe in a comment.
std::string printable(std::string_view name) {
  std::string text(name.substr(0, 60));
  std::replace_if(text.begin(), text.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
  return text;
}

std::string_view stem_of(const Instr& instr) {
  switch (instr.code) {
    case Code::constant: return "constant";
    case Code::scalar: return "scalar";
    case Code::index: return "index";
    case Code::within: return "within";
    case Code::load: return "load";
    case Code::apply: return row(instr.op).stem();
    case Code::fault: return "fault";
    case Code::reduce: return "reduce";
    case Code::scan: return "scan";
    case Code::store: return "store";
  }
  bug("unknown instruction");
}

}  // namespace

BodyWriter::BodyWriter(const Kernel& kernel, Writer& writer, Accessor& access)
    : kernel_(kernel),
      w_(writer),
      access_(access),
      varying_(varying_axes(kernel)),
      values_(kernel.body.size()) {
  if (kernel.has(Code::fault)) {
    fault_slot_ = w_.at_entry(Element::ptr, "fault", "alloca i32");
    store(fault_slot_, w_.constant(Element::i32, 0));
  }
}

void BodyWriter::inside(int axis, const Reg& index, const std::function<void()>& write) {
  Regs outside = values_;
  open_axes_ |= uint64_t{1} << axis;
  access_.indices[axis] = index;
  write();
  access_.indices[axis] = {};
  open_axes_ &= ~(uint64_t{1} << axis);
  values_ = std::move(outside);
}

bool BodyWriter::ready(int i) const {
  const Instr& instr = kernel_.body[i];
  bool is_ready = instr.code != Code::store && instr.code != Code::reduce && instr.code != Code::scan &&
                  (varying_[i] & ~open_axes_) == 0;
  for_each_use(instr, [&](int used) { is_ready = is_ready && values_[used]; });
  return is_ready;
}

void BodyWriter::describe(int i) {
  const Instr& instr = kernel_.body[i];
  w_.name_after(stem_of(instr));
  if (instr.code == Code::constant || instr.code == Code::scalar) return;
  const std::string name = printable(instr.is_access() ? kernel_.buffers[instr.slot].name : instr.name);
  w_.comment(fmt::format("v{}: {}{}{}", i, stem_of(instr), name.empty() ? "" : " %", name));
}

void BodyWriter::compute(const std::vector<int>& instructions) {
  for (const int i : instructions) {
    if (values_[i]) continue;
    if (ready(i)) {
      describe(i);
      values_[i] = evaluate(i);
    } else if (kernel_.body[i].is_access()) {
      w_.name_after("at");
      access_.address(i);
    }
  }
}

void BodyWriter::run(const std::vector<int>& instructions) {
  compute(instructions);
  for (const int i : instructions) {
    const Instr& instr = kernel_.body[i];
    if (instr.code != Code::store) continue;
    describe(i);
    access_.store(i, values_[instr.operands[0]], mask_of(instr), shift(i));
  }
}

Reg BodyWriter::evaluate(int i) {
  const Instr& instr = kernel_.body[i];
  switch (instr.code) {
    case Code::constant: return constant(w_, instr.dtype, instr.value);
    case Code::scalar: return access_.scalar(instr.slot);
    case Code::index: return convert("sext", access_.position(i, shift(i)), Element::i64);
    case Code::within: {
      const Reg at = access_.position(i, shift(i));
      const Reg limit = access_.parameter(fmt::format("v{}.limit", i), [i](const Kernel& k) {
        return std::max<int64_t>(k.body[i].limit, 0);
      });
      return map("icmp ult #0, $1", {at, convert("trunc", limit, at.type.element)}, Element::i1);
    }
    case Code::load: return access_.load(i, mask_of(instr), shift(i));
    case Code::apply: {
      Regs operands;
      for (const int operand : instr.operands) operands.push_back(values_[operand]);
      if (instr.op == Pointwise::custom) return math::call_host(operands);
      return apply(kernel_, i, operands);
    }
    case Code::fault: return fault(instr);
    case Code::reduce:
    case Code::scan:
    case Code::store: break;
  }
  bug("a {} is not computed in place", stem_of(instr));
}

// Keeping the lowest code makes the reported fault independent of how points are dealt to threads.
Reg BodyWriter::fault(const Instr& instr) {
  Reg condition = values_[instr.operands[0]];
  if (instr.mask >= 0) condition = condition & mask_of(instr);
  Reg raised = any(condition.type.lanes == 1 ? condition : access_.active(condition));
  w_.branch(raised, [&] {
    const Reg code = access_.scalar(instr.slot), earlier = load(fault_slot_, {Element::i32});
    store(fault_slot_, select((earlier == 0) | (code < earlier), code, earlier));
  });
  return raised;
}

Reg BodyWriter::fault_code() {
  return fault_slot_ ? load(fault_slot_, {Element::i32}) : w_.constant(Element::i32, 0);
}

}  // namespace braze::detail::cpu
