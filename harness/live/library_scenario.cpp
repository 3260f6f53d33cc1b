#include "harness/live/library_scenario.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "harness/actions/action.h"
#include "harness/workload/node_settings.h"

namespace moonquake::live {
namespace {

using harness::ExpectMetric;

// Each batch in flight occupies a thread.
constexpr std::uint64_t kMaxBatchesInFlight = 1024;

bool runsLibrary(const harness::Scenario& scenario, harness::NodeIndex node) {
  return !scenario.nodes[node].library.empty();
}

bool isObservableExternally(EventType event) {
  using enum EventType;
  const std::set observable = {kSegmentOpened,    kTaskSubmitted,     kTaskFailed,
                               kConnectStarted,   kHandshakeReceived, kHandshakeSent,
                               kConnectionClosed, kConnected};
  return observable.contains(event);
}

std::string whyNotApplicable(const harness::Fault& fault, const harness::Scenario& scenario) {
  const std::string_view action = fault.action->name;
  if (action == "fence") return "the classic interface has no fencePeer";
  const auto is_library = [&](harness::NodeIndex node) { return runsLibrary(scenario, node); };
  if (std::ranges::none_of(fault.nodes, is_library)) return "";
  if (action == "cancel") return "the classic interface has no cancelTransfer";
  if (fault.action->scope.transport) return "it acts between our engine and its transports";
  if (fault.when && !isObservableExternally(*fault.when)) {
    return fmt::format("only our engine emits {}", toString(*fault.when));
  }
  return "";
}

bool isApplicable(const harness::Expectation& expectation) {
  switch (expectation.metric) {
    case ExpectMetric::kFailovers:
    case ExpectMetric::kConnects:
    case ExpectMetric::kFds:
    // The libibverbs shim keeps destroyed objects on the same heap for a long time.
    case ExpectMetric::kMemoryGrowth:
      return false;
    case ExpectMetric::kBytes:
      return expectation.transport == UNSPEC;
    case ExpectMetric::kFailed:
      // Where our engine fails a task on purpose, a library may retry it, or follow the restarted
      // peer.
      return expectation.reason == FailureReason::kNone && expectation.isMetBy(0);
    default:
      return true;
  }
}

void removeExpectations(LibraryScenario& adapted) {
  std::set<std::string> keys;
  const auto filter = [&keys](std::vector<harness::ExpectBlock>& blocks) {
    for (harness::ExpectBlock& block : blocks) {
      std::erase_if(block.expectations, [&keys](const harness::Expectation& expectation) {
        if (isApplicable(expectation)) return false;
        keys.insert(expectation.key == "failed" ? "failed (above 0)" : expectation.key);
        return true;
      });
    }
  };
  filter(adapted.scenario.expect);
  for (harness::Flow& flow : adapted.scenario.flows) filter(flow.expect);
  adapted.not_judged.assign(keys.begin(), keys.end());
  std::string list;
  for (const std::string& key : keys) list.append(list.empty() ? "" : ", ").append(key);
  if (!list.empty()) adapted.not_applicable.push_back("the expectations of " + list);
}

void removeRequestKeys(LibraryScenario& adapted) {
  std::set<std::string> notes;
  for (harness::Flow& flow : adapted.scenario.flows) {
    const auto sends = [&](harness::NodePair pair) {
      return runsLibrary(adapted.scenario, pair.from);
    };
    if (std::ranges::none_of(flow.pairs, sends)) continue;
    if (std::exchange(flow.timeout, std::nullopt)) {
      notes.insert("a flow's timeout: requests have none, so transfer_timeout is their deadline");
    }
    if (flow.priority != PRIO_MEDIUM) notes.insert("a flow's priority: requests have none");
    if (flow.hint != UNSPEC) notes.insert("a flow's hint: requests have none");
  }
  adapted.not_applicable.insert(adapted.not_applicable.end(), notes.begin(), notes.end());
}

std::string whyNoLibraryCanRun(const harness::Scenario& scenario, const LiveOptions& options) {
  if (!options.launchers.empty()) return "a library runs only on this machine, not by --launcher";
  if (scenario.store) return "not applicable to a library: it uses a metadata store";
  if (std::ranges::any_of(scenario.nodes, &harness::NodeSpec::on_gpu)) {
    return "not applicable to a library: it uses a GPU's memory";
  }
  if (const std::string why = harness::whyOnlyOnOneHost(scenario); !why.empty()) {
    return "not applicable to a library: " + why;
  }
  std::vector<std::uint64_t> batches(scenario.nodes.size());
  for (const harness::Flow& flow : scenario.flows) {
    for (const auto [from, to] : flow.pairs) {
      if (!runsLibrary(scenario, from)) continue;
      batches[from] += flow.inflight.high;
      if (batches[from] <= kMaxBatchesInFlight) continue;
      return fmt::format("{} may have over {} batches in flight, each of which takes a thread",
                         scenario.nodes[from].name, kMaxBatchesInFlight);
    }
  }
  return "";
}

}  // namespace

LibraryScenario adaptToLibraries(const harness::Scenario& scenario, const LiveOptions& options) {
  LibraryScenario adapted{.scenario = scenario,
                          .reason_to_skip = whyNoLibraryCanRun(scenario, options)};
  std::erase_if(adapted.scenario.faults, [&](const harness::Fault& fault) {
    const std::string why = whyNotApplicable(fault, scenario);
    if (why.empty()) return false;
    const std::string note = fmt::format("the fault {}: {}", fault.action->name, why);
    if (std::ranges::count(adapted.not_applicable, note) == 0)
      adapted.not_applicable.push_back(note);
    return true;
  });
  // With no fault left, a pass would prove nothing. And a scenario that expects a violation may
  // need the removed fault to cause it.
  const bool pointless = adapted.scenario.faults.empty() || !scenario.violations.empty();
  if (pointless && !adapted.not_applicable.empty() && adapted.reason_to_skip.empty()) {
    adapted.reason_to_skip = "not applicable to a library: " + adapted.not_applicable.front();
  }
  removeRequestKeys(adapted);
  removeExpectations(adapted);
  return adapted;
}

bool needsTcpProxy(const harness::Scenario& scenario, bool kernel_partitions) {
  return std::ranges::any_of(scenario.faults, [kernel_partitions](const harness::Fault& fault) {
    const std::string_view action = fault.action->name;
    if (!fault.action->scope.one_way && action != "conn_reset") return false;
    const harness::FaultImpact impact = actionFor(*fault.action).impact(fault);
    const bool done_by_kernel = kernel_partitions && impact.tcp && impact.control &&
                                (action == "partition" || action == "throttle");
    return (impact.tcp || impact.control) && !done_by_kernel;
  });
}

}  // namespace moonquake::live
