// Tests of authentication: who gets a session, and what a rejected client can learn. The other end
// is either an engine or a scripted socket.
#include <future>

#include "engine/control/segment_name.h"
#include "engine/testing/engine_fixture.h"
#include "engine/testing/logging_env.h"
#include "engine/testing/protocol_socket.h"

namespace moonquake::test {
namespace {

class AccessControlTest : public testing::Test {
 protected:
  static constexpr const char* kToken = "correct horse battery";
  static constexpr const char* kScriptedPeerName = "127.0.0.1:1";

  AccessControlTest() : target(start(kToken)), port(target->getRpcServerAddress().port) {}

  std::unique_ptr<TransferEngine> start(const std::string& token,
                                        const SettingsMap& settings = {}) {
    auto engine =
        std::make_unique<TransferEngine>(makeConfig(settings, {{"auth_token", token},
                                                               {"log_level", "debug"},
                                                               {"transports/rdma/enable", "false"},
                                                               {"transport_order", "tcp"},
                                                               {"transfer_timeout", "200s"},
                                                               {"control_timeout", "200s"}}),
                                         EngineOptions{.env = env, .observer = events.observer()});
    EXPECT_OK(engine->registerLocalMemory(memory.data(), memory.size()));
    return engine;
  }

  /// Runs the initiator's half of the key exchange. Returns the request as it was on the wire.
  std::string exchangeKeys(const ProtocolSocket& control, const std::string& token) {
    const EphemeralKeyPair key_pair(*env);
    std::string sent = control.sendFrame(KeyExchangeRequest::kType, 1,
                                         KeyExchangeRequest{{}, key_pair.publicKey()});
    KeyExchangeRequest::Reply reply;
    EXPECT_EQ(control.receiveFrame(reply), MessageType::kReply);
    control.keys = key_pair.deriveSessionKeys(SessionSide::kInitiator, reply.public_key, token);
    return sent;
  }

  HelloRequest hello() const { return {{}, kScriptedPeerName, 1, target->getSegmentName()}; }

  /// Makes `initiator` connect to a scripted target, and returns the target's end.
  std::unique_ptr<ProtocolSocket> acceptConnectionFrom(TransferEngine& initiator) {
    return std::make_unique<ProtocolSocket>([&](std::uint16_t listen_port) {
      scripted_peer_name = segmentName({"127.0.0.1", listen_port});
      initiator.openSegment(scripted_peer_name, [this](const Status& status, SegmentID id) {
        segment = id;
        opened.set_value(status);
      });
    });
  }

  std::string memory = "abcd....";
  EventCounts events;
  std::string scripted_peer_name;
  SegmentID segment = 0;
  std::promise<Status> opened;
  const std::shared_ptr<LogCapturingEnv> env = std::make_shared<LogCapturingEnv>();
  const std::unique_ptr<TransferEngine> target;
  const std::uint16_t port;
};

TEST_F(AccessControlTest, TokensThatDoNotMatchAreNamedAtBothEndsAndAffectNoOtherPeer) {
  const auto trusted = start(std::string(kToken) + "\r\n");
  ASSERT_OK(trusted->openSegment(segment, target->getSegmentName()));
  const auto open = start("");
  const auto other = start("incorrect horse battery");

  const std::vector<std::tuple<TransferEngine*, TransferEngine*, std::string>> cases = {
      {other.get(), target.get(), "auth_token differs"},
      {open.get(), target.get(), "the target has an auth_token, and the initiator has none"},
      {other.get(), open.get(), "the target has no auth_token, and the initiator has one"},
  };
  for (const auto& [from, to, cause] : cases) {
    SegmentID none = 0;
    const Status status = from->openSegment(none, to->getSegmentName());
    EXPECT_TRUE(failsWith(status, cause));
    EXPECT_EQ(status.code(), Status::Code::kInvalidArgument);
    EXPECT_FALSE(failsWith(status, "horse"));
    EXPECT_TRUE(eventually([&, text = cause] { return env->logged(text); }));
  }
  EXPECT_OK(
      trusted->transferSync({{Request::WRITE, memory.data(), segment, addressOf(&memory[4]), 4}}));
  EXPECT_EQ(events[EventType::kSessionClosed], 0);
  EXPECT_FALSE(env->logged("horse"));
  EXPECT_OK(target->shutdown());
  EXPECT_EQ(memory, "abcdabcd");
}

TEST_F(AccessControlTest, NoUnprovenHelloClosesASessionOfItsNameOrLearnsAName) {
  const ProtocolSocket genuine(port);
  const std::string key_request = exchangeKeys(genuine, kToken);
  const std::string hello_frame = genuine.sendFrame(HelloRequest::kType, 2, hello());
  HelloRequest::Reply hello_reply;
  ASSERT_EQ(genuine.receiveFrame(hello_reply), MessageType::kReply);

  const std::vector<std::function<void(const ProtocolSocket&)>> handshakes = {
      [&](const ProtocolSocket& s) { s.sendFrame(HelloRequest::kType, 1, hello()); },
      [&](const ProtocolSocket& s) {
        s.sendFrame(KeyExchangeRequest::kType, 1, ProtocolPreamble{.version = 99});
      },
      [&](const ProtocolSocket& s) {
        exchangeKeys(s, "a guess");
        s.sendFrame(HelloRequest::kType, 2, hello());
      },
      [&](const ProtocolSocket& s) {
        exchangeKeys(s, kToken);
        s.write(encodeFrame(HelloRequest::kType, 2, hello()));
      },
      [&](const ProtocolSocket& s) {
        s.write(key_request);
        s.readFrame();
        s.write(hello_frame);
      },
  };
  for (const auto& handshake : handshakes) {
    const ProtocolSocket intruder(port);
    handshake(intruder);
    intruder.keys.reset();
    ErrorReply error_reply;
    EXPECT_EQ(intruder.receiveFrame(error_reply), MessageType::kErrorReply);
    EXPECT_EQ(error_reply.why.find("127.0.0.1"), std::string::npos) << error_reply.why;
    EXPECT_TRUE(intruder.closedByPeer());
  }
  const ProtocolSocket keyless(port);
  keyless.sendFrame(KeyExchangeRequest::kType, 1, KeyExchangeRequest{});
  EXPECT_TRUE(keyless.closedByPeer());
  EXPECT_EQ(genuine.call(DescribeSegmentRequest{}).regions.size(), 1U);
}

TEST_F(AccessControlTest, AFrameThatIsRepeatedReflectedOrAlteredEndsItsSession) {
  for (const int variant : {0, 1, 2}) {
    const ProtocolSocket control(port);
    exchangeKeys(control, kToken);
    control.call(hello());
    const std::string request =
        control.sendFrame(DescribeSegmentRequest::kType, 3, DescribeSegmentRequest{});
    const std::string reply = control.readFrame();
    const std::uint64_t base = addressOf(memory.data());
    EXPECT_EQ(reply.find({reinterpret_cast<const char*>(&base), sizeof base}), std::string::npos);

    std::string altered = control.keys->encrypt(
        encodeFrame(DescribeSegmentRequest::kType, 4, DescribeSegmentRequest{}));
    altered[kFrameLengthBytes] = static_cast<char>(stream::DataPortRequest::kType);
    control.write(std::array{request, reply, altered}[variant]);
    EXPECT_TRUE(control.closedByPeer()) << variant;
  }
}

TEST_F(AccessControlTest, ASessionIsResumedOnlyWithAFreshProof) {
  const ProtocolSocket control(port);
  exchangeKeys(control, kToken);
  const std::uint64_t token = control.call(hello()).token;
  const auto prove = [&](SessionSide side, std::uint64_t id, const ChallengeOrProof& challenge) {
    return ResumeProof{2, control.keys->proof(side, id, challenge)};
  };
  const ChallengeOrProof earlier = ProtocolSocket(port).call(ResumeRequest{{}, token}).challenge;

  for (const int variant : {0, 1, 2}) {
    const ProtocolSocket intruder(port);
    const ChallengeOrProof challenge = intruder.call(ResumeRequest{{}, token}).challenge;
    const std::array proofs = {prove(SessionSide::kInitiator, 0, earlier),
                               prove(SessionSide::kTarget, 0, challenge),
                               prove(SessionSide::kInitiator, 1, challenge)};
    intruder.sendFrame(ResumeProof::kType, 0, proofs[variant]);
    EXPECT_TRUE(intruder.closedByPeer()) << variant;
  }
  EXPECT_EQ(control.call(DescribeSegmentRequest{}).regions.size(), 1U);

  const ProtocolSocket genuine(port);
  const ChallengeOrProof challenge = genuine.call(ResumeRequest{{}, token}).challenge;
  genuine.sendFrame(ResumeProof::kType, 0, prove(SessionSide::kInitiator, 0, challenge));
  EXPECT_EQ(genuine.read(sizeof(std::uint64_t)).size(), sizeof(std::uint64_t));
}

TEST_F(AccessControlTest, ADataStreamJoinsOnlyWithAFreshProof) {
  const ProtocolSocket control(port);
  exchangeKeys(control, kToken);
  const std::uint64_t token = control.call(hello()).token;
  const std::uint16_t data_port = control.call(stream::DataPortRequest{}).port;
  const auto challenge = [&](const ProtocolSocket& data) {
    data.sendFrame(stream::JoinRequest::kType, 0, stream::JoinRequest{token, 7});
    const stream::MessageHeader challenge_header = data.readHeader();
    EXPECT_EQ(challenge_header.op, stream::MessageOp::kChallenge);
    return wordOf(challenge_header);
  };

  const ProtocolSocket genuine(data_port);
  const ChallengeOrProof first = challenge(genuine);
  const ChallengeOrProof replayed = control.keys->proof(SessionSide::kInitiator, 7, first);
  genuine.sendFrame(stream::JoinProof::kType, 0, stream::JoinProof{replayed});
  EXPECT_EQ(wordOf(genuine.readHeader()), control.keys->proof(SessionSide::kTarget, 7, first));
  control.call(CloseConnectionRequest{7});

  const std::vector<std::function<ChallengeOrProof(const ChallengeOrProof&)>> answers = {
      [&](const ChallengeOrProof&) { return replayed; },
      [&](const ChallengeOrProof& nonce) { return nonce; },
      [&](const ChallengeOrProof& nonce) {
        return control.keys->proof(SessionSide::kTarget, 7, nonce);
      },
      [&](const ChallengeOrProof& nonce) {
        return control.keys->proof(SessionSide::kInitiator, 8, nonce);
      },
  };
  for (const auto& answer : answers) {
    const ProtocolSocket data(data_port);
    data.sendFrame(stream::JoinProof::kType, 0, stream::JoinProof{answer(challenge(data))});
    EXPECT_TRUE(data.closedByPeer());
  }
  const RegionInfo region = control.call(DescribeSegmentRequest{}).regions.at(0);
  const ProtocolSocket unauthenticated(data_port);
  challenge(unauthenticated);
  unauthenticated.writeHeader({stream::MessageOp::kRead, 4, region.id, region.base});
  EXPECT_TRUE(unauthenticated.closedByPeer());
}

TEST_F(AccessControlTest, ATargetThatOnlyEchoesLearnsNothingAndIsRejected) {
  const auto initiator = start(kToken);
  const auto echo = acceptConnectionFrom(*initiator);
  KeyExchangeRequest key_request;
  ASSERT_EQ(echo->receiveFrame(key_request), KeyExchangeRequest::kType);
  echo->sendFrame(MessageType::kReply, 1, KeyExchangeRequest::Reply{key_request.public_key});
  const std::string hello_frame = echo->readFrame();
  EXPECT_EQ(hello_frame.find("127.0.0.1"), std::string::npos);
  EXPECT_EQ(hello_frame.find(kToken), std::string::npos);
  echo->write(hello_frame);
  EXPECT_TRUE(failsWith(opened.get_future().get(), "auth_token differs"));
}

TEST_F(AccessControlTest, NoByteGoesToADataPortThatDoesNotProveTheToken) {
  const auto initiator = start(kToken);
  const auto control = acceptConnectionFrom(*initiator);
  KeyExchangeRequest key_request;
  control->receiveFrame(key_request);
  const EphemeralKeyPair key_pair(*env);
  control->sendFrame(MessageType::kReply, 1, KeyExchangeRequest::Reply{key_pair.publicKey()});
  control->keys = key_pair.deriveSessionKeys(SessionSide::kTarget, key_request.public_key, kToken);
  EmptyMessage request;
  ASSERT_EQ(control->receiveFrame(request), HelloRequest::kType);
  control->sendFrame(MessageType::kReply, 2, HelloRequest::Reply{scripted_peer_name, {1, 1}, 1});
  ASSERT_EQ(control->receiveFrame(request), DescribeSegmentRequest::kType);
  control->sendFrame(MessageType::kReply, 3,
                     DescribeSegmentRequest::Reply{
                         {{.id = 1, .base = 4096, .length = 8, .transports = maskOf(TCP)}}});
  ASSERT_OK(opened.get_future().get());

  ASSERT_OK(initiator->submitTransfer(initiator->allocateBatch(1),
                                      {{Request::WRITE, memory.data(), segment, 4096, 4}}));
  ASSERT_EQ(control->receiveFrame(request), stream::DataPortRequest::kType);
  const ProtocolSocket data([&](std::uint16_t listen_port) {
    control->sendFrame(MessageType::kReply, 4, stream::DataPortRequest::Reply{listen_port});
  });
  ASSERT_EQ(data.receiveFrame(request), stream::JoinRequest::kType);
  data.writeHeader(stream::headerWith(stream::MessageOp::kChallenge, {1, 2}));
  stream::JoinProof proof_message;
  data.receiveFrame(proof_message);
  data.writeHeader(stream::headerWith(stream::MessageOp::kJoined, proof_message.proof));
  EXPECT_TRUE(data.closedByPeer());
}

TEST_F(AccessControlTest, AnInitiatorThatIsRefusedForItsVersionSaysSoAtOnce) {
  const auto initiator = start("");
  const auto newer_target = acceptConnectionFrom(*initiator);
  newer_target->readFrame();
  newer_target->sendFrame(MessageType::kErrorReply, 1,
                          ErrorReply{"the target speaks protocol version 2"});
  EXPECT_TRUE(failsWith(opened.get_future().get(), "denied: the target speaks protocol version 2"));
}

TEST_F(AccessControlTest, NeitherPortListensAtAnotherAddress) {
  const ProtocolSocket control(port);
  exchangeKeys(control, kToken);
  control.call(hello());
  for (const std::uint16_t each : {port, control.call(stream::DataPortRequest{}).port}) {
    EXPECT_TRUE(failsWith(target->openSegment(segment, segmentName({"127.0.0.3", each})),
                          "nothing listens"));
  }
  EXPECT_OK(start("")->startStatus());
}

// The resolver rejects this name locally, without asking a DNS server.
TEST_F(AccessControlTest, AHostNameThatDoesNotResolveIsReportedAsSuch) {
  const auto initiator = start("", {{"transfer_timeout", "50ms"}});
  EXPECT_TRUE(eventually([&]() -> bool {
    return failsWith(initiator->openSegment(segment, "no..name:1"),
                     "its host name does not resolve");
  }));
}

}  // namespace
}  // namespace moonquake::test
