#pragma once

#include <algorithm>
#include <utility>

#include "engine/control/server_session.h"
#include "engine/transports/rdma/queue_pair.h"

namespace moonquake::rdma {

/// The target's end of an RDMA connection. It only holds the QP, since the NIC serves the reads and
/// writes.
class RdmaResponder final : public InboundConnection, private QpEventHandler {
 public:
  RdmaResponder(Nic& nic, ServerSession& session, std::uint64_t id)
      : nic_(nic), session_(session), id_(id), qp_(nic) {}

  /// Call this once the session owns the responder. `done` runs once, even if the connection is
  /// closed first. After an error the responder removes itself from the session.
  void connect(const QpAddress& initiator, PendingStop::Callback done) {
    on_connected_ = std::move(done);
    initiator_ = initiator;
    nic_.abandonedConnects().whenFew(initiator, lifetime_.guard([this] { makeQp(); }));
  }
  const QpAddress& address() const { return qp_.address(); }

  PendingStop stop() override {
    return on_connected_ ? refuse(Status::Unavailable("the connection was closed")) : qp_.close();
  }
  TransportType transport() const override { return RDMA; }
  // Until it has connected, the initiator has no address for it.
  bool honorsKeys() const override { return !on_connected_; }

 private:
  /// A control message may be sent while the initiator is still connecting its QP. So the retries
  /// last about `control_timeout` in all.
  Duration ackTimeout() const {
    const EngineSettings& settings = nic_.runtime().settings;
    return std::max(settings.rdma.watchdog, settings.control_timeout / 8);
  }
  void makeQp() {
    if (initiator_.control_bytes > 0) qp_.carryControl(session_.stream());
    qp_.create(*this, 1, IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
               [this](const Status& created) {
                 if (!created.ok()) return finishConnecting(created);
                 qp_.connect(initiator_, ackTimeout(),
                             [this](const Status& status) { finishConnecting(status); });
               });
  }
  void finishConnecting(const Status& status) {
    if (status.ok()) return std::exchange(on_connected_, nullptr)(status);
    refuse(status);
    session_.removeConnection(std::uint64_t{id_});
  }
  /// The answer waits for a verb that is still blocked. The initiator limits its unanswered
  /// handshakes, and thereby the workers and QPs that it ties up here.
  PendingStop refuse(const Status& why) {
    lifetime_.invalidate();
    nic_.abandonedConnects().add(initiator_);
    return qp_.close([&abandoned = nic_.abandonedConnects(), initiator = initiator_, why,
                      done = std::exchange(on_connected_, nullptr)] {
      done(why);
      abandoned.remove(initiator);
    });
  }
  void onCompletion(const ibv_wc&) override {}  // A responder posts no data.
  void onNicError(const std::string& why) override {
    if (on_connected_) return finishConnecting(Status::Unavailable(why));
    session_.closeConnection({.connection = id_, .path_error = true, .why = why});
  }

  Nic& nic_;
  ServerSession& session_;
  const std::uint64_t id_;
  QpAddress initiator_;
  QueuePair qp_;
  PendingStop::Callback on_connected_;  ///< It is set while the QP is being made.
  LifetimeGuard lifetime_;
};

}  // namespace moonquake::rdma
