// What every transport must do, grouped by the promise that requires it. Each test also ends with a
// check for leaked descriptors and mappings.
#include "tests/contract/contract_fixture.h"

namespace moonquake::test {
namespace {

using namespace std::chrono_literals;

constexpr Request::OpCode kRead = Request::READ;
constexpr Request::OpCode kWrite = Request::WRITE;

/// Tests for back ends whose target is an engine.
class PeerContractTest : public Contract {};
class ProxyContractTest : public Contract {};

INSTANTIATE_TEST_SUITE_P(On, Contract, casesWhere([](const ContractCase&) { return true; }),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(On, PeerContractTest, casesWhere([](const ContractCase& each) {
                           return each.back_end.type != IOURING;
                         }),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(On, ProxyContractTest,
                         casesWhere([](const ContractCase& each) { return each.proxied; }),
                         testing::PrintToStringParamName());

// Integrity and containment

TEST_P(Contract, MovesExactlyTheRangeThatWasAskedFor) {
  constexpr std::size_t kLarge = (4 << 20) + 4099;  // This exceeds every transport's slice size.
  startBoth(kLarge + 8);
  for (const std::size_t length : {std::size_t{1}, std::size_t{65537}, kLarge}) {
    SCOPED_TRACE(length);
    const std::string sent = pattern(initiator.size, length);
    const std::string expected =
        filled(0, 3) + sent.substr(3, length) + filled(0, kLarge + 5 - length);
    setInitiatorBytes(sent);
    ASSERT_EQ(run(request(kWrite, 3, length)), Reason::kNone);
    EXPECT_TRUE(targetBytes() == expected);

    setInitiatorBytes(filled('-', initiator.size));
    ASSERT_EQ(run(request(kRead, 2, length + 2)), Reason::kNone);
    EXPECT_TRUE(initiatorBytes() ==
                "--" + expected.substr(2, length + 2) + filled('-', kLarge + 4 - length));
  }
}

TEST_P(Contract, ABatchMixesReadsAndWritesAndCountsTheirBytes) {
  const std::string target_bytes = pattern(kBytes, 100);
  setTargetBytes(target_bytes);
  std::string initiator_expected = initiatorBytes();
  std::string target_expected = target_bytes;
  std::vector<Request> requests;
  std::size_t total = 0;
  for (std::size_t i = 0; i < 200; ++i) {
    const std::size_t offset = 1000 * i;
    const std::size_t length = 1 + 4 * i;
    requests.push_back(request(i % 3 == 0 ? kRead : kWrite, offset, length));
    if (i % 3 == 0) initiator_expected.replace(offset, length, target_bytes, offset, length);
    target_expected.replace(offset, length, initiator_expected, offset, length);
    total += length;
  }
  const BatchID batch = submit(requests);
  ASSERT_OK(initiator->waitTransferCompletion(batch));
  TransferStatus status;
  ASSERT_OK(initiator->getTransferStatus(batch, status));
  EXPECT_EQ(status.transferred_bytes, total);
  EXPECT_TRUE(initiatorBytes() == initiator_expected);
  EXPECT_TRUE(targetBytes() == target_expected);
  const EngineMetrics::PerTransport counted = initiator->metricsReader()().transports.at(type());
  EXPECT_EQ(counted.reads.bytes + counted.writes.bytes, total);
}

TEST_P(Contract, ScatteredPagesReachTheirOwnPlaces) {
  // These are more pages and more bytes than any transport puts in one slice.
  constexpr std::size_t kPages = 701;
  constexpr std::size_t kStride = 4096;
  startBoth(kPages * kStride);
  for (const Request::OpCode opcode : {kWrite, kRead}) {
    const bool write = opcode == kWrite;
    if (!write) setInitiatorBytes(filled('-', initiator.size));
    const std::string from = write ? initiatorBytes() : targetBytes();
    std::string expected = write ? targetBytes() : initiatorBytes();
    std::vector<Request> requests;
    for (std::size_t i = 0; i < kPages; ++i) {
      const std::size_t local = i * 5 % kPages * kStride + i % 7;
      const std::size_t remote = i * 11 % kPages * kStride;
      const std::size_t length = 1 + i * 131 % (kStride - 8);
      requests.push_back({opcode, initiator.memory + local, segment, target_base + remote, length});
      expected.replace(write ? remote : local, length, from, write ? local : remote, length);
    }
    ASSERT_OK(initiator->transferSync(requests));
    EXPECT_TRUE((write ? targetBytes() : initiatorBytes()) == expected) << opcode;
  }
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
  EXPECT_TRUE(targetBytes() == pattern(kBytes, 0));
}

TEST_P(Contract, ARangeThatTheTargetLacksIsNotRead) {
  Request beyond = request(kRead, 0, 100);
  beyond.target_offset += 16 * kBytes;
  EXPECT_EQ(run(beyond), Reason::kOutOfRange);
  EXPECT_TRUE(initiatorBytes() == pattern(kBytes, 0));
}

TEST_P(Contract, AnUnregisteredLocalBufferIsLeftAlone) {
  setTargetBytes(filled('f'));
  const BatchID batch = flood(kRead);
  TransferLoop loop(initiator, request(kRead, kFloodedBytes, kBytes - kFloodedBytes));
  ASSERT_OK(initiator->unregisterLocalMemory(initiator.memory));
  setInitiatorBytes(filled('p'));
  expectCompletedOr(finish(batch), Reason::kUnregistered);
  EXPECT_TRUE(failsWith(loop.failure(), "registered"));
  sleepBriefly();
  EXPECT_TRUE(initiatorBytes() == filled('p'));
}

TEST_P(Contract, AFreedBatchReleasesItsBufferAtUnregister) {
  ASSERT_OK(initiator->freeBatch(flood(kWrite)));
  ASSERT_OK(initiator->unregisterLocalMemory(initiator.memory));
  setInitiatorBytes(filled('\xff'));
  ASSERT_OK(initiator->registerLocalMemory(initiator.memory, kBytes));
  // This read is ordered after any write that was still in flight.
  ASSERT_EQ(run(request(kRead, 0, 1)), Reason::kNone);
  ASSERT_OK(initiator->shutdown());
  EXPECT_OK(targetIsFile() ? Status() : target->shutdown());
  EXPECT_EQ(targetBytes().find('\xff'), std::string::npos);
}

TEST_P(Contract, ShutdownEndsEveryTaskAndLeavesTheBufferAlone) {
  setTargetBytes(filled('f'));
  const BatchID batch = flood(kRead);
  ASSERT_OK(initiator->shutdown());
  setInitiatorBytes(filled('p'));
  TransferStatus status;
  ASSERT_OK(initiator->getTransferStatus(batch, status));
  EXPECT_TRUE(isTerminal(status.s));
  expectCompletedOr(finish(batch), Reason::kCanceled);
  sleepBriefly();
  EXPECT_TRUE(initiatorBytes() == filled('p'));
}

TEST_P(PeerContractTest, AnUnregisteredTargetKeepsItsBytesAndGetsNoMore) {
  TransferLoop loop(initiator, request(kWrite));
  ASSERT_OK(target->unregisterLocalMemory(target.memory));
  EXPECT_TRUE(targetBytes() == pattern(kBytes, 0));
  setTargetBytes(filled('p'));
  EXPECT_TRUE(failsWith(loop.failure(), "stale"));
  EXPECT_EQ(run(request(kRead)), Reason::kStale);
  EXPECT_TRUE(targetBytes() == filled('p'));
  EXPECT_TRUE(initiatorBytes() == pattern(kBytes, 0));
}

TEST_P(PeerContractTest, ATargetThatHasShutDownKeepsItsBytesAndGetsNoMore) {
  TransferLoop loop(initiator, request(kWrite));
  ASSERT_OK(target->shutdown());
  EXPECT_TRUE(targetBytes() == pattern(kBytes, 0));
  setTargetBytes(filled('p'));
  EXPECT_TRUE(failsWith(loop.failure(), "peer_down"));
  EXPECT_TRUE(targetBytes() == filled('p'));
}

TEST_P(PeerContractTest, PermissionsHold) {
  replaceTargetBuffer(filled('r'), kGlobalReadOnly);
  reopen();
  EXPECT_EQ(run(request(kWrite)), Reason::kDenied);
  // CUDA IPC cannot stop a reader from writing, so it leaves read-only memory to other transports.
  EXPECT_EQ(run(request(kRead)), type() == NVLINK ? Reason::kNoTransport : Reason::kNone);
  if (type() == NVLINK) setInitiatorBytes(filled('r'));
  EXPECT_TRUE(initiatorBytes() == filled('r'));

  replaceTargetBuffer(filled('l'), kLocalReadWrite);
  reopen();
  EXPECT_EQ(run(request(kRead)), Reason::kDenied);
  EXPECT_EQ(run(request(kWrite)), Reason::kDenied);
  EXPECT_TRUE(initiatorBytes() == filled('r'));
  EXPECT_TRUE(targetBytes() == filled('l'));

  replaceTargetBuffer(filled('w'));
  reopen();
  EXPECT_EQ(run(request(kWrite)), Reason::kNone);
  EXPECT_TRUE(targetBytes() == filled('r'));
}

// Termination and finality

TEST_P(Contract, TheCallbackSaysWhenToPoll) {
  // The first task has to wait for a connection, and the second finds one.
  for (int round = 0; round < 2; ++round) {
    const auto callbacks = std::make_shared<std::atomic<int>>(0);
    const BatchID batch = initiator->allocateBatch(1, [callbacks] { ++*callbacks; });
    ASSERT_OK(initiator->submitTransfer(batch, {request(kWrite)}));
    for (TransferStatus status; status.s != COMPLETED;) {
      ASSERT_TRUE(eventually([&] { return callbacks->exchange(0) > 0; }));
      ASSERT_OK(initiator->getTransferStatus(batch, status));
    }
  }
}

TEST_P(Contract, ACancelledReadLeavesItsBufferAlone) {
  setTargetBytes(filled('f'));
  // The tasks may all finish before the cancel, which proves nothing, so retry until one does not.
  ASSERT_TRUE(eventually([this] {
    const BatchID batch = flood(kRead);
    EXPECT_OK(initiator->cancelTransfer(batch));
    return expectCompletedOr(finish(batch), Reason::kCanceled);
  }));
  setInitiatorBytes(filled('p'));
  EXPECT_EQ(run(request(kWrite, 0, 1)), Reason::kNone);
  sleepBriefly();
  EXPECT_TRUE(initiatorBytes() == filled('p'));
}

TEST_P(Contract, AWriteThatTimedOutNeverLandsOnALaterOne) {
  ASSERT_TRUE(eventually(
      [this] { return expectCompletedOr(finish(flood(kWrite, 200us)), Reason::kTimeout); }));
  setInitiatorBytes(filled('n'));
  ASSERT_EQ(run(request(kWrite)), Reason::kNone);
  setInitiatorBytes(filled('s'));
  sleepBriefly();
  EXPECT_TRUE(targetBytes() == filled('n'));
}

TEST_P(PeerContractTest, NothingLandsAfterAFence) {
  TransferLoop loop(initiator, request(kWrite));
  ASSERT_OK(target->fencePeer(initiator->getSegmentName()));
  setTargetBytes(filled('p'));
  EXPECT_TRUE(failsWith(loop.failure(), "fenced"));
  const Request through_old_handle = request(kWrite);

  // A new handle works, and does not make the old one valid again.
  reopen();
  EXPECT_EQ(run(request(kRead, 0, 1)), Reason::kNone);
  EXPECT_EQ(run(through_old_handle), Reason::kFenced);
  EXPECT_TRUE(targetBytes() == filled('p'));
}

// Freshness and recovery

TEST_P(Contract, AHandleNeverReachesTheSuccessorOfWhatItKnew) {
  ASSERT_EQ(run(request(kWrite)), Reason::kNone);
  replaceTargetBuffer(filled('n'));
  const Request through_old_handle = request(kWrite);
  EXPECT_EQ(run(through_old_handle), Reason::kStale);
  EXPECT_EQ(run(request(kRead)), Reason::kStale);
  EXPECT_TRUE(initiatorBytes() == pattern(kBytes, 0));

  reopen();
  EXPECT_EQ(run(request(kRead, 0, 2)), Reason::kNone);
  EXPECT_EQ(initiatorBytes().substr(0, 2), "nn");
  EXPECT_EQ(run(through_old_handle), Reason::kStale);
  EXPECT_TRUE(targetBytes() == filled('n'));
}

TEST_P(PeerContractTest, ADeadPeerIsDownAndItsSuccessorIsAnother) {
  ASSERT_EQ(run(request(kWrite)), Reason::kNone);
  const Request through_old_handle = request(kWrite);
  const std::string port = std::to_string(target->getRpcServerAddress().port);
  target.engine.reset();
  EXPECT_EQ(run(through_old_handle), Reason::kPeerDown);

  start(target, kBytes, {{"rpc_server_port", port}});
  reopen();
  EXPECT_EQ(run(request(kRead, 0, 1)), Reason::kNone);
  EXPECT_EQ(run(through_old_handle), Reason::kStale);
  EXPECT_TRUE(targetBytes() == filled(0));
  EXPECT_EQ(run(request(kWrite)), Reason::kNone);
  EXPECT_TRUE(targetBytes() == initiatorBytes());
}

TEST_P(ProxyContractTest, InjectedFaultsAppearAndThenClear) {
  initiator.proxy->resetPolicy({.submit_fail_rate = 1});
  EXPECT_EQ(run(request(kWrite)), Reason::kRefused);
  EXPECT_TRUE(targetBytes() == filled(0));
  initiator.proxy->resetPolicy({.status_corrupt_rate = 1});
  EXPECT_EQ(run(request(kWrite)), Reason::kTransport);
  initiator.proxy->resetPolicy({});
  setInitiatorBytes(filled('n'));
  EXPECT_EQ(run(request(kWrite)), Reason::kNone);
  EXPECT_TRUE(targetBytes() == filled('n'));
}

// Notifications and checksums

TEST_P(PeerContractTest, ANotificationComesOnceAndAfterItsData) {
  for (const char letter : {'a', 'b'}) {
    setInitiatorBytes(filled(letter));
    const BatchID batch = initiator->allocateBatch(2);
    ASSERT_OK(initiator->submitTransfer(
        batch, {request(kWrite, 0, 100), request(kWrite, 100, kBytes - 100)},
        {"letter", {letter}}));
    std::vector<Notification> received;
    ASSERT_TRUE(eventually(
        [&] { return target->receiveNotification(received).ok() && !received.empty(); }));
    EXPECT_TRUE(targetBytes() == filled(letter));
    ASSERT_EQ(received.size(), 1);
    EXPECT_EQ(received.front().msg, std::string{letter});
    EXPECT_OK(initiator->waitTransferCompletion(batch));
  }
}

TEST_P(Contract, TasksCompleteWithChecksumsOn) {
  startBoth(kBytes, {{"verify_checksums", "true"}});
  EXPECT_EQ(run(request(kWrite)), Reason::kNone);
  setInitiatorBytes(filled('-'));
  EXPECT_EQ(run(request(kRead)), Reason::kNone);
  EXPECT_TRUE(initiatorBytes() == pattern(kBytes, 0));
}

}  // namespace
}  // namespace moonquake::test
