#include "engine/util/text/quantity.h"
#include "engine/util/text/strings.h"
#include "engine/util/text/suggest.h"

#include <gtest/gtest.h>

#include <array>

namespace moonquake::text {
namespace {

struct TextCase {
  std::string_view text;
  std::string_view result;  ///< The expected value in base units, or the expected message.
};

std::string resultOf(const Status& status, std::uint64_t value) {
  return status.ok() ? std::to_string(value) : status.message();
}

TEST(Quantity, ReadsDurationsExactlyOrNamesTheCause) {
  for (const auto& [text, result] : std::to_array<TextCase>({
           {"1.5s", "1500000000"},
           {" 200 MS ", "200000000"},
           {".001us", "1"},
           {"5µs", "5000"},
           {"2m", "120000000000"},
           {"1e-3s", "1000000"},
           {"0", "0"},
           {"9223372036854775807ns", "9223372036854775807"},
           {"9223372036854775808ns", R"("9223372036854775808ns" is too large for a duration)"},
           {"5", R"("5" needs a unit: ns, us, µs, ms, s, m or h)"},
           {"5 sec", R"("5 sec" has the unknown unit "sec"; use ns, us, µs, ms, s, m or h)"},
           {"1m30s", R"("1m30s" is not a duration, such as 1.5s or 200ms)"},
           {"", R"("" is not a duration, such as 1.5s or 200ms)"},
           {"-1s", R"("-1s" is negative)"},
           {"0.5ns", R"("0.5ns" is not a multiple of 1ns)"},
       })) {
    Duration value{};
    const Status status = parseDuration(text, value);
    EXPECT_EQ(resultOf(status, value.count()), result);
  }
}

TEST(Quantity, ReadsSizesExactlyOrNamesTheCause) {
  for (const auto& [text, result] : std::to_array<TextCase>({
           {"4096", "4096"},
           {"64 kib", "65536"},
           {"64KB", "64000"},
           {"1.5MiB", "1572864"},
           {"0.1KiB", R"("0.1KiB" is not a multiple of 1B)"},
           {"16777216TiB", R"("16777216TiB" is too large for a size)"},
           {"1e999", R"("1e999" is too large for a size)"},
           {"1,5MB",
            R"("1,5MB" has a comma; write a fraction as 1.5, and a thousand as 1000 or 1_000)"},
       })) {
    std::uint64_t value = 0;
    const Status status = parseSize(text, value);
    EXPECT_EQ(resultOf(status, value), result);
  }
}

TEST(Quantity, ReadsCountsExactlyOrNamesTheCause) {
  for (const auto& [text, result] : std::to_array<TextCase>({
           {"1_000", "1000"},
           {"+8.0", "8"},
           {"18446744073709551615", "18446744073709551615"},
           {"18446744073709551616", R"("18446744073709551616" has too many digits)"},
           {"1.5", R"("1.5" is not a whole number, such as 8 or 1_000)"},
           {"0x10", R"("0x10" is not a whole number, such as 8 or 1_000)"},
       })) {
    std::uint64_t value = 0;
    const Status status = parseCount(text, value);
    EXPECT_EQ(resultOf(status, value), result);
  }
}

TEST(Quantity, ReadsBooleans) {
  bool value = false;
  EXPECT_TRUE(parseBool("Yes", value).ok() && value);
  EXPECT_EQ(parseBool("maybe", value).message(), R"("maybe" is neither true nor false)");
  EXPECT_TRUE(value);
  EXPECT_TRUE(parseBool("OFF", value).ok() && !value);
}

TEST(Quantity, ShortFormsParseBack) {
  EXPECT_EQ(formatDuration(std::chrono::milliseconds(1500)), "1.5s");
  EXPECT_EQ(formatDuration(std::chrono::microseconds(-200)), "-200us");
  EXPECT_EQ(formatSize(65536), "64KiB");
  EXPECT_EQ(formatSize(0), "0B");
  for (std::uint64_t amount = 0; amount < INT64_MAX / 5; amount = amount * 4 + amount % 7 + 1) {
    Duration duration{};
    std::uint64_t bytes = 0;
    ASSERT_TRUE(parseDuration(formatDuration(Duration(amount)), duration).ok());
    ASSERT_TRUE(parseSize(formatSize(amount), bytes).ok());
    EXPECT_EQ(duration, Duration(amount));
    EXPECT_EQ(bytes, amount);
  }
}

TEST(Suggest, NamesTheNearestWordOrListsThem) {
  constexpr auto kWords = std::to_array<std::string_view>({"qp_teardown", "kill", "hold", "to"});
  for (const auto& [text, result] : std::to_array<TextCase>({
           {"qp_tear_down", R"(unknown action "qp_tear_down"; did you mean "qp_teardown"?)"},
           {"KILL", R"(unknown action "KILL"; did you mean "kill"?)"},
           {"hlod", R"(unknown action "hlod"; did you mean "hold"?)"},
           {"tear", R"(unknown action "tear"; did you mean "qp_teardown"?)"},
           {"explode", R"(unknown action "explode"; use qp_teardown, kill, hold or to)"},
       })) {
    EXPECT_EQ(unknownWord("action", text, kWords), result);
  }
}

TEST(Strings, QuotedTextStaysOnOneShortLine) {
  EXPECT_EQ(quote("a\n\"\x1b"), R"("a\x0a\"\x1b")");
  EXPECT_EQ(quote(std::string(59, 'x') + "µ"), '"' + std::string(59, 'x') + "...\"");
}

}  // namespace
}  // namespace moonquake::text
