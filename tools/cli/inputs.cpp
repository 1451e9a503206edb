#include "tools/cli/inputs.h"

#include <algorithm>

#include "api/module/weights.h"
#include "formats/files.h"
#include "ir/base/philox.h"
#include "ir/text/literal.h"
#include "ir/text/tokens.h"
#include "tools/cli/text.h"

namespace braze::detail::cli {
namespace {

std::pair<std::string, std::string> split_assignment(const std::string& word, std::string_view option,
                                                     std::string_view example) {
  const size_t start = word.starts_with('%') ? 1 : 0, equals = word.find('=');
  if (equals == std::string::npos || equals == start)
    throw UsageError(
        fmt::format("{} {}: expected a name and a value, as in {} {}", option, word, option, example));
  return {word.substr(start, equals - start), word.substr(equals + 1)};
}

/// Reads all of `text`, the value of an option, with `parse`.
template <class Parse>
auto parse_option(std::string_view option, const std::string& name, const std::string& text, Parse parse) {
  try {
    Scanner scanner(std::make_shared<Source>(Source{{}, text}), 0);
    auto value = parse(scanner);
    if (scanner.peek() != '\0') scanner.unexpected("nothing more");
    return value;
  } catch (const Error& error) {
    throw UsageError(fmt::format("{} {}={}: {}", option, name, text, error.message()));
  }
}

TensorType parse_shape(Scanner& scanner) {
  const std::string_view name = scanner.word();
  const auto dtype = name.empty() ? DType::f32 : dtype_from_short_name(name);
  if (!dtype) {
    std::vector<std::string> known;
    for (const DType each : all_dtypes) known.emplace_back(short_name(each));
    fail("expected a type such as f32[4,4]; the dtypes are {}", joined(known));
  }
  Shape sizes;
  scanner.expect("[");
  scanner.items("]", [&] { sizes.push_back(parse_number(scanner, DType::i64).to_int()); });
  check_sizes(sizes);
  return TensorType::contiguous(*dtype, sizes);
}

Datum to_datum(const Literal& literal) {
  std::vector<Datum> items;
  for (const Literal& item : literal.items) items.push_back(to_datum(item));
  if (literal.is_sequence())
    return literal.type.kind == Kind::list ? Datum::list(items) : Datum::tuple(items);
  if (!literal.value) return {};
  if (const auto* number = std::get_if<Scalar>(&*literal.value)) return *number;
  if (const auto* text = std::get_if<std::string>(&*literal.value)) return *text;
  if (const auto* integers = std::get_if<Shape>(&*literal.value)) return Datum::ints(*integers);
  if (const auto* tensor = std::get_if<HostTensor>(&*literal.value)) return Tensor::from_host(*tensor);
  const auto* reals = std::get_if<std::vector<double>>(&*literal.value);
  if (!reals) fail("this is not a value");
  for (const double real : *reals) items.emplace_back(Scalar(real));
  return Datum::list(items);
}

Scalar number_of_kind(Scalar value, Kind kind) {
  if (kind == Kind::number) return value;
  const Scalar cast = value.to(kind == Kind::real      ? DType::f64
                               : kind == Kind::integer ? DType::i64
                                                       : DType::boolean);
  if (kind != Kind::real && cast.to_double() != value.to_double())
    fail("is of type {}, but was given {}", to_string(Type(kind)), to_string(value));
  return cast;
}

/// A file's tensor as an argument of `type`: itself, a number, or a list of numbers.
Datum from_file(const HostTensor& tensor, const Type& type) {
  if (type.is_tensor() || type.kind == Kind::unknown) return Tensor::from_host(tensor);
  if (type.is_number() && tensor.type().numel() == 1) return number_of_kind(tensor.get(0), type.kind);
  if (type.kind != Kind::list || !type.elements[0].is_number() || tensor.type().rank() != 1)
    fail("is of type {}, but was given a tensor {}", to_string(type), to_string(tensor.type()));
  std::vector<Datum> items;
  for (int64_t i = 0; i < tensor.type().numel(); ++i)
    items.emplace_back(number_of_kind(tensor.get(i), type.elements[0].kind));
  return Datum::list(items);
}

void append_names(const Datum& datum, const std::string& name, std::vector<std::string>& names) {
  if (!datum.is_sequence()) return names.push_back(name);
  const bool keyed = is_keyed(datum.type());
  for (size_t i = 0; i < datum.items().size(); ++i) {
    const Datum& item = datum.items()[i];
    if (keyed) names.emplace_back();
    append_names(keyed ? item.items()[1] : item,
                 fmt::format("{}.{}", name, keyed ? item.items()[0].string() : std::to_string(i)), names);
  }
}

}  // namespace

Datum parse_value(const std::string& name, const std::string& text, const Type& type) {
  if ((type.kind == Kind::string || type.kind == Kind::device) && !text.starts_with('"')) return text;
  return parse_option("--set", name, text, [&](Scanner& scanner) -> Datum {
    if (type.kind == Kind::boolean && scanner.accept("true")) return Scalar(true);
    if (type.kind == Kind::boolean && scanner.accept("false")) return Scalar(false);
    if (!type.is_tensor() || scanner.peek() == '{') return to_datum(parse_literal(scanner, type));
    const DType dtype = type.has_dtype ? type.tensor.dtype : spelled_dtype(text);
    return Tensor::from_host(HostTensor::of(parse_number(scanner, dtype), dtype));
  });
}

bool is_keyed(const Type& type) {
  if (type.kind != Kind::list) return false;
  const Type& pair = type.elements[0];
  return pair.kind == Kind::tuple && pair.elements.size() == 2 && pair.elements[0].kind == Kind::string;
}

class Inputs::Binder {
 public:
  Binder(const Inputs& inputs, Need need) : inputs_(inputs), settings_(inputs.settings_), need_(need) {}

  /// The name that each input reads.
  std::vector<std::string> claim_names(const Graph& graph) {
    std::vector<std::string> names;
    for (const SsaValue* input : graph.inputs()) {
      // `%x.1` reads `x`, unless it is given under its whole name or another input has taken that.
      const std::string stem = argument_name(*input);
      const bool is_member = inputs_.file_.members.contains(stem) && !asked_.contains(stem);
      names.push_back((is_given(input->name) && !is_member) || asked_.contains(stem) ? input->name : stem);
      asked_.insert(names.back());
    }
    check_options(graph, names);
    return names;
  }

  Arguments bind(const Graph& graph) && {
    const std::vector<std::string> names = claim_names(graph);
    for (size_t i = 0; i < names.size(); ++i) {
      arguments_.data.push_back(bind(*graph.input(i), names[i]));
      append_names(arguments_.data.back(), names[i], arguments_.names);
    }
    return std::move(arguments_);
  }

  std::vector<std::optional<Datum>> bind_known(const Graph& graph) && {
    const std::vector<std::string> names = claim_names(graph);
    std::vector<std::optional<Datum>> known(names.size());
    for (size_t i = 0; i < names.size(); ++i) {
      const SsaValue& input = *graph.input(i);
      const bool is_open = input.type.kind == Kind::real && !inputs_.file_.defaults.contains(names[i]) &&
                           !inputs_.file_.members.contains(names[i]);
      try {
        if (!is_open || is_given(names[i])) known[i] = bind(input, names[i]);
      } catch (const Error&) {
        if (is_given(names[i])) throw;
      }
    }
    return known;
  }

 private:
  bool is_given(const std::string& name) const {
    return inputs_.named_.contains(name) || inputs_.given_.tensors.contains(name);
  }

  /// What follows `name.` in the names that are given, in order.
  std::set<std::string> given_below(const std::string& name) const {
    std::set<std::string> rests;
    const auto note = [&](const std::string& other) {
      if (other.starts_with(name + ".")) rests.insert(other.substr(name.size() + 1));
    };
    for (const std::string& other : inputs_.named_) note(other);
    for (const auto& entry : inputs_.given_.tensors) note(entry.first);
    return rests;
  }

  void check_options(const Graph& graph, const std::vector<std::string>& names) const {
    std::set<std::string> sequences;
    for (size_t i = 0; i < names.size(); ++i)
      if (!graph.input(i)->type.elements.empty()) sequences.insert(names[i]);
    for (const std::string& name : inputs_.named_)
      if (!asked_.contains(name) && !sequences.contains(name.substr(0, name.find('.'))) &&
          !name.starts_with("cotangent.") && !inputs_.file_.changed.contains(name))
        throw UsageError(fmt::format("the graph has no input '{}'; its inputs are: {}", name, joined(names)));
  }

  Datum bind(const SsaValue& input, const std::string& name) {
    const GraphFile& file = inputs_.file_;
    if (const auto member = file.members.find(name); member != file.members.end())
      return file.model->peek(member->second);
    if (file.defaults.contains(name) && !is_given(name) && given_below(name).empty())
      return file.defaults.at(name);
    try {
      if (auto datum = find(name, input.type)) return *datum;
      if (input.uses().empty()) return {};
      fail("has no value: {}", advice(name, input.type));
    } catch (const Error& error) {
      if (error.located()) throw;
      fail_at(location_of(input), "input %{} {}", input.name, error.message());
    }
  }

  std::string advice(const std::string& name, const Type& type) const {
    if (type.kind == Kind::opaque)
      return fmt::format(
          "text does not hold the contents of a {}; freeze the module (torch.jit.freeze) before "
          "printing its graph, or pass its parameters as inputs",
          type.name);
    const bool nested =
        type.kind == Kind::tuple || (type.kind == Kind::list && !type.elements[0].is_number());
    const std::string first = is_keyed(type) ? name + ".KEY" : nested ? name + ".0" : name;
    if (const auto foreign = inputs_.given_.unsupported.find(first);
        foreign != inputs_.given_.unsupported.end())
      return "its entry " + foreign->second;
    if (!settings_.inputs.empty()) {
      std::vector<std::string> present;
      for (const auto& entry : inputs_.given_.tensors) present.push_back(entry.first);
      return fmt::format("{} has no tensor '{}' (it has: {})", display_name(settings_.inputs), first,
                         joined(present, 12));
    }
    if (!nested && !type.is_tensor() && type.kind != Kind::unknown)
      return fmt::format("give it with --set {}=VALUE", name);
    return fmt::format(
        "its annotation gives no dtype and sizes; use --shape '{0}=f32[4,4]', --input {0}=FILE.npy or "
        "--inputs FILE",
        first);
  }

  std::optional<Datum> find(const std::string& name, const Type& type) {
    if (type.kind == Kind::optional) {
      const auto value = inputs_.values_.find(name);
      if (value != inputs_.values_.end() && value->second == "None") return Datum();
      return find(name, type.elements[0]).value_or(Datum());
    }
    if (const auto value = inputs_.values_.find(name); value != inputs_.values_.end())
      return parse_value(name, value->second, type);
    if (const auto shape = inputs_.shapes_.find(name); shape != inputs_.shapes_.end()) {
      if (!type.is_tensor() && type.kind != Kind::unknown)
        fail("is of type {}, so it has no --shape", to_string(type));
      return make_up(name, shape->second);
    }
    if (const auto view = inputs_.views_.find(name);
        view != inputs_.views_.end() && (type.is_tensor() || type.kind == Kind::unknown))
      return view->second;
    if (const auto tensor = inputs_.tensor(name); tensor && type.kind != Kind::opaque)
      return from_file(*tensor, type);
    if (type.kind == Kind::none) return Datum();
    if (is_keyed(type)) return find_entries(name, type.elements[0].elements[1]);
    if (type.kind == Kind::list || type.kind == Kind::tuple) return find_elements(name, type);
    if (!settings_.inputs.empty()) return std::nullopt;
    if (type.kind == Kind::real) {
      arguments_.random.push_back(name);
      return random_tensor({DType::f64}, settings_.seed, name, true).get(0);
    }
    if (!type.is_complete()) return std::nullopt;
    const TensorType& traced = type.tensor;
    const bool as_traced = need_ != Need::types && type.has_strides && is_dense(traced.sizes, traced.strides);
    return make_up(name, as_traced ? traced : TensorType::contiguous(traced.dtype, traced.sizes));
  }

  std::optional<Datum> find_elements(const std::string& name, const Type& type) {
    const bool is_list = type.kind == Kind::list;
    std::vector<Datum> items;
    while (is_list || items.size() < type.elements.size()) {
      const std::string element = fmt::format("{}.{}", name, items.size());
      if (is_list && !is_given(element)) break;
      const auto item = find(element, type.elements[is_list ? 0 : items.size()]);
      if (!item) return std::nullopt;
      items.push_back(*item);
    }
    if (is_list && items.empty()) return std::nullopt;
    return is_list ? Datum::list(items) : Datum::tuple(items);
  }

  std::optional<Datum> find_entries(const std::string& name, const Type& type) {
    std::vector<Datum> pairs;
    for (const std::string& key : given_below(name))
      if (const auto value = find(name + "." + key, type)) pairs.push_back(Datum::tuple({key, *value}));
    return pairs.empty() ? std::nullopt : std::optional(Datum::list(pairs));
  }

  Datum make_up(const std::string& name, const TensorType& type) {
    arguments_.random.push_back(name);
    try {
      if (need_ != Need::values && type.numel() > 1) return Tensor::empty(type);
      return Tensor::from_host(random_tensor(type, settings_.seed, name, settings_.positive))
          .view(type.sizes, type.strides);
    } catch (const Error& error) {
      fail("cannot be made up: {}", error.message());
    }
  }

  const Inputs& inputs_;
  const Settings& settings_;
  Need need_;
  std::set<std::string> asked_;
  Arguments arguments_;
};

Inputs::Inputs(const Settings& settings, const GraphFile& file) : settings_(settings), file_(file) {
  const auto claim = [&](const std::string& name) {
    if (!named_.insert(name).second) throw UsageError(fmt::format("input '{}' is given twice", name));
    return name;
  };
  for (const std::string& word : settings.values) {
    const auto [name, text] = split_assignment(word, "--set", "n=3");
    values_[claim(name)] = text;
  }
  for (const std::string& word : settings.shapes) {
    const auto [name, text] = split_assignment(word, "--shape", "'x=f32[4,4]'");
    if (file.members.contains(name))
      throw UsageError(
          fmt::format("--shape {}: this is part of the model; --input and --state replace it", name));
    shapes_[claim(name)] = parse_option("--shape", name, text, parse_shape);
  }
  if (!settings.inputs.empty()) given_ = load_named_tensors(settings.inputs);
  for (const std::string& word : settings.input_files) {
    const auto [name, path] = split_assignment(word, "--input", "x=x.npy");
    given_.tensors.insert_or_assign(claim(name), load_one_tensor(path, name));
  }
  Weights viewed;
  for (const auto& [name, view] : file.weights.views)
    if (!given_.tensors.contains(name)) {
      viewed.emplace(name, file.weights.at(name));
      viewed.views.emplace(name, view);
    }
  views_ = load_weights(viewed);
  given_.tensors.insert(file.weights.begin(), file.weights.end());
}

Arguments Inputs::bind(const Graph& graph, Need need) const { return Binder(*this, need).bind(graph); }

std::vector<std::optional<Datum>> Inputs::bind_known(const Graph& graph) const {
  return Binder(*this, Need::types).bind_known(graph);
}

void Inputs::annotate(Graph& graph) const {
  const std::vector<std::string> names = Binder(*this, Need::types).claim_names(graph);
  for (size_t i = 0; i < names.size(); ++i) {
    Type& type = graph.input(i)->type;
    if ((!type.is_tensor() && type.kind != Kind::unknown) || file_.members.contains(names[i])) continue;
    if (const auto shape = shapes_.find(names[i]); shape != shapes_.end())
      type = shape->second;
    else if (const auto given = tensor(names[i]); given && type.is_tensor())
      type = given->type();
  }
}

std::optional<HostTensor> Inputs::tensor(const std::string& name) const {
  const auto found = given_.tensors.find(name);
  return found == given_.tensors.end() ? std::nullopt : std::optional(found->second);
}

bool Inputs::has_cotangents() const {
  const auto first = given_.tensors.lower_bound("cotangent.");
  return first != given_.tensors.end() && first->first.starts_with("cotangent.");
}

HostTensor random_tensor(const TensorType& type, uint64_t seed, const std::string& name, bool positive) {
  auto key = static_cast<int64_t>(seed);
  for (const unsigned char letter : name) key = philox_bits(key, letter);
  HostTensor tensor(type.dtype, type.sizes);
  for (int64_t i = 0, count = type.numel(); i < count; ++i) {
    const double unit =
        (static_cast<double>(static_cast<uint64_t>(philox_bits(key, i)) >> 12) + 0.5) * 0x1p-52;
    if (is_floating(type.dtype))
      tensor.set(i, positive ? unit : 2 * unit - 1);
    else
      tensor.set(i,
                 type.dtype == DType::boolean ? Scalar(unit < 0.5) : Scalar(1 + static_cast<int>(9 * unit)));
  }
  return tensor;
}

}  // namespace braze::detail::cli
