// Collects the sightings and test outcomes of all inputs, and keeps the root causes. Its memory is
// bounded.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "reports/triage/failure.h"
#include "reports/triage/sighting.h"

namespace moonquake::reports {

enum class TestOutcome : std::uint8_t { kPassed, kFailed, kHung };

class FailureCollector {
 public:
  /// Later calls concern this input.
  void beginInput(std::string_view name);
  const std::string& input() const { return inputs_.back(); }

  void add(FailureSighting sighting);
  void addTestOutcome(std::string_view test, TestOutcome outcome);
  /// Discards the current input's transient sightings, or those of one kind, because the job got
  /// past them.
  void clearTransient(std::string_view kind = {});
  bool hasRun(const std::string& test) const { return tests_run_.contains(test); }

  /// Notes that the current input shows a campaign not to be a pass.
  void addGap(std::string_view why);
  /// Takes one name, or several separated by commas.
  void addNotJudged(std::string_view names);
  const TriageCaveats& caveats() const { return caveats_; }
  /// The current input has shown a campaign's runs, but not yet its summary line.
  bool in_campaign = false;
  /// Some input comes from a campaign that judged no run.
  bool ran_nothing = false;
  /// Some input has a run that was judged, or has benchmarks.
  bool ran_something = false;

  /// Returns the root causes, in the order in which they were first seen.
  std::vector<Failure> failures() const;
  /// The result has no `campaigns`. The collector is unusable afterwards.
  TriageFindings finish();

 private:
  /// Identifies equivalent sightings: those of one signature with the same input, test and rank.
  struct SightingKey {
    std::size_t failure_index = 0;
    std::size_t input_index = 0;
    std::string test;
    std::string runner_test;
    SightingRank rank = SightingRank::kRootCause;
    bool counts_if_passed = false;

    auto operator<=>(const SightingKey&) const = default;
  };
  struct BestSighting {
    Failure failure;
    SightingRank rank = SightingRank::kRootCause;
  };
  class RootCauseFilter;

  std::size_t storeFailure(FailureSighting& sighting);
  bool passed(const std::string& test) const { return hasRun(test) && !failed_.contains(test); }
  bool isInPassingTest(const SightingKey& key) const;

  std::vector<std::string> inputs_;
  std::vector<BestSighting> best_;  ///< For each signature, the first sighting of its highest rank.
  std::map<std::string, std::size_t> index_by_signature_;
  std::map<SightingKey, std::uint64_t> counts_;
  std::set<SightingKey> transient_;
  std::set<std::string, std::less<>> failed_;
  std::set<std::string, std::less<>> hung_;
  std::set<std::string> unfinished_;
  std::set<std::string> tests_run_;
  TriageCaveats caveats_;
  std::size_t name_bytes_ = 0;
  std::uint64_t dropped_ = 0;
};

}  // namespace moonquake::reports
