#include "reports/triage/sighting.h"

#include "reports/triage/log_text.h"
#include "reports/triage/regex.h"

namespace moonquake::reports {

void FailureSighting::addToExcerpt(std::string_view text) {
  constexpr std::size_t kMaxExcerptBytes = 4000;
  constexpr std::size_t kMaxLineWidth = 240;
  std::string& excerpt = failure.excerpt;
  while (!text.empty() && excerpt.size() < kMaxExcerptBytes) {
    const std::string_view next = takeLine(text);
    if (!excerpt.empty()) excerpt += '\n';
    excerpt.append(truncateUtf8(next, kMaxLineWidth))
        .append(next.size() > kMaxLineWidth ? "..." : "");
  }
}

void FailureSighting::describeByTest(std::string_view kind) {
  key = withoutParameters(test);
  failure.kind = kind;
  failure.title = key + (kind == "hang"    ? " did not end"
                         : kind == "crash" ? " crashed"
                                           : " failed");
}

std::string withoutParameters(std::string_view test) {
  static const Regex kGoogleTest(R"(^(?:\w+/)?(\w+)(?:/\w+)?(\.\w+)(?:[/<].*)?$)");
  if (const RegexMatch parts = kGoogleTest.find(test))
    return std::string(parts[1]).append(parts[2]);
  return std::string(test.substr(0, test.find('[', 1)));
}

}  // namespace moonquake::reports
