#pragma once

#include <optional>
#include <span>

#include "ir/base/datum.h"
#include "ir/ops/table.h"

// The default dtype of traced code. Each function that is called settles it anew.

namespace braze::detail::api {

struct DefaultDType {
  DType dtype = DType::f32;
  bool is_chosen = false;  ///< By an option, which then holds in all that the function calls.

  /// What it is in a function that has this option and these flattened arguments, and is called from here.
  DefaultDType inside(std::optional<DType> option, std::span<const Datum> arguments = {}) const;
};

/// While it lives, the current trace records under `inner`.
class DefaultDTypeScope {
 public:
  explicit DefaultDTypeScope(DefaultDType inner);
  /// For a function that only wraps another.
  explicit DefaultDTypeScope(std::optional<DType> option);
  DefaultDTypeScope(const DefaultDTypeScope&) = delete;
  DefaultDTypeScope& operator=(const DefaultDTypeScope&) = delete;
  ~DefaultDTypeScope();

 private:
  DefaultDType& current_;
  DefaultDType outer_;
};

/// Whether `node`, a tensor op with no mark, would compute otherwise under another default dtype.
bool depends_on_default_dtype(Node& node, const Overload& overload, std::span<const Datum> arguments);

}  // namespace braze::detail::api
