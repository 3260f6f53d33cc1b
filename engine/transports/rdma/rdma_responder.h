#pragma once

#include "engine/control/server_session.h"
#include "engine/transports/rdma/queue_pair.h"

namespace moonquake::rdma {

/// The target's end of an RDMA connection. The device does all its work.
class Responder final : public InboundConnection, private QpUser {
 public:
  Responder(Nic& nic, Visitor& visitor, std::uint64_t id) : visitor_(visitor), id_(id), qp_(nic) {}

  Status connect(const QpAddress& initiator) {
    Status status = qp_.create(*this, 1, IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE);
    return status.ok() ? qp_.receiveFrom(initiator) : status;
  }
  const QpAddress& address() const { return qp_.address(); }

  RetryStop stop() override { return qp_.close(); }
  TransportType transport() const override { return RDMA; }
  bool mayTouch(std::uint64_t region) const override { return visitor_.granted(region); }

 private:
  void onCompletion(const ibv_wc&) override {}  // It posts nothing.
  void onNicFault(const std::string& why) override {
    visitor_.close({.connection = id_, .faulty = true, .why = why});
  }

  Visitor& visitor_;
  const std::uint64_t id_;
  QueuePair qp_;
};

}  // namespace moonquake::rdma
