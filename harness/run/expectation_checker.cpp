#include "harness/run/expectation_checker.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/util/text/quantity.h"
#include "reports/text/formatting.h"

namespace moonquake::harness {
namespace {

bool measuresNodes(Measure measure) {
  using enum Measure;
  return measure == kQps || measure == kFds || measure == kMemoryGrowth || measure == kFdGrowth ||
         measure == kQpGrowth;
}

bool statesNone(const ExpectBlock& block, Measure measure) {
  return std::ranges::any_of(block.expectations, [measure](const Expectation& expectation) {
    return expectation.measure == measure && expectation.demandsNone();
  });
}

}  // namespace

bool expectsNoTask(const Scenario& scenario, std::size_t flow,
                   std::optional<DurationRange> between) {
  const Duration from = between ? between->low : Duration(0);
  const Duration to = between ? between->high : scenario.duration;
  const auto says_so = [&](const ExpectBlock& block) {
    if (block.between && (block.between->low > from || block.between->high < to)) return false;
    return statesNone(block, Measure::kSubmitted) || statesNone(block, Measure::kCompleted);
  };
  return std::ranges::any_of(scenario.expect, says_so) ||
         std::ranges::any_of(scenario.flows[flow].expect, says_so);
}

Demand::Demand(History& history, const ExpectBlock& block, std::optional<std::size_t> flow)
    : history_(history), block_(block), flow_(flow), window_(history, flow, block.between) {
  history.add(window_);
}

Demand::Outcome Demand::judge(const Expectation& expectation, Mode mode, const Paths& paths) const {
  const bool met = expectation.holds(window_.measure(expectation)) && !isExceeded(expectation);
  if (met && !isVacuous(expectation)) return Outcome::kMet;
  if (std::ranges::count(block_.modes, mode) == 0) return Outcome::kNotJudged;
  if (met) return Outcome::kVacuous;
  return mode == Mode::kLive && dependsOnSpeed(expectation, paths) ? Outcome::kDoubtful
                                                                   : Outcome::kMissed;
}

bool Demand::isExceeded(const Expectation& expectation) const {
  return expectation.isExceededBy(window_.measure(expectation) + unsentAgainst(expectation));
}

std::vector<LaneIndex> Demand::untestedLanes(const Expectation& expectation, Mode mode) const {
  // A pair that is due and sends nothing is waiting, which `stall` does measure.
  if (!block_.between || !expectation.holds(0) || expectation.measure == Measure::kStall ||
      measuresNodes(expectation.measure) || std::ranges::count(block_.modes, mode) == 0) {
    return {};
  }
  std::vector<LaneIndex> lanes = window_.silentLanes();
  std::erase_if(lanes, [this](LaneIndex lane) {
    return expectsNoTask(history_.scenario(), history_.lanes()[lane].flow, block_.between);
  });
  return lanes;
}

const Expectation* Demand::find(Measure measure) const {
  const auto found = std::ranges::find(block_.expectations, measure, &Expectation::measure);
  return found == block_.expectations.end() ? nullptr : &*found;
}

bool Demand::includesUnsent(const Expectation& expectation) const {
  return expectation.measure == Measure::kFailed && expectation.reason == FailureReason::kNone &&
         find(Measure::kUnsent) == nullptr;
}

std::uint64_t Demand::unsentAgainst(const Expectation& expectation) const {
  return includesUnsent(expectation) ? window_.stats().unsent : 0;
}

bool Demand::isVacuous(const Expectation& expectation) const {
  if (window_.stats().submitted > 0 || window_.measure(expectation) > 0) return false;
  if (measuresNodes(expectation.measure) || statesNone(block_, Measure::kSubmitted)) return false;
  // That nothing completes is a finding, if there was traffic to complete.
  const bool had_traffic = window_.stats().unsent > 0 || !window_.silentLanes().empty();
  return !had_traffic || !statesNone(block_, Measure::kCompleted);
}

std::uint64_t Demand::amountAtAnySpeed(const Expectation& expectation, const Paths& paths) const {
  const std::uint64_t amount = window_.measureAtAnySpeed(expectation, paths);
  if (!includesUnsent(expectation)) return amount;
  return amount + window_.measureAtAnySpeed({.measure = Measure::kUnsent}, paths);
}

// Live, how much happens and when depends on the machine. Whether a thing happens at all does not,
// unless the engine's watchdogs bring it about. docs/live.md has these rules as a table.
bool Demand::dependsOnSpeed(const Expectation& expectation, const Paths& paths) const {
  const std::uint64_t measured = window_.measure(expectation);
  const bool too_many = isExceeded(expectation);
  const bool timed = block_.between.has_value();
  const Scenario& scenario = history_.scenario();
  switch (expectation.measure) {
    case Measure::kMemoryGrowth:
    case Measure::kFdGrowth:
    case Measure::kQpGrowth:
      return false;
    case Measure::kFailed:
    case Measure::kUnsent:
      return too_many && !expectation.isExceededBy(amountAtAnySpeed(expectation, paths));
    case Measure::kStall:
      return !too_many || !expectation.isExceededBy(amountAtAnySpeed(expectation, paths));
    case Measure::kQps:
    case Measure::kFds:
      return timed || (measured > 0 && !too_many);
    case Measure::kFailovers:
      return timed || measured > 0;
    case Measure::kConnects:
      return timed || (measured > 0 && !expectation.demandsNone());
    case Measure::kBytes:
    case Measure::kCompleted:
      if (!expectation.holds(0)) {
        if (window_.everCompleted(expectation)) return true;
        // Which transport serves in a window is up to the watchdogs, and a slow machine may leave
        // a window empty. Neither explains one in which every task was lost.
        const bool all_lost = window_.stats().completed == 0 &&
                              amountAtAnySpeed({.measure = Measure::kFailed}, paths) > 0;
        return timed && !all_lost;
      }
      if (expectation.transport != UNSPEC && expectation.transport != scenario.transports.front()) {
        return true;
      }
      break;
    case Measure::kSubmitted:
      if (timed && !too_many) return true;
      break;
  }
  if (!expectation.demandsNone()) return measured > 0;
  // A fault that waits for an event may come too late for the window.
  return timed && std::ranges::any_of(scenario.faults, [](auto& f) { return f.when.has_value(); });
}

std::string Demand::describe(const Expectation& expectation) const {
  const std::uint64_t measured = window_.measure(expectation);
  const std::uint64_t unsent = unsentAgainst(expectation);
  if (unsent == 0 || !isExceeded(expectation)) {
    return context("", ", ") + expectation.describe(measured);
  }
  return fmt::format("{}{} (that counts {} that could never be sent)", context("", ", "),
                     expectation.describe(measured + unsent), reports::counted(unsent, "task"));
}

std::string Demand::name(const Expectation& expectation) const {
  return expectation.key + context(" ", "");
}

std::string Demand::context(std::string_view before, std::string_view after) const {
  std::string text;
  if (flow_) text += fmt::format("{}in flow {}{}", before, *flow_ + 1, after);
  if (const auto& between = block_.between) {
    text += fmt::format("{}between {} and {}{}", before, text::formatDuration(between->low),
                        text::formatDuration(between->high), after);
  }
  return text;
}

}  // namespace moonquake::harness
