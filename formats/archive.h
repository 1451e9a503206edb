#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/base/datum.h"
#include "ir/graph/graph.h"

// A model that PyTorch saved: TorchScript's `.pt` or torch.export's `.pt2`. docs/models.md describes both.

namespace braze::detail {

/// The bytes of one storage. They stay in the archive until they are read, so that they are held only once.
struct Blob {
  using Sink = std::function<void(size_t offset, std::string_view piece)>;

  size_t bytes = 0;
  /// Hands over all the bytes, in order. Throws an Error that names the entry if it is corrupt.
  std::function<void(const Sink&)> read;

  std::string contents() const;
};

/// A strided view that lies within its blob. Every tensor of an Archive that has just been read is one.
struct StoredTensor final : TensorHandle {
  /// Throws an Error if the layout is impossible or reaches outside the blob.
  StoredTensor(std::shared_ptr<const Blob> blob, TensorType layout, int64_t offset);
  static const StoredTensor& of(const Datum& datum) { return static_cast<StoredTensor&>(*datum.tensor()); }

  const TensorType& type() const override { return layout; }
  Scalar item() const override;

  std::shared_ptr<const Blob> blob;
  TensorType layout;
  int64_t offset;  ///< In elements.
};

enum class Role : uint8_t {
  parameter,
  buffer,
  attribute,
  constant,  ///< A tensor that tracing, freezing or export made part of the code.
};

std::string_view name_of(Role role);

/// One piece of a model's state.
struct Member {
  std::string name;                  ///< Dotted: `layer1.0.conv1.weight`.
  std::vector<std::string> aliases;  ///< The other names of a tied tensor.
  Role role;
  /// A dict is a list of (key, value) tuples, here and in graphs.
  Datum value;

  bool requires_grad = false;
  /// Whether a buffer is part of a `state_dict`. TorchScript does not record it.
  std::optional<bool> persistent = std::nullopt;

  /// Whether a call may change it in place, as far as Model has looked.
  bool is_written = false;

  // Only TorchScript has these:
  Type declared = {};        ///< For a parameter or a buffer, with the dtype that it was saved in.
  bool is_assigned = false;  ///< Whether some method, if only in one mode, may give it another value.
  bool is_mode = false;      ///< Whether it is a module's flag `training`.
  /// For such a flag, whether the module's code has ops that are in one mode whatever the flag says.
  bool always_trains = false, never_trains = false;

  bool is_trained() const { return role == Role::parameter && requires_grad; }
};

/// A method with every call inlined. Its graph takes the method's own arguments and then the members that it
/// reads, and gives the method's own results and then the new values of the members that it assigns to.
/// Members that hold no tensor and that no method changes are constants in the graph.
struct Method {
  std::shared_ptr<const Graph> graph;
  /// An entry for each of the method's own arguments. A default holds no tensor.
  std::vector<std::optional<Datum>> defaults;
  std::vector<int> reads, assigns;  ///< Positions among the members.
  /// Where export has flattened the results: for each, its dotted keys from the outermost dict that held it,
  /// or nothing if none did.
  std::vector<std::string> result_keys;
  /// Whether the file shows which default dtype the method ran under, so that no option may choose another.
  bool has_default_dtype = false;

  size_t argument_count() const { return defaults.size(); }
  size_t result_count() const { return graph->outputs().size() - assigns.size(); }
};

/// Adds the input through which a method reads `member`. Its argument_name is the member's name, behind
/// `self.` if one of the method's own arguments has that.
SsaValue* add_member_input(Graph& graph, const Member& member, Type type);

class Archive {
 public:
  virtual ~Archive() = default;

  /// `name` may be dotted, for a submodule's method. Throws an Error that lists the methods if there is no
  /// such one. An op that braze lacks is not an error until it runs.
  virtual Method compile(const std::string& name) = 0;

  std::string name;    ///< Of the file, for errors.
  std::string format;  ///< In words, for people.
  bool is_exported = false;
  std::vector<Member> members;
  std::vector<std::string> methods;  ///< Those of the outermost module.
  std::map<std::string, std::string> extra_files;
  /// Grows when compile() finds that a member can change which was taken for a constant. Methods that were
  /// compiled before must then be compiled again, as they must after the value of a constant is replaced.
  int generation = 0;

 protected:
  [[noreturn]] void no_method(const std::string& wanted) const;
};

/// Whether a file that starts with these bytes is a zip file or a bare pickle, as PyTorch's files are.
bool is_archive(std::string_view head);
/// Whether `path` is a regular file that can be read and starts as an archive does. Also true of what was
/// meant to be one, so that open_archive explains it: a Git LFS pointer, or other binary data named .pt or
/// .pt2.
bool is_archive_file(const std::string& path);

/// Reads everything but the tensors' data; the file stays open for as long as a Blob lives. Throws an Error
/// that names the file, the entry and the cause if the archive is truncated, corrupt or not supported.
std::unique_ptr<Archive> open_archive(const std::string& path);
std::unique_ptr<Archive> parse_archive(std::string bytes, const std::string& name);

}  // namespace braze::detail
