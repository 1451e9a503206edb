#pragma once

#include <braze/options.h>

#include <memory>
#include <vector>

#include "ir/ops/builder/structure.h"
#include "ir/ops/table.h"
#include "runtime/exec/layout.h"
#include "runtime/exec/leaves.h"
#include "runtime/exec/tensor.h"

namespace braze::detail {

/// A compiled straight-line graph: a flat list of launches over planned buffers.
class Plan : public std::enable_shared_from_this<Plan> {
 public:
  /// Compiles every kernel of `layout`, which was made from `graph`.
  Plan(std::unique_ptr<Graph> graph, const Layout& layout, Device& device, const Options& options);

  /// Takes one argument for each of the graph's inputs, of the kind that it was planned for, and appends
  /// the graph's outputs to `outputs`.
  void run(Leaves arguments, std::vector<Datum>& outputs, CallMemory& memory) const;

  int64_t kernels() const { return kernels_; }
  int64_t library_calls() const { return std::ssize(commands_) - kernels_; }
  int64_t scratch_bytes() const { return scratch_bytes_; }

 private:
  /// How one number is had at each call.
  struct Number {
    enum class From : uint8_t { constant, argument, random_key, host_op, seal } from = From::constant;
    Scalar value;
    int argument = 0;
    const Node* node = nullptr;
    Overload overload;
    std::vector<int> operands;
  };
  struct ScalarArgument {
    int number;
    DType dtype;
  };
  struct Command {
    std::shared_ptr<Launcher> launcher;  ///< Null for a product.
    Product product;
    std::vector<Address> buffers;
    std::vector<ScalarArgument> scalars;
  };
  struct Output {
    enum class Is : uint8_t { root, view, number, fixed } is;
    Address root;
    Window window;
    int number = 0;
    Datum fixed;
  };

  void collect_numbers(ValueTable<int>& positions);
  int add_constant(Scalar value);
  int add_seal_of(const Address& address);
  int number_for(const Node& source, const ValueTable<int>& positions);
  Output output_for(SsaValue* value, const Address& root, const ValueTable<int>& positions) const;
  std::pmr::vector<Scalar> compute_numbers(Leaves arguments, CallMemory& memory) const;
  void keep_for(Recording& recording, Leaves arguments, std::span<const Tensor> results) const;

  Device& device_;
  std::unique_ptr<Graph> graph_;  ///< Kept only if there are host ops to run.
  std::vector<Number> numbers_;
  std::vector<Tensor> constants_;
  std::vector<TensorType> results_;
  std::vector<Command> commands_;
  std::vector<Output> outputs_;
  int64_t scratch_bytes_, kernels_ = 0;
};

}  // namespace braze::detail
