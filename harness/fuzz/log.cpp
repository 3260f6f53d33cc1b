// Fuzzes the inputs of triage: a log, JUnit XML or a results file.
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
  const reports::TriageFindings findings = triage.finish(/*job_failed=*/true);
  fuzzAssert(!findings.failures.empty(), "a failed job has a failure");
  for (const reports::Failure& failure : findings.failures) {
    fuzzAssert(failure.title.find('\n') == std::string::npos, "a title is one line");
    for (const std::string& shown :
         {failure.title, failure.location, failure.excerpt, failure.reproduce}) {
      fuzzAssert(reports::cleanText(shown) == shown, "a failure's text can be shown");
    }
  }
}

}  // namespace moonquake::fuzz
