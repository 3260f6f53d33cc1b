// What a history says of each failure: is it new, since when, does it happen every time, is it
// ours?
#pragma once

#include <cstdint>
#include <ctime>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "reports/history/history.h"
#include "reports/triage/failure.h"

namespace moonquake::reports {

enum class FailureClass : std::uint8_t {
  kUnknown,
  kDeterministic,
  kFlaky,
  kBuild,
  kInfrastructure
};
/// A failure is open unless it is kFixed.
enum class FailureStatus : std::uint8_t { kNew, kRegressed, kRecurring, kFixed };
/// kBroken: its build or its infrastructure failed. kPartial: a part of it is missing.
enum class LegOutcome : std::uint8_t { kPassed, kFailed, kBroken, kPartial, kAbsent };

/// The enumerator's name in lower case.
std::string_view toString(FailureClass failure_class);
std::string_view toString(FailureStatus status);
std::string_view toString(LegOutcome outcome);

/// The clean runs, in each of its legs, after which a flaky failure is fixed. Others need one.
inline constexpr std::uint64_t kCleanRunsForFlaky = 5;

struct KnownFailure {
  std::string signature;
  std::string link;
  std::string expires;  ///< "2027-01-31", the last day on which it holds, in UTC.
  std::string note;
  bool expired = false;
};

/// A run, as a point in the history. Its id is empty where there is none.
struct Moment {
  std::string id;
  std::string commit;
  std::time_t time = 0;
};

struct Standing {
  Failure failure;  ///< As it was last seen.
  FailureClass failure_class = FailureClass::kUnknown;
  FailureStatus status = FailureStatus::kNew;
  /// The assessed run saw it or, if it is fixed, was the one to show that.
  bool current = true;
  Moment first_seen;
  Moment last_seen;
  Moment seen_before;  ///< The sighting before the last.
  Moment last_good;    ///< It appeared, or came back, after this run...
  Moment first_bad;    ///< ...and no later than this one.
  Moment fixed;
  bool came_with_test = false;    ///< No run before `first_bad` had its test.
  std::vector<std::string> legs;  ///< Those that have seen it since `first_bad`.
  std::uint64_t runs_seen = 0;
  std::uint64_t runs_checked = 0;  ///< Those that saw it or could have, from first to last seen.
  std::uint64_t runs_clean = 0;    ///< Those that could have, since it was last seen.
  std::optional<KnownFailure> known;

  /// Listed as known, and not expired.
  bool excused() const { return known && !known->expired; }
};

struct LegStanding {
  std::string name;
  LegOutcome outcome = LegOutcome::kAbsent;
  std::uint64_t tests = 0;  ///< Tests and scenarios.
  std::uint64_t scenario_runs = 0;
  std::uint64_t inconclusive = 0;  ///< Of the scenario runs.
  std::vector<std::string> signatures;
};

struct Assessment {
  Moment run;
  std::vector<LegStanding> legs;  ///< In that run: its own, and those of recent runs.
  std::vector<Standing> failures;

  /// The run saw a failure that is not excused.
  bool failed() const;
  /// A leg was broken, partial or absent.
  bool incomplete() const;
};

/// Every signature that the history had seen by that run, or by its latest, news first.
Assessment assess(const History& history, const std::string& run = "");

/// Only the failures of `findings`, in their order and with their own text, recorded or not. One
/// that `history` lacks is new, and so is each if `history` is null. `legs` is empty.
Assessment assess(const Findings& findings, const History* history);

/// Sets each standing's `known`.
void markKnown(Assessment& assessment, std::span<const KnownFailure> known);

}  // namespace moonquake::reports
