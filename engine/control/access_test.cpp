// Who gets in, and what the others learn. The other end is an engine or a script.
#include <future>

#include "engine/control/segment_name.h"
#include "engine/testing/engine_fixture.h"
#include "engine/testing/logging_env.h"
#include "engine/testing/protocol_socket.h"

namespace moonquake::test {
namespace {

class Access : public testing::Test {
 protected:
  static constexpr const char* kToken = "correct horse battery";
  static constexpr const char* kScriptName = "127.0.0.1:1";

  Access() : target(start(kToken)), port(target->getRpcServerAddress().port) {}

  std::unique_ptr<TransferEngine> start(const std::string& token, const Settings& settings = {}) {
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

  /// Returns the Knock as it was on the wire.
  std::string knock(const Socket& control, const std::string& token) {
    const KeyShare share(*env);
    std::string sent = control.say(Knock::kType, 1, Knock{{}, share.offer()});
    Knock::Reply reply;
    EXPECT_EQ(control.hear(reply), MessageType::kReply);
    control.seal = share.agree(Side::kInitiator, reply.key, token);
    return sent;
  }

  Hello hello() const { return {{}, kScriptName, 1, target->getSegmentName()}; }

  /// Has `caller` dial a script.
  std::unique_ptr<Socket> beDialled(TransferEngine& caller) {
    return std::make_unique<Socket>([&](std::uint16_t at) {
      script_name = segmentName({"127.0.0.1", at});
      caller.openSegment(script_name, [this](const Status& status, SegmentID id) {
        segment = id;
        opened.set_value(status);
      });
    });
  }

  std::string memory = "abcd....";
  EventCounts events;
  std::string script_name;
  SegmentID segment = 0;
  std::promise<Status> opened;
  const std::shared_ptr<LoggingEnv> env = std::make_shared<LoggingEnv>();
  const std::unique_ptr<TransferEngine> target;
  const std::uint16_t port;
};

TEST_F(Access, TokensThatDoNotMatchAreNamedAtBothEndsAndHarmNoOtherPeer) {
  const auto trusted = start(std::string(kToken) + "\r\n");
  ASSERT_OK(trusted->openSegment(segment, target->getSegmentName()));
  const auto open = start("");
  const auto other = start("incorrect horse battery");

  const std::vector<std::tuple<TransferEngine*, TransferEngine*, std::string>> cases = {
      {other.get(), target.get(), "auth_token differs"},
      {open.get(), target.get(), "the target has an auth_token, and its caller has none"},
      {other.get(), open.get(), "the target has no auth_token, and its caller has one"},
  };
  for (const auto& [from, to, cause] : cases) {
    SegmentID none = 0;
    const Status status = from->openSegment(none, to->getSegmentName());
    EXPECT_TRUE(failsWith(status, cause));
    EXPECT_EQ(status.code(), Status::Code::kInvalidArgument);
    EXPECT_FALSE(failsWith(status, "horse"));
    EXPECT_TRUE(eventually([&, words = cause] { return env->logged(words); }));
  }
  EXPECT_OK(
      trusted->transferSync({{Request::WRITE, memory.data(), segment, addressOf(&memory[4]), 4}}));
  EXPECT_EQ(events[EventType::kSessionClosed], 0);
  EXPECT_FALSE(env->logged("horse"));
  EXPECT_OK(target->shutdown());
  EXPECT_EQ(memory, "abcdabcd");
}

TEST_F(Access, NoGreetingWithoutProofClosesANamesakesSessionOrLearnsAName) {
  const Socket genuine(port);
  const std::string its_knock = knock(genuine, kToken);
  const std::string its_hello = genuine.say(Hello::kType, 2, hello());
  Hello::Reply welcome;
  ASSERT_EQ(genuine.hear(welcome), MessageType::kReply);

  const std::vector<std::function<void(const Socket&)>> greetings = {
      [&](const Socket& s) { s.say(Hello::kType, 1, hello()); },
      [&](const Socket& s) { s.say(Knock::kType, 1, Preamble{.version = 99}); },
      [&](const Socket& s) {
        knock(s, "a guess");
        s.say(Hello::kType, 2, hello());
      },
      [&](const Socket& s) {
        knock(s, kToken);
        s.write(encodeFrame(Hello::kType, 2, hello()));
      },
      [&](const Socket& s) {
        s.write(its_knock);
        s.readFrame();
        s.write(its_hello);
      },
  };
  for (const auto& greet : greetings) {
    const Socket stranger(port);
    greet(stranger);
    stranger.seal.reset();
    Refusal refusal;
    EXPECT_EQ(stranger.hear(refusal), MessageType::kRefusal);
    EXPECT_EQ(refusal.why.find("127.0.0.1"), std::string::npos) << refusal.why;
    EXPECT_TRUE(stranger.closedByPeer());
  }
  const Socket keyless(port);
  keyless.say(Knock::kType, 1, Knock{});
  EXPECT_TRUE(keyless.closedByPeer());
  EXPECT_EQ(genuine.call(Describe{}).regions.size(), 1U);
}

TEST_F(Access, AFrameThatIsRepeatedReflectedOrAlteredEndsItsSession) {
  for (const int trick : {0, 1, 2}) {
    const Socket control(port);
    knock(control, kToken);
    control.call(hello());
    const std::string request = control.say(Describe::kType, 3, Describe{});
    const std::string reply = control.readFrame();
    const std::uint64_t base = addressOf(memory.data());
    EXPECT_EQ(reply.find({reinterpret_cast<const char*>(&base), sizeof base}), std::string::npos);

    std::string altered = control.seal->close(encodeFrame(Describe::kType, 4, Describe{}));
    altered[kFrameLengthBytes] = static_cast<char>(tcp::AskPort::kType);
    control.write(std::array{request, reply, altered}[trick]);
    EXPECT_TRUE(control.closedByPeer()) << trick;
  }
}

TEST_F(Access, ADataStreamJoinsOnlyWithAFreshProof) {
  const Socket control(port);
  knock(control, kToken);
  const std::uint64_t token = control.call(hello()).token;
  const std::uint16_t data_port = control.call(tcp::AskPort{}).port;
  const auto challenge = [&](const Socket& data) {
    data.say(tcp::Join::kType, 0, tcp::Join{token, 7});
    const tcp::Header question = data.readHeader();
    EXPECT_EQ(question.op, tcp::Op::kChallenge);
    return wordOf(question);
  };

  const Socket genuine(data_port);
  const Word128 first = challenge(genuine);
  const Word128 overheard = control.seal->proof(Side::kInitiator, 7, first);
  genuine.say(tcp::Proof::kType, 0, tcp::Proof{overheard});
  EXPECT_EQ(wordOf(genuine.readHeader()), control.seal->proof(Side::kTarget, 7, first));
  control.call(CloseConnection{7});

  const std::vector<std::function<Word128(const Word128&)>> answers = {
      [&](const Word128&) { return overheard; },
      [&](const Word128& asked) { return asked; },
      [&](const Word128& asked) { return control.seal->proof(Side::kTarget, 7, asked); },
      [&](const Word128& asked) { return control.seal->proof(Side::kInitiator, 8, asked); },
  };
  for (const auto& answer : answers) {
    const Socket data(data_port);
    data.say(tcp::Proof::kType, 0, tcp::Proof{answer(challenge(data))});
    EXPECT_TRUE(data.closedByPeer());
  }
  const RegionInfo region = control.call(Describe{}).regions.at(0);
  const Socket hasty(data_port);
  challenge(hasty);
  hasty.writeHeader({tcp::Op::kRead, 4, region.id, region.base});
  EXPECT_TRUE(hasty.closedByPeer());
}

TEST_F(Access, ATargetThatOnlyEchoesLearnsNothingAndIsNotBelieved) {
  const auto caller = start(kToken);
  const auto mirror = beDialled(*caller);
  Knock its_knock;
  ASSERT_EQ(mirror->hear(its_knock), Knock::kType);
  mirror->say(MessageType::kReply, 1, Knock::Reply{its_knock.key});
  const std::string its_hello = mirror->readFrame();
  EXPECT_EQ(its_hello.find("127.0.0.1"), std::string::npos);
  EXPECT_EQ(its_hello.find(kToken), std::string::npos);
  mirror->write(its_hello);
  EXPECT_TRUE(failsWith(opened.get_future().get(), "auth_token differs"));
}

TEST_F(Access, NoByteGoesToADataPortThatDoesNotProveTheToken) {
  const auto caller = start(kToken);
  const auto control = beDialled(*caller);
  Knock its_knock;
  control->hear(its_knock);
  const KeyShare share(*env);
  control->say(MessageType::kReply, 1, Knock::Reply{share.offer()});
  control->seal = share.agree(Side::kTarget, its_knock.key, kToken);
  Empty request;
  ASSERT_EQ(control->hear(request), Hello::kType);
  control->say(MessageType::kReply, 2, Hello::Reply{script_name, {1, 1}, 1});
  ASSERT_EQ(control->hear(request), Describe::kType);
  control->say(MessageType::kReply, 3,
               Describe::Reply{{{.id = 1, .base = 4096, .length = 8, .transports = maskOf(TCP)}}});
  ASSERT_OK(opened.get_future().get());

  ASSERT_OK(caller->submitTransfer(caller->allocateBatch(1),
                                   {{Request::WRITE, memory.data(), segment, 4096, 4}}));
  ASSERT_EQ(control->hear(request), tcp::AskPort::kType);
  const Socket data(
      [&](std::uint16_t at) { control->say(MessageType::kReply, 4, tcp::AskPort::Reply{at}); });
  ASSERT_EQ(data.hear(request), tcp::Join::kType);
  data.writeHeader(tcp::headerWith(tcp::Op::kChallenge, {1, 2}));
  tcp::Proof its_proof;
  data.hear(its_proof);
  data.writeHeader(tcp::headerWith(tcp::Op::kJoined, its_proof.proof));
  EXPECT_TRUE(data.closedByPeer());
}

TEST_F(Access, ACallerThatIsRefusedForItsVersionSaysSoAtOnce) {
  const auto caller = start("");
  const auto later = beDialled(*caller);
  later->readFrame();
  later->say(MessageType::kRefusal, 1, Refusal{"the target speaks protocol version 2"});
  EXPECT_TRUE(failsWith(opened.get_future().get(), "denied: the target speaks protocol version 2"));
}

TEST_F(Access, NeitherPortListensAtAnotherAddress) {
  const Socket control(port);
  knock(control, kToken);
  control.call(hello());
  for (const std::uint16_t each : {port, control.call(tcp::AskPort{}).port}) {
    EXPECT_TRUE(failsWith(target->openSegment(segment, segmentName({"127.0.0.3", each})),
                          "nothing listens"));
  }
  EXPECT_OK(start("")->startStatus());
}

// The resolver rejects this name by itself, without asking a server.
TEST_F(Access, AHostNameThatDoesNotResolveIsCalledSo) {
  const auto caller = start("", {{"transfer_timeout", "50ms"}});
  EXPECT_TRUE(eventually([&]() -> bool {
    return failsWith(caller->openSegment(segment, "no..name:1"), "its host name does not resolve");
  }));
}

}  // namespace
}  // namespace moonquake::test
