// Einstein sums, as matrix products and reductions.

#include <algorithm>
#include <map>

#include "ir/ops/support.h"

namespace braze::detail {
namespace {

/// One for each dimension: a letter, or for the dimensions of an ellipsis, -1 for the last, -2, and so on.
using Labels = Shape;

bool has(const Labels& labels, int64_t label) { return std::ranges::find(labels, label) != labels.end(); }

template <class Test>
Labels those(Labels labels, Test test) {
  std::erase_if(labels, [&](int64_t label) { return !test(label); });
  return labels;
}

std::string label_name(int64_t label) {
  return label < 0 ? "the ellipsis" : fmt::format("the label {}", static_cast<char>(label));
}

/// The labels of one operand or of the result, as written.
struct Subscripts {
  explicit Subscripts(std::string_view text) {
    for (size_t i = 0; i < text.size(); ++i) {
      if (text.substr(i).starts_with("...") && !ellipsis) {
        ellipsis = letters.size();
        i += 2;
      } else if ((text[i] >= 'a' && text[i] <= 'z') || (text[i] >= 'A' && text[i] <= 'Z')) {
        letters.push_back(text[i]);
      } else {
        fail("needs letters and at most one ellipsis for each tensor, but got '{}'", text);
      }
    }
  }

  /// With the ellipsis, if there is one, standing for `width` dimensions.
  Labels labels(int64_t width) const {
    Labels all = letters;
    for (int64_t d = 1; ellipsis && d <= width; ++d) all.insert(all.begin() + *ellipsis, -d);
    return all;
  }

  Labels letters;
  std::optional<size_t> ellipsis;  ///< How many letters come before it.
};

/// A tensor with a different label for each dimension.
struct Term {
  Expr x;
  Labels labels;

  int64_t dim(int64_t label) const { return std::ranges::find(labels, label) - labels.begin(); }
  Shape dims(Labels some) const {
    for (int64_t& label : some) label = dim(label);
    return some;
  }
  Shape sizes(const Labels& some) const { return permuted(x.sizes(), dims(some)); }

  /// The layout with a dimension for each label of `order`, of size 1 where the term lacks the label.
  TensorType aligned(const Labels& order) const {
    TensorType type{x.dtype()};
    for (const int64_t label : order) {
      type.sizes.push_back(has(labels, label) ? x.size(dim(label)) : 1);
      type.strides.push_back(has(labels, label) ? x.strides()[dim(label)] : 0);
    }
    return type;
  }

  /// A view with a dimension for each label of `order`, which has all of its own.
  Expr arranged(const Labels& order) const {
    return reshape(permute(x, dims(those(order, [&](int64_t label) { return has(labels, label); }))),
                   aligned(order).sizes);
  }

  Term summed_down_to(const Labels& kept) const {
    const Labels gone = those(labels, [&](int64_t label) { return !has(kept, label); });
    return {sum(x, dims(gone), false), those(labels, [&](int64_t label) { return has(kept, label); })};
  }
};

/// Takes the diagonal wherever a label repeats, and drops dimensions of size 1, which then broadcast.
Term distinct(Expr x, Labels labels) {
  for (size_t second = 1; second < labels.size(); ++second) {
    const int64_t label = labels[second], first = std::ranges::find(labels, label) - labels.begin();
    if (first == second) continue;
    if (x.size(first) != x.size(second))
      fail("needs equal sizes where {} repeats, but got {}", label_name(label), x);
    Shape order = those(all_dims(x.rank()), [&](int64_t d) { return d != first && d != second; });
    return distinct(main_diagonal(permute(x, joined(order, {first, static_cast<int64_t>(second)}))),
                    joined(permuted(labels, order), {label}));
  }
  const Shape kept = those(all_dims(x.rank()), [&](int64_t d) { return x.size(d) != 1; });
  return {squeeze(x, all_dims(x.rank())), permuted(labels, kept)};
}

/// The product of two terms, summed over the labels that are not `kept`.
Term contract(Term a, Term b, const Labels& kept) {
  a = a.summed_down_to(joined(kept, b.labels));
  b = b.summed_down_to(joined(kept, a.labels));
  const Labels batch = those(a.labels, [&](int64_t l) { return has(b.labels, l) && has(kept, l); });
  const Labels inner = those(a.labels, [&](int64_t l) { return !has(kept, l); });
  const Labels rows = those(a.labels, [&](int64_t l) { return !has(b.labels, l); });
  const Labels columns = those(b.labels, [&](int64_t l) { return !has(a.labels, l); });
  const Labels labels = joined(joined(batch, rows), columns);

  // Unless both have a dimension of their own, a reduction reads each element once, and it fuses.
  const DType dtype = a.x.dtype();
  if (inner.empty() || rows.empty() || columns.empty() || !is_floating(dtype)) {
    const Labels all = joined(a.labels, columns);
    const Expr left = widened(a.arranged(all)), right = widened(b.arranged(all));
    const Term total = Term{dtype == DType::boolean ? left & right : left * right, all}.summed_down_to(kept);
    return {cast(total.x, dtype), total.labels};
  }
  const auto matrices = [&](const Term& term, const Labels& down, const Labels& across) {
    Shape sizes{numel(term.sizes(down)), numel(term.sizes(across))};
    if (!batch.empty()) sizes.insert(sizes.begin(), numel(term.sizes(batch)));
    return reshape(term.arranged(joined(joined(batch, down), across)), sizes);
  };
  const Expr left = matrices(a, rows, inner), right = matrices(b, inner, columns);
  return {reshape(matmul(left, right), joined(a.sizes(joined(batch, rows)), b.sizes(columns))), labels};
}

/// Gives `x` the layout of its sum over `dims`, which is contiguous.
void sum_away(TensorType& x, const Shape& dims) {
  const auto is_present = [&](int64_t dim) { return x.sizes[dim] != 1; };
  if (std::ranges::none_of(dims, is_present)) return;
  for (const int64_t dim : dims) x.sizes[dim] = 1;
  x.strides = contiguous_strides(x.sizes);
}

/// A batched matrix product has the dimensions of both factors outermost, then the rows, and then the
/// columns. The factors change places if that leaves the rows and columns in the order of their labels.
TensorType contracted_layout(const TensorType& a, const TensorType& b, const Shape& summed) {
  Shape sizes = broadcast_sizes(a.sizes, b.sizes).value();
  for (const int64_t dim : summed) sizes[dim] = 1;
  check_sizes(sizes);
  if (summed.empty()) {
    return {a.dtype, sizes,
            strides_like(sizes, {broadcast_strides(a.sizes, a.strides, sizes),
                                 broadcast_strides(b.sizes, b.strides, sizes)})};
  }
  Shape order, rows, columns;
  for (const int64_t dim : all_dims(a.rank())) {
    if (!std::ranges::binary_search(summed, dim))
      (a.sizes[dim] == 1 ? columns : b.sizes[dim] == 1 ? rows : order).push_back(dim);
  }
  if (!rows.empty() && !columns.empty() && columns.back() < rows.front()) std::swap(rows, columns);
  return {a.dtype, sizes, strides_in_order(sizes, joined(joined(order, rows), joined(summed, columns)))};
}

/// The strides that eager PyTorch gives an einsum of two or more operands, which follow from the order in
/// which it contracts them. Each operand has a dimension for every label, of size 1 if it lacks the label,
/// and the first `rank` labels are the result's. `path` names the pairs to contract; without it they go from
/// left to right.
Shape einsum_strides(std::vector<TensorType> operands, int64_t rank, const std::optional<Shape>& path) {
  if (path && path->size() != 2 * (operands.size() - 1))
    fail("needs a path of {} pairs, but got {}", operands.size() - 1, to_string(*path));
  for (size_t step = 0; operands.size() > 1; step += 2) {
    const int64_t first = path ? std::min((*path)[step], (*path)[step + 1]) : 0;
    const int64_t second = path ? std::max((*path)[step], (*path)[step + 1]) : 1;
    if (first < 0 || first == second || second >= std::ssize(operands))
      fail("cannot contract operands {} and {} of {}", first, second, operands.size());
    TensorType a = operands[first], b = operands[second];
    for (const int64_t taken : {second, first}) operands.erase(operands.begin() + taken);
    Shape shared, alone;
    for (int64_t dim = rank; dim < a.rank(); ++dim)
      if (std::ranges::all_of(operands, [&](const TensorType& other) { return other.sizes[dim] == 1; }))
        (a.sizes[dim] != 1 && b.sizes[dim] != 1 ? shared : alone).push_back(dim);
    sum_away(a, alone);
    sum_away(b, alone);
    operands.insert(path ? operands.end() : operands.begin(), contracted_layout(a, b, shared));
  }
  operands[0].strides.resize(rank);
  return operands[0].strides;
}

class Equation {
 public:
  Equation(std::string text, const std::vector<Expr>& operands) {
    std::erase(text, ' ');
    const size_t arrow = text.find("->");
    std::string_view left = std::string_view(text).substr(0, arrow);
    if (const auto count = std::ranges::count(left, ',') + 1; count != std::ssize(operands))
      fail("needs {} tensors for '{}', but got {}", count, text, operands.size());
    DType dtype = operands[0].dtype();
    for (const Expr x : operands) dtype = promote(dtype, x.dtype());
    for (const Expr x : operands) {
      const std::string_view own = left.substr(0, left.find(','));
      left.remove_prefix(std::min(left.size(), own.size() + 1));
      add_operand(own, cast(x, dtype));
    }
    if (arrow != std::string::npos) {
      set_result(Subscripts(std::string_view(text).substr(arrow + 2)).labels(width_));
      return;
    }
    for (const auto& [label, count] : mentions_)
      if (label < 0 || count == 1) result_.push_back(label);
  }

  /// A view of the operand, if there is only one and no label is summed.
  Expr evaluate(const std::optional<Shape>& path) && {
    const std::optional<Shape> strides =
        terms_.size() > 1 ? std::optional(eager_strides(path)) : std::nullopt;
    const bool sums_one_operand = terms_.size() == 1 && sums_a_term_alone();
    if (!is_floating(terms_[0].x.dtype()) && sums_a_term_alone())
      for (Term& term : terms_) term.x = cast(term.x, DType::i64);
    while (terms_.size() > 1) {
      const auto [i, j] = cheapest_pair();
      terms_[i] = contract(terms_[i], terms_[j], needed_besides(i, j));
      terms_.erase(terms_.begin() + j);
    }
    const Expr result = terms_[0].summed_down_to(result_).arranged(result_);
    if (strides) return laid_out(result, *strides);
    return sums_one_operand ? clone(result, contiguous_strides(result.sizes())) : result;
  }

 private:
  void add_operand(std::string_view text, Expr x) {
    const Subscripts subscripts(text);
    const int64_t width = x.rank() - std::ssize(subscripts.letters);
    if (width < 0 || (width > 0 && !subscripts.ellipsis)) fail("cannot label {} with '{}'", x, text);
    width_ = std::max(width_, width);
    const Labels labels = subscripts.labels(width);
    terms_.push_back(distinct(x, labels));
    for (int64_t d = 0; d < x.rank(); ++d) {
      ++mentions_[labels[d]];
      int64_t& size = sizes_.emplace(labels[d], 1).first->second;
      if (size != 1 && x.size(d) != 1 && size != x.size(d))
        fail("cannot broadcast the sizes {} and {} of {}", size, x.size(d), label_name(labels[d]));
      if (size == 1) size = x.size(d);
    }
  }

  void set_result(const Labels& labels) {
    for (const int64_t label : labels) {
      if (!sizes_.contains(label)) fail("cannot give the result {}, which no operand has", label_name(label));
      if (has(result_, label)) fail("cannot give the result {} twice", label_name(label));
      result_.push_back(label);
    }
  }

  Shape eager_strides(const std::optional<Shape>& path) const {
    Labels order = result_;
    for (const auto& [label, size] : sizes_)
      if (!has(result_, label)) order.push_back(label);
    std::vector<TensorType> aligned;
    for (const Term& term : terms_) aligned.push_back(term.aligned(order));
    return einsum_strides(std::move(aligned), std::ssize(result_), path);
  }

  /// The labels of the result and of every term but two.
  Labels needed_besides(size_t i, size_t j) const {
    Labels labels = result_;
    for (size_t k = 0; k < terms_.size(); ++k)
      if (k != i && k != j) labels = joined(std::move(labels), terms_[k].labels);
    return labels;
  }

  /// Whether a label is summed within one term, which widens integers as aten::sum does.
  bool sums_a_term_alone() const {
    if (terms_.size() == 1) return sizes_.size() > result_.size();
    std::map<int64_t, int64_t> holders;
    for (const Term& term : terms_)
      for (const int64_t label : term.labels) ++holders[label];
    return std::ranges::any_of(holders,
                               [&](const auto& it) { return it.second == 1 && !has(result_, it.first); });
  }

  /// The two terms whose product takes the fewest multiplications, and outer products last. With very many
  /// terms, only the first few are considered.
  std::pair<size_t, size_t> cheapest_pair() const {
    constexpr size_t most_considered = 32;
    std::pair<size_t, size_t> best;
    std::optional<std::pair<bool, double>> lowest;
    for (size_t j = 1; j < std::min(terms_.size(), most_considered); ++j)
      for (size_t i = 0; i < j; ++i) {
        std::pair cost(true, static_cast<double>(terms_[i].x.numel()));
        for (const int64_t label : terms_[j].labels) {
          if (has(terms_[i].labels, label))
            cost.first = false;
          else
            cost.second *= static_cast<double>(sizes_.at(label));
        }
        if (lowest && *lowest <= cost) continue;
        lowest = cost;
        best = {i, j};
      }
    return best;
  }

  std::vector<Term> terms_;
  std::map<int64_t, int64_t> sizes_, mentions_;  ///< By label.
  int64_t width_ = 0;                            ///< Of the widest ellipsis.
  Labels result_;
};

Expr tensordot(Expr a, Expr b, const Shape& dims_a, const Shape& dims_b) {
  require_same_dtype(a, b);
  if (dims_a.size() != dims_b.size())
    fail("needs as many dimensions of each tensor, but got {} and {}", to_string(dims_a), to_string(dims_b));
  const Shape summed_a = wrap_dims(dims_a, a.rank()), summed_b = wrap_dims(dims_b, b.rank());
  const Labels left = all_dims(a.rank());
  Labels right = all_dims(b.rank());
  for (int64_t& label : right) label += a.rank();
  for (size_t k = 0; k < summed_a.size(); ++k) {
    if (a.rank() == 0 || b.rank() == 0 || !broadcast_sizes({a.size(summed_a[k])}, {b.size(summed_b[k])}))
      fail("cannot contract dimension {} of {} with dimension {} of {}", dims_a[k], a, dims_b[k], b);
    right[summed_b[k]] = summed_a[k];
  }
  const Labels kept = those(joined(left, right), [&](int64_t label) { return !has(summed_a, label); });
  return contiguous(contract(distinct(a, left), distinct(b, right), kept).arranged(kept));
}

}  // namespace

void add_einsum(Registry& table) {
  table.op("aten::tensordot(Tensor self, Tensor other, int[] dims_self, int[] dims_other)", tensordot);
  table.view("aten::einsum(str equation, Tensor[] tensors, int[]? path=None)",
             [](const std::string& equation, const std::vector<Expr>& operands,
                const std::optional<Shape>& path) { return Equation(equation, operands).evaluate(path); });
}

}  // namespace braze::detail
