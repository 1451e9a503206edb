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

std::string_view name_of(Prim prim) {
  switch (prim) {
    case Prim::literal: return "prim::Constant";
    case Prim::number: return "prim::NumToTensor";
    case Prim::random_key: return "braze::random_key";
    case Prim::iota: return "aten::arange";
    case Prim::scan: return "aten::cumsum";
    case Prim::convolution: return "braze::convolution";
    case Prim::gather: return "braze::gather";
    case Prim::scatter: return "braze::scatter";
    case Prim::scatter_add: return "braze::scatter_add";
    case Prim::matmul: return "aten::matmul";
    case Prim::permute: return "aten::permute";
    case Prim::reshape: return "aten::reshape";
    case Prim::expand: return "aten::expand";
    case Prim::slice: return "aten::slice";
    case Prim::diagonal: return "aten::diagonal";
    case Prim::unfold: return "aten::unfold";
    case Prim::detach: return "aten::detach";
    case Prim::flip: return "aten::flip";
    case Prim::cat: return "prim::VarConcat";
    case Prim::clone: return "aten::clone";
    case Prim::with_gradient: return "braze::with_gradient";
    case Prim::copy: return "aten::copy_";
    case Prim::empty: return "aten::empty";
    case Prim::none:
    case Prim::pointwise:
    case Prim::reduce: break;
  }
  bug("a family of primitives has no single name");
}

}  // namespace braze::detail
