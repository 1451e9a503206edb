#include "codegen/cuda/pairs.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

namespace braze::detail::cuda {
namespace {

/// An op on pairs. `{0}` is the half type, and `{1}` and `{2}` are the operands.
struct PackedOp {
  Pointwise op;
  std::string_view code;
  bool rounds = false;
};

constexpr PackedOp packed_ops[] = {
    {Pointwise::add, "{0}x2_add({1}, {2})", true},
    {Pointwise::sub, "{0}x2_sub({1}, {2})", true},
    {Pointwise::mul, "{0}x2_mul({1}, {2})", true},
    {Pointwise::neg, "{0}x2_sub(0x80008000u, {1})"},
    {Pointwise::abs, "{1} & 0x7fff7fffu"},
    {Pointwise::relu, "{1} & ~{0}x2_lt({1}, 0)"},  // A maximum would turn -0 into 0.
    {Pointwise::maximum, "{0}x2_max({1}, {2})"},
    {Pointwise::minimum, "{0}x2_min({1}, {2})"},
    {Pointwise::eq, "{0}x2_eq({1}, {2})"},
    {Pointwise::ne, "~{0}x2_eq({1}, {2})"},
    {Pointwise::lt, "{0}x2_lt({1}, {2})"},
    {Pointwise::le, "{0}x2_le({1}, {2})"},
    {Pointwise::gt, "{0}x2_lt({2}, {1})"},
    {Pointwise::ge, "{0}x2_le({2}, {1})"},
};

const PackedOp* packed_op(Pointwise op) {
  const auto* found = std::ranges::find(packed_ops, op, &PackedOp::op);
  return found == std::end(packed_ops) ? nullptr : found;
}

/// For each instruction, whether it is a `half`, or a float32 that is always equal to one.
std::vector<bool> exact_values(const Kernel& kernel, DType half) {
  std::vector<bool> exact(kernel.body.size());
  const auto is_exact = [&](int i) -> bool { return exact[i]; };
  for (size_t i = 0; i < kernel.body.size(); ++i) {
    const Instr& instr = kernel.body[i];
    if (instr.dtype != DType::f32) {
      exact[i] = instr.dtype == half;
    } else if (instr.code == Code::constant) {
      const Scalar value = instr.value.to(DType::f32);
      exact[i] = value.to(half).to_double() == value.to_double();
    } else if (instr.is(Pointwise::cast)) {
      exact[i] = exact[instr.operands[0]] || kernel.body[instr.operands[0]].dtype == DType::boolean;
    } else if (instr.is(Pointwise::where)) {
      exact[i] = exact[instr.operands[1]] && exact[instr.operands[2]];
    } else if (instr.code == Code::apply) {
      const PackedOp* op = packed_op(instr.op);
      exact[i] = op && !op->rounds && std::ranges::all_of(instr.operands, is_exact);
    }
  }
  return exact;
}

}  // namespace

std::optional<Pairs> Pairs::plan(const Kernel& kernel, const std::vector<bool>& differs,
                                 const std::vector<int>& loop, const std::vector<int>& results) {
  const auto first = std::ranges::find_if(loop, [&](int i) { return is_half(kernel.body[i].dtype); });
  if (first == loop.end()) return std::nullopt;
  Pairs pairs(kernel, kernel.body[*first].dtype);
  pairs.find_packed(differs, loop);
  if (!pairs.keep_wanted(loop)) return std::nullopt;
  pairs.find_odd_nans();
  pairs.find_needed(loop, results);
  return pairs;
}

/// Whether an instruction is a packed cast between float32 and the half, which have the same pair.
bool Pairs::changes_width(int instruction) const {
  const Instr& instr = kernel_.body[instruction];
  return packed_[instruction] && instr.op == Pointwise::cast &&
         kernel_.body[instr.operands[0]].dtype != DType::boolean;
}

int Pairs::behind_casts(int instruction) const {
  while (changes_width(instruction)) instruction = kernel_.body[instruction].operands[0];
  return instruction;
}

void Pairs::find_packed(const std::vector<bool>& differs, const std::vector<int>& loop) {
  const std::vector<bool> exact = exact_values(kernel_, half_);
  const auto is_exact = [&](int i) -> bool { return exact[i]; };
  const auto has_pair = [&](DType dtype) { return dtype == half_ || dtype == DType::f32; };
  for (const int i : loop) {
    const Instr& instr = kernel_.body[i];
    if (instr.code != Code::apply) continue;
    const int first = instr.operands[0];
    const DType from = kernel_.body[first].dtype;
    if (instr.op == Pointwise::cast)
      packed_[i] = has_pair(instr.dtype) && from != instr.dtype &&
                   (has_pair(from) || (from == DType::boolean && packed_[first]));
    else if (instr.op == Pointwise::where)
      packed_[i] =
          exact[instr.operands[1]] && exact[instr.operands[2]] && (packed_[first] || !differs[first]);
    else
      packed_[i] = packed_op(instr.op) && std::ranges::all_of(instr.operands, is_exact);
  }
}

/// Leaves packed only what leads to a half that is stored or is the result of a packed op. Another rounding
/// is cheaper lane by lane, where it widens again at no cost. Returns whether anything is left.
bool Pairs::keep_wanted(const std::vector<int>& loop) {
  std::vector<bool> wanted(kernel_.body.size());
  bool any = false;
  for (auto i = loop.rbegin(); i != loop.rend(); ++i) {
    const Instr& instr = kernel_.body[*i];
    if (instr.dtype == half_ && instr.code == Code::store) wanted[instr.operands[0]] = true;
    packed_[*i] = packed_[*i] && (wanted[*i] || (instr.dtype == half_ && packed_[behind_casts(*i)]));
    if (!packed_[*i]) continue;
    any = true;
    for (const int operand : instr.operands) wanted[operand] = true;
  }
  return any;
}

void Pairs::find_odd_nans() {
  has_odd_nans_.resize(kernel_.body.size());
  for (int i = 0; i < std::ssize(kernel_.body); ++i) {
    const Instr& instr = kernel_.body[i];
    if (!packed_[i]) {
      has_odd_nans_[i] =
          instr.code == Code::constant ? std::isnan(instr.value.to_double()) : instr.dtype == half_;
    } else if (instr.op == Pointwise::where || instr.op == Pointwise::abs || instr.op == Pointwise::relu) {
      has_odd_nans_[i] = std::ranges::any_of(sources(i), [&](int j) -> bool { return has_odd_nans_[j]; });
    }
  }
}

void Pairs::find_needed(const std::vector<int>& loop, const std::vector<int>& results) {
  needs_lanes_ = needs_pair_ = std::vector<bool>(kernel_.body.size());
  for (const int i : results) needs_lanes_[i] = true;
  for (const int i : std::views::reverse(loop)) {
    if (needs_pair_[i] && !packed_[i]) needs_lanes_[i] = true;
    if (needs_lanes_[i] && is_unpacked(i)) needs_pair_[i] = true;
    if (needs_pair_[i] && packed_[i])
      for (const int source : sources(i)) needs_pair_[source] = true;
    if (kernel_.body[i].is_effect() || (needs_lanes_[i] && !is_unpacked(i)))
      for_each_use(kernel_.body[i], [&](int used) { needs_lanes_[used] = true; });
  }
}

std::vector<int> Pairs::sources(int instruction) const {
  const Instr& instr = kernel_.body[instruction];
  std::vector<int> sources = instr.operands;
  // Only a choice between halves hands on the bits of a NaN, so only it needs what a rounding does to them.
  if (instr.op != Pointwise::where || instr.dtype != half_)
    for (int& source : sources) source = behind_casts(source);
  return sources;
}

std::string Pairs::twice(const Scalar& value) const {
  uint16_t bits = 0;
  value.store(half_, &bits);
  return fmt::format("0x{0:04x}{0:04x}u", bits);
}

std::string Pairs::packed(int instruction, const std::vector<std::string>& sources) const {
  const Instr& instr = kernel_.body[instruction];
  if (changes_width(instruction))
    return has_odd_nans_[behind_casts(instruction)]
               ? fmt::format("{}x2_mul({}, {})", short_name(half_), sources[0], twice(1))
               : sources[0];
  if (instr.op == Pointwise::cast) return fmt::format("{} & {}", sources[0], twice(1));
  if (instr.op == Pointwise::where)
    return fmt::format("({0} & {1}) | (~{0} & {2})", sources[0], sources[1], sources[2]);
  return fmt::format(fmt::runtime(packed_op(instr.op)->code), short_name(half_), sources[0], sources.back());
}

std::string Pairs::gathered(int instruction, const std::function<std::string(int)>& lane) const {
  const Instr& instr = kernel_.body[instruction];
  if (instr.dtype == DType::boolean) return fmt::format("{} ? ~0u : 0u", lane(0));
  if (instr.code == Code::constant && !has_odd_nans_[instruction]) return twice(instr.value.to(instr.dtype));
  if (instr.dtype == half_) return fmt::format("pair_of({}, {})", lane(0), lane(1));
  return fmt::format("floats_to_{}x2({}, {})", short_name(half_), lane(0), lane(1));
}

}  // namespace braze::detail::cuda
