#include <fmt/core.h>
#include <moonquake/config.h>

#include <set>

#include "engine/text/strings.h"
#include "harness/scenario/limits.h"
#include "harness/scenario/readers.h"
#include "harness/scenario/section.h"

namespace moonquake::harness {
namespace {

class EngineReader {
 public:
  EngineReader(EngineSettings& settings, Errors& errors) : settings_(settings), errors_(errors) {}

  void readMap(const Item& map, const std::string& prefix) {
    for (const Item& entry : map.children) {
      const std::string key = prefix + entry.key;
      if (key.size() > limits::kSettingBytes) {
        refuseLength(entry.key_position);
      } else if (entry.isMap()) {
        readMap(entry, key + "/");
      } else if (const auto value = valueOf(entry, key)) {
        set(key, *value, entry);
      }
    }
  }

 private:
  /// A list, as for `transport_order`, is its words with commas between them.
  std::optional<std::string> valueOf(const Item& entry, const std::string& key) {
    std::string value;
    for (const Item& word : entry.isList() ? entry.asList() : std::span(&entry, 1)) {
      const auto text = readText(word, key, errors_);
      if (!text) return std::nullopt;
      value += (value.empty() ? "" : ",") + std::string(*text);
    }
    return value;
  }

  void set(const std::string& key, const std::string& value, const Item& entry) {
    const bool from_override = entry.position.line == 0;
    if (!seen_.insert(key).second && !from_override) {
      errors_.add(entry.key_position, fmt::format("duplicate setting {}", text::quote(key)));
    } else if (key == "rpc_server_hostname" || key == "rpc_server_port") {
      errors_.add(
          entry.key_position,
          fmt::format("{} does nothing here: the harness gives each node its address", key));
    } else if (value.size() > limits::kSettingBytes) {
      refuseLength(entry.position);
    } else if (const Status status = Config::check(key, value); !status.ok()) {
      errors_.add(isSetting(key) ? entry.position : entry.key_position, status.message());
    } else {
      settings_[key] = value;
    }
  }

  void refuseLength(Position position) {
    errors_.add(position, fmt::format("longer than the limit of {} bytes", limits::kSettingBytes));
  }

  static bool isSetting(std::string_view key) {
    for (const Config::Setting& setting : Config::settings()) {
      if (setting.key == key) return true;
    }
    return false;
  }

  EngineSettings& settings_;
  Errors& errors_;
  std::set<std::string> seen_;
};

}  // namespace

EngineSettings readEngine(const Item& item, EngineSettings settings, Errors& errors) {
  if (item.isMap()) {
    EngineReader(settings, errors).readMap(item, "");
  } else if (!item.isNull()) {
    errors.add(item.position,
               "engine settings are written as keys and values, such as {transfer_timeout: 1s}");
  }
  return settings;
}

}  // namespace moonquake::harness
