#pragma once

#include <moonquake/env.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <utility>

#include "engine/transports/rdma/messages.h"

namespace moonquake::rdma {

/// The rkeys that a peer has given us in this session. Requesting them also validates the
/// registration with its owner. Belongs to the network executor.
class RkeyCache {
 public:
  /// `request` sends an RkeyRequest, whose reply goes to `store` or, if it is a refusal, to
  /// `invalidate`.
  RkeyCache(Env& env, std::function<void(std::uint64_t region)> request)
      : env_(env), request_(std::move(request)) {}

  /// Returns null until the peer has replied, and sends the request if necessary. There must be a
  /// session.
  const RkeyRequest::Reply* find(std::uint64_t region);
  void store(std::uint64_t region, RkeyRequest::Reply keys);

  /// Asks again at the next `find`, and keeps the rkeys until the reply.
  void refreshSoon(std::uint64_t region);
  void invalidate(std::uint64_t region) { entries_.erase(region); }
  /// Drops the cached rkeys but keeps the requests in flight. The target composes each reply as it
  /// sends it, so theirs will be newer than whatever caused this call.
  void invalidateAll();
  void clear() { entries_.clear(); }

 private:
  struct Entry {
    std::optional<RkeyRequest::Reply> keys;
    /// When to ask again. It is set only if some NIC of the peer had no rkeys, or refused one.
    std::optional<TimePoint> refresh_at;
  };

  Env& env_;
  const std::function<void(std::uint64_t region)> request_;
  std::map<std::uint64_t, Entry> entries_;
};

}  // namespace moonquake::rdma
