#include "engine/transports/staging/staging_transport.h"

#include "engine/transports/staging/staging_channel.h"
#include "engine/transports/staging/staging_responder.h"

namespace moonquake::staging {

void StagingTransport::serveStages() {
  if (!store_) store_.emplace(runtime(), *this);
  ControlService& service = control();
  service.stagers.at(type()) = this;
  // Every transport offers these two alike, and the last to do so answers for all.
  service.reception.serve<OpenStage>(
      installation(), [&service](Visitor& visitor, const OpenStage& request, Empty&) {
        StagingTransport* transport =
            isKnown(request.transport) ? service.stagers.at(request.transport) : nullptr;
        return transport == nullptr ? Status::NotFound("that transport is not installed")
                                    : transport->openStage(visitor, request);
      });
  service.reception.serve<MovePieces>(
      installation(), [](Visitor& visitor, const MovePieces& request, MovePieces::Reply& reply) {
        auto* host = dynamic_cast<StageHost*>(visitor.connection(request.connection));
        return host == nullptr ? Status::NotFound("there is no such stage")
                               : host->move(request, reply);
      });
}

Status StagingTransport::openStage(Visitor& visitor, const OpenStage& request) {
  // An initiator closes one before it opens the next, so this bounds what a session can pin.
  if (visitor.any([this](const InboundConnection& connection) {
        return connection.transport() == type() &&
               dynamic_cast<const StageHost*>(&connection) != nullptr;
      })) {
    return Status::TooManyRequests("the session already has a stage");
  }
  return visitor.adopt(request.connection,
                       std::make_unique<StageHost>(runtime(), *this, *store_, visitor, request));
}

Lane& StagingTransport::laneFor(Peer& peer, const Route& route) {
  Lane& wire = NetTransport::laneFor(peer, route);
  if (!route.stagedHere(type()) && !route.stagedThere(type())) return wire;
  std::unique_ptr<PeerLink>& link = peer.relay(type());
  if (!link) link = std::make_unique<RelayLane>(wire, *this, *store_);
  return static_cast<Lane&>(*link);
}

}  // namespace moonquake::staging
