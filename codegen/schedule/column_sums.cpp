#include "codegen/schedule/column_sums.h"

#include <algorithm>
#include <map>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "codegen/schedule/stages.h"
#include "fuser/group/prepare.h"

namespace braze::detail {
namespace {

/// Fewer rows than this would make too few bands to keep a GPU busy.
constexpr int64_t fewest_banded_rows = 512, fewest_banded_columns = 32;
/// A block keeps its sums in registers: this many 32-bit words of them, beside the row.
constexpr int64_t most_summed_words = 16384;
/// Its threads write their part of a row out in full, which must stay quick to compile.
constexpr int64_t most_cost_of_row = 1 << 22;
constexpr size_t most_column_sums = 4, most_term_instructions = 64;
/// Bands are so high that writing and reading their sums adds at most one part in this many to the traffic.
constexpr int64_t traffic_per_band_sum = 12;
/// They grow once there are this many, up to a height at which a plain sum is still accurate.
constexpr int64_t bands_wanted = 2048, highest_band = 256;
constexpr int64_t fewest_points_in_band = 8192;

/// A nest whose axes have been arranged, if they come to one outer and one inner, and it reduces.
/// `along_memory` is whether the inner one must be the one that is innermost in memory, or must not.
std::optional<Nest> as_matrix(const Step& step, bool along_memory) {
  if (!step.nest.has(Code::reduce)) return std::nullopt;
  Nest nest = step.nest;
  if (arrange_axes(nest) != along_memory || nest.outer != 1 || nest.sizes.size() != 2) return std::nullopt;
  return nest;
}

int64_t cost_of_row(const Nest& matrix) {
  int64_t cost = 0;
  for (const Instr& instr : matrix.body) cost += instr.code == Code::apply ? row(instr.op).cost : 1;
  return cost * matrix.sizes[1];
}

bool spans_matrix(const Instr& instr) {
  return instr.is_access() && instr.at.strides[0] != 0 && instr.at.strides[1] != 0;
}

bool computes_same(Instr a, const Instr& b) {
  a.name = b.name;
  return a == b;
}

void drop_unused_buffers(Step& step) {
  const std::vector<SsaValue*> all = std::exchange(step.buffers, {});
  for (Instr& instr : step.nest.body)
    if (instr.is_access()) instr.slot = slot_for(step.buffers, all[instr.slot]);
}

/// A step that sweeps the rows of a matrix, with the terms of the column sums that it has taken on.
struct RowStep {
  struct Sum {
    int term;     ///< In this nest.
    size_t step;  ///< The one that has the reduction,
    int reduce;   ///< at this position.
  };
  size_t step;
  Nest nest;
  std::vector<SsaValue*> buffers;
  std::vector<const Node*> scalars;
  std::vector<Sum> sums;
  std::vector<int> handed_on;  ///< The slots of buffers that it may have stored only for those sums.
};

/// The sums of each band for one reduction.
struct MovedSum {
  int reduce;
  SsaValue* memory;  ///< A row for each band.
};

class ColumnSums {
 public:
  ColumnSums(Graph& graph, std::vector<Step>& steps) : graph_(graph), steps_(steps) {}

  void run() && {
    for (size_t s = 0; s < steps_.size(); ++s) {
      const Step& step = steps_[s];
      if (step.product) last_writers_[step.product->output()] = s;
      for (const Instr& instr : step.nest.body)
        if (instr.code == Code::store) last_writers_[step.buffers[instr.slot]] = s;
      if (const std::optional<Nest> columns = as_matrix(step, /*along_memory=*/false))
        find_row_steps(s, *columns);
      std::optional<Nest> rows = as_matrix(step, /*along_memory=*/true);
      if (rows && rows->sizes[0] >= fewest_banded_rows && rows->sizes[1] >= fewest_banded_columns &&
          cost_of_row(*rows) <= most_cost_of_row)
        row_steps_.push_back({s, std::move(*rows), step.buffers, step.scalars});
    }
    std::map<size_t, std::vector<MovedSum>> moved;
    for (RowStep& rows : row_steps_)
      if (!rows.sums.empty()) sum_bands(std::move(rows), moved);
    for (const auto& [s, sums] : moved) add_up_bands(steps_[s], sums);
    if (!moved.empty()) drop_unread_stores();
  }

 private:
  void find_row_steps(size_t s, const Nest& columns) {
    // Other sweeps would read the matrix anyway.
    if (passes(columns, Reuse::recompute).size() > 2) return;
    for (int i = 0; i < std::ssize(columns.body); ++i) {
      const Instr& instr = columns.body[i];
      if (instr.code != Code::reduce || instr.reduction != Reduction::sum || !is_floating(instr.dtype))
        continue;
      Nest term = columns;
      std::vector<bool> wanted(columns.body.size());
      wanted[instr.operands[0]] = true;
      keep_only(term, std::move(wanted));
      reorder_axes(term, {1, 0}, 1);
      if (term.body.size() > most_term_instructions || std::ranges::none_of(term.body, spans_matrix))
        continue;
      for (auto rows = row_steps_.rbegin(); rows != row_steps_.rend(); ++rows) {
        if (!has_room(*rows, term) || !has_at_hand(*rows, term, steps_[s])) continue;
        rows->sums.push_back({compute(*rows, term, steps_[s]), s, i});
        break;
      }
    }
  }

  static int64_t bytes_of_sums(const RowStep& rows) {
    int64_t bytes = 0;
    for (const RowStep::Sum& sum : rows.sums) bytes += size_of(rows.nest.body[sum.term].dtype);
    return bytes;
  }

  static bool has_room(const RowStep& rows, const Nest& term) {
    return rows.nest.sizes == term.sizes && rows.sums.size() < most_column_sums &&
           (bytes_of_sums(rows) + size_of(term.body.back().dtype)) * term.sizes[1] <= 4 * most_summed_words;
  }

  /// The load or store of `rows` that has the element of `load`, which is from `root`; or null.
  static const Instr* access_like(const RowStep& rows, Code code, const Instr& load, const SsaValue* root) {
    const auto found = std::ranges::find_if(rows.nest.body, [&](const Instr& own) {
      return own.code == code && rows.buffers[own.slot] == root && own.at == load.at && own.is_direct();
    });
    return found == rows.nest.body.end() || !load.is_direct() ? nullptr : &*found;
  }

  /// Whether all that `term` loads is known by then, and all that is large passes through `rows` anyway.
  bool has_at_hand(const RowStep& rows, const Nest& term, const Step& columns) const {
    return std::ranges::all_of(term.body, [&](const Instr& instr) {
      if (instr.code != Code::load) return true;
      const SsaValue* root = columns.buffers[instr.slot];
      if (const auto writer = last_writers_.find(root);
          writer != last_writers_.end() && writer->second >= rows.step)
        return writer->second == rows.step && access_like(rows, Code::store, instr, root);
      return (!spans_matrix(instr) && instr.indirect.empty()) || access_like(rows, Code::load, instr, root);
    });
  }

  /// Adds to `rows` what it does not compute of `term` already, and gives the position of its value.
  static int compute(RowStep& rows, const Nest& term, const Step& columns) {
    std::vector<int> moved;
    for (Instr instr : term.body) {
      for_each_use(instr, [&](int& used) { used = moved[used]; });
      if (instr.code == Code::load) {
        SsaValue* root = columns.buffers[instr.slot];
        if (const Instr* store = access_like(rows, Code::store, instr, root)) {
          moved.push_back(store->operands[0]);
          rows.handed_on.push_back(store->slot);
          continue;
        }
        instr.slot = slot_for(rows.buffers, root);
      } else if (instr.code == Code::scalar) {
        instr.slot = slot_for(rows.scalars, columns.scalars[instr.slot]);
      }
      std::vector<Instr>& body = rows.nest.body;
      const auto same =
          std::ranges::find_if(body, [&](const Instr& own) { return computes_same(own, instr); });
      moved.push_back(static_cast<int>(same - body.begin()));
      if (same == body.end()) body.push_back(std::move(instr));
    }
    return moved.back();
  }

  static int64_t band_rows(const RowStep& rows) {
    const Shape& sizes = rows.nest.sizes;
    int64_t traffic = 0;  // In bytes for each point.
    for (const Instr& instr : rows.nest.body)
      if (spans_matrix(instr) && std::ranges::count(rows.handed_on, instr.slot) == 0)
        traffic += size_of(instr.dtype);
    traffic = std::max<int64_t>(traffic, 1);
    const int64_t least = std::max({ceil_div(2 * bytes_of_sums(rows) * traffic_per_band_sum, traffic),
                                    fewest_points_in_band / sizes[1], sizes[0] / bands_wanted});
    // The teams of a block take its rows in turn, and there are seldom more than this many of them.
    constexpr int64_t teams = 8;
    return std::min(ceil_div(least, teams) * teams, highest_band);
  }

  void sum_bands(RowStep rows, std::map<size_t, std::vector<MovedSum>>& moved) {
    Nest& nest = rows.nest;
    nest.band_rows = band_rows(rows);
    const Shape sizes{ceil_div(nest.sizes[0], nest.band_rows),
                      ceil_div(nest.sizes[1], band_padding) * band_padding};
    Builder builder(graph_);
    for (const RowStep::Sum& sum : rows.sums) {
      const DType dtype = nest.body[sum.term].dtype;
      SsaValue* memory = empty(builder, TensorType::contiguous(dtype, sizes)).value();
      Draft(nest).accumulate(
          {.dtype = dtype, .slot = slot_for(rows.buffers, memory), .at = {0, {sizes[1], 1}}}, Pointwise::add,
          sum.term);
      moved[sum.step].push_back({sum.reduce, memory});
    }
    Step& step = steps_[rows.step];
    step.nest = std::move(nest);
    step.buffers = std::move(rows.buffers);
    step.scalars = std::move(rows.scalars);
  }

  /// The bands take the place of the first rows, and any other row adds nothing.
  static void add_up_bands(Step& step, const std::vector<MovedSum>& sums) {
    Nest nest = as_matrix(step, /*along_memory=*/false).value();
    Draft draft(nest);
    std::vector<int> moved;
    int64_t most_bands = 0;
    for (Instr instr : std::exchange(nest.body, {})) {
      for_each_use(instr, [&](int& used) { used = moved[used]; });
      const auto sum = std::ranges::find(sums, std::ssize(moved), &MovedSum::reduce);
      if (sum != sums.end()) {
        const Shape& sizes = sum->memory->tensor().sizes;
        most_bands = std::max(most_bands, sizes[0]);
        const int exists =
            draft.add({.code = Code::within, .dtype = DType::boolean, .at = {0, {0, 1}}, .limit = sizes[0]});
        instr.operands = {draft.load({.dtype = instr.dtype,
                                      .mask = exists,
                                      .slot = slot_for(step.buffers, sum->memory),
                                      .at = {0, {1, sizes[1]}}})};
      }
      moved.push_back(draft.add(std::move(instr)));
    }
    const std::vector<uint64_t> varying = varying_axes(nest);
    size_t needing_rows = 0;
    for (size_t i = 0; i < nest.body.size(); ++i)
      needing_rows += nest.body[i].code == Code::reduce || (nest.body[i].is_effect() && varying[i] >> 1 != 0);
    if (needing_rows == sums.size()) nest.sizes[1] = most_bands;
    keep_effects(nest);
    step.nest = std::move(nest);
    drop_unused_buffers(step);
  }

  /// A row kernel need no longer store what it only stored for the sums that it has taken on.
  void drop_unread_stores() {
    std::unordered_set<const SsaValue*> needed;
    for (const SsaValue* input : graph_.inputs()) needed.insert(input);
    for (SsaValue* output : graph_.outputs()) needed.insert(view_root(output));
    for (const Step& step : steps_) {
      if (step.product)
        for (SsaValue* operand : step.product->operands()) needed.insert(view_root(operand));
      if (step.nest.band_rows == 0) needed.insert(step.buffers.begin(), step.buffers.end());
      for (const Instr& instr : step.nest.body)
        if (instr.code == Code::load) needed.insert(step.buffers[instr.slot]);
    }
    for (Step& step : steps_) {
      if (step.nest.band_rows == 0) continue;
      std::vector<bool> wanted;
      for (const Instr& instr : step.nest.body)
        wanted.push_back(instr.code == Code::store ? needed.contains(step.buffers[instr.slot])
                                                   : instr.is_effect());
      keep_only(step.nest, std::move(wanted));
      drop_unused_buffers(step);
    }
  }

  Graph& graph_;
  std::vector<Step>& steps_;
  std::vector<RowStep> row_steps_;
  std::unordered_map<const SsaValue*, size_t> last_writers_;  ///< Of each root, among the steps so far.
};

}  // namespace

void sum_columns_in_row_kernels(Graph& graph, Fusion& fusion) { ColumnSums(graph, fusion.steps).run(); }

}  // namespace braze::detail
