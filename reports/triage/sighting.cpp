#include "reports/triage/sighting.h"

#include "reports/triage/log_text.h"
#include "reports/triage/regex.h"

namespace moonquake::reports {

void Sighting::quote(std::string_view text) {
  constexpr std::size_t kRoom = 4000;
  constexpr std::size_t kWidth = 240;
  std::string& excerpt = failure.excerpt;
  while (!text.empty() && excerpt.size() < kRoom) {
    const std::string_view next = takeLine(text);
    if (!excerpt.empty()) excerpt += '\n';
    excerpt.append(clipped(next, kWidth)).append(next.size() > kWidth ? "..." : "");
  }
}

void Sighting::blameTest(std::string_view kind) {
  key = withoutParameters(test);
  failure.kind = kind;
  failure.title = key + (kind == "hang"    ? " did not end"
                         : kind == "crash" ? " crashed"
                                           : " failed");
}

std::string withoutParameters(std::string_view test) {
  static const Pattern kGoogleTest(R"(^(?:\w+/)?(\w+)(?:/\w+)?(\.\w+)(?:[/<].*)?$)");
  if (const Match parts = kGoogleTest.find(test)) return std::string(parts[1]).append(parts[2]);
  return std::string(test.substr(0, test.find('[', 1)));
}

}  // namespace moonquake::reports
