#pragma once

#include <moonquake/env.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "engine/transports/common/attempt.h"
#include "engine/transports/common/path_forecast.h"

namespace moonquake {

class PeerChannel;

/// Moves one channel's attempts to the transport on which they will finish soonest. It compares the
/// channel's forecast with those of the peer's other channels, and ends an attempt that should move
/// with a Handover, from which the core starts the next one. On a sound path it does not look at
/// single attempts. Belongs to the network executor.
class AttemptMover {
 public:
  AttemptMover(PeerChannel& channel, Executor& executor);

  /// Takes note of work that is about to be queued. The attempt may move at once.
  void onAdded(Attempt& attempt, std::uint64_t bytes);
  void onSent(std::uint64_t bytes);
  /// Makes the next `update` review the attempts, because the queue or another path has changed.
  void requestReview() { review_requested_ = true; }
  /// Reads the channel's forecast, tells the peer's other channels of a change, and reviews the
  /// attempts if that is due.
  void update();

  /// Returns whether another channel has work that would move here if this path worked.
  bool wanted(TimePoint now) const { return now < wanted_until_; }

 private:
  /// The part of an attempt that has not completed.
  struct Remainder {
    Attempt* attempt = nullptr;
    std::uint64_t first_offset = UINT64_MAX;
    std::uint64_t queued_bytes = 0;
    std::uint64_t in_flight_bytes = 0;
  };

  /// The paths as one review sees them. It includes the moves that the review has made so far.
  struct Paths {
    TimePoint now;
    PathLoad own;
    std::array<std::optional<PathLoad>, kTransportTypeCount> others{};
  };

  /// The facts about a path whose change makes every channel to the peer review its attempts.
  struct State {
    bool down = false;
    bool silent = false;
    bool measured = false;
    bool connected = true;
    bool operator==(const State&) const = default;
  };

  Duration patienceOf(const Attempt& attempt) const;
  /// Makes sure that reviews are frequent enough for this attempt.
  void watch(const Attempt& attempt);
  void scheduleReview(TimePoint due);
  bool anyMayMove(Paths& paths);
  void review(Paths& paths);
  std::vector<Remainder> remainders();
  /// Moves the attempt if it should, and returns whether it did.
  bool judge(const Remainder& remainder, Paths& paths);
  bool leaveDownPath(const Remainder& remainder, const Paths& paths);
  void handOver(const Remainder& remainder, TransportType to, const TaskFailure& cause,
                TimePoint drain_until);
  void markSlow(Duration patience, TimePoint now);
  /// Returns null if that transport is not a built-in one.
  PathLoad* otherPath(TransportType type, Paths& paths);
  PathLoad loadForOthers(TimePoint now);
  void prepare(TransportType type, TimePoint now);

  PeerChannel& channel_;
  State state_;
  /// It is exact after a review, and otherwise includes attempts that have been stopped.
  std::uint64_t queued_bytes_ = 0;
  bool sent_ = false;  ///< Whether a slice was sent since the last `update`.
  TimePoint last_sent_at_ = TimePoint::min();
  TimePoint wanted_until_ = TimePoint::min();

  bool proved_slow_ = false;
  TimePoint slow_until_{};
  Duration slow_backoff_{0};

  // These describe the attempts that were seen by the last review, or added since.
  TransportMask alternatives_ = 0;
  bool any_prefers_another_ = false;
  Duration least_patience_ = Duration::max();
  TimePoint least_patience_until_{};  ///< The deadline of the attempt that has it.

  bool review_requested_ = false;
  TimePoint review_due_ = TimePoint::max();
  std::unique_ptr<Timer> timer_;
};

}  // namespace moonquake
