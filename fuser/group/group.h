#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "fuser/group/fuse.h"
#include "fuser/group/space.h"
#include "ir/ops/builder/structure.h"

namespace braze::detail {

/// A condition on a space's points: its parent's holds, and `0 <= index < limit`.
struct Mask {
  int parent;  ///< Or -1.
  int index;   ///< Of one dimension.
  int64_t limit;

  bool operator==(const Mask&) const = default;
};

/// Part of a buffer, which is named by the value that owns it.
struct Region {
  SsaValue* root = nullptr;
  Window window;
};

/// A value as a group wants it: at one index, and only where a mask holds.
struct Instance {
  SsaValue* value;
  int index;
  int mask;             ///< Or -1.
  bool looped = false;  ///< Something that runs along the inner axes uses it.
  /// Once it is resolved, it is either loaded from `source` or computed from `operands`.
  std::optional<Region> source;
  std::vector<int> operands;
  std::vector<int> choices;  ///< For a cat, the mask under which each operand is the one.
};

struct Store {
  int instance;
  Region region;
  const Node* copy;  ///< The Prim::copy that it carries out, or null if the region is the value's own.
};

struct Scattering {
  int instance;
  int meant;  ///< The index of the element that each point means.
};

/// A fused group under construction. It grows from its stores towards its loads: each instance is first
/// wanted, and later resolved when the sweep over the graph reaches its node.
class Group {
 public:
  /// `long_rows` are lengths of rows that it may sweep several times, though no one kernel can.
  explicit Group(Shape long_rows) : long_rows_(std::move(long_rows)) {}

  Space space;
  std::vector<Instance> instances;
  std::vector<Mask> masks;
  std::vector<Store> stores;
  std::vector<int> resolved;  ///< Instances, users before what they use.
  /// The scatters that it carries out, the last first. Each but the earliest overwrites the one before it.
  std::vector<Scattering> scatters;

  /// The instance of `value` at `index`, which is made if it is new.
  int want(SsaValue* value, int index, int mask, bool looped);
  /// The instance of `value` at the index of `peer`, whose value has the same sizes apart from 1s.
  int want_beside(SsaValue* value, int peer);
  void load(int instance, Region source);
  void store(int instance, Region region, const Node* copy);
  /// Makes an empty group carry out a scatter, or adds the one before its earliest. Gives the source's
  /// instance.
  int scatter(const Node& node);
  /// Whether it can add `node`, whose result only its earliest scatter uses. Both must add at like points.
  bool can_scatter_first(const Node& node) const;

  /// Whether `node` can be computed in `count` more instances, within the limits on kernel parameters and
  /// on time to compile.
  bool has_room(const Node& node, size_t count) const;
  /// Whether a store of the instance would write every element of its value, once.
  bool covers(int instance) const;
  /// Whether the instance is sure to reach every element of its value.
  bool sees_all(int instance) const;

  /// If the instance is broadcast along axes that would suit `reduction` as its row, and would then cover its
  /// value, makes them the inner axes and returns true.
  bool make_rows(int instance, const Node& reduction);

  /// The index at which a view, a flip, a scan or a reduction would want its operand, if it can be computed
  /// here. Asking about the last two commits the group to its axes if the answer is yes.
  std::optional<int> operand_index(int instance);
  /// Resolves a view, a flip, a scan or a reduction.
  void compute_from(int instance, int operand_index);
  /// Resolves any other primitive.
  void compute(int instance);
  /// Makes operand `first` on of an indexing primitive operands of the instance, and gives the index of the
  /// element that they mean in its operand 0. `points` is the index of the point p of its contract.
  int follow_indices(int instance, int points, size_t first);

 private:
  /// What a reduction runs along.
  struct Row {
    Row() = default;
    Row(const Node& reduction, const Shape& long_rows);

    int64_t length = 0;
    bool along_memory = false;
    bool can_repeat = false;  ///< Whether a group may sweep it several times.
  };

  int want_mask(Mask mask);
  void add_operand(int instance, SsaValue* value, int index, int mask);
  std::optional<int> reduced_index(int instance);
  /// Adds a scatter's loops, and gives the index of its points.
  int start_scatter(const Node& node);
  std::optional<int> scanned_index(int instance);
  bool choose_equal_piece(int instance);
  void choose_piece(int instance);
  void gather(int instance);
  bool fits(int64_t accesses, int64_t cost, int64_t copies) const;
  void resolve(int instance);
  void finish(int instance);

  Shape long_rows_;
  std::vector<int> open_;  ///< Instances that are not resolved yet: the only ones that can be wanted again.
  int64_t accesses_ = 0;   ///< Loads, stores, and instances that may yet become loads.
  int64_t bounds_ = 0;     ///< Masks that guard loads.
  int64_t cost_ = 0;
  Row row_;  ///< Of the first reduction.
  /// It has a scan or a scatter, whose points run in order, so no more of its axes may change their roles.
  bool ordered_ = false;
};

/// Writes a finished group out as a nest: once for each value of its unrolled axes, with equal
/// instructions merged and masks that are always true or false folded away.
Step build_step(const Group& group);

/// Whether a kernel can make this value from nothing but its arguments.
bool is_source(const SsaValue* value);
/// Whether the dimension of its operand that is innermost in memory is one that it reduces.
bool runs_along_memory(const Node& reduction);
/// Roughly, the vector instructions that a primitive takes.
int cost_of(const Node& node);

}  // namespace braze::detail
