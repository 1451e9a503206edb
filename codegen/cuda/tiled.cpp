#include <iterator>
#include <ranges>

#include "codegen/cuda/body.h"
#include "codegen/cuda/ops.h"
#include "codegen/cuda/schedules.h"

namespace braze::detail::cuda {
namespace {

constexpr int tile_size = 32;
constexpr int64_t tile_plane_bytes = int64_t{4} * tile_size * (tile_size + 1);

/// A block works on a tile of the last two axes in up to three sweeps. The first and the last run down the
/// tile, and move the crosswise accesses between memory and shared memory; the one between them runs along
/// it, and does everything else.
struct TileSweeps {
  explicit TileSweeps(const Kernel& kernel) : along(kernel.outer - 1), down(along - 1) {
    int64_t shared_bytes = 0;
    for (const int i : kernel.whole_body()) {
      const Instr& instr = kernel.body[i];
      const int64_t bytes = tile_plane_bytes * words_of(instr.dtype);
      if (is_crosswise(instr) && shared_bytes + bytes <= shared_bytes_limit) {
        shared_bytes += bytes;
        (instr.code == Code::load ? loads : stores).push_back(i);
      } else {
        middle.push_back(i);
      }
    }
    std::ranges::set_union(address_sources(kernel, kernel.whole_body(), loads), loads,
                           std::back_inserter(first));

    // What only served the masks of crosswise loads is done in the first sweep alone.
    std::vector<bool> used(kernel.body.size());
    for (const int i : stores) used[kernel.body[i].operands[0]] = true;
    for (const int i : std::views::reverse(middle)) {
      if (kernel.body[i].is_effect()) used[i] = true;
      if (used[i]) for_each_use(kernel.body[i], [&](int operand) { used[operand] = true; });
    }
    std::erase_if(middle, [&](int i) { return !used[i]; });
  }

  bool is_crosswise(const Instr& instr) const {
    if (down < 0 || !instr.indirect.empty() ||
        !(instr.code == Code::load || (instr.code == Code::store && instr.mask < 0)))
      return false;
    return std::abs(instr.at.strides[down]) == 1 && std::abs(instr.at.strides[along]) > 1;
  }

  int along, down;
  /// The crosswise accesses that have a tile. The stores are the last sweep.
  std::vector<int> loads, stores;
  std::vector<int> first, middle;
};

class TiledPrinter {
 public:
  explicit TiledPrinter(const Key& key)
      : kernel_(key.structure),
        plans_(key.choices.plans),
        sweeps_(kernel_),
        frame_(key),
        text_(frame_.text()) {
    for (const LanePlan& plan : plans_)
      threads_ = std::min(threads_, tile_size * tile_size / plan.lanes.count);
  }

  Source print() {
    const auto& [along, down, loads, stores, first, middle] = sweeps_;
    std::vector<Lanes> axes = outer_axes(kernel_, {along, tile_size});
    axes[down].count = tile_size;
    for (const std::vector<int>* accesses : {&loads, &stores})
      for (const int i : *accesses)
        text_.line("__shared__ Tile<{}> tile{};", c_type(kernel_.body[i].dtype), i);
    frame_.define("item", frame_.block_index());
    if (frame_.has_spare_blocks())
      text_.line("if (item >= {}) return;", frame_.count("items", items_in(axes)));
    frame_.split("item", axes);
    for (int axis = 0; axis < down; ++axis)
      frame_.define_position(axis, fmt::format("first{}", axis), kernel_.whole_body());

    if (!loads.empty()) {
      sweep(plans_[0], first, {}, loads);
      text_.line("__syncthreads();");
    }
    sweep(plans_[1], middle, loads, stores);
    if (!stores.empty()) {
      text_.line("__syncthreads();");
      sweep(plans_[2], stores, stores, {});
    }
    return frame_.finish(axes, 1, threads_);
  }

 private:
  /// The instruction whose value the tile of `access` holds.
  int content(int access) const {
    const Instr& instr = kernel_.body[access];
    return instr.code == Code::load ? access : instr.operands[0];
  }

  /// Defines what `instructions` need to know of the point at `row` and `column`.
  void place(const Lanes& lanes, const std::vector<int>& instructions) {
    const auto any = [&](auto test) { return !kernel_.select(instructions, test).empty(); };
    const bool is_guarded = any([](const Instr& i) { return i.is_access() || i.is_effect(); });
    if (!is_guarded && !any([](const Instr& i) { return i.has_position(); })) return;
    const int down = sweeps_.down, along = sweeps_.along;
    frame_.define_position(down, fmt::format("first{} + row", down), instructions);
    frame_.define_position(along, fmt::format("first{} + column", along), instructions);
    if (is_guarded) {
      const std::string rows = frame_.size(down);
      text_.line("const bool live = i{} < {} && i{} < {};", down, rows, along, frame_.size(along));
    }
    frame_.define_left(lanes, instructions);
    frame_.locate(false, instructions);
  }

  /// Visits every point of the tile: reads the tiles of the accesses in `gets`, runs `instructions`, and
  /// fills the tiles of those in `puts`.
  void sweep(const LanePlan& plan, const std::vector<int>& instructions, const std::vector<int>& gets,
             const std::vector<int>& puts) {
    const Lanes& lanes = plan.lanes;
    const int per_line = tile_size / lanes.count, lines = threads_ / per_line;
    const bool runs_along = lanes.axis == sweeps_.along;
    const std::string_view fast = runs_along ? "column" : "row", slow = runs_along ? "row" : "column";
    if (lines < tile_size)
      text_.open_unrolled("step", tile_size / lines);
    else
      text_.open("");
    text_.line("const unsigned {} = threadIdx.x / {}{};", slow, per_line,
               lines < tile_size ? fmt::format(" + step * {}", lines) : "");
    text_.line("const unsigned {} = threadIdx.x % {} * {};", fast, per_line, lanes.count);
    place(lanes, instructions);

    BodyPrinter body(frame_, kernel_, plan);
    const std::string_view cell = lanes.count == 1 ? "row, column"
                                  : runs_along     ? "row, column + {0}"
                                                   : "row + {0}, column";
    for (const int i : gets)
      body.bind(content(i),
                fmt::format("tile{}.get({})", i, body.differs(content(i)) ? cell : "row, column"));
    BodyPrinter::LaneLoop loop{"live"};
    for (const int i : puts) loop.results.push_back(content(i));
    if (!puts.empty())
      loop.each_lane = [&] {
        for (const int i : puts)
          text_.line("tile{}.put({}, {});", i, fmt::format(fmt::runtime(cell), "l"), body.value(content(i)));
      };
    body.print(instructions, loop);
    text_.close();
  }

  const Kernel& kernel_;
  const std::vector<LanePlan>& plans_;
  const TileSweeps sweeps_;
  Frame frame_;
  Text& text_;
  int threads_ = tile_size * tile_size / 4;
};

}  // namespace

bool has_tiles(const Kernel& kernel) {
  const TileSweeps sweeps(kernel);
  return !sweeps.loads.empty() || !sweeps.stores.empty();
}

Choices choose_tiled(const Kernel& kernel) {
  const TileSweeps sweeps(kernel);
  Lanes main = vector_lanes(kernel, sweeps.along, sweeps.middle);
  main.count = std::min(main.count, affordable_lanes(kernel, kernel.whole_body()));
  main.ragged = kernel.sizes[sweeps.along] % main.count != 0;
  return {{LanePlan(kernel, vector_lanes(kernel, sweeps.down, sweeps.first)), LanePlan(kernel, main),
           LanePlan(kernel, vector_lanes(kernel, sweeps.down, sweeps.stores))}};
}

Source print_tiled(const Key& key) { return TiledPrinter(key).print(); }

}  // namespace braze::detail::cuda
