#include "runtime/exec/faults.h"

#include <map>
#include <vector>

#include "ir/base/locks.h"

namespace braze::detail {
namespace {

/// A GPU reports a fault after the plan that raised it may be gone, so sites last as long as the process.
struct Sites {
  Mutex mutex;
  std::map<std::string, int32_t> codes;
  std::vector<Error> errors;
};

Sites& sites() {
  static Sites& all = *new Sites;
  return all;
}

}  // namespace

int32_t fault_code(const std::string& message, const Location& location) {
  const Error error(message, location);
  Sites& all = sites();
  const std::scoped_lock lock(all.mutex);
  int32_t& code = all.codes[error.what()];
  if (code == 0) {
    all.errors.push_back(error);
    code = static_cast<int32_t>(all.errors.size());
  }
  return code;
}

void throw_pending_fault(Device& device) {
  const int32_t code = device.take_fault();
  if (code == 0) return;
  Sites& all = sites();
  const std::scoped_lock lock(all.mutex);
  if (code < 0 || code > all.errors.size()) bug("a kernel raised the unknown fault {}", code);
  throw Error(all.errors[code - 1]);
}

}  // namespace braze::detail
