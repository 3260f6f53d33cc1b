// Quantities as people type them: "1.5s", "64 KiB", "1_000". Settings and scenarios share these.
//
// Units ignore case and may follow a space. A message quotes the text and says what would do.
#pragma once

#include <moonquake/status.h>
#include <moonquake/types.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace moonquake::text {

struct Unit {
  std::string_view name;  ///< Empty if a bare number will do.
  std::uint64_t factor = 1;
};

/// A kind of quantity, and the words of its messages.
struct Dimension {
  std::string_view noun;     ///< "a duration"
  std::string_view example;  ///< "1.5s or 200ms"
  std::string_view grain;    ///< What a factor of 1 stands for: "1ns".
  std::span<const Unit> units;
  std::uint64_t most = UINT64_MAX;
};

/// A decimal number times its unit's factor, with no rounding. An error leaves `value` as it was.
Status parseQuantity(std::string_view text, const Dimension& dimension, std::uint64_t& value);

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
