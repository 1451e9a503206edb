#include "codegen/cuda/frame.h"

#include <fmt/ranges.h>

#include <bit>
#include <utility>

#include "codegen/cuda/ops.h"
#include "codegen/cuda/prelude.h"
#include "ir/base/error.h"

namespace braze::detail::cuda {
namespace {

/// Granlund and Montgomery's division by multiplication, for dividends below 2^(bits - 1):
/// n / divisor == (high half of n * magic + n) >> shift.
struct Reciprocal {
  uint64_t magic;
  int shift;
};

Reciprocal reciprocal(uint64_t divisor, int bits) {
  const int shift = static_cast<int>(std::bit_width(divisor - 1));
  const __uint128_t excess = (uint64_t{1} << shift) - divisor;
  return {static_cast<uint64_t>((excess << bits) / divisor + 1), shift};
}

/// For the type of a variable that only some kernels of its kind use.
std::string_view unless_used(bool is_used) { return is_used ? "" : "[[maybe_unused]] "; }

}  // namespace

Frame::Frame(const Key& key) : kernel_(key.structure), choices_(key.choices) {
  for (int slot = 0; slot < kernel_.buffers.size(); ++slot) {
    const KernelBuffer& it = kernel_.buffers[slot];
    // In a block that works together, one thread may overwrite what another loaded before a barrier. The
    // compiler is free to move accesses through a __restrict__ pointer across that barrier.
    const bool handed_over = it.read && it.written && kernel_.schedule != Schedule::pointwise;
    arguments_.push_back(fmt::format("{}{}*{} {}", it.written ? "" : "const ", c_type(it.dtype),
                                     handed_over ? "" : " __restrict__", buffer(slot)));
  }
  for (int slot = 0; slot < kernel_.scalars.size(); ++slot)
    arguments_.push_back(fmt::format("{} {}", c_type(kernel_.scalars[slot]), scalar(slot)));
  if (kernel_.has(Code::fault)) arguments_.emplace_back("int* fault_flag");
  if (arguments_.size() > most_arguments)
    bug("{} has too many buffers and scalars for one launch", kernel_.name);
  for (const Instr& instr : kernel_.body)
    if (instr.has_position() && slot_for(addresses_, instr.at) == owners_.size())
      owners_.push_back(&instr - kernel_.body.data());
}

std::string Frame::buffer(int slot) const {
  const KernelBuffer& it = kernel_.buffers[slot];
  return identifier(fmt::format("{}{}", !it.written ? "in" : it.read ? "inout" : "out", slot), it.name);
}

std::string Frame::constant(const Instr& instr) {
  return fmt::format("constant{}", slot_for(constants_, {instr.dtype, literal(instr.value, instr.dtype)}));
}

void Frame::define(const std::string& name, std::string_view value) {
  text_.line("const {} {} = {};", unsigned_type(), name, value);
}

void Frame::define_position(int axis, std::string_view value, const std::vector<int>& instructions) {
  const auto moves = [&](const Instr& instr) { return instr.has_position() && instr.at.strides[axis] != 0; };
  text_.line("{}const {} i{} = {};", unless_used(!kernel_.select(instructions, moves).empty()),
             unsigned_type(), axis, value);
}

std::string Frame::number(std::string_view type, const std::string& name, Formula formula) {
  if (parameters_.contains(name)) return name;
  if (arguments_.size() < most_arguments) {
    parameters_.add(name, std::move(formula));
    arguments_.push_back(fmt::format("{} {}", type, name));
  } else {
    if (!choices_.numbers) bug("{} has more parameters than its key allowed for", kernel_.name);
    slot_for(overflow_, fmt::format("  const {0} {1} = {0}({2});\n", type, name,
                                    literal(formula(*choices_.numbers), DType::i64)));
  }
  return name;
}

std::string Frame::count(const std::string& name, Formula formula) {
  return number(unsigned_type(), name, std::move(formula));
}

std::string Frame::size(int axis) {
  return count(fmt::format("size{}", axis), [axis](const Kernel& k) { return k.sizes[axis]; });
}

std::string Frame::block_index() const {
  return choices_.is_narrow ? "blockIdx.x" : "(u64(blockIdx.y) * gridDim.x + blockIdx.x)";
}

void Frame::split(std::string item, const std::vector<Lanes>& axes,
                  const std::optional<std::vector<int>>& instructions) {
  const int bits = choices_.is_narrow ? 32 : 64;
  for (size_t n = axes.size(); n-- > 0;) {
    const Lanes& lanes = axes[n];
    const std::string suffix = std::to_string(lanes.axis);
    std::string start = item;
    if (n > 0) {
      const auto inverse = [=](const Kernel& k) { return reciprocal(lanes.items(k), bits); };
      const std::string divisor = count("pieces" + suffix, items_in({lanes}));
      const std::string magic =
          count("magic" + suffix, [=](const Kernel& k) { return static_cast<int64_t>(inverse(k).magic); });
      const std::string shift =
          number("int", "shift" + suffix, [=](const Kernel& k) { return inverse(k).shift; });
      define("rest" + suffix, fmt::format("divide{}({}, {}, {})", bits, item, magic, shift));
      start = fmt::format("{} - rest{} * {}", item, suffix, divisor);
      if (lanes.count > 1) start = "(" + start + ")";
      item = "rest" + suffix;
    }
    if (lanes.count > 1) start += fmt::format(" * {}", lanes.count);
    if (lanes.skew || !instructions)
      define((lanes.skew ? "aligned" : "first") + suffix, start);
    else
      define_position(lanes.axis, start, *instructions);
  }
  const Lanes& last = axes.back();
  if (!last.skew) return;
  const int leader = *last.skew, mask = last.count - 1;
  std::string start = count("skew_offset", [=](const Kernel& k) { return k.body[leader].at.offset & mask; });
  for (int axis = 0; axis < last.axis; ++axis) {
    const auto stride = [=](const Kernel& k) { return k.body[leader].at.strides[axis] & mask; };
    start += fmt::format(" + i{} * {}", axis, count(fmt::format("skew_stride{}", axis), stride));
  }
  define("skew", fmt::format("({}) % {}", start, last.count));
  define_position(last.axis, fmt::format("max(aligned{}, skew) - skew", last.axis), instructions.value());
}

void Frame::define_left(const Lanes& lanes, const std::vector<int>& instructions) {
  if (!lanes.ragged) return;
  const std::string all = kernel_.chunks && lanes.axis == kernel_.outer ? "chunk_size" : size(lanes.axis);
  std::string left = fmt::format("{} - i{}", all, lanes.axis);
  if (lanes.skew)
    left = fmt::format("i{} == 0 ? min({} - skew, {}) : {}", lanes.axis, lanes.count, all, left);
  const auto stops_at_end = [&](const Instr& instr) {
    if (instr.code == Code::reduce || instr.code == Code::scan) return lanes.axis >= kernel_.outer;
    return instr.is_access() && instr.at.strides[lanes.axis] != 0 &&
           !(instr.accumulates && kernel_.band_rows > 0);
  };
  text_.line("{}const {} left = {};", unless_used(!kernel_.select(instructions, stops_at_end).empty()),
             signed_type(), left);
}

void Frame::locate(bool inner, const std::vector<int>& instructions) {
  for (size_t n = 0; n < addresses_.size(); ++n) {
    const Linear& at = addresses_[n];
    const auto moves = [](int64_t stride) { return stride != 0; };
    if (std::any_of(at.strides.begin() + kernel_.outer, at.strides.end(), moves) != inner ||
        std::ranges::none_of(instructions, [&](int i) { return kernel_.body[i].at == at; }))
      continue;
    std::string sum;
    for (int axis = 0; axis < at.strides.size(); ++axis) sum += term(at, axis, fmt::format("i{}", axis));
    const auto offset = [i = owners_[n]](const Kernel& k) { return k.body[i].at.offset; };
    if (at.offset != 0) sum += " + " + number(signed_type(), fmt::format("offset{}", n), offset);
    text_.line("const {} at{} = {};", signed_type(), n, sum.starts_with(" + ") ? sum.substr(3) : "0" + sum);
  }
}

void Frame::enter_outer_item(const Lanes& lanes, const std::string& item, const std::string& condition) {
  const std::vector<int> all = kernel_.whole_body();
  const std::vector<Lanes> outer = outer_axes(kernel_, lanes), inner = inner_axes(kernel_, lanes);
  define("outer_item", item);
  text_.line("const bool live = {};",
             both(condition, "outer_item < " + count("outer_items", items_in(outer))));
  split("outer_item", outer, all);
  if (lanes.axis < kernel_.outer) define_left(lanes, all);
  locate(false, all);
  if (!kernel_.chunks)
    return define("items", fmt::format("live ? {} : 0", count("inner_items", items_in(inner))));

  const std::string length = size(kernel_.outer);
  const auto total = [](const Kernel& k) { return k.chunks.value().total; };
  define("chunk_size", fmt::format("min({0}, {1} - i0 * {0})", length, count("all_chunks", total)));
  const std::string items =
      inner.size() > 1
          ? "chunk_size * " + count("items_per_point", items_in({inner.begin() + 1, inner.end()}))
          : fmt::format("(chunk_size + {}) / {}", (inner[0].count - 1) * (inner[0].skew ? 2 : 1),
                        inner[0].count);
  define("items", fmt::format("live ? {} : 0", items));
}

void Frame::enter_inner_item(const Lanes& lanes, const std::vector<int>& instructions) {
  split("item", inner_axes(kernel_, lanes), instructions);
  if (lanes.axis >= kernel_.outer) define_left(lanes, instructions);
  locate(true, instructions);
}

std::string Frame::address(const Instr& instr) const {
  return fmt::format("at{}", std::ranges::find(addresses_, instr.at) - addresses_.begin());
}

std::string Frame::term(const Linear& at, int axis, const std::string& factor) {
  const int64_t stride = at.strides[axis];
  if (stride == 0) return "";
  if (stride == 1 || stride == -1) return fmt::format(" {} {}", stride > 0 ? '+' : '-', factor);
  const auto n = std::ranges::find(addresses_, at.strides, &Linear::strides) - addresses_.begin();
  const auto formula = [i = owners_[n], axis](const Kernel& k) { return k.body[i].at.strides[axis]; };
  return fmt::format(" + {} * {}", factor,
                     number(signed_type(), fmt::format("stride{}_{}", n, axis), formula));
}

std::string Frame::indirect_term(int instruction, size_t n, const std::string& index) {
  const int64_t label = kernel_.body[instruction].indirect[n].stride;
  if (label == 1) return " + " + index;
  const auto stride = [=](const Kernel& k) { return k.body[instruction].indirect[n].stride; };
  return fmt::format(" + {} * {}", index,
                     number(signed_type(), fmt::format("jump{}", slot_for(jumps_, label)), stride));
}

Source Frame::finish(const std::vector<Lanes>& axes, int items_per_block, int threads) {
  return finish([=, items = items_in(axes)](const Kernel& k) { return ceil_div(items(k), items_per_block); },
                threads);
}

Source Frame::finish(Formula blocks, int threads) {
  std::string head = fmt::format("{}", fmt::join(overflow_, ""));
  // They are not const, since NVRTC would evaluate expressions of them, and warn about those that overflow.
  for (size_t n = 0; n < constants_.size(); ++n)
    head += fmt::format("  {} constant{} = {};\n", c_type(constants_[n].first), n, constants_[n].second);
  // The prefix keeps a kernel called `exp` apart from the function.
  const std::string entry = "braze_" + kernel_.name;
  // Asking for only one block on each multiprocessor stops ptxas from spilling to fit more.
  std::string text =
      fmt::format("\nextern \"C\" __global__ void __launch_bounds__({}, 1) {}(\n    {}) {{\n{}{}}}\n",
                  threads, entry, fmt::join(arguments_, ",\n    "), head, text_.code());
  text.insert(0, prelude_for(text));
  text.erase(0, text.find_first_not_of('\n'));
  return {std::move(text), entry, std::move(parameters_), std::move(blocks), threads};
}

}  // namespace braze::detail::cuda
