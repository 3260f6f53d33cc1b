#pragma once

#include <memory>

#include "engine/transports/rdma/endpoint.h"
#include "engine/transports/rdma/endpoint_cache.h"
#include "engine/transports/rdma/rail_health.h"

namespace moonquake::rdma {

/// A path from one local NIC to one of the peer's NICs, and its health. After a failure it backs
/// off, and must then pass a probe on a new endpoint before it carries data again. Belongs to the
/// network executor.
class Rail final : public EndpointCache::Entry, private Endpoint::Delegate {
 public:
  /// The rail's view of its RdmaChannel. No method may destroy a rail.
  class Delegate {
   public:
    virtual ~Delegate() = default;
    virtual void onPeerNicInfo(const PeerNicInfo& nics) = 0;
    virtual std::uint32_t otherPeers() const = 0;
    /// Returns whether work is waiting that no rail can take.
    virtual bool peerStarved() const = 0;
    /// Returns whether another rail would finish this one's work much sooner.
    virtual bool isOutpaced(const Rail& rail) const = 0;
    /// See `Endpoint::Delegate::isOvertaken`.
    virtual bool isOvertaken(const Rail& rail) = 0;
    virtual void onRailFailure(const Rail& rail, const TaskFailure& failure, bool had_work) = 0;
  };

  /// Primary rails pair the NICs of the two ends in order. A backup rail tries another of the
  /// peer's NICs after each failure. A cross rail joins two NICs that are nearest to a task's
  /// buffers and that no primary rail joins.
  enum class Role : std::uint8_t { kPrimary, kBackup, kCross };

  /// How urgently the channel needs its rails: it has no work, it has queued work, or it has work
  /// that no rail can take.
  enum class ChannelBacklog : std::uint8_t { kNone, kQueued, kStarved };

  Rail(PeerChannel& channel, Rail::Delegate& delegate, EndpointCache& cache, Nic& nic,
       std::uint32_t remote_nic, Role role);
  ~Rail() override { cache_.remove(*this); }

  Role role() const { return role_; }
  bool isCross() const { return role_ == Role::kCross; }
  const Nic& nic() const { return nic_; }
  int localNic() const { return nic_.index(); }
  /// The peer takes this index modulo its number of NICs.
  std::uint32_t remoteNic() const { return options_.remote_nic; }
  /// Returns the index of the NIC that the peer chose. The rail must be up.
  std::uint32_t connectedRemoteNic() const { return endpoint_->remoteNic(); }
  /// Returns null while the rail has no endpoint.
  Endpoint* endpoint() const { return endpoint_.get(); }
  bool up() const { return endpoint_ && endpoint_->ready(); }
  bool failed() const { return health_.failed(); }
  bool down() const { return health_.down(); }

  /// Connects if its backoff has elapsed, or else sets a timer that advances the channel then.
  void maintain(ChannelBacklog demand);
  void cancelBackoff() { health_.cancelBackoff(); }
  /// Returns whether it is connecting or probing, and has not failed since it was last up.
  bool connecting() const { return endpoint_ && !up() && !failed(); }
  /// Moves a backup rail to the peer's next NIC, because the current one lacks a buffer.
  void tryNextRemoteNic();
  /// Closes the endpoint. This does not count as a failure of the path.
  void close(const std::string& why);
  void onError(const EndpointError& error) override;

 private:
  bool peerStarved() const override { return delegate_.peerStarved(); }
  bool idle() const override;
  TimePoint readySince() const override { return up() ? health_.readySince() : TimePoint::max(); }
  bool connectTimedOut(TimePoint now) const override { return health_.connectTimedOut(now); }
  bool recentlyFailed() const override { return failed(); }
  void onSlotGranted(bool contended) override;
  void evictOnConnectTimeout() override;
  void onEvictionCanceled() override { channel_.scheduleAdvance(); }
  void evict() override { close("evicted from the endpoint cache"); }

  void onPeerNicInfo(const PeerNicInfo& nics) override { delegate_.onPeerNicInfo(nics); }
  bool isOvertaken() override { return delegate_.isOvertaken(*this); }
  void onReady() override;
  void onSliceCompleted() override;

  PeerChannel& channel_;
  Rail::Delegate& delegate_;
  EndpointCache& cache_;
  Nic& nic_;
  const Role role_;
  Endpoint::Options options_;
  RailHealth health_;
  GaugeContribution up_gauge_{nic_.runtime().reporter.counters().nic(nic_.index()).rails_up, 0};
  GaugeContribution down_gauge_{nic_.runtime().reporter.counters().nic(nic_.index()).rails_down, 0};
  TimePoint next_slot_request_at_{};
  std::unique_ptr<Timer> timer_;
  std::unique_ptr<Endpoint> endpoint_;
};

}  // namespace moonquake::rdma
