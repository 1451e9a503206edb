#include "formats/export/graph.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "formats/export/checks.h"
#include "ir/base/limits.h"
#include "ir/base/located.h"
#include "ir/graph/guard.h"

namespace braze::detail::torch {
namespace {

using Scope = std::map<std::string, Term>;

/// JSON has no numbers for these.
double real(const Json& json) {
  if (!json.is_string()) return json.get<double>();
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (text(json) == "NaN") return std::numeric_limits<double>::quiet_NaN();
  if (text(json) != "Infinity" && text(json) != "-Infinity") fail("'{}' is not a number", text(json));
  return text(json) == "Infinity" ? infinity : -infinity;
}

/// The name of the value that an argument refers to; null for a constant.
const std::string* value_name(const Json& argument) {
  const Choice choice(argument);
  if (choice.name == "as_tensor") return &text(choice.value.at("name"));
  if (!choice.name.starts_with("as_sym_") || !choice.value.contains("as_name")) return nullptr;
  return &text(choice.value.at("as_name"));
}

Kind kind_of_value(const std::string& form) {
  if (form == "as_tensor") return Kind::tensor;
  return form == "as_sym_int" ? Kind::integer : form == "as_sym_float" ? Kind::real : Kind::boolean;
}

/// The program knows the kind of each result, where the op table may not.
void declare(Term& result, const std::string& form) {
  if (result.type.kind == Kind::unknown || result.type.kind == Kind::number)
    result.value->type = result.type = kind_of_value(form);
}

class Converter {
 public:
  Converter(const Json& program, const std::vector<Member>& members, const std::string& name)
      : program_(program), module_(program.at("graph_module")), members_(members) {
    listing_->name = name;
    for (size_t i = 0; i < members.size(); ++i) {
      positions_[members[i].name] = static_cast<int>(i);
      for (const std::string& alias : members[i].aliases) positions_[alias] = static_cast<int>(i);
    }
  }

  Method run() && {
    const Json& graph = module_.at("graph");
    const Json& specs = array(module_.at("signature").at("input_specs"));
    if (array(graph.at("inputs")).size() != specs.size())
      fail("the signature does not match the graph's inputs");
    const std::optional<DType> revealed = revealed_default_dtype(graph);
    method_.has_default_dtype = revealed.has_value();
    default_dtype_ = revealed.value_or(DType::f32);
    Scope scope;
    take_arguments(specs, graph, scope);
    for (const Json& spec : specs) take_member(Choice(spec), scope);
    give_results(convert_nodes(graph, scope), scope);
    emitter_.finish();
    method_.graph = graph_;
    return std::move(method_);
  }

 private:
  void list_line(const std::string& line, size_t column = 0) {
    listing_->text += line + "\n";
    emitter_.location = {listing_, ++lines_, static_cast<int>(column) + 1};
  }

  void take_arguments(const Json& specs, const Json& graph, Scope& scope) {
    std::vector<size_t> positions;
    for (size_t i = 0; i < specs.size(); ++i)
      if (specs[i].contains("user_input") || specs[i].contains("constant_input")) positions.push_back(i);
    const ArgumentTree tree(module_);
    const std::vector<std::string> names = tree.flat_names();
    SizeChecks checks(emitter_);
    for (const size_t position : positions) {
      const Json& argument = graph.at("inputs")[position];
      const std::string* const own = value_name(argument);
      const std::string name = names.size() == positions.size() ? names[graph_->input_count()]
                               : own                            ? *own
                                                                : fmt::format("arg{}", graph_->input_count());
      list_line(fmt::format("{} = input()", name));
      SsaValue* input = graph_->add_input({}, name);
      input->declared = std::make_unique<Location>(emitter_.location);
      method_.defaults.emplace_back();
      if (own)
        take_variable(*input, Choice(argument).name, *own, graph, checks);
      else
        take_constant(*input, convert(argument, scope));
      if (own) scope[*own] = input;
    }
    Guards guards(*graph_);
    for (SsaValue* input : graph_->inputs()) guards.on_type(input, input->type);
    checks.check(program_, tree, graph_->inputs());
  }

  void take_variable(SsaValue& input, const std::string& form, const std::string& own, const Json& graph,
                     SizeChecks& checks) {
    const auto check = [&](const Json& size, const auto& value, const std::string& what) {
      if (size.contains("as_expr")) checks.add_size(value(), text(size.at("as_expr").at("expr_str")), what);
    };
    if (form != "as_tensor") {
      input.type = kind_of_value(form);
      if (form == "as_sym_int")
        check(graph.at("sym_int_values").at(own), [&] { return Term(&input); }, input.name);
      return;
    }
    const Json& meta = graph.at("tensor_values").at(own);
    input.type = tensor_type(meta);
    for (int64_t dim = 0; dim < input.tensor().rank(); ++dim)
      check(
          meta.at("sizes")[dim], [&] { return emitter_.op("aten::size", {&input, Scalar(dim)}); },
          fmt::format("size {} of {}", dim, input.name));
  }

  /// Export has put the example's value into the graph, so no other will do.
  void take_constant(SsaValue& input, const Term& example) {
    if (example.form != Term::Form::constant) fail("the argument '{}' is of an unsupported kind", input.name);
    input.type = example.type;
    method_.defaults.back() = example.constant;
    const std::string pattern = input.name + " is {}, but the program was exported for {}";
    const Term message = emitter_.op("aten::format", {Datum(pattern), &input, example});
    emitter_.require(emitter_.op(example.is_none() ? "aten::__is__" : "aten::eq", {&input, example}),
                     message);
  }

  SsaValue* member(const std::string& name) {
    const auto found = positions_.find(name);
    if (found == positions_.end()) fail("the program reads '{}', which the archive does not hold", name);
    SsaValue*& input = member_inputs_[found->second];
    if (!input) {
      input = add_member_input(*graph_, members_[found->second], members_[found->second].value.type());
      method_.reads.push_back(found->second);
    }
    return input;
  }

  void take_member(const Choice& spec, Scope& scope) {
    if (spec.name == "user_input" || spec.name == "constant_input") return;
    if (spec.name != "parameter" && spec.name != "buffer" && spec.name != "tensor_constant")
      fail("an input of the kind '{}' is not supported", spec.name);
    scope[text(spec.value.at("arg").at("name"))] = member(text(spec.value.at(spec.name + "_name")));
  }

  void give_results(const std::vector<Term>& outputs, const Scope& scope) {
    const Json& specs = array(module_.at("signature").at("output_specs"));
    if (specs.size() != outputs.size()) fail("the signature does not match the graph's outputs");
    list_line("return");
    graph_->end().location = emitter_.location;
    std::vector<Term> results;
    std::vector<std::pair<Term, Term>> writes;
    for (size_t i = 0; i < specs.size(); ++i) {
      const Choice spec(specs[i]);
      if (spec.name == "user_input_mutation")
        writes.emplace_back(named(text(spec.value.at("user_input_name")), scope), outputs[i]);
      else if (spec.name == "buffer_mutation" || spec.name == "parameter_mutation")
        writes.emplace_back(member(text(spec.value.at(spec.name.substr(0, spec.name.find('_')) + "_name"))),
                            outputs[i]);
      else if (spec.name == "token")
        fail("an output of the kind 'token' is not supported");
      else
        results.push_back(outputs[i]);
    }
    // One destination's old contents may be another's new ones.
    for (auto& write : writes) write.second = emitter_.op("aten::clone", {write.second});
    for (const auto& [destination, source] : writes) emitter_.op("aten::copy_", {destination, source});
    graph_->add_output(emitter_.place(results.size() == 1 ? results[0] : Term::tuple(results)));
  }

  static const Term& named(const std::string& name, const Scope& scope) {
    const auto found = scope.find(name);
    if (found == scope.end()) fail("'{}' is used before it is defined", name);
    return found->second;
  }

  Term convert(const Json& argument, const Scope& scope) {
    const Choice choice(argument);
    return convert(choice.name, choice.value, scope);
  }

  Term convert(const std::string& form, const Json& value, const Scope& scope) {
    if (form == "as_none") return {};
    if (form == "as_tensor") return named(text(value.at("name")), scope);
    if (form == "as_name") return named(text(value), scope);
    if (form == "as_int") return Scalar(integer(value));
    if (form == "as_float") return Scalar(real(value));
    if (form == "as_bool") return Scalar(value.get<bool>());
    if (form == "as_string") return Datum(text(value));
    if (form == "as_scalar_type") return Scalar(dtype_code(value));
    if (form == "as_device") return Datum(text(value.at("type")));
    if (form == "as_layout" && integer(value) == 7) return Scalar(0);
    if (form == "as_memory_format") {
      // From the schema's order, contiguous, channels last in 2 and 3 dimensions, preserve, to PyTorch's own.
      static const std::map<int64_t, int> formats{{1, 0}, {2, 2}, {3, 3}, {4, 1}};
      if (formats.contains(integer(value))) return Scalar(formats.at(integer(value)));
    }
    if (form == "as_sym_int" || form == "as_sym_float" || form == "as_sym_bool" ||
        form == "as_optional_tensor") {
      const Choice inner(value);
      if (inner.name != "as_optional_tensor" && !inner.name.starts_with("as_sym_"))
        return convert(inner.name, inner.value, scope);
    }
    if (form.ends_with("s") && !form.ends_with("ss") && value.is_array()) {
      std::vector<Term> items;
      for (const Json& item : value) items.push_back(convert(form.substr(0, form.size() - 1), item, scope));
      if (form == "as_optional_tensors")
        return emitter_.list(items, Type::list_of(Type::optional_of(Kind::tensor)));
      return items.empty() && form != "as_tensors" ? emitter_.list({}, Type::list_of(Kind::integer))
                                                   : emitter_.list(items);
    }
    return {Term::Form::unsupported, fmt::format("an argument of the kind '{}' is not supported", form)};
  }

  /// Gives the graph's outputs.
  std::vector<Term> convert_nodes(const Json& graph, Scope& scope) {
    for (const Json& node : array(graph.at("nodes")))
      located_at(emitter_.location, [&] { convert_node(graph, node, scope); });
    std::vector<Term> outputs;
    for (const Json& output : array(graph.at("outputs"))) outputs.push_back(convert(output, scope));
    return outputs;
  }

  void convert_node(const Json& graph, const Json& node, Scope& scope) {
    const std::string& target = text(node.at("target"));
    const Json& inputs = array(node.at("inputs"));
    std::vector<const std::string*> names;
    bool is_list = false;
    for (const Json& output : array(node.at("outputs"))) {
      is_list = output.contains("as_tensors");
      if (!is_list) names.push_back(value_name(output));
      if (is_list)
        for (const Json& item : array(output.at("as_tensors"))) names.push_back(&text(item.at("name")));
    }
    describe(node, target, names);

    std::vector<Term> results;
    if (target.starts_with("torch.ops.higher_order.")) {
      results = higher_order(target.substr(target.rfind('.') + 1), inputs, names.size(), scope);
    } else {
      std::string kind = kind_of(target);
      // A decomposed determinant also gives the factors that PyTorch's gradient needs. They stay undefined.
      if (kind == "aten::_linalg_det") {
        kind = "aten::linalg_det";
        names.resize(1);
      }
      const size_t count = is_list ? 1 : std::max<size_t>(names.size(), 1);
      const std::optional<DType> recorded = chosen_dtype(graph, node);
      emitter_.default_dtype = recorded.value_or(default_dtype_);
      const Term result = emitter_.op(kind, arguments_of(kind, inputs, scope), count);
      emitter_.default_dtype = DType::f32;
      results = is_list || count > 1 ? emitter_.unpack(result, names.size()) : std::vector{result};
      if (recorded && results[0].type.is_tensor()) require_dtype(results[0], *recorded);
    }
    if (results.size() < names.size())
      fail("{} gives {} values, not {}", target, results.size(), names.size());
    for (size_t i = 0; i < names.size(); ++i) {
      if (!names[i]) continue;
      if (results[i].value && results[i].value->name.empty()) results[i].value->name = *names[i];
      if (results[i].value && !is_list && i < node.at("outputs").size())
        declare(results[i], Choice(node.at("outputs")[i]).name);
      scope[*names[i]] = results[i];
    }
  }

  Call arguments_of(const std::string& kind, const Json& inputs, const Scope& scope) {
    constexpr int keyword = 2;
    Call call;
    for (const Json& input : inputs) {
      Term value = convert(input.at("arg"), scope);
      if (!input.contains("kind") || input.at("kind") == keyword)
        call.keywords.emplace_back(text(input.at("name")), std::move(value));
      else
        call.positional.push_back(std::move(value));
    }
    // PyTorch 2.6 names every argument, and does not say which were keywords.
    return inputs.empty() || inputs[0].contains("kind") ? call : call_from_names(kind, call.keywords);
  }

  void require_dtype(const Term& tensor, DType recorded) {
    emitter_.require(
        emitter_.op("aten::eq", {emitter_.op("prim::dtype", {tensor}), Scalar(torch_code(recorded))}),
        Datum(fmt::format(
            "export recorded the dtype {} for this result, but its operands give another. If it was "
            "exported under autocast, put the autocast inside forward and call run_decompositions()",
            text_name(recorded))));
  }

  void describe(const Json& node, const std::string& target, const std::vector<const std::string*>& names) {
    std::string left, right;
    for (const std::string* name : names) left += (left.empty() ? "" : ", ") + (name ? *name : "_");
    for (const Json& input : node.at("inputs")) {
      const std::string* name = value_name(input.at("arg"));
      right += (right.empty() ? "" : ", ") + (name ? *name : "...");
    }
    if (!left.empty()) left += " = ";
    list_line(fmt::format("{}{}({})", left, target, right), left.size());
    emitter_.location.origin = origin_of(node);
  }

  /// `aten::add` for `torch.ops.aten.add.Tensor`. The arguments choose the overload, as they do in text.
  static std::string kind_of(std::string_view target) {
    constexpr std::string_view ops = "torch.ops.";
    if (!target.starts_with(ops)) {
      const std::string_view name = target.substr(target.rfind('.') + 1);
      return size_op(name).empty() ? fmt::format("python::{}", name) : size_op(name);
    }
    target.remove_prefix(ops.size());
    const std::string_view rest = target.substr(target.find('.') + 1);
    const std::string kind =
        fmt::format("{}::{}", target.substr(0, target.find('.')), rest.substr(0, rest.find('.')));
    // Later nodes take the result of an op that changes sizes in place, never its operand.
    return resizing_view(kind).empty() ? kind : resizing_view(kind);
  }

  std::vector<Term> call_graph(const Json& argument, const std::vector<Term>& arguments) {
    const Json& graph = argument.at("as_graph").at("graph");
    if (++depth_ > limits::archive_nesting)
      fail("graphs are nested more than {} deep", limits::archive_nesting);
    if (array(graph.at("inputs")).size() != arguments.size())
      fail("a subgraph takes {} arguments, but got {}", graph.at("inputs").size(), arguments.size());
    Scope scope;
    for (size_t i = 0; i < arguments.size(); ++i)
      if (const std::string* name = value_name(graph.at("inputs")[i])) scope[*name] = arguments[i];
    const Location caller = emitter_.location;
    std::vector<Term> results = convert_nodes(graph, scope);
    emitter_.location = caller;
    --depth_;
    return results;
  }

  std::vector<Term> operands(const Json& argument, const Scope& scope) {
    const Choice choice(argument);
    std::vector<Term> items;
    for (const Json& item : array(choice.value))
      items.push_back(convert(choice.name.substr(0, choice.name.size() - 1), item, scope));
    return items;
  }

  std::vector<Term> higher_order(const std::string& name, const Json& inputs, size_t count,
                                 const Scope& scope) {
    const auto input = [&](size_t i) -> const Json& { return inputs.at(i).at("arg"); };
    const auto call_at = [&](size_t position) {
      std::vector<Term> arguments;
      for (size_t i = position + 1; i < inputs.size(); ++i) arguments.push_back(convert(input(i), scope));
      return call_graph(input(position), arguments);
    };
    if (name == "wrap_with_set_grad_enabled") {
      const bool before = std::exchange(emitter_.tracks_gradients, input(0).at("as_bool").get<bool>());
      std::vector<Term> results = call_at(1);
      emitter_.tracks_gradients = before;
      return results;
    }
    if (name == "wrap_with_autocast") {
      if (input(2).at("as_bool").get<bool>())
        emitter_.refuse(
            "autocast is not supported; call run_decompositions() on the program, which writes out its "
            "casts, before saving it");
      return call_at(4);
    }
    if (name == "cond") {
      const Term condition = convert(input(0), scope);
      const std::vector<Term> given = operands(input(3), scope);
      return emitter_.branch(condition, [&](bool taken) { return call_graph(input(taken ? 1 : 2), given); });
    }
    if (name == "while_loop")
      return loop(input(0), input(1), operands(input(2), scope), operands(input(3), scope));
    const Term results = emitter_.op("higher_order::" + name, {}, std::max<size_t>(count, 1));
    return count > 1 ? results.items : std::vector{results};
  }

  std::vector<Term> loop(const Json& test, const Json& step, std::vector<Term> carried,
                         const std::vector<Term>& fixed) {
    const auto with_fixed = [&](std::vector<Term> terms) {
      terms.insert(terms.end(), fixed.begin(), fixed.end());
      return terms;
    };
    const auto goes_on = [&](const std::vector<Term>& terms) {
      if (++tests_ > limits::archive_nesting * limits::archive_nesting) fail("there are too many loops");
      const std::vector<Term> results = call_graph(test, with_fixed(terms));
      if (results.size() != 1) fail("a loop's condition must be one value");
      return emitter_.op("aten::Bool", {results[0]});
    };
    std::vector<Term> inputs{Scalar(std::numeric_limits<int64_t>::max()), goes_on(carried)};
    inputs.insert(inputs.end(), carried.begin(), carried.end());
    Node& node = *emitter_.node(kinds::loop, inputs);
    Block* const body = emitter_.block = node.add_block();
    body->add_input(Kind::integer);
    for (Term& term : carried)
      term = body->add_input(term.type.kind == Kind::list ? term.type : term.type.kind);
    const std::vector<Term> next = call_graph(step, with_fixed(carried));
    if (next.size() != carried.size())
      fail("a loop takes {} values and gives {}", carried.size(), next.size());
    body->add_output(emitter_.place(goes_on(next)));
    for (const Term& term : next) body->add_output(emitter_.place(term));
    emitter_.block = node.block();
    for (Term& term : carried) term = node.add_output(term.type);
    return carried;
  }

  const Json &program_, &module_;
  const std::vector<Member>& members_;
  std::map<std::string, int> positions_;
  std::map<int, SsaValue*> member_inputs_;
  std::shared_ptr<Source> listing_ = std::make_shared<Source>();
  int lines_ = 0, depth_ = 0, tests_ = 0;
  std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
  Emitter emitter_{*graph_};
  Method method_;
  DType default_dtype_ = DType::f32;  ///< For the nodes whose own results do not show one.
};

}  // namespace

Method convert_program(const Json& program, const std::vector<Member>& members, const std::string& name) {
  return Converter(program, members, name).run();
}

}  // namespace braze::detail::torch
