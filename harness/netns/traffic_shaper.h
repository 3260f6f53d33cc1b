// Configures the router's qdiscs. Each router port has an HTB qdisc, with a class for each sender
// that a fault has matched, and under it a class for each purpose. The classes enforce the rates,
// and their leaf qdiscs apply the other effects.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <set>

#include "harness/netns/netlink.h"

namespace moonquake::netns {

/// The packets of one purpose from one node to another. Each has its own HTB class.
struct TrafficClass {
  NodeId to = 0;
  NodeId from = 0;
  Purpose purpose = Purpose::kData;

  auto operator<=>(const TrafficClass&) const = default;
};

/// The combined effect of all the faults on one traffic class.
struct LinkImpairment {
  bool partitioned = false;
  Duration delay{0};
  double pass_probability = 1;
  /// Throttles are passed in turn, so their times add up. The second is that of the throttles which
  /// both purposes of the pair of nodes share.
  double seconds_per_byte = 0;
  double pair_seconds_per_byte = 0;

  bool operator==(const LinkImpairment&) const = default;
};

struct PacketCounters {
  std::uint64_t passed = 0;
  std::uint64_t dropped = 0;
};

class TrafficShaper {
 public:
  TrafficShaper(nl_sock* router, std::uint16_t control_port)
      : router_(router), control_port_(control_port) {}

  void configure(const TrafficClass& traffic_class, const LinkImpairment& impairment);
  /// Puts all traffic to the node through one drop-tail queue. It excludes `configure` for that
  /// node.
  void addBottleneck(NodeId to, std::uint32_t bytes_per_second, Duration queue);
  /// Returns the sum over the classes, each counted from when it was first configured.
  PacketCounters count(const std::set<TrafficClass>& traffic_classes);

 private:
  int portTo(NodeId node);
  void setRates(const TrafficClass& traffic_class, const LinkImpairment& impairment);
  void setLeafQdisc(const TrafficClass& traffic_class, const LinkImpairment& impairment);
  void addFilters(const TrafficClass& traffic_class);

  nl_sock* router_;
  std::uint16_t control_port_;
  /// The interface index of each port that already has its HTB qdisc.
  std::map<NodeId, int> ports_;
  std::set<TrafficClass> filtered_;
  std::set<TrafficClass> uses_netem_;  ///< The classes that have ever had a netem qdisc.
};

}  // namespace moonquake::netns
