#include <bit>
#include <cstring>
#include <random>

#include "ir/graph/guard.h"
#include "ir/ops/builder/math.h"
#include "ir/ops/builder/structure.h"
#include "ir/ops/verifier.h"
#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "tests/support/catch.h"

using namespace braze::detail;

namespace {

/// The text as braze prints it, which must itself print unchanged.
std::string reprinted(const std::string& text) {
  const std::string printed = to_string(*parse_graph(text));
  CHECK(to_string(*parse_graph(printed)) == printed);
  return printed;
}

std::string with_node(const std::string& node) { return "graph(%x):\n  " + node + "\n  return (%x)\n"; }

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
  return text;
}

std::string repeated(std::string_view text, size_t count) {
  return replaced(std::string(count, '@'), "@", text);
}

std::string widened(std::u32string_view text, int unit, bool big_endian) {
  std::string bytes;
  for (const char32_t c : text)
    for (int i = 0; i < unit; ++i) bytes += static_cast<char>(c >> 8 * (big_endian ? unit - 1 - i : i));
  return bytes;
}

const std::string plain = R"(graph(%x : Float(4, 4, strides=[4, 1]),
      %y.1 : Tensor):
  %2 : Tensor = aten::mul(%x, %y.1) # model.py:21:0
  return (%2)
)";

class FakeTensor : public TensorHandle {
 public:
  explicit FakeTensor(TensorType type) : type_(std::move(type)) {}
  const TensorType& type() const override { return type_; }
  Scalar item() const override { return 0; }

 private:
  TensorType type_;
};

Datum fake(TensorType type) { return Datum(std::make_shared<FakeTensor>(std::move(type))); }

}  // namespace

TEST_CASE("text reads the same however it was saved or pasted") {
  for (const std::string& text : {
           plain,
           "\xEF\xBB\xBF" + plain,
           replaced(plain, "\n", "\r\n"),
           replaced(plain, "\n", "\r"),
           replaced(plain, " ", "\xC2\xA0"),
           replaced(plain, " ", "\u200B\u2009"),
           replaced(plain, "  ", "\t"),
           "Here is my graph(as traced):\n```python\n" + plain + "```\nThanks!",
           "# graph(%old):\n12:00:01 INFO traced: " + plain + "12:00:02 INFO done",
           "[DUMP init.cpp:7] " + replaced(plain, "\n", "\n[DUMP init.cpp:7] "),
           "9:59:59 " + replaced(plain, "\n", "\n10:00:00 "),
           "     9\t" + replaced(plain, "\n", "\n    10\t"),
           "Here is my graph():\n```\n" + plain + "```\nWhy did graph(%x) fail?",
           "parse graph(%x) failed\n" + plain + "%timeit f(x)",
           replaced(plain, "4, 4, strides=[4, 1]", "4:4, 4:1"),
           replaced(plain, "[4, 1])", "[4, 1], requires_grad=1, device=cuda:0)"),
           replaced(plain, ") #", "), scope: Net/Linear[fc] #"),
           replaced(plain, "  return", "  # CHECK: model.py:1:1\n  return"),
           replaced(replaced(replaced(plain, "),\n", ")\n"), "Tensor):", "Dynamic) {"), "(%2)", "(%2);\n}"),
       }) {
    INFO(text);
    CHECK(reprinted(text) == plain);
  }
  const std::u32string wide(plain.begin(), plain.end());
  for (const int unit : {2, 4})
    for (const bool big_endian : {false, true})
      for (const std::u32string mark : {U"\uFEFF", U"\uFEFF# \u4E2D\u6587\n"})
        CHECK(reprinted(widened(mark + wide, unit, big_endian)) == plain);
}

TEST_CASE("no encoding is guessed") {
  const std::u32string wide(plain.begin(), plain.end());
  for (const int unit : {2, 4})
    for (const bool big_endian : {false, true})
      CHECK_THROWS_WITH(parse_graph(widened(wide, unit, big_endian)), mentions("without a byte-order mark"));
  CHECK_THROWS_WITH(parse_graph(with_node("%y = prim::Constant[value=\"\\\"#caf\xE9\"]()"), "m.ir"),
                    "m.ir:2: error: the text is not valid UTF-8 at the byte 0xe9; save it as UTF-8");
  CHECK_THROWS_WITH(parse_graph(widened(U"\uFEFF" + wide, 2, false) + "x"), mentions("not valid UTF-16"));
}

TEST_CASE("a comment may be in any encoding") {
  const auto graph =
      parse_graph(with_node("%s = prim::Constant[value=\"\u00E9\"]() # caf\xE9.py:1:1\n"
                            "%y = aten::exp(%x) # caf\u00E9.py:2:1"));
  CHECK(*graph->nodes().front().location.origin == "caf?.py:1:1");
  CHECK(*graph->nodes().front().attribute<std::string>("value") == "\u00E9");
  CHECK(*graph->nodes().back().location.origin == "caf\u00E9.py:2:1");
}

TEST_CASE("names and paths in any encoding print as text that reads back") {
  const auto graph = parse_graph(with_node("%y = aten::exp(%x) # caf\u00E9.py:1:1"));
  CHECK_THAT(reprinted(to_string(*graph)), mentions("# caf\u00E9.py:1:1"));
  graph->nodes().front().location.origin = std::make_shared<std::string>("caf\xE9.py:1:1");
  graph->nodes().front().output()->name = "\xE9t\xE9";
  CHECK_THAT(reprinted(to_string(*graph)), mentions("%_t_ = aten::exp(%x) # caf?.py:1:1"));
}

TEST_CASE("early spellings of None are constants") {
  for (const std::string op : {"prim::None", "prim::Undefined"})
    CHECK(reprinted(with_node("%n : Tensor? = " + op + "()")) ==
          reprinted(with_node("%n : Tensor? = prim::Constant()")));
}

TEST_CASE("a node knows where its op is written, and where it was traced") {
  const auto graph = parse_graph(
      with_node("%\xC3\xA9 = aten::exp(%x) # a b.py:3:1\n  %b = aten::exp(%x) # CHECK: c.py:1:2"), "m.ir");
  const Location& first = graph->nodes().front().location;
  CHECK(first.source->name == "m.ir");
  CHECK(first.line == 2);
  CHECK(first.column == 8);
  CHECK(*first.origin == "a b.py:3:1");
  CHECK(graph->nodes().back().location.origin == nullptr);
  CHECK(location_of(*graph->input(0)).column == 7);
}

TEST_CASE("types") {
  const std::pair<std::string, std::string> cases[] = {
      {"Float(*, 3, device=cpu)", "Float(*, 3)"},
      {"Half(SS(-2), 3!)", "Half(*, 3)"},
      {"Long(requires_grad=0, device=cpu)", "Long()"},
      {"FloatTensor(requires_grad=0)", "Float"},
      {"Tensor(requires_grad=1)", "Tensor"},
      {"Tensor(2, *)", "Tensor(2, *)"},
      {"ComplexFloat(2, strides=[1])", "Tensor"},
      {"Tensor?[]", "Tensor?[]"},
      {"Optional[List[int]]", "int[]?"},
      {"(Bool(2), (), Scalar)", "(Bool(2), (), Scalar)"},
      {"NamedTuple(a : Tensor, b : str)", "(Tensor, str)"},
      {"Dict[str, Future[Tensor]]", "Dict(str, Future(Tensor))"},
      {"__torch__.nn.___torch_mangle_3.Linear[]", "__torch__.nn.___torch_mangle_3.Linear[]"},
  };
  for (const auto& [written, printed] : cases)
    CHECK(reprinted("graph(%x : " + written + "):\n  return ()") ==
          "graph(%x : " + printed + "):\n  return ()\n");
}

TEST_CASE("constants, as PyTorch prints them") {
  const std::array<std::string, 3> cases[] = {
      {"float", "2", "2."},
      {"float", "-0.", "-0."},
      {"float", "1.0000000000000001e-05", "1e-05"},
      {"bool", "True", "1"},
      {"Scalar", "True", "True"},
      {"int?", "-9223372036854775808", "-9223372036854775808"},
      {"float[]", "[1, inf]", "[1., inf]"},
      {"int[]", "annotate(List[int], [])", "[]"},
      {"str", R"ir("a\n\"#\0)+\/.)")ir", R"("a\n\"#\303\251")"},
      {"Tensor", "<Tensor>", "<Tensor>"},
      {"Tensor[]", "[<Tensors>]", "<Tensor>"},
      {"Tensor", "{0.5}", "{0.5} [ CPUDoubleType{} ]"},
      {"Double()", "{2}", "{2}"},
      {"Long()", "{1e+10}", "{10000000000}"},
      {"Float(1, 1)", "{0.1}", "{0.1}"},
      {"Float(0, 3)", "[ CPUFloatType{0,3} ]", "{}"},
      {"Float(2)", "nan -inf [ CUDAFloatType{2} ]", "{nan, -inf}"},
      {"Long(2, 2)", " 1  2  3  4 [ Variable[CPULongType]{2,2} ]", "{1, 2, 3, 4}"},
      {"Float(2, 1, 1)", "(1,.,.) =  0.001 *   2.0000  (2,.,.) =   3 [ CPUFloatType{2,1,1} ]", "{0.002, 3}"},
      {"Int(2, 3)", "Columns 1 to 2 1 2  4 5  Columns 3 to 3 3  6 [ CPUIntType{2,3} ]", "{1, 2, 3, 4, 5, 6}"},
  };
  for (const auto& [type, written, printed] : cases) {
    const std::string head = "%c : " + type + " = prim::Constant[value=";
    CHECK(reprinted(with_node(head + written + "]()")) == with_node(head + printed + "]()"));
  }
  CHECK(reprinted(with_node("%c = prim::Constant[value=(True, 2.5)]()")) ==
        with_node("%1 : bool = prim::Constant[value=1]()\n  %2 : float = prim::Constant[value=2.5]()\n"
                  "  %c : (bool, float) = prim::TupleConstruct(%1, %2)"));
  CHECK(reprinted(with_node("%c = prim::profile[profiled_type=Float(2, 3), n=[1]](%x)")) ==
        with_node("%c = prim::profile[profiled_type=\"Float(2, 3)\", n=[1]](%x)"));
}

TEST_CASE("constants survive bit for bit") {
  std::mt19937_64 random(1);
  Graph graph;
  Builder builder(graph);
  for (const DType dtype : all_dtypes) {
    for (const Shape& sizes : {Shape{}, Shape{1, 1}, Shape{2, 0}, Shape{256, 256}}) {
      HostTensor tensor(dtype, sizes);
      for (int64_t i = 0; i < tensor.type().numel(); ++i) {
        // Every half, and random bits otherwise: subnormals and NaN payloads are among them.
        const uint64_t bits = dtype == DType::boolean ? i % 2 : is_half(dtype) ? i : random();
        std::memcpy(tensor.data() + i * size_of(dtype), &bits, size_of(dtype));
      }
      builder.literal(tensor);
    }
  }
  for (const uint64_t bits : {0x8000000000000000u, 0x7FF0000000000001u, 0xFFF8000000000000u, uint64_t{1}})
    builder.parameter(std::bit_cast<double>(bits));
  std::string bytes;
  for (int c = 0; c < 256; ++c) bytes += static_cast<char>(c);
  builder.constant(bytes + "\xC2\xA0");

  const auto parsed = parse_graph(to_string(graph));
  REQUIRE(parsed->nodes().size() == graph.nodes().size());
  auto copy = parsed->nodes().begin();
  for (const Node& node : graph.nodes()) {
    CHECK(copy->output()->type == node.output()->type);
    CHECK(is_parameter(*copy) == is_parameter(node));
    CHECK(was_python_number(*copy) == was_python_number(node));
    if (const auto* tensor = node.attribute<HostTensor>("value"))
      CHECK(tensor->identical(*copy->attribute<HostTensor>("value")));
    else if (const auto* number = node.attribute<Scalar>("value"))
      CHECK(number->identical(*copy->attribute<Scalar>("value")));
    else
      CHECK(*node.attribute<std::string>("value") == *copy->attribute<std::string>("value"));
    ++copy;
  }
}

TEST_CASE("blocks, guards and nested groups print back unchanged") {
  const std::string text = R"(graph(%x : Tensor,
      %n : int,
      %c : bool):
   = braze::guard[value=True](%c)
  %a : Tensor = prim::Loop(%n, %c, %x) # m.py:1:2
    block0(%i : int, %t : Tensor):
       = prim::If(%c)
        block0():
          %u : Tensor = prim::FusionGroup_0(%t)
          -> ()
        block1():
          -> ()
      -> (%c, %t)
  %b : Tensor, %d : Tensor = prim::FusionGroup_1[mark=1](%a)
  return (%b, %d)
with prim::FusionGroup_0 = graph(%x : Tensor):
  %y : Tensor = prim::FusionGroup_0(%x)
  return (%y)
with prim::FusionGroup_0 = graph(%z : Tensor):
  return (%z)
with prim::FusionGroup_1 = graph(%x : Tensor):
  return (%x, %x)
)";
  CHECK(reprinted(text) == text);
}

TEST_CASE("the printer makes names unique and valid, and inputs keep theirs") {
  Graph graph;
  Builder builder(graph);
  const Type type = TensorType::contiguous(DType::f32, {});
  const Expr x = builder.input(type, "x"), twin = builder.input(type, "x");
  for (const char* name : {"x.1", "", "1", "a b\")"}) (x + twin).value()->name = name;
  const auto parsed = parse_graph(to_string(graph));
  CHECK(argument_name(*parsed->input(1)) == "x");
  std::string names = parsed->input(1)->name;
  for (const Node& node : parsed->nodes()) names += " " + node.output()->name;
  CHECK(names == "x.2 x.1 2 1 a_b__");
}

TEST_CASE("bad text gets a located message that names the cause") {
  const std::pair<std::string, std::string> cases[] = {
      {" \n# nothing", "m.ir: error: the file is empty"},
      {"PK\3\4", "zip archive"},
      {"def forward(x):", "Python code"},
      {"hello", "found no graph"},
      {"graph(%x):\n  %r = aten::mul(%x,\n",
       "m.ir:2:21: error: expected a value such as %x, but the text ends"},
      {"graph(%x):\\n  return (%x)", "repr()"},
      {"graph(%x : Flaot(2)):", "m.ir:1:12: error: unknown dtype 'Flaot'"},
      {"graph(%x : Float(2, strides=[1, 1])):", "1 sizes but 2 strides"},
      {"graph(%x : Float(99999999999, 99999999999)):", "m.ir:1:12: error"},
      {"graph(%x : " + repeated("(", 100000), "nested more than"},
      {"graph(%x : int" + repeated("[]", 100000), "nested more than"},
      {"graph(%x):" + repeated(" = prim::If(%x) block0():", 100000), "nested more than"},
      {with_node("%c = prim::Constant[value=" + repeated("[", 100000)), "nested more than"},
      {with_node("%r = aten::exp(%z)"), "m.ir:2:18: error: %z is not defined"},
      {with_node("%x = aten::exp(%x)"), "%x is already defined, on line 1"},
      {with_node("%r = exp(%x)"), "expected an op such as aten::add, found 'exp'"},
      {with_node("%c : int = prim::Constant[value=1.5]()"), "'1.5' is not a number that Long can hold"},
      {with_node("%c : Byte() = prim::Constant[value={256}]()"), "that Byte can hold"},
      {with_node("%c : Float() = prim::Constant[value={nan(0x1)}]()"), "that Float can hold"},
      {with_node("%c : Float(1000000, 1000000) = prim::Constant[value={1}]()"), "but has 1"},
      {with_node("%c : int = prim::Constant[value=\"a\"]()"), "not of type int"},
      {with_node("%c : int = prim::Constant()"), "has no value"},
      {with_node("%c : complex = prim::Constant[value=0.+1.j]()"), "complex numbers"},
      {with_node("%c = prim::Constant[value=\"a]()"), "no closing quotation mark"},
      {with_node("%r = prim::FusionGroup_0(%x)"), "'with prim::FusionGroup_0 = graph(...)' is missing"},
      {with_node("%r = prim::If(%x) block0(): -> (%x) block1(): -> ()"), "needs 1 outputs from block1"},
      {with_node("%r = prim::Loop(%x, %x, %x) block0(%i): -> (%x, %x)"), "needs 2 inputs to block0"},
      {with_node("= prim::If(%x) block0(): %a = aten::exp(%x) -> () block1(): -> (%a)"), "%a is not defined"},
      {plain + "%r = aten::exp(%x)", "follows the graph's return"},
      {plain + plain, "m.ir:5:1: error: a second graph"},
      {"before:\n" + plain + "after: " + plain, "m.ir:6:8: error: a second graph"},
      {"# graph(%x):\n#   return (%x)", "only comments"},
      {"graph():\n  %x : [num_users=1] = placeholder[target=x]\n  return x", "torch.fx"},
      {with_node("%s = aten::sum[dim=[0]](%x)"), "aten::sum has the attribute dim"},
  };
  for (const auto& [text, message] : cases) CHECK_THROWS_WITH(parse_graph(text, "m.ir"), mentions(message));
  CHECK_NOTHROW(parse_graph(
      "graph():\n  %s : str = prim::Constant[value=\"x = placeholder[target=x]\"]()\n  return (%s)"));
  for (size_t length = 0; length + 1 < plain.size(); ++length)
    CHECK_THROWS_AS(parse_graph(plain.substr(0, length)), Error);
}

TEST_CASE("a chain of 100,000 nodes is read and printed") {
  std::string text = "graph(%0):\n";
  for (int i = 0; i < 100000; ++i) text += fmt::format("  %{} = aten::exp(%{})\n", i + 1, i);
  text += "  return (%100000)\n";
  CHECK((to_string(*parse_graph(text)) == text));
}

TEST_CASE("the verifier accepts the builder's primitives, and finds planted faults") {
  Graph graph;
  Builder builder(graph);
  const Expr x = builder.input(TensorType::contiguous(DType::f32, {2, 3}), "x");
  const Expr half = builder.input(TensorType::contiguous(DType::f16, {3}), "h");
  const Expr product = x * x, total = sum(product, {1}, true), part = slice(x, 1, 1, 3);
  matmul(flip(cat({x, where(x > 0, x, half)}, 0), {0}), transpose(checked(x, x == x, "NaN"), 0, 1));
  assign(clone(x), with_gradient(detach(x), x) + random_bits(builder, {3}));
  verify(graph);

  const auto fails = [&](const char* message) { CHECK_THROWS_WITH(verify(graph), mentions(message)); };
  SECTION("order") {
    product.value()->node()->set_input(0, total.value());
    fails("not defined at this point");
  }
  SECTION("dtype") {
    product.value()->node()->set_input(1, half.value());
    fails("aten::mul has operands of mixed dtypes");
  }
  SECTION("sizes") {
    total.value()->type.tensor.sizes = {2};
    fails("gives Float(2, 1), but its result is typed Float(2)");
  }
  SECTION("bounds") {
    builder.insert_before(part.value()->node());
    part.value()->node()->set_input(3, builder.constant(Scalar(4)).value());
    fails("aten::slice is out of bounds");
  }
}

TEST_CASE("guards survive printing, and say what they expected") {
  const auto graph = parse_graph("graph(%x, %y, %n):\n  return ()");
  Type type = TensorType{DType::f32, {4, Type::unknown_size}, {1, 4}};
  Guards guards(*graph);
  guards.on_type(graph->input(0), type);
  guards.add(graph->input(2), {.value = Scalar(true)});
  guards.on_overlap({graph->input(0)}, {graph->input(0), graph->input(1)});
  guards.on_overlap({graph->input(0), graph->input(1)}, graph->inputs());
  guards.add(graph->input(2), {.value = std::string("mean")});
  const auto parsed = parse_graph(to_string(*graph));
  const auto check = [&](int guard, const std::vector<Datum>& arguments) {
    check_guard(*std::next(parsed->nodes().begin(), guard), arguments, [](const TensorHandle& x) {
      const auto at = reinterpret_cast<uintptr_t>(&x);
      return ByteRange{at, at + 1};
    });
  };
  const Datum good = fake({DType::f32, {4, 7}, {1, 4}});
  check(0, {good});
  check(0, {fake({DType::f32, {4, 1}, {1, 1}})});
  CHECK_THROWS_WITH(check(0, {fake({DType::f64, {4, 7}, {1, 4}})}),
                    mentions("%x of dtype Float, but was given Double(4, 7)"));
  CHECK_THROWS_WITH(check(0, {fake({DType::f32, {4}, {1}})}), mentions("of sizes [4, -1]"));
  CHECK_THROWS_WITH(check(0, {fake({DType::f32, {4, 7}, {7, 1}})}), mentions("strides [7, 1]"));
  CHECK_THROWS_WITH(check(0, {Scalar(1)}), mentions("as a tensor"));
  check(1, {Scalar(true)});
  CHECK_THROWS_WITH(check(1, {Scalar(false)}), mentions("%n = "));
  check(2, {good, fake({})});
  CHECK_THROWS_WITH(check(2, {good, Datum::list({good})}), mentions("%x apart from %y"));
  const Datum other = fake({});
  check(3, {Datum::list({good, good}), other, fake({})});
  CHECK_THROWS_WITH(check(3, {good, other, other}), mentions("%y apart from %n"));
  check(4, {std::string("mean")});
  CHECK_THROWS_WITH(check(4, {std::string("sum")}), mentions("%n = 'mean', but was given 'sum'"));
}
