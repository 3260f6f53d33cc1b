// A task's lifecycle, tested through the public API over fake transports: choice of transport,
// failover, the progress worker, deadlines, cancelling and freeing.
#include <atomic>

#include "engine/testing/engine_fixture.h"

namespace moonquake::test {
namespace {

using namespace std::chrono_literals;

const SettingsMap kObserveOnly = {{"enable_auto_failover_on_poll", "false"}};
const SettingsMap kWorkerOnly = {{"enable_auto_failover_on_poll", "false"},
                                 {"enable_progress_worker", "true"}};

using RoutingTest = FakeTransportEngineTest;

TEST_F(RoutingTest, AHealthyTaskTakesRdmaAndNeverTouchesTheFallback) {
  start();
  const BatchID batch = submit({10, 20});
  EXPECT_EQ(rdma->lengths(), (RequestLengths{10, 20}));
  EXPECT_EQ(rdma->calls("getTransferStatus"), 0);

  TransferStatus status;
  ASSERT_OK(engine->getTransferStatus(batch, status));
  EXPECT_EQ(status.s, COMPLETED);
  EXPECT_EQ(status.transferred_bytes, 30U);
  ASSERT_OK(engine->getTransferStatus(batch, 1, status));
  EXPECT_EQ(status.transferred_bytes, 20U);
  EXPECT_EQ(report(batch).transport, RDMA);
  EXPECT_EQ(report(batch).reason, FailureReason::kNone);
  EXPECT_EQ(tcp->calls("allocateSubBatch") + tcp->calls("submitTransferTasks"), 0);
}

TEST_F(RoutingTest, TheOrderIsASetting) {
  start({{"transport_order", "tcp,rdma"}});
  EXPECT_EQ(report(submit()).transport, TCP);
}

TEST_F(RoutingTest, OnlyATransportThatClaimedTheBufferServesIt) {
  rdma->setBehaviour({.claims_buffers = false});
  start();
  const BatchID batch = submit();
  EXPECT_EQ(poll(batch), COMPLETED);
  EXPECT_EQ(report(batch).failovers, 0);
  EXPECT_EQ(rdma->lengths(), RequestLengths{});
}

TEST_F(RoutingTest, ATaskThatNoTransportServesFails) {
  rdma->setBehaviour({.claims_buffers = false});
  tcp->setBehaviour({.claims_buffers = false});
  start();
  const BatchID batch = submit();
  EXPECT_EQ(pollUntilTerminal(batch), FAILED);
  EXPECT_EQ(report(batch).reason, FailureReason::kNoTransport);
}

TEST_F(RoutingTest, ASwappedInTransportTakesNewTasksAndOldOnesEndWhereTheyAre) {
  rdma->setBehaviour({.outcome = PENDING});
  start();
  const BatchID batch = engine->allocateBatch(2);
  ASSERT_OK(engine->submitTransfer(batch, {write(1)}));
  const auto successor = std::make_shared<FakeTransport>(RDMA);
  ASSERT_OK(engine->swapTransport(RDMA, successor));
  ASSERT_OK(engine->submitTransfer(batch, {write(2)}));
  EXPECT_EQ(successor->lengths(), RequestLengths{2});
  EXPECT_EQ(pollTasks(batch), (TaskStatuses{PENDING, COMPLETED}));
  rdma->finish(0, COMPLETED);
  EXPECT_EQ(poll(batch), COMPLETED);

  engine.reset();
  EXPECT_EQ(successor->calls("install"), 0);
  EXPECT_EQ(successor->calls("uninstall"), 1);
}

using FailoverTest = FakeTransportEngineTest;

TEST_F(FailoverTest, ATaskThatFailsOrTimesOutInATransportMovesToTheNext) {
  start();
  for (const TransferStatusEnum outcome : {FAILED, TIMEOUT}) {
    rdma->setBehaviour({.outcome = outcome});
    const BatchID batch = submit();
    EXPECT_EQ(pollUntilTerminal(batch), COMPLETED);
    EXPECT_EQ(report(batch).transport, TCP);
    EXPECT_EQ(report(batch).failovers, 1);
    EXPECT_EQ(report(batch).reason, FailureReason::kNone);
  }
  EXPECT_EQ(events[EventType::kFailover], 2);
  EXPECT_EQ(events[EventType::kTaskFailed], 0);
}

TEST_F(FailoverTest, OnlyTheRefusedTasksOfASubmissionMove) {
  start();
  rdma->setBehaviour({.accept_at_most = 0});
  EXPECT_EQ(pollUntilTerminal(submit({1, 2})), COMPLETED);
  rdma->setBehaviour({.accept_at_most = 2});
  EXPECT_EQ(pollUntilTerminal(submit({3, 4, 5})), COMPLETED);
  EXPECT_EQ(rdma->lengths(), (RequestLengths{3, 4}));
  EXPECT_EQ(tcp->lengths(), (RequestLengths{1, 2, 5}));
}

TEST_F(FailoverTest, EachTaskHasItsOwnBudget) {
  rdma->setBehaviour({.outcome = FAILED});
  start({{"max_failover_attempts", "1"}});
  EXPECT_EQ(pollUntilTerminal(submit({1, 2, 3})), COMPLETED);
  EXPECT_EQ(tcp->lengths(), (RequestLengths{1, 2, 3}));
}

TEST_F(FailoverTest, ABudgetOfZeroTurnsItOff) {
  start({{"max_failover_attempts", "0"}});
  rdma->setBehaviour({.outcome = FAILED});
  const BatchID failed = submit();
  EXPECT_EQ(pollUntilTerminal(failed), FAILED);
  EXPECT_EQ(report(failed).reason, FailureReason::kTransport);
  EXPECT_EQ(report(failed).transport, RDMA);
  EXPECT_EQ(report(failed).nic, 3);
  EXPECT_TRUE(failsWith(engine->waitTransferCompletion(failed), "the fake's reason"));

  rdma->setBehaviour({.accept_at_most = 0});
  const BatchID refused = submit();
  EXPECT_EQ(pollUntilTerminal(refused), FAILED);
  EXPECT_EQ(report(refused).reason, FailureReason::kRefused);
  EXPECT_EQ(tcp->lengths(), RequestLengths{});
  EXPECT_EQ(events[EventType::kTaskFailed], 2);
}

TEST_F(FailoverTest, ATaskThatFailsEverywhereStaysFailed) {
  rdma->setBehaviour({.outcome = FAILED});
  tcp->setBehaviour({.outcome = FAILED});
  start({{"max_failover_attempts", "1"}});
  const BatchID batch = submit();
  EXPECT_EQ(pollUntilTerminal(batch), FAILED);

  rdma->setBehaviour({});
  tcp->finish(0, COMPLETED);
  EXPECT_EQ(progress(batch), FAILED);
  EXPECT_EQ(rdma->lengths().size(), 1U);
  EXPECT_EQ(tcp->lengths().size(), 1U);
}

TEST_F(FailoverTest, ABatchIsPendingUntilAllAreTerminalAndCompletedOnlyIfAllAre) {
  rdma->setBehaviour({.outcome = PENDING});
  start({{"max_failover_attempts", "0"}});
  const BatchID batch = submit({1, 2, 3});
  rdma->finish(0, COMPLETED);
  rdma->finish(1, FAILED);
  EXPECT_EQ(pollTasks(batch), (TaskStatuses{COMPLETED, FAILED, PENDING}));
  EXPECT_EQ(poll(batch), PENDING);
  rdma->finish(2, COMPLETED);
  EXPECT_EQ(poll(batch), FAILED);
}

TEST_F(FailoverTest, APollThatOnlyObservesMakesAFailureFinal) {
  rdma->setBehaviour({.outcome = FAILED});
  start(kObserveOnly);
  const BatchID batch = submit();
  EXPECT_EQ(poll(batch), FAILED);
  EXPECT_EQ(progress(batch), FAILED);
  EXPECT_FALSE(engine->waitTransferCompletion(batch).ok());
  EXPECT_EQ(tcp->lengths(), RequestLengths{});
}

TEST_F(FailoverTest, ProgressBatchPollsEachTaskOnceAndNotItsResubmission) {
  rdma->setBehaviour({.outcome = FAILED});
  start(kObserveOnly);
  const BatchID batch = submit({1, 2});
  EXPECT_EQ(progress(batch), PENDING);
  EXPECT_EQ(rdma->calls("getTransferStatus"), 2);
  EXPECT_EQ(tcp->lengths(), (RequestLengths{1, 2}));
  EXPECT_EQ(tcp->calls("getTransferStatus"), 0);
  EXPECT_EQ(progress(batch), COMPLETED);
  EXPECT_EQ(tcp->calls("getTransferStatus"), 2);
}

TEST_F(FailoverTest, TheWaitingCallsFailOverWhateverTheSetting) {
  rdma->setBehaviour({.outcome = FAILED});
  start(kObserveOnly);
  const BatchID batch = submit({1});
  EXPECT_OK(engine->waitTransferCompletion(batch));
  EXPECT_EQ(poll(batch), COMPLETED);
  EXPECT_OK(engine->transferSync({write(2)}));
  EXPECT_EQ(tcp->lengths(), (RequestLengths{1, 2}));
}

TEST_F(FailoverTest, WaitingNeedsNoNotifyFromTheTransport) {
  rdma->setBehaviour({.outcome = PENDING});
  start();
  const BatchID batch = submit();
  std::thread finisher([&] {
    eventually([&] { return rdma->calls("getTransferStatus") > 0; });
    rdma->finish(0, COMPLETED);
  });
  EXPECT_OK(engine->waitTransferCompletion(batch));
  finisher.join();
}

using ProgressWorkerTest = FakeTransportEngineTest;

TEST_F(ProgressWorkerTest, AnObservedFailureReadsPendingAndWakesIt) {
  rdma->setBehaviour({.outcome = FAILED});
  start(kWorkerOnly);
  const BatchID batch = submit();
  EXPECT_EQ(poll(batch), PENDING);
  EXPECT_TRUE(eventually([&] { return !tcp->lengths().empty(); }));
  EXPECT_EQ(pollUntilTerminal(batch), COMPLETED);
}

TEST_F(ProgressWorkerTest, AnObservedFailureWithNoBudgetLeftReadsFailed) {
  rdma->setBehaviour({.outcome = FAILED});
  SettingsMap settings = kWorkerOnly;
  settings["max_failover_attempts"] = "0";
  start(settings);
  EXPECT_EQ(poll(submit()), FAILED);
}

TEST_F(ProgressWorkerTest, OneNotifyIsOneStep) {
  rdma->setBehaviour({.outcome = PENDING});
  start(kWorkerOnly);
  const BatchID batch = submit();
  for (int steps = 0; steps < 3; ++steps) {
    sleepBriefly();
    EXPECT_EQ(rdma->calls("getTransferStatus"), steps);
    engine->notifyBatchMaybeReady(batch);
    EXPECT_TRUE(eventually([&] { return rdma->calls("getTransferStatus") > steps; }));
  }
}

TEST_F(ProgressWorkerTest, ATransportsNotifyFailsATaskOverWithNobodyPolling) {
  rdma->setBehaviour({.outcome = FAILED});
  start(kWorkerOnly);
  submit();
  rdma->notify(0);
  EXPECT_TRUE(eventually([&] { return !tcp->lengths().empty(); }));
}

TEST_F(ProgressWorkerTest, ANotifyDoesNothingWhileItIsOff) {
  start();
  engine->notifyBatchMaybeReady(submit());
  sleepBriefly();
  EXPECT_EQ(rdma->calls("getTransferStatus"), 0);
}

TEST_F(ProgressWorkerTest, ANotifyDoesNothingForAnIdThatNamesNoBatch) {
  start(kWorkerOnly);
  const BatchID freed = submit();
  ASSERT_EQ(poll(freed), COMPLETED);
  ASSERT_OK(engine->freeBatch(freed));
  const BatchID live = submit();
  EXPECT_NE(live, freed);
  for (const BatchID id : {BatchID{0}, freed, live + 1, addressOf(this), ~BatchID{0}}) {
    engine->notifyBatchMaybeReady(id);
  }
  sleepBriefly();
  EXPECT_EQ(rdma->calls("getTransferStatus"), 1);
}

TEST_F(ProgressWorkerTest, BatchesAreFreedUnderIt) {
  rdma->setBehaviour({.outcome = FAILED});
  start(kWorkerOnly);
  std::atomic<BatchID> latest = 0;
  std::atomic<bool> done = false;
  std::thread notifier([&] {
    while (!done) {
      engine->notifyBatchMaybeReady(latest);
      std::this_thread::yield();
    }
  });
  for (std::size_t i = 0; i < 500; ++i) {
    latest = submit();
    rdma->notify(i);
    EXPECT_OK(engine->freeBatch(latest));
  }
  done = true;
  notifier.join();
  EXPECT_TRUE(eventually([&] { return rdma->calls("freeSubBatch") == 500; }));
}

TEST_F(ProgressWorkerTest, TheDestructorEndsItWithStepsAndTasksPending) {
  rdma->setBehaviour({.outcome = PENDING, .quiesces_on_abort = false});
  start(kWorkerOnly);
  for (int i = 0; i < 50; ++i) engine->notifyBatchMaybeReady(submit());
  engine.reset();
  EXPECT_EQ(rdma->calls("uninstall"), 1);
  EXPECT_EQ(rdma->calls("freeSubBatch"), 50);
  const int polls = rdma->calls("getTransferStatus");
  rdma->notify(0);
  EXPECT_EQ(rdma->calls("getTransferStatus"), polls);
}

using DeadlineTest = FakeTransportEngineTest;

TEST_F(DeadlineTest, ASilentTaskIsAbortedAndTimesOutPermanently) {
  rdma->setBehaviour({.outcome = PENDING});
  start({{"transfer_timeout", "10ms"}});
  const BatchID batch = submit();
  EXPECT_EQ(pollUntilTerminal(batch), TIMEOUT);
  EXPECT_EQ(report(batch).reason, FailureReason::kTimeout);
  EXPECT_EQ(rdma->calls("abortTask"), 1);
  rdma->finish(0, COMPLETED);
  EXPECT_EQ(progress(batch), TIMEOUT);
  EXPECT_EQ(engine->transferSync({write()}).code(), Status::Code::kTimeout);
  EXPECT_EQ(tcp->lengths(), RequestLengths{});
}

TEST_F(DeadlineTest, ARequestMaySetItsOwn) {
  rdma->setBehaviour({.outcome = PENDING});
  start();
  Request short_timeout = write();
  short_timeout.timeout = 5ms;
  Request long_timeout = write();
  long_timeout.timeout = Duration::max();
  const BatchID batch = engine->allocateBatch(3);
  ASSERT_OK(engine->submitTransfer(batch, {write(), short_timeout, long_timeout}));
  EXPECT_TRUE(eventually([&] { return pollTasks(batch)[1] != PENDING; }));
  EXPECT_EQ(pollTasks(batch), (TaskStatuses{PENDING, TIMEOUT, PENDING}));
}

TEST_F(DeadlineTest, TimeoutIsNotReportedWhileTheTransportMayTouchTheBuffer) {
  rdma->setBehaviour({.outcome = PENDING, .quiesces_on_abort = false});
  start({{"transfer_timeout", "5ms"}});
  const BatchID batch = submit();
  EXPECT_TRUE(eventually([&] { return poll(batch) != PENDING || rdma->calls("abortTask") > 0; }));
  EXPECT_EQ(poll(batch), PENDING);
  rdma->finish(0, CANCELED);
  EXPECT_EQ(poll(batch), TIMEOUT);
}

TEST_F(DeadlineTest, ABatchThatNobodyPollsGetsACallbackAtItsDeadline) {
  rdma->setBehaviour({.outcome = PENDING});
  start({{"transfer_timeout", "5ms"}});
  std::atomic<BatchID> batch = 0;
  std::atomic<TransferStatusEnum> seen = INITIAL;
  batch = engine->allocateBatch(1, [&, &self = *engine] {
    TransferStatus status;
    if (self.getTransferStatus(batch, status).ok()) seen = status.s;
  });
  ASSERT_OK(engine->submitTransfer(batch, {write()}));
  EXPECT_TRUE(eventually([&] { return seen == TIMEOUT; }));
  engine.reset();
}

TEST_F(DeadlineTest, ThatCallbackAlsoComesIfAnotherThreadsPollEndsTheTaskFirst) {
  rdma->setBehaviour({.outcome = PENDING});
  start({{"transfer_timeout", "50ms"}});
  std::atomic<bool> prompted = false;
  const BatchID batch = engine->allocateBatch(1, [&] { prompted = true; });
  ASSERT_OK(engine->submitTransfer(batch, {write()}));
  rdma->finish(0, COMPLETED);
  EXPECT_NE(poll(batch), PENDING);
  EXPECT_TRUE(eventually([&] { return prompted.load(); }));
  engine.reset();
}

using CancelTest = FakeTransportEngineTest;

TEST_F(CancelTest, OneTaskOrAllAreCanceledAndNoneFailsOver) {
  rdma->setBehaviour({.outcome = PENDING});
  start();
  const BatchID batch = submit({1, 2, 3});
  ASSERT_OK(engine->cancelTransfer(batch, 1));
  rdma->finish(0, COMPLETED);
  EXPECT_EQ(pollTasks(batch), (TaskStatuses{COMPLETED, CANCELED, PENDING}));
  ASSERT_OK(engine->cancelTransfer(batch));
  EXPECT_EQ(pollTasks(batch), (TaskStatuses{COMPLETED, CANCELED, CANCELED}));
  EXPECT_EQ(report(batch, 2).reason, FailureReason::kCanceled);
  EXPECT_EQ(poll(batch), CANCELED);
  EXPECT_EQ(tcp->lengths(), RequestLengths{});
}

TEST_F(CancelTest, ATaskIsPendingUntilItsTransportStopsIt) {
  rdma->setBehaviour({.outcome = PENDING, .quiesces_on_abort = false});
  start();
  const BatchID batch = submit({1, 2});
  ASSERT_OK(engine->cancelTransfer(batch));
  EXPECT_EQ(pollTasks(batch), (TaskStatuses{PENDING, PENDING}));
  rdma->finish(0, COMPLETED);
  rdma->finish(1, FAILED);
  EXPECT_EQ(pollTasks(batch), (TaskStatuses{COMPLETED, CANCELED}));
  EXPECT_EQ(tcp->lengths(), RequestLengths{});
}

TEST_F(CancelTest, AFreedBatchIsReclaimedOnlyWhenItIsQuiescent) {
  rdma->setBehaviour({.outcome = PENDING, .quiesces_on_abort = false});
  start();
  const BatchID batch = submit();
  ASSERT_OK(engine->freeBatch(batch));
  EXPECT_TRUE(eventually([&] { return rdma->calls("abortTask") == 1; }));
  sleepBriefly();
  EXPECT_EQ(rdma->calls("freeSubBatch"), 0);

  rdma->finish(0, CANCELED);
  rdma->notify(0);
  EXPECT_TRUE(eventually([&] { return rdma->calls("freeSubBatch") == 1; }));
}

TEST_F(CancelTest, FreeingABatchEndsAWaitForIt) {
  rdma->setBehaviour({.outcome = PENDING});
  start();
  const BatchID batch = submit();
  std::thread waiter([&] { EXPECT_FALSE(engine->waitTransferCompletion(batch).ok()); });
  EXPECT_TRUE(eventually([&] { return rdma->calls("getTransferStatus") > 0; }));
  EXPECT_OK(engine->freeBatch(batch));
  waiter.join();
}

using NotificationTest = FakeTransportEngineTest;

TEST_F(NotificationTest, ANotificationFollowsItsDataAndArrivesOnce) {
  rdma->setBehaviour({.outcome = PENDING});
  start();
  const BatchID batch = engine->allocateBatch(2);
  ASSERT_OK(engine->submitTransfer(batch, {write(1), write(2)}, {"ready", "both"}));
  rdma->finish(0, COMPLETED);
  EXPECT_EQ(poll(batch), PENDING);
  sleepBriefly();
  std::vector<Notification> received;
  ASSERT_OK(engine->receiveNotification(received));
  EXPECT_EQ(received.size(), 0U);

  rdma->finish(1, COMPLETED);
  EXPECT_EQ(pollUntilTerminal(batch), COMPLETED);
  ASSERT_OK(engine->receiveNotification(received));
  ASSERT_EQ(received.size(), 1U);
  EXPECT_EQ(received[0].name + " " + received[0].msg, "ready both");
  ASSERT_OK(engine->receiveNotification(received));
  EXPECT_EQ(received.size(), 0U);
}

TEST_F(NotificationTest, NoneIsSentIfATaskFails) {
  rdma->setBehaviour({.outcome = PENDING});
  start({{"max_failover_attempts", "0"}});
  const BatchID batch = engine->allocateBatch(2);
  ASSERT_OK(engine->submitTransfer(batch, {write(1), write(2)}, {"ready", ""}));
  rdma->finish(0, FAILED);
  rdma->finish(1, COMPLETED);
  EXPECT_EQ(pollUntilTerminal(batch), FAILED);
  sleepBriefly();
  std::vector<Notification> received;
  ASSERT_OK(engine->receiveNotification(received));
  EXPECT_EQ(received.size(), 0U);
}

}  // namespace
}  // namespace moonquake::test
