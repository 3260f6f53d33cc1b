// Network faults, as rules that come and go and may overlap. A rule judges traffic as it arrives at
// the far end, so one that is added while a message is on its way still catches it.
#pragma once

#include <moonquake/env.h>

#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "harness/sim/event_scheduler.h"
#include "harness/sim/event_trace.h"
#include "harness/sim/random.h"

namespace moonquake::sim {

/// A host's place in its room, from 0.
using HostId = std::uint32_t;
using RuleId = std::uint64_t;

/// kTcp and kControl are the streams of Purpose::kData and Purpose::kControl.
enum class Traffic : std::uint8_t { kRdma, kTcp, kControl };

constexpr Traffic trafficOf(Purpose purpose) {
  return purpose == Purpose::kData ? Traffic::kTcp : Traffic::kControl;
}

enum class Effect : std::uint8_t {
  kPartition,  ///< RDMA packets vanish. Streams stall, with their connects and closes, and resume.
  kHold,       ///< All is kept until the rule goes, then delivered in order, even from the dead.
  kDelay,      ///< Order is kept. The delays of several rules add up.
  kLoss,       ///< RDMA packets vanish by chance. A stream's are sent again, and so come late.
  kThrottle,   ///< Each NIC of `nodes`, and each one's streams, share a narrow way in and one out.
};

struct Rule {
  Effect effect = Effect::kPartition;
  std::vector<HostId> nodes{};    ///< Empty means every host.
  std::vector<HostId> peers{};    ///< Likewise.
  std::optional<int> nic{};       ///< A NIC of `nodes`. Naming one spares all streams.
  bool one_way = false;           ///< Only what `nodes` send.
  std::optional<Traffic> only{};  ///< By default, all kinds.
  Duration delay{0};
  Duration jitter{0};  ///< Each packet is delayed by up to this much more.
  double chance = 1;   ///< Of losing each packet.
  std::uint64_t most_lost = UINT64_MAX;
  std::uint64_t bits_per_second = 1;
  Random random{0};  ///< The rule's own stream.
};

inline std::uint64_t bytesPerSecond(const Rule& rule) { return (rule.bits_per_second + 7) / 8; }

/// TCP sends a segment again after this, and waits twice as long each time that it is lost again.
inline constexpr Duration kFirstResend = std::chrono::milliseconds(1);
/// The longest that one rule of kLoss holds up a stream's segment.
inline constexpr Duration kLongestResend = std::chrono::milliseconds(255);

/// One direction between two places. What never leaves its NIC or its host's kernel meets no rule.
struct Path {
  struct End {
    HostId host = 0;
    int nic = -1;  ///< -1 on the stream network.

    bool operator==(const End&) const = default;
  };

  End from;
  End to;
  Traffic traffic = Traffic::kRdma;
};

/// Whether the rule's places and kind of traffic take in this path. Its lists must be sorted.
bool selects(const Rule& rule, const Path& path);

class Rules {
 public:
  explicit Rules(Trace& trace) : trace_(trace) {}

  RuleId add(Rule rule);
  /// What the rule kept moves on at this same instant, but not within the call. Harmless twice.
  void remove(RuleId id);
  /// How many RDMA packet trains and stream segments it has met, or for kLoss how many packets it
  /// has lost. Also after its removal.
  std::uint64_t hits(RuleId id) const { return hits_.at(id); }

  // For lanes.

  /// What the rules have made of one packet so far.
  struct Fate {
    bool lost = false;
    std::vector<std::uint32_t> gaps{};  ///< The packets that a train has lost, in rising order.
    Duration delay{0};
    RuleId judged_below = 0;     ///< No rule counts the same packet twice.
    RuleId throttled_below = 0;  ///< It has passed those throttles, or is passing the last of them.
    TimePoint through_at{};      ///< The last of them.
  };

  /// For a train of `count` packets, or a segment, that has just arrived.
  Fate judge(const Path& path, std::uint32_t count);
  /// For one that is next in its lane and has served its delay. It may yet turn out `lost`.
  bool mustWait(const Path& path, Fate& fate);
  /// Whether a partition lies on the path now.
  bool partitions(const Path& path) const;
  /// For one that need not wait: when a throttle will have let it through. Then ask again.
  TimePoint throttle(const Path& path, std::size_t bytes, TimePoint now, Fate& fate);

  /// Arms `alarm` when a rule is next removed, unless the ticket is withdrawn before. Never 0.
  std::uint64_t awaitRemoval(Alarm& alarm);
  bool awaits(std::uint64_t ticket) const { return waiting_.contains(ticket); }
  void withdraw(std::uint64_t ticket) { waiting_.erase(ticket); }

 private:
  void lose(RuleId id, Rule& rule, const Path& path, std::uint32_t count, Fate& fate);

  Trace& trace_;
  std::map<RuleId, Rule> in_force_;
  /// When each narrow way is free, by rule, host, NIC, and whether it leads out.
  std::map<std::tuple<RuleId, HostId, int, bool>, TimePoint> busy_until_;
  std::vector<std::uint64_t> hits_;  ///< By id.
  std::map<std::uint64_t, Alarm*> waiting_;
  std::uint64_t tickets_ = 0;
};

}  // namespace moonquake::sim
