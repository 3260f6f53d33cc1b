// That a benchmark counts truly, and notices bytes that did not move. Nothing here asserts a speed.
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
#include "harness/bench/case_errors.h"
#include "harness/bench/case_runner.h"
#include "harness/bench/target_protocol.h"
#include "harness/bench/target_server.h"

namespace moonquake::bench {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(BenchLayout, MovesUseEachBufferOnceAndNeverTouch) {
  for (const std::uint64_t buffers : {1, 2, 7, 64, 4096}) {
    const Layout layout{4096, buffers};
    std::set<std::uint64_t> places;
    for (const auto [from, to] : layout.moves()) places.insert(to);
    EXPECT_EQ(places.size(), buffers);
    EXPECT_LT(*places.rbegin() + layout.size, layout.bytes());
    EXPECT_GT(layout.stride(), layout.size);
  }
  EXPECT_FALSE((Layout{UINT64_MAX, 1}.fits()));
  EXPECT_FALSE((Layout{1, UINT64_MAX}.fits()));
}

TEST(BenchLayout, VerifyNamesTheOneWrongByte) {
  const Layout layout{300'001, 3};
  std::vector<std::byte> from(layout.bytes());
  std::vector<std::byte> to(layout.bytes());
  HostSurface source(from.data());
  HostSurface destination(to.data());
  paint(source, layout, Role::kSource);
  paint(destination, layout, Role::kDestination);
  const auto check = [&] { verify(destination, layout); };
  EXPECT_THAT(check, ThrowsMessage<Broken>("byte 0 of buffer 0 is wrong"));

  for (const auto move : layout.moves()) std::memcpy(&to[move.to], &from[move.from], layout.size);
  EXPECT_NO_THROW(check());
  to[2 * layout.stride() + 300'001] ^= std::byte{1};
  EXPECT_THAT(check, ThrowsMessage<Broken>(HasSubstr("300001 of buffer 2 is wrong, past")));
  to[2 * layout.stride() + 300'000] ^= std::byte{1};
  EXPECT_THAT(check, ThrowsMessage<Broken>("byte 300000 of buffer 2 is wrong"));
}

TEST(BenchHistogram, QuantilesAreWithinTheirBound) {
  Histogram histogram;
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
  for (const Path path : {Path::kTcp, Path::kShm, Path::kFile}) {
    for (const auto op : {Request::READ, Request::WRITE}) {
      EXPECT_EQ(measureBaseline({path, op, 70'001, 2, 5}, 0s).requests, 6U);
    }
  }
}

/// Sends each request but the last of a batch as it is, and the last a byte short.
class ShortChanger final : public FaultProxyTransport {
 public:
  ShortChanger(std::shared_ptr<Transport> inner, const std::atomic<bool>& on)
      : FaultProxyTransport(std::move(inner)), on_(on) {}

  Status submitTransferTasks(SubBatchRef batch, const std::vector<Request>& requests) override {
    std::vector<Request> changed = requests;
    changed.back().length -= on_ ? 1 : 0;
    return FaultProxyTransport::submitTransferTasks(batch, changed);
  }

 private:
  const std::atomic<bool>& on_;
};

class BenchTrial : public testing::TestWithParam<Request::OpCode> {
 protected:
  ~BenchTrial() override {
    serving_ = false;
    server_.join();
  }

  static Recipe onSoftGpu() { return {.options = {.cuda = SoftCuda::create()}}; }
  Recipe cheating() {
    const auto wrap = [this](TransportType, std::shared_ptr<Transport> inner) {
      return std::make_shared<ShortChanger>(std::move(inner), cheats);
    };
    return {.options = {.wrap_transport = wrap}};
  }

  std::atomic<bool> cheats = false;
  Node far{onSoftGpu()};
  const std::string target = far.engine().getSegmentName();

 private:
  std::atomic<bool> serving_ = true;
  std::thread server_{[this] {
    serve(far, [this](Duration time) {
      std::this_thread::sleep_for(time);
      return serving_.load();
    });
  }};
};

INSTANTIATE_TEST_SUITE_P(Ops, BenchTrial, testing::Values(Request::READ, Request::WRITE));

TEST_P(BenchTrial, CountsWhatTheEngineCountsAndGivesItsMemoryBack) {
  Node near(onSoftGpu());
  for (const auto& [path, via] :
       {std::pair(Path::kTcp, TCP), {Path::kShm, SHM}, {Path::kCuda, NVLINK}}) {
    const auto bytes = [&near, carrier = via] {
      const EngineMetrics::PerTransport counts =
          near.engine().metricsReader()().transports[carrier];
      return (GetParam() == Request::READ ? counts.reads : counts.writes).bytes;
    };
    Trial trial(near, target, {path, GetParam(), 5000, 3, 7}, 1ms);
    const std::uint64_t before = bytes();
    trial.run(1ms);
    trial.run(0s);
    const auto [figures, carrier] = trial.finish();
    EXPECT_EQ(carrier, via);
    EXPECT_EQ(figures.requests * 5000, bytes() - before);
    EXPECT_NEAR(figures.bytes_per_second * figures.seconds, bytes() - before, 1);
    EXPECT_GT(figures.target_cpu_ns_per_byte, 0);
  }
  EXPECT_EQ(far.engine().metricsReader()().buffers, 0U);
}

TEST_P(BenchTrial, NoticesOneShortRequestAmongThoseThatShareABuffer) {
  Node near(cheating());
  cheats = true;
  EXPECT_THAT(([&] { measure(near, target, {Path::kTcp, GetParam(), 100, 8}, 0s); }),
              ThrowsMessage<Broken>(HasSubstr("byte 99 of buffer")));
}

TEST_P(BenchTrial, DoesNotCreditTheTimedPartWithTheWarmUpsBytes) {
  Node near(cheating());
  Trial trial(near, target, {Path::kTcp, GetParam(), 100, 1}, 1ms);
  cheats = true;
  trial.run(0s);
  EXPECT_THAT([&] { trial.finish(); }, ThrowsMessage<Broken>(HasSubstr("byte 99 of buffer 0")));
}

TEST_P(BenchTrial, NeverReportsOneTransportAsAnother) {
  Recipe recipe;
  recipe.config.set("transports/shm/enable", false);
  Node near(recipe);
  EXPECT_THAT(([&] { measure(near, target, {Path::kShm, GetParam(), 100}, 0s); }),
              ThrowsMessage<Skip>(HasSubstr("shm does not reach the target")));
}

TEST_P(BenchTrial, TellsAnInitiatorThatAnotherHasTakenTheTarget) {
  Node first({});
  Node second({});
  Trial trial(first, target, {Path::kTcp, GetParam(), 100}, 0s);
  trial.run(0s);
  const Trial usurper(second, target, {Path::kTcp, GetParam(), 100}, 0s);
  EXPECT_THAT([&] { trial.finish(); }, ThrowsMessage<Broken>(HasSubstr("another initiator")));
}

using BenchTarget = BenchTrial;

TEST_F(BenchTarget, RefusesBadQuestionsAndGoesOn) {
  Node near({});
  SegmentID segment = 0;
  ASSERT_OK(near.engine().openSegment(segment, target));
  const auto error_for = [&](Question question) {
    question.from = near.engine().getSegmentName();
    EXPECT_OK(near.engine().sendNotification(segment, wrap(question)));
    std::vector<Notification> arrived;
    while (near.engine().receiveNotification(arrived).ok() && arrived.empty()) {
      std::this_thread::sleep_for(1ms);
    }
    Answer answer;
    EXPECT_TRUE(unwrap(arrived.at(0), answer));
    return answer.error;
  };
  ASSERT_OK(near.engine().sendNotification(segment, {Question::kName, "x"}));
  EXPECT_THAT(error_for({.version = 2}), HasSubstr("speaks version 1, not 2"));
  EXPECT_THAT(error_for({.layout = {1 << 30, 1 << 30}}), HasSubstr("too large"));
  EXPECT_EQ(error_for({.layout = {100, 1}}), "");
  EXPECT_THAT(error_for({.verb = Verb::kPaint, .layout = {100, 2}}), HasSubstr("memory's end"));
  EXPECT_THAT(error_for({.verb = Verb{99}, .layout = {100, 1}}), HasSubstr("does not know"));
}

}  // namespace
}  // namespace moonquake::bench
