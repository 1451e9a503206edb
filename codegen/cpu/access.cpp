#include "codegen/cpu/access.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>

#include "codegen/cpu/ops.h"

namespace braze::detail::cpu {
namespace {

Reg to_memory(const Reg& value) {
  return value.type.element == Element::i1 ? convert("zext", value, Element::i8) : value;
}

Reg part_of(const Reg& mask, int part) { return mask ? mask.part(part) : mask; }

/// `mask`, or without one, true for each of `pointers`.
Reg or_all(const Reg& mask, const Reg& pointers) {
  return mask ? mask
              : pointers.writer->broadcast(pointers.writer->constant(Element::i1, true), pointers.type.lanes);
}

/// `pointers` is one address of consecutive elements, or a vector of addresses, which needs no mask.
Reg masked_load(const Reg& pointers, Element element, const Reg& wanted) {
  Writer& w = *pointers.writer;
  const Reg mask = or_all(wanted, pointers);
  const RegType type{element, mask.type.lanes};
  const std::string name = fmt::format("llvm.masked.{}.{}.{}", pointers.type.lanes == 1 ? "load" : "gather",
                                       type.suffix(), pointers.type.suffix());
  const Reg zero = w.broadcast(w.constant(element, 0), type.lanes);
  return w.instruction(type, w.call(type.text(), name,
                                    {pointers, w.constant(Element::i32, bits_of(element) / 8), mask, zero}));
}

void masked_store(const Reg& pointers, const Reg& value, const Reg& mask) {
  Writer& w = *pointers.writer;
  const std::string name = fmt::format("llvm.masked.{}.{}.{}", pointers.type.lanes == 1 ? "store" : "scatter",
                                       value.type.suffix(), pointers.type.suffix());
  w.statement(w.call(
      "void", name,
      {value, pointers, w.constant(Element::i32, bits_of(value.type.element) / 8), or_all(mask, pointers)}));
}

/// For each of `length` elements, the first lane that has it, or else `none`.
std::vector<int64_t> owners(const std::vector<int64_t>& offsets, int64_t length, int64_t none) {
  std::vector<int64_t> lanes(length, none);
  for (int64_t lane = std::ssize(offsets); lane-- > 0;) lanes[offsets[lane]] = lane;
  return lanes;
}

}  // namespace

Reg load(const Reg& pointer, RegType type) {
  return pointer.writer->instruction(type, fmt::format("load {}, {}, align 1", type.text(), pointer.typed()));
}

void store(const Reg& pointer, const Reg& value) {
  pointer.writer->statement(fmt::format("store {}, {}, align 1", value.typed(), pointer.typed()));
}

void prefetch(const Reg& pointer, int bytes) {
  Writer& w = *pointer.writer;
  const Reg reading = w.constant(Element::i32, 0), second_cache = w.constant(Element::i32, 2),
            data = w.constant(Element::i32, 1);
  for (int byte = 0; byte < bytes; byte += line_bytes) {
    w.statement(w.call("void", "llvm.prefetch.p0",
                       {advance(pointer, Element::i8, byte), reading, second_cache, data}));
  }
}

bool stores_past_caches(const Kernel& kernel) {
  constexpr int64_t most_cached_bytes = int64_t{16} << 20;
  int64_t bytes = 0;
  for (const Instr& instr : kernel.body)
    if (instr.code == Code::store) bytes += instr.at.points(kernel.sizes) * size_of(instr.dtype);
  return bytes > most_cached_bytes;
}

Accessor::Accessor(const Kernel& kernel, Writer& writer, Source& source, bool is_narrow)
    : indices(kernel.sizes.size()),
      kernel_(kernel),
      w_(writer),
      source_(source),
      offset_element_(is_narrow ? Element::i32 : Element::i64) {}

Reg Accessor::argument(Element element, const std::string& name, std::string_view array, int index) {
  if (w_.is_at_entry(name)) return w_.named(element, "%" + name);
  const std::string type = RegType{element}.text();
  const Reg at = w_.at_entry(Element::ptr, name + ".at",
                             fmt::format("getelementptr {}, ptr %{}, i64 {}",
                                         element == Element::ptr ? "ptr" : "i64", array, index));
  return w_.at_entry(element, name, fmt::format("load {}, {}", type, at.typed()));
}

Reg Accessor::parameter(const std::string& name, Formula formula) {
  return argument(Element::i64, name, "parameters", source_.parameters.add(name, std::move(formula)));
}

Reg Accessor::scalar(int slot) {
  const DType dtype = kernel_.scalars[slot];
  const Reg value = argument(stored_element_of(dtype), fmt::format("scalar{}", slot), "scalars", slot);
  return dtype == DType::boolean ? value != 0 : value;
}

Reg Accessor::size(int axis) {
  return parameter(fmt::format("size{}", axis), [axis](const Kernel& k) { return k.sizes[axis]; });
}
Reg Accessor::begin(int axis) {
  return argument(Element::i64, fmt::format("begin{}", axis), "box", 2 * axis);
}
Reg Accessor::end(int axis) {
  return argument(Element::i64, fmt::format("end{}", axis), "box", 2 * axis + 1);
}

Reg Accessor::scratch(const std::string& name, const Formula& bytes) {
  if (w_.is_at_entry(name)) return w_.named(Element::ptr, "%" + name);
  const Reg offset = parameter(name + ".offset", source_.scratch_bytes);
  source_.scratch_bytes = [before = source_.scratch_bytes, bytes](const Kernel& k) {
    return before(k) + ceil_div(bytes(k), line_bytes) * line_bytes;
  };
  return w_.at_entry(Element::ptr, name, "getelementptr i8, ptr %scratch, " + offset.typed());
}

Reg Accessor::scratch(const std::string& name, int64_t bytes) {
  return scratch(name, [bytes](const Kernel&) { return bytes; });
}

const Shape& Accessor::strides(int i) const {
  const auto found = redirections_.find(i);
  return found == redirections_.end() ? kernel_.body[i].at.strides : found->second.strides;
}

void Accessor::redirect(int i, const Reg& base, const Shape& strides) { redirections_[i] = {base, strides}; }

Reg Accessor::stride(int i, int axis) {
  const int64_t value = strides(i)[axis];
  if (std::abs(value) <= 1 || redirections_.contains(i)) return w_.constant(Element::i64, value);
  return parameter(fmt::format("v{}.stride{}", i, axis),
                   [i, axis](const Kernel& k) { return k.body[i].at.strides[axis]; });
}

Reg Accessor::address(int i) {
  const Instr& instr = kernel_.body[i];
  const Element element = stored_element_of(instr.dtype);
  Reg& start = starts_[i];
  if (!start) {
    start = parameter(fmt::format("v{}.offset", i), [i](const Kernel& k) { return k.body[i].at.offset; });
    if (instr.is_access()) {
      const Reg buffer = argument(Element::ptr, fmt::format("buffer{}", instr.slot), "buffers", instr.slot);
      start = w_.at_entry(
          Element::ptr, fmt::format("v{}.start", i),
          fmt::format("getelementptr {}, {}, {}", RegType{element}.text(), buffer.typed(), start.typed()));
    }
  }
  const auto redirected = redirections_.find(i);
  Reg at = redirected == redirections_.end() ? start : redirected->second.base;
  for (int axis = 0; axis < indices.size(); ++axis) {
    if (!indices[axis] || strides(i)[axis] == 0) continue;
    const Reg step = strides(i)[axis] == 1 ? indices[axis] : indices[axis] * stride(i, axis);
    at = instr.is_access() ? advance(at, element, step) : at + step;
  }
  return at;
}

bool Accessor::varies_across_lanes(int i) const {
  return lanes.axis >= 0 &&
         (strides(i)[lanes.axis] != 0 || (lanes.columns > 1 && strides(i)[lanes.axis + 1] != 0));
}

bool Accessor::has_short_stride(int i, int axis) const {
  return std::abs(strides(i)[axis]) <= longest_short_stride;
}

std::optional<Accessor::Window> Accessor::window(int i, int part) const {
  const int64_t across = lanes.columns > 1 ? strides(i)[lanes.axis + 1] : 0;
  if (!has_short_stride(i, lanes.axis) || std::abs(across) > longest_short_stride) return std::nullopt;
  Window window;
  for (int lane = 0; lane < lanes.width; ++lane) {
    // Lanes after the last whole row are never active, and repeat earlier ones.
    const int point = lanes.point(part, lane % lanes.used());
    const int64_t offset = point / lanes.columns * strides(i)[lanes.axis] + point % lanes.columns * across;
    window.repeats =
        window.repeats || (lane < lanes.used() && std::ranges::count(window.offsets, offset) != 0);
    window.offsets.push_back(offset);
  }
  window.first = std::ranges::min(window.offsets);
  for (int64_t& offset : window.offsets) offset -= window.first;
  window.length = std::ranges::max(window.offsets) + 1;
  return window;
}

Reg Accessor::window_mask(const Window& window, const Reg& mask) {
  const auto length =
      static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(window.length, lanes.width)));
  std::vector<int64_t> picks = owners(window.offsets, length, lanes.width);
  if (!mask) {
    for (int64_t& pick : picks) pick = pick < lanes.width;
    return w_.constants(Element::i1, picks);
  }
  // A mask of lanes in range is already false after the last whole row.
  bool in_order = length == lanes.width;
  for (int lane = 0; lane < lanes.used(); ++lane) in_order = in_order && picks[lane] == lane;
  return in_order ? mask
                  : pick_lanes(mask, w_.broadcast(w_.constant(Element::i1, false), lanes.width), picks);
}

Reg Accessor::part_address(int i, int part) {
  const Element element = stored_element_of(kernel_.body[i].dtype);
  const int64_t steps = lanes.first_row(part);
  const Reg first = address(i);
  if (steps == 0 || has_short_stride(i, lanes.axis))
    return advance(first, element, steps * strides(i)[lanes.axis]);
  return advance(first, element, stride(i, lanes.axis) * steps);
}

Reg Accessor::lane_offsets(int i, int part) {
  auto along = [&](int axis, auto step_of) {
    std::vector<int64_t> steps(lanes.width);
    for (int lane = 0; lane < lanes.width; ++lane) steps[lane] = step_of(lanes.point(part, lane));
    const Reg counts = w_.constants(offset_element_, steps);
    return strides(i)[axis] == 1 ? counts : counts * convert("trunc", stride(i, axis), offset_element_);
  };
  const Reg rows = along(lanes.axis, [&](int point) { return point / lanes.columns; });
  if (lanes.columns == 1) return rows;
  return rows + along(lanes.axis + 1, [&](int point) { return point % lanes.columns; });
}

Reg Accessor::shift(int i, const Regs& values) {
  const std::vector<Indirect>& terms = kernel_.body[i].indirect;
  const bool is_shared =
      std::ranges::all_of(terms, [&](const Indirect& term) { return values[term.index].type.lanes == 1; });
  const Element element = is_shared ? Element::i64 : offset_element_;
  Reg sum;
  for (size_t n = 0; n < terms.size(); ++n) {
    const auto stride = [i, n](const Kernel& k) { return k.body[i].indirect[n].stride; };
    Reg term = convert("trunc", values[terms[n].index], element);
    if (terms[n].stride != 1)
      term = term * convert("trunc", parameter(fmt::format("v{}.jump{}", i, n), stride), element);
    sum = sum ? sum + term : term;
  }
  return sum;
}

Reg Accessor::pointers(int i, const Reg& shift) {
  return from_parts(lanes.parts, [&](int part) {
    Reg offsets = convert("trunc", shift.part(part), offset_element_);
    if (varies_across_lanes(i)) offsets = offsets + lane_offsets(i, part);
    return advance(part_address(i, part), stored_element_of(kernel_.body[i].dtype),
                   w_.broadcast(offsets, lanes.width));
  });
}

Reg Accessor::position(int i, const Reg& shift) {
  if (shift) return position(i, {}) + convert("trunc", shift, offset_element_);
  const Reg first = address(i);
  if (!varies_across_lanes(i)) return convert("trunc", first, offset_element_);
  return from_parts(lanes.parts, [&](int part) {
    const Reg start =
        lanes.first_row(part) == 0 ? first : first + stride(i, lanes.axis) * lanes.first_row(part);
    return convert("trunc", start, offset_element_) + lane_offsets(i, part);
  });
}

Reg Accessor::active(const Reg& mask) {
  if (!mask) return lanes.mask;
  return lanes.mask ? mask & lanes.mask : w_.broadcast(mask, lanes.width);
}

Reg Accessor::load(int i, const Reg& mask, const Reg& shift) {
  const DType dtype = kernel_.body[i].dtype;
  const Element element = stored_element_of(dtype);
  const auto shifted = [&](const Reg& at) { return shift ? advance(at, element, shift) : at; };
  Reg value;
  if (shift && shift.type.lanes > 1) {
    Reg each = pointers(i, shift), wanted = active(mask);
    // Without AVX-512 a masked gather is a branch for each lane, so lanes past the end repeat the first.
    if (wanted && !mask && lanes.parts == 1 && w_.processor().isa != Isa::avx512) {
      each = select(wanted, each, pick_lanes(each, std::vector<int64_t>(lanes.width, 0)));
      wanted = {};
    }
    value = from_parts(
        lanes.parts, [&](int part) { return masked_load(each.part(part), element, part_of(wanted, part)); });
  } else if (varies_across_lanes(i)) {
    const Reg wanted = active(mask);
    value = from_parts(lanes.parts, [&](int part) {
      // Where lanes share an element, the first of them stands for all, which only suits the tail's mask.
      const std::optional<Window> near = window(i, part);
      const Reg part_mask = part_of(wanted, part), first = shifted(part_address(i, part));
      if (!near || (mask && near->repeats)) {
        return masked_load(advance(first, element, lane_offsets(i, part)), element, part_mask);
      }
      const Reg start = advance(first, element, near->first);
      if (part_mask)
        return pick_lanes(masked_load(start, element, window_mask(*near, part_mask)), near->offsets);
      if (near->length == 1) return w_.broadcast(cpu::load(start, {element}), lanes.width);
      if (near->length == lanes.width || w_.processor().isa != Isa::avx512) {
        return pick_lanes(cpu::load(start, {element, static_cast<int>(near->length)}), near->offsets);
      }
      return pick_lanes(masked_load(start, element, window_mask(*near, {})), near->offsets);
    });
  } else if (mask) {
    const Reg at = shifted(address(i)), wanted = mask.type.lanes == 1 ? mask : active(mask);
    value = w_.choose(any(wanted), [&] { return cpu::load(at, {element}); }, w_.constant(element, 0));
    if (mask.type.lanes > 1) value = select(mask, value, 0);
  } else {
    value = cpu::load(shifted(address(i)), {element});
  }
  return dtype == DType::boolean ? value != 0 : value;
}

void Accessor::store(int i, const Reg& value, const Reg& mask, const Reg& shift) {
  const Reg stored = to_memory(value);
  const auto shifted = [&](const Reg& at) { return shift ? advance(at, stored.type.element, shift) : at; };
  if (lanes.axis < 0) {
    const Reg at = shifted(address(i));
    return mask ? w_.branch(mask, [&] { cpu::store(at, stored); }) : cpu::store(at, stored);
  }
  const Reg wide = w_.broadcast(stored, lanes.width), wanted = active(mask);
  if (shift && shift.type.lanes > 1) {
    const Reg each = pointers(i, shift);
    for (int part = 0; part < lanes.parts; ++part)
      masked_store(each.part(part), wide.part(part), part_of(wanted, part));
    return;
  }
  if (!wanted && !shift && (lanes.packed || strides(i)[lanes.axis] == 1)) return store_contiguous(i, wide);
  for (int part = 0; part < lanes.parts; ++part)
    store_part(i, shifted(part_address(i, part)), wide.part(part), part_of(wanted, part));
}

void Accessor::store_part(int i, const Reg& first, const Reg& value, const Reg& mask) {
  const std::optional<Window> near = window(i, 0);
  // Without AVX-512 a masked store is no faster than one element at a time.
  const bool dense = near && near->length == lanes.used();
  if (!near || (!dense && w_.processor().isa != Isa::avx512)) {
    return masked_store(advance(first, value.type.element, lane_offsets(i, 0)), value, mask);
  }
  const Reg wanted = window_mask(*near, mask);
  std::vector<int64_t> picks = owners(near->offsets, wanted.type.lanes, -1);
  for (int at = 0; at < picks.size(); ++at) picks[at] = picks[at] < 0 ? at % lanes.width : picks[at];
  masked_store(advance(first, value.type.element, near->first), pick_lanes(value, picks), wanted);
}

Reg Accessor::stays_cached(int i) {
  const Instr& instr = kernel_.body[i];
  const int bytes = lanes.width * size_of(instr.dtype);
  // A streaming store saves reading the line first, but needs alignment, and pays only for whole lines.
  if (!w_.processor().is_x86() || redirections_.contains(i) || kernel_.buffers[instr.slot].read ||
      bytes < 16 || bytes * lanes.parts < line_bytes) {
    return {};
  }
  const Reg misaligned =
      convert("ptrtoint", address(i), Element::i64) | parameter("cached", std::not_fn(stores_past_caches));
  return (misaligned & (std::min(bytes, w_.processor().vector_bytes()) - 1)) != 0;
}

void Accessor::store_contiguous(int i, const Reg& value) {
  const Reg first = address(i), cached = stays_cached(i);
  if (!cached) return store_vectors(first, value);
  const int alignment =
      std::min(lanes.width * bits_of(value.type.element) / 8, w_.processor().vector_bytes());
  w_.branch(
      cached, [&] { store_vectors(first, value); },
      [&] {
        for (int part = 0; part < lanes.parts; ++part) {
          w_.statement(fmt::format("store {}, {}, align {}, !nontemporal !0", value.part(part).typed(),
                                   advance(first, value.type.element, part * lanes.width).typed(),
                                   alignment));
        }
      });
}

Reg Accessor::points_before_line(int axis, const Reg& begin) {
  constexpr int64_t line = line_bytes, shortest_row = 16 * line;
  if (!w_.processor().is_x86() || kernel_.sizes.size() == 1) return {};
  const Formula longest = axis < kernel_.outer ? source_.axes[axis].longest : Formula();
  for (int i = 0; i < kernel_.body.size(); ++i) {
    const Instr& instr = kernel_.body[i];
    const int64_t size = size_of(instr.dtype);
    if (instr.code != Code::store || strides(i)[axis] != 1 || redirections_.contains(i) ||
        !instr.indirect.empty())
      continue;
    const Reg mask = parameter("head.mask", [=](const Kernel& k) {
      const int64_t length = longest ? std::min(k.sizes[axis], longest(k)) : k.sizes[axis];
      return stores_past_caches(k) && length * size >= shortest_row ? line - 1 : 0;
    });
    w_.name_after("head");
    const Reg first =
        convert("ptrtoint", advance(address(i), stored_element_of(instr.dtype), begin), Element::i64);
    return (-first & mask) >> std::countr_zero<uint64_t>(size);
  }
  return {};
}

void Accessor::prefetch(int i, const Reg& distance, double steps) {
  const Instr& instr = kernel_.body[i];
  if (!instr.is_access() || instr.mask >= 0 || lanes.mask || strides(i)[lanes.axis] != 1 ||
      redirections_.contains(i) || !instr.indirect.empty())
    return;
  w_.name_after("ahead");
  const auto ask = [&] {
    cpu::prefetch(advance(address(i), stored_element_of(instr.dtype), distance),
                  static_cast<int>(std::ceil(steps * lanes.width * lanes.parts) * size_of(instr.dtype)));
  };
  const Reg cached = instr.code == Code::store ? stays_cached(i) : Reg();
  cached ? w_.branch(cached, ask) : ask();
}

Reg Accessor::load_vectors(const Reg& pointer, Element element) {
  const Element stored = element == Element::i1 ? Element::i8 : element;
  const Reg value = from_parts(lanes.parts, [&](int part) {
    return cpu::load(advance(pointer, stored, part * lanes.width), {stored, lanes.width});
  });
  return element == Element::i1 ? value != 0 : value;
}

void Accessor::store_vectors(const Reg& pointer, const Reg& value) {
  const Reg wide = w_.broadcast(to_memory(value), lanes.width);
  for (int part = 0; part < lanes.parts; ++part) {
    cpu::store(advance(pointer, wide.type.element, part * lanes.width), wide.part(part));
  }
}

}  // namespace braze::detail::cpu
