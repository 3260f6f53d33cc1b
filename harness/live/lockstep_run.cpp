#include "harness/live/lockstep_run.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <stdexcept>

#include "harness/lockstep/lockstep.h"
#include "harness/process/stack_traces.h"
#include "harness/scenario/shipped_library.h"
#include "harness/sim/named_random.h"

namespace moonquake::live {
namespace {

using reports::RunResult;
using reports::Verdict;

harness::RunOptions withUnobservedSinks(harness::RunOptions options) {
  for (harness::LineSink* sink : {&options.on_event, &options.on_log, &options.on_trace}) {
    if (!*sink) continue;
    *sink = [inner = std::move(*sink)](std::string_view line) {
      const lockstep::Unobserved unobserved;
      inner(line);
    };
  }
  return options;
}

void addOutcome(const harness::Scenario& scenario, const lockstep::Outcome& outcome,
                RunResult& run) {
  // So far it is the hash of the run's own events, such as each task's outcome.
  run.trace_hash = fmt::format("{:016x}", sim::namedRandom(outcome.hash, run.trace_hash).next());
  if (outcome.deadlocked) {
    // All else came of the scheduler's killing the nodes.
    run.violations = {{std::string(toString(harness::Promise::kCrash)),
                       "deadlock: no thread could ever run again"}};
    run.timeline.violation_times.resize(1);
    assignVerdict(scenario, run);
  }
  if (outcome.unsupported.empty()) return;
  // The call failed with ENOSYS, which may be the cause of any violation.
  run.reason = fmt::format("lockstep does not control {}", fmt::join(outcome.unsupported, ", "));
  if (!run.violations.empty())
    run.reason += fmt::format(", and the run then violated {}", run.violations.front().promise);
  run.reason += "; give --mode live";
  run.violations.clear();
  run.timeline.violation_times.clear();
  run.promises.clear();
  run.verdict = Verdict::kInconclusive;
}

}  // namespace

std::string_view liveOnlyOption(const LiveOptions& live) {
  if (!live.devices.empty()) return "--device";
  if (!live.launchers.empty()) return "--launcher";
  return live.netns ? "--netns" : "";
}

std::string whyNotInLockstep(const harness::Scenario& scenario, const LiveOptions& live) {
  if (const std::string_view option = liveOnlyOption(live); !option.empty())
    return fmt::format("{} needs --mode live", option);
  if (const std::string why = lockstep::whyUnavailable(); !why.empty())
    return why + "; give --mode live";
  if (std::ranges::any_of(scenario.flows, &harness::Flow::to_file))
    return "file segments need io_uring, which lockstep does not control; give --mode live";
  if (!live.soft_gpu && std::ranges::any_of(scenario.nodes, &harness::NodeSpec::on_gpu))
    return "lockstep does not control a real GPU; give --soft-gpu or --mode live";
  return reasonToSkip(scenario, live);
}

reports::RunResult runLockstep(const harness::Scenario& scenario, std::uint64_t seed,
                               const LiveOptions& live, const harness::RunOptions& options) {
  if (std::string why = whyNotInLockstep(scenario, live); !why.empty())
    return {.verdict = Verdict::kSkipped, .reason = std::move(why)};
  std::optional<lockstep::Session> session;
  try {
    session.emplace(
        lockstep::Options{.seed = seed,
                          .long_delays = scenario.long_delays,
                          .preload = harness::shippedLibraryPath("libmoonquake_lockstep.so"),
                          .trace_fd = options.trace_fd,
                          .print_stack = harness::printOwnStack,
                          .stop = live.stop});
  } catch (const std::runtime_error& error) {
    return {.verdict = Verdict::kSkipped,
            .reason = fmt::format("{}; give --mode live", error.what())};
  }
  RunResult run = runOnProcesses(harness::RunMode::kLockstep, scenario, seed, live,
                                 withUnobservedSinks(options));
  if (run.verdict != Verdict::kSkipped) addOutcome(scenario, session->outcome(), run);
  return run;
}

}  // namespace moonquake::live
