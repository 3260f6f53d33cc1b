#include "engine/core/peer_uptime_clock.h"

#include <algorithm>

namespace moonquake {
namespace {

// A call asks so often to be certain, and then so often to get within the tolerance.
constexpr int kAnswersForCertainty = 3;
constexpr int kMostAnswers = 8;

/// The most by which two clocks drift apart in that time: 100 parts per million.
Duration driftOver(Duration time) { return std::chrono::abs(time) / 10'000; }

/// A peer's word must not overflow a sum.
Duration bounded(Duration time) {
  return std::clamp<Duration>(time, Duration::zero(), std::chrono::years(50));
}

}  // namespace

PeerClock::PeerClock(Duration uptime, TimePoint asked, TimePoint answered)
    : known_(true),
      read_(answered),
      earliest_start_(asked - bounded(uptime)),
      latest_start_(answered - bounded(uptime)) {}

void PeerClock::narrow(const PeerClock& earlier) {
  if (!known_ || !earlier.known_) return;
  const Duration drift = driftOver(read_ - earlier.read_);
  const TimePoint earliest = std::max(earliest_start_, earlier.earliest_start_ - drift);
  const TimePoint latest = std::min(latest_start_, earlier.latest_start_ + drift);
  // They contradict each other if a machine was suspended, and then the new reading holds.
  if (earliest > latest) return;
  earliest_start_ = earliest;
  latest_start_ = latest;
}

PeerClock::Age PeerClock::ageOf(Duration since, Duration vacated, TimePoint moment,
                                int answers) const {
  if (!known_) return Age::kOlder;
  const Duration drift = driftOver(read_ - moment);
  if (earliest_start_ + bounded(since) - drift > moment) return Age::kNewer;
  // If the range's last registration was gone before the call began, the call did not mean that.
  const Duration overlap = latest_start_ + bounded(vacated) + drift - moment;
  if (overlap <= Duration::zero()) return Age::kOlder;
  if (answers >= kAnswersForCertainty && overlap <= kTolerance) return Age::kOlder;
  return answers < kMostAnswers ? Age::kUncertain : Age::kNewer;
}

}  // namespace moonquake
