// From a log's bytes to text that can be matched, compared and shown.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "reports/text/utf8.h"

namespace moonquake::reports {

/// True if `cleaned` would change nothing and the text is one line. Much quicker than that.
bool isPlain(std::string_view bytes);

/// Valid UTF-8, less colour codes and control characters but tab and newline. A carriage return
/// becomes a newline. What is invalid is dropped, not marked, so that it cannot change a signature.
std::string cleaned(std::string_view bytes);

std::string_view trimmed(std::string_view text);
/// Removes the first line from `text`, and returns it without its newline.
std::string_view takeLine(std::string_view& text);

/// "/src/till.cpp:41:7" gives "till.cpp:41".
std::string shortPlace(std::string_view place);
/// "/src/till.cpp:41:7" gives "till.cpp".
std::string fileOf(std::string_view place);

/// A message less what differs from run to run: numbers, addresses, folders and kinds of quote.
std::string generalised(std::string_view message);

/// 0 unless `digits` begins with a number.
std::uint64_t numberOf(std::string_view digits, int base = 10);

}  // namespace moonquake::reports
