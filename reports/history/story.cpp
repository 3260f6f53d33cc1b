#include "reports/history/story.h"

#include <fmt/core.h>

#include <algorithm>

namespace moonquake::reports {
namespace {

using enum FailureClass;
using enum FailureStatus;

constexpr std::size_t kNamesListed = 5;

/// GitHub's parser loses count of a long delimiter, so no text may call for one.
constexpr std::size_t kLongestBacktickRun = 16;

constexpr std::string_view kWordJoiner = "\u2060";

struct Tamed {
  std::string text;
  std::size_t backticks = 0;  ///< Its longest run of them.
};

/// Whether `next` would complete what GitHub's runner obeys in a step's output: "##[" anywhere,
/// or "::" after nothing but space. Any character outside ASCII may be a space to it.
bool beginsWorkflowCommand(std::string_view before, unsigned char next, bool line_has_text) {
  return (next == '[' && before.ends_with("##")) ||
         (next == ':' && before.ends_with(':') && !line_has_text);
}

Tamed tame(std::string_view text, std::size_t limit, bool keep_lines) {
  std::size_t size = std::min(text.size(), limit);
  while (size > 0 && size < text.size() && (text[size] & 0xC0) == 0x80) --size;

  Tamed tamed;
  std::size_t run = 0;
  bool line_has_text = !keep_lines;
  for (const unsigned char c : text.substr(0, size)) {
    run = c == '`' ? run + 1 : 0;
    if (run > kLongestBacktickRun) continue;
    tamed.backticks = std::max(tamed.backticks, run);
    if (beginsWorkflowCommand(tamed.text, c, line_has_text)) tamed.text += kWordJoiner;
    line_has_text =
        (c > ' ' && c < 0x7F && c != ':') || (line_has_text && (c != '\n' || !keep_lines));
    const bool kept = (c >= ' ' && c != 0x7F) || (keep_lines && (c == '\n' || c == '\t'));
    tamed.text += kept ? static_cast<char>(c) : ' ';
  }
  if (size < text.size()) tamed.text += "…";
  return tamed;
}

std::string shortCommit(const std::string& commit) {
  constexpr std::size_t kFull = 40;
  constexpr std::size_t kShort = 10;
  const std::size_t digits = std::min(commit.find_first_not_of("0123456789abcdef"), commit.size());
  return digits < kFull ? commit : commit.substr(0, kShort) + commit.substr(digits);
}

/// Empty unless the history has two commits that it lies between.
std::string rangeOf(const Standing& standing) {
  const std::string& good = standing.last_good.commit;
  const std::string& bad = standing.first_bad.commit;
  if (good.empty() || bad.empty() || good == bad) return "";
  return code(shortCommit(good) + ".." + shortCommit(bad));
}

/// A flaky failure may be far older than its first sighting, and infrastructure has no commit.
bool blamesCommits(const Standing& standing) {
  return standing.failure_class != kFlaky && standing.failure_class != kInfrastructure;
}

std::string origin(const Standing& standing) {
  std::string text = fmt::format("First seen in {}.", describe(standing.first_seen));
  if (standing.first_bad.id.empty()) return text + " It went away, and is back.";
  const bool came_back = standing.first_bad.id != standing.first_seen.id;
  if (came_back)
    text += fmt::format(" It went away, and came back in {}.", describe(standing.first_bad));
  const std::string range = rangeOf(standing);
  if (standing.last_good.id.empty()) {
    return blamesCommits(standing) ? text + " No earlier run of its leg tells when it began."
                                   : text;
  }
  if (!range.empty() &&
      (blamesCommits(standing) || (came_back && standing.failure_class == kFlaky))) {
    return text + fmt::format(" It {} in {}{}.", came_back ? "returned" : "appeared", range,
                              standing.came_with_test ? ", and so did its test" : "");
  }
  if (blamesCommits(standing) && !standing.last_good.commit.empty() &&
      standing.last_good.commit == standing.first_bad.commit) {
    text += fmt::format(" Run {} was clean at that same commit.", code(standing.last_good.id));
  }
  return text;
}

std::string frequency(const Standing& standing) {
  switch (standing.failure_class) {
    case kDeterministic:
      return fmt::format("It is deterministic: {} showed it, with no pass between.",
                         counted(standing.runs_seen, "run"));
    case kFlaky:
      return fmt::format("It is flaky: {} of {} showed it.", standing.runs_seen,
                         counted(standing.runs_checked + standing.runs_clean, "run"));
    case kBuild:
      return "It is a broken build, so its leg proves nothing else.";
    case kInfrastructure:
      return "It is infrastructure, not the code, and its leg proves nothing else.";
    case kUnknown:
      break;
  }
  return "It is too early to say whether it happens every time.";
}

std::string present(const Standing& standing) {
  if (standing.status == kFixed) {
    return fmt::format(" Last seen in {}; fixed as of {}.", describe(standing.last_seen),
                       describe(standing.fixed));
  }
  if (standing.current) return "";
  const std::string last = fmt::format(" Last seen in {}; ", describe(standing.last_seen));
  if (standing.failure_class != kFlaky) return last + "not all of its legs have checked it since.";
  return last + fmt::format("it is fixed after {} clean runs of each leg.", kCleanRunsForFlaky);
}

std::string excuse(const Standing& standing) {
  if (!standing.known) return "";
  const KnownFailure& known = *standing.known;
  const std::string link =
      "<" + known.link + ">" + (known.note.empty() ? "" : " " + code(known.note));
  if (standing.status == kFixed) return " Its entry among the known failures can go: " + link;
  if (!known.expired) return fmt::format(" It is known until {}: {}", known.expires, link);
  return fmt::format(" **Its entry among the known failures expired on {}:** {}", known.expires,
                     link);
}

std::string since(const Standing& standing) {
  if (standing.first_seen.id.empty()) return "";
  const std::string range = blamesCommits(standing) ? rangeOf(standing) : "";
  const std::string commits = range.empty() ? "" : " (" + range + ")";
  if (standing.status == kNew) return ", new in this run" + commits;
  if (standing.status == kRegressed) return ", back after it had gone" + commits;
  if (standing.failure_class == kFlaky)
    return ", first seen in run " + code(standing.first_seen.id);
  const bool twice = standing.seen_before.id == standing.first_bad.id;
  return fmt::format(
      ", with the same signature as in run {}, {}{}{}", code(standing.seen_before.id),
      twice ? "so red since then" : "and red since run " + code(standing.first_bad.id),
      standing.came_with_test ? ", when its test landed" : "", commits);
}

}  // namespace

std::string code(std::string_view text, std::size_t limit) {
  const Tamed tamed = tame(text.empty() ? " " : text, limit, false);
  const std::string delimiter(tamed.backticks + 1, '`');
  const char* padding = tamed.backticks > 0 ? " " : "";
  return delimiter + padding + tamed.text + padding + delimiter;
}

std::string fence(std::string_view text, std::string_view language, std::size_t limit) {
  const Tamed tamed = tame(text, limit, true);
  const std::string delimiter(std::max<std::size_t>(tamed.backticks + 1, 3), '`');
  return delimiter + std::string(language) + "\n" + tamed.text +
         (tamed.text.ends_with('\n') ? "" : "\n") + delimiter + "\n";
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string describe(const Moment& moment) {
  return "run " + code(moment.id) +
         (moment.commit.empty() ? "" : " at " + code(shortCommit(moment.commit)));
}

std::string listOf(const std::vector<std::string>& names) {
  std::string text;
  for (std::size_t i = 0; i < std::min(names.size(), kNamesListed); ++i) {
    text += (i == 0 ? "" : ", ") + code(names[i]);
  }
  if (names.size() > kNamesListed) text += fmt::format(" and {} more", names.size() - kNamesListed);
  return text;
}

std::string headline(const Standing& standing) {
  std::string what = "a failure";
  if (standing.failure_class == kDeterministic) what = "a deterministic failure";
  if (standing.failure_class == kFlaky) what = "a flaky failure";
  if (standing.failure_class == kBuild) what = "a broken build";
  if (standing.failure_class == kInfrastructure)
    what = "a failure of infrastructure, not of the code";
  return fmt::format("{}, {}{}{}", what, code(standing.failure.title), since(standing),
                     standing.excused() ? ", known" : "");
}

std::string story(const Standing& standing) {
  const bool recorded = !standing.first_seen.id.empty();
  return (recorded ? origin(standing) + " " : "") + frequency(standing) + present(standing) +
         excuse(standing);
}

}  // namespace moonquake::reports
