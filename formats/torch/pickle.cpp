#include "formats/torch/pickle.h"

#include <bit>
#include <unordered_map>

#include "formats/tensor_bytes.h"
#include "ir/base/limits.h"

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

}  // namespace braze::detail::torch
