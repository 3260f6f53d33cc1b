#pragma once

#include <moonquake/env.h>

#include <algorithm>
#include <cstdint>
#include <deque>

namespace moonquake::rdma {

/// Tells a dead connection from a congested one, by the times of its work.
///
/// A connection's own backlog raises its latency step by step, so it has the `patience` of several
/// recent latencies. Other nodes' bursts come all at once, and look just like death. But they hold
/// up a peer's other rails too, and they need other nodes. So in a crowd, silence is borne for the
/// longer `forbearance`, unless another rail has `overtaken` it.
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
    quiet_since_ = now;
    return last_latency_ = now - last_posted_at_;
  }
  /// What has just completed was data, and so is a fair measure.
  void onLanded() {
    latency_ = std::max(last_latency_, latency_ - (latency_ - last_latency_) / 8);
    granted_ = Duration::zero();
  }

  bool idle() const { return posted_at_.empty(); }
  TimePoint quietSince() const { return quiet_since_; }

  static Duration patienceFor(Duration latency) { return kLatenciesOfPatience * latency; }
  Duration patience() const {
    return std::max(period_, std::min(std::max(granted_, patienceFor(latency_)), kMaxPatience));
  }
  Duration forbearance() const {
    return std::max(patience(),
                    std::min(period_ * (1 + 2 * std::min(crowd_, 1000U)), kMaxForbearance));
  }
  /// Whether work that was posted no earlier has come back there in a small part of the time.
  bool overtakenBy(const Watchdog& other, TimePoint now) const {
    return other.last_posted_at_ >= posted_at_.front() &&
           patienceFor(other.last_latency_) < now - quiet_since_;
  }

 private:
  static constexpr int kLatenciesOfPatience = 4;
  static constexpr Duration kMaxPatience = std::chrono::seconds(1);
  static constexpr Duration kMaxForbearance = std::chrono::milliseconds(500);

  const Duration period_;
  std::uint32_t crowd_ = 0;
  Duration granted_{0};
  Duration latency_{0};              ///< Quick to rise and slow to fall.
  std::deque<TimePoint> posted_at_;  ///< For each work request that has not completed.
  TimePoint quiet_since_;
  TimePoint last_posted_at_ = TimePoint::min();
  Duration last_latency_{0};
};

}  // namespace moonquake::rdma
