#include "engine/transports/intranode/initiator/local_peer.h"

#include <bit>

#include "engine/platform/os/unix_socket.h"

namespace moonquake::intranode {

LocalPeer& LocalPeer::of(const EngineRuntime& runtime, Peer& peer) {
  std::unique_ptr<PeerTransportState>& state = peer.intranodeState();
  if (!state) state = std::make_unique<LocalPeer>(runtime, peer);
  return static_cast<LocalPeer&>(*state);
}

LocalPeer::LocalPeer(const EngineRuntime& runtime, Peer& peer)
    : runtime_(runtime),
      peer_(peer),
      retry_backoff_(std::chrono::milliseconds(4), std::chrono::seconds(1)),
      retry_timer_(runtime.network.makeTimer([this] {
        if (const Status status = attach(); !status.ok()) onAttachFailed(status);
      })) {
  peer.ref()->imports = imports_;
}

void LocalPeer::onDescription(SegmentDescription& description) {
  tryAttach(description.fd_listener);
  for (RegionInfo& region : description.regions) {
    if (region.needs_proc && !has_proc_) region.staged_transports |= maskOf(SHM);
    if (!runtime_.settings.shm_ring) region.transports &= ~(region.staged_transports & maskOf(SHM));
  }
}

// A peer is on this host only if the socket scope matches and its socket accepts us. The scope
// alone would confuse two clones of one virtual machine. The socket alone could be a proxy that an
// attacker on this host has set up to forward the ticket to the peer's host.
void LocalPeer::tryAttach(const FdListenerAddress& address) {
  if (attachment_ || !peer_.hasSession()) return;
  listener_address_ = address;
  const Status status = attach();
  peer_.ref()->same_host = status.ok();
  if (status.ok()) return retry_timer_->cancel();
  runtime_.reporter.log(LogLevel::kDebug,
                        "no memory is shared with " + peer_.name() + ": " + status.message());
}

std::shared_ptr<const PeerAttachment> LocalPeer::attachment() {
  if (!attachment_ && attach_error_.ok()) {
    if (const Status status = attach(); !status.ok()) onAttachFailed(status);
  }
  return attached_ ? attachment_ : nullptr;
}

Status LocalPeer::connect(AttachRequest& request, os::Socket& socket) {
  if (listener_address_.scope.empty() || listener_address_.scope != os::unixSocketScope()) {
    return Status::Unavailable("it is on another host, or in another network namespace");
  }
  request = {peer_.newConnectionId(),
             std::bit_cast<AttachTicket>(std::array{runtime_.env.random(), runtime_.env.random()})};
  return os::connectUnix(listener_address_.name, std::as_bytes(std::span(request.ticket)), socket);
}

Status LocalPeer::attach() {
  AttachRequest request;
  os::Socket socket;
  if (Status status = connect(request, socket); !status.ok()) return status;

  const pid_t owner_pid = os::peerPid(socket);
  FileDescriptor probe;
  has_proc_ = os::openSharedFile(owner_pid, listener_address_.proc_probe, false, probe).ok();
  attachment_ = std::make_shared<PeerAttachment>(PeerAttachment{
      peer_.identity(), request.connection, std::move(socket), has_proc_ ? owner_pid : 0});
  peer_.session().call(request, lifetime_, [this](Status result, EmptyMessage) {
    if (result.ok()) result = mapPages(*attachment_);
    if (!result.ok()) {
      peer_.closeConnection(std::exchange(attachment_, nullptr)->connection, UNSPEC);
      return onAttachFailed(result);
    }
    attached_ = true;
    peer_.session().stream().addPath(*this);
    attach_error_ = {};
    retry_backoff_.reset();
    peer_.notifyTransports();
  });
  return {};
}

Status LocalPeer::mapPages(PeerAttachment& attachment) {
  FileDescriptor file;
  Status status = os::receiveDescriptor(attachment.socket.fd(), file);
  if (status.ok())
    status = os::MemoryMapping::mapReceived(file, sizeof(ExportStatusPage), false,
                                            attachment.owner_page);
  if (status.ok()) status = os::receiveDescriptor(attachment.socket.fd(), file);
  if (status.ok())
    status = os::MemoryMapping::mapReceived(file, sizeof(InFlightCopiesPage), true,
                                            attachment.session_page);
  return status;
}

void LocalPeer::onAttachFailed(const Status& why) {
  retry_timer_->arm(runtime_.env.now() + retry_backoff_.delay());
  retry_backoff_.grow();
  if (std::exchange(attach_error_, why).ok()) peer_.notifyTransports();
}

void LocalPeer::probe() {
  if (attachment_->session_page.as<const InFlightCopiesPage>().admitted != 0 &&
      attachment_->owner_page.as<const ExportStatusPage>().ownerAlive()) {
    onPeerAlive();
  }
}

void LocalPeer::releaseImports(ImportTable::RegionMap imports) {
  if (!imports.empty()) runtime_.memory.post([released = std::move(imports)] {});
}

void LocalPeer::onSessionClosed() {
  releaseImports(imports_->takeAll());
  attachment_.reset();
  attached_ = false;
  attach_error_ = {};
  retry_timer_->cancel();
}

}  // namespace moonquake::intranode
