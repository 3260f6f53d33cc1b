// The two steps of Config::loadEnvironment, for callers that set something between them.
#pragma once

#include <moonquake/config.h>

#include <map>
#include <string>
#include <string_view>

namespace moonquake {

/// Loads the file that MOONQUAKE_CONFIG names, and then the MOONQUAKE_SET_ variables.
Status loadMoonquakeVariables(Config& config);

/// Fills in the settings that `config` leaves unset from Mooncake's MC_ variables. As in Mooncake,
/// an unusable variable is not an error. It is logged, once per process.
void loadMooncakeVariables(Config& config);

/// Returns the trimmed values of the matching environment variables, by name.
std::map<std::string, std::string> variablesStartingWith(std::string_view prefix);

/// Returns the name up to the first character that a shell would reject. After a typo such as
/// `MOONQUAKE_SET_AUTH_TOKEN:abc==`, the rest of the name is a secret.
std::string_view printableVariableName(std::string_view name);

}  // namespace moonquake
