#include "harness/explore/sweep.h"

#include <algorithm>

#include "harness/run/adapted_scenario.h"

namespace moonquake::explore {
namespace {

YamlTree withoutExpectations(YamlTree item) {
  if (item.key == "nodes") return item;
  erase(item, "expect");
  for (YamlTree& child : item.children) child = withoutExpectations(std::move(child));
  return item;
}

}  // namespace

YamlTree FaultSweep::scenarioAt(const harness::Scenario& scenario, std::uint64_t seed,
                                std::uint64_t nth) const {
  YamlTree swept = withoutExpectations(withoutTokens(*scenario.document));
  put(swept, "seed", std::to_string(seed));
  YamlTree& added = append(swept, "faults", fault);
  if (fault.find("when") != nullptr) {
    put(added, "nth", std::to_string(nth));
  } else {
    put(added, "skip", std::to_string(nth - 1));
  }
  return swept;
}

std::vector<FaultSweep> sweepsOf(const harness::Scenario& scenario) {
  std::vector<FaultSweep> all;
  for (const harness::NodeSpec& node : scenario.nodes) {
    const auto add = [&](std::string_view action, std::string_view key,
                         std::string_view value) -> YamlTree& {
      YamlTree& fault = all.emplace_back().fault;
      put(fault, "do", action);
      put(fault, "node", node.name);
      put(fault, key, value);
      return fault;
    };
    for (const harness::ActionSpec* action : harness::actionSpecs()) {
      const auto calls = std::ranges::find(action->keys, "call", &harness::KeySpec::name);
      if (calls == action->keys.end() || !harness::canInject(*action, node.capabilities)) continue;
      for (const std::string_view call : calls->words) {
        YamlTree& fault = add(action->name, "call", call);
        put(fault, "limit", "1");
        // This outlasts a QP's default watchdog.
        if (std::ranges::count(action->keys, "delay", &harness::KeySpec::name) > 0)
          put(fault, "delay", "30ms");
      }
    }
    for (const EventType event : eventTypes()) {
      if (harness::canObserve(event, node.capabilities))
        put(add("kill", "when", toString(event)), "for", "1ms");
    }
  }
  return all;
}

}  // namespace moonquake::explore
