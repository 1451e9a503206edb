// Stands in for libFuzzer in an ordinary build: runs a target on each file named, and on damaged copies.

#include <random>

#include "formats/files.h"
#include "tests/fuzz/target.h"

int main(int argc, char** argv) {
  const auto run = [](std::string_view bytes) {
    LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  };
  constexpr int copies = 50;
  for (int i = 1; i < argc; ++i) {
    fmt::print(stderr, "{}\n", argv[i]);
    const std::string bytes = braze::detail::read_file(argv[i]);
    run(bytes);
    std::minstd_rand random;
    for (int copy = 0; copy < copies && !bytes.empty(); ++copy) {
      std::string damaged = bytes;
      const size_t at = random() % bytes.size();
      run(damaged.substr(0, at));
      damaged[at] = bytes[random() % bytes.size()];
      run(damaged);
    }
  }
  return argc > 1 ? 0 : 1;
}
