#include "harness/run/expectation_checker.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/util/text/quantity.h"
#include "harness/lockstep/lockstep.h"
#include "reports/text/formatting.h"

namespace moonquake::harness {
namespace {

bool isNodeMetric(ExpectMetric metric) {
  using enum ExpectMetric;
  return metric == kQps || metric == kFds || metric == kMemoryGrowth || metric == kFdGrowth ||
         metric == kQpGrowth;
}

bool expectsZero(const ExpectBlock& block, ExpectMetric metric) {
  return std::ranges::any_of(block.expectations, [metric](const Expectation& expectation) {
    return expectation.metric == metric && expectation.requiresZero();
  });
}

bool mayBeSchedulersDelay(const Expectation& expectation, std::uint64_t measured) {
  if (expectation.metric != ExpectMetric::kStall && expectation.metric != ExpectMetric::kLatency)
    return false;
  const std::uint64_t delay = std::min<std::uint64_t>(measured, lockstep::kMaxDelay.count());
  return expectation.isExceededBy(measured) && !expectation.isExceededBy(measured - delay);
}

bool failsOverQuickly(const NodeSpec& node) {
  return node.capabilities.has_failover && node.capabilities.takes_settings;
}

}  // namespace

bool expectsNoTask(const Scenario& scenario, std::size_t flow,
                   std::optional<DurationRange> between) {
  const Duration from = between ? between->low : Duration(0);
  const Duration to = between ? between->high : scenario.duration;
  const auto expects_none = [&](const ExpectBlock& block) {
    if (block.between && (block.between->low > from || block.between->high < to)) return false;
    return expectsZero(block, ExpectMetric::kSubmitted) ||
           expectsZero(block, ExpectMetric::kCompleted);
  };
  return std::ranges::any_of(scenario.expect, expects_none) ||
         std::ranges::any_of(scenario.flows[flow].expect, expects_none);
}

ExpectationChecker::ExpectationChecker(RunHistory& history, const ExpectBlock& block,
                                       std::optional<std::size_t> flow)
    : history_(history), block_(block), flow_(flow), window_(history, flow, block.between) {
  history.addObserver(window_);
}

ExpectationChecker::Outcome ExpectationChecker::evaluate(const Expectation& expectation,
                                                         RunMode mode,
                                                         const PathAvailability& paths) const {
  const bool met = expectation.isMetBy(window_.measure(expectation)) && !isExceeded(expectation);
  if (met && !isVacuous(expectation)) return Outcome::kMet;
  if (!includesMode(block_.modes, mode)) return Outcome::kNotJudged;
  if (met) return Outcome::kVacuous;
  if (mode == RunMode::kLockstep && mayBeSchedulersDelay(expectation, window_.measure(expectation)))
    return Outcome::kNotJudged;
  return mode == RunMode::kLive && dependsOnSpeed(expectation, paths) ? Outcome::kMissedMaybeSlow
                                                                      : Outcome::kMissed;
}

bool ExpectationChecker::isExceeded(const Expectation& expectation) const {
  return expectation.isExceededBy(window_.measure(expectation) + unsentAgainst(expectation));
}

std::vector<FlowPairIndex> ExpectationChecker::untestedFlowPairs(const Expectation& expectation,
                                                                 RunMode mode) const {
  // A flow pair that has a batch due and sends nothing is waiting, which `stall` does measure.
  if (!block_.between || !expectation.isMetBy(0) || expectation.metric == ExpectMetric::kStall ||
      isNodeMetric(expectation.metric) || !includesMode(block_.modes, mode)) {
    return {};
  }
  std::vector<FlowPairIndex> flow_pairs = window_.idleFlowPairs();
  std::erase_if(flow_pairs, [this](FlowPairIndex flow_pair) {
    return expectsNoTask(history_.scenario(), history_.flowPairs()[flow_pair].flow, block_.between);
  });
  return flow_pairs;
}

const Expectation* ExpectationChecker::find(ExpectMetric metric) const {
  const auto found = std::ranges::find(block_.expectations, metric, &Expectation::metric);
  return found == block_.expectations.end() ? nullptr : &*found;
}

bool ExpectationChecker::includesUnsent(const Expectation& expectation) const {
  return expectation.metric == ExpectMetric::kFailed &&
         expectation.reason == FailureReason::kNone && find(ExpectMetric::kUnsent) == nullptr;
}

std::uint64_t ExpectationChecker::unsentAgainst(const Expectation& expectation) const {
  return includesUnsent(expectation) ? window_.stats().unsent : 0;
}

bool ExpectationChecker::isVacuous(const Expectation& expectation) const {
  if (window_.stats().submitted > 0 || window_.measure(expectation) > 0) return false;
  if (isNodeMetric(expectation.metric) || expectsZero(block_, ExpectMetric::kSubmitted))
    return false;
  // `completed: 0` is a real result if there was traffic that could have completed.
  const bool had_traffic = window_.stats().unsent > 0 || !window_.idleFlowPairs().empty();
  return !had_traffic || !expectsZero(block_, ExpectMetric::kCompleted);
}

std::uint64_t ExpectationChecker::amountAtAnySpeed(const Expectation& expectation,
                                                   const PathAvailability& paths) const {
  const std::uint64_t amount = window_.measureAtAnySpeed(expectation, paths);
  if (!includesUnsent(expectation)) return amount;
  return amount + window_.measureAtAnySpeed({.metric = ExpectMetric::kUnsent}, paths);
}

// In a live run, how much happens and when depends on the machine's speed. Whether something
// happens at all does not, unless the engine's watchdogs cause it. docs/internals/live-runs.md has
// these rules as a table.
bool ExpectationChecker::dependsOnSpeed(const Expectation& expectation,
                                        const PathAvailability& paths) const {
  const std::uint64_t measured = window_.measure(expectation);
  const bool too_many = isExceeded(expectation);
  const bool timed = block_.between.has_value();
  const Scenario& scenario = history_.scenario();
  switch (expectation.metric) {
    case ExpectMetric::kMemoryGrowth:
    case ExpectMetric::kFdGrowth:
    case ExpectMetric::kQpGrowth:
      return false;
    case ExpectMetric::kFallbacks:
      return timed;
    case ExpectMetric::kLatency:
    case ExpectMetric::kRefused:
      return true;
    case ExpectMetric::kFailedBatches:
    case ExpectMetric::kFailedNotifications:
      // Each failed batch has a failed task, and `failed` tells which of those are certain.
      return too_many && window_.measureAtAnySpeed({.metric = ExpectMetric::kFailed}, paths) <
                             window_.stats().failed;
    case ExpectMetric::kFailed:
    case ExpectMetric::kUnsent:
      return too_many && !expectation.isExceededBy(amountAtAnySpeed(expectation, paths));
    case ExpectMetric::kStall:
      return !too_many || !expectation.isExceededBy(amountAtAnySpeed(expectation, paths));
    case ExpectMetric::kQps:
    case ExpectMetric::kFds:
      return timed || (measured > 0 && !too_many);
    case ExpectMetric::kFailovers:
      return timed || measured > 0;
    case ExpectMetric::kConnects:
      return timed || (measured > 0 && !expectation.requiresZero());
    case ExpectMetric::kBytes:
    case ExpectMetric::kCompleted:
      if (!expectation.isMetBy(0)) {
        if (window_.everCompleted(expectation)) return true;
        // The watchdogs decide which transport is used in a window, and a slow machine may leave a
        // window empty. Neither explains a window in which every task failed.
        const bool all_lost = window_.stats().completed == 0 &&
                              amountAtAnySpeed({.metric = ExpectMetric::kFailed}, paths) > 0;
        return timed && !all_lost;
      }
      if (expectation.transport != UNSPEC && expectation.transport != scenario.transports.front()) {
        // A slow machine explains that only for an engine with watchdogs as quick as ours.
        if (std::ranges::any_of(scenario.nodes, failsOverQuickly)) return true;
      }
      break;
    case ExpectMetric::kSubmitted:
      if (timed && !too_many) return true;
      break;
  }
  if (!expectation.requiresZero()) return measured > 0;
  // A fault that is triggered by an event may fire too late for the window.
  return timed && std::ranges::any_of(scenario.faults, [](auto& f) { return f.when.has_value(); });
}

std::string ExpectationChecker::describe(const Expectation& expectation) const {
  const std::uint64_t measured = window_.measure(expectation);
  const std::uint64_t unsent = unsentAgainst(expectation);
  if (unsent == 0 || !isExceeded(expectation)) {
    return scopeText("", ", ") + expectation.describe(measured);
  }
  return fmt::format("{}{} (that counts {} that could never be sent)", scopeText("", ", "),
                     expectation.describe(measured + unsent), reports::pluralize(unsent, "task"));
}

std::string ExpectationChecker::name(const Expectation& expectation) const {
  return expectation.key + scopeText(" ", "");
}

std::string ExpectationChecker::scopeText(std::string_view before, std::string_view after) const {
  std::string text;
  if (flow_) text += fmt::format("{}in flow {}{}", before, *flow_ + 1, after);
  if (const auto& between = block_.between) {
    text += fmt::format("{}between {} and {}{}", before, text::formatDuration(between->low),
                        text::formatDuration(between->high), after);
  }
  return text;
}

}  // namespace moonquake::harness
