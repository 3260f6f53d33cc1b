// Settings as a configuration file or a scenario writes them: nested, or with `a/b/c` keys.
#pragma once

#include <string>
#include <vector>

#include "engine/util/yaml/document.h"

namespace moonquake {

struct SettingEntry {
  std::string key;
  std::string value;
  yaml::Position key_position;
};

/// The entries that an engine would accept, in the order written; the rest go to `errors`. Only a
/// value from outside the file may repeat a key.
std::vector<SettingEntry> readSettings(const yaml::Item& item, yaml::Errors& errors);

}  // namespace moonquake
