#include "tools/cli/inputs.h"

#include <braze/testing.h>

#include <algorithm>

#include "tools/cli/text.h"

namespace braze::cli {
namespace {

using Kind = ValueType::Kind;

std::pair<std::string, std::string> split_assignment(const std::string& word, std::string_view option,
                                                     std::string_view example) {
  const size_t start = word.starts_with('%') ? 1 : 0, equals = word.find('=');
  if (equals == std::string::npos || equals == start)
    throw UsageError(
        fmt::format("{} {}: expected a name and a value, as in {} {}", option, word, option, example));
  return {word.substr(start, equals - start), word.substr(equals + 1)};
}

Value parse_value(const std::string& name, const std::string& text, const ValueType& type) try {
  return type.parse(text);
} catch (const Error& error) {
  throw UsageError(fmt::format("--set {}={}: {}", name, text, cause_of(error)));
}

ValueType parse_shape(const std::string& name, const std::string& text) try {
  const size_t bracket = std::min(text.find('['), text.size());
  const std::optional<DType> dtype = bracket == 0 ? DType::f32 : dtype_named(text.substr(0, bracket));
  if (!dtype || bracket == text.size())
    throw error_in({}, "expected a type such as f32[4,4]; the dtypes are {}", joined(dtype_names()));
  Shape sizes;
  for (const Value& size : ValueType::of(Shape{0}).parse(text.substr(bracket)).items())
    sizes.push_back(size.to_int());
  return {*dtype, sizes};
} catch (const Error& error) {
  throw UsageError(fmt::format("--shape {}={}: {}", name, text, cause_of(error)));
}

}  // namespace

bool is_floating(const ValueType& type) { return type.dtype() >= DType::f16; }
bool takes_tensor(const ValueType& type) {
  return type.kind() == Kind::tensor || type.kind() == Kind::unknown;
}

bool is_keyed(const ValueType& type) {
  if (type.kind() != Kind::list || type.elements()[0].kind() != Kind::tuple) return false;
  const std::vector<ValueType> pair = type.elements()[0].elements();
  return pair.size() == 2 && pair[0].kind() == Kind::string;
}

bool is_itemised(const ValueType& type) {
  if (type.kind() != Kind::list) return false;
  const Kind item = type.elements()[0].kind();
  return item != Kind::integer && item != Kind::real && item != Kind::boolean && item != Kind::number;
}

std::optional<MemberInfo> member_named(const std::vector<MemberInfo>& members, const std::string& name) {
  const std::string bare = name.starts_with("self.") ? name.substr(name.find('.') + 1) : name;
  for (const MemberInfo& member : members)
    if (member.name == bare || std::ranges::count(member.aliases, bare) > 0) return member;
  return std::nullopt;
}

TensorEntries load_named_entries(const std::string& path) {
  TensorEntries entries = load_tensor_entries(path);
  if (entries.tensors.contains(""))
    throw error_in(path, "this holds a tensor without a name, as a .npy file does; use .npz or .safetensors");
  return entries;
}

Inputs::Inputs(const Settings& settings, const Module& module, Device device)
    : settings_(settings), device_(device), is_archive_(is_archive(module)) {
  const auto claim = [&](std::pair<std::string, std::string> assignment) {
    if (!named_.insert(assignment.first).second)
      throw UsageError(fmt::format("input '{}' is given twice", assignment.first));
    return assignment;
  };
  std::map<std::string, std::string> files;
  for (const std::string& word : settings.values)
    values_.insert(claim(split_assignment(word, "--set", "n=3")));
  for (const std::string& word : settings.shapes) {
    const auto [name, text] = claim(split_assignment(word, "--shape", "'x=f32[4,4]'"));
    shapes_.emplace(name, parse_shape(name, text));
  }
  for (const std::string& word : settings.input_files)
    files.insert(claim(split_assignment(word, "--input", "x=x.npy")));
  if (is_archive_ && !named_.empty()) set_members(module, files);
  if (!settings.inputs.empty()) given_ = load_named_entries(settings.inputs);
  for (const auto& [name, path] : files)
    if (named_.contains(name)) given_.tensors.insert_or_assign(name, load_tensor(path, name, {}));
}

void Inputs::set_members(const Module& module, const std::map<std::string, std::string>& files) {
  const std::vector<MemberInfo> members = module.members();
  const std::vector<std::string> arguments = module.method(settings_.method).input_names();
  // A module's mode reaches all below it, so inner ones come last.
  std::multimap<ptrdiff_t, std::string> by_depth;
  for (const std::string& name : named_)
    by_depth.emplace(std::ranges::count(name, '.') - name.starts_with("self."), name);
  for (const auto& [depth, name] : by_depth) {
    const std::optional<MemberInfo> member = member_named(members, name);
    if (!member || std::ranges::count(arguments, name) > 0) continue;
    if (shapes_.contains(name))
      throw UsageError(
          fmt::format("--shape {}: this is part of the model; --input and --state replace it", name));
    const bool is_none = member->value.kind() == Value::Kind::none;
    const Value value =
        files.contains(name)
            ? Value(load_tensor(files.at(name), member->name, {}))
            : parse_value(name, values_.at(name), is_none ? ValueType() : ValueType::of(member->value));
    if (value.kind() == Value::Kind::tensor && member->value.kind() == Value::Kind::tensor &&
        member->role != MemberInfo::Role::attribute)
      module.set(member->name, value);
    else
      module.replace(member->name, value);
    named_.erase(name);
    values_.erase(name);
  }
}

/// Notes which inputs are given under their full names, and refuses an option that names none.
std::vector<InputInfo> Inputs::spelled_inputs(const Graph& graph) {
  std::vector<InputInfo> inputs = graph.inputs();
  std::vector<std::string> names;
  std::set<std::string> sequences;
  spellings_.clear();
  for (const InputInfo& input : inputs) {
    const bool is_full =
        input.full_name != input.name && is_given(input.full_name) && !(is_archive_ && input.weight);
    if (is_full) spellings_.emplace(input.name, input.full_name);
    names.push_back(is_full ? input.full_name : input.name);
    if (!input.type.elements().empty()) sequences.insert(names.back());
  }
  for (const std::string& name : named_)
    if (std::ranges::count(names, name) == 0 && !sequences.contains(name.substr(0, name.find('.'))) &&
        !name.starts_with("cotangent."))
      throw UsageError(fmt::format("the graph has no input '{}'; its inputs are: {}", name, joined(names)));
  return inputs;
}

std::string Inputs::spelling(const std::string& name) const {
  const auto found = spellings_.find(name);
  return found == spellings_.end() ? name : found->second;
}

Arguments Inputs::bind(const Graph& graph, const std::map<std::string, Value>& defaults, Need need) {
  need_ = need;
  Arguments arguments;
  for (const InputInfo& input : spelled_inputs(graph)) {
    if (keeps_weight(input)) continue;
    const Value value = placed(value_for(graph, input, defaults));
    if (input.weight)
      arguments.weights.emplace(input.name, value);
    else if (input.type.kind() != Kind::opaque)
      arguments.values.push_back(value);
  }
  return arguments;
}

std::vector<std::optional<Value>> Inputs::known(const Graph& graph,
                                                const std::map<std::string, Value>& defaults) {
  std::vector<std::optional<Value>> known;
  for (const InputInfo& input : spelled_inputs(graph)) {
    const bool has_option = is_given(spelling(input.name));
    known.push_back(input.weight);
    if (keeps_weight(input) ||
        (input.type.kind() == Kind::real && !has_option && !defaults.contains(input.name)))
      continue;
    try {
      known.back() = value_for(graph, input, defaults);
    } catch (const Error&) {
      if (has_option) throw;
    }
  }
  return known;
}

Graph Inputs::annotated(const Graph& graph) {
  std::map<std::string, ValueType> types;
  for (const InputInfo& input : spelled_inputs(graph)) {
    const std::string name = spelling(input.name);
    if (!takes_tensor(input.type) || (is_archive_ && input.weight)) continue;
    const Value given =
        given_.tensors.contains(name) ? Value(given_.tensors.at(name)) : input.weight.value_or(Value());
    if (shapes_.contains(name))
      types.emplace(input.name, shapes_.at(name));
    else if (given.kind() == Value::Kind::tensor && input.type.kind() == Kind::tensor)
      types.emplace(input.name, ValueType(given.tensor().dtype(), given.tensor().sizes()));
  }
  return graph.with_input_types(types);
}

/// What follows `name.` in the names that are given, in order.
std::set<std::string> Inputs::given_below(const std::string& name) const {
  std::set<std::string> rests;
  const auto note = [&](const std::string& other) {
    if (other.starts_with(name + ".")) rests.insert(other.substr(name.size() + 1));
  };
  for (const std::string& other : named_) note(other);
  for (const auto& entry : given_.tensors) note(entry.first);
  return rests;
}

Value Inputs::value_for(const Graph& graph, const InputInfo& input,
                        const std::map<std::string, Value>& defaults) {
  const std::string name = spelling(input.name);
  if (defaults.contains(name) && !is_given(name) && given_below(name).empty()) return defaults.at(name);
  std::string problem;
  try {
    if (const std::optional<Value> value = find(name, input.type)) return *value;
    if (!input.is_used) return {};
    problem = "has no value: " + advice(name, input.type);
  } catch (const Error& error) {
    problem = cause_of(error);
  }
  throw graph.input_error(input.name, fmt::format("input %{} {}", input.full_name, problem));
}

std::string Inputs::advice(const std::string& name, const ValueType& type) const {
  if (type.kind() == Kind::opaque)
    return fmt::format(
        "text does not hold the contents of a {}; freeze the module (torch.jit.freeze) before "
        "printing its graph, or pass its parameters as inputs",
        type.text());
  const bool nested = type.kind() == Kind::tuple || is_itemised(type);
  const std::string first = is_keyed(type) ? name + ".KEY" : nested ? name + ".0" : name;
  if (const auto foreign = given_.unsupported.find(first); foreign != given_.unsupported.end())
    return "its entry " + foreign->second;
  if (!settings_.inputs.empty()) {
    std::vector<std::string> present;
    for (const auto& entry : given_.tensors) present.push_back(entry.first);
    return fmt::format("{} has no tensor '{}' (it has: {})", display_name(settings_.inputs), first,
                       joined(present, 12));
  }
  if (!nested && !takes_tensor(type)) return fmt::format("give it with --set {}=VALUE", name);
  return fmt::format(
      "its annotation gives no dtype and sizes; use --shape '{0}=f32[4,4]', --input {0}=FILE.npy or "
      "--inputs FILE",
      first);
}

std::optional<Value> Inputs::find(const std::string& name, const ValueType& type) {
  if (values_.contains(name)) return parse_value(name, values_.at(name), type);
  if (type.kind() == Kind::optional) return find(name, type.elements()[0]).value_or(Value());
  if (const auto shape = shapes_.find(name); shape != shapes_.end()) {
    if (!takes_tensor(type)) throw error_in({}, "is of type {}, so it has no --shape", type.text());
    return make_up(name, shape->second.dtype().value(), shape->second.sizes().value());
  }
  if (given_.tensors.contains(name) && type.kind() != Kind::opaque)
    return type.convert(given_.tensors.at(name));
  if (type.kind() == Kind::none) return Value();
  if (type.kind() == Kind::list || type.kind() == Kind::tuple) return find_items(name, type);
  if (!settings_.inputs.empty()) return std::nullopt;
  if (type.kind() == Kind::real) {
    random_.push_back(name);
    return testing::random_input(name, {}, DType::f64, settings_.seed, true).item();
  }
  const std::optional<DType> dtype = type.dtype();
  const std::optional<Shape> sizes = type.sizes();
  if (!dtype || !sizes || std::ranges::count(*sizes, -1) > 0) return std::nullopt;
  return make_up(name, *dtype, *sizes, need_ == Need::types ? Shape() : type.strides().value_or(Shape()));
}

std::optional<Value> Inputs::find_items(const std::string& name, const ValueType& type) {
  const std::vector<ValueType> elements = type.elements();
  const bool is_list = type.kind() == Kind::list;
  std::vector<Value> items;
  if (is_keyed(type)) {
    for (const std::string& key : given_below(name))
      if (const auto value = find(name + "." + key, elements[0].elements()[1]))
        items.push_back(Value::tuple({key, *value}));
  } else {
    while (is_list || items.size() < elements.size()) {
      const std::string element = fmt::format("{}.{}", name, items.size());
      if (is_list && !is_given(element)) break;
      const std::optional<Value> item = find(element, elements[is_list ? 0 : items.size()]);
      if (!item) return std::nullopt;
      items.push_back(*item);
    }
  }
  if (is_list && items.empty()) return std::nullopt;
  return is_list ? Value(items) : Value::tuple(items);
}

Tensor Inputs::make_up(const std::string& name, DType dtype, const Shape& sizes, const Shape& strides) try {
  random_.push_back(name);
  const bool needs_values =
      need_ >= Need::values || std::ranges::all_of(sizes, [](int64_t size) { return size <= 1; });
  const Tensor elements =
      needs_values ? testing::random_input(name, sizes, dtype, settings_.seed, settings_.positive).to(device_)
                   : Tensor::empty(sizes, dtype, device_);
  if (strides.empty() || strides == elements.strides()) return elements;
  return Tensor::wrap(elements.data(), dtype, sizes, {strides, device_, std::make_shared<Tensor>(elements)});
} catch (const Error& error) {
  throw error_in({}, "cannot be made up: {}", cause_of(error));
}

Value Inputs::placed(const Value& value) const {
  if (value.kind() == Value::Kind::tensor)
    return need_ == Need::sealed ? value.tensor().to(device_).sealed_copy() : value.tensor().to(device_);
  if (value.kind() != Value::Kind::list && value.kind() != Value::Kind::tuple) return value;
  std::vector<Value> items;
  for (const Value& item : value.items()) items.push_back(placed(item));
  return value.kind() == Value::Kind::list ? Value(items) : Value::tuple(items);
}

}  // namespace braze::cli
