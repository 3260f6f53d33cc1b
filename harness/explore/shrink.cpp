#include "harness/explore/shrink.h"

#include <algorithm>
#include <chrono>
#include <span>
#include <utility>

#include "engine/util/text/quantity.h"
#include "harness/campaign/interruption.h"
#include "harness/explore/generator.h"
#include "harness/scenario/load.h"
#include "harness/scenario/scenario.h"

namespace moonquake::explore {
namespace {

// The child index at each level, from the root down to one item of a tree.
using TreePath = std::vector<std::size_t>;

bool isOneOf(std::string_view key, std::initializer_list<std::string_view> keys) {
  return std::ranges::count(keys, key) > 0;
}

/// Returns the largest of 1, 2, 5, 10, 20 and so on that is at most `value`, or 0 for 0.
std::uint64_t roundDown(std::uint64_t value) {
  std::uint64_t unit = 1;
  while (unit <= value / 10) unit *= 10;
  const std::uint64_t digit = value / unit;
  return unit * (digit >= 5 ? 5 : std::min<std::uint64_t>(digit, 2));
}

/// Returns the two ends of a range, or round values below a time, a size or a count.
std::vector<std::string> smallerValues(const std::string& value) {
  if (const std::size_t dots = value.find(".."); dots != std::string::npos) {
    return {value.substr(0, dots), value.substr(dots + 2)};
  }
  Duration time{};
  std::uint64_t number = 0;
  const bool is_time = text::parseDuration(value, time).ok();
  if (is_time) number = time.count();
  if ((!is_time && !text::parseSize(value, number).ok()) || number == 0) return {};

  std::vector<std::uint64_t> smaller = {is_time ? 0U : 1U, roundDown(number / 10),
                                        roundDown(number - 1)};
  smaller.erase(std::unique(smaller.begin(), smaller.end()), smaller.end());
  std::vector<std::string> texts;
  for (const std::uint64_t each : smaller) {
    if (each == number || (each == 0 && !is_time)) continue;
    texts.push_back(is_time ? text::formatDuration(Duration(each)) : std::to_string(each));
  }
  return texts;
}

void removeNodeReferences(YamlTree& item, const std::string& name) {
  if (item.isList() && isOneOf(item.key, {"from", "to", "node", "peer"})) {
    std::erase_if(item.children, [&](const YamlTree& entry) { return entry.text == name; });
    if (item.children.size() == 1)
      item = {.kind = YamlTree::Kind::kText, .text = item.children[0].text, .key = item.key};
  }
  for (YamlTree& child : item.children) removeNodeReferences(child, name);
}

class ShrinkCandidateBuilder {
 public:
  ShrinkCandidateBuilder(const YamlTree& scenario, bool may_widen)
      : scenario_(scenario), may_widen_(may_widen) {}

  std::vector<YamlTree> all() && {
    // A failure on ideal hardware is the easiest to follow, so that is tried first.
    if (scenario_.find("hardware") != nullptr) erase(edit({}), "hardware");
    for (const std::string_view list : {"faults", "workload"}) removeEntries(list);
    removeNodes();
    if (scenario_.find("duration") == nullptr) {
      for (const std::string& time :
           smallerValues(text::formatDuration(harness::Scenario().duration)))
        put(edit({}), "duration", time);
    }
    for (const auto step :
         {&ShrinkCandidateBuilder::removeKey, &ShrinkCandidateBuilder::narrowChoice,
          &ShrinkCandidateBuilder::reduceValue})
      walk(step, {});
    return std::move(reductions_);
  }

 private:
  using Step = void (ShrinkCandidateBuilder::*)(const TreePath&);

  template <typename Tree>
  static Tree& at(Tree& root, std::span<const std::size_t> path) {
    return path.empty() ? root : at(root.children[path[0]], path.subspan(1));
  }

  /// Starts a new reduction as a copy of the scenario, and returns its item at `path`.
  YamlTree& edit(std::span<const std::size_t> path) {
    return at(reductions_.emplace_back(scenario_), path);
  }

  void walk(Step step, TreePath path) {
    if (!path.empty()) (this->*step)(path);
    const YamlTree& item = at(scenario_, path);
    // The user's expectations are kept whole or removed whole, and never edited. Nor is the engine.
    if (isOneOf(item.key, {"expect", "violations", "profile"})) return;
    for (path.push_back(0); path.back() < item.children.size(); ++path.back()) walk(step, path);
  }

  /// Removes each half of the list, then each quarter, and so on down to single entries.
  void removeEntries(std::string_view key) {
    const YamlTree* list = scenario_.find(key);
    if (list == nullptr || !list->isList()) return;
    const std::size_t size = list->children.size();
    for (std::size_t length = size / 2; length > 0; length /= 2) {
      for (std::size_t first = 0; first < size; first += length) {
        std::vector<YamlTree> rest = list->children;
        rest.erase(rest.begin() + first, rest.begin() + std::min(first + length, size));
        put(edit({}), key, listOf(std::move(rest)));
      }
    }
  }

  void removeNodes() {
    for (const YamlTree& node : scenario_.find("nodes")->children) {
      YamlTree nodes = *scenario_.find("nodes");
      erase(nodes, node.key);
      YamlTree& reduction = edit({});
      put(reduction, "nodes", nodes);
      removeNodeReferences(reduction, node.key);
    }
  }

  void removeKey(const TreePath& path) {
    const std::span parent = std::span(path).first(path.size() - 1);
    if (at(scenario_, path).isNull()) return;  // It is not printed anyway.
    const std::string& key = at(scenario_, path).key;
    // Removing one of these keys would make the scenario do more, not less.
    const bool is_limit =
        isOneOf(key, {"duration", "size", "rate", "inflight", "stop", "times", "limit", "node",
                      "violations", "pauses", "version", "name", "seed"});
    if (isOneOf(key, {"nodes", "workload", "hardware", "from", "to", "do"})) return;
    // These say what is being tested, and where the seed has its meaning.
    if (isOneOf(key, {"library", "profile", "modes"})) return;
    if (!at(scenario_, parent).isMap() || at(scenario_, parent).key == "nodes" || is_limit) return;
    if (!may_widen_ &&
        isOneOf(key, {"for", "only", "nic", "peer", "peer_nic", "one_way", "chance"}))
      return;
    YamlTree& map = edit(parent);
    erase(map, key);
    if (key == "every") erase(map, "times");
    if (key != "when") return;
    erase(map, "nth");
    erase(map, "after");
  }

  void narrowChoice(const TreePath& path) {
    const YamlTree& item = at(scenario_, path);
    if (item.isList() && isOneOf(item.key, {"from", "to", "node", "peer", "only", "transports"})) {
      if (item.children.size() < 2) return;
      for (const YamlTree& entry : item.children) {
        put(edit(std::span(path).first(path.size() - 1)), item.key, entry);
      }
    } else if (item.key == "node" && item.text == "any") {
      for (const YamlTree& node : scenario_.find("nodes")->children) edit(path).text = node.key;
    } else if (item.key == "op" && item.text == "mixed") {
      edit(path).text = "read";
    } else if (isOneOf(item.key, {"hardware", "base"}) &&
               isOneOf(item.text, {"roce-rails", "infiniband"})) {
      edit(path).text = "roce";
    } else if (path.size() == 1 && item.key == "hardware" && item.find("base") != nullptr) {
      put(edit({}), item.key, item.find("base")->text);
    }
  }

  void reduceValue(const TreePath& path) {
    const YamlTree& item = at(scenario_, path);
    if (!item.isText() ||
        !isOneOf(item.key, {"duration", "count", "nics", "threads", "extra_callers", "size",
                            "batch", "inflight", "rate", "at", "start", "nth", "after", "for",
                            "times", "limit", "delay", "jitter", "timeout"})) {
      return;
    }
    for (const std::string& value : smallerValues(item.text)) edit(path).text = value;
  }

  const YamlTree& scenario_;
  bool may_widen_;
  std::vector<YamlTree> reductions_;
};

}  // namespace

std::vector<YamlTree> reductionsOf(const YamlTree& scenario, bool may_widen) {
  return ShrinkCandidateBuilder(scenario, may_widen).all();
}

namespace {

using reports::RunResult;

// A reduction changes the run's random draws, so it may lose the failure just by chance.
constexpr std::uint64_t kSeedsPerReduction = 6;
// A race may show on only a few of a scenario's schedules.
constexpr std::uint64_t kMaxSeedsPerReduction = 48;
constexpr std::uint64_t kFailuresToSample = 3;

YamlTree withSeed(YamlTree scenario, std::uint64_t seed) {
  put(scenario, "seed", std::to_string(seed));
  return scenario;
}

/// Returns a time, counted from the start of traffic, by which the run had got its signature.
Duration timeOfFailure(const RunResult& run) {
  const std::vector<double>& times = run.timeline.violation_times;
  const bool crashed =
      std::ranges::count(run.violations, "crash", &reports::Violation::promise) > 0;
  const double seconds = crashed || times.empty() ? run.simulated_seconds : times.front();
  return std::chrono::duration_cast<Duration>(
      std::chrono::duration<double>(std::max(seconds, 0.0)));
}

class Shrinker {
 public:
  Shrinker(const TrialOptions& trial_options, ShrinkResult& best,
           const std::function<bool()>& should_continue)
      : trial_options_(trial_options),
        best_(best),
        should_continue_(should_continue),
        signature_(signatureOf(best.run)),
        first_violation_(best.run.violations.at(0)),
        inside_fault_model_(insideFaultModel(scenarioOf(print(best.scenario), trial_options))) {
    // Many trials fail, and each failure in a reused child would be run twice.
    trial_options_.isolation.reuse_children = false;
    trial_options_.run_options.make_observer =
        nullptr;  // The number of trials depends on jobs and timing, so they add no coverage.
    if (trial_options.mode == harness::RunMode::kLockstep)
      trial_options_.run_options.max_recovery_time = timeOfFailure(best.run) + kShortRecoveryTime;
  }

  /// Makes one pass over the reductions, trying up to `seeds` seeds for each. Returns whether any
  /// was accepted.
  bool pass(std::uint64_t seeds) {
    bool progressed = false;
    for (std::size_t from = 0; shouldContinue(); progressed = true) {
      std::vector<YamlTree> reductions =
          reductionsOf(best_.scenario, first_violation_.promise != "expect");
      // Reductions before the last accepted one have hardly changed, so they wait for the next
      // pass.
      reductions.erase(reductions.begin(), reductions.begin() + std::min(from, reductions.size()));
      const std::optional<std::size_t> accepted = firstThatStillFails(reductions, seeds);
      if (!accepted) break;
      from += *accepted;
    }
    return progressed;
  }

  /// Returns how many seeds a reduction needs if it fails as often as the best scenario does. Runs
  /// are too slow in lockstep to give every failure as many as a rare race needs.
  std::uint64_t seedsNeeded() {
    if (trial_options_.mode != harness::RunMode::kLockstep) return kSeedsPerReduction;
    std::uint64_t tried = 0;
    std::uint64_t failed = 0;
    runTrials(
        trial_options_, kMaxSeedsPerReduction,
        [&](std::uint64_t index, const harness::RunOptions& options) {
          return runCandidate(withSeed(best_.scenario, kMaxSeedsPerReduction + index), options);
        },
        [&](std::uint64_t, RunResult* run) {
          if (run != nullptr && failed < kFailuresToSample) {
            ++tried;
            failed += failsTheSameWay(*run) ? 1 : 0;
          }
          return failed < kFailuresToSample && shouldContinue();
        });
    best_.trials += tried;
    return std::max(tried, kFailuresToSample);
  }

  /// Runs the best scenario as `run` would. Returns false if it does not fail as it did before.
  bool repeats() {
    const auto replay = [this] {
      return runTrial(trial_options_, [&](std::uint64_t, const auto& options) {
        return runCandidate(best_.scenario, options);
      });
    };
    // A trial that a budget may have cut short has another hash than a whole run.
    const bool had_budget = std::exchange(trial_options_.run_options.max_recovery_time,
                                          Duration::max()) != Duration::max();
    const RunResult run = replay();
    return campaign::interrupted() ||
           (std::ranges::count(run.violations, best_.run.violations.at(0)) > 0 &&
            run.trace_hash == (had_budget ? replay() : best_.run).trace_hash);
  }

  bool shouldContinue() const { return !campaign::interrupted() && should_continue_(); }

 private:
  std::optional<std::size_t> firstThatStillFails(const std::vector<YamlTree>& reductions,
                                                 std::uint64_t seeds) {
    const auto candidate_at = [&](std::uint64_t index) {
      const YamlTree& reduction = reductions[index / seeds];
      return index % seeds > 0 ? withSeed(reduction, index % seeds) : reduction;
    };
    std::optional<std::size_t> accepted;
    runTrials(
        trial_options_, reductions.size() * seeds,
        [&](std::uint64_t index, const harness::RunOptions& options) {
          return runCandidate(candidate_at(index), options);
        },
        [&](std::uint64_t index, RunResult* run) {
          if (accepted) return false;
          if (run == nullptr) return shouldContinue();
          ++best_.trials;
          if (!failsTheSameWay(*run)) return true;
          best_.scenario = candidate_at(index);
          best_.run = std::move(*run);
          accepted = index / seeds;
          return false;
        });
    return accepted;
  }

  RunResult runCandidate(const YamlTree& reduction, const harness::RunOptions& options) const {
    const auto scenario = harness::parseScenario(print(reduction), trial_options_.file).scenario;
    // Stay inside the fault model: without checksums a flipped bit also violates `integrity`, but
    // for a different reason.
    if (!scenario || (inside_fault_model_ && !insideFaultModel(*scenario))) {
      return {.verdict = reports::Verdict::kSkipped};
    }
    return first_violation_.promise == kDeterminism ? runTwice(trial_options_, *scenario, options)
                                                    : runOnce(trial_options_, *scenario, options);
  }

  bool failsTheSameWay(RunResult& run) const {
    run.scenario = best_.run.scenario;
    if (signatureOf(run) != signature_) return false;
    // Any expectation can be missed by doing less, so it must be missed by just as much.
    return first_violation_.promise != "expect" || run.violations.at(0) == first_violation_;
  }

  TrialOptions trial_options_;
  ShrinkResult& best_;
  const std::function<bool()>& should_continue_;
  const std::string signature_;
  const reports::Violation first_violation_;
  const bool inside_fault_model_;
};

}  // namespace

ShrinkResult shrink(const TrialOptions& trial_options, YamlTree scenario, RunResult failure,
                    const std::function<bool()>& should_continue) {
  ShrinkResult best{std::move(scenario), std::move(failure)};
  Shrinker shrinker(trial_options, best, should_continue);
  while (shrinker.pass(1) || shrinker.pass(shrinker.seedsNeeded())) {
  }
  best.finished = shrinker.shouldContinue();
  if (trial_options.mode == harness::RunMode::kLockstep) best.repeats = shrinker.repeats();
  return best;
}

}  // namespace moonquake::explore
