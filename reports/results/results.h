// The contents of results.json, from which every report is derived. docs/results.md describes it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "reports/results/timeline.h"

namespace moonquake::reports {

enum class Verdict : std::uint8_t { kPass, kFail, kInconclusive, kSkipped };

/// "pass", "fail", "inconclusive" or "skipped".
std::string_view toString(Verdict verdict);

struct Violation {
  std::string promise;  ///< A promise's name, or "expect".
  std::string message;  ///< What broke. Further lines give the story of the tasks involved.

  bool operator==(const Violation&) const = default;
};

struct Stats {
  std::uint64_t submitted = 0;
  std::uint64_t completed = 0;
  std::uint64_t failed = 0;
  std::uint64_t bytes = 0;  ///< Of the completed tasks.
  std::uint64_t failovers = 0;
  double stall_seconds = 0;
  std::uint64_t unsent = 0;  ///< Tasks that were due, and could never be submitted.

  bool operator==(const Stats&) const = default;
};

struct FaultStats {
  std::string action;  ///< Stored as "do".
  std::uint64_t fired = 0;
  std::uint64_t hits = 0;

  bool operator==(const FaultStats&) const = default;
};

/// What a run showed of one promise of a library's.
struct PromiseOutcome {
  static constexpr const char* kKept = "kept";
  static constexpr const char* kBroken = "broken";
  static constexpr const char* kUntested = "untested";

  std::string promise;
  std::string outcome;         ///< One of the three above.
  std::string not_applicable;  ///< The part that cannot be checked from outside, if any.

  bool operator==(const PromiseOutcome&) const = default;
};

struct Build {
  std::string commit;
  std::string sanitizer;  ///< "asan", "tsan", or empty.
  std::string leg;        ///< As `run --leg` gave it. See `legOf`.

  bool operator==(const Build&) const = default;
};

struct Run {
  std::string scenario;
  std::string file;
  std::uint64_t seed = 0;
  std::string mode;
  Verdict verdict = Verdict::kPass;
  std::string reason;      ///< Why it was inconclusive or skipped.
  std::string trace_hash;  ///< Empty if the run did not reach its end.
  /// A run that passes has some if its scenario demands them.
  std::vector<Violation> violations;
  std::vector<std::string> events;  ///< Those that led to a failure, oldest first.
  std::string output;               ///< What the run wrote to standard error.
  Stats stats;
  std::vector<FaultStats> faults;  ///< In the scenario's order.
  double simulated_seconds = 0;
  double wall_seconds = 0;
  std::string replay;
  Build build;        ///< Set in merged results only. See `buildOf`.
  Timeline timeline;  ///< Empty if the run crashed, and for most runs of a large campaign.

  // Only if some node ran a library in place of our engine.
  std::string library;
  std::vector<PromiseOutcome> promises;
  std::vector<std::string> not_applicable;  ///< What was left out of the scenario, and why.

  /// The expectations that its verdict does not cover, by name.
  std::vector<std::string> not_judged;

  bool operator==(const Run&) const = default;
};

/// What a scenario's file says of it.
struct ScenarioInfo {
  std::string name;
  std::string description;
  std::string source;

  bool operator==(const ScenarioInfo&) const = default;
};

/// A part of a campaign that a merge lacks.
struct MissingShard {
  std::string leg;       ///< Empty if no shard arrived to name it.
  std::string shard;     ///< "2/4", or "1/1" for a campaign in one piece.
  bool partial = false;  ///< It saved some runs, and did not reach its end.

  bool operator==(const MissingShard&) const = default;
};

struct Results {
  Build build;
  std::string shard;         ///< "2/4" if this is a part of a campaign.
  bool interrupted = false;  ///< The campaign was stopped, so runs are missing.
  std::vector<Run> runs;
  std::vector<ScenarioInfo> scenarios;
  std::vector<MissingShard> missing;  ///< Set in merged results only, along with `interrupted`.

  bool operator==(const Results&) const = default;
};

/// The run's own build, or else that of its file.
inline const Build& buildOf(const Results& results, const Run& run) {
  return run.build == Build() ? results.build : run.build;
}

/// "not judged: stall, completed", for a list that is not empty.
inline std::string notJudged(const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text.append(text.empty() ? "not judged: " : ", ") += name;
  return text;
}

/// The build's column in a report. Never empty.
inline std::string legOf(const Build& build) {
  if (!build.leg.empty()) return build.leg;
  return build.sanitizer.empty() ? "plain" : build.sanitizer;
}

}  // namespace moonquake::reports
