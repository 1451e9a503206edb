#pragma once

#include "codegen/cpu/writer.h"
#include "ir/base/dtype.h"

// The pointwise primitives that take more than one instruction, or depend on their dtype's sign. Elementary
// functions are in math.h.

namespace braze::detail::cpu {

inline bool is_unsigned(DType dtype) { return dtype == DType::u8 || dtype == DType::boolean; }

Reg is_nan(const Reg& x);
Reg shift_right_unsigned(const Reg& x, int count);

Reg less(const Reg& a, const Reg& b, DType dtype);
Reg less_or_equal(const Reg& a, const Reg& b, DType dtype);
Reg magnitude(const Reg& x, DType dtype);
Reg rectify(const Reg& x, DType dtype);
Reg greatest(const Reg& a, const Reg& b, DType dtype);
Reg least(const Reg& a, const Reg& b, DType dtype);
Reg integer_quotient(const Reg& a, const Reg& b, DType dtype);
Reg truncated_remainder(const Reg& a, const Reg& b, DType dtype);
Reg power(const Reg& base, const Reg& exponent, DType dtype);
Reg philox(const Reg& key, const Reg& position);

}  // namespace braze::detail::cpu
