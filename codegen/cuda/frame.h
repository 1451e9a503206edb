#pragma once

#include <string>
#include <vector>

#include "codegen/cuda/printer.h"
#include "codegen/cuda/text.h"

namespace braze::detail::cuda {

/// The `__global__` function around a kernel's body: its parameters, its constants and its index arithmetic.
/// A parameter or a constant is declared when its name is first asked for.
///
/// The position along axis 2 is the variable `i2`. Positions are unsigned, so the addresses of points
/// outside the nest, which are computed but never used, wrap around harmlessly.
///
/// The functions that take `instructions` define what those need. NVRTC warns about any other variable.
class Frame {
 public:
  explicit Frame(const Key& key);

  Text& text() { return text_; }

  /// 32 bits wide where the kernel allows it, else 64.
  std::string_view signed_type() const { return choices_.is_narrow ? "int" : "i64"; }
  std::string_view unsigned_type() const { return choices_.is_narrow ? "unsigned" : "u64"; }
  /// Defines a constant of the unsigned type.
  void define(const std::string& name, std::string_view value);
  void define_position(int axis, std::string_view value, const std::vector<int>& instructions);

  std::string buffer(int slot) const;
  static std::string scalar(int slot) { return fmt::format("scalar{}", slot); }
  /// A variable that holds the value of a constant instruction.
  std::string constant(const Instr& instr);
  /// A parameter of the unsigned type; returns `name`.
  std::string count(const std::string& name, Formula formula);
  /// The parameter that holds the size of `axis`.
  std::string size(int axis);

  /// The index of the block in a grid of any size. It may be past the last block.
  std::string block_index() const;
  /// Whether a block's index can be past the last.
  bool has_spare_blocks() const { return !choices_.is_narrow; }

  /// Takes `item` apart into one item of each of `axes`, and defines where each starts: as the position, or
  /// without `instructions` as `first` and the axis.
  void split(std::string item, const std::vector<Lanes>& axes,
             const std::optional<std::vector<int>>& instructions = {});
  /// For ragged lanes, defines `left`: how many points of their axis start at the first lane; for the item
  /// before a row's first aligned one, how many it has.
  void define_left(const Lanes& lanes, const std::vector<int>& instructions);
  /// Defines the addresses that depend on inner axes, or those that do not, from the positions.
  void locate(bool inner, const std::vector<int>& instructions);

  /// Defines the position and the addresses of the outer item `item`; `live`, that it exists and `condition`
  /// holds; and `items`, how many inner items it then has.
  void enter_outer_item(const Lanes& lanes, const std::string& item, const std::string& condition = {});
  /// Defines the position and the addresses of the inner item in the variable `item`.
  void enter_inner_item(const Lanes& lanes, const std::vector<int>& instructions);

  /// The variable that locate() defines for the `at` of an instruction; for an access, an index from
  /// buffer().
  std::string address(const Instr& instr) const;
  /// `factor` times the stride of `at` along `axis`, as a term to append: ` + i0 * stride0_0`.
  std::string term(const Linear& at, int axis, const std::string& factor);
  /// Indirect term n of an instruction, whose index has the value `index`, as a term to append.
  std::string indirect_term(int instruction, size_t n, const std::string& index);

  /// A block of `threads` takes `items_per_block` items of `axes`.
  Source finish(const std::vector<Lanes>& axes, int items_per_block, int threads);
  Source finish(Formula blocks, int threads);

 private:
  std::string number(std::string_view type, const std::string& name, Formula formula);

  const Kernel& kernel_;
  const Choices& choices_;
  Text text_;
  ParameterTable parameters_;
  std::vector<std::string> arguments_;  ///< Their declarations.
  std::vector<std::pair<DType, std::string>> constants_;
  std::vector<std::string> overflow_;  ///< The definitions of the numbers that are not arguments.
  std::vector<Linear> addresses_;      ///< The distinct ones.
  std::vector<size_t> owners_;         ///< For each of those, the first instruction that has it.
  Shape jumps_;                        ///< The distinct labels of the strides of indirect terms.
};

}  // namespace braze::detail::cuda
