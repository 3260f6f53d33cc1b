#include "harness/campaign/run_process.h"

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "engine/util/text/quantity.h"
#include "harness/process/child_exit.h"
#include "reports/results/json.h"

namespace moonquake::cli {
namespace {

using harness::kLeakedStatus;
using harness::Promise;

constexpr std::size_t kFileCapacity = 16 << 20;
constexpr Duration kTimeToPrintStack = std::chrono::seconds(20);
/// After this, what another fork costs no longer matters.
constexpr Duration kLongestStreak = std::chrono::milliseconds(200);

}  // namespace

Child::Child(const Work& work, std::size_t runs, Duration time_limit)
    : time_limit_(time_limit),
      output_(harness::Descriptor::memory(kFileCapacity)),
      result_(harness::Descriptor::memory(kFileCapacity)),
      pid_(harness::forkChild(output_, SIGKILL)) {
  if (pid_ == 0) live(work, harness::checksForLeaks() ? 1 : runs);
}

Child::~Child() {
  if (pid_ < 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Child::live(const Work& work, std::size_t runs) noexcept {
  using Clock = std::chrono::steady_clock;
  for (std::size_t nth = 0;; ++nth) {
    const Clock::time_point start = Clock::now();
    reports::Run run = work(nth, [this](std::string_view line) { events_.add(line); });
    run.wall_seconds = std::chrono::duration<double>(Clock::now() - start).count();
    const bool quiet = run.violations.empty() && output_.written().empty();
    if (nth > 0 && !quiet) _exit(0);
    const bool goes_on = quiet && nth + 1 < runs && Clock::now() - polled_ < kLongestStreak;
    if (!result_.write(toJson(run) + (goes_on ? "\n" : ""))) {
      output_.write("the run's result is too large to hand back\n");
      _exit(1);
    }
    if (!goes_on) _exit(harness::heapLeaks() ? kLeakedStatus : 0);
  }
}

std::vector<Child::Outcome> Child::poll() {
  const auto now = std::chrono::steady_clock::now();
  age_ += std::min<Duration>(now - std::exchange(polled_, now), std::chrono::seconds(1));
  int status = 0;
  const pid_t ended = waitpid(pid_, &status, WNOHANG);
  if (ended < 0) harness::throwErrno("cannot wait for a process");
  if (ended > 0) pid_ = -1;
  std::vector<Outcome> outcomes = handedBack();
  if (ended == 0) {
    if (age_ > time_limit_ + kTimeToPrintStack) kill(pid_, SIGKILL);
    if (age_ > time_limit_ && !std::exchange(hung_, true)) kill(pid_, SIGABRT);
  } else if (taken_ == 0) {
    outcomes.push_back(soleOutcome(status));
  } else if (const std::string last = result_.written(taken_); status == 0 && !last.empty()) {
    outcomes.push_back({reports::parseRun(last)});
  }
  return outcomes;
}

std::vector<Child::Outcome> Child::handedBack() {
  std::vector<Outcome> outcomes;
  const std::string text = result_.written(taken_);
  for (std::string_view rest = text; rest.find('\n') != std::string_view::npos;) {
    const std::string_view line = rest.substr(0, rest.find('\n') + 1);
    outcomes.push_back({reports::parseRun(line)});
    rest.remove_prefix(line.size());
    taken_ += line.size();
  }
  return outcomes;
}

Child::Outcome Child::soleOutcome(int status) const {
  const std::string result = result_.written();
  const bool leaked = WIFEXITED(status) && WEXITSTATUS(status) == kLeakedStatus;
  const bool returned = (status == 0 || leaked) && !result.empty();

  reports::Run run = returned ? reports::parseRun(result) : reports::Run();
  const std::string output = output_.written();
  run.output = harness::withoutMiddle(run.output + output);
  run.wall_seconds = std::chrono::duration<double>(age_).count();
  if (returned && !leaked) return {std::move(run)};

  const std::string_view summary = hung_ ? "" : harness::sanitizerSummary(output);
  run.violations.push_back({std::string(toString(returned ? Promise::kLeak : Promise::kCrash)),
                            summary.empty() ? causeOfDeath(status) : std::string(summary)});
  if (run.events.empty()) run.events = events_.lines();
  return {std::move(run), true};
}

std::string Child::causeOfDeath(int status) const {
  if (hung_) {
    return fmt::format("no end after {} of wall time; if the run is only slow, raise --timeout",
                       text::formatDuration(time_limit_));
  }
  return harness::causeOfDeath(status);
}

}  // namespace moonquake::cli
