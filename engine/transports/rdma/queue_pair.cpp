#include "engine/transports/rdma/queue_pair.h"

#include <algorithm>
#include <utility>

namespace moonquake::rdma {
namespace {

constexpr std::uint32_t kPsnMask = (1 << 24) - 1;
constexpr int kMaxOutstandingReads = 16;
constexpr std::uint8_t kHopLimit = 64;
// Verbs requires this attribute, although credits keep a SEND from finding no receive.
constexpr std::uint8_t kRnrTimerCode = 12;
constexpr std::uint8_t kRetryCount = 6;  // On Soft-RoCE, 7 means infinite retries.

/// Returns the smallest code whose ACK timeout, 4.096 us * 2^code, is at least `timeout`.
std::uint8_t ackTimeoutCode(Duration timeout) {
  std::uint8_t code = 1;
  while (code < 31 && Duration(std::int64_t{4096} << code) < timeout) ++code;
  return code;
}

Status modify(const Nic& nic, ibv_qp* qp, ibv_qp_attr attr, int mask) {
  const int error = nic.verbs().modifyQp(qp, &attr, mask | IBV_QP_STATE);
  return error == 0 ? Status() : verbsError("modify_qp", error);
}

Status modifyToInit(const Nic& nic, ibv_qp* qp, const PortAddress& port, int remote_access) {
  ibv_qp_attr attr{};
  attr.qp_state = IBV_QPS_INIT;
  attr.port_num = nic.port();
  attr.pkey_index = port.pkey_index;
  attr.qp_access_flags = remote_access;
  return modify(nic, qp, attr, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

Status modifyToRtr(const Nic& nic, ibv_qp* qp, const PortAddress& port, const QpAddress& local,
                   const QpAddress& remote) {
  if (remote.mtu < IBV_MTU_256 || remote.mtu > IBV_MTU_4096) {
    return Status::InvalidArgument("the peer's MTU is not one that verbs defines");
  }
  ibv_qp_attr attr{};
  attr.qp_state = IBV_QPS_RTR;
  attr.path_mtu = static_cast<ibv_mtu>(std::min(local.mtu, remote.mtu));
  attr.dest_qp_num = remote.qp_number;
  attr.rq_psn = remote.first_psn;
  attr.max_dest_rd_atomic = local.responder_resources;
  attr.min_rnr_timer = kRnrTimerCode;
  attr.ah_attr.port_num = nic.port();
  attr.ah_attr.dlid = remote.lid;
  attr.ah_attr.sl = nic.runtime().settings.rdma.service_level;
  if (port.needs_grh) {
    attr.ah_attr.is_global = 1;
    std::ranges::copy(remote.gid, attr.ah_attr.grh.dgid.raw);
    attr.ah_attr.grh.sgid_index = port.gid_index;
    attr.ah_attr.grh.hop_limit = kHopLimit;
    attr.ah_attr.grh.traffic_class = nic.runtime().settings.rdma.traffic_class;
  }
  return modify(nic, qp, attr,
                IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                    IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
}

Status modifyToRts(const Nic& nic, ibv_qp* qp, const QpAddress& local, const QpAddress& remote,
                   Duration ack_timeout) {
  ibv_qp_attr attr{};
  attr.qp_state = IBV_QPS_RTS;
  attr.sq_psn = local.first_psn;
  attr.timeout = ackTimeoutCode(ack_timeout);
  attr.retry_cnt = kRetryCount;
  attr.max_rd_atomic =
      std::min<int>(remote.responder_resources, nic.deviceAttr().max_qp_init_rd_atom);
  return modify(nic, qp, attr,
                IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                    IBV_QP_MAX_QP_RD_ATOMIC);
}

}  // namespace

PendingStop QueuePair::close() {
  if (!shared_) return {};
  nic_.detach(wr_id_);
  endProbe();
  lifetime_.invalidate();
  qp_gauge_.set(0);
  const std::shared_ptr<Shared> shared = std::exchange(shared_, nullptr);
  shared->closed = true;
  const std::unique_ptr<QpControlPath> control = std::move(control_);
  if (!in_call_ && !shared->qp) return {};
  Closure on_destroyed;
  if (control)
    on_destroyed = [&cq = nic_.cq(), slot = control->slot()] { cq.keepUntilDrained(slot); };
  PendingStop stop = nic_.reaper().add(
      wr_id_, {.qp = {shared, &shared->qp},
               .outstanding = is_responder_ ? std::nullopt : std::optional(outstanding_signaled_),
               .connected = connected_,
               .in_call = in_call_,
               .on_destroyed = std::move(on_destroyed)});
  if (reserved_credits_ > 0) {
    stop.whenStopped(
        [&cq = nic_.cq(), credits = reserved_credits_] { cq.releaseWhenDrained(credits); });
  }
  return stop;
}

PendingStop QueuePair::close(Closure done) {
  if (shared_ && in_call_) {
    shared_->after_last_call = std::move(done);
  } else {
    done();
  }
  return close();
}

void QueuePair::call(std::function<Status(Shared&)> work, PendingStop::Callback done) {
  in_call_ = true;
  nic_.runtime().workers.call(
      [shared = shared_, work = std::move(work)] {
        return shared->closed ? Status() : work(*shared);
      },
      [this, shared = shared_, &reaper = nic_.reaper(), wr_id = wr_id_,
       done = std::move(done)](const Status& status) {
        if (shared->after_last_call) std::exchange(shared->after_last_call, nullptr)();
        if (shared->closed) return reaper.onCallReturned(wr_id);
        in_call_ = false;
        done(status);
      });
}

void QueuePair::create(QpEventHandler& handler, std::uint32_t depth, int remote_access,
                       PendingStop::Callback done) {
  shared_ = std::make_shared<Shared>();
  wr_id_ = nic_.attach(handler);
  is_responder_ = remote_access != 0;
  if (control_stream_ != nullptr && nic_.usable() &&
      std::cmp_less_equal(std::max(depth + 1, ControlSlot::kReceives),
                          nic_.deviceAttr().max_qp_wr)) {
    if (auto slot = nic_.device().controlSlots().take())
      control_ = std::make_unique<QpControlPath>(nic_, handler, std::move(slot), !is_responder_);
  }
  const auto work = [&nic = nic_, depth = depth + (control_ ? 1 : 0),
                     receives = control_ ? ControlSlot::kReceives : 0,
                     remote_access](Shared& shared) {
    // The address is queried again, because a GID can come back at another index with no event.
    const PortQueryResult query = nic.queryAddress();
    if (!query.status.ok()) return query.status;
    shared.port = query.port;
    if (Status status = nic.createQp(depth, receives, shared.qp); !status.ok()) return status;
    return modifyToInit(nic, shared.qp.get(), shared.port, remote_access);
  };
  nic_.prepareCq(lifetime_.guard([this, work, done = std::move(done)](const Status& prepared) {
    if (!prepared.ok())
      return nic_.runtime().network.post(lifetime_.guard([=] { done(prepared); }));
    call(work, [this, done](const Status& status) { done(status.ok() ? onCreated() : status); });
  }));
}

Status QueuePair::onCreated() {
  const PortAddress& port = shared_->port;
  nic_.onQpCreated(wr_id_, shared_->qp.get(), port);
  qp_gauge_.set(1);
  std::ranges::copy(port.gid.raw, address_.gid.begin());
  address_.lid = port.lid;
  address_.qp_number = shared_->qp->qp_num;
  // Devices reuse QP numbers, so only a random PSN keeps out the packets of an earlier QP.
  address_.first_psn = nic_.runtime().env.random() & kPsnMask;
  address_.mtu = port.mtu;
  address_.responder_resources = std::min(kMaxOutstandingReads, nic_.deviceAttr().max_qp_rd_atom);
  if (!control_) return {};
  address_.control_bytes = static_cast<std::uint16_t>(control_->slot()->buffer_bytes);
  return control_->postReceives(shared_->qp.get());
}

void QueuePair::connect(const QpAddress& remote, Duration ack_timeout, PendingStop::Callback done) {
  if (control_) control_->setAddresses(address_, remote);
  call(
      [&nic = nic_, local = address_, remote, ack_timeout](Shared& shared) {
        const Status status = modifyToRtr(nic, shared.qp.get(), shared.port, local, remote);
        return status.ok() ? modifyToRts(nic, shared.qp.get(), local, remote, ack_timeout) : status;
      },
      [this, done = std::move(done)](const Status& status) {
        connected_ = status.ok();
        if (connected_ && control_) control_->start(*control_stream_);
        done(status);
      });
}

void QueuePair::endProbe() {
  if (std::exchange(probing_, false)) nic_.cq().adjustProbeCount(-1);
}

void QueuePair::reserve(std::uint32_t count, bool is_probe) {
  probing_ = is_probe;
  if (is_probe) nic_.cq().adjustProbeCount(1);
  nic_.cq().reserve(count);
  reserved_credits_ += count;
}

Status QueuePair::post(WorkRequestList& wrs) {
  outstanding_signaled_ += wrs.signaledCount();
  const int error = wrs.drain([this](ibv_send_wr* first) {
    ibv_send_wr* bad_wr = nullptr;
    return nic_.verbs().postSend(shared_->qp.get(), first, &bad_wr);
  });
  return error == 0 ? Status() : verbsError("post_send", error);
}

void QueuePair::onCompleted(std::uint32_t count) {
  endProbe();
  --outstanding_signaled_;
  reserved_credits_ -= count;
  nic_.cq().release(count);
}

}  // namespace moonquake::rdma
