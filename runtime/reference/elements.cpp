#include "runtime/reference/elements.h"

#include <type_traits>

#include "ir/base/error.h"
#include "runtime/cpu/container.h"

namespace braze::detail::reference {
namespace {

template <class Wide, class Load>
std::vector<Wide> gather(const Tensor& tensor, const Shape& flipped, Load load) {
  Shape strides = tensor.strides();
  int64_t first = 0;
  for (const int64_t dim : flipped) {
    first += (tensor.sizes()[dim] - 1) * strides[dim];
    strides[dim] = -strides[dim];
  }
  std::vector<Wide> values(tensor.numel());
  Wide* next = values.data();
  for_each_offset(tensor.sizes(), strides, first, [&](int64_t offset) { *next++ = load(offset); });
  return values;
}

template <class Wide, class Stored>
std::vector<Wide> gather_native(const Tensor& tensor, const Shape& flipped) {
  const auto* data = reinterpret_cast<const Stored*>(tensor.data());
  return gather<Wide>(tensor, flipped, [data](int64_t offset) { return data[offset]; });
}

template <class Stored, class Wide>
void scatter_native(const Tensor& tensor, const Wide* next) {
  auto* data = reinterpret_cast<Stored*>(tensor.data());
  for_each_offset(tensor.sizes(), tensor.strides(), 0,
                  [&](int64_t offset) { data[offset] = static_cast<Stored>(*next++); });
}

template <class Wide>
void scatter(const Tensor& tensor, const Wide* next) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::f32) return scatter_native<float>(tensor, next);
  if (dtype == DType::f64) return scatter_native<double>(tensor, next);
  if (dtype == DType::i64 && std::is_integral_v<Wide>) return scatter_native<int64_t>(tensor, next);
  const int width = size_of(dtype);
  for_each_offset(tensor.sizes(), tensor.strides(), 0, [&](int64_t offset) {
    Scalar(*next++).to(dtype).store(dtype, tensor.data() + offset * width);
  });
}

}  // namespace

Elements read(const Tensor& tensor, const Shape& flipped) {
  // A broadcast takes no memory until here.
  static const int64_t room = cpu::usable_memory() / static_cast<int64_t>(sizeof(double));
  if (tensor.numel() > room)
    fail("the reference evaluator has too little memory for {}", to_string(tensor.type()));
  const DType dtype = tensor.dtype();
  if (dtype == DType::f32) return gather_native<double, float>(tensor, flipped);
  if (dtype == DType::f64) return gather_native<double, double>(tensor, flipped);
  if (dtype == DType::i64) return gather_native<int64_t, int64_t>(tensor, flipped);
  const int width = size_of(dtype);
  const auto load = [&](int64_t offset) { return Scalar::load(dtype, tensor.data() + offset * width); };
  if (is_floating(dtype))
    return gather<double>(tensor, flipped, [&](int64_t offset) { return load(offset).to_double(); });
  return gather<int64_t>(tensor, flipped, [&](int64_t offset) { return load(offset).to_int(); });
}

void write(const Tensor& tensor, const Elements& elements) {
  if (tensor.storage()->is_read_only())
    fail("cannot write to {}, whose memory is read-only", to_string(tensor.type()));
  tensor.storage()->note_write();
  std::visit([&](const auto& values) { scatter(tensor, values.data()); }, elements);
}

Tensor make_tensor(const TensorType& type, const Elements& elements) {
  Tensor tensor = Tensor::empty(type);
  write(tensor, elements);
  return tensor;
}

}  // namespace braze::detail::reference
