// Parses and formats quantities as people type them: "1.5s", "64 KiB", "1_000". Settings and
// scenarios share these functions.
//
// Units are case-insensitive and may follow a space. An error message quotes the text and says what
// is accepted.
#pragma once

#include <moonquake/status.h>
#include <moonquake/types.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace moonquake::text {

struct Unit {
  std::string_view name;  ///< Empty for a number with no unit.
  std::uint64_t factor = 1;
};

/// A kind of quantity, such as duration or size: its units, and the wording of its error messages.
struct QuantityKind {
  std::string_view noun;        ///< For example, "a duration".
  std::string_view example;     ///< For example, "1.5s or 200ms".
  std::string_view resolution;  ///< The base unit, whose factor is 1, such as "1ns".
  std::span<const Unit> units;
  std::uint64_t max_value = UINT64_MAX;
};

/// Parses a decimal number and multiplies it by its unit's factor, without rounding. An error
/// leaves `value` unchanged.
Status parseQuantity(std::string_view text, const QuantityKind& kind, std::uint64_t& value);

/// Accepts the units ns, us, ms, s, m and h. Only 0 may omit the unit.
Status parseDuration(std::string_view text, Duration& duration);
/// Accepts the units B (or none), KB, MB, GB, TB, KiB, MiB, GiB and TiB.
Status parseSize(std::string_view text, std::uint64_t& bytes);
/// Accepts a non-negative whole number.
Status parseCount(std::string_view text, std::uint64_t& count);
/// Accepts true, yes, on or 1, and false, no, off or 0.
Status parseBool(std::string_view text, bool& value);

/// These return short forms that parse back to the same value, such as "1.5s" and "64KiB".
std::string formatDuration(Duration duration);
std::string formatSize(std::uint64_t bytes);

}  // namespace moonquake::text
