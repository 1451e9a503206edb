#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "codegen/cpu/processor.h"
#include "ir/base/scalar.h"

namespace braze::detail::cpu {

enum class Element : uint8_t { i1, i8, i16, i32, i64, f16, f32, f64, ptr };

int bits_of(Element element);
constexpr bool is_real(Element element) { return element >= Element::f16 && element <= Element::f64; }

/// An LLVM type: a scalar if it has one lane, else a vector.
struct RegType {
  Element element = Element::i64;
  int lanes = 1;

  std::string text() const;
  /// As in the names of intrinsics: `v16f32`.
  std::string suffix() const;
};

class Writer;

/// A value in generated code. An unrolled loop works on several vectors at once, which are the parts of
/// one Reg. Operations broadcast scalars to vectors and one part to many, and a bare number takes the
/// type of the operands beside it.
struct Reg {
  Reg() = default;
  Reg(double number) : constant(number) {}
  template <std::integral T>
  Reg(T number) : constant(number) {}
  Reg(Writer& owner, RegType reg_type, std::vector<std::string> texts)
      : writer(&owner), type(reg_type), parts(std::move(texts)) {}

  explicit operator bool() const { return writer != nullptr; }
  int count() const { return static_cast<int>(parts.size()); }
  /// Part `index`, or the only one.
  Reg part(int index) const;
  /// The first part as an operand: `float %x`.
  std::string typed() const { return type.text() + " " + parts[0]; }

  Writer* writer = nullptr;
  RegType type;
  std::vector<std::string> parts;
  std::optional<Scalar> constant;  ///< Set if every lane is this.
};

using Regs = std::vector<Reg>;

/// Writes the text of an LLVM module. A pure instruction that is already in scope is not written again.
class Writer {
 public:
  explicit Writer(Processor processor) : processor_(processor) {}

  const Processor& processor() const { return processor_; }

  /// Adds a function unless the module has one with this `header` (`void @f(i32 %x)`). It may be called
  /// while another function is being written.
  void define(const std::string& header, const std::function<void()>& body);
  std::string finish() const;

  /// Registers are named after `stem`, an identifier, until the next call.
  void name_after(std::string_view stem) { function_.stem = stem; }
  void comment(std::string_view text) { statement("; " + std::string(text)); }

  /// A register that exists already, such as an argument.
  Reg named(Element element, std::string name, int lanes = 1) { return {*this, {element, lanes}, {name}}; }
  Reg constant(Element element, Scalar value);
  Reg constants(Element element, const std::vector<int64_t>& lanes);
  /// `value` with this many lanes and parts.
  Reg broadcast(const Reg& value, int lanes, int parts = 1);

  void statement(const std::string& text);
  /// An instruction that must be written even if its like is in scope.
  Reg instruction(RegType type, const std::string& text);
  Reg pure(RegType type, const std::string& text);
  /// Written at the start of the function, once for each `name`.
  Reg at_entry(Element element, const std::string& name, const std::string& text);
  bool is_at_entry(const std::string& name) const { return function_.entry_names.contains(name); }

  /// The text of a call to a function outside the module, which it declares.
  std::string call(std::string_view result, std::string_view function, const Regs& arguments);

  struct Exit {
    Reg index;  ///< The first that did not run.
    Regs carried;
  };
  /// `for (i = begin; i < end; i += step) carried = body(i, carried)`, with i an i64.
  Exit loop(std::string_view name, const Reg& begin, const Reg& end, int64_t step, const Regs& carried,
            const std::function<Regs(const Reg&, const Regs&)>& body);
  void loop(std::string_view name, const Reg& begin, const Reg& end, int64_t step,
            const std::function<void(const Reg&)>& body);
  void branch(const Reg& condition, const std::function<void()>& then,
              const std::function<void()>& otherwise = {});
  /// `condition ? then() : otherwise`, for a scalar condition.
  Reg choose(const Reg& condition, const std::function<Reg()>& then, const Reg& otherwise);

 private:
  struct OpenFunction {
    std::string entry, stem = "t", block = "entry";
    std::vector<std::string> lines;
    std::set<std::string> entry_names;
    std::vector<std::map<std::string, std::string>> scopes{1};  ///< Instruction text to register.
    int next = 0;
  };

  std::string fresh(std::string_view stem);
  void start_block(const std::string& label);
  /// Writes `body` in a scope of its own, as a block that goes on to `next`. Returns its last block.
  std::string nested(const std::string& label, const std::string& next, const std::function<void()>& body);

  Processor processor_;
  OpenFunction function_;
  std::string definitions_;
  std::set<std::string> defined_, declarations_;
};

// Arithmetic that rounds each step. Integers are signed and wrap; comparisons are as in C.
Reg operator+(const Reg& a, const Reg& b);
Reg operator-(const Reg& a, const Reg& b);
Reg operator*(const Reg& a, const Reg& b);
Reg operator/(const Reg& a, const Reg& b);
Reg operator-(const Reg& x);
Reg operator&(const Reg& a, const Reg& b);
Reg operator|(const Reg& a, const Reg& b);
Reg operator^(const Reg& a, const Reg& b);
Reg operator~(const Reg& x);
Reg operator<<(const Reg& x, int count);
Reg operator>>(const Reg& x, int count);
Reg operator==(const Reg& a, const Reg& b);
Reg operator!=(const Reg& a, const Reg& b);
Reg operator<(const Reg& a, const Reg& b);
Reg operator<=(const Reg& a, const Reg& b);
inline Reg operator>(const Reg& a, const Reg& b) { return b < a; }
inline Reg operator>=(const Reg& a, const Reg& b) { return b <= a; }

inline void append_item(std::string& list, const std::string& item) {
  list += list.empty() ? item : ", " + item;
}

/// A pure instruction for each part. In `pattern`, `$0` is the first operand, `#0` the same with its
/// type, and `$T` the result's type. Without `result`, the element is that of the last typed operand.
Reg map(std::string_view pattern, Regs operands, std::optional<Element> result = {});
/// A pure call, for each part, of an intrinsic whose operands and result have one type: `fma`.
Reg intrinsic(std::string_view name, Regs operands);
Reg select(const Reg& condition, const Reg& a, const Reg& b);
/// `opcode` is one of LLVM's conversions. Does nothing if `x` has that element already.
Reg convert(std::string_view opcode, const Reg& x, Element to);
/// Whether any lane of any part is true, as a scalar.
Reg any(const Reg& condition);
/// Lanes of `a` followed by those of `b`, picked by position. Both have one part.
Reg pick_lanes(const Reg& a, const Reg& b, const std::vector<int64_t>& picks);
Reg pick_lanes(const Reg& a, const std::vector<int64_t>& picks);
/// `pointer + count` elements.
Reg advance(const Reg& pointer, Element element, const Reg& count);
/// `part(0)` to `part(count - 1)` as one value.
Reg from_parts(int count, const std::function<Reg(int)>& part);

}  // namespace braze::detail::cpu
