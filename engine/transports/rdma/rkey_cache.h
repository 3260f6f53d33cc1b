#pragma once

#include <functional>
#include <map>
#include <optional>

#include "engine/control/peer.h"
#include "engine/transports/rdma/messages.h"

namespace moonquake::rdma {

/// The rkeys that a peer has given us in this session. Requesting them also validates the
/// registration with its owner. Belongs to the network executor.
class RkeyCache {
 public:
  using ReplyHandler = std::function<void(std::uint64_t region, bool granted)>;

  RkeyCache(const EngineRuntime& runtime, Peer& peer, ReplyHandler on_reply)
      : runtime_(runtime), peer_(peer), on_reply_(std::move(on_reply)) {}

  /// Returns null until the peer has replied, and sends the request if necessary. There must be a
  /// session.
  const RkeyRequest::Reply* find(std::uint64_t region);

  void invalidate(std::uint64_t region) { entries_.erase(region); }
  /// Drops the cached rkeys but keeps the requests in flight. Replies come in order, so theirs will
  /// be newer than whatever caused this call.
  void invalidateAll();
  void clear() { entries_.clear(); }

 private:
  struct Entry {
    std::optional<RkeyRequest::Reply> keys;
    /// When to ask again. It is set only if some NIC of the peer had no rkeys.
    std::optional<TimePoint> refresh_at;
  };

  void request(std::uint64_t region);

  const EngineRuntime& runtime_;
  Peer& peer_;
  const ReplyHandler on_reply_;
  std::map<std::uint64_t, Entry> entries_;
  LifetimeGuard lifetime_;
};

}  // namespace moonquake::rdma
