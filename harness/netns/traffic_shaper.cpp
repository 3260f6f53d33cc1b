#include "harness/netns/traffic_shaper.h"

#include <linux/if_ether.h>
#include <netlink/route/class.h>
#include <netlink/route/classifier.h>
#include <netlink/route/cls/u32.h>
#include <netlink/route/qdisc.h>
#include <netlink/route/qdisc/fifo.h>
#include <netlink/route/qdisc/htb.h>
#include <netlink/route/qdisc/netem.h>

#include <algorithm>
#include <chrono>

#include "harness/netns/namespace_topology.h"

namespace moonquake::netns {
namespace {

constexpr std::uint32_t kRoot = 1 << 16;
constexpr int kQueuePackets = 1000;
constexpr int kQuantumBytes = 64 << 10;
/// The kernel's field for it is 32 bits of 64 ns.
constexpr Duration kMaxDelay = std::chrono::seconds(120);

// Offsets into an IPv4 packet with no options.
constexpr int kSourceAddress = 12;
constexpr int kPorts = 20;

std::uint32_t classOf(const Lane& lane) {
  return kRoot + 1 + 2 * lane.from + static_cast<std::uint32_t>(lane.purpose);
}

void place(rtnl_tc* object, int port, std::uint32_t parent, const char* kind) {
  rtnl_tc_set_ifindex(object, port);
  rtnl_tc_set_parent(object, parent);
  check(rtnl_tc_set_kind(object, kind), std::string("use ") + kind);
}

/// The kernel answers ENOENT for a kind that it lacks.
void checkKind(int result, const std::string& module) {
  if (result == -NLE_OBJ_NOTFOUND) {
    throw Unavailable("this kernel lacks " + module + "; as root, try: modprobe " + module);
  }
  check(result, "set up " + module);
}

int microseconds(Duration time) { return std::min(time, kMaxDelay) / std::chrono::microseconds(1); }

}  // namespace

void Shaper::shape(const Lane& lane, const Shape& shape) {
  // Whatever no filter claims for control is data, so a pair's two lanes are steered together.
  for (const Purpose purpose : {Purpose::kControl, Purpose::kData}) {
    const Lane sibling{lane.to, lane.from, purpose};
    if (steered_.contains(sibling)) continue;
    setRate(sibling, Shape().bytes_per_second);
    steer(sibling);
    steered_.insert(sibling);
  }
  setQueue(lane, shape);
  setRate(lane, shape.bytes_per_second);
}

int Shaper::portTo(Node node) {
  if (const auto known = ports_.find(node); known != ports_.end()) return known->second;
  const int port = indexOf(router_, portName(node));
  const auto qdisc = own(rtnl_qdisc_alloc(), rtnl_qdisc_put);
  place(TC_CAST(qdisc.get()), port, TC_H_ROOT, "htb");
  rtnl_tc_set_handle(TC_CAST(qdisc.get()), kRoot);
  rtnl_htb_set_defcls(qdisc.get(), 0);  // No such class, so other traffic goes straight through.
  checkKind(rtnl_qdisc_add(router_, qdisc.get(), NLM_F_CREATE), "sch_htb");
  return ports_[node] = port;
}

void Shaper::setRate(const Lane& lane, std::uint64_t bytes_per_second) {
  const auto made = own(rtnl_class_alloc(), rtnl_class_put);
  place(TC_CAST(made.get()), portTo(lane.to), kRoot, "htb");
  rtnl_tc_set_handle(TC_CAST(made.get()), classOf(lane));
  rtnl_htb_set_rate(made.get(), bytes_per_second);
  rtnl_htb_set_quantum(made.get(), kQuantumBytes);
  check(rtnl_class_add(router_, made.get(), NLM_F_CREATE), "set a link's rate");
}

// A change of kind drops what is queued, so a lane that has had netem keeps it.
void Shaper::setQueue(const Lane& lane, const Shape& shape) {
  const bool needs_netem = shape.delay + shape.jitter > Duration(0) || shape.survival < 1;
  const bool netem = needs_netem || emulated_.contains(lane);
  const auto qdisc = own(rtnl_qdisc_alloc(), rtnl_qdisc_put);
  place(TC_CAST(qdisc.get()), portTo(lane.to), classOf(lane), netem ? "netem" : "pfifo");
  if (netem) {
    const double loss = shape.cut ? 1 : 1 - shape.survival;
    rtnl_netem_set_limit(qdisc.get(), 100 * kQueuePackets);  // It also holds what is in flight.
    rtnl_netem_set_delay(qdisc.get(), microseconds(shape.delay + shape.jitter / 2));
    rtnl_netem_set_jitter(qdisc.get(), microseconds(shape.jitter / 2));
    rtnl_netem_set_loss(qdisc.get(), static_cast<std::uint32_t>(loss * 0xffffffff));
  } else {
    rtnl_qdisc_fifo_set_limit(qdisc.get(), shape.cut ? 0 : kQueuePackets);
  }
  checkKind(rtnl_qdisc_add(router_, qdisc.get(), NLM_F_CREATE | NLM_F_REPLACE),
            netem ? "sch_netem" : "sch_fifo");
  if (netem) emulated_.insert(lane);
}

void Shaper::steer(const Lane& lane) {
  const auto filter = [&](std::uint16_t priority, std::uint32_t ports, std::uint32_t mask) {
    const auto made = own(rtnl_cls_alloc(), rtnl_cls_put);
    place(TC_CAST(made.get()), portTo(lane.to), kRoot, "u32");
    rtnl_cls_set_prio(made.get(), priority);
    rtnl_cls_set_protocol(made.get(), ETH_P_IP);
    rtnl_u32_add_key_uint32(made.get(), nodeAddress(lane.from), ~0U, kSourceAddress, 0);
    if (mask != 0) rtnl_u32_add_key_uint32(made.get(), ports, mask, kPorts, 0);
    rtnl_u32_set_classid(made.get(), classOf(lane));
    rtnl_u32_set_cls_terminal(made.get());
    checkKind(rtnl_cls_add(router_, made.get(), NLM_F_CREATE), "cls_u32");
  };
  if (lane.purpose == Purpose::kData) return filter(2, 0, 0);
  filter(1, control_port_, 0xffff);
  filter(1, std::uint32_t{control_port_} << 16, 0xffff0000);
}

Counters Shaper::count(const std::set<Lane>& lanes) {
  Counters sum;
  for (const auto& [node, port] : ports_) {
    auto lane = lanes.lower_bound({node, 0, Purpose::kControl});
    if (lane == lanes.end() || lane->to != node) continue;
    nl_cache* read = nullptr;
    check(rtnl_class_alloc_cache(router_, port, &read), "read a link's counters");
    const auto classes = own(read, nl_cache_free);
    for (; lane != lanes.end() && lane->to == node; ++lane) {
      if (!steered_.contains(*lane)) continue;
      const auto found = own(rtnl_class_get(classes.get(), port, classOf(*lane)), rtnl_class_put);
      sum.passed += rtnl_tc_get_stat(TC_CAST(found.get()), RTNL_TC_PACKETS);
      sum.dropped += rtnl_tc_get_stat(TC_CAST(found.get()), RTNL_TC_DROPS);
    }
  }
  return sum;
}

}  // namespace moonquake::netns
