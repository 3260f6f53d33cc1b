// The sentences that a person would write about a failure, in Markdown.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "reports/history/assessment.h"

namespace moonquake::reports {

// These two give text of any origin as that text: no link, mention, HTML or workflow command.

/// A code span on one line, of at most `limit` bytes of the text. Not for a table's cell, nor for
/// the start of a line.
std::string code(std::string_view text, std::size_t limit = 200);

/// A fenced block with its final newline, for the start of a line outside any list.
std::string fence(std::string_view text, std::string_view language, std::size_t limit);

/// "1 run", "2 runs".
std::string counted(std::uint64_t count, std::string_view noun);
/// "run `7` at `0a1b2c3d4e`".
std::string describe(const Moment& moment);
/// The first few names as code, such as "`a`, `b` and 3 more".
std::string listOf(const std::vector<std::string>& names);

/// What it is and since when, as a noun phrase.
std::string headline(const Standing& standing);
/// A paragraph on its past: when it appeared, how often it happens, and whether it is known.
std::string story(const Standing& standing);

}  // namespace moonquake::reports
