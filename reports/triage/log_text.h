// Converts a log's bytes to text that can be matched, compared and shown.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "reports/text/utf8.h"

namespace moonquake::reports {

/// Returns true if the text is one line that `cleanText` would not change. It is much faster than
/// `cleanText`.
bool isPlain(std::string_view bytes);

/// Returns valid UTF-8 without colour codes, and without control characters except tab and newline.
/// A carriage return becomes a newline. Invalid bytes are dropped and not replaced, so that they
/// cannot change a signature.
std::string cleanText(std::string_view bytes);

std::string_view trimmed(std::string_view text);
/// Removes the first line from `text`, and returns it without its newline.
std::string_view takeLine(std::string_view& text);

/// Turns "/src/till.cpp:41:7" into "till.cpp:41".
std::string shortLocation(std::string_view location);
/// Turns "/src/till.cpp:41:7" into "till.cpp".
std::string fileNameOf(std::string_view location);

/// Removes from a message what differs from run to run: numbers, addresses, folders and the style
/// of quotes.
std::string normalizeMessage(std::string_view message);

/// Returns 0 unless `digits` begins with a number.
std::uint64_t parseNumber(std::string_view digits, int base = 10);

}  // namespace moonquake::reports
