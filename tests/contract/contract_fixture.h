// An initiator and its target, a second engine or a file, on one back end.
#pragma once

#include <moonquake/fault_proxy_transport.h>

#include <atomic>
#include <optional>
#include <thread>

#include "engine/util/transport_types.h"
#include "tests/contract/back_ends.h"
#include "tests/support/engine_pair_fixture.h"

namespace moonquake::test {

struct Case {
  BackEnd back_end;
  /// Behind a FaultProxyTransport that delays each submission, which so comes from another thread.
  bool proxied = false;
};

inline void PrintTo(const Case& each, std::ostream* out) {
  *out << each.back_end.name << (each.proxied ? "_proxied" : "");
}

/// Those that pass the test.
inline auto casesWhere(bool (*test)(const Case&)) {
  std::vector<Case> cases;
  for (const BackEnd& back_end : backEnds()) {
    for (const bool proxied : {false, true}) {
      if (const Case each{back_end, proxied}; test(each)) cases.push_back(each);
    }
  }
  return testing::ValuesIn(cases);
}

class Contract : public testing::TestWithParam<Case> {
 protected:
  static constexpr std::size_t kBytes = 256 << 10;
  static constexpr std::size_t kFloodedBytes = kBytes / 4 * 3;
  static constexpr FaultPolicy kDelay{.submit_delay_us = 50};

  struct End {
    std::uint16_t host = 0;
    std::unique_ptr<TransferEngine> engine{};
    std::shared_ptr<FaultProxyTransport> proxy{};
    char* memory = nullptr;
    std::size_t size = 0;

    TransferEngine* operator->() const { return engine.get(); }
  };

  static TransportType type() { return GetParam().back_end.type; }
  static bool toFile() { return type() == IOURING; }
  /// One letter all through, which no pattern is.
  static std::string filled(char letter, std::size_t size = kBytes) {
    std::string bytes(size, letter);
    return bytes;
  }

  void SetUp() override {
    descriptors_ = openDescriptors();
    ground_ = GetParam().back_end.ground();
    if (const std::string lack = ground_->lack(); !lack.empty()) GTEST_SKIP() << lack;
    proxy_executor_ = Env::system()->makeExecutor("proxy");
    proxy_executor_->start();
    startBoth(kBytes);
  }

  void TearDown() override {
    for (End* end : {&near, &far}) *end = {};
    file_.reset();
    proxy_executor_.reset();
    ground_->expectNothingLeft();
    ground_.reset();
    EXPECT_EQ(openDescriptors(), descriptors_);
    EXPECT_EQ(mappingsWith("memfd:moonquake"), std::vector<std::string>());
  }

  /// The initiator holds `pattern(size, 0)`, and the target zeros.
  void startBoth(std::size_t size, const Settings& settings = {}) {
    start(near, size, settings);
    setNear(pattern(size, 0));
    if (toFile()) {
      file_.emplace(filled(0, size));
    } else {
      start(far, size, settings);
    }
    reopen();
  }

  void start(End& end, std::size_t size, Settings settings = {}) {
    const BackEnd& back_end = GetParam().back_end;
    // The times leave room for a sanitizer on a busy machine.
    Settings defaults = back_end.settings;
    defaults.insert({{"transports/rdma/watchdog", "1s"},
                     {"transfer_timeout", "60s"},
                     {"control_timeout", "30s"},
                     {"log_level", "off"}});
    for (const TransportType each : kTransportTypes) {
      defaults.emplace("transports/" + std::string(toString(each)) + "/enable",
                       each == type() ? "true" : "false");
    }
    end = {.host = end.host, .size = size};
    EngineOptions options;
    ground_->equip(end.host, options);
    if (GetParam().proxied) {
      options.wrap_transport = [&](TransportType, std::shared_ptr<Transport> inner) {
        return end.proxy = std::make_shared<FaultProxyTransport>(std::move(inner), kDelay,
                                                                 *Env::system(), *proxy_executor_);
      };
    }
    end.engine =
        std::make_unique<TransferEngine>(makeConfig(std::move(settings), defaults), options);
    ASSERT_OK(end->startStatus());
    void* memory = nullptr;
    ASSERT_OK(end->allocateLocalMemory(&memory, size,
                                       &end == &near ? back_end.near_memory : back_end.far_memory));
    end.memory = static_cast<char*>(memory);
    ground_->copy(memory, filled(0, size).data(), size);
    ASSERT_OK(end->registerLocalMemory(memory, size));
  }

  void reopen() {
    ASSERT_OK(near->openSegment(segment, toFile() ? file_->segment() : far->getSegmentName()));
    far_base = addressOf(far.memory);
  }

  /// The target's buffer gives way to another at the same place, which holds `bytes`.
  void replaceFar(const std::string& bytes, Permission perm = kGlobalReadWrite) {
    if (toFile()) return file_->replace(bytes);
    ASSERT_OK(far->unregisterLocalMemory(far.memory));
    setFar(bytes);
    ASSERT_OK(far->registerLocalMemory(far.memory, far.size, perm));
  }

  std::string nearBytes() { return bytesOf(near); }
  std::string farBytes() { return toFile() ? file_->bytes() : bytesOf(far); }
  void setNear(const std::string& bytes) { ground_->copy(near.memory, bytes.data(), bytes.size()); }
  void setFar(const std::string& bytes) {
    if (toFile()) return file_->write(bytes);
    ground_->copy(far.memory, bytes.data(), bytes.size());
  }

  /// Between the same offset at both ends.
  Request request(Request::OpCode opcode, std::size_t offset = 0,
                  std::size_t length = kBytes) const {
    return {opcode, near.memory + offset, segment, far_base + offset, length};
  }

  BatchID submit(const std::vector<Request>& requests) const {
    const BatchID batch = near->allocateBatch(requests.size());
    EXPECT_OK(near->submitTransfer(batch, requests));
    return batch;
  }

  /// Waits for the batch, and frees it.
  std::vector<TaskReport> finish(BatchID batch) const {
    near->waitTransferCompletion(batch);
    std::vector<TransferStatus> statuses;
    EXPECT_OK(near->getTransferStatus(batch, statuses));
    std::vector<TaskReport> reports(statuses.size());
    for (std::size_t task = 0; task < reports.size(); ++task) {
      EXPECT_OK(near->getTaskReport(batch, task, reports[task]));
      EXPECT_TRUE(isTerminal(statuses[task].s));
      EXPECT_EQ(statuses[task].s == COMPLETED, reports[task].reason == Reason::kNone);
      if (statuses[task].s != COMPLETED) continue;
      EXPECT_EQ(reports[task].transport, type());
    }
    EXPECT_OK(near->freeBatch(batch));
    return reports;
  }

  /// Why the task failed, or kNone.
  Reason run(const Request& one) const { return finish(submit({one})).front().reason; }

  /// More than any transport moves at once, on a path that is in use.
  BatchID flood(Request::OpCode opcode, Duration timeout = {}) const {
    EXPECT_EQ(run(request(opcode, 0, 1)), Reason::kNone);
    Request each = request(opcode, 0, kFloodedBytes);
    each.timeout = timeout;
    return submit(std::vector(kFloodTasks, each));
  }

  /// Expects each task to have completed or to have ended for that reason. False if all completed.
  static bool expectCutShort(const std::vector<TaskReport>& reports, Reason reason) {
    bool any = false;
    for (const TaskReport& report : reports) {
      if (report.reason == Reason::kNone) continue;
      any = true;
      EXPECT_EQ(report.reason, reason) << toString(report);
      if (report.reason != reason) break;
    }
    return any;
  }

  /// Makes one transfer after another on a thread of its own, until one does not complete.
  class Stream {
   public:
    /// Returns once the first has completed.
    Stream(const End& end, const Request& each)
        : thread_([this, &end, each] {
            while ((last_ = end->transferSync({each})).ok()) ++completed_;
            ++completed_;
          }) {
      EXPECT_TRUE(eventually([this] { return completed_ > 0; }));
    }

    /// Waits for the one that fails.
    Status failure() {
      thread_.join();
      return last_;
    }

   private:
    std::atomic<int> completed_{0};
    Status last_;
    std::jthread thread_;
  };

  End near{.host = 0}, far{.host = 1};
  SegmentID segment = 0;
  std::uint64_t far_base = 0;

 private:
  static constexpr std::size_t kFloodTasks = 400;

  std::string bytesOf(const End& end) {
    std::string bytes(end.size, 0);
    ground_->copy(bytes.data(), end.memory, end.size);
    return bytes;
  }

  std::vector<int> descriptors_;
  std::unique_ptr<Ground> ground_;
  std::unique_ptr<Executor> proxy_executor_;
  std::optional<TempFile> file_;
};

}  // namespace moonquake::test
