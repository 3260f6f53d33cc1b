#include "faultproxy/network/network_policy.h"

#include <random>
#include <stdexcept>
#include <utility>

namespace moonquake {
namespace {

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
  std::mt19937_64 random;  ///< Its output, unlike a distribution's, is fixed by the standard.
};

NetworkPolicy::NetworkPolicy(std::uint64_t seed) : seed_(seed) {}

NetworkPolicy::~NetworkPolicy() = default;

FaultEnv::FaultId NetworkPolicy::add(const NetworkFault& fault) {
  if (fault.delay < Duration(0) || fault.jitter < Duration(0)) {
    throw std::invalid_argument("a network fault's delay and jitter must not be negative");
  }
  const std::lock_guard lock(mutex_);
  const FaultEnv::FaultId id = hits_.size();
  hits_.push_back(0);
  in_force_.emplace(id, std::make_unique<Entry>(Entry{fault, std::mt19937_64(seed_ ^ id << 32)}));
  any_ = true;
  return id;
}

void NetworkPolicy::remove(FaultEnv::FaultId id) {
  const std::lock_guard lock(mutex_);
  if (in_force_.erase(id) == 0) return;
  any_ = !in_force_.empty();
  for (const auto& [subscription, on_removal] : subscribers_) on_removal();
}

std::uint64_t NetworkPolicy::hits(FaultEnv::FaultId id) const {
  const std::lock_guard lock(mutex_);
  return id < hits_.size() ? hits_[id] : 0;
}

NetworkPolicy::Condition NetworkPolicy::condition(const Site& site,
                                                  NetworkFault::Direction direction) const {
  Condition condition;
  if (!any_) return condition;
  const std::lock_guard lock(mutex_);
  for (const auto& [id, entry] : in_force_) {
    if (!selects(entry->fault, site, direction)) continue;
    condition.faulty = true;
    condition.stalled |= entry->fault.effect != NetworkFault::kDelay;
    condition.partitioned |= entry->fault.effect == NetworkFault::kPartition;
  }
  return condition;
}

Duration NetworkPolicy::hit(const Site& site, NetworkFault::Direction direction) {
  Duration delay{0};
  if (!any_) return delay;
  const std::lock_guard lock(mutex_);
  for (const auto& [id, entry] : in_force_) {
    const NetworkFault& fault = entry->fault;
    if (!selects(fault, site, direction)) continue;
    ++hits_[id];
    if (fault.effect != NetworkFault::kDelay) continue;
    const std::uint64_t choices = static_cast<std::uint64_t>(fault.jitter.count()) + 1;
    delay += fault.delay + Duration(entry->random() % choices);
  }
  return delay;
}

std::uint64_t NetworkPolicy::subscribe(Closure on_removal) {
  const std::lock_guard lock(mutex_);
  subscribers_.emplace(++subscriptions_, std::move(on_removal));
  return subscriptions_;
}

void NetworkPolicy::unsubscribe(std::uint64_t subscription) {
  const std::lock_guard lock(mutex_);
  subscribers_.erase(subscription);
}

}  // namespace moonquake
