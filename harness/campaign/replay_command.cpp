#include "harness/campaign/replay_command.h"

#include <fmt/core.h>

#include <map>

#include "engine/util/text/strings.h"
#include "reports/text/formatting.h"

namespace moonquake::cli {

void redactTokens(std::vector<std::string>& options) {
  std::map<std::string, std::size_t> numbers;
  for (std::string& option : options) {
    const std::size_t equals = option.find('=');
    if (equals == std::string::npos) continue;
    const std::string key = option.substr(0, equals);
    const std::string token(text::trim(std::string_view(option).substr(equals + 1)));
    if (!text::trim(key).ends_with("auth_token") || token.empty() || token == "''" ||
        token == "\"\"")
      continue;
    const std::size_t number = numbers.try_emplace(token, numbers.size() + 1).first->second;
    option = fmt::format("{}=stand-in-for-token-{}", key, number);
  }
}

std::string replayCommand(std::string_view program, std::string_view file, std::uint64_t seed,
                          std::span<const std::string> options) {
  std::string line =
      fmt::format("{} run {}{} --seed {}", reports::shellQuote(program),
                  file.starts_with('-') ? "./" : "", reports::shellQuote(file), seed);
  for (const std::string& word : options) line += " " + reports::shellQuote(word);
  return line;
}

}  // namespace moonquake::cli
