#include "harness/live/lockstep_run.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "harness/lockstep/lockstep.h"
#include "harness/process/stack_traces.h"

namespace moonquake::live {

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
    return {.verdict = reports::Verdict::kSkipped, .reason = std::move(why)};
  const auto bin = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  const char* trace = std::getenv("LOCKSTEP_TRACE");
  const lockstep::Session session(
      {.seed = seed,
       .preload = bin / "../lib/moonquake/libmoonquake_lockstep.so",
       .trace_fd = trace ? open(trace, O_WRONLY | O_CREAT | O_TRUNC, 0644) : -1,
       .print_stack = harness::printOwnStack});
  reports::RunResult run = runLive(scenario, seed, live, options);
  const lockstep::Outcome outcome = session.outcome();
  run.trace_hash = fmt::format("{:016x}", outcome.hash);
  if (!outcome.unsupported.empty()) {
    run.reason = fmt::format("lockstep does not control {}", fmt::join(outcome.unsupported, ", "));
    if (run.verdict == reports::Verdict::kPass) run.verdict = reports::Verdict::kInconclusive;
  }
  return run;
}

}  // namespace moonquake::live
