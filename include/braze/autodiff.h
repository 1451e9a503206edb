#pragma once

#include <braze/jit.h>

// Each transformation takes a lambda, a function or a Function, and gives a Function, so they compose. The
// template arguments are the positions of the arguments to differentiate with respect to; the default is 0.
// One position gives one gradient, shaped like that argument, and several give a tuple.

namespace braze {

/// An argument of a Function by position or by name, or one of a Module's parameters by its dotted name.
struct Input {
  Input(int index) : position(index) {}
  Input(std::string text) : name(std::move(text)) {}
  Input(const char* text) : name(text) {}

  int position = -1;
  std::string name;
};

namespace detail::api {

class ForwardPass;
struct PullbackState;

enum class Derivative : uint8_t { grad, value_and_grad, vjp, jvp };

BRAZE_API Function derive(Derivative derivative, const Function& function, const std::vector<Input>& wrt,
                          Place place);

template <class... T>
using OneOrTuple =
    std::conditional_t<sizeof...(T) == 1, std::tuple_element_t<0, std::tuple<T...>>, std::tuple<T...>>;

template <Derivative derivative, int... wrt, class R, class... P>
auto derive_typed(const Jit<R(P...)>& function, Place place) {
  static_assert(((wrt >= 0 && wrt < static_cast<int>(sizeof...(P))) && ...),
                "the function has no such argument");
  using Parameters = std::tuple<P...>;
  using G = OneOrTuple<std::tuple_element_t<static_cast<size_t>(wrt), Parameters>...>;
  Function derived = derive(derivative, function, {wrt...}, place);
  if constexpr (derivative == Derivative::grad)
    return Jit<G(P...)>(std::move(derived));
  else if constexpr (derivative == Derivative::value_and_grad)
    return Jit<std::tuple<R, G>(P...)>(std::move(derived));
  else if constexpr (derivative == Derivative::vjp)
    return Jit<std::tuple<R, G>(P..., R)>(std::move(derived));
  else
    return Jit<std::tuple<R, R>(P..., std::tuple_element_t<static_cast<size_t>(wrt), Parameters>...)>(
        std::move(derived));
}

template <Derivative derivative, int... wrt, class F>
auto derive_any(F function, Place place) {
  if constexpr (sizeof...(wrt) == 0)
    return derive_any<derivative, 0>(std::move(function), place);
  else if constexpr (!std::is_base_of_v<Function, F>)
    return derive_typed<derivative, wrt...>(jit(std::move(function), {}, place), place);
  else if constexpr (is_jit<F>)
    return derive_typed<derivative, wrt...>(function, place);
  else
    return derive(derivative, function, {wrt...}, place);
}

}  // namespace detail::api

/// `grad(f)(arguments...)` is the gradient of f, whose result is one floating element.
template <int... wrt, class F>
auto grad(F function, Place place = Place::here()) {
  return detail::api::derive_any<detail::api::Derivative::grad, wrt...>(std::move(function), place);
}

/// `value_and_grad(f)(arguments...)` is a tuple of f's result and its gradient. If f returns a tuple, the
/// first item is differentiated and the others come along.
template <int... wrt, class F>
auto value_and_grad(F function, Place place = Place::here()) {
  return detail::api::derive_any<detail::api::Derivative::value_and_grad, wrt...>(std::move(function), place);
}

/// `vjp(f)(arguments..., cotangent)` is a tuple of f's result and the gradient of sum(result * cotangent).
/// The cotangent is shaped like the result; std::nullopt in it stands for zeros.
template <int... wrt, class F>
auto vjp(F function, Place place = Place::here()) {
  return detail::api::derive_any<detail::api::Derivative::vjp, wrt...>(std::move(function), place);
}

/// `jvp(f)(arguments..., tangents...)` is a tuple of f's result and its derivative along the tangents, of
/// which there is one for each position.
template <int... wrt, class F>
auto jvp(F function, Place place = Place::here()) {
  return detail::api::derive_any<detail::api::Derivative::jvp, wrt...>(std::move(function), place);
}

// With the inputs chosen at run time: `grad(model, {"x", "fc.weight"})`.

inline Function grad(const Function& function, const std::vector<Input>& wrt, Place place = Place::here()) {
  return detail::api::derive(detail::api::Derivative::grad, function, wrt, place);
}
inline Function value_and_grad(const Function& function, const std::vector<Input>& wrt,
                               Place place = Place::here()) {
  return detail::api::derive(detail::api::Derivative::value_and_grad, function, wrt, place);
}
inline Function vjp(const Function& function, const std::vector<Input>& wrt, Place place = Place::here()) {
  return detail::api::derive(detail::api::Derivative::vjp, function, wrt, place);
}
inline Function jvp(const Function& function, const std::vector<Input>& wrt, Place place = Place::here()) {
  return detail::api::derive(detail::api::Derivative::jvp, function, wrt, place);
}

/// The backward pass of one call, with what that call saved for it. It may run any number of times.
///
/// Saved arguments and results are not copied. If a call of braze has written to one since, this throws an
/// Error. It cannot see a write through a pointer, or another wrap of one.
class BRAZE_API Pullback {
 public:
  /// The gradient of sum(result * cotangent). The cotangent is shaped like the result; std::nullopt in it
  /// stands for zeros.
  Value operator()(const Value& cotangent) const;

 private:
  friend class WithPullback;
  std::shared_ptr<const detail::api::PullbackState> state_;
};

/// A function whose calls give their result and a Pullback, for a cotangent that is only known later.
class BRAZE_API WithPullback {
 public:
  WithPullback(const Function& function, const std::vector<Input>& wrt, Place place = Place::here());

  template <class... A>
  std::pair<Value, Pullback> operator()(const A&... arguments) const {
    return call(std::array<Value, sizeof...(A)>{detail::api::make_value(arguments)...});
  }
  std::pair<Value, Pullback> call(std::span<const Value> arguments) const;

 private:
  std::shared_ptr<const detail::api::ForwardPass> forward_;
};

/// `auto [result, back] = pullback(f)(arguments...)` runs f, and `back(cotangent)` gives the gradient.
template <int first = 0, int... others, class F>
WithPullback pullback(F function, Place place = Place::here()) {
  if constexpr (std::is_base_of_v<Function, F>)
    return {function, {first, others...}, place};
  else
    return {jit(std::move(function), {}, place), {first, others...}, place};
}
inline WithPullback pullback(const Function& function, const std::vector<Input>& wrt,
                             Place place = Place::here()) {
  return {function, wrt, place};
}

}  // namespace braze
