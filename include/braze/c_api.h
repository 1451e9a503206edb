#ifndef BRAZE_C_API_H
#define BRAZE_C_API_H

/* braze from C99, and from any language that can call C. docs/c-api.md is the manual.
 *
 * The binary interface only ever grows. It has no structs, callbacks or variadic functions: only fixed-width
 * numbers, pointers, UTF-8 strings and two opaque handles.
 *
 * A function that returns braze_status writes through its last parameters, and sets a handle there to null if
 * it fails. Every handle that you are given is yours to free, in any order: none depends on another. */

#include <braze/export.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t braze_status;
enum {
  BRAZE_OK = 0,
  BRAZE_ERROR = 1,         /* A bad graph, argument or file, or something missing on the machine. */
  BRAZE_ERROR_MEMORY = 2,  /* No host memory for braze's records, libraries or threads. */
  BRAZE_ERROR_INTERNAL = 3 /* A bug in braze. */
};

/* The message of this thread's latest failure; valid until its next one. Empty if there has been none. */
BRAZE_API const char* braze_last_error(void);
/* Such as "0.1.0". */
BRAZE_API const char* braze_version(void);

/* ---- Values: tensors, and whatever else a graph takes or returns ---- */

typedef struct braze_value braze_value;
enum {
  BRAZE_KIND_NONE = 0,
  BRAZE_KIND_BOOL = 1,
  BRAZE_KIND_INT = 2,
  BRAZE_KIND_FLOAT = 3,
  BRAZE_KIND_STRING = 4,
  BRAZE_KIND_TENSOR = 5,
  BRAZE_KIND_LIST = 6,
  BRAZE_KIND_TUPLE = 7
};

BRAZE_API braze_status braze_value_none(braze_value** value);
BRAZE_API braze_status braze_value_bool(int32_t truth, braze_value** value);
BRAZE_API braze_status braze_value_int(int64_t number, braze_value** value);
BRAZE_API braze_status braze_value_float(double number, braze_value** value);
BRAZE_API braze_status braze_value_string(const char* text, braze_value** value);
BRAZE_API braze_status braze_value_list(int64_t count, braze_value* const* items, braze_value** value);
BRAZE_API braze_status braze_value_tuple(int64_t count, braze_value* const* items, braze_value** value);
/* Null is ignored. */
BRAZE_API void braze_value_free(braze_value* value);

BRAZE_API braze_status braze_value_kind(const braze_value* value, int32_t* kind);
/* These two also read a bool, and the only element of a tensor; the second an int too. */
BRAZE_API braze_status braze_value_to_int(const braze_value* value, int64_t* number);
BRAZE_API braze_status braze_value_to_float(const braze_value* value, double* number);
/* The text lives as long as the handle. */
BRAZE_API braze_status braze_value_to_string(const braze_value* value, const char** text);
/* Of a list or a tuple. */
BRAZE_API braze_status braze_value_length(const braze_value* value, int64_t* length);
BRAZE_API braze_status braze_value_item(const braze_value* value, int64_t index, braze_value** item);

/* ---- Tensors ---- */

enum {
  BRAZE_BOOL = 0,
  BRAZE_U8 = 1,
  BRAZE_I8 = 2,
  BRAZE_I16 = 3,
  BRAZE_I32 = 4,
  BRAZE_I64 = 5,
  BRAZE_F16 = 6,
  BRAZE_BF16 = 7,
  BRAZE_F32 = 8,
  BRAZE_F64 = 9
};

/* A `device` is BRAZE_CPU or the number of a GPU, from 0. The `stream` after it is null on the CPU; on a GPU
 * it is a cudaStream_t, or null for the default stream. A call runs on the stream of its first tensor. */
enum { BRAZE_CPU = -1 };

/* The caller's memory, without a copy; it must outlive every value that shows it. Strides count elements, and
 * are null for row-major order. */
BRAZE_API braze_status braze_tensor_wrap(void* data, int32_t dtype, int64_t rank, const int64_t* sizes,
                                         const int64_t* strides, int32_t device, void* stream,
                                         braze_value** tensor);
/* The same, but a call that would write to the tensor fails. */
BRAZE_API braze_status braze_tensor_wrap_const(const void* data, int32_t dtype, int64_t rank,
                                               const int64_t* sizes, const int64_t* strides, int32_t device,
                                               void* stream, braze_value** tensor);
/* Row-major, in memory that braze owns. */
BRAZE_API braze_status braze_tensor_zeros(int32_t dtype, int64_t rank, const int64_t* sizes, int32_t device,
                                          void* stream, braze_value** tensor);

/* Each result may be null. `data` is the address of element 0 on the device; nothing waits for a GPU. */
BRAZE_API braze_status braze_tensor_describe(const braze_value* tensor, int32_t* dtype, int64_t* rank,
                                             int32_t* device, void** data);
/* Fills the first `rank` elements of two arrays that have room for `capacity`. Each may be null. */
BRAZE_API braze_status braze_tensor_shape(const braze_value* tensor, int64_t capacity, int64_t* sizes,
                                          int64_t* strides);
/* Overwrites `destination` with `source`, which has its sizes, and any dtype, strides and device. */
BRAZE_API braze_status braze_tensor_copy(const braze_value* destination, const braze_value* source);

struct DLManagedTensor;
/* On success braze owns `managed`, and calls its deleter when the last value that shows it is freed. */
BRAZE_API braze_status braze_tensor_from_dlpack(struct DLManagedTensor* managed, void* stream,
                                                braze_value** tensor);
/* The caller must call the deleter, which may be after freeing `tensor`. */
BRAZE_API braze_status braze_tensor_to_dlpack(const braze_value* tensor, struct DLManagedTensor** managed);

struct DLManagedTensorVersioned;
/* As braze_tensor_from_dlpack, for DLPack 1.x. A tensor with the read-only flag is never written. */
BRAZE_API braze_status braze_tensor_from_dlpack_versioned(struct DLManagedTensorVersioned* managed,
                                                          void* stream, braze_value** tensor);
/* As braze_tensor_to_dlpack, for DLPack 1.x. It sets the read-only flag for memory that is read-only. */
BRAZE_API braze_status braze_tensor_to_dlpack_versioned(const braze_value* tensor,
                                                        struct DLManagedTensorVersioned** managed);

/* ---- Functions: models, their methods and their derivatives. Any number of threads may call one. ---- */

typedef struct braze_function braze_function;
/* The `flags` of a function: 0, or a sum of these. */
enum { BRAZE_NO_FUSE = 1, BRAZE_KEEP_FLOAT = 2, BRAZE_ALLOW_TF32 = 4, BRAZE_FLOAT_ATOMICS = 8 };
/* At most one of these may be added: PyTorch's default dtype, in place of float32, for what does not record
 * it. */
enum { BRAZE_DEFAULT_F64 = 256, BRAZE_DEFAULT_F16 = 512, BRAZE_DEFAULT_BF16 = 1024 };

/* Reads graph text, a saved graph, or PyTorch's .pt or .pt2, as a model whose state is on `device`. */
BRAZE_API braze_status braze_load(const char* path, int32_t device, void* stream, int32_t flags,
                                  braze_function** model);
/* From graph text in memory. */
BRAZE_API braze_status braze_parse(const char* text, int32_t flags, braze_function** function);
/* Null is ignored. */
BRAZE_API void braze_function_free(braze_function* function);

/* Several results come as a tuple. */
BRAZE_API braze_status braze_call(const braze_function* function, int64_t count,
                                  braze_value* const* arguments, braze_value** result);
/* Writes the tensors that the function returns, in order, to `outputs`, which have their dtypes and sizes. */
BRAZE_API braze_status braze_call_into(const braze_function* function, int64_t count,
                                       braze_value* const* arguments, int64_t output_count,
                                       braze_value* const* outputs);
/* Does all that the first call with such arguments would, except run. */
BRAZE_API braze_status braze_compile(const braze_function* function, int64_t count,
                                     braze_value* const* arguments);
/* The same for braze_call_into, which has plans of its own. */
BRAZE_API braze_status braze_compile_into(const braze_function* function, int64_t count,
                                          braze_value* const* arguments, int64_t output_count,
                                          braze_value* const* outputs);

/* The last four are only a model's. */
enum {
  BRAZE_NAMES_INPUTS = 0,
  BRAZE_NAMES_OUTPUTS = 1,
  BRAZE_NAMES_PARAMETERS = 2,
  BRAZE_NAMES_BUFFERS = 3,
  BRAZE_NAMES_METHODS = 4,
  BRAZE_NAMES_TRAINABLE = 5 /* The parameters that require a gradient. */
};
/* A list of strings. */
BRAZE_API braze_status braze_names(const braze_function* function, int32_t which, braze_value** names);

/* `gradients` is one tensor for one name in `wrt`, and a tuple for several. */
enum {
  BRAZE_GRAD = 0,           /* (arguments...) -> gradients */
  BRAZE_VALUE_AND_GRAD = 1, /* (arguments...) -> (result, gradients) */
  BRAZE_VJP = 2,            /* (arguments..., cotangent) -> (result, gradients) */
  BRAZE_JVP = 3,            /* (arguments..., tangents...) -> (result, tangent of the result) */
  BRAZE_PULLBACK = 4        /* The function itself, for braze_call_forward. */
};
/* `wrt` names inputs, or parameters of a model. The derivative can be differentiated again. */
BRAZE_API braze_status braze_differentiate(const braze_function* function, int32_t how, int64_t count,
                                           const char* const* wrt, braze_function** derivative);

/* The backward pass of one call. It keeps arguments and results that it needs, which must not change. */
typedef struct braze_pullback braze_pullback;
/* Calls a function that BRAZE_PULLBACK gave, and gives a pullback beside the result. */
BRAZE_API braze_status braze_call_forward(const braze_function* function, int64_t count,
                                          braze_value* const* arguments, braze_value** result,
                                          braze_pullback** pullback);
/* The gradients for a cotangent that is shaped like that result. It may be called any number of times. */
BRAZE_API braze_status braze_call_backward(const braze_pullback* pullback, const braze_value* cotangent,
                                           braze_value** gradients);
/* Null is ignored. */
BRAZE_API void braze_pullback_free(braze_pullback* pullback);

/* ---- The state of what braze_load gave, which its methods and derivatives share ---- */

/* The model's own parameter or buffer: a write to it changes the model. */
BRAZE_API braze_status braze_model_get(const braze_function* model, const char* name, braze_value** tensor);
/* Copies `tensor` into a parameter or buffer. */
BRAZE_API braze_status braze_model_set(const braze_function* model, const char* name,
                                       const braze_value* tensor);
/* The parameters, the buffers and the attributes that calls change: as .npz if the path ends so, and else as
 * safetensors. */
BRAZE_API braze_status braze_model_save_state(const braze_function* model, const char* path);
/* From such a file, a state_dict that PyTorch saved, or the .json index of its shards. If an entry is
 * missing, unknown or of other sizes, it fails and changes nothing. */
BRAZE_API braze_status braze_model_load_state(const braze_function* model, const char* path);
/* As braze_model_load_state, from one file or several. `flags` is 0 or BRAZE_ALLOW_MISSING. */
enum { BRAZE_ALLOW_MISSING = 1 };
BRAZE_API braze_status braze_model_load_state_shards(const braze_function* model, int64_t count,
                                                     const char* const* paths, int32_t flags);
/* PyTorch's train() or, if `training` is 0, eval(). It fails if the file has another mode built in. */
BRAZE_API braze_status braze_model_train(const braze_function* model, int32_t training);
BRAZE_API braze_status braze_model_method(const braze_function* model, const char* name,
                                          braze_function** method);

/* ---- The process ---- */

BRAZE_API braze_status braze_set_seed(uint64_t seed);
/* 0 restores the default. */
BRAZE_API braze_status braze_set_threads(int32_t count);
/* Waits for a stream, and reports a fault in its work, such as an index out of range. */
BRAZE_API braze_status braze_synchronize(int32_t device, void* stream);
/* Forgets plans and kernels, and gives idle memory back. Functions go on working. */
BRAZE_API braze_status braze_release_caches(void);

#ifdef __cplusplus
}
#endif

#endif
