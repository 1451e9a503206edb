#pragma once

#include <cstdint>

namespace braze::detail {

/// What scheduling needs to know about a back end. It never depends on the number of threads, so that
/// the order of every sum is the same however many there are.
struct Machine {
  /// Rows shorter than this take the column schedule, one row to a lane.
  int64_t shortest_row;
  /// A reduction with fewer outer points than this is split, to have at least so many, if it is long enough.
  int64_t rows_wanted, columns_wanted;
  /// The fewest inner points in a chunk of a split reduction.
  int64_t shortest_row_chunk, shortest_column_chunk;
  /// A row reduction that is split has at least this many chunks, if an eighth of that length allows.
  int64_t fewest_row_chunks;
  /// Whether the host's libraries may take its convolutions, and its threads can take points in order.
  bool is_host = false;
  /// Whether a GPU's scatters may add in an order that changes from run to run.
  bool float_atomics = false;

  constexpr Machine with_float_atomics(bool allowed) const {
    Machine machine = *this;
    machine.float_atomics = allowed;
    return machine;
  }
};

inline constexpr Machine cpu_machine{8, 64, 16384, 16384, 256, 0, true};
inline constexpr Machine cuda_machine{8, 1056, 131072, 8192, 128, 264};

}  // namespace braze::detail
