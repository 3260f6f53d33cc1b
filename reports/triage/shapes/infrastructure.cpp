// Recognises problems with the machine or the network. Each kind has one signature, whatever it
// affected.
#include "reports/triage/shapes/common.h"
#include "reports/triage/termination.h"

namespace moonquake::reports::infrastructure_shape {
namespace {

struct InfrastructureError {
  std::string_view kind;
  std::string_view title;
  std::string_view pattern;
};

constexpr InfrastructureError kKill = {
    kKilledKind, kKilledTitle,
    R"(Killed signal terminated program|unable to execute command: Killed|OOMKilled)"
    R"(|Out of memory: Killed process|oom[-_]kill event|virtual memory exhausted)"};

constexpr auto kErrors = std::to_array<InfrastructureError>({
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

const Regex kNotFinal(R"((?i)\bretrying\b|will retry|^\s*(?:W|warning):)");
// This matches a value that a test compares, or a wait for the job's own server.
const Regex kFromProgram(R"(^\s*(?:"|(?:Which is|Actual|Expected): )|\bassert |AssertionError)"
                         R"(|curl: \(7\).* (?:localhost|127\.0\.0\.1) )");

std::vector<std::string_view> patterns() {
  std::vector<std::string_view> all;
  all.reserve(kErrors.size());
  for (const InfrastructureError& error : kErrors) all.push_back(error.pattern);
  return all;
}

bool begin(std::string_view line, ProcessLog& process) {
  static const RegexSet kPatterns(patterns());
  const std::vector<int> found = kPatterns.matchingIndices(line);
  if (found.empty() || kNotFinal.foundIn(line) || kFromProgram.foundIn(line)) return false;
  FailureSighting sighting = process.newSighting(line);
  const InfrastructureError& error = kErrors.at(found[0]);
  describeInfrastructureError(sighting, error.kind, error.title);
  process.add(std::move(sighting));
  return true;
}

}  // namespace

LogShape shape() {
  static const std::string kMarker = [] {
    std::string marker;
    for (const std::string_view pattern : patterns()) marker.append(pattern).push_back('|');
    marker.pop_back();
    return marker;
  }();
  return {kMarker, begin};
}

}  // namespace moonquake::reports::infrastructure_shape
