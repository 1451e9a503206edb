#include "api/module/model.h"

#include <algorithm>
#include <set>
#include <utility>

#include "api/module/state.h"
#include "api/module/weights.h"
#include "ir/ops/alias_analysis.h"
#include "ir/ops/default_dtype.h"
#include "runtime/exec/tensor.h"

namespace braze::detail {
namespace {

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
  Loader(const Archive& archive, Device& device, const LoadProgress& progress)
      : archive_(archive), device_(device), progress_(progress) {
    std::set<const Blob*> blobs;
    for (const Member& member : archive.members)
      for (const Datum& leaf : flatten({member.value}))
        if (leaf.is_tensor() && blobs.insert(StoredTensor::of(leaf).blob.get()).second)
          total_ += StoredTensor::of(leaf).blob->bytes;
  }

  /// Replaces the stored tensors in `value`, in place, so that members which hold one list still do.
  void load(Datum& value, const std::string& name) {
    if (value.is_sequence() && lists_.insert(&value.items()).second)
      for (Datum& item : value.items()) load(item, name);
    if (!value.is_tensor()) return;
    const StoredTensor& stored = StoredTensor::of(value);
    auto whole = loaded_.find(stored.blob.get());
    if (whole == loaded_.end()) whole = loaded_.emplace(stored.blob.get(), read(stored)).first;
    const bool is_empty = stored.layout.numel() == 0;
    if (!is_empty && whole->second.dtype() != stored.layout.dtype)
      fail_at(in_file(archive_.name), "tensor '{}' shares its storage with a tensor of another dtype", name);
    value = is_empty ? Tensor::empty(stored.layout, device_)
                     : whole->second.view(stored.layout.sizes, stored.layout.strides, stored.offset);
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
  const LoadProgress& progress_;
  size_t done_ = 0, total_ = 0;
  std::map<const Blob*, Tensor> loaded_;
  std::set<const std::vector<Datum>*> lists_;
};

/// A graph's weights, which may stand anywhere among its inputs, are what its one method reads.
class GraphArchive final : public Archive {
 public:
  explicit GraphArchive(const api::GraphState& state) : graph_(state.graph) {
    methods = {"forward"};
    for (const auto& [weight, value] : state.weights)
      members.push_back({weight, {}, Role::parameter, value, !state.untrained.contains(weight)});
    if (graph_->input_count() > 0 && location_of(*graph_->input(0)).source)
      name = location_of(*graph_->input(0)).source->name;
  }

  Method compile(const std::string& method) override {
    if (method != "forward") no_method(method);
    return {graph_};
  }

 private:
  std::shared_ptr<const Graph> graph_;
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
             const LoadProgress& progress)
    : archive_(std::move(archive)), device_(device), options_(options) {
  Loader loader(*archive_, device, progress);
  for (Member& member : archive_->members) loader.load(member.value, member.name);
}

Model::Model(const api::GraphState& graph, Device& device, const Options& options, const std::string& name,
             const std::string& format)
    : archive_(std::make_unique<GraphArchive>(graph)), device_(device), options_(options), is_graph_(true) {
  if (!name.empty() || archive_->name.empty()) archive_->name = name.empty() ? "<graph>" : name;
  archive_->format = format;
  entry("forward");  // A graph that is malformed is refused at once.
}

int Model::position_of(const std::string& name) const {
  const std::vector<Member>& members = archive_->members;
  for (size_t i = 0; i < members.size(); ++i)
    if (members[i].name == name || std::ranges::count(members[i].aliases, name)) return static_cast<int>(i);
  return -1;
}

int Model::find(const std::string& name) const {
  if (const int member = position_of(name); member >= 0) return member;
  fail_at(in_file(archive_->name), "the model has no parameter, buffer or attribute '{}'{}", name,
          suggest_member(archive_->members, name));
}

void Model::set(int member, const Tensor& value) {
  const Member& described = archive_->members.at(member);
  const Tensor destination(described.value);
  if (destination.sizes() != value.sizes())
    fail_at(in_file(archive_->name), "{} is {}, and cannot be set to {}", described.name,
            to_string(destination.type()), to_string(value.type()));
  const HostTensor contents = cast_on_host(value.to_host(), destination.dtype());
  // An attribute may hold a tensor that a caller passed, so it is never written to.
  if (described.role == Role::attribute) return replace(member, Tensor::from_host(contents));
  if (may_overlap_itself(destination.sizes(), destination.strides()))
    fail_at(in_file(archive_->name), "cannot set '{}': its elements share memory", described.name);
  overwrite(destination, contents);
}

void Model::replace(int member, const Datum& value) {
  Member& described = archive_->members.at(member);
  Datum& present = described.value;
  try {
    if (described.is_mode && value.kind() == Kind::boolean)
      return train(value.number().to_bool(), described.name.substr(0, described.name.rfind('.') + 1));
    if (!is_graph_ && described.role != Role::attribute && present.is_tensor())
      fail("it is a {} of {}, and only its elements can change", name_of(described.role),
           to_string(Tensor::type_of(present)));
    if (value.is_none()) check_declared(described, value);
    const Datum given = is_graph_ ? api::number_as_tensor(value, device_) : of_same_kind(present, value);
    present = map_tensors(given, [&](const Datum& tensor) -> Datum {
      if (is_graph_ && &Tensor::device_of(tensor) == &device_) return tensor;
      return Tensor::from_host(Tensor(tensor).to_host(), device_);
    });
    forget_entries();
  } catch (const Error& error) {
    if (error.located()) throw;
    fail_at(in_file(archive_->name), "cannot set '{}': {}", described.name, error.message());
  }
}

void Model::train(bool training, const std::string& prefix) {
  const Location file = in_file(archive_->name);
  const char* const call = training ? "train()" : "eval()";
  if (is_graph_) fail_at(file, "a graph has no mode to set: it stays in the one that it was made in");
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
  if (!loaded.replaced.empty() && !is_graph_) entries_.clear();
  return std::move(loaded.kept);
}

void Model::forget_entries() {
  if (is_graph_) return;  // None of its members is built into its one method.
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
  std::optional<AliasAnalysis> aliases;
  for (size_t i = 0; i < compiled.reads.size(); ++i) {
    const SsaValue* input = compiled.graph->input(compiled.argument_count() + i);
    Member& member = archive_->members[compiled.reads[i]];
    if (member.role == Role::parameter || member.is_written) continue;
    if (!aliases) aliases.emplace(*compiled.graph);
    member.is_written = aliases->may_change(Kind::tensor, input) || aliases->may_change(Kind::list, input);
  }
  if (options_.default_dtype && !compiled.has_default_dtype) {
    const std::shared_ptr<Graph> marked = copy_graph(*compiled.graph);
    set_default_dtype(*marked, *options_.default_dtype);
    compiled.graph = marked;
  }
  auto made = std::make_shared<Entry>();
  made->executor = std::make_shared<Executor>(compiled.graph, options_);
  made->names = api::input_names(*compiled.graph);
  if (is_graph_) {
    const std::vector<Member>& weights = archive_->members;
    for (const std::string& name : made->names) {
      const auto weight = std::ranges::lower_bound(weights, name, {}, &Member::name);
      const bool is_opaque = compiled.graph->input(made->sources.size())->type.kind == Kind::opaque;
      made->sources.push_back(weight != weights.end() && weight->name == name
                                  ? static_cast<int>(weight - weights.begin())
                              : is_opaque ? Entry::opaque
                                          : Entry::argument);
    }
    compiled.defaults.resize(std::ranges::count(made->sources, Entry::argument));
  } else {
    made->sources.assign(compiled.argument_count(), Entry::argument);
    made->sources.insert(made->sources.end(), compiled.reads.begin(), compiled.reads.end());
  }
  made->method = std::move(compiled);
  return entries_[method] = std::move(made);
}

Datum Model::member_for(const Entry& entry, size_t position) const {
  const Datum& value = peek(entry.sources[position]);
  if (!is_graph_ || !value.is_tensor()) return value;
  const SsaValue& input = *entry.method.graph->input(position);
  try {
    return input.type.kind == Kind::opaque ? Datum() : api::from_stored(value, input.type);
  } catch (const Error& error) {
    fail_at(location_of(input), "input %{} {}", input.name, error.message());
  }
}

std::vector<Datum> Model::with_state(const Entry& entry, std::vector<Datum> arguments) const {
  const Method& method = entry.method;
  if (arguments.size() > method.argument_count())
    fail_at(in_file(archive_->name), "the method takes {} arguments, but got {}", method.argument_count(),
            arguments.size());
  const size_t given = arguments.size();
  if (given == entry.sources.size()) return arguments;
  arguments.resize(entry.sources.size());
  // From the end, so that each argument has moved before its place is filled.
  for (size_t i = arguments.size(), own = method.argument_count(); i-- > 0;) {
    if (entry.sources[i] != Entry::argument)
      arguments[i] = entry.sources[i] == Entry::opaque ? Datum() : member_for(entry, i);
    else if (--own < given)
      std::swap(arguments[i], arguments[own]);
    else if (method.defaults[own])
      arguments[i] = map_tensors(*method.defaults[own], [](const Datum& tensor) { return tensor; });
    else
      fail_at(location_of(*method.graph->input(i)), "the argument '{}' is missing", entry.names[i]);
  }
  return arguments;
}

std::vector<Datum> Model::finish(const Entry& entry, std::vector<Datum> results) {
  const Method& method = entry.method;
  for (size_t i = 0; i < method.assigns.size(); ++i)
    archive_->members[method.assigns[i]].value = results[method.result_count() + i];
  results.resize(method.result_count());
  return results;
}

}  // namespace braze::detail
