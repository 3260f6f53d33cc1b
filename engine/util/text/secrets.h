// Keeps tokens and passwords out of messages. One typo in a file, such as a stray comma or indent,
// can turn a secret into a key or into part of another value, so no part of such a file is quoted.
#pragma once

#include <string_view>

namespace moonquake::text {

/// Returns whether the text mentions a token, a password or a metadata store, even under a misspelt
/// key.
bool mayHoldSecret(std::string_view text);

/// Returns whether a value includes the setting of a secret, as "info auth_token:abc" does.
bool containsSecretSetting(std::string_view value);

/// While an enabled instance exists, `quote` on this thread returns "[redacted]" for any text.
class ScopedRedaction {
 public:
  explicit ScopedRedaction(bool enabled);
  ~ScopedRedaction();
  ScopedRedaction(const ScopedRedaction&) = delete;
  ScopedRedaction& operator=(const ScopedRedaction&) = delete;

  static bool active();

 private:
  bool was_active_;
};

}  // namespace moonquake::text
