#pragma once

#include <memory>

#include "engine/control/peer.h"
#include "engine/transports/intranode/initiator/imported_region.h"
#include "engine/util/backoff.h"

namespace moonquake::nearby {

/// What the same-host transports share of one peer: whether it is on this host, and the session's
/// tie to it. Belongs to the network executor.
class Neighbour final : public PeerLink {
 public:
  /// The peer's, made if need be.
  static Neighbour& of(const Runtime& runtime, Peer& peer);
  Neighbour(const Runtime& runtime, Peer& peer);

  /// Settles `PeerRef::nearby`, from the door in a description that the session has just brought.
  /// It takes shared memory off the regions that this process would not be able to map.
  void meet(Description& seen);

  /// Null until it is made, which this sets about; the peer's links are then told of a change.
  /// There must be a session.
  std::shared_ptr<const Tie> tie();
  /// Why the last try to make one failed, if it did. It keeps trying.
  const Status& trouble() const { return trouble_; }
  Grants& grants() { return *grants_; }

 private:
  void tryDoor(const DoorAddress& door);
  Status attach();
  Status mapPages(Tie& tie);
  void onAttachFailed(const Status& why);
  /// Unmapping much memory is slow, so it is left to the memory executor.
  void drop(Grants::Table grants);

  bool hasWaitingWork() const override { return false; }
  void onPeerChanged() override {}
  void onFencesConfirmed() override {}
  void onSessionClosed() override;
  void failWaiting(const Failure&) override {}
  void onConnectionClosed(const ConnectionClosed&) override {}
  void onRegionRevoked(std::uint64_t region) override { drop(grants_->take(region)); }

  const Runtime& runtime_;
  Peer& peer_;
  const std::shared_ptr<Grants> grants_ = std::make_shared<Grants>();
  DoorAddress door_;
  std::shared_ptr<Tie> tie_;
  bool attached_ = false;  ///< Until then `tie_`, if there is one, awaits the owner's answer.
  bool has_proc_ = false;  ///< Whether the last tie could open the owner's files.
  Status trouble_;
  Backoff spacing_;
  std::unique_ptr<Timer> retry_timer_;
  Lifetime lifetime_;
};

}  // namespace moonquake::nearby
