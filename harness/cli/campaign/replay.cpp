#include "harness/cli/campaign/replay.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <map>

#include "engine/text/strings.h"

namespace moonquake::cli {
namespace {

bool isBare(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
         std::string_view("%+,-./:=@_").find(c) != std::string_view::npos;
}

bool isControl(unsigned char c) { return c < ' ' || c == 0x7F; }

/// Whether the text would come back from JSON as it went in.
bool isUtf8(std::string_view text) {
  int owed = 0;
  for (const unsigned char byte : text) {
    if (((byte & 0xC0) == 0x80) != (owed > 0)) return false;
    owed = owed > 0 ? owed - 1 : std::max(std::countl_one(byte) - 1, 0);
  }
  return owed == 0;
}

/// $'...', which bash, zsh and POSIX.1-2024 read.
std::string escapedWord(std::string_view text) {
  std::string word = "$'";
  for (const unsigned char c : text) {
    const bool plain = !isControl(c) && c < 0x80 && c != '\'' && c != '\\';
    word += plain ? std::string(1, static_cast<char>(c)) : fmt::format("\\{:03o}", c);
  }
  return word + "'";
}

}  // namespace

std::string shellWord(std::string_view text) {
  if (!text.empty() && std::ranges::all_of(text, isBare)) return std::string(text);
  if (std::ranges::any_of(text, isControl) || !isUtf8(text)) return escapedWord(text);
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? "'\\''" : std::string(1, c);
  return word + "'";
}

void hideTokens(std::vector<std::string>& options) {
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

std::string replayLine(std::string_view program, std::string_view file, std::uint64_t seed,
                       std::span<const std::string> options) {
  std::string line = fmt::format("{} run {}{} --seed {}", shellWord(program),
                                 file.starts_with('-') ? "./" : "", shellWord(file), seed);
  for (const std::string& word : options) line += " " + shellWord(word);
  return line;
}

}  // namespace moonquake::cli
