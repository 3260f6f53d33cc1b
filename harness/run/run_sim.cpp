#include "harness/run/run.h"
#include "harness/run/run_scenario.h"
#include "harness/run/sim_cluster.h"

namespace moonquake::harness {

using namespace std::chrono_literals;

std::string whyNotInSim(const Scenario& scenario) {
  if (hasLibrary(scenario)) return "the simulator cannot run a library; give --mode live";
  const std::string why = whyOnlyOnOneHost(scenario);
  return why.empty() ? why : why + ", which the simulator lacks; give --mode live";
}

Venue simulatedVenue(const Scenario& scenario, Memory& memory) {
  // With a store, the target must publish its name and the source look it up before they meet.
  const int latencies = scenario.store ? 48 : 16;
  return {
      .mode = Mode::kSim,
      .start_up = 1ms + latencies * scenario.network.latency,
      .memory = memory,
      .make_stage = [](const Stage::Parts& parts) { return std::make_unique<SimCluster>(parts); }};
}

reports::Run runSim(const Scenario& scenario, std::uint64_t seed, const RunOptions& options) {
  if (std::string reason = whyNotInSim(scenario); !reason.empty()) {
    return {.verdict = reports::Verdict::kSkipped, .reason = std::move(reason)};
  }
  Memory memory;
  return conduct(scenario, seed, options, simulatedVenue(scenario, memory));
}

}  // namespace moonquake::harness
