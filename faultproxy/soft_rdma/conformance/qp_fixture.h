// For tests: one end of a connection, on any `Verbs`.
#pragma once

#include <moonquake/verbs.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

#include "faultproxy/soft_rdma/conformance/enum_names.h"

namespace moonquake::soft::testing {

inline constexpr int kAllAccess =
    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;

struct Settings {
  std::size_t buffer_bytes = 64 << 10;
  int cq_entries = 256;
  std::uint32_t send_depth = 64;
  bool signal_all = false;
  unsigned qp_access = kAllAccess;
  ibv_mtu mtu = IBV_MTU_1024;
  std::uint32_t psn = 0xfffffd;  ///< So that a transfer of a few packets wraps round.
  std::uint8_t timeout = 18;
  std::uint8_t retries = 3;
  std::uint8_t rnr_retries = 0;
  std::uint8_t rnr_timer = 1;
  std::uint8_t reads = 4;
};

/// For the steps that set a case up, whose failure leaves nothing to test.
inline void must(int error, const std::string& step) {
  if (error != 0) throw std::runtime_error(step + " failed: " + errorName(error));
}

template <typename Object>
Object* must(Object* object, const std::string& step) {
  must(object == nullptr ? errno : 0, step);
  return object;
}

/// The attributes that entering a state requires.
inline int maskFor(ibv_qp_state state) {
  if (state == IBV_QPS_INIT) {
    return IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
  }
  if (state == IBV_QPS_RTR) {
    return IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  }
  if (state == IBV_QPS_RTS) {
    return IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
           IBV_QP_MAX_QP_RD_ATOMIC;
  }
  return IBV_QP_STATE;
}

/// A work request that owns its list of buffers.
struct Work {
  ibv_send_wr wr{};
  std::vector<ibv_sge> sges;
};

class End {
 public:
  End(Verbs& device_verbs, const std::string& device, const Settings& wanted)
      : verbs(device_verbs), settings(wanted), buffer(wanted.buffer_bytes + 4096) {
    context = must(verbs.openDevice(device), "openDevice");
    pd = must(verbs.allocPd(context), "allocPd");
    mr = must(verbs.regMr(pd, buffer.data(), settings.buffer_bytes, kAllAccess), "regMr");
    send_cq = must(verbs.createCq(context, settings.cq_entries), "createCq");
    recv_cq = must(verbs.createCq(context, settings.cq_entries), "createCq");
    findAddress();
    createQp();
  }

  ~End() {
    destroyQp();
    deregister();
    for (ibv_mr* extra : extra_mrs_) verbs.deregMr(extra);
    for (ibv_pd* extra : extra_pds_) verbs.deallocPd(extra);
    verbs.destroyCq(send_cq);
    verbs.destroyCq(recv_cq);
    verbs.deallocPd(pd);
    verbs.closeDevice(context);
  }

  End(const End&) = delete;
  End& operator=(const End&) = delete;

  /// Takes the first RoCE v2 entry that is an IPv4 address.
  void findAddress() {
    for (int index = 0; index < 16; ++index) {
      if (verbs.queryGid(context, 1, index, &address) != 0) continue;
      if (address.gid_type == IBV_GID_TYPE_ROCE_V2 && address.gid.raw[11] == 0xff &&
          address.gid.raw[0] == 0) {
        return;
      }
    }
    must(ENODATA, "finding a GID");
  }

  void createQp() {
    ibv_qp_init_attr init{.send_cq = send_cq,
                          .recv_cq = recv_cq,
                          .cap = {settings.send_depth, 7, 3, 3, 64},
                          .qp_type = IBV_QPT_RC,
                          .sq_sig_all = settings.signal_all};
    qp = must(verbs.createQp(pd, &init), "createQp");
  }

  void destroyQp() {
    if (qp != nullptr) verbs.destroyQp(qp);
    qp = nullptr;
  }

  void deregister() {
    if (mr != nullptr) verbs.deregMr(mr);
    mr = nullptr;
  }

  /// Another region over the same buffer.
  ibv_mr* registerAgain(int access, bool in_another_pd = false) {
    if (in_another_pd) extra_pds_.push_back(must(verbs.allocPd(context), "allocPd"));
    ibv_pd* domain = in_another_pd ? extra_pds_.back() : pd;
    return extra_mrs_.emplace_back(
        must(verbs.regMr(domain, buffer.data(), settings.buffer_bytes, access), "regMr"));
  }

  ibv_qp_attr attributesFor(ibv_qp_state target) const {
    ibv_qp_attr attr{.qp_state = target,
                     .path_mtu = settings.mtu,
                     .rq_psn = settings.psn,
                     .sq_psn = settings.psn,
                     .dest_qp_num = peer->qp == nullptr ? 0 : peer->qp->qp_num,
                     .qp_access_flags = settings.qp_access,
                     .max_rd_atomic = settings.reads,
                     .max_dest_rd_atomic = settings.reads,
                     .min_rnr_timer = settings.rnr_timer,
                     .port_num = 1,
                     .timeout = settings.timeout,
                     .retry_cnt = settings.retries,
                     .rnr_retry = settings.rnr_retries};
    attr.ah_attr = {.grh = {.dgid = peer->address.gid,
                            .sgid_index = static_cast<std::uint8_t>(address.gid_index),
                            .hop_limit = 64},
                    .is_global = 1,
                    .port_num = 1};
    return attr;
  }

  int tryMove(ibv_qp_state target) {
    ibv_qp_attr attr = attributesFor(target);
    return verbs.modifyQp(qp, &attr, maskFor(target));
  }

  void move(ibv_qp_state target) { must(tryMove(target), "modifyQp to " + nameOf(target)); }

  /// Up through the states that lie between.
  void climbTo(ibv_qp_state target) {
    for (const ibv_qp_state step : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QPS_ERR}) {
      if (step > state() && step <= target) move(step);
    }
  }

  void restartIn(ibv_qp_state target) {
    move(IBV_QPS_RESET);
    climbTo(target);
  }

  ibv_qp_state state() const {
    ibv_qp_attr attr{};
    ibv_qp_init_attr init{};
    must(verbs.queryQp(qp, &attr, IBV_QP_STATE, &init), "queryQp");
    return attr.qp_state;
  }

  std::uint64_t addressOf(std::size_t offset) const {
    return reinterpret_cast<std::uintptr_t>(buffer.data()) + offset;
  }

  ibv_sge piece(std::size_t offset, std::uint32_t length) const {
    return {addressOf(offset), length, mr->lkey};
  }

  /// Signalled, between the same offsets of this buffer and the peer's.
  Work work(ibv_wr_opcode opcode, std::uint32_t length, std::uint64_t id = 1,
            std::size_t offset = 0) const {
    Work made{{.wr_id = id, .opcode = opcode, .send_flags = IBV_SEND_SIGNALED},
              {piece(offset, length)}};
    made.wr.imm_data = 0x1234;
    made.wr.wr.rdma = {peer->addressOf(offset), peer->mr->rkey};
    return made;
  }

  /// As one list. Says what was refused, or nothing.
  std::string tryPost(std::vector<Work> list) {
    for (Work& item : list) {
      item.wr.sg_list = item.sges.data();
      item.wr.num_sge = static_cast<int>(item.sges.size());
      item.wr.next = &item == &list.back() ? nullptr : &(&item + 1)->wr;
    }
    ibv_send_wr* refused = nullptr;
    const int error = verbs.postSend(qp, &list.front().wr, &refused);
    if (error == 0) return "";
    return errorName(error) + "@" + (refused == nullptr ? "null" : std::to_string(refused->wr_id));
  }

  void post(std::vector<Work> list) {
    const std::string refusal = tryPost(std::move(list));
    if (!refusal.empty()) throw std::runtime_error("postSend failed: " + refusal);
  }

  int tryReceive(std::uint64_t id, std::vector<ibv_sge> sges) {
    ibv_recv_wr wr{id, nullptr, sges.data(), static_cast<int>(sges.size())};
    ibv_recv_wr* refused = nullptr;
    return verbs.postRecv(qp, &wr, &refused);
  }

  void receive(std::uint64_t id, std::uint32_t length = 8192) {
    must(tryReceive(id, {piece(0, length)}), "postRecv");
  }

  std::string takeEvents() {
    std::string events;
    for (ibv_async_event event; verbs.getAsyncEvent(context, &event) == 0;) {
      append(events, nameOf(event.event_type));
    }
    return events;
  }

  /// No byte of the pattern is zero, and it does not repeat at any packet's length.
  void fill() {
    for (std::size_t i = 0; i < buffer.size(); ++i) buffer[i] = 1 + i % 251;
  }

  Verbs& verbs;
  Settings settings;
  std::vector<std::uint8_t> buffer;  ///< A page longer than its region.
  End* peer = nullptr;
  ibv_gid_entry address{};
  ibv_context* context = nullptr;
  ibv_pd* pd = nullptr;
  ibv_mr* mr = nullptr;
  ibv_cq* send_cq = nullptr;
  ibv_cq* recv_cq = nullptr;
  ibv_qp* qp = nullptr;

 private:
  std::vector<ibv_mr*> extra_mrs_;
  std::vector<ibv_pd*> extra_pds_;
};

}  // namespace moonquake::soft::testing
