#include "engine/transports/intranode/initiator/intranode_channel.h"

#include "engine/platform/os/unix_socket.h"

namespace moonquake::nearby {
namespace {

// The kernel bounds the descriptors that are on their way.
constexpr std::size_t kMaxAsked = 32;

}  // namespace

NearbyLane::NearbyLane(const Runtime& runtime, Peer& peer, TransportType type)
    : Lane(runtime, peer, type), neighbour_(Neighbour::of(runtime, peer)) {}

void NearbyLane::onSessionClosed() {
  asked_.clear();
  setPathUp();  // Nothing is known against the next session's.
}

void NearbyLane::pump() {
  if (!hasWaitingWork() && peer().ref()->anyPathUp(maskOf(type()))) return;
  const std::shared_ptr<const Tie> tie = neighbour_.tie();
  if (!tie) {
    const Status& trouble = neighbour_.trouble();
    if (!trouble.ok()) setPathDown({FailureReason::kUnreachable, trouble.message()});
    return;
  }
  setPathUp();
  for (const Slice* slice = next(); slice != nullptr && serve(*slice, tie);) slice = next();
}

bool NearbyLane::serve(const Slice& slice, const std::shared_ptr<const Tie>& tie) {
  const std::uint64_t region = slice.job->route.remote_region;
  const std::shared_ptr<const Grant> grant = neighbour_.grants().find(region, type());
  if (!grant) {
    borrow(region, tie);
    postpone();
    return true;
  }
  switch (grant->standing()) {
    case Grant::Standing::kSessionOver:
      // The next session tells a death from a restart, and that from a fence.
      peer().redial("the peer has ended the session, or died");
      return false;
    case Grant::Standing::kWithdrawn:
      doomWaitingFor(region, withdrawnByPeerFailure());
      return true;
    case Grant::Standing::kGood:
      break;
  }
  if (grant->covers(slice.job->opcode, slice.remote(), slice.length)) return move(grant);
  doom(*slice.job, {FailureReason::kDenied, "the peer has not lent that range for that use"});
  return true;
}

void NearbyLane::borrow(std::uint64_t region, const std::shared_ptr<const Tie>& tie) {
  if (asked_.size() == kMaxAsked || !asked_.insert(region).second) return;
  const auto on_answer = [this, region, tie](Status status, Borrow::Reply reply) {
    asked_.erase(region);
    if (status.ok() && !reply.found) {
      doomWaitingFor(region, withdrawnByPeerFailure());
    } else if (status.ok()) {
      status = accept({tie, region, std::move(reply.terms)}, reply.with_descriptor);
    }
    if (!status.ok()) doomWaitingFor(region, {FailureReason::kTransport, status.message()});
    resumePostponed();
  };
  peer().session().call(Borrow{tie->connection, type(), region, tie->owner != 0}, lifetime_,
                        on_answer);
}

Status NearbyLane::accept(Grant::Basis basis, bool with_descriptor) {
  os::Descriptor file;
  if (with_descriptor) {
    if (Status status = os::receiveDescriptor(basis.tie->socket, file); !status.ok()) return status;
  }
  if (basis.terms.slot >= kSlotCount) return Status::InvalidArgument("the loan names no slot");
  const std::uint64_t region = basis.region;
  std::shared_ptr<const Grant> grant;
  Status status = open(std::move(basis), file, grant);
  if (status.ok()) neighbour_.grants().add(region, type(), std::move(grant));
  return status;
}

}  // namespace moonquake::nearby
