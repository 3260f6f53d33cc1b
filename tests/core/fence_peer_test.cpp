// Tests of the names and aliases that `fencePeer` accepts.
#include <future>

#include "engine/testing/protocol_socket.h"
#include "faultproxy/decorators/env/forwarding_env.h"
#include "tests/support/engine_pair_fixture.h"

namespace moonquake::test {
namespace {

class FencePeerNameTest : public EnginePairTest {
 protected:
  std::string initiatorAt(const std::string& host) const {
    return host + ":" + std::to_string(initiator->getRpcServerAddress().port);
  }
};
INSTANTIATE_TEST_SUITE_P(Over, FencePeerNameTest, testing::Values(TCP),
                         [](const auto&) { return "tcp"; });

TEST_P(FencePeerNameTest, AnAliasFencesThePeer) {
  for (const char* host : {"localhost", "LOCALHOST", "127.1", "[::ffff:127.0.0.1]"}) {
    SCOPED_TRACE(host);
    reopen();
    ASSERT_OK(target->fencePeer(initiatorAt(host)));
    EXPECT_EQ(write(), Reason::kFenced);
  }
  EXPECT_TRUE(targetIsZero());
}

TEST_P(FencePeerNameTest, AnAddressFencesAPeerThatIsNamedAfterItsHost) {
  const std::string name = initiatorAt("127.0.0.1");
  // After this restart, `name` is also the name of an earlier initiator that has exited.
  start(initiator, {{"rpc_server_hostname", "localhost"},
                    {"rpc_server_port", std::to_string(initiator->getRpcServerAddress().port)}});
  reopen();
  ASSERT_OK(target->fencePeer(name));
  EXPECT_EQ(write(), Reason::kFenced);
}

TEST_P(FencePeerNameTest, APeerThatDoesNotAnswerIsFencedByAliasAndAgain) {
  // The executor never runs, so the peer is as unresponsive as a stopped process.
  const auto stopped = Env::system()->makeExecutor("stopped");
  std::unique_ptr<Listener> listener;
  ASSERT_OK(stopped->listen({"127.0.0.1"}, Purpose::kControl, [](auto) {}, listener));
  const std::string port = std::to_string(listener->port());
  const ProtocolSocket control(target->getRpcServerAddress().port);
  control.call(HelloRequest{{}, "127.0.0.1:" + port, 1, target->getSegmentName()});
  ASSERT_OK(target->fencePeer("localhost:" + port));
  EXPECT_TRUE(control.closedByPeer());
  EXPECT_OK(target->fencePeer("localhost:" + port));
  EXPECT_OK(target->fencePeer("127.0.0.1:" + port));
}

TEST_P(FencePeerNameTest, ANameThatMatchesNoInitiatorIsAnError) {
  const TransferEngine unrelated(makeConfig({{"transports/rdma/enable", "false"}}));
  for (const std::string& name : {unrelated.getSegmentName(), target->getSegmentName()}) {
    const Status status = target->fencePeer(name);
    EXPECT_EQ(status.code(), Status::Code::kNotFound);
    EXPECT_TRUE(failsWith(status, name));
  }
  EXPECT_EQ(initiator->fencePeer(target->getSegmentName()).code(), Status::Code::kNotFound);
  EXPECT_EQ(write(), Reason::kNone);
}

TEST_P(FencePeerNameTest, AForwardedPortFencesThePeerBehindItAlsoOnceItHasClosed) {
  std::promise<Status> fenced;
  std::string alias;
  {
    const ProtocolSocket forwarder([&](std::uint16_t port) {
      alias = "127.0.0.1:" + std::to_string(port);
      target->fencePeer(alias, [&](const Status& status) { fenced.set_value(status); });
    });
    const std::string hello =
        forwarder.read(frameLength(forwarder.read(kFrameLengthBytes)).value_or(0));
    forwarder.write(
        encodeFrame(MessageType::kReply, decodeFrame(hello).value_or(ControlFrame{}).call_id,
                    HelloRequest::Reply{initiator->getSegmentName(), {.incarnation = 7}}));
    ASSERT_OK(fenced.get_future().get());
  }
  EXPECT_EQ(write(), Reason::kFenced);
  EXPECT_OK(target->fencePeer(alias));
}

struct HangingResolverEnv final : ForwardingEnv {
  struct HangingResolverExecutor final : ForwardingExecutor {
    using ForwardingExecutor::ForwardingExecutor;
    Status listen(const Address& address, Purpose purpose, AcceptHandler on_accept,
                  std::unique_ptr<Listener>& listener) override {
      return inner_->listen(address, purpose, std::move(on_accept), listener);
    }
    std::unique_ptr<Stream> connect(const Address& address, Purpose purpose) override {
      return inner_->connect(address, purpose);
    }
    std::unique_ptr<Watch> lookUpHost(const std::string&, HostHandler) override {
      return std::make_unique<Watch>();
    }
  };

  HangingResolverEnv() : ForwardingEnv(Env::system()) {}
  std::unique_ptr<Executor> makeExecutor(std::string_view name) override {
    return std::make_unique<HangingResolverExecutor>(inner_, name);
  }
};

TEST_P(FencePeerNameTest, AResolverThatHangsHoldsUpNothingElse) {
  target.env = std::make_shared<HangingResolverEnv>();
  start(target);
  reopen();
  std::promise<Status> fenced;
  target->fencePeer(initiatorAt("localhost"),
                    [&](const Status& status) { fenced.set_value(status); });
  EXPECT_EQ(write(), Reason::kNone);
  EXPECT_OK(target->fencePeer(initiator->getSegmentName()));
  EXPECT_OK(target->shutdown());
  EXPECT_TRUE(failsWith(fenced.get_future().get(), "shut down"));

  start(target, {{"control_timeout", "500ms"}});
  reopen();
  EXPECT_EQ(target->fencePeer(initiatorAt("localhost")).code(), Status::Code::kTimeout);
}

}  // namespace
}  // namespace moonquake::test
