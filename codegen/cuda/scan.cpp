#include <bit>

#include "codegen/cuda/body.h"
#include "codegen/cuda/ops.h"
#include "codegen/cuda/schedules.h"

namespace braze::detail::cuda {
namespace {

/// A team of up to a warp walks each row, a stretch at a time. A column has a team of one.
class ScanPrinter {
 public:
  explicit ScanPrinter(const Key& key)
      : kernel_(key.structure),
        is_row_(kernel_.lanes_are_inner()),
        lanes_(key.choices.teams.lanes),
        frame_(key),
        text_(frame_.text()),
        body_(frame_, kernel_, key.choices.plans[0]),
        members_(key.choices.teams.members) {
    const std::vector<uint64_t> varying = varying_axes(kernel_);
    std::vector<bool> follows(kernel_.body.size());
    for (const int i : kernel_.whole_body()) {
      const Instr& instr = kernel_.body[i];
      follows[i] = instr.code == Code::scan || instr.code == Code::store;
      for_each_use(instr, [&](int used) { follows[i] = follows[i] || follows[used]; });
      (instr.code == Code::scan      ? scans_
       : follows[i]                  ? after_
       : varying[i] >> kernel_.outer ? before_
                                     : once_)
          .push_back(i);
    }
  }

  Source print() {
    text_.line("const unsigned member = threadIdx.x % {};", members_);
    frame_.enter_outer_item(lanes_, fmt::format("{} * {} + threadIdx.x / {}", frame_.block_index(),
                                                block_threads / members_, members_));
    print_once();
    for (const int i : scans_) {
      text_.line("{} {}[{}];", type(i), carry(i), is_row_ ? 1 : lanes_.count);
      const auto start = [&] {
        text_.line("{} = {};", carried(i), body_.value(kernel_.body[i].operands[1]));
      };
      is_row_ ? start() : body_.for_lanes(start);
    }
    // Every thread of a warp takes every step, since they shuffle.
    if (!is_row_) text_.line("#pragma unroll {}", code_size(kernel_, kernel_.whole_body()) > 100 ? 1 : 4);
    text_.open(fmt::format("for ({} start = 0; start < {}; start += {})", frame_.unsigned_type(),
                           frame_.count("inner_items", items_in(inner_axes(kernel_, lanes_))), members_));
    frame_.define("item", "start + member");
    text_.line("const bool inside = item < items;");
    frame_.enter_inner_item(lanes_, kernel_.whole_body());
    body_.print(before_, {"inside", true});
    for (const int i : scans_) {
      text_.line("{} {}[{}];", type(i), body_.name(i), lanes_.count);
      body_.bind(i, body_.name(i) + (lanes_.count > 1 ? "[{0}]" : "[0]"));
      is_row_ ? scan_stretch(i) : scan_columns(i);
    }
    body_.print(after_, {"inside"});
    text_.close();
    return frame_.finish(outer_axes(kernel_, lanes_), block_threads / members_, block_threads);
  }

 private:
  std::string_view type(int i) const { return c_type(kernel_.body[i].dtype); }
  static std::string carry(int i) { return fmt::format("carry{}", i); }
  std::string carried(int i) const { return carry(i) + (is_row_ || lanes_.count == 1 ? "[0]" : "[l]"); }
  std::string plus(int i, const std::string& a, const std::string& b) const {
    return expression(Pointwise::add, kernel_.body[i].dtype, {a, b});
  }

  /// A chunk of a row is short beside what is loaded for it, so one member loads that and hands it round.
  void print_once() {
    if (!kernel_.chunks || members_ == 1) return body_.print(once_, {"live", true});
    body_.print(once_, {"live && member == 0", true});
    std::vector<bool> is_loaded(kernel_.body.size()), is_used_later(kernel_.body.size());
    for (const std::vector<int>* later : {&before_, &scans_, &after_})
      for (const int i : *later) for_each_use(kernel_.body[i], [&](int used) { is_used_later[used] = true; });
    for (const int i : once_) {
      is_loaded[i] = kernel_.body[i].code == Code::load;
      for_each_use(kernel_.body[i], [&](int used) { is_loaded[i] = is_loaded[i] || is_loaded[used]; });
      if (!is_loaded[i] || !is_used_later[i]) continue;
      const std::string name = "team_" + body_.name(i);
      text_.line("const {} {} = __shfl_sync(0xffffffff, {}, 0, {});", type(i), name, body_.value(i),
                 members_);
      body_.bind(i, name);
    }
  }

  void scan_columns(int i) {
    body_.for_lanes([&] {
      text_.line("{} = {};", carried(i), plus(i, carried(i), body_.value(kernel_.body[i].operands[0])));
      text_.line("{} = {};", body_.value(i), carried(i));
    });
  }

  /// Sklansky's scan: each thread sums its lanes, and then runs of threads are joined in pairs, the second
  /// adding the last sum of the first to each of its own. Rounding is monotonic, so neighbouring sums stay in
  /// the order that the term between them gives. They would not if a thread added up what came before it.
  void scan_stretch(int i) {
    const std::string own = fmt::format("own{}", i), before = fmt::format("before{}", i);
    const auto last_sum_of = [&](const auto& member) {
      return fmt::format("__shfl_sync(0xffffffff, {}[{}], {}, {})", body_.name(i), lanes_.count - 1, member,
                         members_);
    };
    const auto add_to_lanes = [&](const std::string& condition, const std::string& sum) {
      body_.for_lanes([&] {
        text_.guarded(condition, fmt::format("{} = {};", body_.value(i), plus(i, sum, body_.value(i))));
      });
    };
    text_.line("{} {} = 0;", type(i), own);
    body_.for_lanes([&] {
      text_.guarded(body_.lane_is_live("inside"),
                    fmt::format("{} = {};", own, plus(i, own, body_.value(kernel_.body[i].operands[0]))));
      text_.line("{} = {};", body_.value(i), own);
    });
    if (members_ > 1) {
      text_.line("#pragma unroll");
      text_.open(fmt::format("for (unsigned run = 1; run < {}; run *= 2)", members_));
      text_.line("const {} {} = {};", type(i), before, last_sum_of("(member & ~run) | (run - 1)"));
      add_to_lanes("member & run", before);
      text_.close();
    }
    add_to_lanes("", carried(i));
    text_.line("{} = {};", carried(i), last_sum_of(members_ - 1));
  }

  const Kernel& kernel_;
  const bool is_row_;
  const Lanes& lanes_;
  Frame frame_;
  Text& text_;
  BodyPrinter body_;
  const int members_;
  /// The instructions that run once for a row, those before the scans at each point, and those after.
  std::vector<int> once_, before_, scans_, after_;
};

}  // namespace

Choices choose_scan(const Kernel& kernel) {
  const int axis = kernel.lane_axis();
  // Lanes cannot run along chunks, whose lengths differ.
  Lanes lanes = kernel.chunks && axis == 0 ? Lanes{axis} : vector_lanes(kernel, axis, kernel.whole_body());
  lanes.ragged = lanes.ragged || (lanes.count > 1 && kernel.chunks && axis == kernel.outer);
  const int64_t items = kernel.lanes_are_inner() ? items_in(inner_axes(kernel, lanes))(kernel) : 1;
  const auto members = static_cast<int>(std::bit_ceil<uint64_t>(std::min<int64_t>(items, warp_size)));
  return {{LanePlan(kernel, lanes)}, {.lanes = lanes, .members = members}};
}

Source print_scan(const Key& key) { return ScanPrinter(key).print(); }

}  // namespace braze::detail::cuda
