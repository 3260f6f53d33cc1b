#pragma once

#include <memory>

#include "engine/transports/rdma/endpoint.h"
#include "engine/transports/rdma/endpoint_cache.h"
#include "engine/util/backoff.h"

namespace moonquake::rdma {

/// A path from one local NIC to one of the peer's, and how far it is trusted. After a fault it
/// rests, and then passes a probe on a new endpoint before it carries data again. Belongs to the
/// network executor.
class Rail final : public EndpointCache::Tenant, private Endpoint::Owner {
 public:
  /// No method may destroy a rail.
  class Owner {
   public:
    virtual ~Owner() = default;
    virtual void onPeerNics(const PeerNics& nics) = 0;
    virtual std::uint32_t otherPeers() const = 0;
    /// Whether work waits, and no rail is up.
    virtual bool starving() const = 0;
    /// Whether some other rail would finish this one's work far sooner.
    virtual bool outpaced(const Rail& rail) const = 0;
    /// As `Endpoint::Owner::overtaken`.
    virtual bool overtaken(const Rail& rail) = 0;
    virtual void onRailFault(const Rail& rail, const Failure& failure, bool had_work) = 0;
  };

  /// A spare rail tries another of the peer's NICs after each fault. A crossing joins two NICs
  /// that lie near a task's buffers, and that no main rail joins.
  enum class Kind : std::uint8_t { kMain, kSpare, kCrossing };

  /// What the lane has for its rails.
  enum class Demand : std::uint8_t { kNone, kWork, kStarving };

  Rail(Lane& lane, Rail::Owner& owner, EndpointCache& cache, Nic& nic, std::uint32_t remote_nic,
       Kind kind);
  ~Rail() override { cache_.remove(*this); }

  Kind kind() const { return kind_; }
  const Nic& nic() const { return nic_; }
  /// Modulo the peer's number of NICs.
  std::uint32_t remoteNic() const { return plan_.remote_nic; }
  /// Null while it has none.
  Endpoint* endpoint() const { return endpoint_.get(); }
  bool up() const { return endpoint_ && endpoint_->ready(); }
  /// Whether it has failed, and not been up since.
  bool resting() const { return resting_; }
  /// Whether it has failed too often in a row for work to wait for it.
  bool down() const;

  /// Connects if that is due, or else arranges for the lane to advance when it is.
  void tend(Demand demand);
  void endRest() { rested_at_ = {}; }
  /// Whether it is on its way up, and has not failed lately.
  bool promising() const { return endpoint_ && !up() && !resting_; }
  /// For a spare that leads to a NIC which is of no use.
  void tryNextRemoteNic();
  /// Holds nothing against the path.
  void close(const std::string& why);
  void onFault(const Fault& fault) override;

 private:
  bool starving() const override { return owner_.starving(); }
  bool idle() const override;
  TimePoint readySince() const override { return up() ? ready_since_ : TimePoint::max(); }
  bool overdue(TimePoint now) const override;
  bool suspect() const override { return resting_; }
  void moveIn(bool contested) override;
  void throwOut() override;
  void stay() override { lane_.advanceSoon(); }
  void moveOut() override { close("its place in the cache is needed"); }

  void onPeerNics(const PeerNics& nics) override { owner_.onPeerNics(nics); }
  bool overtaken() override { return owner_.overtaken(*this); }
  void onReady() override;
  void onSliceLanded() override;
  TimePoint nextAttempt(Demand demand) const;

  Lane& lane_;
  Rail::Owner& owner_;
  EndpointCache& cache_;
  Nic& nic_;
  const Kind kind_;
  Endpoint::Plan plan_;
  int strikes_ = 0;  ///< Since it last carried data.
  int slow_slices_ = 0;
  bool resting_ = false;
  Share counted_up_{nic_.runtime().reporter.counters().nic(nic_.index()).rails_up, 0};
  Share counted_down_{nic_.runtime().reporter.counters().nic(nic_.index()).rails_down, 0};
  Backoff rest_;
  Backoff time_to_connect_;  ///< While others wait for its place in the cache.
  TimePoint attempted_at_{};
  TimePoint ready_since_{};
  TimePoint failed_at_{};
  TimePoint rested_at_{};
  TimePoint next_search_at_{};
  TimePoint ask_cache_at_{};
  std::unique_ptr<Timer> timer_;
  std::unique_ptr<Endpoint> endpoint_;
};

}  // namespace moonquake::rdma
