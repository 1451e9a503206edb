#include "runtime/cuda/toolkit.h"

#include <dlfcn.h>
#include <link.h>

#include <map>
#include <memory>

#include "formats/files.h"
#include "runtime/cuda/driver.h"

namespace braze::detail::cuda {
namespace {

/// The file of the library with this soname, however and from wherever the process loaded it; else empty.
std::string loaded_path(const std::string& soname) {
  const std::unique_ptr<void, int (*)(void*)> handle(dlopen(soname.c_str(), RTLD_LAZY | RTLD_NOLOAD),
                                                     dlclose);
  const link_map* map = nullptr;
  return handle && dlinfo(handle.get(), RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : "";
}

std::vector<std::string> toolkit_folders(const std::string& first) {
  const std::string configured = BRAZE_CUDA_FOLDER;
  std::vector<std::string> folders;
  if (!first.empty()) folders.push_back(first);
  if (!configured.empty()) folders.push_back(configured + "/");
  folders.emplace_back();
  if (configured != "/usr/local/cuda/lib64") folders.emplace_back("/usr/local/cuda/lib64/");
  return folders;
}

}  // namespace

Toolkit newest_for_architecture(int capability) {
  return capability < 75 ? Toolkit::cuda12 : Toolkit::cuda13;
}

Toolkit newest_for_gpu(int capability) {
  return Driver::get().major_version() < 13 ? Toolkit::cuda12 : newest_for_architecture(capability);
}

Toolkit newest_for_first_gpu() {
  const Driver& driver = Driver::probe();
  return driver.problem().empty() ? newest_for_gpu(driver.capability(0)) : Toolkit::cuda13;
}

std::vector<std::string> toolkit_candidates(const std::string& stem, Toolkit newest,
                                            const std::string& first_folder, const std::string& companion) {
  // By whether it is too new, then by its place in the search.
  std::multimap<std::pair<bool, size_t>, std::string> candidates;
  for (const Toolkit toolkit : {Toolkit::cuda13, Toolkit::cuda12}) {
    const std::string suffix = ".so." + std::to_string(static_cast<int>(toolkit)), soname = stem + suffix;
    const auto add = [&](size_t place, std::string path) {
      candidates.emplace(std::pair(toolkit > newest, place), std::move(path));
    };
    const std::string own = loaded_path(soname),
                      beside = companion.empty() ? "" : loaded_path(companion + suffix);
    if (!own.empty()) {
      add(0, own);
    } else if (!beside.empty()) {
      add(1, folder_of(beside) + soname);
    } else {
      size_t place = 2;
      for (const std::string& folder : toolkit_folders(first_folder)) add(place++, folder + soname);
    }
  }
  std::vector<std::string> paths;
  for (auto& [rank, path] : candidates) paths.push_back(std::move(path));
  return paths;
}

}  // namespace braze::detail::cuda
