#pragma once

#include <braze/options.h>
#include <braze/value_type.h>

#include <iosfwd>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace braze {

namespace detail::api {
struct GraphState;
}

struct InputInfo {
  std::string name;       ///< `x` for `%x` or `%x.1`, unless another input has that name.
  std::string full_name;  ///< As the text has it, without the `%`.
  ValueType type;
  bool is_used = false;
  std::optional<Value> weight = {};  ///< A call gives each input that has none and is not opaque.
  bool is_trained = false;           ///< Whether the weight requires a gradient.
};

/// A program in braze's IR, with the weights that are bound to some of its inputs. The program never changes:
/// a pass gives a new one, which shares the weights.
class BRAZE_API Graph {
 public:
  /// Reads graph text (docs/ir.md). `name` is for errors.
  static Graph parse(std::string_view text, const std::string& name = "<text>");

  /// Text that parse() and the command line read back. Weights are inputs in it.
  std::string text() const;
  /// Writes a saved graph, weights included, or text if `path` ends in `.ir`. Text with weights is an Error.
  void save(const std::string& path) const;

  /// The name of each node's op, in order, nested blocks included: `aten::add`. Guards that only say that an
  /// input is a tensor or a number are left out.
  std::vector<std::string> ops() const;
  std::vector<InputInfo> inputs() const;
  /// An Error with `message`, located where the input `name` is declared.
  Error input_error(const std::string& name, const std::string& message) const;

  /// With these values, which are not copied, as the weights of the inputs of their names.
  Graph with_weights(const std::map<std::string, Value>& weights) const;
  /// With these annotations of its inputs, which passes may rely on.
  Graph with_input_types(const std::map<std::string, ValueType>& types) const;
  /// After one of passes(), such as `fuse-add-relu`. A stage of the pipeline needs a call's arguments.
  Graph run_pass(const std::string& name, const std::vector<Value>& arguments = {},
                 const Options& options = {}) const;

 private:
  friend struct detail::api::Access;
  Graph() = default;

  std::shared_ptr<const detail::api::GraphState> state_;
};

BRAZE_API std::ostream& operator<<(std::ostream& stream, const Graph& graph);

struct PassInfo {
  std::string name, description;
  bool is_stage = false;  ///< A stage of the pipeline runs the stages before it too.
};

/// What Graph::run_pass runs: the passes of docs/passes.md, then the stages in order.
BRAZE_API std::vector<PassInfo> passes();
/// Throws an Error that suggests a name if there is no such pass.
BRAZE_API PassInfo pass_named(const std::string& name);

}  // namespace braze
