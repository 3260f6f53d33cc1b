// A call by name during an outage, through the C interface and over the kernel's own sockets.
#include <sys/mman.h>
#include <transfer_engine_c.h>

#include <algorithm>
#include <cstdlib>
#include <span>
#include <thread>

#include "harness/netns/nodes_fixture.h"

namespace moonquake::test {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kBlockBytes = 4096;

struct NamedWorker {
  transfer_engine_t engine = nullptr;
  std::string source = std::string(kBlockBytes, 'c');
  segment_id_t segment = -1;
  batch_id_t batch = INVALID_BATCH;
};

/// The caller has opened the target's segment, and only then has the target registered its block.
class CallInOutage : public NamespacedNodes<NamedWorker> {
 protected:
  enum : netns::Node { kTarget, kCaller };

  void SetUp() override {
    NamespacedNodes::SetUp();
    if (IsSkipped()) return;
    void* pages =
        mmap(nullptr, kBlockBytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ASSERT_NE(pages, MAP_FAILED);
    block = {static_cast<char*>(pages), kBlockBytes};
    target = &startProcess(kTarget);
    caller = &startProcess(kCaller);
    ASSERT_EQ(target->run(start, segmentName(kTarget)), "0");
    ASSERT_EQ(caller->run(start, segmentName(kCaller)), "0");
    ASSERT_EQ(caller->run(open), "opened");
    ASSERT_EQ(target->run(registerBlock), "0");
  }

  void TearDown() override {
    NamespacedNodes::TearDown();
    if (!block.empty()) munmap(std::exchange(block, {}).data(), kBlockBytes);
  }

  /// How a write ends if the target's link is out for a second, in which it obeys `order`.
  std::string writeInOutage(std::string (*order)(NamedWorker&, const std::string&)) {
    cutLink(kTarget);
    EXPECT_EQ(caller->run(submit), "0");
    std::this_thread::sleep_for(500ms);
    EXPECT_EQ(target->run(order), "0");
    std::this_thread::sleep_for(500ms);
    EXPECT_GT(restoreLinks(), 0U);
    return caller->run(awaitEnd);
  }

  static std::string start(NamedWorker& worker, const std::string& name) {
    setenv("MOONQUAKE_SET_AUTH_TOKEN", "a token that only this test knows", 1);
    worker.engine = createTransferEngine("P2PHANDSHAKE", name.c_str(), "", 0, 1);
    return std::to_string(
        registerLocalMemory(worker.engine, worker.source.data(), kBlockBytes, "*", 0));
  }
  static std::string open(NamedWorker& worker, const std::string&) {
    worker.segment = openSegment(worker.engine, segmentName(kTarget).c_str());
    return worker.segment > 0 ? "opened" : "failed";
  }
  static std::string registerBlock(NamedWorker& worker, const std::string&) {
    std::ranges::fill(block, 't');
    return std::to_string(registerLocalMemory(worker.engine, block.data(), kBlockBytes, "*", 1));
  }
  static std::string submit(NamedWorker& worker, const std::string&) {
    transfer_request_t request = {OPCODE_WRITE, worker.source.data(), worker.segment,
                                  reinterpret_cast<std::uint64_t>(block.data()), kBlockBytes};
    worker.batch = allocateBatchID(worker.engine, 1);
    return std::to_string(submitTransfer(worker.engine, worker.batch, &request, 1));
  }
  static std::string awaitEnd(NamedWorker& worker, const std::string&) {
    transfer_status_t status = {STATUS_PENDING, 0};
    while (status.status == STATUS_PENDING) {
      std::this_thread::sleep_for(1ms);
      getTransferStatus(worker.engine, worker.batch, 0, &status);
    }
    return status.status == STATUS_COMPLETED ? "completed" : "failed";
  }

  static inline std::span<char> block;  ///< Shared with the target's process.
  Child<NamedWorker>* target = nullptr;
  Child<NamedWorker>* caller = nullptr;
};

TEST_F(CallInOutage, LandsInTheRegistrationThatItMeant) {
  EXPECT_EQ(writeInOutage([](NamedWorker&, const std::string&) { return std::string("0"); }),
            "completed");
  EXPECT_EQ(std::ranges::count(block, 'c'), kBlockBytes);
}

TEST_F(CallInOutage, FailsIfTheAddressIsRegisteredForAnotherRequest) {
  const auto reuse = [](NamedWorker& worker, const std::string& none) {
    if (unregisterLocalMemory(worker.engine, block.data()) != 0) return std::string("refused");
    return registerBlock(worker, none);
  };
  EXPECT_EQ(writeInOutage(reuse), "failed");
  EXPECT_EQ(std::ranges::count(block, 't'), kBlockBytes);
}

}  // namespace
}  // namespace moonquake::test
