// Gathers the sightings and verdicts of all inputs, and keeps the causes. Its memory is bounded.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "reports/triage/caveats.h"
#include "reports/triage/failure.h"
#include "reports/triage/sighting.h"

namespace moonquake::reports {

enum class Outcome : std::uint8_t { kPassed, kFailed, kHung };

class Tally {
 public:
  /// What follows was found in this input.
  void beginInput(std::string_view name);
  const std::string& input() const { return inputs_.back(); }

  void add(Sighting sighting);
  void verdict(std::string_view test, Outcome outcome);
  /// The job has got past whatever transient trouble this input has shown, or that of one kind.
  void wentOn(std::string_view kind = {});
  bool ran(const std::string& test) const { return tests_run_.contains(test); }

  /// The current input shows that a campaign is not a pass.
  void addGap(std::string_view why);
  /// Takes one name, or several with commas between them.
  void addNotJudged(std::string_view names);
  const Caveats& caveats() const { return caveats_; }
  /// The current input has shown a campaign's runs, and not yet its last line.
  bool in_campaign = false;
  /// Some input is of a campaign that judged no run.
  bool ran_nothing = false;
  /// Some input has a run that was judged, or benchmarks.
  bool ran_something = false;

  /// The causes, in the order first seen.
  std::vector<Failure> failures() const;
  /// With no campaigns. Leaves the tally unusable.
  Findings finish();

 private:
  /// Where a signature was seen, and on what terms.
  struct Occasion {
    std::size_t failure = 0;
    std::size_t input = 0;
    std::string test;
    std::string suite;
    Rank rank = Rank::kCause;
    bool firm = false;

    auto operator<=>(const Occasion&) const = default;
  };
  struct Best {
    Failure failure;
    Rank rank = Rank::kCause;
  };
  class Judge;

  std::size_t keep(Sighting& sighting);
  bool passed(const std::string& test) const { return ran(test) && !failed_.contains(test); }
  bool excused(const Occasion& occasion) const;

  std::vector<std::string> inputs_;
  std::vector<Best> best_;  ///< Each signature's first sighting of its highest rank.
  std::map<std::string, std::size_t> places_;
  std::map<Occasion, std::uint64_t> counts_;
  std::set<Occasion> transient_;
  std::set<std::string, std::less<>> failed_;
  std::set<std::string, std::less<>> hung_;
  std::set<std::string> unfinished_;
  std::set<std::string> tests_run_;
  Caveats caveats_;
  std::size_t name_bytes_ = 0;
  std::uint64_t left_out_ = 0;
};

}  // namespace moonquake::reports
