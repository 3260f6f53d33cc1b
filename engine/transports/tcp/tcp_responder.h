#pragma once

#include <memory>

#include "engine/control/server_session.h"
#include "engine/transports/common/builtin_transport.h"
#include "engine/transports/tcp/message_stream.h"

namespace moonquake::tcp {

/// The target's end of a data stream. It checks every request against the registration that it
/// names, and every write against its expiry. Belongs to the network executor.
class Responder final : public InboundConnection, private Pipe::Owner {
 public:
  Responder(const Runtime& runtime, NetTransport& transport, Visitor& visitor, std::uint64_t id,
            std::unique_ptr<Stream> stream, const Word128& proof);

  TransportType transport() const override { return TCP; }
  bool mayTouch(std::uint64_t region) const override;

 private:
  std::optional<Pipe::Landing> onHeader(const Header& request) override;
  void onMessage(const Header& request) override;
  void onBroken(int error, const std::string& why) override;
  Op judge(const Header& request) const;

  const Runtime& runtime_;
  NetTransport& transport_;
  Visitor& visitor_;
  const std::uint64_t id_;
  Op verdict_{};  ///< On the request that is arriving.
  std::optional<std::uint64_t> writing_to_;
  const Share counted_{runtime_.reporter.counters().tcp_streams, 1};
  Pipe pipe_;
};

}  // namespace moonquake::tcp
