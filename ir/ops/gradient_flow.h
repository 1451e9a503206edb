#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/ops/expansion.h"
#include "ir/ops/inner_gradients.h"

namespace braze::detail {

/// What a GradientFlow knows about one tensor and hands on to the next, across a step that the host runs.
enum TensorFact : char {
  needs_gradient = 1,
  may_need_gradient = 2,  ///< It is not known whether it does.
  open_strides = 4,
  unwritable = 8,
};

/// What eager PyTorch's autograd would know about the tensors of a graph that is being followed op by op:
/// which require a gradient, and which were computed from which. It computes no gradient. It says whether
/// one is None, and refuses those that the ops it has seen do not decide.
///
/// It also follows what PyTorch does not promise. A gradient there may be the very tensor in `grad_outputs`,
/// or that of another input, and it has whatever strides the backward pass left. Those decide whether a later
/// `reshape` or `contiguous` copies. Each such pair of tensors "may share" memory: a write to one is fine,
/// but makes it an error to read the other.
class GradientFlow {
 public:
  /// With `inputs_require`, the graph's floating inputs are taken to require a gradient. If the graph is a
  /// piece that runs after a step of the host, `cut` describes that step, whose ops are not known.
  explicit GradientFlow(bool inputs_require, std::string cut = {})
      : inputs_require_(inputs_require), cut_(std::move(cut)) {}

  /// The flag that an op sets, if it is `requires_grad_`. While that is off the tensor acts as its detached
  /// view, so the caller must see to it that no gradient passes; this class does so for its own records.
  static std::optional<bool> switch_in(const Overload& overload, std::span<const Datum> arguments);

  /// Records a call of a tensor op. `operands` are the tensors that the inputs of `expansion` stand for.
  /// Unless `is_exact`, other numbers than the present ones could make the op read more of them.
  void note(const Overload& overload, std::span<const Datum> arguments, const Graph& expansion,
            std::span<const std::shared_ptr<TensorHandle>> operands, std::span<const Datum> results,
            bool is_exact = true);
  /// Records the gradients that a call gave, with None for an unused input.
  void note(const GradientCall& call, std::span<const Datum> gradients);

  /// Records a host op. Throws an Error if it reads elements or strides that PyTorch does not promise.
  void note_host_op(const OpRow& row, std::span<const Datum> arguments);
  /// Throws an Error if the elements of one of the graph's results are not promised, or if the graph leaves a
  /// member in a state that would change an answer in its next call.
  void note_results(std::span<const Datum> leaves, const Location& end);
  /// Whether strides that PyTorch does not promise decide if this op copies its first argument. The result
  /// must then have a handle of its own.
  bool may_copy(const OpRow& row, std::span<const Datum> arguments, const Graph& expansion);

  /// The TensorFacts of each of `leaves`, which are all that can be used from here on.
  std::string facts_of(std::span<const Datum> leaves);
  /// Gives the graph's inputs what facts_of said of them at the end of an earlier piece.
  void assume(std::span<const Datum> leaves, std::string_view facts);

  /// Python's `tensor.requires_grad`. Throws an Error if the ops so far do not decide it.
  bool requires_grad(const Datum& tensor);

  /// For each input of `call`, whether an output depends on it. Throws an Error if part of its gradient would
  /// be lost at the cut, or if PyTorch's answer depends on something that a graph does not say.
  std::vector<bool> find_used(const GradientCall& call);

 private:
  enum class Requires : uint8_t {
    no,
    unknown,
    for_caller,  ///< Only because the inputs are taken to.
    yes,
  };

  /// A tensor as Python sees it. An op that returns its argument gives the same object.
  struct Object {
    int family;  ///< The object that it is a view of, or itself. Writes reach the gradients of a whole
                 ///< family.
    int memory;  ///< The object whose memory it shows, through `detach` too.
    int block;   ///< As `memory`, but not through a view that may be a copy in PyTorch.
    size_t first_edge;
    Requires requires_grad = Requires::no;
    Requires written_requires = Requires::no;  ///< For a family: the most that was written to it.
    bool is_marked = false;                    ///< It came to require a gradient by `requires_grad_()`.
    bool is_input = false;
    bool has_open_strides = false;  ///< PyTorch's may be others.
    bool forbids_writes = false;    ///< For a block: in PyTorch, a write may reach more than it names.
  };

  /// How the backward pass of an op may make an operand's gradient of its result's.
  enum class Passing : uint8_t { computed, unchanged, expanded };

  /// The memory that a gradient may have in PyTorch.
  struct GradientMemory {
    int64_t block;  ///< The block of a cotangent, or a negative number for what the backward pass makes.
    bool is_expanded = false;
  };

  /// How surely PyTorch records that one object was computed from another.
  enum class Link : uint8_t {
    nominal,  ///< It does not: the object is a gradient of the other.
    possible,
    certain,
  };
  using Reads = std::map<int, Link>;

  struct Edge {
    enum Kind : uint8_t { computes, views, writes } kind;
    int from, to;
    bool was_required;  ///< Whether `from` required a gradient at the time.
    Passing passing;
    Link link;
    Reads reads;  ///< The objects that the backward pass along it computes with.
  };

  struct Write {
    size_t edge;  ///< The number of edges when it was done.
    int family;
  };

  int object_of(const std::shared_ptr<TensorHandle>& tensor);
  int add_object();
  int add_alias(int base, bool is_detached);
  void add_edge(Edge::Kind kind, int from, int to, Passing passing, Reads reads = {},
                Link link = Link::certain);
  Requires requirement_of(int object) const;
  template <class Starts>
  bool reaches(int input, const std::vector<int>& outputs, const Starts& starts, Link least = Link::nominal,
               std::vector<size_t>* passed = nullptr) const;
  bool is_used(int input, const std::vector<int>& outputs, Link least = Link::nominal) const;
  Reads reads_between(int input, const std::vector<int>& outputs) const;
  void refuse_if_undecided(int input, size_t position, const std::vector<int>& outputs) const;
  static ValueTable<Passing> passings_in(const Graph& expansion);
  std::optional<GradientMemory> memory_of_gradient(int input, const GradientCall& call);
  void add_possible_sharing(int block, int other);
  std::set<int> sharing_with(int block) const;
  void note_write(int block, const Location& location);
  void note_read(int object) const;

  /// Does not keep a tensor's memory alive.
  using Numbers = std::map<std::weak_ptr<TensorHandle>, int, std::owner_less<>>;

  bool inputs_require_;
  std::string cut_;
  Numbers numbers_;
  Numbers switched_off_;  ///< The objects that these tensors are again once they are switched on.
  std::vector<Object> objects_;
  std::vector<Edge> edges_;                              ///< In the order of the ops.
  std::unordered_map<int, std::vector<Write>> writes_;   ///< By memory.
  std::unordered_map<int, std::vector<int>> may_share_;  ///< By block: other blocks.
  std::map<int, Requires> members_;  ///< The model's own objects, and what they required at the start.
  std::vector<int> asked_, differentiated_;  ///< Of requires_grad(), and the outputs of gradients by members.
  std::set<int> kept_;                       ///< The blocks that the method leaves in its module.
  std::map<int, std::string> from_earlier_calls_;  ///< By object: the name of its member.
  std::unordered_map<int, Location>
      unreadable_;  ///< By block: the write that may or may not have changed it.
};

}  // namespace braze::detail
