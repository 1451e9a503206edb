#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "formats/tensor_file.h"
#include "ir/base/datum.h"
#include "runtime/exec/tensor.h"
#include "tools/cli/graph_file.h"

namespace braze::detail::cli {

/// What a command needs of the tensors that it makes up.
enum class Need {
  types,    ///< Contiguous, as a file's tensors are, so that a printed graph's guards accept those.
  layouts,  ///< With the strides of their annotations.
  values,   ///< The same, and filled with random numbers.
};

/// A graph's arguments, on the CPU; but a model's members are wherever the model is.
struct Arguments {
  std::vector<Datum> data;
  std::vector<std::string> names;   ///< Of flatten(data): `x`, or `xs.0` for an element of a list.
  std::vector<std::string> random;  ///< The names of those that were made up.
};

/// The values that the command line gives, by name: from --set, --input, --shape, --inputs, the weights of
/// a saved graph or a method's defaults, and the annotations, in that order of precedence. An archive's
/// members come from its model.
class Inputs {
 public:
  Inputs(const Settings& settings, const GraphFile& file);

  /// Throws a located Error for an input that is used and has no value, and a UsageError for an option
  /// that names no input.
  Arguments bind(const Graph& graph, Need need) const;
  /// The same, but an input that has no value is absent.
  std::vector<std::optional<Datum>> bind_known(const Graph& graph) const;
  /// Annotates each tensor input that a file or --shape gives with that type, for passes to rely on.
  void annotate(Graph& graph) const;
  /// The tensor of this name that a file gave.
  std::optional<HostTensor> tensor(const std::string& name) const;
  bool has_cotangents() const;

 private:
  class Binder;

  const Settings& settings_;
  const GraphFile& file_;
  TensorFile given_;
  std::map<std::string, Tensor> views_;  ///< A saved graph's weights that have strides or share memory.
  std::map<std::string, TensorType> shapes_;
  std::map<std::string, std::string> values_;
  std::set<std::string> named_;  ///< By an option of their own.
};

/// Whether this is a dict with strings for keys, whose entries are given as `name.key`.
bool is_keyed(const Type& type);

/// The value that `--set name=text` gives.
Datum parse_value(const std::string& name, const std::string& text, const Type& type);

/// A tensor that depends only on the arguments. Floats are uniform in (-1, 1), or (0, 1) if `positive`;
/// integers run from 1 to 9.
HostTensor random_tensor(const TensorType& type, uint64_t seed, const std::string& name, bool positive);

}  // namespace braze::detail::cli
