#include <braze/function.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <atomic>

#include "api/callable.h"
#include "api/module/weights.h"
#include "api/trace/trace.h"

namespace braze {
namespace detail::api {
namespace {

/// The vectors of one call. A thread uses the same ones again, so that a warm call does not allocate.
struct Buffers {
  Arguments arguments;
  std::vector<Datum> results;
};

/// A destructor that runs as the thread or the program ends may still make calls, after this one's.
class Spare {
 public:
  ~Spare() { is_gone = true; }

  static std::unique_ptr<Buffers> take() {
    return !is_gone && kept() ? std::move(kept()) : std::make_unique<Buffers>();
  }
  static void keep(std::unique_ptr<Buffers> buffers) {
    if (!is_gone) kept() = std::move(buffers);
  }

 private:
  static std::unique_ptr<Buffers>& kept() {
    thread_local Spare spare;
    return spare.buffers_;
  }

  static inline thread_local bool is_gone = false;
  std::unique_ptr<Buffers> buffers_;
};

class Invocation {
 public:
  template <class Range>
  Invocation(const Function& function, const Range& given) : callable_(*Access::inner(function)) {
    if (Trace::is_active())
      fail_at(Trace::current().location(),
              "a Function cannot run while another is traced: give it a braze::Expr, and it is traced too");
    callable_.check_count(given.size());
    for (const auto& argument : given) buffers_->arguments.add(argument);
    buffers_->arguments.count = given.size();
  }
  Invocation(const Invocation&) = delete;
  Invocation& operator=(const Invocation&) = delete;
  ~Invocation() {
    buffers_->arguments.data.clear();
    buffers_->arguments.structure.clear();
    buffers_->results.clear();
    Spare::keep(std::move(buffers_));
  }

  Value run() {
    const Binding& binding = *bind();
    std::vector<Datum> results = callable_.finish(binding, binding.executor->call(data(), device()));
    return to_value(binding.results ? unflatten({*binding.results}, results)[0] : as_one(std::move(results)));
  }

  Tensor run_one() {
    if (!bind()->results) return run();
    if (!binding_->results->is_none())
      fail_at(callable_.location, "this function does not return one tensor, as its C++ type says");
    binding_->executor->call_flat(data(), buffers_->results, device());
    if (!buffers_->results[0].is_tensor())
      fail_at(callable_.location, "this function returns an Expr that was never set");
    return Access::outer(buffers_->results[0]);
  }

  void run_into(std::span<const Tensor> outputs) {
    callable_.require_no_assignment("given its outputs");
    bind(outputs)->executor->call_into(data(), buffers_->results, device());
  }

  void compile() { bind()->executor->compile(data(), device()); }
  void compile_into(std::span<const Tensor> outputs) {
    bind(outputs)->executor->compile_into(data(), buffers_->results, device());
  }

  Graph graph() {
    callable_.require_no_assignment("written as a graph");
    return Access::outer(with_copied_weights(callable_.graph(buffers_->arguments), cpu_device()));
  }

  /// From its first call on, data() is all that the binding's graph takes.
  const std::shared_ptr<const Binding>& bind(std::span<const Tensor> outputs = {}) {
    for (const Tensor& output : outputs) buffers_->results.emplace_back(Access::handle(output));
    if (!binding_) binding_ = callable_.bind(buffers_->arguments);
    return binding_;
  }
  const std::vector<Datum>& data() const { return buffers_->arguments.data; }

 private:
  detail::Device& device() const { return device_for(data(), buffers_->results); }

  std::shared_ptr<const Binding> binding_;
  const Callable& callable_;
  std::unique_ptr<Buffers> buffers_ = Spare::take();
};

}  // namespace

detail::Device& device_for(const std::vector<Datum>& arguments, const std::vector<Datum>& outputs) {
  detail::Device* found = chosen_device();
  const auto note = [&](const Datum& datum) {
    if (!found && datum.is_tensor()) found = &detail::Tensor::device_of(datum);
  };
  walk(arguments, note);
  if (!found) walk(outputs, note);
  return found ? *found : cpu_device();
}

const std::shared_ptr<const Callable>& Access::inner(const Function& function) {
  if (!function.callable_) fail("this Function was moved from");
  function.callable_->read_names();
  return function.callable_;
}

std::shared_ptr<const Binding> bind_values(const Function& function, std::span<const Value> arguments,
                                           std::vector<Datum>& data) {
  Invocation invocation(function, arguments);
  invocation.bind();
  data = invocation.data();
  return invocation.bind();
}

void Arguments::add(const Argument& argument) {
  if (argument.form == Argument::Form::value) return add(*argument.value);
  if (argument.form == Argument::Form::list) structure.push_back(2 * std::ssize(argument.tensors));
  for (const Tensor& tensor : argument.tensors) {
    data.emplace_back(Access::handle(tensor));
    structure.push_back(leaf);
  }
}

void Arguments::add(const Value& value) {
  walk_trees(std::span(&value, 1), [&](const Value& item) {
    const std::vector<Value>* items = items_if_any(item);
    structure.push_back(items ? 2 * std::ssize(*items) + (item.kind() == Value::Kind::tuple) : leaf);
    if (!items) data.push_back(to_datum(item));
    return items;
  });
}

std::vector<Datum> Arguments::nested() const {
  auto code = structure.begin();
  auto next = data.begin();
  const auto take = [&](const auto& self, size_t length) -> std::vector<Datum> {
    std::vector<Datum> items(length);
    for (Datum& item : items) {
      const int64_t form = *code++;
      item = form == leaf ? *next++ : (form % 2 ? Datum::tuple : Datum::list)(self(self, form / 2));
    }
    return items;
  };
  return take(take, count);
}

void Callable::check_count(size_t count) const {
  if (count > inputs.size() || count + optional_inputs < inputs.size())
    fail_at(location, "this function takes {} argument{} ({}), but got {}", inputs.size(),
            inputs.size() == 1 ? "" : "s", fmt::join(inputs, ", "), count);
}

uint64_t new_function_identity() {
  static std::atomic<uint64_t> made = 0;
  return Trace::is_active() ? 0 : ++made;
}

Datum as_one(std::vector<Datum> results) {
  return results.size() == 1 ? std::move(results[0]) : Datum::tuple(std::move(results));
}

}  // namespace detail::api

using detail::api::Access, detail::api::Invocation;

Value Function::run(Arguments arguments) const { return Invocation(*this, arguments).run(); }
Tensor Function::run_one(Arguments arguments) const { return Invocation(*this, arguments).run_one(); }
Value Function::call(std::span<const Value> arguments) const { return Invocation(*this, arguments).run(); }

void Function::run_into(std::span<const Tensor> outputs, Arguments arguments) const {
  Invocation(*this, arguments).run_into(outputs);
}

void Function::call_into(std::span<const Tensor> outputs, std::span<const Value> arguments) const {
  Invocation(*this, arguments).run_into(outputs);
}

void Function::compile_for(std::span<const Value> arguments) const { Invocation(*this, arguments).compile(); }

void Function::compile_for(std::span<const Tensor> outputs, std::span<const Value> arguments) const {
  Invocation(*this, arguments).compile_into(outputs);
}

Graph Function::graph_for(std::span<const Value> arguments) const {
  return Invocation(*this, arguments).graph();
}

Expr Function::trace(const std::vector<Expr>& arguments) const {
  detail::api::Trace& trace = detail::api::Trace::current();
  const detail::api::Callable& callable = *Access::inner(*this);
  return trace.log().make(detail::api::Digest::of("call", callable.identity), arguments, {}, [&] {
    callable.check_count(arguments.size());
    try {
      return callable.trace(arguments);
    } catch (...) {
      // The caller may catch the error and go on, and other arguments might not have raised it.
      for (const detail::SsaValue* input : trace.graph().inputs()) trace.reliance().on_lowering(input);
      throw;
    }
  });
}

std::vector<std::string> Function::input_names() const { return Access::inner(*this)->inputs; }
std::vector<std::string> Function::output_names() const { return Access::inner(*this)->outputs; }

std::map<std::string, Value> Function::call_named(const std::map<std::string, Value>& arguments) const {
  const detail::api::Callable& callable = *Access::inner(*this);
  for (const auto& [name, value] : arguments)
    if (std::ranges::find(callable.inputs, name) == callable.inputs.end())
      detail::fail_at(callable.location, "there is no input {}; the inputs are {}", name,
                      fmt::join(callable.inputs, ", "));
  std::vector<Value> ordered;
  for (const std::string& name : callable.inputs) {
    const auto found = arguments.find(name);
    std::optional<Value> value =
        found != arguments.end() ? std::optional(found->second) : callable.default_for(ordered.size());
    if (!value) detail::fail_at(callable.location, "the input {} is missing", name);
    ordered.push_back(std::move(*value));
  }

  const Value result = call(ordered);
  const bool is_several = result.kind() == Value::Kind::tuple && callable.outputs.size() != 1;
  const std::vector<Value> results = is_several ? result.items() : std::vector<Value>(1, result);
  std::map<std::string, Value> named;
  for (size_t i = 0; i < results.size(); ++i)
    named[i < callable.outputs.size() ? callable.outputs[i] : fmt::format("out{}", i)] = results[i];
  return named;
}

}  // namespace braze
