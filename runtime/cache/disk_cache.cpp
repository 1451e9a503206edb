#include "runtime/cache/disk_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <optional>
#include <system_error>
#include <utility>
#include <vector>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "formats/files.h"
#include "ir/base/error.h"
#include "runtime/cache/caches.h"

// An entry is a file named by its key's digest: the digest of its name and payload together, then the
// payload. It is written under another name and renamed, so nobody takes a lock, and a reader sees all of it
// or none. Nothing is flushed: what a power cut tears fails its checksum.

namespace braze::detail::disk_cache {
namespace {

constexpr size_t digits = 32;
constexpr int64_t block = 4096;
/// Has a byte for each block of the entries, so that writers add to a shared total by appending.
constexpr const char* ledger_name = "ledger";

int64_t blocks_of(int64_t bytes) { return (bytes + block - 1) / block; }

std::string variable(const char* name) {
  // A program with borrowed privileges must not load code from a place that its caller chose.
  const char* value = getuid() == geteuid() && getgid() == getegid() ? std::getenv(name) : nullptr;
  return value ? value : "";
}

/// Past this size, a write would end the process with SIGXFSZ.
int64_t largest_file() {
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  return static_cast<int64_t>(std::min<rlim_t>(limit.rlim_cur, INT64_MAX));
}

struct Entry {
  std::string name;
  int64_t bytes;
  std::pair<time_t, long> used;
};

/// The open folder. Entries are machine code, so it is used only if nobody else can write to it.
class CacheFolder {
 public:
  explicit CacheFolder(bool create) {
    std::string root = variable("BRAZE_CACHE");
    if (root.empty() && variable("XDG_CACHE_HOME").starts_with('/'))
      root = variable("XDG_CACHE_HOME") + "/braze";
    if (root.empty() && variable("HOME").starts_with('/')) root = variable("HOME") + "/.cache/braze";
    if (root.empty() || root == "off") {
      problem = root.empty() ? "none of BRAZE_CACHE, XDG_CACHE_HOME and HOME is set" : "BRAZE_CACHE is off";
      return;
    }
    path = root + "/kernels-1";
    open_folder(create);
  }

  explicit operator bool() const { return static_cast<bool>(file_); }

  std::optional<std::string> load(const std::string& name) const try {
    const Descriptor file = open(name, O_RDONLY);
    const int64_t size = file.size();
    if (size < int64_t{digits} || size > cache_limits().disk_bytes) return std::nullopt;
    std::string bytes = file.read(name);
    const std::string checksum = bytes.substr(0, digits);
    if (digest(bytes.replace(0, digits, name)) != checksum) return std::nullopt;
    futimens(file.get(), nullptr);
    return bytes.substr(digits);
  } catch (const Error&) {
    return std::nullopt;
  }

  void store(const std::string& name, const std::string& payload) const {
    const std::string bytes = digest(name + payload) + payload;
    if (std::ssize(bytes) > largest_file() || !make_room(blocks_of(std::ssize(bytes)))) return;
    try {
      PendingFile(file_, name, bytes).commit();
    } catch (const Error&) {  // The entry is made again when it is next wanted.
    }
  }

  /// Drafts too, so that those of killed writers are counted, and go in their turn.
  std::vector<Entry> entries() const {
    std::vector<Entry> found;
    const std::unique_ptr<DIR, int (*)(DIR*)> listing(*this ? opendir(path.c_str()) : nullptr, closedir);
    while (const dirent* item = listing ? readdir(listing.get()) : nullptr) {
      const std::string name = item->d_name;
      struct stat status{};
      const bool has_digest = std::min(name.find_first_not_of("0123456789abcdef"), name.size()) == digits;
      if ((has_digest || name.starts_with(PendingFile::draft_prefix)) &&
          fstatat(file_.get(), item->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        found.push_back({name, status.st_size, {status.st_mtim.tv_sec, status.st_mtim.tv_nsec}});
    }
    return found;
  }

  bool remove(const std::string& name) const {
    return unlinkat(file_.get(), name.c_str(), 0) == 0 || errno == ENOENT;
  }

  std::string path, problem;

 private:
  void open_folder(bool create) {
    const auto attempt = [&] {
      return Descriptor(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    };
    Descriptor file = attempt();
    if (!file && errno == ENOENT) {
      if (!create) return;
      std::filesystem::path made;
      for (const auto& part : std::filesystem::path(path)) mkdir((made /= part).c_str(), 0700);
      file = attempt();
    }
    struct stat status{};
    if (!file || fstat(file.get(), &status) != 0)
      problem = "cannot open it: " + std::generic_category().message(errno);
    else if (status.st_uid != geteuid())
      problem = "it belongs to another user";
    else if (status.st_mode & (S_IWGRP | S_IWOTH))
      problem = "other users can write to it";
    else
      file_ = std::move(file);
  }

  Descriptor open(const std::string& name, int flags) const {
    return Descriptor(openat(file_.get(), name.c_str(), flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600));
  }

  /// Enters `blocks` in the ledger. If they do not fit, first drops the entries that were used longest ago,
  /// with a quarter to spare so that the folder is seldom listed.
  bool make_room(int64_t blocks) const {
    const int64_t most = std::min(cache_limits().disk_bytes / block, largest_file() / 2);
    const Descriptor ledger = open(ledger_name, O_WRONLY | O_CREAT | O_APPEND);
    const int64_t counted = ledger.size();
    if (counted < 0 || blocks > most) return false;
    if (counted == 0 || counted + blocks > most) {
      std::vector<Entry> all = entries();
      std::sort(all.begin(), all.end(), [](const Entry& a, const Entry& b) { return a.used < b.used; });
      int64_t total = 0;
      for (const Entry& entry : all) total += blocks_of(entry.bytes);
      for (auto entry = all.begin(); entry != all.end() && total + blocks > most - most / 4; ++entry)
        if (remove(entry->name)) total -= blocks_of(entry->bytes);
      if (total + blocks > most || ftruncate(ledger.get(), total) != 0) return false;
    }
    return ledger.write(std::string(blocks, '\0'));
  }

  Descriptor file_;
};

}  // namespace

std::string digest(std::string_view text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string fetch(std::string_view key, const std::function<std::string()>& make) {
  if (cache_limits().disk_bytes == 0) return make();
  const CacheFolder folder(/*create=*/true);
  if (!folder) return make();
  const std::string name = digest(key);
  if (std::optional<std::string> found = folder.load(name)) {
    ++cache_counters().disk_hits;
    return std::move(*found);
  }
  std::string made = make();
  folder.store(name, made);
  return made;
}

}  // namespace braze::detail::disk_cache

braze::DiskCacheSummary braze::disk_cache_summary() {
  using namespace detail::disk_cache;
  const CacheFolder folder(/*create=*/false);
  DiskCacheSummary summary{folder.path, folder.problem};
  for (const Entry& entry : folder.entries()) {
    summary.entries += entry.name.size() == digits;
    summary.bytes += blocks_of(entry.bytes) * block;
  }
  return summary;
}

braze::DiskCacheSummary braze::clear_disk_cache() {
  using namespace detail::disk_cache;
  if (const CacheFolder folder(/*create=*/false); folder) {
    for (const Entry& entry : folder.entries()) folder.remove(entry.name);
    folder.remove(ledger_name);
  }
  return disk_cache_summary();
}
