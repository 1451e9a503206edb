#include "formats/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <new>
#include <system_error>

#include "ir/base/error.h"
#include "ir/base/limits.h"

namespace braze::detail {
namespace {

[[noreturn]] void fail_to(std::string_view verb, const std::string& name) {
  const std::string cause = std::generic_category().message(errno);
  fail_at(in_file(name), "cannot {} the file: {}", verb, cause);
}

/// Waits until what was written is on the disk. Some file systems have no way to.
bool sync(const Descriptor& file) { return ::fsync(file.get()) == 0 || errno == EINVAL; }

/// Calls `create` with new names in the folder of `target` until one is free. Empty if it fails otherwise.
template <class Create>
std::string create_beside(const std::string& target, Create create) {
  static std::atomic<unsigned> serial = 0;
  while (true) {
    std::string name =
        fmt::format("{}{}{}-{}.tmp", folder_of(target), PendingFile::draft_prefix, ::getpid(), serial++);
    if (create(name.c_str())) return name;
    if (errno != EEXIST) return {};
  }
}

/// Names for an open descriptor. Replacing the file behind one would hide the output from its holder.
bool names_descriptor(std::string_view path) {
  return path == "-" || path.starts_with("/dev/fd/") || path.starts_with("/proc/");
}

/// The end of a chain of symbolic links, which need not exist.
std::string follow_links(const std::string& path) {
  constexpr int max_links = 40;
  std::string current = path;
  for (int links = 0; links < max_links; ++links) {
    char buffer[PATH_MAX];
    const ssize_t length =
        names_descriptor(current) ? -1 : ::readlink(current.c_str(), buffer, sizeof buffer);
    if (length <= 0) return current;
    current = (buffer[0] == '/' ? "" : folder_of(current)) + std::string(buffer, length);
  }
  errno = ELOOP;
  fail_to("write", path);
}

void refuse_suffixes(const std::string& path, std::initializer_list<std::string_view> suffixes,
                     std::string_view what, std::string_view instead) {
  for (const std::string_view suffix : suffixes)
    if (has_suffix(path, suffix))
      fail_at(in_file(path), "braze does not write {} as a {} file; end the name in {}", what, suffix,
              instead);
}

}  // namespace

int64_t Descriptor::size() const {
  struct stat status{};
  return ::fstat(number_, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : -1;
}

bool Descriptor::write(std::string_view bytes) const {
  if (number_ < 0) return false;
  while (!bytes.empty()) {
    const ssize_t count = ::write(number_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) bytes.remove_prefix(count);
  }
  return true;
}

bool Descriptor::close() { return number_ >= 0 && ::close(std::exchange(number_, -1)) == 0; }

std::string Descriptor::read(const std::string& name) const {
  if (number_ < 0) fail_to("read", name);
  const int64_t length = size();
  const bool regular = length >= 0;
  try {
    std::string bytes;
    if (regular) bytes.reserve(length);
    while (true) {
      char buffer[1 << 16];
      const ssize_t count = ::read(number_, buffer, sizeof buffer);
      if (count == 0) return bytes;
      if (count < 0 && errno != EINTR) fail_to("read", name);
      if (count > 0 && !regular && bytes.size() + count > limits::stream_bytes)
        fail_at(in_file(name), "a stream may hold at most {} bytes; use a regular file",
                limits::stream_bytes);
      if (count > 0) bytes.append(buffer, count);
    }
  } catch (const std::bad_alloc&) {
    fail_at(in_file(name), "cannot read the file: it does not fit in memory");
  }
}

std::string display_name(const std::string& path) { return path == "-" ? "<stdin>" : path; }

std::string read_file(const std::string& path) {
  const std::string name = display_name(path);
  return Descriptor(path == "-" ? ::dup(STDIN_FILENO) : ::open(path.c_str(), O_RDONLY | O_CLOEXEC))
      .read(name);
}

PendingFile::PendingFile(std::string path, std::string_view bytes)
    : folder_(AT_FDCWD), syncs_(true), path_(std::move(path)), target_(follow_links(path_)) {
  struct stat status{};
  const bool exists = target_ != "-" && ::stat(target_.c_str(), &status) == 0;
  if (exists && S_ISDIR(status.st_mode)) {
    errno = EISDIR;
    fail_to("write", path_);
  }
  if (names_descriptor(target_) || (exists && !S_ISREG(status.st_mode))) {
    held_ = bytes;
    return;
  }
  if (exists && ::access(target_.c_str(), W_OK) != 0) fail_to("write", path_);
  write_draft(bytes, exists ? std::optional(status.st_mode & 0777) : std::nullopt);
}

PendingFile::PendingFile(const Descriptor& folder, const std::string& name, std::string_view bytes)
    : folder_(folder.get()), syncs_(false), path_(name), target_(name) {
  write_draft(bytes, 0600);
}

void PendingFile::write_draft(std::string_view bytes, std::optional<unsigned> mode) {
  const auto create = [&](const char* name, int flags) {
    return Descriptor(::openat(folder_, name, O_WRONLY | O_CLOEXEC | flags, mode.value_or(0666)));
  };
  const auto fill = [&](const Descriptor& file) {
    if (mode) ::fchmod(file.get(), *mode);
    return file.write(bytes) && (!syncs_ || sync(file));
  };
  // Where the file system allows it, the file gets a name only once it is whole: a kill leaves nothing
  // behind.
  if (const Descriptor file = create((folder_of(target_) + ".").c_str(), O_TMPFILE)) {
    if (!fill(file)) fail_to("write", path_);
    const std::string nameless = fmt::format("/proc/self/fd/{}", file.get());
    temporary_ = create_beside(target_, [&](const char* name) {
      return ::linkat(AT_FDCWD, nameless.c_str(), folder_, name, AT_SYMLINK_FOLLOW) == 0;
    });
    if (!temporary_.empty()) return;
  }

  Descriptor named;
  temporary_ =
      create_beside(target_, [&](const char* name) { return bool(named = create(name, O_CREAT | O_EXCL)); });
  if (!named) fail_to("write", path_);
  if (!fill(named) || !named.close()) {
    const int cause = errno;
    ::unlinkat(folder_, temporary_.c_str(), 0);
    errno = cause;
    fail_to("write", path_);
  }
}

PendingFile::~PendingFile() {
  if (!temporary_.empty()) ::unlinkat(folder_, temporary_.c_str(), 0);
}

void PendingFile::commit() {
  if (!temporary_.empty()) {
    if (::renameat(folder_, temporary_.c_str(), folder_, target_.c_str()) != 0) fail_to("write", path_);
    temporary_.clear();
    if (!syncs_) return;
    // The new name lasts once its folder is synced. A folder that may not be read cannot be, and then a power
    // cut leaves the old file or the new.
    const Descriptor folder(::open((folder_of(target_) + ".").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (folder && !sync(folder)) fail_to("sync", path_);
    return;
  }
  const bool is_stdout = target_ == "-" || target_ == "/dev/fd/1" || target_ == "/proc/self/fd/1";
  if (is_stdout) std::fflush(stdout);
  Descriptor file(is_stdout ? ::dup(STDOUT_FILENO)
                            : ::open(target_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (!file.write(held_) || !file.close()) fail_to("write", target_ == "-" ? "<stdout>" : path_);
}

void write_file(const std::string& path, std::string_view bytes) { PendingFile(path, bytes).commit(); }

bool has_suffix(std::string_view path, std::string_view suffix) {
  const auto lower = [](char letter) { return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter; };
  return path.size() >= suffix.size() &&
         std::ranges::equal(path.substr(path.size() - suffix.size()), suffix, {}, lower);
}

void check_tensors_suffix(const std::string& path) {
  refuse_suffixes(path, {".pt", ".pt2", ".pth", ".ir", ".braze", ".json"}, "tensors", ".safetensors or .npz");
}

void check_graph_suffix(const std::string& path) {
  refuse_suffixes(path, {".pt", ".pt2", ".pth", ".safetensors", ".npz", ".npy", ".json"}, "a graph",
                  ".braze or .ir");
}

void check_report_suffix(const std::string& path) {
  refuse_suffixes(path, {".pt", ".pt2", ".pth", ".ir", ".braze", ".safetensors", ".npz", ".npy"}, "a report",
                  ".json");
}

}  // namespace braze::detail
