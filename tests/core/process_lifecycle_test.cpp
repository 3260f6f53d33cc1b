// Tests of what a process may do while it has engines: fork, exit, or receive SIGTERM.
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "engine/util/child_process.h"
#include "tests/support/engine_pair_fixture.h"

namespace moonquake::test {
namespace {

class ProcessLifecycleTest : public EnginePairTest {
 protected:
  ProcessLifecycleTest() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  /// Starts threads that transfer until a transfer fails. Each has completed one when this returns.
  std::vector<std::thread> startPollers() {
    constexpr std::size_t kPollers = 3;
    std::vector<std::thread> pollers;
    pollers.reserve(kPollers);
    for (std::size_t i = 0; i < kPollers; ++i) {
      pollers.emplace_back([this, i] {
        const std::vector requests = {request(Request::WRITE, 1000 * i)};
        if (initiator->transferSync(requests).ok()) ++started_;
        while (initiator->transferSync(requests).ok()) continue;
      });
    }
    EXPECT_TRUE(eventually([this] { return started_ == kPollers; }));
    return pollers;
  }

  template <typename End>
  void endUnderPollers(End end) {
    for (std::thread& poller : startPollers()) poller.detach();
    end();
  }

 private:
  std::atomic<std::size_t> started_{0};
};

INSTANTIATE_TEST_SUITE_P(Over, ProcessLifecycleTest, testing::Values(TCP, RDMA),
                         [](const auto& test) { return std::string(toString(test.param)); });

TEST_P(ProcessLifecycleTest, ExitsCleanlyWhileThreadsPoll) {
  EXPECT_EXIT(endUnderPollers([] { std::exit(0); }), testing::ExitedWithCode(0), "");
}

TEST_P(ProcessLifecycleTest, EndsAtSigtermWhileThreadsPoll) {
  EXPECT_EXIT(endUnderPollers([] { std::raise(SIGTERM); }), testing::KilledBySignal(SIGTERM), "");
}

TEST_P(ProcessLifecycleTest, ShutdownReleasesThreadsThatPoll) {
  std::vector<std::thread> pollers = startPollers();
  EXPECT_OK(initiator->shutdown());
  for (std::thread& poller : pollers) poller.join();
}

TEST_P(ProcessLifecycleTest, AForkedChildKeepsNoStoppedEngineAlive) {
  ASSERT_EQ(write(), Reason::kNone);
  const ChildProcess child = ChildProcess::fork([] { return static_cast<int>(sleep(120)); });
  target.engine.reset();
  EXPECT_EQ(write(), Reason::kPeerDown);
}

TEST_P(ProcessLifecycleTest, AForkedChildIsRefusedAndLeavesItsParentIntact) {
  ASSERT_EQ(write(), Reason::kNone);
  const BatchID batch = initiator->allocateBatch(1);
  ChildProcess child = ChildProcess::fork([&] {
    alarm(60);
    TransferStatus progress;
    std::vector<Notification> notifications;
    int wrong_messages = 0;
    for (const Status& status :
         {initiator->transferSync({request(Request::WRITE)}),
          initiator->submitTransfer(batch, {request(Request::WRITE)}),
          initiator->getTransferStatus(batch, progress), initiator->freeBatch(batch),
          initiator->openSegment(segment, target->getSegmentName()),
          initiator->closeSegment(segment),
          initiator->unregisterLocalMemory(initiator.memory.data()),
          initiator->sendNotification(segment, {}), initiator->receiveNotification(notifications),
          initiator->fencePeer(target->getSegmentName()), initiator->shutdown()}) {
      wrong_messages += status.message().find("after a fork") == std::string::npos ? 1 : 0;
    }
    initiator.engine.reset();
    target.engine.reset();
    return wrong_messages;
  });
  EXPECT_EQ(child.wait(), 0);
  EXPECT_EQ(write(), Reason::kNone);
  EXPECT_EQ(initiator.events[EventType::kConnectionClosed], 0);
}

}  // namespace
}  // namespace moonquake::test
