#include "runtime/cpu/shared_library.h"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>

#include "ir/base/error.h"
#include "runtime/cpu/headroom.h"

namespace braze::detail {

SharedLibrary::SharedLibrary(const char* variable, const std::vector<std::string>& candidates, size_t bytes) {
  const Headroom room(bytes);
  const char* chosen = std::getenv(variable);
  const bool overridden = chosen && *chosen;
  std::string tried;
  for (const std::string& name : overridden ? std::vector<std::string>{chosen} : candidates) {
    if (name.empty()) continue;
    handle_ = dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (handle_) {
      const link_map* map = nullptr;
      path_ = dlinfo(handle_, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : name;
      failure_.clear();
      return;
    }
    // A file that exists but does not load says more than the list of those that are absent.
    const std::string reason = dlerror();
    if (overridden)
      failure_ = fmt::format("{} is set, but {}", variable, reason);
    else if (failure_.empty() && !reason.starts_with(name + ": cannot open shared object file"))
      failure_ = reason;
    tried += (tried.empty() ? "" : ", ") + name;
  }
  is_absent_ = failure_.empty();
  if (is_absent_) failure_ = fmt::format("tried {}; {} can name the file", tried, variable);
}

void* SharedLibrary::find(const char* symbol) const { return handle_ ? dlsym(handle_, symbol) : nullptr; }

SharedLibrary::Symbol SharedLibrary::require(const char* symbol) const {
  void* address = find(symbol);
  if (!address) fail("{} has no {}; it is too old, or not the library that was expected", path_, symbol);
  return {address};
}

}  // namespace braze::detail
