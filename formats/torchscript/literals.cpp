#include "formats/torchscript/literals.h"

#include <set>

#include "ir/ops/alias_analysis.h"

namespace braze::detail::torch {

bool may_be_literal(const Member& member) {
  return member.role == Role::constant && member.value.is_tensor() &&
         member.value.tensor()->type().numel() == 1;
}

void make_literals(const std::vector<Method>& methods, std::vector<Object>& objects,
                   std::vector<Member>& members) {
  std::set<int> read;
  std::set<const Blob*> changed;
  for (const Method& method : methods) {
    const AliasAnalysis aliases(*method.graph);
    for (size_t i = 0; i < method.reads.size(); ++i) {
      const Member& member = members[method.reads[i]];
      if (member.role != Role::constant || !member.value.is_tensor()) continue;
      read.insert(method.reads[i]);
      if (aliases.may_change(Kind::tensor, method.graph->input(method.argument_count() + i)))
        changed.insert(StoredTensor::of(member.value).blob.get());
    }
  }

  std::vector<Member> kept;
  std::vector<int> positions;  // Among those kept, or -1.
  for (const Member& member : members) {
    const bool is_literal = may_be_literal(member) && read.contains(static_cast<int>(positions.size())) &&
                            !changed.contains(StoredTensor::of(member.value).blob.get());
    positions.push_back(is_literal ? -1 : static_cast<int>(kept.size()));
    if (!is_literal) kept.push_back(member);
  }
  for (Object& object : objects)
    for (auto& [name, field] : object.fields) {
      if (field.member < 0) continue;
      const Datum& value = members[field.member].value;
      field.member = positions[field.member];
      for (int& parameter : field.parameters) parameter = positions[parameter];
      if (field.member >= 0) continue;
      field.literal.emplace(value.tensor()->type().dtype, value.tensor()->type().sizes);
      field.literal->set(0, value.tensor()->item());
    }
  members = std::move(kept);
}

}  // namespace braze::detail::torch
