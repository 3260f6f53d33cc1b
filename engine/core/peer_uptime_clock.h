#pragma once

#include <moonquake/env.h>

#include <cstdint>

namespace moonquake {

/// Places what a peer did, which it dates by its uptime, on this engine's clock. Only lengths of
/// time are compared, so the two clocks need no common origin.
class PeerClock {
 public:
  enum class Age : std::uint8_t {
    kOlder,
    kUncertain,  ///< Another answer from the peer may settle it.
    kNewer,
  };

  /// How long after a call's start a replacement of memory may still count as made before it.
  static constexpr Duration kTolerance = std::chrono::milliseconds(1);

  /// For this engine itself, or a file, to which everything is older.
  PeerClock() = default;
  /// The peer read `uptime` between `asked` and `answered`.
  PeerClock(Duration uptime, TimePoint asked, TimePoint answered);

  /// Narrows the bounds by an earlier reading of the same process.
  void narrow(const PeerClock& earlier);

  /// Whether a call that began at `moment` can have meant a registration that the peer made at
  /// `since`, in a range whose last registration it withdrew at `vacated`. With both zero, whether
  /// it can have meant this process. `answers` counts the readings that the call has waited for.
  Age ageOf(Duration since, Duration vacated, TimePoint moment, int answers) const;

 private:
  bool known_ = false;
  TimePoint read_{};
  // The bounds of the peer's start, as of `read_`.
  TimePoint earliest_start_{};
  TimePoint latest_start_{};
};

}  // namespace moonquake
