#include "engine/util/text/quantity.h"

#include "engine/util/text/strings.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <vector>

namespace moonquake::text {
namespace {

__extension__ using Uint128 = unsigned __int128;

constexpr std::uint64_t kSecond = 1'000'000'000;
constexpr auto kTimeUnits = std::to_array<Unit>({{"ns", 1},
                                                 {"us", 1'000},
                                                 {"µs", 1'000},
                                                 {"ms", 1'000'000},
                                                 {"s", kSecond},
                                                 {"m", 60 * kSecond},
                                                 {"h", 3600 * kSecond}});
constexpr QuantityKind kTime{"a duration", "1.5s or 200ms", "1ns", kTimeUnits, INT64_MAX};

constexpr auto kSizeUnits = std::to_array<Unit>({{"", 1},
                                                 {"B", 1},
                                                 {"KB", 1'000},
                                                 {"MB", 1'000'000},
                                                 {"GB", 1'000'000'000},
                                                 {"TB", 1'000'000'000'000},
                                                 {"KiB", 1ULL << 10},
                                                 {"MiB", 1ULL << 20},
                                                 {"GiB", 1ULL << 30},
                                                 {"TiB", 1ULL << 40}});
constexpr QuantityKind kSize{"a size", "4096 or 64KiB", "1B", kSizeUnits};

constexpr auto kCountUnits = std::to_array<Unit>({{"", 1}});
constexpr QuantityKind kCount{"a whole number", "8 or 1_000", "1", kCountUnits};

/// The number digits * 10^exponent. `digits` stops growing once it exceeds 64 bits.
struct Decimal {
  Uint128 digits = 0;
  long exponent = 0;
};

bool isDigit(char c) { return c >= '0' && c <= '9'; }

/// Consumes an exponent such as "e-3" from the front of `text`, if there is one.
int takeExponent(std::string_view& text) {
  if (!text.starts_with('e') && !text.starts_with('E')) return 0;
  const char* first = text.data() + (text.substr(1).starts_with('+') ? 2 : 1);
  std::int16_t exponent = 0;
  const auto [end, error] = std::from_chars(first, text.data() + text.size(), exponent);
  if (error == std::errc()) text.remove_prefix(end - text.data());
  return exponent;
}

std::optional<Decimal> takeDecimal(std::string_view& text) {
  Decimal number;
  bool any_digit = false;
  bool in_fraction = false;
  for (; !text.empty(); text.remove_prefix(1)) {
    const char c = text.front();
    if (isDigit(c)) {
      any_digit = true;
      if (number.digits <= UINT64_MAX) number.digits = number.digits * 10 + (c - '0');
      if (in_fraction) --number.exponent;
    } else if (c == '.' && !in_fraction) {
      in_fraction = true;
    } else if (c != '_' || !any_digit) {
      break;
    }
  }
  if (!any_digit) return std::nullopt;
  number.exponent += takeExponent(text);
  return number;
}

std::string unitNames(const QuantityKind& kind) {
  std::vector<std::string_view> names;
  for (const Unit& unit : kind.units) {
    if (!unit.name.empty()) names.push_back(unit.name);
  }
  return listOf(names);
}

Status quantityError(std::string_view text, std::string_view cause) {
  return Status::InvalidArgument(fmt::format("{} {}", quote(text), cause));
}

Status syntaxError(std::string_view text, const QuantityKind& kind) {
  if (text.starts_with("“") || text.starts_with("‘"))
    return quantityError(text, "has curly quotes; YAML needs straight ones");
  return quantityError(text, fmt::format("is not {}, such as {}", kind.noun, kind.example));
}

Status unitError(std::string_view text, std::string_view unit, const QuantityKind& kind) {
  const std::string names = unitNames(kind);
  if (unit.empty()) return quantityError(text, "needs a unit: " + names);
  if (unit.starts_with(',')) {
    return quantityError(text,
                         "has a comma; write a fraction as 1.5, and a thousand as 1000 or 1_000");
  }
  if (names.empty() || std::ranges::any_of(unit, isDigit)) return syntaxError(text, kind);
  return quantityError(text, fmt::format("has the unknown unit {}; use {}", quote(unit), names));
}

Status scale(std::string_view text, Decimal number, const Unit& unit, const QuantityKind& kind,
             std::uint64_t& value) {
  if (number.digits > UINT64_MAX) return quantityError(text, "has too many digits");
  Uint128 product = number.digits * unit.factor;
  for (; number.exponent < 0 && product != 0; ++number.exponent, product /= 10) {
    if (product % 10 == 0) continue;
    if (kind.units.size() == 1) return syntaxError(text, kind);
    return quantityError(text, fmt::format("is not a multiple of {}", kind.resolution));
  }
  for (; number.exponent > 0 && product <= kind.max_value; --number.exponent) product *= 10;
  if (product > kind.max_value)
    return quantityError(text, fmt::format("is too large for {}", kind.noun));
  value = static_cast<std::uint64_t>(product);
  return Status::OK();
}

/// `unit.factor` must be a power of ten.
std::string formatDecimal(std::uint64_t value, const Unit& unit) {
  std::string fraction = std::to_string(unit.factor + value % unit.factor);
  fraction.front() = '.';
  fraction.erase(fraction.find_last_not_of(".0") + 1);
  return fmt::format("{}{}{}", value / unit.factor, fraction, unit.name);
}

}  // namespace

Status parseQuantity(std::string_view text, const QuantityKind& kind, std::uint64_t& value) {
  std::string_view rest = trim(text);
  const bool negative = rest.starts_with('-');
  if (negative || rest.starts_with('+')) rest.remove_prefix(1);
  const std::optional<Decimal> number = takeDecimal(rest);
  if (!number) return syntaxError(text, kind);
  if (negative) return quantityError(text, "is negative");

  rest = trim(rest);
  if (rest.empty() && number->digits == 0) return scale(text, *number, {}, kind, value);
  const std::string name = lowerCase(rest);
  for (const Unit& unit : kind.units) {
    if (lowerCase(unit.name) == name) return scale(text, *number, unit, kind, value);
  }
  return unitError(text, rest, kind);
}

Status parseDuration(std::string_view text, Duration& duration) {
  std::uint64_t nanoseconds = 0;
  Status status = parseQuantity(text, kTime, nanoseconds);
  if (status.ok()) duration = Duration(nanoseconds);
  return status;
}

Status parseSize(std::string_view text, std::uint64_t& bytes) {
  return parseQuantity(text, kSize, bytes);
}

Status parseCount(std::string_view text, std::uint64_t& count) {
  return parseQuantity(text, kCount, count);
}

Status parseBool(std::string_view text, bool& value) {
  const std::string word = lowerCase(trim(text));
  if (word == "true" || word == "yes" || word == "on" || word == "1") {
    value = true;
  } else if (word == "false" || word == "no" || word == "off" || word == "0") {
    value = false;
  } else {
    return quantityError(text, "is neither true nor false");
  }
  return Status::OK();
}

std::string formatDuration(Duration duration) {
  const auto count = static_cast<std::uint64_t>(duration.count());
  const bool negative = duration < Duration::zero();
  const std::uint64_t nanoseconds = negative ? -count : count;
  for (const Unit unit : {Unit{"s", kSecond}, {"ms", 1'000'000}, {"us", 1'000}, {"ns", 1}}) {
    if (nanoseconds >= unit.factor) return (negative ? "-" : "") + formatDecimal(nanoseconds, unit);
  }
  return "0s";
}

std::string formatSize(std::uint64_t bytes) {
  Unit best{"B", 1};
  for (const Unit& unit : kSizeUnits) {
    if (unit.factor > best.factor && unit.factor <= bytes && bytes % unit.factor == 0) best = unit;
  }
  return fmt::format("{}{}", bytes / best.factor, best.name);
}

}  // namespace moonquake::text
