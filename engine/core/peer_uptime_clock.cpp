#include "engine/core/peer_uptime_clock.h"

#include <algorithm>

namespace moonquake {
namespace {

// A call first waits for this many replies in the hope of certainty. It then accepts the tolerance,
// and gives up at `kMaxReplies`.
constexpr int kRepliesBeforeTolerance = 3;
constexpr int kMaxReplies = 8;

/// Returns the most that two clocks can drift apart in that time, at 100 parts per million.
Duration driftOver(Duration time) { return std::chrono::abs(time) / 10'000; }

/// Clamps a value from a peer, so that it cannot overflow a sum.
Duration clampUptime(Duration time) {
  return std::clamp<Duration>(time, Duration::zero(), std::chrono::years(50));
}

}  // namespace

PeerUptimeClock::PeerUptimeClock(Duration uptime, TimePoint sent_at, TimePoint received_at)
    : known_(true),
      read_at_(received_at),
      earliest_start_(sent_at - clampUptime(uptime)),
      latest_start_(received_at - clampUptime(uptime)) {}

void PeerUptimeClock::narrow(const PeerUptimeClock& earlier) {
  if (!known_ || !earlier.known_) return;
  const Duration drift = driftOver(read_at_ - earlier.read_at_);
  const TimePoint earliest = std::max(earliest_start_, earlier.earliest_start_ - drift);
  const TimePoint latest = std::min(latest_start_, earlier.latest_start_ + drift);
  // The readings can contradict each other if a machine was suspended. The new one then wins.
  if (earliest > latest) return;
  earliest_start_ = earliest;
  latest_start_ = latest;
}

PeerUptimeClock::RegistrationAge PeerUptimeClock::ageOf(Duration registered_at,
                                                        Duration last_unregistered,
                                                        TimePoint call_start, int replies) const {
  if (!known_) return RegistrationAge::kOlder;
  const Duration drift = driftOver(read_at_ - call_start);
  if (earliest_start_ + clampUptime(registered_at) - drift > call_start)
    return RegistrationAge::kNewer;
  // If the range's previous registration was gone before the call began, the call cannot have meant
  // that one.
  const Duration overlap = latest_start_ + clampUptime(last_unregistered) + drift - call_start;
  if (overlap <= Duration::zero()) return RegistrationAge::kOlder;
  if (replies >= kRepliesBeforeTolerance && overlap <= kTolerance) return RegistrationAge::kOlder;
  return replies < kMaxReplies ? RegistrationAge::kUncertain : RegistrationAge::kNewer;
}

}  // namespace moonquake
