#include "ir/base/dtype.h"

#include <algorithm>

#include "ir/base/error.h"

namespace braze::detail {
namespace {

struct Facts {
  std::string_view text_name, short_name;
  int size;
  int64_t torch_code;
};

constexpr std::array<Facts, all_dtypes.size()> facts = {{
    {"Bool", "bool", 1, 11},
    {"Byte", "u8", 1, 0},
    {"Char", "i8", 1, 1},
    {"Short", "i16", 2, 2},
    {"Int", "i32", 4, 3},
    {"Long", "i64", 8, 4},
    {"Half", "f16", 2, 5},
    {"BFloat16", "bf16", 2, 15},
    {"Float", "f32", 4, 6},
    {"Double", "f64", 8, 7},
}};

const Facts& facts_of(DType dtype) { return facts[static_cast<size_t>(dtype)]; }

template <class T>
std::optional<DType> find(T Facts::* field, T wanted) {
  for (const DType dtype : all_dtypes)
    if (facts_of(dtype).*field == wanted) return dtype;
  return std::nullopt;
}

}  // namespace

int size_of(DType dtype) { return facts_of(dtype).size; }
std::string_view text_name(DType dtype) { return facts_of(dtype).text_name; }
std::string_view short_name(DType dtype) { return facts_of(dtype).short_name; }
int64_t torch_code(DType dtype) { return facts_of(dtype).torch_code; }

std::optional<DType> dtype_from_text_name(std::string_view name) { return find(&Facts::text_name, name); }
std::optional<DType> dtype_from_short_name(std::string_view name) { return find(&Facts::short_name, name); }

DType dtype_from_torch_code(int64_t code) {
  if (const auto dtype = find(&Facts::torch_code, code)) return *dtype;
  fail("dtype number {} is not supported{}", code, code >= 8 && code <= 10 ? " (complex numbers)" : "");
}

DType promote(DType a, DType b) {
  const auto [low, high] = std::minmax(a, b);
  if (low == DType::u8 && high == DType::i8) return DType::i16;
  if (low == DType::f16 && high == DType::bf16) return DType::f32;
  return high;
}

bool can_cast(DType from, DType to) {
  if (is_floating(from) && !is_floating(to)) return false;
  return from == DType::boolean || to != DType::boolean;
}

}  // namespace braze::detail
