// A column kernel with one long sweep. It goes along a band of rows at a time, in the order of memory.

#include <fmt/core.h>

#include "codegen/cpu/accumulators.h"
#include "codegen/cpu/math.h"

namespace braze::detail::cpu {
namespace {

/// Columns whose partial results stay in the first cache meanwhile.
constexpr int64_t band_columns = 4096;

/// Rows side by side touch the partial results less often, but AMD's main memory delivers long rows faster in
/// turn.
int64_t band_rows(const Kernel& kernel, bool is_amd) {
  const bool is_large =
      numel(kernel.sizes) > most_points_in_cache && kernel.sizes[kernel.outer - 1] >= long_row;
  return is_large && is_amd ? 1 : 8;
}

/// Results for each column of the box, in scratch memory.
class Columns {
 public:
  Columns(Loops& loops, std::string name, Regs empty)
      : access_(loops.access),
        axis_(loops.kernel.outer - 1),
        name_(std::move(name)),
        empty_(std::move(empty)) {}

  Regs load() const {
    Regs values;
    for (size_t k = 0; k < empty_.size(); ++k)
      values.push_back(access_.load_vectors(address(k), empty_[k].type.element));
    return values;
  }
  void store(const Regs& values) const {
    for (size_t k = 0; k < values.size(); ++k) access_.store_vectors(address(k), values[k]);
  }
  void clear() const { store(empty_); }

 private:
  Reg address(size_t k) const {
    const Element element = empty_[k].type.element;
    const Reg start = access_.scratch(fmt::format("{}{}", name_, k), band_columns * bits_of(element) / 8);
    return advance(start, element, access_.indices[axis_] - access_.begin(axis_));
  }

  Accessor& access_;
  int axis_;
  std::string name_;
  Regs empty_;
};

}  // namespace

void write_bands(Loops& loops, const Pass& pass, const Pass& finish) {
  const Kernel& kernel = loops.kernel;
  const int across = kernel.outer - 1, last = loops.last;
  const Accumulators sums(loops, pass);
  const Columns partials(loops, "partials", sums.empty_partials(1)),
      totals(loops, "totals", sums.empty_totals(1));
  const bool is_amd = loops.w.processor().is_amd(), streams = loops.choices.streams_long_rows;
  const Reg rows =
      loops.access.parameter("band.rows", [is_amd](const Kernel& k) { return band_rows(k, is_amd); });
  const std::vector<int> streamed =
      kernel.select(pass.loop, [&](const Instr& i) { return is_streamed(i, across); });
  const auto prefetch_along_row = [&] {
    const int requests = streams ? 3 : 1;  // For each line.
    for (int request = requests; request > 0; --request)
      for (const int i : streamed)
        loops.access.prefetch(i, bytes_ahead * request / requests / size_of(kernel.body[i].dtype));
  };
  const auto prefetch_next_band = [&] {
    for (const int i : streamed) loops.access.prefetch(i, loops.access.stride(i, last) * rows);
  };
  const auto band = [&](const Reg& top, const Reg& bottom) {
    loops.vectors(across, [&] {
      loops.body.compute(pass.once);
      // In the top row alone: bands of several rows should not pay for it in each.
      if (is_amd) loops.body.inside(last, top, prefetch_along_row);
      partials.store(loops.points(last, top, bottom, partials.load(), [&](const Regs& now) {
        if (streams && !is_amd) prefetch_next_band();
        loops.body.run(pass.loop);
        return sums.take(now, {});
      }));
    });
  };
  const auto block = [&](const Reg& begin, const Reg& end) {
    loops.w.loop("band", 0, (end - begin + rows - 1) / rows, 1, [&](const Reg& index) {
      const Reg top = begin + index * rows;
      band(top, math::at_most(top + rows, end));
    });
    loops.masked_vectors(across, [&] {
      totals.store(sums.add_to_totals(totals.load(), partials.load()));
      partials.clear();
    });
  };

  loops.masked_vectors(across, [&] {
    totals.clear();
    partials.clear();
  });
  loops.inner_axes(last, pass.loop, {}, [&](const Regs& none) {
    const Reg end = loops.extent(last);
    loops.w.loop("block", 0, end, block_terms,
                 [&](const Reg& begin) { block(begin, math::at_most(begin + block_terms, end)); });
    return none;
  });
  loops.masked_vectors(across, [&] {
    sums.finish(totals.load());
    loops.body.compute(pass.once);
    loops.body.run(finish.once);
  });
  loops.source.axes[across].longest = [](const Kernel&) { return band_columns; };
}

}  // namespace braze::detail::cpu
