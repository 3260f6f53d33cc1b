#pragma once

#include "engine/control/server_session.h"
#include "engine/transports/rdma/queue_pair.h"

namespace moonquake::rdma {

/// The target's end of an RDMA connection. It only holds the QP, since the NIC serves the reads and
/// writes.
class RdmaResponder final : public InboundConnection, private QpEventHandler {
 public:
  RdmaResponder(Nic& nic, ServerSession& session, std::uint64_t id)
      : session_(session), id_(id), qp_(nic) {}

  Status connect(const QpAddress& initiator) {
    Status status = qp_.create(*this, 1, IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE);
    return status.ok() ? qp_.modifyToRtr(initiator) : status;
  }
  const QpAddress& address() const { return qp_.address(); }

  StopRetrier stop() override { return qp_.close(); }
  TransportType transport() const override { return RDMA; }
  bool mayAccess(std::uint64_t region) const override { return session_.hasKeysFor(region); }

 private:
  void onCompletion(const ibv_wc&) override {}  // A responder posts no work requests.
  void onNicError(const std::string& why) override {
    session_.closeConnection({.connection = id_, .path_error = true, .why = why});
  }

  ServerSession& session_;
  const std::uint64_t id_;
  QueuePair qp_;
};

}  // namespace moonquake::rdma
