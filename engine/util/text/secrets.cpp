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
  std::erase(lower, '\0');
  // A language model's tokens, as in a trace's bytes_per_token, are no secret.
  constexpr std::string_view kOfAModel = "per_token";
  for (std::size_t at = 0; (at = lower.find(kOfAModel, at)) != std::string::npos;) {
    lower.replace(at, kOfAModel.size(), kOfAModel.size(), ' ');
  }
  // In a URL, "@" follows a password.
  constexpr auto kSigns =
      std::to_array<std::string_view>({"auth", "token", "secret", "passw", "metadata_s", "@"});
  return std::ranges::any_of(
      kSigns, [&lower](std::string_view sign) { return lower.find(sign) != std::string::npos; });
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

Redaction::Redaction(bool on) : was_active_(redaction_active) { redaction_active |= on; }
Redaction::~Redaction() { redaction_active = was_active_; }
bool Redaction::active() { return redaction_active; }

}  // namespace moonquake::text
