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

Body::Body(Frame& frame, const Kernel& kernel, const Lanes& lanes)
    : frame_(frame),
      kernel_(kernel),
      text_(frame.text()),
      lanes_(lanes),
      differs_(differs_by_lane(kernel_, lanes)),
      values_(kernel_.body.size()) {}

std::string Body::name(int instruction) const {
  return identifier(fmt::format("v{}", instruction), kernel_.body[instruction].name);
}

std::string Body::lane_offset(std::string_view lane) const {
  return lanes_.spacing == 1 ? std::string(lane) : fmt::format("{} * {}", lane, lanes_.spacing);
}

std::string Body::lane_is_live(const std::string& live) const {
  return lanes_.ragged ? both(live, lane_offset() + " < left") : live;
}

void Body::for_lanes(const std::function<void()>& statements) {
  if (lanes_.count > 1) text_.open_unrolled("l", lanes_.count);
  statements();
  if (lanes_.count > 1) text_.close();
}

bool Body::is_vector(int instruction) const {
  const Instr& instr = kernel_.body[instruction];
  return is_access(instr) && is_vector_access(kernel_, instr, lanes_, differs_);
}

std::string Body::start(const Instr& instr, std::string_view type, const Values& values) {
  std::string sum = frame_.address(instr);
  for (const Indirect& term : instr.indirect)
    sum += frame_.term(term, fmt::format("{}({})", type, values(term.index)));
  return sum;
}

std::string Body::element(const Instr& access) {
  return fmt::format("{}[{}{}]", frame_.buffer(access.slot), start(access, frame_.signed_type(), in_lane_l()),
                     lanes_.count > 1 ? frame_.term(access.at, lanes_.axis, lane_offset()) : "");
}

void Body::print(const std::vector<int>& instructions, const Options& options) {
  const auto code = [&](int i) { return kernel_.body[i].code; };
  std::vector<int> loads;
  for (const int i : instructions)
    if (code(i) == Code::load) loads.push_back(i);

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
    compute(take(early, [&](int i) { return round[i] == r; }), {options.live, true});
    load(take(loads, [&](int i) { return round[i] == r + 1; }), options.live);
  }
  compute(take(instructions, [&](int i) { return code(i) != Code::reduce; }), options);
}

void Body::declare_lanes(int instruction, bool zeroed) {
  const DType dtype = kernel_.body[instruction].dtype;
  if (is_half(dtype) && lanes_.count > 1)
    text_.line("Halves<{}> {};", lanes_.count, name(instruction));
  else
    text_.line("{} {}[{}]{};", c_type(dtype), name(instruction), lanes_.count, zeroed ? " = {}" : "");
}

void Body::load(const std::vector<int>& loads, const std::string& live) {
  std::vector<int> vectors, straddling, scattered;
  for (const int i : loads) {
    const Instr& instr = kernel_.body[i];
    const std::string guard = both(live, mask(instr));
    const std::string_view type = c_type(instr.dtype);
    if (differs_[i]) {
      declare_lanes(i, !guard.empty() || lanes_.ragged);
      if (is_vector(i))
        vectors.push_back(i);
      else
        (is_straddling_load(kernel_, instr, lanes_) ? straddling : scattered).push_back(i);
    } else {
      text_.define(
          fmt::format("const {}", type), name(i),
          guard.empty() ? element(instr) : fmt::format("{} ? {} : {}(0)", guard, element(instr), type));
    }
    bind(i, name(i) + (differs_[i] ? "[l]" : ""));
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

void Body::load_straddling(const std::vector<int>& loads, const std::string& live) {
  if (loads.empty()) return;
  // The vectors reach less than an item to either side, so away from a row's ends they stay inside it.
  const std::string is_inner =
      fmt::format("i{} >= {} && left >= {}", lanes_.axis, lanes_.count, 2 * lanes_.count);
  text_.open(fmt::format("if ({})", both(live, is_inner)));
  for (const int i : loads) {
    const Instr& instr = kernel_.body[i];
    text_.line("load_straddling({}{}, {} + {});", name(i), is_half(instr.dtype) ? ".pairs" : "",
               frame_.buffer(instr.slot), start(instr, frame_.signed_type(), in_lane_l()));
  }
  text_.otherwise(live);
  for_lanes([&] {
    for (const int i : loads)
      text_.guarded("l < left", fmt::format("{} = {};", value(i), element(kernel_.body[i])));
  });
  text_.close();
}

std::string Body::lane_of(int load, const std::vector<int>& vectors) {
  const Instr& instr = kernel_.body[load];
  for (const int other : vectors) {
    const int shift = lane_shift(instr, kernel_.body[other], lanes_);
    if (shift == 0) continue;
    const std::string lane = fmt::format("l {} {}", shift < 0 ? '-' : '+', std::abs(shift));
    const std::string is_there =
        shift < 0 ? fmt::format("l >= {}", -shift)
                  : both(fmt::format("{} < {}", lane, lanes_.count), lanes_.ragged ? lane + " < left" : "");
    return fmt::format("{} ? {}[({}) & {}] : {}", is_there, name(other), lane, lanes_.count - 1,
                       element(instr));
  }
  return element(instr);
}

void Body::move_vectors(const std::vector<int>& accesses, const std::string& live) {
  if (accesses.empty()) return;
  const std::string whole = lanes_.ragged ? both(live, fmt::format("left >= {}", lanes_.count)) : live;
  if (!whole.empty()) text_.open(fmt::format("if ({})", whole));
  for (const int i : accesses) {
    const Instr& instr = kernel_.body[i];
    const std::string pointer =
        fmt::format("{} + {}", frame_.buffer(instr.slot), start(instr, frame_.signed_type(), in_lane_l()));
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
                                                       ? fmt::format("{}[l] = {};", name(i), element(instr))
                                                       : fmt::format("{} = {}[l];", element(instr), name(i)));
    }
    text_.close();
  }
  if (!whole.empty()) text_.close();
}

void Body::compute(const std::vector<int>& instructions, const Options& options) {
  std::vector<int> per_lane, vector_stores;
  for (const int i : instructions) {
    if (differs_[i])
      per_lane.push_back(i);
    else
      compute(i, options);
  }
  for (const int i : per_lane) {
    const Instr& instr = kernel_.body[i];
    const bool has_value = instr.code != Code::store && instr.code != Code::fault;
    if (is_vector(i)) vector_stores.push_back(i);
    if (has_value ? options.lasting : is_vector(i)) declare_lanes(i, false);
  }
  if (per_lane.empty() && !options.each_lane) return;
  const std::optional<Pairs> pairs =
      options.lasting || lanes_.count % 2 != 0 ? std::nullopt : Pairs::plan(kernel_, differs_, per_lane);
  if (pairs) {
    compute_in_pairs(per_lane, *pairs, options);
  } else {
    for_lanes([&] {
      for (const int i : per_lane) compute(i, options);
      if (options.each_lane) options.each_lane();
    });
  }
  move_vectors(vector_stores, options.live);
}

void Body::compute_in_pairs(const std::vector<int>& instructions, const Pairs& pairs,
                            const Options& options) {
  text_.line("#pragma unroll");
  text_.open(fmt::format("for (int l0 = 0; l0 < {}; l0 += 2)", lanes_.count));
  text_.define("const int", "l1", "l0 + 1");
  std::unordered_map<int, std::string> words;  // The variable that holds an instruction's pair.
  std::unordered_set<int> locals;              // The instructions that are arrays of two lanes.
  const auto in_lane = [&](int i, int side) {
    return locals.contains(i) ? fmt::format("{}[{}]", name(i), side)
                              : renamed(value(i), "l", fmt::format("l{}", side));
  };
  const auto define_word = [&](int i, const std::string& expression) {
    words[i] = identifier(fmt::format("pair{}", i), kernel_.body[i].name);
    text_.define("const unsigned", words[i], expression);
  };
  for (const int i : instructions) {
    const Instr& instr = kernel_.body[i];
    if (instr.is_effect()) continue;
    if (pairs.is_packed(i)) {
      std::vector<std::string> sources;
      for (const int source : pairs.sources(i)) {
        if (!words.contains(source))
          define_word(source, pairs.gathered(source, in_lane(source, 0), in_lane(source, 1)));
        sources.push_back(words[source]);
      }
      define_word(i, pairs.packed(i, sources));
    }
    const auto lane = [&](int side) {
      if (pairs.is_packed(i) && is_half(instr.dtype)) return fmt::format("half_of({}, {})", words[i], side);
      return formula(i, fmt::format("l{}", side), [&](int used) { return in_lane(used, side); });
    };
    text_.define_two(c_type(instr.dtype), name(i), lane(0), lane(1));
    locals.insert(i);
    bind(i, name(i) + "[l - l0]");
  }
  text_.line("#pragma unroll");
  text_.open("for (int l = l0; l <= l1; ++l)");
  for (const int i : instructions)
    if (kernel_.body[i].is_effect()) compute(i, options);
  if (options.each_lane) options.each_lane();
  text_.close();
  text_.close();
}

void Body::compute(int instruction, const Options& options) {
  const Instr& instr = kernel_.body[instruction];
  const std::string variable = name(instruction);
  if (instr.code == Code::store || instr.code == Code::fault) {
    const std::string guard =
        both(differs_[instruction] ? lane_is_live(options.live) : options.live, mask(instr));
    const std::string& operand = value(instr.operands[0]);
    if (instr.code == Code::fault)
      text_.guarded(both(guard, operand),
                    fmt::format("raise_fault(fault_flag, {});", frame_.scalar(instr.slot)));
    else if (instr.accumulates)
      text_.guarded(guard, fmt::format("atomic_{}(&{}, {});", row(instr.op).stem(), element(instr), operand));
    else if (is_vector(instruction))
      text_.line("{}[l] = {};", variable, operand);
    else
      text_.guarded(guard, fmt::format("{} = {};", element(instr), operand));
  } else if (instr.code == Code::scalar) {
    bind(instruction, frame_.scalar(instr.slot));
  } else if (differs_[instruction] && options.lasting) {
    text_.line("{}[l] = {};", variable, formula(instruction, "l", in_lane_l()));
    bind(instruction, variable + "[l]");
  } else {
    // NVRTC would evaluate expressions of const constants, and warn about those that overflow.
    const std::string_view qualifier = instr.code == Code::constant ? "" : "const ";
    text_.define(fmt::format("{}{}", qualifier, c_type(instr.dtype)), variable,
                 formula(instruction, "l", in_lane_l()));
    bind(instruction, variable);
  }
}

std::string Body::formula(int instruction, std::string_view lane, const Values& values) {
  const Instr& instr = kernel_.body[instruction];
  const auto position = [&] {
    const std::string offset = fmt::format("{}({})", frame_.unsigned_type(), lane_offset(lane));
    return start(instr, frame_.unsigned_type(), values) +
           (differs_[instruction] ? frame_.term(instr.at, lanes_.axis, offset) : "");
  };
  switch (instr.code) {
    case Code::constant: return literal(instr.value, instr.dtype);
    case Code::index: return fmt::format("{}({})", frame_.signed_type(), position());
    case Code::within:
      return fmt::format(
          "{}({}) < {}", frame_.unsigned_type(), position(),
          frame_.count(fmt::format("limit{}", instruction), std::max<int64_t>(instr.limit, 0)));
    case Code::apply: {
      const DType dtype = kernel_.body[instr.operands.back()].dtype;
      if (instr.op == Pointwise::cast) return conversion(dtype, instr.dtype, values(instr.operands[0]));
      const auto is_variable = [&](int i) { return kernel_.body[i].code != Code::constant; };
      const bool has_variable = std::any_of(instr.operands.begin(), instr.operands.end(), is_variable);
      std::vector<std::string> operands;
      for (const int i : instr.operands) {
        const Instr& operand = kernel_.body[i];
        operands.push_back(has_variable && is_plain_constant(operand) ? literal(operand.value, dtype)
                                                                      : values(i));
      }
      if (instr.custom) return expression(*instr.custom, dtype, {operands.begin() + 1, operands.end()});
      return expression(instr.op, dtype, operands);
    }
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
