#pragma once

#include <braze/export.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace braze {

namespace detail {
class PendingFile;
}

/// Files that belong together, such as a model's state and an optimiser's. Each is written out and synced
/// when it is added, and none takes the place of an old file before commit(). The path `-` is standard
/// output.
class BRAZE_API FileBatch {
 public:
  void add(const std::string& path, std::string_view bytes);
  void commit();

 private:
  std::vector<std::shared_ptr<detail::PendingFile>> files_;
};

enum class FileContents : uint8_t { tensors, graph, json };

/// Throws an Error if `path` ends as the name of another kind of file does. Saving checks this too; call it
/// to learn before the work is done.
BRAZE_API void check_file_name(const std::string& path, FileContents contents);

}  // namespace braze
