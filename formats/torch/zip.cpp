#include "formats/torch/zip.h"

#include <zip.h>

#include <algorithm>
#include <ctime>
#include <filesystem>

#include "formats/files.h"
#include "formats/tensor_bytes.h"
#include "ir/base/limits.h"

namespace braze::detail::torch {
namespace {

struct ZipError {
  ZipError() { zip_error_init(&error); }
  explicit ZipError(int code) { zip_error_init_with_code(&error, code); }
  ZipError(const ZipError&) = delete;
  ZipError& operator=(const ZipError&) = delete;
  ~ZipError() { zip_error_fini(&error); }

  zip_error_t error;
};

/// The name in the last local header, which is all that is left to go by once the directory is lost.
std::string_view last_entry(std::string_view bytes) {
  constexpr size_t header_bytes = 30, name_length_at = 26;
  for (size_t at = bytes.size(); at > 0 && (at = bytes.rfind("PK\3\4", at - 1)) != std::string_view::npos;) {
    if (bytes.size() - at < header_bytes) continue;
    const std::string_view name =
        bytes.substr(at + header_bytes, read_little_endian(bytes.substr(at + name_length_at, 2)));
    if (!name.empty() && std::ranges::all_of(name, [](char c) { return c >= ' ' && c <= '~'; }))
      return name.substr(name.find('/') + 1);
  }
  return {};
}

[[noreturn]] void refuse(const std::string& name, std::string_view bytes, ZipError& failure) {
  if (zip_error_code_zip(&failure.error) != ZIP_ER_NOZIP)
    fail_at(in_file(name), "the archive is truncated or corrupt: {}", zip_error_strerror(&failure.error));
  const std::string_view entry = last_entry(bytes);
  fail_at(in_file(name), "the archive is truncated: it ends after {} bytes, {}without its zip directory",
          bytes.size(), entry.empty() ? "" : fmt::format("in or after the entry '{}', ", entry));
}

}  // namespace

std::shared_ptr<Zip> Zip::open(const std::string& path) {
  auto zip = std::make_shared<Zip>();
  zip->name_ = path;
  int code = 0;
  zip->handle_ = {zip_open(path.c_str(), ZIP_RDONLY, &code), zip_discard};
  if (!zip->handle_) {
    ZipError failure(code);
    refuse(path, read_file(path), failure);
  }
  std::error_code ignored;
  zip->index(std::filesystem::file_size(path, ignored));
  return zip;
}

std::shared_ptr<Zip> Zip::parse(std::string bytes, const std::string& name) {
  auto zip = std::make_shared<Zip>();
  zip->name_ = name;
  zip->bytes_ = std::move(bytes);
  ZipError failure;
  zip_source_t* source = zip_source_buffer_create(zip->bytes_.data(), zip->bytes_.size(), 0, &failure.error);
  if (source) zip->handle_ = {zip_open_from_source(source, ZIP_RDONLY, &failure.error), zip_discard};
  if (!zip->handle_) {
    zip_source_free(source);
    refuse(name, zip->bytes_, failure);
  }
  zip->index(zip->bytes_.size());
  return zip;
}

void Zip::index(uint64_t file_bytes) {
  std::vector<zip_stat_t> stats(zip_get_num_entries(handle_.get(), 0));
  for (size_t i = 0; i < stats.size(); ++i) {
    if (zip_stat_index(handle_.get(), i, ZIP_FL_ENC_RAW, &stats[i]) != 0)
      fail_at(in_file(name_), "entry {} is corrupt: {}", i, zip_strerror(handle_.get()));
    is_npz_ &= std::string_view(stats[i].name).ends_with(".npy");
  }
  // NumPy deflates tensors, and a mask or a tensor of zeros comes close to the most that deflate can save.
  constexpr uint64_t deflate_ratio = 1032;
  uint64_t allowance =
      limits::free_expansion_bytes + (is_npz_ ? deflate_ratio : limits::expansion_ratio) * file_bytes;
  for (const zip_stat_t& stat : stats) {
    const std::string_view path = stat.name;
    const std::string entry(is_npz_ ? path : path.substr(path.find('/') + 1));
    if (stat.size > allowance)
      fail_at(location(entry), "the entry claims {} bytes, which is too many for an archive of {}", stat.size,
              file_bytes);
    allowance -= stat.size;
    // PyTorch writes 0 if it is told to save the time that checksums take.
    if (!path.ends_with('/')) entries_.emplace(entry, Entry{stat.index, stat.size, stat.crc != 0});
  }
}

void Zip::require_little_endian() {
  if (has("byteorder") && text("byteorder") != "little")
    fail_at(location("byteorder"), "only little-endian archives are supported");
}

std::vector<std::string> Zip::list(const std::string& prefix) const {
  std::vector<std::string> names;
  for (auto at = entries_.lower_bound(prefix); at != entries_.end() && at->first.starts_with(prefix); ++at)
    names.push_back(at->first);
  return names;
}

Zip::Entry& Zip::find(const std::string& entry) {
  const auto found = entries_.find(entry);
  if (found == entries_.end()) fail_at(in_file(name_), "the entry '{}' is missing", entry);
  return found->second;
}

void Zip::stream(const std::string& entry, const Blob::Sink& sink) {
  constexpr size_t piece_bytes = size_t{1} << 20;
  const Entry& found = find(entry);
  const std::scoped_lock lock(reading_);
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(zip_fopen_index(handle_.get(), found.index, 0),
                                                               zip_fclose);
  if (!file) fail_at(location(entry), "cannot read the entry: {}", zip_strerror(handle_.get()));
  std::string piece(std::clamp<size_t>(found.bytes, 1, piece_bytes), '\0');
  // libzip compares the checksum when a read finds the end.
  for (size_t done = 0; done < found.bytes || found.has_checksum;) {
    const int64_t count = zip_fread(file.get(), piece.data(), piece.size());
    if (count < 0) fail_at(location(entry), "the entry is corrupt: {}", zip_file_strerror(file.get()));
    if (count == 0 && done == found.bytes) return;
    if (count == 0 || count > found.bytes - done)
      fail_at(location(entry), "the entry is corrupt: it does not have the {} bytes that it claims",
              found.bytes);
    sink(done, {piece.data(), static_cast<size_t>(count)});
    done += count;
  }
}

std::string Zip::text(const std::string& entry) {
  if (find(entry).bytes > limits::text_bytes)
    fail_at(location(entry), "the entry has {} bytes, and the limit is {}", find(entry).bytes,
            limits::text_bytes);
  return blob(entry)->contents();
}

std::shared_ptr<const Blob> Zip::blob(const std::string& entry) {
  Entry& found = find(entry);
  if (auto known = found.blob.lock()) return known;
  const auto read = [zip = shared_from_this(), entry](const Blob::Sink& sink) { zip->stream(entry, sink); };
  auto blob = std::make_shared<const Blob>(Blob{found.bytes, read});
  found.blob = blob;
  return blob;
}

std::string encode_zip(const std::map<std::string, std::string>& entries) {
  constexpr size_t empty_directory_bytes = 18;
  // libzip writes nothing at all for no entries.
  if (entries.empty()) return "PK\5\6" + std::string(empty_directory_bytes, '\0');
  ZipError failure;
  const std::unique_ptr<zip_source_t, void (*)(zip_source_t*)> memory(
      zip_source_buffer_create(nullptr, 0, 0, &failure.error), zip_source_free);
  std::unique_ptr<zip_t, void (*)(zip_t*)> file(
      memory ? zip_open_from_source(memory.get(), ZIP_TRUNCATE, &failure.error) : nullptr, zip_discard);
  if (!file) fail("cannot make a zip file: {}", zip_error_strerror(&failure.error));
  zip_source_keep(memory.get());
  std::tm earliest{};  // Of a zip file's dates, which are in local time.
  earliest.tm_year = 80;
  earliest.tm_mday = 1;
  earliest.tm_isdst = -1;
  const std::time_t date = std::mktime(&earliest);
  for (const auto& [name, bytes] : entries) {
    zip_source_t* source = zip_source_buffer(file.get(), bytes.data(), bytes.size(), 0);
    const int64_t index = source ? zip_file_add(file.get(), name.c_str(), source, ZIP_FL_ENC_GUESS) : -1;
    if (index < 0) zip_source_free(source);
    if (index < 0 || zip_set_file_compression(file.get(), index, ZIP_CM_STORE, 0) != 0 ||
        zip_file_set_mtime(file.get(), index, date, 0) != 0)
      fail("cannot add '{}' to a zip file: {}", name, zip_strerror(file.get()));
  }
  if (zip_close(file.get()) != 0) fail("cannot make a zip file: {}", zip_strerror(file.get()));
  std::ignore = file.release();  // zip_close has freed it.

  zip_stat_t stat;
  if (zip_source_stat(memory.get(), &stat) == 0 && zip_source_open(memory.get()) == 0) {
    std::string bytes(stat.size, '\0');
    if (zip_source_read(memory.get(), bytes.data(), bytes.size()) == std::ssize(bytes)) return bytes;
  }
  fail("cannot make a zip file: {}", zip_error_strerror(zip_source_error(memory.get())));
}

}  // namespace braze::detail::torch
