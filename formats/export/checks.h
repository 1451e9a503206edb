#pragma once

#include <map>
#include <string>
#include <vector>

#include "formats/export/arguments.h"
#include "formats/torch/emitter.h"

namespace braze::detail::torch {

/// Emits the checks of what an exported program assumed of its dynamic sizes, as PyTorch makes them before a
/// call: sizes follow their formulas, each is within its range, and the program's guards hold. An assumption
/// that braze cannot evaluate is an error at every call.
class SizeChecks {
 public:
  explicit SizeChecks(Emitter& emitter) : emitter_(emitter) {}

  /// `formula` is sympy's: `Mul(Integer(2), Symbol('s0'))`. `what` names the size in errors.
  void add_size(const Term& size, const std::string& formula, const std::string& what);
  /// After the last add_size. `inputs` are the program's flattened arguments.
  void check(const Json& program, const ArgumentTree& arguments, const std::vector<SsaValue*>& inputs);

 private:
  struct Size {
    Term value;
    std::string what;
  };
  /// A size that is not the first to tell its symbols' values.
  struct Dependent {
    Size size;
    std::string formula, rule;
  };

  std::optional<Term> symbol(const Expression& expression) const;
  bool has_symbols_of(const Expression& formula) const;
  void check_range(const Size& size, const Json& range);

  Emitter& emitter_;
  std::map<std::string, Size> symbols_;
  std::vector<Dependent> dependents_;
};

/// The op for an operator, or for a function of Python, `operator`, `math`, `torch` or sympy, on numbers.
/// Empty if unknown.
std::string size_op(std::string_view name);

}  // namespace braze::detail::torch
