#include "harness/scenario/load.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/util/text/secrets.h"
#include "engine/util/text/strings.h"
#include "engine/util/yaml/file.h"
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

void readLabels(const Section& section, Scenario& scenario, Errors& errors) {
  const auto text_of = [&section](std::string_view key) {
    return section.values().has(key) ? section.values().word(key) : "";
  };
  scenario.name = text_of("name");
  if (scenario.name.size() > limits::kNameBytes ||
      std::ranges::any_of(scenario.name, [](unsigned char c) { return c < ' '; })) {
    section.refuse("name",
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

NetworkSpec readNetwork(const Item& item, Errors& errors) {
  const Section section(item, "the network", networkKeys(), errors);
  const std::uint64_t socket_buffer = *section.number("socket_buffer");
  if (socket_buffer < 128) section.refuse("socket_buffer", "a socket holds at least 128 bytes");
  return {*section.number("bandwidth"), section.duration("latency")->low, socket_buffer};
}

Scenario readScenario(const Item& root, const std::string& file, Errors& errors) {
  const Section section(root, "a scenario", scenarioKeys(), errors);
  Scenario scenario{.document = std::make_shared<Item>(withAbsoluteTraces(root, file)),
                    .file = file,
                    .seed = *section.number("seed"),
                    .duration = section.duration("duration")->low,
                    .network = readNetwork(section.item("network"), errors)};
  readLabels(section, scenario, errors);
  readWords(section, "modes", scenario.modes);
  readWords(section, "transports", scenario.transports);
  readWords(section, "violations", scenario.violations);
  scenario.store = section.values().flag("store");

  const NodeDefaults defaults{readEngine(section.item("engine"), {}, errors),
                              readLibrary(section, file), file};
  const NodeTable nodes(section.item("nodes"), defaults, errors);
  scenario.nodes = nodes.nodes();
  if (!scenario.store && std::ranges::any_of(scenario.nodes, &NodeSpec::moves)) {
    section.refuse("nodes", "a node that \"moves\" is found only by name; add \"store: true\"");
  }
  scenario.flows = readFlows(section.item("workload"), scenario, nodes, errors);
  for (const Flow& flow : scenario.flows) {
    if (!flow.on_gpu) continue;
    for (const auto [from, to] : flow.pairs)
      scenario.nodes[from].on_gpu = scenario.nodes[to].on_gpu = true;
  }
  if (!section.given("duration")) scenario.duration += timeToReplay(scenario.flows);
  readFlowExpects(section.item("workload"), scenario, errors);
  scenario.faults = readFaults(section.item("faults"), scenario, nodes, errors);
  scenario.expect = readExpect(section.item("expect"), scenario, errors, &scenario.violations);
  return scenario;
}

std::optional<Scenario> read(std::string_view text, const std::string& file,
                             std::span<const Override> overrides, Errors& errors) {
  std::optional<Item> root = yaml::parseFile(text, errors);
  if (!root) return std::nullopt;
  if (!root->isMap()) {
    errors.add(root->isNull() ? Position{1, 1} : root->position,
               fmt::format("{}; a scenario has at least the keys \"nodes\" and \"workload\"",
                           root->isNull() ? "the file is empty" : "this is not a map of keys"));
    return std::nullopt;
  }
  dropAnchorHolders(*root);
  applyOverrides(overrides, *root, errors);
  if (!yaml::checkVersion(*root, kFormatVersion, errors)) return std::nullopt;
  return readScenario(*root, file, errors);
}

}  // namespace

std::string pathOf(const Item& item, const std::string& scenario_file) {
  std::string path(text::trim(item.text));
  if (path.starts_with('/') || item.position.line == 0) return path;
  return scenario_file.substr(0, scenario_file.find_last_of('/') + 1) + path;
}

Loaded parseScenario(std::string_view text, const std::string& file,
                     std::span<const Override> overrides) {
  std::vector<std::string> outside;
  outside.reserve(overrides.size());
  for (const Override& given : overrides) outside.push_back("--set " + given.path);
  const text::Redaction redaction(
      text::mayHoldSecret(text) || std::ranges::any_of(overrides, [](const Override& given) {
        return text::mayHoldSecret(given.path) || text::mayHoldSecret(given.value);
      }));
  Loaded loaded;
  loaded.errors = Errors::gather(
      file, [&](Errors& errors) { loaded.scenario = read(text, file, overrides, errors); },
      outside);
  if (!loaded.errors.empty()) loaded.scenario.reset();
  return loaded;
}

std::optional<Scenario> tryScenario(const Item& root) {
  std::optional<Scenario> scenario;
  const auto read = [&](Errors& errors) { scenario = readScenario(root, "scenario", errors); };
  return Errors::gather("", read).empty() ? scenario : std::nullopt;
}

Loaded loadScenario(const std::string& file, std::span<const Override> overrides) {
  std::string text;
  if (const Status status = yaml::readFile(file, text); !status.ok())
    return {.errors = {status.message()}};
  return parseScenario(text, file, overrides);
}

}  // namespace moonquake::harness
