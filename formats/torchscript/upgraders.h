#pragma once

#include <string>

#include "formats/torch/emitter.h"

namespace braze::detail::torch {

/// Changes the arguments of a call in a TorchScript file of `version`, so that today's op does what the op
/// did then. These are the ops that PyTorch upgrades when it loads a file:
///
///   up to 3   `div` of integers truncates
///   up to 4   `full` without a dtype is floating
///   up to 7   `linspace` has 100 steps by default, and up to 8 `logspace` too
///
/// Its other upgraders, for `gelu` and for `div` with a rounding mode, only fill in today's defaults.
void upgrade_call(Emitter& emitter, int version, const std::string& kind, Call& call);

}  // namespace braze::detail::torch
