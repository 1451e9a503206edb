#pragma once

#include "api/module/model.h"

namespace braze::detail {

/// One call of a Model's method on its device, as a Module makes it.
std::vector<Datum> call_method(auto&& model, const std::string& method, std::vector<Datum> arguments) {
  const std::shared_ptr<const Model::Entry> entry = model.entry(method);
  return model.finish(*entry,
                      entry->executor->call(model.with_state(*entry, std::move(arguments)), model.device()));
}

}  // namespace braze::detail
