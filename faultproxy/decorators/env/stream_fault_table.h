// The fault rules and the open streams of one FaultEnv. It is thread-safe, and takes no lock for a
// read or a write while no rule is active.
#pragma once

#include <moonquake/fault_env.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <optional>

#include "faultproxy/network_faults/fault_rule_table.h"

namespace moonquake {

/// The payload of a TCP segment in a standard Ethernet frame.
inline constexpr std::size_t kEthernetSegmentBytes = 1448;

class StreamFaultTable {
 public:
  /// The network on which the rules see the streams.
  struct Network {
    HostId local_host = 0;
    /// Returns the host at a stream's other end. An accepted stream has no address.
    std::function<HostId(const std::optional<Address>&)> remote_host;
    std::size_t segment_bytes = kSegmentBytes;
    std::size_t header_bytes = kSegmentHeaderBytes;
  };

  /// The time at which a throttled stream may move more bytes. It no longer applies once a rule has
  /// been removed.
  struct ThrottleWait {
    TimePoint at{};
    std::uint64_t removals = 0;
  };

  /// Registers an open stream for as long as this object exists, so that `resetStreams` can find
  /// it.
  class OpenStream {
   public:
    OpenStream(StreamFaultTable& table, const NetworkPath& path);
    ~OpenStream();

    OpenStream(const OpenStream&) = delete;
    OpenStream& operator=(const OpenStream&) = delete;

    bool wasReset() const { return reset_; }

   private:
    friend StreamFaultTable;

    StreamFaultTable& table_;
    const NetworkPath path_;
    std::list<OpenStream*>::iterator position_;
    std::atomic<bool> reset_ = false;
  };

  explicit StreamFaultTable(Network network);

  RuleId add(FaultRule rule);
  void remove(RuleId id);
  std::uint64_t hits(RuleId id) const;
  /// Resets the open streams whose outgoing path matches the rule, and returns their number.
  std::size_t resetStreams(const FaultRule& rule);

  /// Returns the outgoing path of a stream.
  NetworkPath pathTo(const std::optional<Address>& remote, Purpose purpose) const;
  PathState stateOf(const NetworkPath& path) const;
  /// Applies the rules to bytes, or to a connect or a close, and returns their delay.
  Duration evaluate(const NetworkPath& path, std::size_t bytes);
  /// Accounts for bytes that have moved, and updates `wait` to when the throttles allow more.
  void chargeThrottles(const NetworkPath& path, std::size_t bytes, TimePoint now,
                       ThrottleWait& wait);
  bool mustWait(const ThrottleWait& wait, TimePoint now) const {
    return wait.at > now && wait.removals == removals_;
  }

  /// Calls `on_change`, under the table's lock, whenever a rule is removed or streams are reset.
  std::uint64_t subscribe(Closure on_change);
  void unsubscribe(std::uint64_t subscription);

 private:
  const Network network_;
  std::atomic<bool> any_active_ = false;
  std::atomic<std::uint64_t> removals_ = 0;
  mutable std::mutex mutex_;
  FaultRuleTable rules_;
  std::list<OpenStream*> open_streams_;
  std::map<std::uint64_t, Closure> subscribers_;
  std::uint64_t last_subscription_ = 0;
};

}  // namespace moonquake
