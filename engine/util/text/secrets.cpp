#include "engine/util/text/secrets.h"

#include <algorithm>
#include <array>
#include <string>

#include "engine/util/text/strings.h"

namespace moonquake::text {
namespace {

thread_local bool redaction_active = false;

}  // namespace

bool mayHoldSecret(std::string_view text) {
  std::string lower = lowerCase(text);
  // A language model's tokens, as in a trace's bytes_per_token, are not secrets.
  constexpr std::string_view kModelTokens = "per_token";
  for (std::size_t at = 0; (at = lower.find(kModelTokens, at)) != std::string::npos;) {
    lower.replace(at, kModelTokens.size(), kModelTokens.size(), ' ');
  }
  // In a URL, "@" follows a password.
  constexpr auto kKeywords =
      std::to_array<std::string_view>({"auth", "token", "secret", "passw", "metadata_s", "@"});
  return std::ranges::any_of(kKeywords, [&lower](std::string_view keyword) {
    return lower.find(keyword) != std::string::npos;
  });
}

bool containsSecretSetting(std::string_view value) {
  const std::string lower = lowerCase(value);
  for (const std::string_view key : {"auth_token", "metadata_servers"}) {
    for (std::size_t at = 0; (at = lower.find(key, at)) != std::string::npos;) {
      at += key.size();
      if (lower.find_first_of(":= \t\n\"'", at) == at) return true;
    }
  }
  return false;
}

ScopedRedaction::ScopedRedaction(bool enabled) : was_active_(redaction_active) {
  redaction_active |= enabled;
}
ScopedRedaction::~ScopedRedaction() { redaction_active = was_active_; }
bool ScopedRedaction::active() { return redaction_active; }

}  // namespace moonquake::text
