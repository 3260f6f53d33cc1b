#include "harness/run/scale_to_limits.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "engine/util/text/quantity.h"
#include "harness/workload/node_settings.h"

namespace moonquake::harness {
namespace {

struct Deadlines {
  Duration written = Duration::max();  ///< The shortest that an engine's longer one replaces.
  Duration engine{};                   ///< The longest that replaces a shorter one.
};

Deadlines replacedDeadlines(const Scenario& scenario) {
  Deadlines deadlines;
  for (const Flow& flow : scenario.flows) {
    for (const NodePair pair : flow.pairs) {
      const auto own = scenario.nodes[pair.from].capabilities.limits.deadline;
      if (!own) continue;
      const Duration written =
          flow.timeout ? flow.timeout->high : NodeSettings(scenario, pair.from).transfer_timeout;
      if (*own <= written) continue;
      deadlines = {std::min(deadlines.written, written), std::max(deadlines.engine, *own)};
    }
  }
  return deadlines;
}

/// The length of each pause, by its moment in the scenario as it was written.
using Pauses = std::map<Duration, Duration>;

bool stopsTraffic(const Fault& fault) {
  return fault.action->kind != ActionKind::kSingleAct &&
         (fault.action->traits.blocks_traffic || fault.action->name == "port_down");
}

/// Returns the latest times at which the fault's first activation is meant to begin and to end.
DurationRange firstActivation(const Scenario& scenario, const Fault& fault) {
  const Duration begin =
      fault.at.value_or(Duration(0)).high + fault.after.value_or(Duration(0)).high;
  const Duration by_default =
      fault.action->kind == ActionKind::kSingleAct ? Duration(0) : scenario.duration;
  return {begin, std::min(scenario.duration, begin + fault.duration.value_or(by_default).high)};
}

Duration lastEnd(const Scenario& scenario, const Fault& fault) {
  const Duration first_end = firstActivation(scenario, fault).high;
  if (!fault.every) return first_end;
  const Duration left = scenario.duration - first_end;
  if (!fault.times || std::cmp_greater(fault.times->high - 1, left / fault.every->high))
    return scenario.duration;
  return first_end + static_cast<Duration::rep>(fault.times->high - 1) * fault.every->high;
}

/// Faults that overlap share one pause.
void addDeadlinePauses(const Scenario& scenario, const Deadlines& deadlines, Pauses& pauses) {
  std::vector<DurationRange> outlasting;
  for (const Fault& fault : scenario.faults) {
    const DurationRange active = firstActivation(scenario, fault);
    if (stopsTraffic(fault) && active.high - active.low > deadlines.written)
      outlasting.push_back(active);
  }
  std::ranges::sort(outlasting, std::greater(), &DurationRange::low);
  for (const auto [begin, end] : outlasting) {
    if (pauses.empty() || pauses.begin()->first >= end)
      pauses[begin + deadlines.written] = deadlines.engine;
  }
}

/// Returns the times at which a flow, or a window of expectations, begins.
std::set<Duration> checkpoints(const Scenario& scenario) {
  std::set<Duration> times;
  const auto add_windows = [&times](const std::vector<ExpectBlock>& blocks) {
    for (const ExpectBlock& block : blocks) {
      if (block.between && includesMode(block.modes, RunMode::kLockstep))
        times.insert(block.between->low);
    }
  };
  add_windows(scenario.expect);
  for (const Flow& flow : scenario.flows) {
    times.insert(flow.start.low);
    add_windows(flow.expect);
  }
  return times;
}

void addRecoveryPauses(const Scenario& scenario, Duration recovery, Pauses& pauses) {
  std::multimap<Duration, const Fault*> by_start;
  for (const Fault& fault : scenario.faults)
    by_start.emplace(fault.at.value_or(Duration(0)).low, &fault);
  const std::set<Duration> checks = checkpoints(scenario);
  Duration quiet_from{};
  bool traffic_stopped = false;
  for (auto next = by_start.begin(); next != by_start.end();) {
    quiet_from = std::max(quiet_from, lastEnd(scenario, *next->second));
    traffic_stopped = traffic_stopped || stopsTraffic(*next->second);
    const bool is_last = ++next == by_start.end();
    const Duration quiet_until = is_last ? scenario.duration : next->first;
    const auto check = checks.upper_bound(quiet_from);
    const Duration until = check == checks.end() ? quiet_until : std::min(*check, quiet_until);
    // The middle leaves room for a fault that waited for an event, and so ends late.
    if (quiet_from < until && (until < quiet_until || (is_last && traffic_stopped)))
      pauses[quiet_from + (until - quiet_from) / 2] = recovery;
  }
}

void insertPauses(Scenario& scenario, const Pauses& pauses) {
  const auto delay = [&](Duration time) {
    Duration total{};
    for (const auto& [moment, length] : pauses) total += moment < time ? length : Duration(0);
    return total;
  };
  // A time that is drawn from a range must not fall into a pause, so both ends move alike.
  const auto postpone = [&](DurationRange& range) {
    range = {range.low + delay(range.low), range.high + delay(range.low)};
  };
  const auto stretch = [&](std::vector<ExpectBlock>& blocks) {
    for (ExpectBlock& block : blocks) {
      if (!block.between) continue;
      const auto [from, to] = *block.between;
      block.between = {from + delay(from), to + delay(to)};
    }
  };
  for (const auto& [moment, length] : pauses)
    scenario.pauses.emplace_back(moment + delay(moment), moment + delay(moment) + length);
  scenario.duration += delay(scenario.duration);
  stretch(scenario.expect);
  for (NodeSpec& node : scenario.nodes) node.start += delay(node.start);
  for (Fault& fault : scenario.faults) {
    if (fault.at) postpone(*fault.at);
  }
  for (Flow& flow : scenario.flows) {
    for (std::vector<TracedTask>& tasks : flow.replay) {
      for (TracedTask& task : tasks)
        task.at += delay(flow.start.low + task.at) - delay(flow.start.low);
    }
    postpone(flow.start);
    if (flow.stop) postpone(*flow.stop);
    stretch(flow.expect);
  }
}

}  // namespace

void scaleToLimits(Scenario& scenario) {
  const Deadlines deadlines = replacedDeadlines(scenario);
  Duration recovery{};
  for (const NodeSpec& node : scenario.nodes)
    recovery = std::max(recovery, node.capabilities.limits.recovery.value_or(Duration(0)));
  Pauses pauses;
  if (deadlines.engine > Duration(0)) addDeadlinePauses(scenario, deadlines, pauses);
  if (recovery > Duration(0)) addRecoveryPauses(scenario, recovery, pauses);
  if (scenario.may_pause && !pauses.empty()) insertPauses(scenario, pauses);
  for (NodeSpec& node : scenario.nodes) {
    if (const auto deadline = node.capabilities.limits.deadline)
      node.engine["transfer_timeout"] = text::formatDuration(*deadline);
  }
}

}  // namespace moonquake::harness
