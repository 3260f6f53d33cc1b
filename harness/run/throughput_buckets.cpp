#include "harness/run/throughput_buckets.h"

#include "harness/run/bounded_span_list.h"

#include <algorithm>
#include <utility>

namespace moonquake::harness {

void Buckets::Sums::add(const Sums& other) {
  completed += other.completed;
  failed += other.failed;
  bytes += other.bytes;
  total_ns += other.total_ns;
  slowest = std::max(slowest, other.slowest);
}

void Buckets::add(Duration time, const Task& ended) {
  const Duration latency = ended.ended - ended.submitted;
  if (ended.completed()) {
    at(time).add({.completed = 1,
                  .bytes = ended.length,
                  .total_ns = static_cast<double>(latency.count()),
                  .slowest = latency});
  } else if (!ended.orphaned) {
    at(time).add({.failed = 1});
  }
}

Buckets::Sums& Buckets::at(Duration time) {
  const auto index = [&] { return static_cast<std::size_t>((time - from_) / width_); };
  while (index() >= most_) {
    width_ *= 2;
    const std::vector<Sums> narrow =
        std::exchange(sums_, std::vector<Sums>((sums_.size() + 1) / 2));
    for (std::size_t i = 0; i < narrow.size(); ++i) sums_[i / 2].add(narrow[i]);
  }
  sums_.resize(std::max(sums_.size(), index() + 1));
  return sums_[index()];
}

void Buckets::appendTo(std::vector<reports::Bucket>& buckets, Duration to) {
  if (to <= from_) return;
  // What ended at the very last instant may have opened a bucket that has no width.
  Sums& last = at(to - Duration(1));
  if (&last != &sums_.back()) {
    last.add(sums_.back());
    sums_.pop_back();
  }
  Duration edge = from_;
  for (const Sums& sums : sums_) {
    edge = std::min(edge + width_, to);
    const double mean_ns = sums.total_ns / std::max(static_cast<double>(sums.completed), 1.0);
    buckets.push_back({.to = toSeconds(edge),
                       .completed = sums.completed,
                       .failed = sums.failed,
                       .bytes = sums.bytes,
                       .mean_ns = static_cast<std::uint64_t>(mean_ns),
                       .max_ns = static_cast<std::uint64_t>(sums.slowest.count())});
  }
}

}  // namespace moonquake::harness
