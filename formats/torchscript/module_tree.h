#pragma once

#include <map>
#include <string>
#include <vector>

#include "formats/torchscript/code.h"

namespace braze::detail::torch {

/// What an attribute of a saved object holds: one of a member, an object, a literal, or a problem.
struct Field {
  Type type;
  int member = -1, object = -1;
  std::optional<HostTensor> literal;
  std::string problem;  ///< Why it cannot be used.
  /// If the member is a list of the model's parameters, as a recurrent layer keeps, the member that each is.
  std::vector<int> parameters;
};

/// A module, or an instance of a TorchScript class.
struct Object {
  std::string path;       ///< Dotted; empty for the outermost module.
  std::string type_name;  ///< Dotted.
  Definition type;
  std::map<std::string, Field> fields;
};

/// Where read_module_tree puts the outermost module, and the object that code calls `CONSTANTS`.
inline constexpr int root_object = 0, constants_object = 1;

/// Reads `data.pkl` and `constants.pkl`, and adds what their objects hold to `members`.
std::vector<Object> read_module_tree(Zip& zip, Code& code, std::vector<Member>& members);

}  // namespace braze::detail::torch
