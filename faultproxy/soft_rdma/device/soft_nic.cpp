#include "faultproxy/soft_rdma/device/soft_nic.h"

#include <cstring>
#include <limits>
#include <utility>

#include "faultproxy/soft_rdma/device/soft_context.h"
#include "faultproxy/soft_rdma/device/soft_cq.h"
#include "faultproxy/soft_rdma/device/soft_qp.h"

namespace moonquake::soft {
namespace {

/// NICs start at different numbers, so that a key or a QP number that is used on the wrong NIC
/// fails.
std::uint32_t firstNumber(DeviceState& state) { return 0x100 + state.random() % 0x10000; }

}  // namespace

SoftNic::SoftNic(DeviceState& state, std::size_t index)
    : state_(state),
      name_("soft" + std::to_string(index)),
      port_(state.wire(), state.options().gids[index], state.options().mtu),
      scheduler_(state.executor(), port_, [this] { runScheduler(); }),
      regions_(firstNumber(state)),
      qps_(firstNumber(state)) {
  device_.node_type = IBV_NODE_CA;
  device_.transport_type = IBV_TRANSPORT_IB;
  name_.copy(device_.name, sizeof device_.name - 1);
}

ibv_device_attr SoftNic::attributes() const {
  ibv_device_attr attr{};
  std::memcpy(&attr.node_guid, &port_.gid()[8], sizeof attr.node_guid);
  attr.sys_image_guid = attr.node_guid;
  attr.max_mr_size = state_.options().max_mr_size;
  attr.page_size_cap = ~std::uint64_t{0xfff};
  attr.device_cap_flags = IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_RC_RNR_NAK_GEN;
  attr.max_qp = kMaxQps;
  attr.max_qp_wr = kMaxQueueDepth;
  attr.max_sge = attr.max_sge_rd = kMaxSges;
  attr.max_cq = attr.max_pd = std::numeric_limits<int>::max();
  attr.max_cqe = state_.options().max_cqe;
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

void SoftNic::receive(const SoftPacket& packet) {
  SoftQp* qp = qps_.find(packet.destination_qp);
  if (qp == nullptr || !port_.canCarry(packet)) return;
  const TimePoint now = state_.now();
  qp->receive(packet, now);
  scheduler_.update(*qp);
  scheduler_.transmit(now);
  finishCall();
}

void SoftNic::finishCall() {
  // Flushing a QP can overrun its other CQ.
  while (std::exchange(cq_error_pending_, false)) {
    qps_.forEach([](SoftQp& qp) { qp.failIfCqInError(); });
  }
  scheduler_.wakeIfNeeded();
}

void SoftNic::setPortUp(bool up, bool silent) {
  if (port_.up() == up) return;
  port_.setUp(up);
  if (!silent) raisePortEvent(up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
}

void SoftNic::changeGid(const SoftGid& gid) {
  port_.changeGid(gid);
  raisePortEvent(IBV_EVENT_GID_CHANGE);  // For the removal of the old GID.
  raisePortEvent(IBV_EVENT_GID_CHANGE);  // For the addition of the new one.
}

std::size_t SoftNic::overrunCqs() {
  std::size_t count = 0;
  for (SoftCq* cq : cqs_) {
    if (cq->inError() || cq->context().deviceFailed()) continue;
    cq->overrun();
    ++count;
  }
  finishCall();
  return count;
}

void SoftNic::setFailed(bool failed) {
  failed_ = failed;
  if (!failed) return;
  for (SoftContext* context : contexts_) context->markDeviceFailed();
  qps_.forEach([](SoftQp& qp) { qp.enterErrorState(); });
  finishCall();
}

void SoftNic::runScheduler() {
  const DeviceState::LockGuard guard(state_);
  scheduler_.run(state_.now());
  finishCall();
}

void SoftNic::raisePortEvent(ibv_event_type type) {
  for (SoftContext* context : contexts_) {
    context->raiseEvent({.element = {.port_num = kPortNum}, .event_type = type});
  }
}

}  // namespace moonquake::soft
