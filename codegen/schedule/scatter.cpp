// The kernels of a scatter. docs/scatters.md gives the methods.

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cstdlib>
#include <functional>

#include "codegen/schedule/stages.h"

namespace braze::detail {
namespace {

/// A nest without its scattering stores, and those stores. They come in runs, one for each scatter of the
/// graph, within which they differ only in their offsets and values. Most of what follows takes one run.
struct Scatter {
  explicit Scatter(Nest nest) : rest(std::move(nest)) {
    for (const Instr& instr : rest.body)
      if (instr.scatters) stores.push_back(instr);
    // They come last, so no other instruction moves.
    rest.body.resize(rest.body.size() - stores.size());
    outer.assign(rest.sizes.begin(), rest.sizes.begin() + rest.outer);
    length = numel(rest.sizes) / numel(outer);
    for (const Indirect& term : first().indirect) rows *= term.limit;
    while (run < std::ssize(stores) && stores[run].at.offset != first().at.offset) ++run;
  }

  const Instr& first() const { return stores.front(); }

  Nest rest;
  std::vector<Instr> stores;
  Shape outer;
  int64_t length;    ///< The inner points, any of which may meet.
  int64_t rows = 1;  ///< The elements that they can reach.
  int64_t run = 1;   ///< The stores in a run.
};

/// Where elements lie in a scratch buffer that mirrors the destination: it has the outer axes, a dimension
/// for each of `terms`, and side by side an element for each store.
class Mirror {
 public:
  Mirror(Shape outer, Shape strides, std::vector<Indirect> terms, int64_t stores)
      : sizes_(std::move(outer)), terms_(std::move(terms)), outer_(sizes_.size()), stores_(stores) {
    strides.resize(outer_);
    for (const Indirect& term : terms_) {
      sizes_.push_back(term.limit);
      strides.push_back(term.stride);
    }
    for (int64_t& stride : strides) stride = std::abs(stride);
    strides_ = strides_like(sizes_, {strides});
    for (size_t a = 0; a < sizes_.size(); ++a) strides_[a] *= sizes_[a] == 1 ? 0 : stores;
  }

  int64_t elements() const { return numel(sizes_) * stores_; }
  const Shape& sizes() const { return sizes_; }

  /// Element `store` of `buffer` at the place that the terms give, in the scatter's nest.
  Instr looked_up(Instr buffer, int64_t store) const {
    buffer.at = {store, Shape(strides_.begin(), strides_.begin() + outer_)};
    buffer.indirect = terms_;
    for (size_t k = 0; k < terms_.size(); ++k) buffer.indirect[k].stride = strides_[outer_ + k];
    return buffer;
  }
  /// Element `store` of `buffer` at the point of a nest over sizes().
  Instr visited(Instr buffer, int64_t store) const {
    buffer.at = {store, strides_};
    return buffer;
  }

 private:
  Shape sizes_, strides_;
  std::vector<Indirect> terms_;
  size_t outer_;
  int64_t stores_;
};

Mirror mirror_of(const Scatter& scatter) {
  return {scatter.outer, scatter.first().at.strides, scatter.first().indirect, scatter.run};
}

/// The element of a scattering store in a nest over its mirror's sizes.
Instr visited(const Instr& store, size_t outer) {
  Instr element{.dtype = store.dtype, .slot = store.slot, .at = store.at};
  element.at.strides.resize(outer);
  for (const Indirect& term : store.indirect) element.at.strides.push_back(term.stride);
  return element;
}

/// Sets all `elements` of some buffers to -0, which changes no sum.
void clear(const std::vector<Instr>& buffers, int64_t elements, Stages& stages) {
  Nest nest{{elements}};
  Draft draft(nest);
  for (Instr buffer : buffers) {
    buffer.at = {0, {1}};
    draft.store(buffer, draft.constant(-0.0, buffer.dtype));
  }
  stages.add_pointwise(std::move(nest));
}

/// Each store at once, for points that cannot meet or whose order does not matter.
void add_directly(const Scatter& scatter, Stages& stages) {
  Nest nest = scatter.rest;
  Draft draft(nest);
  for (const Instr& store : scatter.stores) {
    if (!store.accumulates)
      draft.store(store, store.operands[0]);
    else if (scatter.length == 1)
      draft.increase(store, store.operands[0]);
    else
      draft.accumulate(store, Pointwise::add, store.operands[0]);
  }
  stages.add_pointwise(std::move(nest));
}

// On a CPU.

/// How many private copies of the destination would give threads work, at a small cost beside that work.
int64_t copies_wanted(const Kernel& kernel, const Scatter& scatter, const Machine& machine) {
  constexpr int64_t most_copies = 16, columns_per_thread = 64;
  const int64_t tasks = kernel.outer_points() / (kernel.lanes_are_inner() ? 1 : columns_per_thread);
  if (!scatter.first().accumulates || size_of(scatter.first().dtype) < 4) return 1;
  const int64_t copies =
      std::min({most_copies / std::max<int64_t>(tasks, 1), scatter.length / (2 * scatter.rows),
                numel(kernel.sizes) / machine.shortest_row_chunk});
  return static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(copies, 1)));
}

/// Each outer point takes its inner points in order. Long sums are cut into chunks, each of which adds to a
/// copy of its own.
void add_in_order(Nest nest, Stages& stages) {
  Kernel kernel = arranged(std::move(nest), stages.machine);
  const Scatter scatter(kernel);
  const int64_t length = chunk_length_for(kernel, copies_wanted(kernel, scatter, stages.machine));
  if (length >= kernel.sizes[kernel.outer]) return stages.add(std::move(kernel));

  cut_into_chunks(kernel, length);
  const Mirror mirror = mirror_of(scatter);
  const int64_t chunks = kernel.sizes[0];
  const Instr copies = stages.scratch("copies", scatter.first().dtype, chunks * mirror.elements());
  clear({copies}, chunks * mirror.elements(), stages);

  Nest sums{mirror.sizes(), static_cast<int>(mirror.sizes().size())};
  sums.sizes.push_back(chunks);
  Draft draft(sums);
  for (int64_t k = 0; k < std::ssize(scatter.stores); ++k) {
    Instr& store = kernel.body[scatter.rest.body.size() + k];
    const Instr redirected = mirror.looked_up(copies, k % scatter.run);
    store.slot = copies.slot;
    for (size_t term = 0; term < store.indirect.size(); ++term)
      store.indirect[term].stride = redirected.indirect[term].stride;
    store.at = redirected.at;
    store.at.strides.insert(store.at.strides.begin(), mirror.elements());
    store.at.strides.resize(kernel.sizes.size());

    if (k >= scatter.run) continue;
    Instr part = mirror.visited(copies, k);
    part.at.strides.push_back(mirror.elements());
    draft.increase(visited(scatter.stores[k], scatter.outer.size()),
                   draft.reduce(Reduction::sum, draft.load(part)));
  }
  drop_idle_outer_axis(kernel);
  stages.add(std::move(kernel));
  stages.add(arranged(std::move(sums), stages.machine));
}

// On a GPU.

/// Of the inner points that mean one element, the last.
struct Election {
  /// Adds the two kernels that hold it, and to the scatter's nest the instructions that read its outcome.
  Election(Scatter& scatter, Stages& stages) {
    const Instr store = scatter.first();
    Nest& nest = scatter.rest;
    // Outer points with the same indices share one election.
    const std::vector<uint64_t> varying = varying_axes(nest);
    uint64_t axes = 0;
    for (const Indirect& term : store.indirect) axes |= varying[term.index];
    if (store.mask >= 0) axes |= varying[store.mask];
    Shape outer = scatter.outer;
    for (size_t a = 0; a < outer.size(); ++a)
      if (!(axes >> a & 1)) outer[a] = 1;
    const Mirror mirror(outer, store.at.strides, store.indirect, 1);
    const DType dtype = scatter.length > INT32_MAX ? DType::i64 : DType::i32;
    Instr seat = mirror.looked_up(stages.scratch("last", dtype, mirror.elements()), 0);

    numbering.strides = contiguous_strides(nest.sizes);
    std::fill_n(numbering.strides.begin(), nest.outer, 0);
    const int own = Draft(nest).cast(Draft(nest).index(numbering), dtype);
    for (const bool votes : {false, true}) {
      Nest round = nest;
      std::ranges::copy(outer, round.sizes.begin());
      Draft draft(round);
      Instr ballot = seat;
      ballot.mask = votes ? store.mask : -1;
      keep_effects(round, votes ? draft.accumulate(ballot, Pointwise::maximum, own)
                                : draft.store(ballot, draft.constant(0, dtype)));
      stages.add_pointwise(std::move(round));
    }
    Draft draft(nest);
    const int last = draft.load(seat);
    wins = draft.both(store.mask, draft.apply(Pointwise::eq, {last, own}));
    winner = draft.cast(last, DType::i64);
  }

  Linear numbering;  ///< Of the inner points.
  int winner, wins;  ///< The number of the last point that means the same element; whether it is this one.
};

void add_last_wins(Scatter scatter, Stages& stages) {
  const Election election(scatter, stages);
  Draft draft(scatter.rest);
  for (Instr store : scatter.stores) {
    store.mask = election.wins;
    draft.store(store, store.operands[0]);
  }
  keep_effects(scatter.rest);
  stages.add_pointwise(std::move(scatter.rest));
}

/// Sums whose every addition is exact, so that atomics give the same bits in any order. Each term is cut
/// into pieces on grids that suit the largest term of its element, and each grid has a double of its own
/// (Demmel and Nguyen, "Fast Reproducible Floating-Point Summation", 2013). Integers need no grids.
class ExactSums {
 public:
  ExactSums(DType dtype, int64_t terms, int64_t elements, Stages& stages) : dtype_(dtype), terms_(terms) {
    if (!is_floating(dtype)) {
      levels_ = {stages.scratch("sums", DType::i32, elements)};
    } else {
      // A grid leaves room for all terms to meet. Together they go two bits below the largest one's last,
      // and one grid further, for the small terms that are left where the large ones cancel.
      const int bits = std::max(50 - static_cast<int>(std::bit_width<uint64_t>(terms)), 8);
      for (int left = (dtype == DType::f64 ? DBL_MANT_DIG : FLT_MANT_DIG) + 2 + bits; left > 0; left -= bits)
        levels_.push_back(stages.scratch("sums", DType::f64, elements));
      peaks_ = stages.scratch("peaks", compute_dtype(dtype), elements);
    }
    std::vector<Instr> buffers = levels_;
    if (peaks_) buffers.push_back(*peaks_);
    clear(buffers, elements, stages);
  }

  /// Gives the element of a buffer that is meant.
  using ElementOf = std::function<Instr(const Instr& buffer)>;

  bool needs_peaks() const { return peaks_.has_value(); }

  void measure(Draft& draft, const ElementOf& element_of, int term) const {
    const int size = draft.apply(Pointwise::abs, {draft.cast(term, peaks_->dtype)});
    draft.accumulate(
        element_of(*peaks_), Pointwise::maximum,
        draft.apply(Pointwise::where, {is_finite(draft, size), size, draft.constant(0, peaks_->dtype)}));
  }

  void deposit(Draft& draft, const ElementOf& element_of, int term) const {
    int rest = draft.cast(term, levels_[0].dtype);
    if (!peaks_) {
      draft.accumulate(element_of(levels_[0]), Pointwise::add, rest);
      return;
    }
    const int peak = draft.cast(draft.load(element_of(*peaks_)), DType::f64), scale = scale_for(draft, peak);
    const int finite = is_finite(draft, draft.apply(Pointwise::abs, {rest}));
    const int room =
        draft.apply(Pointwise::mul, {draft.cast(draft.index({terms_}), DType::f64), real(draft, 4)});
    int bound = draft.apply(Pointwise::mul, {peak, scale});
    rest = draft.apply(Pointwise::mul, {rest, scale});
    for (const Instr& level : levels_) {
      // Adding a large number and taking it away again rounds to its grid.
      const int large = draft.apply(Pointwise::mul, {bound, room});
      const int piece = draft.apply(Pointwise::sub, {draft.apply(Pointwise::add, {rest, large}), large});
      Instr sum = element_of(level);
      // Most terms have nothing on the last grid.
      if (&level == &levels_.back())
        sum.mask = draft.both(sum.mask, draft.apply(Pointwise::ne, {piece, real(draft, 0)}));
      draft.accumulate(sum, Pointwise::add, piece);
      rest =
          draft.apply(Pointwise::where, {finite, draft.apply(Pointwise::sub, {rest, piece}), real(draft, 0)});
      bound = draft.apply(Pointwise::mul, {large, real(draft, DBL_EPSILON)});
    }
  }

  int total(Draft& draft, const ElementOf& element_of) const {
    int sum = draft.load(element_of(levels_.back()));
    for (size_t level = levels_.size() - 1; level-- > 0;)
      sum = draft.apply(Pointwise::add, {draft.load(element_of(levels_[level])), sum});
    return dtype_ == DType::f64
               ? draft.apply(Pointwise::div, {sum, scale_for(draft, draft.load(element_of(*peaks_)))})
               : sum;
  }

 private:
  static int real(Draft& draft, double value) { return draft.constant(value, DType::f64); }

  static int is_finite(Draft& draft, int size) {
    return draft.apply(Pointwise::le, {draft.cast(size, DType::f64), real(draft, DBL_MAX)});
  }

  /// The grid of a huge double would overflow.
  int scale_for(Draft& draft, int peak) const {
    if (dtype_ != DType::f64) return real(draft, 1);
    return draft.apply(Pointwise::where, {draft.apply(Pointwise::gt, {peak, real(draft, 0x1p900)}),
                                          real(draft, 0x1p-100), real(draft, 1)});
  }

  DType dtype_;
  int64_t terms_;
  std::vector<Instr> levels_;
  std::optional<Instr> peaks_;
};

/// Sums are kept for every element of a small destination. For a large one, they are kept at the last of the
/// points that mean each element, so the work does not depend on its size.
void add_exact_sums(Scatter scatter, Stages& stages) {
  std::optional<Election> election;
  Mirror mirror = mirror_of(scatter);
  if (scatter.rows > scatter.length) {
    election.emplace(scatter, stages);
    const Indirect row{election->winner, scatter.first().indirect[0].stride, scatter.length};
    mirror = Mirror(scatter.outer, scatter.first().at.strides, {row}, std::ssize(scatter.stores));
  }
  const ExactSums sums(scatter.first().dtype, scatter.length, mirror.elements(), stages);
  const auto looked_up = [&](int64_t k, int mask) -> ExactSums::ElementOf {
    return [&mirror, k, mask](const Instr& buffer) {
      Instr element = mirror.looked_up(buffer, k);
      element.mask = mask;
      return element;
    };
  };

  // The nest's other effects, which may overwrite what it loads, happen in the last kernel that runs it.
  for (const bool measures : {true, false}) {
    if (measures && !sums.needs_peaks()) continue;
    Nest nest = scatter.rest;
    Draft draft(nest);
    for (int64_t k = 0; k < std::ssize(scatter.stores); ++k)
      (sums.*(measures ? &ExactSums::measure : &ExactSums::deposit))(
          draft, looked_up(k, scatter.first().mask), scatter.stores[k].operands[0]);
    keep_effects(nest, measures || election ? scatter.rest.body.size() : 0);
    stages.add_pointwise(std::move(nest));
  }

  Nest nest = election ? scatter.rest : Nest{mirror.sizes()};
  Draft draft(nest);
  for (int64_t k = 0; k < std::ssize(scatter.stores); ++k) {
    Instr element = election ? scatter.stores[k] : visited(scatter.stores[k], scatter.outer.size());
    if (election) element.mask = election->wins;
    const auto own = [&](const Instr& buffer) { return mirror.visited(buffer, k); };
    draft.increase(element, sums.total(draft, election ? looked_up(k, election->wins) : own));
  }
  keep_effects(nest);
  stages.add_pointwise(std::move(nest));
}

/// Adding bools is setting those that are true.
void set_instead_of_or(Scatter& scatter) {
  Draft draft(scatter.rest);
  for (Instr& store : scatter.stores) {
    store.mask = draft.both(store.mask, store.operands[0]);
    store.accumulates = false;
  }
}

/// The nest's other effects happen with the last run.
void add_run_by_run(const Scatter& scatter, Stages& stages) {
  for (auto run = scatter.stores.begin(); run != scatter.stores.end(); run += scatter.run) {
    Nest nest = scatter.rest;
    nest.body.insert(nest.body.end(), run, run + scatter.run);
    keep_effects(nest, run + scatter.run == scatter.stores.end() ? 0 : scatter.rest.body.size());
    schedule_scatter(std::move(nest), stages);
  }
}

}  // namespace

void schedule_scatter(Nest nest, Stages& stages) {
  Scatter scatter(nest);
  if (stages.machine.is_host && scatter.length > 1) return add_in_order(std::move(nest), stages);
  if (scatter.run < std::ssize(scatter.stores)) return add_run_by_run(scatter, stages);
  const DType dtype = scatter.first().dtype;
  const bool adds = scatter.first().accumulates;
  if (adds && dtype == DType::boolean) {
    set_instead_of_or(scatter);
    return add_directly(scatter, stages);
  }
  if (scatter.length == 1) return add_directly(scatter, stages);
  if (!adds) return add_last_wins(std::move(scatter), stages);
  if (size_of(dtype) >= 4 && (is_integer(dtype) || stages.machine.float_atomics))
    return add_directly(scatter, stages);
  add_exact_sums(std::move(scatter), stages);
}

}  // namespace braze::detail
