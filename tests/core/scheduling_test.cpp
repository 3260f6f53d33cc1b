// Tests of transport hints, and of the runs in which similar requests travel.
#include <random>
#include <thread>

#include "tests/support/engine_pair_fixture.h"

namespace moonquake::test {
namespace {

class TransportHintTest : public FakeTransportEngineTest {
 protected:
  BatchID submitWith(TransportType hint) {
    Request request = write();
    request.transport_hint = hint;
    const BatchID batch = engine->allocateBatch(1);
    EXPECT_OK(engine->submitTransfer(batch, {request}));
    return batch;
  }
};

TEST_F(TransportHintTest, ChoosesTheFirstTransportButAllowsFailover) {
  start();
  EXPECT_EQ(pollUntilTerminal(submitWith(TCP)), COMPLETED);
  EXPECT_EQ(rdma->lengths(), RequestLengths{});

  tcp->setBehaviour({.outcome = FAILED});
  const BatchID batch = submitWith(TCP);
  EXPECT_EQ(pollUntilTerminal(batch), COMPLETED);
  EXPECT_EQ(report(batch).transport, RDMA);
  EXPECT_EQ(report(batch).failovers, 1);
}

TEST_F(FakeTransportEngineTest, AWaitFailsATaskOverThoughAnEarlierOneIsStillRunning) {
  start();
  rdma->setBehaviour({.outcome = PENDING});
  const BatchID batch = submit({1, 2});
  const std::jthread device([this] {
    eventually([this] { return rdma->calls("getTransferStatus") > 2; });
    rdma->finish(1, FAILED);
    rdma->notify(1);
    EXPECT_TRUE(eventually([this] { return tcp->lengths() == RequestLengths{2}; }));
    rdma->finish(0, COMPLETED);
  });
  EXPECT_OK(engine->waitTransferCompletion(batch));
}

TEST_F(TransportHintTest, AHintThatCannotServeIsIgnored) {
  start();
  const BatchID batch = submitWith(NVLINK);
  EXPECT_EQ(pollUntilTerminal(batch), COMPLETED);
  EXPECT_EQ(report(batch).transport, RDMA);
  EXPECT_EQ(report(batch).failovers, 0);
}

TEST_F(TransportHintTest, AnInvalidHintOrPriorityIsRefused) {
  start();
  Request hinted = write();
  Request prioritised = write();
  hinted.transport_hint = static_cast<TransportType>(99);  // NOLINT(*EnumCastOutOfRange)
  prioritised.priority = static_cast<Priority>(3);         // NOLINT(*EnumCastOutOfRange)
  EXPECT_NE(engine->transferSync({hinted}).message().find("transport_hint"), std::string::npos);
  EXPECT_NE(engine->transferSync({prioritised}).message().find("priority"), std::string::npos);
}

/// The fake transports take requests for a real peer, which only describes its buffers.
class TaskRunTest : public FakeTransportEngineTest {
 protected:
  void SetUp() override {
    start();
    peer.emplace(makeConfig({{"transports/rdma/enable", "false"}, {"log_level", "off"}}));
    ASSERT_OK(peer->swapTransport(RDMA, std::make_shared<FakeTransport>(RDMA)));
    ASSERT_OK(peer->registerLocalMemory(remote.data(), 2048));
    ASSERT_OK(peer->registerLocalMemory(&remote[2048], 2048));
    ASSERT_OK(engine->openSegment(segment, peer->getSegmentName()));
  }

  /// Returns writes that are contiguous at both ends.
  std::vector<Request> adjacent(const RequestLengths& lengths) {
    std::vector<Request> requests;
    for (std::size_t at = 0; const std::size_t length : lengths) {
      requests.push_back({Request::WRITE, &buffer[at], segment, addressOf(&remote[at]), length});
      at += length;
    }
    return requests;
  }

  BatchID send(const std::vector<Request>& requests) {
    const BatchID batch = engine->allocateBatch(requests.size());
    EXPECT_OK(engine->submitTransfer(batch, requests));
    return batch;
  }

  std::vector<char> remote = std::vector<char>(4096);
  std::optional<TransferEngine> peer;
  SegmentID segment = 0;
};

TEST_F(TaskRunTest, ATransportWithOnlyTentsMethodsEndsTheTasksOneByOne) {
  rdma->setBehaviour({.outcome = PENDING});
  const BatchID batch = send(adjacent({1, 2, 4}));
  EXPECT_EQ(rdma->lengths(), (RequestLengths{1, 2, 4}));
  rdma->finish(1, COMPLETED);
  EXPECT_EQ(pollTasks(batch), (TaskStatuses{PENDING, COMPLETED, PENDING}));
  rdma->finish(0, COMPLETED);
  rdma->finish(2, FAILED);
  EXPECT_EQ(pollUntilTerminal(batch), COMPLETED);
  EXPECT_EQ(tcp->lengths(), RequestLengths{4});
  TransferStatus status;
  ASSERT_OK(engine->getTransferStatus(batch, 1, status));
  EXPECT_EQ(status.transferred_bytes, 2);
  ASSERT_OK(engine->getTransferStatus(batch, status));
  EXPECT_EQ(status.transferred_bytes, 7);
}

TEST_F(TaskRunTest, EachRequestIsValidatedWhateverPrecedesIt) {
  const auto error_after = [this](const std::function<void(Request&)>& mutate) {
    std::vector<Request> requests = adjacent({1, 1, 8});
    mutate(requests[2]);
    return engine->transferSync(requests).message().substr(0, 17);
  };
  EXPECT_EQ(error_after([](Request& r) { r.target_offset += 2040; }), "request 2: target");
  EXPECT_EQ(error_after([this](Request& r) { r.source = &buffer[4090]; }), "request 2: source");
  EXPECT_EQ(error_after([](Request& r) { r.length = SIZE_MAX; }), "request 2: its ra");
  EXPECT_EQ(error_after([](Request& r) { r.timeout = Duration(-1); }), "request 2: its ti");
  EXPECT_EQ(error_after([](Request& r) { ++r.target_id; }).substr(0, 10), "request 2:");
  EXPECT_EQ(rdma->lengths(), RequestLengths{});

  send(adjacent({1, 0, 2, 3}));
  EXPECT_EQ(rdma->lengths(), (RequestLengths{1, 2, 3}));
}

TEST_F(TaskRunTest, ARequestKeepsWhatSetsItApartFromTheOneBefore) {
  rdma->setBehaviour({.outcome = PENDING});
  std::vector<Request> requests = adjacent({1, 2, 4, 8});
  requests[1].transport_hint = TCP;
  requests[3].timeout = std::chrono::nanoseconds(1);
  EXPECT_EQ(pollTasks(send(requests)), (TaskStatuses{PENDING, COMPLETED, PENDING, TIMEOUT}));
}

TEST_F(TaskRunTest, APartialRefusalSplitsARun) {
  rdma->setBehaviour({.accept_at_most = 2});
  const BatchID batch = send(adjacent({1, 2, 4, 8}));
  EXPECT_EQ(pollUntilTerminal(batch), COMPLETED);
  EXPECT_EQ(rdma->lengths(), (RequestLengths{1, 2}));
  EXPECT_EQ(tcp->lengths(), (RequestLengths{4, 8}));
  EXPECT_EQ(report(batch, 1).failovers, 0);
  EXPECT_EQ(report(batch, 2).failovers, 1);
}

TEST_F(TaskRunTest, TasksThatATransportStopsWithACancelledOneAreSentAgainWithNoPoll) {
  rdma->setBehaviour({.outcome = PENDING, .quiesces_on_abort = false});
  const BatchID batch = send(adjacent({1, 2, 4, 8}));
  ASSERT_OK(engine->cancelTransfer(batch, 1));
  rdma->setBehaviour({});
  for (const std::size_t task : {0, 1, 3}) rdma->finish(task, CANCELED);
  rdma->finish(2, COMPLETED);
  rdma->notify(0);
  EXPECT_TRUE(eventually([this] { return rdma->lengths().size() == 6; }));
  pollUntilTerminal(batch);
  EXPECT_EQ(pollTasks(batch), (TaskStatuses{COMPLETED, CANCELED, COMPLETED, COMPLETED}));
  EXPECT_EQ(report(batch, 3).failovers, 0);
  EXPECT_EQ(rdma->lengths(), (RequestLengths{1, 2, 4, 8, 1, 8}));
}

TEST_F(TaskRunTest, ACancelOrADeadlineOfAllSendsNothingAgain) {
  rdma->setBehaviour({.outcome = PENDING});
  std::vector<Request> requests = adjacent({1, 2});
  const BatchID canceled = send(requests);
  ASSERT_OK(engine->cancelTransfer(canceled));
  EXPECT_EQ(pollTasks(canceled), TaskStatuses(2, CANCELED));

  for (Request& request : requests) request.timeout = std::chrono::milliseconds(1);
  const BatchID late = send(requests);
  pollUntilTerminal(late);
  EXPECT_EQ(pollTasks(late), TaskStatuses(2, TIMEOUT));
  EXPECT_EQ(rdma->lengths(), (RequestLengths{1, 2, 1, 2}));
}

class RunEnginePairTest : public EnginePairTest {
 protected:
  void cancelOneTaskOfEachRun();
};
INSTANTIATE_TEST_SUITE_P(Over, RunEnginePairTest, testing::Values(RDMA, TCP),
                         [](const auto& test) { return std::string(toString(test.param)); });

TEST_P(RunEnginePairTest, EveryTaskButTheCancelledOneLandsAndGapsStayZero) {
  for (const char* merge : {"false", "true"}) {
    SCOPED_TRACE(merge);
    start(initiator, {{"merge_requests", merge}, {"max_failover_attempts", "0"}});
    reopen();
    cancelOneTaskOfEachRun();
  }
}

void RunEnginePairTest::cancelOneTaskOfEachRun() {
  std::mt19937 random(1);  // NOLINT(cert-msc*): the same cases each time.
  for (int round = 0; round < 10; ++round) {
    std::ranges::fill(target.memory, '\0');
    std::vector<Request> requests;
    for (std::size_t at = 0; requests.size() < 40; at += requests.back().length) {
      at += random() % 8 == 0 ? 1 : 0;
      requests.push_back(request(Request::WRITE, at, 1 + random() % 40000));
    }
    const std::size_t victim = random() % requests.size();
    const BatchID batch = initiator->allocateBatch(requests.size());
    ASSERT_OK(initiator->submitTransfer(batch, requests));
    ASSERT_OK(initiator->cancelTransfer(batch, victim));
    std::ignore = initiator->waitTransferCompletion(batch);
    // This write completes only after any pending fence.
    EXPECT_EQ(write(kSize - 100), Reason::kNone);

    std::size_t end = 0;
    for (std::size_t i = 0; i < requests.size(); ++i) {
      const std::size_t at = static_cast<char*>(requests[i].source) - initiator.memory.data();
      EXPECT_TRUE(at == end || target.memory[end] == '\0');
      end = at + requests[i].length;
      if (i == victim) continue;
      TransferStatus status;
      ASSERT_OK(initiator->getTransferStatus(batch, i, status));
      EXPECT_EQ(status.s, COMPLETED);
      EXPECT_EQ(target.memory.compare(at, end - at, initiator.memory, at, end - at), 0);
    }
  }
}

}  // namespace
}  // namespace moonquake::test
