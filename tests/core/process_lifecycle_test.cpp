// What a process may do around its engines: fork, exit, and be told to end.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "tests/support/engine_pair_fixture.h"

namespace moonquake::test {
namespace {

class Process : public Peers {
 protected:
  Process() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  /// Threads that transfer until a transfer fails. All have begun when this returns.
  std::vector<std::thread> startPollers() {
    constexpr std::size_t kPollers = 3;
    std::vector<std::thread> pollers;
    pollers.reserve(kPollers);
    for (std::size_t i = 0; i < kPollers; ++i) {
      pollers.emplace_back([this, i] {
        const std::vector requests = {request(Request::WRITE, 1000 * i)};
        if (near->transferSync(requests).ok()) ++begun_;
        while (near->transferSync(requests).ok()) continue;
      });
    }
    EXPECT_TRUE(eventually([this] { return begun_ == kPollers; }));
    return pollers;
  }

  template <typename End>
  void endUnderPollers(End end) {
    for (std::thread& poller : startPollers()) poller.detach();
    end();
  }

 private:
  std::atomic<std::size_t> begun_{0};
};

INSTANTIATE_TEST_SUITE_P(Over, Process, testing::Values(TCP, RDMA),
                         [](const auto& test) { return std::string(toString(test.param)); });

TEST_P(Process, ExitsCleanlyWhileThreadsPoll) {
  EXPECT_EXIT(endUnderPollers([] { std::exit(0); }), testing::ExitedWithCode(0), "");
}

TEST_P(Process, EndsAtSigtermWhileThreadsPoll) {
  EXPECT_EXIT(endUnderPollers([] { std::raise(SIGTERM); }), testing::KilledBySignal(SIGTERM), "");
}

TEST_P(Process, ShutdownReleasesThreadsThatPoll) {
  std::vector<std::thread> pollers = startPollers();
  EXPECT_OK(near->shutdown());
  for (std::thread& poller : pollers) poller.join();
}

TEST_P(Process, AForkedChildKeepsNoStoppedEngineAlive) {
  ASSERT_EQ(write(), Reason::kNone);
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) _exit(static_cast<int>(sleep(120)));
  far.engine.reset();
  EXPECT_EQ(write(), Reason::kPeerDown);
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
}

TEST_P(Process, AForkedChildIsRefusedAndLeavesItsParentWhole) {
  ASSERT_EQ(write(), Reason::kNone);
  const BatchID batch = near->allocateBatch(1);
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    alarm(60);
    TransferStatus progress;
    std::vector<Notification> notifications;
    int unclear = 0;
    for (const Status& status :
         {near->transferSync({request(Request::WRITE)}),
          near->submitTransfer(batch, {request(Request::WRITE)}),
          near->getTransferStatus(batch, progress), near->freeBatch(batch),
          near->openSegment(segment, far->getSegmentName()), near->closeSegment(segment),
          near->unregisterLocalMemory(near.memory.data()), near->sendNotification(segment, {}),
          near->receiveNotification(notifications), near->fencePeer(far->getSegmentName()),
          near->shutdown()}) {
      unclear += status.message().find("after a fork") == std::string::npos ? 1 : 0;
    }
    near.engine.reset();
    far.engine.reset();
    _exit(unclear);
  }
  int ending = -1;
  ASSERT_EQ(waitpid(child, &ending, 0), child);
  EXPECT_EQ(ending, 0);
  EXPECT_EQ(write(), Reason::kNone);
  EXPECT_EQ(near.events[EventType::kConnectionClosed], 0);
}

}  // namespace
}  // namespace moonquake::test
