// No byte of a TCP write lands after its deadline, with the kernel's own buffers and
// retransmissions.
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>

#include <fstream>
#include <thread>

#include "engine/system/checked_io.h"
#include "engine/testing/engine_fixture.h"
#include "harness/netns/nodes_fixture.h"

namespace moonquake::test {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kBlockBytes = 32 << 10;

std::string textOf(const Status& status) { return status.ok() ? "OK" : status.ToString(); }

struct Worker {
  std::unique_ptr<TransferEngine> engine;
  std::string source = std::string(2 * kBlockBytes, '\0');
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
    void* pages =
        mmap(nullptr, kBlockBytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ASSERT_NE(pages, MAP_FAILED);
    block = {static_cast<char*>(pages), kBlockBytes};
    target = &startProcess(kTarget);
    a = &startProcess(kA);
    b = &startProcess(kB);
    prepareProcesses();
    if (IsSkipped()) return;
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
    if (!block.empty()) munmap(std::exchange(block, {}).data(), kBlockBytes);
  }

  virtual void prepareProcesses() {}

  /// Starts to fill the block with the letter.
  static void submit(Process& sender, char letter, std::chrono::milliseconds timeout) {
    const auto order = [](Worker& worker, const std::string& terms) {
      std::ranges::fill(worker.source, terms[0]);
      Request request{Request::WRITE, worker.source.data(), worker.segment, addressOf(block.data()),
                      kBlockBytes};
      request.timeout = std::chrono::milliseconds(std::stoi(terms.substr(1)));
      worker.batch = worker.engine->allocateBatch(1);
      return textOf(worker.engine->submitTransfer(worker.batch, {request}));
    };
    EXPECT_EQ(sender.run(order, letter + std::to_string(timeout.count())), "OK");
  }

  static std::string write(Process& sender, char letter, std::chrono::milliseconds timeout = 30s) {
    submit(sender, letter, timeout);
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

  static std::size_t countInBlock(char letter) { return std::ranges::count(block, letter); }

  Process* target = nullptr;
  Process* a = nullptr;
  Process* b = nullptr;
  /// Shared with the target's process, so that the test can read it while that is stopped.
  static inline std::span<char> block;

 private:
  static std::string startEngine(Worker& worker, const std::string& host) {
    worker.engine = std::make_unique<TransferEngine>(
        makeConfig({{"rpc_server_hostname", host},
                    {"rpc_server_port", std::to_string(kControlPort)},
                    {"auth_token", "a token for the late write tests"},
                    {"transports/rdma/enable", "false"},
                    {"control_timeout", "30s"},
                    {"log_level", "off"}}));
    return textOf(worker.engine->registerLocalMemory(worker.source.data(), worker.source.size()));
  }

  static std::string serveBlock(Worker& worker, const std::string& /*unused*/) {
    return textOf(worker.engine->registerLocalMemory(block.data(), kBlockBytes));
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

TEST_F(LateWrite, LandsNoFurtherInATargetThatWasFrozenWhileApplyingIt) {
  const auto flood = [](Worker& worker, const std::string& bytes) {
    std::ranges::generate(worker.source,
                          [n = 0]() mutable { return static_cast<char>(n++ % 251); });
    std::vector<Request> requests;
    for (std::size_t i = 0; i < 4000; ++i) {
      requests.push_back({Request::WRITE, &worker.source[i % 250], worker.segment,
                          addressOf(block.data()), std::stoul(bytes)});
      requests.back().timeout = 150ms;
    }
    worker.engine->freeBatch(worker.batch);
    worker.batch = worker.engine->allocateBatch(requests.size());
    return textOf(worker.engine->submitTransfer(worker.batch, requests));
  };
  // Small payloads are copied into place, and large ones are read there.
  std::vector<std::size_t> sizes;
  if (os::copyNoticesStops()) sizes.push_back(64);
  if (os::receiveNoticesStops()) sizes.push_back(kBlockBytes);
  if (sizes.empty()) GTEST_SKIP() << "needs restartable sequences";

  for (std::size_t round = 0; round < 24; ++round) {
    ASSERT_EQ(write(*a, '.'), "COMPLETED");
    a->begin(flood, std::to_string(sizes[round % sizes.size()]));
    for (const auto limit = std::chrono::steady_clock::now() + 150ms;
         countInBlock('.') == kBlockBytes && std::chrono::steady_clock::now() < limit;) {
      std::this_thread::yield();
    }
    target->freeze();
    ASSERT_EQ(a->answer(), "OK");
    awaitEnd(*a);
    const std::string at_deadline(block.begin(), block.end());
    thawTarget();
    ASSERT_TRUE(std::ranges::equal(block, at_deadline)) << "in round " << round;
  }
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
