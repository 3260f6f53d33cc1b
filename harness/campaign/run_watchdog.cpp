#include "harness/campaign/run_watchdog.h"

#include <fmt/core.h>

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

void RunWatchdog::update(pid_t process, Duration elapsed, std::uint64_t events) {
  const Duration interval = elapsed - sampled_at_;
  if (interval < std::min(time_limit_ / kMinSamples, kMaxSampleInterval)) return;
  sampled_at_ = elapsed;
  const harness::TreeUsage usage = harness::usageOfTree(process);
  out_of_memory_ = usage.private_bytes > memory_limit_;
  // A sample misses a process that is reaped while it is taken.
  const Duration busy = std::max(usage.cpu_time - cpu_time_, Duration(0));
  cpu_time_ += busy;
  const bool blocked = busy * 100 < interval * kBlockedBelowPercent;
  used_ += blocked || mode_ == harness::RunMode::kLive ? interval : busy;
  if (std::exchange(events_, events) != events) used_at_last_event_ = used_;
}

bool RunWatchdog::stuck() const {
  return mode_ == harness::RunMode::kSim && !out_of_memory_ &&
         used_ - used_at_last_event_ > time_limit_ / 2;
}

std::string RunWatchdog::reason() const {
  if (out_of_memory_) {
    return fmt::format(
        "its processes took over {} MiB, and the machine would have run out of memory",
        memory_limit_ >> 20);
  }
  const std::string limit = fmt::format("{} of {} time", text::formatDuration(time_limit_),
                                        mode_ == harness::RunMode::kLive ? "wall" : "CPU");
  return stuck() ? fmt::format("no end after {}: the simulator is stuck in one event", limit)
                 : fmt::format("it had not ended after {}; raise --timeout", limit);
}

}  // namespace moonquake::campaign
