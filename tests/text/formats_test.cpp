#include "formats/npy.h"
#include "formats/safetensors.h"
#include "formats/tensor_bytes.h"
#include "ir/base/error.h"
#include "tests/support/catch.h"

using namespace braze::detail;
using namespace std::string_literals;

namespace {

HostTensor counting(DType dtype, const Shape& sizes) {
  HostTensor tensor(dtype, sizes);
  for (int64_t i = 0; i < numel(sizes); ++i) tensor.set(i, Scalar(i).to(dtype));
  return tensor;
}

std::string safetensors(const std::string& header, size_t data_bytes = 4) {
  return little_endian(header.size(), 8) + header + std::string(data_bytes, '\2');
}

std::string npy(const std::string& descr, const std::string& order, const std::string& shape,
                const std::string& data, int version = 1) {
  const std::string header =
      "{'descr': " + descr + ", 'fortran_order': " + order + ", 'shape': " + shape + ", }\n";
  return "\x93NUMPY" + little_endian(version, 2) + little_endian(header.size(), version == 1 ? 2 : 4) +
         header + data;
}

}  // namespace

TEST_CASE("tensors of every dtype and rank come back from both formats") {
  NamedTensors tensors;
  for (const DType dtype : all_dtypes)
    for (const Shape& sizes : {Shape{}, Shape{3}, Shape{2, 0}, Shape{2, 3, 4}})
      tensors.emplace(fmt::format("\"{}\"{}", short_name(dtype), sizes.size()), counting(dtype, sizes));
  const Safetensors file = parse_safetensors(encode_safetensors(tensors, {{"key", "value"}}), "f");
  CHECK(file.metadata.at("key") == "value");
  CHECK(file.tensors.size() == tensors.size());
  for (const auto& [name, tensor] : tensors) {
    CHECK(file.tensors.at(name).identical(tensor));
    if (tensor.dtype() == DType::bf16) {
      CHECK_THROWS_WITH(encode_npy(tensor), mentions("BFloat16"));
      continue;
    }
    const std::string bytes = encode_npy(tensor);
    CHECK((bytes.size() - tensor.type().bytes()) % 64 == 0);
    CHECK(parse_npy(bytes, "f").identical(tensor));
  }
}

TEST_CASE(".npy in every version, order and byte order") {
  for (const int version : {1, 2, 3})
    CHECK(parse_npy(npy("'>i2'", "False", "(3L,)", "\0\0\0\1\0\2"s, version), "f")
              .identical(counting(DType::i16, {3})));
  CHECK(parse_npy(npy("'|u1'", "True", "(2, 3, 2)", "\0\6\2\10\4\12\1\7\3\11\5\13"s), "f")
            .identical(counting(DType::u8, {2, 3, 2})));
  CHECK(parse_npy(npy("'|b1'", "False", "(2,)", "\0\7"s), "f").identical(counting(DType::boolean, {2})));
}

TEST_CASE("a tensor of a dtype that braze lacks does not spoil its file") {
  const Safetensors file =
      parse_safetensors(safetensors(R"({"q":{"dtype":"U16","shape":[2],"data_offsets":[0,4]}})"), "f");
  CHECK(file.tensors.empty());
  CHECK(file.unsupported.at("q") == "U16");
}

TEST_CASE("a malformed file gets a message with its name and the cause") {
  const auto entry = [](const std::string& shape, const std::string& offsets) {
    return R"({"dtype":"F32","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}";
  };
  const auto single = [&](const char* shape, const char* offsets) {
    return safetensors("{\"x\":" + entry(shape, offsets) + "}");
  };
  const std::pair<std::string, std::string> bad_safetensors[] = {
      {"", "only 0 bytes"},
      {"1,2,3\n4,5,6\n", "no JSON header"},
      {"\x93NUMPY", "a .npy file"},
      {little_endian(~uint64_t{0}, 8) + "{}", "cut short"},
      {safetensors("{x"), "not valid JSON"},
      {safetensors("{\"x\":" + std::string(100000, '[')), "nested too deeply"},
      {safetensors(R"({"x":3})"), "'x' has no \"dtype\""},
      {single("[-1]", "[0,4]"), "\"shape\" must be"},
      {single("[18446744073709551615]", "[0,4]"), "\"shape\" must be"},
      {single("[4294967296,4294967296]", "[0,0]"), "tensor 'x'"},
      {single("[1]", "[4,0]"), "a start and an end"},
      {single("[2]", "[0,8]"), "cut short"},
      {single("[2]", "[0,4]"), "Float(2) needs 8 bytes of data, but has 4"},
      {safetensors("{\"x\":" + entry("[1]", "[0,4]") + ",\"y\":" + entry("[1]", "[0,4]") + "}"), "overlaps"},
  };
  for (const auto& [bytes, cause] : bad_safetensors)
    CHECK_THROWS_WITH(parse_safetensors(bytes, "in.st"), mentions("in.st: error: ") && mentions(cause));

  const std::pair<std::string, std::string> bad_npy[] = {
      {"1,2,3", "not a .npy file"},
      {"PK\3\4", ".npz"},
      {npy("'<f4'", "False", "()", "", 4), "version 4"},
      {npy("'<c8'", "False", "()", ""), "'<c8' is not supported"},
      {npy("'|O'", "False", "()", ""), "'|O' is not supported"},
      {npy("[('a', '<f4')]", "False", "()", ""), "structured"},
      {npy("'<f4'", "Maybe", "()", ""), "bad .npy header"},
      {npy("'<f4'", "False", "(-1,)", ""), "-1"},
      {npy("'<f4'", "False", "(1000000000000,)", ""), "but has 0"},
  };
  for (const auto& [bytes, cause] : bad_npy)
    CHECK_THROWS_WITH(parse_npy(bytes, "x.npy"), mentions("x.npy: error: ") && mentions(cause));

  const HostTensor tensor = counting(DType::f32, {3});
  const std::string a = encode_safetensors({{"x", tensor}}), b = encode_npy(tensor);
  for (size_t length = 0; length < a.size(); ++length)
    CHECK_THROWS_AS(parse_safetensors(a.substr(0, length), "f"), Error);
  for (size_t length = 0; length < b.size(); ++length)
    CHECK_THROWS_AS(parse_npy(b.substr(0, length), "f"), Error);
}
