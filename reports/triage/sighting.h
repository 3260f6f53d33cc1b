// One report of a failure in one input, before it is known whether it is a root cause or a symptom.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "reports/triage/failure.h"

namespace moonquake::reports {

/// How much a sighting explains. A sighting is dropped if one of higher rank concerns the same test
/// or, if it has no test, is in the same input.
enum class SightingRank : std::uint8_t {
  kJobFailed,       ///< The log says only that the job failed.
  kJobDied,         ///< The job crashed or was stopped, and nothing says why. It is never dropped.
  kNoDetail,        ///< Something failed, and the log says no more.
  kTestUnfinished,  ///< A test began, and did not end.
  kExitStatus,      ///< A runner or a shell says how a process ended.
  kCaseFailed,      ///< A test program says which case failed.
  kRootCause
};

struct FailureSighting {
  /// The FailureCollector fills in the signature, tests, files and count.
  Failure failure;
  /// The signature is a hash of the kind and this key.
  std::string key;
  std::string test;
  /// The runner's test that contains the case `test`. It may equal `test`, and is empty if there is
  /// no runner.
  std::string runner_test;
  SightingRank rank = SightingRank::kRootCause;
  std::uint64_t line_number = 0;
  /// The sighting counts even if its test passes. Other errors in a passing test are assumed to be
  /// printed on purpose.
  bool counts_if_passed = false;
  /// The sighting does not count if the job goes on to pass a test or to succeed.
  bool transient = false;
  /// The sighting is the message printed just before an abort, whose stack may follow.
  bool precedes_abort = false;

  /// Appends the lines to the excerpt, while there is space.
  void addToExcerpt(std::string_view text);
  /// Describes a failure of which only the test is known. `kind` is "test-failure", "crash" or
  /// "hang".
  void describeByTest(std::string_view kind);
};

/// Turns "Small/Coins.AreOdd/2" into "Coins.AreOdd", and "till.test_knows[jam]" into
/// "till.test_knows".
std::string withoutParameters(std::string_view test);

}  // namespace moonquake::reports
