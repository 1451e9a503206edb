#pragma once

#include <memory>
#include <set>
#include <unordered_map>
#include <vector>

#include "api/trace/trace.h"
#include "ir/base/locks.h"

// A lambda runs again for each new kind of arguments, and for each function that calls or differentiates it.
// Were a variable that it captures to change meanwhile, its traces would disagree. C++ does not show what a
// lambda reads, so its history checks what it does, in the steps of api/trace/steps.h:
//
//  - A run that gets the answers of an earlier one must take the same actions.
//  - Before a run with new answers is accepted, earlier runs are repeated, and must take the same actions as
//    they did. Those are the latest few, and each that was the first to reach some line of the source.

namespace braze::detail::api {

/// What one lambda has done in its traces so far. Any thread may use it.
class History {
 public:
  explicit History(std::shared_ptr<Body> body);

  /// Runs the body in the current trace. Throws a located Error if it does not mean what it meant before.
  Expr run(const std::vector<Expr>& arguments);

 private:
  /// One run of the body, with all that it takes to repeat it.
  struct Run;

  Expr run_logged(const std::vector<Expr>& arguments) const;
  void check(std::span<const Step> steps, const std::vector<Expr>& arguments);
  void repeat(const Run& earlier) const;
  void keep(std::shared_ptr<Run> run);

  std::shared_ptr<Body> body_;
  uint64_t made_in_trace_;  ///< 0 if it was made outside any.
  Mutex mutex_;
  std::unordered_map<uint64_t, Digest> actions_by_answers_;
  std::vector<std::shared_ptr<Run>> first_runs_, latest_runs_;
  std::set<std::pair<const char*, int>> lines_reached_;
};

}  // namespace braze::detail::api
