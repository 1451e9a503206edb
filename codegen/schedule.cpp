#include "codegen/schedule.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "codegen/axes.h"
#include "codegen/stages.h"

namespace braze::detail {
namespace {

constexpr int64_t smallest_tile = 8;

bool scans(const Nest& nest) { return std::ranges::count(nest.body, Code::scan, &Instr::code) > 0; }
bool scatters(const Nest& nest) { return std::ranges::any_of(nest.body, &Instr::scatters); }

/// If some access runs along another axis than the last, moves that axis next to it.
bool make_tiles(Kernel& kernel) {
  const int64_t last = kernel.outer - 1;
  if (kernel.sizes[last] < smallest_tile) return false;
  for (const Instr& instr : kernel.body) {
    if (!instr.is_access() || !instr.indirect.empty() || std::abs(instr.at.strides[last]) < smallest_tile)
      continue;
    for (int64_t axis = 0; axis < last; ++axis) {
      if (instr.at.strides[axis] != 1 || kernel.sizes[axis] < smallest_tile) continue;
      Shape order = all_dims(kernel.outer);
      std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end() - 1);
      reorder_axes(kernel, order, kernel.outer);
      return true;
    }
  }
  return false;
}

/// How many points of the first inner axis go in each chunk; all of them if the kernel is not to be split.
int64_t chunk_length(const Kernel& kernel, const Machine& machine) {
  const bool is_row = kernel.schedule == Schedule::row;
  const int64_t size = kernel.sizes[kernel.outer];
  const int64_t wanted = is_row ? machine.rows_wanted : machine.columns_wanted;
  const int64_t chunks =
      std::min(ceil_div(wanted, unbatched_points(kernel)),
               kernel.inner_points() / (is_row ? machine.shortest_row_chunk : machine.shortest_column_chunk));
  const auto is_reduce = [](const Instr& instr) { return instr.code == Code::reduce; };
  if (kernel.outer_points() >= wanted || chunks < 2 || std::ranges::none_of(kernel.body, is_reduce) ||
      passes(kernel, Reuse::recompute).size() > 2)
    return size;
  // Once there is a second launch anyway, shorter chunks are better than idle processors.
  const int64_t to_fill = std::min(machine.fewest_row_chunks, 8 * chunks);
  return chunk_length_for(kernel, is_row ? std::max(chunks, to_fill) : chunks);
}

bool is_indirect_store(const Instr& instr) {
  return instr.code == Code::store && (instr.accumulates || instr.scatters || !instr.indirect.empty());
}

std::string name_for(const Kernel& kernel) {
  constexpr size_t most_words = 6;
  std::vector<std::string_view> words;
  for (const Instr& instr : kernel.body) {
    const std::string_view name = instr.code == Code::apply    ? row(instr.op).name
                                  : instr.code == Code::reduce ? name_of(instr.reduction)
                                  : instr.code == Code::scan   ? name_of(Prim::scan)
                                  : is_indirect_store(instr)   ? name_of(Prim::scatter)
                                                               : "";
    if (name.empty()) continue;
    const std::string_view word = name.substr(name.rfind(':') + 1);
    if (words.size() < most_words && std::find(words.begin(), words.end(), word) == words.end())
      words.push_back(word);
  }
  std::string name = words.empty() ? "fused_copy" : "fused";
  for (const std::string_view word : words) name.append("_").append(word);
  return name;
}

/// Two stages, whose sums have a fixed order: the first reduces each chunk and does all that happens at
/// inner points; the second reduces the chunks and does the rest.
class Splitter {
 public:
  Splitter(const Kernel& whole, int64_t length, std::vector<KernelBuffer> buffers)
      : whole_(whole),
        length_(length),
        chunks_(ceil_div(whole.sizes[whole.outer], length)),
        buffers_(std::move(buffers)) {
    // The partial results lie so that the second stage reads them along its lanes, as the first wrote them.
    Shape sizes(whole.sizes.begin(), whole.sizes.begin() + whole.outer);
    partial_strides_ = contiguous_strides(sizes);
    if (whole.schedule == Schedule::row)
      for (int64_t& stride : partial_strides_) stride *= chunks_;
    // Every chunk's columns start aligned, however many they are.
    chunk_stride_ = whole.schedule == Schedule::row ? 1 : ceil_div(whole.outer_points(), 4) * 4;
  }

  Scheduled run(const Machine& machine) && {
    const int first_partial = static_cast<int>(buffers_.size());
    Scheduled result;
    for (const Instr& instr : whole_.body) {
      if (instr.code != Code::reduce) continue;
      buffers_.push_back({.dtype = instr.dtype, .alignment = 16, .name = "partial"});
      result.scratch_bytes.push_back(chunks_ * std::max(chunk_stride_, whole_.outer_points()) *
                                     size_of(instr.dtype));
    }
    result.kernels.push_back(finished(first_stage(first_partial), buffers_));
    result.kernels.push_back(finished(arranged(second_stage(first_partial), machine), buffers_));
    return result;
  }

 private:
  bool is_inner(size_t instr) const { return varying_[instr] >> whole_.outer != 0; }

  Kernel first_stage(int slot) const {
    Kernel kernel = whole_;
    cut_into_chunks(kernel, length_);
    std::vector<bool> wanted;
    for (size_t i = 0; i < whole_.body.size(); ++i) {
      Instr& instr = kernel.body[i];
      wanted.push_back(instr.is_effect() && is_inner(i));
      if (instr.code != Code::reduce) continue;
      Linear at{0, partial_strides_};
      at.strides.insert(at.strides.begin(), chunk_stride_);
      at.strides.resize(whole_.sizes.size() + 1);
      kernel.body.push_back({.code = Code::store,
                             .dtype = instr.dtype,
                             .operands = {static_cast<int>(i)},
                             .slot = slot++,
                             .at = at});
    }
    wanted.resize(kernel.body.size(), true);
    keep_only(kernel, std::move(wanted));
    drop_idle_outer_axis(kernel);
    return kernel;
  }

  Nest second_stage(int slot) const {
    Nest nest{Shape(whole_.sizes.begin(), whole_.sizes.begin() + whole_.outer), whole_.outer};
    nest.sizes.push_back(chunks_);
    std::vector<int> moved;
    std::vector<bool> wanted;
    for (Instr instr : whole_.body) {
      const bool is_wanted = instr.is_effect() && !is_inner(moved.size());
      for_each_use(instr, [&](int& used) { used = moved[used]; });
      if (instr.has_position()) instr.at.strides.resize(nest.sizes.size());
      if (instr.code == Code::reduce) {
        Linear at{0, partial_strides_};
        at.strides.push_back(chunk_stride_);
        instr.operands = {static_cast<int>(nest.body.size())};
        nest.body.push_back({.code = Code::load, .dtype = instr.dtype, .slot = slot++, .at = at});
        wanted.push_back(false);
      }
      moved.push_back(static_cast<int>(nest.body.size()));
      nest.body.push_back(std::move(instr));
      wanted.push_back(is_wanted);
    }
    keep_only(nest, std::move(wanted));
    return nest;
  }

  const Kernel& whole_;
  const int64_t length_, chunks_;
  std::vector<KernelBuffer> buffers_;
  const std::vector<uint64_t> varying_ = varying_axes(whole_);
  Shape partial_strides_;
  int64_t chunk_stride_;
};

}  // namespace

Kernel arranged(Nest nest, const Machine& machine) {
  Kernel kernel{std::move(nest)};
  const bool inner_is_fastest = arrange_axes(kernel);
  if (kernel.outer == std::ssize(kernel.sizes))
    kernel.schedule = make_tiles(kernel) ? Schedule::tiled : Schedule::pointwise;
  else if (kernel.outer_points() == 1 || (inner_is_fastest && kernel.inner_points() >= machine.shortest_row))
    kernel.schedule = scans(kernel)      ? Schedule::row_scan
                      : scatters(kernel) ? Schedule::row_scatter
                                         : Schedule::row;
  else
    kernel.schedule = scans(kernel)      ? Schedule::column_scan
                      : scatters(kernel) ? Schedule::column_scatter
                                         : Schedule::column;
  return kernel;
}

ScheduledKernel finished(Kernel kernel, const std::vector<KernelBuffer>& buffers) {
  ScheduledKernel result;
  for (Instr& instr : kernel.body) {
    if (instr.slot < 0) continue;
    std::vector<int>& used = instr.is_access() ? result.buffers : result.scalars;
    const auto slot = static_cast<int>(std::find(used.begin(), used.end(), instr.slot) - used.begin());
    if (slot == used.size()) {
      used.push_back(instr.slot);
      if (instr.is_access())
        kernel.buffers.push_back(buffers[instr.slot]);
      else
        kernel.scalars.push_back(instr.code == Code::fault ? DType::i32 : instr.dtype);
    }
    instr.slot = slot;
    if (instr.is_access())
      (instr.code == Code::load ? kernel.buffers[slot].read : kernel.buffers[slot].written) = true;
    if (is_indirect_store(instr)) kernel.buffers[slot].read = true;
  }
  kernel.name = name_for(kernel);
  result.kernel = std::move(kernel);
  return result;
}

Scheduled schedule(Nest nest, std::vector<KernelBuffer> buffers, const Machine& machine) {
  if (scans(nest) || scatters(nest)) {
    Stages stages(std::move(buffers), machine);
    const auto add_kernels = scans(nest) ? schedule_scan : schedule_scatter;
    add_kernels(std::move(nest), stages);
    return stages.take();
  }
  Kernel kernel = arranged(std::move(nest), machine);
  if (kernel.outer < std::ssize(kernel.sizes))
    if (const int64_t length = chunk_length(kernel, machine); length < kernel.sizes[kernel.outer])
      return Splitter(kernel, length, std::move(buffers)).run(machine);
  Scheduled result;
  result.kernels.push_back(finished(std::move(kernel), buffers));
  return result;
}

}  // namespace braze::detail
