#include "harness/campaign/run_process.h"

#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <optional>
#include <utility>

#include "harness/process/child_exit.h"
#include "harness/process/file_io.h"
#include "reports/results/json.h"

namespace moonquake::campaign {

/// The layout keeps every read in bounds, whatever a crashing child leaves here.
struct TimelineTailBuffer::SharedBuffer {
  struct Line {
    std::uint8_t size;
    std::array<char, UINT8_MAX> text;
  };

  std::atomic<std::uint64_t> events_executed;
  std::uint64_t added;
  std::array<Line, 30> lines;
};

TimelineTailBuffer::TimelineTailBuffer()
    : shared_(static_cast<SharedBuffer*>(mmap(nullptr, sizeof(SharedBuffer), PROT_READ | PROT_WRITE,
                                              MAP_SHARED | MAP_ANONYMOUS, -1, 0))) {
  if (shared_ == MAP_FAILED) harness::throwErrno("cannot map shared memory");
}

TimelineTailBuffer::~TimelineTailBuffer() { munmap(shared_, sizeof(SharedBuffer)); }

void TimelineTailBuffer::add(std::string_view line) {
  SharedBuffer::Line& slot = shared_->lines[shared_->added % shared_->lines.size()];
  slot.size = line.copy(slot.text.data(), slot.text.size());
  ++shared_->added;
}

std::vector<std::string> TimelineTailBuffer::lines() const {
  std::vector<std::string> lines;
  const std::uint64_t kept = std::min<std::uint64_t>(shared_->added, shared_->lines.size());
  for (std::uint64_t i = shared_->added - kept; i < shared_->added; ++i) {
    const SharedBuffer::Line& slot = shared_->lines[i % shared_->lines.size()];
    lines.emplace_back(slot.text.data(), slot.size);
  }
  return lines;
}

std::atomic<std::uint64_t>& TimelineTailBuffer::eventsExecuted() {
  return shared_->events_executed;
}

namespace {

using harness::kLeakedStatus;
using harness::Promise;

constexpr std::size_t kFileCapacity = 16 << 20;
constexpr Duration kTimeToPrintStack = std::chrono::seconds(20);
/// A child stops taking runs after this long, since the cost of another fork is then negligible.
constexpr Duration kMaxReuseTime = std::chrono::milliseconds(200);

}  // namespace

RunProcess::RunProcess(const RunFunction& run_function, std::size_t runs, RunWatchdog watchdog)
    : watchdog_(watchdog),
      output_(harness::makeMemoryFile(kFileCapacity)),
      result_(harness::makeMemoryFile(kFileCapacity)),
      child_(ChildProcess::fork(
          [&] { return childMain(run_function, harness::checksForLeaks() ? 1 : runs); },
          {.output = output_.fd()})) {}

int RunProcess::childMain(const RunFunction& run_function, std::size_t runs) {
  for (std::size_t nth = 0;; ++nth) {
    const auto start = std::chrono::steady_clock::now();
    reports::RunResult run =
        run_function(nth, {.on_event = [this](std::string_view line) { events_.add(line); },
                           .events_executed = &events_.eventsExecuted()});
    run.wall_seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    const bool clean = run.violations.empty() && harness::readWritten(output_).empty();
    if (nth > 0 && !clean) return 0;
    const bool continues = clean && nth + 1 < runs && timer_.elapsed() < kMaxReuseTime;
    if (!harness::writeAll(result_, toJson(run) + (continues ? "\n" : ""))) {
      harness::writeAll(output_, "the run's result is too large to return\n");
      return 1;
    }
    if (!continues) return harness::reportHeapLeaks() ? kLeakedStatus : 0;
  }
}

std::vector<RunProcess::Outcome> RunProcess::poll() {
  const Duration elapsed = timer_.elapsed();
  const std::optional<int> status = child_.poll();
  std::vector<Outcome> outcomes = readResults();
  if (!status && aborted_at_) {
    if (elapsed > *aborted_at_ + kTimeToPrintStack) child_.signal(SIGKILL);
  } else if (!status) {
    watchdog_.update(child_.pid(), elapsed, events_.eventsExecuted());
    if (watchdog_.expired()) {
      aborted_at_ = elapsed;
      child_.signal(SIGABRT);
    }
  } else if (bytes_read_ == 0) {
    outcomes.push_back(firstRunOutcome(*status, elapsed));
  } else if (const std::string last = harness::readWritten(result_, bytes_read_);
             status == 0 && !last.empty()) {
    outcomes.push_back({reports::parseRun(last)});
  }
  return outcomes;
}

std::vector<RunProcess::Outcome> RunProcess::readResults() {
  std::vector<Outcome> outcomes;
  const std::string text = harness::readWritten(result_, bytes_read_);
  for (std::string_view rest = text; rest.find('\n') != std::string_view::npos;) {
    const std::string_view line = rest.substr(0, rest.find('\n') + 1);
    outcomes.push_back({reports::parseRun(line)});
    rest.remove_prefix(line.size());
    bytes_read_ += line.size();
  }
  return outcomes;
}

RunProcess::Outcome RunProcess::firstRunOutcome(int status, Duration elapsed) const {
  const std::string result = harness::readWritten(result_);
  const bool leaked = WIFEXITED(status) && WEXITSTATUS(status) == kLeakedStatus;
  const bool returned = (status == 0 || leaked) && !result.empty();

  reports::RunResult run = returned ? reports::parseRun(result) : reports::RunResult();
  const std::string output = harness::readWritten(output_);
  run.output = harness::truncateMiddle(run.output + output);
  run.wall_seconds = std::chrono::duration<double>(elapsed).count();
  if (returned && !leaked) return {std::move(run)};

  if (run.events.empty()) run.events = events_.lines();
  if (aborted_at_ && !returned && !watchdog_.stuck()) {
    run.verdict = reports::Verdict::kInconclusive;
    run.reason = watchdog_.reason();
    return {std::move(run)};
  }
  std::string cause(harness::sanitizerSummary(output));
  if (aborted_at_ && !returned) {
    cause = watchdog_.reason();
  } else if (cause.empty()) {
    cause = harness::describeExit(status);
  }
  run.violations.push_back(
      {std::string(toString(returned ? Promise::kLeak : Promise::kCrash)), std::move(cause)});
  return {std::move(run), true};
}

}  // namespace moonquake::campaign
