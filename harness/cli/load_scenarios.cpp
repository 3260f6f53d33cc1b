#include "harness/cli/load_scenarios.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "engine/util/text/secrets.h"
#include "engine/util/text/strings.h"
#include "engine/util/text/suggest.h"
#include "harness/campaign/console.h"
#include "harness/scenario/load.h"
#include "reports/results/file_tree.h"
#include "reports/text/formatting.h"

namespace moonquake::cli {
namespace {

namespace fs = std::filesystem;
using harness::Scenario;

std::vector<std::string> scenarioFilesUnder(const std::string& folder) {
  std::vector<std::string> files = reports::filesUnder(folder);
  std::erase_if(files, [](const std::string& file) {
    const std::string extension = text::lowerCase(fs::path(file).extension().native());
    return extension != ".yaml" && extension != ".yml";
  });
  if (files.empty()) throw UsageError(folder + " holds no .yaml or .yml file");
  return files;
}

/// Returns each file once, in the order of `paths`.
std::vector<std::string> findFiles(const std::vector<std::string>& paths) {
  std::vector<std::string> files;
  std::set<std::string> seen;
  for (const std::string& path : paths) {
    std::error_code ignored;  // Loading the file gives a better message.
    for (std::string& file :
         fs::is_directory(path, ignored) ? scenarioFilesUnder(path) : std::vector{path}) {
      const std::string real = fs::canonical(file, ignored);
      if (real.empty() || seen.insert(real).second) files.push_back(std::move(file));
    }
  }
  return files;
}

std::vector<harness::ScenarioOverride> readOverrides(const std::vector<std::string>& settings) {
  std::vector<harness::ScenarioOverride> overrides;
  for (const std::string& setting : settings) {
    const std::size_t equals = setting.find('=');
    const std::string_view value = text::trim(std::string_view(setting).substr(equals + 1));
    const std::string_view key = text::trim(std::string_view(setting).substr(0, equals));
    if (text::containsSecretSetting(key) ||
        (!key.ends_with("auth_token") && text::containsSecretSetting(value))) {
      throw UsageError(
          "--set: write the token as auth_token=TOKEN or nodes/NAME/engine/auth_token=TOKEN, so "
          "that it can be kept out of the results");
    }
    if (equals == std::string::npos) {
      const text::ScopedRedaction redaction(text::mayHoldSecret(setting));
      throw UsageError(
          fmt::format("--set: {} is not KEY=VALUE, such as duration=2s", text::quote(setting)));
    }
    overrides.push_back({std::string(key), setting.substr(equals + 1)});
  }
  return overrides;
}

std::vector<harness::ScenarioOverride> overridesOf(const CommandArguments& arguments) {
  std::vector<harness::ScenarioOverride> overrides = readOverrides(arguments.all("--set"));
  for (const std::string key : {"profile", "library"}) {
    if (const auto value = arguments.get("--" + key))
      overrides.insert(overrides.begin(), {.path = key, .value = *value, .is_option = true});
  }
  // Otherwise a profile's errors would be printed again for each scenario.
  if (const auto name = arguments.get("--profile")) {
    if (text::trim(*name).empty()) throw UsageError("--profile: the value is missing");
    const harness::ProfileOrErrors loaded = harness::loadProfile(*name);
    if (!loaded.profile) throw UsageError(fmt::to_string(fmt::join(loaded.errors, "\n")));
  }
  return overrides;
}

void keepTagged(const std::vector<std::string>& wanted, std::vector<Scenario>& scenarios) {
  std::set<std::string_view> tags;
  for (const Scenario& scenario : scenarios)
    tags.insert(scenario.tags.begin(), scenario.tags.end());
  for (const std::string& tag : wanted) {
    if (tags.contains(tag)) continue;
    throw UsageError(text::unknownWord("tag", tag, std::vector(tags.begin(), tags.end())));
  }
  std::erase_if(scenarios, [&wanted](const Scenario& scenario) {
    return std::ranges::find_first_of(scenario.tags, wanted) == scenario.tags.end();
  });
}

/// Results and histories identify a scenario by its name, so a pass of one would mark the other's
/// failure as fixed.
void refuseDuplicateNames(const std::vector<Scenario>& scenarios) {
  std::map<std::string_view, std::string_view> files;
  for (const Scenario& scenario : scenarios) {
    const auto [first, is_new] = files.emplace(scenario.name, scenario.file);
    if (is_new) continue;
    throw UsageError(fmt::format("{} and {} are both called {}; give one a \"name\" of its own",
                                 first->second, scenario.file, text::quote(scenario.name)));
  }
}

}  // namespace

OptionSpec setOption() {
  return {"--set", "KEY=VALUE",
          "Override a value in each scenario, such as duration=2s, faults/0/every=10ms or "
          "transfer_timeout=1s. Repeatable.",
          true};
}

OptionSpec libraryOption() {
  return {"--library", "PATH",
          "Run this shared library, with Mooncake's classic C interface, as every node's engine."};
}

OptionSpec profileOption() {
  OptionSpec option{"--profile", "NAME", ""};
  for (const harness::ShippedProfile& profile : harness::shippedProfiles())
    option.suggestions.emplace_back(profile.name);
  option.help = fmt::format("Start and judge the library by this profile: {}, or a file.",
                            fmt::join(option.suggestions, ", "));
  return option;
}

OptionSpec tagOption() {
  return {"--tag", "TAG",
          "Select only scenarios with this tag. If repeated, any of the tags selects.", true};
}

std::vector<Scenario> loadScenarios(const CommandArguments& arguments) {
  const std::vector<harness::ScenarioOverride> overrides = overridesOf(arguments);
  const std::vector<std::string> files = findFiles(arguments.operands);
  std::vector<Scenario> scenarios;
  for (const std::string& file : files) {
    harness::ScenarioOrErrors loaded = harness::loadScenario(file, overrides);
    for (const std::string& error : loaded.errors) campaign::print(stderr, error + "\n");
    if (loaded.scenario) scenarios.push_back(std::move(*loaded.scenario));
  }
  if (scenarios.size() < files.size()) {
    throw UsageError(fmt::format("errors in {} of {}", files.size() - scenarios.size(),
                                 reports::pluralize(files.size(), "file")));
  }
  if (arguments.has("--tag")) keepTagged(arguments.all("--tag"), scenarios);
  refuseDuplicateNames(scenarios);
  return scenarios;
}

Scenario parseScenario(std::string_view text, const std::string& name,
                       const CommandArguments& arguments) {
  harness::ScenarioOrErrors loaded = harness::parseScenario(text, name, overridesOf(arguments));
  if (!loaded.scenario) throw UsageError(fmt::to_string(fmt::join(loaded.errors, "\n")));
  return std::move(*loaded.scenario);
}

}  // namespace moonquake::cli
