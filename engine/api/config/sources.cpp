// Loads a Config's settings from a YAML file and from the environment.
#include <fmt/core.h>
#include <moonquake/config.h>
#include <unistd.h>

#include <algorithm>

#include "engine/api/config/environment.h"
#include "engine/api/config/yaml_settings.h"
#include "engine/util/text/secrets.h"
#include "engine/util/text/strings.h"
#include "engine/util/text/suggest.h"
#include "engine/util/yaml/file.h"

namespace moonquake {
namespace {

constexpr yaml::FileFormat kSettingsFormat{
    .expected = "engine settings are written as keys and values, such as transfer_timeout: 1s",
    .may_be_empty = true};
constexpr std::string_view kProjectPrefix = "MOONQUAKE_";
constexpr std::string_view kSettingPrefix = "MOONQUAKE_SET_";
constexpr std::string_view kFileVariable = "MOONQUAKE_CONFIG";

void readConfigFile(yaml::Item& root, Config& config, yaml::ErrorList& errors) {
  if (const yaml::Item* version = root.find("version")) {
    if (version->text != std::to_string(kSettingsFormat.version)) {
      errors.add(version->position,
                 fmt::format("version: write {}, or leave it out", kSettingsFormat.version));
    }
    std::erase_if(root.children, [](const yaml::Item& entry) { return entry.key == "version"; });
  }
  for (const YamlSetting& entry : readSettings(root, errors)) config.set(entry.key, entry.value);
}

/// Returns a key's variable, such as MOONQUAKE_SET_TRANSPORTS_TCP_PORT for transports/tcp/port.
std::string variableOf(std::string_view key) {
  std::string name(kSettingPrefix);
  for (const char c : key) {
    const bool lower = c >= 'a' && c <= 'z';
    name += c == '/' ? '_' : static_cast<char>(lower ? c - 'a' + 'A' : c);
  }
  return name;
}

/// Applies MOONQUAKE_SET_ environment variables to a Config, and diagnoses misspelt ones.
class EnvSettingsReader {
 public:
  EnvSettingsReader() {
    for (const Config::Setting& setting : Config::settings()) {
      keys_.emplace(variableOf(setting.key), setting.key);
    }
  }

  /// Other MOONQUAKE_ variables belong to scripts and tests. They are ignored, unless they can only
  /// be a typo.
  Status apply(const std::string& name, std::string_view value, Config& config) const {
    if (const auto known = keys_.find(name); known != keys_.end()) {
      // A shell or a pod's template leaves a variable empty when it has nothing to put there.
      if (value.empty()) return {};
      config.set(known->second, value);
      return Config::check(known->second, value).withContext(name);
    }
    const std::string_view printable = printableVariableName(name);
    if (keys_.contains(std::string(printable))) {
      return Status::InvalidArgument(
          fmt::format("{} needs \"=\" straight after its name", printable));
    }
    if (name.starts_with(kSettingPrefix)) return unknown(printable);
    const std::string full_name = variableOf(name.substr(kProjectPrefix.size()));
    if (keys_.contains(full_name)) return misspelt(name, full_name);
    if (name.starts_with("MOONQUAKE_CONF") && name != kFileVariable) {
      return misspelt(printable, kFileVariable);
    }
    return {};
  }

 private:
  Status unknown(std::string_view name) const {
    // Names are compared without the shared prefix, which would make them all look similar.
    std::vector<std::string_view> suffixes;
    suffixes.reserve(keys_.size());
    for (const auto& [variable, key] : keys_) {
      suffixes.push_back(std::string_view(variable).substr(kSettingPrefix.size()));
    }
    const auto nearest = text::nearestWord(name.substr(kSettingPrefix.size()), suffixes);
    if (nearest) return misspelt(name, variableOf(*nearest));
    return Status::InvalidArgument(
        fmt::format("unknown variable {}; after {} comes a setting's key, as in {}",
                    text::quote(name), kSettingPrefix, variableOf("transports/tcp/port")));
  }

  static Status misspelt(std::string_view name, std::string_view suggestion) {
    return Status::InvalidArgument(
        fmt::format("unknown variable {}; did you mean \"{}\"?", text::quote(name), suggestion));
  }

  std::map<std::string, std::string_view> keys_;  ///< The setting's key for each variable.
};

Status loadNamedFile(const std::string& path, Config& config) {
  // An error about the file would repeat its path, and so reveal the secret.
  if (text::containsSecretSetting(path)) {
    return Status::InvalidArgument("it holds settings; give the path of a file that holds them");
  }
  return config.loadFile(path);
}

}  // namespace

std::map<std::string, std::string> variablesStartingWith(std::string_view prefix) {
  std::map<std::string, std::string> variables;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view line = *entry;
    const std::size_t equals = line.find('=');
    if (!line.starts_with(prefix) || equals == std::string_view::npos) continue;
    variables.emplace(line.substr(0, equals), text::trim(line.substr(equals + 1)));
  }
  return variables;
}

std::string_view printableVariableName(std::string_view name) {
  return name.substr(
      0, name.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"));
}

Status Config::loadFile(const std::string& path) {
  Config loaded = *this;
  const auto read = [&](yaml::Item& root, yaml::ErrorList& errors) {
    readConfigFile(root, loaded, errors);
  };
  Status status = yaml::statusOf(yaml::readFile(path, kSettingsFormat, read));
  if (status.ok()) *this = std::move(loaded);
  return status;
}

Status loadMoonquakeVariables(Config& config) {
  std::map<std::string, std::string> environment = variablesStartingWith(kProjectPrefix);
  Config loaded = config;
  std::vector<std::string> messages;
  const auto record = [&messages](const Status& status) {
    if (!status.ok()) messages.push_back(status.message());
  };
  if (const std::string& file = environment[std::string(kFileVariable)]; !file.empty()) {
    record(loadNamedFile(file, loaded).withContext(kFileVariable));
  }
  const EnvSettingsReader variables;
  for (const auto& [name, value] : environment) record(variables.apply(name, value, loaded));
  if (messages.empty()) config = std::move(loaded);
  return yaml::statusOf(messages);
}

Status Config::loadEnvironment() {
  Status status = loadMoonquakeVariables(*this);
  if (status.ok()) loadMooncakeVariables(*this);
  return status;
}

}  // namespace moonquake
