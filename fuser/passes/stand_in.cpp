#include "fuser/passes/stand_in.h"

#include <algorithm>

#include "ir/ops/expansion.h"

namespace braze::detail {
namespace {

class StandIn final : public TensorHandle {
 public:
  explicit StandIn(TensorType type) : type_(std::move(type)) {}
  StandIn(HostTensor constant, bool was_number)
      : type_(constant.type()), constant_(std::move(constant)), was_number_(was_number) {}

  const TensorType& type() const override { return type_; }
  bool was_number() const override { return was_number_; }
  Scalar item() const override {
    if (!constant_) fail("the elements of this tensor are not known until the graph runs");
    return constant_->get(0);
  }
  const std::optional<HostTensor>& constant() const { return constant_; }

 private:
  TensorType type_;
  std::optional<HostTensor> constant_;
  bool was_number_ = false;
};

std::optional<Datum> constant_leaf(const SsaValue* value) {
  const Node* node = value->node();
  if (!node || node->kind != kinds::constant || node->attribute<Elided>("value")) return std::nullopt;
  return constant_datum(*node, [&](const HostTensor& tensor) {
    return Datum(std::make_shared<StandIn>(tensor, was_python_number(*node)));
  });
}

}  // namespace

Datum stand_in(TensorType type) { return Datum(std::make_shared<StandIn>(std::move(type))); }

std::optional<Datum> stand_in_number(Kind kind) {
  if (kind == Kind::integer) return Scalar(1);
  if (kind == Kind::real) return Scalar(1.0);
  if (kind == Kind::boolean) return Scalar(true);
  return std::nullopt;
}

std::optional<Datum> constant_of(const SsaValue* value) {
  if (!value->node() || value->node()->kind != kinds::list_construct) return constant_leaf(value);
  std::vector<Datum> items;
  for (const SsaValue* element : value->node()->inputs()) {
    const std::optional<Datum> item = constant_leaf(element);
    if (!item) return std::nullopt;
    items.push_back(*item);
  }
  return Datum::list(std::move(items));
}

bool same_constant(const Datum& a, const Datum& b) {
  if (a.kind() != b.kind()) return false;
  if (a.is_none()) return true;
  if (a.is_number()) return a.number().identical(b.number());
  if (a.is_sequence())
    return std::equal(a.items().begin(), a.items().end(), b.items().begin(), b.items().end(), same_constant);
  if (!a.is_tensor()) return a.string() == b.string();
  const auto& first = static_cast<const StandIn&>(*a.tensor()).constant();
  const auto& second = static_cast<const StandIn&>(*b.tensor()).constant();
  return first && second && first->identical(*second) && a.tensor()->was_number() == b.tensor()->was_number();
}

std::optional<std::vector<Datum>> try_call(const Node& node, const Overload& overload,
                                           std::span<const Datum> arguments) {
  try {
    if (overload.row->evaluate) {
      Datum result = evaluate(node, overload, arguments);
      return overload.row->results > 1 ? result.items() : std::vector<Datum>(overload.row->results, result);
    }
    const Expansion expansion(node, overload, arguments);
    std::vector<Datum> results;
    for (const SsaValue* output : expansion.graph.outputs()) results.push_back(stand_in(output->tensor()));
    if (overload.row->returns_list) return std::vector{Datum::list(std::move(results))};
    return results;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace braze::detail
