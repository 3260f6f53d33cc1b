#include "harness/lockstep/hosts.h"
#include "harness/netns/namespace_backend.h"
#include "harness/netns/namespace_topology.h"

namespace moonquake::netns {
namespace {

lockstep::Link linkOf(const TrafficClass& traffic_class) {
  return {nodeAddress(traffic_class.from), nodeAddress(traffic_class.to),
          traffic_class.purpose == Purpose::kControl};
}

class LockstepBackend final : public NamespaceBackend {
 public:
  LockstepBackend(std::size_t nodes, std::uint16_t control_port) {
    for (NodeId node = 0; node < nodes; ++node) lockstep::addHost(nodeAddress(node));
    lockstep::setControlPort(control_port);
  }

  void enterUserNamespace() override {}
  void enter(NodeId node) override { lockstep::enterHost(nodeAddress(node)); }

  void configure(const TrafficClass& traffic_class, const LinkImpairment& impairment) override {
    if (impairment != LinkImpairment{.partitioned = impairment.partitioned})
      throw UnavailableError(kLockstepOnlyPartitions);
    lockstep::setPartitioned(linkOf(traffic_class), impairment.partitioned);
  }

  void addBottleneck(NodeId /*to*/, std::uint32_t /*bytes_per_second*/,
                     Duration /*queue*/) override {
    throw UnavailableError(kLockstepOnlyPartitions);
  }

  PacketCounters count(const std::set<TrafficClass>& traffic_classes) override {
    PacketCounters sum;
    for (const TrafficClass& each : traffic_classes)
      sum.dropped += lockstep::droppedPackets(linkOf(each));
    return sum;
  }
};

}  // namespace

std::unique_ptr<NamespaceBackend> makeLockstepBackend(std::size_t nodes,
                                                      std::uint16_t control_port) {
  return std::make_unique<LockstepBackend>(nodes, control_port);
}

}  // namespace moonquake::netns
