// What may follow a peer's name, and what must not.
#include "bindings/common/transfer.h"

#include <gtest/gtest.h>
#include <moonquake/fault_proxy_transport.h>

#include <algorithm>

#include "bindings/common/node.h"
#include "engine/testing/expect.h"

namespace moonquake::bindings {
namespace {

using namespace std::chrono_literals;
using test::failsWith;

constexpr std::size_t kBytes = 4096;

class ByName : public testing::Test {
 protected:
  ByName() {
    config_->set("transports/rdma/enable", false);
    config_->set("transfer_timeout", "60s");
    startPeer();
    name_ = peer_->getSegmentName();
  }

  Node& node() {
    if (node_) return *node_;
    EngineOptions options;
    options.wrap_transport = [this](TransportType type, std::shared_ptr<Transport> inner) {
      if (type == TCP) inner = proxy_ = std::make_shared<FaultProxyTransport>(inner);
      return inner;
    };
    EXPECT_OK(Node::start(config_, options, node_));
    const Range source = rangeOf(source_.data(), source_.size());
    EXPECT_OK(node_->registerBuffers({&source, 1}, {}));
    return *node_;
  }

  /// A successor has the same name, and the same address for its buffer.
  void startPeer() {
    const auto config = std::make_shared<Config>();
    config->set("transports/rdma/enable", false);
    if (peer_) config->set("rpc_server_port", peer_->getRpcServerAddress().port);
    peer_.reset();
    peer_ = std::make_unique<TransferEngine>(config);
    registerAtPeer(kBytes);
  }
  void registerAtPeer(std::size_t length, Permission perm = kGlobalReadWrite) {
    peer_->unregisterLocalMemory(destination_.data());
    std::ranges::fill(destination_, 0);
    EXPECT_OK(peer_->registerLocalMemory(destination_.data(), length, perm));
  }
  /// Bytes written since it was registered.
  std::size_t landed() {
    peer_->unregisterLocalMemory(destination_.data());
    return std::ranges::count(destination_, 1);
  }

  Request write(std::size_t offset = 0, std::size_t length = kBytes) {
    return {Request::WRITE, source_.data() + offset, 0,
            reinterpret_cast<std::uint64_t>(destination_.data() + offset), length};
  }
  std::shared_ptr<Target> openTarget() {
    auto target = std::make_shared<Target>(node().engine(), name_);
    EXPECT_OK(target->open()->await(nullptr).status);
    return target;
  }
  /// A call that has begun, and is slow to get further.
  std::unique_ptr<Transfer> begin(std::shared_ptr<Target> target,
                                  std::optional<Notification> notification = std::nullopt) {
    auto transfer =
        std::make_unique<Transfer>(node().engine(), node().settings(), std::move(target),
                                   std::vector{write()}, notification, Transfer::Manner::kAwaited);
    std::this_thread::sleep_for(200ms);
    return transfer;
  }

  const std::shared_ptr<Config> config_ = std::make_shared<Config>();
  std::vector<char> source_ = std::vector<char>(2 * kBytes, 1);
  std::vector<char> destination_ = std::vector<char>(2 * kBytes);
  std::unique_ptr<TransferEngine> peer_;
  std::string name_;
  std::unique_ptr<Node> node_;
  std::shared_ptr<FaultProxyTransport> proxy_;
};

TEST_F(ByName, FollowsARestartThatCameBeforeTheCall) {
  ASSERT_OK(node().transfer(name_, {write()}));
  startPeer();
  EXPECT_OK(node().transfer(name_, {write()}));
  EXPECT_EQ(landed(), kBytes);
}

TEST_F(ByName, FollowsABufferThatWasRegisteredAnewBeforeTheCall) {
  registerAtPeer(kBytes, kGlobalReadOnly);
  EXPECT_TRUE(failsWith(node().transfer(name_, {write()}), "denied"));
  registerAtPeer(kBytes);
  EXPECT_OK(node().transfer(name_, {write()}));
  registerAtPeer(kBytes);
  EXPECT_OK(node().transfer(name_, {write()}));
  EXPECT_TRUE(failsWith(node().transfer(name_, {write(0, 2 * kBytes)}), "run past the end"));
  registerAtPeer(2 * kBytes);
  EXPECT_OK(node().transfer(name_, {write(0, 2 * kBytes)}));
  EXPECT_EQ(landed(), 2 * kBytes);
}

TEST_F(ByName, NeverFollowsARestartDuringTheCall) {
  const auto opened = begin(openTarget());
  const auto unopened = begin(std::make_shared<Target>(node().engine(), name_));
  startPeer();
  EXPECT_TRUE(failsWith(opened->await(), "stale"));
  EXPECT_TRUE(failsWith(unopened->await(), "stale"));
  EXPECT_EQ(landed(), 0U);
}

TEST_F(ByName, NeverFollowsABufferThatWasRegisteredAnewDuringTheCall) {
  const auto transfer = begin(openTarget());
  registerAtPeer(kBytes);
  EXPECT_TRUE(failsWith(transfer->await(), "stale"));
  EXPECT_EQ(landed(), 0U);
}

TEST_F(ByName, AFenceHoldsUntilTheCallerProbes) {
  ASSERT_OK(node().transfer(name_, {write()}));
  ASSERT_OK(peer_->fencePeer(node().engine().getSegmentName()));
  registerAtPeer(kBytes);
  EXPECT_TRUE(failsWith(node().transfer(name_, {write()}), "fenced"));
  // This one the engine refuses before it asks the peer, so only the look-up sees the fence.
  registerAtPeer(2 * kBytes);
  EXPECT_TRUE(failsWith(node().transfer(name_, {write(0, 2 * kBytes)}), "fenced"));
  EXPECT_TRUE(failsWith(node().transfer(name_, {write()}), "fenced"));
  EXPECT_EQ(landed(), 0U);

  registerAtPeer(kBytes);
  ASSERT_OK(node().probe(name_));
  EXPECT_OK(node().transfer(name_, {write()}));
}

TEST_F(ByName, AnOpenDoesNotReviveACallFromBeforeTheFence) {
  registerAtPeer(kBytes / 2);
  const auto target = openTarget();
  registerAtPeer(kBytes);
  const auto transfer = begin(target);
  ASSERT_OK(peer_->fencePeer(node().engine().getSegmentName()));
  ASSERT_OK(target->open()->await(nullptr).status);
  EXPECT_TRUE(failsWith(transfer->await(), "fenced"));
  EXPECT_EQ(landed(), 0U);
}

TEST_F(ByName, NotifiesOnceAndLastThroughARestartAndFaults) {
  const auto target = openTarget();
  startPeer();
  proxy_->resetPolicy({.status_corrupt_rate = 1});
  const auto transfer = begin(target, Notification{"a", "b"});
  std::vector<Notification> received;
  ASSERT_TRUE(test::eventually(
      [&] { return transfer->poll(0).s != PENDING || proxy_->submitCount() > 5; }));
  ASSERT_OK(peer_->receiveNotification(received));
  EXPECT_TRUE(received.empty());

  proxy_->resetPolicy({});
  ASSERT_TRUE(test::eventually([&] { return transfer->poll(0).s != PENDING; }));
  EXPECT_EQ(transfer->poll(0).s, COMPLETED);
  ASSERT_OK(peer_->receiveNotification(received));
  EXPECT_EQ(received.size(), 1U);
}

TEST_F(ByName, AbsorbsFaultsAndAQueueTooSmallForTheCall) {
  config_->set("max_pending_tasks", 16);
  ASSERT_OK(node().probe(name_));
  proxy_->resetPolicy({.submit_fail_rate = 0.1, .status_corrupt_rate = 0.1});
  std::vector<Request> requests;
  for (std::size_t offset = 0; offset < kBytes; offset += 64) requests.push_back(write(offset, 64));
  EXPECT_OK(node().transfer(name_, requests));
  EXPECT_GT(node().engine().metricsReader()().submitted_tasks, requests.size());
  EXPECT_EQ(landed(), kBytes);
}

TEST_F(ByName, AFaultThatLastsEndsAtTheDeadline) {
  config_->set("transfer_timeout", "300ms");
  ASSERT_TRUE(test::eventually([this] { return node().probe(name_).ok(); }));
  proxy_->resetPolicy({.submit_fail_rate = 1});
  EXPECT_TRUE(failsWith(node().transfer(name_, {write()}), "timeout"));
}

TEST_F(ByName, ADeadPeerIsNamedAndHandlesDoNotPileUp) {
  for (int life = 0; life < 5; ++life) {
    startPeer();
    ASSERT_OK(node().transfer(name_, {write()}));
  }
  EXPECT_TRUE(test::eventually([this] { return node().engine().metricsReader()().segments == 1; }));
  peer_.reset();
  EXPECT_TRUE(
      failsWith(node().transfer(name_, {write()}), "peer_down: nothing listens at " + name_));
}

}  // namespace
}  // namespace moonquake::bindings
