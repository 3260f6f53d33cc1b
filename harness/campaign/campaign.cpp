#include "harness/campaign/campaign.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <list>
#include <set>
#include <system_error>

#include "harness/campaign/interruption.h"
#include "harness/campaign/run_process.h"

extern "C" [[gnu::weak]] void __sanitizer_purge_allocator();

namespace moonquake::cli {
namespace {

using Clock = std::chrono::steady_clock;

/// How many results may wait behind a slow run, before no more are started.
constexpr std::uint64_t kMostAhead = 10'000;
constexpr std::size_t kMostInStreak = 256;

/// Holds SIGCHLD back, so that none is lost between looking at the children and sleeping.
class ChildSignal {
 public:
  ChildSignal() {
    // Were it ignored, as a caller may leave it, the kernel would drop the children's statuses.
    std::signal(SIGCHLD, SIG_DFL);
    sigemptyset(&set_);
    sigaddset(&set_, SIGCHLD);
    sigprocmask(SIG_BLOCK, &set_, &before_);
  }
  ~ChildSignal() { sigprocmask(SIG_SETMASK, &before_, nullptr); }

  void waitBriefly() const {
    const timespec tenth_of_a_second{0, 100'000'000};
    sigtimedwait(&set_, nullptr, &tenth_of_a_second);
  }

 private:
  sigset_t set_{};
  sigset_t before_{};
};

class Pool {
 public:
  Pool(Campaign& campaign, const Isolation& isolation)
      : campaign_(campaign), isolation_(isolation) {
    if (isolation.adopt) prctl(PR_SET_CHILD_SUBREAPER, 1);
  }

  void run() {
    while (delivered_ < campaign_.size() && !interrupted()) {
      start();
      if (!children_.empty()) signal_.waitBriefly();
      if (interrupted()) return;  // The same signal may have ended a node or a launcher.
      collect();
      while (ended_.contains(delivered_)) deliverFirst();
      campaign_.waiting(ended_);
    }
  }

  /// Gives up the runs that are under way, and delivers those that waited behind them.
  void stop() {
    children_.clear();
    if (isolation_.adopt) awaitOrphans();
    while (!ended_.empty()) deliverFirst();
  }

 private:
  // Not for long: a launcher may have left a daemon, as ssh's ControlPersist does.
  void awaitOrphans() const {
    const Clock::time_point limit = Clock::now() + std::chrono::seconds(5);
    for (pid_t ended = 0; ended >= 0 && Clock::now() < limit;) {
      ended = waitpid(-1, nullptr, WNOHANG);
      if (ended == 0) signal_.waitBriefly();
    }
  }

  struct Worker {
    Worker(const Campaign& campaign, std::vector<std::uint64_t> given, Duration time_limit)
        : runs(std::move(given)),
          child([&](std::size_t nth,
                    const harness::LineSink& sink) { return campaign.run(runs[nth], sink); },
                runs.size(), time_limit) {}

    std::vector<std::uint64_t> runs;
    std::size_t done = 0;
    Child child;
  };

  void start() {
    while (children_.size() < isolation_.jobs) {
      std::vector<std::uint64_t> runs = takeRuns();
      if (runs.empty()) return;
      children_.emplace_back(campaign_, std::move(runs), isolation_.time_limit);
    }
  }

  std::vector<std::uint64_t> takeRuns() {
    const std::uint64_t end = std::min(campaign_.size(), delivered_ + kMostAhead);
    const std::uint64_t left = left_out_.size() + end - std::min(next_, end);
    const std::size_t count = std::clamp<std::uint64_t>(left / isolation_.jobs, 1, streak_);
    std::vector<std::uint64_t> runs;
    while (runs.size() < count && !left_out_.empty()) {
      runs.push_back(left_out_.extract(left_out_.begin()).value());
    }
    for (; runs.size() < count && next_ < end; ++next_) {
      if (auto skipped = campaign_.skip(next_)) {
        ended_.emplace(next_, std::move(*skipped));
      } else {
        runs.push_back(next_);
      }
    }
    return runs;
  }

  void collect() {
    for (Worker& worker : children_) {
      for (Child::Outcome& outcome : worker.child.poll()) {
        const std::uint64_t index = worker.runs[worker.done++];
        if (outcome.amended) campaign_.judge(index, outcome.run);
        ended_.emplace(index, std::move(outcome.run));
      }
      if (!worker.child.ended()) continue;
      left_out_.insert(worker.runs.begin() + worker.done, worker.runs.end());
      if (isolation_.streaks) streak_ = std::min(2 * worker.done, kMostInStreak);
    }
    children_.remove_if([](const Worker& worker) { return worker.child.ended(); });
  }

  void deliverFirst() {
    auto first = ended_.extract(ended_.begin());
    ++delivered_;
    campaign_.finished(first.key(), std::move(first.mapped()));
    // AddressSanitizer holds freed memory back, and each child would copy it and search it for
    // leaks.
    if (__sanitizer_purge_allocator != nullptr && delivered_ % 16 == 0)
      __sanitizer_purge_allocator();
  }

  Campaign& campaign_;
  const Isolation& isolation_;
  ChildSignal signal_;
  std::list<Worker> children_;
  std::set<std::uint64_t> left_out_;
  std::size_t streak_ = 1;
  EarlyRuns ended_;
  std::uint64_t next_ = 0;
  std::uint64_t delivered_ = 0;
};

void runInProcess(Campaign& campaign) {
  for (std::uint64_t index = 0; index < campaign.size(); ++index) {
    std::optional<reports::Run> run = campaign.skip(index);
    if (!run) {
      const Clock::time_point start = Clock::now();
      run = campaign.run(index, nullptr);
      run->wall_seconds = std::chrono::duration<double>(Clock::now() - start).count();
    }
    campaign.finished(index, std::move(*run));
    campaign.waiting({});
  }
}

}  // namespace

void runCampaign(Campaign& campaign, const Isolation& isolation) {
  if (isolation.in_process) {
    runInProcess(campaign);
    return;
  }
  Pool pool(campaign, isolation);
  try {
    pool.run();
  } catch (const std::system_error&) {
    pool.stop();
    throw;
  }
  pool.stop();
}

}  // namespace moonquake::cli
