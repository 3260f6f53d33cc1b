#pragma once

#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <string>

#include "engine/control/peer.h"
#include "engine/control/stuck_connections.h"
#include "engine/transports/common/slice_queue.h"
#include "engine/util/deferred_work.h"

namespace moonquake {

/// The initiator's end of a data connection, as far as the promises are concerned.
class Carrier {
 public:
  explicit Carrier(std::uint64_t connection_id) : id(connection_id) {}
  virtual ~Carrier() = default;
  /// Just before it is destroyed. Null if the local buffers of its slices are not touched after
  /// that.
  virtual RetryStop stop() { return nullptr; }

  const std::uint64_t id;
  int nic = -1;
  bool known_to_target = false;
  std::deque<Slice> in_flight;  ///< Oldest first.
};

/// One transport's work for one peer. This half keeps the promises: it decides what may be sent,
/// and what becomes of a connection's slices when it closes. A derived class moves the bytes.
/// Belongs to the network executor.
class Lane : public PeerLink {
 public:
  Lane(const Runtime& runtime, Peer& peer, TransportType type);

  const Runtime& runtime() const { return runtime_; }
  Peer& peer() const { return peer_; }
  TransportType type() const { return type_; }
  void emit(EventType event, int nic = -1, std::string_view detail = {}) const;

  /// Neither sends anything; `advance` does.
  void add(const std::shared_ptr<Job>& job);
  void doom(Job& job, const Failure& cause);
  void advance();
  void advanceSoon() { advance_.schedule(); }

  /// Advances soon, with what was postponed.
  void resumePostponed();

  // These three cannot end a job that has a slice on a stuck connection. It ends when that stops.

  /// Afterwards nothing here touches that local buffer.
  void withdraw(std::uint64_t region);
  /// Afterwards the jobs that pass the test have ended.
  void recall(const std::function<bool(const Job&)>& test, const Failure& cause);
  /// Afterwards every job has ended.
  void abandon(const Failure& cause);

  /// For a slice that has left its carrier, and is in its destination.
  virtual void land(Slice slice) { slice.job->sliceLanded(slice.length); }
  /// For a slice that has left its carrier, and that the target will apply no more of.
  void requeue(Slice slice) { queue_.giveBack(std::move(slice)); }
  /// Closes a connection, owes the target a fence if need be, and queues its slices again.
  void retire(std::unique_ptr<Carrier> carrier, const std::string& why);

  bool hasWaitingWork() const final { return !queue_.empty(); }
  void onPeerChanged() final;
  void onFencesConfirmed() final { advanceSoon(); }
  void failWaiting(const Failure& failure) final;

 protected:
  using CarrierTest = std::function<bool(const Carrier&)>;

  /// Tends the connections and, if the peer allows, fills them. There is a session.
  virtual void pump() = 0;
  /// Retires the connections that pass the test, and holds nothing against their paths.
  virtual void closeIf(const CarrierTest& test, const std::string& why) = 0;
  virtual void onAdded(const Job&) {}

  /// The next slice, if the peer allows any to be sent.
  const Slice* next() { return peer_.maySend() ? queue_.front() : nullptr; }
  std::size_t waitingPieces() const { return queue_.size(); }
  /// Moves up to `max_bytes` of `next()` onto the carrier.
  const Slice& load(Carrier& carrier, std::uint64_t max_bytes);
  /// For a `next()` that cannot be sent now, though others can. It comes up again shortly.
  void postpone();
  void doomWaitingFor(std::uint64_t remote_region, const Failure& cause);

  /// While the path is down, jobs that have somewhere else to go fail with `cause`.
  void setPathDown(const Failure& cause);
  void setPathUp();

 private:
  void judge(Job& job);
  void closeCarriersOf(const std::function<bool(const Job&)>& test, const Failure& cause);
  void requeue(std::deque<Slice> slices);
  /// So that their jobs neither end nor are sent again while the device may use their buffers.
  void holdUntilStopped(std::deque<Slice> slices, RetryStop retry);

  const Runtime& runtime_;
  Peer& peer_;
  const TransportType type_;
  SliceQueue queue_;
  std::list<std::deque<Slice>> held_;  ///< For each stuck connection.
  Failure path_down_;
  bool review_due_ = false;
  bool drain_timer_armed_ = false;
  std::unique_ptr<Timer> drain_timer_;
  bool postpone_timer_armed_ = false;
  std::unique_ptr<Timer> postpone_timer_;
  Deferred advance_;
  Lifetime held_lifetime_;
};

}  // namespace moonquake
