#pragma once

#include <array>
#include <map>
#include <memory>
#include <string>

#include "engine/control/client_session.h"
#include "engine/control/retried_calls.h"
#include "engine/control/target_clock_estimate.h"
#include "engine/control/task_route.h"
#include "engine/util/backoff.h"

namespace moonquake {

/// The state that one transport keeps for a peer: its queued work and its data connections. The
/// Peer owns it, and calls these methods when the session changes.
class PeerTransportState {
 public:
  virtual ~PeerTransportState() = default;

  virtual bool hasWaitingWork() const = 0;
  /// A session has opened, or the state of some transport's path has changed.
  virtual void onPeerChanged() = 0;
  /// Work that a fence held back may now be free to go.
  virtual void onFenceConfirmed() = 0;
  /// Must drop every data connection. They need no fence, since the next session's handshake is
  /// one.
  virtual void onSessionClosed() = 0;
  /// Fails the queued work. It is called only while there is no session.
  virtual void failWaiting(const TaskFailure& failure) = 0;
  virtual void onConnectionClosed(const ConnectionClosedNotice& notice) = 0;
  virtual void onRegionRevoked(std::uint64_t region) = 0;
  /// Handles any other notice. Returns false if it is malformed, or is not for this transport.
  virtual bool onNotice(const ControlFrame&) { return false; }
};

/// The part of NameResolver that a Peer uses. It exists only with a metadata store.
class NameService {
 public:
  virtual ~NameService() = default;
  /// Why this engine may not connect to peers under its name, or "" if it may.
  virtual const std::string& nameConflict() const = 0;
  /// Looks the name up again, because the peer no longer responds at its address. If the store has
  /// another address, the peer is moved to it.
  virtual void refreshAddress(const std::string& name) = 0;
};

/// The initiator's view of another engine. It keeps a session open while there is work,
/// reconnecting with backoff, and knows which ranges wait for a fence. Belongs to the network
/// executor.
class Peer final : private ClientSession::Delegate {
 public:
  /// `name_service` may be null.
  Peer(const EngineRuntime& runtime, std::string name, Address address, std::uint64_t& call_counter,
       NameService* name_service);

  const std::shared_ptr<PeerRef>& ref() const { return ref_; }
  const std::string& name() const { return ref_->name; }
  /// Whether nothing else holds its PeerRef, and it has no pending calls.
  bool unused() const { return ref_.use_count() == 1 && calls_.empty(); }

  void describe(TimePoint deadline, DescribeCallback done);
  void notify(const PeerIdentity& expected, Notification notification, TimePoint deadline,
              NotifyCallback done);
  void checksum(const PeerIdentity& expected, const ChecksumRequest& request, TimePoint deadline,
                ChecksumCallback done);
  /// Keeps the range history in its PeerRef up to date, in this session and all later ones.
  void watchRangeHistory();
  /// Reports that the peer closed a data connection without a notice, as an exiting process does.
  void onDataConnectionClosedByPeer();

  /// Sets the address for future connections. It is ignored while a session is open.
  void suggestAddress(const Address& address);
  /// Switches to the address that the store now has for this name. Any session with the old address
  /// is closed, since the engine there no longer holds the name.
  void moveTo(const Address& address);
  /// Connects, unless a session is already open or being opened.
  void ensureSession();
  /// Closes a session that is known to be useless, and connects again if there is work.
  void reconnect(const std::string& why);
  bool hasSession() const { return open_; }
  /// These three methods require an open session.
  ClientSession& session() { return *session_; }
  const PeerIdentity& identity() const { return identity_; }
  std::uint64_t token() const { return token_; }
  /// Our estimate of the clock at the other end of the session.
  TargetClockEstimate& clock() { return clock_; }
  /// The round trip of control calls, without the time that the target takes for a slow one. It is
  /// zero until the peer has first answered.
  Duration roundTrip() const { return open_ ? session_->roundTrip() : last_round_trip_; }

  /// Whether an abandoned write may still land in that range of the peer's memory. No transport may
  /// read or write the range until then.
  bool awaitsFence(const AddressRange& range) const;
  bool awaitsAnyFence() const { return !pending_fences_.empty(); }
  std::uint64_t newConnectionId() { return ++last_connection_id_; }
  /// Asks the target to close its end of a data connection that we have closed. `writes` are the
  /// remote ranges of the writes that were in flight on it. If there are any, this is a fence.
  void closeConnection(std::uint64_t id, TransportType transport, ConservativeRangeSet writes = {});

  std::unique_ptr<PeerTransportState>& transportState(TransportType transport) {
    return transport_states_.at(transport);
  }
  /// The slot for the staging channel that sends through that transport's `transportState`. It gets
  /// each event after that state does, and is destroyed before it.
  std::unique_ptr<PeerTransportState>& stagingState(TransportType transport) {
    return transport_states_.at(kTransportTypeCount + transport);
  }
  /// The slot for the state that the intranode transports share. It outlives their own states.
  std::unique_ptr<PeerTransportState>& intranodeState() { return intranode_state_; }
  void notifyTransports();
  /// Closes the session and fails all pending work.
  void shutDown();

 private:
  void connect();
  void requestRangeHistory();
  /// Decides whether to reconnect at once, after the session broke with `error`, to find out
  /// whether the peer's process has exited.
  bool shouldProbeForExit(int error);
  void onProcessGone();
  void onHelloReply(const Status& status, const HelloRequest::Reply& reply);
  bool onNotice(const ControlFrame& frame) override;
  void onSessionBroken(int error, const std::string& why) override;
  void closeSession(const std::string& why);
  void onRejected(const TaskFailure& failure, const SegmentDescription& redirect = {});
  bool nameLost() const {
    return name_service_ != nullptr && !name_service_->nameConflict().empty();
  }
  void onReconnectTimer();
  void reconnectIfNeeded();

  template <typename Visit>
  void forEachTransportState(Visit visit) {
    if (intranode_state_) visit(*intranode_state_);
    for (const auto& state : transport_states_) {
      if (state) visit(*state);
    }
  }

  const EngineRuntime& runtime_;
  NameService* const name_service_;
  const std::shared_ptr<PeerRef> ref_;
  std::unique_ptr<ClientSession> session_;
  bool open_ = false;
  bool watches_range_history_ = false;
  /// Set when the target closed the session cleanly, so that its range history is complete if it
  /// has exited. We reconnect at once, either to confirm the exit or to watch the history again.
  bool probing_exit_ = false;
  int exit_probes_ = 0;
  TimePoint exit_probe_window_start_{};
  PeerIdentity identity_;
  std::uint64_t token_ = 0;
  TargetClockEstimate clock_;
  Duration last_round_trip_{0};  ///< That of the last session.
  /// The ranges of the abandoned writes, by the connection whose fence is not yet confirmed.
  std::map<std::uint64_t, ConservativeRangeSet> pending_fences_;
  std::uint64_t last_connection_id_ = 0;
  Backoff connect_backoff_;
  TimePoint next_connect_{};
  std::unique_ptr<Timer> reconnect_timer_;
  RetriedCalls calls_;
  std::unique_ptr<PeerTransportState> intranode_state_;
  std::array<std::unique_ptr<PeerTransportState>, 2 * kTransportTypeCount> transport_states_;
  LifetimeGuard lifetime_;
};

}  // namespace moonquake
