#pragma once

#include <string_view>

#include "api/trace/steps.h"

// Tensors with data, in code that is being traced. That code runs once, so it may touch the elements only of
// a tensor that it has just made, as it would those of any local array, and only until it gives that to an
// op.

namespace braze::detail::api {

/// Notes that `tensor` has just been made, and gives it back.
Tensor note_made(Tensor tensor);
/// Notes that `tensor` has just been wrapped around memory that an owner keeps alive, which may be new in
/// each trace, and gives it back. Wrapped memory never counts as made: whoever lent it may write to it later.
Tensor note_owned(Tensor tensor);

/// Throws an Error that names `action` if this thread is tracing, and may not touch the elements of `tensor`.
void check_data_access(const Tensor& tensor, std::string_view action);

/// Notes that traced code gives `tensor` to an op. The digest is the same in a later trace if the code gives
/// the same view of the same memory, or of memory that it has made with the same contents.
Digest note_captured(const Tensor& tensor);

}  // namespace braze::detail::api
