// The sentences that a person would write about a failure, in Markdown.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "reports/history/assessment.h"
#include "reports/text/markdown.h"

namespace moonquake::reports {

/// "run `7` at `0a1b2c3d4e`".
std::string describe(const Moment& moment);
/// The first few names as code, such as "`a`, `b` and 3 more".
std::string listOf(const std::vector<std::string>& names);

/// What it is and since when, as a noun phrase.
std::string headline(const Standing& standing);
/// A paragraph on its past: when it appeared, how often it happens, and whether it is known.
std::string story(const Standing& standing);

}  // namespace moonquake::reports
