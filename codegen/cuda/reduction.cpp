#include "codegen/cuda/body.h"
#include "codegen/cuda/ops.h"
#include "codegen/cuda/schedules.h"
#include "codegen/cuda/teams.h"
#include "ir/base/error.h"

namespace braze::detail::cuda {
namespace {

/// A long floating sum adds this many items at a time, then adds that stretch to a total in double.
constexpr int stretch_steps = 32;

int64_t count_bands(const Kernel& kernel) { return ceil_div(kernel.sizes[0], kernel.band_rows); }

class ReductionPrinter {
 public:
  explicit ReductionPrinter(const Key& key)
      : kernel_(key.structure),
        teams_(key.choices.teams),
        lanes_(teams_.lanes),
        is_row_(lanes_.axis >= kernel_.outer),
        frame_(key),
        text_(frame_.text()),
        body_(frame_, kernel_, key.choices.plans[0]) {}

  Source print() {
    const int span = teams_.members * teams_.abreast;
    text_.line("const unsigned member = threadIdx.x{} % {};",
               teams_.abreast > 1 ? fmt::format(" / {}", teams_.abreast) : "", teams_.members);
    if (kernel_.band_rows > 0) return print_band();
    std::string item = frame_.block_index();
    if (teams_.groups > 1) item = fmt::format("{} * {} + threadIdx.x / {}", item, teams_.groups, span);
    if (teams_.abreast > 1) item = fmt::format("({0}) * {1} + threadIdx.x % {1}", item, teams_.abreast);
    print_outer_item(item, "");
    return frame_.finish(outer_axes(kernel_, lanes_), teams_.groups * teams_.abreast, teams_.threads());
  }

 private:
  /// A block takes a band, whose rows its teams take in turn. A thread meets the same columns in every row,
  /// so it keeps their sums in registers, by `step` and lane.
  Source print_band() {
    for (const int i : band_stores_)
      text_.line("{} band{}[{}][{}] = {{}};", c_type(kernel_.body[i].dtype), i, teams_.steps, lanes_.count);
    const std::string rows = frame_.count("band_rows", [](const Kernel& k) { return k.band_rows; });
    text_.line("#pragma unroll 1");
    text_.open(fmt::format("for (unsigned turn = 0; turn < {}; turn += {})", rows, teams_.groups));
    frame_.define("row_in_band", fmt::format("turn + threadIdx.x / {}", teams_.members));
    print_outer_item(fmt::format("{} * {} + row_in_band", frame_.block_index(), rows),
                     "row_in_band < " + rows);
    // The next row's partial results must not replace those that another warp has yet to read.
    if (teams_.warps() > 1) text_.line("__syncthreads();");
    text_.close();
    store_band_sums();
    return frame_.finish(count_bands, teams_.threads());
  }

  /// Joins the sums of the block's teams in a fixed order, and writes them to the band's row.
  void store_band_sums() {
    text_.line("// The sums down the columns of the band.");
    if (teams_.groups > 1)
      for (const int i : band_stores_)
        text_.line("__shared__ {} of_team{}[{}][{}];", c_type(kernel_.body[i].dtype), i, lanes_.count,
                   teams_.threads());
    text_.open_unrolled("step", teams_.steps);
    if (teams_.groups > 1) join_teams();
    frame_.define("column", fmt::format("(member + step * {}) * {}", teams_.members, lanes_.count));
    std::string writes = fmt::format("threadIdx.x < {} && column < {}", teams_.members, frame_.size(1));
    if (frame_.has_spare_blocks())
      writes += fmt::format(" && {} < {}", frame_.block_index(), frame_.count("bands", count_bands));
    for (const int i : band_stores_)
      text_.guarded(writes,
                    fmt::format("store({} + column{}, band{}[step]);", frame_.buffer(kernel_.body[i].slot),
                                frame_.term(kernel_.body[i].at, 0, frame_.block_index()), i));
    text_.close();
  }

  void join_teams() {
    text_.line("if (step > 0) __syncthreads();");
    text_.open_unrolled("l", lanes_.count);
    for (const int i : band_stores_) text_.line("of_team{0}[l][threadIdx.x] = band{0}[step][l];", i);
    text_.close();
    text_.line("__syncthreads();");
    text_.open(
        fmt::format("for (int other = threadIdx.x + {0}; threadIdx.x < {0} && other < {1}; other += {0})",
                    teams_.members, teams_.threads()));
    text_.open_unrolled("l", lanes_.count);
    for (const int i : band_stores_) text_.line("band{0}[step][l] += of_team{0}[l][other];", i);
    text_.close();
    text_.close();
  }

  /// All that a team does for the outer item `item`, if that exists and `condition` holds.
  void print_outer_item(const std::string& item, const std::string& condition) {
    frame_.enter_outer_item(lanes_, item, condition);
    for (size_t p = 0; p + 1 < teams_.passes.size(); ++p) {
      const Pass& pass = teams_.passes[p];
      body_.print(pass.once, {"live", true});
      text_.line("// Pass {} over the inner axes.", p + 1);
      const std::vector<int> reductions =
          kernel_.select(pass.loop, [](const Instr& i) { return i.code == Code::reduce; });
      for (const int i : reductions) declare(c_type(kernel_.body[i].dtype), body_.name(i), identity_of(i));
      if (teams_.steps > 0)
        sweep_unrolled(pass, reductions);
      else
        sweep_streaming(pass, reductions);
      combine(reductions);
    }
    finish(teams_.passes.back().once);
  }

  std::string identity_of(int reduce) const {
    return literal(identity(kernel_.body[reduce].reduction, kernel_.body[reduce].dtype),
                   kernel_.body[reduce].dtype);
  }
  std::string term_of(int i) const { return body_.value(kernel_.body[i].operands[0]); }
  std::string in_lane(const std::string& name) const { return lanes_.count > 1 ? name + "[l]" : name; }

  /// A variable for each lane.
  void declare(std::string_view type, const std::string& name, const std::string& value) {
    if (lanes_.count == 1) return text_.line("{} {} = {};", type, name, value);
    text_.line("{} {}[{}];", type, name, lanes_.count);
    body_.for_lanes([&] { text_.line("{}[l] = {};", name, value); });
  }

  std::string accumulation(int reduce, const std::string& into, const std::string& more) const {
    const Instr& instr = kernel_.body[reduce];
    return fmt::format("{} = {};", into, expression(combiner(instr.reduction), instr.dtype, {into, more}));
  }

  /// The work at the inner item `item`.
  void visit(const Pass& pass, const std::vector<int>& reductions, const std::string& live) {
    const std::vector<int> printed = kernel_.select(pass.loop, [](const Instr& i) { return !i.accumulates; });
    frame_.enter_inner_item(lanes_, printed);
    BodyPrinter::LaneLoop loop{.live = live, .results = pass.kept};
    const std::vector<int> summed = kernel_.select(pass.loop, [](const Instr& i) { return i.accumulates; });
    for (const std::vector<int>* users : {&reductions, &summed})
      for (const int i : *users) loop.results.push_back(kernel_.body[i].operands[0]);
    if (!loop.results.empty())
      loop.each_lane = [&] {
        // A column's lanes never meet, so those past the end may take in anything.
        const std::string guard = is_row_ ? body_.lane_is_live(live) : live;
        for (const int i : reductions)
          text_.guarded(guard, accumulation(i, in_lane(body_.name(i)), term_of(i)));
        for (const int i : pass.kept) text_.line("{} = {};", kept_value(i, "l"), body_.value(i));
        for (const int i : summed)
          text_.guarded(live,
                        fmt::format("band{}[step][{}] += {};", i, lanes_.count > 1 ? "l" : "0", term_of(i)));
      };
    body_.print(printed, loop);
  }

  std::string kept_name(int i) const { return "kept_" + body_.name(i); }
  std::string kept_value(int i, const std::string& lane) const {
    return kept_name(i) + (body_.differs(i) ? "[step][" + lane + "]" : "[step]");
  }

  void sweep_unrolled(const Pass& pass, const std::vector<int>& reductions) {
    for (const int i : pass.kept)
      text_.line("{} {}[{}]{};", c_type(kernel_.body[i].dtype), kept_name(i), teams_.steps,
                 body_.differs(i) ? fmt::format("[{}]", lanes_.count) : "");
    text_.open_unrolled("step", teams_.steps);
    frame_.define("item", fmt::format("member + step * {}", teams_.members));
    text_.line("const bool inside = item < items;");
    visit(pass, reductions, "inside");
    text_.close();
    for (const int i : pass.kept) body_.bind(i, kept_value(i, "{0}"));
  }

  void sweep_streaming(const Pass& pass, const std::vector<int>& reductions) {
    const std::vector<int> sums = kernel_.select(
        reductions, [](const Instr& i) { return i.reduction == Reduction::sum && is_floating(i.dtype); });
    const auto total_name = [&](int i) { return "total_" + body_.name(i); };
    const auto for_sums =
        [&](const std::function<void(const std::string&, const std::string&, DType)>& statement) {
          if (sums.empty()) return;
          body_.for_lanes([&] {
            for (const int i : sums)
              statement(in_lane(body_.name(i)), in_lane(total_name(i)), kernel_.body[i].dtype);
          });
        };
    for (const int i : sums) declare("double", total_name(i), "0.");
    const int stretch = stretch_steps * teams_.members;
    text_.open(
        fmt::format("for ({} start = member; start < items; start += {})", frame_.unsigned_type(), stretch));
    // With a count of steps, NVRTC unrolls without a test between them, and their loads are in flight
    // together.
    text_.line("const int steps = items - start >= {} ? {} : (items - start - 1) / {} + 1;", stretch,
               stretch_steps, teams_.members);
    const int64_t spare = affordable_lanes(kernel_, pass.loop) / lanes_.count;
    text_.line("#pragma unroll {}",
               code_size(kernel_, pass.loop) > 100 ? 1 : std::clamp<int64_t>(spare, 1, 4));
    text_.open("for (int step = 0; step < steps; ++step)");
    frame_.define("item", fmt::format("start + step * {}", teams_.members));
    visit(pass, reductions, "");
    text_.close();
    for_sums([&](const std::string& sum, const std::string& total, DType) {
      text_.line("{} += {};", total, sum);
      text_.line("{} = 0;", sum);
    });
    text_.close();
    for_sums([&](const std::string& sum, const std::string& total, DType dtype) {
      text_.line("{} = {};", sum, conversion(DType::f64, dtype, total));
    });
  }

  /// Joins the partial results of a team in a fixed order, and gives every member the result: first the
  /// lanes of a row, then the threads of a warp, then the warps.
  void combine(const std::vector<int>& reductions) {
    if (reductions.empty()) return;
    const bool has_lanes = lanes_.count > 1, per_lane = has_lanes && !is_row_;
    for (const int i : reductions) {
      const std::string name = body_.name(i);
      body_.bind(i, name + (per_lane ? "[{0}]" : has_lanes ? "[0]" : ""));
      if (per_lane || !has_lanes) continue;
      text_.open_unrolled("l", lanes_.count - 1);
      text_.line("{}", accumulation(i, body_.value(i), name + "[l + 1]"));
      text_.close();
    }
    const auto for_results = [&](const std::function<void(int)>& statement) {
      if (per_lane) text_.open_unrolled("l", lanes_.count);
      for (const int i : reductions) statement(i);
      if (per_lane) text_.close();
    };
    const int span = std::min(teams_.members * teams_.abreast, warp_size);
    if (span > teams_.abreast) {
      text_.line("#pragma unroll");
      text_.open(
          fmt::format("for (int distance = {}; distance >= {}; distance /= 2)", span / 2, teams_.abreast));
      for_results([&](int i) {
        text_.line("const {} other{} = __shfl_xor_sync(0xffffffff, {}, distance);",
                   c_type(kernel_.body[i].dtype), i, body_.value(i));
        text_.line("{}", accumulation(i, body_.value(i), fmt::format("other{}", i)));
      });
      text_.close();
    }
    if (teams_.warps() == 1) return;

    const auto partial = [&](int i, std::string_view warp) {
      return fmt::format("partial{}{}[{}]{}", i, per_lane ? "[l]" : "", warp,
                         teams_.abreast > 1 ? fmt::format("[threadIdx.x % {}]", teams_.abreast) : "");
    };
    for (const int i : reductions)
      text_.line("__shared__ {} partial{}{}[{}]{};", c_type(kernel_.body[i].dtype), i,
                 per_lane ? fmt::format("[{}]", lanes_.count) : "", teams_.warps() * teams_.groups,
                 teams_.abreast > 1 ? fmt::format("[{}]", teams_.abreast) : "");
    const std::string speaks =
        teams_.abreast < warp_size ? fmt::format("threadIdx.x % 32 < {}", teams_.abreast) : "";
    for_results([&](int i) {
      text_.guarded(speaks, fmt::format("{} = {};", partial(i, "threadIdx.x / 32"), body_.value(i)));
    });
    text_.line("__syncthreads();");
    const std::string first =
        teams_.groups > 1 ? fmt::format("threadIdx.x / {} * {}", teams_.members, teams_.warps()) : "0";
    for_results([&](int i) {
      text_.line("{} = {};", body_.value(i), partial(i, first));
      text_.open_unrolled("warp", teams_.warps() - 1);
      text_.line("{}", accumulation(i, body_.value(i),
                                    partial(i, (teams_.groups > 1 ? first + " + " : "") + "warp + 1")));
      text_.close();
    });
  }

  /// The first member of each team does what remains.
  void finish(const std::vector<int>& instructions) {
    if (instructions.empty()) return;
    // It must not overwrite an element that another member has yet to load.
    const auto overwrites = [&](const Instr& i) {
      return i.code == Code::store && kernel_.buffers[i.slot].read;
    };
    if (teams_.members > 1 && !kernel_.select(instructions, overwrites).empty())
      text_.line("__syncthreads();");
    text_.open("if (live && member == 0)");
    body_.print(instructions, {});
    text_.close();
  }

  const Kernel& kernel_;
  const Teams& teams_;
  const Lanes& lanes_;
  const bool is_row_;
  Frame frame_;
  Text& text_;
  BodyPrinter body_;
  const std::vector<int> band_stores_ =
      kernel_.select(kernel_.whole_body(), [](const Instr& i) { return i.accumulates; });
};

}  // namespace

Choices choose_reduction(const Kernel& kernel) {
  const Teams teams = plan_teams(kernel);
  return {{LanePlan(kernel, teams.lanes)}, teams};
}

Source print_reduction(const Key& key) { return ReductionPrinter(key).print(); }

}  // namespace braze::detail::cuda
