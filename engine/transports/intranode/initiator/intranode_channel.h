#pragma once

#include <memory>
#include <set>

#include "engine/transports/common/peer_channel.h"
#include "engine/transports/intranode/initiator/local_peer.h"

namespace moonquake::intranode {

/// The base class of the channels to a peer on this host. It imports the region that each attempt
/// needs, and handles regions that have become invalid. A derived class makes the copies. Belongs
/// to the network executor.
class IntranodeChannel : public PeerChannel {
 public:
  IntranodeChannel(const EngineRuntime& runtime, Peer& peer, TransportType type);

  /// A copy within one host is never too slow to wait for, so its rate is not measured.
  PathForecast forecast(TimePoint /*now*/) const override { return {.down = down_}; }
  /// An override must also call this.
  void onSessionClosed() override;
  void onConnectionClosed(const ConnectionClosedNotice&) override {}
  void onRegionRevoked(std::uint64_t) override {}

 protected:
  /// Creates the transport's ImportedRegion from the owner's reply. `file` is the descriptor that
  /// came with the reply, if any.
  virtual Status makeImportedRegion(ImportedRegion::Params params, const FileDescriptor& file,
                                    std::shared_ptr<const ImportedRegion>& imported) = 0;
  /// Takes some of `nextSlice()`, which the region covers, and copies it between the region's
  /// `beginCopy` and `endCopy`. If either returns false, it calls `closeAndRequeue`. Returns false
  /// if it takes no more slices for now; it must then make sure that the channel advances again.
  virtual bool copyNextSlice(const std::shared_ptr<const ImportedRegion>& imported) = 0;

  void driveConnections() final;

 private:
  /// Returns false if no more can be done on this turn.
  bool processSlice(const Slice& slice, const std::shared_ptr<const PeerAttachment>& attachment);
  void requestImport(std::uint64_t region, const std::shared_ptr<const PeerAttachment>& attachment);
  Status finishImport(ImportedRegion::Params params, bool with_descriptor);

  LocalPeer& local_peer_;
  TaskFailure down_;
  std::set<std::uint64_t> pending_imports_;
  LifetimeGuard lifetime_;
};

}  // namespace moonquake::intranode
