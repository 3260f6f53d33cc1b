// The contract suite's fixture: an initiator and its target, which is a second engine or a file, on
// one back end.
#pragma once

#include <moonquake/fault_proxy_transport.h>

#include <atomic>
#include <optional>
#include <thread>

#include "engine/util/transport_types.h"
#include "tests/contract/back_ends.h"
#include "tests/support/engine_pair_fixture.h"

namespace moonquake::test {

struct ContractCase {
  TransportBackEnd back_end;
  /// If set, the transport is behind a FaultProxyTransport that delays each submission, and so
  /// submits from another thread.
  bool proxied = false;
};

inline void PrintTo(const ContractCase& each, std::ostream* out) {
  *out << each.back_end.name << (each.proxied ? "_proxied" : "");
}

/// Returns the cases that satisfy the predicate.
inline auto casesWhere(bool (*predicate)(const ContractCase&)) {
  std::vector<ContractCase> cases;
  for (const TransportBackEnd& back_end : backEnds()) {
    for (const bool proxied : {false, true}) {
      if (const ContractCase each{back_end, proxied}; predicate(each)) cases.push_back(each);
    }
  }
  return testing::ValuesIn(cases);
}

class Contract : public testing::TestWithParam<ContractCase> {
 protected:
  static constexpr std::size_t kBytes = 256 << 10;
  static constexpr std::size_t kFloodedBytes = kBytes / 4 * 3;
  static constexpr FaultPolicy kDelay{.submit_delay_us = 50};

  struct EngineWithBuffer {
    std::uint16_t host = 0;
    std::unique_ptr<TransferEngine> engine{};
    std::shared_ptr<FaultProxyTransport> proxy{};
    std::vector<char> heap{};  ///< An assignment replaces it after the engine.
    char* memory = nullptr;
    std::size_t size = 0;

    TransferEngine* operator->() const { return engine.get(); }
  };

  static TransportType type() { return GetParam().back_end.type; }
  static bool targetIsFile() { return type() == IOURING; }
  /// Returns one repeated letter, which differs from every `pattern`.
  static std::string filled(char letter, std::size_t size = kBytes) {
    std::string bytes(size, letter);
    return bytes;
  }

  void SetUp() override {
    descriptors_ = openDescriptors();
    environment_ = GetParam().back_end.make_environment();
    if (const std::string skip_reason = environment_->skipReason(); !skip_reason.empty())
      GTEST_SKIP() << skip_reason;
    proxy_executor_ = Env::system()->makeExecutor("proxy");
    proxy_executor_->start();
    startBoth(kBytes);
  }

  void TearDown() override {
    for (EngineWithBuffer* node : {&initiator, &target}) *node = {};
    file_.reset();
    proxy_executor_.reset();
    environment_->expectNoLeaks();
    environment_.reset();
    EXPECT_EQ(openDescriptors(), descriptors_);
    EXPECT_EQ(mappingsWith("memfd:moonquake"), std::vector<std::string>());
  }

  /// The initiator starts with `pattern(size, 0)`, and the target with zeros.
  void startBoth(std::size_t size, const SettingsMap& settings = {}) {
    start(initiator, size, settings);
    setInitiatorBytes(pattern(size, 0));
    if (targetIsFile()) {
      file_.emplace(filled(0, size));
    } else {
      start(target, size, settings);
    }
    reopen();
  }

  void start(EngineWithBuffer& node, std::size_t size, SettingsMap settings = {}) {
    const TransportBackEnd& back_end = GetParam().back_end;
    // The timeouts leave room for a sanitizer on a busy machine.
    SettingsMap defaults = back_end.settings;
    defaults.insert({{"transports/rdma/watchdog", "1s"},
                     {"transfer_timeout", "60s"},
                     {"control_timeout", "30s"},
                     {"log_level", "off"}});
    for (const TransportType each : kTransportTypes) {
      defaults.emplace("transports/" + std::string(toString(each)) + "/enable",
                       each == type() ? "true" : "false");
    }
    node = {.host = node.host, .size = size};
    EngineOptions options;
    environment_->configure(node.host, options);
    if (GetParam().proxied) {
      options.wrap_transport = [&](TransportType, std::shared_ptr<Transport> inner) {
        return node.proxy = std::make_shared<FaultProxyTransport>(std::move(inner), kDelay,
                                                                  *Env::system(), *proxy_executor_);
      };
    }
    node.engine =
        std::make_unique<TransferEngine>(makeConfig(std::move(settings), defaults), options);
    ASSERT_OK(node->startStatus());
    void* memory = nullptr;
    if (back_end.on_heap) {
      node.heap.resize(size);
      memory = node.heap.data();
    } else {
      ASSERT_OK(node->allocateLocalMemory(
          &memory, size,
          &node == &initiator ? back_end.initiator_location : back_end.target_location));
    }
    node.memory = static_cast<char*>(memory);
    environment_->copy(memory, filled(0, size).data(), size);
    ASSERT_OK(node->registerLocalMemory(memory, size));
  }

  void reopen() {
    ASSERT_OK(initiator->openSegment(segment,
                                     targetIsFile() ? file_->segment() : target->getSegmentName()));
    target_base = addressOf(target.memory);
  }

  /// Replaces the target's buffer with a new one at the same address, which holds `bytes`.
  void replaceTargetBuffer(const std::string& bytes, Permission perm = kGlobalReadWrite) {
    if (targetIsFile()) return file_->replace(bytes);
    ASSERT_OK(target->unregisterLocalMemory(target.memory));
    setTargetBytes(bytes);
    ASSERT_OK(target->registerLocalMemory(target.memory, target.size, perm));
  }

  std::string initiatorBytes() { return bytesOf(initiator); }
  std::string targetBytes() { return targetIsFile() ? file_->bytes() : bytesOf(target); }
  void setInitiatorBytes(const std::string& bytes) {
    environment_->copy(initiator.memory, bytes.data(), bytes.size());
  }
  void setTargetBytes(const std::string& bytes) {
    if (targetIsFile()) return file_->write(bytes);
    environment_->copy(target.memory, bytes.data(), bytes.size());
  }

  /// Returns a request that uses the same offset at both ends.
  Request request(Request::OpCode opcode, std::size_t offset = 0,
                  std::size_t length = kBytes) const {
    return {opcode, initiator.memory + offset, segment, target_base + offset, length};
  }

  BatchID submit(const std::vector<Request>& requests) const {
    const BatchID batch = initiator->allocateBatch(requests.size());
    EXPECT_OK(initiator->submitTransfer(batch, requests));
    return batch;
  }

  /// Waits for the batch, and frees it.
  std::vector<TaskReport> finish(BatchID batch) const {
    initiator->waitTransferCompletion(batch);
    std::vector<TransferStatus> statuses;
    EXPECT_OK(initiator->getTransferStatus(batch, statuses));
    std::vector<TaskReport> reports(statuses.size());
    for (std::size_t task = 0; task < reports.size(); ++task) {
      EXPECT_OK(initiator->getTaskReport(batch, task, reports[task]));
      EXPECT_TRUE(isTerminal(statuses[task].s));
      EXPECT_EQ(statuses[task].s == COMPLETED, reports[task].reason == Reason::kNone);
      if (statuses[task].s != COMPLETED) continue;
      EXPECT_EQ(reports[task].transport, type());
    }
    EXPECT_OK(initiator->freeBatch(batch));
    return reports;
  }

  /// Runs one request. Returns why it failed, or kNone.
  Reason run(const Request& one) const { return finish(submit({one})).front().reason; }

  /// Submits more than any transport can move at once, on a path that is already connected.
  BatchID flood(Request::OpCode opcode, Duration timeout = {}) const {
    EXPECT_EQ(run(request(opcode, 0, 1)), Reason::kNone);
    Request each = request(opcode, 0, kFloodedBytes);
    each.timeout = timeout;
    return submit(std::vector(kFloodTasks, each));
  }

  /// Expects each task to have completed or to have failed for `reason`. Returns false if all
  /// completed.
  static bool expectCompletedOr(const std::vector<TaskReport>& reports, Reason reason) {
    bool any = false;
    for (const TaskReport& report : reports) {
      if (report.reason == Reason::kNone) continue;
      any = true;
      EXPECT_EQ(report.reason, reason) << toString(report);
      if (report.reason != reason) break;
    }
    return any;
  }

  /// Repeats one transfer on a thread of its own, until one does not complete.
  class TransferLoop {
   public:
    /// Returns once the first transfer has ended.
    TransferLoop(const EngineWithBuffer& node, const Request& each)
        : thread_([this, &node, each] {
            while ((last_ = node->transferSync({each})).ok()) ++completed_;
            ++completed_;
          }) {
      EXPECT_TRUE(eventually([this] { return completed_ > 0; }));
    }

    /// Waits for the transfer that fails, and returns its status.
    Status failure() {
      thread_.join();
      return last_;
    }

   private:
    std::atomic<int> completed_{0};
    Status last_;
    std::jthread thread_;
  };

  EngineWithBuffer initiator{.host = 0}, target{.host = 1};
  SegmentID segment = 0;
  std::uint64_t target_base = 0;

 private:
  static constexpr std::size_t kFloodTasks = 400;

  std::string bytesOf(const EngineWithBuffer& node) {
    std::string bytes(node.size, 0);
    environment_->copy(bytes.data(), node.memory, node.size);
    return bytes;
  }

  std::vector<int> descriptors_;
  std::unique_ptr<BackEndEnvironment> environment_;
  std::unique_ptr<Executor> proxy_executor_;
  std::optional<TempFile> file_;
};

}  // namespace moonquake::test
