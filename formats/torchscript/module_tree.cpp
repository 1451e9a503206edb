#include "formats/torchscript/module_tree.h"

#include <set>

#include "formats/torch/pickle.h"
#include "formats/torch/static_types.h"

namespace braze::detail::torch {
namespace {

using PickledAs = Pickled::Form;

/// A value that is well formed, and that the model may never use.
struct Unsupported {
  std::string what;
};

/// What the text of a class's methods shows, whichever branches a call would take.
struct ClassFacts {
  /// The names of the attributes that methods assign to: their own object's, and those of any other.
  std::set<std::string> assigned, assigned_elsewhere;
  /// Whether some op is given its mode as a literal, which is what tracing leaves of `self.training`.
  bool always_trains = false, never_trains = false;
  bool reads_mode = false;  ///< Only scripted code does, and its literal modes are as their author meant.
};

/// Positions among an op's arguments.
struct ModeArguments {
  int mode;
  int effect;  ///< A probability, a slope or a running mean. If that is 0 or None, the mode changes nothing.
};

/// The mode that a call has built in, if it has one that matters.
std::optional<bool> literal_mode(const Expression& call) {
  static const std::map<std::string, ModeArguments> ops{
      {"dropout", {2, 1}},       {"feature_dropout", {2, 1}},
      {"alpha_dropout", {2, 1}}, {"feature_alpha_dropout", {2, 1}},
      {"rrelu", {3, 2}},         {"batch_norm", {5, 3}},
      {"instance_norm", {5, 3}}, {"lstm", {6, 5}},
      {"gru", {6, 5}},           {"rnn_tanh", {6, 5}},
      {"rnn_relu", {6, 5}},      {"native_dropout", {2, 1}}};
  const Expression& callee = call.parts[0];
  if (callee.form != Expression::Form::attribute || callee.parts[0].dotted() != "torch") return std::nullopt;
  const auto literal = [&](int position) -> const Datum* {
    const bool is_literal =
        position + 1 < std::ssize(call.parts) && call.parts[position + 1].form == Expression::Form::literal;
    return is_literal ? &call.parts[position + 1].value : nullptr;
  };
  // Attention has no mode, only a probability of dropout that its callers make 0 in evaluation.
  if (const Datum* dropout = literal(4); callee.text == "scaled_dot_product_attention" && dropout &&
                                         dropout->is_number() && dropout->number().to_bool())
    return true;
  const auto op = ops.find(callee.text.substr(0, callee.text.find_last_not_of('_') + 1));
  if (op == ops.end()) return std::nullopt;
  // A recurrent op on a packed sequence has its batch sizes as one more argument, ahead of these.
  const Datum* sixth = literal(6);
  const int shift = op->second.mode == 6 && sixth && sixth->kind() == Kind::real ? 1 : 0;
  const Datum *mode = literal(op->second.mode + shift), *effect = literal(op->second.effect + shift);
  if (!mode || mode->kind() != Kind::boolean) return std::nullopt;
  if (effect && (effect->is_none() || (effect->is_number() && !effect->number().to_bool())))
    return std::nullopt;
  return mode->number().to_bool();
}

void add_facts(const Expression& expression, const std::string& self, ClassFacts& facts) {
  if (expression.form == Expression::Form::attribute && expression.text == "training" &&
      expression.parts[0].dotted() == self)
    facts.reads_mode = true;
  if (expression.form == Expression::Form::call)
    if (const std::optional<bool> mode = literal_mode(expression))
      (*mode ? facts.always_trains : facts.never_trains) = true;
  for (const Expression& part : expression.parts) add_facts(part, self, facts);
}

void add_facts(const std::vector<Statement>& statements, const std::string& self, ClassFacts& facts) {
  for (const Statement& statement : statements) {
    const Expression& target = statement.target;
    if (statement.form == Statement::Form::assign && target.form == Expression::Form::attribute)
      (target.parts[0].dotted() == self ? facts.assigned : facts.assigned_elsewhere).insert(target.text);
    add_facts(statement.value, self, facts);
    add_facts(statement.body, self, facts);
    add_facts(statement.otherwise, self, facts);
  }
}

class TreeReader {
 public:
  TreeReader(Zip& zip, Code& code, std::vector<Member>& members)
      : zip_(zip), code_(code), members_(members) {}

  std::vector<Object> run() && {
    objects_.resize(2);
    read("data", [&](const Pickled& root) {
      expect(root, PickledAs::instance, 0, "a module");
      seen_[&root] = root_object;
      fill(root_object, root, 0);
      for (Object& object : objects_)
        for (auto& [name, field] : object.fields) find_parameters(field);
      mark_assigned_from_outside();
    });
    objects_[constants_object].path = "CONSTANTS";
    read("constants", [&](const Pickled& root) {
      const std::vector<const Pickled*>& items =
          expect(root, PickledAs::tuple, 0, "a tuple of constants").items;
      for (size_t i = 0; i < items.size(); ++i)
        add_field(constants_object, fmt::format("c{}", i), *items[i], {}, Role::constant, 0);
    });
    // A change to a shared list need not name every member that it reaches.
    for (const size_t member : sharing_)
      if (member < members_.size()) members_[member].is_written = true;
    return std::move(objects_);
  }

 private:
  template <class Visit>
  void read(const std::string& folder, Visit visit) {
    const std::string entry = folder + ".pkl";
    const Pickle pickle(zip_.text(entry), zip_.location(entry));
    folder_ = folder;
    seen_.clear();
    lists_.clear();
    try {
      visit(pickle.root());
    } catch (const Error& error) {
      if (error.located()) throw;
      fail_at(zip_.location(entry), "{}{}", path_.empty() ? "" : "'" + path_ + "': ", error.message());
    } catch (const Unsupported& unsupported) {
      fail_at(zip_.location(entry), "the model is {}, which is not supported", unsupported.what);
    }
  }

  /// The result of one of the few calls that PyTorch's own reader knows.
  Datum built(const Pickled& call, Type& type, int depth) {
    if (is_pickled_tensor(call)) {
      const PickledTensor read = read_pickled_tensor(call, zip_, folder_, path_);
      if (!read.problem.empty()) throw Unsupported{read.problem};
      type = Kind::tensor;
      origins_[read.tensor.tensor()] = {&call, read.requires_grad};
      return read.tensor;
    }
    const bool wraps = call.text.starts_with("torch.jit._pickle.") || call.text == "torch.device";
    const Definition named = wraps ? Definition() : code_.find(call.text);
    if (call.items.empty() || !(wraps || (named && named.derives_from("Enum"))))
      throw Unsupported{"a value made by " + call.text};
    return datum(*call.items[0], type, depth + 1);
  }

  /// Converts `value`, and sets `type` to the one that the value itself shows.
  Datum datum(const Pickled& value, Type& type, int depth) {
    budget_.spend(depth, value.text.size());
    if (value.form == PickledAs::call) return built(value, type, depth);
    if (value.form == PickledAs::none || value.form == PickledAs::number || value.form == PickledAs::string) {
      Datum simple = value.form == PickledAs::none     ? Datum()
                     : value.form == PickledAs::number ? Datum(value.number)
                                                       : Datum(value.text);
      type = simple.kind();
      return simple;
    }
    if (value.form != PickledAs::list && value.form != PickledAs::tuple && value.form != PickledAs::dict)
      throw Unsupported{"a container of objects"};
    std::vector<Datum> items;
    std::vector<Type> types(value.items.size());
    for (const Pickled* item : value.items) items.push_back(datum(*item, types[items.size()], depth + 1));
    if (value.form == PickledAs::tuple) {
      type = Type::tuple_of(std::move(types));
      return Datum::tuple(std::move(items));
    }
    const size_t step = value.form == PickledAs::dict ? 2 : 1;
    for (size_t i = step; i < types.size(); ++i) types[i % step] = unify(types[i % step], types[i]);
    types.resize(step);
    type = value.form == PickledAs::dict ? dict_of(types[0], types[1]) : Type::list_of(types[0]);
    if (value.form == PickledAs::dict) {
      for (size_t i = 0; i < items.size(); i += 2) items[i / 2] = Datum::tuple({items[i], items[i + 1]});
      items.resize(items.size() / 2);
    }
    const auto [list, is_new] = lists_.try_emplace(&value, Datum::list(std::move(items)), members_.size());
    if (!is_new) sharing_.insert({list->second.second, members_.size()});
    return list->second.first;
  }

  /// A parameter that has several names is one member, and so has one gradient. Two parameters that only
  /// share memory are pickled apart, and stay two.
  int add_member(const Datum& value, Role role, Type declared) {
    if (role == Role::parameter) {
      const auto [earlier, is_new] =
          parameters_.emplace(origins_.at(value.tensor()).call, static_cast<int>(members_.size()));
      if (!is_new) {
        members_[earlier->second].aliases.push_back(path_);
        return earlier->second;
      }
    }
    const bool requires_grad = value.is_tensor() && origins_.at(value.tensor()).requires_grad;
    if (value.is_tensor() && role != Role::attribute && declared.is_tensor()) {
      declared.has_dtype = true;
      declared.tensor.dtype = value.tensor()->type().dtype;
    }
    members_.push_back(
        {.name = path_, .role = role, .value = value, .requires_grad = requires_grad, .declared = declared});
    return static_cast<int>(members_.size()) - 1;
  }

  /// For a submodule that is met again, under another name.
  void add_aliases(int object, const std::string& path, int depth) {
    for (const auto& [name, field] : objects_[object].fields) {
      budget_.spend(depth, path.size() + name.size());
      if (field.member >= 0) members_[field.member].aliases.push_back(path + "." + name);
      if (field.object >= 0) add_aliases(field.object, path + "." + name, depth + 1);
    }
  }

  void read_field(Field& field, const Pickled& value, Role role, int depth) {
    if (value.form == PickledAs::instance) {
      const auto [found, is_new] = seen_.emplace(&value, static_cast<int>(objects_.size()));
      field.object = found->second;
      if (!is_new) return add_aliases(field.object, path_, depth);
      objects_.push_back({path_});
      return fill(field.object, value, depth + 1);
    }
    Type shown;
    const Datum made = datum(value, shown, depth);
    if (field.type.kind == Kind::unknown) field.type = shown;
    field.member =
        add_member(made, made.is_tensor() || role == Role::constant ? role : Role::attribute, field.type);
  }

  void add_field(int object, const std::string& name, const Pickled& value, Type type, Role role, int depth) {
    const std::string path = objects_[object].path + (object == root_object ? "" : ".") + name;
    budget_.spend(depth, path.size());
    path_ = path;
    Field field{std::move(type)};
    try {
      read_field(field, value, role, depth);
    } catch (const Unsupported& unsupported) {
      field = {.problem = fmt::format("'{}' is {}, which is not supported", path, unsupported.what)};
    }
    objects_[object].fields[name] = std::move(field);
  }

  void fill(int object, const Pickled& instance, int depth) {
    if (instance.text.starts_with("__torch__.torch.classes."))
      throw Unsupported{"an instance of the C++ class " + instance.text};
    const Definition type = code_.find(instance.text);
    if (!type || type.statement->form != Statement::Form::type)
      fail("the class {} is not in the archive's code", instance.text);
    objects_[object].type_name = instance.text;
    objects_[object].type = type;
    if (type.method("__setstate__"))
      throw Unsupported{fmt::format("a {} that restores itself with __setstate__", type.statement->name)};
    if (!instance.state || instance.state->form != PickledAs::dict) fail("expected a dict of attributes");
    const std::vector<const Pickled*>& items = instance.state->items;
    for (size_t i = 0; i < items.size(); i += 2) {
      const std::string& name = expect(*items[i], PickledAs::string, 0, "an attribute's name").text;
      if (name == "_is_full_backward_hook") continue;
      const Definition declared = type.field(name);
      const Role role = type.lists("__parameters__", name) ? Role::parameter
                        : type.lists("__buffers__", name)  ? Role::buffer
                                                           : Role::attribute;
      add_field(object, name, *items[i + 1], declared ? code_.type(declared.statement->annotation) : Type(),
                role, depth);
    }
    describe_members(objects_[object]);
  }

  void describe_members(const Object& object) {
    const auto [known, is_new] = facts_.try_emplace(object.type_name);
    ClassFacts& facts = known->second;
    if (is_new)
      for (const Statement& method : object.type.statement->body)
        if (method.form == Statement::Form::function && method.name != "__init__" &&
            !method.parameters.empty())
          add_facts(method.body, method.parameters[0].name, facts);
    for (const auto& [name, field] : object.fields) {
      if (field.member < 0) continue;
      Member& member = members_[field.member];
      member.is_assigned |= facts.assigned.contains(name);
      // PyTorch's own load_state_dict does without the count of batches.
      if (member.role == Role::buffer && object.type_name.starts_with("__torch__.torch.nn.modules."))
        if (name == "running_mean" || name == "running_var" || name == "num_batches_tracked")
          member.persistent = name != "num_batches_tracked";
      if (name != "training" || member.value.kind() != Kind::boolean) continue;
      member.is_mode = true;
      if (facts.reads_mode) continue;
      member.always_trains = facts.always_trains;
      member.never_trains = facts.never_trains;
      // Traced attention keeps neither its probability of dropout nor, in evaluation, any op for that.
      if (object.type.statement->name == "MultiheadAttention" && object.fields.contains("out_proj") &&
          !object.fields.contains("dropout"))
        (member.value.number().to_bool() ? member.always_trains : member.never_trains) = true;
    }
  }

  /// A method may assign to an attribute of another object, and that is not followed: the name decides.
  void mark_assigned_from_outside() {
    std::set<std::string> names;
    for (const auto& [type, facts] : facts_)
      names.insert(facts.assigned_elsewhere.begin(), facts.assigned_elsewhere.end());
    for (const Object& object : objects_)
      for (const auto& [name, field] : object.fields)
        if (field.member >= 0 && names.contains(name)) members_[field.member].is_assigned = true;
  }

  void find_parameters(Field& field) const {
    if (field.member < 0 || members_[field.member].value.kind() != Kind::list) return;
    std::vector<int> found;
    for (const Datum& item : members_[field.member].value.items()) {
      if (!item.is_tensor()) return;
      const auto parameter = parameters_.find(origins_.at(item.tensor()).call);
      if (parameter == parameters_.end()) return;
      found.push_back(parameter->second);
    }
    field.parameters = std::move(found);
  }

  struct Origin {
    const Pickled* call;  ///< The same for every mention of one tensor.
    bool requires_grad;
  };

  Zip& zip_;
  Code& code_;
  std::vector<Member>& members_;
  std::vector<Object> objects_;
  std::string folder_;
  std::string path_;  ///< Of the attribute being read.
  PickleBudget budget_;
  std::map<const Pickled*, int> seen_;
  std::map<const Pickled*, std::pair<Datum, size_t>> lists_;  ///< Each with the first member that holds it.
  std::set<size_t> sharing_;  ///< The members that hold a list which is mentioned twice.
  std::map<std::shared_ptr<TensorHandle>, Origin> origins_;
  std::map<const Pickled*, int> parameters_;
  std::map<std::string, ClassFacts> facts_;
};

}  // namespace

std::vector<Object> read_module_tree(Zip& zip, Code& code, std::vector<Member>& members) {
  return TreeReader(zip, code, members).run();
}

}  // namespace braze::detail::torch
