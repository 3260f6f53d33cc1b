// The public API, tested over fake transports: start-up and shutdown, invalid arguments, memory,
// and the rules for callbacks.
#include <moonquake/fault_proxy_transport.h>

#include <atomic>
#include <future>
#include <limits>

#include "engine/testing/engine_fixture.h"

namespace moonquake::test {
namespace {

using namespace std::chrono_literals;
using Code = Status::Code;

constexpr auto kHuge = std::numeric_limits<std::size_t>::max();

struct ExpectedError {
  Status status;
  Code code;
  const char* cause;
};

void expectErrors(const std::vector<ExpectedError>& errors) {
  int row = 0;
  for (const auto& [status, code, cause] : errors) {
    EXPECT_TRUE(failsWith(status, cause)) << "row " << row;
    EXPECT_EQ(status.code(), code) << "row " << row << ": " << status;
    ++row;
  }
}

TEST(StartUp, TentsSettingsAreAcceptedWithEveryTransportDisabled) {
  const auto config = std::make_shared<Config>();
  config->set("metadata_type", "p2p");
  config->set("metadata_servers", "");
  config->set("rpc_server_hostname", "127.0.0.1");
  config->set("rpc_server_port", "0");
  config->set("log_level", "warning");
  config->set("merge_requests", false);
  config->set("max_failover_attempts", 3);
  for (const std::string name :
       {"rdma", "tcp", "shm", "nvlink", "io_uring", "mnnvl", "gds", "ascend_direct"}) {
    config->set("transports/" + name + "/enable", false);
  }
  TransferEngine engine(config);
  EXPECT_TRUE(engine.available());
  EXPECT_TRUE(engine.getSegmentName().starts_with("127.0.0.1:"));
  SegmentID own = 1;
  EXPECT_OK(engine.openSegment(own, engine.getSegmentName()));
  EXPECT_EQ(own, LOCAL_SEGMENT_ID);
}

TEST(StartUp, AnEngineThatCouldNotStartSaysWhyAndRefusesWork) {
  const TransferEngine first(makeConfig({{"transports/rdma/enable", "false"}}));
  const std::string port = first.getSegmentName().substr(std::string("127.0.0.1:").size());
  const std::vector<std::pair<SettingsMap, std::string>> cases = {
      {{{"transfer_timeot", "1s"}}, "transfer_timeout"},
      {{{"max_failover_attempts", "many"}}, "max_failover_attempts"},
      {{{"rpc_server_port", port}}, port},
  };
  for (const auto& [settings, cause] : cases) {
    TransferEngine engine(makeConfig(settings, {{"log_level", "off"}}));
    EXPECT_FALSE(engine.available());
    EXPECT_TRUE(failsWith(engine.startStatus(), cause));
    char byte = 0;
    EXPECT_FALSE(engine.registerLocalMemory(&byte, 1).ok());
    EXPECT_EQ(engine.allocateBatch(1), 0U);
    std::atomic<int> refusals = 0;
    engine.openSegment(first.getSegmentName(), [&](Status s, SegmentID) { refusals += !s.ok(); });
    EXPECT_TRUE(eventually([&] { return refusals == 1; }));
  }
}

TEST(StartUp, AFailedInstallIsRetriedAndTheTransportThenServesEarlierBuffers) {
  std::string bytes = "x-";
  std::shared_ptr<FaultProxyTransport> proxy;
  const auto wrap = [&](TransportType type, std::shared_ptr<Transport> inner) {
    if (type != TCP) return inner;
    proxy = std::make_shared<FaultProxyTransport>(inner, FaultPolicy{.fail_install = true});
    return std::shared_ptr<Transport>(proxy);
  };
  TransferEngine engine(makeConfig({{"transports/rdma/enable", "false"}, {"log_level", "off"}}),
                        {.wrap_transport = wrap});
  ASSERT_OK(engine.registerLocalMemory(bytes.data(), 2));
  Request copy{Request::WRITE, bytes.data(), LOCAL_SEGMENT_ID, addressOf(&bytes[1]), 1, 50ms};
  EXPECT_FALSE(engine.transferSync({copy}).ok());

  proxy->resetPolicy({});
  copy.timeout = {};
  EXPECT_TRUE(eventually([&] { return engine.transferSync({copy}).ok(); }));
  EXPECT_EQ(bytes, "xx");
}

using ShutdownTest = FakeTransportEngineTest;

TEST_F(ShutdownTest, ShutdownCancelsTasksAndLeavesThemReadable) {
  rdma->setBehaviour({.outcome = PENDING, .quiesces_on_abort = false});
  start();
  const BatchID batch = submit();
  const BatchID empty = engine->allocateBatch(1);
  std::thread waiter([&] { EXPECT_FALSE(engine->waitTransferCompletion(batch).ok()); });
  ASSERT_OK(engine->shutdown());
  waiter.join();

  EXPECT_FALSE(engine->available());
  EXPECT_EQ(poll(batch), CANCELED);
  EXPECT_EQ(engine->submitTransfer(empty, {write()}).code(), Code::kUnavailable);
  EXPECT_EQ(engine->allocateBatch(1), 0U);
  EXPECT_OK(engine->freeBatch(batch));
  engine->shutdown();
  engine.reset();
  EXPECT_EQ(rdma->calls("uninstall"), 1);
  EXPECT_EQ(tcp->lengths(), RequestLengths{});
}

using BadInputTest = FakeTransportEngineTest;

TEST_F(BadInputTest, AWrongRequestIsNamedAndItsWholeSubmissionChangesNothing) {
  start({{"max_pending_tasks", "3"}});
  char unregistered = 0;
  const BatchID batch = engine->allocateBatch(4);
  const auto submit_mutated = [&](const std::function<void(Request&)>& mutate) {
    Request request = write(16);
    mutate(request);
    return engine->submitTransfer(batch, {write(), request});
  };
  const std::uint64_t end = addressOf(buffer.data()) + buffer.size();

  expectErrors({
      {submit_mutated([&](Request& r) { r.source = &unregistered; }), Code::kInvalidArgument,
       "registered"},
      {submit_mutated([](Request& r) { r.source = nullptr; }), Code::kInvalidArgument,
       "registered"},
      {submit_mutated([&](Request& r) { r.source = &buffer[4081]; }), Code::kInvalidArgument,
       "past the end"},
      {submit_mutated([&](Request& r) { r.target_offset = end - 15; }), Code::kInvalidArgument,
       "past the end"},
      {submit_mutated([](Request& r) { r.target_offset = 8; }), Code::kInvalidArgument,
       "registered"},
      {submit_mutated([](Request& r) { r.length = kHuge; }), Code::kInvalidArgument, "overflow"},
      {submit_mutated([](Request& r) { r.target_offset = kHuge - 3; }), Code::kInvalidArgument,
       "overflow"},
      {submit_mutated([](Request& r) { r.timeout = -1s; }), Code::kInvalidArgument, "timeout"},
      {submit_mutated([](Request& r) { r.opcode = Request::OpCode{7}; }), Code::kInvalidArgument,
       "opcode"},
      {submit_mutated([](Request& r) { r.target_id = 4711; }), Code::kNotFound, "4711"},
      {engine->submitTransfer(batch, std::vector(5, write())), Code::kTooManyRequests, "batch"},
      {engine->submitTransfer(batch, std::vector(4, write())), Code::kInvalidArgument,
       "max_pending_tasks"},
      {submit_mutated([&](Request& r) { r.target_offset = addressOf(&buffer[15]); }),
       Code::kInvalidArgument, "overlaps"},
  });
  EXPECT_EQ(pollTasks(batch), TaskStatuses{});
  EXPECT_EQ(rdma->calls("submitTransferTasks"), 0);

  Request last_byte = write();
  last_byte.target_offset = end - 1;
  EXPECT_OK(engine->submitTransfer(batch, {write(), write(), last_byte}));
  expectErrors(
      {{engine->submitTransfer(batch, {write()}), Code::kTooManyRequests, "max_pending_tasks"}});
  EXPECT_EQ(poll(batch), COMPLETED);
  EXPECT_OK(engine->submitTransfer(batch, {write()}));
  expectErrors({{engine->submitTransfer(batch, {write()}), Code::kTooManyRequests, "batch"}});
}

TEST_F(BadInputTest, ARequestMayNotSpanTwoRegistrations) {
  start();
  std::vector<char> pair(32);
  ASSERT_OK(engine->registerLocalMemory(pair.data(), 16));
  ASSERT_OK(engine->registerLocalMemory(&pair[16], 16));
  Request across = write(2);
  across.source = &pair[15];
  EXPECT_TRUE(failsWith(engine->transferSync({across}), "past the end"));
}

TEST_F(BadInputTest, AMadeUpOrFreedBatchIsNamed) {
  start();
  const BatchID freed = submit();
  ASSERT_OK(engine->freeBatch(freed));
  TransferStatus status;
  std::vector<TransferStatus> statuses;
  TaskReport task;
  for (const BatchID id : {BatchID{0}, freed, addressOf(this)}) {
    const std::string name = "batch " + std::to_string(id);
    for (const Status& result :
         {engine->submitTransfer(id, {write()}), engine->getTransferStatus(id, status),
          engine->getTransferStatus(id, 0, status), engine->getTransferStatus(id, statuses),
          engine->getTaskReport(id, 0, task), engine->progressBatch(id, status),
          engine->waitTransferCompletion(id), engine->cancelTransfer(id),
          engine->cancelTransfer(id, 0), engine->freeBatch(id)}) {
      expectErrors({{result, Code::kNotFound, name.c_str()}});
    }
  }
  EXPECT_EQ(engine->allocateBatch(0), 0U);
}

TEST_F(BadInputTest, AMadeUpTaskSegmentOrTransportIsNamed) {
  start();
  const BatchID batch = submit();
  TransferStatus status;
  TaskReport task;
  SegmentInfo info;
  SegmentID handle = 99;
  expectErrors({
      {engine->getTransferStatus(batch, 1, status), Code::kInvalidArgument, "task 1"},
      {engine->getTaskReport(batch, 1, task), Code::kInvalidArgument, "task 1"},
      {engine->cancelTransfer(batch, 1), Code::kInvalidArgument, "task 1"},
      {engine->closeSegment(4711), Code::kNotFound, "4711"},
      {engine->getSegmentInfo(4711, info), Code::kNotFound, "4711"},
      {engine->sendNotification(4711, {}), Code::kNotFound, "4711"},
      {engine->openSegment(handle, ""), Code::kInvalidArgument, "host:port"},
      {engine->openSegment(handle, "127.0.0.1"), Code::kInvalidArgument, "host:port"},
      {engine->openSegment(handle, "127.0.0.1:http"), Code::kInvalidArgument, "host:port"},
      {engine->swapTransport(RDMA, nullptr), Code::kInvalidArgument, "transport"},
      {engine->swapTransport(UNSPEC, tcp), Code::kInvalidArgument, "transport"},
  });
  EXPECT_EQ(handle, 99U);
  EXPECT_EQ(poll(batch), COMPLETED);
  EXPECT_EQ(report(submit()).transport, RDMA);
}

TEST_F(BadInputTest, AHugeBatchCostsNothingUntilItIsFilled) {
  start();
  EXPECT_EQ(engine->allocateBatch(kHuge), 0U);
  const BatchID batch = engine->allocateBatch(std::numeric_limits<int>::max());
  ASSERT_OK(engine->submitTransfer(batch, {write()}));
  EXPECT_EQ(poll(batch), COMPLETED);
}

TEST_F(BadInputTest, WrongMemoryIsNamedAndTheRegistrationsStay) {
  start();
  std::vector<char> other(64);
  ASSERT_OK(engine->registerLocalMemory(&other[16], 16, kGlobalReadOnly));
  void* block = nullptr;
  expectErrors({
      {engine->registerLocalMemory(&other[16], 16), Code::kInvalidArgument, "overlaps"},
      {engine->registerLocalMemory(&other[1], 16), Code::kInvalidArgument, "overlaps"},
      {engine->registerLocalMemory(&other[31], 16), Code::kInvalidArgument, "overlaps"},
      {engine->registerLocalMemory(&other[20], 1), Code::kInvalidArgument, "overlaps"},
      {engine->registerLocalMemory(other.data(), 64), Code::kInvalidArgument, "overlaps"},
      {engine->registerLocalMemory(&other[40], 0), Code::kInvalidArgument, "empty"},
      {engine->registerLocalMemory(nullptr, 8), Code::kInvalidArgument, "null"},
      {engine->registerLocalMemory(&other[40], kHuge), Code::kInvalidArgument, "overflow"},
      {engine->unregisterLocalMemory(other.data()), Code::kNotFound, "registered"},
      {engine->unregisterLocalMemory(&other[17]), Code::kNotFound, "registered"},
      {engine->unregisterLocalMemory(&other[16], 15), Code::kInvalidArgument, "16"},
      {engine->allocateLocalMemory(&block, 0), Code::kInvalidArgument, "zero"},
      {engine->freeLocalMemory(other.data()), Code::kNotFound, "allocate"},
  });

  ASSERT_OK(engine->unregisterLocalMemory(buffer.data()));
  SegmentInfo info;
  ASSERT_OK(engine->getSegmentInfo(LOCAL_SEGMENT_ID, info));
  ASSERT_EQ(info.buffers.size(), 1U);
  EXPECT_EQ(info.buffers[0].base, addressOf(&other[16]));
  EXPECT_EQ(info.buffers[0].length, 16U);
  EXPECT_EQ(info.buffers[0].perm, kGlobalReadOnly);
  EXPECT_EQ(rdma->calls("addMemoryBuffer"), 2);
  EXPECT_EQ(rdma->calls("removeMemoryBuffer"), 1);
}

using MemoryApiTest = FakeTransportEngineTest;

TEST_F(MemoryApiTest, AnAllocationIsAlignedAndCannotBeFreedWhileRegistered) {
  start();
  void* block = nullptr;
  ASSERT_OK(engine->allocateLocalMemory(&block, 5000));
  EXPECT_EQ(addressOf(block) % 4096, 0U);
  char* last = static_cast<char*>(block) + 4999;
  *last = 1;
  ASSERT_OK(engine->registerLocalMemory(last, 1));
  EXPECT_TRUE(failsWith(engine->freeLocalMemory(block), "registered"));
  ASSERT_OK(engine->unregisterLocalMemory(last, 1));
  EXPECT_OK(engine->freeLocalMemory(block));
  EXPECT_FALSE(engine->freeLocalMemory(block).ok());
}

TEST_F(MemoryApiTest, RegisteringFailsOnlyIfNoTransportTakesTheBuffer) {
  start();
  std::vector<char> other(16);
  rdma->setBehaviour({.add_memory = Status::InternalError("cannot pin")});
  tcp->setBehaviour({.claims_buffers = false});
  EXPECT_TRUE(failsWith(engine->registerLocalMemory(other.data(), 16), "cannot pin"));

  tcp->setBehaviour({});
  ASSERT_OK(engine->registerLocalMemory(other.data(), 16));
  Request request = write();
  request.source = other.data();
  EXPECT_OK(engine->transferSync({request}));
  EXPECT_EQ(rdma->lengths(), RequestLengths{});

  rdma->setBehaviour({});
  EXPECT_TRUE(
      eventually([&] { return engine->transferSync({request}).ok() && !rdma->lengths().empty(); }));
  engine.reset();
}

TEST_F(MemoryApiTest, UnregisteringFailsItsTasksWithoutWaitingOnTheirStatus) {
  rdma->setBehaviour({.outcome = PENDING});
  start();
  std::vector<char> other(16);
  ASSERT_OK(engine->registerLocalMemory(other.data(), 16));
  Request on_other = write();
  on_other.source = other.data();
  const BatchID batch = engine->allocateBatch(2);
  ASSERT_OK(engine->submitTransfer(batch, {on_other, write()}));

  ASSERT_OK(engine->unregisterLocalMemory(other.data(), 16));
  EXPECT_EQ(rdma->calls("removeMemoryBuffer"), 1);
  EXPECT_EQ(tcp->calls("removeMemoryBuffer"), 1);
  EXPECT_TRUE(eventually([&] { return pollTasks(batch)[0] != PENDING; }));
  EXPECT_EQ(pollTasks(batch), (TaskStatuses{FAILED, PENDING}));
  EXPECT_EQ(report(batch).reason, FailureReason::kUnregistered);
  EXPECT_EQ(tcp->lengths(), RequestLengths{});
  EXPECT_TRUE(failsWith(engine->transferSync({on_other}), "registered"));
}

TEST_F(MemoryApiTest, UnregisteringEndsOnlyWhenEveryTransportHasReleasedIt) {
  tcp->setBehaviour({.holds_withdrawals = true});
  start();
  std::atomic<int> callbacks = 0;
  engine->unregisterLocalMemory(buffer.data(), 0, [&](const Status& s) { callbacks += s.ok(); });
  EXPECT_TRUE(eventually([&] { return tcp->calls("withdrawMemoryBuffer") == 1; }));
  sleepBriefly();
  EXPECT_EQ(callbacks, 0);
  EXPECT_FALSE(engine->transferSync({write()}).ok());

  tcp->finishWithdrawals();
  EXPECT_TRUE(eventually([&] { return callbacks == 1; }));
  EXPECT_OK(engine->registerLocalMemory(buffer.data(), buffer.size()));
}

using CallbackTest = FakeTransportEngineTest;

TEST_F(CallbackTest, OnProgressRunsOnTheEnginesThreadAndMayPollAndFree) {
  rdma->setBehaviour({.outcome = PENDING});
  start();
  std::promise<std::thread::id> freed_on;
  std::atomic<BatchID> batch = 0;
  batch = engine->allocateBatch(1, [&] {
    if (poll(batch) != COMPLETED) return;
    EXPECT_OK(engine->freeBatch(batch));
    freed_on.set_value(std::this_thread::get_id());
  });
  ASSERT_OK(engine->submitTransfer(batch, {write()}));
  rdma->finish(0, COMPLETED);
  rdma->notify(0);
  EXPECT_NE(freed_on.get_future().get(), std::this_thread::get_id());

  // A second callback would find that the batch is gone, and fail the test.
  rdma->notify(0);
  engine.reset();
}

TEST_F(CallbackTest, TheBlockingFormsAreRefusedInOneAndDoNothing) {
  start();
  const BatchID batch = submit();
  std::promise<std::vector<Status>> results;
  engine->fencePeer("127.0.0.1:1", [&](const Status&) {
    SegmentID handle = 0;
    results.set_value({engine->openSegment(handle, engine->getSegmentName()),
                       engine->unregisterLocalMemory(buffer.data()),
                       engine->fencePeer("127.0.0.1:1"), engine->waitTransferCompletion(batch),
                       engine->transferSync({write(2)}),
                       engine->sendNotification(LOCAL_SEGMENT_ID, {}), engine->shutdown()});
  });
  for (const Status& status : results.get_future().get()) EXPECT_TRUE(failsWith(status, "block"));

  EXPECT_OK(engine->transferSync({write(3)}));
  EXPECT_EQ(rdma->lengths(), (RequestLengths{1, 3}));
  EXPECT_EQ(rdma->calls("fencePeer"), 1);
}

TEST_F(CallbackTest, EachRunsOnceBeforeTheDestructorReturns) {
  tcp->setBehaviour({.holds_withdrawals = true});
  start();
  std::vector<int> runs(6);
  const auto count = [&](int which) { return [&runs, which](auto&&...) { ++runs[which]; }; };
  engine->unregisterLocalMemory(buffer.data(), 0, count(0));
  engine->unregisterLocalMemory(nullptr, 0, count(1));
  engine->openSegment(engine->getSegmentName(), count(2));
  engine->sendNotification(LOCAL_SEGMENT_ID, {}, count(3));
  engine->shutdown(count(4));
  engine->fencePeer("127.0.0.1:1", count(5));
  engine.reset();
  EXPECT_EQ(runs, std::vector(6, 1));
  tcp->finishWithdrawals();
  EXPECT_EQ(runs[0], 1);
}

}  // namespace
}  // namespace moonquake::test
