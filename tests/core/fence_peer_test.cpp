// The names that `fencePeer` takes.
#include <future>

#include "engine/testing/protocol_socket.h"
#include "faultproxy/decorators/env/forwarding_env.h"
#include "tests/support/engine_pair_fixture.h"

namespace moonquake::test {
namespace {

class FenceNames : public Peers {
 protected:
  std::string nearAt(const std::string& host) const {
    return host + ":" + std::to_string(near->getRpcServerAddress().port);
  }
};
INSTANTIATE_TEST_SUITE_P(Over, FenceNames, testing::Values(TCP), [](const auto&) { return "tcp"; });

TEST_P(FenceNames, AnAliasFencesThePeer) {
  for (const char* host : {"localhost", "LOCALHOST", "127.1", "[::ffff:127.0.0.1]"}) {
    SCOPED_TRACE(host);
    reopen();
    ASSERT_OK(far->fencePeer(nearAt(host)));
    EXPECT_EQ(write(), Reason::kFenced);
  }
  EXPECT_TRUE(farIsBlank());
}

TEST_P(FenceNames, AnAddressFencesAPeerThatIsNamedAfterItsHost) {
  const std::string name = nearAt("127.0.0.1");
  // So the name is also that of an earlier initiator, which has gone.
  start(near, {{"rpc_server_hostname", "localhost"},
               {"rpc_server_port", std::to_string(near->getRpcServerAddress().port)}});
  reopen();
  ASSERT_OK(far->fencePeer(name));
  EXPECT_EQ(write(), Reason::kFenced);
}

TEST_P(FenceNames, APeerThatDoesNotAnswerIsFencedByAliasAndAgain) {
  // Its executor never runs, so it is as silent as a stopped process.
  const auto stopped = Env::system()->makeExecutor("stopped");
  std::unique_ptr<Listener> listener;
  ASSERT_OK(stopped->listen({"127.0.0.1"}, Purpose::kControl, [](auto) {}, listener));
  const std::string port = std::to_string(listener->port());
  const Socket control(far->getRpcServerAddress().port);
  control.call(Hello{{}, "127.0.0.1:" + port, 1, far->getSegmentName()});
  ASSERT_OK(far->fencePeer("localhost:" + port));
  EXPECT_TRUE(control.closedByPeer());
  EXPECT_OK(far->fencePeer("localhost:" + port));
  EXPECT_OK(far->fencePeer("127.0.0.1:" + port));
}

TEST_P(FenceNames, ANameThatMatchesNoInitiatorIsAnError) {
  const TransferEngine stranger(makeConfig({{"transports/rdma/enable", "false"}}));
  for (const std::string& name : {stranger.getSegmentName(), far->getSegmentName()}) {
    const Status status = far->fencePeer(name);
    EXPECT_EQ(status.code(), Status::Code::kNotFound);
    EXPECT_TRUE(failsWith(status, name));
  }
  EXPECT_EQ(near->fencePeer(far->getSegmentName()).code(), Status::Code::kNotFound);
  EXPECT_EQ(write(), Reason::kNone);
}

TEST_P(FenceNames, AForwardedPortFencesThePeerBehindItAlsoOnceItHasClosed) {
  std::promise<Status> fenced;
  std::string alias;
  {
    const Socket forwarder([&](std::uint16_t port) {
      alias = "127.0.0.1:" + std::to_string(port);
      far->fencePeer(alias, [&](const Status& status) { fenced.set_value(status); });
    });
    const std::string hello =
        forwarder.read(frameLength(forwarder.read(kFrameLengthBytes)).value_or(0));
    forwarder.write(encodeFrame(MessageType::kReply, decodeFrame(hello).value_or(Frame{}).call,
                                Hello::Reply{near->getSegmentName(), {.incarnation = 7}}));
    ASSERT_OK(fenced.get_future().get());
  }
  EXPECT_EQ(write(), Reason::kFenced);
  EXPECT_OK(far->fencePeer(alias));
}

struct SilentResolverEnv final : ForwardingEnv {
  struct SilentExecutor final : ForwardingExecutor {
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

  SilentResolverEnv() : ForwardingEnv(Env::system()) {}
  std::unique_ptr<Executor> makeExecutor(std::string_view name) override {
    return std::make_unique<SilentExecutor>(inner_, name);
  }
};

TEST_P(FenceNames, AResolverThatHangsHoldsUpNothingElse) {
  far.env = std::make_shared<SilentResolverEnv>();
  start(far);
  reopen();
  std::promise<Status> fenced;
  far->fencePeer(nearAt("localhost"), [&](const Status& status) { fenced.set_value(status); });
  EXPECT_EQ(write(), Reason::kNone);
  EXPECT_OK(far->fencePeer(near->getSegmentName()));
  EXPECT_OK(far->shutdown());
  EXPECT_TRUE(failsWith(fenced.get_future().get(), "shut down"));

  start(far, {{"control_timeout", "500ms"}});
  reopen();
  EXPECT_EQ(far->fencePeer(nearAt("localhost")).code(), Status::Code::kTimeout);
}

}  // namespace
}  // namespace moonquake::test
