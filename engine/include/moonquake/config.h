// Engine settings, as `a/b/c` keys with text values. An engine reads its Config once, when it is
// constructed. A Config is not thread-safe.
#pragma once

#include <moonquake/status.h>

#include <concepts>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace moonquake {

class Config {
 public:
  /// One entry of the table of known settings.
  struct Setting {
    std::string_view key;
    std::string_view default_value;
    std::string_view help;
  };

  /// Returns every setting that an engine knows.
  static std::vector<Setting> settings();
  /// Checks whether an engine would accept this key and value. For an unknown key, the message
  /// suggests the nearest known one.
  static Status check(std::string_view key, std::string_view value);

  /// Sets a value without checking it. The engine's `startStatus()` reports a wrong key or value.
  void set(std::string_view key, std::string_view value) { values_[std::string(key)] = value; }

  template <std::integral T>
  void set(std::string_view key, T value) {
    if constexpr (std::same_as<T, bool>) {
      set(key, value ? "true" : "false");
    } else {
      set(key, std::to_string(value));
    }
  }

  /// Loads a YAML file, whose values override those already set. On failure the Config is
  /// unchanged, and the message lists each mistake with its line.
  Status loadFile(const std::string& path);
  /// Loads the file that MOONQUAKE_CONFIG names, as `loadFile` does, and then each variable such as
  /// MOONQUAKE_SET_TRANSPORTS_TCP_PORT. Mooncake's MC_ variables then fill in the settings that are
  /// still unset. An engine never reads the environment by itself.
  Status loadEnvironment();

  /// Returns the settings that have been set, as text. Defaults are not included.
  const std::map<std::string, std::string>& values() const { return values_; }

 private:
  std::map<std::string, std::string> values_;
};

}  // namespace moonquake
