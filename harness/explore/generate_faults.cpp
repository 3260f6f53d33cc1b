// Generates a scenario's faults. An action's own keys are generated from its declaration, so a new
// action needs no code here.
#include <fmt/core.h>

#include <algorithm>

#include "engine/util/text/quantity.h"
#include "harness/explore/scenario_outline.h"
#include "harness/scenario/load.h"
#include "harness/workload/promise_time_bounds.h"

namespace moonquake::explore {
namespace {

using namespace std::chrono_literals;
using harness::ActionKind;
using harness::ActionSpec;
using harness::ValueType;
using text::formatDuration;

constexpr int kMaxTriesPerFault = 8;

void generateScope(Random& random, const PlannedFault& planned, const ScenarioOutline& outline,
                   YamlTree& fault) {
  const ActionSpec& action = *planned.action;
  const std::size_t node = random.pick(outline.nodes_in_flows);
  const std::size_t peer = random.pick(outline.nodes_in_flows);
  const bool named = random.percent(planned.event ? 25 : 55);
  if (named || random.percent(50))
    put(fault, "node", named ? ScenarioOutline::nameOf(node) : "any");
  const int nics = named ? outline.nics[node] : std::ranges::min(outline.nics);
  if (action.scope.nic && nics > 0 && random.percent(40)) {
    put(fault, "nic", std::to_string(random.below(nics)));
  }
  const bool narrows = !outline.space.lockstep || (named && peer != node);
  if (action.scope.peer && narrows && random.percent(10))
    put(fault, "peer", ScenarioOutline::nameOf(peer));
  if (action.scope.peer_nic && outline.nics[peer] > 0 && random.percent(15)) {
    put(fault, "peer_nic", std::to_string(random.below(outline.nics[peer])));
  }
  if (action.scope.store && outline.store && random.percent(30)) {
    put(fault, random.pickWord({"node", "peer", "peer"}), "store");
  }
  if (action.scope.one_way && random.percent(35)) put(fault, "one_way", "true");
  if (action.scope.transport && random.percent(30)) {
    put(fault, "transport", random.pickWord({"rdma", "tcp"}));
  }
}

void generateActionKeys(Random& random, const ActionSpec& action, const ScenarioOutline& outline,
                        YamlTree& fault) {
  for (const harness::KeySpec& key : action.keys) {
    if (!key.required && random.percent(40)) continue;
    if (key.type == ValueType::kFlag) put(fault, key.name, "true");
    if (key.type == ValueType::kWord) put(fault, key.name, random.pick(key.words));
    if (key.type == ValueType::kWords && outline.space.lockstep && key.name == "only") {
      const std::string_view word = random.pick(key.words);
      if (word == "control" || outline.rdma == (word != "tcp")) put(fault, key.name, word);
    } else if (key.type == ValueType::kWords) {
      const std::string_view first = random.pick(key.words);
      const std::string_view second = random.percent(30) ? random.pick(key.words) : first;
      put(fault, key.name, first);
      if (second != first) append(fault, key.name, textOf(second));
    }
    if (key.type == ValueType::kDuration) {
      put(fault, key.name, random.pickWord({"1us..50us", "1ms", "0..5ms", "30ms", "300ms"}));
    }
    if (key.type == ValueType::kBandwidth) {
      put(fault, key.name, random.pickWord({"10Mbps", "100Mbps", "1Gbps"}));
    }
  }
  if (action.kind != ActionKind::kOperations) return;
  // A lockstep run has too few operations for a small chance.
  if (random.percent(60)) {
    put(fault, "chance",
        outline.space.lockstep ? random.pickWord({"30%", "70%"})
                               : random.pickWord({"5%", "30%", "30%", "70%"}));
  }
  if (random.percent(25)) put(fault, "limit", random.pickWord({"1", "2", "10"}));
}

/// Returns a length between 10 us and half of `span`.
Duration drawLength(Random& random, Duration span) {
  const auto length =
      random.oneOf<Duration>({10us, 500us, span / 50, span / 10, span / 4, span / 2});
  return std::min(length, span / 2);
}

/// Faults that last start early in the burst, so that they are already active when one-shot faults
/// fire.
void generateBurstTiming(Random& random, const PlannedFault& planned, const FaultBurst& burst,
                         YamlTree& fault) {
  const bool lasts = planned.action->kind != ActionKind::kSingleAct;
  put(fault, "at",
      formatDuration(burst.start + burst.length / 100 * random.below(lasts ? 50 : 90)));
  if (planned.event && random.percent(60)) {
    put(fault, "when", toString(*planned.event));
    if (random.percent(50)) put(fault, "after", random.pickWord({"0..10us", "0..30us"}));
  }
  if (lasts) {
    const Duration length = burst.length;
    put(fault, "for", formatDuration(random.oneOf<Duration>({length / 4, length, length, 30ms})));
  } else if (random.percent(50)) {
    put(fault, "every",
        fmt::format("{}..{}", formatDuration(burst.length / 20), formatDuration(burst.length / 4)));
    put(fault, "times", random.pickWord({"2", "5", "10"}));
  }
}

void generateTiming(Random& random, const PlannedFault& planned, const ScenarioOutline& outline,
                    YamlTree& fault) {
  const Duration span = outline.duration;
  const bool on_operations = planned.action->kind == ActionKind::kOperations;
  std::uint64_t percent_with_time = on_operations ? 50 : 85;
  if (planned.event) percent_with_time = planned.event == EventType::kTaskSubmitted ? 40 : 5;
  if (random.percent(percent_with_time)) {
    put(fault, "at", formatDuration(span / 1000 * random.below(700)));
  }
  if (planned.event) {
    put(fault, "when", toString(*planned.event));
    if (random.percent(25)) {
      const bool frequent = planned.event == EventType::kTaskSubmitted && !outline.space.lockstep;
      put(fault, "nth", frequent ? "1..20" : "1..3");
    }
    if (random.percent(50)) put(fault, "after", random.pickWord({"0..10us", "0..30us", "0..2ms"}));
  }
  Duration length = drawLength(random, span);
  // So that there is an operation to hit.
  if (on_operations && random.percent(70)) length = std::max(length, span / 4);
  const bool lasts = planned.action->kind != ActionKind::kSingleAct;
  const bool ends =
      !lasts || random.percent(outline.idle_tail > 0s && !outline.peers_exit ? 30 : 92);
  if (lasts && ends) put(fault, "for", formatDuration(length));
  if (ends && random.percent(50)) {
    const Duration gap = std::max<Duration>(drawLength(random, span), lasts ? length : 0s);
    put(fault, "every", fmt::format("{}..{}", formatDuration(gap), formatDuration(3 * gap)));
    put(fault, "times", random.pickWord({"2", "5", "20"}));
  }
}

/// The fault hits the next few operations, whenever they come. A fixed period would usually miss
/// them, since flows are sparse and some calls are made only at start-up.
void generateCountedTiming(Random& random, const PlannedFault& planned,
                           const ScenarioOutline& outline, YamlTree& fault) {
  if (planned.event) {
    put(fault, "when", toString(*planned.event));
  } else if (random.percent(50)) {
    put(fault, "at", formatDuration(outline.duration / 1000 * random.below(400)));
  }
  put(fault, "limit", random.pickWord({"1", "2", "3", "10"}));
}

/// The fault always ends well before `kPathRestoreTime`.
void generateEarlyTiming(Random& random, const PlannedFault& planned, YamlTree& fault) {
  put(fault, "at", formatDuration(kPathRestoreTime / 1000 * random.below(400)));
  if (planned.action->kind == ActionKind::kSingleAct) return;
  put(fault, "for", formatDuration(drawLength(random, kPathRestoreTime)));
}

bool drawInBurst(Random& random, const PlannedFault& planned, const ScenarioOutline& outline) {
  if (!outline.space.lockstep) return random.percent(85);
  // A short run may emit any other event only once, so a fault waits for it from the start.
  return planned.event.value_or(EventType::kTaskSubmitted) == EventType::kTaskSubmitted;
}

bool isValidFault(const YamlTree& fault, const ScenarioOutline& outline) {
  YamlTree alone = outline.root;
  put(alone, "faults", fault);
  const std::optional<harness::Scenario> scenario = harness::tryBuildScenario(alone);
  return scenario && insideFaultModel(*scenario);
}

YamlTree& addFault(ScenarioOutline& outline, std::string_view action,
                   Duration at = kPathRestoreTime / 2) {
  YamlTree fault;
  put(fault, "do", action);
  put(fault, "at", formatDuration(at));
  return append(outline.root, "faults", fault);
}

/// Holds one kind of traffic, so that queues fill, and the delayed messages then arrive in whatever
/// state the burst's other faults have left.
void addHoldDuringBurst(Random& random, ScenarioOutline& outline) {
  const Duration start = outline.burst->start;
  const Duration length = outline.burst->length;
  const Duration at = random.percent(35) ? start - std::min(start, length / 2) : start;
  YamlTree& fault = addFault(outline, "hold", at);
  put(fault, "for", formatDuration(start - at + length));
  const bool on_rdma =
      outline.rdma && (!outline.tcp || random.percent(outline.space.lockstep ? 90 : 50));
  put(fault, "only", random.percent(20) ? "control" : on_rdma ? "rdma" : "tcp");
  if (random.percent(40)) return;
  put(fault, "node", ScenarioOutline::nameOf(random.pick(outline.nodes_in_flows)));
  put(fault, "one_way", "true");
}

/// Changes a target's memory or process in the middle of an outage, so that its peers' pending
/// calls were made for one state and arrive in another. The target may also first register its
/// memory just as the outage begins.
void addChangeDuringOutage(Random& random, ScenarioOutline& outline) {
  const std::string node = ScenarioOutline::nameOf(random.pick(outline.nodes_in_flows));
  const Duration start =
      outline.burst ? outline.burst->start : Duration(outline.duration / 10 * random.between(1, 4));
  const Duration length = outline.duration / random.oneOf({2, 2, 10});
  YamlTree& outage = addFault(outline, random.pickWord({"partition", "hold"}), start);
  put(outage, "node", node);
  put(outage, "for", formatDuration(length));
  if (random.percent(30)) put(outage, "only", "control");

  std::string_view action =
      random.pickWord({"reregister", "reregister", "unregister", "kill", "fence"});
  if (action == "fence" && !outline.engine().has_fence) action = "kill";
  YamlTree& change = addFault(outline, action, start + length / 10 * random.between(2, 8));
  put(change, "node", node);
  if (action == "unregister" || action == "kill") put(change, "for", formatDuration(length / 10));

  for (YamlTree& entry : outline.root.children) {
    if (entry.key != "nodes") continue;
    YamlTree& spec = *std::ranges::find(entry.children, node, &YamlTree::key);
    if (outline.mayStartLate() && spec.find("register_after") == nullptr && random.percent(50)) {
      put(spec, "register_after", formatDuration(start));
    }
  }
}

void removeAllButOneNode(Random& random, ScenarioOutline& outline) {
  const std::size_t stays = random.pick(outline.nodes_in_flows);
  YamlTree others = listOf({});
  for (std::size_t node = 0; node < outline.nics.size(); ++node) {
    if (node != stays) others.children.push_back(textOf(ScenarioOutline::nameOf(node)));
  }
  const Duration at = outline.duration + outline.idle_tail - kIdleTail;
  put(addFault(outline, random.pickWord({"kill", "stop"}), at), "node", others);
}

/// Adds a fault that lasts to the end, and makes a path useless to the flows.
YamlTree& breakPath(Random& random, ScenarioOutline& outline, bool on_nic) {
  if (!outline.short_deadlines || random.percent(40)) {
    return addFault(outline, on_nic ? random.pickWord({"partition", "port_down", "device_fatal"})
                                    : "partition");
  }
  // These report no error, and some let a probe pass although no task is in time.
  const std::string_view action =
      random.pickWord({"partition", "hold", "loss", "delay", "throttle"});
  YamlTree& fault = addFault(outline, action);
  if (action == "loss") put(fault, "chance", random.pickWord({"30%", "70%"}));
  if (action == "delay") put(fault, "delay", random.pickWord({"10ms", "100ms"}));
  if (action == "throttle") put(fault, "bandwidth", "10Mbps");
  return fault;
}

/// Leaves only the control connection, together with either TCP or one NIC on each node.
void breakAllButOnePath(Random& random, ScenarioOutline& outline) {
  // After a full partition the engine doubts every path, so it is not always the harder case.
  if (!outline.short_deadlines || random.percent(30))
    put(addFault(outline, "partition"), "for", formatDuration(kPathRestoreTime / 2));
  const bool keeps_tcp = outline.tcp && random.percent(outline.short_deadlines ? 60 : 30);
  if (outline.tcp && !keeps_tcp) put(breakPath(random, outline, false), "only", "tcp");
  if (keeps_tcp && outline.short_deadlines) {
    put(breakPath(random, outline, false), "only", "rdma");
    return;
  }
  for (std::size_t node = 0; node < outline.nics.size(); ++node) {
    const int kept = outline.railOnly() ? outline.nic_on_rail_zero[node]
                                        : static_cast<int>(random.below(outline.nics[node]));
    for (int nic = 0; nic < outline.nics[node]; ++nic) {
      if (nic == kept && !keeps_tcp) continue;
      YamlTree& fault = breakPath(random, outline, true);
      put(fault, "node", ScenarioOutline::nameOf(node));
      put(fault, "nic", std::to_string(nic));
    }
  }
}

void expectTrafficOnOnePath(ScenarioOutline& outline) {
  YamlTree expect;
  const Duration due = kPathRestoreTime + harness::kRecoveryTime + 700ms;
  put(expect, "between", formatDuration(due) + ".." + formatDuration(outline.duration));
  put(expect, "completed", ">= 1");
  put(expect, "failed", "0");
  put(expect, "unsent", ">= 0");  // A small `max_pending_tasks` may reject batches at any time.
  put(outline.root, "expect", expect);
}

}  // namespace

void generateFaults(Random random, std::span<const PlannedFault> planned_faults,
                    ScenarioOutline& outline) {
  for (const PlannedFault& planned : planned_faults) {
    // Such a fault could fail a task that is expected to complete.
    const bool waits = planned.action->traits.waits_for_work;
    for (int tries = outline.one_path && waits ? 0 : kMaxTriesPerFault; tries > 0; --tries) {
      YamlTree fault;
      put(fault, "do", planned.action->name);
      generateScope(random, planned, outline, fault);
      generateActionKeys(random, *planned.action, outline, fault);
      if (outline.one_path) {
        generateEarlyTiming(random, planned, fault);
      } else if (planned.action->kind == ActionKind::kOperations && outline.idle_tail == 0s &&
                 random.percent(50)) {
        generateCountedTiming(random, planned, outline, fault);
      } else if (outline.burst && drawInBurst(random, planned, outline)) {
        generateBurstTiming(random, planned, *outline.burst, fault);
      } else {
        generateTiming(random, planned, outline, fault);
      }
      if (!isValidFault(fault, outline)) continue;
      append(outline.root, "faults", fault);
      break;
    }
  }
  if (outline.one_path) breakAllButOnePath(random, outline);
  // With short deadlines, `recovery` alone says what is due.
  if (outline.one_path && !outline.short_deadlines) expectTrafficOnOnePath(outline);
  if (outline.burst && !outline.shm && random.percent(outline.space.lockstep ? 25 : 45))
    addHoldDuringBurst(random, outline);
  if (!outline.one_path && random.percent(12)) addChangeDuringOutage(random, outline);
  if (outline.peers_exit) removeAllButOneNode(random, outline);
}

}  // namespace moonquake::explore
