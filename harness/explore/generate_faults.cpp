// The faults. An action's own keys are drawn from its declaration, so a new one needs nothing here.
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

constexpr int kTriesForAFault = 8;

void drawPlace(Dice& dice, const Aim& aim, const Sketch& sketch, Draft& fault) {
  const ActionSpec& action = *aim.action;
  const std::size_t node = dice.among(sketch.busy);
  const std::size_t peer = dice.among(sketch.busy);
  const bool named = dice.percent(aim.event ? 25 : 55);
  if (named || dice.percent(50)) put(fault, "node", named ? Sketch::nameOf(node) : "any");
  const int nics = named ? sketch.nics[node] : std::ranges::min(sketch.nics);
  if (action.scope.nic && nics > 0 && dice.percent(40)) {
    put(fault, "nic", std::to_string(dice.below(nics)));
  }
  if (action.scope.peer && dice.percent(10)) put(fault, "peer", Sketch::nameOf(peer));
  if (action.scope.one_way && dice.percent(35)) put(fault, "one_way", "true");
  if (action.scope.transport && dice.percent(30)) {
    put(fault, "transport", dice.word({"rdma", "tcp"}));
  }
}

void drawOwnKeys(Dice& dice, const ActionSpec& action, Draft& fault) {
  for (const harness::KeySpec& key : action.keys) {
    if (!key.required && dice.percent(40)) continue;
    if (key.type == ValueType::kFlag) put(fault, key.name, "true");
    if (key.type == ValueType::kWord) put(fault, key.name, dice.among(key.words));
    if (key.type == ValueType::kDuration) {
      put(fault, key.name, dice.word({"1us..50us", "1ms", "0..5ms", "30ms", "300ms"}));
    }
    if (key.type == ValueType::kBandwidth) {
      put(fault, key.name, dice.word({"10Mbps", "100Mbps", "1Gbps"}));
    }
  }
  if (action.kind != ActionKind::kOperations) return;
  if (dice.percent(60)) put(fault, "chance", dice.word({"5%", "30%", "30%", "70%"}));
  if (dice.percent(25)) put(fault, "limit", dice.word({"1", "2", "10"}));
}

/// From a blink to the better part of `span`.
Duration drawLength(Dice& dice, Duration span) {
  const auto length = dice.oneOf<Duration>({10us, 500us, span / 50, span / 10, span / 4, span / 2});
  return std::min(length, span / 2);
}

/// Conditions come early in it and last, so that single acts find them in force.
void drawStormTiming(Dice& dice, const Aim& aim, const Storm& storm, Draft& fault) {
  const bool lasts = aim.action->kind != ActionKind::kSingleAct;
  put(fault, "at", formatDuration(storm.start + storm.length / 100 * dice.below(lasts ? 50 : 90)));
  if (aim.event && dice.percent(60)) {
    put(fault, "when", toString(*aim.event));
    if (dice.percent(50)) put(fault, "after", dice.word({"0..10us", "0..30us"}));
  }
  if (lasts) {
    const Duration length = storm.length;
    put(fault, "for", formatDuration(dice.oneOf<Duration>({length / 4, length, length, 30ms})));
  } else if (dice.percent(50)) {
    put(fault, "every",
        fmt::format("{}..{}", formatDuration(storm.length / 20), formatDuration(storm.length / 4)));
    put(fault, "times", dice.word({"2", "5", "10"}));
  }
}

void drawTiming(Dice& dice, const Aim& aim, const Sketch& sketch, Draft& fault) {
  const Duration span = sketch.duration;
  const bool on_operations = aim.action->kind == ActionKind::kOperations;
  std::uint64_t share_with_time = on_operations ? 50 : 85;
  if (aim.event) share_with_time = aim.event == EventType::kTaskSubmitted ? 40 : 5;
  if (dice.percent(share_with_time)) {
    put(fault, "at", formatDuration(span / 1000 * dice.below(700)));
  }
  if (aim.event) {
    put(fault, "when", toString(*aim.event));
    if (dice.percent(25)) {
      put(fault, "nth", aim.event == EventType::kTaskSubmitted ? "1..20" : "1..3");
    }
    if (dice.percent(50)) put(fault, "after", dice.word({"0..10us", "0..30us", "0..2ms"}));
  }
  Duration length = drawLength(dice, span);
  // So that there is an operation to hit.
  if (on_operations && dice.percent(70)) length = std::max(length, span / 4);
  const bool lasts = aim.action->kind != ActionKind::kSingleAct;
  const bool ends = !lasts || dice.percent(sketch.aftermath > 0s && !sketch.deserted ? 30 : 92);
  if (lasts && ends) put(fault, "for", formatDuration(length));
  if (ends && dice.percent(50)) {
    const Duration gap = std::max<Duration>(drawLength(dice, span), lasts ? length : 0s);
    put(fault, "every", fmt::format("{}..{}", formatDuration(gap), formatDuration(3 * gap)));
    put(fault, "times", dice.word({"2", "5", "20"}));
  }
}

/// It is over, whatever happens, well before the one path comes back.
void drawEarlyTiming(Dice& dice, const Aim& aim, Draft& fault) {
  put(fault, "at", formatDuration(kPathReturns / 1000 * dice.below(400)));
  if (aim.action->kind == ActionKind::kSingleAct) return;
  put(fault, "for", formatDuration(drawLength(dice, kPathReturns)));
}

bool makesSense(const Draft& fault, const Sketch& sketch) {
  Draft alone = sketch.root;
  put(alone, "faults", fault);
  const std::optional<harness::Scenario> scenario = harness::tryScenario(alone);
  return scenario && insideFaultModel(*scenario);
}

Draft& addFault(Sketch& sketch, std::string_view action, Duration at = kPathReturns / 2) {
  Draft fault;
  put(fault, "do", action);
  put(fault, "at", formatDuration(at));
  return append(sketch.root, "faults", fault);
}

/// One kind of traffic stands still, so that queues fill, and what was on its way meets the state
/// that the storm's other faults have left.
void stallInStorm(Dice& dice, Sketch& sketch) {
  const Duration start = sketch.storm->start;
  const Duration length = sketch.storm->length;
  const Duration at = dice.percent(35) ? start - std::min(start, length / 2) : start;
  Draft& fault = addFault(sketch, "hold", at);
  put(fault, "for", formatDuration(start - at + length));
  const bool on_rdma = sketch.rdma && (!sketch.tcp || dice.percent(50));
  put(fault, "only", dice.percent(20) ? "control" : on_rdma ? "rdma" : "tcp");
  if (dice.percent(40)) return;
  put(fault, "node", Sketch::nameOf(dice.among(sketch.busy)));
  put(fault, "one_way", "true");
}

/// A target's memory or process changes in the middle of an outage, so its peers' waiting calls
/// were made for one state and arrive at another. Its memory may be as new as the outage.
void changeDuringOutage(Dice& dice, Sketch& sketch) {
  const std::string node = Sketch::nameOf(dice.among(sketch.busy));
  const Duration start =
      sketch.storm ? sketch.storm->start : Duration(sketch.duration / 10 * dice.between(1, 4));
  const Duration length = sketch.duration / dice.oneOf({2, 2, 10});
  Draft& outage = addFault(sketch, dice.word({"partition", "hold"}), start);
  put(outage, "node", node);
  put(outage, "for", formatDuration(length));
  if (dice.percent(30)) put(outage, "only", "control");

  const std::string action(dice.word({"reregister", "reregister", "unregister", "kill", "fence"}));
  Draft& change = addFault(sketch, action, start + length / 10 * dice.between(2, 8));
  put(change, "node", node);
  if (action == "unregister" || action == "kill") put(change, "for", formatDuration(length / 10));

  for (Draft& entry : sketch.root.children) {
    if (entry.key != "nodes") continue;
    Draft& spec = *std::ranges::find(entry.children, node, &Draft::key);
    if (spec.find("register_after") == nullptr && dice.percent(50)) {
      put(spec, "register_after", formatDuration(start));
    }
  }
}

void desert(Dice& dice, Sketch& sketch) {
  const std::size_t stays = dice.among(sketch.busy);
  Draft others = listOf({});
  for (std::size_t node = 0; node < sketch.nics.size(); ++node) {
    if (node != stays) others.children.push_back(textOf(Sketch::nameOf(node)));
  }
  const Duration at = sketch.duration + sketch.aftermath - kLongSilence;
  put(addFault(sketch, dice.word({"kill", "stop"}), at), "node", others);
}

/// Cuts everything, and then gives back the control channel with TCP, or with one NIC a node.
void leaveOnePath(Dice& dice, Sketch& sketch) {
  put(addFault(sketch, "partition"), "for", formatDuration(kPathReturns / 2));
  const bool keeps_tcp = sketch.tcp && dice.percent(30);
  if (sketch.tcp && !keeps_tcp) put(addFault(sketch, "partition"), "only", "tcp");
  for (std::size_t node = 0; node < sketch.nics.size(); ++node) {
    const int kept = keeps_tcp ? -1 : static_cast<int>(dice.below(sketch.nics[node]));
    for (int nic = 0; nic < sketch.nics[node]; ++nic) {
      if (nic == kept) continue;
      Draft& fault = addFault(sketch, dice.word({"partition", "port_down", "device_fatal"}));
      put(fault, "node", Sketch::nameOf(node));
      put(fault, "nic", std::to_string(nic));
    }
  }
  Draft expect;
  const Duration due = kPathReturns + harness::kRecoveryTime + 700ms;
  put(expect, "between", formatDuration(due) + ".." + formatDuration(sketch.duration));
  put(expect, "completed", ">= 1");
  put(expect, "failed", "0");
  put(expect, "unsent", ">= 0");  // A drawn `max_pending_tasks` may refuse batches at any time.
  put(sketch.root, "expect", expect);
}

}  // namespace

void drawFaults(Dice dice, std::span<const Aim> aims, Sketch& sketch) {
  for (const Aim& aim : aims) {
    // It could fail a task that is expected to complete.
    const bool waits = aim.action->traits.waits_for_work;
    for (int tries = sketch.one_path && waits ? 0 : kTriesForAFault; tries > 0; --tries) {
      Draft fault;
      put(fault, "do", aim.action->name);
      drawPlace(dice, aim, sketch, fault);
      drawOwnKeys(dice, *aim.action, fault);
      if (sketch.one_path) {
        drawEarlyTiming(dice, aim, fault);
      } else if (sketch.storm && dice.percent(85)) {
        drawStormTiming(dice, aim, *sketch.storm, fault);
      } else {
        drawTiming(dice, aim, sketch, fault);
      }
      if (!makesSense(fault, sketch)) continue;
      append(sketch.root, "faults", fault);
      break;
    }
  }
  if (sketch.one_path) leaveOnePath(dice, sketch);
  if (sketch.storm && dice.percent(45)) stallInStorm(dice, sketch);
  if (!sketch.one_path && dice.percent(12)) changeDuringOutage(dice, sketch);
  if (sketch.deserted) desert(dice, sketch);
}

}  // namespace moonquake::explore
