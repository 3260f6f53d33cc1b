#pragma once

#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <string>

#include "engine/control/peer.h"
#include "engine/transports/common/attempt_mover.h"
#include "engine/transports/common/path_forecast.h"
#include "engine/transports/common/slice_queue.h"
#include "engine/transports/common/unreachable_gpus.h"
#include "engine/util/deferred_work.h"
#include "engine/util/pending_stop.h"

namespace moonquake {

/// The initiator's end of a data connection, as PeerChannel sees it: its id and its slices in
/// flight. Each transport derives from it.
class DataConnection {
 public:
  explicit DataConnection(std::uint64_t connection_id) : id(connection_id) {}
  virtual ~DataConnection() = default;
  /// The channel calls this just before it destroys the connection. The local buffers of its slices
  /// are no longer touched once the result has stopped.
  virtual PendingStop stop() { return {}; }

  const std::uint64_t id;
  int nic = -1;
  /// Whether the target has state for this connection, and so must be told when it closes.
  bool known_to_target = false;
  std::deque<Slice> in_flight;  ///< The oldest slice is first.
};

/// What a channel needs from its transport in order to pass work on.
class ChannelDirectory {
 public:
  virtual ~ChannelDirectory() = default;
  /// Returns that transport's channel to the peer, or null unless it is built in and installed.
  virtual PeerChannel* channel(Peer& peer, TransportType transport) = 0;
  /// Returns this transport's staging channel to the peer, or null if it cannot stage.
  virtual PeerChannel* stagingChannel(Peer& peer) = 0;
  /// Makes the engine poll the batch, so that a task which moves does not wait for its user.
  virtual void driveBatch(BatchID batch) = 0;
};

/// One transport's queue of work and data connections to one peer. This base class keeps the
/// engine's promises: it decides what may be sent, and what happens to a connection's slices when
/// it closes. A derived class moves the bytes. Belongs to the network executor.
class PeerChannel : public PeerTransportState {
 public:
  PeerChannel(const EngineRuntime& runtime, Peer& peer, TransportType type);

  const EngineRuntime& runtime() const { return runtime_; }
  Peer& peer() const { return peer_; }
  TransportType type() const { return type_; }
  void emit(EventType event, int nic = -1, std::string_view detail = {}) const;

  /// A channel with no directory keeps all its work.
  void setDirectory(ChannelDirectory& directory) { directory_ = &directory; }

  /// Says how soon this path would finish more work. It is read after every `advance`, so a channel
  /// whose path has changed needs only to advance.
  virtual PathForecast forecast(TimePoint now) const = 0;

  /// None of `add`, `failAttempt` and `abort` sends anything.
  void add(const std::shared_ptr<Attempt>& attempt) { add(Slice{attempt, 0, attempt->length()}); }
  /// The attempt's slices in flight may finish, for as long as the `termination` promise allows.
  void failAttempt(Attempt& attempt, const TaskFailure& cause);
  /// Fails an attempt that the core has stopped. If it has missed its deadline, that counts against
  /// the path.
  void abort(Attempt& attempt, const TaskFailure& cause);
  /// Reports that no NIC can reach the attempt's GPU memory at those ends. The rest of the attempt,
  /// and later ones on those GPUs, go through the staging channel. If the ends are not GPU memory,
  /// the attempt fails with `cause`. It invalidates the result of `nextSlice`.
  void stageInstead(Attempt& attempt, GpuEnds ends, const TaskFailure& cause);
  const UnreachableGpus& unreachableGpus() const { return unreachable_gpus_; }
  /// Closes the connections that hold a slice of a matching attempt, as `abandonIf` does.
  void abandonConnectionsUsedBy(const std::function<bool(const Attempt&)>& predicate,
                                const std::string& why);
  /// Makes progress: drops queued attempts that can no longer be sent, and then sends what it can,
  /// or asks for a session if there is none.
  void advance();
  void scheduleAdvance() { advance_.schedule(); }

  /// Puts the postponed slices back in the queue, and schedules an `advance`.
  void resumePostponed();

  /// Fails the attempts that use that local buffer, and lets their slices drain. Whatever may still
  /// touch the buffer on return is in ClosingConnections.
  void withdraw(std::uint64_t region);
  /// Fails the attempts that match, and closes the connections that carry them. They have ended
  /// once the result has stopped.
  PendingStop failIf(const std::function<bool(const Attempt&)>& predicate,
                     const TaskFailure& cause);
  /// Fails every attempt and closes every connection. Each attempt ends when its connections stop.
  void failAll(const TaskFailure& cause);

  /// Takes a slice that has left its connection and whose bytes have reached their destination.
  virtual void completeSlice(Slice slice) { slice.complete(); }
  /// Queues a slice again. It must have left its connection, and the target must apply no more of
  /// it.
  void requeue(Slice slice) { queue_.requeue(std::move(slice)); }
  /// Closes a connection, requests a fence from the target if writes were in flight, and queues the
  /// connection's slices again when it has stopped.
  void closeAndRequeue(std::unique_ptr<DataConnection> connection, const std::string& why);

  bool hasWaitingWork() const final { return !queue_.empty() || queue_.hasHeld(); }
  void onPeerChanged() final;
  void onFenceConfirmed() final;
  void failWaiting(const TaskFailure& failure) final;

 protected:
  using ConnectionPredicate = std::function<bool(const DataConnection&)>;

  /// Opens and maintains the connections and, if the peer allows it, sends queued slices on them.
  /// It is called only while there is a session.
  virtual void driveConnections() = 0;
  /// Closes the connections that match and queues their slices again. This does not count as a
  /// failure of their paths.
  virtual void closeIf(const ConnectionPredicate& predicate, const std::string& why) = 0;
  /// Closes the connections that match, which have held a slice for longer than its task could
  /// wait. If their paths are silent, that is a failure of those paths.
  virtual void abandonIf(const ConnectionPredicate& predicate, const std::string& why) {
    closeIf(predicate, why);
  }
  virtual void onAdded(const Attempt&) {}
  virtual void onDeadlineMissed(const Attempt&) {}

  /// Returns the next queued slice whose range awaits no fence. It is null if there is none, or if
  /// there is no session.
  const Slice* nextSlice();
  std::size_t queuedCount() const { return queue_.size(); }
  /// Moves the leading bytes of `nextSlice()`, within both limits, into the connection's slices in
  /// flight.
  const Slice& takeSlice(DataConnection& connection, std::uint64_t max_bytes,
                         std::size_t max_extents = 1);
  /// Sets `nextSlice()` aside because it cannot be sent now, though others can. It returns to the
  /// queue after a short delay.
  void postpone();
  bool hasPostponedWork() const { return queue_.hasPostponed(); }
  void failQueuedFor(std::uint64_t remote_region, const TaskFailure& cause);
  /// Fails the attempts on a region that the peer has revoked, and acknowledges that when their
  /// slices have drained.
  void releaseRemoteRegion(std::uint64_t region);

  /// Returns whether the attempt's task could go to another transport that is not down.
  bool canFailOver(const Attempt& attempt) const {
    return peer_.ref()->anyPathUp(attempt.route.fallbacks);
  }
  /// Returns whether another transport has work that would move here if this path worked. The
  /// channel should then connect, and recover from failures, as if it had that work.
  bool wanted(TimePoint now) const { return mover_.wanted(now); }

 private:
  friend class AttemptMover;

  struct ClosingConnection {
    std::deque<Slice> slices;
    PendingStop stop;
  };

  /// Calls `fail` for the attempts that match, wherever their slices are. The result stops when
  /// none of those is on an open connection.
  PendingStop drainIf(const std::function<bool(const Attempt&)>& predicate,
                      const std::function<void(Attempt&)>& fail);
  void add(Slice slice);
  /// Returns the front of the queue, after passing on the slices there that must be staged.
  const Slice* frontUnstaged();
  PeerChannel* sibling(TransportType transport) const {
    return directory_ == nullptr ? nullptr : directory_->channel(peer_, transport);
  }
  /// Visits the slices in flight, including those on closing connections, and then the queue.
  void forEachSlice(const std::function<void(const Slice&, bool in_flight)>& visit);
  bool anyInFlight();
  bool idle() { return !hasWaitingWork() && !anyInFlight(); }
  void armDrainTimer(TimePoint due);
  void closeUndrained();
  void failIfUnsendable(Attempt& attempt);
  void closeConnectionsUsedBy(const std::function<bool(const Attempt&)>& predicate,
                              const TaskFailure& cause);
  void requeue(std::deque<Slice> slices);
  /// Keeps the slices of a closed connection, so that their attempts neither end nor are sent again
  /// while the device may still use their buffers.
  void holdUntilStopped(std::deque<Slice> slices, const PendingStop& stop);

  const EngineRuntime& runtime_;
  Peer& peer_;
  const TransportType type_;
  SliceQueue queue_;
  std::list<ClosingConnection> closing_;
  ChannelDirectory* directory_ = nullptr;
  AttemptMover mover_{*this, runtime_.network};
  UnreachableGpus unreachable_gpus_{runtime_.settings.control_timeout};
  bool recheck_queue_ = false;
  TimePoint drain_due_ = TimePoint::max();
  std::unique_ptr<Timer> drain_timer_;
  bool postpone_timer_armed_ = false;
  std::unique_ptr<Timer> postpone_timer_;
  DeferredWork advance_;
  LifetimeGuard closing_lifetime_;
};

}  // namespace moonquake
