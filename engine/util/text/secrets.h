// Keeps tokens and passwords out of messages. One slip in a file, such as a comma or an indent,
// turns a secret into a key or into part of another value, so no part of such a file is quoted.
#pragma once

#include <string_view>

namespace moonquake::text {

/// Whether it names a token, a password or a store, even misspelt. UTF-16 is understood.
bool mayHoldSecret(std::string_view text);

/// Whether a value has taken in the setting of a secret, as "info auth_token:abc" has.
bool containsSecretSetting(std::string_view value);

/// While one that is `on` exists, `quote` on this thread gives "[redacted]" for any text.
class Redaction {
 public:
  explicit Redaction(bool on);
  ~Redaction();
  Redaction(const Redaction&) = delete;
  Redaction& operator=(const Redaction&) = delete;

  static bool active();

 private:
  bool was_active_;
};

}  // namespace moonquake::text
