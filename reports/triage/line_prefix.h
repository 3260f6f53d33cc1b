// What CI systems, test runners, launchers and people put before a program's lines.
#pragma once

#include <string>
#include <string_view>

namespace moonquake::reports {

/// Ends each tag of a source.
inline constexpr char kTagEnd = '\n';

struct SourcedLine {
  /// The prefixes that tell who wrote it, outermost first, such as "41:\n(pid=7)\n".
  std::string source;
  /// The rest, with its own indentation.
  std::string_view text;
};

SourcedLine splitPrefixes(std::string_view line);

}  // namespace moonquake::reports
