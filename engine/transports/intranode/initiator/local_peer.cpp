#include "engine/transports/intranode/initiator/local_peer.h"

#include <bit>

#include "engine/platform/os/unix_socket.h"

namespace moonquake::nearby {

Neighbour& Neighbour::of(const Runtime& runtime, Peer& peer) {
  std::unique_ptr<PeerLink>& link = peer.neighbourLink();
  if (!link) link = std::make_unique<Neighbour>(runtime, peer);
  return static_cast<Neighbour&>(*link);
}

Neighbour::Neighbour(const Runtime& runtime, Peer& peer)
    : runtime_(runtime),
      peer_(peer),
      spacing_(std::chrono::milliseconds(4), std::chrono::seconds(1)),
      retry_timer_(runtime.network.makeTimer([this] {
        if (const Status status = attach(); !status.ok()) onAttachFailed(status);
      })) {
  peer.ref()->grants = grants_;
}

void Neighbour::meet(Description& seen) {
  tryDoor(seen.door);
  for (RegionInfo& region : seen.regions) {
    if (region.needs_proc && !has_proc_) region.transports &= ~maskOf(SHM);
  }
}

// The realm alone would take two clones of one virtual machine for the same. The socket alone could
// be a relay, set up by a stranger on this host to carry the ticket to the peer's.
void Neighbour::tryDoor(const DoorAddress& door) {
  if (tie_ || !peer_.hasSession()) return;
  door_ = door;
  const Status status = attach();
  peer_.ref()->nearby = status.ok();
  if (status.ok()) return retry_timer_->cancel();
  runtime_.reporter.log(LogLevel::kDebug,
                        "no memory is shared with " + peer_.name() + ": " + status.message());
}

std::shared_ptr<const Tie> Neighbour::tie() {
  if (!tie_ && trouble_.ok()) {
    if (const Status status = attach(); !status.ok()) onAttachFailed(status);
  }
  return attached_ ? tie_ : nullptr;
}

Status Neighbour::attach() {
  if (door_.realm.empty() || door_.realm != os::localSocketRealm()) {
    return Status::Unavailable("it is on another host, or in another network namespace");
  }
  const Attach request{peer_.newConnectionId(), std::bit_cast<Ticket>(std::array{
                                                    runtime_.env.random(), runtime_.env.random()})};
  os::Socket socket;
  Status status = os::connectLocally(door_.name, std::as_bytes(std::span(request.ticket)), socket);
  if (!status.ok()) return status;

  const pid_t owner = os::processAtOtherEnd(socket);
  os::Descriptor probe;
  has_proc_ = os::openSharedFile(owner, door_.probe, false, probe).ok();
  tie_ = std::make_shared<Tie>(
      Tie{peer_.identity(), request.connection, std::move(socket), has_proc_ ? owner : 0});
  peer_.session().call(request, lifetime_, [this](Status outcome, Empty) {
    if (outcome.ok()) outcome = mapPages(*tie_);
    if (!outcome.ok()) {
      peer_.closeConnection(std::exchange(tie_, nullptr)->connection, UNSPEC, false);
      return onAttachFailed(outcome);
    }
    attached_ = true;
    trouble_ = {};
    spacing_.reset();
    peer_.announceChange();
  });
  return {};
}

Status Neighbour::mapPages(Tie& tie) {
  os::Descriptor file;
  Status status = os::receiveDescriptor(tie.socket, file);
  if (status.ok()) status = os::Mapping::ofReceived(file, sizeof(Board), false, tie.board);
  if (status.ok()) status = os::receiveDescriptor(tie.socket, file);
  if (status.ok()) status = os::Mapping::ofReceived(file, sizeof(Ledger), true, tie.ledger);
  return status;
}

void Neighbour::onAttachFailed(const Status& why) {
  retry_timer_->arm(runtime_.env.now() + spacing_.wait());
  spacing_.grow();
  if (std::exchange(trouble_, why).ok()) peer_.announceChange();
}

void Neighbour::drop(Grants::Table grants) {
  if (!grants.empty()) runtime_.memory.post([last = std::move(grants)] {});
}

void Neighbour::onSessionClosed() {
  drop(grants_->takeAll());
  tie_.reset();
  attached_ = false;
  trouble_ = {};
  retry_timer_->cancel();
}

}  // namespace moonquake::nearby
