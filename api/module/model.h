#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "api/callable.h"
#include "formats/archive.h"
#include "formats/tensor_file.h"
#include "ir/base/locks.h"

namespace braze::detail {

/// What a Module is: an archive's methods and its state, on one device. A graph counts as an archive with one
/// method, whose parameters are the graph's weights. Any number of threads may call methods that change no
/// state; a call that does, or a set(), must be the only use at the time.
///
/// Weights are sealed (see Storage::seal), so that plans may keep what they derive from them. set() renews a
/// seal. It is broken for good once a plan writes to the storage, or a caller takes its address.
class Model {
 public:
  /// A method, ready to be called.
  struct Entry : api::Binding {
    /// In `sources`: an argument of the call, and the None that stands for the `%self` of graph text.
    static constexpr int argument = -1, opaque = -2;

    Method method;
    std::vector<std::string> names;  ///< The input_names() of the graph.
    std::vector<int> sources;  ///< For each input of the graph, a position among the members, or as above.
  };

  /// Streams the weights into the device's memory.
  explicit Model(std::unique_ptr<Archive> archive, Device& device = cpu_device(), const Options& options = {},
                 const LoadProgress& progress = {});
  /// The weights are on `device`, and are not copied. `name` is for errors.
  Model(const api::GraphState& graph, Device& device, const Options& options, const std::string& name = {},
        const std::string& format = {});

  const Options& options() const { return options_; }
  bool is_graph() const { return is_graph_; }
  Device& device() const { return device_; }
  /// Names, roles, methods and extra files.
  const Archive& archive() const { return *archive_; }

  /// The position of the member that has this name or alias, or -1.
  int position_of(const std::string& name) const;
  /// The position of the member that has this name or alias. Throws an Error that suggests a name.
  int find(const std::string& name) const;
  /// A member's value. Its tensors are the model's own: what is written to them, later calls see.
  const Datum& peek(int member) const { return archive_->members.at(member).value; }
  /// Copies a tensor, from any device and of any dtype, into the present one, whose sizes it must have.
  void set(int member, const Tensor& value);
  /// Gives an attribute, or a graph's weight, another value. A flag `training` is set as by train().
  void replace(int member, const Datum& value);
  /// PyTorch's `train(training)` on the submodule whose members' names start with `prefix`, and on all below
  /// it. Throws an Error, and changes nothing, where the file has another mode built in.
  void train(bool training, const std::string& prefix = {});
  void set_requires_grad(int member, bool requires_grad);

  /// The entries of a state file: copies of the parameters and buffers, under every name, and of whatever
  /// else a call can change.
  NamedTensors state();
  /// Follows the rule in api/module/state.h, and gives the parameters and buffers that the files did not
  /// have.
  std::vector<std::string> load_state(const std::vector<std::string>& paths, bool allow_missing = false);

  /// Valid until a later entry() or set(), after which it must be asked for again; that is cheap.
  std::shared_ptr<const Entry> entry(const std::string& method);
  /// The member that the entry's input at `position` reads, as that input takes it.
  Datum member_for(const Entry& entry, size_t position) const;
  /// The arguments of the entry's graph: the method's own, with defaults for those left off the end, and the
  /// members that it reads.
  std::vector<Datum> with_state(const Entry& entry, std::vector<Datum> arguments) const;
  /// Must follow each run of the entry's graph. Stores what the method assigned, and gives its own results.
  std::vector<Datum> finish(const Entry& entry, std::vector<Datum> results);

  std::string path;  ///< The absolute one that it was read from, if any.

 private:
  void forget_entries();
  void find_written();

  std::unique_ptr<Archive> archive_;
  Device& device_;
  Options options_;
  bool is_graph_ = false;
  Mutex compiling_;
  int generation_ = 0;  ///< The archive's, when the entries were compiled.
  std::map<std::string, std::shared_ptr<const Entry>> entries_;
};

}  // namespace braze::detail
