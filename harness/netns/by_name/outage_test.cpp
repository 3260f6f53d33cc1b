// Tests a call by name during a network outage, through the C interface and over the kernel's
// sockets.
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

struct CApiProcessState {
  transfer_engine_t engine = nullptr;
  std::string source = std::string(kBlockBytes, 'c');
  segment_id_t segment = -1;
  batch_id_t batch = INVALID_BATCH;
};

/// In set-up, the initiator opens the target's segment, and only then does the target register its
/// block.
class OutageTest : public NamespacedNodesFixture<CApiProcessState> {
 protected:
  enum : netns::NodeId { kTarget, kCaller };

  void SetUp() override {
    NamespacedNodesFixture::SetUp();
    if (IsSkipped()) return;
    void* pages =
        mmap(nullptr, kBlockBytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ASSERT_NE(pages, MAP_FAILED);
    block = {static_cast<char*>(pages), kBlockBytes};
    target = &startProcess(kTarget);
    initiator = &startProcess(kCaller);
    ASSERT_EQ(target->run(start, segmentName(kTarget)), "0");
    ASSERT_EQ(initiator->run(start, segmentName(kCaller)), "0");
    ASSERT_EQ(initiator->run(open), "opened");
    ASSERT_EQ(target->run(registerBlock), "0");
  }

  void TearDown() override {
    NamespacedNodesFixture::TearDown();
    if (!block.empty()) munmap(std::exchange(block, {}).data(), kBlockBytes);
  }

  /// Partitions the target for a second, runs `command` on it meanwhile, and returns how a write
  /// ends.
  std::string writeInOutage(std::string (*command)(CApiProcessState&, const std::string&)) {
    partitionNode(kTarget);
    EXPECT_EQ(initiator->run(submit), "0");
    std::this_thread::sleep_for(500ms);
    EXPECT_EQ(target->run(command), "0");
    std::this_thread::sleep_for(500ms);
    EXPECT_GT(healPartitions(), 0U);
    return initiator->run(awaitEnd);
  }

  static std::string start(CApiProcessState& state, const std::string& name) {
    setenv("MOONQUAKE_SET_AUTH_TOKEN", "a token that only this test knows", 1);
    state.engine = createTransferEngine("P2PHANDSHAKE", name.c_str(), "", 0, 1);
    return std::to_string(
        registerLocalMemory(state.engine, state.source.data(), kBlockBytes, "*", 0));
  }
  static std::string open(CApiProcessState& state, const std::string&) {
    state.segment = openSegment(state.engine, segmentName(kTarget).c_str());
    return state.segment > 0 ? "opened" : "failed";
  }
  static std::string registerBlock(CApiProcessState& state, const std::string&) {
    std::ranges::fill(block, 't');
    return std::to_string(registerLocalMemory(state.engine, block.data(), kBlockBytes, "*", 1));
  }
  static std::string submit(CApiProcessState& state, const std::string&) {
    transfer_request_t request = {OPCODE_WRITE, state.source.data(), state.segment,
                                  reinterpret_cast<std::uint64_t>(block.data()), kBlockBytes};
    state.batch = allocateBatchID(state.engine, 1);
    return std::to_string(submitTransfer(state.engine, state.batch, &request, 1));
  }
  static std::string awaitEnd(CApiProcessState& state, const std::string&) {
    transfer_status_t status = {STATUS_PENDING, 0};
    while (status.status == STATUS_PENDING) {
      std::this_thread::sleep_for(1ms);
      getTransferStatus(state.engine, state.batch, 0, &status);
    }
    return status.status == STATUS_COMPLETED ? "completed" : "failed";
  }

  static inline std::span<char> block;  ///< The target's process shares this memory.
  ForkedProcess<CApiProcessState>* target = nullptr;
  ForkedProcess<CApiProcessState>* initiator = nullptr;
};

TEST_F(OutageTest, LandsInTheIntendedRegistration) {
  EXPECT_EQ(writeInOutage([](CApiProcessState&, const std::string&) { return std::string("0"); }),
            "completed");
  EXPECT_EQ(std::ranges::count(block, 'c'), kBlockBytes);
}

TEST_F(OutageTest, FailsIfTheAddressIsRegisteredForAnotherRequest) {
  const auto reuse = [](CApiProcessState& state, const std::string& none) {
    if (unregisterLocalMemory(state.engine, block.data()) != 0) return std::string("refused");
    return registerBlock(state, none);
  };
  EXPECT_EQ(writeInOutage(reuse), "failed");
  EXPECT_EQ(std::ranges::count(block, 't'), kBlockBytes);
}

}  // namespace
}  // namespace moonquake::test
