#pragma once

#include <braze/braze.h>

// Checks for unit tests, in the CMake target braze::testing. Each throws a Failure, so any test framework can
// report it. Arguments are never changed: every run has copies that share memory as the originals do. Checks
// that run a function reset the seed.

namespace braze::testing {

/// what() is the whole report.
class BRAZE_API Failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// What is checked: a lambda or function, a Function, a Graph, or graph text.
class Subject {
 public:
  template <class F>
    requires(!std::is_convertible_v<F, std::string_view> && !std::is_same_v<F, Graph>)
  Subject(F function, Place place = Place::here())
      : function_(detail::api::as_function(std::move(function), place)) {}
  Subject(const Graph& graph) : function_(graph) {}
  Subject(const std::string& text) : Subject(Graph::parse(text)) {}
  Subject(const char* text) : Subject(Graph::parse(text)) {}

  const Function& function() const { return function_; }

 private:
  Function function_;
};

/// An element is close if |got - want| <= relative * (|want| + 1). Integers, NaN and infinities must match.
struct Tolerance {
  std::optional<double> relative = {};  ///< By default, one that suits the dtype.
  /// Replaces the 1 by the expected tensor's largest magnitude, if that is greater: for sums that cancel.
  bool scaled = false;
};

/// On the CPU, uniform in [low, high), and the same for the same seed. Integers are rounded down.
BRAZE_API Tensor random_tensor(const Shape& sizes, DType dtype = DType::f32, uint64_t seed = 0,
                               double low = -1, double high = 1);

/// On the CPU, and decided by `seed` and `name`: what the command line makes up for an input. Floats are
/// uniform in (-1, 1), or in (0, 1) if `positive`, and integers run from 1 to 9.
BRAZE_API Tensor random_input(const std::string& name, const Shape& sizes, DType dtype, uint64_t seed = 0,
                              bool positive = false);

struct Comparison {
  double largest_error = 0;  ///< In the units of Tolerance::relative.
  std::string complaint;     ///< Empty if the tensors are close; else how many differ, and the worst.
};
BRAZE_API Comparison compare(const Tensor& got_tensor, const Tensor& want_tensor,
                             const Tolerance& tolerance = {});

/// Compares tensors or numbers, or lists and tuples of them. `what` starts the report.
BRAZE_API void assert_close(const Value& got, const Value& want, const Tolerance& tolerance = {},
                            const std::string& what = "the value");

/// For testing a pass: in the reference evaluator both give the same results and writes, bit for bit, which
/// share memory in the same way.
BRAZE_API void assert_equivalent(const Subject& changed, const Subject& original,
                                 const std::vector<Value>& arguments);

struct TraceCheck {
  Tolerance tolerance = {};
  bool gradients = true;             ///< For every floating tensor, with random cotangents.
  std::vector<Device> devices = {};  ///< By default the CPU, and the first GPU if there is one.
  /// What the reference evaluator runs, if not the subject: the original, to test a pass that rounds
  /// otherwise.
  std::optional<Subject> reference = {};
  std::optional<Tolerance> gradient_tolerance = {};  ///< By default `tolerance`, scaled.
};

/// Compares the compiled subject with the reference evaluator on each device: results, writes to arguments,
/// what shares memory with what, and gradients.
BRAZE_API void check_trace(const Subject& subject, const std::vector<Value>& arguments,
                           const TraceCheck& check = {});

/// Compares the compiled gradients of every float64 tensor with central differences, element by element.
BRAZE_API void gradcheck(const Subject& subject, const std::vector<Value>& arguments, double step = 1e-6,
                         double tolerance = 1e-6, Device device = {});

/// Asserts that one call launches exactly `count` generated kernels.
BRAZE_API void assert_kernels(const Subject& subject, const std::vector<Value>& arguments, int64_t count,
                              Device device = {});

/// Checks that plain strings occur in a text, in order:
///
///     FileCheck().check("aten::add").check_next("aten::relu").check_not("aten::mul").run(graph);
class BRAZE_API FileCheck {
 public:
  /// The checks in comments such as `# CHECK: aten::add`. The other directives are CHECK-NOT, CHECK-NEXT,
  /// CHECK-SAME, CHECK-DAG, CHECK-COUNT-n and CHECK-COUNT-EXACTLY-n; a misspelt one is a Failure.
  static FileCheck parse(std::string_view script, std::string_view prefix = "CHECK");

  /// Occurs after the previous match.
  FileCheck& check(const std::string& pattern);
  /// Does not occur between the previous match and the next, or the end.
  FileCheck& check_not(const std::string& pattern);
  /// Occurs on the line after the previous match.
  FileCheck& check_next(const std::string& pattern);
  /// Occurs later on the line of the previous match.
  FileCheck& check_same(const std::string& pattern);
  /// Occurs `count` times. If `exactly`, it does not occur again before the next match, or the end.
  FileCheck& check_count(const std::string& pattern, size_t count, bool exactly = false);
  /// Adjacent checks of this kind may match in any order, but not the same text.
  FileCheck& check_dag(const std::string& pattern);

  /// Throws a Failure that shows the text if a check fails, or if there is no check.
  void run(std::string_view text) const;
  void run(const Graph& graph) const { run(graph.text()); }

 private:
  enum class Rule : uint8_t { anywhere, absent, next_line, same_line, any_order };
  struct Check {
    Rule rule;
    std::string pattern;
    std::string label;  ///< For the report.
  };
  class Matcher;

  FileCheck& add(Rule rule, const std::string& pattern, std::string_view directive);
  void add_directive(std::string_view suffix, const std::string& pattern);

  std::vector<Check> checks_;
};

}  // namespace braze::testing
