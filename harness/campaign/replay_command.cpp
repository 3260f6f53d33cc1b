#include "harness/campaign/replay_command.h"

#include <fmt/core.h>

#include "engine/util/text/strings.h"
#include "harness/campaign/token_redactor.h"
#include "reports/text/formatting.h"

namespace moonquake::campaign {

void redactTokens(std::vector<std::string>& options) {
  TokenRedactor redactor;
  for (std::string& option : options) {
    const std::size_t equals = option.find('=');
    if (equals == std::string::npos) continue;
    const std::string_view value = text::trim(std::string_view(option).substr(equals + 1));
    if (value == "''" || value == "\"\"") continue;
    if (const auto placeholder = redactor.placeholderFor(option.substr(0, equals), value)) {
      option.replace(equals + 1, std::string::npos, *placeholder);
    }
  }
}

std::string replayCommand(std::string_view program, std::string_view subcommand,
                          std::string_view file, std::uint64_t seed,
                          std::span<const std::string> options) {
  std::string line = fmt::format("{} {}", reports::shellQuote(program), subcommand);
  if (!file.empty()) line += (file.starts_with('-') ? " ./" : " ") + reports::shellQuote(file);
  line += fmt::format(" --seed {}", seed);
  for (const std::string& word : options) line += " " + reports::shellQuote(word);
  return line;
}

}  // namespace moonquake::campaign
