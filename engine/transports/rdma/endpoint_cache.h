#pragma once

#include <moonquake/env.h>

#include <cstddef>
#include <list>
#include <memory>

namespace moonquake::rdma {

/// Limits an initiator to `capacity` endpoints, each of which occupies a cache slot. It evicts
/// only idle endpoints, least recently used first.
///
/// When none is idle and work is waiting, peers share the slots round-robin: an endpoint that has
/// had its time quantum gets no more work, and is evicted when it has drained. An endpoint that
/// does not connect in time is evicted too, and rails that have failed get only every other slot.
/// Belongs to the network executor.
class EndpointCache {
 public:
  /// A rail as the cache sees it. It occupies at most one slot.
  class Entry {
   public:
    virtual ~Entry() = default;
    /// Returns whether it should get no more work, so that it can drain and be evicted.
    bool evicting() const { return evicting_; }

   private:
    friend EndpointCache;

    /// Returns whether its peer has work and no endpoint that could take it.
    virtual bool peerStarved() const = 0;
    /// Returns whether evicting it would delay no work. Queued work does not count while it is
    /// `evicting`.
    virtual bool idle() const = 0;
    /// Returns when it became ready for work, or TimePoint::max() if it is not ready.
    virtual TimePoint readySince() const = 0;
    /// Returns whether it has held its slot for its whole connect timeout without connecting.
    virtual bool connectTimedOut(TimePoint now) const = 0;
    /// Returns whether its last endpoint failed.
    virtual bool recentlyFailed() const = 0;
    /// Tells it to create its endpoint. If the cache is `contended`, it must probe its path before
    /// it takes work, because work on a dead path would keep it from being evicted.
    virtual void onSlotGranted(bool contended) = 0;
    /// Tells it that it is no longer `evicting`.
    virtual void onEvictionCanceled() = 0;
    /// Closes its endpoint. This must call `remove`.
    virtual void evict() = 0;
    /// Does the same as `evict`, for an entry whose connect timeout has expired.
    virtual void evictOnConnectTimeout() = 0;

    std::list<Entry*>* list_ = nullptr;
    std::list<Entry*>::iterator position_;
    TimePoint last_used_at_{};
    /// When this rail first asked for a cache slot that it has not yet been given, while its peer
    /// was not starved.
    TimePoint requesting_since_ = TimePoint::max();
    bool evicting_ = false;
  };

  static constexpr Duration kRequestInterval = std::chrono::milliseconds(50);

  EndpointCache(Env& env, Executor& network, std::size_t capacity);

  /// Calls `onSlotGranted` if a slot is available. Otherwise an entry whose peer is starved joins
  /// the wait queue, and any other must ask again within `kRequestInterval`.
  void requestSlot(Entry& entry);
  /// Releases the entry's slot, or takes it out of the wait queue.
  void remove(Entry& entry);
  void onUsed(Entry& entry, TimePoint now);
  /// Call this when an endpoint has finished all its work.
  void onDrained();

 private:
  static void moveToList(Entry& entry, std::list<Entry*>* to);
  bool mayTakeSlot(Entry& entry);
  bool freeSlot(Duration min_idle_time);
  bool evictUnconnected(TimePoint now);
  void grantSlot(Entry& entry);
  Entry& nextWaiter();
  void serveWaiters();

  Env& env_;
  const std::size_t capacity_;
  std::list<Entry*> lru_;  ///< The entries that hold a slot, least recently used first.
  std::list<Entry*> waiters_;
  /// Whether the next slot goes to a waiter that has recently failed. The two kinds alternate.
  bool prefer_failed_ = false;
  /// When the entry that has been requesting longest first asked, and when it last asked.
  TimePoint oldest_request_since_ = TimePoint::max();
  TimePoint oldest_request_renewed_at_{};
  std::unique_ptr<Timer> timer_;
};

}  // namespace moonquake::rdma
