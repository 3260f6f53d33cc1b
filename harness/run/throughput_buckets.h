// Throughput and latency over a stretch of time whose length need not be known in advance.
#pragma once

#include "harness/workload/history_records.h"
#include "reports/results/timeline.h"

#include <cstddef>
#include <cstdint>
#include <vector>

namespace moonquake::harness {

class Buckets {
 public:
  /// The stretch starts at `from`. `width` doubles whenever `most` buckets do not reach far enough.
  Buckets(Duration from, Duration width, std::size_t most)
      : from_(from), width_(width), most_(most) {}

  void add(Duration time, const Task& ended);
  /// Ends the stretch at `to`, which is no earlier than any task.
  void appendTo(std::vector<reports::Bucket>& buckets, Duration to);

 private:
  struct Sums {
    std::uint64_t completed = 0;
    std::uint64_t failed = 0;
    std::uint64_t bytes = 0;
    double total_ns = 0;
    Duration slowest{0};

    void add(const Sums& other);
  };

  Sums& at(Duration time);

  Duration from_;
  Duration width_;
  std::size_t most_;
  std::vector<Sums> sums_;
};

}  // namespace moonquake::harness
