// Writes a finished group out as a nest.

#include <algorithm>
#include <bit>
#include <map>

#include "fuser/group/group.h"
#include "ir/ops/builder/custom.h"

namespace braze::detail {
namespace {

/// Beyond this, a value is left to the kernel's arithmetic, which may wrap around.
constexpr int64_t largest = int64_t{1} << 31;

bool is_small(int64_t value) { return value > -largest && value < largest; }

bool is_fixed(const Linear& value) {
  return std::ranges::all_of(value.strides, [](int64_t stride) { return stride == 0; });
}

bool is_small(const Linear& value, const Shape& sizes) {
  for (size_t a = 0; a < sizes.size(); ++a)
    if (value.strides[a] != 0 &&
        !(is_small(value.strides[a]) && is_small(sizes[a]) && is_small(value.strides[a] * sizes[a])))
      return false;
  return is_small(value.offset);
}

/// Finds the i64 values of a growing nest that are affine in its axes, such as `2 * arange(n) + 1`. A gather
/// at such an index is a strided load, and needs no check if the index cannot leave its range.
class AffineValues {
 public:
  explicit AffineValues(const Step& step) : step_(step) {}

  std::optional<Linear> of(int instr) {
    while (values_.size() <= instr) {
      std::optional<Linear> value = derive(step_.nest.body[values_.size()]);
      values_.push_back(value && is_small(*value, step_.nest.sizes) ? std::move(value) : std::nullopt);
    }
    return values_[instr];
  }

  /// The result of `op` on these instructions, if it is a comparison that comes out the same at every point.
  std::optional<bool> decide(Pointwise op, const std::vector<int>& operands) {
    if (op != Pointwise::lt && op != Pointwise::ge) return std::nullopt;
    std::optional<Linear> difference = of(operands[0]);
    const std::optional<Linear> bound = of(operands[1]);
    if (!difference || !bound || !is_fixed(*bound)) return std::nullopt;
    difference->add(*bound, -1);
    const Range range = difference->range(step_.nest.sizes);
    if (range.first < 0 && range.last >= 0) return std::nullopt;
    return (range.last < 0) == (op == Pointwise::lt);
  }

 private:
  std::optional<Linear> derive(const Instr& instr) const {
    if (instr.dtype != DType::i64) return std::nullopt;
    if (instr.code == Code::index) return instr.indirect.empty() ? std::optional(instr.at) : std::nullopt;
    Linear result{0, Shape(step_.nest.sizes.size(), 0)};
    if (instr.code == Code::constant) return Linear{instr.value.to_int(), result.strides};
    if (instr.code == Code::scalar && step_.scalars[instr.slot]->prim == Prim::literal)
      return Linear{step_.scalars[instr.slot]->attribute<HostTensor>("value")->get(0).to_int(),
                    result.strides};
    if (instr.code != Code::apply || !values_[instr.operands.front()] || !values_[instr.operands.back()])
      return std::nullopt;

    const Linear &a = *values_[instr.operands.front()], &b = *values_[instr.operands.back()];
    if (instr.op == Pointwise::neg) {
      result.add(a, -1);
    } else if (instr.op == Pointwise::add || instr.op == Pointwise::sub) {
      result = a;
      result.add(b, instr.op == Pointwise::add ? 1 : -1);
    } else if (instr.op == Pointwise::mul && (is_fixed(a) || is_fixed(b))) {
      result.add(is_fixed(a) ? b : a, is_fixed(a) ? a.offset : b.offset);
    } else {
      return std::nullopt;
    }
    return result;
  }

  const Step& step_;
  std::vector<std::optional<Linear>> values_;  ///< For the instructions so far.
};

class NestBuilder {
 public:
  explicit NestBuilder(const Group& group) : group_(group), space_(group.space) {
    for (const Role role : {Role::outer, Role::inner}) {
      step_.nest.outer = static_cast<int>(loops_.size());
      for (size_t a = 0; a < space_.sizes().size(); ++a)
        if (role_of(a) == role) loops_.push_back(a);
    }
    step_.nest.sizes = permuted(space_.sizes(), loops_);
    copies_.emplace_back(space_.sizes().size(), 0);
    for (size_t a = 0; a < space_.sizes().size(); ++a) {
      if (space_.role(a) != Role::unrolled) continue;
      for (size_t i = 0, count = copies_.size() * (space_.sizes()[a] - 1); i < count; ++i)
        ++copies_.emplace_back(Shape(copies_[i]))[a];
    }
    values_.resize(group.instances.size() * copies_.size(), -1);
    for (const int instance : group.resolved) is_resolved_[instance] = true;
  }

  Step run() && {
    for (auto instance = group_.resolved.rbegin(); instance != group_.resolved.rend(); ++instance) {
      const Instance& it = group_.instances[*instance];
      build(*instance);
      if (it.source)
        slot_for(step_.loaded, it.value);
      else if (step_.nodes.empty() || step_.nodes.back() != it.value->node())
        step_.nodes.push_back(it.value->node());
    }
    for (auto it = group_.stores.rbegin(); it != group_.stores.rend(); ++it) store(*it);
    if (!group_.scatters.empty()) scatter();

    keep_effects(step_.nest);
    // Reductions may all have been unrolled, or turned out to belong to another group.
    if (!step_.nest.has(Code::reduce) && !step_.nest.has(Code::scan) && group_.scatters.empty())
      drop_idle_inner_axes();
    return std::move(step_);
  }

 private:
  std::vector<Instr>& body() { return step_.nest.body; }
  int& value(int instance, size_t copy) { return values_[instance * copies_.size() + copy]; }

  /// The inner axes of a scatter are those along which its points may mean one element.
  Role role_of(size_t axis) const {
    if (group_.scatters.empty() || space_.role(axis) != Role::outer) return space_.role(axis);
    const auto moves = [&](const Linear& at) { return at.strides[axis] != 0; };
    return std::ranges::any_of(space_[group_.scatters[0].meant], moves) ? Role::outer : Role::inner;
  }

  /// The graph's order has operands first, but not always the index that an instance is gathered at.
  void build(int instance) {
    if (value(instance, 0) >= 0) return;
    const Instance& it = group_.instances[instance];
    if (!is_resolved_[instance]) bug("the fuser neither loads nor computes %{}", it.value->name);
    const size_t interrupted = copy_;
    for (const int operand : it.operands) build(operand);
    for (copy_ = 0; copy_ < copies_.size(); ++copy_) {
      const int made = value(instance, copy_) = it.source ? load(it) : compute(it);
      if (body()[made].name.empty()) body()[made].name = it.value->name;
    }
    copy_ = interrupted;
  }

  /// Inner axes that nothing runs along go. Others stay inner only if some store is once a row.
  void drop_idle_inner_axes() {
    Nest& nest = step_.nest;
    bool all_inner = true, none_inner = true;
    for (const Instr& instr : body()) {
      if (instr.code != Code::store) continue;
      const bool is_inner = std::any_of(instr.at.strides.begin() + nest.outer, instr.at.strides.end(),
                                        [](int64_t stride) { return stride != 0; });
      (is_inner ? none_inner : all_inner) = false;
    }
    if (none_inner) std::fill(nest.sizes.begin() + nest.outer, nest.sizes.end(), 1);
    if (all_inner || none_inner) nest.outer = static_cast<int>(nest.sizes.size());
  }

  int add(Instr instr) {
    Shape key{int64_t(instr.code), int64_t(instr.dtype), int64_t(instr.op), int64_t(instr.reduction),
              instr.mask,          instr.slot,           instr.limit,       instr.value.bits(),
              instr.at.offset};
    key.insert(key.end(), instr.operands.begin(), instr.operands.end());
    key.insert(key.end(), instr.at.strides.begin(), instr.at.strides.end());
    for (const Indirect& term : instr.indirect) key.insert(key.end(), {term.index, term.stride});
    const auto [entry, is_new] = numbers_.emplace(std::move(key), static_cast<int>(body().size()));
    if (is_new) body().push_back(std::move(instr));
    return entry->second;
  }

  int constant(Scalar value, DType dtype) { return add(constant_instr(value, dtype)); }

  int apply(Pointwise op, DType dtype, std::vector<int> operands) {
    if (const auto truth = affine_.decide(op, operands)) return constant(*truth, dtype);
    if (const auto first =
            dtype == DType::boolean || op == Pointwise::where ? known(operands[0]) : std::nullopt) {
      if (op == Pointwise::where) return operands[*first ? 1 : 2];
      if (op == Pointwise::bit_not) return constant(!*first, dtype);
      if (op == Pointwise::bit_and) return operands[*first ? 1 : 0];
    }
    return add({.code = Code::apply, .dtype = dtype, .op = op, .operands = std::move(operands)});
  }

  std::optional<bool> known(int instr) {
    return body()[instr].code == Code::constant ? std::optional(body()[instr].value.to_bool()) : std::nullopt;
  }

  /// `instr` at a position in the space's axes, for the copy being written.
  Instr placed(Instr instr, const Linear& at) {
    instr.at = {at.offset, permuted(at.strides, loops_)};
    for (size_t a = 0; a < at.strides.size(); ++a) {
      instr.at.offset += at.strides[a] * copies_[copy_][a];
      if (at.strides[a] == 0 || space_.role(a) != Role::indirect) continue;
      const int source = space_.lookup(a).instance;
      build(source);
      if (const std::optional<Linear> regular = affine_.of(value(source, copy_)); regular && !instr.scatters)
        instr.at.add(*regular, at.strides[a]);
      else
        instr.indirect.push_back({value(source, copy_), at.strides[a], space_.sizes()[a]});
    }
    return instr;
  }

  Linear address(int index, const Window& window) const {
    Linear at = space_.zero();
    at.offset = window.offset;
    for (size_t d = 0; d < window.strides.size(); ++d) at.add(space_[index][d], window.strides[d]);
    return at;
  }

  int both(int a, int b) {
    if (const auto fixed = known(a)) return *fixed ? b : a;
    if (const auto fixed = known(b)) return *fixed ? a : b;
    return apply(Pointwise::bit_and, DType::boolean, {a, b});
  }

  int condition(int mask) {
    if (mask < 0) return constant(true, DType::boolean);
    const auto& [parent, index, limit] = group_.masks[mask];
    Instr within = placed({.code = Code::within, .dtype = DType::boolean, .limit = limit}, space_[index][0]);
    const Range range = within.reach(step_.nest.sizes);
    const int own = range.is_below(limit) || !range.meets({0, limit - 1})
                        ? constant(range.is_below(limit), DType::boolean)
                        : add(std::move(within));
    return both(condition(parent), own);
  }

  int load(const Instance& it) {
    const DType dtype = it.value->tensor().dtype;
    const int mask = it.mask < 0 ? -1 : condition(it.mask);
    if (mask >= 0 && known(mask) == false) return constant(0, dtype);
    return add(placed({.code = Code::load,
                       .dtype = dtype,
                       .mask = mask < 0 || known(mask) ? -1 : mask,
                       .slot = slot_for(step_.buffers, it.source->root)},
                      address(it.index, it.source->window)));
  }

  void store(const Store& store) {
    const Instance& it = group_.instances[store.instance];
    for (copy_ = 0; copy_ < copies_.size(); ++copy_) {
      if (!is_first_along(space_.axes(Role::unrolled) & ~space_.axes_of(it.index), copy_)) continue;
      add(placed({.code = Code::store,
                  .dtype = it.value->tensor().dtype,
                  .operands = {value(store.instance, copy_)},
                  .slot = slot_for(step_.buffers, store.region.root)},
                 address(it.index, store.region.window)));
    }
    if (store.copy)
      step_.nodes.push_back(store.copy);
    else
      step_.stored.push_back(it.value);
  }

  /// The condition that a scatter's indices pass their checks, as far as the kernel sees those; or -1.
  int mask_of(const Instance& scatter) {
    int valid = constant(true, DType::boolean);
    for (size_t k = 0; k + 1 < scatter.operands.size(); ++k)
      if (const auto found = passes_check_.find(value(scatter.operands[k], 0)); found != passes_check_.end())
        valid = both(valid, found->second);
    return known(valid) == true ? -1 : valid;
  }

  /// All scatters write to the last one's result. Equal stores are not merged, since each adds.
  void scatter() {
    SsaValue* result = group_.instances[group_.scatters.front().instance].value;
    SsaValue* operand = group_.instances[group_.scatters.back().instance].value->node()->input(0);
    std::vector<Instr> stores;
    for (auto it = group_.scatters.rbegin(); it != group_.scatters.rend(); ++it) {
      const int mask = mask_of(group_.instances[it->instance]);
      for (copy_ = 0; copy_ < copies_.size(); ++copy_)
        stores.push_back(placed({.code = Code::store,
                                 .dtype = result->tensor().dtype,
                                 .op = Pointwise::add,
                                 .operands = {value(it->instance, copy_)},
                                 .mask = mask,
                                 .slot = slot_for(step_.buffers, result),
                                 .accumulates = result->prim() == Prim::scatter_add,
                                 .scatters = true},
                                address(it->meant, {result->tensor().sizes, result->tensor().strides})));
    }
    body().insert(body().end(), stores.begin(), stores.end());
    slot_for(step_.loaded, operand);
    slot_for(step_.buffers, view_root(operand));
    step_.stored.push_back(result);
  }

  bool is_first_along(uint64_t axes, size_t copy) const {
    for (; axes; axes &= axes - 1)
      if (copies_[copy][std::countr_zero(axes)] != 0) return false;
    return true;
  }

  int compute(const Instance& it) {
    const Node& node = *it.value->node();
    const DType dtype = it.value->tensor().dtype;
    std::vector<int> operands;
    for (const int operand : it.operands) operands.push_back(value(operand, copy_));
    switch (node.prim) {
      case Prim::literal:
        if (!is_parameter(node)) return constant(node.attribute<HostTensor>("value")->get(0), dtype);
        [[fallthrough]];
      case Prim::number:
      case Prim::random_key: {
        const int scalar = add(
            {.code = Code::scalar, .dtype = compute_dtype(dtype), .slot = slot_for(step_.scalars, &node)});
        return is_half(dtype) ? apply(Pointwise::cast, dtype, {scalar}) : scalar;
      }
      case Prim::iota: return add(placed({.code = Code::index, .dtype = dtype}, space_[it.index][0]));
      case Prim::pointwise:
        if (node.is(Pointwise::custom)) return custom(node, std::move(operands));
        return node.is(Pointwise::check) ? check(it, operands)
                                         : apply(node.pointwise, dtype, std::move(operands));
      case Prim::reduce: return reduce(it);
      case Prim::cat: return choose(it, operands);
      case Prim::scan:
        return add({.code = Code::scan, .dtype = dtype, .operands = {operands[0], constant(0, dtype)}});
      case Prim::gather:
      case Prim::scatter:
      case Prim::scatter_add: return operands.back();
      case Prim::permute:
      case Prim::reshape:
      case Prim::expand:
      case Prim::slice:
      case Prim::diagonal:
      case Prim::unfold:
      case Prim::detach:
      case Prim::flip:
      case Prim::clone:
      case Prim::with_gradient: return operands[0];
      case Prim::none:
      case Prim::convolution:
      case Prim::matmul:
      case Prim::copy:
      case Prim::empty: break;
    }
    bug("{} cannot be part of a kernel", node.kind);
  }

  int custom(const Node& node, std::vector<int> operands) {
    operands.insert(operands.begin(),
                    add({.code = Code::scalar, .dtype = DType::i64, .slot = slot_for(step_.scalars, &node)}));
    return add({.code = Code::apply,
                .dtype = node.output()->tensor().dtype,
                .op = Pointwise::custom,
                .operands = std::move(operands),
                .custom = &custom_of(node)});
  }

  int check(const Instance& it, const std::vector<int>& operands) {
    const int broken = both(condition(it.mask), apply(Pointwise::bit_not, DType::boolean, {operands[1]}));
    if (known(broken) != false) {
      const int slot = slot_for(step_.scalars, it.value->node());
      add({.code = Code::fault, .dtype = DType::boolean, .operands = {broken}, .slot = slot});
    }
    if (it.mask < 0) passes_check_.emplace(operands[0], operands[1]);
    return operands[0];
  }

  int choose(const Instance& it, const std::vector<int>& operands) {
    const DType dtype = it.value->tensor().dtype;
    int result = -1;
    for (size_t i = operands.size(); i-- > 0;) {
      const int chosen = condition(it.choices[i]);
      if (known(chosen) == false) continue;
      result = result < 0 || known(chosen) ? operands[i]
                                           : apply(Pointwise::where, dtype, {chosen, operands[i], result});
    }
    return result < 0 ? constant(0, dtype) : result;
  }

  /// The copies of the operand along unrolled axes are joined first, then the inner axes are reduced.
  int reduce(const Instance& it) {
    const Reduction reduction = it.value->node()->reduction;
    const DType dtype = it.value->tensor().dtype;
    const int operand = it.operands[0];
    const uint64_t along = space_.axes_of(group_.instances[operand].index) & ~space_.axes_of(it.index);
    int joined = -1;
    for (size_t other = 0; other < copies_.size(); ++other) {
      bool same_row = true;
      for (size_t a = 0; a < space_.sizes().size(); ++a)
        same_row &= (along >> a & 1) || copies_[other][a] == copies_[copy_][a];
      if (!same_row) continue;
      joined = joined < 0 ? value(operand, other)
                          : apply(combiner(reduction), dtype, {joined, value(operand, other)});
    }
    if (!(along & space_.axes(Role::inner))) return joined;
    return add({.code = Code::reduce, .dtype = dtype, .reduction = reduction, .operands = {joined}});
  }

  const Group& group_;
  const Space& space_;
  Step step_;
  AffineValues affine_{step_};
  Shape loops_;                ///< The space's axis for each of the nest's.
  std::vector<Shape> copies_;  ///< Each is a position along the unrolled axes.
  size_t copy_ = 0;
  std::vector<int> values_;  ///< The instruction for each instance and copy.
  std::vector<bool> is_resolved_ = std::vector<bool>(group_.instances.size());
  std::map<Shape, int> numbers_;
  std::map<int, int> passes_check_;  ///< For each instruction that is checked, the condition.
};

}  // namespace

Step build_step(const Group& group) { return NestBuilder(group).run(); }

}  // namespace braze::detail
