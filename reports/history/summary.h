// Formats an assessment as Markdown or JSON. Text from logs and from users only ever appears in
// code spans and code blocks.
#pragma once

#include <string>

#include "reports/history/assessment.h"

namespace moonquake::reports {

/// Returns GitHub Markdown that is short enough for an issue.
std::string markdownSummary(const CiRunAssessment& assessment);

/// Returns the body of an issue about one failure.
std::string markdownIssue(const FailureAssessment& assessed);

/// Returns {"version", "run", "legs", "failures"} and a newline. With `with_issue_bodies`, each
/// failure also has its markdownIssue under the key "markdown".
std::string toJson(const CiRunAssessment& assessment, bool with_issue_bodies = false);

}  // namespace moonquake::reports
