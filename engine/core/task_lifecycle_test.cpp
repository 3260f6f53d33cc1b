// A task's life, through the public API and over fake transports: choice of transport, failover,
// the progress worker, deadlines, cancelling and freeing.
#include <atomic>

#include "engine/testing/engine_fixture.h"

namespace moonquake::test {
namespace {

using namespace std::chrono_literals;

const Settings kObserveOnly = {{"enable_auto_failover_on_poll", "false"}};
const Settings kWorkerOnly = {{"enable_auto_failover_on_poll", "false"},
                              {"enable_progress_worker", "true"}};

using Routing = FakedEngine;

TEST_F(Routing, AHealthyTaskTakesRdmaAndNeverTouchesTheFallback) {
  start();
  const BatchID batch = submit({10, 20});
  EXPECT_EQ(rdma->lengths(), (Lengths{10, 20}));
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

TEST_F(Routing, TheOrderIsASetting) {
  start({{"transport_order", "tcp,rdma"}});
  EXPECT_EQ(report(submit()).transport, TCP);
}

TEST_F(Routing, OnlyATransportThatClaimedTheBufferServesIt) {
  rdma->script({.claims_buffers = false});
  start();
  const BatchID batch = submit();
  EXPECT_EQ(poll(batch), COMPLETED);
  EXPECT_EQ(report(batch).failovers, 0);
  EXPECT_EQ(rdma->lengths(), Lengths{});
}

TEST_F(Routing, ATaskThatNoTransportServesFails) {
  rdma->script({.claims_buffers = false});
  tcp->script({.claims_buffers = false});
  start();
  const BatchID batch = submit();
  EXPECT_EQ(settle(batch), FAILED);
  EXPECT_EQ(report(batch).reason, FailureReason::kNoTransport);
}

TEST_F(Routing, ASwappedInTransportTakesNewTasksAndOldOnesEndWhereTheyAre) {
  rdma->script({.outcome = PENDING});
  start();
  const BatchID batch = engine->allocateBatch(2);
  ASSERT_OK(engine->submitTransfer(batch, {write(1)}));
  const auto successor = std::make_shared<FakeTransport>(RDMA);
  ASSERT_OK(engine->swapTransport(RDMA, successor));
  ASSERT_OK(engine->submitTransfer(batch, {write(2)}));
  EXPECT_EQ(successor->lengths(), Lengths{2});
  EXPECT_EQ(pollTasks(batch), (Statuses{PENDING, COMPLETED}));
  rdma->finish(0, COMPLETED);
  EXPECT_EQ(poll(batch), COMPLETED);

  engine.reset();
  EXPECT_EQ(successor->calls("install"), 0);
  EXPECT_EQ(successor->calls("uninstall"), 1);
}

using Failover = FakedEngine;

TEST_F(Failover, ATaskThatFailsOrTimesOutInATransportMovesToTheNext) {
  start();
  for (const TransferStatusEnum outcome : {FAILED, TIMEOUT}) {
    rdma->script({.outcome = outcome});
    const BatchID batch = submit();
    EXPECT_EQ(settle(batch), COMPLETED);
    EXPECT_EQ(report(batch).transport, TCP);
    EXPECT_EQ(report(batch).failovers, 1);
    EXPECT_EQ(report(batch).reason, FailureReason::kNone);
  }
  EXPECT_EQ(events[EventType::kFailover], 2);
  EXPECT_EQ(events[EventType::kTaskFailed], 0);
}

TEST_F(Failover, OnlyTheRefusedTasksOfASubmissionMove) {
  start();
  rdma->script({.accept_at_most = 0});
  EXPECT_EQ(settle(submit({1, 2})), COMPLETED);
  rdma->script({.accept_at_most = 2});
  EXPECT_EQ(settle(submit({3, 4, 5})), COMPLETED);
  EXPECT_EQ(rdma->lengths(), (Lengths{3, 4}));
  EXPECT_EQ(tcp->lengths(), (Lengths{1, 2, 5}));
}

TEST_F(Failover, EachTaskHasItsOwnBudget) {
  rdma->script({.outcome = FAILED});
  start({{"max_failover_attempts", "1"}});
  EXPECT_EQ(settle(submit({1, 2, 3})), COMPLETED);
  EXPECT_EQ(tcp->lengths(), (Lengths{1, 2, 3}));
}

TEST_F(Failover, ABudgetOfZeroTurnsItOff) {
  start({{"max_failover_attempts", "0"}});
  rdma->script({.outcome = FAILED});
  const BatchID failed = submit();
  EXPECT_EQ(settle(failed), FAILED);
  EXPECT_EQ(report(failed).reason, FailureReason::kTransport);
  EXPECT_EQ(report(failed).transport, RDMA);
  EXPECT_EQ(report(failed).nic, 3);
  EXPECT_TRUE(failsWith(engine->waitTransferCompletion(failed), "the fake's reason"));

  rdma->script({.accept_at_most = 0});
  const BatchID refused = submit();
  EXPECT_EQ(settle(refused), FAILED);
  EXPECT_EQ(report(refused).reason, FailureReason::kRefused);
  EXPECT_EQ(tcp->lengths(), Lengths{});
  EXPECT_EQ(events[EventType::kTaskFailed], 2);
}

TEST_F(Failover, ATaskThatFailsEverywhereStaysFailed) {
  rdma->script({.outcome = FAILED});
  tcp->script({.outcome = FAILED});
  start({{"max_failover_attempts", "1"}});
  const BatchID batch = submit();
  EXPECT_EQ(settle(batch), FAILED);

  rdma->script({});
  tcp->finish(0, COMPLETED);
  EXPECT_EQ(progress(batch), FAILED);
  EXPECT_EQ(rdma->lengths().size(), 1U);
  EXPECT_EQ(tcp->lengths().size(), 1U);
}

TEST_F(Failover, ABatchIsPendingUntilAllAreTerminalAndCompletedOnlyIfAllAre) {
  rdma->script({.outcome = PENDING});
  start({{"max_failover_attempts", "0"}});
  const BatchID batch = submit({1, 2, 3});
  rdma->finish(0, COMPLETED);
  rdma->finish(1, FAILED);
  EXPECT_EQ(pollTasks(batch), (Statuses{COMPLETED, FAILED, PENDING}));
  EXPECT_EQ(poll(batch), PENDING);
  rdma->finish(2, COMPLETED);
  EXPECT_EQ(poll(batch), FAILED);
}

TEST_F(Failover, APollThatOnlyObservesReportsAFailureForGood) {
  rdma->script({.outcome = FAILED});
  start(kObserveOnly);
  const BatchID batch = submit();
  EXPECT_EQ(poll(batch), FAILED);
  EXPECT_EQ(progress(batch), FAILED);
  EXPECT_FALSE(engine->waitTransferCompletion(batch).ok());
  EXPECT_EQ(tcp->lengths(), Lengths{});
}

TEST_F(Failover, ProgressBatchPollsEachTaskOnceAndNotItsResubmission) {
  rdma->script({.outcome = FAILED});
  start(kObserveOnly);
  const BatchID batch = submit({1, 2});
  EXPECT_EQ(progress(batch), PENDING);
  EXPECT_EQ(rdma->calls("getTransferStatus"), 2);
  EXPECT_EQ(tcp->lengths(), (Lengths{1, 2}));
  EXPECT_EQ(tcp->calls("getTransferStatus"), 0);
  EXPECT_EQ(progress(batch), COMPLETED);
  EXPECT_EQ(tcp->calls("getTransferStatus"), 2);
}

TEST_F(Failover, TheWaitingCallsFailOverWhateverTheSetting) {
  rdma->script({.outcome = FAILED});
  start(kObserveOnly);
  const BatchID batch = submit({1});
  EXPECT_OK(engine->waitTransferCompletion(batch));
  EXPECT_EQ(poll(batch), COMPLETED);
  EXPECT_OK(engine->transferSync({write(2)}));
  EXPECT_EQ(tcp->lengths(), (Lengths{1, 2}));
}

TEST_F(Failover, WaitingNeedsNoNotifyFromTheTransport) {
  rdma->script({.outcome = PENDING});
  start();
  const BatchID batch = submit();
  std::thread finisher([&] {
    eventually([&] { return rdma->calls("getTransferStatus") > 0; });
    rdma->finish(0, COMPLETED);
  });
  EXPECT_OK(engine->waitTransferCompletion(batch));
  finisher.join();
}

using Worker = FakedEngine;

TEST_F(Worker, AnObservedFailureReadsPendingAndWakesIt) {
  rdma->script({.outcome = FAILED});
  start(kWorkerOnly);
  const BatchID batch = submit();
  EXPECT_EQ(poll(batch), PENDING);
  EXPECT_TRUE(eventually([&] { return !tcp->lengths().empty(); }));
  EXPECT_EQ(settle(batch), COMPLETED);
}

TEST_F(Worker, AnObservedFailureWithNoBudgetLeftReadsFailed) {
  rdma->script({.outcome = FAILED});
  Settings settings = kWorkerOnly;
  settings["max_failover_attempts"] = "0";
  start(settings);
  EXPECT_EQ(poll(submit()), FAILED);
}

TEST_F(Worker, OneNotifyIsOneStep) {
  rdma->script({.outcome = PENDING});
  start(kWorkerOnly);
  const BatchID batch = submit();
  for (int steps = 0; steps < 3; ++steps) {
    linger();
    EXPECT_EQ(rdma->calls("getTransferStatus"), steps);
    engine->notifyBatchMaybeReady(batch);
    EXPECT_TRUE(eventually([&] { return rdma->calls("getTransferStatus") > steps; }));
  }
}

TEST_F(Worker, ATransportsNotifyFailsATaskOverWithNobodyPolling) {
  rdma->script({.outcome = FAILED});
  start(kWorkerOnly);
  submit();
  rdma->notify(0);
  EXPECT_TRUE(eventually([&] { return !tcp->lengths().empty(); }));
}

TEST_F(Worker, ANotifyDoesNothingWhileItIsOff) {
  start();
  engine->notifyBatchMaybeReady(submit());
  linger();
  EXPECT_EQ(rdma->calls("getTransferStatus"), 0);
}

TEST_F(Worker, ANotifyDoesNothingForAnIdThatNamesNoBatch) {
  start(kWorkerOnly);
  const BatchID freed = submit();
  ASSERT_EQ(poll(freed), COMPLETED);
  ASSERT_OK(engine->freeBatch(freed));
  const BatchID live = submit();
  EXPECT_NE(live, freed);
  for (const BatchID id : {BatchID{0}, freed, live + 1, addressOf(this), ~BatchID{0}}) {
    engine->notifyBatchMaybeReady(id);
  }
  linger();
  EXPECT_EQ(rdma->calls("getTransferStatus"), 1);
}

TEST_F(Worker, BatchesAreFreedUnderIt) {
  rdma->script({.outcome = FAILED});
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

TEST_F(Worker, TheDestructorEndsItWithStepsAndTasksPending) {
  rdma->script({.outcome = PENDING, .quiet_on_abort = false});
  start(kWorkerOnly);
  for (int i = 0; i < 50; ++i) engine->notifyBatchMaybeReady(submit());
  engine.reset();
  EXPECT_EQ(rdma->calls("uninstall"), 1);
  EXPECT_EQ(rdma->calls("freeSubBatch"), 50);
  const int polls = rdma->calls("getTransferStatus");
  rdma->notify(0);
  EXPECT_EQ(rdma->calls("getTransferStatus"), polls);
}

using Deadlines = FakedEngine;

TEST_F(Deadlines, ASilentTaskIsAbortedAndTimesOutForGood) {
  rdma->script({.outcome = PENDING});
  start({{"transfer_timeout", "10ms"}});
  const BatchID batch = submit();
  EXPECT_EQ(settle(batch), TIMEOUT);
  EXPECT_EQ(report(batch).reason, FailureReason::kTimeout);
  EXPECT_EQ(rdma->calls("abortTask"), 1);
  rdma->finish(0, COMPLETED);
  EXPECT_EQ(progress(batch), TIMEOUT);
  EXPECT_EQ(engine->transferSync({write()}).code(), Status::Code::kTimeout);
  EXPECT_EQ(tcp->lengths(), Lengths{});
}

TEST_F(Deadlines, ARequestMaySetItsOwn) {
  rdma->script({.outcome = PENDING});
  start();
  Request hasty = write();
  hasty.timeout = 5ms;
  Request patient = write();
  patient.timeout = Duration::max();
  const BatchID batch = engine->allocateBatch(3);
  ASSERT_OK(engine->submitTransfer(batch, {write(), hasty, patient}));
  EXPECT_TRUE(eventually([&] { return pollTasks(batch)[1] != PENDING; }));
  EXPECT_EQ(pollTasks(batch), (Statuses{PENDING, TIMEOUT, PENDING}));
}

TEST_F(Deadlines, TimeoutIsNotReportedWhileTheTransportMayTouchTheBuffer) {
  rdma->script({.outcome = PENDING, .quiet_on_abort = false});
  start({{"transfer_timeout", "5ms"}});
  const BatchID batch = submit();
  EXPECT_TRUE(eventually([&] { return poll(batch) != PENDING || rdma->calls("abortTask") > 0; }));
  EXPECT_EQ(poll(batch), PENDING);
  rdma->finish(0, CANCELED);
  EXPECT_EQ(poll(batch), TIMEOUT);
}

TEST_F(Deadlines, ABatchThatNobodyPollsIsToldOfItsDeadline) {
  rdma->script({.outcome = PENDING});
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

using Canceling = FakedEngine;

TEST_F(Canceling, OneTaskOrAllAreCanceledAndNoneFailsOver) {
  rdma->script({.outcome = PENDING});
  start();
  const BatchID batch = submit({1, 2, 3});
  ASSERT_OK(engine->cancelTransfer(batch, 1));
  rdma->finish(0, COMPLETED);
  EXPECT_EQ(pollTasks(batch), (Statuses{COMPLETED, CANCELED, PENDING}));
  ASSERT_OK(engine->cancelTransfer(batch));
  EXPECT_EQ(pollTasks(batch), (Statuses{COMPLETED, CANCELED, CANCELED}));
  EXPECT_EQ(report(batch, 2).reason, FailureReason::kCanceled);
  EXPECT_EQ(poll(batch), CANCELED);
  EXPECT_EQ(tcp->lengths(), Lengths{});
}

TEST_F(Canceling, ATaskIsPendingUntilItsTransportLetsGo) {
  rdma->script({.outcome = PENDING, .quiet_on_abort = false});
  start();
  const BatchID batch = submit({1, 2});
  ASSERT_OK(engine->cancelTransfer(batch));
  EXPECT_EQ(pollTasks(batch), (Statuses{PENDING, PENDING}));
  rdma->finish(0, COMPLETED);
  rdma->finish(1, FAILED);
  EXPECT_EQ(pollTasks(batch), (Statuses{COMPLETED, CANCELED}));
  EXPECT_EQ(tcp->lengths(), Lengths{});
}

TEST_F(Canceling, AFreedBatchIsReclaimedOnlyWhenItIsQuiet) {
  rdma->script({.outcome = PENDING, .quiet_on_abort = false});
  start();
  const BatchID batch = submit();
  ASSERT_OK(engine->freeBatch(batch));
  EXPECT_TRUE(eventually([&] { return rdma->calls("abortTask") == 1; }));
  linger();
  EXPECT_EQ(rdma->calls("freeSubBatch"), 0);

  rdma->finish(0, CANCELED);
  rdma->notify(0);
  EXPECT_TRUE(eventually([&] { return rdma->calls("freeSubBatch") == 1; }));
}

TEST_F(Canceling, FreeingABatchEndsAWaitForIt) {
  rdma->script({.outcome = PENDING});
  start();
  const BatchID batch = submit();
  std::thread waiter([&] { EXPECT_FALSE(engine->waitTransferCompletion(batch).ok()); });
  EXPECT_TRUE(eventually([&] { return rdma->calls("getTransferStatus") > 0; }));
  EXPECT_OK(engine->freeBatch(batch));
  waiter.join();
}

using Notifying = FakedEngine;

TEST_F(Notifying, ANotificationFollowsItsDataAndArrivesOnce) {
  rdma->script({.outcome = PENDING});
  start();
  const BatchID batch = engine->allocateBatch(2);
  ASSERT_OK(engine->submitTransfer(batch, {write(1), write(2)}, {"ready", "both"}));
  rdma->finish(0, COMPLETED);
  EXPECT_EQ(poll(batch), PENDING);
  linger();
  std::vector<Notification> received;
  ASSERT_OK(engine->receiveNotification(received));
  EXPECT_EQ(received.size(), 0U);

  rdma->finish(1, COMPLETED);
  EXPECT_EQ(settle(batch), COMPLETED);
  ASSERT_OK(engine->receiveNotification(received));
  ASSERT_EQ(received.size(), 1U);
  EXPECT_EQ(received[0].name + " " + received[0].msg, "ready both");
  ASSERT_OK(engine->receiveNotification(received));
  EXPECT_EQ(received.size(), 0U);
}

TEST_F(Notifying, NoneIsSentIfATaskFails) {
  rdma->script({.outcome = PENDING});
  start({{"max_failover_attempts", "0"}});
  const BatchID batch = engine->allocateBatch(2);
  ASSERT_OK(engine->submitTransfer(batch, {write(1), write(2)}, {"ready", ""}));
  rdma->finish(0, FAILED);
  rdma->finish(1, COMPLETED);
  EXPECT_EQ(settle(batch), FAILED);
  linger();
  std::vector<Notification> received;
  ASSERT_OK(engine->receiveNotification(received));
  EXPECT_EQ(received.size(), 0U);
}

}  // namespace
}  // namespace moonquake::test
