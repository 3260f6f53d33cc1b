#pragma once

#include <memory>

#include "engine/transports/rdma/endpoint.h"
#include "engine/transports/rdma/endpoint_cache.h"
#include "engine/transports/rdma/nic_pairing.h"
#include "engine/util/backoff.h"

namespace moonquake::rdma {

/// A path from one local NIC to one of the peer's NICs, which one QP at a time serves. After a
/// failure it backs off, and must then pass a probe on a new endpoint before it carries data again.
/// With `qps_per_rail`, a pair of NICs has several, because each QP takes its own way through the
/// network. Belongs to the network executor.
class Rail final : public EndpointCache::Entry, private Endpoint::Delegate {
 public:
  /// The rail's view of its RdmaChannel. No method may destroy a rail.
  class Delegate {
   public:
    virtual ~Delegate() = default;
    virtual void onPeerNicInfo(const PeerNicInfo& nics) = 0;
    virtual std::uint32_t otherPeers() const = 0;
    virtual std::uint32_t otherPeersOfEitherEnd() const = 0;
    /// Returns whether the channel could do without this rail.
    virtual bool hasSeveralRails() const = 0;
    virtual bool anyRailUp() const = 0;
    virtual bool mayGiveUp() const = 0;
    /// Returns whether work is waiting that no rail can take.
    virtual bool peerStarved() const = 0;
    /// Returns the latency beyond which a rail is too slow for the channel's tasks.
    virtual Duration neededLatency() const = 0;
    /// Returns whether another rail has completed newer work while this one was silent. If none
    /// has, the idle rails are probed.
    virtual bool isOvertaken(const Rail& rail) = 0;
    /// The rail's `state` has changed, or it is due to connect.
    virtual void onRailChanged() = 0;
    virtual void onRailFailure(const Rail& rail, const TaskFailure& failure, bool had_work) = 0;
    /// The error completion blames one of the attempt's buffers, and not the path.
    virtual void onBufferError(const Rail& rail, const Attempt& attempt, bool at_peer,
                               const TaskFailure& failure) = 0;
    virtual void onBuffersReached(const Rail& rail, const Attempt& attempt) = 0;
  };

  /// Only one rail of each pair of NICs is `counted` in the metrics, and carries control messages.
  Rail(PeerChannel& channel, Rail::Delegate& delegate, EndpointCache& cache, Nic& nic,
       std::uint32_t remote_nic, bool counted);
  ~Rail() override { cache_.remove(*this); }

  const Nic& nic() const { return nic_; }
  NicPair pair() const { return {static_cast<std::uint32_t>(nic_.index()), remote_nic_}; }
  const PathHealth& health() const { return health_; }
  /// Returns null while the rail has no endpoint.
  Endpoint* endpoint() const { return endpoint_.get(); }
  bool up() const { return endpoint_ && endpoint_->ready(); }
  PairState state() const;

  /// Connects if its backoff has elapsed, or else sets a timer. `needed` says that work is waiting
  /// which no rail can take.
  void maintain(bool needed);
  /// A failed rail counts as down only while it is wanted, since it is not retried otherwise.
  void setWanted(bool wanted) { down_gauge_.set(counted_ && wanted && health_.failed() ? 1 : 0); }
  void cancelBackoff() { health_.cancelBackoff(); }
  /// Call this when `neededLatency` has changed.
  void updateSlow();

  bool canAcceptSlice() { return !evicting() && endpoint_->canAcceptSlice(); }
  /// The rail was too slow to be given work, so only a probe can show that it has recovered.
  void onPassedOver(TimePoint now);

  /// Closes the endpoint. This counts as a failure of the path only if it was already overdue.
  void close(const std::string& why);
  void onError(const EndpointError& error) override;

 private:
  bool peerStarved() const override { return delegate_.peerStarved(); }
  bool idle() const override;
  TimePoint readySince() const override { return up() ? health_.readySince() : TimePoint::max(); }
  bool connectTimedOut(TimePoint now) const override;
  bool recentlyFailed() const override { return health_.failed(); }
  void onSlotGranted(bool contended) override;
  void evictOnConnectTimeout() override;
  void onEvictionCanceled() override { channel_.scheduleAdvance(); }
  void evict() override { close("evicted from the endpoint cache"); }

  void onPeerNicInfo(const PeerNicInfo& nics) override { delegate_.onPeerNicInfo(nics); }
  void onReady() override;
  void onProgress(const Attempt* attempt) override;
  bool onOverdue() override;

  TimePoint now() const { return channel_.runtime().env.now(); }
  TimePoint slowToConnectAt() const;
  /// Adds one to `unfinished_connects_` until the result is released.
  std::shared_ptr<void> countConnect();
  void closeEndpoint(const std::string& why);
  void setOverdue(bool overdue);
  void onTimer();

  PeerChannel& channel_;
  Rail::Delegate& delegate_;
  EndpointCache& cache_;
  Nic& nic_;
  const std::uint32_t remote_nic_;
  const bool counted_;
  PathHealth health_;
  bool overdue_ = false;
  bool slow_ = false;
  int unfinished_connects_ = 0;
  Backoff probe_backoff_;
  TimePoint probed_at_{};
  GaugeContribution up_gauge_{nic_.runtime().reporter.counters().nic(nic_.index()).rails_up, 0};
  GaugeContribution down_gauge_{nic_.runtime().reporter.counters().nic(nic_.index()).rails_down, 0};
  TimePoint next_slot_request_at_{};
  std::unique_ptr<Timer> timer_;
  std::unique_ptr<Endpoint> endpoint_;
  LifetimeGuard lifetime_;
};

}  // namespace moonquake::rdma
