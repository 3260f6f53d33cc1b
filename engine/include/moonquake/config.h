// Engine settings, as `a/b/c` keys. An engine reads its Config once, when it is constructed.
// Not thread-safe.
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
  struct Setting {
    std::string_view key;
    std::string_view default_value;
    std::string_view help;
  };

  /// Every key that an engine knows.
  static std::vector<Setting> settings();
  /// Whether an engine would accept this pair. The message names the nearest key to an unknown one.
  static Status check(std::string_view key, std::string_view value);

  /// A wrong key or value is reported by the engine's `startStatus()`.
  void set(std::string_view key, std::string_view value) { values_[std::string(key)] = value; }

  template <std::integral T>
  void set(std::string_view key, T value) {
    if constexpr (std::same_as<T, bool>) {
      set(key, value ? "true" : "false");
    } else {
      set(key, std::to_string(value));
    }
  }

  /// Sets what a YAML file says, over what was set before. An error lists each mistake with its
  /// line, and changes nothing.
  Status loadFile(const std::string& path);
  /// The same for the file that MOONQUAKE_CONFIG names, and then for each variable such as
  /// MOONQUAKE_SET_TRANSPORTS_TCP_PORT. Mooncake's MC_ variables then give what is still unset. An
  /// engine never reads the environment by itself.
  Status loadEnvironment();

  /// What has been set, as text.
  const std::map<std::string, std::string>& values() const { return values_; }

 private:
  std::map<std::string, std::string> values_;
};

}  // namespace moonquake
