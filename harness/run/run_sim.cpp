#include <algorithm>

#include "harness/run/run.h"
#include "harness/run/run_scenario.h"
#include "harness/run/sim_cluster.h"

namespace moonquake::harness {

using namespace std::chrono_literals;

std::string whyNotInSim(const Scenario& scenario) {
  for (const NodeSpec& node : scenario.nodes) {
    if (std::ranges::count(node.capabilities.modes, RunMode::kSim) > 0) continue;
    return "the simulator cannot run " + node.capabilities.description +
           "; give --mode live or --mode lockstep";
  }
  const std::string why = whyOnlyOnOneHost(scenario);
  return why.empty() ? why : why + ", which the simulator lacks; give --mode live";
}

RunBackend simulatedBackend(const Scenario& scenario, SlotMemory& memory) {
  // With a store, the target must publish its name and the source must look it up before they
  // connect.
  const int latencies = scenario.store ? 48 : 16;
  return {.mode = RunMode::kSim,
          .start_up_time = 1ms + latencies * scenario.network.latency,
          .memory = memory,
          .make_cluster = [](const ClusterBase::Context& context) {
            return std::make_unique<SimCluster>(context);
          }};
}

reports::RunResult runSim(const Scenario& scenario, std::uint64_t seed, const RunOptions& options) {
  if (std::string reason = whyNotInSim(scenario); !reason.empty()) {
    return {.verdict = reports::Verdict::kSkipped, .reason = std::move(reason)};
  }
  SlotMemory memory;
  return runScenario(scenario, seed, options, simulatedBackend(scenario, memory));
}

}  // namespace moonquake::harness
