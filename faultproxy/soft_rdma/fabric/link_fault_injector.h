// Where trains arrive, at a device or at its way out: the faults in force, and the trains that they
// keep. It has no clock, socket or lock of its own.
#pragma once

#include <moonquake/internal/soft_wire.h>
#include <moonquake/soft_fabric.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "faultproxy/soft_rdma/fabric/bounded_packet_queue.h"

namespace moonquake::soft {

class Arrivals {
 public:
  using FaultId = SoftFabric::FaultId;

  explicit Arrivals(std::function<void(const SoftPacket&)> deliver);
  ~Arrivals();

  FaultId add(const LinkFault& fault);
  void remove(FaultId id);
  std::uint64_t hits(FaultId id) const { return id < hits_.size() ? hits_[id] : 0; }
  std::uint64_t overflows() const { return overflows_; }
  bool keepsAny() const { return !links_.empty(); }
  bool passesAll() const { return in_force_.empty() && links_.empty(); }

  /// Delivers the train, loses it, or keeps it for `release`.
  void arrive(SoftPacket packet, TimePoint now);
  /// Delivers what may go on, and says when to call again if nothing arrives or is removed before.
  TimePoint release(TimePoint now);

 private:
  struct Rule;

  struct Kept {
    SoftPacket packet;
    TimePoint due;
    FaultId judged_below = 0;  ///< No fault counts the same train twice.
  };

  struct Link {
    Backlog<Kept> backlog;
    TimePoint free_at{};  ///< Until when a hold or a throttle has had the link.
  };

  /// The faults on the train that is next on its link, taken together.
  struct Obstacles {
    bool hold = false;
    bool partition = false;
    std::uint64_t bytes_per_second = 0;  ///< 0 for no limit.
  };

  std::uint32_t packetsBeforeLoss(const SoftPacket& packet);
  void keep(SoftPacket packet, TimePoint due);
  Obstacles obstaclesTo(Kept& kept);
  TimePoint release(Link& link, TimePoint now);

  std::function<void(const SoftPacket&)> deliver_;
  std::map<FaultId, std::unique_ptr<Rule>> in_force_;
  std::vector<std::uint64_t> hits_;                    ///< By id.
  std::map<std::pair<SoftGid, SoftGid>, Link> links_;  ///< Only those that keep something.
  std::uint64_t overflows_ = 0;
};

}  // namespace moonquake::soft
