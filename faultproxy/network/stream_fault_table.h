// The faults that are in force in one FaultEnv. Thread-safe.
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

class NetworkPolicy {
 public:
  /// What a fault can select a stream by.
  struct Site {
    Purpose purpose = Purpose::kControl;
    std::optional<Address> remote;
  };

  /// The faults on one direction of a stream, taken together.
  struct Condition {
    bool faulty = false;
    bool stalled = false;
    bool partitioned = false;
    /// The most to move before calling `charge`.
    std::size_t quantum = kUnthrottled;
    std::uint64_t removals = 0;
  };
  static constexpr std::size_t kUnthrottled = std::numeric_limits<std::size_t>::max();

  /// When a throttled stream may move more, unless a fault has gone since.
  struct Turn {
    TimePoint at{};
    std::uint64_t removals = 0;
  };

  /// An open stream, which `reset` can find for as long as this exists.
  class Entrant {
   public:
    Entrant(NetworkPolicy& policy, const Site& site);
    ~Entrant();

    Entrant(const Entrant&) = delete;
    Entrant& operator=(const Entrant&) = delete;

    bool wasReset() const { return reset_; }

   private:
    friend NetworkPolicy;

    NetworkPolicy& policy_;
    const Site& site_;
    std::list<Entrant*>::iterator place_;
    std::atomic<bool> reset_ = false;
  };

  explicit NetworkPolicy(std::uint64_t seed);
  ~NetworkPolicy();

  FaultEnv::FaultId add(const NetworkFault& fault);
  void remove(FaultEnv::FaultId id);
  std::uint64_t hits(FaultEnv::FaultId id) const;
  std::size_t reset(const NetworkFault& selection);

  /// Takes no lock while there is no fault.
  Condition condition(const Site& site, NetworkFault::Direction direction) const;
  /// Counts a hit on each fault that applies, and draws their delay.
  Duration hit(const Site& site, NetworkFault::Direction direction, std::size_t bytes = 0);
  /// Tells the throttles of bytes that have moved.
  Turn charge(const Site& site, NetworkFault::Direction direction, std::size_t bytes,
              TimePoint now);

  /// Calls `on_change`, under the policy's lock, whenever a fault goes or streams are reset.
  std::uint64_t subscribe(Closure on_change);
  void unsubscribe(std::uint64_t subscription);

 private:
  struct Entry;

  static Duration retransmissions(Entry& entry, std::uint64_t& hits, std::size_t bytes);

  const std::uint64_t seed_;
  std::atomic<bool> any_{false};
  mutable std::mutex mutex_;
  std::map<FaultEnv::FaultId, std::unique_ptr<Entry>> in_force_;
  std::vector<std::uint64_t> hits_;  ///< By id.
  std::list<Entrant*> entrants_;
  std::map<std::uint64_t, Closure> subscribers_;
  std::uint64_t subscriptions_ = 0;
  std::uint64_t removals_ = 0;
};

}  // namespace moonquake
