// Checks that no byte of a TCP write lands after its deadline, with the kernel's real socket
// buffers and retransmissions.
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

std::string statusText(const Status& status) { return status.ok() ? "OK" : status.ToString(); }

/// Memory that the test shares with every node's process. The test can use it while those processes
/// are stopped.
struct SharedPages {
  std::array<char, kBlockBytes> block{};  ///< The target registers this block.
  std::atomic<int> reads_until_stall{-1};
};
SharedPages* shared = nullptr;

/// The clock read that brings `reads_until_stall` to 0 returns only after the test has changed that
/// count. The test can thus stop the process between a clock read and the use of its result.
class StallingEnv final : public LogCapturingEnv {
 public:
  static constexpr int kNever = -1;

  TimePoint now() override {
    const TimePoint time = LogCapturingEnv::now();
    std::atomic<int>& left = shared->reads_until_stall;
    if (int seen = left; seen > 0) left.compare_exchange_strong(seen, seen - 1);
    while (left == 0) {
    }
    return time;
  }
};

struct NodeProcessState {
  std::shared_ptr<Env> env;
  std::unique_ptr<TransferEngine> engine;
  std::string source = std::string(kBlockBytes, '\0');
  SegmentID segment = 0;
  BatchID batch = 0;
};

/// After set-up, the senders `a` and `b` have each written the target's block once, so their
/// streams are open.
class LateWriteTest : public NamespacedNodesFixture<NodeProcessState> {
 protected:
  using NodeProcess = ForkedProcess<NodeProcessState>;
  enum : netns::NodeId { kTarget, kA, kB };

  void SetUp() override {
    NamespacedNodesFixture::SetUp();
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
    target->run([](NodeProcessState& state, const std::string&) {
      state.env = std::make_shared<StallingEnv>();
      return std::string();
    });
    ASSERT_EQ(target->run(startEngine, netns::NamespaceNetwork::address(kTarget)), "OK");
    ASSERT_EQ(target->run(serveBlock), "OK");
    for (const auto& [sender, node] : {std::pair(a, kA), std::pair(b, kB)}) {
      ASSERT_EQ(sender->run(startEngine, netns::NamespaceNetwork::address(node)), "OK");
      ASSERT_EQ(sender->run(openTarget), "OK");
      ASSERT_EQ(write(*sender, '.'), "COMPLETED");
    }
  }

  void TearDown() override {
    NamespacedNodesFixture::TearDown();
    if (shared != nullptr) munmap(std::exchange(shared, nullptr), sizeof(SharedPages));
  }

  virtual void prepareProcesses() {}

  /// Submits a write that fills the first `size` bytes of the block with `fill_byte`.
  static void submit(NodeProcess& sender, char fill_byte, std::chrono::milliseconds timeout,
                     std::size_t size = kBlockBytes) {
    const auto command = [](NodeProcessState& state, const std::string& arguments) {
      char fill = 0;
      int millis = 0;
      std::size_t length = 0;
      std::istringstream(arguments) >> fill >> millis >> length;
      std::ranges::fill(state.source, fill);
      Request request{Request::WRITE, state.source.data(), state.segment,
                      addressOf(shared->block.data()), length};
      request.timeout = std::chrono::milliseconds(millis);
      state.batch = state.engine->allocateBatch(1);
      return statusText(state.engine->submitTransfer(state.batch, {request}));
    };
    EXPECT_EQ(sender.run(command,
                         fill_byte + std::to_string(timeout.count()) + ' ' + std::to_string(size)),
              "OK");
  }

  static std::string write(NodeProcess& sender, char fill_byte,
                           std::chrono::milliseconds timeout = 30s,
                           std::size_t size = kBlockBytes) {
    submit(sender, fill_byte, timeout, size);
    return awaitEnd(sender);
  }

  static std::string awaitEnd(NodeProcess& sender) {
    return sender.run([](NodeProcessState& state, const std::string&) {
      TransferStatus status;
      state.engine->waitTransferCompletion(state.batch);
      state.engine->getTransferStatus(state.batch, status);
      return std::string(toString(status.s));
    });
  }

  /// B overwrites the block and the network is restored. The block must still hold B's data
  /// afterwards.
  void expectBlockKeepsDataOfB() {
    ASSERT_EQ(write(*b, 'b'), "COMPLETED");
    EXPECT_GT(healPartitions(), 0U);
    // A's fence is retransmitted too, and would hide a late write if it arrived first.
    partitionNode(kA, Purpose::kControl);
    // Linux doubles its retransmission timeout each time, so the next retransmission comes within
    // the length of the outage.
    std::this_thread::sleep_for(3s);
    EXPECT_EQ(countInBlock('b'), kBlockBytes);
  }

  /// Returns once the thawed target has polled its sockets several times.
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

  static std::size_t countInBlock(char fill_byte) {
    return std::ranges::count(shared->block, fill_byte);
  }

  NodeProcess* target = nullptr;
  NodeProcess* a = nullptr;
  NodeProcess* b = nullptr;

 private:
  static std::string startEngine(NodeProcessState& state, const std::string& host) {
    state.engine = std::make_unique<TransferEngine>(
        makeConfig({{"rpc_server_hostname", host},
                    {"rpc_server_port", std::to_string(kControlPort)},
                    {"auth_token", "a token for the late write tests"},
                    {"transports/rdma/enable", "false"},
                    {"control_timeout", "30s"},
                    {"log_level", "off"}}),
        EngineOptions{.env = state.env});
    return statusText(state.engine->registerLocalMemory(state.source.data(), state.source.size()));
  }

  static std::string serveBlock(NodeProcessState& state, const std::string& /*unused*/) {
    return statusText(state.engine->registerLocalMemory(shared->block.data(), kBlockBytes));
  }

  static std::string openTarget(NodeProcessState& state, const std::string& /*unused*/) {
    return statusText(state.engine->openSegment(state.segment, segmentName(kTarget)));
  }
};

TEST_F(LateWriteTest, DoesNotLandAfterAnOutage) {
  partitionNode(kA);
  ASSERT_EQ(write(*a, 'a', 400ms), "TIMEOUT");
  expectBlockKeepsDataOfB();
}

TEST_F(LateWriteTest, DoesNotLandAfterItsSenderHasShutDown) {
  partitionNode(kA);
  ASSERT_EQ(write(*a, 'a', 400ms), "TIMEOUT");
  a->run([](NodeProcessState& state, const std::string&) {
    state.engine.reset();
    return std::string();
  });
  expectBlockKeepsDataOfB();
}

// The deadline is far away, so only the connection reset keeps the bytes from landing.
TEST_F(LateWriteTest, IsNotRetransmittedAfterItsSenderWasKilled) {
  partitionNode(kA);
  submit(*a, 'a', 60s);
  std::this_thread::sleep_for(150ms);
  a->kill();
  expectBlockKeepsDataOfB();
}

// A frozen sender resets no connection, so only the target's expiry check keeps the bytes from
// landing.
TEST_F(LateWriteTest, DoesNotLandWhileItsSenderIsFrozen) {
  partitionNode(kA);
  submit(*a, 'a', 400ms);
  std::this_thread::sleep_for(150ms);
  a->freeze();
  std::this_thread::sleep_for(250ms);
  expectBlockKeepsDataOfB();
}

TEST_F(LateWriteTest, IsRefusedByATargetThatWasFrozen) { expectThawedTargetRefusesWrite(); }

TEST_F(LateWriteTest, DoesNotLandInATargetThatWasFrozenJustAfterItReadItsClock) {
  // Small payloads are copied into registered memory, and large ones are received directly into it.
  std::vector<std::size_t> sizes;
  if (os::copyDetectsPreemption()) sizes.push_back(64);
  if (os::receiveDetectsPreemption()) sizes.push_back(kBlockBytes);
  if (sizes.empty()) GTEST_SKIP() << "needs restartable sequences";

  int stops = 0;
  for (const std::size_t size : sizes) {
    for (int clock_read = 1; clock_read <= 4; ++clock_read) {
      ASSERT_EQ(write(*a, '.', 30s, size), "COMPLETED");
      shared->reads_until_stall = clock_read;
      submit(*a, 'a', 300ms, size);
      awaitEnd(*a);
      target->freeze();
      stops += shared->reads_until_stall.exchange(StallingEnv::kNever) == 0 ? 1 : 0;
      const std::size_t at_end = countInBlock('a');
      thawTarget();
      EXPECT_EQ(countInBlock('a'), at_end)
          << size << " bytes, stopped after reading " << clock_read;
    }
  }
  EXPECT_GT(stops, 0);
}

/// The parameter is true if the target's clock is a day ahead, and false if the senders' clocks
/// are.
class LateWriteClockSkewTest : public LateWriteTest, public testing::WithParamInterface<bool> {
  void prepareProcesses() override {
    const auto advance_clock = [](NodeProcessState&, const std::string&) -> std::string {
      if (unshare(CLONE_NEWTIME) != 0) return "refused";
      if (!(std::ofstream("/proc/self/timens_offsets") << "monotonic 86400 0" << std::flush)) {
        return "refused";
      }
      const FileDescriptor time_namespace(
          open("/proc/self/ns/time_for_children", O_RDONLY | O_CLOEXEC));
      return setns(time_namespace.fd(), CLONE_NEWTIME) == 0 ? "" : "refused";
    };
    for (NodeProcess* process : GetParam() ? std::vector{target} : std::vector{a, b}) {
      if (!process->run(advance_clock).empty()) GTEST_SKIP() << "needs time namespaces";
    }
  }
};

TEST_P(LateWriteClockSkewTest, IsRefusedAndTimelyOnesAreNot) { expectThawedTargetRefusesWrite(); }

INSTANTIATE_TEST_SUITE_P(, LateWriteClockSkewTest, testing::Bool());

}  // namespace
}  // namespace moonquake::test
