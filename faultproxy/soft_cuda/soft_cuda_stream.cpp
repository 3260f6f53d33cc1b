#include "faultproxy/soft_cuda/soft_cuda_stream.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

namespace moonquake::soft {
namespace {

class SoftStream final : public CudaStream {
 public:
  explicit SoftStream(BatchPlanner plan) : plan_(std::move(plan)), thread_([this] { run(); }) {}

  ~SoftStream() override {
    add(nullptr);
    thread_.join();
  }

  Status copy(std::span<const CudaCopy> copies) override {
    std::function<Status()> work;
    Status status = plan_(copies, work);
    if (status.ok()) add(std::move(work));
    return status;
  }

  Status synchronize() override {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return queue_.empty(); });
    return std::exchange(error_, {});
  }

 private:
  void add(std::function<Status()> work) {
    const std::lock_guard lock(mutex_);
    queue_.push_back(std::move(work));
    changed_.notify_all();
  }

  void run() {
    std::unique_lock lock(mutex_);
    for (;;) {
      changed_.wait(lock, [this] { return !queue_.empty(); });
      std::function<Status()> work = std::move(queue_.front());
      if (!work) return;
      lock.unlock();
      const Status status = std::exchange(work, nullptr)();
      lock.lock();
      if (error_.ok()) error_ = status;
      queue_.pop_front();
      changed_.notify_all();
    }
  }

  const BatchPlanner plan_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<Status()>> queue_;  ///< An empty one ends the thread.
  Status error_;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<CudaStream> makeSoftStream(BatchPlanner plan) {
  return std::make_unique<SoftStream>(std::move(plan));
}

}  // namespace moonquake::soft
