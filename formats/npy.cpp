#include "formats/npy.h"

#include <algorithm>
#include <array>

#include "formats/tensor_bytes.h"
#include "ir/base/located.h"
#include "ir/text/tokens.h"

namespace braze::detail {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";
/// In the order of DType.
constexpr std::array<std::string_view, all_dtypes.size()> type_codes = {"b1", "u1", "i1", "i2", "i4",
                                                                        "i8", "f2", "",   "f4", "f8"};

struct Header {
  std::optional<std::string> descr;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;
};

/// Gives the header's text and leaves only the data in `bytes`.
std::string_view take_header(std::string_view& bytes) {
  const auto take = [&](uint64_t count) {
    if (bytes.size() < count) fail("the file is cut short in its header");
    const std::string_view taken = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return taken;
  };
  if (bytes.starts_with("PK\3\4")) fail("this is a zip archive (.npz or .pt), not a .npy file");
  if (!is_npy(bytes)) fail("not a .npy file: it does not start with \\x93NUMPY");
  const int version = static_cast<uint8_t>(take(npy_magic.size() + 2)[npy_magic.size()]);
  if (version < 1 || version > 3) fail("version {} of .npy is not supported; 1 to 3 are", version);
  return take(read_little_endian(take(version == 1 ? 2 : 4)));
}

int64_t parse_size(Scanner& scanner) {
  std::string_view digits = scan_number(scanner);
  if (digits.ends_with('L')) digits.remove_suffix(1);  // From Python 2.
  int64_t size = 0;
  if (!store_number(digits, DType::i64, reinterpret_cast<std::byte*>(&size)))
    fail("'{:.40}' is not a size", digits);
  return size;
}

/// Whether a header's `descr` is a list of fields.
bool is_structured(std::string_view text) {
  const size_t value = text.find_first_not_of(": ", text.find(':', text.find("descr")));
  return value != std::string_view::npos && text[value] == '[';
}

/// The header is a Python dictionary.
Header parse_header(std::string_view text) {
  if (is_structured(text))
    return {"structured", false, Shape()};  // No dtype has this name, so it is never read.
  Scanner scanner(std::make_shared<Source>(Source{{}, std::string(text)}), 0);
  Header header;
  try {
    scanner.expect("{");
    scanner.items("}", [&] {
      const std::string key = parse_string(scanner);
      scanner.expect(":");
      if (key == "descr") {
        header.descr = parse_string(scanner);
      } else if (key == "fortran_order") {
        header.fortran_order = parse_number(scanner, DType::boolean).to_bool();
      } else if (key == "shape") {
        scanner.expect("(");
        header.shape.emplace();
        scanner.items(")", [&] { header.shape->push_back(parse_size(scanner)); });
      } else {
        fail("unknown key '{:.40}'", key);
      }
    });
  } catch (const Error& error) {
    fail("bad .npy header: {}", error.message());
  }
  if (!header.descr || !header.fortran_order || !header.shape)
    fail("bad .npy header: it needs 'descr', 'fortran_order' and 'shape'");
  return header;
}

std::optional<DType> find_dtype(std::string_view descr) {
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  const auto known = std::find(type_codes.begin(), type_codes.end(), code);
  if (code.empty() || known == type_codes.end()) return std::nullopt;
  return all_dtypes[known - type_codes.begin()];
}

void swap_bytes(HostTensor& tensor) {
  const int size = size_of(tensor.dtype());
  std::byte* const end = tensor.data() + tensor.type().bytes();
  for (std::byte* element = tensor.data(); element != end; element += size)
    std::reverse(element, element + size);
}

HostTensor from_fortran_order(const HostTensor& stored) {
  TensorType layout = stored.type();
  layout.strides = contiguous_strides({layout.sizes.rbegin(), layout.sizes.rend()});
  std::ranges::reverse(layout.strides);
  return tensor_from_strided(layout, bytes_of(stored).data());
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(npy_magic); }

HostTensor parse_npy(std::string_view bytes, const std::string& name) {
  return located_at(in_file(name), [&] {
    const Header header = parse_header(take_header(bytes));
    const std::optional<DType> dtype = find_dtype(*header.descr);
    if (!dtype)
      fail("the dtype '{:.40}' is not supported; use bool, uint8, int8 to int64, or float16 to float64",
           *header.descr);
    HostTensor tensor = tensor_from_bytes(*dtype, *header.shape, bytes);
    if (header.descr->starts_with('>')) swap_bytes(tensor);
    return *header.fortran_order ? from_fortran_order(tensor) : tensor;
  });
}

std::optional<std::string> foreign_npy_dtype(std::string_view bytes, const std::string& name) {
  return located_at(in_file(name), [&] {
    const Header header = parse_header(take_header(bytes));
    return find_dtype(*header.descr) ? std::nullopt : header.descr;
  });
}

std::string encode_npy(const HostTensor& tensor) {
  const std::string_view code = type_codes[static_cast<size_t>(tensor.dtype())];
  if (code.empty()) fail("NumPy's files cannot hold {}; use safetensors", text_name(tensor.dtype()));
  std::string shape;
  for (const int64_t size : tensor.sizes()) shape += fmt::format("{},", size);
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                   size_of(tensor.dtype()) == 1 ? '|' : '<', code, shape);
  constexpr size_t preamble = npy_magic.size() + 4, alignment = 64;
  header.append(alignment - 1 - (preamble + header.size()) % alignment, ' ') += '\n';
  return (std::string(npy_magic) + little_endian(1, 2) + little_endian(header.size(), 2) + header)
      .append(bytes_of(tensor));
}

}  // namespace braze::detail
