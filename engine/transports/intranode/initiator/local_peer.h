#pragma once

#include <memory>

#include "engine/control/control_path.h"
#include "engine/control/peer.h"
#include "engine/transports/intranode/initiator/imported_region.h"
#include "engine/util/backoff.h"

namespace moonquake::intranode {

/// The state that the same-host transports share for one peer: whether it is on this host, the
/// session's attachment to it, and the imported regions. Belongs to the network executor.
///
/// As a ControlPath it carries nothing, but shows that a suspended peer still has the session.
class LocalPeer final : public PeerTransportState, private ControlPath {
 public:
  /// Returns the peer's LocalPeer, and creates it if necessary.
  static LocalPeer& of(const EngineRuntime& runtime, Peer& peer);
  LocalPeer(const EngineRuntime& runtime, Peer& peer);

  /// Takes a segment description that the session has just received, and sets `PeerRef::same_host`
  /// by connecting to the listener that it names. It also marks the regions that this process
  /// could not map, so that they are reached through the ring.
  void onDescription(SegmentDescription& description);

  /// Connects to the peer's Unix socket, and fills in the request with which the session claims
  /// that connection.
  Status connect(AttachRequest& request, os::Socket& socket);

  /// Returns null until the peer is attached, and starts attaching if necessary. The peer's
  /// channels are notified when that ends. There must be a session.
  std::shared_ptr<const PeerAttachment> attachment();
  /// Returns why the last try to attach failed, if it did. Attaching is retried with backoff.
  const Status& attachError() const { return attach_error_; }
  ImportTable& imports() { return *imports_; }

 private:
  void tryAttach(const FdListenerAddress& address);
  Status attach();
  Status mapPages(PeerAttachment& attachment);
  void onAttachFailed(const Status& why);
  /// Unmapping much memory is slow, so this leaves it to the memory executor.
  void releaseImports(ImportTable::RegionMap imports);

  bool hasWaitingWork() const override { return false; }
  void onPeerChanged() override {}
  void onFenceConfirmed() override {}
  void onSessionClosed() override;
  void failWaiting(const TaskFailure&) override {}
  void onConnectionClosed(const ConnectionClosedNotice&) override {}
  void onRegionRevoked(std::uint64_t region) override { releaseImports(imports_->take(region)); }

  std::size_t maxChunkBytes() const override { return 0; }
  void sendChunk(std::string_view) override {}
  void probe() override;

  const EngineRuntime& runtime_;
  Peer& peer_;
  const std::shared_ptr<ImportTable> imports_ = std::make_shared<ImportTable>();
  FdListenerAddress listener_address_;
  std::shared_ptr<PeerAttachment> attachment_;
  /// While this is false, a non-null `attachment_` is waiting for the owner's reply.
  bool attached_ = false;
  /// Whether the last attachment could open the owner's files through /proc.
  bool has_proc_ = false;
  Status attach_error_;
  Backoff retry_backoff_;
  std::unique_ptr<Timer> retry_timer_;
  LifetimeGuard lifetime_;
};

}  // namespace moonquake::intranode
