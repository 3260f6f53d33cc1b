#include "harness/explore/generator.h"

#include <algorithm>

#include "engine/util/text/quantity.h"
#include "harness/explore/scenario_outline.h"
#include "harness/workload/node_settings.h"
#include "harness/workload/promise_time_bounds.h"

namespace moonquake::explore {
namespace {

/// A healthy run never emits some events, and makes some calls only at its start. This gives an
/// action that may bring about what the aim waits for, or nothing.
std::string_view provocationFor(const Aim& aim, Dice& dice) {
  using enum EventType;
  switch (aim.event.value_or(kTaskSubmitted)) {
    case kMessageRejected:
      return "stray_client";
    case kSessionClosed:
    case kTaskFailed:
    case kSessionOpened:
    case kSegmentOpened:
      return dice.word({"kill", "stop", "fence", "conn_reset"});
    case kConnectionClosed:
    case kFenceSent:
    case kFenceConfirmed:
    case kFailover:
    case kRailDown:
    case kRailUp:
      return dice.word({"wc_error", "qp_teardown", "port_down", "gid_change"});
    default:
      break;
  }
  const std::string_view name = aim.action->name;
  if (name == "install_fail") return "kill";
  if (name != "zero_qp" && name != "verbs_fail" && name != "stream_fail") return "";
  return dice.word({"kill", "qp_teardown", "device_fatal", "conn_reset"});
}

}  // namespace

std::vector<Aim> aimsOf(std::uint64_t seed) {
  Dice dice(seed, "aims");
  const std::vector<const harness::ActionSpec*> actions = harness::actionSpecs();
  std::vector<Aim> aims;
  for (int left = dice.oneOf({1, 1, 2, 2, 3, 3, 4, 6}); left > 0; --left) {
    Aim aim{dice.among(actions)};
    if (dice.percent(25)) {
      aim.event = EventType::kTaskSubmitted;
    } else if (dice.percent(50)) {
      aim.event = dice.among(eventTypes());
    }
    aims.push_back(aim);
    const auto provoker =
        std::ranges::find(actions, provocationFor(aim, dice), &harness::ActionSpec::name);
    if (provoker != actions.end()) aims.push_back({*provoker, EventType::kTaskSubmitted});
  }
  return aims;
}

Draft drawScenario(std::uint64_t seed) {
  using namespace std::chrono_literals;
  Dice dice(seed, "outline");
  const std::vector<Aim> aims = aimsOf(seed);
  Sketch sketch{
      .one_path = dice.percent(6),
      .notifies = std::ranges::count(aims, EventType::kNotificationSent, &Aim::event) > 0};
  sketch.duration = dice.oneOf({2ms, 10ms, 30ms, 30ms, 100ms, 100ms, 300ms, 300ms, 1000ms, 3000ms});
  if (sketch.one_path) sketch.duration = 8s;
  if (!sketch.one_path && dice.percent(8)) {
    sketch.deserted = dice.percent(40);
    sketch.aftermath = kLongSilence + (sketch.deserted ? harness::kRecoveryTime + 200ms : 0s);
  }
  if (!sketch.one_path && dice.percent(aims.size() > 1 ? 55 : 20)) {
    const auto length =
        std::min(dice.oneOf<Duration>({50us, 300us, 300us, 2ms, 2ms, 20ms}), sketch.duration / 2);
    sketch.storm = {sketch.duration / 10 * dice.between(1, 4), length};
    sketch.storm->crowded = dice.percent(30);
  }
  put(sketch.root, "version", "1");
  put(sketch.root, "name", "explore");
  put(sketch.root, "seed", std::to_string(seed));
  put(sketch.root, "duration", text::formatDuration(sketch.duration + sketch.aftermath));
  drawCluster(Dice(seed, "cluster"), aims, sketch);
  drawFlows(Dice(seed, "flows"), sketch);
  drawFaults(Dice(seed, "faults"), aims, sketch);
  return sketch.root;
}

bool insideFaultModel(const harness::Scenario& scenario) {
  const auto deceives = [](const harness::Fault& fault) {
    return fault.action->name == "bit_flip" ||
           (fault.values.has("as") && fault.values.word("as") == "completed");
  };
  const bool deceived = std::ranges::any_of(scenario.faults, deceives);
  for (harness::NodeIndex node = 0; node < scenario.nodes.size(); ++node) {
    const harness::Tuning tuning(scenario, node);
    if (deceived && !tuning.checksums) return false;
    if (tuning.transfer_timeout < kLatenciesToOpen * scenario.network.latency) return false;
  }
  return true;
}

}  // namespace moonquake::explore
