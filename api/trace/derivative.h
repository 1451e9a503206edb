#pragma once

#include <braze/autodiff.h>

#include "api/trace/traced.h"

namespace braze::detail::api {

/// A function that differentiates another by some of its arguments, or of its module's tensors.
class Differentiating : public Wrapper {
 public:
  /// Throws an Error unless `wrt` names some inputs or members of `base`, each once.
  Differentiating(const Function& base, const std::vector<Input>& wrt, Place place);

 protected:
  /// Throws an Error unless every leaf of `value` is a floating tensor.
  void require_floating(const Input& variable, const Datum& value) const;

  std::vector<Input> variables_;  ///< Each has its name, and an argument has its position too.
};

}  // namespace braze::detail::api
