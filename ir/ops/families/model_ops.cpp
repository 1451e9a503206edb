// Ops that only the code in archives has: assertions, questions about the environment, and export's copies.

#include <cmath>

#include "ir/ops/host_objects.h"
#include "ir/ops/inner_gradients.h"
#include "ir/ops/registry.h"
#include "ir/ops/support.h"

namespace braze::detail {
namespace {

bool no(Data) { return false; }
void nothing(Data) {}

Datum assert_true(Data x) {
  if (!x[0].number().to_bool()) fail("{}", x[1].string());
  return {};
}

/// A check in a kernel, which is kept although nothing uses it.
std::vector<Expr> require_all(Expr condition, const std::string& message) {
  const Expr holds = cast(condition, DType::boolean);
  checked(holds, holds, message).value()->node()->set_attribute("required", Scalar(1));
  return {};
}

std::vector<Expr> require_one(Expr condition, const std::string& message) {
  if (condition.numel() != 1) fail("needs a tensor of one element, but got {}", to_string(condition.type()));
  return require_all(condition, message);
}

/// Strides and the device are braze's to choose.
Datum assert_metadata(Data x) {
  const TensorType& type = x[0].tensor()->type();
  if (!x[1].is_none() && !equal(x[1], Datum::ints(type.sizes)))
    fail("needs sizes {}, but got {}", text_of(x[1]), to_string(type));
  if (!x[3].is_none() && dtype_from_torch_code(x[3].number().to_int()) != type.dtype)
    fail("needs a {}, but got {}", text_name(dtype_from_torch_code(x[3].number().to_int())), to_string(type));
  return {};
}

Datum assert_range(Data x) {
  const int64_t value = x[0].number().to_int();
  if ((!x[1].is_none() && value < x[1].number().to_int()) ||
      (!x[2].is_none() && value > x[2].number().to_int()))
    fail("{} is outside the range from {} to {}", value, text_of(x[1]), text_of(x[2]));
  return {};
}

void add_assertions(Registry& table) {
  table.host("aten::_assert_scalar(Scalar self, str assert_msg) -> ()", assert_true, Effect::acts);
  table.op("aten::_assert_async(Tensor self, str assert_msg='an assertion failed') -> ()", require_one,
           Effect::acts);
  table.op("braze::require(Tensor condition, str message) -> ()", require_all, Effect::acts);
  table.host(
      "aten::_assert_tensor_metadata(Tensor a, int[]? size=None, int[]? stride=None, int? dtype=None, "
      "Device? device=None, int? layout=None) -> ()",
      assert_metadata, Effect::acts);
  table.host("aten::sym_constrain_range(Scalar size, int? min=None, int? max=None) -> ()", assert_range,
             Effect::acts);
  table.alias("aten::sym_constrain_range_for_size", "aten::sym_constrain_range");
  table.host(
      "braze::unsupported(str why) -> ()", [](Data x) -> Datum { fail("{}", x[0].string()); }, Effect::acts);
}

/// `type` is as graph text writes it; `Tensor[]` stands for any list, and `()` for any tuple.
bool is_instance(Data x) {
  const std::string& type = x[1].string();
  if (x[0].is_tensor()) return type == "Tensor";
  if (x[0].kind() == Kind::tuple) return type.ends_with(')');
  if (x[0].kind() == Kind::list)
    return type.ends_with("[]") && (x[0].items().empty() || type == to_string(x[0].type()));
  return type == to_string(x[0].type()) || (type == "Scalar" && x[0].is_number());
}

/// Python's own `**`, which keeps ints.
Datum power(Data x) {
  const Scalar base = x[0].number(), exponent = x[1].number();
  const double real = std::pow(base.to_double(), exponent.to_double());
  if (base.is_floating() || exponent.is_floating()) return Scalar(real);
  if (exponent.to_int() < 0 || std::fabs(real) > 0x1p53)
    fail("{} to the power {} is not an int below 2^53", base.to_int(), exponent.to_int());
  return Scalar(std::llround(real));
}

void add_environment(Registry& table) {
  for (std::string_view name :
       {"prim::is_nested", "prim::is_sparse", "prim::is_sparse_csr", "prim::is_quantized", "prim::is_meta",
        "prim::is_mkldnn", "prim::is_mps", "prim::is_xpu", "aten::is_complex", "prim::requires_grad"})
    table.host(fmt::format("{}(Tensor self)", name), no);
  table.host("prim::is_cpu(Tensor self)", [](Data) { return true; });
  table.host("prim::layout(Tensor self)", [](Data) { return 0; });
  table.host("prim::type(Device self)",
             [](Data x) { return x[0].string().substr(0, x[0].string().find(':')); });
  table.host("aten::is_autocast_enabled(str? device_type=None)", no);
  table.host("aten::is_autocast_cpu_enabled()", no);
  table.host("aten::element_size(Tensor self)", [](Data x) { return size_of(x[0].tensor()->type().dtype); });
  table.host("prim::Print(Any... values) -> ()", nothing);
  table.host("aten::retain_grad(Tensor self) -> ()", nothing);
  table.host("braze::isinstance(Any value, str type)", is_instance);
}

}  // namespace

void add_model_ops(Registry& table) {
  add_assertions(table);
  add_environment(table);
  add_inner_gradients(table);
  table.alias("aten::sym_numel", "aten::numel");
  table.alias("aten::sym_stride", "aten::stride");
  table.alias("aten::_local_scalar_dense", "aten::item");
  table.op("braze::number(Tensor self, int dtype)",
           [](Expr x, DType dtype) { return cast(reshape(detach(x), {}), dtype); });
  table.view_or_self("braze::saved_requires_grad(Tensor self, bool requires_grad)", [](Expr x) { return x; });
  table.host("braze::power(Scalar a, Scalar b)", power);
  table.host(
      "braze::choose(bool condition, Any a, Any b)",
      [](Data x) { return x[x[0].number().to_bool() ? 1 : 2]; }, Effect::holds);
  table.view("aten::lift_fresh(Tensor self)", [](Expr x) { return x; });
}

}  // namespace braze::detail
