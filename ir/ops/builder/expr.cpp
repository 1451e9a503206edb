#include "ir/ops/builder/expr.h"

#include "ir/base/datum.h"

namespace braze::detail {

bool is_parameter(const Node& constant) { return constant.attribute<Scalar>("parameter") != nullptr; }

bool was_python_number(const Node& constant) {
  const auto* tensor = constant.kind == kinds::constant ? constant.attribute<HostTensor>("value") : nullptr;
  if (!tensor || tensor->type().rank() != 0) return false;
  const auto* mark = constant.attribute<Scalar>("number");
  return mark ? mark->to_bool() : tensor->dtype() == DType::i64 || tensor->dtype() == DType::f64;
}

bool Expr::is_number() const {
  return value_ && (value_->type.is_number() || (value_->node() && was_python_number(*value_->node())));
}

std::optional<Scalar> Expr::constant() const {
  const Node* node = value_ ? value_->node() : nullptr;
  if (!node || node->kind != kinds::constant || is_parameter(*node)) return std::nullopt;
  if (const auto* number = node->attribute<Scalar>("value")) return *number;
  const auto* tensor = node->attribute<HostTensor>("value");
  if (tensor && tensor->type().rank() == 0) return tensor->get(0);
  return std::nullopt;
}

DType Expr::dtype() const {
  const Kind kind = value_->type.kind;
  if (kind == Kind::tensor) return type().dtype;
  if (!value_->type.is_number()) fail("expected a tensor or a number, but got {}", to_string(value_->type));
  return kind == Kind::boolean ? DType::boolean : kind == Kind::integer ? DType::i64 : DType::f64;
}

int64_t Expr::size(int64_t dim) const {
  dim = wrap_dim(dim, rank());
  return rank() == 0 ? 1 : sizes()[dim];
}

void Builder::insert_before(Node* node) {
  before_ = node;
  numbers_.clear();  // A shared constant might now come after its use.
  literals_.clear();
  lists_.clear();
  counts_.clear();
  none_ = nullptr;
}

Expr Builder::input(Type type, std::string name) {
  return wrap(graph_.add_input(std::move(type), std::move(name)));
}

Node* Builder::node(std::string_view kind, const std::vector<SsaValue*>& inputs) {
  Node* node = graph_.insert(kind, before_);
  node->location = location;
  for (SsaValue* input : inputs) node->add_input(input);
  return node;
}

std::vector<Node*> Builder::nodes_from(Node* first) const {
  std::vector<Node*> nodes;
  if (!first) first = graph_.nodes().empty() ? &graph_.end() : &graph_.nodes().front();
  for (Node* node = first; node != before_ && node != &graph_.end(); node = node->next())
    nodes.push_back(node);
  return nodes;
}

Expr Builder::make_constant(Type type, std::optional<Attribute> value) {
  Node* constant = graph_.insert(kinds::constant, before_);
  if (value) constant->set_attribute("value", std::move(*value));
  return wrap(constant->add_output(std::move(type)));
}

Expr Builder::constant(Scalar value) {
  SsaValue*& shared = numbers_[{value.dtype(), value.bits()}];
  if (!shared) shared = make_constant(Datum(value).kind(), value).value();
  return wrap(shared);
}

Expr Builder::constant(const Shape& values) {
  SsaValue*& shared = lists_[values];
  if (!shared) shared = make_constant(Type::list_of(Kind::integer), values).value();
  return wrap(shared);
}

Expr Builder::constant(const std::string& text) { return make_constant(Kind::string, text); }

Expr Builder::constant(std::shared_ptr<const Graph> function) {
  const Expr made = make_constant(Datum(function).type(), std::nullopt);
  made.value()->node()->set_attribute("Subgraph", std::move(function));
  return made;
}

Expr Builder::none() {
  if (!none_) none_ = make_constant(Kind::none, std::nullopt).value();
  return wrap(none_);
}

Expr Builder::literal(Scalar value, DType dtype) {
  SsaValue*& shared = literals_[{dtype, value.to(dtype).bits()}];
  if (!shared) shared = literal(HostTensor::of(value, dtype)).value();
  return wrap(shared);
}

Expr Builder::literal(HostTensor tensor) {
  const Type type = tensor.type();
  const Expr result = make_constant(type, std::move(tensor));
  Node* node = result.value()->node();
  node->prim = Prim::literal;
  if (was_python_number(*node)) node->set_attribute("number", Scalar(0));
  return result;
}

Expr Builder::parameter(Scalar value) {
  const Expr result = make_constant(Datum(value).kind(), value);
  result.value()->node()->set_attribute("parameter", Scalar(1));
  return result;
}

Expr Builder::parameter(Scalar value, DType dtype) {
  const Expr result = literal(HostTensor::of(value, dtype));
  result.value()->node()->set_attribute("parameter", Scalar(1));
  return result;
}

Expr Builder::count(Expr x, const Shape& dims) {
  SsaValue*& shared = counts_[{x.value()->id(), dims}];
  if (!shared) {
    int64_t elements = 1;
    for (const int64_t dim : dims) elements *= x.size(dim);
    shared = parameter(elements).value();
  }
  return wrap(shared);
}

Expr Builder::primitive(Prim prim, const std::vector<SsaValue*>& inputs, TensorType type) {
  Node* made = node(traits(prim).name, inputs);
  made->prim = prim;
  return wrap(made->add_output(std::move(type)));
}

Expr Builder::copy(const Node& original, const std::vector<SsaValue*>& inputs) {
  Node* made = node(original.kind, inputs);
  made->location = original.location;
  made->prim = original.prim;
  made->pointwise = original.pointwise;
  made->reduction = original.reduction;
  made->attributes = original.attributes;
  SsaValue* result = made->add_output(original.output()->type);
  result->name = original.output()->name;
  return wrap(result);
}

}  // namespace braze::detail
