#include "fuser/group/prepare.h"

#include <unordered_map>
#include <unordered_set>

namespace braze::detail {
namespace {

/// A fused cat evaluates every piece at every point. Past this many, each piece is stored in its place.
constexpr size_t most_fused_pieces = 8;

Expr contiguous_clone(Expr x) { return clone(x, contiguous_strides(x.sizes())); }

/// Whether a value is a matrix, or a batch of them, with its last two dimensions swapped.
bool is_transpose(const SsaValue* value) {
  if (value->prim() != Prim::permute) return false;
  const Shape& order = value->node()->ints_argument(1);
  return order == Shape{1, 0} || order == Shape{0, 2, 1};
}

/// Copies the operands that BLAS cannot read. A product and its gradients want the same matrices, some of
/// them transposed, so each is copied once and transposed afterwards.
void pack_operands(Graph& graph) {
  std::unordered_map<const SsaValue*, Expr> packed;
  Builder builder(graph);
  for (Node& node : graph.nodes()) {
    if (node.prim != Prim::matmul) continue;
    builder.insert_before(&node);
    builder.location = node.location;
    for (size_t i = 0; i < 2; ++i) {
      SsaValue* operand = node.input(i);
      if (blas_window(operand)) continue;
      SsaValue* matrix = is_transpose(operand) ? operand->node()->input(0) : operand;
      Expr& copy = packed[matrix];
      if (!copy) copy = contiguous_clone(builder.wrap(matrix));
      node.set_input(i,
                     (matrix == operand ? copy : permute(copy, operand->node()->ints_argument(1))).value());
    }
  }
}

}  // namespace

Expr empty(Builder& builder, const TensorType& type) {
  return builder.primitive(
      Prim::empty, {builder.constant(type.sizes).value(), builder.constant(torch_code(type.dtype)).value()},
      type);
}

void assemble_in_memory(Node& cat) {
  Builder builder(cat.block()->graph());
  builder.insert_before(&cat);
  builder.location = cat.location;
  const Expr whole = empty(builder, cat.output()->tensor());
  whole.value()->name = cat.output()->name;
  const int64_t dim = cat.int_argument(cat.operands().size());
  int64_t start = 0;
  for (SsaValue* piece : cat.operands()) {
    const int64_t end = start + piece->tensor().sizes[dim];
    assign(slice(whole, dim, start, end), builder.wrap(piece));
    start = end;
  }
  cat.output()->replace_all_uses_with(whole.value());
  cat.destroy();
}

void interpose_clone(Node& user, size_t index) {
  Builder builder(user.block()->graph());
  builder.insert_before(&user);
  builder.location = user.location;
  user.set_input(index, contiguous_clone(builder.wrap(user.input(index))).value());
}

std::optional<Window> stored_window(SsaValue* value) {
  const TensorType& root = view_root(value)->tensor();
  return window_in_root(value, {root.sizes, root.strides});
}

std::optional<Window> blas_window(SsaValue* matrix) {
  std::optional<Window> window = stored_window(matrix);
  if (!window) return std::nullopt;
  const size_t rank = window->sizes.size();
  const int64_t rows = window->sizes[rank - 2], columns = window->sizes[rank - 1];
  int64_t& down = window->strides[rank - 2];
  int64_t& across = window->strides[rank - 1];
  if (columns == 1) across = rows > 1 && down == 1 ? rows : 1;
  if (rows == 1) down = across == 1 ? columns : 1;
  return (across == 1 && down >= columns) || (down == 1 && across >= rows) ? window : std::nullopt;
}

void prepare_for_grouping(Graph& graph) {
  for (auto next = graph.nodes().begin(); next != graph.nodes().end();) {
    Node& node = *next++;
    if (node.prim == Prim::cat && node.operands().size() > most_fused_pieces) assemble_in_memory(node);
  }
  std::unordered_set<const SsaValue*> sources;
  for (Node& node : graph.nodes())
    if (node.prim == Prim::copy &&
        !(traits(node.input(1)->prim()).is_computed() && sources.insert(node.input(1)).second))
      interpose_clone(node, 1);
  pack_operands(graph);
}

}  // namespace braze::detail
