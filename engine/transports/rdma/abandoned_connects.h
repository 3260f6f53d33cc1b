#pragma once

#include <moonquake/env.h>

#include <map>
#include <utility>
#include <vector>

#include "engine/transports/rdma/messages.h"

namespace moonquake::rdma {

/// Closing a connection does not end a verb that is blocked for it, as in a wait for ARP, or
/// withdraw a handshake from a frozen target. So connecting pauses while this many are unfinished.
inline constexpr int kMaxUnfinishedConnects = 3;

/// Counts a target NIC's closed connections for which a worker is still blocked, by the initiator's
/// address. An initiator limits its own, but forgets them with its session. Belongs to the network
/// executor.
class AbandonedConnects {
 public:
  void add(const QpAddress& initiator) { ++entries_[keyOf(initiator)].count; }
  void remove(const QpAddress& initiator) {
    const auto found = entries_.find(keyOf(initiator));
    if (--found->second.count >= kMaxUnfinishedConnects) return;
    const std::vector<Closure> waiters = std::exchange(found->second.waiters, {});
    if (found->second.count == 0) entries_.erase(found);
    for (const Closure& waiter : waiters) waiter();
  }

  /// Runs `connect` as soon as that address has few enough, possibly at once.
  void whenFew(const QpAddress& initiator, Closure connect) {
    const auto found = entries_.find(keyOf(initiator));
    if (found == entries_.end() || found->second.count < kMaxUnfinishedConnects) return connect();
    found->second.waiters.push_back(std::move(connect));
  }

 private:
  using Key = std::pair<decltype(QpAddress::gid), decltype(QpAddress::lid)>;
  struct Entry {
    int count = 0;
    std::vector<Closure> waiters;
  };

  static Key keyOf(const QpAddress& address) { return {address.gid, address.lid}; }

  std::map<Key, Entry> entries_;
};

}  // namespace moonquake::rdma
