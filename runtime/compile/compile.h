#pragma once

#include <braze/options.h>

#include <memory>
#include <optional>
#include <vector>

#include "autodiff/derivative.h"
#include "autodiff/partition.h"
#include "codegen/schedule/machine.h"
#include "fuser/group/fuse.h"
#include "fuser/lower/specialise.h"
#include "runtime/exec/interface.h"
#include "runtime/exec/layout.h"

namespace braze::detail {

struct Destinations;

enum class Stage : uint8_t { specialise, decompose, functionalise, simplify, fuse, schedule };

/// The kind of call that a program is for. Of a tensor only the type and the alignment matter, unless the
/// graph uses it as a number.
struct Signature {
  std::vector<Datum> arguments;
  /// As Executor::call_with_gradients takes them; each becomes an input, after flatten(arguments). Without
  /// them a derivative takes a contiguous `grad_outN` for each result N, or `tangent_NAME` for each input.
  std::optional<std::vector<Datum>> cotangents = {};
};

struct DerivativeRequest {
  enum class Form : uint8_t {
    with_results,  ///< Further outputs of one phase.
    alone,         ///< The only outputs, of a graph that writes to nothing.
    second_phase,  ///< The outputs of a phase of its own, which takes what the first saved, then the seeds.
  };

  std::vector<int> wrt;      ///< Positions in flatten(arguments).
  std::vector<int> of = {};  ///< Positions among the flattened results; every floating one if it is empty.
  Mode mode = Mode::reverse;
  Form form = Form::with_results;
};

/// What is wanted of a compilation.
struct Request {
  Options options;
  /// Before `fuse`, the program's graph is one that can be run in order, and differentiated.
  Stage last = Stage::schedule;
  Purpose purpose = Purpose::run;  ///< A derivative implies Purpose::differentiate.
  const DerivativeRequest* derivative = nullptr;
  const Destinations* destinations = nullptr;  ///< The caller's tensors, for the results.
  const Execution* execution = nullptr;        ///< Null unless an Executor will run the program.
  bool inputs_may_overlap = false;
  bool names_values = false;  ///< Gives each computed tensor a name of its own, for reports.
};

/// A graph that takes flatten(arguments) and gives flattened results, as far as the stages took it.
struct Phase {
  std::unique_ptr<Graph> graph;
  Fusion fusion = {};
  Layout layout = {};
};

struct Program {
  Interface interface;
  /// One, or a forward and a backward phase. None if the results cannot go straight to the destinations.
  std::vector<Phase> phases;
  std::vector<Saved> saved;  ///< What passes between two phases.
};

/// Takes `graph` through the stages. Whatever runs, explains or prints a graph calls this, so what is shown
/// is what runs. It makes no machine code: a Plan does, from a Phase.
///
/// Throws NeedsExecutor if the graph cannot be written out flat and the purpose is to run it, and a located
/// Error for any other purpose.
Program compile(const Graph& graph, const Signature& signature, const Request& request,
                const Machine& target = cpu_machine);

}  // namespace braze::detail
