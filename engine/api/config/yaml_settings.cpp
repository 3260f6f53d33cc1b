#include "engine/api/config/yaml_settings.h"

#include <fmt/core.h>
#include <moonquake/config.h>

#include <algorithm>
#include <map>

#include "engine/util/text/secrets.h"
#include "engine/util/text/strings.h"
#include "engine/util/text/suggest.h"

namespace moonquake {
namespace {

constexpr std::size_t kMaxSettingBytes = 1024;  // The limit for a key, and for a value.

class SettingsReader {
 public:
  explicit SettingsReader(yaml::ErrorList& errors) : errors_(errors) {}

  std::vector<YamlSetting> take() { return std::move(entries_); }

  void readMap(const yaml::Item& map, const std::string& prefix) {
    for (const yaml::Item& entry : map.children) read(prefix + entry.key, entry);
  }

 private:
  bool isKnown(std::string_view key) const {
    return std::ranges::find(known_, key, &Config::Setting::key) != known_.end();
  }

  bool resemblesSetting(std::string_view key) const {
    return std::ranges::any_of(known_, [key](const Config::Setting& known) {
      return text::nearestWord(key, std::span(&known.key, 1)).has_value();
    });
  }

  void read(const std::string& key, const yaml::Item& entry) {
    if (key.size() > kMaxSettingBytes) return reportTooLong(entry.key_position);
    if (isKnown(key)) {
      if (const auto value = valueOf(entry, key)) set(key, *value, entry);
      return;
    }
    // A word with no value may be a token that was pasted into the file without its key.
    const text::ScopedRedaction redaction(entry.isNull() && !resemblesSetting(key));
    // YAML parses `{auth_token:secret}` as one key, so no message may show what follows the colon.
    if (const auto end = key.find_first_of(entry.isNull() ? ":= " : ":=");
        end != std::string::npos) {
      const std::string name = key.substr(0, end);
      return errors_.add(entry.key_position,
                         (isKnown(name) ? '"' + name + '"' : text::quote(name)) +
                             " needs a colon and a space before its value");
    }
    if (entry.isMap() && !entry.children.empty()) return readMap(entry, key + "/");

    const auto member = std::ranges::find_if(
        known_, [group = key + "/"](const auto& known) { return known.key.starts_with(group); });
    if (member == known_.end()) {
      errors_.add(entry.key_position, Config::check(key, "").message());
    } else if (entry.isText() || entry.isList()) {
      errors_.add(entry.key_position,
                  fmt::format("{} takes no value; it is a group of settings, such as {}",
                              text::quote(key), member->key));
    }
  }

  /// Returns the entry's value as text. A list, as for `transport_order`, is joined with commas.
  std::optional<std::string> valueOf(const yaml::Item& entry, const std::string& key) {
    std::string value;
    for (const yaml::Item& word : entry.isList() ? entry.asList() : std::span(&entry, 1)) {
      const auto text = yaml::readText(word, key, errors_);
      if (!text) return std::nullopt;
      value += (value.empty() ? "" : ",") + std::string(*text);
    }
    return value;
  }

  void set(const std::string& key, const std::string& value, const yaml::Item& entry) {
    // YAML appends an indented line to the value above it, so a value with white space may include
    // a secret.
    const text::ScopedRedaction redaction(value.find_first_of(" \n") != std::string::npos);
    const auto [first, inserted] = line_by_key_.emplace(key, entry.key_position.line);
    if (!inserted && entry.position.line > 0) {
      errors_.add(entry.key_position, fmt::format("duplicate setting \"{}\"; it is also on line {}",
                                                  key, first->second));
    } else if (value.size() > kMaxSettingBytes) {
      reportTooLong(entry.position);
    } else if (const Status status = Config::check(key, value); !status.ok()) {
      errors_.add(entry.position, status.message());
    } else {
      entries_.push_back({key, value, entry.key_position});
    }
  }

  void reportTooLong(yaml::Position position) {
    errors_.add(position, fmt::format("longer than the limit of {} bytes", kMaxSettingBytes));
  }

  const std::vector<Config::Setting> known_ = Config::settings();
  yaml::ErrorList& errors_;
  std::map<std::string, int> line_by_key_;
  std::vector<YamlSetting> entries_;
};

}  // namespace

std::vector<YamlSetting> readSettings(const yaml::Item& item, yaml::ErrorList& errors) {
  SettingsReader reader(errors);
  if (item.isMap()) {
    reader.readMap(item, "");
  } else if (!item.isNull()) {
    errors.add(item.position,
               "engine settings are written as keys and values, such as {transfer_timeout: 1s}");
  }
  return reader.take();
}

}  // namespace moonquake
