#pragma once

#include <list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/base/error.h"
#include "ir/base/host_tensor.h"
#include "ir/base/type.h"
#include "ir/graph/primitive.h"

namespace braze::detail {

class Block;
class Graph;
class Node;

/// The node kinds that structure a graph rather than compute.
namespace kinds {
inline constexpr std::string_view constant = "prim::Constant";
inline constexpr std::string_view list_construct = "prim::ListConstruct";
inline constexpr std::string_view list_unpack = "prim::ListUnpack";
inline constexpr std::string_view tuple_construct = "prim::TupleConstruct";
inline constexpr std::string_view tuple_unpack = "prim::TupleUnpack";
inline constexpr std::string_view branch = "prim::If";
inline constexpr std::string_view loop = "prim::Loop";
/// Calls the graph in its `Subgraph` attribute. Printed as `prim::FusionGroup_0`, with a `with` section.
inline constexpr std::string_view group = "prim::FusionGroup";
/// What a saved graph relied on about its inputs; see ir/graph/guard.h.
inline constexpr std::string_view guard = "braze::guard";
/// The node at the end of each block, whose inputs are the block's outputs.
inline constexpr std::string_view block_end = "prim::Return";
}  // namespace kinds

/// A tensor constant that PyTorch printed as `<Tensor>`. Using it is an error.
struct Elided {};

/// A node's attribute. The `value` of a bool constant is a bool Scalar; None has no `value`.
using Attribute = std::variant<Scalar, std::string, Shape, std::vector<double>, HostTensor, Elided,
                               std::shared_ptr<const Graph>>;

struct Use {
  Node* user;
  int index;
};

class SsaValue {
 public:
  SsaValue(int id, Block* block, Node* node, Type type)
      : type(std::move(type)), id_(id), block_(block), node_(node) {}
  SsaValue(const SsaValue&) = delete;
  SsaValue& operator=(const SsaValue&) = delete;

  Type type;
  /// Without the `%`. May be empty or repeated: the printer makes names unique.
  std::string name;
  /// Where a block's input was declared; for other values, see the node.
  std::unique_ptr<Location> declared;

  /// Unique in the graph and below Graph::id_limit(), for tables indexed by value.
  int id() const { return id_; }
  /// Null for a block's input.
  Node* node() const { return node_; }
  Block* block() const { return block_; }
  /// In no particular order.
  const std::vector<Use>& uses() const { return uses_; }
  const TensorType& tensor() const { return type.tensor; }
  /// The primitive that makes this value; none for an input.
  Prim prim() const;

  void replace_all_uses_with(SsaValue* other);

 private:
  friend class Node;
  int id_;
  Block* block_;
  Node* node_;
  std::vector<Use> uses_;
};

class Node {
 public:
  Node(Block* block, std::string_view kind) : kind(kind), block_(block) {}
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  std::string kind;
  Location location;
  /// Set by the Builder on the nodes of lowered graphs, which are in canonical form.
  Prim prim = Prim::none;
  Pointwise pointwise{};
  Reduction reduction{};
  std::vector<std::pair<std::string, Attribute>> attributes;

  Block* block() const { return block_; }
  /// The node after this one, or the block's end().
  Node* next() const;
  bool is(Pointwise op) const { return prim == Prim::pointwise && pointwise == op; }

  const std::vector<SsaValue*>& inputs() const { return inputs_; }
  SsaValue* input(size_t index) const { return inputs_.at(index); }
  /// A primitive's tensor operands: the leading inputs that are tensors.
  std::span<SsaValue* const> operands() const;
  void add_input(SsaValue* value);
  void set_input(size_t index, SsaValue* value);

  size_t output_count() const { return outputs_.size(); }
  SsaValue* output(size_t index = 0) const { return outputs_.at(index).get(); }
  std::vector<SsaValue*> outputs() const;
  SsaValue* add_output(Type type);

  const std::vector<std::unique_ptr<Block>>& blocks() const { return blocks_; }
  Block* add_block();

  /// The attribute of this name, if there is one and it is a T.
  template <class T>
  const T* attribute(std::string_view name) const {
    for (const auto& [key, value] : attributes)
      if (key == name) return std::get_if<T>(&value);
    return nullptr;
  }
  void set_attribute(std::string_view name, Attribute value);

  /// A primitive's constant argument, by its position among all inputs.
  int64_t int_argument(size_t index) const;
  const Shape& ints_argument(size_t index) const;
  const std::string& string_argument(size_t index) const;

  /// Removes and frees the node, whose outputs must be unused.
  void destroy();

 private:
  friend class Block;
  friend class SsaValue;
  void add_use(size_t index);
  void drop_use(size_t index);
  void drop_inputs(size_t first);
  void drop_all_uses();

  Block* block_;
  std::list<Node>::iterator position_;
  std::vector<SsaValue*> inputs_;
  std::vector<int> use_positions_;  ///< Of each input's Use in its value's list, so that it drops at once.
  std::vector<std::unique_ptr<SsaValue>> outputs_;
  std::vector<std::unique_ptr<Block>> blocks_;
};

class Block {
 public:
  Block(Graph* graph, Node* owner) : graph_(graph), owner_(owner), end_(this, kinds::block_end) {}

  Graph& graph() const { return *graph_; }
  /// The If or Loop that holds this block; null for a graph's body.
  Node* owner() const { return owner_; }

  size_t input_count() const { return inputs_.size(); }
  SsaValue* input(size_t index) const { return inputs_.at(index).get(); }
  std::vector<SsaValue*> inputs() const;
  SsaValue* add_input(Type type, std::string name = {});

  const std::vector<SsaValue*>& outputs() const { return end_.inputs(); }
  void add_output(SsaValue* value) { end_.add_input(value); }
  /// Removes the outputs from position `first` on, and returns them.
  std::vector<SsaValue*> take_outputs(size_t first = 0);
  /// The node that uses the outputs. It is not among nodes().
  Node& end() { return end_; }
  const Node& end() const { return end_; }

  /// For iteration; add and remove nodes with insert() and Node::destroy().
  std::list<Node>& nodes() { return nodes_; }
  const std::list<Node>& nodes() const { return nodes_; }
  /// A node with no inputs or outputs, in front of `before`, or last if that is null or end().
  Node* insert(std::string_view kind, Node* before = nullptr);

 private:
  friend class Node;
  Graph* graph_;
  Node* owner_;
  std::vector<std::unique_ptr<SsaValue>> inputs_;
  std::list<Node> nodes_;
  Node end_;
};

/// A function in SSA form. It is its own outermost block.
class Graph : public Block {
 public:
  Graph() : Block(this, nullptr) {}

  int id_limit() const { return id_limit_; }

 private:
  friend class Block;
  friend class Node;
  int id_limit_ = 0;
};

inline Prim SsaValue::prim() const { return node_ ? node_->prim : Prim::none; }

/// What each value of one graph became, in another graph or in a pass's own terms.
template <class T>
class ValueTable {
 public:
  explicit ValueTable(const Graph& graph) : entries_(graph.id_limit()) {}
  T& operator[](const SsaValue* value) { return entries_[value->id()].value; }
  const T& operator[](const SsaValue* value) const { return entries_[value->id()].value; }

 private:
  struct Entry {  // Keeps a table of bools from becoming a bit vector.
    T value{};
  };
  std::vector<Entry> entries_;
};

using ValueMap = ValueTable<SsaValue*>;

/// Copies `node`, blocks included, into `block`; reads its inputs through `map` and enters its outputs there.
Node* copy_node(const Node& node, Block& block, ValueMap& map, Node* before = nullptr);
/// Adds a copy of `input` (type, name and location) to the inputs of `block`.
SsaValue* copy_input(const SsaValue& input, Block& block);
std::unique_ptr<Graph> copy_graph(const Graph& graph);

/// Where `value` is defined, for errors.
Location location_of(const SsaValue& value);
/// The name under which callers pass an input: `x` for `%x.1`.
std::string argument_name(const SsaValue& input);

}  // namespace braze::detail
