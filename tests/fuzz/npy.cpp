#include "formats/npy.h"

#include "tests/fuzz/target.h"

void braze::detail::fuzz::read(std::string_view bytes) {
  const HostTensor tensor = parse_npy(bytes, "input");
  require("the tensor must survive writing",
          [&] { return parse_npy(encode_npy(tensor), "written").identical(tensor); });
}
