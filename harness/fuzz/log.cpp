// What triage reads: a log, JUnit XML or results.
#include "harness/fuzz/targets.h"
#include "reports/triage/log_text.h"
#include "reports/triage/triage.h"

namespace moonquake::fuzz {

void fuzzLog(std::string_view input) {
  reports::Triage triage;
  try {
    triage.read("fuzz.log", input);
  } catch (const reports::TriageError&) {
    return;
  }
  const reports::Findings findings = triage.finish(/*job_failed=*/true);
  demand(!findings.failures.empty(), "a failed job has a failure");
  for (const reports::Failure& failure : findings.failures) {
    demand(failure.title.find('\n') == std::string::npos, "a title is one line");
    for (const std::string& shown :
         {failure.title, failure.location, failure.excerpt, failure.reproduce}) {
      demand(reports::cleaned(shown) == shown, "a failure's text can be shown");
    }
  }
}

}  // namespace moonquake::fuzz
