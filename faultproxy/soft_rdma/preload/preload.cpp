// The start-up and exit hooks of the preloaded library. It does nothing in a process until that
// process asks for a device.
#include <fmt/core.h>
#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <exception>
#include <memory>
#include <optional>
#include <utility>

#include "faultproxy/soft_rdma/ibverbs_shim/path_calls.h"
#include "faultproxy/soft_rdma/ibverbs_shim/shim_runtime.h"
#include "faultproxy/soft_rdma/preload/idle_timer.h"
#include "faultproxy/soft_rdma/preload/process_nics.h"
#include "faultproxy/soft_rdma/preload/supervisor_connection.h"

namespace moonquake::preload {
namespace {

/// How long exit waits for ACKs that a fault delays. A real NIC would have sent them before the
/// process ended.
constexpr auto kExitDrainTimeout = std::chrono::seconds(2);

/// All that the library owns in one process. It is never destroyed, since other libraries may make
/// verbs calls from their own destructors.
struct PreloadState {
  /// The state from before a fork, kept reachable for leak checkers.
  PreloadState* parent_state = nullptr;
  pid_t pid = getpid();
  SupervisorConnection supervisor;
  std::optional<ProcessNics> nics;
  std::optional<IbverbsShim> ibverbs_shim;
};

std::atomic<PreloadState*> latest_state = nullptr;

PreloadState* stateOfThisProcess() {
  PreloadState* state = latest_state;
  return state != nullptr && state->pid == getpid() ? state : nullptr;
}

IbverbsShimOptions optionsFor(PreloadState& state, std::shared_ptr<Verbs> verbs) {
  SupervisorConnection& supervisor = state.supervisor;
  return {.verbs = std::move(verbs),
          .on_unsupported =
              [&](const std::string& what) { supervisor.reportNotice("not supported: " + what); },
          .on_misuse = [&](const std::string& what) { supervisor.reportMisuse(what); },
          .on_count = [&](VerbsObjectKind kind,
                          int change) { supervisor.reportObjectCount(kind, change); },
          .on_event_wait =
              [&] {
                if (gettid() == getpid()) supervisor.pauseAt(TriggerPoint::kAwaitingEvent);
              },
          .extra_verbs = state.nics->extra_verbs,
          .sysfs_verbs = state.nics->sysfs_verbs,
          .cm_network = state.nics->cm_network,
          .env = deviceEnv()};
}

void startShim() {
  auto* state = new PreloadState{latest_state};
  try {
    state->nics.emplace(state->supervisor);
    std::shared_ptr<Verbs> verbs = state->supervisor.attach(*state->nics);
    latest_state = state;  // Other threads can use it as soon as the shim exists.
    state->ibverbs_shim.emplace(optionsFor(*state, std::move(verbs)));
  } catch (const std::exception& error) {
    // Continuing would run the program on the machine's real devices, with no faults.
    state->supervisor.reportNotice(
        fmt::format("cannot make the software device: {}", error.what()));
    _exit(2);
  }
}

[[gnu::constructor(101)]] void onLoad() {
  IbverbsShim::startOnDemand(startShim);
  pthread_atfork(nullptr, nullptr, [] {
    if (PreloadState* parent_state = latest_state) parent_state->supervisor.disconnect();
  });
}

[[gnu::destructor]] void onExit() {
  PreloadState* state = stateOfThisProcess();
  if (state == nullptr || !state->nics->fabric) return;
  state->nics->fabric->drain(kExitDrainTimeout);
  state->supervisor.reportHits();
}

}  // namespace
}  // namespace moonquake::preload

const char* moonquake::shim::inheritedSysfsTree() { return std::getenv(preload::kSysfsEnvVar); }
