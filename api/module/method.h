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
  /// The entry's graph, with the members that it reads as its weights.
  GraphState with_members(const Model::Entry& entry) const;
  /// Traces a call with other values in place of some parameters.
  Expr trace_with(const std::vector<Expr>& arguments, const Replacements& parameters) const;

  void read_names() const override;
  Expr trace(const std::vector<Expr>& arguments) const override { return trace_with(arguments, {}); }
  std::shared_ptr<const Binding> bind(Arguments& arguments) const override;
  GraphState graph(Arguments&) const override;
  std::vector<Datum> run(const Binding& binding, const std::vector<Datum>& arguments,
                         detail::Device& device) const override;
  void run_into(const Binding& binding, const std::vector<Datum>& arguments, std::span<const Datum> outputs,
                detail::Device& device) const override;
  std::optional<Datum> member(const std::string& name) const override;
  std::optional<Value> default_for(size_t position) const override;

 private:
  void require_no_assignment(const Model::Entry& entry, std::string_view use) const;

  std::shared_ptr<Model> model_;
  std::string name_;
  std::shared_ptr<const Model::Entry> only_entry_;  ///< A graph's never changes, so its calls take no lock.
  mutable std::atomic<bool> has_names_ = false;
  mutable Mutex naming_;
};

}  // namespace braze::detail::api
