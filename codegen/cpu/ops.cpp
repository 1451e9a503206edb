#include "codegen/cpu/ops.h"

#include <algorithm>
#include <cmath>

#include "codegen/cpu/arithmetic.h"
#include "codegen/cpu/math.h"
#include "codegen/templates.h"
#include "ir/base/error.h"

namespace braze::detail::cpu {
namespace {

Reg resize(const Reg& x, Element to, bool is_signed) {
  return convert(bits_of(to) < bits_of(x.type.element) ? "trunc" : is_signed ? "sext" : "zext", x, to);
}

Reg from_half(const Reg& x, DType half) {
  if (half == DType::f16 && x.writer->processor().converts_f16()) {
    return convert("fpext", convert("bitcast", x, Element::f16), Element::f32);
  }
  const Reg word = convert("zext", x, Element::i32);
  if (half == DType::bf16) return convert("bitcast", word << 16, Element::f32);
  const Reg magnitude = word & 0x7fff;
  const Reg subnormal = convert("sitofp", magnitude, Element::f32) * 0x1p-24;
  const Reg normal = (magnitude << 13) + ((127 - 15) << 23);
  const Reg result = select(magnitude < 0x400, convert("bitcast", subnormal, Element::i32),
                            select(magnitude < 0x7c00, normal, normal | 0x7f800000));
  return convert("bitcast", result | ((word & 0x8000) << 16), Element::f32);
}

/// `word` with as much added as makes dropping its lowest `count` bits round to nearest, and ties to even.
Reg biased(const Reg& word, int count) {
  return word + ((1 << (count - 1)) - 1) + (shift_right_unsigned(word, count) & 1);
}

/// How much of a float's lower half is known to be zero.
enum class Low : uint8_t { unknown, zero_in_nans, zero };

/// Processors pass on an operand's NaN or make their own, whose lower half is zero.
Low low_half(const Nest& nest, int i, int depth = 4) {
  using enum Pointwise;
  const Instr& instr = nest.body[i];
  if (instr.code == Code::constant && !std::isnan(instr.value.to_double())) {
    const double value = instr.value.to(DType::f32).to_double();
    return instr.value.to(DType::bf16).to_double() == value ? Low::zero : Low::zero_in_nans;
  }
  if (instr.code != Code::apply || depth == 0) return Low::unknown;
  if (instr.op == cast) return nest.body[instr.operands[0]].dtype == DType::bf16 ? Low::zero : Low::unknown;
  const bool chooses = instr.op == neg || instr.op == abs || instr.op == relu || instr.op == where;
  if (!chooses && instr.op != add && instr.op != sub && instr.op != mul && instr.op != div)
    return Low::unknown;
  Low least = chooses ? Low::zero : Low::zero_in_nans;
  for (const int operand : instr.operands) {
    if (nest.body[operand].dtype == DType::f32) least = std::min(least, low_half(nest, operand, depth - 1));
  }
  return least;
}

Reg to_bf16(const Reg& x, Low low) {
  Reg word = convert("bitcast", x, Element::i32);
  if (low != Low::zero) word = biased(word, 16);
  // The bias could carry a NaN into the infinities.
  if (low == Low::unknown) word = select(is_nan(x), 0x7fc00000, word);
  return convert("trunc", shift_right_unsigned(word, 16), Element::i16);
}

Reg to_half(const Reg& x, DType half) {
  if (half == DType::f16 && x.writer->processor().converts_f16()) {
    return convert("bitcast", convert("fptrunc", x, Element::f16), Element::i16);
  }
  if (half == DType::bf16) return to_bf16(x, Low::unknown);
  const Reg word = convert("bitcast", x, Element::i32), a = math::abs(x);
  // Floats just above 1/2 are spaced as subnormal halves are, so the sum does the rounding.
  const Reg subnormal = convert("bitcast", a + 0.5, Element::i32) - (126 << 23);
  const Reg normal = shift_right_unsigned(
      biased(convert("bitcast", math::at_most(a, 65536), Element::i32) - ((127 - 15) << 23), 13), 13);
  const Reg magnitude = select(is_nan(x), 0x7e00, select(a < 0x1p-14, subnormal, normal));
  return convert("trunc", magnitude | ((word >> 16) & 0x8000), Element::i16);
}

Reg cast(const Reg& x, DType from, DType to) {
  if (from == to) return x;
  if (is_half(from)) return cast(from_half(x, from), DType::f32, to);
  if (is_half(to)) return to_half(cast(x, from, DType::f32), to);
  if (to == DType::boolean) return x != 0;
  const Element element = element_of(to);
  if (!is_floating(from)) {
    if (!is_floating(to)) return resize(x, element, !is_unsigned(from));
    if (from == DType::boolean) return select(x, x.writer->constant(element, 1), 0);
    return convert(is_unsigned(from) ? "uitofp" : "sitofp", x, element);
  }
  if (is_floating(to)) return convert(to == DType::f64 ? "fpext" : "fptrunc", x, element);
  const DType through = to == DType::i64 || to == DType::u8 ? DType::i64 : DType::i32;
  const Reg fits = math::abs(x) < -lowest(through).to_double();
  return resize(select(fits, convert("fptosi", x, element_of(through)), lowest(through).to_int()), element,
                true);
}

}  // namespace

Element element_of(DType dtype) {
  switch (dtype) {
    case DType::boolean: return Element::i1;
    case DType::u8:
    case DType::i8: return Element::i8;
    case DType::i16:
    case DType::f16:
    case DType::bf16: return Element::i16;
    case DType::i32: return Element::i32;
    case DType::i64: return Element::i64;
    case DType::f32: return Element::f32;
    case DType::f64: return Element::f64;
  }
  bug("unknown dtype");
}

Element stored_element_of(DType dtype) { return dtype == DType::boolean ? Element::i8 : element_of(dtype); }

Reg constant(Writer& writer, DType dtype, const Scalar& value) {
  if (!is_half(dtype)) return writer.constant(element_of(dtype), value.to(dtype));
  int16_t bits = 0;
  value.to(dtype).store(dtype, &bits);
  return writer.constant(Element::i16, bits);
}

Reg apply(const Nest& nest, int i, const Regs& operands) {
  const Instr& instr = nest.body[i];
  const DType from = nest.body[instr.operands.back()].dtype;
  if (instr.op == Pointwise::cast && from == DType::f32 && instr.dtype == DType::bf16 &&
      operands[0].writer->processor().isa != Isa::generic)
    return to_bf16(operands[0], low_half(nest, instr.operands[0]));
  return apply(instr.op, from, instr.dtype, operands);
}

Reg apply(Pointwise op, DType from, DType to, const Regs& operands) {
  using In = Templates::In;
  In a = operands.front(), b = operands.back();
  if (op == Pointwise::cast) return cast(a, from, to);
  if (from == DType::f64 && templates(op).calls_libm_for_f64) return math::libm(row(op).stem(), operands);
  const Templates::Cpu code = templates(op).cpu;
  if (const auto* write = std::get_if<Reg (*)(In)>(&code)) return (*write)(a);
  if (const auto* write = std::get_if<Reg (*)(In, In)>(&code)) return (*write)(a, b);
  if (const auto* write = std::get_if<Reg (*)(In, In, In)>(&code)) return (*write)(a, operands[1], b);
  if (const auto* write = std::get_if<Reg (*)(In, DType)>(&code)) return (*write)(a, from);
  if (const auto* write = std::get_if<Reg (*)(In, In, DType)>(&code)) return (*write)(a, b, from);
  bug("{} has no CPU code", row(op).name);
}

}  // namespace braze::detail::cpu
