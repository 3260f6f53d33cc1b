// Checks that a benchmark counts correctly, and notices bytes that did not move. No test here
// asserts a speed.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <moonquake/fault_proxy_transport.h>
#include <moonquake/internal/soft_cuda.h>

#include <atomic>
#include <cstring>
#include <set>
#include <thread>

#include "engine/testing/expect.h"
#include "harness/bench/baseline.h"
#include "harness/bench/bench_case.h"
#include "harness/bench/case_runner.h"
#include "harness/bench/target_protocol.h"
#include "harness/bench/target_server.h"

namespace moonquake::bench {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(BenchLayout, OffsetPairsUseEachBufferOnceAndNeverOverlap) {
  for (const std::uint64_t buffers : {1, 2, 7, 64, 4096}) {
    const BufferLayout layout{4096, buffers};
    std::set<std::uint64_t> offsets;
    for (const auto [from, to] : layout.offsetPairs()) offsets.insert(to);
    EXPECT_EQ(offsets.size(), buffers);
    EXPECT_LT(*offsets.rbegin() + layout.size, layout.bytes());
    EXPECT_GT(layout.stride(), layout.size);
  }
  EXPECT_FALSE((BufferLayout{UINT64_MAX, 1}.isValid()));
  EXPECT_FALSE((BufferLayout{1, UINT64_MAX}.isValid()));
}

TEST(BenchLayout, VerifyNamesTheOneWrongByte) {
  const BufferLayout layout{300'001, 3};
  std::vector<std::byte> from(layout.bytes());
  std::vector<std::byte> to(layout.bytes());
  HostBufferAccessor source(from.data());
  HostBufferAccessor destination(to.data());
  fillPattern(source, layout, BufferRole::kSource);
  fillPattern(destination, layout, BufferRole::kDestination);
  const auto check = [&] { verifyPattern(destination, layout); };
  EXPECT_THAT(check, ThrowsMessage<CaseFailed>("byte 0 of buffer 0 is wrong"));

  for (const auto pair : layout.offsetPairs())
    std::memcpy(&to[pair.to], &from[pair.from], layout.size);
  EXPECT_NO_THROW(check());
  to[2 * layout.stride() + 300'001] ^= std::byte{1};
  EXPECT_THAT(check, ThrowsMessage<CaseFailed>(HasSubstr("300001 of buffer 2 is wrong, past")));
  to[2 * layout.stride() + 300'000] ^= std::byte{1};
  EXPECT_THAT(check, ThrowsMessage<CaseFailed>("byte 300000 of buffer 2 is wrong"));
}

TEST(BenchHistogram, QuantilesAreWithinTheirBound) {
  LatencyHistogram histogram;
  EXPECT_EQ(histogram.quantile(0.5), 0ns);
  for (int i = 1; i <= 1000; ++i) histogram.add(i * 1us);
  EXPECT_NEAR(histogram.quantile(0.5).count(), 500'000, 1000);
  EXPECT_NEAR(histogram.quantile(0.99).count(), 990'000, 1980);
  histogram.add(3ns);
  histogram.add(Duration::max());
  EXPECT_EQ(histogram.quantile(0), 3ns);
  EXPECT_GT(histogram.quantile(1), Duration::max() / 2);
}

TEST(BenchBaseline, EachMovesAndChecksItsBytes) {
  for (const TransportChoice transport :
       {TransportChoice::kTcp, TransportChoice::kShm, TransportChoice::kFile}) {
    for (const auto op : {Request::READ, Request::WRITE}) {
      EXPECT_EQ(measureBaseline({transport, op, 70'001, 2, 5}, 0s).requests, 6U);
    }
  }
}

/// While it is enabled, it makes the last request of each batch one byte shorter.
class TruncatingTransport final : public FaultProxyTransport {
 public:
  TruncatingTransport(std::shared_ptr<Transport> inner, const std::atomic<bool>& enabled)
      : FaultProxyTransport(std::move(inner)), enabled_(enabled) {}

  Status submitTransferTasks(SubBatchRef batch, const std::vector<Request>& requests) override {
    std::vector<Request> changed = requests;
    changed.back().length -= enabled_ ? 1 : 0;
    return FaultProxyTransport::submitTransferTasks(batch, changed);
  }

 private:
  const std::atomic<bool>& enabled_;
};

class CaseRunnerTest : public testing::TestWithParam<Request::OpCode> {
 protected:
  ~CaseRunnerTest() override {
    serving_ = false;
    server_.join();
  }

  static EngineSpec onSoftGpu() { return {.options = {.cuda = SoftCuda::create()}}; }
  EngineSpec truncatingSpec() {
    const auto wrap = [this](TransportType, std::shared_ptr<Transport> inner) {
      return std::make_shared<TruncatingTransport>(std::move(inner), truncate_requests);
    };
    return {.options = {.wrap_transport = wrap}};
  }

  std::atomic<bool> truncate_requests = false;
  BenchNode target_node{onSoftGpu()};
  const std::string target = target_node.engine().getSegmentName();

 private:
  std::atomic<bool> serving_ = true;
  std::thread server_{[this] {
    runTargetServer(target_node, [this](Duration time) {
      std::this_thread::sleep_for(time);
      return serving_.load();
    });
  }};
};

INSTANTIATE_TEST_SUITE_P(Ops, CaseRunnerTest, testing::Values(Request::READ, Request::WRITE));

TEST_P(CaseRunnerTest, CountsWhatTheEngineCountsAndGivesItsMemoryBack) {
  BenchNode initiator(onSoftGpu());
  for (const auto& [transport, via] : {std::pair(TransportChoice::kTcp, TCP),
                                       {TransportChoice::kShm, SHM},
                                       {TransportChoice::kCuda, NVLINK}}) {
    const auto bytes = [&initiator, type = via] {
      const EngineMetrics::PerTransport counts =
          initiator.engine().metricsReader()().transports[type];
      return (GetParam() == Request::READ ? counts.reads : counts.writes).bytes;
    };
    CaseRunner runner(initiator, target, {transport, GetParam(), 5000, 3, 7}, 1ms);
    const std::uint64_t before = bytes();
    runner.run(1ms);
    runner.run(0s);
    const auto [stats, used_transport] = runner.finish();
    EXPECT_EQ(used_transport, via);
    EXPECT_EQ(stats.requests * 5000, bytes() - before);
    EXPECT_NEAR(stats.bytes_per_second * stats.seconds, bytes() - before, 1);
    EXPECT_GT(stats.target_cpu_ns_per_byte, 0);
  }
  EXPECT_EQ(target_node.engine().metricsReader()().buffers, 0U);
}

TEST_P(CaseRunnerTest, NoticesOneShortRequestAmongThoseThatShareABuffer) {
  BenchNode initiator(truncatingSpec());
  truncate_requests = true;
  EXPECT_THAT(
      ([&] { measureCase(initiator, target, {TransportChoice::kTcp, GetParam(), 100, 8}, 0s); }),
      ThrowsMessage<CaseFailed>(HasSubstr("byte 99 of buffer")));
}

TEST_P(CaseRunnerTest, DoesNotCreditTheTimedPartWithTheWarmUpsBytes) {
  BenchNode initiator(truncatingSpec());
  CaseRunner runner(initiator, target, {TransportChoice::kTcp, GetParam(), 100, 1}, 1ms);
  truncate_requests = true;
  runner.run(0s);
  EXPECT_THAT([&] { runner.finish(); },
              ThrowsMessage<CaseFailed>(HasSubstr("byte 99 of buffer 0")));
}

TEST_P(CaseRunnerTest, NeverReportsOneTransportAsAnother) {
  EngineSpec spec;
  spec.config.set("transports/shm/enable", false);
  BenchNode initiator(spec);
  EXPECT_THAT(
      ([&] { measureCase(initiator, target, {TransportChoice::kShm, GetParam(), 100}, 0s); }),
      ThrowsMessage<CaseSkipped>(HasSubstr("shm does not reach the target")));
}

TEST_P(CaseRunnerTest, TellsAnInitiatorThatAnotherHasTakenTheTarget) {
  BenchNode first({});
  BenchNode second({});
  CaseRunner runner(first, target, {TransportChoice::kTcp, GetParam(), 100}, 0s);
  runner.run(0s);
  const CaseRunner second_runner(second, target, {TransportChoice::kTcp, GetParam(), 100}, 0s);
  EXPECT_THAT([&] { runner.finish(); }, ThrowsMessage<CaseFailed>(HasSubstr("another initiator")));
}

using TargetServerTest = CaseRunnerTest;

TEST_F(TargetServerTest, RefusesBadRequestsAndKeepsServing) {
  BenchNode initiator({});
  SegmentID segment = 0;
  ASSERT_OK(initiator.engine().openSegment(segment, target));
  const auto error_for = [&](TargetRequest request) {
    request.from = initiator.engine().getSegmentName();
    EXPECT_OK(initiator.engine().sendNotification(segment, toNotification(request)));
    std::vector<Notification> arrived;
    while (initiator.engine().receiveNotification(arrived).ok() && arrived.empty()) {
      std::this_thread::sleep_for(1ms);
    }
    TargetReply reply;
    EXPECT_TRUE(fromNotification(arrived.at(0), reply));
    return reply.error;
  };
  ASSERT_OK(initiator.engine().sendNotification(segment, {TargetRequest::kName, "x"}));
  EXPECT_THAT(error_for({.version = 2}), HasSubstr("speaks version 1, not 2"));
  EXPECT_THAT(error_for({.layout = {1 << 30, 1 << 30}}), HasSubstr("too large"));
  EXPECT_EQ(error_for({.layout = {100, 1}}), "");
  EXPECT_THAT(error_for({.op = TargetOp::kFillPattern, .layout = {100, 2}}),
              HasSubstr("memory's end"));
  EXPECT_THAT(error_for({.op = TargetOp{99}, .layout = {100, 1}}), HasSubstr("does not know"));
}

}  // namespace
}  // namespace moonquake::bench
