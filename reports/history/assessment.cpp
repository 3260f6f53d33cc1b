#include "reports/history/assessment.h"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>
#include <utility>

#include "reports/history/snapshot.h"

namespace moonquake::reports {
namespace {

/// kUnknown for a failure of the program.
FailureClass classOf(Nature nature) {
  if (nature == Nature::kProgram) return FailureClass::kUnknown;
  return nature == Nature::kBuild ? FailureClass::kBuild : FailureClass::kInfrastructure;
}

/// What one leg of one run says of a failure.
enum class Evidence : std::uint8_t { kNone, kUntested, kClean, kSeen };

Evidence evidenceOf(const FailureRecord& record, const LegRecord& leg) {
  if (record.seenIn(leg)) return Evidence::kSeen;
  const Nature nature = record.failure.nature;
  // A leg that reached its tests got past what once stopped it, whatever else went wrong.
  if (nature != Nature::kProgram && leg.tests > 0 && !leg.natures.contains(nature)) {
    return Evidence::kClean;
  }
  if (!leg.ran || leg.broken() || leg.partial) return Evidence::kNone;
  if (record.testedIn(leg)) return Evidence::kClean;
  if (leg.unexplained || (leg.cut_short && record.tested_in.empty())) return Evidence::kNone;
  const bool tests_are_named = !record.tested_in.empty() && leg.tests > 0;
  return tests_are_named ? Evidence::kUntested : Evidence::kClean;
}

bool sameSource(const std::string& commit, const std::string& other) {
  return commit == other && !commit.empty() && commit != "unknown" && !commit.ends_with("-dirty");
}

/// The failure's past in one leg.
struct Track {
  std::uint64_t seen = 0;
  bool missed = false;       ///< It was clean at some time after its first sighting.
  bool affected = false;     ///< It was seen since the failure appeared or came back.
  bool seeded = false;       ///< Its last sighting was on a simulated seed.
  std::size_t last_run = 0;  ///< The latest that had this leg.
  std::uint64_t clean_streak = 0;
  std::uint64_t untested_streak = 0;
  const LegRecord* last_clean = nullptr;
  const LegRecord* last_untested = nullptr;
};

/// One failure followed through the runs: the rules for its class and its status.
class Course {
 public:
  explicit Course(const FailureRecord& record)
      : record_(record),
        standing_{.failure = record.failure, .failure_class = classOf(record.failure.nature)} {}

  void advance(const Ledger::RunRecord& run) {
    standing_.current = false;
    if (open()) standing_.status = FailureStatus::kRecurring;

    std::vector<const LegRecord*> seen;
    const LegRecord* clean = nullptr;
    for (const LegRecord& leg : run) {
      const Evidence evidence = weigh(leg);
      if (evidence == Evidence::kSeen) seen.push_back(&leg);
      if (evidence == Evidence::kClean && tracks_[leg.name].affected) clean = &leg;
    }
    if (!seen.empty()) {
      noteSighting(seen);
    } else if (clean != nullptr) {
      noteAbsence(*clean);
    } else if (open()) {
      closeIfGone(run.front());
    }
  }

  Standing finish() && {
    for (const auto& [name, track] : tracks_) {
      if (track.affected) standing_.legs.push_back(name);
    }
    return std::move(standing_);
  }

 private:
  bool open() const { return standing_.runs_seen > 0 && standing_.status != FailureStatus::kFixed; }
  bool ofProgram() const { return record_.failure.nature == Nature::kProgram; }

  Evidence weigh(const LegRecord& leg) {
    Track& track = tracks_[leg.name];
    track.last_run = leg.run;
    Evidence evidence = evidenceOf(record_, leg);
    if (evidence == Evidence::kSeen) {
      track.seeded = std::ranges::binary_search(record_.seeded_in, leg.id);
    }
    // Other seeds show that it does not happen every time, but not that it is gone.
    if (evidence == Evidence::kClean && open() && track.seeded &&
        !std::ranges::binary_search(record_.replayed_in, leg.id)) {
      track.missed = true;
      evidence = Evidence::kUntested;
    }
    if (evidence == Evidence::kUntested) {
      track.last_untested = &leg;
      if (!track.affected || ++track.untested_streak < kRunsToForget) return evidence;
      ++track.clean_streak;
      return Evidence::kClean;
    }
    if (evidence != Evidence::kNone) track.untested_streak = 0;
    if (evidence == Evidence::kClean) {
      track.last_clean = &leg;
      track.missed |= track.seen > 0;
      ++track.clean_streak;
    }
    return evidence;
  }

  void noteSighting(const std::vector<const LegRecord*>& legs) {
    if (!open()) begin(legs);
    for (const LegRecord* leg : legs) {
      Track& track = tracks_[leg->name];
      ++track.seen;
      track.affected = true;
      track.clean_streak = 0;
    }
    standing_.current = true;
    standing_.seen_before = standing_.last_seen;
    standing_.last_seen = legs.front()->moment;
    ++standing_.runs_seen;
    standing_.runs_checked += standing_.runs_clean + 1;
    standing_.runs_clean = 0;
    if (ofProgram()) standing_.failure_class = classByTracks();
  }

  void begin(const std::vector<const LegRecord*>& legs) {
    const bool first = standing_.runs_seen == 0;
    standing_.status = first ? FailureStatus::kNew : FailureStatus::kRegressed;
    standing_.first_bad = legs.front()->moment;
    if (first) standing_.first_seen = standing_.first_bad;
    standing_.fixed = {};
    for (auto& [name, track] : tracks_) track.affected = false;

    const LegRecord* good = latest(legs, &Track::last_clean);
    const LegRecord* untested = latest(legs, &Track::last_untested);
    standing_.came_with_test = good == nullptr && untested != nullptr;
    if (good == nullptr) good = untested;
    standing_.last_good = good != nullptr ? good->moment : Moment();
  }

  /// The latest of what these legs' tracks hold in `member`.
  const LegRecord* latest(const std::vector<const LegRecord*>& legs,
                          const LegRecord* Track::* member) {
    const LegRecord* found = nullptr;
    for (const LegRecord* leg : legs) {
      const LegRecord* candidate = tracks_[leg->name].*member;
      if (candidate != nullptr && (found == nullptr || candidate->run > found->run))
        found = candidate;
    }
    return found;
  }

  FailureClass classByTracks() const {
    FailureClass found = FailureClass::kUnknown;
    for (const auto& [name, track] : tracks_) {
      if (track.seen >= 2 && !track.missed) return FailureClass::kDeterministic;
      if (track.missed) found = FailureClass::kFlaky;
    }
    return found;
  }

  void noteAbsence(const LegRecord& leg) {
    ++standing_.runs_clean;
    if (!open()) return;
    // What goes away with no change to the source was not fixed.
    if (ofProgram() && sameSource(leg.moment.commit, standing_.last_seen.commit)) {
      standing_.failure_class = FailureClass::kFlaky;
    }
    closeIfGone(leg);
  }

  void closeIfGone(const LegRecord& leg) {
    const std::uint64_t needed =
        standing_.failure_class == FailureClass::kFlaky ? kCleanRunsForFlaky : 1;
    const bool gone = std::ranges::all_of(tracks_, [&](const auto& entry) {
      const Track& track = entry.second;
      const bool retired = leg.run - track.last_run >= kRunsToForget;
      return !track.affected || retired || track.clean_streak >= needed;
    });
    if (!gone) return;
    standing_.status = FailureStatus::kFixed;
    standing_.fixed = leg.moment;
    standing_.current = true;
  }

  const FailureRecord& record_;
  Standing standing_;
  std::map<std::string, Track> tracks_;
};

Standing follow(const FailureRecord& record, const Ledger& ledger) {
  Course course(record);
  for (const Ledger::RunRecord& run : ledger.runs) course.advance(run);
  return std::move(course).finish();
}

/// A leg is missed for this many runs after its last.
constexpr std::size_t kRunsToMissLeg = 7;

std::vector<LegStanding> latestLegs(const Ledger& ledger) {
  std::map<std::string, LegStanding> legs;
  const std::size_t recent = std::min(ledger.runs.size(), kRunsToMissLeg + 1);
  for (const Ledger::RunRecord& run : std::span(ledger.runs).last(recent)) {
    for (const LegRecord& leg : run) legs[leg.name].name = leg.name;
  }
  for (const LegRecord& leg : ledger.runs.back()) {
    LegStanding& standing = legs[leg.name];
    standing = {leg.name, leg.outcome(), leg.tests, leg.scenario_runs, leg.inconclusive};
    for (const FailureRecord& record : ledger.failures) {
      if (record.seenIn(leg)) standing.signatures.push_back(record.failure.signature);
    }
  }
  std::vector<LegStanding> list;
  list.reserve(legs.size());
  for (auto& [name, leg] : legs) list.push_back(std::move(leg));
  return list;
}

}  // namespace

std::string_view toString(FailureClass failure_class) {
  constexpr std::array kNames = {"unknown", "deterministic", "flaky", "build", "infrastructure"};
  return kNames.at(static_cast<std::size_t>(failure_class));
}

std::string_view toString(FailureStatus status) {
  constexpr std::array kNames = {"new", "regressed", "recurring", "fixed"};
  return kNames.at(static_cast<std::size_t>(status));
}

std::string_view toString(LegOutcome outcome) {
  constexpr std::array kNames = {"passed", "failed", "broken", "partial", "absent"};
  return kNames.at(static_cast<std::size_t>(outcome));
}

bool Assessment::failed() const {
  return std::ranges::any_of(failures, [](const Standing& standing) {
    return standing.current && standing.status != FailureStatus::kFixed && !standing.excused();
  });
}

bool Assessment::incomplete() const {
  return std::ranges::any_of(legs, [](const LegStanding& leg) {
    return leg.outcome != LegOutcome::kPassed && leg.outcome != LegOutcome::kFailed;
  });
}

Assessment assess(const History& history, const std::string& run) {
  const Ledger ledger = history.ledger(run);
  if (ledger.runs.empty()) return {};
  Assessment assessment{.run = ledger.runs.back().front().moment, .legs = latestLegs(ledger)};
  std::multimap<std::tuple<bool, FailureStatus, Nature>, Standing> ordered;
  for (const FailureRecord& record : ledger.failures) {
    Standing standing = follow(record, ledger);
    if (standing.runs_seen == 0) continue;
    const std::tuple rank(!standing.current, standing.status, record.failure.nature);
    ordered.emplace(rank, std::move(standing));
  }
  for (auto& [rank, standing] : ordered) assessment.failures.push_back(std::move(standing));
  return assessment;
}

Assessment assess(const Findings& findings, const History* history) {
  const Ledger ledger = history != nullptr ? history->ledger() : Ledger();
  std::map<std::string_view, const FailureRecord*> records;
  for (const FailureRecord& record : ledger.failures) records[record.failure.signature] = &record;

  Assessment assessment;
  for (const Failure& failure : findings.failures) {
    const auto record = records.find(failure.signature);
    Standing standing = record != records.end()
                            ? follow(*record->second, ledger)
                            : Standing{.failure_class = classOf(failure.nature)};
    standing.failure = failure;
    standing.current = true;
    if (standing.status == FailureStatus::kFixed) {
      // It is here, so whatever the history thought, it is not gone.
      standing.status = FailureStatus::kRegressed;
      standing.last_good = std::exchange(standing.fixed, {});
      standing.first_bad = {};
    }
    assessment.failures.push_back(std::move(standing));
  }
  return assessment;
}

void markKnown(Assessment& assessment, std::span<const KnownFailure> known) {
  std::map<std::string_view, const KnownFailure*> entries;
  for (const KnownFailure& entry : known) entries[entry.signature] = &entry;
  for (Standing& standing : assessment.failures) {
    const auto entry = entries.find(standing.failure.signature);
    if (entry != entries.end()) standing.known = *entry->second;
  }
}

}  // namespace moonquake::reports
