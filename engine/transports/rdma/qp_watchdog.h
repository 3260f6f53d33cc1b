#pragma once

#include <moonquake/env.h>

#include <algorithm>
#include <cstdint>
#include <deque>
#include <utility>

namespace moonquake::rdma {

/// Tells a dead connection from a congested one, by the times of its work.
///
/// Past its `patience`, which is several of its usual waits for a completion, silence is suspect.
/// But a burst from other nodes looks just like death, except that it holds up the peer's other
/// rails too. So unless one of those has overtaken it, a connection has the longer `forbearance`,
/// which grows with its latency and with the number of nodes that could be the cause.
class Watchdog {
 public:
  explicit Watchdog(Duration period) : period_(period) {}

  /// How many other peers the two ends have.
  void setCrowd(std::uint32_t others) { crowd_ = others; }
  /// The least patience, until `onLanded`.
  void grant(Duration patience) { granted_ = patience; }

  void onPosted(std::size_t count, TimePoint now) {
    if (idle()) quiet_since_ = now;
    posted_at_.insert(posted_at_.end(), count, now);
  }
  /// The oldest work request. Returns its latency.
  Duration onCompleted(TimePoint now) {
    last_posted_at_ = posted_at_.front();
    posted_at_.pop_front();
    last_gap_ = now - std::exchange(quiet_since_, now);
    return last_latency_ = now - last_posted_at_;
  }
  /// What has just completed was data, and so is a fair measure.
  void onLanded() {
    follow(latency_, last_latency_);
    follow(gap_, last_gap_);
    granted_ = Duration::zero();
  }

  bool idle() const { return posted_at_.empty(); }
  Duration latency() const { return latency_; }
  TimePoint quietSince() const { return quiet_since_; }

  static Duration patienceFor(Duration latency) { return kLatenciesOfPatience * latency; }
  Duration patience() const {
    return std::max(period_, std::min(std::max(granted_, patienceFor(gap_)), kMaxPatience));
  }
  Duration forbearance() const {
    const Duration for_crowd = period_ * (1 + 2 * std::min(crowd_, 1000U));
    return std::max({patience(), std::min(patienceFor(latency_), kMaxPatience),
                     std::min(for_crowd, kMaxForbearance)});
  }
  /// Whether work that was posted well into this silence has come back there in a small part of it.
  /// Earlier work may only have been at the front of a burst.
  bool overtakenBy(const Watchdog& other, TimePoint now) const {
    return other.last_posted_at_ >= quiet_since_ + patience() / 2 &&
           patienceFor(other.last_latency_) < now - quiet_since_;
  }

 private:
  static constexpr int kLatenciesOfPatience = 4;
  static constexpr Duration kMaxPatience = std::chrono::seconds(1);
  static constexpr Duration kMaxForbearance = std::chrono::milliseconds(500);

  /// Quick to rise and slow to fall.
  static void follow(Duration& recent, Duration sample) {
    recent = std::max(sample, recent - (recent - sample) / 8);
  }

  const Duration period_;
  std::uint32_t crowd_ = 0;
  Duration granted_{0};
  Duration latency_{0};              ///< From post to completion.
  Duration gap_{0};                  ///< The silence before a completion.
  std::deque<TimePoint> posted_at_;  ///< For each work request that has not completed.
  TimePoint quiet_since_;
  TimePoint last_posted_at_ = TimePoint::min();
  Duration last_latency_{0};
  Duration last_gap_{0};
};

}  // namespace moonquake::rdma
