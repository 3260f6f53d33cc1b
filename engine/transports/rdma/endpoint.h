#pragma once

#include <array>
#include <deque>
#include <memory>

#include "engine/transports/common/path_health.h"
#include "engine/transports/common/peer_channel.h"
#include "engine/transports/rdma/flush_tracker.h"
#include "engine/transports/rdma/queue_pair.h"

namespace moonquake::rdma {

/// The error that ended an endpoint.
struct EndpointError {
  std::string why;
  int completion_status = 0;
  bool timed_out = false;
  /// The attempt whose work request had the error completion, if one had.
  const Attempt* attempt = nullptr;
};

/// The initiator's end of an RDMA connection. It owns one RC QP, does the handshake, posts work
/// requests and probes, and tells its rail's PathHealth what became of them. Its first error ends
/// it. Belongs to the network executor.
class Endpoint final : public DataConnection, private QpEventHandler {
 public:
  /// Receives the endpoint's events. Its rail implements this.
  class Delegate {
   public:
    virtual ~Delegate() = default;
    virtual void onPeerNicInfo(const PeerNicInfo& nics) = 0;
    virtual void onReady() = 0;
    /// `attempt` is null unless a slice has finished.
    virtual void onProgress(const Attempt* attempt) = 0;
    /// The QP has been silent for its soft timeout. Returns whether another rail has overtaken it.
    virtual bool onOverdue() = 0;
    /// This must destroy the endpoint.
    virtual void onError(const EndpointError& error) = 0;
  };

  struct Options {
    std::uint32_t remote_nic = 0;
    /// Whether a probe must succeed before the endpoint carries data.
    bool probe_first = false;
    std::uint32_t other_peers = 0;  ///< How many other peers this engine has.
    bool carries_control = false;   ///< See `QueuePair::carryControl`.
    /// It is held until the endpoint is gone, its handshake has been answered or its session has
    /// ended, and no worker is still connecting its QP.
    std::shared_ptr<void> token;
  };

  /// `health` must outlive the endpoint.
  Endpoint(PeerChannel& channel, Nic& device, PathHealth& health, Delegate& delegate,
           const Options& options);
  ~Endpoint() override;

  void connect();
  /// This may call `Delegate::onError`.
  void postPending();

  PendingStop stop() override {
    return qp_.close([token = options_.token] {});
  }

  bool ready() const { return state_ == State::kReady; }
  /// Returns how many other peers the two ends had at the handshake.
  std::uint32_t otherSenders() const { return other_senders_; }
  /// Schedules a probe if the endpoint is idle, to measure the path as it is now.
  void requestProbe();

  /// Returns whether it can take another slice now. If it lacks only CQ credit, the channel
  /// advances when there is some.
  bool canAcceptSlice();
  /// Returns the most bytes to append at once, given that `canAcceptSlice` is true. They are posted
  /// as a chain of work requests, of which only the last is signalled.
  std::uint64_t maxChainBytes() const;
  /// Returns the most extents of that slice to append at once, along with at most `bytes`.
  std::size_t maxChainExtents(const Slice& slice, std::uint64_t bytes) const;
  /// Builds the work requests for the slice that was just taken, which has at most that many
  /// extents. `postPending` posts them.
  void appendSlice(const Slice& slice, std::size_t max_extents, std::uint32_t lkey,
                   std::uint32_t rkey, TimePoint now);

 private:
  enum class State : std::uint8_t { kHandshaking, kProbing, kReady };

  /// What one signalled work request's completion means.
  struct Chain {
    PathHealth::Work work;
    std::uint32_t wr_count = 0;
    std::uint64_t slice = 0;     ///< The slice that it carries, or 0.
    std::uint64_t finishes = 0;  ///< The last slice that it finishes, or 0.
    bool flushes = false;
  };

  void onCreated(const Status& status);
  void onHandshake(const Status& status, const ConnectRequest::Reply& reply);
  void onConnected(const Status& status);
  std::uint64_t maxChainLength() const;
  /// Returns how many work requests beyond one for each extent so many bytes of the slice may need.
  std::uint64_t extraWorkRequests(const Slice& slice, std::uint64_t bytes) const;
  void postProbe();
  void appendFlush();
  /// Builds a chain of one work request, and reserves its credit.
  void appendSingle(ibv_wr_opcode opcode, const ibv_sge& local, std::uint64_t remote,
                    std::uint32_t rkey);
  void post();
  CompletionQueue::CreditClass creditClass() const {
    if (state_ == State::kProbing) return CompletionQueue::kProbe;
    return in_flight.empty() ? CompletionQueue::kIdleQp : CompletionQueue::kBusyQp;
  }
  std::uint32_t freeSlots() const { return send_queue_depth_ - qp_.reservedCredits(); }
  void retryOnCredit();
  void onCompletion(const ibv_wc& wc) override;
  void onErrorCompletion(ibv_wc_status status);
  void onNicError(const std::string& why) override { delegate_.onError({why}); }

  TimePoint now() const { return channel_.runtime().env.now(); }
  void armWatchdog(TimePoint due);
  void checkWatchdog();

  PeerChannel& channel_;
  Nic& device_;
  PathHealth& health_;
  Delegate& delegate_;
  const Options options_;
  const std::uint32_t slice_bytes_;
  const std::uint32_t send_queue_depth_;
  State state_ = State::kHandshaking;
  QueuePair qp_;
  ProbeTarget probe_target_;
  std::uint32_t max_reads_ = 1;
  std::uint32_t other_senders_ = 0;

  WorkRequestList pending_;
  std::deque<Chain> chains_;
  FlushTracker flushes_;
  // Slices are numbered from 1. These are the last to be appended, and the last to finish.
  std::uint64_t appended_ = 0;
  std::uint64_t finished_ = 0;
  std::array<bool, 3> waiting_for_credit_{};  ///< One flag for each credit class.
  bool probe_requested_ = false;
  bool probe_in_flight_ = false;

  TimePoint watchdog_due_ = TimePoint::max();
  std::unique_ptr<Timer> watchdog_timer_;
  LifetimeGuard lifetime_;
};

}  // namespace moonquake::rdma
