#include "ir/graph/primitive.h"

#include "ir/base/error.h"

namespace braze::detail {

std::string_view name_of(Reduction reduction) {
  switch (reduction) {
    case Reduction::sum: return "aten::sum";
    case Reduction::prod: return "braze::prod";
    case Reduction::amax: return "aten::amax";
    case Reduction::amin: return "aten::amin";
  }
  bug("unknown reduction");
}

Pointwise combiner(Reduction reduction) {
  switch (reduction) {
    case Reduction::sum: return Pointwise::add;
    case Reduction::prod: return Pointwise::mul;
    case Reduction::amax: return Pointwise::maximum;
    case Reduction::amin: return Pointwise::minimum;
  }
  bug("unknown reduction");
}

Scalar identity(Reduction reduction, DType dtype) {
  switch (reduction) {
    case Reduction::sum: return 0;
    case Reduction::prod: return 1;
    case Reduction::amax: return lowest(dtype);
    case Reduction::amin: return highest(dtype);
  }
  bug("unknown reduction");
}

}  // namespace braze::detail
