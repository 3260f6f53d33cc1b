#pragma once

#include <moonquake/env.h>

#include <cstdint>

namespace moonquake {

/// Maps times that a peer reports as its uptime onto this engine's clock, in order to tell whether
/// a registration is older than a call. It compares only durations, so the two clocks need no
/// common origin.
class PeerUptimeClock {
 public:
  /// Whether a registration was made before or after a call began.
  enum class RegistrationAge : std::uint8_t {
    kOlder,
    kUncertain,  ///< Another reply from the peer may decide it.
    kNewer,
  };

  /// Memory that was replaced up to this long after a call's start may still count as older than
  /// the call.
  static constexpr Duration kTolerance = std::chrono::milliseconds(1);

  /// Creates a clock for the local segment or a file, for which `ageOf` always returns kOlder.
  PeerUptimeClock() = default;
  /// The peer read `uptime` at some point between `sent_at` and `received_at` on this engine's
  /// clock.
  PeerUptimeClock(Duration uptime, TimePoint sent_at, TimePoint received_at);

  /// Tightens the bounds with an earlier reading from the same process.
  void narrow(const PeerUptimeClock& earlier);

  /// Decides whether a call that began at `call_start` can have meant a registration. The peer made
  /// it at uptime `registered_at`, and removed the range's previous registration at
  /// `last_unregistered`. If both are zero, the result says whether the call can have meant this
  /// process. `replies` is the number of readings that the call has waited for.
  RegistrationAge ageOf(Duration registered_at, Duration last_unregistered, TimePoint call_start,
                        int replies) const;

 private:
  bool known_ = false;
  TimePoint read_at_{};
  // The bounds on when the peer started, on this engine's clock, as of `read_at_`.
  TimePoint earliest_start_{};
  TimePoint latest_start_{};
};

}  // namespace moonquake
