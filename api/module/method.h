#pragma once

#include <atomic>

#include "api/module/model.h"

namespace braze::detail::api {

/// A method of a Model as a Function. Its Binding is a Model::Entry. A method is only read when it is first
/// used, since a module's `forward` may be absent, or may change with the mode that is about to be set.
class ModelMethod final : public Callable {
 public:
  /// By the module's first name for each.
  using Replacements = std::map<std::string, Expr>;

  ModelMethod(std::shared_ptr<Model> model, std::string name);

  Model& model() const { return *model_; }
  std::shared_ptr<const Model::Entry> entry() const {
    return only_entry_ ? only_entry_ : model_->entry(name_);
  }
  /// Traces a call with other values in place of some parameters.
  Expr trace_with(const std::vector<Expr>& arguments, const Replacements& parameters) const;

  void read_names() const override;
  Expr trace(const std::vector<Expr>& arguments) const override { return trace_with(arguments, {}); }
  std::shared_ptr<const Binding> bind(Arguments& arguments) const override;
  GraphState graph(Arguments&) const override;
  std::vector<Datum> finish(const Binding& binding, std::vector<Datum> results) const override {
    return model_->finish(static_cast<const Model::Entry&>(binding), std::move(results));
  }
  void require_no_assignment(std::string_view use) const override;
  std::optional<Datum> member(const std::string& name) const override;
  std::optional<Value> default_for(size_t position) const override;

 private:
  std::shared_ptr<Model> model_;
  std::string name_;
  std::shared_ptr<const Model::Entry> only_entry_;  ///< A graph's never changes, so its calls take no lock.
  mutable std::atomic<bool> has_names_ = false;
  mutable Mutex naming_;
};

}  // namespace braze::detail::api
