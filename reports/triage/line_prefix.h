// Strips the prefixes that CI systems, test runners, launchers and people put before a program's
// lines.
#pragma once

#include <string>
#include <string_view>

namespace moonquake::reports {

/// This terminates each tag in a source.
inline constexpr char kSourceTagEnd = '\n';

/// A log line, split into the process that wrote it and its text.
struct PrefixedLogLine {
  /// The prefixes that identify the writer, outermost first, such as "41:\n(pid=7)\n".
  std::string source;
  /// The rest of the line, with its own indentation.
  std::string_view text;
};

PrefixedLogLine splitPrefixes(std::string_view line);

}  // namespace moonquake::reports
