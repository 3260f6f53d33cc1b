#include "engine/transports/rdma/queue_pair.h"

#include <algorithm>

namespace moonquake::rdma {
namespace {

constexpr std::uint32_t kPsnMask = (1 << 24) - 1;
constexpr int kMaxReadsAtOnce = 16;
constexpr std::uint8_t kHopLimit = 64;
// Required, though we post no sends that need a receive.
constexpr std::uint8_t kRnrTimerCode = 12;
constexpr std::uint8_t kRetryCount = 6;  // On Soft-RoCE, 7 means for ever.

/// The least code whose wait, 4.096 us times two to its power, is at least this long.
std::uint8_t ackTimeoutCode(Duration wait) {
  std::uint8_t code = 1;
  while (code < 31 && Duration(std::int64_t{4096} << code) < wait) ++code;
  return code;
}

}  // namespace

RetryStop QueuePair::close() {
  if (!qp_) return nullptr;
  nic_.detach(tag_);
  endProbe();
  return nic_.reaper().add(
      tag_, {std::move(qp_), answers_peer_ ? std::nullopt : std::optional(unfinished_),
             [&cq = nic_.cq(), room = reserved_] { cq.releaseWhenDrained(room); }});
}

Status QueuePair::create(QpUser& user, std::uint32_t depth, int remote_access) {
  if (Status status = nic_.createQp(user, depth, qp_, port_, tag_); !status.ok()) return status;

  std::ranges::copy(port_.gid.raw, address_.gid.begin());
  address_.lid = port_.lid;
  address_.qp_number = qp_->qp_num;
  // Devices reuse QP numbers, so only the sequence number keeps out a predecessor's packets.
  address_.first_psn = nic_.runtime().env.random() & kPsnMask;
  address_.mtu = port_.mtu;
  address_.reads_served = std::min(kMaxReadsAtOnce, nic_.limits().max_qp_rd_atom);

  counted_.set(1);
  answers_peer_ = remote_access != 0;
  ibv_qp_attr attr{};
  attr.qp_state = IBV_QPS_INIT;
  attr.port_num = nic_.runtime().settings.rdma.port;
  attr.pkey_index = nic_.runtime().settings.rdma.pkey_index;
  attr.qp_access_flags = remote_access;
  return modify(attr, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

Status QueuePair::receiveFrom(const QpAddress& remote) {
  if (remote.mtu < IBV_MTU_256 || remote.mtu > IBV_MTU_4096) {
    return Status::InvalidArgument("the peer's MTU is not one that verbs defines");
  }
  ibv_qp_attr attr{};
  attr.qp_state = IBV_QPS_RTR;
  attr.path_mtu = static_cast<ibv_mtu>(std::min(address_.mtu, remote.mtu));
  attr.dest_qp_num = remote.qp_number;
  attr.rq_psn = remote.first_psn;
  attr.max_dest_rd_atomic = address_.reads_served;
  attr.min_rnr_timer = kRnrTimerCode;
  attr.ah_attr.port_num = nic_.runtime().settings.rdma.port;
  attr.ah_attr.dlid = remote.lid;
  attr.ah_attr.sl = nic_.runtime().settings.rdma.service_level;
  if (port_.routed) {
    attr.ah_attr.is_global = 1;
    std::ranges::copy(remote.gid, attr.ah_attr.grh.dgid.raw);
    attr.ah_attr.grh.sgid_index = port_.gid_index;
    attr.ah_attr.grh.hop_limit = kHopLimit;
    attr.ah_attr.grh.traffic_class = nic_.runtime().settings.rdma.traffic_class;
  }
  return modify(attr, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
}

Status QueuePair::sendTo(const QpAddress& remote, Duration patience) {
  if (Status status = receiveFrom(remote); !status.ok()) return status;
  ibv_qp_attr attr{};
  attr.qp_state = IBV_QPS_RTS;
  attr.sq_psn = address_.first_psn;
  // Short enough that a lost packet is sent again before the watchdog gives up.
  attr.timeout = ackTimeoutCode(patience / 4);
  attr.retry_cnt = kRetryCount;
  attr.max_rd_atomic = std::min<int>(remote.reads_served, nic_.limits().max_qp_init_rd_atom);
  return modify(attr, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                          IBV_QP_MAX_QP_RD_ATOMIC);
}

Status QueuePair::modify(ibv_qp_attr attr, int mask) {
  const auto call = [&] { return nic_.verbs().modifyQp(qp_.get(), &attr, mask | IBV_QP_STATE); };
  const bool resolves = (mask & IBV_QP_AV) != 0 && port_.routed;
  const int error = resolves ? nic_.absentees().resolve(attr.ah_attr.grh.dgid, call) : call();
  return error == 0 ? Status() : verbsError("modify_qp", error);
}

void QueuePair::endProbe() {
  if (std::exchange(probing_, false)) nic_.cq().countProbes(-1);
}

void QueuePair::reserve(std::uint32_t count, bool probe) {
  probing_ = probe;
  if (probe) nic_.cq().countProbes(1);
  nic_.cq().reserve(count);
  reserved_ += count;
}

Status QueuePair::post(std::span<ibv_send_wr> work) {
  for (ibv_send_wr& request : work) {
    request.wr_id = tag_;
    if ((request.send_flags & IBV_SEND_SIGNALED) != 0) ++unfinished_;
    request.next = &request == &work.back() ? nullptr : &request + 1;
  }
  ibv_send_wr* refused = nullptr;
  const int error = nic_.verbs().postSend(qp_.get(), work.data(), &refused);
  return error == 0 ? Status() : verbsError("post_send", error);
}

void QueuePair::completed(std::uint32_t count) {
  endProbe();
  --unfinished_;
  reserved_ -= count;
  nic_.cq().release(count);
}

}  // namespace moonquake::rdma
