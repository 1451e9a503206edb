#pragma once

#include "ir/base/error.h"

namespace braze::detail {

/// Gives `work()`. An Error that it throws without a location gets `where`, as that is by then.
template <class Work>
auto located_at(const Location& where, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    if (error.located()) throw;
    throw Error(error.message(), where);
  }
}

}  // namespace braze::detail
