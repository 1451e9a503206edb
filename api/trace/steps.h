#pragma once

#include <braze/expr.h>

#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "api/access.h"

// Traced C++ code talks to braze in steps. In each it does something, such as applying an op or asking for a
// size, and gets an answer, such as the size. Code that depends on nothing else does the same for as long as
// it gets the same answers. api/trace/history.h uses that to tell when something that it captures has
// changed.

namespace braze::detail::api {

/// A hash of a sequence of numbers and strings.
class Digest {
 public:
  Digest() = default;
  template <class... Parts>
  static Digest of(const Parts&... parts) {
    Digest digest;
    (digest.add(parts), ...);
    return digest;
  }

  void add(uint64_t number);
  void add(std::string_view text);
  void add(const Shape& numbers);
  void add(Digest other) { add(other.state_); }

  uint64_t value() const { return state_; }
  bool operator==(const Digest&) const = default;

 private:
  uint64_t state_ = 0;
};

struct Step {
  /// Operands are in it by how many steps ago they were made, so it is the same in any enclosing trace.
  Digest action;
  Digest answer;  ///< Empty if the step threw.
  Place place;
  /// The number of the earliest step whose result it uses, or else its own.
  uint32_t earliest = 0;
};

/// The steps of an outermost trace, with those of the functions that it calls. They are numbered from 1.
class StepLog {
 public:
  /// While it lives, the log takes steps if `is_callers_code`. braze's own use of ops is not logged.
  class Scope {
   public:
    Scope(StepLog& log, bool is_callers_code)
        : log_(log), before_(std::exchange(log.is_listening_, is_callers_code)) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { log_.is_listening_ = before_; }

   private:
    StepLog& log_;
    bool before_;
  };

  /// Logs a step that gives the Expr `make()`.
  template <class Make>
  Expr make(Digest action, std::span<const Expr> operands, Place place, const Make& make) {
    const uint32_t number = begin(action, operands, place);
    const Scope own_code(*this, false);
    const Expr result = make();
    finish(number, Digest::of(result.is_none()));
    return Access::with_step(result, number);
  }

  /// Logs a step that gives `read()`, which is a number or a Shape.
  template <class Read>
  auto read(Digest action, std::span<const Expr> operands, Place place, const Read& read) {
    const uint32_t number = begin(action, operands, place);
    const Scope own_code(*this, false);
    auto answer = read();
    finish(number, Digest::of(answer));
    return answer;
  }

  const std::vector<Step>& steps() const { return steps_; }

 private:
  /// Gives the step's number, or 0 if it is not logged.
  uint32_t begin(Digest action, std::span<const Expr> operands, Place place);
  void finish(uint32_t number, Digest answer);

  std::vector<Step> steps_;
  bool is_listening_ = false;
};

}  // namespace braze::detail::api
