#include "engine/transports/tcp/tcp_transport.h"

#include "engine/control/pending_accepts.h"
#include "engine/transports/staging/staging_transport.h"
#include "engine/transports/stream/stream_responder.h"
#include "engine/transports/tcp/tcp_channel.h"

namespace moonquake::tcp {
namespace {

using stream::DataPortRequest;
using stream::JoinProof;
using stream::JoinRequest;

class TcpTransport final : public staging::StagingTransport {
 public:
  TcpTransport() : StagingTransport(TCP) {}

 private:
  Status start() override {
    auto pending_accepts = std::make_unique<PendingAccepts>(
        runtime(), [this](std::unique_ptr<Stream> stream, const ControlFrame& frame) {
          return handleJoin(std::move(stream), frame);
        });
    const EngineSettings& settings = runtime().settings;
    if (Status s = pending_accepts->open({settings.listen.host, settings.tcp.port}, Purpose::kData);
        !s.ok()) {
      return Status::Unavailable(s.message());
    }
    pending_accepts_ = std::move(pending_accepts);
    registerStagingHandlers();
    control().server.serve<DataPortRequest>(
        installation(),
        [this](ServerSession&, const DataPortRequest&, DataPortRequest::Reply& reply) {
          reply.port = pending_accepts_->port();
          return Status();
        });
    return {};
  }

  void stop() override { pending_accepts_.reset(); }

  std::unique_ptr<PeerChannel> makeChannel(Peer& peer) override {
    return std::make_unique<TcpChannel>(runtime(), peer);
  }

  Status pin(const BufferDesc& desc, std::unique_ptr<TransportBuffer>& buffer) override {
    buffer = std::make_unique<TransportBuffer>(desc);
    buffer->unpin_may_block = false;
    buffer->staged = buffer->gpu >= 0;
    return {};
  }

  Status handleJoin(std::unique_ptr<Stream> stream, const ControlFrame& frame) {
    JoinRequest join;
    if (frame.type != JoinRequest::kType || !wire::decode(frame.body, join)) {
      return Status::InvalidArgument("a malformed handshake on the TCP data port");
    }
    ServerSession* session = control().server.findByToken(join.token);
    if (session == nullptr) return {};  // Its session ended while the request was in flight.
    if (!session->sessionKeys())
      return addResponder(*session, join.connection, std::move(stream), {});

    const ChallengeOrProof challenge = {runtime().env.random(), runtime().env.random()};
    const stream::MessageHeader challenge_header =
        stream::headerWith(stream::MessageOp::kChallenge, challenge);
    pending_accepts_->sendAndAwaitFrame(
        std::move(stream),
        {reinterpret_cast<const char*>(&challenge_header), sizeof challenge_header},
        [this, join, challenge](std::unique_ptr<Stream> same_stream, const ControlFrame& response) {
          return checkProof(std::move(same_stream), response, join, challenge);
        });
    return {};
  }

  Status checkProof(std::unique_ptr<Stream> stream, const ControlFrame& frame,
                    const JoinRequest& join, const ChallengeOrProof& challenge) {
    ServerSession* session = control().server.findByToken(join.token);
    if (session == nullptr) return {};
    const SessionKeys& keys = *session->sessionKeys();
    JoinProof received;
    if (frame.type != JoinProof::kType || !wire::decode(frame.body, received) ||
        !keys.verifyProof(received.proof, SessionSide::kInitiator, join.connection, challenge)) {
      return Status::InvalidArgument("a data stream that did not prove the auth_token");
    }
    return addResponder(*session, join.connection, std::move(stream),
                        keys.proof(SessionSide::kTarget, join.connection, challenge));
  }

  Status addResponder(ServerSession& session, std::uint64_t connection,
                      std::unique_ptr<Stream> stream, const ChallengeOrProof& proof) {
    runtime().reporter.emit(
        {.type = EventType::kHandshakeReceived, .peer = session.name(), .transport = TCP});
    return session.addConnection(
        connection, std::make_unique<stream::StreamResponder>(runtime(), *this, session, connection,
                                                              std::move(stream), proof));
  }

  std::unique_ptr<PendingAccepts> pending_accepts_;
};

}  // namespace
}  // namespace moonquake::tcp

namespace moonquake {

std::shared_ptr<Transport> makeTcpTransport() { return std::make_shared<tcp::TcpTransport>(); }

}  // namespace moonquake
