// A GPU that is slow or broken, on the stand-in.
#include <moonquake/fault_env.h>
#include <moonquake/fault_verbs.h>

#include <atomic>
#include <future>

#include "tests/support/gpu_fixture.h"

namespace moonquake::test {
namespace {

/// `source` on near's second GPU, and `target` on far's.
class TwoGpus : public GpuPeers {
 protected:
  void connect(std::size_t size = 100'000) {
    source = &offer(near, 1, pattern(size, 0));
    target = &offer(far, 1, zeros(size));
    open();
  }
  Request write() const { return whole(Request::WRITE, *source, *target); }
  Request read() const { return whole(Request::READ, *source, *target); }

  /// Whether the call returns only once the GPU has been let go.
  static bool waitsFor(GpuNode& node, const std::function<Status()>& call) {
    auto result = std::async(std::launch::async, call);
    const bool waited = result.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready;
    node.controls.mend();
    EXPECT_OK(result.get());
    return waited;
  }

  /// A write with a notification is not complete, or announced, while far's call is held up.
  void expectWriteToWaitFor(CudaCall call) {
    far.controls.hold(call);
    const BatchID batch = near->allocateBatch(1);
    ASSERT_OK(near->submitTransfer(batch, {write()}, {"kv", "ready"}));
    ASSERT_TRUE(far.controls.reaches(call));
    linger();
    TransferStatus task;
    EXPECT_OK(near->getTransferStatus(batch, 0, task));
    EXPECT_EQ(task.s, PENDING);
    EXPECT_EQ(near.events[EventType::kNotificationSent], 0);
    far.controls.mend();
    EXPECT_EQ(finish(batch).reason, Reason::kNone);
    EXPECT_EQ(near.events[EventType::kNotificationSent], 1);
    EXPECT_TRUE(target->read() == source->read());
  }

  void expectReadToWaitFor(CudaCall call) {
    near.controls.hold(call);
    const BatchID batch = submit({read()});
    ASSERT_TRUE(near.controls.reaches(call));
    linger();
    EXPECT_EQ(poll(batch), PENDING);
    near.controls.mend();
    EXPECT_EQ(finish(batch).reason, Reason::kNone);
    EXPECT_TRUE(source->blank());
  }

  void expectToFailUntilMended(GpuNode& node, CudaCall call, const Request& request) {
    node.controls.fail(call);
    const TaskReport report = finish(submit({request}));
    EXPECT_EQ(report.reason, Reason::kTransport);
    EXPECT_EQ(report.detail,
              &node == &far ? "at the peer, the GPU is broken" : "the GPU is broken");
    node.controls.mend();
    EXPECT_EQ(run(request), Reason::kNone);
  }

  /// The session goes silent once far has answered every call, and owes only the news of this one.
  void expectSilenceToBeNoticedDuring(CudaCall call) {
    const auto env = std::make_shared<FaultEnv>(Env::system());
    near.env = env;
    start(near, {{"control_timeout", "300ms"}});
    connect();
    far.controls.hold(call);
    const BatchID batch = submit({write()});
    ASSERT_TRUE(far.controls.reaches(call));
    linger();
    const auto silence = env->add({.purpose = Purpose::kControl});
    EXPECT_TRUE(eventually([&] { return near.events[EventType::kSessionClosed] > 0; }));
    far.controls.mend();
    env->remove(silence);
    EXPECT_EQ(finish(batch).reason, Reason::kNone);
    EXPECT_TRUE(target->read() == source->read());
  }

  Patch* source = nullptr;
  Patch* target = nullptr;
};

class Staging : public TwoGpus {};
INSTANTIATE_TEST_SUITE_P(Over, Staging, testing::Values(kOverTcp, kStagedRdma), nameOfPath);

TEST_P(Staging, ATaskIsCompleteOnlyOnceItsBytesAreOnTheGpu) {
  connect();
  expectWriteToWaitFor(CudaCall::kMakeCopies);
  target = &offer(far, 0, zeros(source->size()));
  expectReadToWaitFor(CudaCall::kMakeCopies);
}

TEST_P(Staging, ThousandsOfPagesTakeAFewBatchesFromPinnedMemory) {
  connect(1000 * 1024);
  std::vector<Request> pages;
  for (std::size_t offset = 0; offset < source->size(); offset += 1024) {
    pages.push_back({Request::WRITE, source->pointer(offset), segment, target->at(offset), 512});
  }
  near.controls.fail(CudaCall::kCopyPageable);
  far.controls.fail(CudaCall::kCopyPageable);
  const int before = near.controls[CudaCall::kStartCopies];
  EXPECT_OK(near->transferSync(pages));
  EXPECT_LE(near.controls[CudaCall::kStartCopies] - before, 2);
}

TEST_P(Staging, MemoryThatCannotBePinnedStillServes) {
  connect();
  near.controls.fail(CudaCall::kPin);
  far.controls.fail(CudaCall::kPin);
  EXPECT_EQ(run(write()), Reason::kNone);
  EXPECT_EQ(far.controls[CudaCall::kPin], 1);
  EXPECT_TRUE(target->read() == source->read());
}

TEST_P(Staging, AFailedCopyAtEitherEndFailsItsTaskAndNoLaterOne) {
  connect();
  for (const CudaCall call : {CudaCall::kStartCopies, CudaCall::kMakeCopies}) {
    for (const Request& request : {write(), read()}) {
      expectToFailUntilMended(near, call, request);
      expectToFailUntilMended(far, call, request);
    }
  }
}

TEST_P(Staging, ASlowGpuAtTheTargetDelaysNoHostTrafficAndNoDeadline) {
  const Patch& here = offer(near, kHost, pattern(100, 0));
  const Patch& there = offer(far, kHost, zeros(100));
  connect();
  far.controls.hold(CudaCall::kMakeCopies);
  const BatchID batch = submit({write()});
  ASSERT_TRUE(far.controls.reaches(CudaCall::kMakeCopies));
  EXPECT_EQ(run(whole(Request::WRITE, here, there)), Reason::kNone);
  EXPECT_EQ(poll(batch), PENDING);

  Request hurried = write();
  hurried.timeout = std::chrono::milliseconds(20);
  EXPECT_EQ(run(hurried), Reason::kTimeout);
}

TEST_P(Staging, ASessionThatGoesSilentWhileAStageIsMadeIsReplaced) {
  expectSilenceToBeNoticedDuring(CudaCall::kPin);
}

TEST_P(Staging, ASessionThatGoesSilentWhileTheTargetCopiesIsReplaced) {
  expectSilenceToBeNoticedDuring(CudaCall::kMakeCopies);
}

TEST_P(Staging, AStageThatIsSlowToMakeIsWaitedFor) {
  connect();
  far.controls.hold(CudaCall::kPin);
  Request hurried = write();
  hurried.timeout = std::chrono::milliseconds(400);
  EXPECT_EQ(run(hurried), Reason::kTimeout);
  EXPECT_EQ(near.events[EventType::kConnectionClosed], 0);
  far.controls.mend();
  EXPECT_EQ(run(write()), Reason::kNone);
}

TEST_P(Staging, NothingIsSentAfterACancelledWriteUntilItsCopyHasEnded) {
  const Patch& here = offer(near, kHost, pattern(100, 0));
  Patch& there = offer(far, kHost, zeros(100));
  connect();
  ASSERT_EQ(run(whole(Request::WRITE, here, there)), Reason::kNone);
  far.controls.hold(CudaCall::kMakeCopies);
  const BatchID cancelled = submit({write()});
  ASSERT_TRUE(far.controls.reaches(CudaCall::kMakeCopies));
  ASSERT_OK(near->cancelTransfer(cancelled));
  EXPECT_EQ(finish(cancelled).reason, Reason::kCanceled);

  const BatchID later = submit({whole(Request::WRITE, here, there)});
  EXPECT_TRUE(waitsFor(far, [&] { return near->waitTransferCompletion(later); }));
}

TEST_P(Staging, ACancelledReadEndsOnlyOnceItsCopyHas) {
  connect();
  near.controls.hold(CudaCall::kMakeCopies);
  const BatchID batch = submit({read()});
  ASSERT_TRUE(near.controls.reaches(CudaCall::kMakeCopies));
  ASSERT_OK(near->cancelTransfer(batch));
  EXPECT_TRUE(waitsFor(near, [&] { return finish(batch), Status(); }));
}

TEST_P(Staging, UnregisteringAtEitherEndWaitsForACopy) {
  for (GpuNode* node : {&near, &far}) {
    connect();
    node->controls.hold(CudaCall::kMakeCopies);
    const BatchID batch = submit({write()});
    ASSERT_TRUE(node->controls.reaches(CudaCall::kMakeCopies));
    void* const address = (node == &near ? source : target)->pointer();
    EXPECT_TRUE(waitsFor(*node, [&] { return (*node)->unregisterLocalMemory(address); }));
    EXPECT_TRUE(eventually([&] { return isTerminal(poll(batch)); }));
  }
}

TEST_P(Staging, AFenceWaitsForACopy) {
  connect();
  far.controls.hold(CudaCall::kMakeCopies);
  submit({write()});
  ASSERT_TRUE(far.controls.reaches(CudaCall::kMakeCopies));
  EXPECT_TRUE(waitsFor(far, [&] { return far->fencePeer(near->getSegmentName()); }));
}

TEST_P(Staging, UnregisteringWaitsForALocalCopyAndSparesTheOthers) {
  const Patch& first = offer(near, 0, pattern(100, 0));
  Patch& second = offer(near, 0, zeros(100));
  const Patch& doomed = offer(near, 0, zeros(100));
  near.controls.hold(CudaCall::kMakeCopies);
  const BatchID batch =
      submit({whole(Request::WRITE, first, second), whole(Request::WRITE, first, doomed)});
  ASSERT_TRUE(near.controls.reaches(CudaCall::kMakeCopies));
  EXPECT_TRUE(waitsFor(near, [&] { return near->unregisterLocalMemory(doomed.pointer()); }));
  near->waitTransferCompletion(batch);
  TransferStatus task;
  ASSERT_OK(near->getTransferStatus(batch, 0, task));
  EXPECT_EQ(task.s, COMPLETED);
  EXPECT_TRUE(second.read() == pattern(100, 0));
}

TEST_P(Staging, ManyTinyLocalCopiesGoInSeveralBatches) {
  constexpr std::size_t kCount = 20'000;
  const Patch& from = offer(near, 0, pattern(kCount, 0));
  Patch& to = offer(near, 0, zeros(kCount));
  std::vector<Request> bytes(kCount);
  for (std::size_t i = 0; i < kCount; ++i) {
    bytes[i] = {Request::WRITE, from.pointer(i), LOCAL_SEGMENT_ID, to.at(i), 1};
  }
  const int before = near.controls[CudaCall::kStartCopies];
  EXPECT_OK(near->transferSync(bytes));
  EXPECT_GE(near.controls[CudaCall::kStartCopies] - before, 3);
  EXPECT_TRUE(to.read() == pattern(kCount, 0));
}

TEST_P(Staging, AnEngineWithOnlyHostMemoryNeverCallsCuda) {
  std::atomic<int> calls{0};
  near.soft->setHook([&calls](CudaCall) { return ++calls, Status(); });
  const Patch& here = offer(near, kHost, pattern(100, 0));
  Patch& there = offer(far, 0, zeros(100));
  open();
  EXPECT_EQ(run(whole(Request::WRITE, here, there)), Reason::kNone);
  near.engine.reset();
  EXPECT_EQ(calls, 0);
}

TEST_P(Staging, AGpuThatCannotBeOpenedRefusesRegistrationUntilItCan) {
  const Patch& patch = allocate(near, 0, zeros(100));
  for (const CudaCall call : {CudaCall::kDescribe, CudaCall::kMakeStream}) {
    near.controls.fail(call);
    EXPECT_TRUE(failsWith(near->registerLocalMemory(patch.pointer(), 100), "cuda:0: the GPU is"));
    near.controls.mend();
  }
  EXPECT_OK(near->registerLocalMemory(patch.pointer(), 100));
}

class GpuDirect : public TwoGpus {};
INSTANTIATE_TEST_SUITE_P(Over, GpuDirect,
                         testing::Values(kDmabufRdma,
                                         GpuPath{"rdma_peermem", RDMA, GpuPath::kPeermem}),
                         nameOfPath);

TEST_P(GpuDirect, ItNeedsNoCopyAndATaskIsCompleteOnlyOnceFlushed) {
  connect();
  expectWriteToWaitFor(CudaCall::kFlush);
  target = &offer(far, 0, zeros(source->size()));
  expectReadToWaitFor(CudaCall::kFlush);
  EXPECT_EQ(near.controls[CudaCall::kPin] + far.controls[CudaCall::kPin], 0);
}

TEST_P(GpuDirect, TheFaultProxyCountsItsRegions) {
  const auto proxy = std::make_shared<FaultVerbs>(near.device);
  near.verbs = proxy;
  start(near);
  offer(near, 0, zeros(100));
  EXPECT_EQ(proxy->counts().mrs, near.device->counts().mrs);
}

TEST_P(GpuDirect, AGpuThatOrdersWritesIsNotFlushed) {
  for (GpuNode* node : {&near, &far}) plugIn(*node, Cuda::NicWrites::kOrdered);
  connect();
  EXPECT_OK(near->transferSync({write()}));
  EXPECT_OK(near->transferSync({read()}));
  for (const CudaCall call : {CudaCall::kFlush, CudaCall::kPin}) {
    EXPECT_EQ(near.controls[call] + far.controls[call], 0);
  }
}

TEST_P(GpuDirect, AGpuThatCannotFlushIsStagedWhileTheOtherEndIsNot) {
  plugIn(far, Cuda::NicWrites::kUnsupported);
  connect();
  expectWriteToWaitFor(CudaCall::kMakeCopies);
  target = &offer(far, 0, zeros(source->size()));
  expectReadToWaitFor(CudaCall::kFlush);
  EXPECT_EQ(near.controls[CudaCall::kPin], 0);
}

TEST_P(GpuDirect, AFailedFlushFailsItsTask) {
  connect();
  expectToFailUntilMended(far, CudaCall::kFlush, write());
  expectToFailUntilMended(near, CudaCall::kFlush, read());
}

TEST_P(GpuDirect, ATaskEndsInTimeThoughItsFlushDoesNot) {
  connect();
  ASSERT_EQ(run(write()), Reason::kNone);
  far.controls.hold(CudaCall::kFlush);
  const BatchID batch = submit({write()});
  ASSERT_TRUE(far.controls.reaches(CudaCall::kFlush));
  ASSERT_OK(near->cancelTransfer(batch));
  EXPECT_EQ(finish(batch).reason, Reason::kCanceled);
  far.controls.mend();
  EXPECT_EQ(run(write()), Reason::kNone);
}

class Ipc : public TwoGpus {
 protected:
  /// A write that near's GPU has begun, and does not finish.
  BatchID stuckWrite() {
    near.controls.hold(CudaCall::kMakeCopies);
    const BatchID batch = submit({write()});
    EXPECT_TRUE(near.controls.reaches(CudaCall::kMakeCopies));
    return batch;
  }
};
INSTANTIATE_TEST_SUITE_P(Over, Ipc, testing::Values(kOverIpc), nameOfPath);

TEST_P(Ipc, ItIsChosenByItselfAndThousandsOfPagesAreOneBatch) {
  for (GpuNode* node : {&near, &far}) {
    start(*node, {{"transports/tcp/enable", "true"}, {"transports/rdma/enable", "true"}});
  }
  connect(4096 * 256);
  ASSERT_EQ(
      finish(submit({{Request::WRITE, source->pointer(), segment, target->at(), 1}})).transport,
      NVLINK);
  std::vector<Request> pages;
  std::string expected = zeros(source->size());
  const std::string bytes = source->read();
  for (std::size_t offset = 0; offset < bytes.size(); offset += 256) {
    pages.push_back({Request::WRITE, source->pointer(offset), segment, target->at(offset), 100});
    expected.replace(offset, 100, bytes, offset, 100);
  }
  const int before = near.controls[CudaCall::kStartCopies];
  EXPECT_OK(near->transferSync(pages));
  EXPECT_EQ(near.controls[CudaCall::kStartCopies] - before, 1);
  EXPECT_EQ(near.controls[CudaCall::kOpenIpc], 1);
  EXPECT_TRUE(target->read() == expected);
}

TEST_P(Ipc, ATaskIsCompleteOnlyOnceItsCopyIs) {
  connect();
  expectReadToWaitFor(CudaCall::kMakeCopies);
}

TEST_P(Ipc, AFailedCopyFailsItsTaskAndNoLaterOne) {
  connect();
  expectToFailUntilMended(near, CudaCall::kStartCopies, write());
  expectToFailUntilMended(near, CudaCall::kMakeCopies, read());
}

TEST_P(Ipc, MemoryThatCannotBeExportedOrOpenedGoesAnotherWay) {
  for (GpuNode* node : {&near, &far}) start(*node, {{"transports/tcp/enable", "true"}});
  far.controls.fail(CudaCall::kExportIpc);
  connect();
  TaskReport report = finish(submit({write()}));
  EXPECT_EQ(std::tuple(report.reason, report.transport, report.failovers),
            std::tuple(Reason::kNone, TCP, 0));

  far.controls.mend();
  near.controls.fail(CudaCall::kOpenIpc);
  connect();
  report = finish(submit({write()}));
  EXPECT_EQ(std::tuple(report.reason, report.transport, report.failovers),
            std::tuple(Reason::kNone, TCP, 1));
  EXPECT_TRUE(target->read() == source->read());
  near.controls.mend();
  EXPECT_TRUE(eventually([&] { return finish(submit({write()})).transport == NVLINK; }));
}

TEST_P(Ipc, NoHandleIsMadeForMemoryThatPeersMayNotWrite) {
  offer(far, 0, zeros(100), kGlobalReadOnly);
  offer(far, 0, zeros(100), kLocalReadWrite);
  EXPECT_EQ(far.controls[CudaCall::kExportIpc], 0);
}

TEST_P(Ipc, UnregisteringWaitsForAPeersCopyWhichThenDoesNotCount) {
  connect();
  const BatchID batch = stuckWrite();
  std::promise<Status> unregistered;
  far->unregisterLocalMemory(target->pointer(), 0,
                             [&](const Status& status) { unregistered.set_value(status); });
  // The target's executor has dealt with that before it answers this.
  open();
  EXPECT_TRUE(waitsFor(near, [&] { return unregistered.get_future().get(); }));
  EXPECT_EQ(finish(batch).reason, Reason::kStale);
  EXPECT_TRUE(eventually([&] { return near.soft->counts().mappings == 0; }));
}

TEST_P(Ipc, AFenceAndAShutdownWaitForAPeersCopy) {
  connect();
  stuckWrite();
  EXPECT_TRUE(waitsFor(near, [&] { return far->fencePeer(near->getSegmentName()); }));
  ASSERT_TRUE(eventually([&] { return near.events[EventType::kSessionClosed] > 0; }));
  open();
  stuckWrite();
  EXPECT_TRUE(waitsFor(near, [&] { return far->shutdown(); }));
}

TEST_P(Ipc, UnregisteringAndShutdownFailUntilAPeersCopyEnds) {
  start(far, {{"control_timeout", "20ms"}});
  connect();
  stuckWrite();
  EXPECT_TRUE(failsWith(far->unregisterLocalMemory(target->pointer()), "in the middle of a copy"));
  EXPECT_TRUE(failsWith(far->unregisterLocalMemory(target->pointer()), "in the middle of a copy"));
  EXPECT_TRUE(failsWith(far->shutdown(), "in the middle of a copy"));
  near.controls.mend();
  EXPECT_TRUE(eventually([&] { return far->unregisterLocalMemory(target->pointer()).ok(); }));
  EXPECT_OK(far->shutdown());
}

TEST_P(Ipc, TheDestructorDoesNotFreeWhatAPeersCopyMayStillReach) {
  start(far, {{"control_timeout", "20ms"}});
  connect();
  void* memory = nullptr;
  ASSERT_OK(far->allocateLocalMemory(&memory, source->size(), "cuda:0"));
  ASSERT_OK(far->registerLocalMemory(memory, source->size()));
  open();
  near.controls.hold(CudaCall::kMakeCopies);
  submit({{Request::WRITE, source->pointer(), segment, addressOf(memory), source->size()}});
  ASSERT_TRUE(near.controls.reaches(CudaCall::kMakeCopies));
  far.engine.reset();
  ASSERT_TRUE(far.cuda->find(addressOf(memory)));

  near.controls.mend();
  near.engine.reset();
  EXPECT_OK(far.cuda->free(0, addressOf(memory)));
}

TEST_P(Ipc, ACopyThatWasOnlyQueuedDelaysNoUnregisteringAndNeverLands) {
  connect();
  Patch& other = offer(far, 1, zeros(source->size()));
  ASSERT_EQ(run({Request::READ, source->pointer(), segment, other.at(), 1}), Reason::kNone);
  stuckWrite();
  const BatchID queued = submit({whole(Request::WRITE, *source, other)});
  linger();
  ASSERT_OK(far->unregisterLocalMemory(other.pointer()));
  near.controls.mend();
  EXPECT_EQ(finish(queued).reason, Reason::kStale);
  EXPECT_TRUE(other.blank());
}

class StagedRdma : public TwoGpus {};
INSTANTIATE_TEST_SUITE_P(Over, StagedRdma, testing::Values(kStagedRdma), nameOfPath);

TEST_P(StagedRdma, ItMovesToAnotherRailWhenAPortGoesDown) {
  start(near, {{"transports/rdma/watchdog", "50ms"}});
  connect(4 << 20);
  ASSERT_EQ(run({Request::WRITE, source->pointer(), segment, target->at(), 1}), Reason::kNone);
  const BatchID batch = submit({write()});
  far.device->setPortUp(0, false, true);
  EXPECT_EQ(finish(batch).reason, Reason::kNone);
  EXPECT_TRUE(target->read() == source->read());
}

TEST_P(StagedRdma, ItMovesToTcpWhenTheWireIsCut) {
  start(far, {{"transports/tcp/enable", "true"}});
  start(near, {{"transports/tcp/enable", "true"}, {"transports/rdma/watchdog", "20ms"}});
  connect();
  network->setFilter([](SoftPacket&) { return false; });
  EXPECT_EQ(finish(submit({write()})).transport, TCP);
  EXPECT_TRUE(target->read() == source->read());
}

TEST_P(StagedRdma, AStageThatNoNicWillTakeIsTriedAgainOrLeftForTcp) {
  struct Full : ForwardingVerbs {
    using ForwardingVerbs::ForwardingVerbs;
    ibv_mr* regMr(ibv_pd* pd, void* address, std::size_t length, int access) override {
      if (length < (1 << 20) || refusals-- <= 0) return inner().regMr(pd, address, length, access);
      errno = ENOMEM;
      return nullptr;
    }
    std::atomic<int> refusals{10};
  };
  for (const bool tcp : {false, true}) {
    const auto full = std::make_shared<Full>(far.device);
    far.verbs = full;
    for (GpuNode* node : {&near, &far})
      start(*node, {{"transports/tcp/enable", tcp ? "true" : "false"}});
    connect();
    const TaskReport report = finish(submit({write()}));
    EXPECT_EQ(report.reason, Reason::kNone);
    EXPECT_EQ(report.transport, tcp ? TCP : RDMA);
    EXPECT_TRUE(target->read() == source->read());
  }
}

}  // namespace
}  // namespace moonquake::test
