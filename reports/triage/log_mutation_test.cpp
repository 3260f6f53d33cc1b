// Tests that every fixture keeps its signatures however its log is decorated or interleaved, and
// that no log breaks the parser.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "reports/triage/log_fixtures.h"
#include "reports/triage/log_text.h"
#include "reports/triage/regex.h"

namespace moonquake::reports {
namespace {

using Lines = std::vector<std::string>;
using Random = std::mt19937;

Lines split(std::string_view text) {
  Lines lines;
  while (!text.empty()) lines.emplace_back(takeLine(text));
  return lines;
}

std::string join(const Lines& lines) {
  std::string text;
  for (const std::string& line : lines) text += line + "\n";
  return text;
}

std::string pick(Random& random, const Lines& choices) {
  return choices[random() % choices.size()];
}
std::string number(Random& random) { return std::to_string(10 + random() % 50); }

void prefix(Lines& lines, const std::string& text) {
  for (std::string& line : lines) line.insert(0, text);
}

void replace(Lines& lines, const std::string& pattern, const std::string& with) {
  const Regex compiled(pattern);
  for (std::string& line : lines) line = compiled.replace(line, with);
}

void insertAnywhere(Lines& lines, Random& random, const Lines& choices) {
  for (std::string& line : lines) {
    std::size_t position = random() % (line.size() + 1);
    while ((line[position] & 0xC0) == 0x80) --position;
    line.insert(position, pick(random, choices));
  }
}

/// Interleaves the two logs in bursts, keeping the order within each.
Lines interleaved(const Lines& first, const Lines& second, Random& random) {
  Lines lines;
  std::array next = {first.begin(), second.begin()};
  const std::array end = {first.end(), second.end()};
  for (std::size_t turn = 0; next != end; turn ^= random() % 2) {
    if (next[turn] != end[turn]) lines.push_back(*next[turn]++);
  }
  return lines;
}

void simulateRebuild(Lines& lines, Random& random) {
  replace(lines, R"(\b0x[57][[:xdigit:]]{3})", "0x" + number(random) + number(random));
  replace(lines, R"((\.(?:cpp|h|c|py|txt)):\d+)", R"(\1:)" + number(random));
  replace(lines, "/src/shop", pick(random, {"/home/ci/work/v2", "../..", "/b"}));
  replace(lines, R"(==\d+==)", "==" + number(random) + "==");
  replace(lines, R"((thread T|utex M|pid=|PID |LWP )(\d+))", R"(\1)" + number(random) + R"(\2)");
}

void addUnrelatedLines(Lines& lines, Random& random) {
  Lines unrelated;
  while (unrelated.size() < lines.size()) {
    unrelated.push_back(
        pick(random, {"served request #", "heartbeat from node ", "queue depth: "}) +
        number(random));
  }
  lines = interleaved(lines, unrelated, random);
}

void addTimestamps(Lines& lines, Random& random) {
  const std::string form =
      pick(random, {"2026-01-02T03:04:@.1234567Z ", "[03:04:@] ", "03:04:@ ",
                    "[2026-01-02 03:04:@.123] ", "[  @.004] ", "Jan 02 03:04:@ ",
                    "2026-01-02T03:04:@.123456Z 01O ", "[2026-01-02 03:04:@.123] [shop] [error] ",
                    "[2026-01-02 03:04:@,123 E 1 2] (raylet) logging.cc:361: ",
                    "2026-01-02 03:04:@,123 - INFO - ", "[03:04:@] [Step 1/2] ",
                    "asan\tRun tests\t2026-01-02T03:04:@.5Z "});
  for (std::string& line : lines) {
    line.insert(0, std::string(form).replace(form.find('@'), 1, number(random)));
  }
}

struct LogMutation {
  const char* name;
  void (*apply)(Lines&, Random&);
};

// These are in the order in which they would happen to a real log.
const std::vector<LogMutation> kMutations = {
    {"Rebuilt", simulateRebuild},
    {"Chatter", addUnrelatedLines},
    {"Pid",
     [](Lines& l, Random& r) { prefix(l, "(Worker pid=" + number(r) + ", ip=192.0.2.9) "); }},
    {"TestNumber", [](Lines& l, Random& r) { prefix(l, number(r) + ": "); }},
    {"Launcher", [](Lines& l, Random& r) { prefix(l, pick(r, {" 3: ", "(raylet) "})); }},
    {"Timestamps", addTimestamps},
    {"Quotes", [](Lines& l, Random& r) { prefix(l, pick(r, {"> ", "> > ", ">> "})); }},
    {"InvalidBytes",
     [](Lines& l, Random& r) {
       insertAnywhere(l, r, {"\xff", "\xc0\xaf", "\xed\xa0\x80", {'\0'}});
     }},
    {"Colour",
     [](Lines& l, Random& r) { insertAnywhere(l, r, {"\x1b[0m", "\x1b[1;31m", "\x1b[m\x1b[K"}); }},
    {"Buildkite", [](Lines& l, Random&) { prefix(l, "\x1b_bk;t=1700000000000\a"); }},
    {"Crlf",
     [](Lines& l, Random&) {
       for (std::string& line : l) line += '\r';
     }},
};

std::vector<std::string> logs() {
  std::vector<std::string> paths;
  for (const LogFixture& each : fixtures()) {
    if (each.path.ends_with(".log")) paths.push_back(each.path);
  }
  return paths;
}

void expectUnchanged(const std::vector<LogMutation>& mutations, unsigned seed) {
  Random random(seed);
  for (const std::string& path : logs()) {
    const std::string log = readFixture(path);
    Lines lines = split(log);
    for (const LogMutation& mutation : mutations) mutation.apply(lines, random);
    ASSERT_EQ(signaturesOf(join(lines)), signaturesOf(log)) << path << ", seed " << seed << ":\n"
                                                            << join(lines);
  }
}

TEST(LogMutations, EachLeavesTheSignaturesAlone) {
  for (const LogMutation& mutation : kMutations) {
    SCOPED_TRACE(mutation.name);
    for (unsigned seed = 1; seed <= 2; ++seed) expectUnchanged({mutation}, seed);
  }
}

TEST(LogMutations, AllAtOnceLeaveTheSignaturesAlone) {
  for (unsigned seed = 1; seed <= 4; ++seed) expectUnchanged(kMutations, seed);
}

TEST(LogMutations, Utf16ReadsAsUtf8) {
  // The log holds half a surrogate pair, and ends in half a character.
  const std::u16string_view log = u"\uFEFF\xD800\r\na.cpp:1:2: error: \u2018x\u2019 is unknown\r\n";
  std::string little;
  std::string big;
  for (const char16_t unit : log) {
    little += {static_cast<char>(unit), static_cast<char>(unit >> 8)};
    big += {static_cast<char>(unit >> 8), static_cast<char>(unit)};
  }
  const TriageFindings expected = runTriage("a.cpp:1:2: error: \u2018x\u2019 is unknown\n");
  ASSERT_EQ(expected.failures.size(), 1U);
  EXPECT_EQ(runTriage(little + "x").failures, expected.failures);
  EXPECT_EQ(runTriage(big + "x").failures, expected.failures);
}

std::vector<std::string> reportsWithStacks() {
  const Regex tools("san-|gdb-|glog-|absl-|folly-|ucx-|valgrind-(?:leak|use)|compile-|link-");
  std::vector<std::string> paths = logs();
  std::erase_if(paths, [&tools](const std::string& path) { return !tools.foundIn(path); });
  return paths;
}

void expectBoth(const std::string& first, const std::string& second, const Lines& mixed) {
  std::set<std::string> both = signaturesOf(readFixture(first));
  both.merge(signaturesOf(readFixture(second)));
  EXPECT_EQ(signaturesOf(join(mixed)), both) << first << " and " << second << ":\n" << join(mixed);
}

TEST(Interleaving, PrefixesTellTwoProcessesApart) {
  Random random(1);
  const std::vector<std::string> paths = reportsWithStacks();
  for (const std::string& path : paths) {
    for (const auto& [one, other] : {std::pair("41: ", "7: "), {"(pid=1) ", "(pid=12) "}}) {
      const std::string second = pick(random, paths);
      Lines lines = split(readFixture(path));
      Lines others = split(readFixture(second));
      prefix(lines, one);
      prefix(others, other);
      expectBoth(path, second, interleaved(lines, others, random));
    }
  }
}

TEST(Interleaving, ATestIsNoHangBecauseAnotherBegins) {
  const std::string began = "[ RUN      ] A.One\n[ RUN      ] B.Two\n";
  const std::string one = "[       OK ] A.One (1 ms)\n";
  const std::string two = "[       OK ] B.Two (1 ms)\n";
  EXPECT_TRUE(signaturesOf(began + one + two).empty());
  EXPECT_TRUE(signaturesOf(began + two + one).empty());
  EXPECT_EQ(signaturesOf(began + one), signaturesOf("[ RUN      ] B.Two\n"));
  EXPECT_EQ(signaturesOf(began + two), signaturesOf("[ RUN      ] A.One\n"));
}

TEST(Interleaving, ReportsOfDifferentToolsNeedNoPrefix) {
  Random random(1);
  const Lines paths = {
      "real/asan-use-after-free-gcc.log", "real/tsan-race-gcc.log", "real/glog-null.log",
      "real/valgrind-leak.log",           "real/compile-gcc.log",   "real/gdb-assert.log"};
  for (const std::string& first : paths) {
    for (const std::string& second : paths) {
      if (first == second) continue;
      expectBoth(first, second,
                 interleaved(split(readFixture(first)), split(readFixture(second)), random));
    }
  }
}

// Both bugs are in their programs' own code, so each report's first line gives that code's address
// range.
TEST(Interleaving, AddressesTellTwoSanitizersReportsApart) {
  const std::string first = "real/asan-overflow-clang.log";
  const std::string second = "real/asan-use-after-free-clang.log";
  const Lines one = split(readFixture(first));
  const Lines other = split(readFixture(second));
  for (std::size_t lead = 0; lead < 5; ++lead) {
    Lines lines;
    for (std::size_t i = 0; i < other.size() + lead; ++i) {
      if (i < one.size()) lines.push_back(one[i]);
      if (i >= lead) lines.push_back(other[i - lead]);
    }
    expectBoth(first, second, lines);
  }
}

void expectPrintable(const TriageFindings& findings) {
  for (const Failure& failure : findings.failures) {
    Lines texts = {failure.kind, failure.title, failure.location, failure.reproduce};
    texts.insert(texts.end(), failure.frames.begin(), failure.frames.end());
    texts.insert(texts.end(), failure.tests.begin(), failure.tests.end());
    EXPECT_EQ(std::ranges::count(join(texts), '\n'), texts.size());
    texts.push_back(failure.excerpt);
    EXPECT_EQ(cleanText(join(texts)), join(texts));
    EXPECT_LT(join(texts).size(), 16'000U);
  }
}

TEST(BadLogs, CutOrDamagedOnesGiveTextThatCanBeShown) {
  Random random(1);
  for (const LogFixture& each : fixtures()) {
    std::string log = readFixture(each.path);
    for (int round = 0; round < 3; ++round) {
      expectPrintable(runTriage(log.substr(0, random() % log.size()), true));
      expectPrintable(runTriage(log.substr(random() % log.size()), true));
      for (std::size_t i = 0; i < log.size() / 60; ++i) {
        log[random() % log.size()] = static_cast<char>(random());
      }
    }
  }
}

TEST(BadLogs, AReportIsFoundAfterBinaryJunk) {
  Random random(1);
  std::string junk(200'000, '\0');
  for (char& byte : junk) byte = static_cast<char>(random());
  const std::string log = readFixture("real/asan-leak-gcc.log");
  EXPECT_EQ(signaturesOf(junk + log), signaturesOf(log));
}

TEST(BadLogs, AMarkerIsFoundWhereverALongLineIsCut) {
  const std::string log = readFixture("real/asan-use-after-free-gcc.log");
  const std::string report = log.substr(log.find('\n') + 1);
  for (const std::size_t dots : {(64 << 10) - 20, 2 << 20}) {
    EXPECT_EQ(signaturesOf(std::string(dots, '.') + report), signaturesOf(log)) << dots;
  }
}

TEST(BadLogs, HugeNamesAreCut) {
  for (const char filler : {'x', '<', '(', '/'}) {
    Lines lines = split(readFixture("real/ctest-on-failure.log"));
    for (std::string& line : lines) {
      const std::size_t position = std::min(line.find("peek"), line.find("Till.Dies"));
      if (position != std::string::npos) line.insert(position + 4, 30'000, filler);
    }
    const TriageFindings findings = runTriage(join(lines));
    EXPECT_GE(findings.failures.size(), 4U);
    expectPrintable(findings);
  }
}

}  // namespace
}  // namespace moonquake::reports
