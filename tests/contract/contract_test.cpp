// What every transport must do, by the promise that asks for it. Each test also ends with a search
// for descriptors and mappings that were left.
#include "tests/contract/contract_fixture.h"

namespace moonquake::test {
namespace {

using namespace std::chrono_literals;

constexpr Request::OpCode kRead = Request::READ;
constexpr Request::OpCode kWrite = Request::WRITE;

/// For targets that are engines.
class PeerContract : public Contract {};
class ProxyContract : public Contract {};

INSTANTIATE_TEST_SUITE_P(On, Contract, casesWhere([](const Case&) { return true; }),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(On, PeerContract,
                         casesWhere([](const Case& each) { return each.back_end.type != IOURING; }),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(On, ProxyContract,
                         casesWhere([](const Case& each) { return each.proxied; }),
                         testing::PrintToStringParamName());

// Integrity and containment

TEST_P(Contract, MovesExactlyTheRangeThatWasAskedFor) {
  constexpr std::size_t kLarge = (4 << 20) + 4099;  // More than any transport's slice.
  startBoth(kLarge + 8);
  for (const std::size_t length : {std::size_t{1}, std::size_t{65537}, kLarge}) {
    SCOPED_TRACE(length);
    const std::string sent = pattern(near.size, length);
    const std::string expected =
        filled(0, 3) + sent.substr(3, length) + filled(0, kLarge + 5 - length);
    setNear(sent);
    ASSERT_EQ(run(request(kWrite, 3, length)), Reason::kNone);
    EXPECT_TRUE(farBytes() == expected);

    setNear(filled('-', near.size));
    ASSERT_EQ(run(request(kRead, 2, length + 2)), Reason::kNone);
    EXPECT_TRUE(nearBytes() ==
                "--" + expected.substr(2, length + 2) + filled('-', kLarge + 4 - length));
  }
}

TEST_P(Contract, ABatchMixesReadsAndWritesAndCountsTheirBytes) {
  const std::string theirs = pattern(kBytes, 100);
  setFar(theirs);
  std::string near_expected = nearBytes();
  std::string far_expected = theirs;
  std::vector<Request> requests;
  std::size_t total = 0;
  for (std::size_t i = 0; i < 200; ++i) {
    const std::size_t offset = 1000 * i;
    const std::size_t length = 1 + 4 * i;
    requests.push_back(request(i % 3 == 0 ? kRead : kWrite, offset, length));
    if (i % 3 == 0) near_expected.replace(offset, length, theirs, offset, length);
    far_expected.replace(offset, length, near_expected, offset, length);
    total += length;
  }
  const BatchID batch = submit(requests);
  ASSERT_OK(near->waitTransferCompletion(batch));
  TransferStatus status;
  ASSERT_OK(near->getTransferStatus(batch, status));
  EXPECT_EQ(status.transferred_bytes, total);
  EXPECT_TRUE(nearBytes() == near_expected);
  EXPECT_TRUE(farBytes() == far_expected);
  const EngineMetrics::PerTransport counted = near->metricsReader()().transports.at(type());
  EXPECT_EQ(counted.reads.bytes + counted.writes.bytes, total);
}

TEST_P(Contract, ThreadsShareOneHandle) {
  constexpr std::size_t kThreads = 4;
  constexpr std::size_t kPiece = kBytes / kThreads / 16;
  {
    std::vector<std::jthread> threads(kThreads);
    for (std::size_t i = 0; i < kThreads; ++i) {
      threads[i] = std::jthread([this, i] {
        for (std::size_t at = i * kPiece; at < kBytes; at += kThreads * kPiece) {
          EXPECT_EQ(run(request(kWrite, at, kPiece)), Reason::kNone);
        }
      });
    }
  }
  EXPECT_TRUE(farBytes() == pattern(kBytes, 0));
}

TEST_P(Contract, ARangeThatTheTargetLacksIsNotRead) {
  Request beyond = request(kRead, 0, 100);
  beyond.target_offset += 16 * kBytes;
  EXPECT_EQ(run(beyond), Reason::kOutOfRange);
  EXPECT_TRUE(nearBytes() == pattern(kBytes, 0));
}

TEST_P(Contract, AnUnregisteredLocalBufferIsLeftAlone) {
  setFar(filled('f'));
  const BatchID batch = flood(kRead);
  Stream stream(near, request(kRead, kFloodedBytes, kBytes - kFloodedBytes));
  ASSERT_OK(near->unregisterLocalMemory(near.memory));
  setNear(filled('p'));
  expectCutShort(finish(batch), Reason::kUnregistered);
  EXPECT_TRUE(failsWith(stream.failure(), "registered"));
  linger();
  EXPECT_TRUE(nearBytes() == filled('p'));
}

TEST_P(Contract, AFreedBatchLetsGoOfItsBufferAtUnregister) {
  ASSERT_OK(near->freeBatch(flood(kWrite)));
  ASSERT_OK(near->unregisterLocalMemory(near.memory));
  setNear(filled('\xff'));
  ASSERT_OK(near->registerLocalMemory(near.memory, kBytes));
  // It follows whatever was still on its way.
  ASSERT_EQ(run(request(kRead, 0, 1)), Reason::kNone);
  ASSERT_OK(near->shutdown());
  EXPECT_OK(toFile() ? Status() : far->shutdown());
  EXPECT_EQ(farBytes().find('\xff'), std::string::npos);
}

TEST_P(Contract, ShutdownEndsEveryTaskAndLeavesTheBufferAlone) {
  setFar(filled('f'));
  const BatchID batch = flood(kRead);
  ASSERT_OK(near->shutdown());
  setNear(filled('p'));
  TransferStatus status;
  ASSERT_OK(near->getTransferStatus(batch, status));
  EXPECT_TRUE(isTerminal(status.s));
  expectCutShort(finish(batch), Reason::kCanceled);
  linger();
  EXPECT_TRUE(nearBytes() == filled('p'));
}

TEST_P(PeerContract, AnUnregisteredTargetKeepsItsBytesAndGetsNoMore) {
  Stream stream(near, request(kWrite));
  ASSERT_OK(far->unregisterLocalMemory(far.memory));
  EXPECT_TRUE(farBytes() == pattern(kBytes, 0));
  setFar(filled('p'));
  EXPECT_TRUE(failsWith(stream.failure(), "stale"));
  EXPECT_EQ(run(request(kRead)), Reason::kStale);
  EXPECT_TRUE(farBytes() == filled('p'));
  EXPECT_TRUE(nearBytes() == pattern(kBytes, 0));
}

TEST_P(PeerContract, ATargetThatHasShutDownKeepsItsBytesAndGetsNoMore) {
  Stream stream(near, request(kWrite));
  ASSERT_OK(far->shutdown());
  EXPECT_TRUE(farBytes() == pattern(kBytes, 0));
  setFar(filled('p'));
  EXPECT_TRUE(failsWith(stream.failure(), "peer_down"));
  EXPECT_TRUE(farBytes() == filled('p'));
}

TEST_P(PeerContract, PermissionsHold) {
  replaceFar(filled('r'), kGlobalReadOnly);
  reopen();
  EXPECT_EQ(run(request(kWrite)), Reason::kDenied);
  // CUDA IPC could not keep a reader from writing, so it leaves such memory to the others.
  EXPECT_EQ(run(request(kRead)), type() == NVLINK ? Reason::kNoTransport : Reason::kNone);
  if (type() == NVLINK) setNear(filled('r'));
  EXPECT_TRUE(nearBytes() == filled('r'));

  replaceFar(filled('l'), kLocalReadWrite);
  reopen();
  EXPECT_EQ(run(request(kRead)), Reason::kDenied);
  EXPECT_EQ(run(request(kWrite)), Reason::kDenied);
  EXPECT_TRUE(nearBytes() == filled('r'));
  EXPECT_TRUE(farBytes() == filled('l'));

  replaceFar(filled('w'));
  reopen();
  EXPECT_EQ(run(request(kWrite)), Reason::kNone);
  EXPECT_TRUE(farBytes() == filled('r'));
}

// Termination and finality

TEST_P(Contract, TheCallbackSaysWhenToPoll) {
  // The first task finds no path, and the second has one.
  for (int round = 0; round < 2; ++round) {
    const auto told = std::make_shared<std::atomic<int>>(0);
    const BatchID batch = near->allocateBatch(1, [told] { ++*told; });
    ASSERT_OK(near->submitTransfer(batch, {request(kWrite)}));
    for (TransferStatus status; status.s != COMPLETED;) {
      ASSERT_TRUE(eventually([&] { return told->exchange(0) > 0; }));
      ASSERT_OK(near->getTransferStatus(batch, status));
    }
  }
}

TEST_P(Contract, ACancelledReadLeavesItsBufferAlone) {
  setFar(filled('f'));
  // A flood may outrun the cancel, and then proves nothing.
  ASSERT_TRUE(eventually([this] {
    const BatchID batch = flood(kRead);
    EXPECT_OK(near->cancelTransfer(batch));
    return expectCutShort(finish(batch), Reason::kCanceled);
  }));
  setNear(filled('p'));
  EXPECT_EQ(run(request(kWrite, 0, 1)), Reason::kNone);
  linger();
  EXPECT_TRUE(nearBytes() == filled('p'));
}

TEST_P(Contract, AWriteThatTimedOutNeverLandsOnALaterOne) {
  ASSERT_TRUE(eventually(
      [this] { return expectCutShort(finish(flood(kWrite, 200us)), Reason::kTimeout); }));
  setNear(filled('n'));
  ASSERT_EQ(run(request(kWrite)), Reason::kNone);
  setNear(filled('s'));
  linger();
  EXPECT_TRUE(farBytes() == filled('n'));
}

TEST_P(PeerContract, NothingLandsAfterAFence) {
  Stream stream(near, request(kWrite));
  ASSERT_OK(far->fencePeer(near->getSegmentName()));
  setFar(filled('p'));
  EXPECT_TRUE(failsWith(stream.failure(), "fenced"));
  const Request through_old_handle = request(kWrite);

  // A new handle works, and does not bring the old one back.
  reopen();
  EXPECT_EQ(run(request(kRead, 0, 1)), Reason::kNone);
  EXPECT_EQ(run(through_old_handle), Reason::kFenced);
  EXPECT_TRUE(farBytes() == filled('p'));
}

// Freshness and recovery

TEST_P(Contract, AHandleNeverReachesTheSuccessorOfWhatItKnew) {
  ASSERT_EQ(run(request(kWrite)), Reason::kNone);
  replaceFar(filled('n'));
  const Request through_old_handle = request(kWrite);
  EXPECT_EQ(run(through_old_handle), Reason::kStale);
  EXPECT_EQ(run(request(kRead)), Reason::kStale);
  EXPECT_TRUE(nearBytes() == pattern(kBytes, 0));

  reopen();
  EXPECT_EQ(run(request(kRead, 0, 2)), Reason::kNone);
  EXPECT_EQ(nearBytes().substr(0, 2), "nn");
  EXPECT_EQ(run(through_old_handle), Reason::kStale);
  EXPECT_TRUE(farBytes() == filled('n'));
}

TEST_P(PeerContract, ADeadPeerIsDownAndItsSuccessorIsAnother) {
  ASSERT_EQ(run(request(kWrite)), Reason::kNone);
  const Request through_old_handle = request(kWrite);
  const std::string port = std::to_string(far->getRpcServerAddress().port);
  far.engine.reset();
  EXPECT_EQ(run(through_old_handle), Reason::kPeerDown);

  start(far, kBytes, {{"rpc_server_port", port}});
  reopen();
  EXPECT_EQ(run(request(kRead, 0, 1)), Reason::kNone);
  EXPECT_EQ(run(through_old_handle), Reason::kStale);
  EXPECT_TRUE(farBytes() == filled(0));
  EXPECT_EQ(run(request(kWrite)), Reason::kNone);
  EXPECT_TRUE(farBytes() == nearBytes());
}

TEST_P(ProxyContract, InjectedFaultsShowAndThenPass) {
  near.proxy->resetPolicy({.submit_fail_rate = 1});
  EXPECT_EQ(run(request(kWrite)), Reason::kRefused);
  EXPECT_TRUE(farBytes() == filled(0));
  near.proxy->resetPolicy({.status_corrupt_rate = 1});
  EXPECT_EQ(run(request(kWrite)), Reason::kTransport);
  near.proxy->resetPolicy({});
  setNear(filled('n'));
  EXPECT_EQ(run(request(kWrite)), Reason::kNone);
  EXPECT_TRUE(farBytes() == filled('n'));
}

// Notifications and checksums

TEST_P(PeerContract, ANotificationComesOnceAndAfterItsData) {
  for (const char letter : {'a', 'b'}) {
    setNear(filled(letter));
    const BatchID batch = near->allocateBatch(2);
    ASSERT_OK(near->submitTransfer(batch,
                                   {request(kWrite, 0, 100), request(kWrite, 100, kBytes - 100)},
                                   {"letter", {letter}}));
    std::vector<Notification> heard;
    ASSERT_TRUE(eventually([&] { return far->receiveNotification(heard).ok() && !heard.empty(); }));
    EXPECT_TRUE(farBytes() == filled(letter));
    ASSERT_EQ(heard.size(), 1);
    EXPECT_EQ(heard.front().msg, std::string{letter});
    EXPECT_OK(near->waitTransferCompletion(batch));
  }
}

TEST_P(Contract, TasksCompleteWithChecksumsOn) {
  startBoth(kBytes, {{"verify_checksums", "true"}});
  EXPECT_EQ(run(request(kWrite)), Reason::kNone);
  setNear(filled('-'));
  EXPECT_EQ(run(request(kRead)), Reason::kNone);
  EXPECT_TRUE(nearBytes() == pattern(kBytes, 0));
}

}  // namespace
}  // namespace moonquake::test
