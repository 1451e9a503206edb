#pragma once

#include <map>

#include "codegen/cpu/printer.h"
#include "codegen/cpu/writer.h"

namespace braze::detail::cpu {

/// Which points the lanes of a vector stand for.
struct Lanes {
  int axis = -1;  ///< The one they run along; -1 where code is scalar.
  int width = 1;
  int parts = 1;
  /// If above 1, the size of the next axis, which is so short that a vector holds several of its rows.
  int columns = 1;
  Reg mask;  ///< The lanes that are in range, if not all are: some leading ones, at least one row.
  /// Whether each part takes up the short rows where the one before left off, so that no lane is idle.
  bool packed = false;

  /// Whole steps along `axis` that one part covers.
  int rows() const { return width / columns; }
  /// The lanes of a part that stand for points.
  int used() const { return packed ? width : rows() * columns; }
  /// A lane's point is `point(part, lane)` points on from the start of the row `first_row(part)`.
  int first_row(int part) const { return packed ? 0 : part * rows(); }
  int point(int part, int lane) const { return packed ? part * width + lane : lane; }
};

/// The kernel's arguments and loop indices at the place being written, and through them its memory.
class Accessor {
 public:
  Accessor(const Kernel& kernel, Writer& writer, Source& source, bool is_narrow);

  /// An i64 argument, which keeps a number out of the source. One name stands for one formula.
  Reg parameter(const std::string& name, Formula formula);
  Reg scalar(int slot);
  Reg size(int axis);
  /// The box's range along an outer axis.
  Reg begin(int axis);
  Reg end(int axis);
  /// A piece of this thread's scratch memory.
  Reg scratch(const std::string& name, const Formula& bytes);
  Reg scratch(const std::string& name, int64_t bytes);

  /// The address of instruction i's element in the first lane, or its position if it has no buffer.
  /// Axes without an index count as 0, so calling it in an outer loop hoists that part of the sum.
  Reg address(int i);
  Reg stride(int i, int axis);
  /// From now on, instruction i uses `strides` from `base` in place of its own buffer.
  void redirect(int i, const Reg& base, const Shape& strides);

  /// The sum of instruction i's indirect terms, given the values of the body; empty if it has none. It is an
  /// i64 if all lanes share it, and else an i32 if that fits.
  Reg shift(int i, const Regs& values);
  /// Instruction i's position in every lane, as i32 if it fits.
  Reg position(int i, const Reg& shift);
  /// The address of instruction i's element in every lane.
  Reg pointers(int i, const Reg& shift);
  /// `mask` may be empty.
  Reg load(int i, const Reg& mask, const Reg& shift);
  void store(int i, const Reg& value, const Reg& mask, const Reg& shift);
  /// The lanes that are in range and, if there is a `mask`, in that too. Empty if all are.
  Reg active(const Reg& mask);

  /// Asks for the elements `distance` beyond those of instruction i, if it loads whole, contiguous vectors or
  /// stores them through the caches: as many as `steps` steps take. They need not exist.
  void prefetch(int i, const Reg& distance, double steps = 1);

  /// How many points along `axis`, from `begin` on, lie before a row's first whole cache line, if the box's
  /// rows are long and are stored past the caches; else 0. Empty if that cannot be so at any size.
  Reg points_before_line(int axis, const Reg& begin);

  /// Whole vectors at consecutive addresses, in memory that is padded for them.
  Reg load_vectors(const Reg& pointer, Element element);
  void store_vectors(const Reg& pointer, const Reg& value);

  /// Whether instruction i's elements are near enough along `axis` to be shuffled into lanes.
  bool has_short_stride(int i, int axis) const;

  Regs indices;  ///< For each axis; empty outside its loop.
  Lanes lanes;

 private:
  /// The elements of one vector, when their distances are known and small.
  struct Window {
    int64_t first = 0, length = 0;  ///< Relative to part_address.
    std::vector<int64_t> offsets;   ///< Of each lane, from `first`.
    bool repeats = false;           ///< Whether lanes share elements.
  };
  struct Redirection {
    Reg base;
    Shape strides;
  };

  const Shape& strides(int i) const;
  Reg argument(Element element, const std::string& name, std::string_view array, int index);
  bool varies_across_lanes(int i) const;
  std::optional<Window> window(int i, int part) const;
  /// `mask` moved from lanes to the window's elements, and padded to a power of two.
  Reg window_mask(const Window& window, const Reg& mask);
  Reg part_address(int i, int part);
  /// The distance of each lane's element from part_address.
  Reg lane_offsets(int i, int part);
  void store_part(int i, const Reg& first, const Reg& value, const Reg& mask);
  /// Whether the contiguous store i goes through the caches in this step. Empty if it always does.
  Reg stays_cached(int i);
  void store_contiguous(int i, const Reg& value);

  const Kernel& kernel_;
  Writer& w_;
  Source& source_;
  Element offset_element_;
  std::map<int, Reg> starts_;  ///< Each instruction's position where all indices are 0.
  std::map<int, Redirection> redirections_;
};

/// Whether a kernel's outputs are so large that they would be gone from the caches before anything read them.
bool stores_past_caches(const Kernel& kernel);

/// Unaligned and unmasked.
Reg load(const Reg& pointer, RegType type);
void store(const Reg& pointer, const Reg& value);
/// Asks for the lines of `bytes` from `pointer` on, which need not exist. They wait in the second cache,
/// which can have more of them on the way than the first.
void prefetch(const Reg& pointer, int bytes = 1);

}  // namespace braze::detail::cpu
