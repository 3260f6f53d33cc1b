// Named segments: what may follow a peer's name, and what must not.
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

constexpr std::size_t kPiece = 4096;

/// `segment` is near's named segment for far, which has only the first piece of its memory
/// registered.
class ByName : public Peers {
 protected:
  void SetUp() override {
    near.env = network_faults;
    Peers::SetUp();
    port = std::to_string(far->getRpcServerAddress().port);
    restartFar();
    startNear();
  }

  void startNear(const Settings& settings = {}) {
    start(near, settings);
    ASSERT_OK(near->openNamedSegment(segment, far->getSegmentName()));
  }

  /// The successor has the same name, and has these pieces registered at the same addresses.
  void restartFar(const std::vector<std::size_t>& pieces = {0}) {
    const auto config = makeConfig({{"rpc_server_port", port},
                                    {"transports/rdma/enable", GetParam() == RDMA ? "1" : "0"},
                                    {"log_level", "off"}});
    far.engine.reset();
    far.engine = std::make_unique<TransferEngine>(config, EngineOptions{.verbs = far.device});
    ASSERT_OK(far->startStatus());
    for (const std::size_t piece : pieces) registerAnew(piece);
  }

  void registerAnew(std::size_t piece, std::size_t length = kPiece,
                    Permission permission = kGlobalReadWrite) {
    char* const base = &far.memory[piece * kPiece];
    far->unregisterLocalMemory(base);
    std::fill_n(base, length, 0);
    ASSERT_OK(far->registerLocalMemory(base, length, permission));
  }

  Request writeTo(std::size_t piece, std::size_t length = kPiece) {
    return request(Request::WRITE, piece * kPiece, length);
  }

  /// A call that has begun while the network is out. `end` restores the network, and waits.
  BatchID beginInOutage(const std::vector<Request>& requests) {
    if (!outage) outage = network_faults->add({});
    const BatchID batch = near->allocateBatch(requests.size());
    EXPECT_OK(near->submitTransfer(batch, requests));
    std::this_thread::sleep_for(10 * PeerClock::kTolerance);
    return batch;
  }
  Status end(BatchID batch) {
    if (outage) network_faults->remove(*std::exchange(outage, std::nullopt));
    return near->waitTransferCompletion(batch);
  }

  /// Stops far first, so that nothing is still on its way.
  std::size_t landed() {
    far->shutdown();
    return kSize - std::ranges::count(far.memory, 0);
  }

  std::size_t notificationsAtFar() {
    std::vector<Notification> received;
    EXPECT_OK(far->receiveNotification(received));
    return received.size();
  }

  std::shared_ptr<FaultProxyTransport> wrapNearsTransport(const Settings& settings) {
    std::shared_ptr<FaultProxyTransport> proxy;
    const auto wrap = [&](TransportType type, std::shared_ptr<Transport> inner) {
      if (type == GetParam()) inner = proxy = std::make_shared<FaultProxyTransport>(inner);
      return inner;
    };
    const Settings defaults = {{"transports/rdma/enable", GetParam() == RDMA ? "1" : "0"},
                               {"transports/tcp/enable", GetParam() == TCP ? "1" : "0"},
                               {"transports/rdma/watchdog", "1s"},
                               {"transfer_timeout", "60s"},
                               {"log_level", "off"}};
    near.engine.reset();
    near.engine = std::make_unique<TransferEngine>(
        makeConfig(settings, defaults),
        EngineOptions{.verbs = near.device, .wrap_transport = wrap});
    EXPECT_OK(near->registerLocalMemory(near.memory.data(), kSize));
    EXPECT_OK(near->openNamedSegment(segment, far->getSegmentName()));
    return proxy;
  }

  /// The first piece, in 64 requests.
  std::vector<Request> scattered() {
    std::vector<Request> requests;
    for (std::size_t at = 0; at < kPiece; at += 64)
      requests.push_back(request(Request::WRITE, at, 64));
    return requests;
  }

  const std::shared_ptr<FaultEnv> network_faults = std::make_shared<FaultEnv>(Env::system());
  std::optional<FaultEnv::FaultId> outage;
  std::string port;
};

INSTANTIATE_TEST_SUITE_P(Over, ByName, testing::Values(TCP, RDMA),
                         [](const auto& test) { return std::string(toString(test.param)); });

TEST_P(ByName, FollowsMemoryThatWasRegisteredBeforeTheCall) {
  registerAnew(0, kPiece, kGlobalReadOnly);
  EXPECT_EQ(run(writeTo(0)), Reason::kDenied);
  registerAnew(0);
  EXPECT_EQ(run(writeTo(0)), Reason::kNone);
  registerAnew(0);
  EXPECT_EQ(run(writeTo(0)), Reason::kNone);
  EXPECT_TRUE(failsWith(near->transferSync({writeTo(0, 2 * kPiece)}), "run past the end"));
  EXPECT_EQ(run(writeTo(5)), Reason::kOutOfRange);
  registerAnew(0, 2 * kPiece);
  registerAnew(5);
  EXPECT_OK(near->transferSync({writeTo(0, 2 * kPiece), writeTo(5)}));
  EXPECT_EQ(landed(), 3 * kPiece);
}

TEST_P(ByName, NeverFollowsMemoryThatWasRegisteredAnewDuringTheCall) {
  ASSERT_OK(near->reopenSegment(segment));
  registerAnew(1);
  const BatchID known = beginInOutage({writeTo(0)});
  const BatchID never_looked_up = beginInOutage({writeTo(1)});
  const BatchID not_yet_registered = beginInOutage({writeTo(2)});
  for (const std::size_t piece : {0, 1, 2}) registerAnew(piece);
  EXPECT_TRUE(failsWith(end(known), "stale"));
  EXPECT_TRUE(failsWith(end(never_looked_up), "stale"));
  EXPECT_TRUE(failsWith(end(not_yet_registered), "stale"));
  EXPECT_EQ(landed(), 0U);
}

TEST_P(ByName, NorDoesAPlainHandleThatHadNotSeenTheMemory) {
  ASSERT_OK(near->openSegment(segment, far->getSegmentName()));
  registerAnew(1);
  registerAnew(2);
  const BatchID replaced = beginInOutage({writeTo(1)});
  const BatchID kept = beginInOutage({writeTo(2)});
  registerAnew(1);
  EXPECT_TRUE(failsWith(end(replaced), "stale"));
  EXPECT_OK(end(kept));
  EXPECT_EQ(landed(), kPiece);
}

TEST_P(ByName, ASlowNetworkHidesNoRegistrationDuringTheCall) {
  ASSERT_OK(near->reopenSegment(segment));
  registerAnew(1);
  network_faults->add({.effect = NetworkFault::kDelay, .delay = 40ms});
  // A new name, which has had no quick answer to date the peer's clock by.
  ASSERT_OK(near->openNamedSegment(segment, far->getSegmentName()));
  const BatchID batch = beginInOutage({writeTo(1)});
  registerAnew(1);
  EXPECT_TRUE(failsWith(end(batch), "stale"));
  // Memory with no predecessor needs no such proof of its age.
  registerAnew(2);
  EXPECT_EQ(run(writeTo(2)), Reason::kNone);
  EXPECT_EQ(landed(), kPiece);
}

TEST_P(ByName, AfterARestartOnlyTheOldAddressesWaitForAReopening) {
  ASSERT_EQ(run(writeTo(0)), Reason::kNone);
  // The caller could have learnt of these from the peer, though its engine never looks them up.
  registerAnew(1);
  registerAnew(2);
  ASSERT_OK(far->unregisterLocalMemory(&far.memory[2 * kPiece]));

  restartFar({0, 1, 2, 3});
  for (int turn = 0; turn < 2; ++turn) {
    for (const std::size_t piece : {0, 1, 2}) EXPECT_EQ(run(writeTo(piece)), Reason::kStale);
    EXPECT_EQ(run(request(Request::READ)), Reason::kStale);
    EXPECT_EQ(run(writeTo(3)), Reason::kNone);
    EXPECT_OK(near->refreshSegment(segment));
  }
  EXPECT_TRUE(farIsBlank(0, 3 * kPiece));

  ASSERT_OK(near->reopenSegment(segment));
  EXPECT_OK(near->transferSync({writeTo(0), writeTo(1), writeTo(2)}));
  EXPECT_EQ(landed(), 4 * kPiece);
}

TEST_P(ByName, AnIdleCallerHearsOfNewAddressesAfterFences) {
  for (int fences = 0; fences < 2; ++fences) {
    ASSERT_OK(near->reopenSegment(segment));
    const int sessions = near.events[EventType::kSessionOpened];
    ASSERT_OK(far->fencePeer(near->getSegmentName()));
    ASSERT_TRUE(eventually([&] { return near.events[EventType::kSessionOpened] > sessions; }));
  }
  EXPECT_TRUE(failsWith(near->refreshSegment(segment), "fenced"));
  registerAnew(1);
  restartFar({1, 2});
  EXPECT_EQ(run(writeTo(1)), Reason::kStale);
  EXPECT_EQ(run(writeTo(2)), Reason::kNone);
}

TEST_P(ByName, IfNewsMayHaveBeenLostEveryAddressWaitsForAReopening) {
  ASSERT_EQ(run(writeTo(0)), Reason::kNone);
  const int closed = near.events[EventType::kSessionClosed];
  network_faults->resetStreams();
  ASSERT_TRUE(eventually([&] { return near.events[EventType::kSessionClosed] > closed; }));
  outage = network_faults->add({});
  registerAnew(1);
  restartFar({1, 2});
  network_faults->remove(*outage);
  EXPECT_EQ(run(writeTo(1)), Reason::kStale);
  EXPECT_EQ(run(writeTo(2)), Reason::kStale);

  // The next restart is judged by itself.
  ASSERT_OK(near->reopenSegment(segment));
  restartFar({3});
  EXPECT_EQ(run(writeTo(3)), Reason::kNone);
}

TEST_P(ByName, AFenceHoldsUnderAnotherSpellingOfTheName) {
  ASSERT_EQ(run(writeTo(0)), Reason::kNone);
  ASSERT_OK(far->fencePeer(near->getSegmentName()));
  ASSERT_OK(near->openNamedSegment(segment, "localhost:" + port));
  EXPECT_EQ(run(writeTo(0)), Reason::kFenced);
  ASSERT_OK(near->reopenSegment(segment));
  EXPECT_EQ(run(writeTo(0)), Reason::kNone);
}

TEST_P(ByName, RemembersTheAddressesOfEveryPredecessor) {
  ASSERT_EQ(run(writeTo(0)), Reason::kNone);
  restartFar({1});
  ASSERT_EQ(run(writeTo(1)), Reason::kNone);
  restartFar({0, 1, 2});
  EXPECT_EQ(run(writeTo(0)), Reason::kStale);
  EXPECT_EQ(run(writeTo(1)), Reason::kStale);
  EXPECT_EQ(run(writeTo(2)), Reason::kNone);
}

TEST_P(ByName, NeverFollowsARestartDuringTheCall) {
  const BatchID first_call = beginInOutage({writeTo(1)});
  restartFar({1});
  EXPECT_TRUE(failsWith(end(first_call), "stale"));
  ASSERT_OK(near->reopenSegment(segment));
  const BatchID later_call = beginInOutage({writeTo(2)});
  restartFar({2});
  EXPECT_TRUE(failsWith(end(later_call), "stale"));
  EXPECT_EQ(landed(), 0U);
}

TEST_P(ByName, AReopeningIsNotForTheCallsFromBeforeIt) {
  ASSERT_OK(near->reopenSegment(segment));
  restartFar();
  const BatchID before_restart_was_known = beginInOutage({writeTo(0)});
  near->reopenSegment(segment, nullptr);
  EXPECT_TRUE(failsWith(end(before_restart_was_known), "stale"));

  ASSERT_OK(near->reopenSegment(segment));
  registerAnew(1);
  ASSERT_OK(far->fencePeer(near->getSegmentName()));
  outage = network_faults->add({});
  near->reopenSegment(segment, nullptr);
  EXPECT_TRUE(failsWith(end(beginInOutage({writeTo(1)})), "fenced"));
  EXPECT_EQ(landed(), 0U);
}

TEST_P(ByName, AFenceHoldsUntilAReopening) {
  ASSERT_EQ(run(writeTo(0)), Reason::kNone);
  ASSERT_OK(far->fencePeer(near->getSegmentName()));
  registerAnew(0);
  registerAnew(1);
  EXPECT_EQ(run(writeTo(0)), Reason::kFenced);
  // Here only the look-up sees the fence.
  EXPECT_EQ(run(writeTo(1)), Reason::kFenced);
  EXPECT_TRUE(failsWith(near->refreshSegment(segment), "fenced"));
  EXPECT_TRUE(failsWith(near->sendNotification(segment, {}), "fenced"));
  EXPECT_EQ(run(writeTo(0)), Reason::kFenced);
  EXPECT_TRUE(farIsBlank());

  ASSERT_OK(near->reopenSegment(segment));
  EXPECT_EQ(run(writeTo(0)), Reason::kNone);
}

TEST_P(ByName, ANameThatHasLostItsSnapshotRemembersFencesAndRestarts) {
  const auto crowd_out = [this] {
    for (std::size_t i = 0; i < 2 * SnapshotCache::kCapacity + 2; ++i) {
      SegmentID other = 0;
      ASSERT_OK(near->openNamedSegment(other, far->getSegmentName()));
      ASSERT_OK(near->reopenSegment(other));
    }
    SegmentInfo info;
    ASSERT_OK(near->getSegmentInfo(segment, info));
    ASSERT_TRUE(info.buffers.empty());
  };
  ASSERT_EQ(run(writeTo(0)), Reason::kNone);
  crowd_out();
  ASSERT_OK(far->fencePeer(near->getSegmentName()));
  EXPECT_EQ(run(writeTo(0)), Reason::kFenced);
  restartFar();
  EXPECT_EQ(run(writeTo(0)), Reason::kStale);
}

TEST_P(ByName, ASubmissionLargerThanTheQueueMovesWithoutPolls) {
  startNear({{"max_pending_tasks", "16"}, {"enable_auto_failover_on_poll", "false"}});
  const BatchID batch = near->allocateBatch(64);
  ASSERT_OK(near->submitTransfer(batch, scattered(), {"a", "b"}));
  ASSERT_TRUE(eventually([this] { return notificationsAtFar() == 1; }));
  EXPECT_EQ(landed(), kPiece);
}

TEST_P(ByName, AbsorbsFaultsWithoutPolls) {
  const auto proxy = wrapNearsTransport({{"max_pending_tasks", "64"}});
  proxy->resetPolicy({.submit_fail_rate = 0.2, .status_corrupt_rate = 0.2});
  ASSERT_OK(near->submitTransfer(near->allocateBatch(64), scattered()));
  ASSERT_TRUE(eventually([this] { return near->metricsReader()().pending_tasks == 0; }));
  const EngineMetrics metrics = near->metricsReader()();
  EXPECT_GT(metrics.submitted_tasks, 64U);
  EXPECT_EQ(metrics.transports.at(GetParam()).writes.tasks, 64U);
  EXPECT_EQ(landed(), kPiece);
}

TEST_P(ByName, NotifiesOnceAndLastThroughARestartAndFaults) {
  const auto proxy = wrapNearsTransport({});
  ASSERT_OK(near->reopenSegment(segment));
  restartFar({1});
  proxy->resetPolicy({.status_corrupt_rate = 1});
  const BatchID batch = near->allocateBatch(2);
  ASSERT_OK(near->submitTransfer(batch, {writeTo(1, 0), writeTo(1)}, {"a", "b"}));
  ASSERT_TRUE(eventually([&] { return proxy->submitCount() > 5; }));
  EXPECT_EQ(notificationsAtFar(), 0U);

  proxy->resetPolicy({});
  EXPECT_OK(near->waitTransferCompletion(batch));
  EXPECT_EQ(notificationsAtFar(), 1U);
}

TEST_P(ByName, ANotificationWithNoBytesFollowsARestartFromBeforeIt) {
  ASSERT_OK(near->sendNotification(segment, {}));
  restartFar();
  EXPECT_OK(near->sendNotification(segment, {}));
  EXPECT_EQ(notificationsAtFar(), 1U);

  restartFar();
  const BatchID batch = near->allocateBatch(1);
  ASSERT_OK(near->submitTransfer(batch, {writeTo(0, 0)}, {}));
  EXPECT_OK(near->waitTransferCompletion(batch));
  EXPECT_EQ(notificationsAtFar(), 1U);
}

TEST_P(ByName, AFaultThatLastsEndsAtEachDeadline) {
  const auto proxy = wrapNearsTransport({});
  ASSERT_OK(near->reopenSegment(segment));
  proxy->resetPolicy({.submit_fail_rate = 1});
  std::vector requests = {writeTo(0), writeTo(0)};
  requests[0].timeout = 100ms;
  const BatchID batch = near->allocateBatch(2);
  ASSERT_OK(near->submitTransfer(batch, requests));
  TaskReport report;
  ASSERT_TRUE(eventually([&] {
    return near->getTaskReport(batch, 0, report).ok() && report.reason != Reason::kNone;
  }));
  EXPECT_THAT(toString(report), testing::HasSubstr("timeout: every attempt failed"));
  EXPECT_FALSE(near->waitTransferCompletion(batch, 1ms).has_value());
  ASSERT_OK(near->cancelTransfer(batch));
  EXPECT_TRUE(near->waitTransferCompletion(batch, 60s).has_value());
}

TEST_P(ByName, ADeadPeerIsNamed) {
  ASSERT_EQ(run(writeTo(0)), Reason::kNone);
  const std::string name = far->getSegmentName();
  far.engine.reset();
  EXPECT_TRUE(failsWith(near->transferSync({writeTo(0)}), "peer_down: nothing listens at " + name));
}

TEST_P(ByName, ReachesTheEnginesOwnMemoryInAnyNumberOfRequests) {
  startNear({{"max_pending_tasks", "16"}});
  ASSERT_OK(near->openNamedSegment(segment, near->getSegmentName()));
  std::vector<Request> requests = scattered();
  for (Request& request : requests) request.target_offset = addressOf(request.source) + kPiece;
  EXPECT_OK(near->transferSync(requests));
  EXPECT_EQ(near.memory.substr(kPiece, kPiece), near.memory.substr(0, kPiece));
  EXPECT_TRUE(failsWith(near->transferSync({writeTo(0)}), "not registered"));
}

TEST_P(ByName, RefusesWhatIsNoNameAndHandlesOfTheOtherKind) {
  SegmentID other = 0;
  EXPECT_TRUE(failsWith(near->openNamedSegment(other, "nowhere"), "not a segment name"));
  ASSERT_OK(near->openSegment(other, far->getSegmentName()));
  EXPECT_TRUE(failsWith(near->reopenSegment(other), "openNamedSegment"));
  ASSERT_OK(near->closeSegment(segment));
  EXPECT_TRUE(failsWith(near->refreshSegment(segment), "unknown"));
}

}  // namespace
}  // namespace moonquake::test
