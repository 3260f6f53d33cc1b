// One report of a failure in one input, before it is known whether it is a cause or an echo.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "reports/triage/failure.h"

namespace moonquake::reports {

/// How much a sighting explains. It is dropped if one of higher rank concerns the same test or,
/// where it has no test, is in the same input.
enum class Rank : std::uint8_t {
  kExit,        ///< The job failed.
  kEnding,      ///< The job crashed or was stopped, and nothing says why. It is never dropped.
  kBare,        ///< Something failed, and no more is said.
  kUnfinished,  ///< A test began, and did not end.
  kVerdict,     ///< A runner or a shell says how a process ended.
  kCase,        ///< A test program says which case failed.
  kCause
};

struct Sighting {
  /// The tally adds its signature, tests, files and count.
  Failure failure;
  /// With the kind, all that the signature is made of.
  std::string key;
  std::string test;
  /// The runner's test that `test` is a case of, or the same, or empty if there is no runner.
  std::string suite;
  Rank rank = Rank::kCause;
  std::uint64_t line = 0;
  /// Counts even if its test passes. Other text in such a test was printed on purpose.
  bool firm = false;
  /// Does not count if the job goes on to pass a test or to succeed.
  bool transient = false;
  /// The last words before an abort, whose stack may follow.
  bool aborts = false;

  /// Adds a line to the excerpt, if there is room.
  void quote(std::string_view text);
  /// Describes a failure of which only the test is known. `kind` is "test-failure", "crash" or
  /// "hang".
  void blameTest(std::string_view kind);
};

/// "Small/Coins.AreOdd/2" gives "Coins.AreOdd", and "till.test_knows[jam]" "till.test_knows".
std::string withoutParameters(std::string_view test);

}  // namespace moonquake::reports
