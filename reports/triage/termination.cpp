#include "reports/triage/termination.h"

#include "reports/text/formatting.h"
#include "reports/triage/log_text.h"
#include "reports/triage/regex.h"

namespace moonquake::reports {

void describeAccident(Sighting& sighting, std::string_view kind, std::string_view title) {
  sighting.failure.kind = kind;
  sighting.failure.title = title;
  sighting.failure.nature = Nature::kInfrastructure;
  sighting.key = "";
  sighting.transient = true;
}

void describeKill(Sighting& sighting) { describeAccident(sighting, kKilledKind, kKilledTitle); }

Outcome describeVerdict(Sighting& sighting, std::string_view status) {
  static const Pattern kCrash(
      R"(^(?:Exception|SEGFAULT|ILLEGAL|NUMERICAL|(?:Subprocess|Child) aborted))");
  if (status == "Timeout") {
    sighting.blameTest("hang");
    sighting.rank = Rank::kCause;
    return Outcome::kHung;
  }
  sighting.blameTest(kCrash.in(status) ? "crash" : "test-failure");
  if (status.starts_with("Subprocess killed")) {
    describeKill(sighting);
  } else if (status == "Not Run") {
    sighting.failure.kind = "not-built";
    sighting.failure.nature = Nature::kBuild;
    sighting.failure.title = "tests whose program is missing";
    sighting.key = "";
  }
  return Outcome::kFailed;
}

std::string ctestCommand(std::string_view test, std::string_view folder) {
  static const Pattern kSpecial(R"([\\^$.|?*+()\[\]])");
  return "ctest " + (folder.empty() ? "" : "--test-dir " + shellWord(folder) + " ") +
         "--output-on-failure -R " + shellWord("^" + kSpecial.replace(test, R"(\\\0)") + "$");
}

}  // namespace moonquake::reports
