#include "harness/cli/campaign/child.h"

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "engine/text/quantity.h"
#include "harness/process/death.h"
#include "reports/results/json.h"

namespace moonquake::cli {
namespace {

using harness::kLeakedStatus;
using harness::Promise;

constexpr std::size_t kFileCapacity = 16 << 20;
constexpr Duration kTimeToPrintStack = std::chrono::seconds(20);

}  // namespace

Child::Child(const Work& work, Duration time_limit)
    : time_limit_(time_limit),
      output_(harness::Descriptor::memory(kFileCapacity)),
      result_(harness::Descriptor::memory(kFileCapacity)),
      pid_(harness::forkChild(output_, SIGKILL)) {
  if (pid_ == 0) live(work);
}

Child::~Child() {
  if (pid_ < 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Child::live(const Work& work) noexcept {
  if (!result_.write(toJson(work([this](std::string_view line) { events_.add(line); })))) {
    output_.write("the run's result is too large to hand back\n");
    _exit(1);
  }
  _exit(harness::heapLeaks() ? kLeakedStatus : 0);
}

std::optional<Child::Outcome> Child::poll() {
  const auto now = std::chrono::steady_clock::now();
  age_ += std::min<Duration>(now - std::exchange(polled_, now), std::chrono::seconds(1));
  int status = 0;
  const pid_t ended = waitpid(pid_, &status, WNOHANG);
  if (ended < 0) harness::throwErrno("cannot wait for a process");
  if (ended > 0) {
    pid_ = -1;
    return outcome(status);
  }
  if (age_ > time_limit_ + kTimeToPrintStack) kill(pid_, SIGKILL);
  if (age_ > time_limit_ && !std::exchange(hung_, true)) kill(pid_, SIGABRT);
  return std::nullopt;
}

Child::Outcome Child::outcome(int status) const {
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
