#include "ir/ops/builder/custom.h"

#include <algorithm>
#include <array>
#include <limits>
#include <map>

#include "ir/base/locks.h"

namespace braze::detail {
namespace {

constexpr int most_operands = 8;

template <class T>
void run_on_host(const HostCall* call, void* memory) noexcept {
  const CustomOp& op = *call->op;
  T* values = static_cast<T*>(memory);
  try {
    if constexpr (std::is_same_v<T, double>) {
      values[0] = op.f64(values);
    } else if (op.f32) {
      values[0] = op.f32(values);
    } else {
      std::array<double, most_operands> wide{};
      std::copy_n(values, op.arity, wide.begin());
      values[0] = static_cast<float>(op.f64(wide.data()));
    }
  } catch (...) {  // Generated code cannot be unwound.
    values[0] = std::numeric_limits<T>::quiet_NaN();
  }
}

struct Defined {
  explicit Defined(CustomOp given) : op(std::move(given)) {}

  CustomOp op;
  HostCall on_f32{run_on_host<float>, &op}, on_f64{run_on_host<double>, &op};
};

struct Definitions {
  Mutex mutex;
  std::map<std::string, Defined> by_name;
};

Definitions& definitions() {
  static Definitions& all = *new Definitions;  // Kernels may run until the process ends.
  return all;
}

const Defined& find_defined(const std::string& name) {
  const std::scoped_lock lock(definitions().mutex);
  const auto found = definitions().by_name.find(name);
  if (found == definitions().by_name.end())
    fail(
        "needs the custom op '{}', which this program has not defined. A graph holds only the name: define "
        "the op before running the graph",
        name);
  return found->second;
}

const std::string& name_in(const Node& node) { return node.string_argument(node.inputs().size() - 1); }

void check_template(const CustomOp& op) {
  const std::string_view code = op.cuda;
  for (size_t at = code.find('$'); at != std::string_view::npos; at = code.find('$', at + 1)) {
    const std::string_view rest = code.substr(at, 4);
    const bool is_operand =
        rest.size() == 4 && rest[1] == '<' && rest[2] >= '0' && rest[2] < '0' + op.arity && rest[3] == '>';
    if (!is_operand && !rest.starts_with("$T") && !rest.starts_with("$f"))
      fail("the CUDA template of custom op '{}' has '{}', but may only have $<0> to $<{}>, $T and $f",
           op.name, rest, op.arity - 1);
  }
}

}  // namespace

const CustomOp& define_custom(CustomOp op) {
  if (op.name.empty()) fail("a custom op needs a name");
  if (op.arity < 1 || op.arity > most_operands)
    fail("custom op '{}' has {} operands, but must have 1 to {}", op.name, op.arity, most_operands);
  if (op.cuda.empty() && !op.f32 && !op.f64)
    fail("custom op '{}' needs a CUDA template or a host function", op.name);
  check_template(op);
  const std::string name = op.name;
  const std::scoped_lock lock(definitions().mutex);
  const auto [entry, is_new] = definitions().by_name.try_emplace(name, std::move(op));
  if (!is_new) fail("a custom op named '{}' is defined already", name);
  return entry->second.op;
}

const CustomOp& find_custom(const std::string& name) { return find_defined(name).op; }

const CustomOp& custom_of(const Node& node) { return find_custom(name_in(node)); }

const HostCall& host_call(const Node& node) {
  const Defined& defined = find_defined(name_in(node));
  const DType dtype = node.output()->tensor().dtype;
  if (!defined.op.f64 && (dtype == DType::f64 || !defined.op.f32))
    fail_at(node.location, "custom op '{}' has no host function for {}", defined.op.name, text_name(dtype));
  return dtype == DType::f64 ? defined.on_f64 : defined.on_f32;
}

}  // namespace braze::detail
