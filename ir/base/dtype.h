#pragma once

#include <braze/dtype.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace braze::detail {

using braze::DType;

inline constexpr std::array all_dtypes = {DType::boolean, DType::u8,  DType::i8,   DType::i16, DType::i32,
                                          DType::i64,     DType::f16, DType::bf16, DType::f32, DType::f64};

constexpr bool is_floating(DType dtype) { return dtype >= DType::f16; }
constexpr bool is_half(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }
/// True for the integer dtypes; bool is not one.
constexpr bool is_integer(DType dtype) { return dtype != DType::boolean && !is_floating(dtype); }
/// The dtype that arithmetic on `dtype` is done in.
constexpr DType compute_dtype(DType dtype) { return is_half(dtype) ? DType::f32 : dtype; }

/// Bytes per element.
int size_of(DType dtype);

/// The name in graph text: `Float`, `Long`.
std::string_view text_name(DType dtype);
/// The name on the command line and in kernel names: `f32`, `i64`, `bool`.
std::string_view short_name(DType dtype);
std::optional<DType> dtype_from_text_name(std::string_view name);
std::optional<DType> dtype_from_short_name(std::string_view name);

/// PyTorch's ScalarType number, which is how graphs pass a dtype as an argument.
int64_t torch_code(DType dtype);
/// Throws an Error for the number of a dtype that braze lacks.
DType dtype_from_torch_code(int64_t code);

/// PyTorch's `promote_types`.
DType promote(DType a, DType b);
/// PyTorch's `can_cast`: whether a result may be written to a destination of dtype `to`.
bool can_cast(DType from, DType to);

}  // namespace braze::detail
