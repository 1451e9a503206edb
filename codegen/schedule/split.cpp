#include <algorithm>
#include <map>
#include <utility>

#include "codegen/schedule/exponentials.h"

namespace braze::detail {
namespace {

class Splitter {
 public:
  Splitter(const Kernel& whole, int64_t length, const std::vector<ExponentialSum>& exponentials,
           Stages& stages)
      : whole_(whole),
        length_(length),
        chunks_(ceil_div(whole.sizes[whole.outer], length)),
        exponentials_(exponentials),
        stages_(stages) {
    // The partial results lie so that the second stage reads them along its lanes, as the first wrote them.
    Shape sizes(whole.sizes.begin(), whole.sizes.begin() + whole.outer);
    partial_strides_ = contiguous_strides(sizes);
    if (whole.schedule == Schedule::row)
      for (int64_t& stride : partial_strides_) stride *= chunks_;
    // Every chunk's columns start aligned, however many they are.
    chunk_stride_ = whole.schedule == Schedule::row ? 1 : ceil_div(whole.outer_points(), 4) * 4;
  }

  void run() && {
    stages_.add(first_stage());
    stages_.add(arranged(second_stage(), stages_.machine));
  }

 private:
  bool is_inner(size_t instr) const { return varying_[instr] >> whole_.outer != 0; }

  const ExponentialSum* exponential_sum(int reduce) const {
    const auto found = std::ranges::find(exponentials_, reduce, &ExponentialSum::sum);
    return found == exponentials_.end() ? nullptr : &*found;
  }

  /// Stores a chunk's result in a new scratch buffer, and gives the slot of that.
  int store_partial(Kernel& kernel, int reduce) {
    Instr element = stages_.scratch("partial", kernel.body[reduce].dtype,
                                    chunks_ * std::max(chunk_stride_, whole_.outer_points()));
    element.at.strides = partial_strides_;
    element.at.strides.insert(element.at.strides.begin(), chunk_stride_);
    Draft(kernel).store(element, reduce);
    return element.slot;
  }

  Kernel first_stage() {
    Kernel kernel = whole_;
    cut_into_chunks(kernel, length_);
    Draft draft(kernel);
    std::map<int, int> peaks;  // The maximum of each value that has one.
    for (int i = 0; i < std::ssize(whole_.body); ++i) {
      const Instr& instr = whole_.body[i];
      if (instr.code != Code::reduce || exponential_sum(i)) continue;
      partials_[i] = {store_partial(kernel, i)};
      if (instr.reduction == Reduction::amax && peaks.emplace(instr.operands[0], i).second)
        partial_peaks_[instr.operands[0]] = partials_[i][0];
    }
    for (const ExponentialSum& it : exponentials_) {
      if (!peaks.contains(it.x)) {
        peaks[it.x] = draft.reduce(Reduction::amax, it.x);
        partial_peaks_[it.x] = store_partial(kernel, peaks[it.x]);
      }
      for (const int term : terms_in_chunk(kernel, it, peaks[it.x]))
        partials_[it.sum].push_back(store_partial(kernel, draft.reduce(Reduction::sum, term)));
    }
    std::vector<bool> wanted;
    for (size_t i = 0; i < kernel.body.size(); ++i)
      wanted.push_back(kernel.body[i].is_effect() && (i >= whole_.body.size() || is_inner(i)));
    keep_only(kernel, std::move(wanted));
    drop_idle_outer_axis(kernel);
    return kernel;
  }

  Nest second_stage() const {
    Nest nest{Shape(whole_.sizes.begin(), whole_.sizes.begin() + whole_.outer), whole_.outer};
    nest.sizes.push_back(chunks_);
    Draft draft(nest);
    Linear at{0, partial_strides_};
    at.strides.push_back(chunk_stride_);
    std::map<int, int> loads;  // By slot.
    std::vector<int> moved;
    std::vector<bool> wanted;
    for (Instr instr : whole_.body) {
      const auto i = static_cast<int>(moved.size());
      const auto partial = [&](int slot) {
        if (!loads.contains(slot)) loads[slot] = draft.load({.dtype = instr.dtype, .slot = slot, .at = at});
        return loads[slot];
      };
      for_each_use(instr, [&](int& used) { used = moved[used]; });
      if (instr.code == Code::reduce) {
        instr.operands.clear();
        for (const int slot : partials_.at(i)) instr.operands.push_back(partial(slot));
      }
      if (const ExponentialSum* it = exponential_sum(i))
        instr.operands = {
            share_of_chunk(draft, whole_, moved, *it, instr.operands, partial(partial_peaks_.at(it->x)))};
      wanted.resize(nest.body.size());
      wanted.push_back(instr.is_effect() && !is_inner(i));
      moved.push_back(draft.add(std::move(instr)));
    }
    keep_only(nest, std::move(wanted));
    return nest;
  }

  const Kernel& whole_;
  const int64_t length_, chunks_;
  const std::vector<ExponentialSum>& exponentials_;
  Stages& stages_;
  const std::vector<uint64_t> varying_ = varying_axes(whole_);
  Shape partial_strides_;
  int64_t chunk_stride_;
  /// The slots of the chunks' results for each reduction, and of their maxima of each value.
  std::map<int, std::vector<int>> partials_;
  std::map<int, int> partial_peaks_;
};

}  // namespace

int64_t chunk_length(const Kernel& kernel, const Machine& machine) {
  const bool is_row = kernel.schedule == Schedule::row;
  const int64_t wanted = is_row ? machine.rows_wanted : machine.columns_wanted;
  const int64_t chunks =
      std::min(ceil_div(wanted, unbatched_points(kernel)),
               kernel.inner_points() / (is_row ? machine.shortest_row_chunk : machine.shortest_column_chunk));
  if (kernel.outer_points() >= wanted || chunks < 2) return kernel.sizes[kernel.outer];
  // Once there is a second launch anyway, shorter chunks are better than idle processors.
  const int64_t to_fill = std::min(machine.fewest_row_chunks, 8 * chunks);
  return chunk_length_for(kernel, is_row ? std::max(chunks, to_fill) : chunks);
}

void add_split(const Kernel& whole, int64_t length, const std::vector<ExponentialSum>& exponentials,
               Stages& stages) {
  Splitter(whole, length, exponentials, stages).run();
}

}  // namespace braze::detail
