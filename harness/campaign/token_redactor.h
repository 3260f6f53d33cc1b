// Keeps `auth_token` values out of the commands and scenarios that are printed or saved.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "engine/util/text/strings.h"

namespace moonquake::campaign {

/// Equal tokens get equal placeholders, which is all that a run depends on.
class TokenRedactor {
 public:
  /// Returns what to write in place of a setting's value, or nullopt if the value is not a token.
  std::optional<std::string> placeholderFor(std::string_view key, std::string_view value) {
    const std::string token(text::trim(value));
    if (!text::trim(key).ends_with("auth_token") || token.empty()) return std::nullopt;
    const std::size_t number = numbers_.try_emplace(token, numbers_.size() + 1).first->second;
    return "stand-in-for-token-" + std::to_string(number);
  }

 private:
  std::map<std::string, std::size_t> numbers_;
};

}  // namespace moonquake::campaign
