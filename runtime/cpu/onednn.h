#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "ir/ops/builder/convolution.h"

// The primitives of oneDNN that convolution uses, behind one interface for its versions 2 and 3. All data is
// float32. Work runs on as many OpenMP threads as were allowed when its primitive was made.

namespace braze::detail::cpu::onednn {

/// Whether the library is open and has all that this file needs. Nothing else here may be called if not.
bool has_primitives();

/// A memory descriptor: sizes, and where each element is.
class Format {
 public:
  /// Leaves the choice to a primitive.
  static Format any(const Shape& sizes);
  static Format strided(const Shape& sizes, const Shape& strides);
  /// Dimension 1 in blocks of 4, 8 or 16.
  static Format blocked(const Shape& sizes, int64_t block);
  explicit Format(std::shared_ptr<const void> descriptor) : descriptor_(std::move(descriptor)) {}

  const void* get() const { return descriptor_.get(); }
  size_t bytes() const;
  bool operator==(const Format& other) const;

 private:
  std::shared_ptr<const void> descriptor_;
};

/// Copies elements from one format to another.
void reorder(const Format& from_format, const void* from, const Format& to_format, void* to);

/// How oneDNN would run a convolution, with a bias unless it is transposed. Its weight is [groups, outputs,
/// inputs, kernel...], without the first if that is 1, whether it is transposed or not.
class Recipe {
 public:
  /// If `accumulates`, it adds to what the result's memory holds. Nothing if oneDNN has no way to run it.
  static std::optional<Recipe> find(const Format& input, const Shape& weight, const Format& result,
                                    int64_t channels, const ConvolutionShape& shape, bool accumulates);

  Format input() const;
  Format weight() const;
  Format result() const;
  /// Whether this is oneDNN's reference code, which is far slower than a matrix product.
  bool is_reference() const;

 private:
  friend class Primitive;
  explicit Recipe(std::shared_ptr<void> descriptor) : descriptor_(std::move(descriptor)) {}
  Format format(int query, int index = 0) const;

  std::shared_ptr<void> descriptor_;
};

/// A compiled recipe. Threads may run it at once.
class Primitive {
 public:
  explicit Primitive(Recipe recipe);

  const Recipe& recipe() const { return recipe_; }
  /// `bias` is null if there is none.
  void run(const void* input, const void* weight, const void* bias, void* result) const;

 private:
  Recipe recipe_;
  std::shared_ptr<void> primitive_;
};

}  // namespace braze::detail::cpu::onednn
