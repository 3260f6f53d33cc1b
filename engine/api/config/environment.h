// The two halves of Config::loadEnvironment, for callers that set something between them.
#pragma once

#include <moonquake/config.h>

#include <map>
#include <string>
#include <string_view>

namespace moonquake {

/// The file that MOONQUAKE_CONFIG names, and then the MOONQUAKE_SET_ variables.
Status loadOwnVariables(Config& config);

/// Gives the settings that `config` leaves unset the values of Mooncake's MC_ variables. As in
/// Mooncake, one that cannot be used is no error. It is logged, once in a process.
void loadMooncakeVariables(Config& config);

/// Values by name, trimmed.
std::map<std::string, std::string> variablesStartingWith(std::string_view prefix);

/// The name up to its first character that a shell would refuse. After a slip such as
/// `MOONQUAKE_SET_AUTH_TOKEN:abc==`, what follows that is a secret.
std::string_view printableVariableName(std::string_view name);

}  // namespace moonquake
