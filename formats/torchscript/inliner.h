#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "formats/torch/emitter.h"
#include "formats/torchscript/module_tree.h"

namespace braze::detail::torch {

/// A TorchScript archive, as far as its methods' code can see it.
struct Script {
  int version;
  Code code;
  std::vector<Object> objects;
  const std::vector<Member>& members;
  std::set<int> changing;  ///< The members that some method is known to assign to or to change in place.
};

/// Turns one method into a graph by following its code. Objects, tuples and constants are followed here, so
/// that calls are inlined and branches on constants are taken; attributes are treated as variables are.
/// Statements are in inliner.cpp, expressions in inliner_expressions.cpp, and old ops in upgraders.cpp.
class Inliner {
 public:
  explicit Inliner(Script& script) : script_(script), objects_(script.objects) {}

  /// Adds to the script's `changing`. If that grows, the result may be wrong and must be made again.
  Method run(int object, const Definition& method) &&;

 private:
  /// An object's number or, negated, a call's; and the name of its attribute or variable.
  using Key = std::pair<int, std::string>;
  using Variables = std::map<Key, Term>;

  /// One side of a branch, after it has been followed.
  struct Arm {
    Block* block;
    Variables variables;
    size_t first_object;  ///< Objects from here on were made inside the branch.
  };

  /// Bounds the work and the recursion, and makes its place the present one while it lives.
  class Step {
   public:
    Step(Inliner& inliner, int line, int column);
    Step(const Step&) = delete;
    Step& operator=(const Step&) = delete;
    ~Step();

   private:
    Inliner& inliner_;
    int line_, column_;
  };

  void execute(const std::vector<Statement>& statements);
  void execute(const Statement& statement);
  void execute_guarded(const std::vector<Statement>& statements);
  void assign(const Statement& statement);
  void assign(const Expression& target, Term value);
  void branch(const Statement& statement);
  Term merge(Node& branch, const Term& a, const Term& b, const Arm& first, const Arm& second);
  void loop(const Statement& statement);
  bool try_loop(const Statement& statement, const Term& trips, std::map<Key, Type>& carried);
  bool indexes_modules(const std::vector<Statement>& statements);
  void fork(const Statement& function);
  void with(const Statement& statement);
  void refuse_autocast(const Term& manager);
  void find_changed_constants();
  void mark_trained_members();
  void refuse_gradients_past_detach();

  Term evaluate(const Expression& expression, size_t results = 1);
  Term evaluate_as(const Expression& expression, const Type& type);
  Term display(const Expression& expression, const Type& type);
  Term attribute(const Term& owner, const std::string& name);
  Term subscript(const Term& container, const Expression& index);
  Term call(const Expression& expression, size_t results);
  std::optional<Term> special_form(const Expression& expression);
  Term call_global(const std::string& name, Call arguments, size_t results);
  Term call_op(const std::string& kind, Call arguments, size_t results);
  void upgrade_call(const std::string& kind, Call& call);
  Term call_method(const Term& owner, const std::string& name, Call arguments);
  Term call_function(const Definition& function, Call arguments);
  Term to_list(const Term& tensor, const Type& type);
  Term is_instance(const Term& value, const Expression& classes);

  /// What a variable or an attribute holds, if it has been set or was saved.
  std::optional<Term> lookup(const Variables& variables, const Key& key);
  Term saved(const Field& field);
  Term from_datum(const Datum& value, const Type& type, int member);

  /// Whether gradients are tracked is kept as a variable, so that branches and loops are checked.
  static inline const Key gradient_mode{constants_object, "gradient mode"};
  static inline const std::string returned = "return";

  Script& script_;
  std::vector<Object> objects_;  ///< The script's, then those that the code makes.
  std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
  Emitter emitter_{*graph_};
  Method method_;
  Variables variables_;
  int frame_ = 0, depth_ = 0;
  int64_t steps_ = 0;
  std::map<int, SsaValue*> member_inputs_;
  std::set<const SsaValue*> asked_parameters_;  ///< Those whose `requires_grad` has become a constant.
  std::optional<Location> shared_detach_;  ///< A `detach_()` that may not reach every name of its tensor.
};

}  // namespace braze::detail::torch
