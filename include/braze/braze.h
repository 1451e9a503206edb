#pragma once

// Everything but braze/testing.h, and the headers that need another library: braze/dlpack.h and
// braze/eigen.h. docs/api.md is the manual.

#include <braze/autodiff.h>
#include <braze/call.h>
#include <braze/custom.h>
#include <braze/jit.h>
#include <braze/module.h>
#include <braze/ops.h>
#include <braze/rewriter.h>
#include <braze/runtime.h>
#include <braze/tensor_files.h>
