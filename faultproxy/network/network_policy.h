// The faults that are in force in one FaultEnv. Thread-safe.
#pragma once

#include <moonquake/fault_env.h>

#include <atomic>
#include <cstdint>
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
  };

  explicit NetworkPolicy(std::uint64_t seed);
  ~NetworkPolicy();

  FaultEnv::FaultId add(const NetworkFault& fault);
  void remove(FaultEnv::FaultId id);
  std::uint64_t hits(FaultEnv::FaultId id) const;

  /// Takes no lock while there is no fault.
  Condition condition(const Site& site, NetworkFault::Direction direction) const;
  /// Counts a hit on each fault that applies, and draws their delay.
  Duration hit(const Site& site, NetworkFault::Direction direction);

  /// Calls `on_removal`, under the policy's lock, whenever a fault goes.
  std::uint64_t subscribe(Closure on_removal);
  void unsubscribe(std::uint64_t subscription);

 private:
  struct Entry;

  const std::uint64_t seed_;
  std::atomic<bool> any_{false};
  mutable std::mutex mutex_;
  std::map<FaultEnv::FaultId, std::unique_ptr<Entry>> in_force_;
  std::vector<std::uint64_t> hits_;  ///< By id.
  std::map<std::uint64_t, Closure> subscribers_;
  std::uint64_t subscriptions_ = 0;
};

}  // namespace moonquake
