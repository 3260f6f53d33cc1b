// The router's queues. Each of its ports has an HTB qdisc, with a class for each sender and purpose
// that a fault has touched. The class has the rate, and its own qdisc does the rest.
#pragma once

#include <compare>
#include <cstdint>
#include <limits>
#include <map>
#include <set>

#include "harness/netns/netlink.h"

namespace moonquake::netns {

struct Lane {
  Node to = 0;
  Node from = 0;
  Purpose purpose = Purpose::kData;

  auto operator<=>(const Lane&) const = default;
};

/// The faults on a lane, taken together.
struct Shape {
  bool cut = false;
  Duration delay{0};
  Duration jitter{0};
  double survival = 1;
  std::uint64_t bytes_per_second = std::numeric_limits<std::uint32_t>::max();
};

struct Counters {
  std::uint64_t passed = 0;
  std::uint64_t dropped = 0;
};

class Shaper {
 public:
  Shaper(nl_sock* router, std::uint16_t control_port)
      : router_(router), control_port_(control_port) {}

  void shape(const Lane& lane, const Shape& shape);
  /// Summed over the lanes, since each was first shaped.
  Counters count(const std::set<Lane>& lanes);

 private:
  int portTo(Node node);
  void setRate(const Lane& lane, std::uint64_t bytes_per_second);
  void setQueue(const Lane& lane, const Shape& shape);
  void steer(const Lane& lane);

  nl_sock* router_;
  std::uint16_t control_port_;
  std::map<Node, int> ports_;  ///< The interface's index, once it has its qdisc.
  std::set<Lane> steered_;
  std::set<Lane> emulated_;  ///< Those that have had netem.
};

}  // namespace moonquake::netns
