#pragma once

#include <braze/autodiff.h>
#include <braze/c_api.h>
#include <braze/module.h>

#include <optional>
#include <span>

#include "ir/base/error.h"

// What every function of the C API does on the way in and out.

struct braze_value {
  braze::Value value;
};

struct braze_function {
  braze::Function function;
  std::optional<braze::Module> model;
  std::optional<braze::WithPullback> with_pullback;
};

struct braze_pullback {
  braze::Pullback pullback;
};

namespace braze::c_api {

/// Keeps the message of the exception that is being handled, and gives its code.
braze_status record_failure() noexcept;

template <class Body>
braze_status guarded(Body body) noexcept {
  try {
    body();
    return BRAZE_OK;
  } catch (...) {
    return record_failure();
  }
}

/// `pointer`, or an Error that names the parameter if it is null.
template <class T>
T* required(T* pointer, const char* name) {
  if (!pointer) detail::fail("'{}' is a null pointer", name);
  return pointer;
}

/// Gives the caller a new handle to what `make` returns.
template <class Handle, class Make>
braze_status create(Handle** result, Make make) noexcept {
  return guarded([&] {
    *required(result, "result") = nullptr;
    *result = new Handle{make()};
  });
}

template <class T>
std::span<T> array_of(int64_t count, T* first, const char* name) {
  if (count < 0) detail::fail("'{}' has a negative length", name);
  return {count > 0 ? required(first, name) : first, static_cast<size_t>(count)};
}

template <class Vector>
void append_values(int64_t count, braze_value* const* handles, const char* name, Vector& values) {
  const auto given = array_of(count, handles, name);
  values.reserve(given.size());
  for (const braze_value* handle : given) {
    if (!handle) detail::fail("'{}[{}]' is a null pointer", name, values.size());
    values.push_back(handle->value);
  }
}

[[noreturn]] void refuse_code(const char* name, int32_t code);
const Tensor& tensor_of(const braze_value* handle, const char* name);
Device device_of(int32_t device, void* stream);

}  // namespace braze::c_api
