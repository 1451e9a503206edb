#pragma once

#include <functional>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "ir/ops/args.h"

namespace braze::detail {

/// A tensor op's definition, made from a function that takes the op's arguments in order, each as a type
/// that Args::get reads. It may take the Builder first and leave out trailing arguments, or take the Args.
struct Definition {
  template <class R, class... P>
  Definition(R (*function)(P...))
      : define([function](const Args& args) {
          return unpack<P...>(function, args, std::index_sequence_for<P...>());
        }) {}
  template <class R, class... P>
  Definition(R (*function)(Builder&, P...))
      : define([function](const Args& args) {
          return unpack<P...>(function, args, std::index_sequence_for<P...>(), args.builder());
        }) {}
  template <class R>
  Definition(R (*function)(const Args&)) : define(function) {}
  template <class Lambda>
    requires std::is_empty_v<Lambda>
  Definition(Lambda lambda) : Definition(+lambda) {}
  explicit Definition(std::function<Results(const Args&)> define) : define(std::move(define)) {}

  std::function<Results(const Args&)> define;

 private:
  template <class... P, class Function, size_t... index, class... Leading>
  static Results unpack(Function function, [[maybe_unused]] const Args& args, std::index_sequence<index...>,
                        Leading&... leading) {
    return function(leading..., args.get<std::remove_cvref_t<P>>(index)...);
  }
};

/// The parameters of the ops that make a tensor, after its sizes and value. Only the dtype matters.
inline constexpr std::string_view tensor_options =
    "int? dtype=None, int? layout=None, Device? device=None, bool? pin_memory=None";

/// The arguments of a host op.
using Data = std::span<const Datum>;

template <class T>
Type host_type() {
  if (std::is_same_v<T, Shape>) return Type::list_of(Kind::integer);
  return std::is_same_v<T, bool>          ? Kind::boolean
         : std::is_integral_v<T>          ? Kind::integer
         : std::is_same_v<T, double>      ? Kind::real
         : std::is_same_v<T, Scalar>      ? Kind::number
         : std::is_same_v<T, std::string> ? Kind::string
                                          : Kind::unknown;
}

/// Collects the rows of the op table. Of the rows of one name, the first that fits a call is taken.
///
/// A signature reads like PyTorch's: `aten::max(Tensor self, int dim, bool keepdim=False) -> (Tensor,
/// Tensor)`.
/// `[_]` after the name says that an in-place form exists. The result is one value unless it is given as
/// `Tensor[]` or in brackets. The parameter types, with `?` for None and `...` to repeat the last, are
///
///     Tensor  Operand  Scalar  int  float  bool  str  Device  int[]  int[1]  Item  Tensor[]  List  Any
class Registry {
 public:
  /// A tensor op.
  void op(std::string_view signature, Definition definition, Effect effect = Effect::fresh);
  /// A tensor op whose results may alias its first tensor, or list of tensors. Even a result that shows all
  /// of that tensor is another one, so a gradient by the result does not count the tensor's other uses.
  void view(std::string_view signature, Definition definition);
  /// A view that PyTorch answers with the very tensor that it was given, if there is nothing to change.
  void view_or_self(std::string_view signature, Definition definition);
  /// A tensor op that may draw random numbers.
  void random(std::string_view signature, Definition definition, Effect effect = Effect::acts);
  /// An elementwise composite. Its Tensor and Operand arguments decide the dtype, which must be in `domain`;
  /// they and its Scalar arguments arrive as tensors of the compute dtype, and the result is rounded once.
  void elementwise(std::string_view signature, Promotion promotion, int domain, Definition definition);
  /// An op on the host. `evaluate` takes Data. If it returns a bool, an integer, a double, a Scalar, a
  /// std::string or a Shape, that is the row's result type; else it returns a Datum, or nothing.
  template <class Evaluate>
  OpRow& host(std::string_view signature, Evaluate evaluate, Effect effect = Effect::fresh) {
    using Result = std::invoke_result_t<Evaluate, Data>;
    OpRow& row = add(signature, effect);
    row.result = host_type<Result>();
    row.evaluate = [evaluate](Data x) -> Datum {
      if constexpr (std::is_void_v<Result>)
        return evaluate(x), Datum();
      else if constexpr (std::is_same_v<Result, Shape>)
        return Datum::ints(evaluate(x));
      else
        return std::conditional_t<std::is_arithmetic_v<Result>, Scalar, Result>(evaluate(x));
    };
    return row;
  }
  /// Gives every row of `existing` another name too.
  void alias(std::string_view name, std::string_view existing);

  /// Whether a row of this name has an in-place form.
  bool has_in_place(std::string_view name) const;
  std::vector<OpRow> take() { return std::move(rows_); }

 private:
  OpRow& add(std::string_view signature, Effect effect);

  std::vector<OpRow> rows_;
};

// The families, one file each.
void add_activations(Registry& table);
void add_arithmetic(Registry& table);
void add_attention(Registry& table);
void add_bins(Registry& table);
void add_comparisons(Registry& table);
void add_conversions(Registry& table);
void add_convolutions(Registry& table);
void add_diagonals(Registry& table);
void add_einsum(Registry& table);
void add_factories(Registry& table);
void add_gathers(Registry& table);
void add_geometry(Registry& table);
void add_host_containers(Registry& table);
void add_host_numbers(Registry& table);
void add_host_objects(Registry& table);
void add_indexing(Registry& table);
void add_losses(Registry& table);
void add_model_ops(Registry& table);
void add_movement(Registry& table);
void add_normalisations(Registry& table);
void add_padding(Registry& table);
void add_patches(Registry& table);
void add_pooling(Registry& table);
void add_products(Registry& table);
void add_random(Registry& table);
void add_recurrences(Registry& table);
void add_reductions(Registry& table);
void add_resampling(Registry& table);
void add_scatters(Registry& table);
void add_views(Registry& table);
/// Every pointwise primitive that no family has defined, and other names for pointwise ops. Comes last.
void add_primitives(Registry& table);

}  // namespace braze::detail
