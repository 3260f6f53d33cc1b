// Network faults, as rules that are added and removed and may overlap. Rules are evaluated when
// traffic arrives at the receiver, so a rule that is added while a message is in flight still hits
// it.
#pragma once

#include <moonquake/env.h>

#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "engine/util/random.h"
#include "harness/sim/event_scheduler.h"
#include "harness/sim/event_trace.h"

namespace moonquake::sim {

/// A host's index in its simulation, counted from 0.
using HostId = std::uint32_t;
using RuleId = std::uint64_t;

/// kTcp and kControl are the streams of Purpose::kData and Purpose::kControl.
enum class TrafficKind : std::uint8_t { kRdma, kTcp, kControl };

constexpr TrafficKind trafficOf(Purpose purpose) {
  return purpose == Purpose::kData ? TrafficKind::kTcp : TrafficKind::kControl;
}

enum class RuleEffect : std::uint8_t {
  /// RDMA packets are dropped. Streams, with their connects and closes, stall and later resume.
  kPartition,
  /// All traffic is queued until the rule is removed, and is then delivered in order, even if its
  /// sender has been killed.
  kHold,
  kDelay,  ///< Traffic is delayed but stays in order. The delays of several rules add up.
  /// RDMA packets are dropped at random. A stream's packets are retransmitted, and so arrive late.
  kLoss,
  /// Each NIC of `nodes` gets one bottleneck in each direction, and so do all the streams of each
  /// node together.
  kThrottle,
};

/// One network fault: the traffic that it matches, and its effect on that traffic.
struct FaultRule {
  RuleEffect effect = RuleEffect::kPartition;
  std::vector<HostId> nodes{};  ///< Empty means every host.
  std::vector<HostId> peers{};  ///< Empty means every host.
  std::optional<int> nic{};     ///< One NIC of `nodes`. A rule that names a NIC matches no stream.
  bool one_way = false;         ///< Matches only the traffic that `nodes` send.
  std::optional<TrafficKind> only{};  ///< None means all kinds of traffic.
  Duration delay{0};
  Duration jitter{0};  ///< Each packet is delayed by up to this much more.
  double chance = 1;   ///< The probability of losing each packet.
  std::uint64_t max_lost = UINT64_MAX;
  std::uint64_t bits_per_second = 1;
  Random random{0};  ///< The rule's own random stream.
};

inline std::uint64_t bytesPerSecond(const FaultRule& rule) {
  return (rule.bits_per_second + 7) / 8;
}

/// TCP's retransmission timeout. It doubles each time that the same segment is lost again.
inline constexpr Duration kInitialRto = std::chrono::milliseconds(1);
/// The longest time for which one kLoss rule delays a stream's segment.
inline constexpr Duration kMaxRetransmitDelay = std::chrono::milliseconds(255);

/// One direction between two NICs, or between two hosts on the stream network. No rule matches
/// traffic that never leaves its NIC or its host's kernel.
struct NetworkPath {
  struct End {
    HostId host = 0;
    int nic = -1;  ///< It is -1 on the stream network.

    bool operator==(const End&) const = default;
  };

  End from;
  End to;
  TrafficKind traffic = TrafficKind::kRdma;
};

/// Whether the path matches the rule's nodes, peers, NIC, direction and kind of traffic. The rule's
/// lists must be sorted.
bool matches(const FaultRule& rule, const NetworkPath& path);

/// Holds the active fault rules of a simulation, and applies them to packets.
class FaultRuleTable {
 public:
  explicit FaultRuleTable(EventTrace& trace) : trace_(trace) {}

  RuleId add(FaultRule rule);
  /// Traffic that the rule held back resumes at this same instant, but not within the call.
  /// Removing a rule twice is harmless.
  void remove(RuleId id);
  /// Returns how many RDMA packet trains and stream segments the rule has matched or, for kLoss,
  /// how many packets it has dropped. It also works after the rule's removal.
  std::uint64_t hits(RuleId id) const { return hits_.at(id); }

  // The declarations below are for LinkDirection.

  /// What the rules have decided so far about one packet train or stream segment.
  struct PacketOutcome {
    bool lost = false;
    /// The indexes of the packets that a train has lost, in ascending order.
    std::vector<std::uint32_t> lost_packets{};
    Duration delay{0};
    RuleId first_uncounted_rule = 0;  ///< It keeps a rule from counting the same packet twice.
    /// The packet has passed the throttles with lower ids, or is passing the last of them.
    RuleId next_throttle_rule = 0;
    TimePoint throttle_release_time{};  ///< When the packet leaves that last throttle.
  };

  /// Applies the rules to a train of `count` packets, or to a segment, that has just arrived.
  PacketOutcome evaluate(const NetworkPath& path, std::uint32_t count);
  /// Whether a partition or a hold blocks a packet that is first on its link and whose delay has
  /// elapsed. The call may also mark the packet as `lost`.
  bool mustHoldBack(const NetworkPath& path, PacketOutcome& outcome);
  /// Whether a partition matches the path now.
  bool isPartitioned(const NetworkPath& path) const;
  /// For a packet that is not held back, returns when the next throttle will have let it through.
  /// Call it again at that time.
  TimePoint throttle(const NetworkPath& path, std::size_t bytes, TimePoint now,
                     PacketOutcome& outcome);

  /// Arms `alarm` when a rule is next removed, unless `cancelWait` is called first. Returns a
  /// waiter id, which is never 0.
  std::uint64_t awaitRemoval(Alarm& alarm);
  bool isWaiting(std::uint64_t waiter_id) const { return waiters_.contains(waiter_id); }
  void cancelWait(std::uint64_t waiter_id) { waiters_.erase(waiter_id); }

 private:
  void applyLoss(RuleId id, FaultRule& rule, const NetworkPath& path, std::uint32_t count,
                 PacketOutcome& outcome);

  EventTrace& trace_;
  std::map<RuleId, FaultRule> active_rules_;
  /// When each throttle's bottleneck is next free, by rule, host, NIC and whether it is outbound.
  std::map<std::tuple<RuleId, HostId, int, bool>, TimePoint> busy_until_;
  std::vector<std::uint64_t> hits_;  ///< It is indexed by RuleId.
  std::map<std::uint64_t, Alarm*> waiters_;
  std::uint64_t last_waiter_id_ = 0;
};

}  // namespace moonquake::sim
