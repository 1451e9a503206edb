#pragma once

#include <sys/types.h>

#include <mutex>

#include "api/callable.h"
#include "ir/base/locks.h"

namespace braze::detail::api {

/// A Callable that gets its programs by running its own trace(), once for each kind of arguments.
class Traced : public Callable {
 public:
  explicit Traced(Place place);

  std::shared_ptr<const Binding> bind(Arguments& arguments) const final;
  GraphState graph(Arguments& arguments) const final;

 protected:
  Place place_;

 private:
  struct Recording;

  std::shared_ptr<const Recording> recording_for(const Arguments& arguments) const;
  std::shared_ptr<const Recording> find(const Arguments& arguments) const;
  std::shared_ptr<const Recording> record(const Arguments& arguments) const;
  std::shared_ptr<std::mutex> tracing_mutex() const;

  mutable SharedMutex mutex_;
  mutable std::vector<std::shared_ptr<const Recording>> recordings_;  ///< The oldest first.
  /// Held while the caller's code runs, so a fork cannot wait for it. Each process has its own instead.
  mutable std::shared_ptr<std::mutex> tracing_;
  mutable pid_t tracing_process_ = 0;
};

/// A function that is made from another, whose inputs, options, defaults and members it starts with.
class Wrapper : public Traced {
 public:
  Wrapper(const Function& base, Place place);

  /// Calls the other function, with this one's default dtype.
  Expr trace(const std::vector<Expr>& arguments) const override;
  std::optional<Datum> member(const std::string& name) const final { return base_->member(name); }
  std::optional<Value> default_for(size_t position) const final {
    return position < base_->inputs.size() ? base_->default_for(position) : std::nullopt;
  }

 protected:
  std::shared_ptr<const Callable> base_;
};

/// By all functions so far.
int64_t traces_recorded();

}  // namespace braze::detail::api
