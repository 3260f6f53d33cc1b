#include "harness/live/library_load_check.h"

#include <fmt/core.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>

#include "engine/util/text/quantity.h"
#include "engine/util/text/strings.h"
#include "harness/live/library/library_loader.h"
#include "harness/live/live_run.h"
#include "harness/live/wait_timer.h"
#include "harness/process/child_exit.h"

namespace moonquake::live {
namespace {

std::string whyItDoesNotLoad(const std::string& path, bool notifies) {
  constexpr std::size_t kCapacity = 1 << 20;
  const auto output = harness::Descriptor::memory(kCapacity);
  const auto verdict = harness::Descriptor::memory(kCapacity);
  const pid_t child = harness::forkChild(output, SIGKILL);
  if (child == 0) {
    // Its constructors run now, with no network where that can be arranged.
    if (unshare(CLONE_NEWNET) != 0) unshare(CLONE_NEWUSER | CLONE_NEWNET);
    Classic classic;
    verdict.write(loadLibrary(path, notifies, {}, classic).message() + "\n");
    _exit(0);
  }

  int status = 0;
  const Duration patience = LiveOptions().patience;
  for (Patience waiting; waitpid(child, &status, WNOHANG) == 0; usleep(1000)) {
    if (waiting.spent() < patience) continue;
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    return fmt::format("{} was still loading after {}", path, text::formatDuration(patience));
  }
  const std::string words = verdict.written();
  if (!words.empty()) return std::string(text::trim(words));
  return std::string(text::trim(fmt::format("{} cannot be loaded: {}\n{}", path,
                                            harness::causeOfDeath(status), output.written())));
}

}  // namespace

std::string whyLibrariesDoNotLoad(std::span<const harness::Scenario> scenarios) {
  std::map<std::string, bool> notifying;
  for (const harness::Scenario& scenario : scenarios) {
    for (const std::string& library : librariesOf(scenario)) {
      notifying[library] |= std::ranges::any_of(scenario.flows, &harness::Flow::notify);
    }
  }
  // Were it ignored, as a caller may leave it, there would be no status to wait for.
  if (!notifying.empty()) std::signal(SIGCHLD, SIG_DFL);
  for (const auto& [library, notifies] : notifying) {
    if (std::string why = whyItDoesNotLoad(library, notifies); !why.empty()) return why;
  }
  return "";
}

}  // namespace moonquake::live
