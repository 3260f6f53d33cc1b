#include "reports/history/story.h"

#include <fmt/core.h>

#include <algorithm>

#include "reports/text/formatting.h"

namespace moonquake::reports {
namespace {

using enum FailureClass;
using enum FailureStatus;

constexpr std::size_t kNamesListed = 5;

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
