// From a scenario's file to a Scenario, or to everything that is wrong with it.
#pragma once

#include "harness/scenario/scenario.h"

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace moonquake::harness {

/// A value laid over the file's, as by `--set engine/transfer_timeout=1s`.
struct Override {
  std::string path;
  std::string value;  ///< YAML.
};

/// Holds a scenario or errors, never both.
struct Loaded {
  std::optional<Scenario> scenario;
  /// "flap.yaml:14:10: unknown action ...", in the file's order.
  std::vector<std::string> errors;
};

Loaded loadScenario(const std::string& file, std::span<const Override> overrides = {});

/// `file` names the text in messages, and gives the scenario its default name.
Loaded parseScenario(std::string_view text, const std::string& file,
                     std::span<const Override> overrides = {});

/// For a map that a program has made, and whose errors nobody will read. None if it has any.
std::optional<Scenario> tryScenario(const yaml::Item& root);

}  // namespace moonquake::harness
