#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "formats/archive.h"
#include "formats/safetensors.h"
#include "ir/base/locks.h"
#include "runtime/compile/executor.h"

namespace braze::detail {

/// An archive's methods and its state, on one device. Any number of threads may call methods that change no
/// state; a call that does, or a set(), must be the only use at the time.
///
/// A storage that only the model can reach is sealed (see Storage::seal), so that plans may keep what they
/// derive from it. The seal is renewed by set(), and broken for good once a method writes to the storage or
/// a caller is given a tensor in it.
class Model {
 public:
  /// A method, ready to be called.
  struct Entry {
    Entry(Method compiled, const Options& options)
        : method(std::move(compiled)), function(method.graph, options) {}

    Method method;
    Executor function;
  };

  /// Is told how many of the weights' bytes have been loaded.
  using Progress = std::function<void(size_t done, size_t total)>;

  /// Streams the weights into the device's memory.
  explicit Model(std::unique_ptr<Archive> archive, Device& device = cpu_device(), const Options& options = {},
                 const Progress& progress = {});

  Device& device() const { return device_; }
  /// Names, roles, methods and extra files. The present values of members are what get() gives.
  const Archive& archive() const { return *archive_; }

  /// The position of the member that has this name or alias. Throws an Error that suggests a name.
  int find(const std::string& name) const;
  /// A member's value. Its tensors are the model's own: what is written to them, later calls see.
  Datum get(int member);
  /// The same for a caller that neither writes to the tensors nor lets anyone else, so seals stay.
  const Datum& peek(int member) const { return archive_->members.at(member).value; }
  /// A tensor, from any device, is copied into the present one, whose dtype and sizes it must have. Any other
  /// value, and the value of an attribute, replaces the present one. A flag `training` is set as by train().
  void set(int member, const Datum& value);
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
  /// The arguments of the entry's function: the method's own, with defaults for those left off the end, and
  /// then the members that it reads.
  std::vector<Datum> with_state(const Entry& entry, std::vector<Datum> arguments) const;
  /// Must follow each run of the entry's graph on `arguments`, with the `written` of the reference
  /// evaluator if that ran it. Stores what the method assigned, and gives its own results.
  std::vector<Datum> finish(const Entry& entry, const std::vector<Datum>& arguments,
                            std::vector<Datum> results, const std::vector<bool>& written);

  /// The three steps above, around a call of the function.
  std::vector<Datum> call(const std::string& method, std::vector<Datum> arguments, Report* report = nullptr);
  /// The gradients are those for `wrt`, which are positions in flatten(arguments), and then those for the
  /// members `wrt_members`. `cotangents` are as for Executor::call_with_gradients.
  ResultsAndGradients call_with_gradients(const std::string& method, std::vector<Datum> arguments,
                                          std::vector<int> wrt, const std::vector<int>& wrt_members,
                                          std::vector<Datum> cotangents, Report* report = nullptr);

 private:
  void forget_entries();
  void find_written();

  std::unique_ptr<Archive> archive_;
  Device& device_;
  Options options_;
  Mutex compiling_;
  int generation_ = 0;  ///< The archive's, when the entries were compiled.
  std::map<std::string, std::shared_ptr<const Entry>> entries_;
};

}  // namespace braze::detail
