#pragma once

#include <braze/files.h>
#include <braze/function.h>

#include <functional>

namespace braze {

namespace detail {
class Model;
}

/// One piece of a module's state.
struct MemberInfo {
  /// A `constant` is a tensor that tracing, freezing or export made part of the code.
  enum class Role : uint8_t { parameter, buffer, attribute, constant };

  std::string name;
  std::vector<std::string> aliases;  ///< The other names of a tied tensor.
  Role role;
  bool requires_grad = false;
  Value value;  ///< Its tensors are the module's own.
};

struct StateOptions {
  /// Lets the files lack parameters and buffers, which then keep their values.
  bool allow_missing = false;
};

/// A model from a file. As a Function it is `forward`, and takes the inputs that are not its state. Copies
/// and methods share the state, so a buffer that one call writes is what the next one reads.
class BRAZE_API Module : public Function {
 public:
  /// `graph text`, `saved graph`, or an archive's kind and version in words.
  std::string format() const;
  /// All of the state. A graph's weights are its parameters.
  std::vector<MemberInfo> members() const;

  /// Dotted names, such as `layer1.0.conv.weight`.
  std::vector<std::string> parameter_names() const;
  std::vector<std::string> buffer_names() const;
  /// In the order of their names. These are the module's own tensors: a write to one changes the model.
  std::vector<Tensor> parameters() const;
  /// The module's own tensor for a parameter or a buffer.
  Tensor get(const std::string& name) const;
  /// Copies `value`, which has its sizes, into a parameter or a buffer.
  void set(const std::string& name, const Tensor& value) const;
  /// Gives an attribute another value of its type, or binds a graph's weight to another value of any type.
  /// A submodule's flag, such as `head.training`, sets the mode of all below it.
  void replace(const std::string& name, const Value& value) const;

  /// Whether a parameter is trained: what PyTorch, or the module that a graph was saved from, recorded.
  bool requires_grad(const std::string& name) const;
  void set_requires_grad(const std::string& name, bool requires_grad) const;

  /// As in PyTorch, these set the mode of every submodule, and give the module. They throw an Error if the
  /// file has another mode built in by tracing or freezing, and for an exported model or a graph.
  Module train(bool training = true) const;
  Module eval() const { return train(false); }

  /// Writes the parameters, the buffers and the attributes that calls change: as `.npz` if the path ends so,
  /// and else as safetensors.
  void save_state(const std::string& path) const;
  void save_state(FileBatch& batch, const std::string& path) const;
  /// Sets them from such a file, from a `state_dict` that PyTorch saved, or from the `.json` index of its
  /// shards. If an entry is missing, unknown or of other sizes, it throws and sets none. Gives the names of
  /// the parameters and buffers that kept their values, such as buffers that are not persistent.
  std::vector<std::string> load_state(const std::string& path, const StateOptions& options = {}) const;
  /// As load_state, for a state that is spread over several files.
  std::vector<std::string> load_state_shards(const std::vector<std::string>& paths,
                                             const StateOptions& options = {}) const;

  /// `forward`, with the parameters as a first argument, in place of the module's own: for grad. The gradient
  /// of a parameter that does not require one is zero.
  Function functional() const;

  std::vector<std::string> method_names() const;
  Function method(const std::string& name) const;
  /// What is neither a parameter nor a buffer, by dotted name. A dict is a list of (key, value) tuples.
  std::map<std::string, Value> attributes() const;
  /// The files that were saved with the model, by name.
  std::map<std::string, std::string> extra_files() const;

 private:
  friend struct detail::api::Access;
  Module(Function forward, std::shared_ptr<detail::Model> model)
      : Function(std::move(forward)), model_(std::move(model)) {}

  std::shared_ptr<detail::Model> model_;
};

/// Is told how many of the bytes of an archive's weights have been loaded.
using LoadProgress = std::function<void(size_t done, size_t total)>;

/// Reads graph text, a saved graph, or PyTorch's `.pt` or `.pt2`, and puts its state on `device`. The path
/// `-` is standard input. The names in `options` are ignored.
BRAZE_API Module load(const std::string& path, Device device = {}, const Options& options = {},
                      const LoadProgress& progress = {});
/// An archive's extra files, without loading its weights. Nothing unless `path` is a regular file and an
/// archive.
BRAZE_API std::optional<std::map<std::string, std::string>> load_extra_files(const std::string& path);

}  // namespace braze
