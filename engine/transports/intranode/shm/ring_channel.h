#pragma once

#include <memory>
#include <utility>

#include "engine/transports/intranode/initiator/local_peer.h"
#include "engine/transports/intranode/shm/ring_stream.h"
#include "engine/transports/stream/stream_channel.h"

namespace moonquake::shm {

/// Transfers to the memory of a peer on this host that cannot be mapped. They use TCP's protocol
/// over one shared ring, so the target validates each request and copies its own side.
class RingChannel final : public stream::StreamChannel {
 public:
  RingChannel(const EngineRuntime& runtime, Peer& peer) : StreamChannel(runtime, peer, SHM, 1) {}

  /// A ring is slow or silent only if the target is, and work that left it would have to wait for
  /// that target's fence.
  PathForecast forecast(TimePoint /*now*/) const override { return {.down = repeatedFailure()}; }

 private:
  void connect() override {
    intranode::OpenRingRequest request;
    const auto socket = std::make_shared<os::Socket>();
    const Status connected = intranode::LocalPeer::of(runtime(), peer()).connect(request, *socket);
    if (!connected.ok()) return recordFailure(connected.message());
    callTarget(request, [this, id = request.connection, socket](Status status, EmptyMessage) {
      std::unique_ptr<Stream> ring;
      if (status.ok())
        status = acceptRing(runtime().env, runtime().network, std::move(*socket), ring);
      if (!status.ok()) return recordFailure(status.message());
      addConnection(id, std::move(ring));
    });
  }
};

}  // namespace moonquake::shm
