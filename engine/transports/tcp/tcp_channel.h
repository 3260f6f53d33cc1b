#pragma once

#include <optional>

#include "engine/transports/stream/stream_channel.h"

namespace moonquake::tcp {

/// TCP transfers to one peer. It asks for the target's data port once in each session.
class TcpChannel final : public stream::StreamChannel {
 public:
  TcpChannel(const EngineRuntime& runtime, Peer& peer)
      : StreamChannel(runtime, peer, TCP, runtime.settings.tcp.connections) {}

 private:
  void connect() override {
    if (!port_) return requestPort();
    const std::uint64_t id = peer().newConnectionId();
    addConnection(
        id, runtime().network.connect({peer().ref()->address.host, *port_}, Purpose::kData),
        encodeFrame(stream::JoinRequest::kType, 0, stream::JoinRequest{peer().token(), id}));
  }

  void requestPort() {
    callTarget(stream::DataPortRequest{}, [this](const Status& status, const auto& reply) {
      if (!status.ok()) return recordFailure("the peer has no TCP transport");
      port_ = reply.port;
    });
  }

  void onSessionClosed() override {
    port_.reset();
    StreamChannel::onSessionClosed();
  }

  std::optional<std::uint16_t> port_;
};

}  // namespace moonquake::tcp
