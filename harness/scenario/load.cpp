#include "harness/scenario/load.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/util/text/secrets.h"
#include "engine/util/text/strings.h"
#include "engine/util/yaml/document.h"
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
  if (scenario.name.size() > limits::kNameBytes ||
      std::ranges::any_of(scenario.name, [](unsigned char c) { return c < ' '; })) {
    section.reject("name",
                   fmt::format("it must be one line of up to {} bytes", limits::kNameBytes));
  }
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

Scenario readScenario(const Item& root, const std::string& file, ErrorList& errors) {
  const SectionReader section(root, "a scenario", scenarioKeys(), errors);
  Scenario scenario{.document = std::make_shared<Item>(withAbsoluteTraces(root, file)),
                    .file = file,
                    .seed = *section.number("seed"),
                    .duration = section.duration("duration")->low,
                    .network = readNetwork(section.item("network"), errors)};
  readMetadata(section, scenario, errors);
  readWords(section, "modes", scenario.modes);
  readWords(section, "transports", scenario.transports);
  readWords(section, "violations", scenario.violations);
  scenario.store = section.values().flag("store");

  const NodeDefaults defaults{readEngine(section.item("engine"), {}, errors),
                              readLibrary(section, file), file};
  const NodeTable nodes(section.item("nodes"), defaults, errors);
  scenario.nodes = nodes.nodes();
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

std::optional<Scenario> parseAndRead(std::string_view text, const std::string& file,
                                     std::span<const ScenarioOverride> overrides,
                                     ErrorList& errors) {
  std::optional<Item> root = yaml::parseFile(text, errors);
  if (!root) return std::nullopt;
  if (!root->isMap()) {
    errors.add(root->isNull() ? Position{1, 1} : root->position,
               fmt::format("{}; a scenario has at least the keys \"nodes\" and \"workload\"",
                           root->isNull() ? "the file is empty" : "this is not a map of keys"));
    return std::nullopt;
  }
  dropAnchorKeys(*root);
  applyOverrides(overrides, *root, errors);
  if (!yaml::checkVersion(*root, kFormatVersion, errors)) return std::nullopt;
  return readScenario(*root, file, errors);
}

}  // namespace

std::string resolvePath(const Item& item, const std::string& scenario_file) {
  std::string path(text::trim(item.text));
  if (path.starts_with('/') || item.position.line == 0) return path;
  return scenario_file.substr(0, scenario_file.find_last_of('/') + 1) + path;
}

ScenarioOrErrors parseScenario(std::string_view text, const std::string& file,
                               std::span<const ScenarioOverride> overrides) {
  std::vector<std::string> override_labels;
  override_labels.reserve(overrides.size());
  for (const ScenarioOverride& given : overrides) override_labels.push_back("--set " + given.path);
  const text::ScopedRedaction redaction(
      text::mayHoldSecret(text) ||
      std::ranges::any_of(overrides, [](const ScenarioOverride& given) {
        return text::mayHoldSecret(given.path) || text::mayHoldSecret(given.value);
      }));
  ScenarioOrErrors loaded;
  loaded.errors = ErrorList::collect(
      file,
      [&](ErrorList& errors) { loaded.scenario = parseAndRead(text, file, overrides, errors); },
      override_labels);
  if (!loaded.errors.empty()) loaded.scenario.reset();
  return loaded;
}

std::optional<Scenario> tryBuildScenario(const Item& root) {
  std::optional<Scenario> scenario;
  const auto read = [&](ErrorList& errors) { scenario = readScenario(root, "scenario", errors); };
  return ErrorList::collect("", read).empty() ? scenario : std::nullopt;
}

ScenarioOrErrors loadScenario(const std::string& file,
                              std::span<const ScenarioOverride> overrides) {
  std::string text;
  if (const Status status = yaml::readFile(file, text); !status.ok())
    return {.errors = {status.message()}};
  return parseScenario(text, file, overrides);
}

}  // namespace moonquake::harness
