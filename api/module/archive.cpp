// A Module on one of PyTorch's archives.

#include <algorithm>

#include "api/module/loaded.h"
#include "api/module/model.h"
#include "api/module/weights.h"
#include "api/trace/trace.h"

namespace braze::detail::api {
namespace {

/// Whether both are the same tensors, numbers and strings.
bool is_same(const Datum& a, const Datum& b) {
  if (a.kind() != b.kind()) return false;
  if (a.is_sequence()) return std::ranges::equal(a.items(), b.items(), is_same);
  if (a.is_tensor()) return a.tensor() == b.tensor();
  return a.is_number() ? a.number().identical(b.number()) : a.is_none() || a.string() == b.string();
}

class ArchiveMethod final : public MethodCallable {
 public:
  ArchiveMethod(std::shared_ptr<Model> model, std::string name, const detail::Options& chosen)
      : model_(std::move(model)), name_(std::move(name)) {
    const ForkDelay delay;
    const auto entry = model_->entry(name_);
    const Method& method = entry->method;
    for (size_t i = 0; i < method.argument_count(); ++i) {
      inputs.push_back(argument_name(*method.graph->input(i)));
      optional_inputs = method.defaults[i] ? optional_inputs + 1 : 0;
    }
    outputs = output_names(*method.graph, method.result_count());
    options = chosen;
    location = in_file(model_->archive().name);
  }

  std::optional<Value> default_for(size_t position) const override {
    const std::optional<Datum> value = model_->entry(name_)->method.defaults.at(position);
    return value ? std::optional(to_value(*value)) : std::nullopt;
  }

  std::shared_ptr<const Binding> bind(Arguments& arguments) const override {
    const auto entry = model_->entry(name_);
    arguments.data = model_->with_state(*entry, arguments.nested());
    return std::make_shared<Binding>(Binding{{entry, &entry->function}});
  }

  std::vector<Datum> run(const Binding&, const std::vector<Datum>& arguments,
                         detail::Device& device) const override {
    const auto entry = model_->entry(name_);
    return model_->finish(*entry, arguments, entry->function.call(arguments, device), {});
  }

  void run_into(const Binding& binding, const std::vector<Datum>& arguments, std::span<const Datum> outputs,
                detail::Device& device) const override {
    if (model_->entry(name_)->method.assigns.empty())
      return Callable::run_into(binding, arguments, outputs, device);
    fail_at(location, "{} assigns to the module's attributes, so it cannot be given its outputs", name_);
  }

  Expr trace_with(const std::vector<Expr>& arguments, const Replacements& parameters) const override {
    Trace& trace = Trace::current();
    const auto entry = model_->entry(name_);
    const Method& method = stateless(entry->method, "called inside jit or grad");
    std::vector<Expr> all = arguments;
    while (all.size() < method.argument_count()) all.push_back(trace.constant(*method.defaults[all.size()]));
    std::vector<Datum> held;
    for (const int member : method.reads) {
      const Member& described = model_->archive().members[member];
      const std::string& name = described.name;
      const Datum& value = model_->peek(member);
      held.push_back(unflatten({value}, flatten({value}))[0]);
      all.push_back(parameters.contains(name) ? parameters.at(name)
                    : value.is_tensor()       ? trace.capture_member(value, name, described.is_trained())
                                              : trace.constant(value));
    }
    // Another method may replace what this one read.
    trace.require([model = model_, name = name_, entry, held = std::move(held)] {
      const auto is_held = [&](int member, const Datum& value) {
        return is_same(model->peek(member), value);
      };
      return model->entry(name) == entry && std::ranges::equal(entry->method.reads, held, is_held);
    });
    return inline_graph(*method.graph, all, method.argument_count(), method.has_default_dtype);
  }

  GraphState graph(Arguments&) const override {
    const auto entry = model_->entry(name_);
    const Method& method = stateless(entry->method, "written as a graph");
    std::unique_ptr<detail::Graph> graph = copy_graph(*method.graph);
    std::map<std::string, detail::Tensor> weights;
    std::set<std::string> untrained;
    for (size_t i = 0; i < method.reads.size(); ++i) {
      const Datum& value = model_->peek(method.reads[i]);
      SsaValue* input = graph->input(method.argument_count() + i);
      if (!value.is_tensor()) continue;
      // A weight is bound by name, and a name loses a numeric suffix such as `.0`.
      if (const size_t stem = argument_name(*input).size(); stem < input->name.size())
        input->name[stem] = '_';
      weights.emplace(input->name, detail::Tensor(value));
      if (!model_->archive().members[method.reads[i]].is_trained()) untrained.insert(input->name);
    }
    return {std::move(graph), store_weights(weights, std::move(untrained))};
  }

  std::optional<Datum> member(const std::string& name) const override {
    for (const Member& member : model_->archive().members)
      if (member.name == name || std::ranges::count(member.aliases, name) > 0) {
        const Datum& value = model_->peek(model_->find(name));
        return value.is_tensor() ? std::optional(value) : std::nullopt;
      }
    return std::nullopt;
  }

 private:
  const Method& stateless(const Method& method, std::string_view use) const {
    if (!method.assigns.empty())
      fail_at(location, "{} assigns to {}, so it cannot be {}", name_,
              model_->archive().members[method.assigns[0]].name, use);
    return method;
  }

  std::shared_ptr<Model> model_;
  std::string name_;
};

class ArchiveModule final : public ModuleState {
 public:
  ArchiveModule(const std::string& path, detail::Device& device, const detail::Options& options)
      : model_(std::make_shared<Model>(open_archive(path), device, options)), options_(options) {
    for (const Member& member : model_->archive().members) {
      if ((member.role != Role::parameter && member.role != Role::buffer) || !member.value.is_tensor())
        continue;
      (member.role == Role::parameter ? parameters : buffers).push_back(member.name);
      if (member.role == Role::parameter && !member.requires_grad) frozen.insert(member.name);
      for (const std::string& alias : member.aliases) aliases.emplace(alias, member.name);
    }
    methods = model_->archive().methods;
    extra_files = model_->archive().extra_files;
  }

  Datum get(const std::string& name) const override { return model_->get(find_tensor(name)); }
  Datum peek(const std::string& name) const override { return model_->peek(find_tensor(name)); }
  void set(const std::string& name, const Tensor& value) const override {
    model_->set(find_tensor(name), Access::handle(value));
  }
  std::shared_ptr<const MethodCallable> method(const std::string& name) const override {
    return std::make_shared<ArchiveMethod>(model_, name, options_);
  }

  std::map<std::string, Value> attributes() const override {
    std::map<std::string, Value> found;
    const std::vector<Member>& members = model_->archive().members;
    for (int i = 0; i < std::ssize(members); ++i)
      if (members[i].role == Role::attribute) found.emplace(members[i].name, to_value(model_->get(i)));
    return found;
  }

  NamedTensors state() const override { return model_->state(); }
  std::vector<std::string> load_state(const std::vector<std::string>& paths,
                                      bool allow_missing) const override {
    return model_->load_state(paths, allow_missing);
  }
  void train(bool training) const override { model_->train(training); }
  void set_requires_grad(const std::string& name, bool requires_grad) const override {
    model_->set_requires_grad(model_->find(name), requires_grad);
    ModuleState::set_requires_grad(name, requires_grad);
  }

 private:
  int find_tensor(const std::string& name) const {
    const int member = model_->find(name);
    if (!model_->peek(member).is_tensor())
      fail_at(in_file(model_->archive().name), "{} is not a tensor", name);
    return member;
  }

  std::shared_ptr<Model> model_;
  detail::Options options_;
};

}  // namespace

std::shared_ptr<ModuleState> archive_module(const std::string& path, detail::Device& device,
                                            const detail::Options& options) {
  return std::make_shared<ArchiveModule>(path, device, options);
}

}  // namespace braze::detail::api
