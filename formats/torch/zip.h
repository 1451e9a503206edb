#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "formats/archive.h"
#include "ir/base/locks.h"

struct zip;

namespace braze::detail::torch {

/// A zip file. Errors name the file and the entry.
class Zip : public std::enable_shared_from_this<Zip> {
 public:
  /// PyTorch puts every entry in one folder, which names here leave out. So a file whose entries are all
  /// `.npy` files is NumPy's, and its names are whole.
  static std::shared_ptr<Zip> open(const std::string& path);
  static std::shared_ptr<Zip> parse(std::string bytes, const std::string& name);

  bool is_npz() const { return is_npz_; }
  /// Throws an Error if PyTorch has noted another byte order.
  void require_little_endian();

  const std::string& name() const { return name_; }
  bool has(const std::string& entry) const { return entries_.contains(entry); }
  /// The entries whose names start with `prefix`, in order.
  std::vector<std::string> list(const std::string& prefix) const;
  /// An entry as a whole, for errors.
  Location location(const std::string& entry) const { return in_file(name_ + "/" + entry); }

  /// All of an entry that is not tensor data.
  std::string text(const std::string& entry);
  /// The same entry always gives the same Blob.
  std::shared_ptr<const Blob> blob(const std::string& entry);

 private:
  struct Entry {
    uint64_t index, bytes;
    bool has_checksum;
    std::weak_ptr<const Blob> blob;
  };

  void index(uint64_t file_bytes);
  Entry& find(const std::string& entry);
  void stream(const std::string& entry, const Blob::Sink& sink);

  std::string name_, bytes_;
  std::unique_ptr<::zip, void (*)(::zip*)> handle_{nullptr, nullptr};
  std::map<std::string, Entry> entries_;
  bool is_npz_ = true;
  Mutex reading_;
};

/// A zip file of these entries, uncompressed. Its bytes depend on nothing else.
std::string encode_zip(const std::map<std::string, std::string>& entries);

/// What torch.jit.save writes.
std::unique_ptr<Archive> read_script(const std::shared_ptr<Zip>& zip);
/// What torch.export.save writes.
std::unique_ptr<Archive> read_export(const std::shared_ptr<Zip>& zip);

}  // namespace braze::detail::torch
