#include "engine/transports/tcp/tcp_transport.h"

#include "engine/control/pending_accepts.h"
#include "engine/transports/staging/staging_transport.h"
#include "engine/transports/tcp/tcp_channel.h"
#include "engine/transports/tcp/tcp_responder.h"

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
    if (!visitor->seal()) return adopt(*visitor, join.connection, std::move(stream), {});

    const Word128 challenge = {runtime().env.random(), runtime().env.random()};
    const Header question = headerWith(Op::kChallenge, challenge);
    lobby_->ask(std::move(stream), {reinterpret_cast<const char*>(&question), sizeof question},
                [this, join, challenge](std::unique_ptr<Stream> same, const Frame& answer) {
                  return checkProof(std::move(same), answer, join, challenge);
                });
    return {};
  }

  Status checkProof(std::unique_ptr<Stream> stream, const Frame& frame, const Join& join,
                    const Word128& challenge) {
    Visitor* visitor = control().reception.findByToken(join.token);
    if (visitor == nullptr) return {};
    const Seal& seal = *visitor->seal();
    Proof given;
    if (frame.type != Proof::kType || !wire::decode(frame.body, given) ||
        !seal.accepts(given.proof, Side::kInitiator, join.connection, challenge)) {
      return Status::InvalidArgument("a data stream that did not prove the auth_token");
    }
    return adopt(*visitor, join.connection, std::move(stream),
                 seal.proof(Side::kTarget, join.connection, challenge));
  }

  Status adopt(Visitor& visitor, std::uint64_t connection, std::unique_ptr<Stream> stream,
               const Word128& proof) {
    runtime().reporter.emit(
        {.type = EventType::kHandshakeReceived, .peer = visitor.name(), .transport = TCP});
    return visitor.adopt(connection,
                         std::make_unique<Responder>(runtime(), *this, visitor, connection,
                                                     std::move(stream), proof));
  }

  std::unique_ptr<Lobby> lobby_;
};

}  // namespace
}  // namespace moonquake::tcp

namespace moonquake {

std::shared_ptr<Transport> makeTcpTransport() { return std::make_shared<tcp::TcpTransport>(); }

}  // namespace moonquake
