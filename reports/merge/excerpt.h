// Shortened text, for the reports that have a size to keep. results.json has it whole.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "reports/results/results.h"
#include "reports/text/utf8.h"

namespace moonquake::reports {

/// The first `size` bytes, not cut inside a character, and "…" if there were more.
inline std::string excerpt(std::string_view text, std::size_t size) {
  return std::string(clipped(text, size)) + (text.size() > size ? "…" : "");
}

/// One line on what went wrong, or on why the run proved nothing. Empty for a pass.
inline std::string headlineOf(const Run& run) {
  const bool broke = run.verdict == Verdict::kFail && !run.violations.empty();
  const std::string_view text = broke ? run.violations.front().message : run.reason;
  return excerpt(text.substr(0, text.find('\n')), 160);
}

}  // namespace moonquake::reports
