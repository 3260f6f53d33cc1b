#include "harness/explore/generator.h"

#include <algorithm>
#include <array>

#include "engine/util/text/quantity.h"
#include "harness/explore/scenario_outline.h"
#include "harness/scenario/hardware.h"
#include "harness/sim/named_random.h"
#include "harness/workload/node_settings.h"
#include "harness/workload/promise_time_bounds.h"

namespace moonquake::explore {
namespace {

using namespace std::chrono_literals;

/// A healthy run never emits some events, and makes some calls only at start-up. This returns an
/// action that may cause the event or call that the planned fault needs, or "" if there is no need.
std::string_view triggeringActionFor(const PlannedFault& planned, Random& random) {
  using enum EventType;
  switch (planned.event.value_or(kTaskSubmitted)) {
    case kMessageRejected:
      return "stray_client";
    case kSessionClosed:
    case kTaskFailed:
    case kSessionOpened:
    case kSegmentOpened:
      return random.pickWord({"kill", "stop", "fence", "conn_reset"});
    case kConnectionClosed:
    case kFenceSent:
    case kFenceConfirmed:
    case kFailover:
    case kRailDown:
    case kRailUp:
      return random.pickWord({"wc_error", "qp_teardown", "port_down", "gid_change"});
    default:
      break;
  }
  const std::string_view name = planned.action->name;
  if (name == "install_fail") return "kill";
  if (name != "zero_qp" && name != "verbs_fail" && name != "stream_fail") return "";
  return random.pickWord({"kill", "qp_teardown", "device_fatal", "conn_reset"});
}

/// Returns the actions that make a call, or end a connection, while other threads are at work.
std::vector<const harness::ActionSpec*> racingActionsOf(const ScenarioSpace& space) {
  constexpr auto kRacing = std::to_array<std::string_view>(
      {"cancel", "free_batch", "reregister", "unregister", "fence", "stop", "kill", "conn_reset",
       "qp_teardown", "wc_error", "submit_fail", "device_fatal", "install_fail"});
  std::vector<const harness::ActionSpec*> actions = space.actions;
  std::erase_if(actions,
                [&](const auto* action) { return std::ranges::count(kRacing, action->name) == 0; });
  return actions;
}

void outlineSimulatedRun(Random& random, std::span<const PlannedFault> planned_faults,
                         ScenarioOutline& outline) {
  outline.one_path = random.percent(10);
  outline.duration =
      random.oneOf({2ms, 10ms, 30ms, 30ms, 100ms, 100ms, 300ms, 300ms, 1000ms, 3000ms});
  outline.hardware = random.percent(20) ? "ideal" : random.pick(harness::hardwareNames());
  // Real hardware needs a few milliseconds to connect its first rail.
  if (outline.hardware != "ideal" && outline.duration <= 10ms) outline.duration *= 5;
  if (outline.one_path) {
    outline.duration = 8s;
    outline.short_deadlines = random.percent(50);
  }
  if (!outline.one_path && random.percent(8)) {
    outline.peers_exit = random.percent(40);
    outline.idle_tail = kIdleTail + (outline.peers_exit ? harness::kRecoveryTime + 200ms : 0s);
  }
  if (!outline.one_path && random.percent(planned_faults.size() > 1 ? 55 : 20)) {
    const auto length = std::min(random.oneOf<Duration>({50us, 300us, 300us, 2ms, 2ms, 20ms}),
                                 outline.duration / 2);
    outline.burst = {outline.duration / 10 * random.between(1, 4), length};
    outline.burst->congested = random.percent(30);
  }
}

/// The simulator covers long outages far more cheaply, so these runs are short, and most have a
/// burst, in which threads meet.
void outlineLockstepRun(Random& random, ScenarioOutline& outline) {
  outline.duration = random.oneOf({10ms, 10ms, 20ms, 20ms, 30ms, 50ms, 100ms, 300ms});
  // Another engine's profile does not say what slow threads may do to it.
  outline.long_delays = outline.engine().uses_env && random.percent(85);
  if (outline.long_delays) outline.duration = random.oneOf({20ms, 30ms, 50ms, 50ms, 100ms});
  outline.hardware = random.percent(70) ? "ideal" : random.pick(harness::hardwareNames());
  // An engine that cannot be told about rails would only time out on them.
  if (outline.railOnly() && !outline.engine().takes_settings) outline.hardware = "roce";
  if (outline.hardware != "ideal" && outline.duration <= 20ms) outline.duration *= 3;
  if (outline.engine().has_resource_bounds && random.percent(2)) outline.idle_tail = kIdleTail;
  if (!random.percent(65)) return;
  const auto length =
      std::min(random.oneOf<Duration>({300us, 1ms, 1ms, 3ms, 5ms}) * (outline.long_delays ? 8 : 1),
               outline.duration / 2);
  outline.burst = {outline.duration / 10 * random.between(1, 4), length};
  outline.burst->congested = random.percent(10);
}

}  // namespace

std::vector<PlannedFault> plannedFaultsOf(std::uint64_t seed, const ScenarioSpace& space) {
  Random random = sim::namedRandom(seed, "aims");
  std::vector<PlannedFault> planned_faults;
  for (int left = space.lockstep ? random.oneOf({0, 1, 1, 1, 2, 2, 3, 4})
                                 : random.oneOf({1, 1, 2, 2, 3, 3, 4, 6});
       left > 0; --left) {
    PlannedFault planned{space.lockstep && random.percent(60) ? random.pick(racingActionsOf(space))
                                                              : random.pick(space.actions)};
    if (random.percent(space.lockstep ? 45 : 25)) {
      planned.event = EventType::kTaskSubmitted;
    } else if (random.percent(space.lockstep ? 30 : 50)) {
      planned.event = random.pick(space.events);
    }
    planned_faults.push_back(planned);
    const auto trigger = std::ranges::find(space.actions, triggeringActionFor(planned, random),
                                           &harness::ActionSpec::name);
    if (trigger != space.actions.end())
      planned_faults.push_back({*trigger, EventType::kTaskSubmitted});
  }
  return planned_faults;
}

YamlTree generateScenario(std::uint64_t seed, const ScenarioSpace& space) {
  Random random = sim::namedRandom(seed, "outline");
  const std::vector<PlannedFault> planned_faults = plannedFaultsOf(seed, space);
  ScenarioOutline outline{
      .space = space,
      .notifies = std::ranges::count(planned_faults, EventType::kNotificationSent,
                                     &PlannedFault::event) > 0};
  if (space.lockstep) {
    outlineLockstepRun(random, outline);
  } else {
    outlineSimulatedRun(random, planned_faults, outline);
  }
  put(outline.root, "version", "1");
  put(outline.root, "name", "explore");
  for (const YamlTree& key : space.keys.children) put(outline.root, key.key, key);
  const harness::EngineLimits& limits = space.engine.limits;
  if ((limits.deadline || limits.recovery) && random.percent(95))
    put(outline.root, "pauses", "false");
  if (outline.long_delays) put(outline.root, "long_delays", "true");
  put(outline.root, "seed", std::to_string(seed));
  put(outline.root, "duration", text::formatDuration(outline.duration + outline.idle_tail));
  generateCluster(sim::namedRandom(seed, "cluster"), planned_faults, outline);
  generateHardware(sim::namedRandom(seed, "hardware"), outline);
  generateFlows(sim::namedRandom(seed, "flows"), outline);
  generateFaults(sim::namedRandom(seed, "faults"), planned_faults, outline);
  return outline.root;
}

bool insideFaultModel(const harness::Scenario& scenario) {
  const auto corrupts_silently = [](const harness::Fault& fault) {
    return fault.action->name == "bit_flip" ||
           (fault.values.has("as") && fault.values.word("as") == "completed");
  };
  const bool silent_corruption = std::ranges::any_of(scenario.faults, corrupts_silently);
  for (harness::NodeIndex node = 0; node < scenario.nodes.size(); ++node) {
    const harness::NodeSettings settings(scenario, node);
    if (silent_corruption && !settings.checksums) return false;
    if (settings.transfer_timeout < kLatenciesToOpen * scenario.network.latency) return false;
  }
  return true;
}

}  // namespace moonquake::explore
