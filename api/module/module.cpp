#include <braze/module.h>

#include <filesystem>

#include "api/module/method.h"
#include "api/module/state.h"
#include "api/module/weights.h"
#include "api/trace/trace.h"
#include "api/trace/traced.h"
#include "formats/files.h"
#include "ir/text/parser.h"

namespace braze {
namespace detail::api {
namespace {

/// The positions of the tensors that have this role.
std::vector<int> tensors_of(const Model& model, Role role) {
  std::vector<int> positions;
  const std::vector<Member>& members = model.archive().members;
  for (int i = 0; i < std::ssize(members); ++i)
    if (members[i].role == role && members[i].value.is_tensor()) positions.push_back(i);
  return positions;
}

std::vector<std::string> tensor_names(const Model& model, Role role) {
  std::vector<std::string> names;
  for (const int member : tensors_of(model, role)) names.push_back(model.archive().members[member].name);
  return names;
}

bool is_trained_tensor(const Member& member) {
  return member.is_trained() && is_floating_tensor(member.value);
}

/// A method that takes the module's parameters as its first argument.
class WithParameters final : public Traced {
 public:
  explicit WithParameters(std::shared_ptr<const ModelMethod> method)
      : Traced(Place()), method_(std::move(method)) {
    method_->read_names();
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
    const std::vector<int> own = tensors_of(method_->model(), Role::parameter);
    const std::vector<Expr> given = Trace::current().items(arguments[0]);
    if (given.size() != own.size())
      fail_at(location, "the module has {} parameters, but got {}", own.size(), given.size());
    ModelMethod::Replacements parameters;
    for (size_t i = 0; i < own.size(); ++i) {
      const Member& member = method_->model().archive().members[own[i]];
      parameters[member.name] = is_trained_tensor(member)
                                    ? given[i]
                                    : Trace::current().record("aten::detach", std::span(given).subspan(i, 1));
    }
    return method_->trace_with({arguments.begin() + 1, arguments.end()}, parameters);
  }

 private:
  std::shared_ptr<const ModelMethod> method_;
};

std::shared_ptr<Model> read_model(const std::string& path, detail::Device& device, const Options& options,
                                  const LoadProgress& progress) {
  const std::string name = display_name(path);
  // A pipe or `progress` may keep this thread waiting, and a fork must not wait with it.
  const bool is_streamed = is_archive_file(path);
  std::string bytes = is_streamed ? "" : read_file(path);
  std::optional<ForkDelay> delay(std::in_place);
  if (is_streamed || is_archive(bytes)) {
    std::unique_ptr<Archive> archive =
        is_streamed ? open_archive(path) : parse_archive(std::move(bytes), name);
    delay.reset();
    return std::make_shared<Model>(std::move(archive), device, options, progress);
  }
  if (!is_saved_graph(bytes))
    return std::make_shared<Model>(GraphState{parse_graph(bytes, name)}, device, options, name, "graph text");
  SavedGraph saved = parse_saved_graph(std::exchange(bytes, {}), name);
  return std::make_shared<Model>(with_loaded_weights(std::move(saved.graph), saved.weights, device), device,
                                 options, name, "saved graph");
}

int tensor_named(const Model& model, const std::string& name) {
  const int member = model.find(name);
  if (!model.peek(member).is_tensor()) fail_at(in_file(model.archive().name), "{} is not a tensor", name);
  return member;
}

int parameter_named(const Model& model, const std::string& name) {
  const int member = tensor_named(model, name);
  if (model.archive().members[member].role != Role::parameter) fail("{} is not a parameter", name);
  return member;
}

Model& checked(const std::shared_ptr<Model>& model) {
  if (!model) fail("this Module was moved from");
  return *model;
}

}  // namespace
}  // namespace detail::api

using detail::Role, detail::api::Access, detail::api::checked, detail::api::ModelMethod,
    detail::api::parameter_named, detail::api::refuse_while_tracing, detail::api::tensor_named;

Function::Function(const Graph& graph, const Options& options) {
  const detail::ForkDelay delay;
  detail::Device& device = detail::api::device_for({});
  callable_ = std::make_shared<ModelMethod>(
      std::make_shared<detail::Model>(with_copied_weights(Access::inner(graph), device), device,
                                      detail::api::checked_options(options)),
      "forward");
}

Module load(const std::string& path, Device device, const Options& options, const LoadProgress& progress) {
  const auto model =
      detail::api::read_model(path, Access::inner(device), detail::api::checked_options(options), progress);
  std::error_code ignored;
  if (path != "-") model->path = std::filesystem::absolute(path, ignored);
  return Access::module(Access::function(std::make_shared<ModelMethod>(model, "forward")), model);
}

std::optional<std::map<std::string, std::string>> load_extra_files(const std::string& path) {
  if (!detail::is_archive_file(path)) return std::nullopt;
  const detail::ForkDelay delay;
  return detail::open_archive(path)->extra_files;
}

std::string Module::format() const { return checked(model_).archive().format; }
std::vector<std::string> Module::parameter_names() const {
  return detail::api::tensor_names(checked(model_), Role::parameter);
}
std::vector<std::string> Module::buffer_names() const {
  return detail::api::tensor_names(checked(model_), Role::buffer);
}
std::vector<std::string> Module::method_names() const { return checked(model_).archive().methods; }
std::map<std::string, std::string> Module::extra_files() const {
  return checked(model_).archive().extra_files;
}

std::vector<MemberInfo> Module::members() const {
  static_assert(static_cast<int>(MemberInfo::Role::constant) == static_cast<int>(Role::constant));
  std::vector<MemberInfo> members;
  for (const detail::Member& member : checked(model_).archive().members)
    members.push_back({member.name, member.aliases, static_cast<MemberInfo::Role>(member.role),
                       detail::api::is_trained_tensor(member), detail::api::to_value(member.value)});
  return members;
}

std::map<std::string, Value> Module::attributes() const {
  std::map<std::string, Value> attributes;
  for (const MemberInfo& member : members())
    if (member.role == MemberInfo::Role::attribute) attributes.emplace(member.name, member.value);
  return attributes;
}

Function Module::method(const std::string& name) const {
  checked(model_).entry(name);  // Its error lists the methods.
  return Access::function(std::make_shared<ModelMethod>(model_, name));
}

Function Module::functional() const {
  checked(model_);
  return Access::function(
      std::make_shared<detail::api::WithParameters>(std::make_shared<ModelMethod>(model_, "forward")));
}

Tensor Module::get(const std::string& name) const {
  return Access::outer(checked(model_).peek(tensor_named(*model_, name)));
}

std::vector<Tensor> Module::parameters() const {
  std::vector<Tensor> tensors;
  for (const int member : detail::api::tensors_of(checked(model_), Role::parameter))
    tensors.push_back(Access::outer(model_->peek(member)));
  return tensors;
}

void Module::set(const std::string& name, const Tensor& value) const {
  refuse_while_tracing("Module::set");
  checked(model_).set(tensor_named(*model_, name), Access::inner(value));
}

void Module::replace(const std::string& name, const Value& value) const {
  refuse_while_tracing("Module::replace");
  checked(model_).replace(model_->find(name), detail::api::to_datum(value));
}

bool Module::requires_grad(const std::string& name) const {
  return detail::api::is_trained_tensor(checked(model_).archive().members[parameter_named(*model_, name)]);
}

void Module::set_requires_grad(const std::string& name, bool requires_grad) const {
  refuse_while_tracing("Module::set_requires_grad");
  const int member = parameter_named(checked(model_), name);
  if (requires_grad && !is_floating_tensor(model_->peek(member)))
    detail::fail("{} is not a floating tensor, so it cannot require a gradient", name);
  model_->set_requires_grad(member, requires_grad);
}

Module Module::train(bool training) const {
  refuse_while_tracing(training ? "Module::train" : "Module::eval");
  checked(model_).train(training);
  return *this;
}

void Module::save_state(FileBatch& batch, const std::string& path) const {
  refuse_while_tracing("Module::save_state");
  if (std::error_code absent; std::filesystem::is_regular_file(path, absent) &&
                              std::filesystem::equivalent(path, checked(model_).path, absent))
    fail_at(detail::in_file(path), "the state would overwrite the model's own file");
  batch.add(path, detail::encode_state(checked(model_).state(), path));
}

void Module::save_state(const std::string& path) const {
  FileBatch batch;
  save_state(batch, path);
  batch.commit();
}

std::vector<std::string> Module::load_state(const std::string& path, const StateOptions& options) const {
  return load_state_shards({path}, options);
}

std::vector<std::string> Module::load_state_shards(const std::vector<std::string>& paths,
                                                   const StateOptions& options) const {
  refuse_while_tracing("Module::load_state");
  return checked(model_).load_state(paths, options.allow_missing);
}

}  // namespace braze
