#include "faultproxy/soft_cuda/soft_cuda_stream.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

namespace moonquake::soft {
namespace {

class SoftCudaStream final : public CudaStream {
 public:
  explicit SoftCudaStream(CopyPreparer prepare)
      : prepare_(std::move(prepare)), thread_([this] { run(); }) {}

  ~SoftCudaStream() override {
    enqueue(nullptr);
    thread_.join();
  }

  Status copy(std::span<const CudaCopy> copies) override {
    std::function<Status()> work;
    Status status = prepare_(copies, work);
    if (status.ok()) enqueue(std::move(work));
    return status;
  }

  Status synchronize() override {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return queue_.empty(); });
    return std::exchange(error_, {});
  }

 private:
  void enqueue(std::function<Status()> work) {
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

  const CopyPreparer prepare_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<Status()>> queue_;  ///< An empty closure stops the thread.
  Status error_;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<CudaStream> makeSoftCudaStream(CopyPreparer prepare) {
  return std::make_unique<SoftCudaStream>(std::move(prepare));
}

}  // namespace moonquake::soft
