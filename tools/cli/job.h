#pragma once

#include <braze/call.h>

#include "tools/cli/inputs.h"

namespace braze::cli {

/// The method that a command names, of a module that has taken --train, --eval, --state, --input and --set.
struct Job {
  explicit Job(const Settings& settings, Device device = {});

  /// The method's arguments. A saved graph's weights take what the options give for them.
  std::vector<Value> arguments(Need need);
  /// The inputs that --wrt names, or the floating tensors that are not an archive's members.
  std::vector<std::string> wrt(const BoundCall& call) const;
  /// The positions among the results that --of names.
  std::vector<int> of(const BoundCall& call) const;

  const Settings& settings;
  Module module;
  Inputs inputs;
  Function method;
  MethodSource source;
};

/// Where --device and --interpret say that a call runs.
Device device_to_run(const Settings& settings);
/// Applies --threads, and refuses a call that could not run as the options say.
void prepare_to_run(const Settings& settings);
/// Says so on standard error if the call that gave `report` did without a faster library.
void announce_fallback(const Settings& settings, const CallReport& report);

}  // namespace braze::cli
