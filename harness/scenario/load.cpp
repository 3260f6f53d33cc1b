#include "harness/scenario/load.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <system_error>

#include "engine/util/text/secrets.h"
#include "engine/util/text/strings.h"
#include "engine/util/yaml/file.h"
#include "harness/scenario/hardware.h"
#include "harness/scenario/keys.h"
#include "harness/scenario/limits.h"
#include "harness/scenario/readers.h"
#include "harness/scenario/section_reader.h"

namespace moonquake::harness {
namespace {

std::string stemOf(std::string_view file) {
  file.remove_prefix(file.find_last_of('/') + 1);
  const std::size_t dot = file.find_last_of('.');
  return std::string(dot == 0 ? file : file.substr(0, dot));
}

void readMetadata(const SectionReader& section, Scenario& scenario, ErrorList& errors) {
  const auto text_of = [&section](std::string_view key) {
    return section.values().has(key) ? section.values().word(key) : "";
  };
  scenario.name = text_of("name");
  checkName(section, scenario.name);
  if (scenario.name.empty()) scenario.name = stemOf(scenario.file);
  scenario.source = text_of("source");
  scenario.description = text_of("description");

  for (const Item& entry : section.item("tags").asList()) {
    const auto tag = readText(entry, "tags", errors);
    if (tag && tag->find(',') != std::string_view::npos) {
      errors.add(entry.position,
                 fmt::format("tags: {} holds a comma; write a list as [a, b]", text::quote(*tag)));
    }
    if (tag) scenario.tags.emplace_back(*tag);
  }
}

NetworkSpec readNetwork(const Item& item, ErrorList& errors) {
  const SectionReader section(item, "the network", networkKeys(), errors);
  const std::uint64_t socket_buffer = *section.number("socket_buffer");
  if (socket_buffer < 128) section.reject("socket_buffer", "a socket holds at least 128 bytes");
  return {*section.number("bandwidth"), section.duration("latency")->low, socket_buffer};
}

Item withAbsolutePaths(Item item, const std::string& file, bool in_profile = false) {
  for (Item& child : item.children) {
    if (child.key == "environment" && item.key == "profile") continue;  // Its keys are any words.
    child = withAbsolutePaths(std::move(child), file, item.key == "profile");
  }
  const bool names_profile = item.key == "profile" || (item.key == "base" && in_profile);
  const bool is_path = names_profile ? std::ranges::count(shippedProfiles(), text::trim(item.text),
                                                          &ShippedProfile::name) == 0
                                     : item.key == "trace" || item.key == "library";
  if (!is_path || !item.isText()) return item;
  std::error_code error;
  const auto path = std::filesystem::absolute(resolvePath(item, file), error);
  if (!error) item.text = path;
  return item;
}

Scenario readScenario(const Item& root, const std::string& file, ErrorList& errors) {
  const SectionReader section(root, "a scenario", scenarioKeys(), errors);
  Scenario scenario{.document = std::make_shared<Item>(withAbsolutePaths(root, file)),
                    .file = file,
                    .seed = *section.number("seed"),
                    .duration = section.duration("duration")->low,
                    .network = readNetwork(section.item("network"), errors),
                    .hardware = readHardware(section.item("hardware"), errors)};
  // A newer file has been refused already, so only an override can give a newer version.
  if (*section.number("version") > kScenarioFormat.version) {
    section.reject("version",
                   fmt::format("this release reads version {}", kScenarioFormat.version));
  }
  readMetadata(section, scenario, errors);
  readWords(section, "modes", scenario.modes);
  readWords(section, "transports", scenario.transports);
  readWords(section, "violations", scenario.violations);
  scenario.may_pause = section.values().flag("pauses");
  scenario.long_delays = section.values().flag("long_delays");
  scenario.store = section.values().flag("store");

  const NodeDefaults defaults{readEngine(section.item("engine"), {}, errors),
                              readLibrary(section, file),
                              readProfile(section.item("profile"), file, errors), file};
  const NodeTable nodes(section.item("nodes"), defaults, errors);
  scenario.nodes = nodes.nodes();
  const auto is_built_in = [](const NodeSpec& node) { return node.library.empty(); };
  if (defaults.profile && std::ranges::all_of(scenario.nodes, is_built_in))
    section.reject("profile", kProfileNeedsLibrary);
  if (!scenario.store && std::ranges::any_of(scenario.nodes, &NodeSpec::changes_address)) {
    section.reject("nodes", "a node that \"moves\" is found only by name; add \"store: true\"");
  }
  scenario.flows = readFlows(section.item("workload"), scenario, nodes, errors);
  for (const Flow& flow : scenario.flows) {
    if (!flow.on_gpu) continue;
    for (const auto [from, to] : flow.pairs)
      scenario.nodes[from].on_gpu = scenario.nodes[to].on_gpu = true;
  }
  if (!section.given("duration")) scenario.duration += replayDuration(scenario.flows);
  readFlowExpects(section.item("workload"), scenario, errors);
  scenario.faults = readFaults(section.item("faults"), scenario, nodes, errors);
  scenario.expect = readExpect(section.item("expect"), scenario, errors, &scenario.violations);
  return scenario;
}

/// Without `bytes`, it reads the file.
ScenarioOrErrors load(const std::string& file, std::optional<std::string_view> bytes,
                      std::span<const ScenarioOverride> overrides) {
  std::vector<std::string> labels;
  labels.reserve(overrides.size());
  for (const ScenarioOverride& given : overrides)
    labels.push_back((given.is_option ? "--" : "--set ") + given.path);
  const text::ScopedRedaction redaction(
      std::ranges::any_of(overrides, [](const ScenarioOverride& given) {
        return text::mayHoldSecret(given.path) || text::mayHoldSecret(given.value);
      }));
  ScenarioOrErrors loaded;
  const auto read = [&](Item& root, ErrorList& errors) {
    dropAnchorKeys(root);
    applyOverrides(overrides, root, errors);
    loaded.scenario = readScenario(root, file, errors);
  };
  loaded.errors = bytes ? yaml::readFileBytes(*bytes, file, kScenarioFormat, read, labels)
                        : yaml::readFile(file, kScenarioFormat, read, labels);
  if (!loaded.errors.empty()) loaded.scenario.reset();
  return loaded;
}

}  // namespace

void checkName(const SectionReader& section, std::string_view name) {
  if (name.size() > limits::kNameBytes ||
      std::ranges::any_of(name, [](unsigned char c) { return c < ' '; })) {
    section.reject("name",
                   fmt::format("it must be one line of up to {} bytes", limits::kNameBytes));
  }
}

std::string resolvePath(const Item& item, const std::string& scenario_file) {
  std::string path(text::trim(item.text));
  if (path.starts_with('/') || item.position.line == 0) return path;
  return scenario_file.substr(0, scenario_file.find_last_of('/') + 1) + path;
}

ScenarioOrErrors parseScenario(std::string_view text, const std::string& file,
                               std::span<const ScenarioOverride> overrides) {
  return load(file, text, overrides);
}

std::optional<Scenario> tryBuildScenario(const Item& root) {
  std::optional<Scenario> scenario;
  const auto read = [&](ErrorList& errors) { scenario = readScenario(root, "scenario", errors); };
  return ErrorList::collect("", read).empty() ? scenario : std::nullopt;
}

ScenarioOrErrors loadScenario(const std::string& file,
                              std::span<const ScenarioOverride> overrides) {
  return load(file, std::nullopt, overrides);
}

}  // namespace moonquake::harness
