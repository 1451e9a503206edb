#include "formats/torch/pickled_tensors.h"

#include <algorithm>

#include "ir/base/located.h"

namespace braze::detail::torch {
namespace {

using PickledAs = Pickled::Form;

int64_t pickled_integer(const Pickled& value) {
  if (value.form != PickledAs::number || value.number.is_floating()) fail("expected an integer");
  return value.number.to_int();
}

Shape pickled_shape(const Pickled& tuple) {
  if (expect(tuple, PickledAs::tuple, 0, "a tuple of integers").items.size() > max_rank)
    fail("a tensor has more than {} dimensions", max_rank);
  Shape values;
  for (const Pickled* item : tuple.items) values.push_back(pickled_integer(*item));
  return values;
}

bool is_true(const Pickled& value) { return value.form == PickledAs::number && value.number.to_bool(); }

PickledTensor read_plain_tensor(const Pickled& call, Zip& zip, const std::string& folder,
                                const std::string& name) {
  if (call.text != "torch._utils._rebuild_tensor_v2") return {.problem = "a value made by " + call.text};
  const auto& arguments =
      expect(call, PickledAs::call, 4, "a tensor's storage, offset, sizes and strides").items;
  const Pickled& reference = *expect(*arguments[0], PickledAs::persistent, 1, "a storage").items[0];
  const auto& storage = expect(reference, PickledAs::tuple, 3, "a storage's class and key").items;
  // A seventh argument marks a tensor whose values are the negatives or conjugates of its storage's.
  if (arguments.size() > 6 && !arguments[6]->items.empty()) return {.problem = "a lazily negated tensor"};
  const auto dtype = std::ranges::find_if(all_dtypes, [&](DType each) {
    return storage[1]->text == fmt::format("torch.{}Storage", text_name(each));
  });
  if (dtype == all_dtypes.end()) return {.problem = "a tensor in a " + storage[1]->text};
  TensorType type{*dtype, pickled_shape(*arguments[2]), pickled_shape(*arguments[3])};
  const int64_t offset = pickled_integer(*arguments[1]);
  const std::string entry = folder + "/" + storage[2]->text;
  try {
    return {.tensor = Datum(std::make_shared<StoredTensor>(zip.blob(entry), std::move(type), offset)),
            .requires_grad = arguments.size() > 4 && is_true(*arguments[4])};
  } catch (const Error& error) {
    fail_at(error.located() ? error.location() : zip.location(entry), "tensor '{}': {}", name,
            error.message());
  }
}

/// An OrderedDict that is given no items stays a call.
bool is_pickled_dict(const Pickled& value) {
  return value.form == PickledAs::dict ||
         (value.form == PickledAs::call && value.text == "collections.OrderedDict" && value.items.empty());
}

void add_saved(SavedDict& dict, Zip& zip, const std::string& name, const Pickled& value, int depth,
               PickleBudget& budget) {
  budget.spend(depth, name.size());
  if (!is_pickled_dict(value)) {
    dict.tensors.emplace_back(name, is_pickled_tensor(value) ? read_pickled_tensor(value, zip, "data", name)
                                                             : PickledTensor{.problem = "not a tensor"});
    return;
  }
  for (size_t i = 0; i < value.items.size(); i += 2) {
    const Pickled& key = *value.items[i];
    const std::string step = key.form == PickledAs::number ? to_string(key.number) : key.text;
    add_saved(dict, zip, name + (depth == 0 ? "" : ".") + step, *value.items[i + 1], depth + 1, budget);
  }
}

}  // namespace

bool is_pickled_tensor(const Pickled& value) {
  return value.form == PickledAs::call && value.text.starts_with("torch._") &&
         value.text.find("._rebuild_") != std::string::npos;
}

PickledTensor read_pickled_tensor(const Pickled& call, Zip& zip, const std::string& folder,
                                  const std::string& name) {
  // A tensor with Python attributes, as an nn.Buffer has, wraps the call that makes it and names its class.
  if (call.text == "torch._tensor._rebuild_from_type_v2" && call.items.size() > 2 &&
      call.items[1]->text == "torch.Tensor")
    return read_plain_tensor(
        {.form = PickledAs::call, .text = call.items[0]->text, .items = call.items[2]->items}, zip, folder,
        name);
  if (!call.text.starts_with("torch._utils._rebuild_parameter"))
    return read_plain_tensor(call, zip, folder, name);
  const auto& arguments = expect(call, PickledAs::call, 2, "a parameter's tensor and requires_grad").items;
  PickledTensor parameter = read_plain_tensor(*arguments[0], zip, folder, name);
  parameter.is_parameter = true;
  parameter.requires_grad = is_true(*arguments[1]);
  return parameter;
}

SavedDict read_saved_tensors(Zip& zip) {
  zip.require_little_endian();
  const Location where = zip.location("data.pkl");
  const Pickle pickle(zip.text("data.pkl"), where);
  return located_at(where, [&] {
    if (!is_pickled_dict(pickle.root()) && !is_pickled_tensor(pickle.root()))
      fail("what was saved is neither a tensor nor a dict of them; of a model, save its state_dict()");
    const Pickled* attributes = pickle.root().state;
    SavedDict dict{.is_state_dict =
                       attributes && std::ranges::count(attributes->items, "_metadata", &Pickled::text) > 0};
    PickleBudget budget;
    add_saved(dict, zip, {}, pickle.root(), 0, budget);
    return dict;
  });
}

}  // namespace braze::detail::torch
