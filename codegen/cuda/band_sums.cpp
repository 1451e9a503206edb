#include "codegen/cuda/band_sums.h"

#include "codegen/cuda/ops.h"

namespace braze::detail::cuda {

BandSums::BandSums(Frame& frame, const Teams& teams)
    : frame_(frame),
      kernel_(frame.kernel()),
      text_(frame.text()),
      teams_(teams),
      stores_(kernel_.select(kernel_.whole_body(), [](const Instr& i) { return i.accumulates; })) {}

void BandSums::declare() const {
  for (const int i : stores_)
    text_.line("{} band{}[{}][{}] = {{}};", c_type(kernel_.body[i].dtype), i, teams_.steps,
               teams_.lanes.count);
}

std::string BandSums::addition(int store, const std::string& value) const {
  return fmt::format("band{}[step][{}] += {};", store, teams_.lanes.count > 1 ? "l" : "0", value);
}

void BandSums::store() const {
  text_.line("// The sums down the columns of the band.");
  if (teams_.groups > 1)
    for (const int i : stores_)
      text_.line("__shared__ {} of_team{}[{}][{}];", c_type(kernel_.body[i].dtype), i, teams_.lanes.count,
                 teams_.threads());
  text_.open_unrolled("step", teams_.steps);
  if (teams_.groups > 1) join_teams();
  frame_.define("column", fmt::format("(member + step * {}) * {}", teams_.members, teams_.lanes.count));
  std::string writes = fmt::format("threadIdx.x < {} && column < {}", teams_.members, frame_.size(1));
  if (frame_.has_spare_blocks())
    writes += fmt::format(" && {} < {}", frame_.block_index(), frame_.count("bands", count_bands));
  for (const int i : stores_)
    text_.guarded(writes,
                  fmt::format("store({} + column{}, band{}[step]);", frame_.buffer(kernel_.body[i].slot),
                              frame_.term(kernel_.body[i].at, 0, frame_.block_index()), i));
  text_.close();
}

void BandSums::join_teams() const {
  text_.line("if (step > 0) __syncthreads();");
  text_.open_unrolled("l", teams_.lanes.count);
  for (const int i : stores_) text_.line("of_team{0}[l][threadIdx.x] = band{0}[step][l];", i);
  text_.close();
  text_.line("__syncthreads();");
  text_.open(
      fmt::format("for (int other = threadIdx.x + {0}; threadIdx.x < {0} && other < {1}; other += {0})",
                  teams_.members, teams_.threads()));
  text_.open_unrolled("l", teams_.lanes.count);
  for (const int i : stores_) text_.line("band{0}[step][l] += of_team{0}[l][other];", i);
  text_.close();
  text_.close();
}

}  // namespace braze::detail::cuda
