// Where a Config's settings may come from: a YAML file, and the environment.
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

constexpr std::uint64_t kFileVersion = 1;
constexpr std::string_view kProjectPrefix = "MOONQUAKE_";
constexpr std::string_view kSettingPrefix = "MOONQUAKE_SET_";
constexpr std::string_view kFileVariable = "MOONQUAKE_CONFIG";

Status statusOf(const std::vector<std::string>& mistakes) {
  std::string message;
  for (const std::string& mistake : mistakes) message += (message.empty() ? "" : "\n") + mistake;
  return mistakes.empty() ? Status() : Status::InvalidArgument(message);
}

void readConfigFile(std::string_view bytes, Config& config, yaml::Errors& errors) {
  std::optional<yaml::Item> root = yaml::parseFile(bytes, errors);
  if (!root || !yaml::checkVersion(*root, kFileVersion, errors)) return;
  if (const yaml::Item* version = root->find("version")) {
    if (version->text != std::to_string(kFileVersion)) {
      errors.add(version->position,
                 fmt::format("version: write {}, or leave it out", kFileVersion));
    }
    std::erase_if(root->children, [](const yaml::Item& entry) { return entry.key == "version"; });
  }
  for (const SettingEntry& entry : readSettings(*root, errors)) config.set(entry.key, entry.value);
}

/// MOONQUAKE_SET_TRANSPORTS_TCP_PORT, for transports/tcp/port.
std::string variableOf(std::string_view key) {
  std::string name(kSettingPrefix);
  for (const char c : key) {
    const bool lower = c >= 'a' && c <= 'z';
    name += c == '/' ? '_' : static_cast<char>(lower ? c - 'a' + 'A' : c);
  }
  return name;
}

class Variables {
 public:
  Variables() {
    for (const Config::Setting& setting : Config::settings()) {
      keys_.emplace(variableOf(setting.key), setting.key);
    }
  }

  /// Other MOONQUAKE_ variables belong to scripts and tests, unless they can only be a slip.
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
    const std::string in_full = variableOf(name.substr(kProjectPrefix.size()));
    if (keys_.contains(in_full)) return slip(name, in_full);
    if (name.starts_with("MOONQUAKE_CONF") && name != kFileVariable) {
      return slip(printable, kFileVariable);
    }
    return {};
  }

 private:
  Status unknown(std::string_view name) const {
    // Without the prefix, by which every name would be near to every other.
    std::vector<std::string_view> tails;
    tails.reserve(keys_.size());
    for (const auto& [variable, key] : keys_) {
      tails.push_back(std::string_view(variable).substr(kSettingPrefix.size()));
    }
    const auto nearest = text::nearestWord(name.substr(kSettingPrefix.size()), tails);
    if (nearest) return slip(name, variableOf(*nearest));
    return Status::InvalidArgument(
        fmt::format("unknown variable {}; after {} comes a setting's key, as in {}",
                    text::quote(name), kSettingPrefix, variableOf("transports/tcp/port")));
  }

  static Status slip(std::string_view name, std::string_view meant) {
    return Status::InvalidArgument(
        fmt::format("unknown variable {}; did you mean \"{}\"?", text::quote(name), meant));
  }

  std::map<std::string, std::string_view> keys_;  ///< By variable.
};

Status loadNamedFile(const std::string& path, Config& config) {
  // An error about the file would repeat its path.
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
    const std::size_t sign = line.find('=');
    if (!line.starts_with(prefix) || sign == std::string_view::npos) continue;
    variables.emplace(line.substr(0, sign), text::trim(line.substr(sign + 1)));
  }
  return variables;
}

std::string_view printableVariableName(std::string_view name) {
  return name.substr(
      0, name.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"));
}

Status Config::loadFile(const std::string& path) {
  std::string bytes;
  if (Status status = yaml::readFile(path, bytes); !status.ok()) return status;
  const text::Redaction redaction(text::mayHoldSecret(bytes));
  Config loaded = *this;
  Status status = statusOf(yaml::Errors::gather(
      path, [&](yaml::Errors& errors) { readConfigFile(bytes, loaded, errors); }));
  if (status.ok()) *this = std::move(loaded);
  return status;
}

Status loadOwnVariables(Config& config) {
  std::map<std::string, std::string> given = variablesStartingWith(kProjectPrefix);
  Config loaded = config;
  std::vector<std::string> mistakes;
  const auto note = [&mistakes](const Status& status) {
    if (!status.ok()) mistakes.push_back(status.message());
  };
  if (const std::string& file = given[std::string(kFileVariable)]; !file.empty()) {
    note(loadNamedFile(file, loaded).withContext(kFileVariable));
  }
  const Variables variables;
  for (const auto& [name, value] : given) note(variables.apply(name, value, loaded));
  if (mistakes.empty()) config = std::move(loaded);
  return statusOf(mistakes);
}

Status Config::loadEnvironment() {
  Status status = loadOwnVariables(*this);
  if (status.ok()) loadMooncakeVariables(*this);
  return status;
}

}  // namespace moonquake
