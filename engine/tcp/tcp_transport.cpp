#include "engine/tcp/tcp_transport.h"

#include "engine/control/lobby.h"
#include "engine/staging/staging_transport.h"
#include "engine/tcp/responder.h"
#include "engine/tcp/tcp_lane.h"

namespace moonquake::tcp {
namespace {

class TcpTransport final : public staging::StagingTransport {
 public:
  TcpTransport() : StagingTransport(TCP) {}

 private:
  Status start() override {
    auto lobby = std::make_unique<Lobby>(
        runtime(), [this](std::unique_ptr<Stream> stream, const Frame& frame) {
          return admit(std::move(stream), frame);
        });
    const Settings& settings = runtime().settings;
    if (Status s = lobby->open({settings.listen.host, settings.tcp.port}, Purpose::kData);
        !s.ok()) {
      return Status::Unavailable(s.message());
    }
    lobby_ = std::move(lobby);
    serveStages();
    control().reception.serve<AskPort>(installation(),
                                       [this](Visitor&, const AskPort&, AskPort::Reply& reply) {
                                         reply.port = lobby_->port();
                                         return Status();
                                       });
    return {};
  }

  void stop() override { lobby_.reset(); }

  std::unique_ptr<Lane> makeLane(Peer& peer) override {
    return std::make_unique<TcpLane>(runtime(), peer);
  }

  Status pin(const BufferDesc& desc, std::unique_ptr<ServedBuffer>& buffer) override {
    buffer = std::make_unique<ServedBuffer>(desc);
    buffer->staged = buffer->gpu >= 0;
    return {};
  }

  Status admit(std::unique_ptr<Stream> stream, const Frame& frame) {
    Join join;
    if (frame.type != Join::kType || !wire::decode(frame.body, join)) {
      return Status::InvalidArgument("a malformed greeting on the TCP data port");
    }
    Visitor* visitor = control().reception.findByToken(join.token);
    if (visitor == nullptr) return {};  // Its session ended while it was on its way.
    runtime().reporter.emit(
        {.type = EventType::kHandshakeReceived, .peer = visitor->name(), .transport = TCP});
    return visitor->adopt(join.connection,
                          std::make_unique<Responder>(runtime(), *this, *visitor, join.connection,
                                                      std::move(stream)));
  }

  std::unique_ptr<Lobby> lobby_;
};

}  // namespace
}  // namespace moonquake::tcp

namespace moonquake {

std::shared_ptr<Transport> makeTcpTransport() { return std::make_shared<tcp::TcpTransport>(); }

}  // namespace moonquake
