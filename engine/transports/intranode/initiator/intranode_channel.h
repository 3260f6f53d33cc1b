#pragma once

#include <memory>
#include <set>

#include "engine/transports/common/peer_channel.h"
#include "engine/transports/intranode/initiator/local_peer.h"

namespace moonquake::nearby {

/// A lane to a peer on this host. It gets the grant that each job needs, and deals with those that
/// have lapsed. A derived class copies. Belongs to the network executor.
class NearbyLane : public Lane {
 public:
  NearbyLane(const Runtime& runtime, Peer& peer, TransportType type);

  /// A derived class that overrides this calls it too.
  void onSessionClosed() override;
  void onConnectionClosed(const ConnectionClosed&) override {}
  void onRegionRevoked(std::uint64_t) override {}

 protected:
  /// Makes the grant for a loan. `file` is the descriptor that came with it, if one did.
  virtual Status open(Grant::Basis basis, const os::Descriptor& file,
                      std::shared_ptr<const Grant>& grant) = 0;
  /// Loads some of `next()`, which the grant covers, and copies it between the grant's `begin` and
  /// `end`. If either refuses, it retires the carrier. False means that it takes no more for now,
  /// and will see to it that the lane advances again.
  virtual bool move(const std::shared_ptr<const Grant>& grant) = 0;

  void pump() final;

 private:
  /// False if no more can be done on this turn.
  bool serve(const Slice& slice, const std::shared_ptr<const Tie>& tie);
  void borrow(std::uint64_t region, const std::shared_ptr<const Tie>& tie);
  Status accept(Grant::Basis basis, bool with_descriptor);

  Neighbour& neighbour_;
  std::set<std::uint64_t> asked_;
  Lifetime lifetime_;
};

}  // namespace moonquake::nearby
