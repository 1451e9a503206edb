#include "codegen/cuda/frame.h"

#include <bit>

#include "codegen/cuda/ops.h"
#include "codegen/cuda/prelude.h"
#include "ir/base/error.h"

namespace braze::detail::cuda {
namespace {

constexpr int64_t most_blocks_x = 0x7fffffff, most_blocks_y = 0xffff;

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

/// Where all accesses to a buffer have one offset, the host adds it to the pointer. The source is then the
/// same for every slice, and accesses of equal strides share their index.
Shape common_offsets(const Kernel& kernel) {
  Shape offsets(kernel.buffers.size());
  for (const Instr& instr : kernel.body)
    if (is_access(instr)) offsets[instr.slot] = instr.at.offset;
  for (const Instr& instr : kernel.body)
    if (is_access(instr) && offsets[instr.slot] != instr.at.offset) offsets[instr.slot] = 0;
  return offsets;
}

}  // namespace

Frame::Frame(const Kernel& kernel)
    : kernel_(kernel), narrow_(fits_32_bits(kernel)), origins_(common_offsets(kernel)) {
  for (int slot = 0; slot < kernel.buffers.size(); ++slot) {
    const KernelBuffer& buffer = kernel.buffers[slot];
    const std::string_view role = !buffer.written ? "in" : buffer.read ? "inout" : "out";
    // In a block that works together, one thread may overwrite what another loaded before a barrier. The
    // compiler is free to move accesses through a __restrict__ pointer across that barrier.
    const bool handed_over = buffer.read && buffer.written && kernel.schedule != Schedule::pointwise;
    parameters_.push_back({fmt::format("{}{}*{}", buffer.written ? "" : "const ", c_type(buffer.dtype),
                                       handed_over ? "" : " __restrict__"),
                           identifier(fmt::format("{}{}", role, slot), buffer.name),
                           {Argument::buffer, slot, origins_[slot] * size_of(buffer.dtype)}});
  }
  for (int slot = 0; slot < kernel.scalars.size(); ++slot)
    parameters_.push_back(
        {std::string(c_type(kernel.scalars[slot])), fmt::format("scalar{}", slot), {Argument::scalar, slot}});
  parameters_.push_back({"int*", "fault_flag", {Argument::fault_flag}});
  for (const Instr& instr : kernel.body) {
    const Linear at = relative(instr);
    if (!at.strides.empty() && std::find(addresses_.begin(), addresses_.end(), at) == addresses_.end())
      addresses_.push_back(at);
  }
}

Linear Frame::relative(const Instr& instr) const {
  return {instr.at.offset - (is_access(instr) ? origins_[instr.slot] : 0), instr.at.strides};
}

void Frame::define(const std::string& name, std::string_view value) {
  text_.define(fmt::format("const {}", unsigned_type()), name, value);
}

std::string Frame::number(std::string_view type, const std::string& name, int64_t value) {
  if (numbers_.insert(name).second)
    parameters_.push_back({std::string(type), name, {Argument::number, value}});
  return name;
}

std::string Frame::count(const std::string& name, int64_t value) {
  return number(unsigned_type(), name, value);
}

std::string Frame::block_index() const {
  return narrow_ ? "blockIdx.x" : "(u64(blockIdx.y) * gridDim.x + blockIdx.x)";
}

std::vector<Frame::Pieces> Frame::pieces(int first, int end, const Lanes& lanes) const {
  std::vector<Pieces> axes;
  for (int axis = first; axis < end; ++axis)
    axes.push_back(axis == lanes.axis ? Pieces{lanes.items(kernel_.sizes[axis]), lanes.count, lanes.skew}
                                      : Pieces{kernel_.sizes[axis]});
  return axes;
}

int64_t total(const std::vector<Frame::Pieces>& axes) {
  int64_t count = 1;
  for (const Frame::Pieces& axis : axes) count *= axis.count;
  return count;
}

void Frame::split(std::string item, int first, const std::vector<Pieces>& axes, const std::string& prefix) {
  const int bits = narrow_ ? 32 : 64;
  for (int axis = first + static_cast<int>(axes.size()) - 1; axis >= first; --axis) {
    const Pieces& pieces = axes[axis - first];
    const std::string suffix = std::to_string(axis);
    std::string piece = item;
    if (axis > first) {
      const auto [magic, shift] = reciprocal(pieces.count, bits);
      const std::string divisor = count("pieces" + suffix, pieces.count);
      const std::string multiplier = count("magic" + suffix, static_cast<int64_t>(magic));
      define("rest" + suffix, fmt::format("divide{}({}, {}, {})", bits, item, multiplier,
                                          number("int", "shift" + suffix, shift)));
      piece = fmt::format("{} - rest{} * {}", item, suffix, divisor);
      if (pieces.length > 1) piece = "(" + piece + ")";
      item = "rest" + suffix;
    }
    define((pieces.skew ? "aligned" : prefix) + suffix,
           pieces.length > 1 ? fmt::format("{} * {}", piece, pieces.length) : piece);
  }
  const std::optional<Linear>& skew = axes.back().skew;
  if (!skew) return;
  const int last = first + static_cast<int>(axes.size()) - 1, length = axes.back().length;
  std::string start = count("skew_offset", skew->offset & (length - 1));
  for (int axis = 0; axis < last; ++axis)
    start += fmt::format(" + i{} * {}", axis,
                         count(fmt::format("skew_stride{}", axis), skew->strides[axis] & (length - 1)));
  define("skew", fmt::format("({}) % {}", start, length));
  define(fmt::format("{}{}", prefix, last), fmt::format("max(aligned{}, skew) - skew", last));
}

void Frame::define_left(const Lanes& lanes, const std::string& size) {
  std::string left = fmt::format("{} - i{}", size, lanes.axis);
  if (lanes.skew)
    left = fmt::format("i{} == 0 ? min({} - skew, {}) : {}", lanes.axis, lanes.count, size, left);
  text_.define(fmt::format("const {}", signed_type()), "left", left);
}

void Frame::define_items(const std::vector<Pieces>& inner_axes) {
  std::string items = count("inner_items", total(inner_axes));
  if (kernel_.chunks) {
    const std::string length = size(kernel_.outer);
    define("chunk_size",
           fmt::format("min({0}, {1} - i0 * {0})", length, count("all_chunks", kernel_.chunks->total)));
    const Pieces& first = inner_axes.front();
    items =
        inner_axes.size() > 1
            ? "chunk_size * " + count("items_per_point", total(inner_axes) / first.count)
            : fmt::format("(chunk_size + {}) / {}", (first.length - 1) * (first.skew ? 2 : 1), first.length);
  }
  define("items", fmt::format("live ? {} : 0", items));
}

std::string Frame::address(const Instr& instr) const {
  const Linear at = relative(instr);
  return fmt::format("at{}", std::find(addresses_.begin(), addresses_.end(), at) - addresses_.begin());
}

std::string Frame::term(const Linear& at, int axis, const std::string& factor) {
  const int64_t stride = at.strides[axis];
  if (stride == 0) return "";
  if (stride == 1 || stride == -1) return fmt::format(" {} {}", stride > 0 ? '+' : '-', factor);
  const auto owner = std::find_if(addresses_.begin(), addresses_.end(),
                                  [&](const Linear& other) { return other.strides == at.strides; });
  const std::string name = fmt::format("stride{}_{}", owner - addresses_.begin(), axis);
  return fmt::format(" + {} * {}", factor, number(signed_type(), name, stride));
}

std::string Frame::term(const Indirect& term, const std::string& index) {
  if (term.stride == 1) return " + " + index;
  const auto n = std::find(jumps_.begin(), jumps_.end(), term.stride) - jumps_.begin();
  if (n == jumps_.size()) jumps_.push_back(term.stride);
  return fmt::format(" + {} * {}", index, number(signed_type(), fmt::format("jump{}", n), term.stride));
}

void Frame::locate(bool inner) {
  for (size_t n = 0; n < addresses_.size(); ++n) {
    const Linear& at = addresses_[n];
    const auto moves = [](int64_t stride) { return stride != 0; };
    if (std::any_of(at.strides.begin() + kernel_.outer, at.strides.end(), moves) != inner) continue;
    std::string sum;
    for (int axis = 0; axis < at.strides.size(); ++axis) sum += term(at, axis, fmt::format("i{}", axis));
    if (at.offset != 0) sum += " + " + number(signed_type(), fmt::format("offset{}", n), at.offset);
    text_.define(fmt::format("const {}", signed_type()), fmt::format("at{}", n),
                 sum.starts_with(" + ") ? sum.substr(3) : "0" + sum);
  }
}

Program Frame::finish(int64_t blocks, int threads) {
  const int64_t grid_y = ceil_div(blocks, most_blocks_x);
  if (grid_y > most_blocks_y)
    fail("{} needs {} blocks of threads, more than a GPU can launch", kernel_.name, blocks);
  // The prefix keeps a kernel called `exp` apart from the function.
  Program program{"braze_" + kernel_.name};
  program.grid = {static_cast<uint32_t>(ceil_div(blocks, grid_y)), static_cast<uint32_t>(grid_y)};
  program.block = threads;

  Mentions mentions;
  const std::string body = text_.render(mentions);
  std::string signature, constants;
  for (const auto& [type, name, argument] : parameters_) {
    if (!mentions.contains(name)) continue;
    add_mentions(type, mentions);
    if (program.arguments.size() < most_arguments) {
      signature += fmt::format("{}\n    {} {}", signature.empty() ? "" : ",", type, name);
      program.arguments.push_back(argument);
    } else if (argument.kind == Argument::number) {
      constants +=
          fmt::format("  const {0} {1} = {0}({2});\n", type, name, literal(argument.value, DType::i64));
    } else {
      bug("{} has too many buffers and scalars for one launch", kernel_.name);
    }
  }
  // Asking for only one block on each multiprocessor stops ptxas from spilling to fit more.
  program.source =
      fmt::format("{}\nextern \"C\" __global__ void __launch_bounds__({}, 1) {}({}) {{\n{}{}}}\n",
                  prelude(mentions), threads, program.name, signature, constants, body);
  program.source.erase(0, program.source.find_first_not_of('\n'));
  return program;
}

}  // namespace braze::detail::cuda
