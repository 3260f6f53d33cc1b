#include "harness/live/node/submit_threads.h"

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

namespace moonquake::live {

class Crew::Hand {
 public:
  struct Job {
    BatchID batch = 0;
    std::packaged_task<void()> submit;
  };

  explicit Hand(TransferEngine& engine)
      : engine_(engine), thread_([this](const std::stop_token& stop) { work(stop); }) {}

  void take(Job job) {
    const std::scoped_lock lock(mutex_);
    jobs_.push_back(std::move(job));
    handed_.notify_one();
  }

 private:
  using Beat = std::chrono::milliseconds;

  void work(const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), "submitter");
    for (std::vector<BatchID> open; !stop.stop_requested();) {
      std::unique_lock lock(mutex_);
      if (open.empty() && !handed_.wait(lock, stop, [this] { return !jobs_.empty(); })) return;
      lock.unlock();
      std::this_thread::sleep_until(std::chrono::ceil<Beat>(std::chrono::steady_clock::now()));
      lock.lock();
      std::vector<Job> jobs = std::exchange(jobs_, {});
      lock.unlock();

      for (Job& job : jobs) {
        job.submit();
        open.push_back(job.batch);
      }
      std::erase_if(open, [this](BatchID batch) { return hasEnded(batch); });
    }
  }

  // The call fails if the batch has been freed.
  bool hasEnded(BatchID batch) {
    TransferStatus status;
    return !engine_.progressBatch(batch, status).ok() || isTerminal(status.s);
  }

  TransferEngine& engine_;
  std::mutex mutex_;
  std::condition_variable_any handed_;
  std::vector<Job> jobs_;
  std::jthread thread_;
};

Crew::Crew(TransferEngine& engine, std::size_t threads) {
  while (hands_.size() < threads) hands_.push_back(std::make_unique<Hand>(engine));
}

Crew::~Crew() = default;

void Crew::hand(BatchID batch, Closure submission) {
  Hand::Job job{batch, std::packaged_task<void()>(std::move(submission))};
  unsettled_[batch] = job.submit.get_future();
  hands_[handed_++ % hands_.size()]->take(std::move(job));
}

void Crew::settle(BatchID batch) {
  if (const auto entry = unsettled_.extract(batch)) entry.mapped().get();
}

void Crew::settle() {
  while (!unsettled_.empty()) settle(unsettled_.begin()->first);
}

}  // namespace moonquake::live
