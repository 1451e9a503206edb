#include "tests/device/random_program.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "runtime/reference/evaluator.h"

namespace braze::detail::test {
namespace {

// Sums and triple products of such values stay below 2^24, where float32 is exact.
constexpr double largest_value = 250;
constexpr int64_t most_elements = 60000;

/// Writes a program one statement at a time, running each so that the next can see real shapes and values.
class Writer {
 public:
  explicit Writer(uint64_t seed) : random_(seed) {
    program_.seed = seed;
    program_.is_exact = below(3) != 0;
  }

  RandomProgram run() && {
    draw_inputs();
    for (const Datum& argument : program_.arguments())
      values_.push_back({fmt::format("x{}", values_.size()), Tensor(argument)});
    const size_t length = 2 + below(16);
    for (int tries = 0; program_.statements.size() < length && tries < 200; ++tries) draw_statement();
    program_.results = {values_.back().name};
    for (size_t more = below(4); more > 0; --more)
      program_.results.push_back(values_[below(values_.size())].name);
    if (has_expand_ && has_write_) program_.is_differentiable = false;
    return std::move(program_);
  }

 private:
  struct Named {
    std::string name;
    Tensor tensor;
  };

  int64_t below(size_t limit) { return static_cast<int64_t>(random_() % std::max<size_t>(limit, 1)); }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  const char* flag() { return one_of({"true", "false"}); }

  DType draw_dtype() {
    if (program_.is_exact && below(2)) return all_dtypes[below(all_dtypes.size())];
    return one_of(
        {DType::f32, DType::f32, DType::f32, DType::f64, program_.is_exact ? DType::f32 : DType::bf16});
  }

  Shape draw_sizes() {
    if (below(25) == 0)
      return one_of<Shape>({{40000}, {3, 17000}, {600, 70}, {20000, 3}, {2, 300, 40}, {0, 3}});
    Shape sizes(one_of({0, 1, 2, 2, 2, 3, 3, 4}));
    for (int64_t& size : sizes)
      size = sizes.size() > 2 ? one_of({1, 2, 3, 4, 6, 8, 12}) : one_of({1, 2, 3, 4, 8, 12, 17, 32, 48, 130});
    return sizes;
  }

  void draw_inputs() {
    const Shape common = draw_sizes();
    const DType usual = draw_dtype();
    for (size_t i = 0, count = 1 + below(3); i < count; ++i) {
      Shape sizes = common;
      if (i > 0 && below(3) == 0) {
        sizes.erase(sizes.begin(), sizes.begin() + below(sizes.size() + 1));
        for (int64_t& size : sizes) size = below(3) ? size : 1;
      }
      Shape order = all_dims(std::ssize(sizes)), padded = sizes;
      if (below(3) == 0) std::shuffle(order.begin(), order.end(), random_);
      for (int64_t& size : padded) size += below(8) == 0;
      Shape strides = permuted(contiguous_strides(permuted(padded, order)), inverse_permutation(order));
      if (below(10) == 0)
        for (int64_t& stride : strides) stride *= 2;
      const bool is_shared = i > 0 && below(8) == 0;
      const DType dtype = is_shared                            ? program_.inputs[0].type.dtype
                          : program_.is_exact && below(3) == 0 ? draw_dtype()
                                                               : usual;
      program_.inputs.push_back({{dtype, sizes, strides}, below(4) ? 0 : below(5), is_shared ? 0 : i});
      program_.is_differentiable &= !is_shared;
      program_.has_halves |= is_half(dtype);
    }
  }

  /// Mostly a recent value, so that there are chains to fuse.
  const Named& pick() {
    return values_[values_.size() - 1 -
                   below(below(3) ? std::min<size_t>(3, values_.size()) : values_.size())];
  }

  /// The name of a value that `suits`, or else that of `x`.
  std::string partner(const Named& x, const std::function<bool(const Shape&)>& suits) {
    for (int tries = 0; tries < 8; ++tries)
      if (const Named& other = pick(); suits(other.tensor.sizes())) return *uses_.insert(other.name).first;
    return x.name;
  }

  std::string beside(const Named& x) {
    if (below(4) == 0)
      return program_.is_exact ? one_of({"2", "-3", "1", "0"}) : one_of({"0.5", "-1.25", "3"});
    return partner(x, [&](const Shape& other) {
      const auto common = broadcast_sizes(x.tensor.sizes(), other);
      return common && numel(*common) <= most_elements;
    });
  }

  std::string like(const Named& x) {
    return partner(x, [&](const Shape& other) { return x.tensor.sizes() == other; });
  }

  std::string pointwise(const Named& x, const char* suffix) {
    if (below(2))
      return fmt::format("{}{}({}, {})", one_of({"add", "sub", "mul"}), suffix, x.name, beside(x));
    if (!program_.is_exact)
      return fmt::format("{}{}({})",
                         one_of({"tanh", "sigmoid", "exp", "sin", "cos", "erf", "silu", "gelu", "neg"}),
                         suffix, x.name);
    switch (below(5)) {
      case 0:
        return fmt::format("{}{}({}, {})", one_of({"gt", "eq", "le", "clamp_min", "bitwise_xor"}), suffix,
                           x.name, beside(x));
      case 1:
        return fmt::format("{}{}({}, {})", one_of({"remainder", "fmod", "floor_divide"}), suffix, x.name,
                           one_of({3, 7}));
      case 2: return fmt::format("masked_fill{}({}, gt({}, 1), 5)", suffix, x.name, like(x));
      case 3: return fmt::format("relu{}(add({}, {}))", suffix, x.name, beside(x));
      default:
        return fmt::format("{}{}({})", one_of({"neg", "abs", "relu", "relu6", "sign"}), suffix, x.name);
    }
  }

  std::string reshaped(const Named& x) {
    Shape sizes;
    int64_t left = x.tensor.numel();
    for (int64_t more = below(4); more > 0; --more)
      if (const int64_t factor = one_of({1, 2, 2, 3, 4, 6, 8}); left % factor == 0)
        left /= sizes.emplace_back(factor);
    sizes.insert(sizes.begin() + below(sizes.size() + 1), left);
    return fmt::format("reshape({}, {})", x.name, to_string(sizes));
  }

  std::string view(const Named& x, int64_t dim, int64_t size) {
    Shape sizes = x.tensor.sizes();
    switch (below(9)) {
      case 8: return fmt::format("detach({})", x.name);
      case 0: return fmt::format("transpose({}, {}, {})", x.name, dim, below(sizes.size()));
      case 1:
        return fmt::format("slice({}, {}, {}, {}, {})", x.name, dim, below(size / 2 + 1), size - below(2),
                           one_of({1, 1, 2, 3}));
      case 2: return fmt::format("select({}, {}, {})", x.name, dim, below(size));
      case 3: return fmt::format("unsqueeze({}, {})", x.name, below(sizes.size() + 1));
      case 4: return fmt::format("{}({})", one_of({"contiguous", "flatten", "clone"}), x.name);
      case 5:
        has_expand_ = true;
        std::replace(sizes.begin(), sizes.end(), int64_t{1}, one_of<int64_t>({1, 3, 8}));
        if (below(2) || sizes.empty()) sizes.insert(sizes.begin(), 2);
        return fmt::format("expand({}, {})", x.name, to_string(sizes));
      default: return reshaped(x);
    }
  }

  std::string moved(const Named& x, int64_t dim) {
    std::string pieces = x.name;
    for (int more = one_of({1, 1, 1, 2, 3, 9}); more > 0; --more) pieces += ", " + like(x);
    switch (below(8)) {
      case 0: return fmt::format("flip({}, [{}])", x.name, dim);
      case 1: return fmt::format("constant_pad_nd({}, [{}, {}], 1)", x.name, below(4) - 1, below(3));
      case 2: return fmt::format("cat([slice({0}, {1}, 1, None, 1), {2}], {1})", x.name, dim, pieces);
      case 3: return fmt::format("{}({}, {})", one_of({"tril", "triu"}), x.name, below(3) - 1);
      case 4:  // Indices that start below zero or off a row's edge, which a reshape must carry.
        return fmt::format("constant_pad_nd(flatten({}), [{}, {}], 1)", x.name, below(9) - 2, below(3));
      case 5:  // One mask inside another.
        return fmt::format(
            "cat([slice({0}, {1}, 1, None, 1), slice(constant_pad_nd({0}, [1, 0], 1), -1, 0, -1, 1)], {1})",
            x.name, dim);
      default: return fmt::format("{}([{}], {})", one_of({"cat", "cat", "stack"}), pieces, dim);
    }
  }

  /// Indices of these sizes, from 0 to below `limit`: another value's elements, or else a scrambled count.
  std::string indices(const Named& x, const Shape& sizes, int64_t limit) {
    const std::string count = fmt::format("arange({})", numel(sizes));
    std::string source =
        fmt::format("reshape(mul({}, {}), {})", count, one_of({1, 1, 5, 7}), to_string(sizes));
    if (sizes.empty()) source = "sum(arange(3))";
    if (program_.is_exact && sizes == x.tensor.sizes() && below(2))
      source = fmt::format("to({}, i64)", like(x));
    if (numel(sizes) <= limit && sizes.size() == 1 && below(2))
      return below(2) ? count : "flip(" + count + ", [0])";
    return fmt::format("remainder({}, {})", source, limit);
  }

  std::string gathered(const Named& x, int64_t dim, int64_t size) {
    Shape sizes = x.tensor.sizes();
    const int64_t count = one_of({1, 2, 5, 12, 70});
    switch (below(7)) {
      case 0: return fmt::format("index_select({}, {}, {})", x.name, dim, indices(x, {count}, size));
      case 1:
        if (below(2) && !sizes.empty()) sizes[dim] = count;
        return fmt::format("gather({}, {}, {})", x.name, dim, indices(x, sizes, size));
      case 2: return fmt::format("take({}, {})", x.name, indices(x, sizes, x.tensor.numel()));
      case 3:
        return fmt::format("embedding({}, {}, {})", x.name,
                           indices(x, {2, count}, sizes.empty() ? 1 : sizes[0]), below(3) - 1);
      case 4: return fmt::format("diagonal({}, {}, {}, {})", x.name, below(3) - 1, dim, below(sizes.size()));
      default: {
        std::string entries;
        for (int64_t d = 0; d < std::ssize(sizes); ++d) {
          const Shape span = below(3) ? Shape{count} : Shape{2, 1};
          entries += d == 0 ? "" : ", ";
          entries += d != dim && below(2) ? "None"
                                          : fmt::format("sub({}, {})", indices(x, span, sizes[d]), below(2));
        }
        return fmt::format("index({}, [{}])", x.name, entries);
      }
    }
  }

  std::string scattered(const Named& x, int64_t dim, int64_t size, const char* suffix) {
    const std::string along = indices(x, {size}, size), source = like(x);
    switch (below(6)) {
      case 0:
        return fmt::format("{}{}({}, {}, {}, {})", one_of({"scatter", "scatter_add"}), suffix, x.name, dim,
                           indices(x, x.tensor.sizes(), size), source);
      case 1: return fmt::format("index_fill{}({}, {}, {}, 3)", suffix, x.name, dim, indices(x, {2}, size));
      case 2: {
        const int64_t rows = x.tensor.sizes().empty() ? 1 : x.tensor.sizes()[0];
        return fmt::format("index_put{}({}, [{}], select({}, 0, 0), {})", suffix, x.name,
                           indices(x, {3}, rows), source, flag());
      }
      case 3: return fmt::format("cumsum{}({}, {})", suffix, x.name, dim);
      default:
        return fmt::format("{}{}({}, {}, {}, {})", one_of({"index_add", "index_copy"}), suffix, x.name, dim,
                           along, source);
    }
  }

  std::string stencil(const Named& x, int64_t dim) {
    const auto roll = [&] {
      return fmt::format("roll({}, [{}], [{}])", x.name, below(7) - 3, below(2) ? dim : -1);
    };
    if (below(6) == 0) return fmt::format("roll({}, [{}])", x.name, below(9) - 4);
    if (below(2)) return fmt::format("add({}, {})", roll(), below(2) ? roll() : like(x));
    Shape amounts(one_of({2, 4}));
    for (int64_t& amount : amounts) amount = one_of({-1, 0, 1, 1, 1, 2});
    return fmt::format("pad({}, {}, \"{}\")", x.name, to_string(amounts),
                       one_of({"reflect", "replicate", "circular"}));
  }

  /// An einsum with a value of like sizes, some of whose dimensions get labels of their own.
  std::string contracted(const Named& x) {
    std::string left, right, result;
    for (int64_t d = 0; d < x.tensor.type().rank(); ++d) {
      left += static_cast<char>('a' + d);
      right += static_cast<char>((x.tensor.sizes()[d] <= 12 && below(3) == 0 ? 'A' : 'a') + d);
      if (below(2)) result += left.back();
      if (right.back() != left.back() && below(3)) result += right.back();
    }
    std::shuffle(result.begin(), result.end(), random_);
    return fmt::format("einsum(\"{},{}->{}\", [{}, {}])", left, right, result, x.name, like(x));
  }

  std::string loss(const Named& x) {
    const int reduction = program_.is_exact ? one_of({0, 2}) : one_of({0, 1, 2});
    if (Shape sizes = x.tensor.sizes(); sizes.size() > 1 && below(2)) {
      const int64_t classes = sizes[1];
      sizes.erase(sizes.begin() + 1);
      return fmt::format("{}({}, {}, None, {}, {})", program_.is_exact ? "nll_loss_nd" : "cross_entropy_loss",
                         x.name, indices(x, sizes, classes), reduction, one_of({-100, 1}));
    }
    if (program_.is_exact || below(2))
      return fmt::format("{}l1_loss({}, {}, {})", program_.is_exact ? "" : "smooth_", x.name, like(x),
                         reduction);
    return fmt::format("binary_cross_entropy_with_logits({}, {}, None, None, {})", x.name, like(x),
                       reduction);
  }

  std::string reduced(const Named& x, int64_t dim, int64_t size) {
    Shape dims{dim};
    if (const int64_t other = below(x.tensor.sizes().size()); other != dim && below(2)) dims.push_back(other);
    const char* op =
        program_.is_exact ? one_of({"sum", "sum", "amax", "amin"}) : one_of({"sum", "mean", "logsumexp"});
    switch (below(6)) {
      case 0: return fmt::format("sub({0}, {1}({0}, {2}, true))", x.name, op, to_string(dims));
      case 1:
        if (!program_.is_exact)
          return fmt::format("{}({}, {})", one_of({"softmax", "log_softmax"}), x.name, dim);
        return fmt::format("{}({}, {}, {})", one_of({"argmax", "argmin", "any", size <= 3 ? "prod" : "all"}),
                           x.name, dim, flag());
      case 2:
        if (program_.is_exact) return fmt::format("{}({})", one_of({"sum", "max"}), x.name);
        return fmt::format("layer_norm({}, [{}], None, None, 0.1, true)", x.name,
                           x.tensor.type().rank() ? x.tensor.sizes().back() : 1);
      default: return fmt::format("{}({}, {}, {})", op, x.name, to_string(dims), flag());
    }
  }

  /// A branch on data, or a loop that is unrolled or too long to be, whose result is called `name`.
  std::string control(const Named& x, const std::string& name) {
    const std::string other = like(x);
    if (below(2) || !program_.is_exact)
      return fmt::format(
          "{0}n = {1}; {0}c = true; %{0} = prim::Loop(%{0}n, %{0}c, %{2}); block0(%{0}i : int, %{0}a):; "
          "{0}b = sub({3}, {0}a); -> (%{0}c, %{0}b)",
          name, one_of({0, 3, 35}), x.name, other);
    program_.is_differentiable = false;
    return fmt::format(
        "{0}c = Bool(gt(sum({1}), 0)); %{0} = prim::If(%{0}c); block0():; {0}a = mul({1}, 2); -> (%{0}a); "
        "block1():; -> (%{2})",
        name, x.name, other);
  }

  /// A write to `x` that would spoil a read of its old value, if the two were done in the wrong order.
  std::string hazard(const Named& x, int64_t dim, const std::string& name) {
    const std::string low = fmt::format("slice({}, {}, 0, -1, 1)", x.name, dim),
                      high = fmt::format("slice({}, {}, 1, None, 1)", x.name, dim);
    const std::string overwrite = fmt::format("{0}a = clone({1}); neg_({1}); {0} = ", name, x.name);
    switch (below(5)) {
      case 0: return fmt::format("{} = copy_({}, neg({}))", name, high, low);
      case 1: return fmt::format("{} = copy_({}, neg({}))", name, low, high);
      case 2: return fmt::format("{0} = add_({1}, flip({1}, [{2}]))", name, x.name, dim);
      case 3:
        if (can_multiply(x))
          return overwrite + fmt::format("matmul({}, transpose({}a, -1, -2))", x.name, name);
        [[fallthrough]];
      default: return overwrite + fmt::format("add({}a, sum({}, [{}], true))", name, x.name, dim);
    }
  }

  static bool can_multiply(const Named& x) {
    return x.tensor.type().rank() > 1 && x.tensor.sizes().end()[-2] <= 300;
  }

  void draw_statement() {
    const bool is_hazard = below(25) == 0;  // Only writes to arguments happen in place.
    const Named x = is_hazard ? values_[below(program_.inputs.size())] : pick();
    uses_ = {x.name};
    const int64_t dim = below(x.tensor.sizes().size()),
                  size = x.tensor.sizes().empty() ? 1 : x.tensor.sizes()[dim];
    const std::string name = fmt::format("v{}", values_.size());
    const auto define = [&](const std::string& expression) {
      return attempt(name + " = " + expression, {name});
    };
    const int64_t kind = below(128);
    if (is_hazard) {
      has_write_ |= attempt(hazard(x, dim, name), {name});
    } else if (kind >= 122) {
      define(kind < 125 ? contracted(x) : loss(x));
    } else if (kind >= 120) {
      has_write_ |= define(scattered(x, dim, size, "_"));
    } else if (kind >= 115) {
      define(scattered(x, dim, size, ""));
    } else if (kind >= 100) {
      define(kind < 108 ? gathered(x, dim, size) : stencil(x, dim));
    } else if (kind < 32) {
      define(pointwise(x, ""));
    } else if (kind < 52) {
      define(view(x, dim, size));
    } else if (kind < 62) {
      define(moved(x, dim));
    } else if (kind < 78) {
      define(reduced(x, dim, size));
    } else if (kind < 82) {
      attempt(fmt::format("{0}, {0}b = chunk({1}, 2, {2})", name, x.name, dim), {name, name + "b"});
    } else if (kind < 85 && program_.is_exact) {
      define(fmt::format("to({}, {})", x.name, short_name(draw_dtype())));
    } else if (kind < 88 && can_multiply(x)) {
      define(fmt::format("matmul({}, transpose({}, -1, -2))", x.name, like(x)));
    } else if (kind >= 88 && kind < 90) {
      attempt(control(x, name), {name});
    } else {
      has_write_ |= define(below(3) ? pointwise(x, "_") : fmt::format("copy_({}, {})", x.name, like(x)));
    }
  }

  static bool is_tame(const Tensor& tensor) {
    if (tensor.numel() > most_elements) return false;
    const HostTensor host = tensor.to_host();
    for (int64_t i = 0; i < tensor.numel(); ++i)
      if (!(std::abs(host.get(i).to_double()) <= largest_value)) return false;
    return true;
  }

  /// Keeps the statement if it runs, and gives values that later ones can use.
  bool attempt(const std::string& text, const std::vector<std::string>& defines) {
    std::string inputs, results;
    Data arguments;
    for (const Named& value : values_) {
      if (!uses_.contains(value.name)) continue;
      inputs += (inputs.empty() ? "%" : ", %") + value.name;
      arguments.push_back(value.tensor);
    }
    for (const std::string& name : defines) results += (results.empty() ? "" : ", ") + name;
    const auto graph = script(inputs, text + "; return " + results);
    try {
      for (const Datum& result : interpret(*graph, testing::copy_arguments(arguments)).results)
        if (!is_tame(Tensor(result))) return false;
    } catch (const Error&) {
      return false;
    }
    const Data made = interpret(*graph, arguments).results;
    for (size_t i = 0; i < made.size(); ++i) {
      values_.push_back({defines[i], Tensor(made[i])});
      program_.has_halves |= is_half(values_.back().tensor.dtype());
    }
    program_.statements.push_back({text, defines, {uses_.begin(), uses_.end()}});
    return true;
  }

  std::mt19937_64 random_;
  RandomProgram program_;
  std::vector<Named> values_;
  std::set<std::string> uses_;
  bool has_expand_ = false, has_write_ = false;
};

/// Without one statement and all that depends on it; the statement's operand is returned in its stead.
RandomProgram without(RandomProgram program, size_t dropped) {
  std::set<std::string> gone;
  const auto is_gone = [&](const std::string& name) { return gone.contains(name); };
  std::vector<RandomProgram::Statement> kept;
  for (size_t i = 0; i < program.statements.size(); ++i) {
    const RandomProgram::Statement& statement = program.statements[i];
    if (i == dropped || std::any_of(statement.uses.begin(), statement.uses.end(), is_gone))
      gone.insert(statement.defines.begin(), statement.defines.end());
    else
      kept.push_back(statement);
  }
  std::replace_if(program.results.begin(), program.results.end(), is_gone,
                  program.statements[dropped].uses.back());
  program.statements = std::move(kept);
  return program;
}

}  // namespace

std::string RandomProgram::text() const {
  std::string header, body;
  for (size_t i = 0; i < inputs.size(); ++i)
    header += fmt::format("{}%x{} : {}", i ? ", " : "", i, to_string(Type(inputs[i].type)));
  for (const Statement& statement : statements) body += statement.text + "\n";
  for (size_t i = 0; i < results.size(); ++i) body += (i ? ", " : "return ") + results[i];
  return script_text(header, body);
}

Data RandomProgram::arguments(bool widened) const {
  std::vector<int64_t> lengths(inputs.size());
  for (const Input& input : inputs)
    lengths[input.storage] =
        std::max(lengths[input.storage], input.offset + extent(input.type.sizes, input.type.strides));
  std::vector<Tensor> storages;
  Data made;
  for (const Input& input : inputs) {
    const size_t position = made.size();
    const int reach = is_exact ? 4 : 32;
    const HostTensor whole =
        testing::random_tensor({lengths[position]}, DType::i64, seed + position, -reach, reach + 1).to_host();
    HostTensor host(widened ? DType::f64 : input.type.dtype, whole.sizes());
    for (int64_t i = 0; i < lengths[position]; ++i) {
      const double value = whole.get(i).to_double();
      host.set(i, !is_exact ? value / 16 : input.type.dtype == DType::u8 ? std::abs(value) : value);
    }
    storages.push_back(Tensor::from_host(host));
    made.push_back(storages[input.storage].view(input.type.sizes, input.type.strides, input.offset));
  }
  return made;
}

RandomProgram draw_program(uint64_t seed) { return Writer(seed).run(); }

RandomProgram shrink(RandomProgram program, const std::function<bool(const RandomProgram&)>& fails) {
  for (size_t i = program.results.size(); i-- > 0 && program.results.size() > 1;) {
    RandomProgram smaller = program;
    smaller.results.erase(smaller.results.begin() + static_cast<ptrdiff_t>(i));
    if (fails(smaller)) program = std::move(smaller);
  }
  for (size_t i = program.statements.size(); i-- > 0;)
    if (RandomProgram smaller = without(program, i); fails(smaller)) program = std::move(smaller);
  return program;
}

}  // namespace braze::detail::test
