#include "runtime/cache/disk_cache.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "tests/runtime/support.h"

namespace braze::detail::test {
namespace {

namespace fs = std::filesystem;

struct TemporaryCache : FreshCaches {
  explicit TemporaryCache(const CacheLimits& limits = {}) : FreshCaches(limits) {
    std::string name = fs::temp_directory_path() / "braze-cache-XXXXXX";
    REQUIRE(mkdtemp(name.data()));
    root = name;
    setenv("BRAZE_CACHE", (root / "a/b").c_str(), 1);
    folder = disk_cache_summary().folder;
  }
  ~TemporaryCache() {
    setenv("BRAZE_CACHE", "off", 1);
    std::error_code ignored;
    fs::permissions(folder, fs::perms::owner_all, ignored);
    fs::remove_all(root, ignored);
  }

  fs::path entry(const std::string& key) const { return folder / disk_cache::digest(key); }

  fs::path root, folder;
};

std::string payload_of(const std::string& key, size_t size = 5000) { return key + std::string(size, 'p'); }

/// Fetches a key, checks the bytes, and says whether they had to be made.
bool is_made(const std::string& key) {
  bool made = false;
  CHECK(disk_cache::fetch(key, [&] {
          made = true;
          return payload_of(key);
        }) == payload_of(key));
  return made;
}

template <class Body>
pid_t start(const Body& body) {
  const pid_t child = fork();
  if (child == 0) _exit(body() ? 0 : 1);
  return child;
}

int finish(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

}  // namespace

TEST_CASE("kernels come back from the disk, and damaged ones are compiled again") {
  for (Device* device : devices()) {
    const TemporaryCache cache;
    const auto run = [&] {
      release_caches();
      const Executor function(script("%x", "return fmod(x, 2.), sum(neg(slice(x, 0, 1, 3)))"));
      const Data results = function.call({counting({4}, *device)}, *device);
      CHECK(values_of(results[0]) == Values{0, 1, 0, 1});
      CHECK(values_of(results[1]) == Values{-3});
    };
    run();
    run();
    CHECK(cache.compilations() == 2);
    CHECK(cache.disk_hits() == 2);
    for (const fs::path& file : fs::directory_iterator(cache.folder))
      fs::resize_file(file, fs::file_size(file) / 2);
    run();
    run();
    CHECK(cache.compilations() == 4);
  }
}

TEST_CASE("an entry is private, and serves only its key and only when whole", "[host]") {
  const TemporaryCache cache;
  CHECK((is_made("a") && is_made("b") && !is_made("a")));
  for (const fs::path& path : fs::recursive_directory_iterator(cache.root))
    CHECK((fs::status(path).permissions() & ~fs::perms::owner_all) == fs::perms::none);
  for (const int position : {0, 31, 32, 5032}) {
    std::fstream(cache.entry("a")).seekp(position).put('!');
    CHECK((is_made("a") && !is_made("a")));
  }
  fs::resize_file(cache.entry("a"), 0);
  CHECK(is_made("a"));
  fs::copy_file(cache.entry("b"), cache.entry("a"), fs::copy_options::overwrite_existing);
  CHECK(is_made("a"));

  fs::permissions(cache.folder, fs::perms::group_write, fs::perm_options::add);
  CHECK(is_made("a"));
  CHECK(disk_cache_summary().problem == "other users can write to it");
}

TEST_CASE("the disk cache is bounded, and keeps what is used", "[host]") {
  const TemporaryCache cache({.disk_bytes = 20 * 4096});
  is_made("hot");
  const fs::path abandoned = cache.folder / ".braze-1-2.tmp";
  std::ofstream(abandoned) << "a killed writer's draft";
  for (int i = 0; i < 40; ++i) {
    for (const fs::path& file : fs::directory_iterator(cache.folder))
      fs::last_write_time(file, fs::last_write_time(file) - std::chrono::seconds(1));
    CHECK_FALSE(is_made("hot"));
    is_made(std::to_string(i));
    CHECK(disk_cache_summary().bytes <= 21 * 4096);
  }
  CHECK_FALSE(is_made("39"));
  CHECK(is_made("0"));
  CHECK_FALSE(fs::exists(abandoned));

  std::ofstream(cache.folder / "notes.txt") << "not an entry";
  CHECK(clear_disk_cache().bytes == 0);
  CHECK(fs::exists(cache.folder / "notes.txt"));
  CHECK(is_made("hot"));
}

TEST_CASE("a disk that takes nothing costs only time", "[host]") {
  const TemporaryCache cache;
  is_made("old");
  // Files cannot grow, as on a full disk.
  CHECK(finish(start([] {
          const rlimit limit{1000, 1000};
          return setrlimit(RLIMIT_FSIZE, &limit) == 0 && is_made("new") && is_made("new") && !is_made("old");
        })) == 0);
  // The draft is written, but cannot take its place.
  fs::create_directories(cache.entry("blocked") / "inside");
  CHECK((is_made("blocked") && is_made("blocked")));
  CHECK(std::distance(fs::directory_iterator(cache.folder), {}) == 3);

  fs::permissions(cache.folder, fs::perms::owner_write, fs::perm_options::remove);
  CHECK((is_made("new") && !is_made("old")));
  setenv("BRAZE_CACHE", cache.entry("old").c_str(), 1);
  CHECK(is_made("old"));
  CHECK_THAT(disk_cache_summary().problem, mentions("cannot open"));
}

TEST_CASE("processes share the cache while some are killed in the middle of a write", "[host]") {
  constexpr size_t size = 200'000;
  const TemporaryCache cache({.disk_bytes = 8 * size});
  const auto churn = [&](int rounds) {
    for (int i = 0; i < rounds; ++i) {
      const std::string key = std::to_string((i * 7 + getpid()) % 12);
      if (disk_cache::fetch(key, [&] { return payload_of(key, size); }) != payload_of(key, size))
        return false;
    }
    return true;
  };
  const pid_t steady[] = {start([&] { return churn(100); }), start([&] { return churn(100); })};
  for (int i = 0; i < 12; ++i) {
    const pid_t victim = start([&] { return churn(10'000); });
    usleep(1000 * i);
    kill(victim, SIGKILL);
    CHECK(WIFSIGNALED(finish(victim)));
  }
  for (const pid_t child : steady) CHECK(finish(child) == 0);
  for (int i = 0; i < 12; ++i) {
    const std::string key = std::to_string(i);
    if (fs::exists(cache.entry(key))) CHECK(fs::file_size(cache.entry(key)) == 32 + key.size() + size);
  }
  CHECK(churn(12));
}

}  // namespace braze::detail::test
