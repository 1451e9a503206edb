#include <braze/c_api.h>
#include <dlpack/dlpack.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(int holds, const char* text, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: failed: %s\nlast error: %s\n", __FILE__, line, text, braze_last_error());
  exit(1);
}

#define CHECK(condition) check(condition, #condition, __LINE__)
#define OK(call) CHECK((call) == BRAZE_OK)
#define REFUSED(call, words) CHECK((call) == BRAZE_ERROR && strstr(braze_last_error(), words))

/* Handles that the end of main frees. */
static braze_value* values[200];
static braze_function* functions[20];
static int value_count, function_count;

static braze_value** new_value(void) {
  CHECK(value_count < 200);
  return &values[value_count++];
}

static braze_function** new_function(void) {
  CHECK(function_count < 20);
  return &functions[function_count++];
}

static braze_function* parsed(const char* text) {
  braze_function** function = new_function();
  OK(braze_parse(text, 0, function));
  return *function;
}

static braze_function* derived(const braze_function* function, int32_t how, const char* name) {
  braze_function** derivative = new_function();
  OK(braze_differentiate(function, how, 1, &name, derivative));
  return *derivative;
}

static braze_value* vector(double* data, int64_t size) {
  braze_value** tensor = new_value();
  OK(braze_tensor_wrap(data, BRAZE_F64, 1, &size, NULL, BRAZE_CPU, NULL, tensor));
  return *tensor;
}

static braze_value* call(const braze_function* function, int64_t count, braze_value* const* arguments) {
  braze_value** result = new_value();
  OK(braze_call(function, count, arguments, result));
  return *result;
}

static braze_value* item(const braze_value* sequence, int64_t index) {
  braze_value** result = new_value();
  OK(braze_value_item(sequence, index, result));
  return *result;
}

static braze_value* names(const braze_function* function, int32_t which) {
  braze_value** result = new_value();
  OK(braze_names(function, which, result));
  return *result;
}

static double number(const braze_value* value) {
  double result = 0;
  OK(braze_value_to_float(value, &result));
  return result;
}

static int is_string(const braze_value* value, const char* expected) {
  const char* text = NULL;
  OK(braze_value_to_string(value, &text));
  return strcmp(text, expected) == 0;
}

static int is_pair(const braze_value* tensor, double first, double second) {
  static double host[2];
  OK(braze_tensor_copy(vector(host, 2), tensor));
  return host[0] == first && host[1] == second;
}

static const char* const product = "graph(%x, %y):\n  %r = aten::mul(%x, %y)\n  return (%r)";
static const char* const sum_of_cubes =
    "graph(%x):\n  %s = aten::mul(%x, %x)\n  %c = aten::mul(%s, %x)\n  %r = aten::sum(%c)\n  return (%r)";

static void runs_on_column_major_memory(void) {
  const float matrix[] = {1, 4, 2, 5, 3, 6};
  float out[6] = {0};
  const int64_t sizes[] = {2, 3}, strides[] = {1, 2};
  int64_t rank = 0, seen_sizes[2], seen_strides[2];
  int32_t dtype = 0, device = 0;
  void* data = NULL;
  braze_value **x = new_value(), **y = new_value(), **output = new_value();
  braze_function* multiply = parsed(product);

  OK(braze_tensor_wrap_const(matrix, BRAZE_F32, 2, sizes, strides, BRAZE_CPU, NULL, x));
  OK(braze_value_float(10, y));
  OK(braze_tensor_wrap(out, BRAZE_F32, 2, sizes, NULL, BRAZE_CPU, NULL, output));
  OK(braze_compile(multiply, 2, x));
  OK(braze_compile_into(multiply, 2, x, 1, output));
  CHECK(out[0] == 0);
  OK(braze_call_into(multiply, 2, x, 1, output));
  for (int i = 0; i < 6; ++i) CHECK(out[i] == 10 * (i + 1));

  OK(braze_tensor_describe(*x, &dtype, &rank, &device, &data));
  CHECK(dtype == BRAZE_F32 && rank == 2 && device == BRAZE_CPU && data == matrix);
  OK(braze_tensor_shape(*x, 2, seen_sizes, seen_strides));
  CHECK(!memcmp(seen_sizes, sizes, sizeof sizes) && !memcmp(seen_strides, strides, sizeof strides));
  REFUSED(braze_tensor_shape(*x, 1, seen_sizes, NULL), "room for 1");
  REFUSED(braze_tensor_copy(*x, *output), "read-only");
  CHECK(is_string(item(names(multiply, BRAZE_NAMES_INPUTS), 1), "y"));
}

static void passes_every_kind_of_value(void) {
  static double data[] = {1, 2};
  braze_value** first = new_value();
  OK(braze_value_none(first));
  OK(braze_value_bool(7, new_value()));
  OK(braze_value_int(INT64_MAX, new_value()));
  OK(braze_value_float(0.5, new_value()));
  OK(braze_value_string("text", new_value()));
  vector(data, 2);
  OK(braze_value_list(1, first + 5, new_value()));
  OK(braze_value_tuple(2, first + 1, new_value()));

  braze_value* result = call(
      parsed("graph(%a, %b, %c, %d, %e, %f, %g, %h): return (%a, %b, %c, %d, %e, %f, %g, %h)"), 8, first);
  int64_t length = 0, integer = 0;
  OK(braze_value_length(result, &length));
  CHECK(length == 8);
  for (int32_t i = 0, kind = -1; i < length; ++i) {
    OK(braze_value_kind(item(result, i), &kind));
    CHECK(kind == i);
  }
  OK(braze_value_to_int(item(result, 2), &integer));
  CHECK(integer == INT64_MAX && number(item(result, 1)) == 1 && number(item(result, 3)) == 0.5);
  CHECK(is_string(item(result, 4), "text") && is_pair(item(item(result, 6), 0), 1, 2));
  REFUSED(braze_value_item(result, 8, new_value()), "no item 8");
  REFUSED(braze_value_to_int(item(result, 4), &integer), "error: ");
}

static void differentiates(void) {
  static double x[] = {1, 2}, direction[] = {1, 10}, two = 2;
  braze_value* arguments[] = {vector(x, 2), vector(direction, 2)};
  braze_function *cubes = parsed(sum_of_cubes), *gradient = derived(cubes, BRAZE_GRAD, "x");
  CHECK(is_pair(call(gradient, 1, arguments), 3, 12));
  CHECK(is_pair(item(call(derived(gradient, BRAZE_JVP, "x"), 2, arguments), 1), 6, 120));

  braze_value* both = call(derived(cubes, BRAZE_VALUE_AND_GRAD, "x"), 1, arguments);
  CHECK(number(item(both, 0)) == 9 && is_pair(item(both, 1), 3, 12));

  braze_value** cotangent = new_value();
  OK(braze_tensor_wrap(&two, BRAZE_F64, 0, NULL, NULL, BRAZE_CPU, NULL, cotangent));
  arguments[1] = *cotangent;
  CHECK(is_pair(item(call(derived(cubes, BRAZE_VJP, "x"), 2, arguments), 1), 6, 24));

  braze_value **result = new_value(), **gradients = new_value();
  braze_pullback* pullback = NULL;
  REFUSED(braze_call_forward(cubes, 1, arguments, result, &pullback), "BRAZE_PULLBACK");
  OK(braze_call_forward(derived(cubes, BRAZE_PULLBACK, "x"), 1, arguments, result, &pullback));
  REFUSED(braze_call_backward(pullback, NULL, gradients), "'cotangent'");
  OK(braze_call_backward(pullback, *cotangent, gradients));
  CHECK(number(*result) == 9 && is_pair(*gradients, 6, 24));
  braze_pullback_free(pullback);
}

static int deletions;
static void count_deletion(DLManagedTensor* managed) { deletions += managed != NULL; }

static void shares_memory_through_dlpack(void) {
  double data[] = {3, 4};
  int64_t size = 2;
  DLManagedTensor given = {{data, {kDLCPU, 0}, 1, {kDLFloat, 64, 1}, &size, NULL, 0}, NULL, count_deletion};
  DLManagedTensor* taken = NULL;
  braze_value* tensor = NULL;
  OK(braze_tensor_from_dlpack(&given, NULL, &tensor));
  CHECK(is_pair(tensor, 3, 4));
  OK(braze_tensor_to_dlpack(tensor, &taken));
  braze_value_free(tensor);
  CHECK(deletions == 0 && (char*)taken->dl_tensor.data + taken->dl_tensor.byte_offset == (char*)data);
  taken->deleter(taken);
  CHECK(deletions == 1);

  given.dl_tensor.dtype.lanes = 4;
  REFUSED(braze_tensor_from_dlpack(&given, NULL, &tensor), "error: ");
  CHECK(deletions == 1 && tensor == NULL);
}

static void keeps_memory_read_only_through_dlpack(void) {
  static const double data[] = {3, 4};
  static double other[] = {5, 6};
  const int64_t size = 2;
  struct DLManagedTensorVersioned* managed = NULL;
  braze_value **wrapped = new_value(), **shared = new_value();
  OK(braze_tensor_wrap_const(data, BRAZE_F64, 1, &size, NULL, BRAZE_CPU, NULL, wrapped));
  OK(braze_tensor_to_dlpack_versioned(*wrapped, &managed));
  OK(braze_tensor_from_dlpack_versioned(managed, NULL, shared));
  CHECK(is_pair(*shared, 3, 4));
  REFUSED(braze_tensor_copy(*shared, vector(other, 2)), "read-only");
}

static void loads_shards_and_sets_modes(void) {
  const char* shards[] = {FIXTURES "/models/fixtures/state/tuned-1.safetensors",
                          FIXTURES "/models/fixtures/state/tuned-2.safetensors"};
  const char* path = FIXTURES "/models/fixtures/state/network.traced.pt";
  braze_function** model = new_function();
  braze_value **all = new_value(), **trainable = new_value();
  int64_t count = 0, trained = 0;
  REFUSED(braze_load(path, BRAZE_CPU, NULL, BRAZE_DEFAULT_F64 + BRAZE_DEFAULT_F16, new_function()), "flags");
  OK(braze_load(path, BRAZE_CPU, NULL, BRAZE_DEFAULT_F64, model));
  REFUSED(braze_model_load_state(*model, shards[0]), "there is no entry for");
  OK(braze_model_load_state_shards(*model, 1, shards, BRAZE_ALLOW_MISSING));
  OK(braze_model_load_state_shards(*model, 2, shards, BRAZE_ALLOW_MISSING));
  OK(braze_model_load_state(*model, FIXTURES "/models/fixtures/state/tuned.safetensors.index.json"));
  OK(braze_model_train(*model, 0));
  REFUSED(braze_model_train(*model, 1), "traced in evaluation mode");
  OK(braze_names(*model, BRAZE_NAMES_PARAMETERS, all));
  OK(braze_names(*model, BRAZE_NAMES_TRAINABLE, trainable));
  OK(braze_value_length(*all, &count));
  OK(braze_value_length(*trainable, &trained));
  CHECK(count == 5 && trained == 4);
}

static void keeps_the_state_of_a_model(void) {
  static double x[] = {2, 3}, other[] = {5, 7};
  braze_value *argument = vector(x, 2), **weight = new_value();
  braze_function **model = new_function(), **forward = new_function();
  OK(braze_load(FIXTURES "/c_api/scale.braze", BRAZE_CPU, NULL, 0, model));
  CHECK(is_string(item(names(*model, BRAZE_NAMES_PARAMETERS), 0), "weight"));
  CHECK(number(call(*model, 1, &argument)) == 2 * 10 + 3 * 100);
  CHECK(is_pair(call(derived(*model, BRAZE_GRAD, "weight"), 1, &argument), 2, 3));

  OK(braze_model_save_state(*model, "state.safetensors"));
  OK(braze_model_set(*model, "weight", vector(other, 2)));
  OK(braze_model_method(*model, "forward", forward));
  CHECK(number(call(*forward, 1, &argument)) == 2 * 5 + 3 * 7);
  OK(braze_model_load_state(*model, "state.safetensors"));
  OK(braze_model_get(*model, "weight", weight));
  CHECK(is_pair(*weight, 10, 100));
  remove("state.safetensors");

  REFUSED(braze_model_get(*model, "wieght", new_value()), "wieght");
  REFUSED(braze_model_set(*model, "weight", vector(other, 1)), "error: ");
  REFUSED(braze_model_get(*forward, "weight", new_value()), "not a model");
}

static void reports_mistakes(void) {
  static double data[3];
  const int64_t three = 3, negative = -1, huge[] = {10000000, 10000000};
  const char* name = "z";
  braze_function *multiply = parsed(product), *function = multiply;
  braze_value *arguments[] = {vector(data, 2), vector(data, 3), NULL}, *value = arguments[0];

  REFUSED(braze_parse("graph(%x):\n  return (%y)", 0, &function), ":2:11: error: %y is not defined");
  CHECK(function == NULL);
  REFUSED(braze_call(multiply, 2, arguments, &value), "cannot broadcast");
  CHECK(value == NULL);
  REFUSED(braze_load("absent.ir", BRAZE_CPU, NULL, 0, &function), "absent.ir: error: cannot read");
  REFUSED(braze_parse(product, 64, &function), "'flags'");
  REFUSED(braze_parse(NULL, 0, &function), "'text' is a null pointer");
  REFUSED(braze_parse(product, 0, NULL), "null pointer");
  REFUSED(braze_call(NULL, 0, NULL, &value), "'function' is a null pointer");
  REFUSED(braze_call(multiply, 2, NULL, &value), "'arguments' is a null pointer");
  REFUSED(braze_call(multiply, 2, arguments + 1, &value), "'arguments[1]' is a null pointer");
  REFUSED(braze_call(multiply, -1, arguments, &value), "negative length");
  REFUSED(braze_call(multiply, 1, arguments, &value), "error: ");
  REFUSED(braze_differentiate(multiply, BRAZE_GRAD, 1, &name, &function), "z is neither");
  REFUSED(braze_differentiate(multiply, 9, 0, NULL, &function), "'how'");
  REFUSED(braze_names(multiply, 9, &value), "'which'");
  REFUSED(braze_tensor_wrap(data, 10, 1, &three, NULL, BRAZE_CPU, NULL, &value), "'dtype'");
  REFUSED(braze_tensor_wrap(data, BRAZE_F64, 1, &three, NULL, -2, NULL, &value), "'device'");
  REFUSED(braze_tensor_wrap(data, BRAZE_F64, 1, &negative, NULL, BRAZE_CPU, NULL, &value), "negative");
  REFUSED(braze_tensor_wrap(data, BRAZE_F64, 1, &three, &negative, BRAZE_CPU, NULL, &value), "negative");
  REFUSED(braze_tensor_wrap(NULL, BRAZE_F64, 1, &three, NULL, BRAZE_CPU, NULL, &value), "null");
  REFUSED(braze_tensor_zeros(BRAZE_F64, 2, huge, BRAZE_CPU, NULL, &value), "out of memory");
  REFUSED(braze_synchronize(99, NULL), "error: ");

  braze_value* nested = NULL;
  OK(braze_value_none(&nested));
  for (int depth = 0; nested; ++depth) {
    CHECK((braze_value_list(1, &nested, &value) == BRAZE_OK) == (depth < 200));
    braze_value_free(nested);
    nested = value;
  }
}

/* 77 tells CTest that the test was skipped. A failed check ends the program with 1. */
static int exit_status;

static void runs_on_a_gpu(void) {
  static double x[] = {1, 2};
  const int64_t size = 2;
  int32_t device = BRAZE_CPU;
  braze_value **there = new_value(), **result = new_value();
  braze_value* host = vector(x, 2);
  if (braze_tensor_zeros(BRAZE_F64, 1, &size, 0, NULL, there) || braze_tensor_copy(*there, host) ||
      braze_call(derived(parsed(sum_of_cubes), BRAZE_GRAD, "x"), 1, there, result)) {
    CHECK(strstr(braze_last_error(), "NVRTC") != NULL);
    puts("SKIPPED: there is no NVRTC");
    exit_status = 77;
    return;
  }
  OK(braze_synchronize(0, NULL));
  OK(braze_tensor_describe(*result, NULL, NULL, &device, NULL));
  CHECK(device == 0 && is_pair(*result, 3, 12));
}

/* The status of a call with one float64 that should give `expected`; -1 if it gives another number. */
static braze_status call_once(const char* text, double data, double expected) {
  braze_function* function = NULL;
  braze_value *x = NULL, *y = NULL;
  braze_status status = braze_parse(text, 0, &function);
  if (!status) status = braze_tensor_wrap(&data, BRAZE_F64, 0, NULL, NULL, BRAZE_CPU, NULL, &x);
  if (!status) status = braze_call(function, 1, &x, &y);
  if (!status) status = braze_value_to_float(y, &data);
  braze_value_free(x);
  braze_value_free(y);
  braze_function_free(function);
  return !status && data != expected ? -1 : status;
}

/* Runs after the destructors of whatever the library made: only a new kernel is refused. */
static void runs_at_exit(void) {
  if (call_once(sum_of_cubes, 2, 8) != BRAZE_OK) _Exit(1);
  if (call_once("graph(%x):\n  %r = aten::cos(%x)\n  return (%r)", 0, 1) != BRAZE_ERROR) _Exit(1);
  if (!strstr(braze_last_error(), "error")) _Exit(1);
}

int main(int argc, char** argv) {
  CHECK(atexit(runs_at_exit) == 0);
  CHECK(*braze_last_error() == '\0' && strchr(braze_version(), '.'));
  OK(braze_set_seed(1));
  OK(braze_set_threads(1));
  if (argc > 1 && strcmp(argv[1], "gpu") == 0) {
    runs_on_a_gpu();
  } else {
    reports_mistakes();
    runs_on_column_major_memory();
    passes_every_kind_of_value();
    differentiates();
    shares_memory_through_dlpack();
    keeps_memory_read_only_through_dlpack();
    keeps_the_state_of_a_model();
    loads_shards_and_sets_modes();
  }
  while (function_count > 0) braze_function_free(functions[--function_count]);
  while (value_count > 0) braze_value_free(values[--value_count]);
  OK(braze_release_caches());
  OK(call_once(sum_of_cubes, 2, 8));
  return exit_status;
}
