// Two real engines, tested through the public API over each transport.
#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <future>
#include <thread>

#include "engine/testing/logging_env.h"
#include "tests/support/engine_pair_fixture.h"

namespace moonquake::test {
namespace {

std::uint16_t portOf(const std::string& name) {
  return static_cast<std::uint16_t>(std::stoi(name.substr(name.rfind(':') + 1)));
}

INSTANTIATE_TEST_SUITE_P(Over, EnginePairTest, testing::Values(TCP, RDMA),
                         [](const auto& test) { return std::string(toString(test.param)); });

TEST_P(EnginePairTest, WritesAndReadsMoveTheirBytesAndNoOthers) {
  std::size_t offset = 1;
  for (const std::size_t length : {1, 4095, 65536, 65537, (2 << 20) + 3}) {
    SCOPED_TRACE(length);
    const std::string bytes = initiator.memory.substr(offset, length);
    ASSERT_EQ(run(request(Request::WRITE, offset, length)), Reason::kNone);
    EXPECT_TRUE(target.memory.substr(offset - 1, length + 2) == '\0' + bytes + '\0');

    initiator.memory.replace(offset - 1, length + 2, length + 2, '#');
    ASSERT_EQ(run(request(Request::READ, offset, length)), Reason::kNone);
    EXPECT_TRUE(initiator.memory.substr(offset - 1, length + 2) == '#' + bytes + '#');
    offset += length + 1;
  }
  EXPECT_TRUE(targetIsZero(offset));
}

TEST_P(EnginePairTest, AnEngineCopiesWithinItself) {
  const std::string bytes = initiator.memory.substr(7, 100'000);
  EXPECT_EQ(run({Request::WRITE, &initiator.memory[7], LOCAL_SEGMENT_ID,
                 addressOf(&initiator.memory[200'000]), bytes.size()}),
            Reason::kNone);
  EXPECT_TRUE(initiator.memory.substr(200'000, bytes.size()) == bytes);
}

TEST_P(EnginePairTest, PermissionsHold) {
  struct PermissionCase {
    Permission perm;
    Reason read, write;
  };
  for (const PermissionCase& each :
       {PermissionCase{kGlobalReadOnly, Reason::kNone, Reason::kDenied},
        PermissionCase{kLocalReadWrite, Reason::kDenied, Reason::kDenied}}) {
    ASSERT_OK(target->unregisterLocalMemory(target.memory.data()));
    ASSERT_OK(target->registerLocalMemory(target.memory.data(), kSize, each.perm));
    reopen();
    EXPECT_EQ(write(), each.write);
    EXPECT_EQ(run(request(Request::READ, 500)), each.read);
    EXPECT_TRUE(targetIsZero());
  }
}

TEST_P(EnginePairTest, ARangeThatThePeerLacksIsRefused) {
  Request past_the_end = request(Request::WRITE);
  past_the_end.target_offset += kSize - 99;
  EXPECT_TRUE(failsWith(initiator->transferSync({past_the_end}), "past the end"));
  Request beyond = request(Request::WRITE);
  beyond.target_offset += kSize;
  EXPECT_EQ(run(beyond), Reason::kOutOfRange);
  EXPECT_TRUE(targetIsZero());
}

TEST_P(EnginePairTest, AHandleLearnsOfABufferThatWasRegisteredLater) {
  std::string later(100, 0);
  ASSERT_OK(target->registerLocalMemory(later.data(), later.size()));
  Request to_later = request(Request::WRITE);
  to_later.target_offset = addressOf(later.data());
  EXPECT_EQ(run(to_later), Reason::kNone);
  SegmentInfo info;
  EXPECT_OK(initiator->getSegmentInfo(segment, info));
  EXPECT_EQ(info.name, target->getSegmentName());
  EXPECT_EQ(info.buffers.size(), 2U);
  ASSERT_OK(target->unregisterLocalMemory(later.data()));
  EXPECT_EQ(later, pattern(100, 0));
}

TEST_P(EnginePairTest, AReplacedRegistrationIsStaleToTheOldHandleAlone) {
  ASSERT_EQ(write(0), Reason::kNone);
  ASSERT_OK(target->unregisterLocalMemory(target.memory.data()));
  ASSERT_OK(target->registerLocalMemory(target.memory.data(), kSize));
  const Request by_old_handle = request(Request::WRITE, 200);
  EXPECT_EQ(run(by_old_handle), Reason::kStale);

  reopen();
  EXPECT_EQ(write(100), Reason::kNone);
  EXPECT_EQ(run(by_old_handle), Reason::kStale);
  EXPECT_TRUE(targetIsZero(200));
}

TEST_P(EnginePairTest, AStoppedPeerIsDownAndItsSuccessorIsStale) {
  ASSERT_EQ(write(0), Reason::kNone);
  const std::string name = target->getSegmentName();
  target.engine.reset();
  EXPECT_EQ(write(100), Reason::kPeerDown);
  SegmentID unused = 0;
  EXPECT_TRUE(failsWith(initiator->openSegment(unused, name), name));
  EXPECT_FALSE(initiator->sendNotification(segment, {}).ok());

  start(target, {{"rpc_server_port", std::to_string(portOf(name))}});
  EXPECT_EQ(write(100), Reason::kStale);
  EXPECT_TRUE(targetIsZero(100));
  reopen();
  EXPECT_EQ(write(100), Reason::kNone);
}

TEST_P(EnginePairTest, AfterFencePeerNothingLandsUntilTheSegmentIsOpenedAgain) {
  const BatchID batch = flood();
  ASSERT_OK(target->fencePeer(initiator->getSegmentName()));
  std::ranges::fill(target.memory, 0);
  initiator->waitTransferCompletion(batch);
  EXPECT_EQ(write(), Reason::kFenced);
  EXPECT_TRUE(targetIsZero());
  reopen();
  EXPECT_EQ(write(), Reason::kNone);
}

TEST_P(EnginePairTest, NothingLandsInMemoryThatWasUnregisteredUnderTraffic) {
  const BatchID batch = flood();
  ASSERT_OK(target->unregisterLocalMemory(target.memory.data()));
  std::ranges::fill(target.memory, 0);
  initiator->waitTransferCompletion(batch);
  EXPECT_EQ(write(), Reason::kStale);
  EXPECT_TRUE(targetIsZero());
}

TEST_P(EnginePairTest, ASourceThatWasUnregisteredUnderTrafficIsNotReadAgain) {
  const BatchID batch = flood();
  ASSERT_OK(initiator->unregisterLocalMemory(initiator.memory.data()));
  std::ranges::fill(initiator.memory, '\xff');
  initiator->waitTransferCompletion(batch);
  target.engine.reset();
  EXPECT_EQ(target.memory.find('\xff'), std::string::npos);
}

TEST_P(EnginePairTest, ACanceledWriteNeverLandsOnALaterOne) {
  const BatchID batch = flood();
  ASSERT_OK(initiator->cancelTransfer(batch));
  initiator->waitTransferCompletion(batch);
  const std::string later = pattern(kSize, 100);
  std::ranges::copy(later, initiator.memory.begin());
  ASSERT_EQ(run(request(Request::WRITE, 0, kSize)), Reason::kNone);
  sleepBriefly();
  EXPECT_TRUE(target.memory == later);
}

TEST_P(EnginePairTest, TasksOutliveTheirHandleButNewOnesAreRefused) {
  const BatchID batch = flood();
  ASSERT_OK(initiator->closeSegment(segment));
  EXPECT_EQ(initiator->transferSync({request(Request::WRITE)}).code(), Status::Code::kNotFound);
  EXPECT_OK(initiator->waitTransferCompletion(batch));
  EXPECT_TRUE(target.memory == initiator.memory);
}

TEST_P(EnginePairTest, AnEngineIsDestroyedWithWorkInFlight) {
  flood();
  initiator.engine.reset();
  std::ranges::fill(initiator.memory, '\xff');
  ASSERT_OK(target->shutdown());
  EXPECT_EQ(target.memory.find('\xff'), std::string::npos);
}

TEST_P(EnginePairTest, MemoryAndHandlesCanBeGivenBackAfterShutdown) {
  const BatchID batch = flood();
  ASSERT_OK(initiator->shutdown());
  TransferStatus status;
  EXPECT_OK(initiator->getTransferStatus(batch, status));
  EXPECT_TRUE(isTerminal(status.s));
  EXPECT_EQ(initiator.device->counts(), VerbsCounts{});
  EXPECT_OK(initiator->unregisterLocalMemory(initiator.memory.data()));
  EXPECT_OK(initiator->closeSegment(segment));
  EXPECT_OK(initiator->freeBatch(batch));
}

TEST_P(EnginePairTest, ABatchsCallbackRunsWhenItsTaskEnds) {
  const auto called = std::make_shared<std::atomic<bool>>(false);
  const BatchID batch = initiator->allocateBatch(1, [called] { *called = true; });
  ASSERT_OK(initiator->submitTransfer(batch, {request(Request::WRITE)}));
  ASSERT_TRUE(eventually([&] { return called->load(); }));
  TransferStatus status;
  EXPECT_OK(initiator->getTransferStatus(batch, status));
  EXPECT_EQ(status.s, COMPLETED);
}

TEST_P(EnginePairTest, ANotificationArrivesOnceAfterItsDataWithNobodyPolling) {
  start(initiator, {{"enable_progress_worker", "true"}});
  reopen();
  const Notification sent{"block", std::string("with\0a nul", 10)};
  const BatchID batch = initiator->allocateBatch(1);
  ASSERT_OK(initiator->submitTransfer(batch, {request(Request::WRITE, 0, kSize)}, sent));
  std::vector<Notification> received;
  ASSERT_TRUE(
      eventually([&] { return !target->receiveNotification(received).ok() || !received.empty(); }));
  EXPECT_TRUE(target.memory == initiator.memory);
  EXPECT_EQ(received.at(0).msg, sent.msg);

  EXPECT_OK(initiator->waitTransferCompletion(batch));
  EXPECT_OK(initiator->sendNotification(segment, {"first", ""}));
  EXPECT_OK(initiator->sendNotification(segment, {"second", ""}));
  EXPECT_EQ(initiator->sendNotification(segment, {"huge", std::string(64 << 20, 'x')}).code(),
            Status::Code::kInvalidArgument);
  ASSERT_OK(target->receiveNotification(received));
  ASSERT_EQ(received.size(), 2U);
  EXPECT_EQ(received[0].name + " " + received[1].name, "first second");
}

TEST_P(EnginePairTest, ManyThreadsSubmitAtOnce) {
  constexpr std::size_t kSlot = 70'000;
  std::vector<std::thread> threads(8);
  std::size_t slots = 0;
  for (std::thread& thread : threads) {
    thread = std::thread([this, at = slots++ * kSlot] {
      for (std::size_t round = 1; round <= 15; ++round) {
        const std::string bytes = pattern(kSlot / round, at + round);
        std::ranges::copy(bytes, &initiator.memory[at]);
        ASSERT_OK(initiator->transferSync({request(Request::WRITE, at, bytes.size())}));
        std::fill_n(&initiator.memory[at], kSlot, 0);
        ASSERT_OK(initiator->transferSync({request(Request::READ, at, bytes.size())}));
        ASSERT_TRUE(initiator.memory.compare(at, bytes.size(), bytes) == 0);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

/// A plain TCP client for one of the test's own loopback ports.
class RawClient {
 public:
  explicit RawClient(std::uint16_t port) {
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    const timeval timeout{.tv_sec = 20};
    EXPECT_EQ(setsockopt(fd_, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)), 0);
    EXPECT_EQ(connect(fd_, reinterpret_cast<const sockaddr*>(&address), sizeof(address)), 0);
  }
  ~RawClient() { close(fd_); }

  void send(std::string_view bytes) const {
    EXPECT_EQ(::send(fd_, bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
  }

  bool closedByPeer() const {
    std::array<char, 256> ignored{};
    ssize_t size = 1;
    while (size > 0) size = recv(fd_, ignored.data(), ignored.size(), 0);
    return size == 0 || errno == ECONNRESET;
  }

 private:
  int fd_ = socket(AF_INET, SOCK_STREAM, 0);
};

TEST_P(EnginePairTest, ThreadsThatComeAndGoCanDoTheEnginesWork) {
  const auto env = std::make_shared<ExecutorCapturingEnv>();
  thread_local bool is_ours = false;
  std::atomic<int> sent_by_us{0};
  initiator.env = env;
  initiator.observer = [&sent_by_us](const Event& event) {
    if (event.type == EventType::kTaskSubmitted && is_ours) ++sent_by_us;
  };
  start(initiator);
  reopen();

  const auto write_a_few = [&](std::size_t offset) {
    is_ours = true;
    for (std::size_t i = 0; i < 10; ++i) {
      const BatchID batch = initiator->allocateBatch(1);
      EXPECT_OK(initiator->submitTransfer(batch, {request(Request::WRITE, offset + 100 * i)}));
      env->network->borrowThread([] { return true; });
      env->network->borrowThread([&] {
        TransferStatus status;
        return initiator->getTransferStatus(batch, status).ok() && isTerminal(status.s);
      });
      EXPECT_OK(initiator->waitTransferCompletion(batch));
      EXPECT_OK(initiator->freeBatch(batch));
    }
  };
  std::size_t written = 0;
  for (; sent_by_us < 10 && written + 2000 < kSize; written += 2000) {
    const std::jthread one(write_a_few, written);
    const std::jthread other(write_a_few, written + 1000);
  }
  initiator.engine.reset();
  EXPECT_GE(sent_by_us, 10);
  EXPECT_TRUE(target.memory.substr(0, written) == initiator.memory.substr(0, written));
}

TEST_P(EnginePairTest, AMalformedControlMessageClosesThatConnectionAlone) {
  using namespace std::string_literals;
  ASSERT_EQ(write(), Reason::kNone);
  const RawClient stalled(portOf(target->getSegmentName()));
  stalled.send("\x40\0\0\0half"s);

  int rejected = 0;
  for (const std::string& bytes :
       {"\xff\xff\xff\xff"s, "\0\0\0\x40"s, "\0\0\0\0"s, "\1\0\0\0\1"s,
        "\x20\0\0\0"s + std::string(32, '\xee'), "GET / HTTP/1.1\r\n\r\n"s}) {
    SCOPED_TRACE(rejected);
    const RawClient client(portOf(target->getSegmentName()));
    client.send(bytes);
    EXPECT_TRUE(client.closedByPeer());
    ++rejected;
    EXPECT_TRUE(eventually([&] { return target.events[EventType::kMessageRejected] >= rejected; }));
    EXPECT_EQ(write(), Reason::kNone);
  }
  EXPECT_EQ(initiator.events[EventType::kSessionClosed], 0);
}

TEST_P(EnginePairTest, OpeningASilentPeerEndsAtTheDeadlineOrAtShutdown) {
  // The executor never runs, so the listener never replies.
  const auto idle = Env::system()->makeExecutor("idle");
  std::unique_ptr<Listener> listener;
  ASSERT_OK(idle->listen({"127.0.0.1", 0}, Purpose::kControl, [](auto) {}, listener));
  const std::string silent = "127.0.0.1:" + std::to_string(listener->port());

  std::vector<Status> results;
  initiator->openSegment(silent,
                         [&](const Status& status, SegmentID) { results.push_back(status); });
  start(initiator, {{"transfer_timeout", "20ms"}});
  ASSERT_EQ(results.size(), 1U);
  EXPECT_EQ(results[0].code(), Status::Code::kUnavailable);
  EXPECT_EQ(initiator->openSegment(segment, silent).code(), Status::Code::kTimeout);
}

TEST_P(EnginePairTest, AnEmptyRegistrationIsRefusedAndAffectsNoOther) {
  char byte = 0;
  EXPECT_EQ(target->registerLocalMemory(&byte, 0).code(), Status::Code::kInvalidArgument);
  reopen();
  SegmentInfo info;
  ASSERT_OK(initiator->getSegmentInfo(segment, info));
  EXPECT_EQ(info.buffers.size(), 1U);
  EXPECT_EQ(write(), Reason::kNone);
}

TEST_P(EnginePairTest, ASlowCallbackHoldsUpOnlyOtherCallbacks) {
  std::promise<void> entered;
  std::promise<void> release;
  std::atomic<bool> later_ran = false;
  initiator->openSegment(target->getSegmentName(), [&](const Status&, SegmentID) {
    entered.set_value();
    EXPECT_EQ(release.get_future().wait_for(std::chrono::seconds(30)), std::future_status::ready);
  });
  entered.get_future().wait();
  initiator->sendNotification(segment, {"a", "b"}, [&](const Status&) { later_ran = true; });
  EXPECT_EQ(write(), Reason::kNone);
  EXPECT_OK(initiator->sendNotification(segment, {"c", "d"}));
  EXPECT_FALSE(later_ran);
  release.set_value();
  initiator.engine.reset();
  EXPECT_TRUE(later_ran);
}

TEST_P(EnginePairTest, ChecksumsAreComparedWithNobodyPolling) {
  start(initiator, {{"verify_checksums", "true"}, {"transfer_timeout", "3600s"}});
  reopen();
  const BatchID batch = initiator->allocateBatch(1);
  ASSERT_OK(initiator->submitTransfer(batch, {request(Request::WRITE)}));
  EXPECT_TRUE(eventually(
      [&] { return initiator->metricsReader()().transports[GetParam()].writes.tasks == 1; }));
}

TEST_P(EnginePairTest, ChecksumsPassWhatArrivedWhole) {
  start(initiator, {{"verify_checksums", "true"}});
  reopen();
  EXPECT_EQ(run(request(Request::WRITE, 1, kSize - 1)), Reason::kNone);
  EXPECT_EQ(run(request(Request::READ)), Reason::kNone);
  EXPECT_EQ(run({Request::WRITE, &initiator.memory[7], LOCAL_SEGMENT_ID,
                 addressOf(&initiator.memory[999]), 9}),
            Reason::kNone);
}

}  // namespace
}  // namespace moonquake::test
