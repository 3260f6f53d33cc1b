// The active faults of one FaultEnv, and their effect on each of its streams. Thread-safe.
#pragma once

#include <moonquake/fault_env.h>

#include <atomic>
#include <cstdint>
#include <limits>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

namespace moonquake {

class StreamFaultTable {
 public:
  /// The properties by which a fault selects a stream.
  struct StreamInfo {
    Purpose purpose = Purpose::kControl;
    std::optional<Address> remote;
  };

  /// The combined effect of all faults on one direction of a stream.
  struct CombinedEffect {
    bool faulty = false;
    bool stalled = false;
    bool partitioned = false;
    /// The most bytes to move before calling `chargeThrottles`.
    std::size_t quantum = kUnthrottled;
    std::uint64_t removals = 0;
  };
  static constexpr std::size_t kUnthrottled = std::numeric_limits<std::size_t>::max();

  /// The time at which a throttled stream may move more bytes. It no longer applies once the
  /// table's count of removals has changed.
  struct ThrottleWait {
    TimePoint at{};
    std::uint64_t removals = 0;
  };

  /// Registers an open stream for as long as this object exists, so that `resetStreams` can find
  /// it.
  class OpenStream {
   public:
    OpenStream(StreamFaultTable& table, const StreamInfo& info);
    ~OpenStream();

    OpenStream(const OpenStream&) = delete;
    OpenStream& operator=(const OpenStream&) = delete;

    bool wasReset() const { return reset_; }

   private:
    friend StreamFaultTable;

    StreamFaultTable& table_;
    const StreamInfo& info_;
    std::list<OpenStream*>::iterator position_;
    std::atomic<bool> reset_ = false;
  };

  explicit StreamFaultTable(std::uint64_t seed);
  ~StreamFaultTable();

  FaultEnv::FaultId add(const NetworkFault& fault);
  void remove(FaultEnv::FaultId id);
  std::uint64_t hits(FaultEnv::FaultId id) const;
  std::size_t resetStreams(const NetworkFault& selection);

  /// Takes no lock while no fault is active.
  CombinedEffect effectOn(const StreamInfo& info, NetworkFault::Direction direction) const;
  /// Counts a hit on each fault that applies, and returns the sum of their delays.
  Duration recordHit(const StreamInfo& info, NetworkFault::Direction direction,
                     std::size_t bytes = 0);
  /// Accounts for bytes that have moved, and returns when the throttles allow more.
  ThrottleWait chargeThrottles(const StreamInfo& info, NetworkFault::Direction direction,
                               std::size_t bytes, TimePoint now);

  /// Calls `on_change`, under the table's lock, whenever a fault is removed or streams are reset.
  std::uint64_t subscribe(Closure on_change);
  void unsubscribe(std::uint64_t subscription);

 private:
  struct FaultState;

  static Duration retransmissionDelay(FaultState& state, std::uint64_t& hits, std::size_t bytes);

  const std::uint64_t seed_;
  std::atomic<bool> any_active_{false};
  mutable std::mutex mutex_;
  std::map<FaultEnv::FaultId, std::unique_ptr<FaultState>> active_;
  std::vector<std::uint64_t> hits_;  ///< Indexed by fault id.
  std::list<OpenStream*> open_streams_;
  std::map<std::uint64_t, Closure> subscribers_;
  std::uint64_t last_subscription_ = 0;
  std::uint64_t removals_ = 0;
};

}  // namespace moonquake
