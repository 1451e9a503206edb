#pragma once

#include <braze/module.h>
#include <braze/tensor_files.h>

#include <set>

#include "tools/cli/commands.h"

namespace braze::cli {

/// What a command needs of the tensors that it makes up.
enum class Need : uint8_t {
  types,    ///< Contiguous, as a file's tensors are, so that a printed graph's guards accept those.
  layouts,  ///< With the strides of their annotations.
  values,   ///< With those strides, and filled with random numbers.
  sealed,   ///< Filled, and like all other tensors sealed, so that weights are packed once, as a model's are.
};

struct Arguments {
  std::vector<Value> values;
  std::map<std::string, Value> weights;  ///< Those of a saved graph that the options stand in for.
};

/// The values that the command line gives, by name: from --set, --input, --shape, --inputs, a method's
/// defaults and the annotations, in that order of precedence.
class Inputs {
 public:
  /// Gives an archive's members what --input and --set name them for. Tensors will be made on `device`.
  Inputs(const Settings& settings, const Module& module, Device device);

  /// Throws a located Error for an input that is used and has no value, and a UsageError for an option
  /// that names no input.
  Arguments bind(const Graph& graph, const std::map<std::string, Value>& defaults, Need need);
  /// A value for each input of the graph that the options, its weights or its annotations decide.
  std::vector<std::optional<Value>> known(const Graph& graph, const std::map<std::string, Value>& defaults);
  /// With the type of each tensor that a file, a saved weight or --shape gives, for passes to rely on.
  Graph annotated(const Graph& graph);

  /// The name of an input, or of an item of one, as the options had it: `x.1` if `%x.1` was given so.
  std::string spelling(const std::string& name) const;
  /// The tensors that files gave, on the CPU.
  const std::map<std::string, Tensor>& tensors() const { return given_.tensors; }
  /// The inputs that have been made up.
  const std::vector<std::string>& random() const { return random_; }

 private:
  void set_members(const Module& module, const std::map<std::string, std::string>& files);
  std::vector<InputInfo> spelled_inputs(const Graph& graph);
  bool is_given(const std::string& name) const {
    return named_.contains(name) || given_.tensors.contains(name);
  }
  std::set<std::string> given_below(const std::string& name) const;
  bool keeps_weight(const InputInfo& input) const {
    return input.weight && (is_archive_ || !is_given(spelling(input.name)));
  }
  Value value_for(const Graph& graph, const InputInfo& input, const std::map<std::string, Value>& defaults);
  std::string advice(const std::string& name, const ValueType& type) const;
  std::optional<Value> find(const std::string& name, const ValueType& type);
  std::optional<Value> find_items(const std::string& name, const ValueType& type);
  Tensor make_up(const std::string& name, DType dtype, const Shape& sizes, const Shape& strides = {});
  Value placed(const Value& value) const;

  const Settings& settings_;
  Device device_;
  bool is_archive_;
  Need need_ = Need::types;
  TensorEntries given_;
  std::map<std::string, ValueType> shapes_;
  std::map<std::string, std::string> values_, spellings_;
  std::set<std::string> named_;  ///< By an option of their own.
  std::vector<std::string> random_;
};

inline bool is_archive(const Module& module) {
  return module.format() != "graph text" && module.format() != "saved graph";
}
/// The member of this name or alias. One that has the name of an argument is `self.NAME`.
std::optional<MemberInfo> member_named(const std::vector<MemberInfo>& members, const std::string& name);
/// Throws an Error unless each tensor of the file has a name.
TensorEntries load_named_entries(const std::string& path);

bool is_floating(const ValueType& type);
/// Whether this is a tensor, or may be one.
bool takes_tensor(const ValueType& type);
/// Whether this is a dict with strings for keys, whose entries are given as `name.key`.
bool is_keyed(const ValueType& type);
/// Whether this is a list whose items are given one by one, as `name.0`, since they are not numbers.
bool is_itemised(const ValueType& type);

}  // namespace braze::cli
