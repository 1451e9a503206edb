#include "formats/archive.h"

#include "tests/fuzz/target.h"

void braze::detail::fuzz::read(std::string_view bytes) {
  const std::unique_ptr<Archive> archive = parse_archive(std::string(bytes), "input");
  std::vector<Datum> values;
  for (const Member& member : archive->members) values.push_back(member.value);
  for (const Datum& value : flatten(values)) {
    if (!value.is_tensor()) continue;
    const Blob& blob = *StoredTensor::of(value).blob;
    blob.read([&](size_t offset, std::string_view piece) {
      if (offset + piece.size() > blob.bytes) bug("a piece lies outside its storage");
    });
  }
  for (const std::string& method : std::vector(archive->methods)) archive->compile(method);
}
