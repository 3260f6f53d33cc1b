#include "harness/bench/batch_timer.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <ctime>

namespace moonquake::bench {

Duration processCpuTime() {
  timespec used{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  return std::chrono::seconds(used.tv_sec) + Duration(used.tv_nsec);
}

void LatencyHistogram::add(Duration time) {
  const auto ns = static_cast<std::uint64_t>(std::max<Duration::rep>(time.count(), 0));
  const int shift = std::max(static_cast<int>(std::bit_width(ns)) - kPrecisionBits - 1, 0);
  ++counts_[(static_cast<std::size_t>(shift) << kPrecisionBits) + (ns >> shift)];
  ++total_;
}

Duration LatencyHistogram::quantile(double fraction) const {
  const auto rank = static_cast<std::uint64_t>(std::ceil(fraction * static_cast<double>(total_)));
  std::uint64_t seen = 0;
  for (std::size_t index = 0; index < counts_.size(); ++index) {
    seen += counts_[index];
    if (seen == 0 || seen < rank) continue;
    const std::size_t shift = std::max<std::size_t>(index >> kPrecisionBits, 1) - 1;
    return Duration(((index - (shift << kPrecisionBits)) << shift) +
                    (std::uint64_t{1} << shift) / 2);
  }
  return {};
}

std::uint64_t BatchTimer::run(Duration time, std::uint64_t min_batches, const Closure& batch) {
  using Clock = std::chrono::steady_clock;
  const Duration cpu_before = processCpuTime();
  const Clock::time_point start = Clock::now();
  Clock::time_point last = start;
  std::uint64_t done = 0;
  for (; done < min_batches || last - start < time; ++done) {
    batch();
    const Clock::time_point now = Clock::now();
    latencies_.add(now - last);
    last = now;
  }
  batches_ += done;
  elapsed_ += last - start;
  cpu_ += processCpuTime() - cpu_before;
  return done;
}

PerfStats BatchTimer::stats(const BenchCase& bench_case, Duration target_cpu) const {
  const std::uint64_t requests = batches_ * bench_case.batch;
  const double bytes = static_cast<double>(requests) * static_cast<double>(bench_case.size);
  const double seconds = std::chrono::duration<double>(std::max(elapsed_, Duration(1))).count();
  const auto micros = [this](double fraction) {
    return std::chrono::duration<double, std::micro>(latencies_.quantile(fraction)).count();
  };
  return {.bytes_per_second = bytes / seconds,
          .ops_per_second = static_cast<double>(requests) / seconds,
          .p50_us = micros(0.5),
          .p99_us = micros(0.99),
          .p999_us = micros(0.999),
          .cpu_ns_per_byte = static_cast<double>(cpu_.count()) / bytes,
          .target_cpu_ns_per_byte = static_cast<double>(target_cpu.count()) / bytes,
          .seconds = seconds,
          .requests = requests};
}

Duration warmUpTimeFor(Duration time) {
  return std::min<Duration>(time / 10, std::chrono::milliseconds(200));
}

}  // namespace moonquake::bench
