// No byte of a TCP write lands after its deadline, with the kernel's own buffers and
// retransmissions.
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>

#include <array>
#include <atomic>
#include <fstream>
#include <sstream>
#include <thread>

#include "engine/platform/os/checked_io.h"
#include "engine/testing/engine_fixture.h"
#include "engine/testing/logging_env.h"
#include "harness/netns/nodes_fixture.h"

namespace moonquake::test {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kBlockBytes = 32 << 10;

std::string textOf(const Status& status) { return status.ok() ? "OK" : status.ToString(); }

/// Memory that the test shares with every node's process, and can use while those are stopped.
struct SharedPages {
  std::array<char, kBlockBytes> block{};  ///< The target serves it.
  std::atomic<int> readings_until_stall{-1};
};
SharedPages* shared = nullptr;

/// The reading that brings `readings_until_stall` to 0 is returned only once the test has changed
/// that count, so the test can stop the process between a reading of the clock and its use.
class StallingEnv final : public LoggingEnv {
 public:
  static constexpr int kNever = -1;

  TimePoint now() override {
    const TimePoint time = LoggingEnv::now();
    std::atomic<int>& left = shared->readings_until_stall;
    if (int seen = left; seen > 0) left.compare_exchange_strong(seen, seen - 1);
    while (left == 0) {
    }
    return time;
  }
};

struct Worker {
  std::shared_ptr<Env> env;
  std::unique_ptr<TransferEngine> engine;
  std::string source = std::string(kBlockBytes, '\0');
  SegmentID segment = 0;
  BatchID batch = 0;
};

/// Senders `a` and `b` have each written the target's one block, so their streams are open.
class LateWrite : public NamespacedNodes<Worker> {
 protected:
  using Process = Child<Worker>;
  enum : netns::Node { kTarget, kA, kB };

  void SetUp() override {
    NamespacedNodes::SetUp();
    if (IsSkipped()) return;
    void* pages = mmap(nullptr, sizeof(SharedPages), PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ASSERT_NE(pages, MAP_FAILED);
    shared = new (pages) SharedPages;
    target = &startProcess(kTarget);
    a = &startProcess(kA);
    b = &startProcess(kB);
    prepareProcesses();
    if (IsSkipped()) return;
    target->run([](Worker& worker, const std::string&) {
      worker.env = std::make_shared<StallingEnv>();
      return std::string();
    });
    ASSERT_EQ(target->run(startEngine, netns::Network::address(kTarget)), "OK");
    ASSERT_EQ(target->run(serveBlock), "OK");
    for (const auto& [sender, node] : {std::pair(a, kA), std::pair(b, kB)}) {
      ASSERT_EQ(sender->run(startEngine, netns::Network::address(node)), "OK");
      ASSERT_EQ(sender->run(openTarget), "OK");
      ASSERT_EQ(write(*sender, '.'), "COMPLETED");
    }
  }

  void TearDown() override {
    NamespacedNodes::TearDown();
    if (shared != nullptr) munmap(std::exchange(shared, nullptr), sizeof(SharedPages));
  }

  virtual void prepareProcesses() {}

  /// Starts to write the letter over the block's first bytes.
  static void submit(Process& sender, char letter, std::chrono::milliseconds timeout,
                     std::size_t size = kBlockBytes) {
    const auto order = [](Worker& worker, const std::string& terms) {
      char fill = 0;
      int millis = 0;
      std::size_t length = 0;
      std::istringstream(terms) >> fill >> millis >> length;
      std::ranges::fill(worker.source, fill);
      Request request{Request::WRITE, worker.source.data(), worker.segment,
                      addressOf(shared->block.data()), length};
      request.timeout = std::chrono::milliseconds(millis);
      worker.batch = worker.engine->allocateBatch(1);
      return textOf(worker.engine->submitTransfer(worker.batch, {request}));
    };
    EXPECT_EQ(
        sender.run(order, letter + std::to_string(timeout.count()) + ' ' + std::to_string(size)),
        "OK");
  }

  static std::string write(Process& sender, char letter, std::chrono::milliseconds timeout = 30s,
                           std::size_t size = kBlockBytes) {
    submit(sender, letter, timeout, size);
    return awaitEnd(sender);
  }

  static std::string awaitEnd(Process& sender) {
    return sender.run([](Worker& worker, const std::string&) {
      TransferStatus status;
      worker.engine->waitTransferCompletion(worker.batch);
      worker.engine->getTransferStatus(worker.batch, status);
      return std::string(toString(status.s));
    });
  }

  /// B takes the block, the network returns, and the block must stay B's.
  void expectBlockStaysWithB() {
    ASSERT_EQ(write(*b, 'b'), "COMPLETED");
    EXPECT_GT(restoreLinks(), 0U);
    // A's fence is retransmitted too, and would hide a late write by winning the race.
    cutLink(kA, Purpose::kControl);
    // Linux doubles its wait between retransmissions, so one comes within the outage's length.
    std::this_thread::sleep_for(3s);
    EXPECT_EQ(countInBlock('b'), kBlockBytes);
  }

  /// Returns once the target has served its sockets several times.
  void thawTarget() {
    target->thaw();
    for (int i = 0; i < 5; ++i) EXPECT_EQ(b->run(openTarget), "OK");
  }

  void expectThawedTargetRefusesWrite() {
    target->freeze();
    ASSERT_EQ(write(*a, 'a', 200ms), "TIMEOUT");
    a->kill();
    thawTarget();
    EXPECT_EQ(countInBlock('a'), 0U);
    EXPECT_EQ(write(*b, 'b'), "COMPLETED");
  }

  static std::size_t countInBlock(char letter) { return std::ranges::count(shared->block, letter); }

  Process* target = nullptr;
  Process* a = nullptr;
  Process* b = nullptr;

 private:
  static std::string startEngine(Worker& worker, const std::string& host) {
    worker.engine = std::make_unique<TransferEngine>(
        makeConfig({{"rpc_server_hostname", host},
                    {"rpc_server_port", std::to_string(kControlPort)},
                    {"auth_token", "a token for the late write tests"},
                    {"transports/rdma/enable", "false"},
                    {"control_timeout", "30s"},
                    {"log_level", "off"}}),
        EngineOptions{.env = worker.env});
    return textOf(worker.engine->registerLocalMemory(worker.source.data(), worker.source.size()));
  }

  static std::string serveBlock(Worker& worker, const std::string& /*unused*/) {
    return textOf(worker.engine->registerLocalMemory(shared->block.data(), kBlockBytes));
  }

  static std::string openTarget(Worker& worker, const std::string& /*unused*/) {
    return textOf(worker.engine->openSegment(worker.segment, segmentName(kTarget)));
  }
};

TEST_F(LateWrite, DoesNotLandAfterAnOutage) {
  cutLink(kA);
  ASSERT_EQ(write(*a, 'a', 400ms), "TIMEOUT");
  expectBlockStaysWithB();
}

TEST_F(LateWrite, DoesNotLandAfterItsSenderHasShutDown) {
  cutLink(kA);
  ASSERT_EQ(write(*a, 'a', 400ms), "TIMEOUT");
  a->run([](Worker& worker, const std::string&) {
    worker.engine.reset();
    return std::string();
  });
  expectBlockStaysWithB();
}

// The deadline is far off, so it is the reset alone that keeps the bytes away.
TEST_F(LateWrite, IsNotRetransmittedAfterItsSenderWasKilled) {
  cutLink(kA);
  submit(*a, 'a', 60s);
  std::this_thread::sleep_for(150ms);
  a->kill();
  expectBlockStaysWithB();
}

// A stopped sender resets nothing, so it is the target alone that keeps the bytes away.
TEST_F(LateWrite, DoesNotLandWhileItsSenderIsFrozen) {
  cutLink(kA);
  submit(*a, 'a', 400ms);
  std::this_thread::sleep_for(150ms);
  a->freeze();
  std::this_thread::sleep_for(250ms);
  expectBlockStaysWithB();
}

TEST_F(LateWrite, IsRefusedByATargetThatWasFrozen) { expectThawedTargetRefusesWrite(); }

TEST_F(LateWrite, DoesNotLandInATargetThatWasFrozenJustAfterItReadItsClock) {
  // Small payloads are copied into place, and large ones are read there.
  std::vector<std::size_t> sizes;
  if (os::copyNoticesStops()) sizes.push_back(64);
  if (os::receiveNoticesStops()) sizes.push_back(kBlockBytes);
  if (sizes.empty()) GTEST_SKIP() << "needs restartable sequences";

  int stops = 0;
  for (const std::size_t size : sizes) {
    for (int reading = 1; reading <= 4; ++reading) {
      ASSERT_EQ(write(*a, '.', 30s, size), "COMPLETED");
      shared->readings_until_stall = reading;
      submit(*a, 'a', 300ms, size);
      awaitEnd(*a);
      target->freeze();
      stops += shared->readings_until_stall.exchange(StallingEnv::kNever) == 0 ? 1 : 0;
      const std::size_t at_end = countInBlock('a');
      thawTarget();
      EXPECT_EQ(countInBlock('a'), at_end) << size << " bytes, stopped after reading " << reading;
    }
  }
  EXPECT_GT(stops, 0);
}

/// The parameter says whether it is the target's clock that is a day ahead, or the senders'.
class LateWriteAcrossClocks : public LateWrite, public testing::WithParamInterface<bool> {
  void prepareProcesses() override {
    const auto advance_clock = [](Worker&, const std::string&) -> std::string {
      if (unshare(CLONE_NEWTIME) != 0) return "refused";
      if (!(std::ofstream("/proc/self/timens_offsets") << "monotonic 86400 0" << std::flush)) {
        return "refused";
      }
      const os::Descriptor space(open("/proc/self/ns/time_for_children", O_RDONLY | O_CLOEXEC));
      return setns(space.fd(), CLONE_NEWTIME) == 0 ? "" : "refused";
    };
    for (Process* process : GetParam() ? std::vector{target} : std::vector{a, b}) {
      if (!process->run(advance_clock).empty()) GTEST_SKIP() << "needs time namespaces";
    }
  }
};

TEST_P(LateWriteAcrossClocks, IsRefusedAndTimelyOnesAreNot) { expectThawedTargetRefusesWrite(); }

INSTANTIATE_TEST_SUITE_P(, LateWriteAcrossClocks, testing::Bool());

}  // namespace
}  // namespace moonquake::test
