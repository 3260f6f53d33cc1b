#include "harness/live/library_scenario.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "harness/actions/action.h"
#include "harness/workload/node_settings.h"

namespace moonquake::live {
namespace {

using harness::Measure;

// Each has a thread.
constexpr std::uint64_t kMostBatchesInFlight = 1024;

bool runsLibrary(const harness::Scenario& scenario, harness::NodeIndex node) {
  return !scenario.nodes[node].library.empty();
}

bool showsFromOutside(EventType event) {
  using enum EventType;
  const std::set shown = {kSegmentOpened,     kTaskSubmitted, kTaskFailed,       kConnectStarted,
                          kHandshakeReceived, kHandshakeSent, kConnectionClosed, kConnected};
  return shown.contains(event);
}

std::string whyNotApplicable(const harness::Fault& fault, const harness::Scenario& scenario) {
  const std::string_view action = fault.action->name;
  if (action == "fence") return "the classic interface has no fencePeer";
  const auto is_library = [&](harness::NodeIndex node) { return runsLibrary(scenario, node); };
  if (std::ranges::none_of(fault.nodes, is_library)) return "";
  if (action == "cancel") return "the classic interface has no cancelTransfer";
  if (fault.action->scope.transport) return "it acts between our engine and its transports";
  if (fault.when && !showsFromOutside(*fault.when)) {
    return fmt::format("only our engine tells of {}", toString(*fault.when));
  }
  return "";
}

bool isApplicable(const harness::Expectation& expectation) {
  switch (expectation.measure) {
    case Measure::kFailovers:
    case Measure::kConnects:
    case Measure::kFds:
    // The stand-in for libibverbs keeps destroyed objects on the same heap, for a long while.
    case Measure::kMemoryGrowth:
      return false;
    case Measure::kBytes:
      return expectation.transport == UNSPEC;
    case Measure::kFailed:
      // Where ours fails a task on purpose, a library may try again, or follow the peer.
      return expectation.reason == FailureReason::kNone && expectation.holds(0);
    default:
      return true;
  }
}

void leaveOutExpectations(Fit& fit) {
  std::set<std::string> keys;
  const auto sift = [&keys](std::vector<harness::ExpectBlock>& blocks) {
    for (harness::ExpectBlock& block : blocks) {
      std::erase_if(block.expectations, [&keys](const harness::Expectation& expectation) {
        if (isApplicable(expectation)) return false;
        keys.insert(expectation.key == "failed" ? "failed (above 0)" : expectation.key);
        return true;
      });
    }
  };
  sift(fit.scenario.expect);
  for (harness::Flow& flow : fit.scenario.flows) sift(flow.expect);
  fit.not_judged.assign(keys.begin(), keys.end());
  std::string list;
  for (const std::string& key : keys) list.append(list.empty() ? "" : ", ").append(key);
  if (!list.empty()) fit.not_applicable.push_back("the expectations of " + list);
}

void leaveOutRequestKeys(Fit& fit) {
  std::set<std::string> notes;
  for (harness::Flow& flow : fit.scenario.flows) {
    const auto sends = [&](harness::NodePair pair) { return runsLibrary(fit.scenario, pair.from); };
    if (std::ranges::none_of(flow.pairs, sends)) continue;
    if (std::exchange(flow.timeout, std::nullopt)) {
      notes.insert("a flow's timeout: requests have none, so transfer_timeout is their deadline");
    }
    if (flow.priority != PRIO_MEDIUM) notes.insert("a flow's priority: requests have none");
    if (flow.hint != UNSPEC) notes.insert("a flow's hint: requests have none");
  }
  fit.not_applicable.insert(fit.not_applicable.end(), notes.begin(), notes.end());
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
      if (batches[from] <= kMostBatchesInFlight) continue;
      return fmt::format("{} may have over {} batches in flight, each of which takes a thread",
                         scenario.nodes[from].name, kMostBatchesInFlight);
    }
  }
  return "";
}

}  // namespace

Fit fitToLibraries(const harness::Scenario& scenario, const LiveOptions& options) {
  Fit fit{.scenario = scenario, .reason_to_skip = whyNoLibraryCanRun(scenario, options)};
  std::erase_if(fit.scenario.faults, [&](const harness::Fault& fault) {
    const std::string why = whyNotApplicable(fault, scenario);
    if (why.empty()) return false;
    const std::string note = fmt::format("the fault {}: {}", fault.action->name, why);
    if (std::ranges::count(fit.not_applicable, note) == 0) fit.not_applicable.push_back(note);
    return true;
  });
  // With no fault left it would pass for nothing, and it may need that one to break a promise.
  const bool gutted = fit.scenario.faults.empty() || !scenario.violations.empty();
  if (gutted && !fit.not_applicable.empty() && fit.reason_to_skip.empty()) {
    fit.reason_to_skip = "not applicable to a library: " + fit.not_applicable.front();
  }
  leaveOutRequestKeys(fit);
  leaveOutExpectations(fit);
  return fit;
}

bool needsRelay(const harness::Scenario& scenario, bool kernel_cuts) {
  return std::ranges::any_of(scenario.faults, [kernel_cuts](const harness::Fault& fault) {
    const std::string_view action = fault.action->name;
    if (!fault.action->scope.one_way && action != "conn_reset") return false;
    const harness::Harm harm = actionOf(*fault.action).harm(fault);
    const bool kernels =
        kernel_cuts && harm.tcp && harm.control && (action == "partition" || action == "throttle");
    return (harm.tcp || harm.control) && !kernels;
  });
}

}  // namespace moonquake::live
