#include "runtime/cpu/launcher.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "runtime/cpu/parallel.h"

namespace braze::detail::cpu {
namespace {

/// In the units of Launch::cycles: a few times what it costs to hand work to a waiting thread.
constexpr double cycles_per_thread = 12000;
/// A piece that another thread may take over is long enough to hide that its memory starts cold.
constexpr double cycles_per_piece = 100000;
constexpr int64_t most_pieces = 32;

/// Axes are bits of a word elsewhere, so there are no more.
constexpr int most_axes = 64;

thread_local int32_t pending_fault = 0;

int32_t lowest_fault(int32_t a, int32_t b) { return a == 0 || (b != 0 && b < a) ? b : a; }

void finish_streaming_stores() {
#if defined(__x86_64__)
  __builtin_ia32_sfence();
#endif
}

/// The kernel's points are counted in cells, which are one grain long on each axis. A thread takes a
/// range of cells, and covers it with as few boxes as it can.
class CpuLauncher final : public Launcher {
 public:
  CpuLauncher(Launch launch, MachineCode code, Allocator& allocator)
      : launch_(std::move(launch)),
        code_(std::move(code)),
        entry_(reinterpret_cast<Entry>(const_cast<void*>(code_.get()))),
        allocator_(allocator),
        cells_(launch_.cuts.size() + 1, 1),
        most_threads_(static_cast<int64_t>(std::clamp(launch_.cycles / cycles_per_thread, 1.0, 1e6))),
        whole_pieces_(static_cast<int64_t>(std::min(launch_.cycles / cycles_per_piece, 1e6))) {
    for (size_t axis = launch_.cuts.size(); axis-- > 0;) {
      const Cut& cut = launch_.cuts[axis];
      cells_[axis] = cells_[axis + 1] * ceil_div(cut.size, cut.grain);
    }
  }

  void launch(std::span<void* const> buffers, std::span<const uint64_t> scalars) override {
    const int64_t parts = most_threads_ == 1 ? 1 : std::min({most_threads_, cells_[0], int64_t{threads()}});
    const size_t bytes = parts * launch_.scratch_bytes;
    auto release = [&](std::byte* memory) { allocator_.release(memory, bytes); };
    const std::unique_ptr<std::byte, decltype(release)> scratch(
        bytes == 0 ? nullptr : static_cast<std::byte*>(allocator_.allocate(bytes)), release);

    std::atomic<int32_t> fault = pending_fault;
    const int64_t pieces =
        parts > 1 && launch_.splits_freely ? std::min(most_pieces, whole_pieces_ / parts) : 1;
    balanced_ranges(cells_[0], parts, pieces, [&](int part, int64_t begin, int64_t end) {
      Call call;
      call.buffers = buffers.data();
      call.scalars = scalars.data();
      call.scratch = scratch.get() + part * launch_.scratch_bytes;
      cover(call, 0, begin, end);
      if (launch_.streams) finish_streaming_stores();
      for (int32_t seen = 0;
           call.fault && !fault.compare_exchange_weak(seen, lowest_fault(seen, call.fault));) {
      }
    });
    pending_fault = fault;
  }

 private:
  struct Call {
    void* const* buffers;
    const uint64_t* scalars;
    std::byte* scratch;
    int32_t fault = 0;
    std::array<int64_t, 2 * size_t{most_axes}> box;
  };

  /// Runs a range of the cells of `axis` and later axes, within the box's earlier axes.
  void cover(Call& call, size_t axis, int64_t begin, int64_t end) const {
    if (axis == launch_.cuts.size()) {
      call.fault = lowest_fault(call.fault, entry_(call.buffers, call.scalars, launch_.parameters.data(),
                                                   call.scratch, call.box.data()));
      return;
    }
    const Cut& cut = launch_.cuts[axis];
    const int64_t below = cells_[axis + 1];
    auto run = [&](int64_t first, int64_t stop, int64_t inner_begin, int64_t inner_end) {
      for (stop = std::min(stop, cut.size); first < stop; first += cut.longest) {
        call.box[2 * axis] = first;
        call.box[2 * axis + 1] = std::min(stop, first + cut.longest);
        cover(call, axis + 1, inner_begin, inner_end);
      }
    };
    if (end - begin == cells_[axis]) return run(0, cut.size, 0, below);
    while (begin < end) {
      const int64_t index = begin / below, within = begin % below;
      const int64_t count = within == 0 ? std::max<int64_t>((end - begin) / below, 1) : 1;
      const int64_t inner_end = std::min(below, end - index * below);
      run(index * cut.grain, (index + count) * cut.grain, within, inner_end);
      begin = (index + count) * below;
    }
  }

  Launch launch_;
  MachineCode code_;
  Entry entry_;
  Allocator& allocator_;
  std::vector<int64_t> cells_;  ///< For each axis, in it and the later ones together; then 1.
  int64_t most_threads_, whole_pieces_;
};

}  // namespace

std::shared_ptr<Launcher> make_launcher(Launch launch, MachineCode code, Allocator& scratch_memory) {
  return std::make_shared<CpuLauncher>(std::move(launch), std::move(code), scratch_memory);
}

int32_t take_launched_fault() { return std::exchange(pending_fault, 0); }

}  // namespace braze::detail::cpu
