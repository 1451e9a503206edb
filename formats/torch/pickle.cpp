#include "formats/torch/pickle.h"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "formats/tensor_bytes.h"
#include "ir/base/limits.h"
#include "ir/base/located.h"

namespace braze::detail::torch {
namespace {

using PickledAs = Pickled::Form;
using Items = std::vector<const Pickled*>;

/// The opcodes, by the names that Python's pickletools prints.
enum Opcode : uint8_t {
  mark = '(',
  stop = '.',
  binint = 'J',
  binint1 = 'K',
  binint2 = 'M',
  none = 'N',
  binpersid = 'Q',
  reduce = 'R',
  binstring = 'T',
  short_binstring = 'U',
  binunicode = 'X',
  binbytes = 'B',
  short_binbytes = 'C',
  binfloat = 'G',
  append = 'a',
  build = 'b',
  global = 'c',
  appends = 'e',
  binget = 'h',
  long_binget = 'j',
  binput = 'q',
  long_binput = 'r',
  setitem = 's',
  tuple = 't',
  setitems = 'u',
  empty_tuple = ')',
  empty_list = ']',
  empty_dict = '}',
  proto = 0x80,
  newobj = 0x81,
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  newtrue = 0x88,
  newfalse = 0x89,
  long1 = 0x8a,
  short_binunicode = 0x8c,
  binunicode8 = 0x8d,
  stack_global = 0x93,
  memoize = 0x94,
  frame = 0x95,
};

class Reader {
 public:
  Reader(std::string_view bytes, std::deque<Pickled>& objects) : bytes_(bytes), objects_(objects) {}

  const Pickled* run(const Location& where) {
    try {
      while (true) {
        start_ = next_;
        const auto opcode = static_cast<Opcode>(take(1)[0]);
        if (opcode == stop) return &top();
        step(opcode);
      }
    } catch (const Error& error) {
      fail_at(where, "cannot read the pickle at byte {}: {}", start_, error.message());
    }
  }

 private:
  std::string_view take(uint64_t count) {
    if (count > bytes_.size() - next_) fail("it ends early");
    next_ += count;
    return bytes_.substr(next_ - count, count);
  }

  uint64_t natural(int bytes) { return read_little_endian(take(bytes)); }

  int64_t integer(uint64_t bytes) {
    if (bytes > 8) fail("an integer has more than 64 bits");
    const int spare = bytes == 0 ? 0 : 64 - 8 * static_cast<int>(bytes);
    return static_cast<int64_t>(read_little_endian(take(bytes)) << spare) >> spare;
  }

  std::string line() {
    std::string text(take(bytes_.substr(next_).find('\n')));
    take(1);
    return text;
  }

  Pickled& top() {
    if (stack_.size() <= (marks_.empty() ? 0 : marks_.back())) fail("the stack is empty");
    return *stack_.back();
  }

  Items pop(size_t count) {
    Items items(count);
    for (size_t i = count; i-- > 0; stack_.pop_back()) items[i] = &top();
    return items;
  }

  Items pop_to_mark() {
    if (marks_.empty()) fail("a mark is missing");
    Items items = pop(stack_.size() - marks_.back());
    marks_.pop_back();
    return items;
  }

  void push(Pickled object) {
    if (std::ssize(objects_) == limits::pickled_objects)
      fail("it has more than {} objects", limits::pickled_objects);
    stack_.push_back(&objects_.emplace_back(std::move(object)));
  }

  void push_number(Scalar value) { push({.form = PickledAs::number, .number = value}); }
  void push_string(int bytes) {
    push({.form = PickledAs::string, .text = std::string(take(natural(bytes)))});
  }
  void push_tuple(Items items) { push({.form = PickledAs::tuple, .items = std::move(items)}); }

  void recall(uint64_t key) {
    const auto found = memo_.find(key);
    if (found == memo_.end()) fail("it refers to object {}, which it has not made", key);
    stack_.push_back(found->second);
  }

  void extend(PickledAs form, const Items& items) {
    Pickled& container = top();
    if (form == PickledAs::dict && container.form == PickledAs::call &&
        container.text == "collections.OrderedDict")
      container = {.form = PickledAs::dict};
    if (container.form != form || (form == PickledAs::dict && items.size() % 2 != 0))
      fail("it adds items to something that cannot take them");
    container.items.insert(container.items.end(), items.begin(), items.end());
  }

  /// TorchScript gives an enum's class its value alone, not in a tuple.
  void apply(PickledAs form) {
    const Items parts = pop(2);
    if (parts[0]->form != PickledAs::global) fail("it calls something that has no name");
    Items arguments = parts[1]->form == PickledAs::tuple ? parts[1]->items : Items{parts[1]};
    copied_ += std::ssize(arguments) + std::ssize(parts[0]->text) / 64;
    if (copied_ > 8 * limits::pickled_objects) fail("its calls have too many arguments");
    push({.form = form, .text = parts[0]->text, .items = std::move(arguments)});
  }

  void push_global(const std::string& module, const std::string& name) {
    constexpr size_t longest = 4096;
    if (module.size() + name.size() > longest) fail("a name has more than {} bytes", longest);
    push({.form = PickledAs::global, .text = module + "." + name});
  }

  void step(Opcode opcode) {
    switch (opcode) {
      case proto: take(1); return;
      case frame: take(8); return;
      case mark: return marks_.push_back(stack_.size());
      case none: return push({});
      case newtrue:
      case newfalse: return push_number(opcode == newtrue);
      case binint: return push_number(integer(4));
      case binint1: return push_number(natural(1));
      case binint2: return push_number(natural(2));
      case long1: return push_number(integer(natural(1)));
      case binfloat: return push_number(std::bit_cast<double>(__builtin_bswap64(natural(8))));
      case short_binstring:
      case short_binbytes:
      case short_binunicode: return push_string(1);
      case binstring:
      case binbytes:
      case binunicode: return push_string(4);
      case binunicode8: return push_string(8);
      case empty_list: return push({.form = PickledAs::list});
      case empty_dict: return push({.form = PickledAs::dict});
      case empty_tuple: return push_tuple({});
      case tuple: return push_tuple(pop_to_mark());
      case tuple1:
      case tuple2:
      case tuple3: return push_tuple(pop(opcode - tuple1 + 1));
      case append: return extend(PickledAs::list, pop(1));
      case appends: return extend(PickledAs::list, pop_to_mark());
      case setitem: return extend(PickledAs::dict, pop(2));
      case setitems: return extend(PickledAs::dict, pop_to_mark());
      case binput:
      case long_binput:
      case memoize: {
        const uint64_t key = opcode == memoize ? memo_.size() : natural(opcode == binput ? 1 : 4);
        memo_[key] = &top();
        return;
      }
      case binget: return recall(natural(1));
      case long_binget: return recall(natural(4));
      case global: {
        const std::string module = line();
        return push_global(module, line());
      }
      case stack_global: {
        const Items parts = pop(2);
        return push_global(parts[0]->text, parts[1]->text);
      }
      case reduce: return apply(PickledAs::call);
      case newobj: return apply(PickledAs::instance);
      case binpersid: return push({.form = PickledAs::persistent, .items = pop(1)});
      case build: {
        const Pickled* state = pop(1)[0];
        top().state = state;
        return;
      }
      case stop: return;
    }
    fail("opcode 0x{:02x} is not one that PyTorch writes", static_cast<int>(opcode));
  }

  std::string_view bytes_;
  std::deque<Pickled>& objects_;
  size_t start_ = 0, next_ = 0;
  int64_t copied_ = 0;
  std::vector<Pickled*> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<uint64_t, Pickled*> memo_;
};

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

const Pickled& expect(const Pickled& value, Pickled::Form form, size_t least_items, std::string_view what) {
  if (value.form != form || value.items.size() < least_items) fail("expected {}", what);
  return value;
}

Pickle::Pickle(std::string_view bytes, const Location& where) : root_(Reader(bytes, objects_).run(where)) {}

void PickleBudget::spend(int depth, size_t bytes) {
  spent += 1 + static_cast<int64_t>(bytes / 64);
  if (depth > limits::archive_nesting)
    fail("it is nested more than {} deep, or contains itself", limits::archive_nesting);
  if (spent > limits::pickled_objects) fail("there are more than {} values", limits::pickled_objects);
}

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
