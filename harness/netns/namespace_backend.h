// What provides a NamespaceNetwork's namespaces and its router: the kernel, or a lockstep session.
#pragma once

#include <cstdint>
#include <memory>
#include <set>

#include "harness/netns/traffic_shaper.h"

namespace moonquake::netns {

/// Each method does what the one of that name in NamespaceNetwork or TrafficShaper does.
class NamespaceBackend {
 public:
  virtual ~NamespaceBackend() = default;

  virtual void enterUserNamespace() = 0;
  virtual void enter(NodeId node) = 0;
  virtual void configure(const TrafficClass& traffic_class, const LinkImpairment& impairment) = 0;
  virtual void addBottleneck(NodeId to, std::uint32_t bytes_per_second, Duration queue) = 0;
  virtual PacketCounters count(const std::set<TrafficClass>& traffic_classes) = 0;
};

std::unique_ptr<NamespaceBackend> makeKernelBackend(std::size_t nodes, std::uint16_t control_port);

/// Its router can only partition. A session may have one at a time.
std::unique_ptr<NamespaceBackend> makeLockstepBackend(std::size_t nodes,
                                                      std::uint16_t control_port);
inline constexpr const char* kLockstepOnlyPartitions = "lockstep's router can only partition";

}  // namespace moonquake::netns
