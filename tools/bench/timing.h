#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

namespace braze::bench {

template <class Body>
double microseconds_of(const Body& body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

/// The value that `share` of the others lie below: 0.5 gives the median.
inline double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values[static_cast<size_t>(share * static_cast<double>(values.size()))];
}

/// After a call that warms the caches, the median of batches long enough to hide the clock. `microseconds` in
/// timing.py times the peers in this way too.
template <class Call>
double microseconds_each(const Call& call, double seconds) {
  constexpr double shortest_batch = 100;
  call();
  std::vector<double> times;
  double spent = 0;
  for (int batch = 1; times.empty() || spent < seconds * 1e6;) {
    const double took = microseconds_of([&] {
      for (int i = 0; i < batch; ++i) call();
    });
    spent += took;
    times.push_back(took / batch);
    if (took < shortest_batch) batch *= 2;
  }
  return quantile(times, 0.5);
}

}  // namespace braze::bench
