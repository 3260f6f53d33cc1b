// A fixture of two real engines with real threads, over loopback TCP or the software RDMA device.
#pragma once

#include <moonquake/soft_rdma.h>

#include "engine/testing/engine_fixture.h"

namespace moonquake::test {

using Reason = FailureReason;

inline constexpr std::size_t kSize = 3 << 20;

inline std::string pattern(std::size_t size, std::size_t salt) {
  std::string bytes(251, 0);
  for (std::size_t i = 0; i < 251; ++i) bytes[i] = static_cast<char>(1 + (i + salt) % 251);
  while (bytes.size() < size) bytes += bytes;
  return bytes.substr(0, size);
}

struct EnginePairNode {
  std::string memory;
  std::shared_ptr<SoftRdma> device;
  std::shared_ptr<Env> env;
  EventCounts events;
  Observer observer = events.observer();
  std::unique_ptr<TransferEngine> engine;

  TransferEngine* operator->() const { return engine.get(); }
};

/// `initiator` has a handle on `target`. Only the transport under test is enabled.
class EnginePairTest : public testing::TestWithParam<TransportType> {
 protected:
  void SetUp() override {
    std::uint16_t host = 0;
    for (EnginePairNode* node : {&initiator, &target}) {
      const auto fail = [](const std::string& what) { ADD_FAILURE() << "misuse: " << what; };
      node->device =
          network->addHost({.gids = {softGid(host, 0), softGid(host, 1)}, .on_misuse = fail});
      node->memory = host++ == 0 ? pattern(kSize, 0) : std::string(kSize, 0);
      start(*node);
    }
    reopen();
  }

  void TearDown() override {
    for (EnginePairNode* node : {&initiator, &target}) {
      node->engine.reset();
      EXPECT_EQ(node->device->counts(), VerbsCounts{});
    }
  }

  void start(EnginePairNode& node, const SettingsMap& settings = {},
             std::shared_ptr<Verbs> verbs = nullptr) {
    // The timeouts leave room for a sanitizer on a busy machine.
    const SettingsMap defaults = {{"transports/rdma/enable", GetParam() == RDMA ? "true" : "false"},
                                  {"transports/tcp/enable", GetParam() == TCP ? "true" : "false"},
                                  {"transports/rdma/watchdog", "1s"},
                                  {"transfer_timeout", "60s"},
                                  {"control_timeout", "30s"},
                                  {"log_level", "off"}};
    node.engine.reset();
    node.engine = std::make_unique<TransferEngine>(
        makeConfig(settings, defaults),
        EngineOptions{.env = node.env,
                      .verbs = verbs ? std::move(verbs) : node.device,
                      .observer = node.observer});
    ASSERT_OK(node->startStatus());
    ASSERT_OK(node->registerLocalMemory(node.memory.data(), kSize));
  }

  void reopen() { ASSERT_OK(initiator->openSegment(segment, target->getSegmentName())); }

  /// Returns a request that uses the same offset at both ends.
  Request request(Request::OpCode opcode, std::size_t offset = 0, std::size_t length = 100) {
    return {opcode, &initiator.memory[offset], segment, addressOf(&target.memory[offset]), length};
  }

  /// Runs one request. Returns why it failed, or kNone.
  Reason run(const Request& request) {
    const BatchID batch = initiator->allocateBatch(1);
    EXPECT_OK(initiator->submitTransfer(batch, {request}));
    const bool completed = initiator->waitTransferCompletion(batch).ok();
    TaskReport report;
    EXPECT_OK(initiator->getTaskReport(batch, 0, report));
    EXPECT_OK(initiator->freeBatch(batch));
    EXPECT_EQ(completed, report.reason == Reason::kNone);
    if (completed) {
      EXPECT_EQ(report.transport, GetParam());
    }
    return report.reason;
  }

  Reason write(std::size_t offset = 0) { return run(request(Request::WRITE, offset)); }

  /// Submits many writes of the whole memory, so that some are in flight when this returns.
  BatchID flood() {
    EXPECT_EQ(write(), Reason::kNone);
    const BatchID batch = initiator->allocateBatch(16);
    EXPECT_OK(initiator->submitTransfer(batch, std::vector(16, request(Request::WRITE, 0, kSize))));
    return batch;
  }

  bool targetIsZero(std::size_t from = 0, std::size_t to = kSize) const {
    return target.memory.find_first_not_of('\0', from) >= to;
  }

  std::shared_ptr<SoftSwitch> network = SoftSwitch::create(Env::system());
  EnginePairNode initiator, target;
  SegmentID segment = 0;
};

}  // namespace moonquake::test
