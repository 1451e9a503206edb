#include "codegen/cuda/printer.h"

#include "codegen/cuda/schedules.h"
#include "ir/base/error.h"

namespace braze::detail::cuda {

Program print(const Kernel& kernel) {
  switch (kernel.schedule) {
    case Schedule::pointwise: return print_pointwise(kernel);
    case Schedule::tiled: return print_tiled(kernel);
    case Schedule::row:
    case Schedule::column: return print_reduction(kernel);
    case Schedule::row_scan:
    case Schedule::column_scan: return print_scan(kernel);
    case Schedule::row_scatter:
    case Schedule::column_scatter: break;
  }
  bug("a GPU has no {} schedule", name_of(kernel.schedule));
}

}  // namespace braze::detail::cuda
