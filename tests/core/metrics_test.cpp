#include <moonquake/soft_rdma.h>

#include <array>

#include "engine/testing/engine_fixture.h"
#include "engine/util/engine_counters.h"

namespace moonquake::test {
namespace {

using namespace std::chrono_literals;
using MetricsTest = FakeTransportEngineTest;

TEST(Counters, PutsALatencyInTheFirstBucketThatCoversIt) {
  const std::map<Duration, std::size_t> buckets = {{0ns, 0}, {10us, 0}, {10us + 1ns, 1},
                                                   {1ms, 6}, {10s, 18}, {10s + 1ns, 19}};
  for (const auto& [latency, bucket] : buckets) {
    EngineCounters counters;
    counters.countCompleted({TCP, Request::READ, latency, 1, 7});
    const EngineMetrics::Traffic reads = counters.read().transports.at(TCP).reads;
    EXPECT_EQ(reads.latency_buckets.at(bucket), 1U) << latency.count();
    EXPECT_EQ(reads.latency_nanoseconds, static_cast<std::uint64_t>(latency.count()));
  }
}

TEST_F(MetricsTest, CountsEachTaskOnceWhereItEnded) {
  start();
  const MetricsReader read = engine->metricsReader();
  const BatchID healthy = submit({10, 0, 20});
  EXPECT_EQ(read().pending_tasks, 2U);
  std::this_thread::sleep_for(1ms);
  EXPECT_EQ(pollUntilTerminal(healthy), COMPLETED);
  rdma->setBehaviour({.outcome = FAILED});
  EXPECT_EQ(pollUntilTerminal(submit({400})), COMPLETED);
  tcp->setBehaviour({.outcome = FAILED});
  EXPECT_EQ(pollUntilTerminal(submit()), FAILED);
  rdma->setBehaviour({.outcome = PENDING});
  EXPECT_OK(engine->cancelTransfer(submit({1, 1})));

  const EngineMetrics metrics = read();
  EXPECT_EQ(metrics.submitted_tasks, 7U);
  EXPECT_EQ(metrics.pending_tasks, 0U);
  EXPECT_EQ(metrics.transports.at(UNSPEC).writes.tasks, 1U);
  EXPECT_EQ(metrics.transports.at(RDMA).writes.tasks, 2U);
  EXPECT_EQ(metrics.transports.at(RDMA).writes.bytes, 30U);
  EXPECT_GE(metrics.transports.at(RDMA).writes.latency_nanoseconds, 2'000'000U);
  EXPECT_LT(metrics.transports.at(RDMA).writes.latency_nanoseconds, 60'000'000'000U);
  EXPECT_EQ(metrics.transports.at(RDMA).reads.tasks, 0U);
  EXPECT_EQ(metrics.transports.at(RDMA).failovers, 2U);
  EXPECT_EQ(metrics.transports.at(TCP).writes.bytes, 400U);
  EXPECT_EQ(metrics.transports.at(TCP).failovers, 0U);
  EXPECT_EQ(metrics.failed_tasks.at(FailureReason::kTransport), 1U);
  EXPECT_EQ(metrics.failed_tasks.at(FailureReason::kCanceled), 2U);
  EXPECT_EQ(metrics.failed_tasks.at(FailureReason::kTimeout), 0U);
}

TEST_F(MetricsTest, AReaderOutlivesItsEngineAndGivesTheFinalTotals) {
  start();
  const MetricsReader read = engine->metricsReader();
  rdma->setBehaviour({.outcome = PENDING});
  submit();
  EXPECT_TRUE(read().available);
  EXPECT_EQ(read().batches, 1U);
  EXPECT_EQ(read().buffers, 1U);
  EXPECT_EQ(read().buffer_bytes, buffer.size());

  std::thread scraper([&] { EXPECT_TRUE(eventually([&] { return read().buffers == 0; })); });
  engine.reset();
  scraper.join();
  const EngineMetrics last = read();
  EXPECT_FALSE(last.available);
  EXPECT_EQ(last.failed_tasks.at(FailureReason::kCanceled), 1U);
  EXPECT_EQ(last.pending_tasks + last.batches + last.buffer_bytes, 0U);
}

TEST_F(MetricsTest, AnEngineThatCannotStartIsNotAvailable) {
  const TransferEngine broken(makeConfig({{"log_level", "off"}, {"transfer_timeout", "soon"}}));
  EXPECT_FALSE(broken.metricsReader()().available);
}

/// Two engines with two NICs each. The first writes to the second.
class PeerMetricsTest : public testing::Test {
 protected:
  void start(const SettingsMap& settings) {
    for (std::uint16_t i = 0; i < 2; ++i) {
      devices[i] = network->addHost({.gids = {softGid(i, 0), softGid(i, 1)}});
      engines[i] =
          std::make_unique<TransferEngine>(makeConfig(settings, {{"log_level", "off"},
                                                                 {"transports/rdma/watchdog", "1s"},
                                                                 {"transfer_timeout", "60s"},
                                                                 {"control_timeout", "30s"}}),
                                           EngineOptions{.verbs = devices[i]});
      ASSERT_OK(engines[i]->registerLocalMemory(&memory[i], 1));
    }
    initiator = engines[0]->metricsReader();
    target = engines[1]->metricsReader();
    ASSERT_OK(engines[0]->openSegment(segment, engines[1]->getSegmentName()));
  }

  /// Keeps writing until the initiator's metrics meet the condition.
  bool writeUntil(const std::function<bool(EngineMetrics)>& condition) {
    return eventually([&] {
      EXPECT_OK(engines[0]->transferSync(
          {{Request::WRITE, memory.data(), segment, addressOf(&memory[1]), 1}}));
      return condition(initiator());
    });
  }

  std::array<char, 2> memory{};
  std::shared_ptr<SoftSwitch> network = SoftSwitch::create(Env::system());
  std::array<std::shared_ptr<SoftRdma>, 2> devices;
  std::array<std::unique_ptr<TransferEngine>, 2> engines;
  MetricsReader initiator;
  MetricsReader target;
  SegmentID segment = 0;
};

TEST_F(PeerMetricsTest, RailsFollowAPortDownAndUp) {
  start({{"transports/tcp/enable", "false"}});
  ASSERT_TRUE(writeUntil([](auto m) { return m.nics[0].rails_up + m.nics[1].rails_up == 2; }));
  EXPECT_EQ(initiator().queue_pairs, devices[0]->counts().qps);
  EXPECT_EQ(target().queue_pairs, devices[1]->counts().qps);
  EXPECT_GE(initiator().transports.at(RDMA).connects, 2U);

  devices[0]->setPortUp(1, false);
  ASSERT_TRUE(writeUntil([](auto m) { return m.nics[1].faults == 1; }));
  EXPECT_EQ(initiator().nics.at(1).rails_up, 0U);
  EXPECT_EQ(initiator().nics.at(1).rails_down, 1U);
  EXPECT_EQ(initiator().nics.at(0).rails_down, 0U);

  devices[0]->setPortUp(1, true);
  EXPECT_TRUE(writeUntil([](auto m) { return m.nics[1].rails_up > m.nics[1].rails_down; }));
  EXPECT_TRUE(writeUntil([](auto m) { return m.nics[1].rails_down == 0; }));
  engines = {};
  EXPECT_EQ(initiator().nics.at(1).rails_up + initiator().queue_pairs + target().queue_pairs, 0U);
}

TEST_F(PeerMetricsTest, BothEndsCountWhatTheyHoldUntilTheyReleaseIt) {
  start({{"transports/rdma/enable", "false"}});
  ASSERT_TRUE(writeUntil([](auto m) { return m.tcp_streams == 1; }));
  EXPECT_EQ(target().tcp_streams, 1U);
  EXPECT_EQ(initiator().sessions, 1U);
  EXPECT_EQ(target().sessions, 1U);
  EXPECT_EQ(initiator().segments, 1U);

  EXPECT_OK(engines[0]->closeSegment(segment));
  EXPECT_OK(engines[0]->unregisterLocalMemory(memory.data()));
  EXPECT_EQ(initiator().segments + initiator().buffers + initiator().buffer_bytes, 0U);
  EXPECT_OK(engines[0]->shutdown());
  EXPECT_EQ(initiator().sessions + initiator().tcp_streams, 0U);
  EXPECT_TRUE(eventually([&] { return target().sessions + target().tcp_streams == 0; }));
}

}  // namespace
}  // namespace moonquake::test
