#pragma once

#include <memory>

#include "engine/rdma/endpoint.h"
#include "engine/util/backoff.h"

namespace moonquake::rdma {

/// A path from one local NIC to one of the peer's, and how far it is trusted. After a fault it
/// rests, and then passes a probe on a new endpoint before it carries data again. Belongs to the
/// network executor.
class Rail final : private Endpoint::Owner {
 public:
  /// Neither method may destroy a rail.
  class Owner {
   public:
    virtual ~Owner() = default;
    virtual void onPeerNicCount(std::uint32_t count) = 0;
    virtual void onRailFault(const Rail& rail, const Failure& failure, bool had_work) = 0;
  };

  /// A spare rail tries another of the peer's NICs after each fault.
  enum class Kind : std::uint8_t { kMain, kSpare };

  /// What the lane has for its rails.
  enum class Demand : std::uint8_t { kNone, kWork, kStarving };

  /// `place` is the NIC's place in the transport's list.
  Rail(Lane& lane, Rail::Owner& owner, Nic& nic, std::size_t place, std::uint32_t remote_nic,
       Kind kind);

  Kind kind() const { return kind_; }
  std::size_t place() const { return place_; }
  /// Null while it has none.
  Endpoint* endpoint() const { return endpoint_.get(); }
  bool up() const { return endpoint_ && endpoint_->ready(); }
  /// Whether it has failed too often in a row for work to wait for it.
  bool down() const;

  /// Connects if that is due, or else arranges for the lane to advance when it is.
  void tend(Demand demand);
  void endRest() { rested_at_ = {}; }
  /// Holds nothing against the path.
  void close(const std::string& why);
  void onFault(const Fault& fault) override;

 private:
  void onPeerNicCount(std::uint32_t count) override { owner_.onPeerNicCount(count); }
  void onReady() override;
  void onSliceLanded() override;
  TimePoint nextAttempt(Demand demand) const;

  Lane& lane_;
  Rail::Owner& owner_;
  Nic& nic_;
  const std::size_t place_;
  const Kind kind_;
  Endpoint::Plan plan_;
  int strikes_ = 0;  ///< Since it last carried data.
  bool resting_ = false;
  Share counted_up_{nic_.runtime().reporter.counters().nic(nic_.index()).rails_up, 0};
  Share counted_down_{nic_.runtime().reporter.counters().nic(nic_.index()).rails_down, 0};
  Backoff rest_;
  TimePoint attempted_at_{};
  TimePoint failed_at_{};
  TimePoint rested_at_{};
  std::unique_ptr<Timer> timer_;
  std::unique_ptr<Endpoint> endpoint_;
};

}  // namespace moonquake::rdma
