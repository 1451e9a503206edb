// The row and column schedules.

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "codegen/cpu/accumulators.h"
#include "codegen/cpu/math.h"
#include "codegen/cpu/ops.h"

namespace braze::detail::cpu {
namespace {

bool uses(const Kernel& kernel, const Pass& pass, int value) {
  bool found = false;
  for (const int user : pass.loop) for_each_use(kernel.body[user], [&](int used) { found |= used == value; });
  return found;
}

/// Whether `instr` loads whole vectors along a row, or one element for the row.
bool is_plain_load(const Instr& instr) {
  return instr.code == Code::load && instr.is_direct() &&
         (instr.at.strides.back() == 0 || instr.at.strides.back() == 1);
}

/// While stores to main memory fill the processor's queue, one that keeps a value costs more than a few
/// loads.
std::vector<Pass> choose_passes(const Kernel& kernel, const Choices& choices) {
  constexpr int cost_of_keeping = 8;
  std::vector<Pass> keeping = passes(kernel, Reuse::keep);
  if (kernel.schedule != Schedule::row || !choices.exceeds_caches) return keeping;
  std::vector<Pass> recomputing = passes(kernel, Reuse::recompute);
  int saved = 0;
  for (size_t p = 0; p < keeping.size(); ++p)
    saved += cost_of(kernel, keeping[p].loop) + cost_of_keeping * static_cast<int>(keeping[p].kept.size()) -
             cost_of(kernel, recomputing[p].loop);
  const auto is_plain = [](const Instr& instr) { return instr.code != Code::load || is_plain_load(instr); };
  return saved >= 0 && std::ranges::all_of(kernel.body, is_plain) ? recomputing : keeping;
}

/// Writes the passes of a kernel for one outer point, or for one vector of them.
class Sweeps {
 public:
  explicit Sweeps(Loops& loops)
      : loops_(loops),
        kernel_(loops.kernel),
        access_(loops.access),
        body_(loops.body),
        along_rows_(has_rows(kernel_)),
        last_(loops.last),
        passes_(choose_passes(kernel_, loops.choices)) {
    assign_homes();
  }

  void write() {
    for (int p = 0; p < passes_.size(); ++p) {
      const Pass& pass = passes_[p];
      body_.run(pass.once);
      if (pass.loop.empty()) continue;
      const Accumulators sums(loops_, pass);
      const Regs totals = loops_.inner_axes(last_, pass.loop, sums.empty_totals(access_.lanes.parts),
                                            [&](const Regs& now) { return sweep_last_axis(p, sums, now); });
      sums.finish(along_rows_ ? sums.merge_lanes(totals) : totals);
    }
  }

 private:
  Regs sweep_last_axis(int p, const Accumulators& sums, const Regs& totals) {
    const Reg end = loops_.extent(last_);
    if (!sums.blocked()) return sums.add_to_totals(totals, block(p, sums, 0, end));
    const int64_t length = along_rows_ ? block_terms * loops_.width * loops_.unroll : block_terms;
    auto one_block = [&](const Reg& begin, const Regs& now) {
      return sums.add_to_totals(now, block(p, sums, begin, math::at_most(begin + length, end)));
    };
    return loops_.w.loop("block", 0, end, length, totals, one_block).carried;
  }

  /// The partial results of pass `p` over a range of the last axis.
  Regs block(int p, const Accumulators& sums, const Reg& begin, const Reg& end) {
    const Pass& pass = passes_[p];
    auto step = [&](const Regs& partials) {
      restore(p);
      if (!along_rows_)
        prefetch_columns(pass);
      else if (passes_.size() < 3)
        prefetch_along_row();
      else
        prefetch_later_row(p);
      body_.run(pass.loop);
      for (const int i : pass.kept) {
        if (!loads_again(i)) access_.store_vectors(kept_address(i), body_.value(i));
      }
      return sums.take(partials, along_rows_ ? access_.lanes.mask : Reg());
    };
    if (!along_rows_) return loops_.points(last_, begin, end, sums.empty_partials(access_.lanes.parts), step);
    if (loops_.choices.is_short)
      return loops_.masked_vectors(last_, begin, end, sums.empty_partials(1), step);
    if (sums.empty_partials(1).empty()) {
      loops_.aligned_vectors(last_, begin, end, [&] { step({}); });
      return {};
    }
    return loops_.vectors(last_, begin, end, sums.empty_partials(loops_.unroll), step,
                          [&](const Regs& partials) { return sums.merge_parts(partials); });
  }

  /// Memory would idle during the later sweeps, so each fetches a share of a later row, in these
  /// proportions. The slow ones take more: heavy ones before the last, such as a softmax's exp, or else,
  /// except on AMD, a last one that writes to main memory.
  std::vector<int> prefetch_shares() const {
    constexpr int least_heavy_cost = 16;
    std::vector<int> shares(passes_.size() - 1, 1);
    for (size_t p = 0; p + 1 < shares.size(); ++p)
      if (cost_of(kernel_, passes_[p].loop) >= least_heavy_cost) shares[p] = 2;
    const auto is_store = [&](int i) { return kernel_.body[i].code == Code::store; };
    if (!loops_.w.processor().is_amd() && loops_.choices.exceeds_caches && std::ranges::max(shares) == 1 &&
        std::ranges::any_of(passes_[shares.size() - 1].loop, is_store))
      shares.back() = 3;
    return shares;
  }

  void prefetch_along_row() {
    if (!loops_.choices.is_bound_by_memory) return;
    for (const int i : passes_[0].loop)
      if (is_streamed(kernel_.body[i], last_))
        access_.prefetch(i, bytes_just_ahead / size_of(kernel_.body[i].dtype));
  }

  void prefetch_later_row(int p) {
    if (access_.lanes.mask) return;
    const std::vector<int> shares = prefetch_shares();
    const int rows = kernel_.outer - 1, before = std::reduce(shares.begin(), shares.begin() + p),
              whole = std::reduce(shares.begin(), shares.end());
    const Reg& index = access_.indices[last_];
    const Reg shift = map("udiv #0, $1", {access_.size(last_) * before + index * shares[p], whole}) - index;
    const bool repeats = loops_.w.processor().is_amd() && loops_.choices.exceeds_caches;
    const double steps = repeats ? 2 : static_cast<double>(shares[p]) / whole;
    for (const int i : passes_[0].loop) {
      const Instr& load = kernel_.body[i];
      if (load.code != Code::load || load.at.strides[rows] == 0) continue;
      // If rows are short, the next one is too near to arrive in time.
      const auto ahead = [i, rows](const Kernel& k) {
        const int64_t row_bytes = k.inner_points() * size_of(k.body[i].dtype);
        return ceil_div(bytes_ahead, row_bytes) * k.body[i].at.strides[rows];
      };
      access_.prefetch(i, access_.parameter(fmt::format("v{}.ahead", i), ahead) + shift, steps);
    }
  }

  /// No processor foresees a walk down columns. A short one is best helped with the columns beside it.
  void prefetch_columns(const Pass& pass) {
    constexpr int rows_ahead = 16, steps_beside = 2;
    for (const int i : pass.loop) {
      if (kernel_.body[i].code != Code::load) continue;
      access_.prefetch(i, loops_.choices.is_short ? Reg(steps_beside * loops_.width * loops_.unroll)
                                                  : access_.stride(i, last_) * rows_ahead);
    }
  }

  /// A contiguous row that an earlier pass read is in the cache already, and needs no copy.
  bool loads_again(int i) const {
    const Instr& instr = kernel_.body[i];
    if (along_rows_) return is_plain_load(instr);
    return instr.code == Code::load && instr.is_direct() && instr.at.strides[kernel_.outer - 1] == 0;
  }

  /// A kept value takes over the memory of one that no later pass uses, to stay in the first cache.
  void assign_homes() {
    std::vector<int> tenants;
    for (auto pass = passes_.begin(); pass != passes_.end(); ++pass) {
      for (const int i : pass->kept) {
        if (loads_again(i)) continue;
        const auto leaving = std::ranges::find_if(tenants, [&](int old) {
          return kernel_.body[old].dtype == kernel_.body[i].dtype &&
                 std::none_of(pass + 1, passes_.end(),
                              [&](const Pass& later) { return uses(kernel_, later, old); });
        });
        homes_[i] = static_cast<int>(leaving - tenants.begin());
        (leaving == tenants.end() ? tenants.emplace_back() : *leaving) = i;
      }
    }
  }

  /// Brings back the values of earlier passes that pass `p` uses.
  void restore(int p) {
    for (int earlier = 0; earlier < p; ++earlier) {
      for (const int i : passes_[earlier].kept) {
        if (!uses(kernel_, passes_[p], i)) continue;
        if (loads_again(i)) {
          body_.compute({i});
        } else {
          body_.value(i) = access_.load_vectors(kept_address(i), element_of(kernel_.body[i].dtype));
        }
      }
    }
  }

  /// Kept values lie in the order of the inner points: in rows padded to whole vectors, or else as one
  /// step's vectors for each point.
  Reg kept_address(int i) {
    const int64_t width = loops_.width, padding = along_rows_ ? width : 1;
    const int64_t group = along_rows_ ? 1 : width * loops_.unroll;
    const auto pitch = [padding](const Kernel& k) { return ceil_div(k.sizes.back(), padding) * padding; };
    loops_.w.name_after("kept");
    Reg point = access_.indices[kernel_.outer];
    for (int axis = kernel_.outer + 1; axis <= last_; ++axis) {
      point = point * (axis < last_ ? access_.size(axis) : access_.parameter("kept.pitch", pitch)) +
              access_.indices[axis];
    }
    const DType dtype = kernel_.body[i].dtype;
    // The last sweep's vectors may start anywhere, and so read up to one beyond the last row.
    const Reg start = access_.scratch(fmt::format("kept{}", homes_.at(i)), [=](const Kernel& k) {
      return (k.inner_points() / k.sizes.back() * pitch(k) * group + width) * size_of(dtype);
    });
    return advance(start, stored_element_of(dtype), group == 1 ? point : point * group);
  }

  Loops& loops_;
  const Kernel& kernel_;
  Accessor& access_;
  BodyWriter& body_;
  bool along_rows_;
  int last_;
  std::vector<Pass> passes_;
  std::map<int, int> homes_;  ///< Which piece of scratch memory holds each kept value.
};

}  // namespace

void write_reduction(Loops& loops) {
  Sweeps sweeps(loops);
  if (has_rows(loops.kernel)) return loops.outer(loops.kernel.outer, [&] { sweeps.write(); });
  const int across = loops.kernel.outer - 1;
  const std::vector<Pass> plan = passes(loops.kernel, Reuse::keep);
  if (plan.size() == 2 && !loops.choices.is_short)
    return loops.outer(across, [&] { write_bands(loops, plan[0], plan[1]); });
  loops.outer(across, [&] { loops.vectors(across, [&] { sweeps.write(); }); });
}

}  // namespace braze::detail::cpu
