// Reads settings from the YAML of a configuration file or a scenario, where they may be nested or
// use `a/b/c` keys.
#pragma once

#include <string>
#include <vector>

#include "engine/util/yaml/document.h"

namespace moonquake {

struct YamlSetting {
  std::string key;
  std::string value;
  yaml::Position key_position;
};

/// Returns the entries that an engine would accept, in the order written, and reports the others to
/// `errors`. Only a value from outside the file may repeat a key.
std::vector<YamlSetting> readSettings(const yaml::Item& item, yaml::ErrorList& errors);

}  // namespace moonquake
