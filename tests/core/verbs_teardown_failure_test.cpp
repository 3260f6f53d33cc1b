// A driver that refuses to destroy MRs and QPs, so that the NIC may go on writing.
#include <moonquake/forwarding_verbs.h>
#include <moonquake/internal/soft_wire.h>
#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <mutex>

#include "tests/support/engine_pair_fixture.h"

namespace moonquake::test {
namespace {

struct RefusingVerbs : ForwardingVerbs {
  using ForwardingVerbs::ForwardingVerbs;

  int deregMr(ibv_mr* mr) override {
    if (dereg_failures == 0) return ForwardingVerbs::deregMr(mr);
    --dereg_failures;
    return error;
  }
  int destroyQp(ibv_qp* qp) override { return keeps_qps ? error : ForwardingVerbs::destroyQp(qp); }
  int destroyCq(ibv_cq* cq) override { return keeps_cqs ? error : ForwardingVerbs::destroyCq(cq); }
  int modifyQp(ibv_qp* qp, ibv_qp_attr* attr, int mask) override {
    const bool stops = attr->qp_state == IBV_QPS_RESET || attr->qp_state == IBV_QPS_ERR;
    return stops && keeps_qps_running ? error : ForwardingVerbs::modifyQp(qp, attr, mask);
  }

  void keepMrs() { dereg_failures = 1 << 30; }
  void keepQpsRunning() { keeps_qps = keeps_qps_running = true; }
  void relent() {
    dereg_failures = 0;
    keeps_qps = keeps_qps_running = keeps_cqs = false;
  }

  /// It is also what a removed device gives, but this one has not been removed.
  const int error = EIO;
  std::atomic<int> dereg_failures{0};
  std::atomic<bool> keeps_qps{false}, keeps_qps_running{false}, keeps_cqs{false};
};

class DriverRefusals : public Peers {
 protected:
  void TearDown() override {
    if (driver) driver->relent();
    network->setFilter(nullptr);
    Peers::TearDown();
  }

  /// Starts both engines again, that one on the refusing driver, with one rail that is connected.
  void refuseAt(Node& node, Settings settings = {}) {
    driver = std::make_shared<RefusingVerbs>(node.device);
    settings.merge(Settings{{"transports/rdma/watchdog", "60s"},
                            {"transports/rdma/devices", node.device->deviceNames().at(0)}});
    for (Node* each : {&far, &near}) start(*each, settings, each == &node ? driver : nullptr);
    reopen();
    ASSERT_EQ(write(kSize - 100), Reason::kNone);
  }

  /// Submits a request, and keeps its payload on the wire on the way to `to`.
  BatchID submitAndHold(const Request& request, const Node& to) {
    network->setFilter([this, gid = softGid(&to == &far ? 1 : 0, 0)](SoftPacket& packet) {
      if (packet.destination != gid) return true;
      const std::lock_guard lock(mutex_);
      held_.push_back(packet);
      return false;
    });
    const BatchID batch = near->allocateBatch(1);
    EXPECT_OK(near->submitTransfer(batch, {request}));
    EXPECT_TRUE(eventually([this] {
      const std::lock_guard lock(mutex_);
      return !held_.empty();
    }));
    return batch;
  }

  void deliverHeld(const Node& to) {
    network->setFilter(nullptr);
    for (const SoftPacket& packet : std::exchange(held_, {})) to.device->receive(packet);
  }

  TransferStatusEnum poll(BatchID batch) const {
    TransferStatus status;
    EXPECT_OK(near->getTransferStatus(batch, status));
    return status.s;
  }

  std::shared_ptr<RefusingVerbs> driver;

 private:
  std::mutex mutex_;
  std::vector<SoftPacket> held_;
};
INSTANTIATE_TEST_SUITE_P(Over, DriverRefusals, testing::Values(RDMA),
                         [](const auto&) { return "rdma"; });

TEST_P(DriverRefusals, UnregisteringFailsAndKeepsTheMemoryUntilItsMrIsGone) {
  refuseAt(far);
  const std::size_t mrs = far.device->counts().mrs;
  void* memory = nullptr;
  ASSERT_OK(far->allocateLocalMemory(&memory, 4096));
  ASSERT_OK(far->registerLocalMemory(memory, 4096));
  driver->keepMrs();
  ASSERT_TRUE(failsWith(far->unregisterLocalMemory(memory), "dereg_mr"));
  EXPECT_TRUE(failsWith(far->unregisterLocalMemory(memory), "dereg_mr"));
  EXPECT_TRUE(failsWith(far->freeLocalMemory(memory), "still registered"));
  EXPECT_TRUE(failsWith(far->registerLocalMemory(memory, 4096), "overlaps"));
  driver->relent();
  EXPECT_OK(far->unregisterLocalMemory(memory));
  EXPECT_EQ(far.device->counts().mrs, mrs);
  EXPECT_OK(far->freeLocalMemory(memory));
}

TEST_P(DriverRefusals, OneRefusalCostsNothing) {
  refuseAt(far);
  const std::size_t mrs = far.device->counts().mrs;
  driver->dereg_failures = 1;
  EXPECT_OK(far->unregisterLocalMemory(far.memory.data()));
  EXPECT_EQ(far.device->counts().mrs, mrs - 1);
}

TEST_P(DriverRefusals, AQpThatCannotBeDestroyedIsStoppedAndDestroyedLater) {
  refuseAt(far);
  submitAndHold(request(Request::WRITE), far);
  driver->keeps_qps = true;
  ASSERT_OK(far->fencePeer(near->getSegmentName()));
  deliverHeld(far);
  ASSERT_TRUE(farIsBlank(0, 100));
  driver->relent();
  EXPECT_TRUE(eventually([&] { return far.device->counts().qps == 0; }));
}

TEST_P(DriverRefusals, FencingAndUnregisteringFailWhileAQpCannotBeStopped) {
  refuseAt(far);
  driver->keepQpsRunning();
  EXPECT_TRUE(failsWith(far->fencePeer(near->getSegmentName()), "destroy_qp"));
  EXPECT_TRUE(failsWith(far->fencePeer(near->getSegmentName()), "destroy_qp"));
  EXPECT_TRUE(failsWith(far->unregisterLocalMemory(far.memory.data()), "destroy_qp"));
  driver->relent();
  EXPECT_OK(far->fencePeer(near->getSegmentName()));
  EXPECT_OK(far->unregisterLocalMemory(far.memory.data()));
  EXPECT_EQ(far.device->counts().qps, 0U);
}

TEST_P(DriverRefusals, AnInitiatorsFenceIsNotConfirmedWhileItsWriteCanLand) {
  refuseAt(far);
  const BatchID first = submitAndHold(request(Request::WRITE), far);
  driver->keepQpsRunning();
  ASSERT_OK(near->cancelTransfer(first));
  EXPECT_TRUE(failsWith(near->waitTransferCompletion(first), "canceled"));
  network->setFilter(nullptr);

  near.memory.replace(0, 100, 100, 'n');
  Request second = request(Request::WRITE);
  second.timeout = std::chrono::milliseconds(300);
  EXPECT_EQ(run(second), Reason::kTimeout);
  EXPECT_EQ(near.events[EventType::kFenceConfirmed], 0);
  driver->relent();
  EXPECT_EQ(write(), Reason::kNone);
  deliverHeld(far);
  EXPECT_EQ(far.memory.substr(0, 100), std::string(100, 'n'));
}

TEST_P(DriverRefusals, AnInitiatorStillFencesAConnectionThatTheTargetFailedToClose) {
  refuseAt(far);
  std::string other(100, 0);
  ASSERT_OK(far->registerLocalMemory(other.data(), other.size()));
  ASSERT_EQ(run({Request::WRITE, near.memory.data(), segment, addressOf(other.data()), 100}),
            Reason::kNone);
  const BatchID batch = submitAndHold(request(Request::WRITE), far);
  driver->keepQpsRunning();
  network->setFilter(nullptr);
  EXPECT_TRUE(failsWith(far->unregisterLocalMemory(other.data()), "destroy_qp"));
  ASSERT_TRUE(
      eventually([&] { return near.events[EventType::kFenceSent] > 0 || poll(batch) != PENDING; }));
  linger();
  EXPECT_EQ(poll(batch), PENDING);
  driver->relent();
  EXPECT_OK(near->waitTransferCompletion(batch));
  EXPECT_OK(far->unregisterLocalMemory(other.data()));
}

TEST_P(DriverRefusals, ASuccessorIsNotAdmittedWhileItsPredecessorsWriteCanLand) {
  refuseAt(far);
  submitAndHold(request(Request::WRITE), far);
  driver->keepQpsRunning();
  start(near, {{"rpc_server_port", std::to_string(near->getRpcServerAddress().port)},
               {"transfer_timeout", "300ms"}});
  EXPECT_EQ(near->openSegment(segment, far->getSegmentName()).code(), Status::Code::kTimeout);
  driver->relent();
  EXPECT_TRUE(eventually([&] { return near->openSegment(segment, far->getSegmentName()).ok(); }));
  deliverHeld(far);
  EXPECT_TRUE(farIsBlank(0, 100));
}

TEST_P(DriverRefusals, ATaskEndsOnlyWhenItsReadCanNoLongerLand) {
  refuseAt(near);
  const BatchID batch = submitAndHold(request(Request::READ), near);
  driver->keepQpsRunning();
  ASSERT_OK(near->cancelTransfer(batch));
  ASSERT_TRUE(eventually([&] { return near.events[EventType::kConnectionClosed] > 0; }));
  linger();
  ASSERT_EQ(poll(batch), PENDING);
  EXPECT_TRUE(failsWith(near->unregisterLocalMemory(near.memory.data()), "destroy_qp"));

  // The driver still refuses, but the QP has no more work.
  deliverHeld(near);
  EXPECT_TRUE(failsWith(near->waitTransferCompletion(batch), "canceled"));
  EXPECT_OK(near->unregisterLocalMemory(near.memory.data()));
}

TEST_P(DriverRefusals, AFailedShutdownEndsNoTaskWhoseReadCanLand) {
  refuseAt(near);
  const BatchID batch = submitAndHold(request(Request::READ), near);
  driver->keepQpsRunning();
  ASSERT_TRUE(failsWith(near->shutdown(), "destroy_qp"));
  EXPECT_EQ(poll(batch), PENDING);
  EXPECT_TRUE(failsWith(near->unregisterLocalMemory(near.memory.data()), "destroy_qp"));
  driver->relent();
  EXPECT_TRUE(failsWith(near->waitTransferCompletion(batch), "canceled"));
  EXPECT_OK(near->shutdown());
  EXPECT_EQ(near.device->counts(), VerbsCounts{});
}

TEST_P(DriverRefusals, ShutdownFailsUntilEverythingIsDestroyed) {
  refuseAt(far);
  driver->keepMrs();
  driver->keeps_qps = driver->keeps_cqs = true;
  ASSERT_TRUE(failsWith(far->shutdown(), "dereg_mr"));
  EXPECT_FALSE(far->available());
  driver->dereg_failures = 0;
  EXPECT_TRUE(failsWith(far->shutdown(), "destroy_qp"));
  driver->keeps_qps = false;
  EXPECT_TRUE(failsWith(far->shutdown(), "destroy_cq"));
  driver->relent();
  EXPECT_OK(far->shutdown());
  EXPECT_EQ(far.device->counts(), VerbsCounts{});
}

TEST_P(DriverRefusals, TheDestructorDoesNotFreeMemoryThatStillHasAnMr) {
  driver = std::make_shared<RefusingVerbs>(network->addHost({.gids = {softGid(2, 0)}}));
  void* memory = nullptr;
  {
    TransferEngine engine(makeConfig({{"log_level", "off"}}), {.verbs = driver});
    ASSERT_OK(engine.allocateLocalMemory(&memory, kSize));
    ASSERT_OK(engine.registerLocalMemory(memory, kSize));
    *static_cast<char*>(memory) = 'k';
    driver->keepMrs();
  }
  ASSERT_EQ(msync(memory, kSize, MS_ASYNC), 0) << "it has been unmapped";
  EXPECT_EQ(*static_cast<char*>(memory), 'k');
}

}  // namespace
}  // namespace moonquake::test
