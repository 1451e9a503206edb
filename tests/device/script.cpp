#include "tests/device/script.h"

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "ir/text/parser.h"
#include "tests/support/skip.h"

namespace braze::detail::test {
namespace {

class Translator {
 public:
  std::string text;

  void statement(std::string_view line) {
    rest_ = line;
    if (peek() == '\0') return;
    if (rest_[0] == '%' || rest_[0] == '=' || rest_.starts_with("block") || rest_.starts_with("->")) {
      text += fmt::format("  {}\n", rest_);
    } else if (rest_.starts_with("return ")) {
      rest_.remove_prefix(7);
      const std::string results = list('\0');
      text += fmt::format("  return ({})\n", results);
    } else if (const size_t equals = rest_.find(" = "); equals == std::string_view::npos) {
      expression();
    } else {
      const std::string names = list('=');
      expression(names);
    }
  }

 private:
  char peek() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size()));
    return rest_.empty() ? '\0' : rest_[0];
  }

  bool take(char wanted) {
    if (peek() != wanted) return false;
    rest_.remove_prefix(rest_.empty() ? 0 : 1);
    return true;
  }

  std::string list(char close) {
    std::string items;
    while (!take(close)) {
      items += (items.empty() ? "" : ", ") + expression();
      take(',');
    }
    return items;
  }

  std::string define(std::string name, std::string_view type, const std::string& call) {
    if (name.empty()) name = fmt::format("%t{}", count_++);
    text += fmt::format("  {}{}{} = {}\n", name, type.empty() ? "" : " : ", type, call);
    return name;
  }

  std::string call(const std::string& op, const std::string& names) {
    const std::string made =
        fmt::format("{}{}({})", op.find(':') == std::string::npos ? "aten::" : "", op, list(')'));
    const bool gives_list = op == "chunk" || op == "split" || op == "unbind";
    if (!gives_list || names.empty()) return define(names, "", made);
    return define(names, "", fmt::format("prim::ListUnpack({})", define("", "Tensor[]", made)));
  }

  std::string expression(const std::string& names = {}) {
    if (take('[')) {
      const bool of_ints = peek() == '-' || std::isdigit(peek());
      return define(names, of_ints ? "int[]" : "Tensor[]", fmt::format("prim::ListConstruct({})", list(']')));
    }
    const size_t end = peek() == '"' ? rest_.find('"', 1) + 1 : rest_.find_first_of(" ,()]");
    const std::string word(rest_.substr(0, end));
    if (word.empty()) bug("cannot read the script at '{}'", rest_);
    rest_.remove_prefix(word.size());
    if (take('(')) return call(word, names);
    if (word == "None") return define(names, "NoneType", "prim::Constant()");
    const auto constant = [&](std::string_view type, std::string_view value) {
      return define(names, type, fmt::format("prim::Constant[value={}]()", value));
    };
    if (word == "true" || word == "false") return constant("bool", word == "true" ? "1" : "0");
    if (const auto dtype = dtype_from_short_name(word))
      return constant("int", std::to_string(torch_code(*dtype)));
    if (word[0] == '"') return constant("str", word);
    if (std::isalpha(word[0])) return "%" + word;
    return constant(word.find_first_of(".e") == std::string::npos ? "int" : "float", word);
  }

  std::string_view rest_;
  int count_ = 0;
};

}  // namespace

std::string script_text(std::string_view inputs, std::string_view body) {
  Translator translator;
  while (!body.empty()) {
    const size_t end = std::min(body.find_first_of(";\n"), body.size());
    translator.statement(body.substr(0, end));
    body.remove_prefix(std::min(end + 1, body.size()));
  }
  return fmt::format("graph({}):\n{}", inputs, translator.text);
}

std::shared_ptr<const Graph> script(std::string_view inputs, std::string_view body) {
  return parse_graph(script_text(inputs, body), "script.ir");
}

Data tensors(std::string_view types) {
  Data made;
  std::istringstream words{std::string(types)};
  for (std::string word; words >> word;) {
    std::replace_if(word.begin(), word.end(), [](char c) { return c == '[' || c == ',' || c == ']'; }, ' ');
    std::istringstream parts(word);
    parts >> word;
    Shape sizes;
    for (int64_t size = 0; parts >> size;) sizes.push_back(size);
    const DType dtype = dtype_from_short_name(word).value();
    const double reach = is_integer(dtype) ? 9 : 1;
    made.push_back(testing::random_tensor(sizes, dtype, made.size(), -reach, reach));
  }
  return made;
}

const std::vector<Device*>& devices() {
  static const std::vector<Device*> chosen = [] {
    const char* variable = std::getenv("BRAZE_TEST_DEVICE");
    const std::string wanted = variable ? variable : "";
    std::vector<Device*> present = wanted == "cpu" ? std::vector{&cpu_device()} : testing::devices_present();
    skipped(wanted == "cuda" && present.size() == 1, "NVRTC, and a GPU or the simulator");
    if (wanted == "cuda") present.erase(present.begin());
    return present;
  }();
  return chosen;
}

}  // namespace braze::detail::test
