#include "faultproxy/network/stream_fault_table.h"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <utility>

#include "faultproxy/network/fault_rng.h"

namespace moonquake {
namespace {

constexpr std::size_t kSegmentBytes = 1448;
/// Bounds the delay that a loss leaves behind when it goes.
constexpr int kMaxRetransmissions = 8;
/// A throttled stream moves a millisecond's bytes at a time, and makes up for a late timer.
constexpr std::uint64_t kQuantaPerSecond = 1000;
constexpr Duration kThrottleSlack = std::chrono::milliseconds(2);

bool selects(const NetworkFault& fault, const NetworkPolicy::Site& site,
             NetworkFault::Direction direction) {
  if (fault.direction != NetworkFault::kBoth && fault.direction != direction) return false;
  if (fault.purpose.value_or(site.purpose) != site.purpose) return false;
  if (!fault.remote) return true;
  return site.remote && site.remote->host == fault.remote->host &&
         (fault.remote->port == 0 || fault.remote->port == site.remote->port);
}

}  // namespace

struct NetworkPolicy::Entry {
  NetworkFault fault;
  Dice dice;
  std::array<TimePoint, 3> free_at{};  ///< A throttle's, by direction.
};

NetworkPolicy::Entrant::Entrant(NetworkPolicy& policy, const Site& site)
    : policy_(policy), site_(site) {
  const std::lock_guard lock(policy_.mutex_);
  place_ = policy_.entrants_.insert(policy_.entrants_.end(), this);
}

NetworkPolicy::Entrant::~Entrant() {
  const std::lock_guard lock(policy_.mutex_);
  policy_.entrants_.erase(place_);
}

NetworkPolicy::NetworkPolicy(std::uint64_t seed) : seed_(seed) {}

NetworkPolicy::~NetworkPolicy() = default;

FaultEnv::FaultId NetworkPolicy::add(const NetworkFault& fault) {
  checkAmounts(fault);
  if (fault.effect == NetworkFault::kLoss && fault.delay == Duration(0)) {
    throw std::invalid_argument("a loss on streams needs a delay: the time of a retransmission");
  }
  const std::lock_guard lock(mutex_);
  const FaultEnv::FaultId id = hits_.size();
  hits_.push_back(0);
  in_force_.emplace(id, std::make_unique<Entry>(Entry{fault, Dice(seed_ ^ id << 32)}));
  any_ = true;
  return id;
}

void NetworkPolicy::remove(FaultEnv::FaultId id) {
  const std::lock_guard lock(mutex_);
  if (in_force_.erase(id) == 0) return;
  any_ = !in_force_.empty();
  ++removals_;
  for (const auto& [subscription, on_change] : subscribers_) on_change();
}

std::uint64_t NetworkPolicy::hits(FaultEnv::FaultId id) const {
  const std::lock_guard lock(mutex_);
  return id < hits_.size() ? hits_[id] : 0;
}

std::size_t NetworkPolicy::reset(const NetworkFault& selection) {
  const std::lock_guard lock(mutex_);
  std::size_t count = 0;
  for (Entrant* entrant : entrants_) {
    if (!selects(selection, entrant->site_, NetworkFault::kBoth)) continue;
    if (!entrant->reset_.exchange(true)) ++count;
  }
  if (count == 0) return 0;
  for (const auto& [subscription, on_change] : subscribers_) on_change();
  return count;
}

NetworkPolicy::Condition NetworkPolicy::condition(const Site& site,
                                                  NetworkFault::Direction direction) const {
  Condition condition;
  if (!any_) return condition;
  const std::lock_guard lock(mutex_);
  condition.removals = removals_;
  for (const auto& [id, entry] : in_force_) {
    const NetworkFault& fault = entry->fault;
    if (!selects(fault, site, direction)) continue;
    condition.faulty = true;
    condition.partitioned |= fault.effect == NetworkFault::kPartition;
    condition.stalled |= condition.partitioned || fault.effect == NetworkFault::kHold;
    if (fault.effect != NetworkFault::kThrottle) continue;
    const std::size_t quantum = std::max(kSegmentBytes, fault.bytes_per_second / kQuantaPerSecond);
    condition.quantum = std::min(condition.quantum, quantum);
  }
  return condition;
}

Duration NetworkPolicy::hit(const Site& site, NetworkFault::Direction direction,
                            std::size_t bytes) {
  Duration delay{0};
  if (!any_) return delay;
  const std::lock_guard lock(mutex_);
  for (const auto& [id, entry] : in_force_) {
    const NetworkFault& fault = entry->fault;
    if (!selects(fault, site, direction)) continue;
    if (fault.effect == NetworkFault::kLoss) {
      delay += retransmissions(*entry, hits_[id], bytes);
      continue;
    }
    ++hits_[id];
    if (fault.effect == NetworkFault::kDelay) delay += fault.delay + entry->dice.upTo(fault.jitter);
  }
  return delay;
}

// The segments are resent side by side, so the bytes wait for the unluckiest.
Duration NetworkPolicy::retransmissions(Entry& entry, std::uint64_t& hits, std::size_t bytes) {
  const NetworkFault& fault = entry.fault;
  int most = 0;
  for (std::size_t at = 0; at == 0 || at < bytes; at += kSegmentBytes) {
    int losses = 0;
    for (; losses < kMaxRetransmissions && hits < fault.limit; ++losses, ++hits) {
      if (!entry.dice.hits(fault.chance)) break;
    }
    most = std::max(most, losses);
  }
  return most * fault.delay;
}

NetworkPolicy::Turn NetworkPolicy::charge(const Site& site, NetworkFault::Direction direction,
                                          std::size_t bytes, TimePoint now) {
  TimePoint next = now;
  if (!any_) return {};
  const std::lock_guard lock(mutex_);
  for (const auto& [id, entry] : in_force_) {
    const NetworkFault& fault = entry->fault;
    if (fault.effect != NetworkFault::kThrottle || !selects(fault, site, direction)) continue;
    TimePoint& free_at = entry->free_at[direction];
    free_at = std::max(free_at, now - kThrottleSlack) + timeFor(bytes, fault.bytes_per_second);
    next = std::max(next, free_at);
  }
  return {next, removals_};
}

std::uint64_t NetworkPolicy::subscribe(Closure on_change) {
  const std::lock_guard lock(mutex_);
  subscribers_.emplace(++subscriptions_, std::move(on_change));
  return subscriptions_;
}

void NetworkPolicy::unsubscribe(std::uint64_t subscription) {
  const std::lock_guard lock(mutex_);
  subscribers_.erase(subscription);
}

}  // namespace moonquake
