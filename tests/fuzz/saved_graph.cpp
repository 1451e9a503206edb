#include "formats/saved_graph.h"

#define XXH_INLINE_ALL
#define XXH_NO_XXH3
#include <xxhash.h>

#include "formats/tensor_bytes.h"
#include "tests/fuzz/target.h"

void braze::detail::fuzz::read(std::string_view bytes) {
  // With the checksum mended, damage reaches the text and the weights.
  constexpr size_t checksum_bytes = 8;
  std::string mended(bytes);
  if (mended.size() >= checksum_bytes) {
    mended.resize(mended.size() - checksum_bytes);
    mended += little_endian(XXH64(mended.data(), mended.size(), 0), checksum_bytes);
  }
  const SavedGraph saved = parse_saved_graph(mended, "input");
  require("the graph must survive saving", [&] {
    const std::string written = encode_saved_graph(*saved.graph, saved.weights);
    const SavedGraph again = parse_saved_graph(written, "written");
    return encode_saved_graph(*again.graph, again.weights) == written;
  });
}
