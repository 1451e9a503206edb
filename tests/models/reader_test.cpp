// Archives that are built here, most of them wrongly.

#include <map>

#include "api/module/model.h"
#include "formats/tensor_bytes.h"
#include "runtime/reference/evaluator.h"
#include "tests/models/call_method.h"
#include "tests/support/catch.h"
#include "tests/support/checks.h"

namespace braze::detail {
namespace {

using namespace std::string_literals;
using Entries = std::map<std::string, std::string>;

uint32_t crc32(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc & 1 ? 0xEDB88320 : 0);
  }
  return ~crc;
}

/// Uncompressed, with every size and offset in the 64-bit fields that files above 4 GiB use.
std::string zip64(const Entries& entries, uint64_t claimed_extra_bytes = 0) {
  const auto number = little_endian;
  const std::string see_extra = number(0xFFFFFFFF, 4);
  std::string body, directory;
  for (const auto& [entry, data] : entries) {
    const std::string name = "m/" + entry,
                      sizes = number(data.size() + claimed_extra_bytes, 8) + number(data.size(), 8);
    const std::string common = number(45, 2) + number(0, 8) + number(crc32(data), 4) + see_extra + see_extra +
                               number(name.size(), 2);
    directory += "PK\1\2" + number(45, 2) + common + number(28, 2) + number(0, 6) + number(0, 4) + see_extra +
                 name + number(1, 2) + number(24, 2) + sizes + number(body.size(), 8);
    body += "PK\3\4" + common + number(20, 2) + name + number(1, 2) + number(16, 2) + sizes + data;
  }
  const std::string count = number(entries.size(), 8);
  return body + directory + "PK\6\6" + number(44, 8) + number(45, 2) + number(45, 2) + number(0, 8) + count +
         count + number(directory.size(), 8) + number(body.size(), 8) + "PK\6\7" + number(0, 4) +
         number(body.size() + directory.size(), 8) + number(1, 4) + "PK\5\6" + number(0, 4) + see_extra +
         see_extra + see_extra + number(0, 2);
}

std::string pickled(const std::string& text) { return "X" + little_endian(text.size(), 4) + text; }

std::string pickled_tensor(int size, int offset = 0, const std::string& storage = "FloatStorage") {
  const auto integer = [](int value) { return "J" + little_endian(value, 4); };
  return "ctorch._utils\n_rebuild_tensor_v2\n((" + pickled("storage") + "ctorch\n" + storage + "\n" +
         pickled("0") + "tQ" + integer(offset) + "(" + integer(size) + "t(" + integer(1) + "ttR";
}

/// A module with one attribute, `w`, whose storage has the floats 1 and 2.
Entries script(const std::string& body, const std::string& w = pickled_tensor(2)) {
  return {{"version", "3\n"},
          {"constants.pkl", ")."},
          {"data.pkl",
           "\x80\x02"
           "c__torch__\nM\n)\x81}(" +
               pickled("w") + w + "ub."},
          {"data/0", "\0\0\x80\x3f\0\0\0\x40"s},
          {"code/__torch__.py", "class M(Module):\n  def forward(self, x: Tensor) -> Tensor:\n" + body}};
}

const std::string add_w = "    return torch.add(x, self.w)\n";

Datum run_bytes(const std::string& bytes) {
  return call_method(Model(parse_archive(bytes, "m.pt")), "forward", {testing::tensor_of({2}, {10, 20})})[0];
}

Datum run(const Entries& entries) { return run_bytes(zip64(entries)); }

Entries with(Entries entries, const std::string& entry, const std::string& data) {
  entries[entry] = data;
  return entries;
}

Entries without(Entries entries, const std::string& entry) {
  entries.erase(entry);
  return entries;
}

TEST_CASE("a zip64 archive runs") {
  testing::assert_close(run(script(add_w)), testing::tensor_of({2}, {11, 22}));
}

TEST_CASE("damage to an archive is reported with its entry") {
  const Entries good = script(add_w);
  std::string bytes = zip64(good);
  const size_t data = bytes.find(good.at("data/0"));
  CHECK_THROWS_WITH(run_bytes(bytes.substr(0, data + 3)), mentions("truncated") && mentions("'data/0'"));
  bytes[data] = 1;
  CHECK_THROWS_WITH(run_bytes(bytes), mentions("m.pt/data/0: error: the entry is corrupt: CRC"));
  CHECK_THROWS_WITH(run_bytes(zip64(good, uint64_t{1} << 40)),
                    mentions("m.pt/code/__torch__.py") && mentions("too many"));

  CHECK_THROWS_WITH(run(without(good, "data/0")), mentions("tensor 'w': the entry 'data/0' is missing"));
  CHECK_THROWS_WITH(run(without(good, "code/__torch__.py")), mentions("the class __torch__.M is not in"));
  CHECK_THROWS_WITH(run(script(add_w, pickled_tensor(2, 1))),
                    mentions("m.pt/data/0: error: tensor 'w'") && mentions("reaches outside"));
  CHECK_THROWS_WITH(run(script(add_w, pickled_tensor(-2))), mentions("tensor 'w'"));
  CHECK_THROWS_WITH(run(with(good, "version", "99")),
                    mentions("m.pt/version: error: TorchScript version 99"));
  CHECK_THROWS_WITH(run(with(good, "byteorder", "big")), mentions("little-endian"));
  CHECK_THROWS_WITH(run(with(good, "data.pkl", "\x80\x02(h\x07.")),
                    mentions("m.pt/data.pkl: error: cannot read the pickle at byte 3"));
  CHECK_THROWS_WITH(run({{"notes.txt", "hello"}}), mentions("not a PyTorch model"));
}

TEST_CASE("every prefix of an archive, of its pickle and of its code is an error") {
  const Entries good = script(add_w);
  const std::string bytes = zip64(good);
  for (size_t size = 0; size < bytes.size(); size += 7)
    CHECK_THROWS_AS(run_bytes(bytes.substr(0, size)), Error);
  for (const std::string entry : {"data.pkl", "code/__torch__.py"})
    for (size_t size = 0; size + 1 < good.at(entry).size(); ++size) {
      const std::string prefix = good.at(entry).substr(0, size);
      CAPTURE(prefix);
      CHECK_THROWS_AS(Tensor(run(with(good, entry, prefix))), Error);
    }
}

TEST_CASE("a checkpoint is explained") {
  CHECK_THROWS_WITH(open_archive(FIXTURES "checkpoint.pt"),
                    mentions("checkpoint from torch.save") && mentions("torch.jit.trace"));
  CHECK_THROWS_WITH(parse_archive("\x80\x02\x8a\x0a", "old.pt"), mentions("checkpoint from torch.save"));
}

TEST_CASE("a pickle's calls are data, and only using one is an error") {
  const std::string call = "cbuiltins\nprint\n(" + pickled("hello") + "tR";
  CHECK_NOTHROW(run(script("    return x\n", call)));
  CHECK_THROWS_WITH(run(script(add_w, call)),
                    mentions("'w' is a value made by builtins.print, which is not supported"));
  CHECK_THROWS_WITH(run(script(add_w, pickled_tensor(1, 0, "ComplexFloatStorage"))),
                    mentions("torch.ComplexFloatStorage"));
}

TEST_CASE("nesting and inlining are bounded") {
  CHECK_THROWS_WITH(run(script(add_w, "]q\1h\1a")), mentions("contains itself"));
  CHECK_THROWS_WITH(run(script("    return " + std::string(100000, '(') + "\n")),
                    mentions("nested too deeply"));
  CHECK_THROWS_WITH(run(script("    return (self).forward(x, )\n")), mentions("a function calls itself"));
  std::string doubling;
  for (int i = 0; i < 40; ++i) doubling += "    x = (x, x)\n";
  CHECK_THROWS_WITH(run(script(doubling + "    return x\n")), mentions("more than 4096 parts"));
}

TEST_CASE("code that braze cannot follow is an error only where it runs") {
  const auto guarded = [](int rank) {
    return script(fmt::format(
        "    if torch.eq(torch.dim(x), {}):\n      y = self.missing\n    else:\n      y = x\n    return y\n",
        rank));
  };
  CHECK_NOTHROW(run(guarded(2)));
  CHECK_THROWS_WITH(run(guarded(1)),
                    mentions("m.pt/code/__torch__.py:4:") && mentions("M has no attribute 'missing'"));
  CHECK_THROWS_WITH(run(script("    return torch.sum(x, colour=1)\n")), mentions("keywords colour"));
  CHECK_THROWS_WITH(run(script("    return torch.add(x 1)\n")),
                    mentions("__torch__.py:3:24: error: expected ',' or ')'"));
}

TEST_CASE("keywords and left-out arguments choose PyTorch's overload") {
  testing::assert_close(run(script("    return torch.prod(x, 0)\n")), testing::tensor_of({}, {200}));
  testing::assert_close(run(script("    return torch.arange(1, 3, dtype=6)\n")),
                        testing::tensor_of({2}, {1, 2}));
  testing::assert_close(run(script("    return torch.sub(x, self.w, alpha=2)\n")),
                        testing::tensor_of({2}, {8, 16}));
  testing::assert_close(run(script("    _0 = torch.neg(self.w, out=x)\n    return x\n")),
                        testing::tensor_of({2}, {-1, -2}));
}

TEST_CASE("the rarer parts of TorchScript") {
  const auto count = [](const std::string& lines) { return run(script(lines)).number().to_double(); };
  CHECK(
      count("    def f():\n      return torch.sum(x)\n    g = fork(f)\n    return float(torch.wait(g))\n") ==
      30);
  CHECK(count("    v = annotate(List[float], x.tolist())\n    return v[1]\n") == 20);
  CHECK(count("    v = sorted([3, 1, 2])\n    torch.insert(v, 1, 7)\n    del v[0]\n    torch.remove(v, 2)\n"
              "    return torch.add(torch.sum(v), torch.index(v, 3))\n") == 11);
  CHECK(count("    d = {1: 2., 3: 4.}\n    torch.update(d, {3: 8., 5: 16.})\n    a = torch.pop(d, 1)\n"
              "    b = torch.add(torch.get(d, 1, 32.), torch.setdefault(d, 3, 0.))\n"
              "    return torch.add(torch.add(a, b), torch.sum(torch.values(d)))\n") == 66);
  CHECK(count("    s = torch.percentFormat(\"%s_%d\", (\"ab\", 12))\n    t = torch.join(\"--\", "
              "torch.split(s, \"_\"))\n"
              "    return torch.find(torch.upper(t), \"B--12\")\n") == 1);
  CHECK(
      count("    return torch.add(int(isinstance(x, (int, Tensor))), int(isinstance([1], List[float])))\n") ==
      1);
  CHECK(count("    return torch.log(torch.fabs(-8.), 2)\n") == 3);
  CHECK_THROWS_WITH(count("    d = {\"a\": 1}\n    return d[\"b\"]\n"), mentions("KeyError: b"));
}

TEST_CASE("a read between requires_grad_ and a gradient sees the writes before it") {
  const auto slope = [](const std::string& write) {
    return run(script("    torch.requires_grad_(x)\n    w = torch.clone(self.w)\n" + write +
                      "    y = torch.mul(x, float(torch.max(w)))\n"
                      "    return torch.autograd.grad([torch.sum(y)], [x])[0]\n"));
  };
  testing::assert_close(slope(""), testing::tensor_of({2}, {2, 2}));
  testing::assert_close(slope("    torch.mul_(torch.select(w, 0, 0), 5)\n"), testing::tensor_of({2}, {5, 5}));
}

TEST_CASE("what is computed from a trained member requires a gradient") {
  const auto asks = [](bool is_trained) {
    std::string w = pickled_tensor(2);
    w.insert(w.size() - 2, is_trained ? "\x88" : "\x89");
    return run(script("    y = torch.mul(x, self.w)\n    asked = ops.prim.requires_grad(y)\n"
                      "    torch.requires_grad_(torch.neg(x))\n    return asked\n",
                      w))
        .number()
        .to_bool();
  };
  CHECK(asks(true));
  CHECK_FALSE(asks(false));
}

TEST_CASE("a gradient by a member is refused if it passes through what an earlier call left") {
  const auto slope = [](const std::string& earlier) {
    return run(script("    y = torch.mul(" + earlier +
                          ", torch.requires_grad_(self.w))\n    self.h = y\n"
                          "    return torch.autograd.grad([torch.sum(y)], [self.w])[0]\n",
                      pickled_tensor(2) + pickled("h") + pickled_tensor(2)));
  };
  CHECK_THROWS_WITH(slope("self.h"), mentions("__torch__.py:5:") && mentions("through 'h'"));
  testing::assert_close(slope("torch.detach(self.h)"), testing::tensor_of({2}, {1, 2}));
}

TEST_CASE("what a call leaves in its module never changes a later call's autograd unseen") {
  const auto with_h = [](const std::string& lines) {
    return run(script(lines, pickled_tensor(1) + pickled("h") + pickled_tensor(1, 1)));
  };
  const std::string marked = "    w = torch.requires_grad_(self.w)\n";
  const std::string slope = "    return torch.autograd.grad([torch.sum(torch.mul(self.h, w))], [w])[0]\n";
  CHECK_THROWS_WITH(with_h(marked + "    _0 = torch.add_(self.h, w)\n" + slope),
                    mentions("for the next call"));
  testing::assert_close(with_h(marked + "    _0 = torch.add_(self.h, torch.detach(w))\n" + slope),
                        testing::tensor_of({1}, {3}));
  CHECK_THROWS_WITH(
      with_h(
          "    asked = ops.prim.requires_grad(self.h)\n    self.h = torch.neg(self.w)\n    return asked\n"),
      mentions("earlier call"));
  CHECK_THROWS_WITH(with_h("    asked = ops.prim.requires_grad(self.w)\n" + marked + "    return asked\n"),
                    mentions("later calls"));
  CHECK_THROWS_WITH(
      with_h("    y = torch.requires_grad_(torch.neg(x))\n"
             "    self.h = unchecked_cast(Tensor, torch.autograd.grad([torch.sum(y)], [y])[0])\n"
             "    return y\n"),
      mentions("keeps a result"));
}

TEST_CASE("a second derivative is None where the first is not computed from the input") {
  const auto second = [](const std::string& energy) {
    return run(script("    x = torch.requires_grad_(torch.neg(self.w))\n    e = torch.sum(" + energy +
                      ")\n"
                      "    g = unchecked_cast(Tensor, torch.autograd.grad([e], [x], None, None, True)[0])\n"
                      "    return torch.autograd.grad([torch.sum(g)], [x], None, None, False, True)[0]\n"));
  };
  CHECK(second("torch.mul(x, self.w)").is_none());
  testing::assert_close(second("torch.mul(x, x)"), testing::tensor_of({2}, {2, 2}));
  testing::assert_close(second("torch.relu(x)"), testing::tensor_of({2}, {0, 0}));
  CHECK_THROWS_WITH(second("torch.clamp(x, -1.5)"), mentions("cannot tell whether PyTorch gives None"));
}

TEST_CASE("detach_ stops a gradient under every name of its tensor, or the gradient is refused") {
  const auto slope = [](const std::string& lines) {
    Model model(parse_archive(zip64(script(lines)), "m.pt"));
    const Datum x = testing::tensor_of({2}, {10, 20});
    testing::assert_close(call_method(model, "forward", {x})[0], testing::tensor_of({2}, {100, 400}));
    const auto entry = model.entry("forward");
    return interpret_with_gradients(*entry->method.graph, {x}, {0}, {}).gradients[0];
  };
  const std::string named = "    y = torch.clone(x)\n    z = y\n    torch.detach_(y)\n",
                    argument = "    z = x\n    x0 = torch.clone(x)\n    torch.detach_(z)\n",
                    listed =
                        "    y = torch.clone(x)\n    held = [y]\n    torch.detach_(y)\n    z = held[0]\n";
  testing::assert_close(slope(named + "    return torch.mul(z, x)\n"), testing::tensor_of({2}, {10, 20}));
  testing::assert_close(slope(argument + "    return torch.mul(x0, x)\n"), testing::tensor_of({2}, {10, 20}));
  CHECK_THROWS_WITH(slope(listed + "    return torch.mul(z, x)\n"),
                    mentions("__torch__.py:5:") && mentions("other names"));
  CHECK_THROWS_WITH(run(script("    torch.requires_grad_(x)\n" + listed +
                               "    return torch.autograd.grad([torch.dot(z, x)], [x])[0]\n")),
                    mentions("other names"));
}

TEST_CASE("under no_grad, an op that returns its argument leaves that tensor's history alone") {
  const auto slope = [](const std::string& made) {
    return run(script("    torch.requires_grad_(x)\n    torch.set_grad_enabled(False)\n    y = " + made +
                      "\n    torch.set_grad_enabled(True)\n"
                      "    return torch.autograd.grad([torch.sum(torch.mul(x, y))], [x])[0]\n"));
  };
  for (const char* same : {"torch.to(x, 6)", "torch.contiguous(x)", "torch.dropout(x, 0.5, False)",
                           "torch.broadcast_tensors([x, x])[1]"})
    testing::assert_close(slope(same), testing::tensor_of({2}, {20, 40}), {}, same);
  for (const char* other : {"torch.to(torch.to(x, 7), 6)", "torch.view(x, [2])", "torch.atleast_2d([x])[0]"})
    testing::assert_close(slope(other), testing::tensor_of({2}, {10, 20}), {}, other);
}

TEST_CASE("sizes change in place only where every name of the tensor is known") {
  const auto rank = [](const std::string& lines) {
    return run(script("    y = torch.neg(x)\n" + lines + "    return torch.dim(z)\n")).number().to_int();
  };
  CHECK(
      rank("    pair = (y, 1)\n    torch.unsqueeze_(y, 0)\n    torch.unsqueeze_(y, 0)\n    z = pair[0]\n") ==
      3);
  CHECK_THROWS_WITH(rank("    z = torch.relu_(y)\n    torch.unsqueeze_(y, 0)\n"), mentions("other names"));
  CHECK_THROWS_WITH(rank("    z = x\n    torch.unsqueeze_(x, 0)\n"), mentions("on an argument"));
}

TEST_CASE("an exported program's versions and JSON are checked") {
  const Entries program{{"archive_format", "pt2"},
                        {"archive_version", "0"},
                        {"models/model.json", R"({"schema_version": {"major": 9, "minor": 1}})"}};
  CHECK_THROWS_WITH(run(program),
                    mentions("m.pt/models/model.json: error: schema version 9.1 is not supported"));
  CHECK_THROWS_WITH(run(with(program, "archive_version", "1")), mentions("version 1 of the .pt2 format"));
  CHECK_THROWS_WITH(run(with(program, "models/model.json", "{")),
                    mentions("model.json: error: the entry is malformed"));
  CHECK_THROWS_WITH(run(with(program, "models/model.json", "{}")), mentions("'schema_version' not found"));
  CHECK_THROWS_WITH(
      run({{"serialized_exported_program.json", R"({"schema_version": {"major": 7, "minor": 3}})"}}),
      mentions("schema version 7.3 is not supported"));
}

/// Calls a program that gives back its argument `x`, whose sizes are these formulas.
void call_exported(const Shape& sizes, const std::vector<std::string>& formulas, const std::string& guards,
                   const std::string& ranges = "") {
  std::string recorded;
  for (const std::string& formula : formulas)
    recorded += (recorded.empty() ? "" : ", ") + R"({"as_expr": {"expr_str": ")"s + formula + "\"}}";
  const std::string tree =
      R"([1, {\"type\": \"tuple\", \"context\": null, \"children_spec\": [{\"type\": \"tuple\", \"context\": null, )"
      R"(\"children_spec\": [{\"type\": null}]}]}])";
  const std::string program =
      R"({"schema_version": {"major": 8, "minor": 2}, "range_constraints": {)" + ranges +
      R"(}, "guards_code": [)" + guards +
      R"(], "graph_module": {"module_call_graph": [{"signature": {"forward_arg_names": ["x"], "in_spec": ")" +
      tree +
      R"("}}], "signature": {"input_specs": [{"user_input": {}}], "output_specs": [{"user_output": {}}]}, )"
      R"("graph": {"inputs": [{"as_tensor": {"name": "x"}}], "outputs": [{"as_tensor": {"name": "x"}}], "nodes": [], )"
      R"("tensor_values": {"x": {"dtype": 7, "layout": 7, "sizes": [)" +
      recorded + "]}}}}}";
  const Entries entries{{"serialized_exported_program.json", program},
                        {"serialized_state_dict.pt", ""},
                        {"serialized_constants.pt", ""}};
  call_method(Model(parse_archive(zip64(entries), "m.pt2")), "forward",
              {Tensor::from_host(HostTensor(DType::f32, sizes))});
}

/// `@` and `$` stand for the sizes of x, which are 6 and 8.
void call_guarded(const std::string& guard) {
  std::string code;
  for (const char c : guard)
    code += c == '@' ? "L['x'].size()[0]" : c == '$' ? "L['x'].size()[1]" : std::string(1, c);
  call_exported({6, 8}, {"Symbol('s0')", "Symbol('s1')"}, '"' + code + '"');
}

TEST_CASE("every form of guard that PyTorch prints has Python's value") {
  for (const std::string guard : {
           "round(@ / 4) == 2 and round(10 / $ * 2) == 2",
           "round(@ / 7, 1) == 0.9 and round(2.675, 2) == 2.67 and round(@ * 25, -2) == 200",
           "(@ & 3) == 2 and @ | $ == 14 and @ ^ 3 == 5 and @ | 1 & 2 == 6",
           "@ << 1 + 1 == 24 and $ >> 2 == 2",
           "min($, 9, @, 7) == 6 and max(1, @, $ // 2) == 6",
           "(@ if $ < @ else (1 if @ > 9 else 2)) == 2",
           "@ == 6 or $ // (@ - 6) == 1",
           "not (@ != 6 and $ // (@ - 6) == 1)",
           "((-1)*@) % 4 == 2 and -@ // 4 == -2 and abs(@ + (-1)*$) == 2",
           "2 ** @ == 64 and 2 ** 3 ** 2 == 512 and ($ / 2) ** 1.5 == 8.0",
           "math.trunc(0.7*torch.sym_float(@)) == 4 and math.ceil(@ / 4) == 2 and math.floor(@ / 4) == 1",
           "torch._sym_sqrt(2*$) == 4.0 and math.log2($) == 3.0 and math.cos(@) > 0.9",
           "OpaqueUnaryFn_exp(@) < math.inf",
           "L['x'].stride()[0] == $ and L['flat_args'][0].stride()[1] == 1",
           "IsNonOverlappingAndDenseIndicator(@, $, 1, @) == 1",
           "IsNonOverlappingAndDenseIndicator(@, 2) == 0",
           "cast_symbool_to_symint_guardless(@ < $) == 1",
       }) {
    CAPTURE(guard);
    CHECK_NOTHROW(call_guarded(guard));
    CHECK_THROWS_WITH(call_guarded("not (" + guard + ")"), mentions("exported on the assumption that not ("));
  }
}

TEST_CASE("a guard that cannot be evaluated is an error") {
  for (const std::string guard :
       {"L['y'].size()[0] == 6", "L['x']['key'].size()[0] == 6", "L['flat_args'][1].size()[0] == 6",
        "L['x'].storage_offset() == 0", "mystery(@) == 6", "s5 > 2", "@ ==", "min() == 1"}) {
    CAPTURE(guard);
    CHECK_THROWS_WITH(call_guarded(guard), mentions("m.pt2") && mentions("cannot check what export assumed"));
  }
}

TEST_CASE("sizes follow their formulas and ranges") {
  const std::string s0 = "Symbol('s0', positive=True, integer=True)", s1 = "Symbol('s1')";
  const std::vector<std::string> product{"Mul(" + s0 + ", " + s1 + ")", s0, s1};
  CHECK_NOTHROW(call_exported({6, 2, 3}, product, ""));
  CHECK_THROWS_WITH(call_exported({7, 2, 3}, product, ""),
                    mentions("size 0 of x is 7") && mentions("which is 6"));
  const std::vector<std::string> halved{s0,
                                        "FloorDiv(Add(Pow(" + s0 + ", Integer(2)), Integer(1)), Integer(2))"};
  CHECK_NOTHROW(call_exported({3, 5}, halved, ""));
  CHECK_THROWS_WITH(call_exported({3, 4}, halved, ""), mentions("which is 5"));
  CHECK_THROWS_WITH(call_exported({6}, {product[0]}, ""), mentions("does not know the value of s0"));

  const std::vector<std::string> odd{"Add(Mul(Integer(2), " + s0 + "), Integer(1))"};
  const std::string ranges =
      R"("s0": {"min_val": 2, "max_val": 9}, "2*s0 + 1": {"min_val": 5, "max_val": 19}, )"
      R"("u0": {"min_val": 7, "max_val": null})";
  CHECK_NOTHROW(call_exported({5}, odd, "", ranges));
  CHECK_THROWS_WITH(call_exported({6}, odd, "", ranges), mentions("2 * n + 1"));
  CHECK_THROWS_WITH(call_exported({3}, odd, "", ranges), mentions("2*s0 + 1 is 3") && mentions("at least 5"));
  CHECK_THROWS_WITH(call_exported({21}, odd, "", ranges), mentions("at most 9"));
}

TEST_CASE("ops mean what they did in the file's version") {
  const auto in_version = [](int version, const std::string& lines) {
    return run(with(script("    n = torch.to(x, 4)\n" + lines), "version", std::to_string(version)));
  };
  const auto check = [&](int version, const std::string& call, const std::vector<double>& values,
                         DType dtype) {
    CAPTURE(version, call);
    testing::assert_close(in_version(version, "    return " + call + "\n"),
                          testing::tensor_of({2}, values, dtype));
  };
  check(3, "torch.div(n, -8)", {-1, -2}, DType::i64);
  check(4, "torch.div(n, -8)", {-1.25, -2.5}, DType::f32);
  check(3, "torch.div(n, torch.add(n, -4))", {1, 1}, DType::i64);
  check(3, "torch.div_(n, 8)", {1, 2}, DType::i64);
  check(3, "torch.div(n, 8.)", {1.25, 2.5}, DType::f32);
  check(3, "torch.div(x, 8)", {1.25, 2.5}, DType::f32);
  check(3, "torch.div(torch.add(n, 5), x)", {1.5, 1.25}, DType::f32);
  check(3, "torch.div(n, torch.item(torch.min(n)))", {1, 2}, DType::i64);
  check(3, "torch.div(n, torch.item(torch.max(x)))", {0.5, 1}, DType::f32);
  check(3, "torch.div(n, -8, rounding_mode=\"floor\")", {-2, -3}, DType::i64);
  check(3, "torch.div(n, torch.add(n, -2), out=torch.clone(n))", {1, 1}, DType::i64);
  check(3, "torch.div(torch.add(n, 5), n, out=x)", {1.5, 1.25}, DType::f32);
  CHECK(in_version(3, "    return torch.div(torch.numel(x), 4)\n").number().to_double() == 0.5);

  check(4, "torch.full([2], 7)", {7, 7}, DType::f32);
  check(4, "torch.full([2], True, dtype=None)", {1, 1}, DType::f32);
  check(4, "torch.full([2], 7, dtype=4)", {7, 7}, DType::i64);
  check(4, "torch.full([2], 7, dtype=ops.prim.dtype(n))", {7, 7}, DType::i64);
  check(5, "torch.full([2], 7)", {7, 7}, DType::i64);

  check(7, "torch.slice(torch.linspace(0, 99), 0, 98)", {98, 99}, DType::f32);
  check(7, "torch.slice(torch.linspace(0, 99, None, dtype=7), 0, 98)", {98, 99}, DType::f64);
  check(7, "torch.linspace(0, 99, 2)", {0, 99}, DType::f32);
}

TEST_CASE("scripted autocast is refused unless it is off") {
  const auto under_autocast = [](const std::string& enabled) {
    const std::string type = "__torch__.torch.amp.autocast_mode.autocast";
    return run(
        with(script("    a = " + type + ".__new__(" + type + ")\n    (a).__init__(" + enabled +
                    ", )\n    with a:\n      y = torch.dot(x, self.w)\n    return y\n"),
             "code/__torch__/torch/amp/autocast_mode.py",
             "class autocast:\n  def __init__(self, enabled: bool):\n    self._enabled = enabled\n"
             "    self.fast_dtype = torch.get_autocast_dtype(\"cpu\")\n"
             "  def __enter__(self):\n    return self\n  def __exit__(self, a, b, c):\n    return None\n"));
  };
  for (const char* off : {"False", "torch.eq(torch.dim(x), 2)"})
    testing::assert_close(under_autocast(off), testing::tensor_of({}, {50}));
  for (const char* on : {"True", "torch.eq(torch.dim(x), 1)"})
    CHECK_THROWS_WITH(under_autocast(on),
                      mentions("__torch__.py:5:") && mentions("autocast is not supported"));
}

}  // namespace
}  // namespace braze::detail
