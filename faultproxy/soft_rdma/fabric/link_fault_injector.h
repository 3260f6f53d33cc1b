// Applies the active LinkFaults to the packet trains that enter or leave a device, and queues the
// trains that they hold back. It has no clock, socket or lock of its own.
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

class LinkFaultInjector {
 public:
  using FaultId = SoftFabric::FaultId;

  explicit LinkFaultInjector(std::function<void(const SoftPacket&)> deliver);
  ~LinkFaultInjector();

  FaultId add(const LinkFault& fault);
  void remove(FaultId id);
  std::uint64_t hits(FaultId id) const { return id < hits_.size() ? hits_[id] : 0; }
  std::uint64_t overflows() const { return overflows_; }
  bool hasQueued() const { return !links_.empty(); }
  bool isPassThrough() const { return active_.empty() && links_.empty(); }

  /// Delivers the train, drops it, or queues it for `release`.
  void submit(SoftPacket packet, TimePoint now);
  /// Delivers the queued trains that may pass now. Returns when to call it again, unless a train is
  /// submitted or a fault removed before then.
  TimePoint release(TimePoint now);

 private:
  struct FaultState;

  struct QueuedTrain {
    SoftPacket packet;
    TimePoint due;
    FaultId first_uncounted = 0;  ///< Faults with lower ids have already counted this train.
  };

  struct LinkQueue {
    BoundedPacketQueue<QueuedTrain> queue;
    TimePoint free_at{};  ///< Until then, a hold or a throttle occupies the link.
  };

  /// The combined effect of all faults on the train at the head of a link's queue.
  struct CombinedEffect {
    bool hold = false;
    bool partition = false;
    std::uint64_t bytes_per_second = 0;  ///< 0 means no limit.
  };

  std::uint32_t packetsBeforeLoss(const SoftPacket& packet);
  void enqueue(SoftPacket packet, TimePoint due);
  CombinedEffect effectOn(QueuedTrain& queued);
  TimePoint release(LinkQueue& link, TimePoint now);

  std::function<void(const SoftPacket&)> deliver_;
  std::map<FaultId, std::unique_ptr<FaultState>> active_;
  std::vector<std::uint64_t> hits_;                         ///< Indexed by fault id.
  std::map<std::pair<SoftGid, SoftGid>, LinkQueue> links_;  ///< Only links with queued trains.
  std::uint64_t overflows_ = 0;
};

}  // namespace moonquake::soft
