// Running scenarios that exist only as text, each in a child process.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "harness/campaign/campaign.h"

namespace moonquake::explore {

inline constexpr std::string_view kDeterminism = "determinism";

struct Bench {
  cli::Isolation isolation{};
  /// For every run. Tests plant bugs with it.
  harness::RunOptions options{};
  /// Names a text in messages, and is where its relative paths start.
  std::string file = "explore";
};

/// Throws std::runtime_error, with the errors, if the text is not a scenario.
harness::Scenario scenarioOf(const std::string& text, const Bench& bench);

/// Makes and runs trial `index`, in its child. `options` are the bench's, with a sink for events.
using Trial = std::function<reports::Run(std::uint64_t index, harness::RunOptions options)>;
/// Called with each result in order, and several times a second with null. Returns whether to go
/// on. After a no it still gets the trials that had ended, which may leave gaps.
using TrialSink = std::function<bool(std::uint64_t index, reports::Run* run)>;

/// A trial whose process dies has failed, whatever its scenario's `violations` say.
void runTrials(const Bench& bench, std::uint64_t count, const Trial& trial, const TrialSink& sink);

/// A simulated run of the scenario's own seed. It is repeated, and fails as `determinism` if the
/// two traces differ.
reports::Run runTwice(const harness::Scenario& scenario, const harness::RunOptions& options);

/// Triage's, for the first failure of the run; empty if it did not fail.
std::string signatureOf(const reports::Run& run);

}  // namespace moonquake::explore
