// Helpers for tests of a whole engine.
#pragma once

#include <moonquake/engine.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "engine/testing/expect.h"
#include "engine/testing/fake_transport.h"

namespace moonquake::test {

using SettingsMap = std::map<std::string, std::string>;
using TaskStatuses = std::vector<TransferStatusEnum>;
using RequestLengths = std::vector<std::size_t>;

/// Where a key is in both, `settings` wins. A test's engines stand for different hosts, so their
/// ordinary memory goes over the network unless one of the two turns the ring on.
inline std::shared_ptr<Config> makeConfig(SettingsMap settings, SettingsMap defaults = {}) {
  settings.merge(defaults);
  settings.emplace("transports/shm/ring", "false");
  auto config = std::make_shared<Config>();
  for (const auto& [key, value] : settings) config->set(key, value);
  return config;
}

inline std::uint64_t addressOf(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

/// Counts an engine's events by type.
class EventCounts {
 public:
  Observer observer() {
    return [this](const Event& event) {
      const std::lock_guard lock(mutex_);
      ++counts_[event.type];
    };
  }

  int operator[](EventType type) {
    const std::lock_guard lock(mutex_);
    return counts_[type];
  }

 private:
  std::mutex mutex_;
  std::map<EventType, int> counts_;
};

/// A fixture with one engine, whose RDMA and TCP transports are fakes, and one registered buffer.
class FakeTransportEngineTest : public testing::Test {
 protected:
  void start(const SettingsMap& settings = {}) {
    const SettingsMap defaults = {{"transports/rdma/enable", "false"},
                                  {"transports/tcp/enable", "false"},
                                  {"transfer_timeout", "3600s"},
                                  {"log_level", "off"}};
    engine = std::make_unique<TransferEngine>(makeConfig(settings, defaults),
                                              EngineOptions{.observer = events.observer()});
    ASSERT_OK(engine->startStatus());
    ASSERT_OK(engine->swapTransport(RDMA, rdma));
    ASSERT_OK(engine->swapTransport(TCP, tcp));
    ASSERT_OK(engine->registerLocalMemory(buffer.data(), buffer.size()));
  }

  /// Returns a write from the first half of the buffer to the second.
  Request write(std::size_t length = 1) {
    return {Request::WRITE, buffer.data(), LOCAL_SEGMENT_ID, addressOf(&buffer[2048]), length};
  }

  /// Submits one write of each length, in a new batch that has no spare capacity.
  BatchID submit(const RequestLengths& lengths = {1}) {
    std::vector<Request> requests(lengths.size());
    std::ranges::transform(lengths, requests.begin(), [this](auto n) { return write(n); });
    const BatchID batch = engine->allocateBatch(requests.size());
    EXPECT_OK(engine->submitTransfer(batch, requests));
    return batch;
  }

  TransferStatusEnum poll(BatchID batch) {
    TransferStatus status;
    EXPECT_OK(engine->getTransferStatus(batch, status));
    return status.s;
  }

  TransferStatusEnum progress(BatchID batch) {
    TransferStatus status;
    EXPECT_OK(engine->progressBatch(batch, status));
    return status.s;
  }

  TaskStatuses pollTasks(BatchID batch) {
    std::vector<TransferStatus> tasks;
    EXPECT_OK(engine->getTransferStatus(batch, tasks));
    TaskStatuses statuses(tasks.size());
    std::ranges::transform(tasks, statuses.begin(), &TransferStatus::s);
    return statuses;
  }

  TransferStatusEnum pollUntilTerminal(BatchID batch) {
    eventually([&] { return isTerminal(poll(batch)); });
    return poll(batch);
  }

  TaskReport report(BatchID batch, std::size_t task = 0) {
    TaskReport result;
    EXPECT_OK(engine->getTaskReport(batch, task, result));
    return result;
  }

  std::vector<char> buffer = std::vector<char>(4096);
  EventCounts events;
  std::shared_ptr<FakeTransport> rdma = std::make_shared<FakeTransport>(RDMA);
  std::shared_ptr<FakeTransport> tcp = std::make_shared<FakeTransport>(TCP);
  std::unique_ptr<TransferEngine> engine;
};

}  // namespace moonquake::test
