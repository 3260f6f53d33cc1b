#pragma once

#include <infiniband/verbs.h>
#include <moonquake/env.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <map>

namespace moonquake::rdma {

/// A negative cache of the GIDs that one NIC has recently failed to resolve. On RoCE, modifying a
/// QP to RTR blocks for a second if neighbour discovery gets no answer. Without this cache, a rail
/// to such an address would be retried at once and keep the executor from all its other work.
class UnreachableGids {
 public:
  explicit UnreachableGids(Env& env) : env_(env) {}

  /// Runs `call` and returns its errno. After a timeout it backs off: for 30 times as long as the
  /// call took, up to a minute, it returns ETIMEDOUT for that GID without calling.
  int resolve(const ibv_gid& gid, const auto& call) {
    const TimePoint start = env_.now();
    std::erase_if(retry_at_, [start](const auto& entry) { return entry.second <= start; });
    if (retry_at_.contains(std::bit_cast<Gid>(gid))) return ETIMEDOUT;
    const int error = call();
    if (error == ETIMEDOUT) {
      const TimePoint end = env_.now();
      retry_at_[std::bit_cast<Gid>(gid)] =
          end + std::min(kBackoffFactor * (end - start), kMaxBackoff);
    }
    return error;
  }

 private:
  using Gid = std::array<std::uint8_t, sizeof(ibv_gid)>;

  static constexpr int kBackoffFactor = 30;
  static constexpr Duration kMaxBackoff = std::chrono::minutes(1);

  Env& env_;
  std::map<Gid, TimePoint> retry_at_;
};

}  // namespace moonquake::rdma
