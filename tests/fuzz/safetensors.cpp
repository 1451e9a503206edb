#include "formats/safetensors.h"

#include "tests/fuzz/target.h"

void braze::detail::fuzz::read(std::string_view bytes) {
  const Safetensors file = parse_safetensors(bytes, "input");
  require("the tensors must survive writing", [&] {
    const std::string written = encode_safetensors(file.tensors, file.metadata);
    const Safetensors again = parse_safetensors(written, "written");
    return encode_safetensors(again.tensors, again.metadata) == written;
  });
}
