#include "codegen/cuda/body.h"

#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "codegen/cuda/ops.h"
#include "ir/base/error.h"

namespace braze::detail::cuda {
namespace {

/// Whether a constant can stand in an expression as a literal. NVRTC warns about the others when it sees
/// them divide, or compare with an unsigned number.
bool is_plain_constant(const Instr& instr) {
  return instr.code == Code::constant && is_floating(instr.dtype) && !is_half(instr.dtype) &&
         std::isnormal(instr.value.to(instr.dtype).to_double());
}

}  // namespace

BodyPrinter::BodyPrinter(Frame& frame, const Kernel& kernel, const LanePlan& plan)
    : frame_(frame),
      kernel_(kernel),
      text_(frame.text()),
      plan_(plan),
      lanes_(plan.lanes),
      values_(kernel_.body.size()) {}

std::string BodyPrinter::name(int instruction) const {
  return identifier(fmt::format("v{}", instruction), kernel_.body[instruction].name);
}

std::string BodyPrinter::lane_offset(std::string_view lane) const {
  return lanes_.spacing == 1 ? std::string(lane) : fmt::format("{} * {}", lane, lanes_.spacing);
}

std::string BodyPrinter::lane_is_live(const std::string& live) const {
  return lanes_.ragged ? both(live, lane_offset() + " < left") : live;
}

void BodyPrinter::for_lanes(const std::function<void()>& statements) {
  if (lanes_.count > 1) text_.open_unrolled("l", lanes_.count);
  statements();
  if (lanes_.count > 1) text_.close();
}

std::string BodyPrinter::value(int instruction, std::string_view lane) const {
  const Instr& instr = kernel_.body[instruction];
  if (!values_[instruction].empty()) return fmt::format(fmt::runtime(values_[instruction]), lane);
  if (instr.code == Code::constant) return frame_.constant(instr);
  if (instr.code == Code::scalar) return Frame::scalar(instr.slot);
  bug("instruction {} of {} is used before it is printed", instruction, kernel_.name);
}

std::string BodyPrinter::start(int instruction, std::string_view type, const Values& values) {
  const Instr& instr = kernel_.body[instruction];
  std::string sum = frame_.address(instr);
  for (size_t n = 0; n < instr.indirect.size(); ++n)
    sum += frame_.indirect_term(instruction, n, fmt::format("{}({})", type, values(instr.indirect[n].index)));
  return sum;
}

std::string BodyPrinter::element(int access) {
  const Instr& instr = kernel_.body[access];
  const std::string first = start(access, frame_.signed_type(), in_lane_l());
  return fmt::format("{}[{}{}]", frame_.buffer(instr.slot), first,
                     lanes_.count > 1 ? frame_.term(instr.at, lanes_.axis, lane_offset()) : "");
}

void BodyPrinter::print(const std::vector<int>& instructions, const LaneLoop& loop) {
  const std::vector<int> loads =
      kernel_.select(instructions, [](const Instr& i) { return i.code == Code::load; });

  // A mask or an index may depend on a load, so loads come in rounds, each after those that it needs.
  const std::vector<int> early = address_sources(kernel_, instructions, loads);
  std::vector<int> round(kernel_.body.size());  // How many rounds of loads a value waits for.
  int rounds = 0;
  for (const int i : instructions) {
    const Instr& instr = kernel_.body[i];
    for_each_use(instr, [&](int used) { round[i] = std::max(round[i], round[used]); });
    if (instr.code == Code::load) rounds = std::max(rounds, ++round[i]);
  }
  std::vector<bool> printed(kernel_.body.size());
  const auto take = [&](const std::vector<int>& from, auto wanted) {
    std::vector<int> taken;
    for (const int i : from) {
      if (printed[i] || !wanted(i)) continue;
      printed[i] = true;
      taken.push_back(i);
    }
    return taken;
  };
  for (int r = 0; r < rounds; ++r) {
    compute(take(early, [&](int i) { return round[i] == r; }), {loop.live, true});
    load(take(loads, [&](int i) { return round[i] == r + 1; }), loop.live);
  }
  compute(take(instructions, [&](int i) { return kernel_.body[i].code != Code::reduce; }), loop);
}

void BodyPrinter::declare_lanes(int instruction, bool zeroed) {
  const DType dtype = kernel_.body[instruction].dtype;
  if (is_half(dtype) && lanes_.count > 1)
    text_.line("Halves<{}> {};", lanes_.count, name(instruction));
  else
    text_.line("{} {}[{}]{};", c_type(dtype), name(instruction), lanes_.count, zeroed ? " = {}" : "");
}

void BodyPrinter::load(const std::vector<int>& loads, const std::string& live) {
  std::vector<int> vectors, straddling, scattered;
  for (const int i : loads) {
    const Instr& instr = kernel_.body[i];
    const std::string guard = both(live, mask(instr));
    const std::string_view type = c_type(instr.dtype);
    if (differs(i)) {
      declare_lanes(i, !guard.empty() || lanes_.ragged);
      if (plan_.is_vector[i])
        vectors.push_back(i);
      else
        (is_straddling_load(kernel_, instr, lanes_) ? straddling : scattered).push_back(i);
    } else {
      text_.line("const {} {} = {};", type, name(i),
                 guard.empty() ? element(i) : fmt::format("{} ? {} : {}(0)", guard, element(i), type));
    }
    bind(i, name(i) + (differs(i) ? "[{0}]" : ""));
  }
  move_vectors(vectors, live);
  load_straddling(straddling, live);
  if (scattered.empty()) return;
  for_lanes([&] {
    for (const int i : scattered)
      text_.guarded(both(lane_is_live(live), mask(kernel_.body[i])),
                    fmt::format("{} = {};", value(i), lane_of(i, vectors)));
  });
}

void BodyPrinter::load_straddling(const std::vector<int>& loads, const std::string& live) {
  if (loads.empty()) return;
  // The vectors reach less than an item to either side, so away from a row's ends they stay inside it.
  const std::string is_inner =
      fmt::format("i{} >= {} && left >= {}", lanes_.axis, lanes_.count, 2 * lanes_.count);
  text_.open(fmt::format("if ({})", both(live, is_inner)));
  for (const int i : loads) {
    const Instr& instr = kernel_.body[i];
    text_.line("load_straddling({}{}, {} + {});", name(i), is_half(instr.dtype) ? ".pairs" : "",
               frame_.buffer(instr.slot), start(i, frame_.signed_type(), in_lane_l()));
  }
  text_.otherwise(live);
  for_lanes([&] {
    for (const int i : loads) text_.guarded("l < left", fmt::format("{} = {};", value(i), element(i)));
  });
  text_.close();
}

std::string BodyPrinter::lane_of(int load, const std::vector<int>& vectors) {
  for (const auto& [own, other, shift] : plan_.neighbours) {
    if (own != load || std::ranges::count(vectors, other) == 0) continue;
    const std::string lane = fmt::format("l {} {}", shift < 0 ? '-' : '+', std::abs(shift));
    const std::string is_there =
        shift < 0 ? fmt::format("l >= {}", -shift)
                  : both(fmt::format("{} < {}", lane, lanes_.count), lanes_.ragged ? lane + " < left" : "");
    return fmt::format("{} ? {}[({}) & {}] : {}", is_there, name(other), lane, lanes_.count - 1,
                       element(load));
  }
  return element(load);
}

void BodyPrinter::move_vectors(const std::vector<int>& accesses, const std::string& live) {
  if (accesses.empty()) return;
  const std::string whole = lanes_.ragged ? both(live, fmt::format("left >= {}", lanes_.count)) : live;
  if (!whole.empty()) text_.open(fmt::format("if ({})", whole));
  for (const int i : accesses) {
    const Instr& instr = kernel_.body[i];
    const std::string pointer =
        fmt::format("{} + {}", frame_.buffer(instr.slot), start(i, frame_.signed_type(), in_lane_l()));
    const std::string_view kind = is_half(instr.dtype) ? "_halves" : "";
    const std::string_view direction = instr.at.strides[lanes_.axis] < 0 ? "_reversed" : "";
    text_.guarded(mask(instr), instr.code == Code::load
                                   ? fmt::format("load{}{}({}, {});", kind, direction, name(i), pointer)
                                   : fmt::format("store{}({}, {});", kind, pointer, name(i)));
  }
  if (lanes_.ragged) {
    text_.otherwise(live);
    text_.open_unrolled("l", lanes_.count - 1);
    for (const int i : accesses) {
      const Instr& instr = kernel_.body[i];
      text_.guarded(both("l < left", mask(instr)), instr.code == Code::load
                                                       ? fmt::format("{}[l] = {};", name(i), element(i))
                                                       : fmt::format("{} = {}[l];", element(i), name(i)));
    }
    text_.close();
  }
  if (!whole.empty()) text_.close();
}

void BodyPrinter::compute(const std::vector<int>& instructions, const LaneLoop& loop) {
  std::vector<int> per_lane, vector_stores;
  for (const int i : instructions) {
    if (differs(i))
      per_lane.push_back(i);
    else
      compute(i, loop);
  }
  for (const int i : per_lane) {
    if (plan_.is_vector[i]) vector_stores.push_back(i);
    if (kernel_.body[i].is_effect() ? plan_.is_vector[i] : loop.lasting) declare_lanes(i, false);
  }
  if (per_lane.empty() && !loop.each_lane) return;
  const std::optional<Pairs> pairs = loop.lasting || lanes_.count % 2 != 0
                                         ? std::nullopt
                                         : Pairs::plan(kernel_, plan_.differs, per_lane, loop.results);
  if (pairs) {
    compute_in_pairs(per_lane, *pairs, loop);
  } else {
    for_lanes([&] {
      for (const int i : per_lane) compute(i, loop);
      if (loop.each_lane) loop.each_lane();
    });
  }
  move_vectors(vector_stores, loop.live);
}

void BodyPrinter::compute_in_pairs(const std::vector<int>& instructions, const Pairs& pairs,
                                   const LaneLoop& loop) {
  text_.line("#pragma unroll");
  text_.open(fmt::format("for (int l0 = 0; l0 < {}; l0 += 2)", lanes_.count));
  text_.line("const int l1 = l0 + 1;");
  std::unordered_map<int, std::string> words;  // The variable that holds an instruction's pair.
  std::unordered_set<int> locals;              // The instructions that are arrays of two lanes.
  const auto in_lane = [&](int i, int side) {
    return locals.contains(i) ? fmt::format("{}[{}]", name(i), side) : value(i, fmt::format("l{}", side));
  };
  const auto define_word = [&](int i, const std::string& expression) {
    words[i] = identifier(fmt::format("pair{}", i), kernel_.body[i].name);
    text_.line("const unsigned {} = {};", words[i], expression);
  };
  for (const int i : instructions) {
    const Instr& instr = kernel_.body[i];
    if (pairs.is_packed(i)) {
      std::vector<std::string> sources;
      for (const int source : pairs.sources(i)) {
        if (!pairs.needs_pair(source)) continue;
        if (!words.contains(source))
          define_word(source, pairs.gathered(source, [&](int side) { return in_lane(source, side); }));
        sources.push_back(words[source]);
      }
      if (pairs.needs_pair(i)) define_word(i, pairs.packed(i, sources));
    }
    if (!pairs.needs_lanes(i)) continue;
    const auto lane = [&](int side) {
      if (pairs.is_unpacked(i)) return fmt::format("half_of({}, {})", words[i], side);
      return formula(i, fmt::format("l{}", side), [&](int used) { return in_lane(used, side); });
    };
    text_.line("const {} {}[2] = {{{}, {}}};", c_type(instr.dtype), name(i), lane(0), lane(1));
    locals.insert(i);
    bind(i, name(i) + "[{0} - l0]");
  }
  text_.line("#pragma unroll");
  text_.open("for (int l = l0; l <= l1; ++l)");
  for (const int i : instructions)
    if (kernel_.body[i].is_effect()) compute(i, loop);
  if (loop.each_lane) loop.each_lane();
  text_.close();
  text_.close();
}

void BodyPrinter::compute(int instruction, const LaneLoop& loop) {
  const Instr& instr = kernel_.body[instruction];
  const std::string variable = name(instruction);
  if (instr.code == Code::constant || instr.code == Code::scalar) return;
  if (instr.is_effect()) {
    const std::string guard = both(differs(instruction) ? lane_is_live(loop.live) : loop.live, mask(instr));
    const std::string operand = value(instr.operands[0]);
    if (instr.code == Code::fault)
      text_.guarded(both(guard, operand),
                    fmt::format("raise_fault(fault_flag, {});", Frame::scalar(instr.slot)));
    else if (instr.accumulates)
      text_.guarded(guard,
                    fmt::format("atomic_{}(&{}, {});", row(instr.op).stem(), element(instruction), operand));
    else if (plan_.is_vector[instruction])
      text_.line("{}[l] = {};", variable, operand);
    else
      text_.guarded(guard, fmt::format("{} = {};", element(instruction), operand));
  } else if (differs(instruction) && loop.lasting) {
    text_.line("{}[l] = {};", variable, formula(instruction, "l", in_lane_l()));
    bind(instruction, variable + "[{0}]");
  } else {
    text_.line("const {} {} = {};", c_type(instr.dtype), variable, formula(instruction, "l", in_lane_l()));
    bind(instruction, variable);
  }
}

std::string BodyPrinter::formula(int instruction, std::string_view lane, const Values& values) {
  const Instr& instr = kernel_.body[instruction];
  const auto position = [&] {
    const std::string offset = fmt::format("{}({})", frame_.unsigned_type(), lane_offset(lane));
    return start(instruction, frame_.unsigned_type(), values) +
           (differs(instruction) ? frame_.term(instr.at, lanes_.axis, offset) : "");
  };
  switch (instr.code) {
    case Code::index: return fmt::format("{}({})", frame_.signed_type(), position());
    case Code::within: {
      const auto limit = [=](const Kernel& k) { return std::max<int64_t>(k.body[instruction].limit, 0); };
      const std::string at = position();
      return fmt::format("{}({}) < {}", frame_.unsigned_type(), at,
                         frame_.count(fmt::format("limit{}", instruction), limit));
    }
    case Code::apply: {
      const DType dtype = kernel_.body[instr.operands.back()].dtype;
      if (instr.op == Pointwise::cast) return conversion(dtype, instr.dtype, values(instr.operands[0]));
      const auto is_variable = [&](int i) { return kernel_.body[i].code != Code::constant; };
      const bool has_variable = std::any_of(instr.operands.begin(), instr.operands.end(), is_variable);
      std::vector<std::string> operands;
      // A custom op's first operand is the address of its host function.
      for (const int i : std::span(instr.operands).subspan(instr.custom ? 1 : 0)) {
        const Instr& operand = kernel_.body[i];
        operands.push_back(has_variable && is_plain_constant(operand) ? literal(operand.value, dtype)
                                                                      : values(i));
      }
      return instr.custom ? expression(*instr.custom, dtype, operands)
                          : expression(instr.op, dtype, operands);
    }
    case Code::constant:
    case Code::scalar:
    case Code::load:
    case Code::fault:
    case Code::reduce:
    case Code::scan:
    case Code::store: break;
  }
  bug("instruction {} of {} is not a formula", instruction, kernel_.name);
}

}  // namespace braze::detail::cuda
