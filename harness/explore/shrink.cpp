#include "harness/explore/shrink.h"

#include <algorithm>
#include <utility>

#include "harness/campaign/interruption.h"
#include "harness/explore/generator.h"
#include "harness/explore/reductions.h"
#include "harness/scenario/load.h"

namespace moonquake::explore {
namespace {

using reports::Run;

// A cut changes what is drawn, so it may lose the failure only by chance.
constexpr std::uint64_t kSeedsForACut = 6;

class Shrinker {
 public:
  Shrinker(const Bench& bench, Shrunk& best, const std::function<bool()>& go_on)
      : bench_(bench),
        best_(best),
        go_on_(go_on),
        signature_(signatureOf(best.run)),
        first_(best.run.violations.at(0)),
        fair_(insideFaultModel(scenarioOf(print(best.scenario), bench))) {
    bench_.isolation.streaks = false;  // Many trials fail, and each would be run twice.
    bench_.options.make_witness =
        nullptr;  // How many trials run depends on the jobs and the clock.
  }

  /// Goes once through the cuts, with up to that many seeds for each. Returns whether any held.
  bool pass(std::uint64_t seeds) {
    bool progressed = false;
    for (std::size_t from = 0; goingOn(); progressed = true) {
      std::vector<Draft> cuts = cutsOf(best_.scenario, first_.promise != "expect");
      // Those before the last one that held are much as they were, and are left to the next pass.
      cuts.erase(cuts.begin(), cuts.begin() + std::min(from, cuts.size()));
      const std::optional<std::size_t> held = firstThatHolds(cuts, seeds);
      if (!held) break;
      from += *held;
    }
    return progressed;
  }

  bool goingOn() const { return !cli::interrupted() && go_on_(); }

 private:
  std::optional<std::size_t> firstThatHolds(const std::vector<Draft>& cuts, std::uint64_t seeds) {
    const auto text_of = [&](std::uint64_t index) {
      Draft cut = cuts[index / seeds];
      if (index % seeds > 0) put(cut, "seed", std::to_string(index % seeds));
      return cut;
    };
    std::optional<std::size_t> held;
    runTrials(
        bench_, cuts.size() * seeds,
        [&](std::uint64_t index, const harness::RunOptions& options) {
          return attempt(text_of(index), options);
        },
        [&](std::uint64_t index, Run* run) {
          if (held) return false;
          if (run == nullptr) return goingOn();
          ++best_.trials;
          if (!failsAlike(*run)) return true;
          best_.scenario = text_of(index);
          best_.run = std::move(*run);
          held = index / seeds;
          return false;
        });
    return held;
  }

  Run attempt(const Draft& cut, const harness::RunOptions& options) const {
    const auto scenario = harness::parseScenario(print(cut), bench_.file).scenario;
    // Without checksums a flipped bit breaks `integrity` too, and that would be another story.
    if (!scenario || (fair_ && !insideFaultModel(*scenario))) {
      return {.verdict = reports::Verdict::kSkipped};
    }
    return first_.promise == kDeterminism ? runTwice(*scenario, options)
                                          : runSim(*scenario, scenario->seed, options);
  }

  bool failsAlike(Run& run) const {
    run.scenario = best_.run.scenario;
    if (signatureOf(run) != signature_) return false;
    // Any expectation can be missed by doing less, so it must be missed by just as much.
    return first_.promise != "expect" || run.violations.at(0) == first_;
  }

  Bench bench_;
  Shrunk& best_;
  const std::function<bool()>& go_on_;
  const std::string signature_;
  const reports::Violation first_;
  const bool fair_;
};

}  // namespace

Shrunk shrink(const Bench& bench, Draft scenario, Run failure, const std::function<bool()>& go_on) {
  Shrunk best{std::move(scenario), std::move(failure)};
  Shrinker shrinker(bench, best, go_on);
  while (shrinker.pass(1) || shrinker.pass(kSeedsForACut)) {
  }
  best.finished = shrinker.goingOn();
  return best;
}

}  // namespace moonquake::explore
