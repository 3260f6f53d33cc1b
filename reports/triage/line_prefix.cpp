#include "reports/triage/line_prefix.h"

#include "reports/triage/log_text.h"
#include "reports/triage/regex.h"

namespace moonquake::reports {
namespace {

constexpr int kMaxPrefixes = 8;
constexpr std::size_t kMaxPrefixBytes = 200;

const std::string kClock = R"(\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?)";
const std::string kTime = R"((?:\d{4}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{2} [ \d]\d )?)" + kClock;

// One space after a prefix belongs to it.
const Regex kDecoration(
    R"(^(?:> ?|##\[\w+\])"  // Markdown's quotes, GitHub's levels
    R"(|(?:(?:[^\t]+\t[^\t]+\t)?)" +
    kTime +                                   // `gh run view` puts the job and the step first
    R"((?: std(?:out|err) [FP]| \d\d[OE])?)"  // a container's log, GitLab's
    R"(|\[)" +
    kTime +
    R"((?: [DIWE] \d+ \d+\](?: \(\w+\))? \S+:\d+:)"  // Ray's logger
    R"(|(?: [\w ]+)?\]))"                            // with a logger's level and ids
    R"(|(?:\[[\w.-]+\] )?\[(?:trace|debug|info|warning|error|critical)\])"  // spdlog
    R"(|\[ *\d+\.\d+\]|\d{10}\.\d+)"                                        // seconds
    R"(|\[Step \d+/\d+\]|- (?:[\w.]+ - )?(?:DEBUG|INFO|WARNING|ERROR) -)"   // TeamCity, Python
    R"(|#\d+ \d+\.\d+)"                                                     // docker build
    R"(|[IWE]\d{4,8} )" +
    kClock +
    R"( +\d+ \S+\])"  // glog, except its fatal lines
    R"()(?: |$)))");

const Regex kSourceTag(R"(^(?:(?: {0,3}\d+:)"                // ctest -V, srun -l
                       R"(|\((?:[^()=]* )?pid=\d+[^()]*\))"  // Ray
                       R"(|\((?:raylet|gcs_server)(?:, ip=[^()]+)?\))"
                       R"(|[a-zA-Z][\w.-]*[-_]\d+ +\|)"          // docker compose
                       R"(|(?:[\w.-]+ )?[\w.-]+\[\d+\]:)"        // syslog
                       R"(|\[pod/\S+\])"                         // kubectl logs --prefix
                       R"()(?: |$)|\[(?:rank|default)\d+\]: ?)"  // torchrun
                       R"(|\[\d+,\d+\]<std(?:out|err)>: ?))");   // mpirun --tag-output

// make's own prefix looks like syslog's, and must be kept.
const Regex kMake(R"(^g?make\[)");

}  // namespace

PrefixedLogLine splitPrefixes(std::string_view line) {
  PrefixedLogLine split{.text = line};
  for (int i = 0; i < kMaxPrefixes && !split.text.starts_with("    "); ++i) {
    const std::string_view head = split.text.substr(0, kMaxPrefixBytes);
    if (const RegexMatch decoration = kDecoration.find(head)) {
      split.text.remove_prefix(decoration[0].size());
    } else if (const RegexMatch tag = kSourceTag.find(head); tag && !kMake.foundIn(head)) {
      split.source.append(trimmed(tag[0])).push_back(kSourceTagEnd);
      split.text.remove_prefix(tag[0].size());
    } else {
      break;
    }
  }
  return split;
}

}  // namespace moonquake::reports
