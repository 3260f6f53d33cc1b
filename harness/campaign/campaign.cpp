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

namespace moonquake::campaign {
namespace {

using Clock = std::chrono::steady_clock;

/// No more runs are started while this many results are waiting behind a slow run.
constexpr std::uint64_t kMaxRunsAhead = 10'000;
constexpr std::size_t kMaxRunsPerChild = 256;

/// Blocks SIGCHLD, so that no signal is lost between polling the children and going to sleep.
class SigchldWaiter {
 public:
  SigchldWaiter() {
    sigemptyset(&set_);
    sigaddset(&set_, SIGCHLD);
    sigprocmask(SIG_BLOCK, &set_, &before_);
  }
  ~SigchldWaiter() { sigprocmask(SIG_SETMASK, &before_, nullptr); }

  void waitBriefly() const {
    const timespec tenth_of_a_second{0, 100'000'000};
    sigtimedwait(&set_, nullptr, &tenth_of_a_second);
  }

 private:
  sigset_t set_{};
  sigset_t before_{};
};

/// Keeps up to `jobs` child processes busy with a campaign's runs, and delivers the results in
/// order.
class ChildPool {
 public:
  ChildPool(Campaign& campaign, const IsolationOptions& isolation)
      : campaign_(campaign), isolation_(isolation) {
    if (isolation.wait_for_orphans) prctl(PR_SET_CHILD_SUBREAPER, 1);
  }

  void run() {
    while (delivered_ < campaign_.size() && !interrupted()) {
      start();
      if (!children_.empty()) signal_.waitBriefly();
      if (interrupted()) return;  // The same signal may have killed a node or a launcher.
      collect();
      while (ended_.contains(delivered_)) deliverFirst();
      campaign_.onPoll(ended_);
    }
  }

  /// Abandons the runs in progress, and delivers the results that were waiting behind them.
  void stop() {
    children_.clear();
    if (isolation_.wait_for_orphans) awaitOrphans();
    while (!ended_.empty()) deliverFirst();
  }

 private:
  // The wait is bounded, since a launcher may have left a daemon behind, as ssh's ControlPersist
  // does.
  void awaitOrphans() const {
    const Clock::time_point limit = Clock::now() + std::chrono::seconds(5);
    for (pid_t ended = 0; ended >= 0 && Clock::now() < limit;) {
      ended = waitpid(-1, nullptr, WNOHANG);
      if (ended == 0) signal_.waitBriefly();
    }
  }

  /// A child process and the indices of the runs assigned to it.
  struct Worker {
    Worker(const Campaign& campaign, std::vector<std::uint64_t> indices,
           const IsolationOptions& isolation)
        : runs(std::move(indices)),
          child([&](std::size_t nth,
                    const harness::RunOptions& watch) { return campaign.run(runs[nth], watch); },
                runs.size(),
                {isolation.time_limit, isolation.memory_limit, campaign.modeOf(runs.front())}) {}

    std::vector<std::uint64_t> runs;
    std::size_t done = 0;
    RunProcess child;
  };

  void start() {
    while (children_.size() < isolation_.jobs) {
      std::vector<std::uint64_t> runs = takeRuns();
      if (runs.empty()) return;
      children_.emplace_back(campaign_, std::move(runs), isolation_);
    }
  }

  std::vector<std::uint64_t> takeRuns() {
    const std::uint64_t end = std::min(campaign_.size(), delivered_ + kMaxRunsAhead);
    const std::uint64_t left = requeued_.size() + end - std::min(next_, end);
    const std::size_t count = std::clamp<std::uint64_t>(left / isolation_.jobs, 1, runs_per_child_);
    std::vector<std::uint64_t> runs;
    while (runs.size() < count && !requeued_.empty()) {
      runs.push_back(requeued_.extract(requeued_.begin()).value());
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
      for (RunProcess::Outcome& outcome : worker.child.poll()) {
        const std::uint64_t index = worker.runs[worker.done++];
        if (outcome.needs_new_verdict) campaign_.updateVerdict(index, outcome.run);
        ended_.emplace(index, std::move(outcome.run));
      }
      if (!worker.child.ended()) continue;
      requeued_.insert(worker.runs.begin() + worker.done, worker.runs.end());
      if (isolation_.reuse_children) runs_per_child_ = std::min(2 * worker.done, kMaxRunsPerChild);
    }
    children_.remove_if([](const Worker& worker) { return worker.child.ended(); });
  }

  void deliverFirst() {
    auto first = ended_.extract(ended_.begin());
    ++delivered_;
    campaign_.onFinished(first.key(), std::move(first.mapped()));
    // AddressSanitizer quarantines freed memory, which each child would copy and scan for leaks.
    if (__sanitizer_purge_allocator != nullptr && delivered_ % 16 == 0)
      __sanitizer_purge_allocator();
  }

  Campaign& campaign_;
  const IsolationOptions& isolation_;
  SigchldWaiter signal_;
  std::list<Worker> children_;
  std::set<std::uint64_t> requeued_;
  std::size_t runs_per_child_ = 1;
  OutOfOrderRuns ended_;
  std::uint64_t next_ = 0;
  std::uint64_t delivered_ = 0;
};

void runInProcess(Campaign& campaign) {
  for (std::uint64_t index = 0; index < campaign.size(); ++index) {
    std::optional<reports::RunResult> run = campaign.skip(index);
    if (!run) {
      const Clock::time_point start = Clock::now();
      run = campaign.run(index, {});
      run->wall_seconds = std::chrono::duration<double>(Clock::now() - start).count();
    }
    campaign.onFinished(index, std::move(*run));
    campaign.onPoll({});
  }
}

}  // namespace

void runCampaign(Campaign& campaign, const IsolationOptions& isolation) {
  if (isolation.in_process) {
    runInProcess(campaign);
    return;
  }
  ChildPool pool(campaign, isolation);
  try {
    pool.run();
  } catch (const std::system_error&) {
    pool.stop();
    throw;
  }
  pool.stop();
}

}  // namespace moonquake::campaign
