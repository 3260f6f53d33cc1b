#include "faultproxy/soft_rdma/device/soft_nic.h"

#include <cstring>
#include <limits>
#include <utility>

#include "faultproxy/soft_rdma/device/soft_context.h"
#include "faultproxy/soft_rdma/device/soft_cq.h"
#include "faultproxy/soft_rdma/device/soft_qp.h"

namespace moonquake::soft {
namespace {

/// NICs start at different numbers, so that a key or a QP number used on the wrong one fails.
std::uint32_t firstNumber(Chassis& chassis) { return 0x100 + chassis.random() % 0x10000; }

}  // namespace

Nic::Nic(Chassis& chassis, std::size_t index)
    : chassis_(chassis),
      name_("soft" + std::to_string(index)),
      port_(chassis.wire(), chassis.options().gids[index], chassis.options().mtu),
      scheduler_(chassis.executor(), port_, [this] { service(); }),
      regions_(firstNumber(chassis)),
      qps_(firstNumber(chassis)) {
  device_.node_type = IBV_NODE_CA;
  device_.transport_type = IBV_TRANSPORT_IB;
  name_.copy(device_.name, sizeof device_.name - 1);
}

ibv_device_attr Nic::attributes() const {
  ibv_device_attr attr{};
  std::memcpy(&attr.node_guid, &port_.gid()[8], sizeof attr.node_guid);
  attr.sys_image_guid = attr.node_guid;
  attr.max_mr_size = chassis_.options().max_mr_size;
  attr.page_size_cap = ~std::uint64_t{0xfff};
  attr.device_cap_flags = IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_RC_RNR_NAK_GEN;
  attr.max_qp = kMaxQps;
  attr.max_qp_wr = kMaxQueueDepth;
  attr.max_sge = attr.max_sge_rd = kMaxSges;
  attr.max_cq = attr.max_pd = std::numeric_limits<int>::max();
  attr.max_cqe = chassis_.options().max_cqe;
  attr.max_mr = kMaxMrs;
  attr.max_qp_rd_atom = attr.max_qp_init_rd_atom = kMaxReadsInFlight;
  attr.max_res_rd_atom = kMaxQps * kMaxReadsInFlight;
  attr.max_srq = std::numeric_limits<int>::max();
  attr.max_srq_wr = kMaxQueueDepth;
  attr.max_srq_sge = kMaxSges;
  attr.atomic_cap = IBV_ATOMIC_NONE;
  attr.max_pkeys = 1;
  attr.phys_port_cnt = 1;
  return attr;
}

void Nic::receive(const SoftPacket& packet) {
  QueuePair* qp = qps_.find(packet.destination_qp);
  if (qp == nullptr || !port_.carries(packet)) return;
  const TimePoint now = chassis_.now();
  qp->receive(packet, now);
  scheduler_.update(*qp);
  scheduler_.transmit(now);
  settle();
}

void Nic::settle() {
  // Flushing a QP can overrun its other CQ.
  while (std::exchange(cq_broke_, false)) {
    qps_.forEach([](QueuePair& qp) { qp.failIfCqBroken(); });
  }
  scheduler_.wakeIfNeeded();
}

void Nic::setPortUp(bool up, bool silent) {
  if (port_.up() == up) return;
  port_.setUp(up);
  if (!silent) raisePortEvent(up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
}

void Nic::changeGid(const SoftGid& gid) {
  port_.changeGid(gid);
  raisePortEvent(IBV_EVENT_GID_CHANGE);  // The removal,
  raisePortEvent(IBV_EVENT_GID_CHANGE);  // and the addition.
}

std::size_t Nic::overrunCqs() {
  std::size_t count = 0;
  for (CompletionQueue* cq : cqs_) {
    if (cq->broken() || cq->context().lost()) continue;
    cq->overrun();
    ++count;
  }
  settle();
  return count;
}

void Nic::setFailed(bool failed) {
  failed_ = failed;
  if (!failed) return;
  for (Context* context : contexts_) context->lose();
  qps_.forEach([](QueuePair& qp) { qp.fail(); });
  settle();
}

void Nic::service() {
  const Chassis::Guard guard(chassis_);
  scheduler_.run(chassis_.now());
  settle();
}

void Nic::raisePortEvent(ibv_event_type type) {
  for (Context* context : contexts_) {
    context->raise({.element = {.port_num = kPort}, .event_type = type});
  }
}

}  // namespace moonquake::soft
