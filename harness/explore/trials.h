// Runs scenarios that exist only as text, each in a child process.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "harness/campaign/campaign.h"
#include "harness/live/live_run.h"

namespace moonquake::explore {

inline constexpr std::string_view kDeterminism = "determinism";

/// Waiting out an engine's time-outs in lockstep can cost as much as fifty runs that need not.
inline constexpr Duration kShortRecoveryTime = std::chrono::seconds(2);

struct TrialOptions {
  harness::RunMode mode = harness::RunMode::kSim;  ///< It is never kLive, whose runs do not repeat.
  live::LiveOptions live{};
  campaign::IsolationOptions isolation{};
  /// These apply to every run. Tests use them to plant bugs.
  harness::RunOptions run_options{};
  /// The file name that messages give for a scenario, and the base of its relative paths.
  std::string file = "explore";
  /// A run's signature is that of its first violation which is in neither of these. A run with no
  /// such violation passes.
  std::set<std::string> known_signatures{};
  std::set<std::string> not_promised{};
};

/// Throws std::runtime_error, with the first error, if the text is not a valid scenario.
harness::Scenario scenarioOf(const std::string& text, const TrialOptions& trial_options);

/// Builds and runs trial `index`, in its child process. `options` is `TrialOptions::run_options`
/// with a sink for events added.
using Trial = std::function<reports::RunResult(std::uint64_t index, harness::RunOptions options)>;
/// Called with each result in order, and several times a second with null. Returns whether to
/// continue. After returning false it still gets the trials that had already ended, so there may be
/// gaps.
using TrialSink = std::function<bool(std::uint64_t index, reports::RunResult* run)>;

/// A trial whose process dies has failed, whatever its scenario's `violations` say.
void runTrials(const TrialOptions& trial_options, std::uint64_t count, const Trial& trial,
               const TrialSink& sink);

/// Runs one trial. If the command is interrupted first, the result is a skipped run.
reports::RunResult runTrial(const TrialOptions& trial_options, const Trial& trial);

/// These run the scenario with its own seed. With `runTwice`, the run violates `determinism` if the
/// two traces differ.
reports::RunResult runOnce(const TrialOptions& trial_options, const harness::Scenario& scenario,
                           const harness::RunOptions& options);
reports::RunResult runTwice(const TrialOptions& trial_options, const harness::Scenario& scenario,
                            const harness::RunOptions& options);

/// Returns the triage signature of the run's first failure that is not in its `known`, or "" if the
/// run did not fail.
std::string signatureOf(const reports::RunResult& run);

}  // namespace moonquake::explore
