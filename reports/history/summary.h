// An assessment in words. Text from logs and from users is only ever put in code spans and fences.
#pragma once

#include <string>

#include "reports/history/assessment.h"

namespace moonquake::reports {

/// GitHub's Markdown, short enough for an issue.
std::string markdownSummary(const Assessment& assessment);

/// The body of one failure's own issue.
std::string markdownIssue(const Standing& standing);

/// {"version", "run", "legs", "failures"}, with a newline. With `issues`, each failure also has its
/// markdownIssue as "markdown".
std::string toJson(const Assessment& assessment, bool issues = false);

}  // namespace moonquake::reports
