// A transport that moves no data, and whose tasks end when and how a test decides. It fails the
// test if its caller frees a busy sub-batch. Thread-safe.
#pragma once

#include <gtest/gtest.h>
#include <moonquake/transport.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

namespace moonquake::test {

class FakeTransport : public Transport {
 public:
  struct Behaviour {
    /// A new task's status. With PENDING, the test calls `finish`.
    TransferStatusEnum outcome = COMPLETED;
    /// A submission of more requests fails after this many.
    std::size_t accept_at_most = SIZE_MAX;
    bool quiesces_on_abort = true;
    bool claims_buffers = true;
    Status add_memory{};
    bool holds_withdrawals = false;  ///< If set, withdrawals wait for `finishWithdrawals`.
  };

  explicit FakeTransport(TransportType type) : type_(type) { caps.dram_to_dram = true; }
  ~FakeTransport() override { EXPECT_EQ(calls("allocateSubBatch"), calls("freeSubBatch")); }

  void setBehaviour(Behaviour behaviour) {
    const Lock lock(mutex_);
    behaviour_ = std::move(behaviour);
  }

  /// Tasks are numbered in the order in which they were accepted, across all sub-batches.
  void finish(std::size_t task, TransferStatusEnum status) {
    const Lock lock(mutex_);
    tasks_.at(task).status = status;
  }

  /// Calls the task's progress callback, as the built-in transports do when a task ends.
  void notify(std::size_t task) {
    std::unique_lock lock(mutex_);
    const Closure on_progress = tasks_.at(task).on_progress;
    lock.unlock();
    on_progress();
  }

  void finishWithdrawals() {
    std::unique_lock lock(mutex_);
    const auto withdrawals = std::exchange(withdrawals_, {});
    lock.unlock();
    for (const auto& done : withdrawals) done({});
  }

  /// Returns how often the method of this name has been called.
  int calls(const std::string& method) const {
    const Lock lock(mutex_);
    return calls_.contains(method) ? calls_.at(method) : 0;
  }

  /// Returns the length of each accepted request, by which tests tell requests apart.
  std::vector<std::size_t> lengths() const {
    const Lock lock(mutex_);
    std::vector<std::size_t> lengths(tasks_.size());
    std::ranges::transform(tasks_, lengths.begin(), &FakeTask::length);
    return lengths;
  }

  Status install(std::string&, std::shared_ptr<ControlService>, std::shared_ptr<Topology>,
                 std::shared_ptr<Config> = nullptr) override {
    return count(__func__);
  }

  Status uninstall() override {
    const auto lock = lockAndCount(__func__);
    for (FakeTask& task : tasks_) task.status = isTerminal(task.status) ? task.status : CANCELED;
    return {};
  }

  Status allocateSubBatch(SubBatchRef& batch, std::size_t) override {
    batch = new FakeSubBatch;
    return count(__func__);
  }

  Status freeSubBatch(SubBatchRef& batch) override {
    const auto lock = lockAndCount(__func__);
    for (const std::size_t task : static_cast<FakeSubBatch*>(batch)->tasks) {
      EXPECT_TRUE(isTerminal(tasks_[task].status) || tasks_[task].quiesced) << "freed a busy task";
    }
    delete std::exchange(batch, nullptr);
    return {};
  }

  Status submitTransferTasks(SubBatchRef batch, const std::vector<Request>& requests) override {
    const auto lock = lockAndCount(__func__);
    for (std::size_t i = 0; i < requests.size(); ++i) {
      if (i == behaviour_.accept_at_most) return Status::InternalError("the fake refuses");
      static_cast<FakeSubBatch*>(batch)->tasks.push_back(tasks_.size());
      tasks_.push_back({requests[i].length, behaviour_.outcome, batch->on_progress});
    }
    return {};
  }

  Status getTransferStatus(SubBatchRef batch, int task_id, TransferStatus& status) override {
    const auto lock = lockAndCount(__func__);
    const FakeTask& task = find(batch, task_id);
    status = {task.status, task.status == COMPLETED ? task.length : 0};
    return {};
  }

  void explainTask(SubBatchRef, int, TaskReport& report) override {
    count(__func__);
    report.detail = "the fake's reason";
    report.nic = 3;
  }

  bool abortTask(SubBatchRef batch, int task_id) override {
    const auto lock = lockAndCount(__func__);
    return find(batch, task_id).quiesced = behaviour_.quiesces_on_abort;
  }

  Status addMemoryBuffer(BufferDesc& desc, const MemoryOptions&) override {
    const auto lock = lockAndCount(__func__);
    if (behaviour_.add_memory.ok() && behaviour_.claims_buffers) desc.transports.push_back(type_);
    return behaviour_.add_memory;
  }

  Status addMemoryBuffer(std::vector<BufferDesc>& descs, const MemoryOptions& options) override {
    count("addMemoryBuffers");
    return Transport::addMemoryBuffer(descs, options);
  }

  Status removeMemoryBuffer(BufferDesc&) override { return count(__func__); }

  void withdrawMemoryBuffer(const BufferDesc& desc, std::function<void(Status)> done) override {
    auto lock = lockAndCount(__func__);
    if (behaviour_.holds_withdrawals) return withdrawals_.push_back(std::move(done));
    lock.unlock();
    Transport::withdrawMemoryBuffer(desc, std::move(done));
  }

  void fencePeer(const std::string&, Closure done) override {
    count(__func__);
    done();
  }

  Status allocateLocalMemory(void**, std::size_t, MemoryOptions&) override {
    count(__func__);
    return Status::NotImplemented("the fake has no memory");
  }

  Status freeLocalMemory(void*, std::size_t) override { return count(__func__); }
  bool warmupMemory(void*, std::size_t) override { return count(__func__).ok(); }
  const char* getName() const override { return "fake"; }

 private:
  using Lock = std::lock_guard<std::mutex>;

  struct FakeSubBatch : SubBatch {
    std::size_t size() const override { return tasks.size(); }
    std::vector<std::size_t> tasks;
  };

  struct FakeTask {
    std::size_t length = 0;
    TransferStatusEnum status = PENDING;
    Closure on_progress;
    bool quiesced = false;
  };

  std::unique_lock<std::mutex> lockAndCount(const char* method) {
    std::unique_lock lock(mutex_);
    ++calls_[method];
    return lock;
  }

  Status count(const char* method) {
    lockAndCount(method).unlock();
    return {};
  }

  FakeTask& find(SubBatchRef batch, int task_id) {
    return tasks_[static_cast<FakeSubBatch*>(batch)->tasks.at(task_id)];
  }

  TransportType type_;
  mutable std::mutex mutex_;
  Behaviour behaviour_;
  std::map<std::string, int> calls_;
  std::vector<FakeTask> tasks_;
  std::vector<std::function<void(Status)>> withdrawals_;
};

}  // namespace moonquake::test
