// Trouble with the machine or the network. Each kind has one signature, whatever it hit.
#include "reports/triage/shapes/common.h"
#include "reports/triage/termination.h"

namespace moonquake::reports::infrastructure_shape {
namespace {

struct Accident {
  std::string_view kind;
  std::string_view title;
  std::string_view pattern;
};

constexpr Accident kKill = {
    kKilledKind, kKilledTitle,
    R"(Killed signal terminated program|unable to execute command: Killed|OOMKilled)"
    R"(|Out of memory: Killed process|oom[-_]kill event|virtual memory exhausted)"};

constexpr auto kAccidents = std::to_array<Accident>({
    kKill,
    {"disk-full", "a full disk", "No space left on device|Disk quota exceeded"},
    {"download", "a failed download",
     R"(E: (?:Failed|Unable) to fetch|curl: \((?:[567]|18|22|28|35|52|56)\)|wget: unable to resolve)"
     R"(|fatal: unable to access|error: RPC failed|Could not resolve host|error: downloading ')"
     R"(|Each download failed|Failed to download|ReadTimeoutError|ConnectTimeoutError)"
     R"(|HTTPSConnectionPool\(|CondaHTTPError|TLS handshake timeout|toomanyrequests: )"
     R"(|npm (?:ERR!|error) network|Unable to download artifact)"},
    {"runner-lost", "a job that was lost before its end",
     R"(lost communication with the server|runner has received a shutdown signal)"
     R"(|The job was lost|DUE TO (?:NODE FAILURE|PREEMPTION))"},
});

const Pattern kNotFinal(R"((?i)\bretrying\b|will retry|^\s*(?:W|warning):)");
// A value that a test compares, or a wait for the job's own server.
const Pattern kProgramsOwn(R"(^\s*(?:"|(?:Which is|Actual|Expected): )|\bassert |AssertionError)"
                           R"(|curl: \(7\).* (?:localhost|127\.0\.0\.1) )");

std::vector<std::string_view> patterns() {
  std::vector<std::string_view> all;
  all.reserve(kAccidents.size());
  for (const Accident& accident : kAccidents) all.push_back(accident.pattern);
  return all;
}

bool begin(std::string_view line, Process& process) {
  static const PatternSet kPatterns(patterns());
  const std::vector<int> found = kPatterns.in(line);
  if (found.empty() || kNotFinal.in(line) || kProgramsOwn.in(line)) return false;
  Sighting sighting = process.sight(line);
  const Accident& accident = kAccidents.at(found[0]);
  describeAccident(sighting, accident.kind, accident.title);
  process.add(std::move(sighting));
  return true;
}

}  // namespace

Shape shape() {
  static const std::string kCue = [] {
    std::string cue;
    for (const std::string_view pattern : patterns()) cue.append(pattern).push_back('|');
    cue.pop_back();
    return cue;
  }();
  return {kCue, begin};
}

}  // namespace moonquake::reports::infrastructure_shape
