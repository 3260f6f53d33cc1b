#include "harness/live/node/submit_threads.h"

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

namespace moonquake::live {

class SubmitThreads::Worker {
 public:
  struct Submission {
    BatchID batch = 0;
    std::packaged_task<void()> submit;
  };

  explicit Worker(TransferEngine& engine)
      : engine_(engine), thread_([this](const std::stop_token& stop) { workerLoop(stop); }) {}

  void push(Submission submission) {
    const std::scoped_lock lock(mutex_);
    queue_.push_back(std::move(submission));
    queued_.notify_one();
  }

 private:
  using Tick = std::chrono::milliseconds;

  void workerLoop(const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), "submitter");
    for (std::vector<BatchID> in_flight; !stop.stop_requested();) {
      std::unique_lock lock(mutex_);
      if (in_flight.empty() && !queued_.wait(lock, stop, [this] { return !queue_.empty(); }))
        return;
      lock.unlock();
      std::this_thread::sleep_until(std::chrono::ceil<Tick>(std::chrono::steady_clock::now()));
      lock.lock();
      std::vector<Submission> submissions = std::exchange(queue_, {});
      lock.unlock();

      for (Submission& submission : submissions) {
        submission.submit();
        in_flight.push_back(submission.batch);
      }
      std::erase_if(in_flight, [this](BatchID batch) { return hasEnded(batch); });
    }
  }

  // `progressBatch` fails if the batch has been freed.
  bool hasEnded(BatchID batch) {
    TransferStatus status;
    return !engine_.progressBatch(batch, status).ok() || isTerminal(status.s);
  }

  TransferEngine& engine_;
  std::mutex mutex_;
  std::condition_variable_any queued_;
  std::vector<Submission> queue_;
  std::jthread thread_;
};

SubmitThreads::SubmitThreads(TransferEngine& engine, std::size_t threads) {
  while (workers_.size() < threads) workers_.push_back(std::make_unique<Worker>(engine));
}

SubmitThreads::~SubmitThreads() = default;

void SubmitThreads::enqueue(BatchID batch, Closure submit) {
  Worker::Submission submission{batch, std::packaged_task<void()>(std::move(submit))};
  pending_[batch] = submission.submit.get_future();
  workers_[next_worker_++ % workers_.size()]->push(std::move(submission));
}

void SubmitThreads::waitForSubmission(BatchID batch) {
  if (const auto entry = pending_.extract(batch)) entry.mapped().get();
}

void SubmitThreads::waitForSubmission() {
  while (!pending_.empty()) waitForSubmission(pending_.begin()->first);
}

}  // namespace moonquake::live
