#include "harness/campaign/run_time_limit.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "engine/util/text/quantity.h"
#include "harness/process/process_usage.h"

namespace moonquake::campaign {
namespace {

/// A sample reads a file for each thread, so short runs are spared it.
constexpr Duration kMaxSampleInterval = std::chrono::seconds(1);
constexpr int kMinSamples = 8;
/// A run that uses less of a core counts as blocked. It is not 0, since lockstep's monitor polls.
constexpr int kBlockedBelowPercent = 2;

}  // namespace

void RunTimeLimit::update(pid_t process, Duration elapsed, std::uint64_t events) {
  const Duration interval = elapsed - sampled_at_;
  if (interval < std::min(limit_ / kMinSamples, kMaxSampleInterval)) return;
  sampled_at_ = elapsed;
  if (mode_ == harness::RunMode::kLive) {
    used_ = elapsed;
    return;
  }
  // A sample misses a process that is reaped while it is taken.
  const Duration cpu_time = std::max(cpu_time_, harness::cpuTimeOfTree(process));
  const Duration busy = cpu_time - std::exchange(cpu_time_, cpu_time);
  used_ += busy * 100 < interval * kBlockedBelowPercent ? interval : busy;
  if (std::exchange(events_, events) != events) used_at_last_event_ = used_;
}

bool RunTimeLimit::stuck() const {
  return mode_ == harness::RunMode::kSim && used_ - used_at_last_event_ > limit_ / 2;
}

std::string RunTimeLimit::text() const {
  return text::formatDuration(limit_) +
         (mode_ == harness::RunMode::kLive ? " of wall time" : " of CPU time");
}

}  // namespace moonquake::campaign
