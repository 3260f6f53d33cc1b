#include "reports/triage/termination.h"

#include "reports/text/formatting.h"
#include "reports/triage/log_text.h"
#include "reports/triage/regex.h"

namespace moonquake::reports {

void describeInfrastructureError(FailureSighting& sighting, std::string_view kind,
                                 std::string_view title) {
  sighting.failure.kind = kind;
  sighting.failure.title = title;
  sighting.failure.origin = FailureOrigin::kInfrastructure;
  sighting.key = "";
  sighting.transient = true;
}

void describeKill(FailureSighting& sighting) {
  describeInfrastructureError(sighting, kKilledKind, kKilledTitle);
}

TestOutcome describeTestStatus(FailureSighting& sighting, std::string_view status) {
  static const Regex kCrash(
      R"(^(?:Exception|SEGFAULT|ILLEGAL|NUMERICAL|(?:Subprocess|Child) aborted))");
  if (status == "Timeout") {
    sighting.describeByTest("hang");
    sighting.rank = SightingRank::kRootCause;
    return TestOutcome::kHung;
  }
  sighting.describeByTest(kCrash.foundIn(status) ? "crash" : "test-failure");
  if (status.starts_with("Subprocess killed")) {
    describeKill(sighting);
  } else if (status == "Not Run") {
    sighting.failure.kind = "not-built";
    sighting.failure.origin = FailureOrigin::kBuild;
    sighting.failure.title = "tests whose program is missing";
    sighting.key = "";
  }
  return TestOutcome::kFailed;
}

std::string ctestCommand(std::string_view test, std::string_view folder) {
  static const Regex kSpecial(R"([\\^$.|?*+()\[\]])");
  return "ctest " + (folder.empty() ? "" : "--test-dir " + shellQuote(folder) + " ") +
         "--output-on-failure -R " + shellQuote("^" + kSpecial.replace(test, R"(\\\0)") + "$");
}

}  // namespace moonquake::reports
