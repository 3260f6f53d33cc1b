#include "harness/run/adapted_scenario.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <utility>

#include "harness/run/fit_transports.h"
#include "harness/run/scale_to_limits.h"
#include "harness/workload/node_settings.h"

namespace moonquake::harness {
namespace {

constexpr std::uint64_t kMaxBatchThreads = 1024;

std::string notApplicableTo(const EngineCapabilities& engine, const std::string& why) {
  return fmt::format("not applicable to {}: {}", engine.description, why);
}

bool isObservableExternally(EventType event) {
  using enum EventType;
  const std::set observable = {kSegmentOpened,    kTaskSubmitted,     kTaskFailed,
                               kConnectStarted,   kHandshakeReceived, kHandshakeSent,
                               kConnectionClosed, kConnected};
  return observable.contains(event);
}

/// Returns why that node's engine rules the fault out, or "".
std::string whyNotApplicable(const Fault& fault, const Scenario& scenario, NodeIndex node) {
  const EngineCapabilities& engine = scenario.nodes[node].capabilities;
  const bool injected_here = std::ranges::count(fault.nodes, node) > 0;
  const RequiredCall& call = fault.action->required_call;
  if (call.capability != nullptr && !(engine.*call.capability) &&
      (injected_here || call.on_every_node)) {
    return fmt::format("{} has no {}", engine.interface_name, call.name);
  }
  if (!injected_here) return "";
  if (fault.action->name == "bit_flip" && !engine.takes_settings &&
      NodeSettings(scenario, node).checksums)
    return "only verify_checksums would detect it";
  if (fault.action->scope.transport && !engine.has_transport_hooks) {
    return "it acts between our engine and its transports";
  }
  if (fault.when && !canObserve(*fault.when, engine)) {
    return fmt::format("only our engine emits {}", toString(*fault.when));
  }
  return "";
}

void removeFaults(AdaptedScenario& adapted) {
  Scenario& scenario = adapted.scenario;
  std::string first_reason;
  std::erase_if(scenario.faults, [&](const Fault& fault) {
    for (NodeIndex node = 0; node < scenario.nodes.size(); ++node) {
      const EngineCapabilities& engine = scenario.nodes[node].capabilities;
      const std::string why = whyNotApplicable(fault, scenario, node);
      if (why.empty()) continue;
      const std::string note = fmt::format("the fault {}: {}", fault.action->name, why);
      if (first_reason.empty()) first_reason = notApplicableTo(engine, note);
      if (std::ranges::count(adapted.not_applicable, note) == 0)
        adapted.not_applicable.push_back(note);
      return true;
    }
    return false;
  });
  // With no fault left, a pass would prove nothing. And a scenario that expects a violation may
  // need the removed fault to cause it.
  const bool pointless = scenario.faults.empty() || !scenario.violations.empty();
  if (pointless && adapted.reason_to_skip.empty()) adapted.reason_to_skip = first_reason;
}

/// Returns whether the scenario has settings that some engine ignores, apart from those that the
/// harness itself conveys: the deadline, and which transports are on.
bool noteIgnoredSettings(AdaptedScenario& adapted) {
  std::set<std::string> keys;
  for (const NodeSpec& node : adapted.scenario.nodes) {
    for (const auto& [key, value] : node.engine) {
      if (!node.capabilities.takes_settings && key != "transfer_timeout" &&
          !key.ends_with("/enable"))
        keys.insert(key);
    }
  }
  if (keys.empty()) return false;
  adapted.not_applicable.push_back(fmt::format("our engine's settings {}", fmt::join(keys, ", ")));
  return true;
}

bool isApplicable(const Expectation& expectation, const EngineCapabilities& engine) {
  switch (expectation.metric) {
    case ExpectMetric::kFailovers:
    case ExpectMetric::kConnects:
    case ExpectMetric::kFallbacks:
      return engine.emits_events;
    case ExpectMetric::kFds:
      return engine.has_resource_bounds;
    case ExpectMetric::kMemoryGrowth:
      // The libibverbs shim keeps destroyed objects on the same heap for a long time.
      return engine.uses_env;
    case ExpectMetric::kQps:
      // How many QPs an engine uses for each peer is its own affair.
      return engine.takes_settings || expectation.requiresZero();
    case ExpectMetric::kFailed:
      return (engine.reports_failure_reasons || expectation.reason == FailureReason::kNone) &&
             (engine.fails_tasks_predictably || expectation.isMetBy(0));
    case ExpectMetric::kFailedNotifications:
      if (!engine.has_notifications) return false;
      [[fallthrough]];
    case ExpectMetric::kFailedBatches:
      return engine.fails_tasks_predictably || expectation.isMetBy(0);
    default:
      return true;
  }
}

bool measuresTime(const Expectation& expectation) {
  using enum ExpectMetric;
  return std::set{kStall, kLatency, kUnsent, kRefused}.contains(expectation.metric);
}

/// Whether the expectation still holds for an engine that has fewer paths than the scenario gives.
bool holdsOnOtherPaths(const Expectation& expectation) {
  using enum ExpectMetric;
  return std::set{kQps, kFds, kMemoryGrowth, kFdGrowth, kQpGrowth}.contains(expectation.metric);
}

/// Whether the expectation asks only that RDMA is used, which an engine with no failover can meet.
bool asksOnlyForRdma(const Scenario& scenario, const Expectation& expectation) {
  return expectation.metric == ExpectMetric::kBytes &&
         allEnginesHave(scenario, &EngineCapabilities::has_rdma) &&
         ((expectation.transport == RDMA && expectation.isMetBy(UINT64_MAX)) ||
          (expectation.transport == TCP && expectation.requiresZero()));
}

/// Returns why the expectation cannot be judged, with the remedy if there is one, or "".
std::string_view whyNotJudged(const Scenario& scenario, const Expectation& expectation,
                              bool other_paths, bool fewer_faults) {
  const auto applies_to = [&](const NodeSpec& node) {
    return isApplicable(expectation, node.capabilities);
  };
  if (!std::ranges::all_of(scenario.nodes, applies_to))
    return "they need counters or behaviour that only our engine has";
  if (other_paths && !holdsOnOtherPaths(expectation) && !asksOnlyForRdma(scenario, expectation)) {
    return "they count on a transport or a setting that the engine lacks; to have them judged, "
           "give the scenario only the \"transports\" and \"engine\" settings that it has";
  }
  const bool expects_outage =
      expectation.requiresZero() && (expectation.metric == ExpectMetric::kSubmitted ||
                                     expectation.metric == ExpectMetric::kCompleted);
  if (fewer_faults && (expects_outage || expectation.transport != UNSPEC))
    return "a fault that was left out may decide them; remove it to have them judged";
  if (!scenario.pauses.empty() && measuresTime(expectation))
    return "the run pauses for the profile's \"limits\", which changes every wait";
  return "";
}

void removeExpectations(AdaptedScenario& adapted, bool other_paths, bool fewer_faults) {
  std::map<std::string_view, std::set<std::string>> keys_by_reason;
  std::set<std::string> all_keys;
  const auto filter = [&](std::vector<ExpectBlock>& blocks) {
    for (ExpectBlock& block : blocks) {
      std::erase_if(block.expectations, [&](const Expectation& expectation) {
        const std::string_view why =
            whyNotJudged(adapted.scenario, expectation, other_paths, fewer_faults);
        if (why.empty()) return false;
        const bool needs_failures = expectation.key == "failed" && !expectation.isMetBy(0);
        const std::string key = needs_failures ? "failed (above 0)" : expectation.key;
        keys_by_reason[why].insert(key);
        all_keys.insert(key);
        return true;
      });
    }
  };
  filter(adapted.scenario.expect);
  for (Flow& flow : adapted.scenario.flows) filter(flow.expect);
  adapted.not_judged.assign(all_keys.begin(), all_keys.end());
  for (const auto& [why, keys] : keys_by_reason) {
    adapted.not_applicable.push_back(
        fmt::format("the expectations of {}: {}", fmt::join(keys, ", "), why));
  }
}

void removeRequestKeys(AdaptedScenario& adapted) {
  std::set<std::string> notes;
  for (Flow& flow : adapted.scenario.flows) {
    for (const NodePair pair : flow.pairs) {
      const EngineCapabilities& sender = adapted.scenario.nodes[pair.from].capabilities;
      if (!sender.has_request_timeout && std::exchange(flow.timeout, std::nullopt)) {
        notes.insert("a flow's timeout: requests have none, so transfer_timeout is their deadline");
      }
      for (const NodeIndex end : {pair.from, pair.to}) {
        const EngineCapabilities& engine = adapted.scenario.nodes[end].capabilities;
        if (engine.has_notifications || !std::exchange(flow.notify, false)) continue;
        notes.insert(fmt::format("notifications, which {} does not offer", engine.description));
      }
      if (!sender.has_request_priority && flow.priority != PRIO_MEDIUM) {
        notes.insert("a flow's priority: requests have none");
      }
      if (!sender.has_transport_hint && flow.hint != UNSPEC) {
        notes.insert("a flow's hint: requests have none");
      }
    }
  }
  adapted.not_applicable.insert(adapted.not_applicable.end(), notes.begin(), notes.end());
}

std::string whyEnginesCannotRun(const Scenario& scenario) {
  const auto require = [&](Capability capability, const std::string& use) {
    const EngineCapabilities* engine = findEngineLacking(scenario, capability);
    return engine == nullptr || use.empty() ? "" : notApplicableTo(*engine, use);
  };
  const bool on_gpu = std::ranges::any_of(scenario.nodes, &NodeSpec::on_gpu);
  for (const std::string& why :
       {require(&EngineCapabilities::uses_metadata_store,
                scenario.store ? "it uses a metadata store" : ""),
        require(&EngineCapabilities::transfers_gpu_memory, on_gpu ? "it uses a GPU's memory" : ""),
        require(&EngineCapabilities::has_same_host_transports, whyOnlyOnOneHost(scenario))}) {
    if (!why.empty()) return why;
  }
  for (const NodeSpec& node : scenario.nodes) {
    const std::vector<std::size_t>& cabled = node.device.cabled;
    const bool other_port = !cabled.empty() && std::ranges::count(cabled, 1U) == 0;
    if (node.capabilities.takes_settings) continue;
    if (other_port || node.engine.contains("transports/rdma/pkey"))
      return notApplicableTo(node.capabilities, "it cannot be told which port or P_Key to use");
  }
  std::vector<std::uint64_t> threads(scenario.nodes.size());
  for (const Flow& flow : scenario.flows) {
    for (const auto [from, to] : flow.pairs) {
      if (scenario.nodes[from].capabilities.has_batch_callbacks) continue;
      threads[from] += flow.inflight.high;
      if (threads[from] <= kMaxBatchThreads) continue;
      return fmt::format("{} may have over {} batches in flight, each of which takes a thread",
                         scenario.nodes[from].name, kMaxBatchThreads);
    }
  }
  return "";
}

}  // namespace

AdaptedScenario adaptToCapabilities(const Scenario& scenario) {
  AdaptedScenario adapted{.scenario = scenario, .reason_to_skip = whyEnginesCannotRun(scenario)};
  removeFaults(adapted);
  const bool other_settings = noteIgnoredSettings(adapted);
  const bool other_paths = fitTransports(adapted) || other_settings;
  scaleToLimits(adapted.scenario);
  removeRequestKeys(adapted);
  removeExpectations(adapted, other_paths, adapted.scenario.faults.size() < scenario.faults.size());
  return adapted;
}

bool canInject(const ActionSpec& action, const EngineCapabilities& engine) {
  const Capability call = action.required_call.capability;
  return (call == nullptr || engine.*call) &&
         (!action.scope.transport || engine.has_transport_hooks);
}

bool canObserve(EventType event, const EngineCapabilities& engine) {
  return engine.emits_events || isObservableExternally(event);
}

void judgeOnlyPromises(Scenario& scenario) {
  for (ExpectBlock& block : scenario.expect) block.modes.clear();
  for (Flow& flow : scenario.flows) {
    for (ExpectBlock& block : flow.expect) block.modes.clear();
  }
  std::erase(scenario.violations, Promise::kExpect);
}

}  // namespace moonquake::harness
