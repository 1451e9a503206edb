#include "api/module/model.h"

#include <algorithm>
#include <set>
#include <utility>

#include "api/module/state.h"
#include "formats/torchscript/changes.h"
#include "ir/ops/default_dtype.h"
#include "runtime/exec/tensor.h"

namespace braze::detail {
namespace {

template <class Visit>
void for_each_tensor(const Datum& datum, const Visit& visit) {
  if (datum.is_tensor()) visit(datum);
  if (datum.is_sequence())
    for (const Datum& item : datum.items()) for_each_tensor(item, visit);
}

/// `datum` in new lists, with each tensor replaced.
template <class Replace>
Datum map_tensors(const Datum& datum, const Replace& replace) {
  std::vector<Datum> leaves = flatten({datum});
  for (Datum& leaf : leaves)
    if (leaf.is_tensor()) leaf = replace(leaf);
  return unflatten({datum}, leaves)[0];
}

/// Makes tensors of an archive's, which share memory as they did.
class Loader {
 public:
  Loader(const Archive& archive, Device& device, const Model::Progress& progress)
      : archive_(archive), device_(device), progress_(progress) {
    std::set<const Blob*> blobs;
    for (const Member& member : archive.members)
      for_each_tensor(member.value, [&](const Datum& tensor) {
        const Blob* blob = StoredTensor::of(tensor).blob.get();
        if (blobs.insert(blob).second) total_ += blob->bytes;
      });
  }

  Datum load(const Member& member) {
    return map_tensors(member.value, [&](const Datum& datum) -> Datum {
      const StoredTensor& stored = StoredTensor::of(datum);
      auto whole = loaded_.find(stored.blob.get());
      if (whole == loaded_.end()) whole = loaded_.emplace(stored.blob.get(), read(stored)).first;
      if (stored.layout.numel() == 0) return Tensor::empty(stored.layout, device_);
      if (whole->second.dtype() != stored.layout.dtype)
        fail_at(in_file(archive_.name), "tensor '{}' shares its storage with a tensor of another dtype",
                member.name);
      return whole->second.view(stored.layout.sizes, stored.layout.strides, stored.offset);
    });
  }

 private:
  Tensor read(const StoredTensor& stored) {
    const DType dtype = stored.layout.dtype;
    const auto count = static_cast<int64_t>((stored.blob->bytes + size_of(dtype) - 1) / size_of(dtype));
    Tensor whole = Tensor::empty(TensorType::contiguous(dtype, {count}), device_);
    std::string bools;
    stored.blob->read([&](size_t offset, std::string_view piece) {
      if (dtype == DType::boolean) {
        bools = piece;
        for (char& byte : bools) byte = static_cast<char>(byte != 0);
        piece = bools;
      }
      device_.upload(whole.data() + offset, piece.data(), piece.size());
      device_.synchronize();  // A driver holds its own copy of each piece until it has been sent.
      if (progress_) progress_(done_ += piece.size(), total_);
    });
    whole.storage()->set_sealed(true);
    return whole;
  }

  const Archive& archive_;
  Device& device_;
  const Model::Progress& progress_;
  size_t done_ = 0, total_ = 0;
  std::map<const Blob*, Tensor> loaded_;
};

/// An int will do for a float. An optional attribute shows its type only while it is not None.
Datum of_same_kind(const Datum& present, const Datum& value) {
  if (present.kind() == Kind::real && value.kind() == Kind::integer) return value.number().to(DType::f64);
  if (present.kind() != value.kind() && !present.is_none() && !value.is_none())
    fail("it is of type {}, but was given {}", to_string(present.type()), to_string(value.type()));
  return value;
}

}  // namespace

Model::Model(std::unique_ptr<Archive> archive, Device& device, const Options& options,
             const Progress& progress)
    : archive_(std::move(archive)), device_(device), options_(options) {
  Loader loader(*archive_, device, progress);
  std::vector<Datum> values;
  for (const Member& member : archive_->members) values.push_back(loader.load(member));
  // The archive's own tensors would keep its file open.
  for (size_t i = 0; i < values.size(); ++i) archive_->members[i].value = values[i];
}

int Model::find(const std::string& name) const {
  const std::vector<Member>& members = archive_->members;
  for (size_t i = 0; i < members.size(); ++i)
    if (members[i].name == name || std::ranges::count(members[i].aliases, name)) return static_cast<int>(i);
  fail_at(in_file(archive_->name), "the model has no parameter, buffer or attribute '{}'{}", name,
          suggest_member(members, name));
}

Datum Model::get(int member) {
  unseal(peek(member));
  return map_tensors(peek(member), [](const Datum& tensor) { return tensor; });
}

void Model::set(int member, const Datum& value) {
  Member& described = archive_->members.at(member);
  Datum& present = described.value;
  try {
    if (described.is_mode && value.kind() == Kind::boolean)
      return train(value.number().to_bool(), described.name.substr(0, described.name.rfind('.') + 1));
    if (described.role == Role::attribute || !present.is_tensor()) {
      if (value.is_none()) check_declared(described, value);
      present = map_tensors(of_same_kind(present, value), [&](const Datum& tensor) -> Datum {
        return Tensor::from_host(Tensor(tensor).to_host(), device_);
      });
      return forget_entries();
    }
    const Tensor destination(present), source(value);
    if (destination.dtype() != source.dtype() || destination.sizes() != source.sizes())
      fail("it is {}, but was given {}", to_string(destination.type()), to_string(source.type()));
    if (may_overlap_itself(destination.sizes(), destination.strides())) fail("its elements share memory");
    overwrite(destination, source.to_host());
  } catch (const Error& error) {
    if (error.located()) throw;
    fail_at(in_file(archive_->name), "cannot set '{}': {}", described.name, error.message());
  }
}

void Model::train(bool training, const std::string& prefix) {
  const Location file = in_file(archive_->name);
  const char* const call = training ? "train()" : "eval()";
  if (archive_->is_exported)
    fail_at(file, "an exported model stays in the mode that it was exported in; call {} before exporting it",
            call);
  std::vector<Member*> flags;
  for (Member& member : archive_->members) {
    const auto is_below = [&](const std::string& name) { return name.starts_with(prefix); };
    if (!member.is_mode || !(is_below(member.name) || std::ranges::any_of(member.aliases, is_below)))
      continue;
    const size_t dot = member.name.rfind('.');
    if (training ? member.never_trains : member.always_trains)
      fail_at(file, "{} was traced in {} mode, which is now part of its code; call {} before tracing it",
              dot == std::string::npos ? "the model" : "'" + member.name.substr(0, dot) + "'",
              training ? "evaluation" : "training", call);
    flags.push_back(&member);
  }
  if (flags.empty() && training) fail_at(file, "a frozen model is always in evaluation mode");
  for (Member* flag : flags)
    if (std::exchange(flag->value, Scalar(training)).number().to_bool() != training) forget_entries();
}

void Model::set_requires_grad(int member, bool requires_grad) {
  if (std::exchange(archive_->members.at(member).requires_grad, requires_grad) != requires_grad)
    forget_entries();
}

NamedTensors Model::state() {
  find_written();
  return state_entries(archive_->members);
}

std::vector<std::string> Model::load_state(const std::vector<std::string>& paths, bool allow_missing) {
  find_written();
  LoadedState loaded = detail::load_state(archive_->members, device_, paths, allow_missing);
  // What a method assigns is an input of every graph, so a new value needs no new one.
  const std::scoped_lock lock(compiling_);
  for (const auto& [name, compiled] : entries_)
    for (const int member : compiled->method.assigns) loaded.replaced.erase(member);
  if (!loaded.replaced.empty()) entries_.clear();
  return std::move(loaded.kept);
}

void Model::forget_entries() {
  const std::scoped_lock lock(compiling_);
  entries_.clear();
}

/// A state must not depend on which of the methods happen to have been called.
void Model::find_written() {
  for (const std::string& method : archive_->methods) {
    try {
      entry(method);
    } catch (const Error&) {
      continue;  // What cannot be compiled cannot change anything.
    }
  }
}

std::shared_ptr<const Model::Entry> Model::entry(const std::string& method) {
  const std::scoped_lock lock(compiling_);
  if (const auto found = entries_.find(method);
      found != entries_.end() && generation_ == archive_->generation)
    return found->second;
  Method compiled = archive_->compile(method);
  if (std::exchange(generation_, archive_->generation) != archive_->generation) entries_.clear();
  for (size_t i = 0; i < compiled.reads.size(); ++i) {
    const SsaValue* input = compiled.graph->input(compiled.argument_count() + i);
    Member& member = archive_->members[compiled.reads[i]];
    if (member.role != Role::parameter && !member.is_written)
      member.is_written = torch::may_change(Kind::tensor, input) || torch::may_change(Kind::list, input);
  }
  if (options_.default_dtype && !compiled.has_default_dtype) {
    const std::shared_ptr<Graph> marked = copy_graph(*compiled.graph);
    set_default_dtype(*marked, *options_.default_dtype);
    compiled.graph = marked;
  }
  return entries_[method] = std::make_shared<const Entry>(std::move(compiled), options_);
}

std::vector<Datum> Model::with_state(const Entry& entry, std::vector<Datum> arguments) const {
  const Method& method = entry.method;
  if (arguments.size() > method.argument_count())
    fail_at(in_file(archive_->name), "the method takes {} arguments, but got {}", method.argument_count(),
            arguments.size());
  arguments.reserve(method.graph->input_count());
  for (size_t i = arguments.size(); i < method.argument_count(); ++i) {
    const SsaValue& input = *method.graph->input(i);
    if (!method.defaults[i]) fail_at(location_of(input), "the argument '{}' is missing", input.name);
    arguments.push_back(map_tensors(*method.defaults[i], [](const Datum& tensor) { return tensor; }));
  }
  for (const int member : method.reads) arguments.push_back(peek(member));
  return arguments;
}

std::vector<Datum> Model::finish(const Entry& entry, const std::vector<Datum>& arguments,
                                 std::vector<Datum> results, const std::vector<bool>& written) {
  if (std::ranges::count(written, true) > 0) {
    const std::vector<Datum> leaves = flatten(arguments);
    for (size_t i = 0; i < written.size(); ++i)
      if (written[i]) unseal(leaves[i]);
  }
  for (const Datum& result : results) unseal(result);
  const Method& method = entry.method;
  // The caller may have passed copies of the lists that the method changes in place, or assigns to another
  // member.
  for (size_t i = 0; i < method.reads.size(); ++i) {
    Member& member = archive_->members[method.reads[i]];
    const Datum& passed = arguments[method.argument_count() + i];
    if ((member.is_written || !method.assigns.empty()) && member.value.is_sequence() &&
        &member.value.items() != &passed.items())
      member.value = passed;
  }
  for (size_t i = 0; i < method.assigns.size(); ++i)
    archive_->members[method.assigns[i]].value = results[method.result_count() + i];
  results.resize(method.result_count());
  return results;
}

std::vector<Datum> Model::call(const std::string& method, std::vector<Datum> arguments, Report* report) {
  const std::shared_ptr<const Entry> called = entry(method);
  arguments = with_state(*called, std::move(arguments));
  return finish(*called, arguments, called->function.call(arguments, device_, report), {});
}

ResultsAndGradients Model::call_with_gradients(const std::string& method, std::vector<Datum> arguments,
                                               std::vector<int> wrt, const std::vector<int>& wrt_members,
                                               std::vector<Datum> cotangents, Report* report) {
  const std::shared_ptr<const Entry> called = entry(method);
  const Method& compiled = called->method;
  arguments = with_state(*called, std::move(arguments));
  std::map<int, int> positions;
  for (size_t i = 0, position = 0; i < arguments.size(); ++i) {
    if (i >= compiled.argument_count())
      positions[compiled.reads[i - compiled.argument_count()]] = static_cast<int>(position);
    position += arguments[i].is_sequence() ? flatten({arguments[i]}).size() : 1;
  }
  const size_t own_gradients = wrt.size();
  for (const int member : wrt_members) {
    const Datum& value = peek(member);
    if (!value.is_tensor() || !is_floating(value.tensor()->type().dtype))
      fail_at(in_file(archive_->name), "cannot differentiate by '{}': it is {}, not a floating tensor",
              archive_->members[member].name, to_string(value.type()));
    if (positions.contains(member)) wrt.push_back(positions[member]);
  }
  ResultsAndGradients outcome =
      called->function.call_with_gradients(arguments, wrt, cotangents, device_, report);
  for (size_t i = 0; i < wrt_members.size(); ++i) {
    if (positions.contains(wrt_members[i])) continue;
    const TensorType& type = peek(wrt_members[i]).tensor()->type();
    outcome.gradients.insert(outcome.gradients.begin() + static_cast<ptrdiff_t>(own_gradients + i),
                             Tensor::from_host(HostTensor(type.dtype, type.sizes), device_));
  }
  outcome.results = finish(*called, arguments, std::move(outcome.results), {});
  return outcome;
}

}  // namespace braze::detail
