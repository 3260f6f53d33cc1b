// Tests of named segments: which restarts and registrations a transfer follows, and which it must
// not.
#include <gmock/gmock.h>
#include <moonquake/fault_env.h>
#include <moonquake/fault_proxy_transport.h>

#include <algorithm>
#include <thread>

#include "engine/core/named_segment.h"
#include "tests/support/engine_pair_fixture.h"

namespace moonquake::test {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kBlock = 4096;

/// `segment` is the initiator's named segment for the target, which has registered only the first
/// block of its memory.
class NamedSegmentTest : public EnginePairTest {
 protected:
  void SetUp() override {
    initiator.env = network_faults;
    EnginePairTest::SetUp();
    port = std::to_string(target->getRpcServerAddress().port);
    restartTarget();
    startInitiator();
  }

  void startInitiator(const SettingsMap& settings = {}) {
    start(initiator, settings);
    ASSERT_OK(initiator->openNamedSegment(segment, target->getSegmentName()));
  }

  /// Restarts the target under the same name, with these blocks registered at the same addresses.
  void restartTarget(const std::vector<std::size_t>& blocks = {0}) {
    const auto config = makeConfig({{"rpc_server_port", port},
                                    {"transports/rdma/enable", GetParam() == RDMA ? "1" : "0"},
                                    {"log_level", "off"}});
    target.engine.reset();
    target.engine = std::make_unique<TransferEngine>(config, EngineOptions{.verbs = target.device});
    ASSERT_OK(target->startStatus());
    for (const std::size_t block : blocks) reregister(block);
  }

  void reregister(std::size_t block, std::size_t length = kBlock,
                  Permission permission = kGlobalReadWrite) {
    char* const base = &target.memory[block * kBlock];
    target->unregisterLocalMemory(base);
    std::fill_n(base, length, 0);
    ASSERT_OK(target->registerLocalMemory(base, length, permission));
  }

  Request writeTo(std::size_t block, std::size_t length = kBlock) {
    return request(Request::WRITE, block * kBlock, length);
  }

  /// Starts a call while the network is down. `endOutageAndWait` restores the network and waits for
  /// the call.
  BatchID submitDuringOutage(const std::vector<Request>& requests) {
    if (!outage) outage = network_faults->add({});
    const BatchID batch = initiator->allocateBatch(requests.size());
    EXPECT_OK(initiator->submitTransfer(batch, requests));
    std::this_thread::sleep_for(10 * PeerUptimeClock::kTolerance);
    return batch;
  }
  Status endOutageAndWait(BatchID batch) {
    if (outage) network_faults->remove(*std::exchange(outage, std::nullopt));
    return initiator->waitTransferCompletion(batch);
  }

  /// Counts the bytes written to the target. It shuts the target down first, so that nothing is
  /// still in flight.
  std::size_t bytesLanded() {
    target->shutdown();
    return kSize - std::ranges::count(target.memory, 0);
  }

  std::size_t notificationsAtTarget() {
    std::vector<Notification> received;
    EXPECT_OK(target->receiveNotification(received));
    return received.size();
  }

  std::shared_ptr<FaultProxyTransport> wrapInitiatorTransport(const SettingsMap& settings) {
    std::shared_ptr<FaultProxyTransport> proxy;
    const auto wrap = [&](TransportType type, std::shared_ptr<Transport> inner) {
      if (type == GetParam()) inner = proxy = std::make_shared<FaultProxyTransport>(inner);
      return inner;
    };
    const SettingsMap defaults = {{"transports/rdma/enable", GetParam() == RDMA ? "1" : "0"},
                                  {"transports/tcp/enable", GetParam() == TCP ? "1" : "0"},
                                  {"transports/rdma/watchdog", "1s"},
                                  {"transfer_timeout", "60s"},
                                  {"log_level", "off"}};
    initiator.engine.reset();
    initiator.engine = std::make_unique<TransferEngine>(
        makeConfig(settings, defaults),
        EngineOptions{.verbs = initiator.device, .wrap_transport = wrap});
    EXPECT_OK(initiator->registerLocalMemory(initiator.memory.data(), kSize));
    EXPECT_OK(initiator->openNamedSegment(segment, target->getSegmentName()));
    return proxy;
  }

  /// Returns 64 requests that together write the first block.
  std::vector<Request> scattered() {
    std::vector<Request> requests;
    for (std::size_t at = 0; at < kBlock; at += 64)
      requests.push_back(request(Request::WRITE, at, 64));
    return requests;
  }

  const std::shared_ptr<FaultEnv> network_faults = std::make_shared<FaultEnv>(Env::system());
  std::optional<FaultEnv::FaultId> outage;
  std::string port;
};

INSTANTIATE_TEST_SUITE_P(Over, NamedSegmentTest, testing::Values(TCP, RDMA),
                         [](const auto& test) { return std::string(toString(test.param)); });

TEST_P(NamedSegmentTest, FollowsMemoryThatWasRegisteredBeforeTheCall) {
  reregister(0, kBlock, kGlobalReadOnly);
  EXPECT_EQ(run(writeTo(0)), Reason::kDenied);
  reregister(0);
  EXPECT_EQ(run(writeTo(0)), Reason::kNone);
  reregister(0);
  EXPECT_EQ(run(writeTo(0)), Reason::kNone);
  EXPECT_TRUE(failsWith(initiator->transferSync({writeTo(0, 2 * kBlock)}), "run past the end"));
  EXPECT_EQ(run(writeTo(5)), Reason::kOutOfRange);
  reregister(0, 2 * kBlock);
  reregister(5);
  EXPECT_OK(initiator->transferSync({writeTo(0, 2 * kBlock), writeTo(5)}));
  EXPECT_EQ(bytesLanded(), 3 * kBlock);
}

TEST_P(NamedSegmentTest, NeverFollowsMemoryThatWasReregisteredDuringTheCall) {
  ASSERT_OK(initiator->reopenSegment(segment));
  reregister(1);
  const BatchID known = submitDuringOutage({writeTo(0)});
  const BatchID never_looked_up = submitDuringOutage({writeTo(1)});
  const BatchID not_yet_registered = submitDuringOutage({writeTo(2)});
  for (const std::size_t block : {0, 1, 2}) reregister(block);
  EXPECT_TRUE(failsWith(endOutageAndWait(known), "stale"));
  EXPECT_TRUE(failsWith(endOutageAndWait(never_looked_up), "stale"));
  EXPECT_TRUE(failsWith(endOutageAndWait(not_yet_registered), "stale"));
  EXPECT_EQ(bytesLanded(), 0U);
}

TEST_P(NamedSegmentTest, APlainHandleNeverFollowsUnseenMemoryThatWasReregistered) {
  ASSERT_OK(initiator->openSegment(segment, target->getSegmentName()));
  reregister(1);
  reregister(2);
  const BatchID replaced = submitDuringOutage({writeTo(1)});
  const BatchID kept = submitDuringOutage({writeTo(2)});
  reregister(1);
  EXPECT_TRUE(failsWith(endOutageAndWait(replaced), "stale"));
  EXPECT_OK(endOutageAndWait(kept));
  EXPECT_EQ(bytesLanded(), kBlock);
}

TEST_P(NamedSegmentTest, ASlowNetworkHidesNoRegistrationDuringTheCall) {
  ASSERT_OK(initiator->reopenSegment(segment));
  reregister(1);
  network_faults->add({.effect = NetworkFault::kDelay, .delay = 40ms});
  // A new named segment has had no fast reply from which to estimate the peer's clock.
  ASSERT_OK(initiator->openNamedSegment(segment, target->getSegmentName()));
  const BatchID batch = submitDuringOutage({writeTo(1)});
  reregister(1);
  EXPECT_TRUE(failsWith(endOutageAndWait(batch), "stale"));
  // A range that was never registered before needs no such proof of its age.
  reregister(2);
  EXPECT_EQ(run(writeTo(2)), Reason::kNone);
  EXPECT_EQ(bytesLanded(), kBlock);
}

TEST_P(NamedSegmentTest, AfterARestartOnlyTheOldAddressesWaitForAReopening) {
  ASSERT_EQ(run(writeTo(0)), Reason::kNone);
  // The application could have learnt these addresses from the peer, although its engine never
  // looks them up.
  reregister(1);
  reregister(2);
  ASSERT_OK(target->unregisterLocalMemory(&target.memory[2 * kBlock]));

  restartTarget({0, 1, 2, 3});
  for (int turn = 0; turn < 2; ++turn) {
    for (const std::size_t block : {0, 1, 2}) EXPECT_EQ(run(writeTo(block)), Reason::kStale);
    EXPECT_EQ(run(request(Request::READ)), Reason::kStale);
    EXPECT_EQ(run(writeTo(3)), Reason::kNone);
    EXPECT_OK(initiator->refreshSegment(segment));
  }
  EXPECT_TRUE(targetIsZero(0, 3 * kBlock));

  ASSERT_OK(initiator->reopenSegment(segment));
  EXPECT_OK(initiator->transferSync({writeTo(0), writeTo(1), writeTo(2)}));
  EXPECT_EQ(bytesLanded(), 4 * kBlock);
}

TEST_P(NamedSegmentTest, AnIdleCallerLearnsOfNewAddressesAfterFences) {
  for (int fences = 0; fences < 2; ++fences) {
    ASSERT_OK(initiator->reopenSegment(segment));
    const int sessions = initiator.events[EventType::kSessionOpened];
    ASSERT_OK(target->fencePeer(initiator->getSegmentName()));
    ASSERT_TRUE(eventually([&] { return initiator.events[EventType::kSessionOpened] > sessions; }));
  }
  EXPECT_TRUE(failsWith(initiator->refreshSegment(segment), "fenced"));
  reregister(1);
  restartTarget({1, 2});
  EXPECT_EQ(run(writeTo(1)), Reason::kStale);
  EXPECT_EQ(run(writeTo(2)), Reason::kNone);
}

TEST_P(NamedSegmentTest, IfAnUpdateMayHaveBeenLostEveryAddressWaitsForAReopening) {
  ASSERT_EQ(run(writeTo(0)), Reason::kNone);
  const int closed = initiator.events[EventType::kSessionClosed];
  network_faults->resetStreams();
  ASSERT_TRUE(eventually([&] { return initiator.events[EventType::kSessionClosed] > closed; }));
  outage = network_faults->add({});
  reregister(1);
  restartTarget({1, 2});
  network_faults->remove(*outage);
  EXPECT_EQ(run(writeTo(1)), Reason::kStale);
  EXPECT_EQ(run(writeTo(2)), Reason::kStale);

  // The lost updates do not affect the next restart.
  ASSERT_OK(initiator->reopenSegment(segment));
  restartTarget({3});
  EXPECT_EQ(run(writeTo(3)), Reason::kNone);
}

TEST_P(NamedSegmentTest, AFenceHoldsUnderAnotherSpellingOfTheName) {
  ASSERT_EQ(run(writeTo(0)), Reason::kNone);
  ASSERT_OK(target->fencePeer(initiator->getSegmentName()));
  ASSERT_OK(initiator->openNamedSegment(segment, "localhost:" + port));
  EXPECT_EQ(run(writeTo(0)), Reason::kFenced);
  ASSERT_OK(initiator->reopenSegment(segment));
  EXPECT_EQ(run(writeTo(0)), Reason::kNone);
}

TEST_P(NamedSegmentTest, RemembersTheAddressesOfEveryPredecessor) {
  ASSERT_EQ(run(writeTo(0)), Reason::kNone);
  restartTarget({1});
  ASSERT_EQ(run(writeTo(1)), Reason::kNone);
  restartTarget({0, 1, 2});
  EXPECT_EQ(run(writeTo(0)), Reason::kStale);
  EXPECT_EQ(run(writeTo(1)), Reason::kStale);
  EXPECT_EQ(run(writeTo(2)), Reason::kNone);
}

TEST_P(NamedSegmentTest, NeverFollowsARestartDuringTheCall) {
  const BatchID first_call = submitDuringOutage({writeTo(1)});
  restartTarget({1});
  EXPECT_TRUE(failsWith(endOutageAndWait(first_call), "stale"));
  ASSERT_OK(initiator->reopenSegment(segment));
  const BatchID later_call = submitDuringOutage({writeTo(2)});
  restartTarget({2});
  EXPECT_TRUE(failsWith(endOutageAndWait(later_call), "stale"));
  EXPECT_EQ(bytesLanded(), 0U);
}

TEST_P(NamedSegmentTest, AReopeningDoesNotApplyToEarlierCalls) {
  ASSERT_OK(initiator->reopenSegment(segment));
  restartTarget();
  const BatchID before_restart_was_known = submitDuringOutage({writeTo(0)});
  initiator->reopenSegment(segment, nullptr);
  EXPECT_TRUE(failsWith(endOutageAndWait(before_restart_was_known), "stale"));

  ASSERT_OK(initiator->reopenSegment(segment));
  reregister(1);
  ASSERT_OK(target->fencePeer(initiator->getSegmentName()));
  outage = network_faults->add({});
  initiator->reopenSegment(segment, nullptr);
  EXPECT_TRUE(failsWith(endOutageAndWait(submitDuringOutage({writeTo(1)})), "fenced"));
  EXPECT_EQ(bytesLanded(), 0U);
}

TEST_P(NamedSegmentTest, AFenceHoldsUntilAReopening) {
  ASSERT_EQ(run(writeTo(0)), Reason::kNone);
  ASSERT_OK(target->fencePeer(initiator->getSegmentName()));
  reregister(0);
  reregister(1);
  EXPECT_EQ(run(writeTo(0)), Reason::kFenced);
  // Here only the lookup sees the fence.
  EXPECT_EQ(run(writeTo(1)), Reason::kFenced);
  EXPECT_TRUE(failsWith(initiator->refreshSegment(segment), "fenced"));
  EXPECT_TRUE(failsWith(initiator->sendNotification(segment, {}), "fenced"));
  EXPECT_EQ(run(writeTo(0)), Reason::kFenced);
  EXPECT_TRUE(targetIsZero());

  ASSERT_OK(initiator->reopenSegment(segment));
  EXPECT_EQ(run(writeTo(0)), Reason::kNone);
}

TEST_P(NamedSegmentTest, ANameThatHasLostItsSnapshotRemembersFencesAndRestarts) {
  const auto evict_snapshot = [this] {
    for (std::size_t i = 0; i < 2 * SegmentSnapshotLru::kCapacity + 2; ++i) {
      SegmentID other = 0;
      ASSERT_OK(initiator->openNamedSegment(other, target->getSegmentName()));
      ASSERT_OK(initiator->reopenSegment(other));
    }
    SegmentInfo info;
    ASSERT_OK(initiator->getSegmentInfo(segment, info));
    ASSERT_TRUE(info.buffers.empty());
  };
  ASSERT_EQ(run(writeTo(0)), Reason::kNone);
  evict_snapshot();
  ASSERT_OK(target->fencePeer(initiator->getSegmentName()));
  EXPECT_EQ(run(writeTo(0)), Reason::kFenced);
  restartTarget();
  EXPECT_EQ(run(writeTo(0)), Reason::kStale);
}

TEST_P(NamedSegmentTest, ASubmissionLargerThanTheQueueMovesWithoutPolls) {
  startInitiator({{"max_pending_tasks", "16"}, {"enable_auto_failover_on_poll", "false"}});
  const BatchID batch = initiator->allocateBatch(64);
  ASSERT_OK(initiator->submitTransfer(batch, scattered(), {"a", "b"}));
  ASSERT_TRUE(eventually([this] { return notificationsAtTarget() == 1; }));
  EXPECT_EQ(bytesLanded(), kBlock);
}

TEST_P(NamedSegmentTest, AbsorbsFaultsWithoutPolls) {
  const auto proxy = wrapInitiatorTransport({{"max_pending_tasks", "64"}});
  proxy->resetPolicy({.submit_fail_rate = 0.2, .status_corrupt_rate = 0.2});
  ASSERT_OK(initiator->submitTransfer(initiator->allocateBatch(64), scattered()));
  ASSERT_TRUE(eventually([this] { return initiator->metricsReader()().pending_tasks == 0; }));
  const EngineMetrics metrics = initiator->metricsReader()();
  EXPECT_GT(metrics.submitted_tasks, 64U);
  EXPECT_EQ(metrics.transports.at(GetParam()).writes.tasks, 64U);
  EXPECT_EQ(bytesLanded(), kBlock);
}

TEST_P(NamedSegmentTest, NotifiesOnceAndLastThroughARestartAndFaults) {
  const auto proxy = wrapInitiatorTransport({});
  ASSERT_OK(initiator->reopenSegment(segment));
  restartTarget({1});
  proxy->resetPolicy({.status_corrupt_rate = 1});
  const BatchID batch = initiator->allocateBatch(2);
  ASSERT_OK(initiator->submitTransfer(batch, {writeTo(1, 0), writeTo(1)}, {"a", "b"}));
  ASSERT_TRUE(eventually([&] { return proxy->submitCount() > 5; }));
  EXPECT_EQ(notificationsAtTarget(), 0U);

  proxy->resetPolicy({});
  EXPECT_OK(initiator->waitTransferCompletion(batch));
  EXPECT_EQ(notificationsAtTarget(), 1U);
}

TEST_P(NamedSegmentTest, ANotificationWithNoBytesFollowsARestartFromBeforeIt) {
  ASSERT_OK(initiator->sendNotification(segment, {}));
  restartTarget();
  EXPECT_OK(initiator->sendNotification(segment, {}));
  EXPECT_EQ(notificationsAtTarget(), 1U);

  restartTarget();
  const BatchID batch = initiator->allocateBatch(1);
  ASSERT_OK(initiator->submitTransfer(batch, {writeTo(0, 0)}, {}));
  EXPECT_OK(initiator->waitTransferCompletion(batch));
  EXPECT_EQ(notificationsAtTarget(), 1U);
}

TEST_P(NamedSegmentTest, APersistentFaultEndsAtEachDeadline) {
  const auto proxy = wrapInitiatorTransport({});
  ASSERT_OK(initiator->reopenSegment(segment));
  proxy->resetPolicy({.submit_fail_rate = 1});
  std::vector requests = {writeTo(0), writeTo(0)};
  requests[0].timeout = 100ms;
  const BatchID batch = initiator->allocateBatch(2);
  ASSERT_OK(initiator->submitTransfer(batch, requests));
  TaskReport report;
  ASSERT_TRUE(eventually([&] {
    return initiator->getTaskReport(batch, 0, report).ok() && report.reason != Reason::kNone;
  }));
  EXPECT_THAT(toString(report), testing::HasSubstr("timeout: every attempt failed"));
  EXPECT_FALSE(initiator->waitTransferCompletion(batch, 1ms).has_value());
  ASSERT_OK(initiator->cancelTransfer(batch));
  EXPECT_TRUE(initiator->waitTransferCompletion(batch, 60s).has_value());
}

TEST_P(NamedSegmentTest, ADeadPeerIsNamed) {
  ASSERT_EQ(run(writeTo(0)), Reason::kNone);
  const std::string name = target->getSegmentName();
  target.engine.reset();
  EXPECT_TRUE(
      failsWith(initiator->transferSync({writeTo(0)}), "peer_down: nothing listens at " + name));
}

TEST_P(NamedSegmentTest, ReachesTheEnginesOwnMemoryInAnyNumberOfRequests) {
  startInitiator({{"max_pending_tasks", "16"}});
  ASSERT_OK(initiator->openNamedSegment(segment, initiator->getSegmentName()));
  std::vector<Request> requests = scattered();
  for (Request& request : requests) request.target_offset = addressOf(request.source) + kBlock;
  EXPECT_OK(initiator->transferSync(requests));
  EXPECT_EQ(initiator.memory.substr(kBlock, kBlock), initiator.memory.substr(0, kBlock));
  EXPECT_TRUE(failsWith(initiator->transferSync({writeTo(0)}), "not registered"));
}

TEST_P(NamedSegmentTest, RefusesWhatIsNoNameAndHandlesOfTheOtherKind) {
  SegmentID other = 0;
  EXPECT_TRUE(failsWith(initiator->openNamedSegment(other, "nowhere"), "not a segment name"));
  ASSERT_OK(initiator->openSegment(other, target->getSegmentName()));
  EXPECT_TRUE(failsWith(initiator->reopenSegment(other), "openNamedSegment"));
  ASSERT_OK(initiator->closeSegment(segment));
  EXPECT_TRUE(failsWith(initiator->refreshSegment(segment), "unknown"));
}

}  // namespace
}  // namespace moonquake::test
