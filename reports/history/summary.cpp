#include "reports/history/summary.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "reports/history/story.h"
#include "reports/text/formatting.h"

namespace moonquake::reports {
namespace {

/// GitHub refuses an issue of more than 65,536 characters. The rest is left for whoever posts it.
constexpr std::size_t kMostSummaryBytes = 60'000;
/// Past this, failures get a line each.
constexpr std::size_t kDetailedBytes = 35'000;
constexpr std::size_t kCommandBytes = 2'000;
constexpr std::size_t kSummaryExcerptBytes = 2'500;
constexpr std::size_t kIssueExcerptBytes = 20'000;
constexpr std::size_t kHeadlinesForLeg = 3;

enum class Section : std::uint8_t { kNew, kRegressed, kRecurring, kFixed, kKnown, kUnseen, kPast };

struct Heading {
  const char* title;
  const char* adjective;
  bool in_full;
};

constexpr std::array<Heading, 6> kHeadings = {{
    {"New", "new", true},
    {"Regressed", "regressed", true},
    {"Recurring", "recurring", true},
    {"Fixed", "fixed", false},
    {"Known", "known", false},
    {"Still open, not seen in this run", "still open", false},
}};

Section sectionOf(const Standing& standing) {
  if (standing.status == FailureStatus::kFixed) {
    return standing.current ? Section::kFixed : Section::kPast;
  }
  if (!standing.current) return Section::kUnseen;
  if (standing.excused()) return Section::kKnown;
  if (standing.status == FailureStatus::kNew) return Section::kNew;
  return standing.status == FailureStatus::kRegressed ? Section::kRegressed : Section::kRecurring;
}

std::string details(const Standing& standing, std::size_t excerpt_bytes) {
  const Failure& failure = standing.failure;
  std::string text = fmt::format("{}\n\n- Signature: {}, of kind {}\n", story(standing),
                                 code(failure.signature), code(failure.kind));
  if (!standing.legs.empty()) text += "- Legs: " + listOf(standing.legs) + "\n";
  if (!failure.tests.empty()) text += "- Tests: " + listOf(failure.tests) + "\n";
  if (!failure.frames.empty()) text += "- Frames: " + listOf(failure.frames) + "\n";
  if (!failure.location.empty()) text += "- At: " + code(failure.location) + "\n";
  if (!failure.files.empty()) text += "- In: " + listOf(failure.files) + "\n";
  if (!failure.reproduce.empty()) {
    text += "\nTo reproduce it:\n\n" + fence(failure.reproduce, "sh", kCommandBytes);
  }
  if (!failure.excerpt.empty()) text += "\n" + fence(failure.excerpt, "text", excerpt_bytes);
  return text;
}

std::string entry(const Standing& standing, bool in_full) {
  const std::string title = code(standing.failure.title);
  if (in_full) return fmt::format("\n### {}\n\n{}", title, details(standing, kSummaryExcerptBytes));
  return fmt::format("\n- {} ({}). {}\n", title, code(standing.failure.signature), story(standing));
}

std::string workOf(const LegStanding& leg) {
  std::string text;
  if (leg.tests > 0) text += ": " + counted(leg.tests, "test");
  if (leg.scenario_runs > 0) {
    text += (text.empty() ? ": " : ", ") + counted(leg.scenario_runs, "scenario run");
  }
  if (leg.inconclusive > 0) text += fmt::format(" ({} inconclusive)", leg.inconclusive);
  return text;
}

std::string legLine(const LegStanding& leg, const Assessment& assessment) {
  const std::string name = "- " + code(leg.name);
  if (leg.outcome == LegOutcome::kAbsent)
    return name + " did not run its tests, which is not a pass.\n";
  if (leg.outcome == LegOutcome::kPassed) {
    return name + (leg.tests > 0 ? " passed" + workOf(leg) : " showed no failure") + ".\n";
  }
  if (leg.outcome == LegOutcome::kPartial) {
    return name + " ran only in part, which is not a pass" + workOf(leg) + ".\n";
  }
  const std::set<std::string_view> signatures(leg.signatures.begin(), leg.signatures.end());
  std::vector<const Standing*> found;
  for (const bool excused : {false, true}) {
    for (const Standing& standing : assessment.failures) {
      if (standing.excused() == excused && signatures.contains(standing.failure.signature)) {
        found.push_back(&standing);
      }
    }
  }
  std::string text;
  for (std::size_t i = 0; i < std::min(found.size(), kHeadlinesForLeg); ++i) {
    text += (i == 0 ? " has " : "; and ") + headline(*found[i]);
  }
  if (found.size() > kHeadlinesForLeg) {
    text += fmt::format("; and {} more", found.size() - kHeadlinesForLeg);
  }
  return name + text + ".\n";
}

/// Takes pieces until one does not fit, and counts those that follow.
class Page {
 public:
  void add(const std::string& piece) {
    if (left_out_ == 0 && text_.size() + piece.size() <= kMostSummaryBytes) {
      text_ += piece;
    } else {
      ++left_out_;
    }
  }

  bool hasRoomForDetail() const { return text_.size() < kDetailedBytes; }

  std::string finish() && {
    if (left_out_ > 0)
      text_ += fmt::format("\n{} more did not fit; `--json` has all.\n", left_out_);
    return std::move(text_);
  }

 private:
  std::string text_;
  std::size_t left_out_ = 0;
};

using Sections = std::map<Section, std::vector<const Standing*>>;

const Heading& headingOf(Section section) {
  return kHeadings.at(static_cast<std::size_t>(section));
}

std::string title(const Moment& run, const Sections& sections) {
  std::string counts;
  for (const auto& [section, standings] : sections) {
    counts += fmt::format("{}{} {}", counts.empty() ? "" : ", ", standings.size(),
                          headingOf(section).adjective);
  }
  return fmt::format("# Failures{}: {}\n", run.id.empty() ? "" : " in " + describe(run),
                     counts.empty() ? "none" : counts);
}

}  // namespace

std::string markdownSummary(const Assessment& assessment) {
  Sections sections;
  for (const Standing& standing : assessment.failures) {
    sections[sectionOf(standing)].push_back(&standing);
  }
  sections.erase(Section::kPast);

  Page page;
  page.add(title(assessment.run, sections) + (assessment.legs.empty() ? "" : "\n"));
  for (const LegStanding& leg : assessment.legs) page.add(legLine(leg, assessment));
  for (const auto& [section, standings] : sections) {
    const Heading& heading = headingOf(section);
    std::string opening = fmt::format("\n## {}\n", heading.title);
    for (const Standing* standing : standings) {
      page.add(opening + entry(*standing, heading.in_full && page.hasRoomForDetail()));
      opening.clear();
    }
  }
  return std::move(page).finish();
}

std::string markdownIssue(const Standing& standing) {
  std::string text = details(standing, kIssueExcerptBytes);
  if (standing.status == FailureStatus::kFixed || standing.last_seen.id.empty()) return text;
  return text + fmt::format("\nAs {} saw it.\n", describe(standing.last_seen));
}

}  // namespace moonquake::reports
