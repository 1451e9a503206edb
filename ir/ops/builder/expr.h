#pragma once

#include <map>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "ir/graph/graph.h"

namespace braze::detail {

class Builder;

/// A value in a graph under construction, with an exact type. Decompositions and derivatives are written
/// on it (ir/ops/builder/math.h, ir/ops/builder/structure.h). A default-constructed Expr is absent: None, or
/// a gradient of zero.
class Expr {
 public:
  Expr() = default;
  Expr(Builder& builder, SsaValue* value) : builder_(&builder), value_(value) {}

  explicit operator bool() const { return value_ != nullptr; }
  Builder& builder() const { return *builder_; }
  SsaValue* value() const { return value_; }

  bool is_tensor() const { return value_ && value_->type.is_tensor(); }
  /// A host number, or a 0-dim constant that was one: either promotes as a Python number.
  bool is_number() const;
  /// The value of a constant host number or 0-dim literal, unless it is a parameter.
  std::optional<Scalar> constant() const;

  const TensorType& type() const { return value_->tensor(); }
  /// For a host number, boolean, i64 or f64.
  DType dtype() const;
  const Shape& sizes() const { return type().sizes; }
  const Shape& strides() const { return type().strides; }
  int64_t rank() const { return type().rank(); }
  int64_t numel() const { return type().numel(); }
  /// `dim` may count from the end. A 0-dim tensor has size 1 along 0 and -1.
  int64_t size(int64_t dim) const;

 private:
  Builder* builder_ = nullptr;
  SsaValue* value_ = nullptr;
};

/// An Expr or a plain number, so that formulas can mix the two.
struct ExprOrNumber {
  ExprOrNumber(Expr expr) : expr(expr) {}
  ExprOrNumber(Scalar number) : number(number) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  ExprOrNumber(T number) : number(number) {}

  Expr expr;  ///< Absent for a plain number.
  Scalar number;
};

/// Whether a constant node is a parameter: a size, or a number derived from one. Kernels take parameters
/// as arguments, so their source does not depend on them, and no pass merges or simplifies them by value.
bool is_parameter(const Node& constant);
/// Whether a constant node holds a 0-dim Long or Double, which graph text uses for Python numbers.
bool was_python_number(const Node& constant);

/// Appends nodes to a graph's outermost block and types each value as it makes it.
class Builder {
 public:
  explicit Builder(Graph& graph) : graph_(graph) {}
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Graph& graph() const { return graph_; }
  /// Given to every node made from now on.
  Location location;
  /// The dtype of the floating results that no operand decides, from now on; see ir/ops/default_dtype.h.
  DType default_dtype = DType::f32;

  /// New nodes go in front of `node`, or last if it is null.
  void insert_before(Node* node);

  /// The nodes in front of where new ones go, starting at `first` if that is not null.
  std::vector<Node*> nodes_from(Node* first) const;

  Expr wrap(SsaValue* value) { return {*this, value}; }
  Expr input(Type type, std::string name = {});

  // Host constants. Equal ones are shared.
  Expr constant(Scalar value);
  Expr constant(const Shape& values);
  Expr constant(const std::string& text);
  Expr constant(std::shared_ptr<const Graph> function);
  Expr none();

  /// A 0-dim tensor constant that holds `value.to(dtype)`, and promotes as a tensor.
  Expr literal(Scalar value, DType dtype);
  Expr literal(HostTensor tensor);
  /// A constant that is a parameter (see is_parameter): a host number, or a 0-dim literal of `dtype`.
  Expr parameter(Scalar value);
  Expr parameter(Scalar value, DType dtype);
  /// The number of elements of `x` along `dims`, as a host parameter that is shared by origin.
  Expr count(Expr x, const Shape& dims);

  /// A node without outputs, for callers that type it themselves.
  Node* node(std::string_view kind, const std::vector<SsaValue*>& inputs);
  /// A primitive with canonical `inputs`, whose result has `type`.
  Expr primitive(Prim prim, const std::vector<SsaValue*>& inputs, TensorType type);
  /// A copy of a node of one output from any graph, with other inputs and the same type and location.
  Expr copy(const Node& node, const std::vector<SsaValue*>& inputs);

 private:
  Expr make_constant(Type type, std::optional<Attribute> value);

  Graph& graph_;
  Node* before_ = nullptr;
  std::map<std::pair<DType, int64_t>, SsaValue*> numbers_, literals_;
  std::map<Shape, SsaValue*> lists_;
  std::map<std::pair<int, Shape>, SsaValue*> counts_;
  SsaValue* none_ = nullptr;
};

}  // namespace braze::detail

/// A message shows a tensor by its type: `Float(2, 3)`.
template <>
struct fmt::formatter<braze::detail::Expr> {
  static constexpr auto parse(format_parse_context& context) { return context.begin(); }
  static auto format(braze::detail::Expr x, format_context& context) {
    return fmt::format_to(context.out(), "{}", to_string(x.type()));
  }
};
