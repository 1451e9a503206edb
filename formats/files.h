#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace braze::detail {

/// An open file, or none if its number is negative.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() { close(); }

  explicit operator bool() const { return number_ >= 0; }
  int get() const { return number_; }
  /// Negative unless it is a regular file.
  int64_t size() const;
  /// All that is left. Throws an Error that names the file as `name`, and the cause.
  std::string read(const std::string& name) const;
  bool write(std::string_view bytes) const;
  /// Some file systems report a full disk only now.
  bool close();

 private:
  int number_;
};

/// The folder of `path` with its last slash, or nothing.
inline std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

/// The name under which errors mention `path`: `<stdin>` for `-`.
std::string display_name(const std::string& path);

/// A whole file; `-` is standard input. Throws an Error that names the file and the cause.
std::string read_file(const std::string& path);

/// A file's new contents, written out and synced but not yet in place, so that several files can appear
/// together. A symbolic link is followed. What cannot be replaced (a pipe, a device, /dev/stdout, or `-` for
/// standard output) is written directly, on commit. Throws an Error that names the file and the cause.
class PendingFile {
 public:
  PendingFile(std::string path, std::string_view bytes);
  /// For a cache: a private file that replaces whatever has its name in an open folder. Nothing is synced, so
  /// a power cut may leave it torn.
  PendingFile(const Descriptor& folder, const std::string& name, std::string_view bytes);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  /// Without a commit, the file stays as it was.
  ~PendingFile();

  void commit();

  /// How the name of a file that is not yet in place begins. A killed writer may leave one behind.
  static constexpr std::string_view draft_prefix = ".braze-";

 private:
  /// Without a `mode`, the file has the usual permissions.
  void write_draft(std::string_view bytes, std::optional<unsigned> mode);

  int folder_;  ///< That the paths are relative to.
  bool syncs_;
  std::string path_, target_;
  std::string temporary_;  ///< Empty if the file is written directly, from `held_`.
  std::string held_;
};

/// Writes the whole file or, if that fails or the power does, leaves `path` as it was.
void write_file(const std::string& path, std::string_view bytes);

// A file that braze writes is in the format that its name promises, or is not written.

/// Whether `path` ends in `suffix`, which is in lower case, in any case.
bool has_suffix(std::string_view path, std::string_view suffix);

/// Throws an Error if `path` ends as the name of a model or a graph does.
void check_tensors_suffix(const std::string& path);
/// Throws an Error if `path` ends as the name of a file of tensors, or of one of PyTorch's, does.
void check_graph_suffix(const std::string& path);
/// Throws an Error if `path` ends as the name of a model, a graph or a file of tensors does.
void check_report_suffix(const std::string& path);

}  // namespace braze::detail
