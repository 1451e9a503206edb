
#include "api/c/boundary.h"
#include "runtime/exec/leaves.h"

using namespace braze;
using namespace braze::c_api;

namespace {

std::optional<DType> default_dtype_in(int32_t flags) {
  switch (flags & ~(BRAZE_NO_FUSE | BRAZE_KEEP_FLOAT | BRAZE_ALLOW_TF32 | BRAZE_FLOAT_ATOMICS)) {
    case 0: return std::nullopt;
    case BRAZE_DEFAULT_F64: return DType::f64;
    case BRAZE_DEFAULT_F16: return DType::f16;
    case BRAZE_DEFAULT_BF16: return DType::bf16;
    default: refuse_code("flags", flags);
  }
}

Options options_of(int32_t flags) {
  return {.fuse = !(flags & BRAZE_NO_FUSE),
          .keep_float = (flags & BRAZE_KEEP_FLOAT) != 0,
          .allow_tf32 = (flags & BRAZE_ALLOW_TF32) != 0,
          .float_atomics = (flags & BRAZE_FLOAT_ATOMICS) != 0,
          .default_dtype = default_dtype_in(flags)};
}

/// What a call is given, copied to the stack unless there is much of it.
struct Given {
  Given(int64_t count, braze_value* const* handles, int64_t output_count = 0,
        braze_value* const* output_handles = nullptr) {
    append_values(count, handles, "arguments", arguments);
    const auto all = array_of(output_count, output_handles, "outputs");
    outputs.reserve(all.size());
    for (const braze_value* output : all) outputs.push_back(tensor_of(output, "outputs[i]"));
  }

  detail::CallMemory memory;
  std::pmr::vector<Value> arguments{&memory};
  std::pmr::vector<Tensor> outputs{&memory};
};

const Function& function_of(const braze_function* handle) { return required(handle, "function")->function; }

const Module& model_of(const braze_function* handle) {
  if (!required(handle, "model")->model)
    throw Error("error: this function is not a model; only braze_load gives one");
  return *handle->model;
}

std::vector<std::string> trainable_names(const Module& model) {
  std::vector<std::string> names = model.parameter_names();
  std::erase_if(names, [&](const std::string& name) { return !model.requires_grad(name); });
  return names;
}

std::vector<std::string> names_of(const braze_function* handle, int32_t which) {
  switch (which) {
    case BRAZE_NAMES_INPUTS: return function_of(handle).input_names();
    case BRAZE_NAMES_OUTPUTS: return function_of(handle).output_names();
    case BRAZE_NAMES_PARAMETERS: return model_of(handle).parameter_names();
    case BRAZE_NAMES_BUFFERS: return model_of(handle).buffer_names();
    case BRAZE_NAMES_METHODS: return model_of(handle).method_names();
    case BRAZE_NAMES_TRAINABLE: return trainable_names(model_of(handle));
    default: refuse_code("which", which);
  }
}

braze_function derivative_of(const Function& function, int32_t how, const std::vector<Input>& wrt) {
  const Place nowhere;
  switch (how) {
    case BRAZE_GRAD: return {grad(function, wrt, nowhere)};
    case BRAZE_VALUE_AND_GRAD: return {value_and_grad(function, wrt, nowhere)};
    case BRAZE_VJP: return {vjp(function, wrt, nowhere)};
    case BRAZE_JVP: return {jvp(function, wrt, nowhere)};
    case BRAZE_PULLBACK: return {function, {}, pullback(function, wrt, nowhere)};
    default: refuse_code("how", how);
  }
}

}  // namespace

braze_status braze_load(const char* path, int32_t device, void* stream, int32_t flags,
                        braze_function** model) {
  return create(model, [&] {
    const Module loaded = load(required(path, "path"), device_of(device, stream), options_of(flags));
    return braze_function{loaded, loaded};
  });
}

braze_status braze_parse(const char* text, int32_t flags, braze_function** function) {
  return create(function, [&] { return Function(Graph::parse(required(text, "text")), options_of(flags)); });
}

void braze_function_free(braze_function* function) { delete function; }

braze_status braze_call(const braze_function* function, int64_t count, braze_value* const* arguments,
                        braze_value** result) {
  return create(result, [&] { return function_of(function).call(Given(count, arguments).arguments); });
}

braze_status braze_call_into(const braze_function* function, int64_t count, braze_value* const* arguments,
                             int64_t output_count, braze_value* const* outputs) {
  return guarded([&] {
    const Given given(count, arguments, output_count, outputs);
    function_of(function).call_into(given.outputs, given.arguments);
  });
}

braze_status braze_compile(const braze_function* function, int64_t count, braze_value* const* arguments) {
  return guarded([&] { function_of(function).compile_for(Given(count, arguments).arguments); });
}

braze_status braze_compile_into(const braze_function* function, int64_t count, braze_value* const* arguments,
                                int64_t output_count, braze_value* const* outputs) {
  return guarded([&] {
    const Given given(count, arguments, output_count, outputs);
    function_of(function).compile_for(given.outputs, given.arguments);
  });
}

braze_status braze_names(const braze_function* function, int32_t which, braze_value** names) {
  return create(names, [&] { return Value(names_of(function, which)); });
}

braze_status braze_differentiate(const braze_function* function, int32_t how, int64_t count,
                                 const char* const* wrt, braze_function** derivative) {
  return create(derivative, [&] {
    std::vector<Input> inputs;
    for (const char* name : array_of(count, wrt, "wrt")) inputs.emplace_back(required(name, "wrt[i]"));
    return derivative_of(function_of(function), how, inputs);
  });
}

braze_status braze_call_forward(const braze_function* function, int64_t count, braze_value* const* arguments,
                                braze_value** result, braze_pullback** pullback) {
  if (pullback) *pullback = nullptr;
  return guarded([&] {
    *required(result, "result") = nullptr;
    required(pullback, "pullback");
    if (!required(function, "function")->with_pullback)
      throw Error("error: this function has no pullback; differentiate it with BRAZE_PULLBACK");
    auto [value, backward] = function->with_pullback->call(Given(count, arguments).arguments);
    auto held = std::make_unique<braze_pullback>(braze_pullback{std::move(backward)});
    *result = new braze_value{std::move(value)};
    *pullback = held.release();
  });
}

braze_status braze_call_backward(const braze_pullback* pullback, const braze_value* cotangent,
                                 braze_value** gradients) {
  return create(gradients, [&] {
    return required(pullback, "pullback")->pullback(required(cotangent, "cotangent")->value);
  });
}

void braze_pullback_free(braze_pullback* pullback) { delete pullback; }

braze_status braze_model_get(const braze_function* model, const char* name, braze_value** tensor) {
  return create(tensor, [&] { return Value(model_of(model).get(required(name, "name"))); });
}

braze_status braze_model_set(const braze_function* model, const char* name, const braze_value* tensor) {
  return guarded([&] { model_of(model).set(required(name, "name"), tensor_of(tensor, "tensor")); });
}

braze_status braze_model_save_state(const braze_function* model, const char* path) {
  return guarded([&] { model_of(model).save_state(required(path, "path")); });
}

braze_status braze_model_load_state(const braze_function* model, const char* path) {
  return guarded([&] { model_of(model).load_state(required(path, "path")); });
}

braze_status braze_model_load_state_shards(const braze_function* model, int64_t count,
                                           const char* const* paths, int32_t flags) {
  return guarded([&] {
    if (flags & ~BRAZE_ALLOW_MISSING) refuse_code("flags", flags);
    std::vector<std::string> shards;
    for (const char* path : array_of(count, paths, "paths")) shards.emplace_back(required(path, "paths[i]"));
    model_of(model).load_state_shards(shards, {.allow_missing = flags == BRAZE_ALLOW_MISSING});
  });
}

braze_status braze_model_train(const braze_function* model, int32_t training) {
  return guarded([&] { model_of(model).train(training != 0); });
}

braze_status braze_model_method(const braze_function* model, const char* name, braze_function** method) {
  return create(method, [&] { return model_of(model).method(required(name, "name")); });
}
