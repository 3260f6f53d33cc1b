// Quantities as people type them: "1.5s", "64 KiB", "1_000". Settings and scenarios share these.
//
// Units ignore case and may follow a space. A message quotes the text and says what would do.
#pragma once

#include <moonquake/status.h>
#include <moonquake/types.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace moonquake::text {

/// ns, us, ms, s, m or h. Only 0 may go without a unit.
Status parseDuration(std::string_view text, Duration& duration);
/// B (or no unit), KB, MB, GB, TB, KiB, MiB, GiB or TiB.
Status parseSize(std::string_view text, std::uint64_t& bytes);
/// A whole number, zero or more.
Status parseCount(std::string_view text, std::uint64_t& count);
/// true, yes, on or 1; false, no, off or 0.
Status parseBool(std::string_view text, bool& value);

/// Short forms that parse back to the same value: "1.5s", "64KiB".
std::string formatDuration(Duration duration);
std::string formatSize(std::uint64_t bytes);

}  // namespace moonquake::text
