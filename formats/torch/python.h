#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ir/base/datum.h"
#include "ir/base/error.h"

// The syntax of the Python that PyTorch writes into archives. It has already turned `break`, `continue` and
// early returns into flags, and `raise` into a call.

namespace braze::detail::torch {

struct Expression {
  enum class Form : uint8_t {
    absent,
    literal,    ///< `value`
    name,       ///< `text`
    attribute,  ///< `parts[0].text`
    call,       ///< `parts[0](parts[1], ...)`
    keyword,    ///< The argument `text=parts[0]`.
    subscript,  ///< `parts[0][parts[1]]`
    slice,      ///< `parts[0]:parts[1]`
    tuple,
    list,
    dict,       ///< Keys and values in turn.
    operation,  ///< The operator `text`, of one or two parts; or `parts[0] if parts[1] else parts[2]`.
  };

  Form form = Form::absent;
  int line = 0, column = 0;
  std::string text;
  Datum value;
  std::vector<Expression> parts;
  bool trailing_comma = false;  ///< Of a tuple. `a, b, = f()` unpacks one result; `a, b = f()` takes two.

  explicit operator bool() const { return form != Form::absent; }
  /// `a.b.c` for names and their attributes; empty for anything else.
  std::string dotted() const;
};

struct Statement {
  enum class Form : uint8_t {
    evaluate,    ///< `value`
    assign,      ///< `target : annotation = value`; either of the last two may be absent.
    remove,      ///< `del target`
    give,        ///< `return value`
    branch,      ///< `if value: body else: otherwise`
    for_loop,    ///< `for target in value: body`
    while_loop,  ///< `while value: body`
    with,        ///< `with value as target: body`
    function,    ///< `def name(parameters) -> annotation: body`; each parameter is an assignment.
    type,        ///< `class name(value): body`
  };

  Form form = Form::evaluate;
  int line = 0, column = 0;
  std::string name;
  Expression target, annotation, value;
  std::vector<Statement> parameters, body, otherwise;
};

/// Each throws a located Error.
std::vector<Statement> parse_python(const std::shared_ptr<const Source>& source);
Expression parse_python_expression(const std::shared_ptr<const Source>& source);

}  // namespace braze::detail::torch
