#include <braze/module.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "ir/formats/archive.h"
#include "ir/formats/files.h"
#include "ir/formats/safetensors.h"
#include "ir/text/parser.h"
#include "runtime/api/loaded.h"
#include "runtime/api/trace.h"
#include "runtime/api/traced.h"

namespace braze {
namespace detail::api {
namespace {

/// A method that takes the module's parameters as its first argument.
class WithParameters final : public Traced {
 public:
  WithParameters(std::shared_ptr<const MethodCallable> method, std::shared_ptr<const ModuleState> state)
      : Traced(Place()), method_(std::move(method)), state_(std::move(state)) {
    inputs = method_->inputs;
    inputs.insert(inputs.begin(), "parameters");
    outputs = method_->outputs;
    optional_inputs = method_->optional_inputs;
    options = method_->options;
    location = method_->location;
  }

  Expr trace(const std::vector<Expr>& arguments) const override {
    const std::vector<std::string>& names = state_->parameters;
    const std::vector<Expr> given = Trace::current().items(arguments[0]);
    if (given.size() != names.size())
      fail_at(location, "the module has {} parameters, but got {}", names.size(), given.size());
    MethodCallable::Replacements parameters;
    for (size_t i = 0; i < names.size(); ++i) parameters[names[i]] = given[i];
    return method_->trace_with({arguments.begin() + 1, arguments.end()}, parameters);
  }

 private:
  std::shared_ptr<const MethodCallable> method_;
  std::shared_ptr<const ModuleState> state_;
};

/// Stands in for `forward` in a module that has only other methods.
class NoForward final : public Traced {
 public:
  explicit NoForward(std::vector<std::string> methods) : Traced(Place()), methods_(std::move(methods)) {}

  void check_count(size_t) const override { refuse(); }
  Expr trace(const std::vector<Expr>&) const override { refuse(); }

 private:
  [[noreturn]] void refuse() const {
    fail("this module has no forward; call method() with one of [{}]", fmt::join(methods_, ", "));
  }

  std::vector<std::string> methods_;
};

std::shared_ptr<const Callable> forward_of(const ModuleState& state) {
  if (std::ranges::count(state.methods, "forward") > 0) return state.method("forward");
  return std::make_shared<NoForward>(state.methods);
}

std::shared_ptr<const ModuleState> read_module(const std::string& path, detail::Device& device,
                                               const detail::Options& options) {
  if (is_archive_file(path)) return archive_module(path, device, options);
  const std::string bytes = read_file(path), name = display_name(path);
  if (!is_saved_graph(bytes)) return graph_module({parse_graph(bytes, name)}, device, options);
  SavedGraph saved = parse_saved_graph(bytes, name);
  return graph_module({std::move(saved.graph), std::move(saved.weights)}, device, options);
}

std::vector<std::string> tensor_names(const ModuleState& state) {
  std::vector<std::string> names = state.parameters;
  names.insert(names.end(), state.buffers.begin(), state.buffers.end());
  return names;
}

void check_sizes_of(const ModuleState& state, const std::string& name, const TensorType& given,
                    const Location& location) {
  const TensorType type = state.peek(name).tensor()->type();
  if (given.sizes != type.sizes)
    fail_at(location, "{} is {}, and cannot be set to {}", name, to_string(type), to_string(given));
}

const ModuleState& checked(const std::shared_ptr<const ModuleState>& state) {
  if (!state) fail("this Module was moved from");
  return *state;
}

}  // namespace
}  // namespace detail::api

using detail::api::Access, detail::api::check_sizes_of, detail::api::checked, detail::api::tensor_names;

Function::Function(const Graph& graph, const Options& options) {
  detail::Device* device = detail::api::chosen_device();
  callable_ = graph_module(Access::inner(graph), device ? *device : detail::cpu_device(),
                           detail::api::inner_options(options))
                  ->method("forward");
}

Module load(const std::string& path, Device device, const Options& options) {
  auto state = detail::api::read_module(path, Access::inner(device), detail::api::inner_options(options));
  return Access::module(Access::function(detail::api::forward_of(*state)), state);
}

std::vector<std::string> Module::parameter_names() const { return checked(state_).parameters; }
std::vector<std::string> Module::buffer_names() const { return checked(state_).buffers; }
std::vector<std::string> Module::method_names() const { return checked(state_).methods; }
std::map<std::string, Value> Module::attributes() const { return checked(state_).attributes(); }
std::map<std::string, std::string> Module::extra_files() const { return checked(state_).extra_files; }
Tensor Module::get(const std::string& name) const { return Access::outer(checked(state_).get(name)); }
Function Module::method(const std::string& name) const {
  return Access::function(checked(state_).method(name));
}

std::vector<Tensor> Module::parameters() const {
  std::vector<Tensor> tensors;
  for (const std::string& name : checked(state_).parameters) tensors.push_back(get(name));
  return tensors;
}

void Module::set(const std::string& name, const Tensor& value) const {
  check_sizes_of(checked(state_), name, Access::handle(value)->type(), {});
  state_->set(name, value.to(state_->peek(name).tensor()->type().dtype));
}

void Module::save_state(const std::string& path) const {
  detail::NamedTensors tensors;
  for (const std::string& name : tensor_names(checked(state_)))
    tensors.emplace(name, detail::Tensor(state_->peek(name)).to_host());
  for (const auto& [alias, name] : state_->aliases) tensors.emplace(alias, tensors.at(name));
  detail::write_file(path, detail::encode_safetensors(tensors));
}

void Module::load_state(const std::string& path) const {
  const std::vector<std::string> names = tensor_names(checked(state_));
  const detail::Location file = detail::in_file(path);
  const detail::Safetensors saved = detail::load_safetensors(path);
  for (const auto& [name, dtype] : saved.unsupported)
    fail_at(file, "{} has the unsupported dtype {}", name, dtype);
  std::map<std::string, const detail::HostTensor*> found;
  for (const auto& [given, tensor] : saved.tensors) {
    const std::string& name = state_->aliases.contains(given) ? state_->aliases.at(given) : given;
    if (std::ranges::find(names, name) == names.end())
      fail_at(file, "the module has no parameter or buffer {}", given);
    check_sizes_of(*state_, name, tensor.type(), file);
    if (found.contains(name) && !found[name]->identical(tensor))
      fail_at(file, "{} is tied to another entry of other values", given);
    found[name] = &tensor;
  }
  for (const std::string& name : names)
    if (!found.contains(name)) fail_at(file, "there is no entry for {}", name);
  for (const auto& [name, host] : found) set(name, Tensor::wrap(host->data(), host->dtype(), host->sizes()));
}

Function Module::functional() const {
  return Access::function(
      std::make_shared<detail::api::WithParameters>(checked(state_).method("forward"), state_));
}

}  // namespace braze
