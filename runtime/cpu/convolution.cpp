#include "runtime/cpu/convolution.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "ir/base/locks.h"
#include "ir/ops/builder/structure.h"
#include "runtime/cpu/headroom.h"
#include "runtime/cpu/onednn.h"
#include "runtime/cpu/parallel.h"
#include "runtime/exec/tensor.h"

namespace braze::detail::cpu {
namespace {

using onednn::Format;
using onednn::Recipe;

/// Multiply-adds that repay waking the other threads.
constexpr double least_parallel_work = 1 << 18;

/// A format of activations that the fuser's kernels can read and write too.
struct Arrangement {
  Format format;
  int64_t block;
};

Arrangement channels_last(const Shape& sizes) {
  Shape strides = contiguous_strides(blocked_sizes(sizes, 1, sizes[1]));
  strides[1] = 1;
  strides.pop_back();
  return {Format::strided(sizes, strides), sizes[1]};
}

std::optional<Arrangement> recognise(const Format& format, const Shape& sizes) {
  std::vector<Arrangement> known = {channels_last(sizes),
                                    {Format::strided(sizes, contiguous_strides(sizes)), 1}};
  for (const int64_t block : {4, 8, 16})
    if (sizes[1] % block == 0) known.push_back({Format::blocked(sizes, block), block});
  const auto found = std::ranges::find(known, format, &Arrangement::format);
  return found == known.end() ? std::nullopt : std::optional(*found);
}

/// A weight's window in PyTorch's order of dimensions, in oneDNN's.
Window as_onednn_weight(Shape sizes, Shape strides, const ConvolutionShape& shape) {
  sizes[0] /= shape.groups;
  const int64_t group_stride = sizes[0] * strides[0];
  if (shape.transposed) {
    std::swap(sizes[0], sizes[1]);
    std::swap(strides[0], strides[1]);
  }
  if (shape.groups > 1) {
    sizes.insert(sizes.begin(), shape.groups);
    strides.insert(strides.begin(), group_stride);
  }
  for (size_t dim = 0; dim < sizes.size(); ++dim)
    if (sizes[dim] == 1) strides[dim] = numel(sizes);  // It may be 0, which oneDNN takes for a broadcast.
  return {std::move(sizes), std::move(strides)};
}

/// The formats that oneDNN prefers, unless they pad the channels; channels last then.
std::optional<std::pair<Arrangement, Arrangement>> arrange(const Shape& x, const Shape& weight,
                                                           const ConvolutionShape& shape) {
  const Shape result = shape.result_sizes(x, weight);
  const Shape weight_sizes = as_onednn_weight(weight, contiguous_strides(weight), shape).sizes;
  const Headroom room;
  const OpenMpLimit limit(1);  // So that the choice is the same whenever it is made.
  const auto find = [&](const Format& from, const Format& to) {
    std::optional<Recipe> recipe = Recipe::find(from, weight_sizes, to, result[1], shape, false);
    return recipe && !recipe->is_reference() ? recipe : std::nullopt;
  };
  if (const auto preferred = find(Format::any(x), Format::any(result))) {
    const auto from = recognise(preferred->input(), x), to = recognise(preferred->result(), result);
    if (from && to) return std::pair(*from, *to);
  }
  const std::pair plain(channels_last(x), channels_last(result));
  return find(plain.first.format, plain.second.format) ? std::optional(plain) : std::nullopt;
}

using Vector = float __attribute__((vector_size(16)));
constexpr int64_t lanes = sizeof(Vector) / sizeof(float);

/// Adds `shift` to each of `rows` runs of its length. oneDNN's own bias is slow in a transposed convolution.
void shift_in_place(float* values, int64_t rows, std::span<const float> shift) {
  const int64_t length = std::ssize(shift);
  for (; rows > 0; --rows, values += length) {
    int64_t i = 0;
    for (; i + lanes <= length; i += lanes) {
      Vector x, y;
      std::memcpy(&x, values + i, sizeof x);
      std::memcpy(&y, &shift[i], sizeof y);
      x += y;
      std::memcpy(values + i, &x, sizeof x);
    }
    for (; i < length; ++i) values[i] += shift[i];
  }
}

/// oneDNN's own relu would turn NaN into 0.
void relu_in_place(float* values, int64_t count) {
  const float* end = values + count;
#pragma GCC unroll 4
  for (; end - values >= lanes; values += lanes) {
    Vector x;
    std::memcpy(&x, values, sizeof x);
    x = Vector{} > x ? Vector{} : x;
    std::memcpy(values, &x, sizeof x);
  }
  for (; values != end; ++values) *values = *values < 0 ? 0 : *values;
}

/// A convolution's weight in the format that oneDNN wants, with a scale for each output channel folded in.
class PackedWeight {
 public:
  struct Source {
    const void* data;
    uint64_t seal;  ///< Of its storage. With 0 nothing is known about the bytes, and nothing is reused.
    /// Output channels come first: in one dimension, or in two.
    const Shape& sizes;
    const Format& format;
    std::span<const float> scale;
  };

  PackedWeight(const Source& source, const Format& wanted)
      : origin_(source.data),
        seal_(source.seal),
        from_(source.format),
        to_(wanted),
        scale_(source.scale.begin(), source.scale.end()),
        memory_(cpu_device(), wanted.bytes()) {
    if (std::ranges::all_of(scale_, [](float factor) { return factor == 1; })) {
      onednn::reorder(from_, origin_, to_, memory_.data());
      return;
    }
    // Terms of both signs would add up to NaN, where the scaled sum is infinite.
    if (std::ranges::any_of(scale_, [](float factor) { return std::isinf(factor); }))
      fail("cannot fuse an infinite factor into the convolution before it; run with fusion off (--no-fuse)");
    const auto plain = Format::strided(source.sizes, contiguous_strides(source.sizes));
    const Storage scaled(cpu_device(), plain.bytes());
    onednn::reorder(from_, origin_, plain, scaled.data());
    const int64_t length = numel(source.sizes) / std::ssize(scale_);
    auto* next = reinterpret_cast<float*>(scaled.data());
    for (const float factor : scale_)
      for (const float* end = next + length; next != end; ++next) *next *= factor;
    onednn::reorder(plain, scaled.data(), to_, memory_.data());
  }

  /// Plans for other input sizes share a copy that is still in use.
  static std::shared_ptr<const PackedWeight> of(const Source& source, const Format& wanted) {
    static Mutex mutex;
    static std::vector<std::weak_ptr<const PackedWeight>> in_use;
    const std::scoped_lock lock(mutex);
    std::erase_if(in_use, [](const auto& packed) { return packed.expired(); });
    for (const auto& other : in_use)
      if (auto packed = other.lock(); packed && packed->stands_for(source, wanted)) return packed;
    auto packed = std::make_shared<const PackedWeight>(source, wanted);
    in_use.push_back(packed);
    return packed;
  }

  /// Whether packing `source`, which has a seal, is certain to give these bytes.
  bool stands_for(const Source& source, const Format& wanted) const {
    return seal_ == source.seal && origin_ == source.data && from_ == source.format && to_ == wanted &&
           scale_.size() == source.scale.size() &&
           std::memcmp(scale_.data(), source.scale.data(), source.scale.size_bytes()) == 0;
  }

  const void* data() const { return memory_.data(); }

 private:
  const void* origin_;
  uint64_t seal_;
  Format from_, to_;
  std::vector<float> scale_;
  Storage memory_;
};

class ConvolutionLauncher final : public Launcher {
 public:
  explicit ConvolutionLauncher(const Convolution& convolution)
      : convolution_(convolution),
        arrangements_(arrange(convolution.input, convolution.weight, convolution.shape).value()),
        result_(convolution.shape.result_sizes(convolution.input, convolution.weight)),
        weight_(as_onednn_weight(convolution.weight, convolution.weight_strides, convolution.shape)),
        weight_format_(Format::strided(weight_.sizes, weight_.strides)) {}

  void launch(std::span<void* const> buffers, std::span<const uint64_t> scalars) override {
    const int parts = thread_count();
    const OpenMpLimit limit(uses_openmp() ? parts : 1);
    const onednn::Primitive& primitive = primitive_for(uses_openmp() ? parts : 1);
    const std::span scale(static_cast<const float*>(buffers[2]), result_[1]);
    const auto weight =
        packed({buffers[1], scalars[0], weight_.sizes, weight_format_, scale}, primitive.recipe().weight());

    auto* result = static_cast<float*>(buffers.back());
    if (convolution_.has_residual && buffers[4] != result)
      parallel_ranges(numel(result_), parts, [&](int, int64_t begin, int64_t end) {
        std::copy_n(static_cast<const float*>(buffers[4]) + begin, end - begin, result + begin);
      });
    primitive.run(buffers[0], weight->data(), convolution_.shape.transposed ? nullptr : buffers[3], result);
    if (convolution_.shape.transposed) add_shift(result, static_cast<const float*>(buffers[3]), parts);
    if (convolution_.has_relu)
      parallel_ranges(numel(result_), parts,
                      [&](int, int64_t begin, int64_t end) { relu_in_place(result + begin, end - begin); });
  }

 private:
  void add_shift(float* result, const float* shift, int parts) const {
    const int64_t block = arrangements_.second.block, blocks = result_[1] / block;
    const int64_t points = numel(result_) / result_[0] / result_[1];
    parallel_ranges(result_[0] * blocks * points, parts, [&](int, int64_t row, int64_t end) {
      while (row < end) {
        const int64_t rows = std::min(end - row, points - row % points);
        shift_in_place(result + row * block, rows, std::span(shift + row / points % blocks * block, block));
        row += rows;
      }
    });
  }

  int thread_count() const {
    const Shape& coarse = convolution_.shape.transposed ? convolution_.input : result_;
    const int64_t points = numel(coarse) / coarse[1];
    const double work = static_cast<double>(points) * static_cast<double>(numel(weight_.sizes));
    // A smaller team than the last would make OpenMP end threads, only to start them again.
    return work < least_parallel_work ? 1 : threads();
  }

  const onednn::Primitive& primitive_for(int thread_count) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = primitives_.find(thread_count); found != primitives_.end()) return found->second;
    // The weight is packed next, through up to two copies and with more code that oneDNN generates.
    const Headroom room(2 * weight_format_.bytes());
    std::optional<Recipe> recipe =
        Recipe::find(arrangements_.first.format, weight_.sizes, arrangements_.second.format, result_[1],
                     convolution_.shape, convolution_.has_residual);
    if (!recipe)
      fail("oneDNN cannot convolve sizes {} with {}", to_string(convolution_.input),
           to_string(convolution_.weight));
    return primitives_.emplace(thread_count, std::move(*recipe)).first->second;
  }

  std::shared_ptr<const PackedWeight> packed(const PackedWeight::Source& source, const Format& wanted) {
    if (source.seal == 0) return std::make_shared<const PackedWeight>(source, wanted);
    const std::scoped_lock lock(mutex_);
    if (!packed_ || !packed_->stands_for(source, wanted)) packed_ = PackedWeight::of(source, wanted);
    return packed_;
  }

  const Convolution convolution_;
  const std::pair<Arrangement, Arrangement> arrangements_;
  const Shape result_;
  const Window weight_;
  const Format weight_format_;

  Mutex mutex_;
  std::map<int, onednn::Primitive> primitives_;  ///< By the number of threads.
  std::shared_ptr<const PackedWeight> packed_;
};

}  // namespace

std::optional<Blocks> convolution_blocks(const Shape& x, const Shape& weight, const ConvolutionShape& shape) {
  if (!onednn::has_primitives()) return std::nullopt;
  for (size_t i = 0; i < shape.padding.size(); ++i)  // Its kernels assume that every window meets the input.
    if (shape.padding[i] > (weight[i + 2] - 1) * shape.dilation[i] || shape.dilation[i] > x[i + 2])
      return std::nullopt;
  const auto arrangements = arrange(x, weight, shape);
  if (!arrangements) return std::nullopt;
  return Blocks{arrangements->first.block, arrangements->second.block};
}

std::shared_ptr<Launcher> prepare_convolution(const Convolution& convolution) {
  return std::make_shared<ConvolutionLauncher>(convolution);
}

}  // namespace braze::detail::cpu
