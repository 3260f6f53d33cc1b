#include <moonquake/fault_proxy_transport.h>

#include <array>
#include <atomic>
#include <future>

#include "engine/testing/expect.h"
#include "engine/testing/fake_transport.h"

namespace moonquake::test {
namespace {

using namespace std::chrono_literals;
using Lengths = std::vector<std::size_t>;

struct ScriptedTransportFaults : TransportFaults {
  bool failInstall() override { return fail_install; }
  std::optional<std::size_t> refuseSubmit(const std::vector<Request>&) override { return accept; }
  Duration delaySubmit(const std::vector<Request>&) override { return delay; }
  TransferStatusEnum corruptStatus(const Request& request, TransferStatusEnum actual) override {
    corrupt_calls.push_back(request);
    return injected.value_or(actual);
  }

  bool fail_install = false;
  std::optional<std::size_t> accept;
  Duration delay{};
  std::optional<TransferStatusEnum> injected;
  std::vector<Request> corrupt_calls;
};

class FaultProxyTest : public testing::Test {
 protected:
  void SetUp() override { setProxy(std::make_unique<FaultProxyTransport>(fake)); }
  void TearDown() override { freeBatch(); }

  void setProxy(std::unique_ptr<FaultProxyTransport> next) {
    freeBatch();
    proxy = std::move(next);
    proxy->setFaults(faults);
    ASSERT_OK(proxy->allocateSubBatch(batch, 1000));
    batch->on_progress = [this] { ++progress; };
  }

  void freeBatch() {
    if (!batch) return;
    EXPECT_OK(proxy->freeSubBatch(batch));
    EXPECT_EQ(batch, nullptr);
  }

  /// Submits one write for each length. The request of length n has its local buffer at
  /// `memory[n]`.
  Status submit(const Lengths& lengths) {
    std::vector<Request> requests;
    for (const std::size_t length : lengths) {
      requests.push_back({Request::WRITE, &memory.at(length), 7, 0, length});
    }
    return proxy->submitTransferTasks(batch, requests);
  }

  TransferStatus poll(int task) {
    TransferStatus status;
    EXPECT_OK(proxy->getTransferStatus(batch, task, status));
    return status;
  }

  TaskReport explain(int task) {
    TaskReport report;
    proxy->explainTask(batch, task, report);
    return report;
  }

  /// Makes 200 submissions, and returns a letter for each: r (refused), f (failed) or c
  /// (completed).
  std::string outcomes(const FaultPolicy& policy) {
    proxy->resetPolicy(policy);
    std::string letters;
    for (int i = 0; i < 200; ++i) {
      const auto task = static_cast<int>(batch->size());
      letters += !submit({1}).ok() ? 'r' : poll(task).s == FAILED ? 'f' : 'c';
    }
    return letters;
  }

  std::array<char, 64> memory{};
  std::string name = "here:1";
  std::atomic<int> progress = 0;
  std::shared_ptr<Env> env = Env::system();
  std::unique_ptr<Executor> executor = env->makeExecutor("delays");
  std::shared_ptr<FakeTransport> fake = std::make_shared<FakeTransport>(RDMA);
  std::shared_ptr<ScriptedTransportFaults> faults = std::make_shared<ScriptedTransportFaults>();
  std::unique_ptr<FaultProxyTransport> proxy;
  Transport::SubBatchRef batch = nullptr;
};

TEST_F(FaultProxyTest, ForwardsEveryCall) {
  fake->setBehaviour({.outcome = PENDING, .quiesces_on_abort = false});
  EXPECT_OK(proxy->install(name, nullptr, nullptr));
  EXPECT_OK(submit({5}));
  EXPECT_EQ(poll(0).s, PENDING);
  EXPECT_FALSE(proxy->abortTask(batch, 0));
  fake->finish(0, COMPLETED);
  fake->notify(0);
  EXPECT_EQ(progress, 1);
  EXPECT_EQ(poll(0).transferred_bytes, 5U);
  EXPECT_EQ(explain(0).detail, "the fake's reason");

  std::vector<BufferDesc> descs(1);
  MemoryOptions options;
  int callbacks = 0;
  void* addr = nullptr;
  EXPECT_OK(proxy->addMemoryBuffer(descs, options));
  EXPECT_OK(proxy->addMemoryBuffer(descs[0], options));
  EXPECT_EQ(descs[0].transports, (std::vector{RDMA, RDMA}));
  EXPECT_OK(proxy->removeMemoryBuffer(descs[0]));
  EXPECT_EQ(fake->calls("removeMemoryBuffer"), 1);
  proxy->withdrawMemoryBuffer(descs[0], [&](const Status&) { ++callbacks; });
  proxy->fencePeer("there:2", [&] { ++callbacks; });
  EXPECT_EQ(callbacks, 2);
  EXPECT_TRUE(failsWith(proxy->allocateLocalMemory(&addr, 1, options), "the fake has no memory"));
  EXPECT_OK(proxy->freeLocalMemory(addr, 1));
  EXPECT_TRUE(proxy->warmupMemory(addr, 1));
  EXPECT_STREQ(proxy->getName(), "fake");
  EXPECT_TRUE(proxy->capabilities().dram_to_dram);
  EXPECT_OK(proxy->uninstall());

  for (const char* method : {"install", "uninstall", "abortTask", "addMemoryBuffers", "fencePeer",
                             "withdrawMemoryBuffer", "freeLocalMemory"}) {
    EXPECT_EQ(fake->calls(method), 1) << method;
  }
}

TEST_F(FaultProxyTest, FailsInstallWithoutCallingTheInnerTransport) {
  proxy->resetPolicy({.fail_install = true});
  EXPECT_TRUE(failsWith(proxy->install(name, nullptr, nullptr), "injected"));
  proxy->resetPolicy({});
  faults->fail_install = true;
  // Any other code would tell the engine that there is no such hardware, and so not to retry.
  EXPECT_EQ(proxy->install(name, nullptr, nullptr).code(), Status::Code::kInternalError);
  EXPECT_EQ(fake->calls("install"), 0);
}

TEST_F(FaultProxyTest, RefusesEverySubmissionAfterTheNthUntilReset) {
  proxy->resetPolicy({.fail_after_n_submits = 2});
  EXPECT_OK(submit({1}));
  EXPECT_OK(submit({2}));
  EXPECT_TRUE(failsWith(submit({3}), "injected"));
  EXPECT_FALSE(submit({4}).ok());
  EXPECT_EQ(proxy->submitCount(), 4);

  proxy->resetPolicy({.fail_after_n_submits = 1});
  EXPECT_OK(submit({5}));
  EXPECT_EQ(proxy->submitCount(), 1);
  EXPECT_EQ(fake->lengths(), (Lengths{1, 2, 5}));
}

TEST_F(FaultProxyTest, FaultsFollowTheRatesAndTheSeed) {
  EXPECT_EQ(outcomes({}), std::string(200, 'c'));
  EXPECT_EQ(outcomes({.submit_fail_rate = 1}), std::string(200, 'r'));
  EXPECT_EQ(outcomes({.status_corrupt_rate = 1}), std::string(200, 'f'));

  FaultPolicy policy{.submit_fail_rate = 0.25, .status_corrupt_rate = 0.5, .seed = 9};
  const std::string first = outcomes(policy);
  EXPECT_NEAR(std::ranges::count(first, 'r'), 50, 20);
  EXPECT_NEAR(std::ranges::count(first, 'f'), 75, 20);
  EXPECT_EQ(outcomes(policy), first);
  policy.seed = 10;
  EXPECT_NE(outcomes(policy), first);
}

TEST_F(FaultProxyTest, ARefusedSubmissionGrowsTheSubBatchByWhatWasAccepted) {
  faults->accept = 2;
  EXPECT_TRUE(failsWith(submit({1, 2, 3}), "injected"));
  EXPECT_EQ(batch->size(), 2U);

  faults->accept.reset();
  fake->setBehaviour({.accept_at_most = 1});
  EXPECT_TRUE(failsWith(submit({4, 5}), "the fake refuses"));
  EXPECT_EQ(batch->size(), 3U);
  EXPECT_EQ(poll(2).transferred_bytes, 4U);
  TransferStatus status;
  EXPECT_TRUE(failsWith(proxy->getTransferStatus(batch, 3, status), "no task 3"));
}

TEST_F(FaultProxyTest, OnlyATerminalStatusIsCorruptedAndOnlyOnce) {
  struct StatusCase {
    TransferStatusEnum actual, injected, seen;
  };
  fake->setBehaviour({.outcome = PENDING});
  int task = 0;
  for (const StatusCase& each :
       {StatusCase{COMPLETED, FAILED, FAILED}, StatusCase{COMPLETED, TIMEOUT, TIMEOUT},
        StatusCase{FAILED, COMPLETED, COMPLETED}, StatusCase{FAILED, PENDING, FAILED},
        StatusCase{COMPLETED, COMPLETED, COMPLETED}}) {
    SCOPED_TRACE(task);
    faults->injected = each.injected;
    ASSERT_OK(submit({9}));
    EXPECT_EQ(poll(task).s, PENDING);
    fake->finish(task, each.actual);
    EXPECT_EQ(poll(task).s, each.seen);

    faults->injected = CANCELED;
    EXPECT_EQ(poll(task).s, each.seen);
    EXPECT_EQ(poll(task).transferred_bytes, each.seen == COMPLETED ? 9U : 0U);
    ++task;
  }
  EXPECT_EQ(faults->corrupt_calls.size(), 5U);
  EXPECT_EQ(explain(0).detail, "injected fault: the true status was COMPLETED");
}

TEST_F(FaultProxyTest, TheRouteOfAQuiescentTaskIsNotShown) {
  const auto* route = reinterpret_cast<const TaskRoute*>(memory.data());
  ASSERT_OK(proxy->submitTransferTasks(batch, {{.route = route}, {.route = route}}));
  EXPECT_TRUE(proxy->abortTask(batch, 1));
  poll(0);
  poll(1);
  EXPECT_EQ(faults->corrupt_calls.at(0).route, route);
  EXPECT_EQ(faults->corrupt_calls.at(1).route, nullptr);
}

TEST_F(FaultProxyTest, WithNoExecutorADelaySleeps) {
  proxy->resetPolicy({.submit_delay_us = 20'000});
  const TimePoint start = env->now();
  EXPECT_OK(submit({1}));
  EXPECT_GE(env->now() - start, 20ms);
  EXPECT_EQ(fake->lengths(), Lengths{1});
}

/// Deferred tasks are not submitted until a test starts the executor.
class DeferringProxyTest : public FaultProxyTest {
 protected:
  void SetUp() override {
    faults->delay = 1ms;
    setProxy(std::make_unique<FaultProxyTransport>(fake, FaultPolicy{}, *env, *executor));
  }

  void runPastTheDelay() {
    std::promise<void> passed;
    const auto timer = executor->makeTimer([&] { passed.set_value(); });
    timer->arm(env->now() + 5ms);
    executor->start();
    passed.get_future().wait();
    executor->stop();
  }
};

TEST_F(DeferringProxyTest, TasksKeepTheirNumbersWhenOthersOvertakeThem) {
  ASSERT_OK(submit({1, 2}));
  faults->delay = 1h;
  ASSERT_OK(submit({3}));
  faults->delay = {};
  ASSERT_OK(submit({4}));
  EXPECT_EQ(batch->size(), 4U);
  EXPECT_EQ(poll(0).s, PENDING);
  EXPECT_EQ(poll(3).transferred_bytes, 4U);

  runPastTheDelay();
  EXPECT_EQ(fake->lengths(), (Lengths{4, 1, 2}));
  EXPECT_EQ(poll(0).transferred_bytes, 1U);
  EXPECT_EQ(poll(1).transferred_bytes, 2U);
  EXPECT_EQ(poll(2).s, PENDING);
}

TEST_F(DeferringProxyTest, AnAbortedTaskIsQuiescentAndNeverSubmitted) {
  fake->setBehaviour({.quiesces_on_abort = false});
  ASSERT_OK(submit({1, 2, 3}));
  EXPECT_TRUE(proxy->abortTask(batch, 1));
  EXPECT_EQ(poll(1).s, CANCELED);
  runPastTheDelay();
  EXPECT_EQ(fake->lengths(), (Lengths{1, 3}));
  EXPECT_EQ(poll(2).transferred_bytes, 3U);
}

TEST_F(DeferringProxyTest, ALateRefusalFailsTheTaskAndSaysSo) {
  fake->setBehaviour({.accept_at_most = 1});
  ASSERT_OK(submit({1, 2}));
  runPastTheDelay();
  EXPECT_EQ(progress, 1);
  EXPECT_EQ(poll(0).s, COMPLETED);
  EXPECT_EQ(poll(1).s, FAILED);
  EXPECT_EQ(explain(1).reason, FailureReason::kRefused);
}

TEST_F(DeferringProxyTest, WithdrawingMemoryEndsTheTasksThatUseIt) {
  const auto at = [&](int index) { return reinterpret_cast<std::uintptr_t>(&memory[index]); };
  ASSERT_OK(submit({1, 2, 3}));
  const Request to_self{Request::WRITE, &memory[9], LOCAL_SEGMENT_ID, at(20), 1};
  ASSERT_OK(proxy->submitTransferTasks(batch, {to_self}));

  BufferDesc target{at(20), 1};
  proxy->withdrawMemoryBuffer({at(2), 1}, [](const Status&) {});
  EXPECT_OK(proxy->removeMemoryBuffer(target));
  EXPECT_EQ(progress, 2);
  EXPECT_EQ(poll(1).s, FAILED);
  EXPECT_EQ(explain(1).reason, FailureReason::kUnregistered);
  EXPECT_EQ(explain(3).reason, FailureReason::kStale);
  runPastTheDelay();
  EXPECT_EQ(fake->lengths(), (Lengths{1, 3}));
}

TEST_F(DeferringProxyTest, UninstallingEndsEveryTask) {
  ASSERT_OK(submit({1}));
  EXPECT_OK(proxy->uninstall());
  EXPECT_EQ(poll(0).s, CANCELED);
  runPastTheDelay();
  EXPECT_EQ(fake->calls("submitTransferTasks"), 0);
}

TEST_F(DeferringProxyTest, NothingIsSubmittedForAFreedSubBatch) {
  ASSERT_OK(submit({1}));
  freeBatch();
  runPastTheDelay();
  EXPECT_EQ(fake->calls("submitTransferTasks"), 0);
}

TEST_F(DeferringProxyTest, ThePolicyChangesWhileManyThreadsSubmit) {
  faults->delay = {};
  executor->start();
  std::atomic<int> accepted = 0;
  std::atomic<int> ended = 0;
  const auto traffic = [&] {
    for (std::uint64_t i = 0; i < 100; ++i) {
      proxy->resetPolicy({0.2, 0.5, i % 2 * 50, -1, false, i});
      Transport::SubBatchRef own_batch = nullptr;
      ASSERT_OK(proxy->allocateSubBatch(own_batch, 2));
      if (proxy->submitTransferTasks(own_batch, {{}, {}}).ok()) {
        ++accepted;
        proxy->abortTask(own_batch, 1);
        TransferStatus status;
        ended += eventually([&] {
          return proxy->getTransferStatus(own_batch, 0, status).ok() && isTerminal(status.s);
        });
      }
      EXPECT_OK(proxy->freeSubBatch(own_batch));
    }
  };
  std::array threads = {std::thread(traffic), std::thread(traffic), std::thread(traffic)};
  for (std::thread& thread : threads) thread.join();
  EXPECT_GT(accepted, 0);
  EXPECT_EQ(ended, accepted);
}

}  // namespace
}  // namespace moonquake::test
