#include "harness/cli/campaign/child.h"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "engine/text/quantity.h"
#include "reports/results/json.h"

// Null unless LeakSanitizer is linked in.
extern "C" [[gnu::weak]] int __lsan_do_recoverable_leak_check();

// An abort, which is also how a hung child is ended, prints its stack. The sanitizers call these.
extern "C" const char* __asan_default_options() { return "handle_abort=1"; }
extern "C" const char* __tsan_default_options() { return "handle_abort=1"; }
extern "C" const char* __ubsan_default_options() { return "print_stacktrace=1"; }

namespace moonquake::cli {
namespace {

using harness::Promise;

constexpr std::size_t kFileCapacity = 16 << 20;
constexpr std::size_t kOutputKept = 64 << 10;
constexpr Duration kTimeToPrintStack = std::chrono::seconds(20);
constexpr int kLeakedStatus = 97;

std::string withoutMiddle(std::string output) {
  if (output.size() <= kOutputKept) return output;
  const std::size_t cut = output.size() - kOutputKept;
  return output.replace(kOutputKept / 2, cut, fmt::format("\n[{} bytes left out]\n", cut));
}

/// What follows "SUMMARY: " in a sanitizer's report, or nothing.
std::string_view sanitizerSummary(std::string_view output) {
  constexpr std::string_view kMark = "SUMMARY: ";
  const std::size_t mark = output.rfind(kMark);
  if (mark == std::string_view::npos) return {};
  output.remove_prefix(mark + kMark.size());
  return output.substr(0, output.find('\n'));
}

}  // namespace

Child::Child(const Work& work, Duration time_limit)
    : time_limit_(time_limit),
      output_(Descriptor::memory(kFileCapacity)),
      result_(Descriptor::memory(kFileCapacity)) {
  const pid_t parent = getpid();
  std::fflush(nullptr);
  pid_ = fork();
  if (pid_ < 0) throwErrno("cannot start a process");
  if (pid_ == 0) live(work, parent);
}

Child::~Child() {
  if (pid_ < 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Child::live(const Work& work, pid_t parent) noexcept {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  // A thousand failing seeds must not leave a thousand core files.
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  dup2(output_.get(), STDOUT_FILENO);
  dup2(output_.get(), STDERR_FILENO);

  if (!result_.write(toJson(work([this](std::string_view line) { events_.add(line); })))) {
    output_.write("the run's result is too large to hand back\n");
    _exit(1);
  }
  const bool leaked =
      __lsan_do_recoverable_leak_check != nullptr && __lsan_do_recoverable_leak_check() != 0;
  _exit(leaked ? kLeakedStatus : 0);
}

std::optional<Child::Outcome> Child::poll() {
  const auto now = std::chrono::steady_clock::now();
  age_ += std::min<Duration>(now - std::exchange(polled_, now), std::chrono::seconds(1));
  int status = 0;
  const pid_t ended = waitpid(pid_, &status, WNOHANG);
  if (ended < 0) throwErrno("cannot wait for a process");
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
  run.output = withoutMiddle(output_.written());
  run.wall_seconds = std::chrono::duration<double>(age_).count();
  if (returned && !leaked) return {std::move(run)};

  const std::string_view summary = hung_ ? "" : sanitizerSummary(run.output);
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
  if (WIFEXITED(status)) {
    return fmt::format("the process exited with status {} before the run had ended",
                       WEXITSTATUS(status));
  }
  const int signal = WTERMSIG(status);
  return fmt::format("the process died of signal {} ({}){}", signal, strsignal(signal),
                     signal == SIGKILL ? "; the machine may be out of memory" : "");
}

}  // namespace moonquake::cli
