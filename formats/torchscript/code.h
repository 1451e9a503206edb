#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "formats/torch/python.h"
#include "formats/torch/zip.h"

namespace braze::detail::torch {

/// A function, a class, or something that a class declares. False if there is none.
struct Definition {
  const Statement* statement = nullptr;
  std::shared_ptr<const Source> source;

  explicit operator bool() const { return statement != nullptr; }
  Location location() const { return {source, statement->line, statement->column}; }

  // For a class:
  bool derives_from(std::string_view base) const;
  Definition method(std::string_view name) const;
  /// The declaration `name : annotation = value`.
  Definition field(std::string_view name) const;
  /// Whether a declaration such as `__parameters__ = [...]` has `name` in it.
  bool lists(std::string_view declaration, std::string_view name) const;
};

/// The folder `code/` of a TorchScript archive. Each file is parsed when it is first needed.
class Code {
 public:
  explicit Code(std::shared_ptr<Zip> zip) : zip_(std::move(zip)) {}

  /// By a name such as `__torch__.torch.nn.functional.relu`.
  Definition find(const std::string& name);
  /// What an annotation says. A named tuple's type has its class's name; another class is opaque.
  Type type(const Expression& annotation, int depth = 0);

 private:
  struct File {
    std::shared_ptr<const Source> source;
    std::vector<Statement> statements;
  };

  Type class_type(const std::string& name, int depth);

  std::shared_ptr<Zip> zip_;
  std::map<std::string, File> files_;
  int parts_ = 0;  ///< Of the type being read.
};

}  // namespace braze::detail::torch
