#include "engine/transports/intranode/initiator/intranode_channel.h"

#include "engine/platform/os/unix_socket.h"

namespace moonquake::intranode {
namespace {

// The kernel limits the number of descriptors in flight on Unix sockets.
constexpr std::size_t kMaxPendingImports = 32;

}  // namespace

IntranodeChannel::IntranodeChannel(const EngineRuntime& runtime, Peer& peer, TransportType type)
    : PeerChannel(runtime, peer, type), local_peer_(LocalPeer::of(runtime, peer)) {}

void IntranodeChannel::onSessionClosed() {
  pending_imports_.clear();
  down_ = {};  // This session's errors say nothing about the next session's path.
  scheduleAdvance();
}

void IntranodeChannel::driveConnections() {
  if (!hasWaitingWork() && !down_) return;
  const std::shared_ptr<const PeerAttachment> attachment = local_peer_.attachment();
  if (!attachment) {
    const Status& error = local_peer_.attachError();
    if (!error.ok()) down_ = {FailureReason::kUnreachable, error.message()};
    return;
  }
  down_ = {};
  for (const Slice* slice = nextSlice(); slice != nullptr && processSlice(*slice, attachment);)
    slice = nextSlice();
}

bool IntranodeChannel::processSlice(const Slice& slice,
                                    const std::shared_ptr<const PeerAttachment>& attachment) {
  const std::uint64_t region = slice.attempt->route.remote_region;
  const std::shared_ptr<const ImportedRegion> imported = local_peer_.imports().find(region, type());
  if (!imported) {
    requestImport(region, attachment);
    postpone();
    return true;
  }
  switch (imported->validity()) {
    case ImportedRegion::Validity::kSessionEnded:
      // The next session finds out whether the peer has died, restarted or fenced us.
      peer().reconnect("the peer has ended the session, or died");
      return false;
    case ImportedRegion::Validity::kWithdrawn:
      failQueuedFor(region, unregisteredByPeerFailure());
      return true;
    case ImportedRegion::Validity::kValid:
      break;
  }
  if (imported->covers(slice.attempt->opcode, slice.remote(), slice.front().length))
    return copyNextSlice(imported);
  failAttempt(*slice.attempt, {FailureReason::kDenied,
                               "the peer has not exported that range with that permission"});
  return true;
}

void IntranodeChannel::requestImport(std::uint64_t region,
                                     const std::shared_ptr<const PeerAttachment>& attachment) {
  if (pending_imports_.size() == kMaxPendingImports || !pending_imports_.insert(region).second)
    return;
  const auto on_reply = [this, region, attachment](Status status, ImportRequest::Reply reply) {
    pending_imports_.erase(region);
    if (status.ok() && !reply.found) {
      failQueuedFor(region, unregisteredByPeerFailure());
    } else if (status.ok()) {
      status = finishImport({attachment, region, std::move(reply.info)}, reply.with_descriptor);
    }
    if (!status.ok()) failQueuedFor(region, {FailureReason::kTransport, status.message()});
    resumePostponed();
  };
  peer().session().call(
      ImportRequest{attachment->connection, type(), region, attachment->owner_pid != 0}, lifetime_,
      on_reply);
}

Status IntranodeChannel::finishImport(ImportedRegion::Params params, bool with_descriptor) {
  FileDescriptor file;
  if (with_descriptor) {
    if (Status status = os::receiveDescriptor(params.attachment->socket.fd(), file, params.region);
        !status.ok())
      return status;
  }
  if (params.info.slot >= kSlotCount)
    return Status::InvalidArgument("the exported region names no slot");
  const std::uint64_t region = params.region;
  std::shared_ptr<const ImportedRegion> imported;
  Status status = makeImportedRegion(std::move(params), file, imported);
  if (status.ok()) local_peer_.imports().add(region, type(), std::move(imported));
  return status;
}

}  // namespace moonquake::intranode
