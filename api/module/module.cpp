#include <braze/module.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>

#include "api/module/loaded.h"
#include "api/module/state.h"
#include "api/trace/trace.h"
#include "api/trace/traced.h"
#include "formats/archive.h"
#include "formats/files.h"
#include "ir/base/locks.h"
#include "ir/text/parser.h"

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

  std::optional<Value> default_for(size_t position) const override {
    return position == 0 ? std::nullopt : method_->default_for(position - 1);
  }

  Expr trace(const std::vector<Expr>& arguments) const override {
    const std::vector<std::string>& names = state_->parameters;
    const std::vector<Expr> given = Trace::current().items(arguments[0]);
    if (given.size() != names.size())
      fail_at(location, "the module has {} parameters, but got {}", names.size(), given.size());
    MethodCallable::Replacements parameters;
    for (size_t i = 0; i < names.size(); ++i)
      parameters[names[i]] = state_->frozen.contains(names[i])
                                 ? Trace::current().record("aten::detach", std::span(given).subspan(i, 1))
                                 : given[i];
    Trace::current().require([state = state_, frozen = state_->frozen] { return state->frozen == frozen; });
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

std::shared_ptr<ModuleState> parse_module(const std::string& bytes, const std::string& name,
                                          detail::Device& device, const detail::Options& options) {
  if (!is_saved_graph(bytes)) return graph_module({parse_graph(bytes, name)}, device, options);
  SavedGraph saved = parse_saved_graph(bytes, name);
  return graph_module({std::move(saved.graph), std::move(saved.weights)}, device, options);
}

/// The first name of the parameter `name`.
const std::string& parameter_named(const ModuleState& state, const std::string& name) {
  state.peek(name);  // Its error suggests a name.
  const auto found =
      std::ranges::find(state.parameters, state.aliases.contains(name) ? state.aliases.at(name) : name);
  if (found == state.parameters.end()) fail("{} is not a parameter", name);
  return *found;
}

const ModuleState& checked(const std::shared_ptr<const ModuleState>& state) {
  if (!state) fail("this Module was moved from");
  return *state;
}

}  // namespace
}  // namespace detail::api

using detail::api::Access, detail::api::checked, detail::api::parameter_named,
    detail::api::refuse_while_tracing;

Function::Function(const Graph& graph, const Options& options) {
  const detail::ForkDelay delay;
  detail::Device* device = detail::api::chosen_device();
  callable_ = graph_module(Access::inner(graph), device ? *device : detail::cpu_device(),
                           detail::api::inner_options(options))
                  ->method("forward");
}

Module load(const std::string& path, Device device, const Options& options) {
  // A pipe may keep this thread waiting, and a fork must not wait with it.
  const bool is_archive = detail::is_archive_file(path);
  const std::string bytes = is_archive ? "" : detail::read_file(path);
  const detail::ForkDelay delay;
  const detail::Options chosen = detail::api::inner_options(options);
  const auto state = is_archive ? detail::api::archive_module(path, Access::inner(device), chosen)
                                : detail::api::parse_module(bytes, detail::display_name(path),
                                                            Access::inner(device), chosen);
  std::error_code ignored;
  if (path != "-") state->file = std::filesystem::absolute(path, ignored);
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
  refuse_while_tracing("Module::set");
  const detail::TensorType type = checked(state_).peek(name).tensor()->type(),
                           given = Access::handle(value)->type();
  if (given.sizes != type.sizes)
    detail::fail("{} is {}, and cannot be set to {}", name, to_string(type), to_string(given));
  state_->set(name, value.to(type.dtype));
}

bool Module::requires_grad(const std::string& name) const {
  return !checked(state_).frozen.contains(parameter_named(*state_, name));
}

void Module::set_requires_grad(const std::string& name, bool requires_grad) const {
  refuse_while_tracing("Module::set_requires_grad");
  const std::string& first = parameter_named(checked(state_), name);
  if (requires_grad && !is_floating_tensor(state_->peek(first)))
    detail::fail("{} is not a floating tensor, so it cannot require a gradient", name);
  state_->set_requires_grad(first, requires_grad);
}

Module Module::train(bool training) const {
  refuse_while_tracing(training ? "Module::train" : "Module::eval");
  checked(state_).train(training);
  return *this;
}

void Module::save_state(const std::string& path) const {
  refuse_while_tracing("Module::save_state");
  using detail::FileIdentity;
  const FileIdentity target = FileIdentity::of(path, true);
  if (!checked(state_).file.empty() && target.is_regular && target.missing.empty() &&
      target == FileIdentity::of(state_->file, false))
    fail_at(detail::in_file(path), "the state would overwrite the model's own file");
  detail::write_file(path, detail::encode_state(state_->state(), path));
}

std::vector<std::string> Module::load_state(const std::string& path, const StateOptions& options) const {
  return load_state_shards({path}, options);
}

std::vector<std::string> Module::load_state_shards(const std::vector<std::string>& paths,
                                                   const StateOptions& options) const {
  refuse_while_tracing("Module::load_state");
  return checked(state_).load_state(paths, options.allow_missing);
}

Function Module::functional() const {
  return Access::function(
      std::make_shared<detail::api::WithParameters>(checked(state_).method("forward"), state_));
}

}  // namespace braze
