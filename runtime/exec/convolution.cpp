#include "runtime/exec/convolution.h"

#include "fuser/group/prepare.h"

namespace braze::detail {

Convolution Convolution::of(const Node& node) {
  return {.input = unblocked_sizes(node.input(0)->tensor().sizes, 1),
          .weight = node.input(1)->tensor().sizes,
          .weight_strides = stored_window(node.input(1)).value().strides,
          .shape = ConvolutionShape::of(node),
          .has_residual = node.operands().size() == 5,
          .has_relu = node.int_argument(node.inputs().size() - 1) != 0};
}

}  // namespace braze::detail
