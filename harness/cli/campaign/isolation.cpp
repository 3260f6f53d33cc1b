#include "harness/cli/campaign/isolation.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <system_error>

#include "harness/cli/campaign/child.h"
#include "harness/cli/campaign/interruption.h"

extern "C" [[gnu::weak]] void __sanitizer_purge_allocator();

namespace moonquake::cli {
namespace {

using Clock = std::chrono::steady_clock;

/// How many results may wait behind a slow run, before no more are started.
constexpr std::uint64_t kMostAhead = 10'000;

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

  void start() {
    const std::uint64_t end = std::min(campaign_.size(), delivered_ + kMostAhead);
    for (; next_ < end && children_.size() < isolation_.jobs; ++next_) {
      if (auto skipped = campaign_.skip(next_)) {
        ended_.emplace(next_, std::move(*skipped));
        continue;
      }
      const auto work = [this](const harness::LineSink& sink) {
        return campaign_.run(next_, sink);
      };
      children_.try_emplace(next_, work, isolation_.time_limit);
    }
  }

  void collect() {
    for (auto child = children_.begin(); child != children_.end();) {
      auto outcome = child->second.poll();
      if (!outcome) {
        ++child;
        continue;
      }
      if (outcome->amended) campaign_.judge(child->first, outcome->run);
      ended_.emplace(child->first, std::move(outcome->run));
      child = children_.erase(child);
    }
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
  std::map<std::uint64_t, Child> children_;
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
