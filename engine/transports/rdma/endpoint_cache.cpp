#include "engine/transports/rdma/endpoint_cache.h"

#include <algorithm>
#include <utility>

namespace moonquake::rdma {
namespace {

using namespace std::chrono_literals;

// The quantum is long compared with a handshake, and short compared with a task's deadline.
constexpr Duration kTimeQuantum = 10ms;
// An additional rail to one peer does not justify evicting an endpoint that another peer used more
// recently than this.
constexpr Duration kMinIdleToEvict = 100ms;
constexpr Duration kServeInterval = 1ms;

}  // namespace

EndpointCache::EndpointCache(Env& env, Executor& network, std::size_t capacity)
    : env_(env), capacity_(capacity), timer_(network.makeTimer([this] { serveWaiters(); })) {}

void EndpointCache::moveToList(Entry& entry, std::list<Entry*>* to) {
  if (entry.list_ != nullptr) entry.list_->erase(entry.position_);
  entry.list_ = to;
  if (to != nullptr) entry.position_ = to->insert(to->end(), &entry);
  entry.evicting_ = false;
}

void EndpointCache::requestSlot(Entry& entry) {
  if (entry.list_ != nullptr) return;
  if (!entry.peerStarved()) {
    if (mayTakeSlot(entry)) grantSlot(entry);
    return;
  }
  if (waiters_.empty() && freeSlot(0ms)) return grantSlot(entry);
  moveToList(entry, &waiters_);
  timer_->arm(env_.now());
}

// The last slot is reserved for the entry that has been requesting longest. Otherwise a dead rail
// would take its own slot back after each probe, and a working rail would never be tried.
bool EndpointCache::mayTakeSlot(Entry& entry) {
  const TimePoint now = env_.now();
  if (now - oldest_request_renewed_at_ > 2 * kRequestInterval)
    oldest_request_since_ = TimePoint::max();
  const bool is_oldest = entry.requesting_since_ <= oldest_request_since_;
  const bool several_free = lru_.size() + 1 < capacity_;
  if (waiters_.empty() && (is_oldest || several_free) && freeSlot(kMinIdleToEvict)) return true;

  entry.requesting_since_ = std::min(entry.requesting_since_, now);
  if (is_oldest) {
    oldest_request_since_ = entry.requesting_since_;
    oldest_request_renewed_at_ = now;
  }
  return false;
}

void EndpointCache::remove(Entry& entry) {
  onDrained();
  moveToList(entry, nullptr);
}

void EndpointCache::onUsed(Entry& entry, TimePoint now) {
  entry.last_used_at_ = now;
  lru_.splice(lru_.end(), lru_, entry.position_);
}

void EndpointCache::onDrained() {
  if (!waiters_.empty()) timer_->arm(env_.now());
}

bool EndpointCache::freeSlot(Duration min_idle_time) {
  if (lru_.size() < capacity_) return true;
  const auto idle =
      std::ranges::find_if(lru_, [](const Entry* candidate) { return candidate->idle(); });
  const TimePoint now = env_.now();
  if (idle != lru_.end() && now - (*idle)->last_used_at_ >= min_idle_time) {
    (*idle)->evict();
    return true;
  }
  return !waiters_.empty() && evictUnconnected(now);
}

bool EndpointCache::evictUnconnected(TimePoint now) {
  // A rail that has failed may have a long connect timeout, so only one at a time may keep healthy
  // rails waiting.
  const bool healthy_entry_waits = !std::ranges::all_of(waiters_, &Entry::recentlyFailed);
  bool saw_failed = false;
  for (Entry* entry : lru_) {
    if (entry->connectTimedOut(now)) {
      entry->evictOnConnectTimeout();
      return true;
    }
    if (healthy_entry_waits && entry->recentlyFailed() && std::exchange(saw_failed, true)) {
      prefer_failed_ = false;
      entry->evict();
      return true;
    }
  }
  return false;
}

void EndpointCache::grantSlot(Entry& entry) {
  if (std::exchange(entry.requesting_since_, TimePoint::max()) <= oldest_request_since_) {
    oldest_request_since_ = TimePoint::max();
  }
  moveToList(entry, &lru_);
  entry.last_used_at_ = env_.now();
  entry.onSlotGranted(!waiters_.empty());
}

EndpointCache::Entry& EndpointCache::nextWaiter() {
  const auto preferred = std::ranges::find_if(waiters_, [this](const Entry* candidate) {
    return candidate->recentlyFailed() == prefer_failed_;
  });
  Entry& next = preferred == waiters_.end() ? *waiters_.front() : **preferred;
  prefer_failed_ = !next.recentlyFailed();
  return next;
}

void EndpointCache::serveWaiters() {
  for (auto waiter = waiters_.begin(); waiter != waiters_.end();) {
    Entry& entry = **waiter++;
    if (!entry.peerStarved()) moveToList(entry, nullptr);
  }
  while (!waiters_.empty() && freeSlot(0ms)) grantSlot(nextWaiter());

  // Entries that are already evicting are chosen first, so that a busy cache does not keep
  // switching victims.
  const TimePoint now = env_.now();
  std::size_t slots_needed = waiters_.size();
  for (Entry* entry : lru_) {
    if (!entry->evicting_) continue;
    if (slots_needed > 0) {
      --slots_needed;
    } else {
      entry->evicting_ = false;
      entry->onEvictionCanceled();
    }
  }
  for (Entry* entry : lru_) {
    if (slots_needed == 0 || entry->evicting_ || entry->readySince() > now - kTimeQuantum) continue;
    entry->evicting_ = true;
    --slots_needed;
  }
  if (!waiters_.empty()) timer_->arm(now + kServeInterval);
}

}  // namespace moonquake::rdma
