#pragma once

#include <string>
#include <vector>

namespace braze::detail {

/// About what LLVM or NVRTC maps.
inline constexpr size_t compiler_library_bytes = size_t{128} << 20;

/// A library opened at run time. It is never closed: its threads and exit handlers outlive any handle.
class SharedLibrary {
 public:
  /// Opens the file that the environment variable `variable` names, if it is set, and nothing else;
  /// otherwise the first of `candidates` (paths or sonames) that loads. Check found().
  /// Throws std::bad_alloc without Headroom for `bytes`, so that a passing shortage is not taken for absence.
  SharedLibrary(const char* variable, const std::vector<std::string>& candidates, size_t bytes = 0);

  bool found() const { return handle_ != nullptr; }
  /// Whether no file was named and no candidate exists, as opposed to one that does not load.
  bool is_absent() const { return is_absent_; }
  /// The file that was opened.
  const std::string& path() const { return path_; }
  /// What was tried and why it failed.
  const std::string& failure() const { return failure_; }

  /// Null if the library lacks the symbol.
  void* find(const char* symbol) const;
  /// A symbol's address, which converts to a pointer to a function of any type.
  struct Symbol {
    void* address;

    template <class Function>
    operator Function*() const {
      return reinterpret_cast<Function*>(address);
    }
  };
  /// Throws an Error that names the symbol and the library if it is missing.
  Symbol require(const char* symbol) const;

 private:
  void* handle_ = nullptr;
  bool is_absent_ = false;
  std::string path_, failure_;
};

}  // namespace braze::detail
