#pragma once

#include <functional>
#include <optional>
#include <string>

#include "formats/torch/emitter.h"
#include "formats/torch/python.h"

// Export writes arithmetic on sizes in three notations: Python for guards, `L['x'].size()[0] % 2 == 0`;
// sympy's constructors for sizes, `Mul(Integer(2), Symbol('s0'))`; and sympy's text for ranges, `2*s0`.

namespace braze::detail::torch {

/// What a part of a formula stands for, if it is an argument or a symbol.
using FindVariable = std::function<std::optional<Term>(const Expression&)>;

/// An absent Expression if `text` is malformed.
Expression parse_formula(const std::string& text);

/// Emits the ops that compute `formula`. A part that braze cannot evaluate becomes an error for if it is
/// reached, which quotes `text`.
Term emit_formula(Emitter& emitter, const Expression& formula, const FindVariable& find,
                  const std::string& text);

/// The op for an operator, or for a function of Python, `operator`, `math`, `torch` or sympy, on numbers.
/// Empty if unknown.
std::string size_op(std::string_view name);

}  // namespace braze::detail::torch
