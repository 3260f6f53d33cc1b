#include "harness/scenario/load.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "engine/text/quantity.h"
#include "engine/text/strings.h"
#include "harness/scenario/encoding.h"
#include "harness/scenario/keys.h"
#include "harness/scenario/limits.h"
#include "harness/scenario/readers.h"
#include "harness/scenario/section.h"

namespace moonquake::harness {
namespace {

constexpr std::uint64_t kVersion = 1;

std::string stemOf(std::string_view file) {
  file.remove_prefix(file.find_last_of('/') + 1);
  const std::size_t dot = file.find_last_of('.');
  return std::string(dot == 0 ? file : file.substr(0, dot));
}

/// A newer file's other errors would only mislead, so this comes first.
bool checkVersion(const Item& root, Errors& errors) {
  const Item* item = root.find("version");
  std::uint64_t version = 0;
  if (item == nullptr || !text::parseCount(item->text, version).ok() || version <= kVersion) {
    return true;
  }
  errors.add(item->position,
             fmt::format("version {} is newer than this release, which reads version {}", version,
                         kVersion));
  return false;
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

/// Replaces the default in `values` if the key lists any.
template <typename Enum>
void readWords(const Section& section, std::string_view key, std::vector<Enum>& values) {
  if (section.given(key) && section.item(key).asList().empty() && !values.empty()) {
    section.refuse(key, "the list is empty");
  }
  const std::vector<std::size_t> places = section.words(key);
  if (!places.empty()) values.clear();
  for (const std::size_t place : places) values.push_back(static_cast<Enum>(place));
}

NetworkSpec readNetwork(const Item& item, Errors& errors) {
  const Section section(item, "the network", networkKeys(), errors);
  return {*section.number("bandwidth"), section.duration("latency")->low};
}

Scenario readScenario(const Item& root, const std::string& file, Errors& errors) {
  const Section section(root, "a scenario", scenarioKeys(), errors);
  Scenario scenario{.file = file,
                    .seed = *section.number("seed"),
                    .duration = section.duration("duration")->low,
                    .network = readNetwork(section.item("network"), errors)};
  readLabels(section, scenario, errors);
  readWords(section, "modes", scenario.modes);
  readWords(section, "transports", scenario.transports);
  readWords(section, "violations", scenario.violations);
  if (std::ranges::count(scenario.transports, SHM) > 0) {
    section.refuse("transports", fmt::format("\"shm\" {}", kNotSupported));
  }
  if (section.values().flag("store")) {
    section.refuse("store", fmt::format("a metadata store {}", kNotSupported));
  }

  const NodeTable nodes(section.item("nodes"), readEngine(section.item("engine"), {}, errors),
                        errors);
  scenario.nodes = nodes.nodes();
  scenario.flows = readFlows(section.item("workload"), scenario, nodes, errors);
  scenario.faults = readFaults(section.item("faults"), scenario, nodes, errors);
  scenario.expect = readExpect(section.item("expect"), scenario, errors, &scenario.violations);
  return scenario;
}

std::optional<Scenario> read(std::string_view text, const std::string& file,
                             std::span<const Override> overrides, Errors& errors) {
  if (text.size() > limits::kFileBytes) {
    errors.add({}, "the file is larger than the limit of " + text::formatSize(limits::kFileBytes));
    return std::nullopt;
  }
  const std::optional<std::string> decoded = decodeText(text, errors);
  std::optional<Item> root = decoded ? parseDocument(*decoded, errors) : std::nullopt;
  if (!root) return std::nullopt;
  if (!root->isMap()) {
    errors.add(root->isNull() ? Position{1, 1} : root->position,
               fmt::format("{}; a scenario has at least the keys \"nodes\" and \"workload\"",
                           root->isNull() ? "the file is empty" : "this is not a map of keys"));
    return std::nullopt;
  }
  applyOverrides(overrides, *root, errors);
  if (!checkVersion(*root, errors)) return std::nullopt;
  return readScenario(*root, file, errors);
}

}  // namespace

Loaded parseScenario(std::string_view text, const std::string& file,
                     std::span<const Override> overrides) {
  Errors errors;
  try {
    std::optional<Scenario> scenario = read(text, file, overrides, errors);
    if (errors.count() == 0) return {.scenario = std::move(scenario)};
    return {.errors = errors.lines(file, overrides)};
  } catch (const Errors::TooMany&) {
    Loaded loaded{.errors = errors.lines(file, overrides)};
    loaded.errors.push_back(fmt::format("{}: stopped after {} errors", file, limits::kErrors));
    return loaded;
  }
}

Loaded loadScenario(const std::string& file, std::span<const Override> overrides) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream(std::fopen(file.c_str(), "rb"),
                                                               std::fclose);
  // One byte past the limit is enough to refuse a file of any size.
  std::string text(limits::kFileBytes + 1, '\0');
  if (stream) text.resize(std::fread(text.data(), 1, text.size(), stream.get()));
  if (!stream || std::ferror(stream.get()) != 0) {
    return {.errors = {fmt::format("{}: cannot be read: {}", file, std::strerror(errno))}};
  }
  return parseScenario(text, file, overrides);
}

}  // namespace moonquake::harness
