#pragma once

// A kernel's key: all that its source depends on.
//
// One source serves many sizes, because sizes, strides and offsets are its parameters. But it is written for
// facts about them: that a stride is 1, that rows are short, that positions fit in 32 bits. So each back end
// works in three steps:
//
//   key_of(kernel)             decides all that depends on the numbers, and erases them;
//   print(key)                 writes the source, and a Formula for each parameter;
//   launch_of(source, kernel)  evaluates the formulas.
//
// A printer is given the key and never the kernel, and keys are compared member by member. So kernels with
// equal keys have one source, and a plan for new sizes prints nothing. To make code depend on a new fact, add
// that fact to the back end's Choices.

#include <functional>
#include <string>
#include <vector>

#include "codegen/schedule/kernel.h"

namespace braze::detail {

/// The longest stride that a key may hold.
inline constexpr int64_t longest_short_stride = 8;

/// For each buffer, the offset that all accesses to it share, or 0.
Shape shared_offsets(const Kernel& kernel);

/// `kernel` without its numbers. Sizes, limits and alignments become 0. A stride along an axis stays if it is
/// at most `longest[axis]` long, and any other becomes a label above longest_short_stride. An offset becomes
/// 0 if it is 0 or shared, and else a label. Two instructions then have equal strides only if they had, and
/// equal positions only if they had but for shared offsets.
Kernel structure_of(Kernel kernel, const Shape& longest);
size_t hash_of(const Kernel& structure);

/// Names only make a source easier to read. Without them, equal layers of a model have equal keys.
Kernel without_names(Kernel kernel);

template <class Choices>
struct KernelKey {
  Kernel structure;
  Choices choices;

  bool operator==(const KernelKey&) const = default;
};

/// A number of a launch, given the kernel with its numbers. It outlives the printer, so it captures by value.
using Formula = std::function<int64_t(const Kernel&)>;

/// The numbers that a source takes as arguments, in order.
class ParameterTable {
 public:
  /// The position of the parameter `name`, which is added if it is new. One name stands for one formula.
  int add(const std::string& name, Formula formula);
  bool contains(const std::string& name) const { return std::ranges::count(names_, name) > 0; }
  std::vector<int64_t> values_for(const Kernel& kernel) const;

 private:
  std::vector<std::string> names_;
  std::vector<Formula> formulas_;
};

}  // namespace braze::detail

template <class Choices>
struct std::hash<braze::detail::KernelKey<Choices>> {
  size_t operator()(const braze::detail::KernelKey<Choices>& key) const { return hash_of(key.structure); }
};
