#pragma once

#include <infiniband/verbs.h>
#include <moonquake/env.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <map>

namespace moonquake::rdma {

/// The addresses that one NIC has lately failed to resolve. On RoCE, giving a QP its peer blocks
/// for a second if no neighbour answers. A rail to such an address would be tried again at once,
/// and so keep the executor from all its other work.
class Absentees {
 public:
  explicit Absentees(Env& env) : env_(env) {}

  /// The errno of `call`, which is not made again until a timeout is long past.
  int resolve(const ibv_gid& gid, const auto& call) {
    const TimePoint start = env_.now();
    std::erase_if(until_, [start](const auto& entry) { return entry.second <= start; });
    if (until_.contains(std::bit_cast<Gid>(gid))) return ETIMEDOUT;
    const int error = call();
    if (error == ETIMEDOUT) {
      const TimePoint end = env_.now();
      until_[std::bit_cast<Gid>(gid)] = end + std::min(kTimesAsLong * (end - start), kLongest);
    }
    return error;
  }

 private:
  using Gid = std::array<std::uint8_t, sizeof(ibv_gid)>;

  static constexpr int kTimesAsLong = 30;
  static constexpr Duration kLongest = std::chrono::minutes(1);

  Env& env_;
  std::map<Gid, TimePoint> until_;
};

}  // namespace moonquake::rdma
